"""Warns when a policy relies on a prompt cache and the provider's usage shows none."""

import warnings
from collections.abc import Iterable

from langchain_core.messages import AIMessage, BaseMessage

from langchain_uimcp._fork import Lock
from langchain_uimcp.errors import UIMCPWarning
from langchain_uimcp.providers.model_info import ModelInfo
from langchain_uimcp.providers.usage import reported_usage
from langchain_uimcp.ranking.policy import Settings

_CALLS = 3  # the first has nothing to read, and an implicit cache misses now and then


class CacheWatch:
    """Follows each model across threads, until it has used a cache or been warned of."""

    def __init__(self) -> None:
        self._misses: dict[tuple[str, str], int] = {}
        self._lock = Lock()

    def see(self, replies: Iterable[BaseMessage], model: ModelInfo, settings: Settings) -> None:
        provider, key = settings.provider, (model.provider, model.model)
        is_known_absent = settings.policy.preset == "auto" and provider.cache_read >= 1
        if not settings.appends or is_known_absent:
            return
        telling = [reply for reply in replies if isinstance(reply, AIMessage) and _would_show_reads(reply, model)]
        for usage in filter(None, map(reported_usage, telling)):
            with self._lock:
                before = self._misses.get(key, 0)
                if usage.cache_read or usage.cache_write:
                    self._misses[key] = _CALLS
                    return
                after = self._misses[key] = before + (usage.input >= provider.min_cached_tokens)
            if before < after == _CALLS:
                warnings.warn(_message(model, settings), UIMCPWarning, stacklevel=1)


def _would_show_reads(reply: AIMessage, model: ModelInfo) -> bool:
    """Return whether the client passes cache reads on. Ollama's never does, and Mistral's not from a stream."""
    if model.provider == "mistral":
        return "token_usage" in reply.response_metadata
    return model.host != "ollama"


def _message(model: ModelInfo, settings: Settings) -> str:
    advice = "Check that the provider or gateway caches prompts, and that the system prompt is the same on each call."
    if not model.is_claude:  # whose thinking `lean` would void
        advice += ' If it has no cache, policy="lean" costs less.'
    name = model.model or model.provider or "the model"
    return (
        f"The `{settings.mode}` policy relies on a prompt cache, but {name} reported none in {_CALLS} calls. {advice}"
    )
