"""Finds the tools that a search asks for by their exact names."""

import re
from typing import NamedTuple

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.search.index import MAX_QUERY_CHARS

_ITEMS = re.compile(r"[,;\n]")


class Names(NamedTuple):
    """The tools that one query names, as rows of the catalog."""

    rows: list[int]
    namesakes: list[int]
    """The further rows, where a name is that of too many tools."""
    is_all: bool
    """Whether the query has nothing but names."""


def names_in(text: str, view: ToolView, per_name: int) -> Names:
    """Return the view's tools that `text` names. A plain word, such as `search`, counts only as an item of a list."""
    items = [text]
    if not _rows(text, view):
        items = [item for item in _ITEMS.split(text[:MAX_QUERY_CHARS].strip("[]")) if item.strip()]
    groups: list[list[int]] = []
    is_all = True
    for item in items:
        if whole := _rows(item, view):
            groups.append(whole)
        elif all(words := [_rows(word, view) for word in item.split()]):
            groups += words
        else:
            is_all = False
            groups += [_rows(name, view) for name in view.snapshot.index.names_within(item)]
    rows = [row for group in groups for row in group[:per_name]]
    return Names(rows, [row for group in groups for row in group[per_name:]], is_all and bool(rows))


def _rows(name: str, view: ToolView) -> list[int]:
    """Return the visible tools that a name may mean. The exact name that the model sees means that tool alone."""
    rows = [row for row in view.snapshot.index.named(name) if view.visible[row]]
    if rows and view.snapshot.entries[rows[0]].name == name.strip():
        return rows[:1]
    return rows
