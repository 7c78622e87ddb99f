"""Answers a model's search: as few tools as will probably include the one it means."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.tool import CatalogTool, Form
from langchain_uimcp.ranking.exact_names import names_in
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.relevance import Relevance, recencies
from langchain_uimcp.ranking.select import round_trip_tokens
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.search.index import best_rows
from langchain_uimcp.search.vector_cache import Vector

_CLUSTERS_PER_HIT = 8
_TWINS_NAMED = 3
_MAX_LOADED = 64


@dataclass
class SearchResult:
    """What one call of `tools_find` found, for all its queries together."""

    loaded: list[CatalogTool] = field(default_factory=list)
    named: list[CatalogTool] = field(default_factory=list)
    """The loaded tools that were asked for by name."""
    present: list[CatalogTool] = field(default_factory=list)
    """The best matches that the model has already."""
    twins: dict[CatalogTool, list[CatalogTool]] = field(default_factory=dict)
    """The near-duplicates that each loaded tool stands for."""
    unmatched: list[str] = field(default_factory=list)
    """The queries that found nothing."""
    left_out: list[CatalogTool] = field(default_factory=list)
    """The tools that were asked for by name, beyond what one search loads."""


def search(
    queries: Sequence[str],
    view: ToolView,
    state: RankerState,
    query: RankingQuery,
    settings: Settings,
    shown: Collection[str],
) -> SearchResult:
    """Answer each of the model's queries. `shown` has the ids of the tools that it has already."""
    snapshot, index = view.snapshot, view.snapshot.index_with(settings.weights.search)
    relevance = Relevance(view, recencies(view, state, settings), query, settings.weights)
    present = [snapshot.row[tool] for tool in shown if tool in snapshot.row]
    found = SearchResult()
    asked: list[int] = []
    loaded: list[int] = []
    had: list[int] = []
    namesakes: list[int] = []
    for text in queries:
        best_present: list[int] = []
        names = names_in(text, view, settings.search_k)
        if names.is_all:
            rows = []
        elif settings.mode == "paper":
            rows = best_rows(index.scores(text) * view.visible, settings.search_k)
        else:
            odds = relevance.search_odds(text)
            odds[[row for row in index.mentioned(text) if view.visible[row]]] += odds.max(initial=0)
            best_present = [row for row in best_rows(odds, 1) if row in present]
            odds[present] = 0  # a model that searches is seldom after a tool that it has
            twins = _merge_twins(odds, view, settings)
            rows = _worth_loading(odds, view, query, settings, settings.budget / len(queries))
            found.twins |= {snapshot.entries[row]: twins[row] for row in rows if twins.get(row)}
        if not names.is_all:  # the words may describe a task too, so the best matches stay
            spelled = [row for row in index.spelled(text) if view.visible[row]][: settings.search_k]
            rows = [*(row for row in spelled if row not in present), *rows]
            best_present += [row for row in spelled if row in present]
        asked += names.rows
        namesakes += names.namesakes
        loaded += rows
        had += best_present
        if not (names.rows or rows or best_present):
            found.unmatched.append(text)
    entries, asked = snapshot.entries, list(dict.fromkeys(asked))
    room = _MAX_LOADED
    if not settings.appends:  # loaded tools are bound, beside the pinned ones and `tools_find`
        room = min(room, settings.provider.max_tools - 1 - view.pinned.sum())
    kept = asked[: max(room, 1)]
    found.named = [entries[row] for row in kept]
    found.loaded = [entries[row] for row in dict.fromkeys([*kept, *loaded])]
    found.present = [entries[row] for row in dict.fromkeys(had) if row not in kept]
    found.left_out = [entries[row] for row in dict.fromkeys(asked + namesakes) if row not in kept and row not in loaded]
    return found


def _merge_twins(odds: Vector, view: ToolView, settings: Settings) -> dict[int, list[CatalogTool]]:
    """Move the odds of near-duplicates to the best of them, and return the best of the others for each such member."""
    snapshot, merged = view.snapshot, {}
    for row in best_rows(odds, _CLUSTERS_PER_HIT * settings.search_k):
        others = [snapshot.row[tool] for tool in snapshot.entries[row].tuning.twins if snapshot.row[tool] != row]
        if odds[row] and others:
            merged[row] = [snapshot.entries[others[place]] for place in best_rows(odds[others], _TWINS_NAMED)]
            odds[row] += odds[others].sum()
            odds[others] = 0
    return merged


def _worth_loading(odds: Vector, view: ToolView, query: RankingQuery, settings: Settings, budget: float) -> list[int]:
    """Return the best row, and each further one whose share of the odds pays for its tokens."""
    form: Form = "signature" if settings.appends else "full"
    preset = settings.preset_weights
    total, round_trip = float(odds.sum()), round_trip_tokens(view, query, settings)
    rows: list[int] = []
    for row in best_rows(odds, 2 * settings.search_k):
        share = odds[row] / total
        if len(rows) == settings.search_k:
            break
        if rows and share < preset.min_share:
            break
        tokens = view.snapshot.entries[row].tokens(form, settings.provider.style)
        needed = preset.min_share + preset.share_per_round_trip * tokens / round_trip
        pays = share >= needed and tokens <= budget
        if pays or not rows:
            rows.append(row)
            budget -= tokens
    return rows
