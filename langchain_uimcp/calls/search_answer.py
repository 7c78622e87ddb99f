"""Reads the arguments of `tools_find`, and words its result."""

from collections.abc import Sequence

from langchain_core.tools import ToolException

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.twins import difference
from langchain_uimcp.prompt.meta_tools import overview
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.query import as_queries
from langchain_uimcp.ranking.search import SearchResult
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

_MAX_QUERIES = 32
_MAX_LEFT_OUT = 64
_EMPTY_RESULT_TOKENS = 300


def search_queries(arguments: Json) -> list[str]:
    queries = as_queries(arguments.get("query"))
    if not 0 < len(queries) <= _MAX_QUERIES:
        log.refused(FIND, "invalid arguments")
        raise ToolException(f'"query" must be a task or a tool\'s name, or a list of up to {_MAX_QUERIES}.')
    return queries


def describe_found(found: SearchResult, view: ToolView, settings: Settings, outages: Sequence[str] = ()) -> str:
    """Name the tools that a search found. Their schemas go out with the next request, and not twice."""
    style = settings.provider.style
    lines = []
    if found.loaded:
        lines.append("Loaded " + ", ".join(entry.name for entry in found.loaded))
    if settings.mode == "paper":
        for entry in found.loaded:
            if entry.spec.as_text:
                lines.append(entry.signature(style))
            else:
                lines.append(compact(entry.definition("full", style)["function"]))
    lines += filter(None, (entry.left_out(style) for entry in found.named))
    for entry, twins in found.twins.items():
        others = ", ".join(f"{twin.name} ({difference(twin, entry)})" for twin in twins)
        lines.append(f"Like {entry.name}, and loaded by name: {others}")
    lines += left_out_lines(found)
    if found.present:
        lines.append("You have " + ", ".join(entry.name for entry in found.present))
    if found.unmatched:
        exists = overview(view, _EMPTY_RESULT_TOKENS, settings.provider) or "There are no tools to load."
        queries = ", ".join(compact(shorten(query, 80)) for query in found.unmatched)
        lines.append(f"Nothing matches {queries}. Try other words. {exists}")
    return "\n".join([*lines, *outages])


def left_out_lines(found: SearchResult) -> list[str]:
    """Name the tools that were asked for by name and not loaded, in one line if there are any."""
    if not found.left_out:
        return []
    names = ", ".join(entry.name for entry in found.left_out[:_MAX_LEFT_OUT])
    if len(found.left_out) > _MAX_LEFT_OUT:
        names += f" and {len(found.left_out) - _MAX_LEFT_OUT} more"
    return [f"Left out, as too many for one search: {names}. Search for them next."]
