"""What the ranker remembers of one thread, and how it learns that from the messages since the last model call.

It is stored as plain, versioned JSON that holds ids and counters only.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, ToolMessage

from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

STATE_VERSION = 1

Stamp = tuple[int, int]
"""When something happened: the turn, and the position in the thread of the reply that asked for it."""
_Value = TypeVar("_Value", int, Stamp)
NOT_RUN = "uimcp_cached"  # in the `response_metadata` of a result for which no tool ran
STEPS = "uimcp_steps"  # in the artifact of a result: the inner steps that ran for it


@dataclass(frozen=True)
class RankerState:
    turn: int = 0
    """The number of user messages so far, trimmed ones included."""
    position: int = 0
    """The number of messages read so far."""
    cursor: str = ""
    """The id of the last message read."""
    used: Mapping[str, Stamp] = field(default_factory=dict)
    """Each tool's last successful call."""
    found: Mapping[str, Stamp] = field(default_factory=dict)
    """When each tool was last loaded by a search or a failed call."""
    repeats: Mapping[str, int] = field(default_factory=dict)
    """For a tool that was used in more than one turn, how many more."""
    promoted: frozenset[str] = frozenset()
    """Ids and patterns of archived tools that this thread may use."""

    @classmethod
    def load(cls, data: Mapping[str, Any] | None) -> "RankerState":
        if not data:
            return cls()
        try:
            if (version := data.get("version", STATE_VERSION)) == STATE_VERSION:
                return cls(
                    int(data.get("turn", 0)),
                    int(data.get("position", 0)),
                    str(data.get("cursor", "")),
                    _stamps(data.get("used", {})),
                    _stamps(data.get("found", {})),
                    {tool: int(count) for tool, count in data.get("repeats", {}).items()},
                    frozenset(_texts(data.get("promoted", []))),
                )
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise ConfigError(f"The `uimcp` channel holds something other than our state: {error}") from None
        raise ConfigError(
            f"This thread's `uimcp` state has format {version!r}; this release reads {STATE_VERSION}. "
            "Upgrade langchain-uimcp."
        )

    def dump(self) -> Json:
        return {
            "version": STATE_VERSION,
            "turn": self.turn,
            "position": self.position,
            "cursor": self.cursor,
            "used": {tool: list(stamp) for tool, stamp in self.used.items()},
            "found": {tool: list(stamp) for tool, stamp in self.found.items()},
            "repeats": dict(self.repeats),
            "promoted": sorted(self.promoted),
        }

    def merge(self, other: "RankerState") -> "RankerState":
        """Combine two states by maximum and union, so that writes may come in any order, or twice."""
        position, cursor = max((self.position, self.cursor), (other.position, other.cursor))
        return RankerState(
            max(self.turn, other.turn),
            position,
            cursor,
            _latest(self.used, other.used),
            _latest(self.found, other.found),
            _latest(self.repeats, other.repeats),
            self.promoted | other.promoted,
        )

    def since(self, earlier: "RankerState") -> "RankerState":
        """Return the smallest update that, merged into `earlier`, gives this state."""
        return replace(
            self,
            used=dict(self.used.items() - earlier.used.items()),
            found=dict(self.found.items() - earlier.found.items()),
            repeats=dict(self.repeats.items() - earlier.repeats.items()),
            promoted=self.promoted - earlier.promoted,
        )

    def finding(self, ids: Iterable[str]) -> "RankerState":
        """Return the update for tools loaded by the reply that came after this state was taken."""
        return RankerState(found=dict.fromkeys(ids, (self.turn, self.position + 1)))


def merge_states(current: Json | None, update: Json | None) -> Json:
    return RankerState.load(current).merge(RankerState.load(update)).dump()


def _stamps(data: Mapping[str, Any]) -> dict[str, Stamp]:
    return {tool: (int(turn), int(position)) for tool, (turn, position) in data.items()}


def _texts(values: Any) -> list[str]:
    if isinstance(values, str):
        raise TypeError("`promoted` must be a list")
    return [str(value) for value in values]


def _latest(first: Mapping[str, _Value], second: Mapping[str, _Value]) -> dict[str, _Value]:
    return {**first, **{tool: max(value, first.get(tool, value)) for tool, value in second.items()}}


def observe(state: RankerState, messages: Sequence[BaseMessage], snapshot: Snapshot) -> RankerState:
    """Return `state`, brought up to date with the messages after its cursor."""
    if state.cursor and messages and messages[-1].id:
        earlier, unread = state, _messages_after(state.cursor, messages)
    else:  # without ids there is no telling what is new, so everything is counted afresh
        earlier, unread = RankerState(), messages
    turn, position = earlier.turn, earlier.position
    used, repeats = dict(earlier.used), dict(earlier.repeats)
    found: dict[str, Stamp] = {}
    names: dict[str | None, str] = {}
    stamp = (turn, position)
    message: Any
    for message in unread:
        position += 1
        kind = _kind(message.__class__)
        if kind is HumanMessage or (kind is None and is_from_user(message)):
            if message.additional_kwargs.get("lc_source") != "summarization":
                turn += 1
        elif kind is AIMessage:
            stamp = (turn, position)
            names = {call["id"]: call["name"] for call in message.tool_calls}
        elif kind is ToolMessage:
            name = message.name or names.get(message.tool_call_id, "")
            if name == FIND:
                found |= dict.fromkeys(found_ids(message, snapshot), stamp)
            elif (entry := snapshot.by_stored_name.get(name)) and NOT_RUN not in message.response_metadata:
                if message.status == "error":
                    found[entry.id] = stamp
                for tool in _tools_used(message, entry, snapshot):
                    if used.get(tool, stamp)[0] < stamp[0]:
                        repeats[tool] = repeats.get(tool, 0) + 1
                    used[tool] = stamp
    cursor = ""
    if messages:
        cursor = messages[-1].id or ""
    return state.merge(RankerState(turn, position, cursor, used, found, repeats))


def last_turn(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Return the user's latest message and all that follows it."""
    for place in reversed(range(len(messages))):
        if is_from_user(messages[place]):
            return messages[place:]
    return messages[:]


def is_from_user(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) or (isinstance(message, ChatMessage) and message.role in ("user", "human"))


def steps_of(message: ToolMessage) -> list[Json]:
    """Return the inner steps that ran for a tool's result."""
    if not isinstance(message.artifact, dict):
        return []
    steps = message.artifact.get(STEPS)
    if not isinstance(steps, list):
        return []
    return [step for step in steps if isinstance(step, dict) and "tool" in step]


def _messages_after(cursor: str, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Return the messages after the one with this id. If that was trimmed away, all that are left came after it."""
    for place in reversed(range(len(messages))):
        if messages[place].id == cursor:
            return messages[place + 1 :]
    return messages


def _tools_used(message: ToolMessage, entry: CatalogTool, snapshot: Snapshot) -> list[str]:
    """Return the ids that a result counts for. Only a runner's steps count, since only their lines were sent."""
    used = []
    if message.status != "error":
        used.append(entry.id)
    if entry.id in snapshot.runners:
        used += [step["tool"] for step in steps_of(message) if step["tool"] in snapshot.row]
    return used


def found_ids(message: ToolMessage, snapshot: Snapshot) -> list[str]:
    """Return what a search found, from its artifact or, if that was not saved, from the names in its first line."""
    if isinstance(message.artifact, list):
        return [tool for tool in message.artifact if isinstance(tool, str)]
    words = message.text.partition("\n")[0].replace(",", " ").split()
    return [snapshot.by_name[word].id for word in words[1:] if word in snapshot.by_name and words[0] == "Loaded"]


@lru_cache(64)
def _kind(cls: type) -> type | None:
    """Classify a message. This is quicker than `isinstance` on a model, which counts on a long history."""
    return next((kind for kind in (HumanMessage, AIMessage, ToolMessage) if issubclass(cls, kind)), None)
