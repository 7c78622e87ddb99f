"""Leaves out of a request the signed thinking that its provider would refuse.

The newest Claude models bind a thinking block to the tools, system prompt and messages that came before it. Each
reply is noted with a hash of those. A block is sent back only while the request up to it still has that hash. The
stored history is not touched, and the choice is the same on every later request, so the new prefix holds.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from langchain_uimcp.catalog.extras import provider_extras
from langchain_uimcp.catalog.tool import definition_of
from langchain_uimcp.prompt.notes import REPLY_TYPES, note_of

PREFIX = "prefix"
_HASH_CHARS = 10
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_GATEWAY_KEYS = ("reasoning_details", "thinking_blocks")  # where the clients of OpenRouter and LiteLLM keep it
_NO_TEXT = "(no reply)"


def with_valid_thinking(
    messages: Sequence[BaseMessage], tools: Sequence[Any], lane: str, *, extends_lane: bool
) -> tuple[list[BaseMessage], str]:
    """Return the messages to send, and the hash to note on the reply.

    Args:
        extends_lane: Whether the request repeats all that its lane has sent. That is all we know of replies from
            before notes had a hash, until a reply that has one shows whether they still fit.
    """
    head = [_tool_parts(tool) for tool in tools]
    hashed = (index for index, message in enumerate(messages) if _noted_hash(message, lane))
    first = next(hashed, len(messages))
    if first == len(messages):
        return _filtered(messages, head, trusted=first if extends_lane else 0)
    fits = _filtered(messages[:first], head, trusted=first)[1] == _noted_hash(messages[first], lane)
    return _filtered(messages, head, trusted=first if fits else 0)


def _filtered(messages: Sequence[BaseMessage], head: Any, trusted: int) -> tuple[list[BaseMessage], str]:
    """Drop the thinking that does not fit. A reply without a hash keeps it only among the first `trusted` messages."""
    digest, sent = hashlib.sha256(_encoded(head)), []
    for index, message in enumerate(messages):
        if message.type in REPLY_TYPES:
            noted = note_of(message).get(PREFIX)
            if not (digest.hexdigest().startswith(noted) if noted else index < trusted):
                message = _without_thinking(message)
        sent.append(message)
        digest.update(_encoded(_message_parts(message)))
    return sent, digest.hexdigest()[:_HASH_CHARS]


def _noted_hash(message: BaseMessage, lane: str) -> str | None:
    note = note_of(message) if message.type in REPLY_TYPES else {}
    return note.get(PREFIX) if note.get("lane") == lane else None


def _without_thinking(message: Any) -> Any:
    content = message.content
    if isinstance(content, list) and any(map(_is_thinking, content)):
        # A reply that became empty would be dropped, and leave a native addition in a place that is refused.
        content = [block for block in content if not _is_thinking(block)] or ([] if message.tool_calls else _NO_TEXT)
    extra = {key: value for key, value in message.additional_kwargs.items() if key not in _GATEWAY_KEYS}
    return message.model_copy(update={"content": content, "additional_kwargs": extra})


def _is_thinking(block: Any) -> bool:
    if isinstance(block, dict) and block.get("type") == "non_standard":
        block = block.get("value")
    return isinstance(block, dict) and block.get("type") in _THINKING_TYPES


def _tool_parts(tool: Any) -> Any:
    extras = provider_extras(tool) if isinstance(tool, BaseTool) else {}
    return [_without_breakpoint(definition_of(tool)), _without_breakpoint(extras)]


def _message_parts(message: Any) -> Any:
    """Return what a provider sees of a message. Cache breakpoints move, and are no part of the prefix."""
    parts: list[Any] = [message.content] if isinstance(message.content, str) else message.content
    blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    content = [_without_breakpoint(block) for block in blocks if "cachePoint" not in block]
    if message.type in REPLY_TYPES:
        return ["ai", content, [[call["id"], call["name"], call["args"]] for call in message.tool_calls]]
    return [message.type, content, vars(message).get("status")]


def _without_breakpoint(block: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _encoded(value: Any) -> bytes:
    # A store may give the keys of a message's JSON back in another order.
    return json.dumps(value, sort_keys=True, default=str).encode()
