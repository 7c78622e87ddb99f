"""What the tools of langchain-mcp-adapters and `langchain.mcp` keep only in their functions' closures and modules.

A tool's metadata has neither the name that the user's config gives its server, which rules go by, nor its client. If
those cannot be read we raise, since `archived=["crm/*"]` would otherwise miss the tool. If its results cannot be
converted by us, the tool runs untouched, as it would if it were bound directly.
"""

import asyncio
import functools
import inspect
import traceback
import types
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from langchain_uimcp._compat.closures import captured_values, defining_module
from langchain_uimcp.errors import ConfigError

_ADAPTERS, _LANGCHAIN_MCP = "langchain_mcp_adapters", "langchain.mcp"
_CONVERTER = "_convert_call_tool_result"
_ERRORS = {f"{_ADAPTERS}.tools": "_MCPToolExecutionError", f"{_LANGCHAIN_MCP}.tools": "_MCPToolError"}
_instructions: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

Converter = Callable[[Any, Callable[[list[Any]], ToolException]], Any]
"""Takes the SDK's result, and what makes the package's own error from content blocks."""


@dataclass(frozen=True)
class ConfiguredServers:
    """What a `langchain.mcp` tool's config or `ClientGroup` says of its server."""

    names: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    """Those of `names` that the tool may belong to, the likeliest first."""
    is_prefixed: bool = False
    """Whether the tool's name starts with its server's name and `_`."""
    is_routed: bool = False
    """Whether FastMCP's router stands before the servers and reports its own name."""


def adapter_server_name(tool: BaseTool) -> object:
    """Return the server name that langchain-mcp-adapters made the tool with, or `None`."""
    return _closure_value(getattr(tool, "coroutine", None), _ADAPTERS, "server_name")


def configured_servers(tool: BaseTool) -> ConfiguredServers:
    coroutine = getattr(tool, "coroutine", None)
    client = _closure_value(coroutine, _LANGCHAIN_MCP, "client")
    if names := tuple(getattr(client, "clients", ())):  # a `ClientGroup`
        if route := _route(coroutine):
            return ConfiguredServers(names, (route.server_name,), is_prefixed=True)
        return ConfiguredServers(names, _prefixes_of(tool, names), is_prefixed=True)
    transport: Any = getattr(client, "transport", None)
    names = tuple(getattr(getattr(transport, "config", None), "mcpServers", ()))
    if len(names) <= 1:
        return ConfiguredServers(names, names)
    if not transport.name_as_prefix:
        return ConfiguredServers(names, names, is_routed=True)
    return ConfiguredServers(names, _prefixes_of(tool, names), is_prefixed=True, is_routed=True)


def _prefixes_of(tool: BaseTool, servers: tuple[str, ...]) -> tuple[str, ...]:
    """Return the servers whose names start the tool's name, the longest first."""
    listed = listed_name(tool)
    return tuple(sorted((name for name in servers if listed.startswith(f"{name}_")), key=len, reverse=True))


def unprefixed_name(tool: BaseTool) -> str:
    """Return the server's own name for a tool that either package has named `server_tool`, or else ""."""
    listed = _closure_value(getattr(tool, "coroutine", None), _ADAPTERS, "tool")
    if listed and tool.name == f"{adapter_server_name(tool)}_{listed.name}":
        return str(listed.name)
    servers = configured_servers(tool)
    if servers.is_prefixed and servers.owners and tool.name == listed_name(tool):
        return tool.name.removeprefix(f"{servers.owners[0]}_")
    return ""


def listed_name(tool: BaseTool) -> str:
    """Return the name under which a `langchain.mcp` tool was listed, even if it has been renamed since."""
    return getattr(_closure_value(getattr(tool, "coroutine", None), _LANGCHAIN_MCP, "tool"), "name", tool.name)


def server_instructions(tool: BaseTool) -> str:
    """Return the instructions of a `langchain.mcp` tool's server, if its client is open or was when last asked."""
    if (client := _client(getattr(tool, "coroutine", None))) is None:
        return ""
    if text := getattr(client, "instructions", None):
        _instructions[client] = text  # a client forgets them on closing, which would change the prompt
    return _instructions.get(client, "")


def session_loop(coroutine: Callable[..., Any]) -> asyncio.AbstractEventLoop | None:
    """Return the loop that opened a `langchain.mcp` tool's client. While it is open, it answers on no other."""
    task = getattr(getattr(_client(coroutine), "_session_state", None), "session_task", None)
    if isinstance(task, asyncio.Task) and not task.done():
        return task.get_loop()
    return None


def may_have_interceptors(function: Any) -> bool:
    """Return whether a tool function is langchain-mcp-adapters' and is not known to be without interceptors."""
    if getattr(function, "__module__", "") != f"{_ADAPTERS}.tools":
        return False
    captured = captured_values(function) or {}
    return "tool_interceptors" not in captured or bool(captured["tool_interceptors"])


def with_converter(coroutine: Any, convert: Converter) -> Any:
    """Return a copy of either package's tool function that converts results with `convert`. Others come back as is.

    Their own converters raise at audio, after the call has run, and drop a link's name, so converting their output
    would not do. Neither has a hook before that, so the copy gets its own globals, and the package is left untouched.
    """
    if not isinstance(coroutine, types.FunctionType):
        return coroutine
    scope = coroutine.__globals__
    error_class = scope.get(_ERRORS.get(scope.get("__name__", ""), ""))
    if error_class is None or not _takes_one_argument(error_class) or not _takes_one_argument(scope.get(_CONVERTER)):
        return coroutine
    scope = scope | {_CONVERTER: lambda result: convert(result, error_class)}
    copy = types.FunctionType(coroutine.__code__, scope, None, coroutine.__defaults__, coroutine.__closure__)
    copy.__kwdefaults__ = coroutine.__kwdefaults__
    # An interceptor may redact results, so one that it has not seen must not get through.
    is_intercepted = may_have_interceptors(coroutine)

    @functools.wraps(coroutine)
    async def call(*args: Any, **arguments: Any) -> Any:
        try:
            return await copy(*args, **arguments)
        except RuntimeError as error:
            if is_intercepted or (result := _refused_result(error)) is None:
                raise
            return convert(result, error_class)

    return call


@functools.cache
def _takes_one_argument(function: Any) -> bool:
    return callable(function) and len(inspect.signature(function).parameters) == 1


def _refused_result(error: RuntimeError) -> Any:
    """Return the result that the SDK threw away for missing its `outputSchema`, if that is what `error` is about.

    The call has run by then. The error does not carry the result, and a session's check cannot be turned off.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals["__name__"] != "mcp.client.session":
        return None
    if frame.f_code.co_name.lstrip("_") != "validate_tool_result":
        return None
    return frame.f_locals.get("result")


def _route(coroutine: Any) -> Any:
    """Return the route of a tool that came from a `ClientGroup`, whose own `resolve_tool` needs it to be open."""
    routes = getattr(_closure_value(coroutine, _LANGCHAIN_MCP, "client"), "_tool_routes", None)
    if not routes:
        return None
    return routes.get(_closure_value(coroutine, _LANGCHAIN_MCP, "tool").name)


def _client(coroutine: Any) -> Any:
    if route := _route(coroutine):
        return route.client
    return _closure_value(coroutine, _LANGCHAIN_MCP, "client")


def _closure_value(function: Any, package: str, name: str) -> Any:
    """Return a variable that one of the package's tool functions has captured, or `None` for any other function."""
    if not (getattr(function, "__module__", None) or "").startswith(package):
        return None
    original = inspect.unwrap(function)  # past our wrapper, or a user's
    if not _is_made_for_a_tool(original, package):
        return None
    captured = captured_values(original) or {}
    if name not in captured:
        raise ConfigError(
            f"This release cannot tell which server a tool of your version of {package} belongs to, so rules could "
            "miss it. Upgrade that package and langchain-uimcp, or connect with Catalog.from_mcp."
        )
    return captured[name]


def _is_made_for_a_tool(function: Any, package: str) -> bool:
    """Return false for a user's code, and for the package's own API, of which a user may have made a tool."""
    if inspect.isfunction(function) and "<locals>" not in function.__qualname__:
        return False
    return defining_module(function).startswith(package)
