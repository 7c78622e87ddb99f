"""A model of a provider's prompt cache, and how long each provider keeps a prefix."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from langchain_uimcp.providers.model_info import ModelInfo

_MINUTE, _HOUR = 60, 3600
USUAL_LIFETIME = 5 * _MINUTE
"""Claude's default, and the low end of OpenAI's range. It is assumed where a provider states none."""
_LIFETIME_BY_HOST = {"groq": 2 * _HOUR, "deepseek": _HOUR}
_LIFETIME_BY_MODEL = {r"\bgpt-5[.-]5\b": 24 * _HOUR, r"\bgpt-(5[.-][6-9]\b|[6-9])": 30 * _MINUTE}


def cache_lifetime(model: ModelInfo) -> int:
    """Return the seconds for which an unused prefix stays cached, under the provider's default settings."""
    for pattern, seconds in _LIFETIME_BY_MODEL.items():
        if re.search(pattern, model.model.lower()):
            return seconds
    return _LIFETIME_BY_HOST.get(model.host, USUAL_LIFETIME)


class Prompt(NamedTuple):
    """A request as a cache sees it: the tool list, and then each prefix of the messages, the empty one first."""

    tools_key: int
    tools_tokens: int
    prefix_keys: Sequence[int]
    prefix_tokens: Sequence[int]

    @property
    def tokens(self) -> int:
        return self.tools_tokens + self.prefix_tokens[-1]


class PrefixCache:
    """Keeps each prefix of `min_tokens` or more for `lifetime` seconds after its last use."""

    def __init__(self, min_tokens: int, lifetime: float = math.inf) -> None:
        self._min_tokens, self._lifetime = min_tokens, lifetime
        self._last_used: dict[int, dict[int, float]] = defaultdict(dict)

    def clear(self) -> None:
        self._last_used.clear()

    def request(self, prompt: Prompt, time: float = 0) -> tuple[int, int]:
        """Return the tokens read from the cache and those written to it."""
        if prompt.tokens < self._min_tokens:
            return 0, 0
        last_used, read = self._last_used[prompt.tools_key], 0
        for key, tokens in zip(reversed(prompt.prefix_keys), reversed(prompt.prefix_tokens), strict=True):
            if key in last_used and 0 <= time - last_used[key] <= self._lifetime:
                read = prompt.tools_tokens + tokens
                break
        last_used.update(dict.fromkeys(prompt.prefix_keys, time))
        if read < self._min_tokens:
            read = 0
        return read, prompt.tokens - read
