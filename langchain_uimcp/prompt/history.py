"""A request's messages, read once: which replies we must look at again, and where appended tools belong.

Tools belong to the *input* of a model call: the messages since the last reply, before any prefill.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, SystemMessage

from langchain_uimcp._fork import cached_property
from langchain_uimcp.prompt.notes import PREFIX_KEY, REPLY_TYPES, STATIC_PREFIX, last_reply, note_of
from langchain_uimcp.ranking.state import is_from_user
from langchain_uimcp.schema.walk import Json

_CHANGE_KEYS = frozenset(["owner", STATIC_PREFIX, "added", "inserted"])
_RESULT_TYPES = ("tool", "ToolMessageChunk")


class Reply(NamedTuple):
    """A reply of the model's that has calls or a note."""

    position: int
    message: AIMessage
    note: Json
    results: list[int]
    """The positions of the tool messages that answer it."""


class History:
    """The messages of one request.

    Args:
        thread: The stored history, where the way in knows it. Middleware may have changed `messages` for this call.
    """

    def __init__(self, messages: Sequence[BaseMessage], thread: Sequence[BaseMessage] = ()) -> None:
        self.messages, self._thread = messages, thread
        self.replies: list[Reply] = []
        self.changes: list[Reply] = []
        """The replies whose requests began a prompt prefix or added to it. They are few, however long a thread is."""
        self.has_unparsed_calls = False
        self._compacted = 0  # how many messages the provider has replaced with a summary
        results: list[int] = []
        message: Any
        for position, message in enumerate(messages):
            kind = message.type
            if kind == "tool":
                results.append(position)
            elif kind in REPLY_TYPES:
                note = note_of(message)
                if message.invalid_tool_calls:
                    self.has_unparsed_calls = True
                if isinstance(message.content, list) and "compaction" in map(block_type, message.content):
                    self._compacted = position
                if message.tool_calls or message.invalid_tool_calls:
                    results = []
                    self.replies.append(Reply(position, message, note, results))
                elif note:
                    self.replies.append(Reply(position, message, note, []))
                # Providers drop an empty reply, which would leave what came before it in a place that they refuse.
                if not _CHANGE_KEYS.isdisjoint(note) and (message.content or message.tool_calls):
                    self.changes.append(self.replies[-1])

    @cached_property
    def prefix_owners(self) -> dict[str, Json]:
        """The latest owner record of each prompt prefix, by the prefix's key."""
        return {reply.note[PREFIX_KEY]: reply.note["owner"] for reply in self.changes if "owner" in reply.note}

    def latest_prefixes(self) -> Iterator[str]:
        """Yield the prefix key of each reply that has one, the latest first."""
        for reply in reversed(self.replies):
            if key := reply.note.get(PREFIX_KEY):
                yield key

    def next_place(self, prefix_key: str) -> int | None:
        """Return the index of the message that new tools follow, or `None` if they must wait for the next call."""
        messages = self.messages
        prefill = messages[_input_of(messages, len(messages)).stop :]
        if answers_code(messages) or any(note_of(reply).get(PREFIX_KEY) == prefix_key for reply in prefill):
            return None  # the model goes on with its own reply, and nothing before that may change
        return self.place_before(len(messages))

    def place_before(self, reply: int) -> int:
        """Return the index of the message that the tools for the reply at this index follow, or -1 if none does."""
        messages = self.messages
        places: Sequence[int] = _input_of(messages, reply)
        if len(places) == 1:
            return places[0]
        # A message that only this request has will be gone from the next.
        places = [index for index in places if messages[index].id in self._stored_ids] or places
        with_text = [index for index in places if takes_text(messages, index)]
        not_system = [index for index in places if not is_system(messages[index])]
        return max(with_text or not_system or places, default=-1)

    def cleared_places(self) -> set[int]:
        """Return the indexes of the messages that a provider reports having compacted or cleared: the oldest."""
        places = set(range(self._compacted))
        edits = last_reply(self.messages).response_metadata.get("context_management") or {}
        if cleared := sum(edit.get("cleared_tool_uses", 0) for edit in edits.get("applied_edits") or ()):
            results = [index for index, message in enumerate(self.messages) if message.type == "tool"]
            places.update(results[:cleared])
        return places

    @cached_property
    def _stored_ids(self) -> set[str | None]:
        return {message.id for message in self._thread}


def takes_text(messages: Sequence[BaseMessage], index: int) -> bool:
    """Whether every provider accepts further text in the message at `index`, which is -1 before the first."""
    if index < 0:
        return False
    message = messages[index]
    if message.additional_kwargs.get("type") == "computer_call_output":
        return False
    return message.type in _RESULT_TYPES or is_from_user(message)


def answers_code(messages: Sequence[BaseMessage]) -> bool:
    """Whether the last results go to code that the provider is running, which would read our text as their data."""
    if not messages or messages[-1].type not in _RESULT_TYPES:
        return False
    content = last_reply(messages).content
    if isinstance(content, str):
        return False
    blocks = [block for block in content if isinstance(block, dict)]
    callers = [block.get("caller") or block.get("extras", {}).get("caller") for block in blocks]
    return any(isinstance(caller, dict) and caller.get("type") != "direct" for caller in callers)


def is_assistant(message: Any) -> bool:
    if message.type in ("chat", "ChatMessageChunk"):
        return message.role in ("assistant", "ai")
    return message.type in REPLY_TYPES


def is_system(message: BaseMessage) -> bool:
    if isinstance(message, ChatMessage):
        return message.role in ("system", "developer")
    return isinstance(message, SystemMessage)


def _input_of(messages: Sequence[BaseMessage], reply: int) -> range:
    """Return the indexes of the input of the reply that stands, or will stand, at index `reply`."""
    stop = reply
    while stop and is_assistant(messages[stop - 1]):
        stop -= 1
    start = max(stop - 1, 0)
    while start and not is_assistant(messages[start - 1]):
        start -= 1
    return range(start, stop)


def block_type(block: object) -> object:
    """Return the type of a content block, which LangChain may have wrapped as `non_standard`. Plain text has none."""
    if isinstance(block, dict) and block.get("type") == "non_standard":
        block = block.get("value")
    if isinstance(block, dict):
        return block.get("type")
    return None
