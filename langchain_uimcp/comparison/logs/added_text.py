"""Tells a message's own text from what this library added to it on the way to the model."""

import re
from dataclasses import dataclass, field

from langchain_uimcp.catalog.instructions import INSTRUCTIONS
from langchain_uimcp.catalog.names import CALL
from langchain_uimcp.catalog.tool import READ_FIRST
from langchain_uimcp.prompt.listing import TAG

_LISTING = re.compile(rf"<{TAG}>\n(?=.*{CALL}).*+\n((?:(?!</{TAG}>).*+\n)*+)</{TAG}>\n{{0,2}}")
_HELD_BACK = re.compile(r"([^\s(]++) did not run\. .*+\n\1\(")
# How each line of an appended block starts. A user's own block of the same name is unlikely to fit.
_LINE_STARTS = {
    "tools": re.compile(r"[\w-]++\("),
    "opcodes": re.compile(r"."),
    TAG: re.compile(rf"{READ_FIRST}|[^\s(]++\("),
    INSTRUCTIONS: re.compile(r"The server \S++ says "),
}


@dataclass
class Parts:
    """A message's own text, and what was added to it."""

    own: str
    signatures: list[str] = field(default_factory=list)
    """The names of the tools whose signatures were appended."""
    lines: list[str] = field(default_factory=list)
    """The lines of the listing, and those that were appended."""


def split(text: str) -> Parts:
    parts = Parts(text)
    if listing := _LISTING.match(text):
        parts.own, parts.lines = text[listing.end() :], listing[1].split("\n")[:-1]
    tags = set(_LINE_STARTS)
    while tag := next((tag for tag in tags if parts.own.endswith(f"\n</{tag}>")), None):
        tags.remove(tag)
        before, opened, block = parts.own.rpartition(f"<{tag}>\n")
        lines = block.split("\n")[:-1]
        if not (opened and lines and all(map(_LINE_STARTS[tag].match, lines))):
            break
        parts.own = before.rstrip("\n")
        if tag == "tools":
            parts.signatures += [line.partition("(")[0] for line in lines]
        elif tag == TAG:
            parts.lines += lines
    return parts


def own_text(text: str) -> str:
    return split(text).own


def held_back_tool(result: str) -> str | None:
    """Return the tool's name if this result says that its call did not run, and gives the signature.

    We answer an invalid call so. Release 120f501 also answered so where we now hold the reply.
    """
    match = _HELD_BACK.match(result)
    return match[1] if match else None
