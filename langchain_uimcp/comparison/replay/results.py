"""What a comparison measured."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.schema.walk import Json

Side = Literal["today", "ours", "langchain"]


@dataclass
class ModelCall:
    """One model call. Tools are given by name."""

    turn: int
    schema_tokens: int
    overhead: int
    """Every token of the request that is not the conversation itself."""
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    shown: list[str]
    output_tokens: int = 0
    searched: bool = False
    """Whether the reply searched, was held or had a call refused, each of which takes a round trip."""
    called: list[str] = field(default_factory=list)
    found: list[str] = field(default_factory=list)
    """Tools that this request has thanks to the search just before it."""
    held_back: list[str] = field(default_factory=list)
    """Tools whose calls did not run, because the reply was held or they were answered with the signature."""
    listed: int = 0
    """How many tools a listing names."""
    cache_read_after_pause: int = 0
    """The tokens that would be read if the cache had expired before this turn."""

    def cost(self, prices: Prices, *, cached: bool) -> float:
        """Return the bill for this model call, with or without a prompt cache."""
        read, written = (self.cache_read_tokens, self.cache_write_tokens) if cached else (0, 0)
        return prices.bill(self.input_tokens - read - written, read, written, self.output_tokens)

    def cost_after_pause(self, prices: Prices) -> float:
        """Return the bill for this model call if the cache had expired before its turn."""
        cacheable, read = self.cache_read_tokens + self.cache_write_tokens, self.cache_read_after_pause
        return prices.bill(self.input_tokens - cacheable, read, cacheable - read, self.output_tokens)


@dataclass
class PlayedConversation:
    """One conversation under one strategy."""

    id: str
    steps: list[ModelCall] = field(default_factory=list)
    tool_calls: int = 0
    reached: int = 0
    """How many of the recorded calls ran."""
    misses: int = 0


@dataclass
class Outcome:
    """All conversations under one strategy."""

    name: str
    conversations: list[PlayedConversation] = field(default_factory=list)
    error: str = ""
    """Why the strategy could not be played to the end, as when a provider refuses that many tools."""
    side: Side = "ours"
    about: str = ""
    """What the strategy does, as the rest of a sentence that starts with its name."""
    code: str = ""
    """The code that builds an agent as it was played."""
    chose: str = ""
    """What `auto` came to, if that was the policy."""

    @property
    def steps(self) -> list[ModelCall]:
        """Every model call of every conversation."""
        return [step for played in self.conversations for step in played.steps]


def figures(conversations: list[PlayedConversation], prices: Prices) -> Json:
    """Return a strategy's figures. Tokens are means for a model call, and bills are means for a conversation."""
    steps = [step for played in conversations for step in played.steps]
    calls = sum(played.tool_calls for played in conversations)
    reached = sum(played.reached for played in conversations)
    searches, misses = sum(step.searched for step in steps), sum(played.misses for played in conversations)
    plain = sum(step.cost(prices, cached=False) for step in steps) / (len(conversations) or 1)
    cached = sum(step.cost(prices, cached=True) for step in steps) / (len(conversations) or 1)
    return {
        "model_calls": len(steps),
        "tool_calls": calls,
        "searches": searches,
        "held_back": sum(len(step.held_back) for step in steps),
        "bound": round(fmean([step.schema_tokens for step in steps] or [0])),
        "overhead": round(fmean([step.overhead for step in steps] or [0])),
        "finds": round(100 * searches / (calls or 1), 1),
        "misses": round(100 * misses / (calls or 1), 1),
        "missed": misses,
        "failed": calls - reached,
        "reach": round(reached / calls, 4) if calls else 1.0,
        "uncached": round(1e6 * plain / prices.input),
        "cached": round(1e6 * cached / prices.input),
        "uncached_usd": round(plain, 6),
        "cached_usd": round(cached, 6),
    }
