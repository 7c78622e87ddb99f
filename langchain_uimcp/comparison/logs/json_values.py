"""Reads the JSON values in a file, however its lines are broken."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from langchain_uimcp._files import StrPath, parse_json, read_text
from langchain_uimcp.errors import ConfigError

_COMMENT = r"//.*+|/\*(?s:.*?)(?:\*/|\Z)"
# Between values there may also be the framing of server-sent events.
_GAP = re.compile(rf"(?:[\s,\ufeff\x1e]++|#.*+|{_COMMENT}|event:.*+|data:|\[DONE\])*+")
_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}/]++|"(?:[^"\\\n]++|\\.)*+"|{_COMMENT})*+([\[\]{{}}])')
_LINE = re.compile(r".*+")
_MAX_DEPTH = 10_000


def json_values(path: StrPath) -> Iterator[tuple[int, Any]]:
    """Yield each value with the number of its first line. A file of many is parsed only as far as it is read."""
    text = read_text(path)
    try:
        whole = parse_json(text, str(path))
    except ConfigError:
        yield from _one_by_one(text, str(path))
    else:
        yield 1 + text.count("\n", 0, _end_of(_GAP, text, 0)), whole


def _one_by_one(text: str, source: str) -> Iterator[tuple[int, Any]]:
    line, counted, end = 1, 0, 0
    is_one_a_line = False
    while (start := _end_of(_GAP, text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted, end = start, _end_of_value(text, start)
        try:
            value = parse_json(text[start:end], source, line)
        except ConfigError:
            if is_one_a_line:  # a line that was cut short is at fault, and not the next
                parse_json(text[start : _end_of(_LINE, text, start)], source, line)
            raise
        is_one_a_line = text.find("\n", start, end) < 0
        yield line, value


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _end_of_value(text: str, position: int) -> int:
    if text[position] not in "[{":
        return _end_of(_LINE, text, position)
    depth = 0
    while depth < _MAX_DEPTH and (match := _TO_BRACKET.match(text, position)):
        depth += 1 if match[1] in "[{" else -1
        position = match.end()
        if not depth:
            return position
    return len(text)


def decoded(value: Any) -> Any:
    """Return the object or list in a JSON text, which some stores encode twice. Any other value stays as it is."""
    if not isinstance(value, str):
        return value
    inner = value
    with contextlib.suppress(ConfigError):
        while isinstance(inner, str) and inner.lstrip().startswith(("[", "{", '"')):
            inner = parse_json(inner, "")
    if isinstance(inner, list | dict):
        return inner
    return value
