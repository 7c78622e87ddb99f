"""The agents that one middleware object serves, and the tools that it registers with each."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from langchain_uimcp._background import running_loop
from langchain_uimcp._fork import cached_property
from langchain_uimcp.agent.adoption import Adopter, ToolSplitter
from langchain_uimcp.agent.agent_setup import AgentSetup
from langchain_uimcp.agent.engine import Engine
from langchain_uimcp.agent.meta_tools import MetaTool, find_tool
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.schema.walk import Json


class ServedAgents:
    def __init__(self, engine: Engine, search: Callable[[Json], tuple[str, list[str]]]) -> None:
        self._engine, self._search, self._adopter = engine, search, Adopter(engine.embedder)
        self._passed = [tool for tool in engine.others if isinstance(tool, BaseTool)]
        self._agents: weakref.WeakValueDictionary[int, ToolSplitter] = weakref.WeakValueDictionary()
        self._listed_catalog: dict[str, BaseTool] = {}
        self.newest: ToolSplitter | None = None
        """The agent that was made last, whose tools `explain` needs even if the agent itself was not kept."""

    @cached_property
    def listed(self) -> list[BaseTool]:
        """Our tools for an agent that we did not see being made. A subclass may add to them."""
        self._listed_catalog = self._catalog_tools(frozenset(tool.name for tool in self._passed))
        return [*self._listed_catalog.values(), find_tool(self._search), *self._passed]

    def join(
        self,
        tools: Sequence[Any],
        middleware: Sequence[Any],
        earlier: Sequence[Any],
        replaced: Sequence[BaseTool],
        whole: Sequence[Any],
    ) -> list[BaseTool]:
        """Learn what a new agent is made of, and return our tools for it, under names that it does not have.

        Args:
            tools: The agent's own tools.
            middleware: Its other middleware.
            earlier: The part of that which comes before ours.
            replaced: Tools that take the place of those of its middleware.
        """
        ours = set(map(id, [*self._listed_catalog.values(), *self._passed]))
        extra = [t for t in vars(self).get("listed", ()) if id(t) not in ours and not isinstance(t, MetaTool)]
        brought = _by_name([*(tool for each in middleware for tool in getattr(each, "tools", ())), *replaced, *extra])
        own = _by_name([*self._passed, *tools])
        registered = {}
        if self._should_wait(earlier):
            registered = self._catalog_tools(frozenset(brought | own))
        find = find_tool(self._search)
        approval = [each for each in middleware if isinstance(each, HumanInTheLoopMiddleware)]
        setup = AgentSetup(
            {**brought, **registered, FIND: find, **own}, frozenset(brought.keys() - own.keys()), approval, tuple(whole)
        )
        find.agent = self._agents[id(find)] = ToolSplitter(self._engine, self._adopter, setup, registered)
        self.newest = find.agent
        return [*replaced, *extra, *registered.values(), find, *self._passed]

    def splitter(self, tools: Sequence[Any]) -> ToolSplitter:
        """Return the splitter of the agent that has these tools. Each agent's `tools_find` carries its own."""
        find = next((tool for tool in tools if tool.__class__ is MetaTool), None)
        if find and find.agent:
            splitter: ToolSplitter = find.agent
            return splitter
        if not find and (agents := list(self._agents.values())):  # a filter has taken it out
            ids = set(map(id, tools))
            return max(agents, key=lambda agent: len(ids.intersection(map(id, agent.setup.tools.values()))))
        setup = AgentSetup.guess(tools, self._listed_catalog)
        return ToolSplitter(self._engine, self._adopter, setup, self._listed_catalog)

    def _catalog_tools(self, taken: frozenset[str]) -> dict[str, BaseTool]:
        if self._engine.catalog is None:
            return {}
        return {entry.local_name: entry.tool for entry in self._engine.tools(taken=taken).snapshot.entries}

    def _should_wait(self, earlier: Sequence[Any]) -> bool:
        """Whether to wait for starting servers. On an event loop, only middleware that may filter tools is worth it."""
        if running_loop() is None or self._engine.catalog is None or self._engine.catalog.internal.is_ready():
            return True
        hooks = ("wrap_model_call", "awrap_model_call")
        return any(
            getattr(type(each), hook) is not getattr(AgentMiddleware, hook) for each in earlier for hook in hooks
        )


def _by_name(tools: Sequence[Any]) -> dict[str, BaseTool]:
    """Return tools as a `ToolNode` has them."""
    converted = (
        each if isinstance(each, BaseTool) else make_tool(each) for each in tools if not isinstance(each, dict)
    )
    return {tool.name: tool for tool in converted}
