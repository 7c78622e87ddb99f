"""The context signal: how likely each tool is to be needed before the user speaks again.

Every piece of evidence (the request, each of its clauses, the assistant's offer, a search) is turned into
chances over the tools and "none of them". The pieces are then combined as independent reasons.
"""

import re
from dataclasses import dataclass

import numpy as np

from langchain_uimcp.catalog.index import best_rows, fuse
from langchain_uimcp.catalog.vector_cache import Vector
from langchain_uimcp.catalog.words import terms
from langchain_uimcp.ranking.history import Situation
from langchain_uimcp.ranking.policy import Policy
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.ranking.tiers import Tiers
from langchain_uimcp.schema.prose import sentences


@dataclass(frozen=True)
class Weights:
    sharpness: float = 27
    floor: float = 0.35
    sharpness_words: float = 18
    floor_words: float = 0.35
    search_sharpness: float = 23
    server: float = 4
    server_tau: float = 1
    familiar: float = 1.0
    earlier: float = 0.02
    clause: float = 0.2
    whole: float = 0.38
    offer: float = 0.7
    unanswered: float = 0.1
    query: float = 0.08
    remark: float = 0.7
    result: float = 2.0
    mention: float = 0.1
    satisfied: float = 0.5
    sibling: float = 0.14
    last_sibling: float = 0.28
    sibling_sharp: float = 8
    sibling_name: float = 1
    sibling_near: float = 0.5
    sibling_ref: float = 1
    prior_offer: float = 8
    step_decay: float = 0.4
    search_prior: float = 0.5
    gain: float = 8
    search_floor: float = 0.01
    cached_floor: float = 0.03
    search_cost: float = 0.1
    found_keep: float = 0.2
    cached_find: float = 1.3
    trip_lean: float = 0.5
    trip_cached: float = 0.5
    trip_tools: float = 15
    trip_power: float = 1
    habit: float = 0.4
    habit_tool: float = 0.5
    habit_thread: float = 1.0
    searching: float = 0.5
    search_trip: float = 0.6


W = Weights()
_MAX_CLAUSES = 6
_CLAUSE_BREAK = re.compile(r"[;；，]|,? (?:and then|and|then) |, (?=\w+ \w)")
_LIKELY = 3


def recencies(tiers: Tiers, state: RankerState, tau: float) -> Vector:
    recency = np.zeros(len(tiers.archived), np.float32)
    for tool, (turn, _) in state.used.items():
        if (row := tiers.snapshot.row.get(tool)) is not None:
            recency[row] = np.exp(-max(state.turn - turn, 0) / tau)
    return recency


class Relevance:
    def __init__(self, tiers: Tiers, state: RankerState, now: Situation, policy: Policy) -> None:
        self._snapshot, self._index, self._now = tiers.snapshot, tiers.snapshot.index, now
        self._open = ~tiers.archived
        self._servers = tiers.snapshot.server_numbers
        called = (tiers.snapshot.by_local_name.get(name) for name in dict.fromkeys(now.called))
        self._called = [tiers.snapshot.row[entry.id] for entry in called if entry]
        self._fused = self._index.vectors is not None
        recency = recencies(tiers, state, policy.tau * W.server_tau)
        warmth = np.zeros(len(recency), np.float32)
        np.maximum.at(warmth, self._servers, recency)
        self._prior = W.server * warmth[self._servers] + W.familiar * recency
        self._prior += W.prior_offer * self._index.by_words(now.offer[-400:])

    def of_search(self, query: str) -> Vector:
        """Odds only: a model that searches does want one of the matches."""
        scores = self._index.scores(query)
        return self._odds(scores * (W.search_sharpness / W.sharpness), W.search_prior * self._prior)

    def context(self) -> Vector:
        context: Vector = (1 - np.exp(-W.gain * self.chance())) * self._open
        return context

    def chance(self) -> Vector:
        now, index = self._now, self._index
        results = " ".join(text[:600] for text in now.results[:3])
        prior = self._prior + W.result * index.by_words(results)
        meaning = index.by_meaning(now.request)
        evidence = [(W.whole, fuse(index.by_words(now.request), meaning))]
        evidence += [(W.clause, fuse(index.by_words(clause), meaning)) for clause in _clauses(now.request)]
        texts = [(W.remark, now.remark), (W.offer, _question(now.offer))]
        texts += [(W.query, query) for query in now.queries[:_MAX_CLAUSES]]
        texts += [
            (W.unanswered if now.unanswered and age == 1 else W.earlier / age, text)
            for age, text in enumerate(now.earlier, 1)
        ]
        evidence += [(weight, index.scores(text)) for weight, text in texts if text]
        odds = self._odds(np.stack([scores for _, scores in evidence]), prior)
        chances = odds / (1 + odds.sum(axis=1, keepdims=True))
        met = np.minimum(2 * chances[:, self._called].sum(axis=1), 1)
        chance: Vector = (np.array([weight for weight, _ in evidence], np.float32) * (1 - W.satisfied * met)) @ chances
        leads = {row: W.sibling * float(chance[row]) for row in best_rows(chance, _LIKELY)}
        for row, weight in (leads | dict.fromkeys(self._called[:1], W.last_sibling)).items():
            related = self._snapshot.related(row, W.sibling_sharp, W.sibling_name, W.sibling_near, W.sibling_ref)
            chance[related.rows] += weight * related.shares
        chance *= (W.searching if now.searching else 1) * (W.step_decay if self._called else 1)
        chance[index.mentioned(f"{now.request} {now.remark}")] += 0.5
        chance[index.mentioned(now.instructions) + index.mentioned(results)] += W.mention
        return chance

    def _odds(self, scores: Vector, prior: Vector) -> Vector:
        sharpness, floor = (W.sharpness, W.floor) if self._fused else (W.sharpness_words, W.floor_words)
        odds: Vector = np.exp(sharpness * (scores - floor) + prior) * (self._open & (scores > 0))
        return odds


def _clauses(request: str) -> list[str]:
    parts = [part.strip() for sentence in sentences(request) for part in _CLAUSE_BREAK.split(sentence)]
    parts = [part for part in parts if terms(part)]
    if len(parts) > _MAX_CLAUSES:  # neighbours are joined, so that no part of the request goes unread
        size = -(-len(parts) // _MAX_CLAUSES)
        parts = [" ".join(parts[start : start + size]) for start in range(0, len(parts), size)]
    return parts if len(parts) > 1 else []


def _question(reply: str) -> str:
    """The end of the assistant's reply, if it asks something: "yes" means whatever that was."""
    last = sentences(reply)[-2:]
    return " ".join(last) if any(sentence.endswith(("?", "？")) for sentence in last) else ""
