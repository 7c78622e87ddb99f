"""The paper's three levels of tool (§6.1)."""

import functools
from typing import Any

from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.extensions.optimizer.inputs import snapshot_of
from langchain_uimcp.search.words import terms

_VERBS = ("get set create delete update", "search find locate discover list", "orchestrate manage coordinate schedule")


class HierarchyBuilder:
    """Level 0 reads or writes one thing, level 1 searches, and level 2 orchestrates."""

    def build_hierarchy(self, tools: Any) -> dict[str, int]:
        """Return each tool's level by id, for a `Catalog` or a list of tools or MCP definitions."""
        return {entry.id: level_of(entry.spec) for entry in snapshot_of(tools).entries}


def level_of(spec: ToolSpec) -> int:
    """Return the level of the tool's first known verb, so that `get_schedule` is a read and `schedule_job` is not."""
    words = [*terms(spec.name), *terms(spec.text[:200])[:3]]
    return next((_levels_by_stem()[word] for word in words if word in _levels_by_stem()), 0)


@functools.cache
def _levels_by_stem() -> dict[str, int]:
    return {stem: level for level, verbs in enumerate(_VERBS) for stem in terms(verbs)}
