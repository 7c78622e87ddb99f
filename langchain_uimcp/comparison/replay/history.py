"""Measures a conversation's messages once each, though every request repeats them."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langchain_uimcp.comparison.logs.added_text import own_text, split
from langchain_uimcp.comparison.logs.conversation import held_back_calls, real_call
from langchain_uimcp.comparison.logs.request_reader import OfferedTools, text_of
from langchain_uimcp.comparison.replay.prompt_cache import Prompt
from langchain_uimcp.monitoring.meter import SEARCH_TOOLS
from langchain_uimcp.prompt.listing import TAG
from langchain_uimcp.schema.walk import Json, compact


class History:
    """The messages of the latest request, with running totals from which the next request carries on."""

    def __init__(self, count: Callable[[str], int]) -> None:
        self._count = count
        self._messages: list[BaseMessage] = []
        # Each of these has an entry for every prefix of the messages, the empty one first.
        self._keys, self._tokens, self._own_tokens = [0], [0], [0]
        self._listing: tuple[int, int] | None = None
        self._about_tools: dict[int, BaseMessage] = {}

    def read(self, messages: Sequence[BaseMessage]) -> None:
        """Take in a request, measuring only from where it departs from the last one."""
        start = self._first_changed(messages)
        self._messages = list(messages)
        del self._keys[start + 1 :], self._tokens[start + 1 :], self._own_tokens[start + 1 :]
        self._about_tools = {number: each for number, each in self._about_tools.items() if number < start}
        if start == 0:
            self._listing = self._listing_prefix(messages)
        overhead_calls: set[str | None] = set()
        for number in range(start, len(messages)):
            message = messages[number]
            text = text_of(message)
            if isinstance(message, AIMessage):
                overhead_calls = _overhead_calls(message, messages, number)
            elif message.type == "system" or message.name in SEARCH_TOOLS or split(text).lines:
                self._about_tools[number] = message
            self._keys.append(hash((self._keys[-1], text)))
            self._tokens.append(self._tokens[-1] + self._count(text))
            self._own_tokens.append(self._own_tokens[-1] + self._count(_text_without_overhead(message, overhead_calls)))

    @property
    def own_tokens(self) -> int:
        """The tokens that the conversation would have with every tool bound."""
        return self._own_tokens[-1]

    def offer(self, tools: Sequence[Any], metadata: Json) -> OfferedTools:
        return OfferedTools.of(tools, list(self._about_tools.values()), metadata)

    def prompt(self, tools: Sequence[Any]) -> Prompt:
        keys, tokens = self._keys.copy(), self._tokens.copy()
        if self._listing:
            keys.insert(1, self._listing[0])
            tokens.insert(1, self._listing[1])
        definitions = compact(list(tools))
        return Prompt(hash(definitions), self._count(definitions), keys, tokens)

    def _first_changed(self, messages: Sequence[BaseMessage]) -> int:
        same = 0
        for old, new in zip(self._messages, messages, strict=False):
            if old is not new and _sent(old) != _sent(new):
                break
            same += 1
        if same == len(self._messages) == len(messages):
            return same
        # A result can show that its call was held back, so the reply before it is measured again.
        return next((number for number in reversed(range(same)) if messages[number].type != "tool"), 0)

    def _listing_prefix(self, messages: Sequence[BaseMessage]) -> tuple[int, int] | None:
        """Return the key and tokens of the system message's listing, which is cached even if the rest varies."""
        if not messages or messages[0].type != "system":
            return None
        text = text_of(messages[0])
        if not (text.startswith(f"<{TAG}>") and split(text).lines):
            return None
        lines, end, _ = text.partition(f"\n</{TAG}>")
        return hash(lines), self._count(lines + end)


def _sent(message: BaseMessage) -> tuple[Any, ...]:
    fields = vars(message)
    return message.type, message.name, message.content, fields.get("tool_calls"), fields.get("tool_call_id")


def _overhead_calls(reply: AIMessage, messages: Sequence[BaseMessage], number: int) -> set[str | None]:
    """Return the ids of the reply's searches and held-back calls."""
    searches = {call["id"] for call in reply.tool_calls if real_call(call["name"], call["args"])[0] in SEARCH_TOOLS}
    return searches | held_back_calls(messages, number).keys()


def _text_without_overhead(message: BaseMessage, overhead_calls: set[str | None]) -> str:
    if isinstance(message, AIMessage):
        calls = [
            real_call(call["name"], call["args"]) for call in message.tool_calls if call["id"] not in overhead_calls
        ]
        return message.text + "".join(name + compact(args) for name, args in calls)
    if isinstance(message, ToolMessage) and message.tool_call_id in overhead_calls:
        return ""
    return own_text(str(message.text))
