"""The context signal: how likely each tool is to be the next one called.

Each text (the request, its clauses, the assistant's question, a search) gives chances over the tools and "none of
them". The chances are added up with a weight for each kind of text, and a share goes to each tool's siblings.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.ranking.weights import Weights
from langchain_uimcp.schema.prose import sentences
from langchain_uimcp.schema.walk import descendants
from langchain_uimcp.search.index import best_rows
from langchain_uimcp.search.vector_cache import Vector
from langchain_uimcp.search.words import terms

_MAX_TEXTS = 6  # of each kind
_EXCERPT_CHARS = 600  # read of a reply or a result
_ERROR = re.compile(r"\W*(?:error|failed)\b", re.IGNORECASE)  # many tools report one in an ordinary result
_CLAUSE_BREAK = re.compile(r"[;；，]|,? (?:and then|and|then) |, (?=\w+ \w)")


def recencies(view: ToolView, state: RankerState, settings: Settings) -> Vector:
    """Return each tool's recency: 1 if this turn used it, less with every turn since, and 0 if none did."""
    recency = np.zeros(len(view.visible), np.float32)
    for tool, (turn, _) in state.used.items():
        if (row := view.snapshot.row.get(tool)) is not None:
            tau = settings.policy.tau
            if view.snapshot.entries[row].tuning.level == 0:
                tau *= settings.weights.primitive_tau
            recency[row] = math.exp(-max(state.turn - turn, 0) / tau)
    return recency


class Relevance:
    """Scores the tools of a view at one point of a conversation."""

    def __init__(self, view: ToolView, recency: Vector, query: RankingQuery, weights: Weights) -> None:
        snapshot = view.snapshot
        self._snapshot, self._visible, self._query, self._weights = snapshot, view.visible, query, weights
        self._index = snapshot.index_with(weights.search)
        called = (snapshot.by_stored_name.get(name) for name in dict.fromkeys(query.called))
        self._called = [snapshot.row[entry.id] for entry in called if entry]
        self._prior: Vector = weights.recent_server * snapshot.best_of_server(recency)
        self._prior += weights.reply_words * self._index.by_words(query.previous_reply[-_EXCERPT_CHARS:])
        self._prior += _tuning_prior(snapshot, weights)
        if habits := query.habits:
            self._prior += habits.weights.past_use * np.log1p(self._by_row(habits.uses))

    def search_odds(self, text: str) -> Vector:
        """Return the odds that each tool is the one that the model means by searching for `text`."""
        weights = self._weights
        odds = self._odds(weights.search_slope * self._index.scores(text), weights.search_prior * self._prior)
        if habits := self._query.habits:
            odds += habits.weights.in_search * (odds.sum() or 1) * self._by_row(habits.used_for(text)) * self._visible
        return odds

    def context(self) -> Vector:
        """Return each tool's relevance to the conversation, from 0 to 1."""
        query, index, weights = self._query, self._index, self._weights
        results = " ".join(text[:_EXCERPT_CHARS] for text in query.results[:_MAX_TEXTS])
        chance = self._chance_from_texts(self._prior + weights.result_words * index.by_words(results))
        self._share_with_siblings(chance)
        if self._called:
            chance *= weights.after_call
        if query.habits:
            called = [self._snapshot.entries[row].id for row in self._called]
            chance *= 1 - query.habits.trust
            chance += self._by_row(query.habits.next_tools(query.request, called, query.previous_tool))
        for error in _errors(query):
            odds = self._odds(index.scores(error), self._prior)
            odds[self._called[:1]] = 0
            chance += weights.error * odds / (1 + odds.sum())
            chance[index.mentioned(error)] += weights.named_in_message
        if query.searching:
            chance *= weights.after_search
        if named := index.mentioned(query.request) + index.mentioned(query.remark):
            chance[named] += weights.named_in_message
        if named := index.mentioned(query.system_prompt) + index.mentioned(results):
            chance[named] += weights.named_elsewhere
        context: Vector = (1 - np.exp(-weights.gain * chance)) * self._visible
        return context

    def _chance_from_texts(self, prior: Vector) -> Vector:
        text_weights, scores = zip(*self._scored_texts(), strict=True)
        odds = self._odds(np.array(scores), prior)
        chances = odds / (1 + odds.sum(axis=1, keepdims=True))
        unfulfilled = 1 - np.minimum(chances[:, self._called].sum(axis=1), self._weights.max_fulfilled)
        chance: Vector = (np.array(text_weights, np.float32) * unfulfilled) @ chances
        return chance

    def _scored_texts(self) -> list[tuple[float, Vector]]:
        """Return the weight of each text that may ask for a tool, and every tool's search score for it."""
        query, index, weights = self._query, self._index, self._weights
        texts = [(weights.clause, clause) for clause in _clauses(query.request)]
        texts.append((weights.question, _question(query.previous_reply)))
        texts += [(weights.search_query, text) for text in query.queries[:_MAX_TEXTS]]
        texts += [(weights.earlier_request / age, text) for age, text in enumerate(query.earlier_requests, 1)]
        return [
            (weights.request, index.scores(query.request)),
            *((weight, index.scores(text)) for weight, text in texts if text),
        ]

    def _share_with_siblings(self, chance: Vector) -> None:
        """Add, in place, some chance for the other tools on the servers of likely tools and of the one just called."""
        weights = self._weights
        likely = best_rows(chance, weights.likely_tools)
        amounts = {row: weights.sibling_of_likely * float(chance[row]) for row in likely}
        if self._called:
            amounts[self._called[0]] = weights.sibling_of_called
        key = (Siblings, weights.search, weights.sibling_similarity, weights.sibling_adjacent, weights.sibling_named)
        known: dict[int, Siblings] = self._snapshot.memoize((*key, self._index.vectors is None), dict)
        for row, amount in amounts.items():
            if row not in known:
                known[row] = _siblings_of(row, self._snapshot, weights)
            chance[known[row].rows] += amount * known[row].shares

    def _by_row(self, values: Mapping[str, float]) -> Vector:
        vector = np.zeros(len(self._visible), np.float32)
        for tool, value in values.items():
            if tool in self._snapshot.row:
                vector[self._snapshot.row[tool]] = value
        return vector

    def _odds(self, scores: Vector, prior: Vector) -> Vector:
        curve = self._weights.fused_curve if self._index.uses_meaning else self._weights.lexical_curve
        log_odds = curve.slope * (scores - curve.midpoint) + prior
        odds: Vector = np.exp(log_odds) * (self._visible & (scores > 0))
        return odds


def _tuning_prior(snapshot: Snapshot, weights: Weights) -> Vector:
    """Return the log odds that each tool has from the optimizer's findings."""

    def compute() -> Vector:
        prior = np.zeros(len(snapshot.entries))
        prior[[entry.tuning.level == 2 for entry in snapshot.entries]] += weights.orchestrator
        prior[[entry.tuning.demoted for entry in snapshot.entries]] -= weights.demoted
        return prior.astype(np.float32)

    return snapshot.memoize(("tuning_prior", weights.orchestrator, weights.demoted), compute)


def _errors(query: RankingQuery) -> list[str]:
    """Return the start of each of the latest results that reports an error."""
    has_failed = bool(query.called) and query.called[0] not in query.succeeded
    return [text[:_EXCERPT_CHARS] for text in query.results[:_MAX_TEXTS] if has_failed or _ERROR.match(text)]


@lru_cache(64)  # each step of a turn asks again
def _clauses(request: str) -> Sequence[str]:
    """Return the clauses of a request that has several, since each may ask for a different tool."""
    parts = [part.strip() for sentence in sentences(request) for part in _CLAUSE_BREAK.split(sentence)]
    parts = [part for part in parts if terms(part)]
    if len(parts) > _MAX_TEXTS:  # neighbours are joined, so that no part of the request goes unread
        size = math.ceil(len(parts) / _MAX_TEXTS)
        parts = [" ".join(parts[start : start + size]) for start in range(0, len(parts), size)]
    if len(parts) < 2:
        return []
    return parts


def _question(reply: str) -> str:
    """Return the end of the assistant's reply if it asks something, since "yes" means whatever that was."""
    last = sentences(reply[-_EXCERPT_CHARS:])[-2:]
    if any(sentence.endswith(("?", "？")) for sentence in last):
        return " ".join(last)
    return ""


@dataclass(frozen=True)
class Siblings:
    """The other tools of a server, with a guess at which are used along with a given one."""

    rows: NDArray[np.intp]
    shares: Vector
    """Each row's share of the chance that a sibling comes next. They add up to 1."""


def _siblings_of(row: int, snapshot: Snapshot, weights: Weights) -> Siblings:
    """Favour the tools that are similar to this one, that the server lists next to it, or that its text names."""
    index, entry = snapshot.index_with(weights.search), snapshot.entries[row]
    rows = np.flatnonzero(snapshot.server_numbers == snapshot.server_numbers[row])
    rows = rows[rows != row]
    if (vectors := index.vectors) is None:
        similarity = index.by_words(entry.spec.name)[rows]
    else:
        similarity = np.einsum("ij,j", vectors[rows], vectors[row])
    descriptions = (node.get("description", "") for node in descendants(entry.spec.schema))
    named = np.isin(rows, index.mentioned(" ".join([entry.description, *descriptions])))
    adjacent = weights.sibling_adjacent / np.abs(rows - row)
    odds = np.exp(weights.sibling_similarity * similarity + adjacent + weights.sibling_named * named)
    return Siblings(rows, (odds / odds.sum()).astype(np.float32))
