"""The pipeline of paper §6.1: score, cluster, distil and level a catalog's tools."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace

from langgraph.store.base import BaseStore

from langchain_uimcp._fork import Lock
from langchain_uimcp.catalog.memo import SharedWork
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import Tuning
from langchain_uimcp.extensions.optimizer.distiller import Distillation
from langchain_uimcp.extensions.optimizer.hierarchy import level_of
from langchain_uimcp.extensions.optimizer.twins import clusters
from langchain_uimcp.extensions.optimizer.worthiness import ToolWorthinessFilter, score_all
from langchain_uimcp.extensions.optimizer.writer import Writer
from langchain_uimcp.store.records import Records
from langchain_uimcp.store.scopes import EVERYONE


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
        """How many times a chat model goes over the tools."""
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
                known, exempt = self._findings.setdefault(snapshot.shared, {}), frozenset(_exempt_ids(snapshot))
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
