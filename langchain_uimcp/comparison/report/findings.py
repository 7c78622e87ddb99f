"""A comparison's figures, and what to conclude from them."""

import math
from dataclasses import dataclass, field

from langchain_uimcp._fork import cached_property
from langchain_uimcp.comparison.replay.billing import Prices
from langchain_uimcp.comparison.replay.results import Outcome, Side, figures
from langchain_uimcp.comparison.replay.tuning import CostlyTool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

CONVERSATIONS_A_MONTH = 10_000
ROUND_TRIP_SECONDS = 2.0
WORTHWHILE = 0.1  # the share of the bill that has to be saved to make up for added round trips
_REACH_TOLERANCE = 0.02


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
    """How the figures were made: `replay`, `live` or `traces`."""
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

    @cached_property
    def figures(self) -> dict[str, Json]:
        """The figures of each strategy that could be played, by its name."""
        return {each.name: figures(each.conversations, self.prices) for each in self.outcomes if not each.error}

    def __getitem__(self, strategy: str) -> Json:
        return self.figures[strategy]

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
        """Whether a strategy's figures show as many tool calls reached as the baseline's."""
        tolerance = _REACH_TOLERANCE if self.kind == "live" else 0
        return not self.baseline or bool(row["reach"] >= self.baseline["reach"] - tolerance)

    def added_round_trips(self, outcome: Outcome) -> float:
        """Return how many more a conversation takes than under the first strategy."""
        if self.kind == "replay" and self.baseline:  # a search can also split a reply's parallel calls
            return max(len(outcome.steps) - len(self.outcomes[0].steps), 0) / len(outcome.conversations)
        own, first = (
            sum(step.searched for step in each.steps) / (len(each.conversations) or 1)
            for each in (outcome, self.outcomes[0])
        )
        return max(own - first, 0)


def bill(row: Json, cached: bool) -> float:
    """Return the dollars for one conversation."""
    return float(row["cached_usd" if cached else "uncached_usd"])
