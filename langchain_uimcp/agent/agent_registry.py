"""Learns the tools and middleware of each agent that `create_agent` builds with one middleware object of ours."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from langchain_uimcp._background import running_loop
from langchain_uimcp._fork import cached_property
from langchain_uimcp.agent.agent_toolset import AgentToolset, SharedByAgents, overridden_hooks
from langchain_uimcp.agent.engine import Engine
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.prompt.meta_tools import MetaTool, find_tool
from langchain_uimcp.schema.walk import Json

_STOCK_PACKAGES = ("langchain.", "langchain_anthropic.", "langchain_aws.", "deepagents.")


class _ListedTools(list[BaseTool]):
    """Our tools, in a list that a wrapper may keep: when `create_agent` goes through it, we still join that agent."""

    for_agent: Callable[[], Sequence[BaseTool] | None]

    def __iter__(self) -> Iterator[BaseTool]:
        tools = self.for_agent()
        if tools is None:
            return super().__iter__()
        return iter(tools)


class AgentRegistry:
    """The agents that one middleware object serves."""

    def __init__(
        self,
        engine: Engine,
        search: Callable[[Json], tuple[str, list[str]]],
        for_agent: Callable[[], Sequence[BaseTool] | None],
    ) -> None:
        self.engine, self._search, self._for_agent = engine, search, for_agent
        self._shared = SharedByAgents(engine)
        self._passed = [tool for tool in engine.others if isinstance(tool, BaseTool)]
        self._agents: weakref.WeakValueDictionary[int, AgentToolset] = weakref.WeakValueDictionary()
        self._listed_catalog: dict[str, BaseTool] = {}
        self.newest: AgentToolset | None = None
        """The agent that was made last, whose tools `explain` needs even if the agent itself was not kept."""

    @cached_property
    def listed(self) -> list[BaseTool]:
        """Our tools as they are read outside `create_agent`. A subclass may add to them."""
        self._listed_catalog = self._catalog_tools(frozenset(tool.name for tool in self._passed))
        tools = _ListedTools([*self._listed_catalog.values(), find_tool(self._search), *self._passed])
        tools.for_agent = self._for_agent
        return tools

    def join(
        self,
        tools: Sequence[Any],
        middleware: Sequence[Any],
        place: int,
        brought: Sequence[Any],
        replaced: Sequence[BaseTool],
    ) -> list[BaseTool]:
        """Learn what a new agent is made of, and return our tools for it, under names that it does not have.

        Args:
            tools: The agent's own tools.
            middleware: All its middleware, with ours or its wrapper at `place`.
            brought: The tools of the other middleware.
            replaced: Tools that take the place of some of those.
        """
        _check_wrapper(middleware[place])
        earlier = middleware[:place]
        self._check_order(earlier)
        extra = self._added_by_subclass()
        of_middleware = _by_name([*brought, *replaced, *extra])
        own = _by_name([*self._passed, *tools])
        registered = {}
        if self._should_wait(earlier):
            registered = self._catalog_tools(frozenset(of_middleware | own))
        find = find_tool(self._search)
        everything = {**of_middleware, **registered, FIND: find, **own}
        middleware_tools = frozenset(of_middleware.keys() - own.keys())
        find.agent = AgentToolset(self._shared, everything, registered, middleware_tools, tuple(middleware), earlier)
        self._agents[id(find)] = find.agent
        self.newest = find.agent
        return [*replaced, *extra, *registered.values(), find, *self._passed]

    def toolset(self, tools: Sequence[Any]) -> AgentToolset:
        """Return the toolset of the agent that has these tools. Each agent's `tools_find` carries its own."""
        find = next((tool for tool in tools if tool.__class__ is MetaTool), None)
        if find and find.agent:
            toolset: AgentToolset = find.agent
            return toolset
        if not find and (agents := list(self._agents.values())):  # a filter has taken it out
            ids = set(map(id, tools))
            return max(agents, key=lambda agent: len(ids.intersection(map(id, agent.tools.values()))))
        raise ConfigError(
            "UIMCPMiddleware did not see this agent being built, so it cannot hold to the agent's approval rules and "
            "filters. Pass it to create_agent itself. A wrapper must hand its `tools` on and not a copy of them: "
            "`self.tools = inner.tools`. To add tools of its own, make `tools` a property."
        )

    def _added_by_subclass(self) -> list[BaseTool]:
        ours = set(map(id, [*self._listed_catalog.values(), *self._passed]))
        listed = vars(self).get("listed", []).copy()  # going through the list itself would join the agent again
        return [tool for tool in listed if id(tool) not in ours and not isinstance(tool, MetaTool)]

    def _check_order(self, earlier: Sequence[Any]) -> None:
        """Refuse an order in which a filter would never see the tools of per-user servers, which join at our place."""
        catalog = self.engine.catalog
        if catalog is None or not catalog.internal.has_per_user_servers:
            return
        for each in filter(_may_filter_tools, earlier):
            raise ConfigError(
                f"List UIMCPMiddleware before {each.name}. From where it is, {each.name} cannot see the tools of "
                "per-user servers, and so could not keep any of them from the model."
            )

    def _catalog_tools(self, taken: frozenset[str]) -> dict[str, BaseTool]:
        if self.engine.catalog is None:
            return {}
        return {entry.stored_name: entry.tool for entry in self.engine.tools(taken=taken).snapshot.entries}

    def _should_wait(self, earlier: Sequence[Any]) -> bool:
        """Whether to wait for starting servers. On an event loop, only middleware that may filter tools is worth it."""
        if running_loop() is None or self.engine.catalog is None or self.engine.catalog.internal.is_ready():
            return True
        return any(overridden_hooks(each, "wrap_model_call") for each in earlier)


def _check_wrapper(middleware: Any) -> None:
    for hook in ("wrap_model_call", "wrap_tool_call"):
        if not overridden_hooks(middleware, hook):
            raise ConfigError(
                f"{middleware.name} wraps UIMCPMiddleware but has no `{hook}`, so `allow` and `archived` would not "
                "hold. Pass both `wrap_model_call` and `wrap_tool_call` on to it."
            )


def _may_filter_tools(middleware: Any) -> bool:
    """Whether a user's own code gets to change the request. LangChain's middleware keeps no tool from a caller."""
    for hook in overridden_hooks(middleware, "wrap_model_call"):
        is_decorated_function = hook.__qualname__.startswith("wrap_model_call.")
        if is_decorated_function or not hook.__module__.startswith(_STOCK_PACKAGES):
            return True
    return False


def _by_name(tools: Sequence[Any]) -> dict[str, BaseTool]:
    """Return tools as a `ToolNode` has them."""
    by_name = {}
    for tool in tools:
        if isinstance(tool, dict):  # the provider runs it
            continue
        if not isinstance(tool, BaseTool):
            tool = make_tool(tool)
        by_name[tool.name] = tool
    return by_name
