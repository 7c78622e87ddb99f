"""Reads the chain of `wrap_tool_call` hooks that `create_agent` composes out of closures.

A hook is handed one function for all that comes after it, and a node shows nothing of its hooks. We need the parts to
check a call that later middleware has changed, and to put a macro's steps through the same hooks.
"""

import inspect
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.prebuilt import ToolNode

from langchain_uimcp._compat.closures import captured_values, defining_module
from langchain_uimcp.errors import ConfigError

Hook = Callable[..., Any]


def split_handler(handler: Hook) -> tuple[Hook, Hook]:
    """Split a hook's `handler` into the later middleware, as one hook, and the function that runs the tool."""
    if not _is_from_factory(handler):
        return lambda request, execute: execute(request), handler
    return _captured_pair(handler, "inner", "execute")


def has_async_hooks(node: ToolNode) -> bool:
    """Return whether a node has hooks for an async run. If not, it uses its sync ones."""
    return node._awrap_tool_call is not None


def node_hooks(node: ToolNode, *, is_async: bool) -> list[Hook]:
    """Return the hooks that a node puts around each call, outermost first."""
    chain = node._awrap_tool_call if is_async else node._wrap_tool_call
    return _hooks_in(chain) if chain else []


def _hooks_in(chain: Hook) -> list[Hook]:
    method = getattr(chain, "__wrapped__", None)  # the factory wraps each middleware's method for tracing
    if inspect.isfunction(chain) and inspect.ismethod(method) and isinstance(method.__self__, AgentMiddleware):
        return [method]
    if not _is_from_factory(chain):
        return [chain]
    outer, inner = _captured_pair(chain, "outer", "inner")
    return [*_hooks_in(outer), *_hooks_in(inner)]


def _is_from_factory(function: Hook) -> bool:
    return defining_module(function) == "langchain.agents.factory"


def _captured_pair(function: Hook, first: str, second: str) -> tuple[Hook, Hook]:
    captured = captured_values(function) or {}
    if first not in captured or second not in captured:
        raise ConfigError(
            "The tool was not run: this release cannot read how your version of LangChain chains its middleware. "
            "Upgrade langchain-uimcp."
        )
    return captured[first], captured[second]
