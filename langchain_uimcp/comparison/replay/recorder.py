"""Turns requests and replies into measured steps, whether they are being played or come from a trace."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from langchain_uimcp.comparison.logs.conversation import last_held_back, real_call
from langchain_uimcp.comparison.logs.messages import is_held
from langchain_uimcp.comparison.logs.request_reader import text_of
from langchain_uimcp.comparison.replay.history import History
from langchain_uimcp.comparison.replay.prompt_cache import PrefixCache, Prompt
from langchain_uimcp.comparison.replay.results import ModelCall, PlayedConversation
from langchain_uimcp.monitoring.meter import SEARCH_TOOLS, bound_definitions, reply_of
from langchain_uimcp.providers.usage import reported_usage
from langchain_uimcp.schema.walk import Json


class Recorder(BaseCallbackHandler):
    """Measures model calls. A strategy has one for all its conversations, since a prompt cache outlives them."""

    raise_error = True

    def __init__(self, count: Callable[[str], int], min_cached_tokens: int, cache_lifetime: float = math.inf) -> None:
        self.played, self.turn = PlayedConversation(""), 0
        self.time: float | None = None
        """When the turn began. Requests with no time share a cache that never expires."""
        self._count = lru_cache(4096)(count)
        self.history = History(self._count)
        self._cache = PrefixCache(min_cached_tokens)
        self._expiring_cache = PrefixCache(min_cached_tokens, cache_lifetime)
        self._turn_cache = PrefixCache(min_cached_tokens)
        self._timed: list[tuple[float, Prompt, ModelCall]] = []
        self._held: ModelCall | None = None

    def on_chat_model_start(self, serialized: Json, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        tools = bound_definitions(kwargs.get("invocation_params") or {})
        self.request(tools, messages[0], kwargs.get("metadata") or {})

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        if reply := reply_of(response):
            self.reply(reply)

    def request(self, tools: Sequence[Any], messages: Sequence[BaseMessage], metadata: Json) -> None:
        self.history.read(messages)
        prompt, offer = self.history.prompt(tools), self.history.offer(tools, metadata)
        shown = offer.names
        overhead = prompt.tokens - self.history.own_tokens
        step = ModelCall(self.turn, prompt.tools_tokens, overhead, prompt.tokens, 0, 0, sorted(shown))
        step.listed = len(offer.listed)
        self._use_cache(prompt, step)
        if self.played.steps:
            before = self.played.steps[-1]
            for name in last_held_back(messages).values():
                if name in before.called:
                    before.called.remove(name)
                    before.held_back.append(name)
                    before.searched = True
            if before.searched:
                step.found = sorted(shown.difference(before.shown))
        self.played.steps.append(step)

    def reply(self, reply: AIMessage) -> None:
        step = self.played.steps[-1]
        names = [real_call(call["name"], call["args"])[0] for call in reply.tool_calls]
        step.called = [name for name in names if name not in SEARCH_TOOLS]
        step.searched = len(step.called) < len(names) or is_held(reply)
        step.output_tokens = self._count(text_of(reply, as_made=True))
        if usage := reported_usage(reply):  # a live model's own figures
            step.input_tokens, step.output_tokens, step.cache_read_tokens, step.cache_write_tokens = usage
        if self._held and self._held is self.played.steps[-2:][0]:
            _fill_in_hold(self._held, step, is_billed=bool(usage))
        self._held = step if is_held(reply) else None

    def bill_in_time_order(self) -> None:
        """Work out the cache's use again, since conversations that were played in turn may have overlapped."""
        self._expiring_cache.clear()
        for time, prompt, step in sorted(self._timed, key=lambda request: request[0]):
            step.cache_read_tokens, step.cache_write_tokens = self._expiring_cache.request(prompt, time)

    def _use_cache(self, prompt: Prompt, step: ModelCall) -> None:
        if self.time is None:
            step.cache_read_tokens, step.cache_write_tokens = self._cache.request(prompt)
        else:
            step.cache_read_tokens, step.cache_write_tokens = self._expiring_cache.request(prompt, self.time)
            self._timed.append((self.time, prompt, step))
        if not self.played.steps or self.played.steps[-1].turn != self.turn:
            self._turn_cache.clear()
        step.cache_read_after_pause, _ = self._turn_cache.request(prompt)


def _fill_in_hold(held: ModelCall, again: ModelCall, *, is_billed: bool) -> None:
    """Complete a held reply's step from the next, since its calls are dropped before a callback sees them."""
    unread = [name for name in dict.fromkeys(again.called) if name not in held.shown]
    held.held_back = unread or again.found or again.called[:1]
    if not is_billed:
        held.output_tokens = max(held.output_tokens, again.output_tokens)
