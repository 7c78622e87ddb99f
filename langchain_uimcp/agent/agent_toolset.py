"""Says which of a `create_agent` agent's tools are the catalog's, and which other middleware has withheld."""

import base64
import operator
import warnings
import weakref
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from langchain_uimcp._background import running_loop
from langchain_uimcp._fork import Lock, cached_property
from langchain_uimcp.access.view import warn_of_unmatched
from langchain_uimcp.agent.engine import AgentTools, Engine
from langchain_uimcp.catalog.langchain_tools import (
    is_kept_from_models,
    is_provider_defined,
    names_of,
    specs_of,
    tool_name,
)
from langchain_uimcp.catalog.names import FIND, RESERVED, assign_names, is_legal
from langchain_uimcp.catalog.patterns import Patterns, refuse_prefix_globs
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.prompt.meta_tools import MetaTool, find_tool, is_meta_tool
from langchain_uimcp.prompt.notes import short_hash
from langchain_uimcp.schema.walk import Json

_CATALOGS_KEPT, _OFFERS_KEPT = 32, 1024
_STOCK_PACKAGES = ("langchain.", "langchain_anthropic.", "langchain_aws.", "deepagents.")


@dataclass(frozen=True)
class LateTools:
    """The catalog's tools that an agent was not built with: those added since, and those of per-user servers."""

    offered: Sequence[BaseTool] = ()
    """They are put in the request, for later middleware to see."""
    withheld: frozenset[str] = frozenset()
    """The names of those that an earlier filter has had no chance to judge."""


@dataclass(eq=False)
class AgentToolset:
    """The tools and middleware that one agent was built with."""

    registry: "AgentRegistry"
    tools: Mapping[str, Any]
    """All the tools that the agent starts each call with, by name."""
    catalog_tools: Mapping[str, BaseTool]
    """Those that are the catalog's."""
    middleware_tools: frozenset[str]
    """The names of those that other middleware brought. Its prompts speak of them, so they stay bound."""
    middleware: Sequence[Any]
    """All of the agent's middleware in order, ours or its wrapper included."""
    earlier: Sequence[Any]
    """The part of it that comes before ours."""

    def __post_init__(self) -> None:
        self._engine = self.registry.engine
        self._own_names = frozenset(self.tools.keys() - self.catalog_tools.keys() - {FIND})
        self._last: tuple[Snapshot | None, list[Any], AgentTools] | None = None
        self.approval = [each for each in with_wrapped(self.middleware) if isinstance(each, HumanInTheLoopMiddleware)]
        self.latest: AgentTools | None = None
        """The tools of the last model call, which `explain` goes by if the catalog is made of the agent's tools."""

    def late_tools(self, tools: Sequence[Any]) -> LateTools:
        """Return the catalog's tools that the agent was not built with, given those that earlier middleware left."""
        if self._engine.catalog is None:
            return LateTools()
        snapshot = self._engine.catalog.internal.snapshot(ensure_config(), self._engine.locator.scope)
        snapshot = self._engine.beside(snapshot, taken=self._own_names).snapshot
        names = snapshot.by_local_name.keys() - self.catalog_tools.keys()
        if not names:
            return LateTools()
        left = set(map(tool_name, tools))
        if self.catalog_tools.keys() <= left and FIND in left:
            return LateTools([snapshot.by_local_name[name].tool for name in sorted(names - left)])
        message = (
            "Middleware before UIMCPMiddleware filters the catalog's tools, but cannot see those that joined after "
            "the agent was built, so those are left out. List UIMCPMiddleware before it."
        )
        warnings.warn(message, UIMCPWarning, stacklevel=1)
        return LateTools(withheld=frozenset(names))

    def for_model_call(self, tools: Sequence[Any], thread: object, late: LateTools | None = None) -> AgentTools:
        """Split the tools that the other middleware left in a request."""
        late = late or LateTools()
        offered = {tool.name for tool in late.offered}
        withheld = set(late.withheld)
        if offered:
            withheld |= offered - set(map(tool_name, tools))
            tools = [tool for tool in tools if tool_name(tool) not in offered]
        split = self._split(tools)
        if split.added:  # the note cannot describe these
            self.registry.remember((thread, split.offer), tools)
        if withheld:
            offer = split.offer or self._encode(self.tools)
            split = replace(split, withheld=split.withheld | withheld, offer=" ".join([offer, *sorted(withheld)]))
        if self._engine.catalog is None:
            self.latest = split
        return split

    def for_tool_call(self, tools: Sequence[Any], thread: object, offer: object) -> AgentTools:
        """Split the agent's tools as they were for the model call whose note has this `offer`."""
        if not (isinstance(offer, str) and ":" in offer):
            return self._split(tools)
        offer, *late_withheld = offer.split()
        offered = self.registry.recall((thread, offer))
        if offered is None:
            present = self._decode(offer.partition("#")[0])
            offered = [tool for tool in tools if tool.name in present]
        split = self._split(offered)
        return replace(split, withheld=split.withheld.union(late_withheld))

    def check_approval_rules(self, snapshot: Snapshot) -> None:
        """Refuse an approval rule that misses the tools it is meant for, and warn once of one that guards none."""
        rules = Patterns([key for each in self.approval for key in each.interrupt_on])
        snapshot.memoize(
            ("interrupt_on", rules.texts), lambda: refuse_prefix_globs("interrupt_on", rules, snapshot.entries)
        )
        keys = set(rules.texts) - self.registry.checked_rules
        if not keys:
            return
        self.registry.checked_rules |= keys
        names = [name for tool in self.tools.values() for name in names_of(tool)]
        names += [name for entry in snapshot.entries for name in entry.names_for_rules]
        # A key with a colon names a grant, and so no tool.
        warn_of_unmatched("interrupt_on", Patterns(sorted(key for key in keys if ":" not in key)), snapshot, names)

    def is_in_catalog(self, tool: Any, snapshot: Snapshot) -> bool:
        if not isinstance(tool, BaseTool):
            return False
        entry = snapshot.by_local_name.get(tool.name)
        if self._engine.catalog is None:
            return entry is not None
        return _same_tool(tool, self.catalog_tools.get(tool.name)) or _same_tool(tool, entry.tool if entry else None)

    def _split(self, tools: Sequence[Any]) -> AgentTools:
        catalog = None
        if self._engine.catalog is not None:
            catalog = self._engine.catalog.internal.snapshot(ensure_config(), self._engine.locator.scope)
        last = self._last  # nearly always the same tools as on the last call
        if not (last and last[0] is catalog and len(last[1]) == len(tools) and all(map(operator.is_, last[1], tools))):
            self._last = last = catalog, list(tools), self._split_afresh(tools, catalog)
        return last[2]

    def _split_afresh(self, tools: Sequence[Any], catalog: Snapshot | None) -> AgentTools:
        for tool in tools:
            if tool_name(tool) in RESERVED and not is_meta_tool(tool):
                raise ConfigError(
                    f"The agent has a tool named {tool_name(tool)!r}, which hides ours. Rename it, or pass it as "
                    "UIMCPMiddleware([tool, ...]), where it gets an alias."
                )
        runnable = [tool for tool in tools if isinstance(tool, BaseTool)]
        present = {tool.name for tool in runnable if is_meta_tool(tool) or _same_tool(tool, self.tools.get(tool.name))}
        added = [tool for tool in runnable if tool.name not in present]
        split = self._adopt(tools, added) if catalog is None else self._beside_catalog(tools, catalog)
        removed_by_middleware = self.tools.keys() - set(map(tool_name, tools))
        shadowed = self.catalog_tools.keys() & set(map(tool_name, split.others))
        withheld = removed_by_middleware | shadowed
        offer = ""
        if withheld or added:
            offer = self._encode(present)
        withheld |= {entry.local_name for entry in split.snapshot.entries if is_kept_from_models(entry.spec)}
        if added:
            offer += "#" + short_hash([[tool.name, tool.description] for tool in added], 6)
        return replace(split, withheld=frozenset(withheld), exempt=self.middleware_tools, added=added, offer=offer)

    def _beside_catalog(self, tools: Sequence[Any], snapshot: Snapshot) -> AgentTools:
        own_names = self._own_names
        catalog = self._engine.beside(snapshot, taken=own_names).snapshot
        others = [tool for tool in tools if not is_meta_tool(tool) and not self.is_in_catalog(tool, catalog)]
        others += [tool for tool in self._engine.others if not isinstance(tool, BaseTool)]
        return self._engine.beside(
            snapshot, others, own_names | (set(map(tool_name, others)) - self.catalog_tools.keys())
        )

    def _adopt(self, tools: Sequence[Any], added: Sequence[BaseTool]) -> AgentTools:
        """Make a catalog of all the agent's tools, withheld ones too, so that every filter shares one index."""
        names = list(map(tool_name, tools))
        passed = set(self.middleware_tools)
        if FIND in names:  # middleware that puts a tool first wants it bound
            passed |= set(names[: names.index(FIND)]) - self.tools.keys()
        everything = {**self.tools, **{tool.name: tool for tool in added}}
        everything.pop(FIND, None)
        if everything.keys() <= passed:  # with no tools of the agent's own, those of middleware are the catalog
            passed = set()
        ours = {name: tool for name, tool in everything.items() if name not in passed and not is_provider_defined(tool)}
        others = [tool for name, tool in zip(names, tools, strict=True) if name != FIND and name not in ours]
        taken = frozenset((everything.keys() - ours.keys()) | set(map(tool_name, others)))
        return AgentTools(self.registry.catalog_of(list(ours.values()), taken), others, taken)

    def _encode(self, present: Collection[str]) -> str:
        """Write down in a few characters which of the agent's tools a model call was offered."""
        bits = np.packbits([name in present for name in self._names]).tobytes()
        return f"{self._fingerprint}:{base64.b64encode(zlib.compress(bits, wbits=-15)).decode()}"

    def _decode(self, text: str) -> set[str]:
        """Return the names that `_encode` was given. If the agent's tools have changed since, that is none."""
        fingerprint, _, bits = text.partition(":")
        if fingerprint != self._fingerprint:
            return set()
        try:
            packed = zlib.decompressobj(-15).decompress(base64.b64decode(bits), len(self._names))
        except (ValueError, zlib.error):
            return set()
        flags: Iterable[int] = np.unpackbits(np.frombuffer(packed, np.uint8))
        return {name for name, present in zip(self._names, flags, strict=False) if present}

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.tools)

    @cached_property
    def _fingerprint(self) -> str:
        return short_hash(self._names, 6)


def _same_tool(tool: BaseTool, other: object) -> bool:
    """Whether these are one tool. Middleware copies a tool to tag it, and each `ToolNode` wraps a function anew."""
    if not isinstance(other, BaseTool) or (tool.name, tool.description) != (other.name, other.description):
        return False
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    same_function = function is not None and function is (
        getattr(other, "func", None) or getattr(other, "coroutine", None)
    )
    return tool.args_schema is other.args_schema or (same_function and _fields(tool) == _fields(other))


def _fields(tool: BaseTool) -> object:
    return (
        list(getattr(tool.args_schema, "model_fields", ())) if isinstance(tool.args_schema, type) else tool.args_schema
    )


class _ListedTools(list[BaseTool]):
    """Our tools, in a list that a wrapper may keep: when `create_agent` goes through it, we still join that agent."""

    for_agent: Callable[[], Sequence[BaseTool] | None]

    def __iter__(self) -> Iterator[BaseTool]:
        tools = self.for_agent()
        return super().__iter__() if tools is None else iter(tools)


class AgentRegistry:
    """The agents that one middleware object serves, and what they share."""

    def __init__(
        self,
        engine: Engine,
        search: Callable[[Json], tuple[str, list[str]]],
        for_agent: Callable[[], Sequence[BaseTool] | None],
    ) -> None:
        self._for_agent = for_agent
        self.engine, self._search, self._lock = engine, search, Lock()
        # A snapshot keeps its tools alive, so no id in a key is reused.
        self._snapshots: LRUCache[Hashable, Snapshot] = LRUCache(_CATALOGS_KEPT)
        self._offers: LRUCache[Hashable, Sequence[Any]] = LRUCache(_OFFERS_KEPT)
        self.checked_rules: set[str] = set()
        """The keys of the approval rules that have been checked. A subagent inherits rules for tools that it lacks."""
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
        self._check_order(middleware[:place])
        ours = set(map(id, [*self._listed_catalog.values(), *self._passed]))
        extra = [t for t in vars(self).get("listed", []).copy() if id(t) not in ours and not isinstance(t, MetaTool)]
        of_middleware = _by_name([*brought, *replaced, *extra])
        own = _by_name([*self._passed, *tools])
        registered = {}
        if self._should_wait(middleware[:place]):
            registered = self._catalog_tools(frozenset(of_middleware | own))
        find = find_tool(self._search)
        everything = {**of_middleware, **registered, FIND: find, **own}
        middleware_tools = frozenset(of_middleware.keys() - own.keys())
        find.agent = AgentToolset(self, everything, registered, middleware_tools, tuple(middleware), middleware[:place])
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

    def catalog_of(self, tools: Sequence[BaseTool], taken: frozenset[str]) -> Snapshot:
        """Return a catalog made of an agent's own tools. An agent that is built for each request finds the last one."""
        key = (taken, tuple((id(tool), tool.name, id(tool.args_schema), tool.description) for tool in tools))
        with self._lock:
            if key not in self._snapshots:
                specs = specs_of(tools)
                local = {spec.id: spec.tool.name for spec in specs if spec.tool}
                usable = {tool: name for tool, name in local.items() if is_legal(name) and name not in RESERVED}
                self._snapshots[key] = Snapshot(specs, assign_names(specs, usable, taken), self.engine.embedder, local)
            return self._snapshots[key]

    def remember(self, key: Hashable, tools: Sequence[Any]) -> None:
        """Keep a request's tools for the calls of its reply."""
        with self._lock:
            self._offers[key] = list(tools)

    def recall(self, key: Hashable) -> Sequence[Any] | None:
        with self._lock:
            return self._offers.get(key)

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
        return {entry.local_name: entry.tool for entry in self.engine.tools(taken=taken).snapshot.entries}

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
    converted = (
        each if isinstance(each, BaseTool) else make_tool(each) for each in tools if not isinstance(each, dict)
    )
    return {tool.name: tool for tool in converted}


def overridden_hooks(middleware: Any, hook: str) -> list[Any]:
    """Return the middleware's own versions of a hook and of its async twin."""
    functions = {name: getattr(type(middleware), name) for name in (hook, f"a{hook}")}
    return [function for name, function in functions.items() if function is not getattr(AgentMiddleware, name)]


def with_wrapped(middleware: Iterable[Any]) -> list[Any]:
    """Return the middleware, and any that it keeps in an attribute to delegate to."""
    found = {id(each): each for each in middleware}
    queue = list(found.values())
    for outer in queue:
        for value in vars(outer).values():
            kept = value if type(value) in (list, tuple) else [value]
            for inner in kept:
                if isinstance(inner, AgentMiddleware) and id(inner) not in found:
                    found[id(inner)] = inner
                    queue.append(inner)
    return queue
