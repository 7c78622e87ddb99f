"""Tool specs from LangChain tools: plain ones, langchain-mcp-adapters' and `langchain.mcp`'s."""

import asyncio
import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.pydantic import model_json_schema
from pydantic import BaseModel
from pydantic.alias_generators import to_snake
from pydantic.fields import FieldInfo

from langchain_uimcp._background import running_loop, submit
from langchain_uimcp._compat.mcp_tools import (
    adapter_server_name,
    configured_servers,
    listed_name,
    server_instructions,
    session_loop,
    unprefixed_name,
    with_converter,
)
from langchain_uimcp.catalog.json_tool import JsonTool, SourceDetails
from langchain_uimcp.catalog.names import own_names
from langchain_uimcp.catalog.spec import LOCAL, ORIGIN, AliasName, OwnName, ToolSpec, UnsureName
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.protocol import is_for_app_only
from langchain_uimcp.mcp_client.results import convert_sdk_result
from langchain_uimcp.schema.walk import Json

ToolLike = BaseTool | Callable[..., Any]

_RESERVED_ARGUMENTS = {"self", "config", "run_manager"}  # `StructuredTool` keeps these from its function
_HINTS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_WIRE_HINTS = {to_snake(hint): hint for hint in _HINTS}  # `langchain.mcp` writes `read_only_hint`
_settings = operator.attrgetter(*(name for name in FieldInfo.__slots__ if name[0] != "_" and name != "metadata"))


def specs_of(tools: Iterable[ToolLike], server: str | None = None) -> list[ToolSpec]:
    specs: dict[str, ToolSpec] = {}
    seen: dict[int, ToolLike] = {}
    for tool in tools:
        if id(tool) in seen:
            continue
        seen[id(tool)] = tool
        spec = first = _spec(as_tool(tool), server)
        copies = 1
        while spec.id in specs:  # the same name from servers that we cannot tell apart
            copies += 1
            spec = replace(first, server=f"{first.server}-{copies}")
        specs[spec.id] = spec
    return list(specs.values())


def as_list(tools: Iterable[Any]) -> list[Any]:
    if isinstance(tools, str | Mapping | BaseTool) or not isinstance(tools, Iterable):
        raise ConfigError(
            f"Expected a list of tools, not a {type(tools).__name__}. "
            "For a file use Catalog.from_file, and for an MCP config Catalog.from_mcp."
        )
    return list(tools)


def as_tool(tool: ToolLike) -> BaseTool:
    if isinstance(tool, BaseTool):
        return tool
    if not callable(tool) or isinstance(tool, type):
        raise ConfigError(
            f"A catalog holds LangChain tools and functions, not {type(tool).__name__}. "
            "For MCP definitions use Catalog.from_file, and for live servers Catalog.from_mcp."
        )
    is_lasting = inspect.isfunction(tool) and "<locals>" not in tool.__qualname__
    return _lasting_tool(tool) if is_lasting else make_tool(tool)


@functools.lru_cache(4096)
def _lasting_tool(function: Callable[..., Any]) -> BaseTool:
    """Convert a module's function once, however many agents are made with it."""
    return make_tool(function)


def is_kept_from_models(spec: ToolSpec) -> bool:
    """Return whether the tool's MCP server keeps it for an app's own interface, whichever library listed it."""
    if spec.tool is None:
        return is_for_app_only(spec.extra)
    definitions = spec.tool.metadata or {}, _mcp_metadata(spec.tool).get("tool") or {}
    return any(map(is_for_app_only, definitions))


def is_provider_defined(tool: Any) -> bool:
    """Return whether only the provider knows what the definition means, so that we must pass it on untouched."""
    if not isinstance(tool, BaseTool):
        return isinstance(tool, dict | type)
    return "provider_tool_definition" in (tool.extras or {}) or _own_metadata(tool).get("type") == "custom_tool"


def runnable_anywhere(tool: BaseTool) -> BaseTool:
    """Return `tool`, or a stand-in that also runs in a sync agent and loses no argument and no MCP result."""
    if not isinstance(tool, StructuredTool) or not isinstance(tool.args_schema, dict):
        return tool
    func, coroutine = tool.func, with_converter(tool.coroutine, convert_sdk_result)
    if func is None and coroutine is not None:
        func = _blocking(coroutine)
    if func is None or _RESERVED_ARGUMENTS.isdisjoint(tool.args_schema.get("properties") or ()):
        if func is tool.func and coroutine is tool.coroutine:
            return tool
        return tool.model_copy(update={"func": func, "coroutine": coroutine})
    return JsonTool(
        **{name: getattr(tool, name) for name in BaseTool.model_fields},
        source_details=_source_details(tool),
        call=lambda arguments: func(**arguments),
        acall=(lambda arguments: coroutine(**arguments)) if coroutine else None,
    )


def _blocking(coroutine: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(coroutine)
    def run(*args: Any, **kwargs: Any) -> Any:
        if (loop := session_loop(coroutine)) is None:
            return submit(coroutine(*args, **kwargs)).result()
        if loop is running_loop():
            raise ConfigError("This tool's open MCPAdapter needs the event loop that this call blocks. Use ainvoke.")
        return asyncio.run_coroutine_threadsafe(coroutine(*args, **kwargs), loop).result()

    return run


def origin_of(tool: BaseTool) -> tuple[str, str]:
    """Return the tool's server, and that server's name for the tool."""
    origin = (tool.metadata or {}).get(ORIGIN)
    if isinstance(origin, tuple):  # we wrote it, since a server's JSON cannot be a tuple
        return origin
    return _server_name(tool), tool.name


def tool_name(tool: Any) -> str:
    """Return the name of anything that a chat model takes as a tool."""
    if isinstance(tool, Mapping):
        inner = tool.get("function") or tool.get("toolSpec") or tool
        return str(inner.get("name") or inner.get("title") or "") if isinstance(inner, Mapping) else ""
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", ""))


def names_of(tool: Any) -> list[str]:
    """Return the names by which a user may point at a tool that is not in a catalog."""
    if not isinstance(tool, BaseTool):
        return [OwnName(tool_name(tool) or str(tool.get("type")))]
    server, name = origin_of(tool)
    details = _source_details(tool)
    aliases = [] if "/" in tool.name else [AliasName(tool.name)]
    return [f"{server}/{name}", *own_names(details.unprefixed_name or name), *aliases, *details.unsure_names]


def _own_metadata(tool: BaseTool) -> Json:
    """Return the tool's metadata, unless a server wrote it. The adapter gives that away by copying every hint."""
    metadata = tool.metadata or {}
    return {} if metadata.keys() >= set(_HINTS) else metadata


def _mcp_metadata(tool: BaseTool) -> Json:
    mcp = _own_metadata(tool).get("mcp")
    return mcp if isinstance(mcp, dict) else {}


def _source_details(tool: BaseTool) -> SourceDetails:
    """Return what the tool brings from another catalog or from its server, with the hints in its metadata."""
    if isinstance(tool, JsonTool) and tool.source_details:
        details = tool.source_details
    else:
        details = SourceDetails({}, server_instructions(tool), _other_ids(tool), unprefixed_name(tool))
    hints = _hints(tool)
    if not hints:
        return details
    if isinstance(earlier := details.extra.get("annotations"), dict):
        hints = earlier | hints
    return replace(details, extra=details.extra | {"annotations": hints})


def _hints(tool: BaseTool) -> Json:
    """Return the MCP annotations in a tool's metadata, under their names on the wire."""
    hints = (_mcp_metadata(tool).get("tool") or {}).get("annotations")
    if not hints:
        metadata = tool.metadata or {}
        hints = {key: metadata[key] for key in _HINTS if metadata.get(key) is not None}
    return {_WIRE_HINTS.get(key, key): hint for key, hint in hints.items()}


def _spec(tool: BaseTool, server: str | None) -> ToolSpec:
    origin, name = origin_of(tool)
    details = _source_details(tool)
    return ToolSpec(
        server or origin,
        name,
        tool.description,
        _schema(tool),
        tool,
        details.extra,
        instructions=details.instructions,
        unsure_names=() if server else details.unsure_names,
        unprefixed_name=details.unprefixed_name,
    )


def _other_ids(tool: BaseTool) -> tuple[str, ...]:
    """Return further ids by which a rule may mean a `langchain.mcp` tool. A glob over an unsure one only forbids."""
    servers = configured_servers(tool)
    if not servers.names:
        return ()
    listed, reported = listed_name(tool), _reported_name(tool)
    ids: list[str] = [UnsureName(f"{owner}/{tool.name}") for owner in servers.owners]
    if servers.is_prefixed:
        ids += [UnsureName(f"{owner}/{listed.removeprefix(f'{owner}_')}") for owner in servers.owners]
    if servers.is_routed:
        ids.append(f"{reported}/{tool.name}")
    elif reported.lower() not in map(str.lower, servers.names):  # a server can call itself anything
        ids.append(UnsureName(f"{reported}/{tool.name}"))
    return tuple(each for each in ids if each != "/".join(origin_of(tool)))


def _server_name(tool: BaseTool) -> str:
    servers = configured_servers(tool)
    if len(servers.owners) == 1 or (servers.owners and servers.is_prefixed):
        return servers.owners[0]
    return _reported_name(tool)


def _reported_name(tool: BaseTool) -> str:
    name = _mcp_metadata(tool).get("server")
    if isinstance(name, dict):
        name = name.get("name")
    name = name or adapter_server_name(tool)
    if isinstance(name, str) and name:
        return name
    return LOCAL


def _schema(tool: BaseTool) -> Json:
    if isinstance(tool.args_schema, dict):
        return tool.args_schema
    if isinstance(tool, Tool) and not tool.args_schema:
        return dict(convert_to_openai_function(tool)["parameters"])
    return _class_schema(tool)


def _class_schema(tool: BaseTool) -> Json:
    """Return the JSON schema of a tool that declares its arguments in a class.

    Pydantic takes a millisecond to write one, and `@tool` makes a new class each time, so equal declarations share it.
    """
    known: list[Json] = []
    if declaration := _declaration(tool):
        with contextlib.suppress(TypeError):  # a field has a setting that cannot be hashed
            known = _schemas_for(declaration)
    if not known:
        schema = tool.tool_call_schema
        known.append(schema if isinstance(schema, dict) else model_json_schema(schema))
    return known[0]


@lru_cache(4096)
def _schemas_for(declaration: Hashable) -> list[Json]:
    return []


def _declaration(tool: BaseTool) -> Hashable:
    """Return all that the schema depends on, or `None` if that cannot be told or will not be seen again."""
    model: Any = tool.args_schema
    is_plain = type(tool) is StructuredTool and getattr(model, "__bases__", ()) == (BaseModel,)
    if not is_plain or not model.__pydantic_complete__:
        return None
    fields = model.model_fields
    # Equality does not tell 1 from True, or the order of a Literal's values.
    written = repr([model.model_config, [(each.annotation, each.default, each.metadata) for each in fields.values()]])
    if "<locals>" in written:
        return None
    return tool.name, tool.description, written, *((name, _settings(f), *f.metadata) for name, f in fields.items())
