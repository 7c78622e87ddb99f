"""Finds text within text without splitting a word or a number. `js/word_boundaries.js` does the same in a page."""

import re
import unicodedata
from collections.abc import Iterator

_SPLIT_NUMBER = re.compile(r"(?<=\d)[.,:/_'-]?\d|(?<=\d[.,:/_'-])\d|(?<=(?<!\w)[-\u2212.])\d")
_NEGATED = re.compile(
    r"(?<![^\W_])(?:(?:not|no|never|without|cannot|dont|\w+n['\u2019_]t)[\W_].*|(?:un|de|dis|non)[\W_]?)$", re.I
)


def has_part(name: str, part: str) -> bool:
    """Return whether `part` can stand for a name: it starts at a word, splits no number and drops no negation."""
    return any(
        _starts_word(name, start) and not _splits_number(name, start, end) and not _NEGATED.search(name[:start])
        for start, end in _places(name, part, re.IGNORECASE)
    )


def has_phrase(text: str, phrase: str) -> bool:
    """Return whether a phrase stands in running text, and splits no word or number.

    In a script without spaces, it may start and end anywhere.
    """

    def is_edge(at: int) -> bool:
        if not _one_word(text, at - 1, at) or _starts_word(text, at):
            return True
        return _is_unspaced(text[at]) or text[at - 1].isdigit() != text[at].isdigit()

    return not phrase or any(
        is_edge(start) and is_edge(end) and not _splits_number(text, start, end) for start, end in _places(text, phrase)
    )


def _places(text: str, part: str, flags: int = 0) -> Iterator[tuple[int, int]]:
    return (match.span(1) for match in re.finditer(f"(?=({re.escape(part)}))", text, flags) if part)


def _starts_word(text: str, at: int) -> bool:
    return not _one_word(text, at - 1, at) or (text[at - 1].islower() and text[at].isupper())


def _splits_number(text: str, *places: int) -> bool:
    return any(_SPLIT_NUMBER.match(text, at) for at in places)


def _one_word(text: str, left: int, right: int) -> bool:
    if left < 0 or right >= len(text):
        return False
    pair = text[left], text[right]
    if not all(unicodedata.category(char)[0] in "LMN" for char in pair):
        return False
    return unicodedata.category(pair[1])[0] == "M" or _is_unspaced(pair[0]) == _is_unspaced(pair[1])


def _is_unspaced(char: str) -> bool:
    """Chinese, Japanese and Korean characters are wide. The ranges are Thai and Lao, Myanmar, and Khmer."""
    is_listed = "\u0e00" <= char <= "\u0eff" or "\u1000" <= char <= "\u109f" or "\u1780" <= char <= "\u17ff"
    return is_listed or unicodedata.east_asian_width(char) == "W"
