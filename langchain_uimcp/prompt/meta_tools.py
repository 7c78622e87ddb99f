"""The definitions of `tools_find` and `tools_call`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.tools import ToolException
from pydantic import Field

from langchain_uimcp._background import off_loop
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.json_tool import JsonTool
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import LOCAL
from langchain_uimcp.catalog.tool import CatalogTool, function_tool
from langchain_uimcp.ranking.policy import Provider
from langchain_uimcp.schema.gemini import for_gemini
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json, compact
from langchain_uimcp.search.words import spaced, terms

FIND_PARAMETERS: Json = {
    "type": "object",
    "properties": {"query": {"type": ["string", "array"], "items": {"type": "string"}}},
    "required": ["query"],
}
CALL_HELP = f'{CALL} takes "name", the name of a tool, and "arguments", one JSON object, and nothing else.'
_CALL_TEXT = "Run a tool listed in a <tools> block, where ? marks an optional argument."
_OVERVIEW_TOKENS = 60


class MetaTool(JsonTool):
    """`tools_find` or `tools_call`."""

    agent: Any = Field(default=None, repr=False, exclude=True)
    """What the middleware knows of the agent that it gave this object to."""


def find_definition(view: ToolView, provider: Provider) -> tuple[Json, int]:
    """Return the definition of `tools_find` for this view, and its tokens."""

    def define() -> tuple[Json, int]:
        prompt = provider.search_prompt
        if any(map(view.allows, view.snapshot.with_extracts)):
            prompt += " A name also gets a tool's full description."
        text = f"{prompt} {overview(view, _OVERVIEW_TOKENS, provider)}".strip()
        definition = _find_function(shorten(text, provider.max_description), provider)
        return definition, tokenizer(provider.tokenizer).count(compact(definition))

    return view.snapshot.memoize((FIND, view.rules.digest, provider), define, shared=True)


def directory_definitions(provider: Provider, *, as_text: bool) -> list[Json]:
    """Return `tools_find` and `tools_call` as they are described beside a listing."""
    return [
        _find_function("Get tools' full signatures, by exact name or by task.", provider),
        call_definition(as_text=as_text, text="Run a tool from a <directory> or <tools> block."),
    ]


def _find_function(text: str, provider: Provider) -> Json:
    if provider.dialect == "gemini":
        return function_tool(FIND, text, for_gemini(FIND_PARAMETERS))
    return function_tool(FIND, text, FIND_PARAMETERS)


def call_definition(*, as_text: bool, text: str = _CALL_TEXT) -> Json:
    # Unless the object says that it is open, a back end that decodes by the schema can write only `{}`.
    arguments: Json = {"type": "object", "additionalProperties": True}
    if as_text:
        arguments = {"type": "string", "description": "A JSON object."}
    return function_tool(
        CALL,
        text,
        {
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": arguments},
            "required": ["name", "arguments"],
        },
    )


def find_tool(search: Callable[[Json], tuple[str, list[str]]]) -> MetaTool:
    return _meta_tool(FIND, Provider().search_prompt, FIND_PARAMETERS, search)


def call_tool(reason: Callable[[Json], str]) -> MetaTool:
    """Return the tool that answers a `tools_call` which cannot run. The others have become calls to the real tool."""

    def refuse(arguments: Json) -> None:
        raise ToolException(reason(arguments))

    function = call_definition(as_text=False)["function"]
    return _meta_tool(CALL, function["description"], function["parameters"], refuse)


def is_meta_tool(tool: object) -> bool:
    return isinstance(tool, MetaTool)


def _meta_tool(name: str, description: str, parameters: Json, call: Callable[[Json], Any]) -> MetaTool:
    return MetaTool(
        name=name,
        description=description,
        args_schema=parameters,
        call=call,
        acall=lambda arguments: off_loop(call, arguments),
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


def overview(view: ToolView, tokens: int, provider: Provider) -> str:
    """List the servers, largest first, and the commonest words in the names of tools that have none."""
    servers, words = _subjects(view.tools, view.snapshot)
    parts = []
    for label, counts in (("Servers", servers), ("Topics", words)):
        kept: list[str] = []
        for name, _ in counts.most_common():
            if (cost := tokenizer(provider.tokenizer).count(f", {name}")) > tokens:
                break
            tokens -= cost
            kept.append(name)
        if kept:
            more = f" and {len(counts) - len(kept)} more" if len(kept) < len(counts) else ""
            parts.append(f"{label}: {', '.join(kept)}{more}.")
    return " ".join(parts)


def mentions_hidden_tools(definition: Json, view: ToolView) -> bool:
    """Whether a definition of `tools_find` lists a server or a topic of which the caller now has no tool."""

    def hidden() -> set[str]:
        everyone, caller = (_subjects(tools, view.snapshot) for tools in (view.snapshot.entries, view.tools))
        return {*everyone[0], *everyone[1]} - {*caller[0], *caller[1]}

    if view.visible.all():
        return False
    text = definition["function"]["description"]
    subjects = view.snapshot.memoize(("hidden subjects", view.rules.digest), hidden)
    return any(name in text and re.search(rf"[:,] {re.escape(name)}([,.]| and \d)", text) for name in subjects)


def _subjects(tools: Iterable[CatalogTool], snapshot: Snapshot) -> tuple[Counter[str], Counter[str]]:
    """Count the tools of each server and, for tools without one, the words of their names."""
    specs = [entry.spec for entry in tools if entry.id not in snapshot.runners]
    servers = Counter(shorten(" ".join(r.server.split()), 40) for r in specs if r.server != LOCAL)
    words = Counter(w for r in specs if r.server == LOCAL for w in spaced(r.name).split() if terms(w))
    return servers, words
