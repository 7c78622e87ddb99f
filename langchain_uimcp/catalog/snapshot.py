"""A catalog at one moment. One model call works from one snapshot, however the catalog changes meanwhile."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.memo import Memo, fingerprint, shared_work, values_kept
from langchain_uimcp.catalog.names import RESERVED, assign_names, is_legal, own_names, shared_names
from langchain_uimcp.catalog.spec import ToolSpec, check_size
from langchain_uimcp.catalog.tool import CatalogTool, Tuning
from langchain_uimcp.schema.prose import Boilerplate, sentences
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import compact, descendants
from langchain_uimcp.search.embedder import Embedder
from langchain_uimcp.search.index import Document, SearchIndex
from langchain_uimcp.search.vector_cache import Vector
from langchain_uimcp.search.weights import SEARCH_WEIGHTS, SearchWeights

T = TypeVar("T")

_UNTUNED = Tuning()
_WRAPPER_TOKENS = 20  # of the JSON around a definition's description and schema


class Snapshot:
    """Tools under their names, with the index and whatever else has been worked out from them.

    Args:
        names: A name that every provider takes, for each tool's id.
        stored_names: The names under which the agent runs them, if those are not the same.
        tunings: The optimizer's changes. A tool that has none is left out.
        base: A snapshot that this one adds a few tools to. Its entries and index serve here where they can.
    """

    def __init__(
        self,
        specs: Sequence[ToolSpec],
        names: Mapping[str, str],
        embedder: Embedder | None,
        stored_names: Mapping[str, str] | None = None,
        tunings: Mapping[str, Tuning] | None = None,
        base: "Snapshot | None" = None,
    ) -> None:
        check_size(len(specs))
        stored_names = stored_names or names
        self.shared = shared_work(_content_key(specs, names, stored_names, tunings), len(specs))
        """The index and other results that equal snapshots have in common, whichever objects run their tools."""
        self.shared.boilerplate = self.shared.boilerplate or _boilerplate(specs)
        self.namesakes: set[str] = self.shared.memo.get("shared names", lambda: shared_names(specs))
        self._base = base
        unchanged = {}
        if base:
            unchanged = base.entries_unchanged_in(specs, names, stored_names, self)
        if tunings is None:
            tunings = dict.fromkeys(stored_names, _UNTUNED)
        self.entries = [
            unchanged.get(spec.id) or self._entry(spec, names[spec.id], stored_names[spec.id], tunings[spec.id])
            for spec in specs
            if spec.id in tunings
        ]
        self.row = {entry.id: row for row, entry in enumerate(self.entries)}
        self.by_stored_name = {entry.stored_name: entry for entry in self.entries}
        self.by_name = {entry.name: entry for entry in self.entries}
        self.runners = {spec.as_text.runner for spec in specs if spec.as_text}
        """The ids of the tools that run those which are delivered as text."""
        self.added: frozenset[str] = frozenset()
        """The ids of the tools that extensions added to the catalog's own."""
        self.embedder = embedder
        self._memo = Memo(values_kept(len(specs)))
        self._copies = Memo()
        self._indexes: dict[SearchWeights, SearchIndex] = {}

    @classmethod
    def of_agent(cls, specs: Sequence[ToolSpec], taken: Collection[str], embedder: Embedder | None) -> "Snapshot":
        """Return a catalog of an agent's own tools, which it goes on running under the names that they have."""
        own = {spec.id: spec.tool.name for spec in specs if spec.tool}
        usable = {tool: name for tool, name in own.items() if is_legal(name) and name not in RESERVED}
        return cls(specs, assign_names(specs, usable, taken), embedder, own)

    def _entry(self, spec: ToolSpec, name: str, stored_name: str, tuning: Tuning) -> CatalogTool:
        if spec.as_text:
            name = spec.as_text.name
        token_counts = self.shared.tokens.setdefault(spec.id, {})
        boilerplate = self.shared.boilerplate[spec.server]
        return CatalogTool(spec, name, stored_name, boilerplate, tuning, token_counts, self.namesakes)

    @property
    def index(self) -> SearchIndex:
        return self.index_with(SEARCH_WEIGHTS)

    def index_with(self, weights: SearchWeights) -> SearchIndex:
        """Return the search index under these weights. It is built on first use, which can take seconds."""
        if index := self._indexes.get(weights):
            return index
        with self.shared.index_lock:
            if weights not in self._indexes:
                indexes, key = self.shared.indexes, (weights, self.embedder is None)
                index = indexes.get(key) or self._new_index(weights)
                self._indexes[weights] = indexes[key] = index.with_embedder(self.embedder)
            return self._indexes[weights]

    def _new_index(self, weights: SearchWeights) -> SearchIndex:
        if base := self._base:
            added = self.entries[len(base.entries) :]
            if 0 < len(added) < len(base.entries) and all(map(_same_document, base.entries, self.entries)):
                return base.index_with(weights).extended(list(map(document_for, added)))
        return SearchIndex(list(map(document_for, self.entries)), self.embedder, weights)

    def entries_unchanged_in(
        self, specs: Sequence[ToolSpec], names: Mapping[str, str], stored: Mapping[str, str], other: "Snapshot"
    ) -> dict[str, CatalogTool]:
        """Return by id the entries that another snapshot can use as they are, with all that they have worked out."""
        newly_shared = other.namesakes ^ self.namesakes
        return {
            spec.id: entry
            for spec, entry in zip(specs, self.entries, strict=False)
            if entry.spec is spec
            and (entry.name, entry.stored_name) == (names.get(spec.id), stored[spec.id])
            and entry.boilerplate == other.shared.boilerplate[spec.server]
            and entry.tuning is _UNTUNED
            and not (newly_shared and any(name.lower() in newly_shared for name in own_names(spec.own_name)))
        }

    @cached_property
    def server_numbers(self) -> NDArray[np.intp]:
        """For each row, a number that it shares with the other tools of its server."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(e.spec.server, len(numbers)) for e in self.entries], np.intp)

    def best_of_server(self, scores: Vector) -> Vector:
        """Return for each row the highest score that a tool of its server has. No score may be negative."""
        best = np.zeros(len(scores), np.float32)
        np.maximum.at(best, self.server_numbers, scores)
        return best[self.server_numbers]

    @cached_property
    def is_text(self) -> NDArray[np.bool_]:
        """For each row, whether the tool is shown as a line of text and never bound."""
        return np.array([entry.spec.as_text is not None for entry in self.entries], np.bool_)

    @cached_property
    def with_extracts(self) -> dict[str, CatalogTool]:
        """The tools for which the optimizer has a lossy stand-in, by id."""
        return {entry.id: entry for entry in self.entries if entry.tuning.description}

    @cached_property
    def typical_tokens(self) -> float:
        """Roughly the mean size of a definition, from an even sample."""

        def measure() -> float:
            sample = self.entries[:: len(self.entries) // 256 + 1]
            characters = sum(len(entry.explained(False)[:1024]) + len(compact(entry.schema)) for entry in sample)
            return _WRAPPER_TOKENS + characters / (4 * len(sample) or 1)

        return self.memoize("typical_tokens", measure, shared=True)

    def memoize(self, key: Hashable, make: Callable[[], T], *, shared: bool = False) -> T:
        """Return a value derived from this snapshot. It is kept here, so that it goes when the snapshot does.

        A `shared` value also serves equal snapshots, so it must come from definitions alone and hold no entry.
        """
        if shared:
            return self.shared.memo.get((key, self.added), make)
        return self._memo.get(key, make)

    def unchanged_tokens(self, vocabulary: str) -> int:
        """Return the tokens that binding every tool would take."""
        return self.memoize(
            ("unchanged_tokens", vocabulary),
            lambda: tokenizer(vocabulary).count(compact([entry.unchanged for entry in self.entries])),
            shared=True,
        )

    def get(self, tool_id: str) -> CatalogTool | None:
        if tool_id not in self.row:
            return None
        return self.entries[self.row[tool_id]]

    def resolve(self, name: str) -> CatalogTool | None:
        """Return the one tool that a model can mean by `name`: its bound name, its id, or its server's name for it."""
        if entry := self.by_name.get(name) or self.get(name):
            return entry
        owners = [entry for entry in self.entries if name in (entry.spec.name, entry.stored_name)]
        if not owners and "/" in name:
            owners = [entry for entry in self.entries if name in entry.spec.unsure_names]
        if len(owners) != 1:
            return None
        return owners[0]

    def tuned(self, tunings: Mapping[str, Tuning]) -> "Snapshot":
        """Return a copy with only the tools in `tunings`, under the same names."""
        names, stored = {e.id: e.name for e in self.entries}, {e.id: e.stored_name for e in self.entries}
        return Snapshot([entry.spec for entry in self.entries], names, self.embedder, stored, tunings)

    def with_specs(self, specs: Sequence[ToolSpec], taken: Collection[str]) -> "Snapshot":
        """Return a copy with more tools, which get names that no other has."""
        specs = [spec for spec in specs if spec.id not in self.row]
        names = assign_names(specs, {}, {*taken, *self.by_name, *self.by_stored_name})
        stored = {entry.id: entry.stored_name for entry in self.entries} | names
        names |= {entry.id: entry.name for entry in self.entries}
        extended = Snapshot(
            [*(entry.spec for entry in self.entries), *specs], names, self.embedder, stored, base=self._base
        )
        extended.added = self.added | {spec.id for spec in specs}
        return extended

    def beside(self, taken: frozenset[str], embedder: Embedder | None) -> "Snapshot":
        """Return this snapshot, or a copy that avoids the names in `taken` and searches with `embedder`."""
        if embedder is self.embedder and self.by_stored_name.keys().isdisjoint(taken):
            return self
        return self._copies.get((taken, embedder), lambda: self._renamed(taken, embedder))

    def _renamed(self, taken: frozenset[str], embedder: Embedder | None) -> "Snapshot":
        specs = [entry.spec for entry in self.entries]
        for row, spec in enumerate(specs):
            if spec.own_name in taken:
                specs[row] = replace(spec, has_namesake=True)
        kept = {entry.id: entry.stored_name for entry in self.entries if entry.stored_name not in taken}
        base = self._base and self._base.beside(taken, embedder)
        return Snapshot(specs, assign_names(specs, kept, taken), embedder, base=base)


def _content_key(
    specs: Sequence[ToolSpec], names: Mapping[str, str], stored: Mapping[str, str], tunings: Mapping[str, Tuning] | None
) -> bytes:
    changes = None
    if tunings is not None:
        changes = {tool: vars(tuning) for tool, tuning in tunings.items()}
    return fingerprint([[(spec.fingerprint, names.get(spec.id), stored[spec.id]) for spec in specs], changes])


def _same_document(first: CatalogTool, second: CatalogTool) -> bool:
    if first is second:
        return True
    one, other = ((each.spec.fingerprint, each.name, each.boilerplate, each.tuning) for each in (first, second))
    return one == other


def _boilerplate(specs: Sequence[ToolSpec]) -> dict[str, Boilerplate]:
    texts: dict[str, list[str]] = defaultdict(list)
    for spec in specs:
        of_server = texts[spec.server]
        if not spec.as_text:
            of_server.append(spec.text)
    return {server: Boilerplate.of(descriptions) for server, descriptions in texts.items()}


def document_for(entry: CatalogTool) -> Document:
    nodes = list(descendants(entry.spec.schema))
    summary = sentences(entry.description[:600])[0]
    name = entry.spec.name
    if entry.name.endswith(name):  # or else the alias was cut
        name = entry.name
    return Document(
        identifiers=(entry.name, entry.id),
        alias=entry.spec.name,
        name=name,
        server=entry.spec.server,
        summary=summary,
        details=entry.description[len(summary) :],
        argument_names=" ".join(name for node in nodes for name in node.get("properties", ())),
        argument_descriptions=" ".join(node["description"] for node in nodes if "description" in node),
        choices=" ".join(value for node in nodes for value in node.get("enum", ()) if isinstance(value, str)),
        examples=" ".join(entry.tuning.examples),
    )
