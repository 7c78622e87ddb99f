"""Lays out what `_look` answers: a page's text in parts of one size, narrowed to a region or to a search."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from langchain_uimcp.automation.apps.web_react.browser.page_changes import Line, quoted
from langchain_uimcp.errors import ActionError

PAGE_CHARS = 2400
_PIECE_CHARS, _NAME_CHARS, _MAX_REGIONS = 600, 40, 20


def in_region(lines: Sequence[Line], region: str) -> list[Line]:
    """Return the lines in the regions with that role, name or heading, or else with those words in their name."""
    names = list(dict.fromkeys(name for line in lines for name in line.regions))
    wanted = _folded(region)
    words = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
    chosen = {name for name in names if _folded(name) == wanted} or {n for n in names if words.search(_folded(n))}
    if not chosen:
        listed = ", ".join(quoted(name, _NAME_CHARS) for name in names[:_MAX_REGIONS])
        more = ", …" if len(names) > _MAX_REGIONS else ""
        raise ActionError(f"This screen has no region {quoted(region)}. It has: {listed or 'none'}{more}")
    return [line for line in lines if chosen.intersection(line.regions)]


def with_text(lines: Sequence[Line], text: str) -> list[Line]:
    """Return the lines that hold the text. A short one outside a table comes with the next, which may be its value."""
    pieces = [piece for line in lines for piece in _pieces(line, around=text)]
    found: dict[int, Line] = {}
    for at, line in enumerate(pieces):
        if has_text(f"{line.text} {line.value or ''}", text):
            found[at] = line
            is_caption = len(line.text) <= _NAME_CHARS and not (line.header or line.is_field or line.label)
            if is_caption and at + 1 < len(pieces) and pieces[at + 1].is_worth_listing:
                found[at + 1] = pieces[at + 1]
    return list(found.values())


def has_text(text: str, wanted: str) -> bool:
    return _folded(wanted) in _folded(text)


def paged(lines: Sequence[Line]) -> list[str]:
    """Return the lines as pages of text, dialogs first. A table's rows come after its headers on each page."""
    pages: list[list[str]] = []
    last: Line | None = None
    size = PAGE_CHARS
    for line in sorted(lines, key=lambda each: (not each.dialog, each.behind)):
        for piece in _pieces(line):
            parts = _parts(piece, last)
            if size + sum(len(part) + 1 for part in parts) > PAGE_CHARS:
                pages.append([])
                parts, size = _parts(piece, None), 0
            pages[-1] += parts
            size += sum(len(part) + 1 for part in parts)
            last = piece
    return [" ".join(parts) for parts in pages]


def _parts(line: Line, last: Line | None) -> list[str]:
    """Return a line's text, after what the reader needs in order to place it."""
    parts = []
    if line.dialog and (last is None or last.dialog != line.dialog):
        parts.append(f"dialog {quoted(line.dialog)}:")
        if line.text == line.dialog and not line.is_field:
            return parts
    elif line.behind and not (last and last.behind):
        parts.append("behind the dialog:")
    elif last and last.dialog and not line.dialog:
        parts.append("outside the dialog:")
    if line.header not in ("", last and last.header) and not line.header.startswith(line.text):
        parts.append(quoted(line.header, _PIECE_CHARS))
    return [*parts, line.render(_PIECE_CHARS)]


def _pieces(line: Line, around: str = "") -> Iterator[Line]:
    """Split a long line, so that none of it is lost. For a search, only the text around each match is kept."""
    text = line.value or line.text
    if len(text) <= _PIECE_CHARS or (around and line.header):
        yield line
        return
    if around:
        spans = (match.span() for match in re.finditer(re.escape(" ".join(around.split())), text, re.IGNORECASE))
        texts = [f"…{text[max(start - 100, 0) : end + 100]}…" for start, end in spans] or [text]
    else:
        texts = textwrap.wrap(text, _PIECE_CHARS, break_on_hyphens=False)
    for piece in texts:
        yield replace(line, value=piece) if line.value else replace(line, text=piece)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
