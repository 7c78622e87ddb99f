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
    sharpness: float = 25
    floor: float = 0.25
    sharpness_words: float = 18
    floor_words: float = 0.25
    search_sharpness: float = 25
    server: float = 1.5
    server_tau: float = 0.5
    familiar: float = 1.0
    earlier: float = 3.0
    topic: float = 1.0
    clause: float = 0.8
    clause_dense: float = 0
    whole: float = 1.0
    offer: float = 0.4
    unanswered: float = 0.4
    query: float = 0.5
    remark: float = 0.8
    result: float = 2.0
    mention: float = 0.3
    satisfied: float = 0.7
    sibling: float = 0.2
    sibling_sharp: float = 8
    supplier: float = 0.2
    referred: float = 0.3
    gain: float = 4
    search_floor: float = 0.03
    search_cost: float = 0.1
    search_prior: float = 1.0
    search_request: float = 2.0
    found_keep: float = 0.1
    cached_find: float = 1.0
    trip_lean: float = 0.3
    trip_cached: float = 0.3
    trip_tools: float = 10
    trip_power: float = 0.8
    habit: float = 0.4
    habit_tool: float = 0.5
    habit_thread: float = 1.0
    searching: float = 0.6
    order: float = 0.85
    cached_floor: float = 0.03
    power: float = 1.0
    prior_offer: float = 2.0
    step_decay: float = 0.8
    cached_gain: float = 1.0
    search_trip: float = 0.5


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
        for age, text in enumerate(now.earlier, 1):
            self._prior += W.earlier / age * self._index.scores(text)

    def of_search(self, query: str) -> Vector:
        """Chances that add up to 1, or all zero: a model that searches does want one of the matches."""
        scores = self._index.scores(query)
        prior = W.search_prior * self._prior + W.search_request * self._index.scores(self._now.request)
        odds = self._odds(scores * (W.search_sharpness / W.sharpness), prior)
        chances: Vector = odds / max(odds.sum(), 1e-30)
        return chances

    def context(self) -> Vector:
        """From 0 to 1, on a scale where about one chance in four weighs as much as a recent use."""
        now, index = self._now, self._index
        prior = self._prior
        for text in now.results[:2]:
            prior = prior + W.result * index.by_words(text[:600])
        meaning = index.by_meaning(now.request)
        whole = self._chances(fuse(index.by_words(now.request), meaning), prior)
        prior = prior + W.topic * np.bincount(self._servers, whole)[self._servers].astype(np.float32)
        reasons = [W.whole * self._unmet(whole)]
        for number, clause in enumerate(_clauses(now.request)):
            scores = index.scores(clause) if W.clause_dense > .5 else fuse(index.by_words(clause), meaning)
            reasons.append(W.clause * W.order ** max(0, number - len(self._called)) * self._unmet(self._chances(scores, prior)))
        texts = [(W.remark, now.remark), *((W.query, query) for query in now.queries[:_MAX_CLAUSES])]
        if offer := _question(now.offer):
            texts.append((W.offer, offer))
        if now.unanswered:
            texts.append((W.unanswered, now.earlier[0]))
        reasons += [weight * self._unmet(self._chances(index.scores(t), prior)) for weight, t in texts if t]
        chance = 1 - np.prod([1 - np.minimum(reason, 1) for reason in reasons], axis=0)
        chance = chance + self._companions(chance)
        if now.searching:
            chance *= W.searching
        if self._called:
            chance *= W.step_decay
        chance[index.mentioned(f"{now.request} {now.remark}")] += 1
        chance[index.mentioned(" ".join([now.instructions, *now.results[:2]]))] += W.mention
        context: Vector = (1 - np.exp(-W.gain * chance**W.power)) * self._open
        return context

    def _odds(self, scores: Vector, prior: Vector) -> Vector:
        sharpness, floor = (W.sharpness, W.floor) if self._fused else (W.sharpness_words, W.floor_words)
        odds: Vector = np.exp(sharpness * (scores - floor) + prior) * (self._open & (scores > 0))
        return odds

    def _chances(self, scores: Vector, prior: Vector) -> Vector:
        odds = self._odds(scores, prior)
        chances: Vector = odds / (1 + odds.sum())
        return chances

    def _unmet(self, chances: Vector) -> Vector:
        """Once a tool that fits a wish has been called, its rivals for that wish matter less."""
        met = min(1.0, 2 * float(chances[self._called].sum()))
        return chances * (1 - W.satisfied * met)

    def _companions(self, chance: Vector) -> Vector:
        """Tools that go with the likeliest ones and with the one just called."""
        extra = np.zeros_like(chance)
        leads = {row: float(chance[row]) for row in best_rows(chance, _LIKELY)}
        for row, weight in (leads | dict.fromkeys(self._called[:1], 1.0)).items():
            related = self._snapshot.related(row, W.sibling_sharp)
            extra[related.rows] += weight * W.sibling * related.similar
            extra[related.rows] += weight * W.referred * related.referred
            if row not in self._called:
                extra[related.rows] += weight * W.supplier * related.supplies
        return extra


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
