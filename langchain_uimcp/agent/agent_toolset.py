"""Says which of a `create_agent` agent's tools are the catalog's, and which other middleware has withheld."""

import operator
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from langchain_uimcp._compat.tool import function_of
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
from langchain_uimcp.catalog.names import FIND, RESERVED
from langchain_uimcp.catalog.patterns import Patterns, refuse_prefix_globs
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.prompt.meta_tools import is_meta_tool
from langchain_uimcp.prompt.notes import OfferedTools

_CATALOGS_KEPT, _REQUESTS_KEPT = 32, 1024


@dataclass(frozen=True)
class StepCatalog:
    """The catalog for one model step. A *late* tool joined it after the agent was built, or is a per-user server's."""

    snapshot: Snapshot | None = None
    """`None` if the catalog is made of the agent's tools."""
    late: Sequence[BaseTool] = ()
    """The late tools that are put in the request, for later middleware to see."""
    unjudged: frozenset[str] = frozenset()
    """The names of the late tools that are withheld, because an earlier filter has had no chance to judge them."""


class SharedByAgents:
    """What the agents of one middleware object have in common. They may be built anew for each request."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._lock = engine, Lock()
        self.checked_rules: set[str] = set()
        """The keys of the approval rules that have been checked. A subagent inherits rules for tools that it lacks."""
        # A snapshot keeps its tools alive, so no id in a key is reused.
        self._snapshots: LRUCache[Hashable, Snapshot] = LRUCache(_CATALOGS_KEPT)
        self._requests: LRUCache[Hashable, Sequence[Any]] = LRUCache(_REQUESTS_KEPT)

    def catalog_of(self, tools: Sequence[BaseTool], taken: frozenset[str]) -> Snapshot:
        """Return a catalog made of an agent's own tools."""
        key = (taken, tuple((id(tool), tool.name, id(tool.args_schema), tool.description) for tool in tools))
        with self._lock:
            if key not in self._snapshots:
                self._snapshots[key] = Snapshot.of_agent(specs_of(tools), taken, self.engine.embedder)
            return self._snapshots[key]

    def remember(self, thread: object, offer: OfferedTools, tools: Sequence[Any]) -> None:
        """Keep a request's tools for the calls of its reply."""
        with self._lock:
            self._requests[thread, offer] = list(tools)

    def recall(self, thread: object, offer: OfferedTools) -> Sequence[Any] | None:
        with self._lock:
            return self._requests.get((thread, offer))


@dataclass(eq=False)
class AgentToolset:
    """The tools and middleware that one agent was built with."""

    shared: SharedByAgents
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
        self._engine = self.shared.engine
        self._own_names = frozenset(self.tools.keys() - self.catalog_tools.keys() - {FIND})
        self._last: _Split | None = None
        self.approval = [each for each in with_wrapped(self.middleware) if isinstance(each, HumanInTheLoopMiddleware)]
        self.latest: AgentTools | None = None
        """The tools of the last model call, which `explain` goes by if the catalog is made of the agent's tools."""

    def catalog_for_step(self, tools: Sequence[Any]) -> StepCatalog:
        """Return the catalog as it is now, given the tools that earlier middleware left in the request."""
        snapshot = self._snapshot()
        if snapshot is None:
            return StepCatalog()
        by_name = self._engine.beside(snapshot, taken=self._own_names).snapshot.by_stored_name
        late = by_name.keys() - self.catalog_tools.keys()
        if not late:
            return StepCatalog(snapshot)
        left = set(map(tool_name, tools))
        if self.catalog_tools.keys() <= left and FIND in left:
            return StepCatalog(snapshot, [by_name[name].tool for name in sorted(late - left)])
        message = (
            "Middleware before UIMCPMiddleware filters the catalog's tools, but cannot see those that joined after "
            "the agent was built, so those are left out. List UIMCPMiddleware before it."
        )
        warnings.warn(message, UIMCPWarning, stacklevel=1)
        return StepCatalog(snapshot, unjudged=frozenset(late))

    def for_model_call(self, tools: Sequence[Any], thread: object, catalog: StepCatalog) -> AgentTools:
        """Split the tools that the other middleware left in a request."""
        withheld_late = catalog.unjudged
        if late := {tool.name for tool in catalog.late}:
            withheld_late |= late - set(map(tool_name, tools))
            tools = [tool for tool in tools if tool_name(tool) not in late]
        split = self._split(tools, catalog.snapshot)
        if withheld_late:
            offer = split.offer or OfferedTools.of(self._names, self.tools)
            offer = offer._replace(withheld_late=tuple(sorted(withheld_late)))
            split = replace(split, withheld=split.withheld | withheld_late, offer=offer)
        if split.offer and split.offer.added:  # a note cannot describe those tools
            self.shared.remember(thread, split.offer, tools)
        if catalog.snapshot is None:
            self.latest = split
        return split

    def for_tool_call(self, tools: Sequence[Any], thread: object, offer: OfferedTools | None) -> AgentTools:
        """Split the agent's tools as they were for the model call that made this one."""
        if offer is None:
            return self._split(tools, self._snapshot())
        offered = self.shared.recall(thread, offer)
        if offered is None:
            present = offer.present_among(self._names)
            offered = [tool for tool in tools if tool.name in present]
        split = self._split(offered, self._snapshot())
        return replace(split, withheld=split.withheld.union(offer.withheld_late))

    def check_approval_rules(self, snapshot: Snapshot) -> None:
        """Refuse an approval rule that misses the tools it is meant for, and warn once of one that guards none."""
        if not self.approval:
            return
        rules = Patterns([key for each in self.approval for key in each.interrupt_on])
        snapshot.memoize(
            ("interrupt_on", rules.texts), lambda: refuse_prefix_globs("interrupt_on", rules, snapshot.entries)
        )
        keys = set(rules.texts) - self.shared.checked_rules
        if not keys:
            return
        self.shared.checked_rules |= keys
        names = [name for tool in self.tools.values() for name in names_of(tool)]
        names += [name for entry in snapshot.entries for name in entry.names_for_rules]
        # A key with a colon names a grant, and so no tool.
        warn_of_unmatched("interrupt_on", Patterns(sorted(key for key in keys if ":" not in key)), snapshot, names)

    def is_in_catalog(self, tool: Any, snapshot: Snapshot) -> bool:
        if not isinstance(tool, BaseTool):
            return False
        entry = snapshot.by_stored_name.get(tool.name)
        if self._engine.catalog is None:
            return entry is not None
        if _same_tool(tool, self.catalog_tools.get(tool.name)):
            return True
        return entry is not None and _same_tool(tool, entry.tool)

    def _snapshot(self) -> Snapshot | None:
        if self._engine.catalog is None:
            return None
        return self._engine.catalog.internal.snapshot(ensure_config(), self._engine.locator.scope)

    def _split(self, tools: Sequence[Any], catalog: Snapshot | None) -> AgentTools:
        last = self._last  # nearly always the same tools as on the last call
        if last is None or not last.is_for(tools, catalog):
            self._last = last = _Split(list(tools), catalog, self._split_afresh(tools, catalog))
        return last.result

    def _split_afresh(self, tools: Sequence[Any], catalog: Snapshot | None) -> AgentTools:
        _refuse_reserved_names(tools)
        runnable = [tool for tool in tools if isinstance(tool, BaseTool)]
        present = {tool.name for tool in runnable if is_meta_tool(tool) or _same_tool(tool, self.tools.get(tool.name))}
        added = [tool for tool in runnable if tool.name not in present]
        if catalog is None:
            split = self._adopt(tools, added)
        else:
            split = self._beside_catalog(tools, catalog)
        removed_by_middleware = self.tools.keys() - set(map(tool_name, tools))
        shadowed = self.catalog_tools.keys() & set(map(tool_name, split.others))
        not_for_models = {entry.stored_name for entry in split.snapshot.entries if is_kept_from_models(entry.spec)}
        offer = None
        if removed_by_middleware or shadowed or added:
            offer = OfferedTools.of(self._names, present, added)
        withheld = frozenset(removed_by_middleware | shadowed | not_for_models)
        return replace(split, withheld=withheld, exempt=self.middleware_tools, offer=offer)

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
        return AgentTools(self.shared.catalog_of(list(ours.values()), taken), others, taken)

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.tools)


class _Split(NamedTuple):
    tools: Sequence[Any]
    catalog: Snapshot | None
    result: AgentTools

    def is_for(self, tools: Sequence[Any], catalog: Snapshot | None) -> bool:
        return catalog is self.catalog and len(tools) == len(self.tools) and all(map(operator.is_, tools, self.tools))


def _refuse_reserved_names(tools: Sequence[Any]) -> None:
    for tool in tools:
        if tool_name(tool) in RESERVED and not is_meta_tool(tool):
            raise ConfigError(
                f"The agent has a tool named {tool_name(tool)!r}, which hides ours. Rename it, or pass it as "
                "UIMCPMiddleware([tool, ...]), where it gets an alias."
            )


def _same_tool(tool: BaseTool, other: object) -> bool:
    """Whether these are one tool. Middleware copies a tool to tag it, and each `ToolNode` wraps a function anew."""
    if not isinstance(other, BaseTool) or (tool.name, tool.description) != (other.name, other.description):
        return False
    if tool.args_schema is other.args_schema:
        return True
    function = function_of(tool)
    return function is not None and function is function_of(other) and _fields(tool) == _fields(other)


def _fields(tool: BaseTool) -> object:
    if isinstance(tool.args_schema, type):
        return list(getattr(tool.args_schema, "model_fields", ()))
    return tool.args_schema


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
            kept = [value]
            if type(value) in (list, tuple):
                kept = value
            for inner in kept:
                if isinstance(inner, AgentMiddleware) and id(inner) not in found:
                    found[id(inner)] = inner
                    queue.append(inner)
    return queue
