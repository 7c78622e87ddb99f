"""Bounds work on a schema whose references or unions unfold to far more than was written."""

import contextlib
from typing import Any

from langchain_uimcp.schema.walk import Json, resolve_pointer

_MAX_UNFOLDED_PARTS = 100_000


class OverBudget(Exception):
    """A `Budget` has run out."""


class Budget:
    """A count of the steps that a piece of work may still take."""

    def __init__(self, steps: int) -> None:
        self.left = steps

    def spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise OverBudget


def can_unfold(schema: Json) -> bool:
    """Return whether it is safe to replace each `$ref` by its target, as LangChain does to a tool that it binds."""
    budget = Budget(_MAX_UNFOLDED_PARTS)

    def walk(node: Any, following: tuple[str, ...]) -> None:
        if following:
            budget.spend()
        if isinstance(node, dict) and isinstance(pointer := node.get("$ref"), str) and pointer not in following:
            with contextlib.suppress(LookupError):  # LangChain does not unescape the steps, so neither may we
                walk(resolve_pointer(schema, pointer.split("/")[1:]), (*following, pointer))
        if isinstance(node, dict):
            node = list(node.values())
        if isinstance(node, list):
            for child in node:
                walk(child, following)

    with contextlib.suppress(OverBudget, RecursionError):
        walk(schema, ())
        return True
    return False
