"""When the scripted model may call a tool of which it has seen only a line, or the name.

It knows the recorded arguments, which a real model does not. So it guesses only where all that it would have to
spell exactly is in front of it, and otherwise looks the tool up.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.schema.walk import DEFS, Json

LOOKS_UP_ONE_IN = 4
"""Of the tools that are listed by name alone, this share counts as having arguments that the name does not suggest."""


class Knowledge:
    """What a model has learnt in one conversation."""

    def __init__(self) -> None:
        self._heard: set[str] = set()
        self._written: dict[str, set[str]] = defaultdict(set)

    def hear(self, text: str) -> None:
        self._heard |= _words(text)

    def remember(self, entry: CatalogTool, arguments: Json) -> None:
        self._written[entry.id] |= _exact_words(entry, arguments)

    def can_guess(self, entry: CatalogTool, line: str, arguments: Json) -> bool:
        """Whether the call can be written from the tool's line, which is empty for a bare name."""
        names = _words(" ".join(arguments))
        known = _words(line) | self._written[entry.id]
        if not line and _is_suggestive(entry.name):
            known |= names
        return names <= known and _exact_words(entry, arguments) <= known | self._heard


def _is_suggestive(name: str) -> bool:
    """No rule can tell which names give their arguments away, so a hash picks the same ones in every replay."""
    return hashlib.sha256(name.encode()).digest()[0] % LOOKS_UP_ONE_IN > 0


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _exact_words(entry: CatalogTool, arguments: Json) -> set[str]:
    """Return the words of the declared keys and the choices that the arguments use."""
    root = entry.spec.schema

    def used(node: Json, value: Any, followed: frozenset[str] = frozenset()) -> Iterator[str]:
        if (name := node.get("$ref", "").removeprefix(DEFS)) and name not in followed:
            yield from used(root.get("$defs", {}).get(name, {}), value, followed | {name})
        for option in (*node.get("anyOf", ()), *node.get("oneOf", ())):
            yield from used(option, value, followed)
        if isinstance(value, dict):
            for key in value.keys() & node.get("properties", {}).keys():
                yield key
                yield from used(node["properties"][key], value[key])
        elif isinstance(value, list) and node.get("items"):
            for item in value:
                yield from used(node["items"], item)
        elif isinstance(value, str) and value in node.get("enum", ()):
            yield value

    return _words(" ".join(used(root, arguments)))
