"""Tidies descriptions without losing anything they say."""

import inspect
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_uimcp._fork import cached_property

# Control codes, line separators, bidirectional overrides, halves of pairs, and the invisible copy of ASCII.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)\s+|(?<=[。！？])|\n")
_PREAMBLE = re.compile(r"(?:this (?:tool|function)|use this (?:tool|function) to) (?=[a-z])", re.IGNORECASE)
_LABEL = re.compile(r"[^\n.:|]{1,30}(?::| \|)\s+")
_MIN_TOOLS_FOR_BOILERPLATE = 3
_FILLERS = frozenset({"a", "an", "the", "of", "for"})
_NAME_BREAK = re.compile(r"[\s_-]+")


def printable(text: str) -> str:
    """Return `text` with no control characters, which could drive a terminal or break an encoder."""
    return _CONTROL.sub(" ", text)


def escaped(json_text: str) -> str:
    """Return the same JSON, with nothing in it that could end a line or a block, or drive a terminal."""
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], json_text).replace("</", "<\\/")


def tidy(text: str) -> str:
    """Drop docstring margins, blank lines and runs of spaces. Nesting by indentation stays."""
    lines = inspect.cleandoc(printable(text.replace("\r\n", "\n"))).split("\n")
    widths = sorted({len(line) - len(line.lstrip()) for line in lines if line.strip()})
    indents = {width: " " * level for level, width in enumerate(widths)}
    return "\n".join(
        indents[len(line) - len(line.lstrip())] + " ".join(line.split()) for line in lines if line.strip()
    ).strip()


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def only_repeats(text: str, *names: str) -> bool:
    """Return whether `text` says nothing beyond these names. Any other word or sign, such as "not", says more."""
    known = _FILLERS.union(_NAME_BREAK.split(" ".join(names).casefold()))
    return known.issuperset(_NAME_BREAK.split(text.casefold().removesuffix(".")))


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def shorten(text: str, limit: int, ending: str = "…") -> str:
    if len(text) <= limit:
        return text
    head = text[: limit - len(ending)]
    whole_words = head.rpartition(" ")[0]
    return (whole_words if len(whole_words) > len(head) - 20 else head) + ending


@dataclass(frozen=True)
class Boilerplate:
    """The text that every tool of one server starts and ends with."""

    opening: str = ""
    closing: str = ""

    @classmethod
    def of(cls, descriptions: Sequence[str]) -> "Boilerplate":
        if len(descriptions) < _MIN_TOOLS_FOR_BOILERPLATE:
            return cls()
        sample = min(descriptions, key=len)
        breaks = [match.end() for match in _SENTENCE_END.finditer(sample) if match.end() < len(sample)]
        starts = [0, *breaks]
        labels = [match.end() for start in starts if (match := _LABEL.match(sample, start))]
        head = len(os.path.commonprefix(descriptions))  # noqa: RUF071
        tail = len(os.path.commonprefix([text[: -len(sample) - 1 : -1] for text in descriptions]))  # noqa: RUF071
        start = max(i for i in (*starts, *labels) if i <= head)
        shared = (i for i in breaks if i > max(start, len(sample) - tail))
        return cls(sample[:start], sample[next(shared, len(sample)) :])

    def strip(self, description: str) -> str:
        text = description.removeprefix(self.opening).removesuffix(self.closing).strip()
        if match := _PREAMBLE.match(text):
            return text[match.end()].upper() + text[match.end() + 1 :]
        return text

    @cached_property
    def advice(self) -> str:
        """The shared text that is worth saying once, without labels or an opening such as "This tool is ..."."""
        opening = [sentence for sentence in sentences(self.opening) if sentence[-1] not in ":|"]
        if opening and _PREAMBLE.match(opening[0]):
            opening = opening[1:]
        return " ".join([*opening, *sentences(self.closing)])
