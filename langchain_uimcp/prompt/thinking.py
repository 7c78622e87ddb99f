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

from langchain_uimcp.catalog.spec import provider_extras
from langchain_uimcp.catalog.tool import definition_of
from langchain_uimcp.prompt.history import block_type
from langchain_uimcp.prompt.notes import REPLY_TYPES, note_of

PREFIX = "prefix"
_HASH_CHARS = 10
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_GATEWAY_KEYS = ("reasoning_details", "thinking_blocks")  # where the clients of OpenRouter and LiteLLM keep it
_NO_TEXT = "(no reply)"


def with_valid_thinking(messages: Sequence[BaseMessage], tools: Sequence[Any]) -> tuple[list[BaseMessage], str]:
    """Return the messages to send, and the hash to note on the reply."""
    digest, sent = hashlib.sha256(_encoded([_tool_parts(tool) for tool in tools])), []
    for message in messages:
        if message.type in REPLY_TYPES:
            noted = note_of(message).get(PREFIX)
            if not (noted and digest.hexdigest().startswith(noted)):
                message = _without_thinking(message)
        sent.append(message)
        digest.update(_encoded(_message_parts(message)))
    return sent, digest.hexdigest()[:_HASH_CHARS]


def _without_thinking(message: Any) -> Any:
    content = message.content
    if isinstance(content, list) and any(map(_is_thinking, content)):
        content = [block for block in content if not _is_thinking(block)]
        if not (content or message.tool_calls):  # it would be dropped, and a native addition before it refused
            content = _NO_TEXT
    extra = {key: value for key, value in message.additional_kwargs.items() if key not in _GATEWAY_KEYS}
    return message.model_copy(update={"content": content, "additional_kwargs": extra})


def _is_thinking(block: Any) -> bool:
    return block_type(block) in _THINKING_TYPES


def _tool_parts(tool: Any) -> Any:
    extras = provider_extras(tool) if isinstance(tool, BaseTool) else {}
    return [_without_breakpoint(definition_of(tool)), _without_breakpoint(extras)]


def _message_parts(message: Any) -> Any:
    """Return what a provider sees of a message. Cache breakpoints move, and are no part of the prefix."""
    parts = message.content
    if isinstance(parts, str):
        parts = [parts]
    content = []
    for part in parts:
        if isinstance(part, str):
            content.append({"type": "text", "text": part})
        elif "cachePoint" not in part:
            content.append(_without_breakpoint(part))
    if message.type in REPLY_TYPES:
        return ["ai", content, [[call["id"], call["name"], call["args"]] for call in message.tool_calls]]
    return [message.type, content, vars(message).get("status")]


def _without_breakpoint(block: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _encoded(value: Any) -> bytes:
    # A store may give the keys of a message's JSON back in another order.
    return json.dumps(value, sort_keys=True, default=str).encode()
