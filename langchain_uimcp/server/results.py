"""Turns an answer into an MCP result, with an upstream's own result passed on as it came."""

import contextlib
from collections.abc import Sequence
from typing import Any

from mcp import types
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from langchain_uimcp.schema.storable import encodable, storable
from langchain_uimcp.schema.walk import Json, compact
from langchain_uimcp.server.tools import Answer

_BLOCK: TypeAdapter[object] = TypeAdapter(types.ContentBlock)
_PROTOCOL_META = "io.modelcontextprotocol/"
_NOTES = "uimcp_notes"


def error_result(text: str) -> Json:
    return {"content": [_text(text)], "isError": True}


def result_of(answer: Answer, received: Sequence[Json]) -> Json:
    """Return a call's result. `received` has the results that upstreams gave during it.

    Several clients show the model only the structured content, if there is any. So a run of steps has none.
    """
    message, received = answer.message, list(map(sendable, received))
    result: Json = {"isError": message.status == "error"}
    if answer.is_direct and received:
        result |= {"content": _blocks(received[-1]), **without_connection_meta(received[-1])}
        if received[-1].get("structuredContent") is not None:
            result["structuredContent"] = received[-1]["structuredContent"]
    else:
        # The summary of a run of steps has their text, and nothing else.
        others = [block for each in received for block in _blocks(each) if block["type"] != "text"]
        result["content"] = [*map(_own_block, _as_list(message.content)), *others]
    return _with_notes(result, answer.notes)


def _with_notes(result: Json, notes: Sequence[str]) -> Json:
    """Add our own lines to a result, in both of the parts that a client may show the model."""
    result = result | {"content": [*result["content"], *map(_text, notes)]}
    if notes and "structuredContent" in result:
        structured = for_handshake_client(result)["structuredContent"]
        result["structuredContent"] = structured | {_NOTES: list(map(encodable, notes))}
    return result


def without_connection_meta(result: Json) -> Json:
    """Return a result's `_meta` field, if it has keys that are about more than the upstream's connection."""
    if not isinstance(meta := result.get("_meta"), dict):
        return {}
    kept = {key: value for key, value in meta.items() if not key.startswith(_PROTOCOL_META)}
    return {"_meta": kept} if kept else {}


def for_handshake_client(result: Json) -> Json:
    """Return a result whose structured content is an object, as it must be before the revision of 2026-07-28."""
    value = result.get("structuredContent", {})
    if isinstance(value, dict):
        return result
    return result | {"structuredContent": {"result": value}}


def sendable(result: Json) -> Json:
    """Return a result that the SDKs can write. Half a surrogate pair or very deep nesting would end the connection."""
    try:
        to_json([[[[result]]]])  # as deep as it will lie in a message
    except ValueError:
        return dict(storable(result))
    return result


def _blocks(result: Json) -> list[Json]:
    return [_legal(block) for block in _as_list(result.get("content") or [])]


def _as_list(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _legal(block: Any) -> Json:
    """Return a block that MCP defines as it is, and any other as text, or a client would lose the whole result."""
    with contextlib.suppress(ValidationError):
        _BLOCK.validate_python(block)
        if "type" in block:
            return dict(block)
    if isinstance(block, str):
        return _text(block)
    return _text(compact(block))


def _own_block(block: str | Json) -> Json:
    """Return one of a LangChain message's blocks as MCP has it."""
    if isinstance(block, str):
        return _text(block)
    if block.get("type") == "image" and "base64" in block:
        return {"type": "image", "data": block["base64"], "mimeType": block.get("mime_type", "image/png")}
    return _text(block.get("text", compact(block)))


def _text(text: str) -> Json:
    return {"type": "text", "text": encodable(text)}
