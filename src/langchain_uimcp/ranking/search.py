"""Answers a model's search: as few tools as will probably include the one it means."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from langchain_uimcp.catalog.entry import Entry, Form
from langchain_uimcp.catalog.index import best_rows
from langchain_uimcp.ranking import relevance as rel
from langchain_uimcp.ranking.history import Situation
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.relevance import Relevance
from langchain_uimcp.ranking.select import round_trip
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.ranking.tiers import Tiers


@dataclass
class Found:
    loaded: list[Entry] = field(default_factory=list)
    named: list[Entry] = field(default_factory=list)
    """Those of `loaded` that were asked for by name."""
    present: list[Entry] = field(default_factory=list)
    """Best matches that the model has already."""
    unmatched: list[str] = field(default_factory=list)


def search(
    queries: Sequence[str],
    tiers: Tiers,
    state: RankerState,
    now: Situation,
    settings: Settings,
    shown: Collection[str],
) -> Found:
    entries, index = tiers.snapshot.entries, tiers.snapshot.index
    relevance = Relevance(tiers, state, now, settings.policy)
    found = Found()
    for query in queries:
        if named := [entries[row] for row in index.named(query) if not tiers.archived[row]]:
            hits = named[:1] if named[0].name == query else named[: settings.search_k]
            found.named += hits
        elif settings.mode == "paper":
            hits = [entries[row] for row in best_rows(index.scores(query) * ~tiers.archived, settings.search_k)]
        else:
            hits, best = _likely(
                query,
                tiers,
                relevance,
                settings,
                shown,
                settings.budget / len(queries),
                (1000 / round_trip(tiers, now, settings)) ** rel.W.search_trip,
            )
            if best and best.id in shown and best not in found.present:
                found.present.append(best)
                if not hits:
                    continue
        found.loaded += [entry for entry in hits if entry not in found.loaded]
        if not hits:
            found.unmatched.append(query)
    return found


def _likely(
    query: str,
    tiers: Tiers,
    relevance: Relevance,
    settings: Settings,
    shown: Collection[str],
    budget: float,
    scale: float,
) -> tuple[list[Entry], Entry | None]:
    """The hits, and the best match of all. A model that searches is not after a tool that it has."""
    W = rel.W
    snapshot = tiers.snapshot
    chances = relevance.of_search(query)
    best = next((snapshot.entries[row] for row in best_rows(chances, 1)), None)
    chances[[snapshot.row[tool] for tool in shown if tool in snapshot.row]] = 0
    chances[
        [
            row
            for row in snapshot.index.mentioned(query)
            if not tiers.archived[row] and snapshot.entries[row].id not in shown
        ]
    ] += chances.max(initial=0)
    total = float(chances.sum())
    form: Form = "signature" if settings.mode == "cached" else "full"
    hits: list[Entry] = []
    for row in best_rows(chances, 2 * settings.search_k):
        tokens = snapshot.entries[row].tokens(form, settings.provider.style)
        needed = (
            W.cached_floor if settings.mode == "cached" else W.search_floor
        ) + scale * W.search_cost * tokens / 1000 * (W.cached_find if settings.mode == "cached" else 1)
        if not hits or (chances[row] / total >= needed and tokens <= budget):
            hits.append(snapshot.entries[row])
            budget -= tokens
    return hits[: settings.search_k], best
