"""A recorded conversation, and how one is read from a list of messages."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langchain_uimcp._files import field as value_of
from langchain_uimcp.comparison.logs.added_text import held_back_tool, own_text
from langchain_uimcp.comparison.logs.content import as_arguments, as_text, fields_of
from langchain_uimcp.comparison.logs.messages import unread_in
from langchain_uimcp.comparison.logs.times import time_in, time_of
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.monitoring.meter import DISPATCH_TOOLS, SEARCH_TOOLS
from langchain_uimcp.ranking.query import as_queries
from langchain_uimcp.schema.walk import Json


@dataclass
class Call:
    """One recorded call of a tool, with its result."""

    tool: str
    args: Json = field(default_factory=dict)
    result: str = ""
    queries: list[str] = field(default_factory=list)
    """What a model searched for, or would, to find the tool."""
    parallel: bool = False
    """Whether the call was made in the same reply as the call before it."""


@dataclass
class Turn:
    """A user's message, the calls that followed, and the model's answer."""

    user: str
    calls: list[Call] = field(default_factory=list)
    assistant: str = ""
    time: float | None = field(default=None, compare=False)
    """When the user's message was sent, in seconds since the epoch, if the log says."""


@dataclass
class Conversation:
    """What a replay plays. Every form of log is read into this."""

    id: str
    turns: list[Turn]
    system: str = ""
    unread: Counter[str] = field(default_factory=Counter)
    """How many pieces of each kind of content the log's reader did not understand."""
    held_back: list[Call] = field(default_factory=list)
    """Calls that were answered with the signature. They are not played, but may show a tool being called wrongly."""


def from_record(record: Json, fallback_id: str) -> Conversation:
    """Read `{"id", "turns": [{"user", "calls": [{"tool", "args", "result", "queries"}], "assistant"}]}`."""
    turns = []
    for number, turn in enumerate(_objects(value_of(record, "turns"), "turns"), 1):
        user = value_of(turn, "user")
        if not isinstance(user, str):
            raise ConfigError(f'turn {number} needs "user", the text of the user\'s message')
        calls = [_call(call, number) for call in _objects(value_of(turn, "calls") or [], f"turn {number}: calls")]
        turns.append(Turn(user, calls, _text(value_of(turn, "assistant")), time_in(fields_of(turn))))
    return Conversation(_text(value_of(record, "id")) or fallback_id, turns, _text(value_of(record, "system")))


def _objects(value: Any, what: str) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ConfigError(f"{what} must be a list of objects")
    return value


def _call(call: Json, turn: int) -> Call:
    tool, args = value_of(call, "tool"), as_arguments(value_of(call, "args", "arguments"))
    if not isinstance(tool, str) or args is None:
        raise ConfigError(f'turn {turn}: each call needs "tool", a name or id, and "args", an object')
    result, queries = _text(value_of(call, "result")), as_queries(value_of(call, "queries"))
    return Call(tool.strip(), args, result, queries, value_of(call, "parallel") is True)


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)


def from_messages(conversation_id: str, messages: Sequence[BaseMessage]) -> Conversation:
    """Read a conversation as it would have gone with every tool bound.

    A search for tools becomes a query of the call that follows it, and a call that was held back is left out.
    """
    conversation = Conversation(conversation_id, [])
    waiting: dict[str | None, Call] = {}
    queries: list[str] = []
    messages = _CallIds().paired(messages)
    for number, message in enumerate(messages):
        text = own_text(message.text)
        conversation.unread.update(unread_in(message))
        if isinstance(message, HumanMessage):
            conversation.turns.append(Turn(text, time=time_of(message)))
            queries = []
        elif message.type == "system" and not conversation.turns:
            conversation.system += text
        elif not conversation.turns:
            conversation.unread["message before the user's first"] += 1
        elif message.type == "system" and text:
            conversation.unread["system message after the user's first"] += 1
        elif isinstance(message, ToolMessage) and not message.tool_call_id:
            conversation.unread["tool result with no call"] += 1
        elif isinstance(message, ToolMessage) and message.tool_call_id in waiting:
            waiting.pop(message.tool_call_id).result = text
        elif isinstance(message, AIMessage):
            turn, parallel = conversation.turns[-1], False
            held = held_back_calls(messages, number)
            turn.assistant = "" if message.tool_calls else text
            for made in message.tool_calls:
                name, args = real_call(made["name"], made["args"])
                if name in SEARCH_TOOLS:
                    queries += as_queries(args.get("query"))
                elif made["id"] in held:
                    conversation.held_back.append(Call(name, args))
                else:
                    call = Call(name, args, "", queries, parallel)
                    waiting[made["id"]] = call
                    turn.calls.append(call)
                    queries, parallel = [], True
    return conversation


class _CallIds:
    """Gives each call an id of its own, and each result the id of its call, or "" if it has none.

    Gemini and Ollama give calls no ids. Their results go by the tool's name, or else by order.
    """

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str | None], deque[str]] = defaultdict(deque)
        """The new ids of the calls with no result yet, by logged id, by name, and all together under no name."""
        self._answered: set[str] = set()

    def paired(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        paired = []
        for number, message in enumerate(messages):
            if isinstance(message, AIMessage):
                message = self._with_call_ids(message, number)
            elif isinstance(message, ToolMessage):
                message = message.model_copy(update={"tool_call_id": self._call_of(message)})
            paired.append(message)
        return paired

    def _with_call_ids(self, reply: AIMessage, number: int) -> AIMessage:
        calls = []
        waiting: dict[tuple[str, str | None], deque[str]] = defaultdict(deque)
        for place, call in enumerate(reply.tool_calls):
            call_id = f"{number}.{place}"
            calls.append({**call, "id": call_id})
            for key in (("id", call["id"]), ("name", call["name"]), ("name", None)):
                waiting[key].append(call_id)
        self._waiting.update(waiting)  # under these keys, an older call's result is not coming
        return reply.model_copy(update={"tool_calls": calls})

    def _call_of(self, result: ToolMessage) -> str:
        by_id = ("id", result.tool_call_id)
        calls_have_ids = not self._waiting.get(("id", ""))
        if result.tool_call_id and (by_id in self._waiting or calls_have_ids):
            queue = self._waiting[by_id]
        else:
            queue = self._waiting["name", result.name or None]
        while queue:
            call_id = queue.popleft()
            if call_id not in self._answered:
                self._answered.add(call_id)
                return call_id
        return ""


def held_back_calls(messages: Sequence[BaseMessage], reply: int) -> dict[str | None, str]:
    """Return the tool's name, by call id, for each call of the reply at this index that was held back."""
    held: dict[str | None, str] = {}
    for number in range(reply + 1, len(messages)):
        if not isinstance(result := messages[number], ToolMessage):
            break
        if name := held_back_tool(result.text):
            held[result.tool_call_id] = name
    return held


def last_held_back(messages: Sequence[BaseMessage]) -> dict[str | None, str]:
    """Return the tool's name, by call id, for each call of the last reply that was held back."""
    replies = (number for number in reversed(range(len(messages))) if messages[number].type == "ai")
    return held_back_calls(messages, next(replies, len(messages)))


def real_call(name: str, args: Json) -> tuple[str, Json]:
    """Return the tool and arguments of a call, from inside it if it went through a dispatcher such as `tools_call`."""
    if name not in DISPATCH_TOOLS or not isinstance(args.get("name"), str):
        return name, args
    inner = as_arguments(args.get("arguments"))
    if inner is None:
        return name, args
    return args["name"], inner
