"""Gives each call of a reply an id of its own. Some servers give parallel calls one id, or none."""

import uuid
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from langchain_uimcp.schema.walk import Json

_ID_LENGTH = 9  # Mistral takes nine letters or digits and nothing else, and every other provider takes those


def with_distinct_ids(message: AIMessage, taken: Collection[str] = ()) -> AIMessage:
    """Return the reply with a new id for each call that has none, or that of an earlier call.

    Args:
        taken: The ids of the reply's calls that a stream has passed on already.
    """
    chunks = getattr(message, "tool_call_chunks", None)
    calls: Sequence[Any] = chunks or [*message.tool_calls, *message.invalid_tool_calls]
    seen, ids = {"", *taken}, []
    for call in calls:
        key = call["id"] or ""
        continues = bool(taken) and not call["name"]  # the rest of a call that the stream has begun
        ids.append(uuid.uuid4().hex[:_ID_LENGTH] if key in seen and not continues else None)
        seen.add(key)
    if not any(ids):
        return message

    def renamed(blocks: Sequence[Any]) -> list[Any]:
        waiting = [(call["id"] or "", call["name"], new) for call, new in zip(calls, ids, strict=True)]
        return [_renamed(block, waiting) for block in blocks]

    both = renamed(calls)
    update: Json = {
        "tool_calls": both[: len(message.tool_calls)],
        "invalid_tool_calls": both[len(message.tool_calls) :],
    }
    if chunks:
        parsed = AIMessageChunk(content="", tool_call_chunks=both)
        update = {"tool_call_chunks": both, **{key: getattr(parsed, key) for key in update}}
    if isinstance(message.content, list):
        update["content"] = renamed(message.content)
    if isinstance(raw := message.additional_kwargs.get("tool_calls"), list):
        update["additional_kwargs"] = message.additional_kwargs | {"tool_calls": renamed(raw)}
    return message.model_copy(update=update)


def _renamed(block: Any, waiting: list[tuple[str, str, str | None]]) -> Any:
    """Give a block the new id of the first waiting call that it repeats, and take that call off the list."""
    if not isinstance(block, dict):
        return block
    field = "call_id" if "call_id" in block else "id"
    name = (block["function"] if isinstance(block.get("function"), dict) else block).get("name")
    for index, (old, called, new) in enumerate(waiting):
        if (old, called) == (block.get(field) or "", name):
            del waiting[index]
            return block | {field: new} if new else block
    return block
