"""Reads the chain of `wrap_tool_call` hooks that `create_agent` composes out of closures."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.prebuilt import ToolNode

from langchain_uimcp._compat.closures import captured_values

Hook = Callable[..., Any]


def split_handler(handler: Hook) -> tuple[Hook, Hook]:
    """Split a hook's `handler` into the later middleware, as one hook, and the function that runs the tool."""
    parts = _chain_parts(handler)
    if "execute" in parts:
        return parts["inner"], parts["execute"]
    return lambda request, execute: execute(request), handler


def has_async_hooks(node: ToolNode) -> bool:
    """Return whether a node has hooks for an async run. If not, it uses its sync ones."""
    return node._awrap_tool_call is not None


def node_hooks(node: ToolNode, *, is_async: bool) -> list[Hook]:
    """Return the hooks that a node puts around each call, outermost first."""
    chain = node._awrap_tool_call if is_async else node._wrap_tool_call
    return _hooks_in(chain) if chain else []


def _hooks_in(chain: Hook) -> list[Hook]:
    parts = _chain_parts(chain)
    if "outer" in parts:
        return [*_hooks_in(parts["outer"]), *_hooks_in(parts["inner"])]
    method = getattr(chain, "__wrapped__", None)  # the factory wraps each middleware's method for tracing
    if inspect.isfunction(chain) and inspect.ismethod(method) and isinstance(method.__self__, AgentMiddleware):
        return [method]
    return [chain]


def _chain_parts(function: Hook) -> dict[str, Any]:
    if not inspect.isfunction(function) or function.__globals__["__name__"] != "langchain.agents.factory":
        return {}
    return captured_values(function) or {}
