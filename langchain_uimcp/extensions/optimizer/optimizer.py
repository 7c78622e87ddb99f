"""Runs the pipeline of paper §6.1 (score, cluster, distil, level) for a report, for an agent, or as a tool."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.store.base import BaseStore

from langchain_uimcp._fork import Lock
from langchain_uimcp._progress import progress_bar
from langchain_uimcp.calls.extension import Extension
from langchain_uimcp.catalog.memo import SharedWork
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import LOCAL
from langchain_uimcp.catalog.tool import Tuning
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.extensions.memory import Memory
from langchain_uimcp.extensions.optimizer.analysis import ToolWorthinessFilter, clusters, level_of, score_all
from langchain_uimcp.extensions.optimizer.distiller import Distillation, ToolDistiller
from langchain_uimcp.extensions.optimizer.inputs import snapshot_of
from langchain_uimcp.extensions.optimizer.result import OptimizedMCP, measure
from langchain_uimcp.extensions.optimizer.writer import EXAMPLES, Writer
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.store.best_effort import BestEffortStore
from langchain_uimcp.store.caller import caller_of
from langchain_uimcp.store.locator import Scope, StoreLocator
from langchain_uimcp.store.records import Records
from langchain_uimcp.store.scopes import EVERYONE, split_scope

_KIND = "mcp_optimization"


class MCPOptimizer:
    """Scores, distils, levels and clusters a catalog. Pass it as `optimizer=`, or call `optimize` for a report.

    Args:
        worthiness: The default demotes weak tools and drops none.
        distiller: The default is lossless.
        examples: A chat model to write example requests for each tool, once, which search then matches too.
    """

    def __init__(
        self,
        *,
        worthiness: ToolWorthinessFilter | None = None,
        distiller: ToolDistiller | None = None,
        examples: BaseChatModel | None = None,
    ) -> None:
        self.internal = Pipeline(
            worthiness or ToolWorthinessFilter(),
            (distiller or ToolDistiller()).internal,
            Writer(examples, EXAMPLES) if examples else None,
        )

    def optimize(
        self, tools: Any, *, name: str = "", memory: Memory | None = None, progress: bool = True
    ) -> OptimizedMCP:
        """Optimize a `Catalog`, a list of tools or MCP definitions, or the path of a catalog or an MCP config.

        Args:
            name: What to call the result. Bare definitions get it as their server.
            memory: Saves the result there, to be recalled, and keeps what chat models write in its store.
        """
        before = snapshot_of(tools, name or LOCAL)
        with progress_bar((2 + self.internal.model_passes) * len(before.entries), progress) as advance:
            after = self.internal.run(before, memory.store if memory else None, advance)
        result = measure(name, before, after.snapshot, after.scores)
        if memory:
            _save(result, memory)
        return result

    def as_tool(self, *, store: BaseStore | None = None, scope: Scope = None) -> BaseTool:
        """Return the agent tool `mcp_optimize(name, tools)`, which saves to `store` or else to the graph's."""
        locator, best_effort = StoreLocator(store, scope), BestEffortStore("saving optimizations")

        def mcp_optimize(name: str, tools: list[dict[str, Any]]) -> str:
            """Analyse an MCP server's tool definitions for size, weak descriptions and duplicates, and save it."""
            owner, caller = split_scope(caller_of(ensure_config(), scope).scope)
            memory = Memory(locator.need_store("mcp_optimize"), owner, caller=caller)
            try:
                result = self.optimize(tools, name=name, progress=False)
            except ConfigError as error:
                raise ToolException(str(error)) from None
            saved = best_effort.attempt(lambda: _save(result, memory))
            if not saved:
                return f"{_summary(result)} It could not be saved."
            return f"{_summary(result)} Saved as {saved}."

        return StructuredTool.from_function(mcp_optimize, handle_tool_error=True)


class OptimizerExtension(Extension):
    """Shows an agent its catalog as an `MCPOptimizer` leaves it."""

    def __init__(self, optimizer: MCPOptimizer, locator: StoreLocator) -> None:
        self._pipeline, self._locator = optimizer.internal, locator

    def revise_tools(self, snapshot: Snapshot) -> Snapshot:
        if result := self._pipeline.finished(snapshot):
            return result.snapshot
        store = None
        if self._pipeline.model_passes:
            store = self._locator.need_store("An optimizer with a chat model")
        return self._pipeline.run(snapshot, store).snapshot


def _summary(result: OptimizedMCP) -> str:
    return (
        f"{result.name or 'The catalog'}: {len(result.tools):,} tools, {result.tokens_before:,} tokens down to "
        f"{result.tokens_after:,} ({result.token_reduction:.0f}% less), {len(result.weak_descriptions):,} weakly "
        f"described, {len(result.near_duplicates):,} groups of near-duplicates."
    )


def _save(result: OptimizedMCP, memory: Memory) -> str:
    text = shorten(" ".join([_summary(result), *result.servers, *result.tools]), 8000)
    return memory.save(_KIND, result.to_dict(), text=text)


@dataclass(frozen=True)
class PipelineResult:
    snapshot: Snapshot
    scores: dict[str, float]
    """Each tool's worthiness, by id."""


_Findings = tuple[dict[str, Tuning], dict[str, float]]  # tunings and scores, by id


class Pipeline:
    """Optimizes equal snapshots once, and forgets the result when they are no longer in use."""

    def __init__(self, worthiness: ToolWorthinessFilter, distillation: Distillation, examples: Writer | None) -> None:
        self._worthiness, self._distillation, self._examples = worthiness, distillation, examples
        self.model_passes = sum(writer is not None for writer in (distillation.writer, examples))
        """The number of times that a chat model goes over the tools."""
        self._lock = Lock()
        self._results: weakref.WeakKeyDictionary[Snapshot, PipelineResult] = weakref.WeakKeyDictionary()
        self._findings: weakref.WeakKeyDictionary[SharedWork, dict[frozenset[str], _Findings]]
        self._findings = weakref.WeakKeyDictionary()

    def finished(self, snapshot: Snapshot) -> PipelineResult | None:
        """Return an earlier result, without waiting for a run on another snapshot."""
        return self._results.get(snapshot)

    def run(
        self, snapshot: Snapshot, store: BaseStore | None, advance: Callable[[str], None] = lambda _: None
    ) -> PipelineResult:
        """Optimize a snapshot, keeping in `store` what chat models write."""
        with self._lock:
            if snapshot not in self._results:
                known = self._findings.setdefault(snapshot.shared, {})
                exempt = frozenset(_exempt_ids(snapshot))
                if exempt not in known:
                    records = None if store is None else Records(store, EVERYONE)
                    known[exempt] = self._optimize(snapshot, records, advance)
                tunings, scores = known[exempt]
                self._results[snapshot] = PipelineResult(snapshot.tuned(tunings), scores)
            return self._results[snapshot]

    def _optimize(self, snapshot: Snapshot, records: Records | None, advance: Callable[[str], None]) -> _Findings:
        threshold, exempt = self._worthiness.threshold, _exempt_ids(snapshot)
        tools = [entry for entry in snapshot.entries if entry.id not in exempt]
        scored = score_all([entry.spec for entry in tools], threshold, advance)
        scores = {entry.id: score for entry, score in zip(tools, scored, strict=True)}
        kept = [entry for entry in tools if not self._worthiness.drop or scores[entry.id] >= threshold]
        groups = [tuple(kept[row].id for row in rows) for rows in clusters(kept, advance)]
        twins = {tool: group for group in groups for tool in group}
        tunings = self._distillation.tunings(kept, records, advance)
        examples = self._examples.write(kept, records, advance) if self._examples else {}
        for entry in kept:
            tunings[entry.id] = replace(
                tunings[entry.id],
                level=level_of(entry.spec),
                demoted=scores[entry.id] < threshold,
                twins=twins.get(entry.id, ()),
                examples=tuple(examples.get(entry.id, {}).get("requests", ())),
            )
        return tunings | dict.fromkeys(exempt, Tuning()), scores


def _exempt_ids(snapshot: Snapshot) -> set[str]:
    """Return the tools to leave as they are, because they are short by design and scripts use their exact names."""
    as_text = {entry.id for entry in snapshot.entries if entry.spec.as_text}
    return as_text | snapshot.runners | snapshot.added
