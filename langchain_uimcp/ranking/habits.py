"""What a user's past turns say about the next call: how they start, what follows what, and what words lead to."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langchain_uimcp.ranking.weights import WEIGHTS, HabitWeights
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.index import best_rows
from langchain_uimcp.search.words import terms

_TOP_IN_SUMMARY = 5


@dataclass(frozen=True)
class PastTurn:
    """One turn of an earlier conversation, as warming stores it."""

    words: list[str]
    """Stems from the request, in alphabetical order."""
    tools: list[str]
    """Ids of the tools that worked, in order."""
    previous: str = ""
    """The tool used last before this turn; empty at the start of a thread."""
    project: str = ""
    thread: str = ""

    def __post_init__(self) -> None:
        lists = isinstance(self.words, list) and isinstance(self.tools, list)
        if not lists or not all(isinstance(text, str) for text in (*self.words, *self.tools, self.previous)):
            raise TypeError("words and tools must be lists of text")


class Habits:
    """Counts from one user's past turns, from which the next tool is predicted."""

    def __init__(self, turns: Sequence[PastTurn], project: str = "", weights: HabitWeights = WEIGHTS.habits) -> None:
        self._turns, self.weights = turns, weights
        self._turn_weights = [
            1.0 if not project or turn.project == project else weights.other_project for turn in turns
        ]
        # How often one tool followed another within a turn, and opened the next turn after it.
        # "" stands for the end of a turn, or the start of a thread.
        self._follows: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._opens: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._turns_with_word: dict[str, list[int]] = defaultdict(list)
        self.uses: dict[str, float] = defaultdict(float)
        """The number of turns that used each tool."""
        for number, (turn, weight) in enumerate(zip(turns, self._turn_weights, strict=True)):
            tools = list(dict.fromkeys(turn.tools))
            self._opens[turn.previous][next(iter(tools), "")] += weight
            for tool, following in zip(tools, [*tools[1:], ""], strict=False):
                self._follows[tool][following] += weight
                self.uses[tool] += weight
            for word in turn.words:
                self._turns_with_word[word].append(number)
        self._rarity = {word: math.log(1 + len(turns) / len(rows)) for word, rows in self._turns_with_word.items()}
        self._lengths = np.array([math.hypot(*map(self._rarity.__getitem__, turn.words)) or 1 for turn in turns])

    @property
    def trust(self) -> float:
        """The share of the guess from text alone that gives way to habit."""
        return self.weights.trust * len(self._turns) / (len(self._turns) + self.weights.trust_doubt)

    def next_tools(self, request: str, called: Sequence[str], previous: str) -> dict[str, float]:
        """Return each id's chance. `called` is this turn's tools, latest first, and `previous` the one before them."""
        chances: dict[str, float] = defaultdict(float)
        weights = self.weights
        if called:
            counts, weight, doubt = self._follows.get(called[0], {}), weights.next_in_turn, weights.next_in_turn_doubt
        else:
            counts, weight, doubt = self._opens.get(previous, {}), weights.first_in_turn, weights.first_in_turn_doubt
        for tool, count in counts.items():
            chances[tool] += weight * count / (sum(counts.values()) + doubt)
        for turn, share in self._similar_turns(request):
            uncalled = [tool for tool in dict.fromkeys(turn.tools) if tool not in called]
            for tool in uncalled[:1]:
                chances[tool] += weights.similar_request * share
            for tool in uncalled[1:]:
                chances[tool] += weights.similar_request * share * weights.later_tool
        for tool, count in self.uses.items():
            chances[tool] += weights.frequent * count / (len(self._turns) + weights.frequent_doubt)
        return chances

    def used_for(self, text: str) -> dict[str, float]:
        """Return, for each tool, the share of similar past requests that used it."""
        shares: dict[str, float] = defaultdict(float)
        for turn, share in self._similar_turns(text):
            for tool in set(turn.tools):
                shares[tool] += share
        return shares

    def summary(self) -> Json:
        words: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for turn in self._turns:
            for tool in set(turn.tools):
                for word in turn.words:
                    words[tool][word] += self._rarity[word]
        return {
            "turns": len(self._turns),
            "starts_with": _top(self._opens.get("", {})),
            "follows": {tool: top for tool, counts in self._follows.items() if (top := _top(counts))},
            "words": {tool: _top(scores) for tool, scores in sorted(words.items())},
        }

    def _similar_turns(self, text: str) -> list[tuple[PastTurn, float]]:
        """Return the past turns with the most similar words, each with a share. The shares add up to less than 1."""
        words = sorted(set(terms(text)))
        overlap = np.zeros(len(self._turns))
        for word in words:
            overlap[self._turns_with_word.get(word, [])] += self._rarity.get(word, 0) ** 2
        unseen = math.log(1 + len(self._turns))
        length = math.hypot(*(self._rarity.get(word, unseen) for word in words)) or 1
        cosines = overlap / (self._lengths * length)
        similarity = (cosines**self.weights.similarity_power * self._turn_weights).astype(np.float32)
        rows = best_rows(similarity, self.weights.similar_turns)
        total = float(similarity[rows].sum()) + self.weights.similar_request_doubt
        return [(self._turns[row], float(similarity[row]) / total) for row in rows]


def _top(counts: dict[str, float]) -> list[str]:
    return [name for name, _ in Counter(counts).most_common() if name][:_TOP_IN_SUMMARY]
