"""Chooses the detail that a listing left out and the conversation now calls for."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from langchain_uimcp.access.view import Mask, ToolView
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.ranking.listing import Detail
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.select import Pick, RequestBudget, Selection, round_trip_tokens, select
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.search.index import best_rows
from langchain_uimcp.search.vector_cache import Vector

_CANDIDATES = 64


def choose_detail(
    view: ToolView,
    state: RankerState,
    query: RankingQuery,
    settings: Settings,
    seen: Collection[str],
    has_line: Mask,
    is_new: Mask,
) -> Selection:
    """Pick the signatures that were asked for or are likely to be needed, then lines for tools that lack one.

    Args:
        seen: The ids of the tools whose signatures the model has.
        has_line: The tools of which a line would tell it nothing new.
        is_new: The tools that have come or changed since the listing was written.
    """
    snapshot, weights = view.snapshot, settings.weights
    if settings.policy.threshold is None:
        settings = replace(settings, threshold=settings.threshold + weights.directory_threshold - weights.threshold)
    ahead = _chance_of_round_trip(view, weights.partial_line).copy()
    ahead[[snapshot.row[tool] for tool in state.used if tool in snapshot.row]] = 0
    selection = select(view, state, query, settings, RequestBudget(seen, form="signature", ahead=ahead))
    lacks_line = view.visible & ~has_line
    lacks_line[[*selection.picks, *(snapshot.row[tool] for tool in seen)]] = False
    for row in _choose_lines(view, selection, lacks_line, is_new, query, settings):
        selection.picks[row] = Pick(snapshot.entries[row], "line", "listed")
    return selection


def says_all_of_line(detail: Detail, entry: CatalogTool, view: ToolView) -> bool:
    """Whether a listing with this detail leaves a line nothing to add. A tool that must be read needs only its name."""
    if detail == "name":
        return view.reads_first(entry)
    return detail != "count"


def _chance_of_round_trip(view: ToolView, partial_line: float) -> Vector:
    """Return for each tool the chance that a call without its signature is held, or needs a search first."""

    def chance(entry: CatalogTool) -> float:
        if view.reads_first(entry) or entry.spec.as_text:
            return 1
        if entry.line_is_partial:
            return partial_line
        return 0

    key = ("chance of round trip", view.rules.digest, partial_line)
    return view.snapshot.memoize(key, lambda: np.fromiter(map(chance, view.snapshot.entries), np.float32), shared=True)


def _choose_lines(
    view: ToolView, selection: Selection, lacks_line: Mask, is_new: Mask, query: RankingQuery, settings: Settings
) -> list[int]:
    """Return the rows whose lines to append: the likely ones, those of servers in play, and tools that are new."""
    snapshot, weights, style = view.snapshot, settings.weights, settings.provider.style
    in_play = np.zeros(len(lacks_line), np.float32)
    np.maximum.at(in_play, snapshot.server_numbers, selection.context)
    sizes = np.bincount(snapshot.server_numbers, lacks_line)[snapshot.server_numbers]
    worth = selection.context + weights.line_of_sibling * in_play[snapshot.server_numbers] / np.maximum(sizes, 1)
    price = weights.line_cost / round_trip_tokens(view, query, settings)
    likely = [
        row
        for row in best_rows(worth * lacks_line, _CANDIDATES)
        if worth[row] >= price * snapshot.entries[row].tokens("line", style)
    ]
    rows, left = [], settings.budget
    for row in dict.fromkeys([*likely, *np.flatnonzero(is_new & lacks_line).tolist()]):
        left -= snapshot.entries[row].tokens("line", style)
        if left < 0:
            break
        rows.append(row)
    return rows
