"""What a model's tokens cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.ranking.policy import Provider

_DEFAULT_INPUT_PRICE = 3.0


@dataclass(frozen=True)
class Prices:
    """A model's prices, in dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    @classmethod
    def of(cls, given: Mapping[str, float], provider: Provider) -> "Prices":
        """Fill in missing prices from the input price, by the ratios in the provider table."""
        base = given.get("input", _DEFAULT_INPUT_PRICE)
        if unknown := given.keys() - cls.__dataclass_fields__.keys():
            raise ConfigError(f"Unknown price {min(unknown)!r}. There are: input, output, cache_read, cache_write.")
        if not all(isinstance(price, int | float) and 0 <= price < math.inf for price in given.values()) or not base:
            raise ConfigError("Prices are dollars for a million tokens: none negative, and input above 0.")
        usual = {name: base * getattr(provider, name) for name in ("output", "cache_read", "cache_write")}
        return cls(**{"input": base, **usual, **given})

    def bill(self, plain: int, read: int, written: int, output: int) -> float:
        return (plain * self.input + read * self.cache_read + written * self.cache_write + output * self.output) / 1e6
