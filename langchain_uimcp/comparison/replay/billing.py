"""Prices, and a model of a provider's prefix cache."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.ranking.provider import Provider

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


class PrefixCache:
    """A simulated prompt cache. It keeps for ever each prefix of `min_tokens` or more that ends a part."""

    def __init__(self, min_tokens: int = Provider().min_cached_tokens) -> None:
        self._min_tokens = min_tokens
        self._stored: set[int] = set()

    def request(self, parts: Sequence[tuple[str, int]]) -> tuple[int, int]:
        """Return the tokens read from the cache and written to it, given each part's text and tokens."""
        chain, length, read = hashlib.blake2b(digest_size=16), 0, 0
        for text, tokens in parts:
            chain.update(f"{len(text)}:{text}".encode(errors="replace"))
            length += tokens
            if length >= self._min_tokens:
                key = int.from_bytes(chain.digest())
                read = length if key in self._stored else read
                self._stored.add(key)
        return read, length - read if length >= self._min_tokens else 0
