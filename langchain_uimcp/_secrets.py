"""Masks secret values in whatever is shown, logged or stored. Callers decide which values are secret."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

MASK = "***"
MIN_CHARS = 4
"""A shorter secret is too likely to be part of an ordinary word to be masked wherever it occurs."""

_MIN_WORD_CHARS = 3
_LINE_WRAP = r"(?:[ │]{0,200}+\n[ │]{0,200})?"  # typer breaks a long error over the lines of a box
_MAX_WRAPPED_CHARS = 500
_PASSWORD = re.compile(r"(?<=://)\S*(?=@)|(?<=password=)(?:'[^']*'|\S+)", re.IGNORECASE)


class Secrets:
    """A set of secret values, each recognised as given and as JSON, a repr or a URL would spell it.

    Args:
        min_chars: A secret this long is masked anywhere. A shorter one is masked where it is the whole text or, from
            three characters, a whole word.
        wrapped: Also recognise a secret that a terminal program has broken over several lines.
    """

    def __init__(self, values: Iterable[Any] = (), *, min_chars: int = MIN_CHARS, wrapped: bool = False) -> None:
        self.spellings: set[str] = set()
        self._min_chars, self._wrapped = min_chars, wrapped
        self.add(values)

    def add(self, values: Iterable[Any]) -> None:
        """Add each text and number in `values`, at any depth."""
        for value in values:
            if isinstance(value, dict | list):
                self.add(value.values() if isinstance(value, dict) else value)
            elif not (value is None or isinstance(value, bool)):
                self.spellings |= _spellings(str(value)) - {"", MASK}

    def mask(self, value: Any) -> Any:
        """Return a text or a JSON value with `MASK` in place of each secret."""
        if not self.spellings:
            return value
        if isinstance(value, dict):
            return {key: self.mask(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask(each) for each in value]
        if isinstance(value, str):
            return self.mask_text(value)
        text = str(value)
        if len(text) >= _MIN_WORD_CHARS and text in self.spellings:
            return MASK
        return value

    def mask_text(self, text: str) -> str:
        return MASK.join(self.split(text)[::2])

    def split(self, text: str) -> list[str]:
        """Split `text` into plain parts and secrets by turns, plain first and last. Overlapping secrets are one."""
        if text in self.spellings:
            return ["", text, ""]
        cuts = [0]
        for start, end in sorted(self._spans(text)):
            if start < cuts[-1]:
                cuts[-1] = max(cuts[-1], end)
            else:
                cuts += [start, end]
        return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for spelling in self.spellings:
            if self._wrapped and len(spelling) <= _MAX_WRAPPED_CHARS and not re.search(r"[\s│]", spelling):
                pattern = _LINE_WRAP.join(map(re.escape, spelling))
            elif spelling in text:
                pattern = re.escape(spelling)
            else:
                continue
            if len(spelling) >= self._min_chars:
                yield from (match.span() for match in re.finditer(pattern, text))
            elif len(spelling) >= _MIN_WORD_CHARS:
                yield from (match.span() for match in re.finditer(rf"(?<!\w){pattern}(?!\w)", text))


def _spellings(text: str) -> set[str]:
    quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text), ascii(text))
    lines = (line for line in text.splitlines() if len(line) >= MIN_CHARS)  # logs are masked line by line
    return {text, text.strip(), quote(text, errors="replace"), *(each[1:-1] for each in quoted), *lines}


def mask_passwords(text: str) -> str:
    """Mask the credentials of any URL or connection string in `text`, for when their values are not known."""
    return _PASSWORD.sub(MASK, text)
