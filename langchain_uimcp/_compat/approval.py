"""Finds the running graph's approval middleware, which LangChain offers no way to ask for."""

from typing import Any

from langchain.agents.middleware import AgentState, HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableConfig

from langchain_uimcp._compat.graph import graph_channels, in_graph, node_owners


def approval_middleware(config: RunnableConfig) -> list[HumanInTheLoopMiddleware[Any, Any, Any]] | None:
    """Return the middleware, each of which has a node in the graph. Return `None` if there is no telling."""
    if found := [owner for owner in node_owners(config) if isinstance(owner, HumanInTheLoopMiddleware)]:
        return found
    if has_approval_middleware(config) is False:
        return []
    return None


def has_approval_middleware(config: RunnableConfig) -> bool | None:
    """Look for the private channels that the middleware adds to a graph. Return `None` if there is no telling."""
    if not in_graph(config):
        return False
    channels = graph_channels(config)
    added = HumanInTheLoopMiddleware.state_schema.__annotations__.keys() - AgentState.__annotations__.keys()
    if not channels or not added:
        return None
    if added.isdisjoint(channels):
        return False
    if added <= channels.keys():
        return True
    return None
