"""The optimizer's parts take a tool as a LangChain tool or as an MCP definition."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.files import parse_tool
from langchain_uimcp.catalog.langchain_tools import as_list, specs_of
from langchain_uimcp.catalog.names import assign_names
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.sources import open_source
from langchain_uimcp.catalog.spec import LOCAL, ToolSpec
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.search.embedder import EmbeddingsOption


def spec_of(tool: Any, server: str = LOCAL, number: int = 1) -> ToolSpec:
    if isinstance(tool, Mapping):
        return parse_tool(server, dict(tool), f"Tool {number}")
    return specs_of([tool])[0]


def snapshot_of(
    tools: Catalog | Iterable[Any] | str | os.PathLike[str], server: str = LOCAL, embeddings: EmbeddingsOption = None
) -> Snapshot:
    """Return the tools as a snapshot. Bare definitions get `server`, and a path is opened with `embeddings`."""
    if isinstance(tools, str | os.PathLike):
        with open_source(tools, embeddings) as catalog:
            return catalog.internal.snapshot()
    if isinstance(tools, Catalog):
        return tools.internal.snapshot()
    specs = [spec_of(tool, server, number) for number, tool in enumerate(as_list(tools), 1)]
    if len({spec.id for spec in specs}) < len(specs):
        raise ConfigError("Two of the tools have one name. Rename one, or pass them in a Catalog.")
    return Snapshot(specs, assign_names(specs, {}), None)
