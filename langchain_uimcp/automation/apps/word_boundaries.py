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
    for start, end in _places(name, part, re.IGNORECASE):
        if _starts_word(name, start) and not _splits_number(name, start, end) and not _NEGATED.search(name[:start]):
            return True
    return False


def has_phrase(text: str, phrase: str) -> bool:
    """Return whether a phrase stands in running text, and splits no word or number.

    In a script without spaces, it may start and end anywhere.
    """
    if not phrase:
        return True
    for start, end in _places(text, phrase):
        if _is_word_edge(text, start) and _is_word_edge(text, end) and not _splits_number(text, start, end):
            return True
    return False


def _places(text: str, part: str, flags: int = 0) -> Iterator[tuple[int, int]]:
    """Return the span of each occurrence of `part`, overlapping ones included."""
    return (match.span(1) for match in re.finditer(f"(?=({re.escape(part)}))", text, flags) if part)


def _starts_word(text: str, at: int) -> bool:
    """Return whether a word starts at an index. The capital in `saveAll` starts one."""
    if not _is_inside_word(text, at):
        return True
    return text[at - 1].islower() and text[at].isupper()


def _is_word_edge(text: str, at: int) -> bool:
    """Return whether a phrase may start or end at an index: also between digits and letters, as in `5kg`."""
    if _starts_word(text, at):
        return True
    return _is_unspaced(text[at]) or text[at - 1].isdigit() != text[at].isdigit()


def _is_inside_word(text: str, at: int) -> bool:
    """Return whether the characters on both sides of an index belong to one word."""
    if not 0 < at < len(text):
        return False
    before, after = text[at - 1], text[at]
    if not all(unicodedata.category(char)[0] in "LMN" for char in (before, after)):  # letters, marks and numbers
        return False
    is_combining_mark = unicodedata.category(after)[0] == "M"
    return is_combining_mark or _is_unspaced(before) == _is_unspaced(after)


def _splits_number(text: str, *places: int) -> bool:
    return any(_SPLIT_NUMBER.match(text, at) for at in places)


def _is_unspaced(char: str) -> bool:
    """Return whether a character's script has no spaces: a wide one (CJK), or Thai, Lao, Myanmar or Khmer."""
    is_listed = "\u0e00" <= char <= "\u0eff" or "\u1000" <= char <= "\u109f" or "\u1780" <= char <= "\u17ff"
    return is_listed or unicodedata.east_asian_width(char) == "W"
