"""Reads the token counts that a provider reported, under whichever keys its client filed them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

# Gateways report these beside OpenAI's fields, and `ChatOpenAI` leaves them in the reply's raw usage.
_RAW_READS = ("cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens")
_RAW_WRITES = ("cache_creation_input_tokens", "cache_write_tokens")


class Usage(NamedTuple):
    input: int
    """All the request's tokens, cached or not."""
    output: int
    cache_read: int
    cache_write: int


def reported_usage(reply: AIMessage) -> Usage | None:
    """Return the token counts of a reply, or `None` if the provider reported none."""
    if not (usage := reply.usage_metadata):
        return None
    details: Mapping[str, Any] = usage.get("input_token_details") or {}
    raw = reply.response_metadata.get("token_usage")
    # A service tier prefixes its keys, as in `flex_cache_read`. Writes come as a total, by lifetime, or both.
    read = _sum(details, "cache_read") or _first(raw, _RAW_READS)
    written = max(_sum(details, "cache_creation"), _sum(details, "_input_tokens", "ephemeral_"))
    return Usage(usage["input_tokens"], usage["output_tokens"], read, written or _first(raw, _RAW_WRITES))


def _sum(details: Mapping[str, Any], suffix: str, prefix: str = "") -> int:
    return sum(count or 0 for key, count in details.items() if key.endswith(suffix) and key.startswith(prefix))


def _first(raw: Any, keys: tuple[str, ...]) -> int:
    if not isinstance(raw, dict):
        return 0
    nested = raw.get("prompt_tokens_details")  # where `ChatMistralAI` leaves its count
    counts = [part.get(key) for part in (raw, nested) if isinstance(part, dict) for key in keys]
    return next((count for count in counts if count and isinstance(count, int)), 0)
