"""Which tools cost round trips, and which of them to try in `always=`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from langchain_uimcp.comparison.replay.results import ModelCall, Outcome
from langchain_uimcp.providers.prices import Prices

_MAX_LISTED, _MAX_PINNED = 5, 8


@dataclass(frozen=True)
class CostlyTool:
    """A tool that was missing when the model needed it, and what reaching it cost."""

    name: str
    searches: int
    """The round trips spent on reaching it, held-back calls included."""
    held_back: int
    invalid_calls: int
    """The recorded calls that broke its schema."""


def costly_tools(outcome: Outcome | None, invalid: Mapping[str, int]) -> list[CostlyTool]:
    """Return the tools that took the most searches, and then those most often called wrongly."""
    outcome = outcome or Outcome("")
    searches = Counter(tool for tool, _ in _searches(outcome))
    held = Counter(tool for step in outcome.steps for tool in step.held_back)
    names = [name for counts in (searches, Counter(invalid) + held) for name, _ in counts.most_common(_MAX_LISTED)]
    return [CostlyTool(name, searches[name], held[name], invalid.get(name, 0)) for name in dict.fromkeys(names)]


def worth_pinning(outcome: Outcome, schema_tokens: Callable[[str], int], prices: Prices, *, cached: bool) -> list[str]:
    """Return the tools whose searches cost more than their schemas would on every call. It is only an estimate."""
    spent: dict[str, float] = {}
    for tool, step in _searches(outcome):
        spent[tool] = spent.get(tool, 0) + step.cost(prices, cached=cached)
    calls = len(outcome.steps)
    per_token = prices.bill(calls, 0, 0, 0)
    if cached:  # a bound schema is written to the cache once, and read on every other call
        per_token = prices.bill(0, calls - 1, 1, 0)
    gains = {tool: cost - per_token * schema_tokens(tool) for tool, cost in spent.items()}
    return sorted((tool for tool in gains if gains[tool] > 0), key=lambda tool: -gains[tool])[:_MAX_PINNED]


def _searches(outcome: Outcome) -> Iterator[tuple[str, ModelCall]]:
    """Yield each extra round trip with the tool that it led to: the one held back, or the next called in that turn."""
    for played in outcome.conversations:
        waiting: list[ModelCall] = []
        for step in played.steps:
            if tools := step.held_back or step.called:
                yield from ((tools[0], search) for search in waiting if search.turn == step.turn)
                waiting = []
            if step.held_back:
                yield step.held_back[0], step
            elif step.searched:
                waiting.append(step)
