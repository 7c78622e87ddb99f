"""Splits the tools of a `create_agent` request into the catalog and those that are passed through."""

import operator
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cachetools import LRUCache
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from langchain_uimcp._fork import Lock
from langchain_uimcp.access.patterns import Patterns, refuse_prefix_globs
from langchain_uimcp.access.view import warn_of_unmatched
from langchain_uimcp.agent.agent_setup import AgentSetup
from langchain_uimcp.agent.engine import AgentTools, Engine
from langchain_uimcp.catalog.langchain_tools import (
    is_kept_from_models,
    is_provider_defined,
    names_of,
    specs_of,
    tool_name,
)
from langchain_uimcp.catalog.names import FIND, RESERVED, assign_names, is_legal
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.prompt.meta_tools import is_meta_tool
from langchain_uimcp.prompt.notes import short_hash
from langchain_uimcp.search.embedder import Embedder

_CATALOGS_KEPT, _OFFERS_KEPT = 32, 1024


@dataclass(frozen=True)
class LateTools:
    """The catalog's tools that an agent was not built with: those added since, and those of per-user servers."""

    offered: Sequence[BaseTool] = ()
    """They are put in the request, for later middleware to see."""
    withheld: frozenset[str] = frozenset()
    """The names of those that an earlier filter has had no chance to judge."""


class Adopter:
    """Makes catalogs of agents' own tools, and keeps the recent ones."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder, self._lock = embedder, Lock()
        # A snapshot keeps its tools alive, so no id in a key is reused.
        self._snapshots: LRUCache[Hashable, Snapshot] = LRUCache(_CATALOGS_KEPT)
        self._offers: LRUCache[Hashable, Sequence[Any]] = LRUCache(_OFFERS_KEPT)
        self.checked_rules: set[str] = set()
        """The keys of the approval rules that have been checked. A subagent inherits rules for tools that it lacks."""

    def snapshot(self, tools: Sequence[BaseTool], taken: frozenset[str]) -> Snapshot:
        key = (taken, tuple((id(tool), tool.name, id(tool.args_schema), tool.description) for tool in tools))
        with self._lock:
            if key not in self._snapshots:
                specs = specs_of(tools)
                local = {spec.id: spec.tool.name for spec in specs if spec.tool}
                usable = {tool: name for tool, name in local.items() if is_legal(name) and name not in RESERVED}
                self._snapshots[key] = Snapshot(specs, assign_names(specs, usable, taken), self._embedder, local)
            return self._snapshots[key]

    def remember(self, key: Hashable, tools: Sequence[Any]) -> None:
        """Keep a request's tools for the calls of its reply."""
        with self._lock:
            self._offers[key] = list(tools)

    def recall(self, key: Hashable) -> Sequence[Any] | None:
        with self._lock:
            return self._offers.get(key)


class ToolSplitter:
    """The splitter of one agent.

    Args:
        registered: The catalog's tools that the agent was told of, by name.
    """

    def __init__(self, engine: Engine, adopter: Adopter, setup: AgentSetup, registered: Mapping[str, BaseTool]) -> None:
        self.setup, self._engine, self._adopter, self._registered = setup, engine, adopter, registered
        self._last: tuple[Snapshot | None, list[Any], AgentTools] | None = None
        self._own_names = frozenset(setup.tools.keys() - registered.keys() - {FIND})
        self.latest: AgentTools | None = None
        """The tools of the last model call, which `explain` goes by if the catalog is made of the agent's tools."""

    def late_tools(self, tools: Sequence[Any]) -> LateTools:
        """Return the catalog's tools that the agent was not built with, given those that earlier middleware left."""
        if self._engine.catalog is None:
            return LateTools()
        snapshot = self._engine.catalog.internal.snapshot(ensure_config(), self._engine.locator.scope)
        snapshot = self._engine.beside(snapshot, taken=self._own_names).snapshot
        names = snapshot.by_local_name.keys() - self._registered.keys()
        if not names:
            return LateTools()
        left = set(map(tool_name, tools))
        if self._registered.keys() <= left and FIND in left:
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
            self._adopter.remember((thread, split.offer), tools)
        if withheld:
            offer = split.offer or self.setup.encode(self.setup.tools)
            split = replace(split, withheld=split.withheld | withheld, offer=" ".join([offer, *sorted(withheld)]))
        if self._engine.catalog is None:
            self.latest = split
        return split

    def for_tool_call(self, tools: Sequence[Any], thread: object, offer: object) -> AgentTools:
        """Split the agent's tools as they were for the model call whose note has this `offer`."""
        if not (isinstance(offer, str) and ":" in offer):
            return self._split(tools)
        offer, *late_withheld = offer.split()
        offered = self._adopter.recall((thread, offer))
        if offered is None:
            present = self.setup.decode(offer.partition("#")[0])
            offered = [tool for tool in tools if tool.name in present]
        split = self._split(offered)
        return replace(split, withheld=split.withheld.union(late_withheld))

    def check_approval_rules(self, snapshot: Snapshot) -> None:
        """Refuse an approval rule that misses the tools it is meant for, and warn once of one that guards none."""
        rules = Patterns([key for each in self.setup.approval for key in each.interrupt_on])
        snapshot.memoize(
            ("interrupt_on", rules.texts), lambda: refuse_prefix_globs("interrupt_on", rules, snapshot.entries)
        )
        keys = set(rules.texts) - self._adopter.checked_rules
        if not keys:
            return
        self._adopter.checked_rules |= keys
        names = [name for tool in self.setup.tools.values() for name in names_of(tool)]
        names += [name for entry in snapshot.entries for name in entry.names_for_rules]
        # A key with a colon names a grant, and so no tool.
        warn_of_unmatched("interrupt_on", Patterns(sorted(key for key in keys if ":" not in key)), snapshot, names)

    def is_in_catalog(self, tool: Any, snapshot: Snapshot) -> bool:
        if not isinstance(tool, BaseTool):
            return False
        entry = snapshot.by_local_name.get(tool.name)
        if self._engine.catalog is None:
            return entry is not None
        return _same_tool(tool, self._registered.get(tool.name)) or _same_tool(tool, entry.tool if entry else None)

    def _split(self, tools: Sequence[Any]) -> AgentTools:
        catalog = None
        if self._engine.catalog is not None:
            catalog = self._engine.catalog.internal.snapshot(ensure_config(), self._engine.locator.scope)
        last = self._last  # nearly always the same tools as on the last call
        if not (last and last[0] is catalog and len(last[1]) == len(tools) and all(map(operator.is_, last[1], tools))):
            self._last = last = catalog, list(tools), self._split_afresh(tools, catalog)
        return last[2]

    def _split_afresh(self, tools: Sequence[Any], catalog: Snapshot | None) -> AgentTools:
        setup = self.setup
        for tool in tools:
            if tool_name(tool) in RESERVED and not is_meta_tool(tool):
                raise ConfigError(
                    f"The agent has a tool named {tool_name(tool)!r}, which hides ours. Rename it, or pass it as "
                    "UIMCPMiddleware([tool, ...]), where it gets an alias."
                )
        runnable = [tool for tool in tools if isinstance(tool, BaseTool)]
        present = {tool.name for tool in runnable if is_meta_tool(tool) or _same_tool(tool, setup.tools.get(tool.name))}
        added = [tool for tool in runnable if tool.name not in present]
        split = self._adopt(tools, added) if catalog is None else self._beside_catalog(tools, catalog)
        passed = set(map(tool_name, split.others))
        withheld = (setup.tools.keys() - set(map(tool_name, tools))) | (passed & self._registered.keys())
        offer = setup.encode(present) if withheld or added else ""
        withheld |= {entry.local_name for entry in split.snapshot.entries if is_kept_from_models(entry.spec)}
        if added:
            offer += "#" + short_hash([[tool.name, tool.description] for tool in added], 6)
        return replace(split, withheld=frozenset(withheld), exempt=setup.middleware_tools, added=added, offer=offer)

    def _beside_catalog(self, tools: Sequence[Any], snapshot: Snapshot) -> AgentTools:
        own_names = self._own_names
        catalog = self._engine.beside(snapshot, taken=own_names).snapshot
        others = [tool for tool in tools if not is_meta_tool(tool) and not self.is_in_catalog(tool, catalog)]
        others += [tool for tool in self._engine.others if not isinstance(tool, BaseTool)]
        return self._engine.beside(
            snapshot, others, own_names | (set(map(tool_name, others)) - self._registered.keys())
        )

    def _adopt(self, tools: Sequence[Any], added: Sequence[BaseTool]) -> AgentTools:
        """Make a catalog of all the agent's tools, withheld ones too, so that every filter shares one index."""
        names = list(map(tool_name, tools))
        passed = set(self.setup.middleware_tools)
        if FIND in names:  # middleware that puts a tool first wants it bound
            passed |= set(names[: names.index(FIND)]) - self.setup.tools.keys()
        everything = {**self.setup.tools, **{tool.name: tool for tool in added}}
        everything.pop(FIND, None)
        if everything.keys() <= passed:  # with no tools of the agent's own, those of middleware are the catalog
            passed = set()
        ours = {name: tool for name, tool in everything.items() if name not in passed and not is_provider_defined(tool)}
        others = [tool for name, tool in zip(names, tools, strict=True) if name != FIND and name not in ours]
        taken = frozenset((everything.keys() - ours.keys()) | set(map(tool_name, others)))
        return AgentTools(self._adopter.snapshot(list(ours.values()), taken), others, taken)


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
