"""These fail when `create_agent` changes how it chains `wrap_tool_call` hooks."""

import types

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.prebuilt import ToolNode
from langsmith import traceable

from langchain_uimcp import ConfigError, UIMCPMiddleware
from langchain_uimcp._compat.tool_hooks import node_hooks, split_handler
from tests.support.model import Scripted, call


@tool
def ping() -> str:
    """Ping."""
    return "pong"


def test_a_handler_splits_into_later_middleware_and_the_tool():
    order = []

    class First(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            later, execute = split_handler(handler)
            return later(request, lambda final: order.append("tool") or execute(final))

    class Second(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            order.append("second")
            return handler(request)

    create_agent(Scripted(script=[call("ping")]), [ping], middleware=[First(), Second()]).invoke({"messages": "Go"})
    assert order == ["second", "tool"]


def test_a_nodes_hooks_are_its_middlewares_methods():
    middleware = [type(name, (ToolRetryMiddleware,), {})() for name in "ABC"]
    node = create_agent(Scripted(script=[]), [ping], middleware=middleware).nodes["tools"].bound
    assert node_hooks(node, is_async=False) == [each.wrap_tool_call for each in middleware]
    assert node_hooks(node, is_async=True) == [each.awrap_tool_call for each in middleware]


def test_a_chain_that_is_built_in_another_way_is_refused():
    def chained(*arguments): ...

    chained = types.FunctionType(chained.__code__, {"__name__": create_agent.__module__})
    with pytest.raises(ConfigError, match="was not run"):
        split_handler(chained)
    with pytest.raises(ConfigError, match="was not run"):
        node_hooks(ToolNode([ping], wrap_tool_call=chained), is_async=False)


def test_a_handler_that_a_user_has_decorated_still_runs():
    class Traced(UIMCPMiddleware):
        def wrap_tool_call(self, request, handler):
            return super().wrap_tool_call(request, traceable(handler))

    middleware = [Traced(embeddings=None), ToolRetryMiddleware()]
    agent = create_agent(Scripted(script=[call("ping")]), [ping], middleware=middleware)
    assert [each.text for each in agent.invoke({"messages": "Go"})["messages"] if each.type == "tool"] == ["pong"]
