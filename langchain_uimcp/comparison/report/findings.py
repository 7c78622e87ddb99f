"""A comparison's figures, and what to conclude from them."""

import math
from dataclasses import dataclass, field

from langchain_uimcp._fork import cached_property
from langchain_uimcp.comparison.replay.costly_tools import CostlyTool
from langchain_uimcp.comparison.replay.prompt_cache import USUAL_LIFETIME
from langchain_uimcp.comparison.replay.results import Outcome, Side, figures
from langchain_uimcp.comparison.replay.strategies import NAIVE, OFF
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.schema.walk import Json

CONVERSATIONS_A_MONTH = 10_000
ROUND_TRIP_SECONDS = 2.0
WORTHWHILE = 0.1  # the share of the bill that has to be saved to make up for added round trips


@dataclass(frozen=True)
class Assumptions:
    """What the conversations cannot tell us."""

    conversations_a_month: float = CONVERSATIONS_A_MONTH
    round_trip_seconds: float = ROUND_TRIP_SECONDS
    provider_caches: bool | None = None
    """`None` if no provider was named. The answer then assumes a cache, and also says what to do without one."""
    input_price_given: bool = False

    def __post_init__(self) -> None:
        for name in ("conversations_a_month", "round_trip_seconds"):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ConfigError(f"{name} must be a number that is not negative, so it cannot be {value!r}.")


@dataclass(frozen=True)
class Pinning:
    """A replay of our best strategy with more tools in `always=`."""

    tools: list[str]
    outcome: Outcome


@dataclass(repr=False)
class Findings:
    """The content of a `Report`, which the text, the HTML page and the JSON are drawn from."""

    outcomes: list[Outcome]
    prices: Prices
    tokenizer: str
    kind: str
    """How the figures were made: `replay` or `live`."""
    tools: int
    unknown_tools: dict[str, int] = field(default_factory=dict)
    invalid_calls: dict[str, int] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """What was uploaded to LangSmith, if that was asked for."""
    assumptions: Assumptions = field(default_factory=Assumptions)
    forbidden_calls: dict[str, int] = field(default_factory=dict)
    """The recorded calls to tools outside `allow`."""
    unread: dict[str, int] = field(default_factory=dict)
    """The pieces of the log that were not understood, by kind."""
    allowed_tools: int | None = None
    calls_without_queries: int = 0
    costly_tools: list[CostlyTool] = field(default_factory=list)
    pinning: Pinning | None = None
    cache_lifetime: float = USUAL_LIFETIME
    """The seconds for which the replay's cache keeps an unused prefix."""
    timed_conversations: int = 0
    """How many conversations have times, and so a cache that expires."""

    @cached_property
    def figures(self) -> dict[str, Json]:
        """The figures of each strategy that could be played, by its name."""
        return {each.name: figures(each.conversations, self.prices) for each in self.outcomes if not each.error}

    def __getitem__(self, strategy: str) -> Json:
        if strategy == OFF and OFF not in self.figures:
            return self.figures[NAIVE]
        return self.figures[strategy]

    @cached_property
    def bills_after_pauses(self) -> dict[str, float]:
        """Each strategy's dollars for a conversation if every turn found the cache empty. A log with times has none."""
        if self.kind != "replay" or not self.assumes_cache or self.timed_conversations == self.conversations:
            return {}
        return {
            each.name: round(sum(step.cost_after_pause(self.prices) for step in each.steps) / self.conversations, 6)
            for each in self.outcomes
            if not each.error
        }

    @property
    def conversations(self) -> int:
        """How many conversations were played."""
        return max(len(each.conversations) for each in self.outcomes)

    @property
    def calls_left_out(self) -> int:
        """How many recorded calls no strategy was asked to make."""
        return sum(sum(each.values()) for each in (self.unknown_tools, self.forbidden_calls, self.invalid_calls))

    @property
    def assumes_cache(self) -> bool:
        """Whether the answer counts on a prompt cache."""
        return self.assumptions.provider_caches is not False

    @property
    def tool_calls(self) -> int:
        """How many tool calls the conversations have."""
        return max((row["tool_calls"] for row in self.figures.values()), default=0)

    @property
    def baseline(self) -> Json | None:
        """The figures that savings are taken from, unless that strategy could not be played."""
        return self.figures.get(self.outcomes[0].name)

    def outcome(self, name: str) -> Outcome:
        """Return how one strategy played each conversation, or why it could not."""
        return next(each for each in self.outcomes if each.name == name)

    def best(self, *, cached: bool) -> str | None:
        """Return the cheapest strategy that reaches as many tools as the first and saves enough, or else the first.

        Conversations with no tool calls favour whatever hides the most, so they give `None`.
        """
        reaching = [name for name, row in self.figures.items() if self.reaches_enough(row)]
        if not reaching or not self.tool_calls:
            return None
        cheapest = min(reaching, key=lambda name: bill(self[name], cached))
        if self.baseline and bill(self[cheapest], cached) >= (1 - WORTHWHILE) * bill(self.baseline, cached):
            return self.outcomes[0].name
        return cheapest

    def best_of(self, side: Side) -> Outcome | None:
        """Return the side's cheapest strategy, preferring those that reach as many tools as the first."""
        rows = [(each, self[each.name]) for each in self.outcomes if each.side == side and not each.error]
        rows.sort(key=lambda pair: (not self.reaches_enough(pair[1]), bill(pair[1], self.assumes_cache)))
        return rows[0][0] if rows else None

    def reaches_enough(self, row: Json) -> bool:
        """Return whether a strategy fails and misses no more tool calls than the baseline.

        If that could not be played, a script would have made every call, and a live model is held to its best run.
        """
        if self.baseline:
            return bool(row["failed"] <= self.baseline["failed"] and row["missed"] <= self.baseline["missed"])
        if self.kind == "replay":
            return not (row["failed"] or row["missed"])
        return bool(row["failed"] <= min(each["failed"] for each in self.figures.values()))

    def added_round_trips(self, outcome: Outcome) -> float:
        """Return how many more round trips a conversation takes than under the first strategy."""
        if self.kind == "replay" and self.baseline:  # a search can also split a reply's parallel calls
            return max(len(outcome.steps) - len(self.outcomes[0].steps), 0) / len(outcome.conversations)
        return max(_searches_per_conversation(outcome) - _searches_per_conversation(self.outcomes[0]), 0)


def _searches_per_conversation(outcome: Outcome) -> float:
    return sum(step.searched for step in outcome.steps) / (len(outcome.conversations) or 1)


def bill(row: Json, cached: bool) -> float:
    """Return the dollars for one conversation."""
    return float(row["cached_usd" if cached else "uncached_usd"])
