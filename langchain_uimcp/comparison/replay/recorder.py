"""Turns requests and replies into measured steps, whether they are being played or come from a trace."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult

from langchain_uimcp.agent.meter import SEARCH_TOOLS, bound_definitions, reply_of
from langchain_uimcp.comparison.logs.additions import own_text, split
from langchain_uimcp.comparison.logs.conversation import held_back_calls, last_held_back, real_call
from langchain_uimcp.comparison.logs.messages import is_held
from langchain_uimcp.comparison.logs.request_reader import Offer, text_of
from langchain_uimcp.comparison.replay.billing import PrefixCache
from langchain_uimcp.comparison.replay.results import Played, Step
from langchain_uimcp.ranking.listing import TAG
from langchain_uimcp.ranking.usage import reported_usage
from langchain_uimcp.schema.walk import Json, compact


class Recorder(BaseCallbackHandler):
    """Measures model calls. A strategy has one for all its conversations, since a prompt cache outlives them."""

    raise_error = True

    def __init__(self, count: Callable[[str], int], min_cached_tokens: int) -> None:
        self.played, self.turn = Played(""), 0
        self._count = lru_cache(4096)(count)
        self._cache = PrefixCache(min_cached_tokens)
        self._held: Step | None = None

    def on_chat_model_start(self, serialized: Json, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        tools = bound_definitions(kwargs.get("invocation_params") or {})
        self.request(tools, messages[0], kwargs.get("metadata") or {})

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        if reply := reply_of(response):
            self.reply(reply)

    def request(self, tools: Sequence[Any], messages: Sequence[BaseMessage], metadata: Json) -> None:
        parts = [(text, self._count(text)) for text in (compact(list(tools)), *map(text_of, messages))]
        if messages and messages[0].type == "system":
            parts[1:2] = self._with_listing_apart(*parts[1])
        total = sum(tokens for _, tokens in parts)
        offer = Offer.of(tools, messages, metadata)
        shown = offer.names
        step = Step(
            self.turn,
            parts[0][1],
            total - self._own(messages),
            total,
            *self._cache.request(parts),
            sorted(shown),
            listed=len(offer.listed),
        )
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

    def _with_listing_apart(self, text: str, tokens: int) -> list[tuple[str, int]]:
        """Return the parts of a system message. Its listing is cached even if the prompt after it varies."""
        if not (text.startswith(f"<{TAG}>") and split(text).lines):
            return [(text, tokens)]
        lines, end, prompt = text.partition(f"\n</{TAG}>")
        listed = self._count(lines + end)
        return [(lines + end, listed), (prompt, tokens - listed)]

    def _own(self, messages: Sequence[BaseMessage]) -> int:
        """Return the tokens that the conversation would have with every tool bound."""
        texts: list[str] = []
        extra: set[str | None] = set()
        for number, message in enumerate(messages):
            if isinstance(message, AIMessage):
                calls = [(call["id"], *real_call(call["name"], call["args"])) for call in message.tool_calls]
                extra = {key for key, name, _ in calls if name in SEARCH_TOOLS} | held_back_calls(
                    messages, number
                ).keys()
                texts.append(message.text + "".join(n + compact(a) for key, n, a in calls if key not in extra))
            elif not (isinstance(message, ToolMessage) and message.tool_call_id in extra):
                texts.append(own_text(str(message.text)))
        return sum(map(self._count, texts))


def _fill_in_hold(held: Step, again: Step, *, is_billed: bool) -> None:
    """Complete a held reply's step from the next, since its calls are dropped before a callback sees them."""
    unread = [name for name in dict.fromkeys(again.called) if name not in held.shown]
    held.held_back = unread or again.found or again.called[:1]
    if not is_billed:
        held.output_tokens = max(held.output_tokens, again.output_tokens)
