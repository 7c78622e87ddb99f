"""Finds the conversations in whatever the user has: log files, a checkpointer, or Python values."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from langchain_uimcp._files import MAX_FILE_BYTES, StrPath
from langchain_uimcp.comparison.langsmith.projects import fetch_runs
from langchain_uimcp.comparison.log_reader import LogReader, NotALogError
from langchain_uimcp.comparison.logs.checkpointer import (
    is_postgres,
    is_sqlite,
    postgres_threads,
    sqlite_threads,
    threads,
)
from langchain_uimcp.comparison.logs.content import label
from langchain_uimcp.comparison.logs.conversation import Conversation
from langchain_uimcp.comparison.logs.definitions import LoggedTools
from langchain_uimcp.comparison.logs.json_values import json_values
from langchain_uimcp.errors import ConfigError

LANGSMITH = "langsmith:"
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".log", ".traj"}
_MAX_FILES = 100_000
_NAMED_FILES = 10
_URL = re.compile(r"\s*[\w+]{2,}:/")


@dataclass
class Log:
    """The conversations in a source, and the tool definitions that came with them."""

    conversations: list[Conversation]
    tools: LoggedTools


def load_conversations(source: Any) -> list[Conversation]:
    return load_log(source).conversations


def load_log(source: Any) -> Log:
    """Read any source that `compare` takes. Raise `ConfigError` if it holds no conversation."""
    reader = LogReader()
    where = _read_source(source, reader)
    try:
        found = reader.conversations()
    except RecursionError:
        raise ConfigError(f"{where}: the JSON is nested too deeply.") from None
    kept = []
    for conversation in found:
        if conversation.turns:
            kept.append(conversation)
        else:
            reader.unread.update(conversation.unread)
    if not kept:
        message = f"{where} holds no conversation with a user's message in it."
        if commonest := reader.unread.most_common(_NAMED_FILES):
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in commonest)
            message += f" Not understood: {kinds}."
        raise ConfigError(message)
    kept[0] = replace(kept[0], unread=kept[0].unread + reader.unread)  # the first is played whatever the limit
    return Log(kept, reader.tools)


def _read_source(source: Any, reader: LogReader) -> str:
    """Give the reader what a source holds, and return how an error should name that source."""
    if isinstance(source, BaseCheckpointSaver):
        reader.whole += threads(source)
        return "The source"
    if isinstance(source, str) and source.startswith(LANGSMITH):
        reader.runs += fetch_runs(source.removeprefix(LANGSMITH))
        return source
    if isinstance(source, str | os.PathLike) and is_postgres(source):
        reader.whole += postgres_threads(source)
        return "The Postgres checkpointer"
    if isinstance(source, str | os.PathLike):
        _read_path(source, reader)
        return str(source)
    if isinstance(source, Iterable) and not isinstance(source, dict):
        reader.read((f"conversations[{number}]", value) for number, value in enumerate(source))
        return "The source"
    raise ConfigError(
        f"Conversations come from a file, a folder, a checkpointer or a list, not a {type(source).__name__}."
    )


def check_not_url(path: Any) -> None:
    """Refuse a URL where a path is due, before an error about a missing file quotes its password."""
    if isinstance(path, str | os.PathLike) and (_URL.match(str(path)) or is_postgres(path)):
        raise ConfigError(
            "Give the tools first and the conversations second. The only URL that is read is a checkpointer's, "
            "for the conversations, and it starts with postgresql://."
        )


def _read_path(path: StrPath, reader: LogReader) -> None:
    check_not_url(path)
    if _is_folder(path):
        _read_folder(Path(path).expanduser(), reader)
    elif is_sqlite(path):
        reader.whole += sqlite_threads(path)
    else:
        reader.read(_values(path))


def _values(path: StrPath) -> Iterator[tuple[str, Any]]:
    return ((f"{path}, line {line}", value) for line, value in json_values(path))


def _is_folder(path: StrPath) -> bool:
    with contextlib.suppress(OSError, RuntimeError):  # reading it as a file then names the fault
        return bool(path) and Path(path).expanduser().is_dir()
    return False


def _read_folder(folder: Path, reader: LogReader) -> None:
    strays = 0
    for path in _files_in(folder):
        name = path.relative_to(folder).as_posix()
        if _has_log_suffix(path):
            with contextlib.suppress(NotALogError):
                reader.read(_values(path), f"{name}:")
                continue
        strays += 1
        kind = f"file {label(name)}" if strays <= _NAMED_FILES else "other files"
        reader.unread[kind] += 1


def _files_in(folder: Path) -> list[Path]:
    """Return the files at any depth that are not hidden. Their logs share the size limit of one file."""

    def refuse(error: OSError) -> None:
        raise ConfigError(f"Cannot read {error.filename}: {error.strerror}. Check the folder.")

    files: list[Path] = []
    size = 0
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found = [Path(parent, name) for name in names if not name.startswith(".")]
        size += sum(path.stat().st_size for path in found if _has_log_suffix(path))
        files += found
        if size > MAX_FILE_BYTES or len(files) > _MAX_FILES:
            raise ConfigError(
                f"{folder} is over the limit of {MAX_FILE_BYTES >> 20} MB of logs or {_MAX_FILES:,} files. "
                "Give a folder with fewer."
            )
    # Numbers are padded, so that 9.json comes before 10.json.
    return sorted(files, key=lambda path: [re.sub(r"\d+", lambda n: n[0].zfill(20), part) for part in path.parts])


def _has_log_suffix(path: Path) -> bool:
    """Return whether a file is named as a log is. A rotated one, such as `calls.jsonl.1`, counts."""
    return Path(path.name.lower().rstrip("0123456789.-")).suffix in _SUFFIXES and path.is_file()
