"""Chooses the tools for one model call: `(catalog, state, messages, policy) -> selection`."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from langchain_uimcp.access.view import Mask, ToolView
from langchain_uimcp.catalog.tool import CatalogTool, Form
from langchain_uimcp.ranking.exact_names import names_in
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.relevance import Relevance, recencies
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.search.index import best_rows
from langchain_uimcp.search.vector_cache import Vector

Reason = Literal[
    "always",
    "tool_choice",
    "small catalog",
    "policy is off",
    "called unread",
    "step of a macro",
    "found",
    "used",
    "likely",
    "sent earlier",
    "listed",
    "listed by name",
    "archived",
    "below threshold",
    "not worth its tokens",
    "beyond top_k",
    "over budget",
    "over the provider's tool limit",
]

_CANDIDATES = 64


@dataclass(frozen=True)
class Pick:
    """A tool to send, the form in which it is sent, and why."""

    entry: CatalogTool
    form: Form
    reason: Reason


@dataclass
class Selection:
    """Every tool's scores, by row, and what was decided from them."""

    recency: Vector
    context: Vector
    priority: Vector
    picks: dict[int, Pick] = field(default_factory=dict)
    """The tools to send. Under `cached`, these are only the ones that are new on this call."""
    refusals: dict[int, Reason] = field(default_factory=dict)
    """Why a tool that reached the threshold was left out."""

    def in_catalog_order(self) -> list[Pick]:
        return [self.picks[row] for row in sorted(self.picks)]

    def likeliest_first(self) -> list[Pick]:
        """Order the picks: what the model asked for, then the likely signatures, then lines."""

        def place(row: int) -> tuple[bool, bool, float]:
            pick = self.picks[row]
            return pick.form == "line", pick.reason == "likely", -float(self.context[row])

        return [self.picks[row] for row in sorted(self.picks, key=place)]


@dataclass(frozen=True)
class RequestBudget:
    """What the request holds before any tool is chosen."""

    shown: Collection[str] = ()
    """The ids of the tools that the model has already."""
    tokens: int = 0
    tools: int | None = None
    """How many tools count towards the provider's limit, or `None` if picks are appended and so have no limit."""
    form: Form = "full"
    forced: str | None = None
    """The id of the tool that `tool_choice` names."""
    ahead: Vector | None = None
    """For each tool, the chance that a call would cost a round trip unless it is sent ahead. By default 1."""


def score(view: ToolView, state: RankerState, query: RankingQuery, settings: Settings) -> Selection:
    """Score every tool, and pick none."""
    policy = settings.policy
    recency = recencies(view, state, settings)
    context = Relevance(view, recency, query, settings.weights).context()
    tier = np.where(view.pinned, np.float32(1), np.float32(0.5))
    priority = policy.tier_weight * tier + policy.recency_weight * recency + policy.context_weight * context
    return Selection(recency, context, priority * view.visible)


def select(
    view: ToolView, state: RankerState, query: RankingQuery, settings: Settings, budget: RequestBudget
) -> Selection:
    """Pick the tools that must be sent, then those that searches found, then the likely ones."""
    chooser = _Chooser(view, state, query, settings, budget)
    snapshot = view.snapshot
    if budget.forced:
        chooser.take(snapshot.row[budget.forced], "tool_choice")
    for tool in filter(view.allows, query.unread):
        chooser.take(snapshot.row[tool], "called unread", again=True)
    for row in view.pinned.nonzero()[0].tolist():
        chooser.take(row, "always")
    latest, unused = _recent_finds(state, settings)
    # A provider may have cleared an earlier signature from its own copy of the history, so a name gets it again.
    named = {row for text in query.latest_queries for row in names_in(text, view, settings.search_k).rows}
    for tool in latest:
        if view.allows(tool):
            chooser.take(snapshot.row[tool], "found", again=snapshot.row[tool] in named)
    if settings.mode == "paper":
        for tool in sorted(state.used, key=state.used.__getitem__, reverse=True):
            if view.allows(tool):
                chooser.take(snapshot.row[tool], "used")
    for tool in [*_planned_finds(view, state, query), *unused]:
        if view.allows(tool):
            chooser.take(snapshot.row[tool], "found", within_budget=True)
    chooser.take_likely()
    return chooser.selection


def round_trip_tokens(view: ToolView, query: RankingQuery, settings: Settings) -> float:
    """Estimate the cost of one more search, in tokens: the tools that it loads, and the history read again."""
    history_price = settings.weights.history_per_round_trip
    if settings.appends:
        history_price = settings.provider.cache_read
    if settings.has_listing:
        history_price += settings.weights.long_thread
    return settings.weights.tools_per_round_trip * view.snapshot.typical_tokens + history_price * query.history_tokens


def _recent_finds(state: RankerState, settings: Settings) -> tuple[list[str], list[str]]:
    """Return the ids that the last step loaded, and older finds that the model has not yet had a chance to use."""
    recent = {tool: stamp for tool, stamp in state.found.items() if stamp[0] >= state.turn - 1}
    last_use = max(state.used.values(), default=(0, 0))
    if settings.mode == "paper":
        unused = [tool for tool, stamp in recent.items() if stamp[0] == state.turn]
    else:
        unused = [tool for tool, stamp in recent.items() if stamp >= last_use]
    newest = max((recent[tool] for tool in unused), default=None)
    latest = [tool for tool in unused if recent[tool] == newest and recent[tool][0] == state.turn]
    return latest, sorted(set(unused).difference(latest), key=lambda tool: (recent[tool], tool), reverse=True)


def _planned_finds(view: ToolView, state: RankerState, query: RankingQuery) -> list[str]:
    """Return the best find for each of several queries made together, unless it has been used since."""
    snapshot = view.snapshot
    found = [tool for tool, (turn, _) in state.found.items() if turn == state.turn and tool in snapshot.row]
    rows, planned = [snapshot.row[tool] for tool in found], []
    for text in query.planned_queries if rows else ():
        named = [row for row in snapshot.index.named(text) if row in rows]
        best = named[:1] or [rows[place] for place in best_rows(snapshot.index.scores(text)[rows], 1)]
        planned += [snapshot.entries[row].id for row in best]
    return [tool for tool in planned if state.used.get(tool, (0, 0)) < state.found[tool]]


class _Chooser:
    """Fills a `Selection`, keeping count of the tokens and tools that it takes."""

    def __init__(
        self, view: ToolView, state: RankerState, query: RankingQuery, settings: Settings, budget: RequestBudget
    ) -> None:
        self.selection = score(view, state, query, settings)
        self._view, self._state, self._query, self._settings, self._budget = view, state, query, settings, budget
        self._token_price = settings.token_cost / round_trip_tokens(view, query, settings)
        self._style = settings.provider.style
        self._tokens, self._tools = budget.tokens, budget.tools or 0

    def take(self, row: int, reason: Reason, *, within_budget: bool = False, again: bool = False) -> None:
        """Pick one tool, or record why it was refused. With `again`, it is sent even if the model has it."""
        entry = self._view.snapshot.entries[row]
        if row in self.selection.picks:
            return
        if entry.id in self._budget.shown and not again:
            return
        form = self._form(entry, reason)
        tokens = entry.tokens(form, self._style)
        bound = self._budget.tools is not None and not entry.spec.as_text
        if within_budget and self._tokens + tokens > self._settings.budget:
            self.selection.refusals[row] = "over budget"
        elif bound and self._tools >= self._settings.provider.max_tools:
            self.selection.refusals[row] = "over the provider's tool limit"
        else:
            self.selection.picks[row] = Pick(entry, form, reason)
            self._tokens += tokens
            if bound:
                self._tools += 1
            for step in self._view.steps_to_read(entry):  # or the macro would be held for them
                self.take(self._view.snapshot.row[step.id], "step of a macro")

    def take_likely(self) -> None:
        """Take the tools that are worth their tokens, those with the most priority per token first."""
        settings, entries, used = self._settings, self._view.snapshot.entries, self._state.used
        if math.isinf(settings.threshold):
            return
        margins = (self.selection.priority - np.float32(settings.threshold - 1e-6)) * self._view.visible
        if self._budget.ahead is not None:
            margins *= self._budget.ahead
        worth: dict[int, float] = {}
        new = 0
        for row in best_rows(margins, _CANDIDATES + settings.top_k + len(used) + len(self._budget.shown)):
            entry = entries[row]
            if row in self.selection.picks or entry.id in self._budget.shown:
                continue
            if entry.id not in used and new == settings.top_k:
                continue
            margin = float(margins[row]) - self._recency_discount(row)
            # What a server's tools share is appended once, whichever of them comes first.
            tokens = entry.tokens(self._form(entry, "likely"), self._style, advice=not settings.has_listing)
            if margin < self._token_price * tokens:
                self.selection.refusals[row] = "not worth its tokens"
                continue
            worth[row] = margin
            if self._token_price:
                worth[row] /= tokens
            if entry.id not in used:
                new += 1
        for row in sorted(worth, key=worth.__getitem__, reverse=True):
            self.take(row, "used" if entries[row].id in used else "likely", within_budget=True)

    def _recency_discount(self, row: int) -> float:
        """Return the priority that a tool loses after a turn without it: most are used once, so only repeats last."""
        state, tool = self._state, self._view.snapshot.entries[row].id
        if not self._token_price or tool not in state.used or state.used[tool][0] >= state.turn - 1:
            return 0.0
        weights = self._settings.weights
        kept = (
            weights.reuse
            + weights.reuse_per_repeat * state.repeats.get(tool, 0)
            + weights.reuse_in_thread * len(state.repeats) / len(state.used)
        )
        return self._settings.policy.recency_weight * float(self.selection.recency[row]) * max(1 - kept, 0)

    def _form(self, entry: CatalogTool, reason: Reason) -> Form:
        """Choose a tool's form. One that only reads is a skeleton while the model can see its own successful call."""
        used = self._state.used.get(entry.id)
        if self._settings.mode != "lean" or used is None or self._view.reads_first(entry):
            return self._budget.form
        if reason in ("always", "tool_choice", "called unread"):
            return self._budget.form
        call_in_history = self._state.position - used[1] < self._query.message_count
        asked_again = reason == "found" and self._state.found[entry.id] >= used
        if call_in_history and not asked_again:
            return "skeleton"
        return "full"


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
    ahead = _chance_of_round_trip(view, weights.partial_line).copy()
    ahead[[snapshot.row[tool] for tool in state.used if tool in snapshot.row]] = 0
    selection = select(view, state, query, settings, RequestBudget(seen, form="signature", ahead=ahead))
    lacks_line = view.visible & ~has_line
    lacks_line[[*selection.picks, *(snapshot.row[tool] for tool in seen)]] = False
    for row in _choose_lines(view, selection, lacks_line, is_new, query, settings):
        selection.picks[row] = Pick(snapshot.entries[row], "line", "listed")
    return selection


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
    if not lacks_line.any():
        return []
    snapshot, weights, style = view.snapshot, settings.weights, settings.provider.style
    in_play = snapshot.best_of_server(selection.context)
    sizes = np.bincount(snapshot.server_numbers, lacks_line)[snapshot.server_numbers]
    worth = selection.context + weights.line_of_sibling * in_play / np.maximum(sizes, 1)
    price = weights.line_cost / round_trip_tokens(view, query, settings)
    likely = [
        row
        for row in best_rows(worth * lacks_line, _CANDIDATES)
        if worth[row] >= price * snapshot.entries[row].tokens("line", style)
    ]
    rows, left = [], settings.budget
    for row in dict.fromkeys([*likely, *(is_new & lacks_line).nonzero()[0].tolist()]):
        left -= snapshot.entries[row].tokens("line", style)
        if left < 0:
            break
        rows.append(row)
    return rows
