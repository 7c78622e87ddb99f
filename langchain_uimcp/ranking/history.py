"""Reads what has happened in a thread since the last model call."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, ToolMessage

from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.ranking.state import RankerState, Stamp
from langchain_uimcp.schema.walk import Json

NOT_RUN = "uimcp_cached"  # in the `response_metadata` of a result for which no tool ran
STEPS = "uimcp_steps"  # in the artifact of a result: the inner steps that ran for it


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
            elif (entry := snapshot.by_local_name.get(name)) and NOT_RUN not in message.response_metadata:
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
