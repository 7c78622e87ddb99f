"""The tree that an app may render, with its own components expanded and every branch kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from langchain_uimcp.automation.apps.web_react.scanner.js_values import Jsx, Value

TEXT, GROUP, EITHER, ROUTE = "#text", "#group", "#either", "#route"
ROWS = "#rows"
"""Its content stands once for each item of a list that is unknown."""
UNROLLED = "#unrolled"
"""It has a child for each item of a literal list."""
ASIDE = "#aside"
"""It is shown with its parent, but not as its content."""
FOREIGN = "#foreign"
"""A library's component that is not known to be a control."""
FIELD = "#field"
"""A kit's component that ties a label to the field in it."""
SELECT_PART = "#select-part"
"""It holds props of the select around it."""


@dataclass(eq=False)
class Tag:
    name: str
    props: dict[str, Value] = field(default_factory=dict)
    jsx: Jsx | None = None
    kit: str = ""
    """The package of a component that acts like the HTML tag `name`, whatever its real markup."""
    children: list[Tag] = field(default_factory=list)
    parent: Tag | None = None
    start: int = 0
    end: int = 0
    """It and its descendants are `[start:end]` of what `flattened` returns."""


def flattened(root: Tag) -> list[Tag]:
    tags: list[Tag] = []
    pending = [root]
    while pending:
        tag = pending.pop()
        tag.start = len(tags)
        tags.append(tag)
        for child in reversed(tag.children):
            child.parent = tag
            pending.append(child)
    for tag in reversed(tags):
        tag.end = tag.children[-1].end if tag.children else tag.start + 1
    return tags


def ancestors(tag: Tag, limit: int = 30) -> Iterator[Tag]:
    while tag.parent and (limit := limit - 1) >= 0:
        tag = tag.parent
        yield tag
