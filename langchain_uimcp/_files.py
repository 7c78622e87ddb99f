"""Reads files as people save them: any BOM or line ending, and JSON with comments and trailing commas."""

import codecs
import contextlib
import glob
import io
import os
import re
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rapidjson
from platformdirs import user_cache_path

from langchain_uimcp.errors import ConfigError

StrPath = str | os.PathLike[str]

MAX_FILE_BYTES = 256 * 1024 * 1024
_MAX_CONTAINERS = 10_000_000  # each takes up to 200 bytes once it is read
_ABANDONED_SECONDS = 3600
_BLOCK_BYTES = 4096  # the least that a file takes up on disk
_FENCE = re.compile(r"^[ \t]*```\w*[ \t]*$", re.MULTILINE)  # as pasted from a README or a chat
# Whole pairs and escaped backslashes are matched only to be stepped over.
_LONE_SURROGATE = re.compile(rb"\\(?:\\(?:\\\\)*+|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][\da-fA-F]{2}))")
_PARSE_ERROR = re.compile(r"offset (\d+): (.*?)\.?$")
_PLAINER_CAUSES = {
    "Invalid escape character in string": r"Invalid escape; write each \ of a Windows path as \\",
    "Invalid encoding in string": "A line break or control character in a string",
    "Unspecific syntax error": "An unfinished comment",
}


def read_text(path: StrPath, limit: int = MAX_FILE_BYTES) -> str:
    """Return a file's text, without any code fence round it. `limit` is in bytes."""
    try:
        with Path(path).expanduser().open("rb") as file:
            too_big = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_big else file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RuntimeError):  # a NUL, or the ~ of a user who does not exist
        raise ConfigError(f"Cannot read {str(path)!r}. Check the path.") from None
    if too_big or len(data) > limit:
        raise ConfigError(f"{path} is over the limit of {limit >> 20} MB. Split it.")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return _FENCE.sub("", text) if text.lstrip().startswith("```") else text


def decode(data: bytes) -> str:
    """Decode UTF-8, or UTF-16 that has a BOM, with every line ending as a newline."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return io.IncrementalNewlineDecoder(None, translate=True).decode(data.decode(encoding), final=True)


def read_json(path: StrPath) -> Any:
    text = read_text(path)
    if not text.strip():
        raise ConfigError(f"{path} is empty. Check that it was saved.")
    return parse_json(text, str(path))


def parse_json(text: str, source: str, first_line: int = 1) -> Any:
    """Parse JSON that may have comments and trailing commas. Errors name `source` and count from `first_line`."""
    if len(text) > _MAX_CONTAINERS and text.count("{") + text.count("[") > _MAX_CONTAINERS:
        raise ConfigError(f"{source} is over the limit of {_MAX_CONTAINERS:,} objects and lists. Split it.")
    data = _LONE_SURROGATE.sub(_replace_surrogate, text.encode(errors="backslashreplace"))
    try:
        return rapidjson.loads(data, parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)
    except rapidjson.JSONDecodeError as error:
        raise ConfigError(f"{source}, {_syntax_fault(error, data, first_line)}. Fix the syntax there.") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{source}: the JSON is nested too deeply or holds too long a number.") from None


def _replace_surrogate(match: re.Match[bytes]) -> bytes:
    """Turn half an emoji, which JavaScript writes when it cuts a string and RapidJSON refuses, into U+FFFD."""
    return rb"\ufffd" if match[1] else match[0]


def _syntax_fault(error: Exception, data: bytes, first_line: int) -> str:
    """Return the line, column and cause of a parse error, which RapidJSON gives as an offset in bytes."""
    [(offset, cause)] = _PARSE_ERROR.findall(str(error))
    before = data[: int(offset)].decode(errors="ignore")
    cause = _PLAINER_CAUSES.get(cause, cause)
    if int(offset) >= len(data):
        before, cause = before.rstrip()[:-1], f"{cause}, where the text ends"
    elif cause.startswith(("Missing a comma", "Missing a colon")):  # it belongs after the previous value
        before = before.rstrip()
    line = first_line + before.count("\n")
    column = len(before) - before.rfind("\n")
    return f"line {line}, column {column}: not valid JSON ({cause})"


def field(entry: Mapping[str, Any], *names: str) -> Any:
    """Return the value of the first of `names` that `entry` has, whatever its letter case or word separators."""
    for name in names:
        if entry.get(name) is not None:
            return entry[name]
    folded = {_fold(str(key)): value for key, value in entry.items() if value is not None}
    return next((folded[key] for key in map(_fold, names) if key in folded), None)


def _fold(key: str) -> str:
    return key.strip().lower().replace("_", "").replace("-", "")


def write_text(path: StrPath, text: str) -> None:
    """Write all of `text`, or leave the old file as it was."""
    target = Path(path).expanduser()
    draft = target.parent / f".{target.name}.{uuid.uuid4().hex}"
    _remove_abandoned_drafts(target)
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            print(text, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Check the folder.") from None


def _remove_abandoned_drafts(target: Path) -> None:
    """Delete the temporary files that killed writers left beside `target`."""
    with contextlib.suppress(OSError):
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 32}"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def cache_folder() -> Path:
    return Path(os.environ.get("UIMCP_CACHE_DIR") or user_cache_path("langchain-uimcp"))


def prune_folder(folder: Path, max_bytes: int) -> None:
    """Delete the files that were modified longest ago, until the rest take up at most `max_bytes` on disk."""
    files = []
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another process prunes too
            files.append((path.stat(), path))
    size = 0
    for stat, path in sorted(files, key=lambda file: file[0].st_mtime, reverse=True):
        size += max(stat.st_size, _BLOCK_BYTES)
        if size > max_bytes:
            path.unlink(missing_ok=True)
