"""Tells whether a tool only reads, from its server's hints or else from its name."""

import re
from typing import Any

from langchain_uimcp.search.words import spaced

_READING_VERBS = frozenset({"get", "list", "search"})
_CONJUNCTIONS = frozenset({"and", "or", "then", "but", "plus", "also", "n"})
# Names also join actions with no conjunction, as `search_replace` and `list_append` do.
_CHANGING_VERBS = frozenset(
    "add append apply cancel clear consume create del delete destroy drop edit erase execute incr insert mark modify "  # noqa: SIM905
    "move pop prepend purge push put refresh remove rename renew replace reset revoke rotate save send set submit "
    "sync trim update upsert write".split()
)
_JOINING_SIGN = re.compile(r"[&+]")


def only_reads(name: str, hints: Any) -> bool:
    """Whether a tool is known to change nothing. A wrong "no" costs only tokens, so any doubt gives that."""
    hints = hints if isinstance(hints, dict) else {}
    if hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True:
        return False
    if hints.get("readOnlyHint") is not None:
        return hints["readOnlyHint"] is True
    first, *rest = spaced(name).lower().split() or [""]
    if first not in _READING_VERBS or _JOINING_SIGN.search(name):
        return False
    return _CONJUNCTIONS.isdisjoint(rest) and _CHANGING_VERBS.isdisjoint(rest)
