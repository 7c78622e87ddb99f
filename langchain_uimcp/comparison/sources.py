"""Finds the conversations in whatever the user has: log files, a checkpointer, or Python values."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from langchain_uimcp._files import MAX_FILE_BYTES, StrPath, field, parse_json, read_text
from langchain_uimcp.comparison.langsmith.projects import fetch_runs
from langchain_uimcp.comparison.langsmith.runs import WHERE, conversations_of, is_run
from langchain_uimcp.comparison.logs.bodies import has_body, is_response, read_exchange
from langchain_uimcp.comparison.logs.claude_code import Transcripts, is_bookkeeping, is_transcript_message
from langchain_uimcp.comparison.logs.content import label
from langchain_uimcp.comparison.logs.conversation import Conversation, from_messages, from_record
from langchain_uimcp.comparison.logs.histories import Exchange, Histories
from langchain_uimcp.comparison.logs.messages import is_message, read_messages
from langchain_uimcp.comparison.logs.threads import is_sqlite, sqlite_threads, threads
from langchain_uimcp.errors import ConfigError

LANGSMITH = "langsmith:"
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".log"}
_MAX_FILES = 100_000
_NAMED_FILES = 10


def load_conversations(source: Any) -> list[Conversation]:
    log = _Log()
    if isinstance(source, str) and source.startswith(LANGSMITH):
        found = conversations_of(fetch_runs(source.removeprefix(LANGSMITH)))
    elif isinstance(source, str | os.PathLike) and _is_folder(source):
        found = _read_folder(Path(source).expanduser(), log)
    elif isinstance(source, str | os.PathLike):
        found = sqlite_threads(source) if is_sqlite(source) else log.read(_values(source)).conversations()
    elif isinstance(source, BaseCheckpointSaver):
        found = threads(source)
    elif isinstance(source, Iterable) and not isinstance(source, dict):
        found = log.read((f"conversations[{number}]", value) for number, value in enumerate(source)).conversations()
    else:
        raise ConfigError(
            f"Conversations come from a file, a folder, a checkpointer or a list, not a {type(source).__name__}."
        )
    kept = [conversation for conversation in found if conversation.turns]
    for conversation in found:
        if not conversation.turns:
            log.unread.update(conversation.unread)
    if not kept:
        where = source if isinstance(source, str | os.PathLike) else "The source"
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in log.unread.most_common(_NAMED_FILES))
        hint = f" Not understood: {kinds}." if kinds else ""
        raise ConfigError(f"{where} holds no conversation with a user's message in it.{hint}")
    kept[0] = replace(kept[0], unread=kept[0].unread + log.unread)  # the first is played whatever the limit
    return kept


def _is_folder(path: StrPath) -> bool:
    with contextlib.suppress(OSError, RuntimeError):  # reading it as a file then names the fault
        return bool(path) and Path(path).expanduser().is_dir()
    return False


def _read_folder(folder: Path, log: "_Log") -> list[Conversation]:
    others = 0
    for path in _files_in(folder):
        name = path.relative_to(folder).as_posix()
        values = _values(path)
        try:
            head = [next(values)] if _has_log_suffix(path) else []
        except StopIteration:  # an empty file
            continue
        except ConfigError:
            if path.suffix.lower() != ".log":  # only these may hold something other than JSON
                raise
            head = []
        if head and _is_logged(head[0][1]):
            log.read(chain(head, values), f"{name}:")
        else:
            others += 1
            log.unread[f"file {label(name)}" if others <= _NAMED_FILES else "other files"] += 1
    return log.conversations()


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
    """A rotated log, such as `calls.jsonl.1`, has one too."""
    return Path(path.name.lower().rstrip("0123456789.-")).suffix in _SUFFIXES and path.is_file()


def _is_logged(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_message, value))
    is_record = isinstance(value, dict) and field(value, "turns") is not None
    return is_record or is_run(value) or has_body(value) or is_message(value)


def _values(path: StrPath) -> Iterator[tuple[str, Any]]:
    """Read one JSON value a line, or one for the whole file."""
    text = read_text(path)
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith(("#", "//"))]
    if (
        len(lines) > 1
        and (lines[0][1][-1] in "[{" or lines[0][1].startswith("/*") or lines[1][1][0] not in "[{")
        and not _is_json(lines[0][1])
    ):
        lines = [(1, text)]
    for number, line in lines:
        value = parse_json(line.lstrip("\ufeff").rstrip().removesuffix(","), str(path), number)
        many = isinstance(value, list) and not all(is_message(item) and not has_body(item) for item in value)
        wrapped = field(value, "runs", "conversations") if isinstance(value, dict) else None
        if many or isinstance(wrapped, list):
            yield from ((f"{path}, line {number}, item {n}", item) for n, item in enumerate(wrapped or value, 1))
        else:
            yield f"{path}, line {number}", value


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


class _Log:
    """Collects the values of one or more files, since a conversation may span lines and files."""

    def __init__(self) -> None:
        self.unread: Counter[str] = Counter()
        self._whole: list[Conversation] = []
        self._loose: list[Conversation] = []
        self._runs: list[Any] = []
        self._histories = Histories()
        self._transcripts = Transcripts(self.unread)

    def read(self, values: Iterable[tuple[str, Any]], prefix: str = "") -> "_Log":
        """Read one file's values. `prefix` starts the names of its conversations."""
        loose: list[Any] = []
        values = list(values)
        in_transcript = any(is_transcript_message(value) or is_bookkeeping(value) for _, value in values)
        for number, (where, value) in enumerate(values, 1):
            try:
                if in_transcript and isinstance(value, dict) and field(value, "type") and not field(value, "role"):
                    self._transcripts.add(value, prefix)
                elif not self._add(where, value, f"{prefix}{number}", after_message=bool(loose)):
                    read_messages([value])  # so that an error names the line
                    loose.append(value)
            except ConfigError as error:
                raise ConfigError(f"{where}: {error}.") from None
            except RecursionError:
                raise ConfigError(f"{where}: the JSON is nested too deeply.") from None
        if loose:
            self._loose.append(from_messages(f"{prefix}log", read_messages(loose)))
        return self

    def conversations(self) -> list[Conversation]:
        logged = [from_messages(*each) for each in (*self._histories.threads(), *self._transcripts.threads())]
        return [*self._whole, *logged, *conversations_of(self._runs), *self._loose]

    def _add(self, where: str, value: Any, name: str, *, after_message: bool) -> bool:
        """Take in a value, or return `False` if it is a single message."""
        if isinstance(value, Conversation):
            self._whole.append(value)
        elif isinstance(value, list) and any(map(is_transcript_message, value)):
            self.read(((where, line) for line in value), f"{name}:")
        elif isinstance(value, list):
            self._histories.add(name, Exchange(read_messages(value)))
        elif is_run(value):
            self._runs.append(value | {WHERE: where})
        elif isinstance(value, dict) and field(value, "turns") is not None:
            self._whole.append(from_record(value, name))
        elif is_message(value) and not has_body(value) and (after_message or not is_response(value)):
            return False
        elif isinstance(value, dict) and (exchange := read_exchange(value)):
            self._histories.add(str(field(value, "id") or name), exchange)
        else:
            raise ConfigError(
                'expected an object with "turns", "messages", "contents" or "input", a message, a response, '
                "a line of a Claude Code transcript, or a LangSmith run"
            )
        return True
