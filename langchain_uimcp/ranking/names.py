"""Finds the tools that a search asks for by their exact names."""

import re
from typing import NamedTuple

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.search.index import MAX_QUERY_CHARS

_ITEMS = re.compile(r"[,;\n]")


class Names(NamedTuple):
    rows: list[int]
    namesakes: list[int]
    """The further rows, where a name is that of too many tools."""
    is_all: bool
    """Whether the query has nothing but names."""


def names_in(text: str, view: ToolView, per_name: int) -> Names:
    """Return the view's tools that `text` names. A plain word, such as `search`, counts only as an item of a list."""
    items = [text] if _rows(text, view) else filter(str.strip, _ITEMS.split(text[:MAX_QUERY_CHARS].strip("[]")))
    groups: list[list[int]] = []
    is_all = True
    for item in items:
        words = [whole] if (whole := _rows(item, view)) else [_rows(word, view) for word in item.split()]
        if not all(words):
            is_all, words = False, [_rows(name, view) for name in view.snapshot.index.names_within(item)]
        groups += words
    rows = [row for group in groups for row in group[:per_name]]
    return Names(rows, [row for group in groups for row in group[per_name:]], is_all and bool(rows))


def _rows(name: str, view: ToolView) -> list[int]:
    rows = [row for row in view.snapshot.index.named(name) if view.visible[row]]
    return rows[:1] if rows and view.snapshot.entries[rows[0]].name == name.strip() else rows
