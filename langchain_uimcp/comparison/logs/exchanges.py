"""Joins logged requests, each of which repeats or refers to the history so far, into conversations."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langchain_uimcp.catalog.langchain_tools import tool_name
from langchain_uimcp.catalog.names import legal_name
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.comparison.logs.added_text import own_text, split
from langchain_uimcp.comparison.logs.conversation import real_call
from langchain_uimcp.comparison.logs.messages import is_held
from langchain_uimcp.comparison.logs.request_reader import native_additions
from langchain_uimcp.comparison.logs.times import note_request_time, note_time, time_of


@dataclass
class Exchange:
    """The messages of one logged request, of its response, or of both."""

    messages: list[BaseMessage]
    is_request: bool = False
    """Whether the line is surely one request to a model, and not a whole conversation."""
    is_reply: bool = False
    """Whether the line holds only the response to the line before."""
    response_id: str = ""
    previous_response_id: str = ""
    time: float | None = None
    tools: list[ToolSpec] = field(default_factory=list)


@dataclass
class _Thread:
    name: str
    messages: list[BaseMessage]
    is_request: bool

    def continue_as(self, messages: list[BaseMessage]) -> None:
        """Take a later request's history, which does not say when the earlier turns were."""
        old, new = ([each for each in history if each.type == "human"] for history in (self.messages, messages))
        for earlier, same in zip(old, new, strict=False):
            note_time(same, time_of(earlier))
        self.messages = messages


def message_key(message: BaseMessage) -> tuple[Any, ...]:
    """Return what identifies a message. An app may keep a reply stripped, or keep only its calls."""
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    text = "" if calls else own_text(message.text).strip()
    # A callback sees a call by its real name, and the next request repeats it as the model made it.
    names = [(call["id"], legal_name(real_call(call["name"], call["args"])[0])) for call in calls]
    return message.type, text, *names


def prefixes_of(messages: list[BaseMessage]) -> list[int]:
    """Return a hash of each start of the history. The system prompt is left out, since it may hold the time."""
    keys = (message_key(message) for message in messages if message.type != "system")
    return list(accumulate(keys, lambda chain, key: hash((chain, key)), initial=0))


def _appended_tools(messages: list[BaseMessage]) -> set[str]:
    """Return the names of the tools that we added to these messages."""
    signatures = {name for message in messages for name in split(message.text).signatures}
    return signatures | set(map(tool_name, native_additions(messages)))


def _was_held(thread: list[BaseMessage], later: list[BaseMessage]) -> bool:
    """Return whether the reply to a thread's last request was dropped, given a later request with the same history.

    A callback's log has our note. A provider's has the calls, if any reply, and then a signature that they lacked.
    """
    added = _appended_tools(later) - _appended_tools(thread)
    reply = thread[-1]
    if not isinstance(reply, AIMessage):
        return bool(added)
    called = {real_call(call["name"], call["args"])[0] for call in reply.tool_calls}
    return is_held(reply) or not called.isdisjoint(added)


def request_of(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Return an exchange's messages without the reply, if they end in one."""
    if messages and messages[-1].type == "ai":
        return messages[:-1]
    return messages


class Histories:
    """Gathers exchanges into conversations. The longest request of a conversation stands for all of its requests."""

    def __init__(self) -> None:
        self._threads: list[_Thread] = []
        self._by_end: dict[int, list[_Thread]] = defaultdict(list)
        self._by_response: dict[str, _Thread] = {}
        self._by_request: dict[int, _Thread] = {}
        self._last: _Thread | None = None

    def add(self, name: str, exchange: Exchange) -> None:
        """Add an exchange to the conversation that it continues, or start one under this name."""
        asked = request_of(exchange.messages) if exchange.is_request else exchange.messages
        note_request_time(asked, exchange.time)
        if thread := self._thread_with_history_of(exchange):
            thread.messages += [each for each in exchange.messages if each.type != "system" or not each.text]
            thread.is_request = thread.is_request or exchange.is_reply
        else:
            thread = self._add_whole_history(name, exchange)
        if exchange.response_id:
            self._by_response[exchange.response_id] = thread
        self._last = thread

    def _thread_with_history_of(self, exchange: Exchange) -> _Thread | None:
        """Return the thread of an exchange that has only new messages: a lone reply, or one that names a response."""
        if exchange.is_reply:
            return self._unanswered()
        return self._by_response.get(exchange.previous_response_id)

    def _add_whole_history(self, name: str, exchange: Exchange) -> _Thread:
        prefixes, request = prefixes_of(exchange.messages), request_of(exchange.messages)
        asked = prefixes_of(request)[-1]
        thread = self._held_thread(asked, request) or self._take_longest_start(prefixes)
        if thread:
            thread.continue_as(exchange.messages)
        else:
            thread = _Thread(name, exchange.messages, exchange.is_request)
            self._threads.append(thread)
        self._by_end[prefixes[-1]].append(thread)
        self._by_request[asked] = thread
        return thread

    def _take_longest_start(self, prefixes: list[int]) -> _Thread | None:
        """Return the longest thread that a history starts with. Only one history can continue it."""
        for end in reversed(prefixes[1:-1]):
            if threads := self._by_end.get(end):
                return threads.pop()
        return None

    def _unanswered(self) -> _Thread | None:
        """Return the last request's thread, unless it has its reply: a stray response must not replace that."""
        if self._last and self._last.messages and self._last.messages[-1].type != "ai":
            return self._last
        return None

    def _held_thread(self, asked: int, request: list[BaseMessage]) -> _Thread | None:
        """Return the thread whose last reply was held, if this request asks the model again."""
        thread = self._by_request.get(asked)
        if not (thread and thread.messages) or prefixes_of(request_of(thread.messages))[-1] != asked:
            return None
        if not _was_held(thread.messages, request):
            return None
        for end in prefixes_of(thread.messages)[-2:]:  # a reply may have been logged on a line of its own
            self._by_end[end] = [each for each in self._by_end[end] if each is not thread]
        return thread

    def threads(self) -> list[tuple[str, list[BaseMessage]]]:
        """Return each conversation's name and messages, without requests that were retried or logged out of order."""
        prefixes = [prefixes_of(thread.messages) for thread in self._threads]
        continued = {chain for each in prefixes for chain in each[1:-1]}
        return [
            (thread.name, thread.messages)
            for thread, each in zip(self._threads, prefixes, strict=True)
            if not (thread.is_request and each[-1] in continued)
        ]
