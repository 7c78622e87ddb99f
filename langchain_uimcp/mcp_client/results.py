"""Turns the result of an MCP tool call, as it is on the wire, into the content and artifact of a tool message.

The content holds text, and the images and PDFs that some provider takes. Which of those a given provider takes is
decided for each request, in `providers/tool_results.py`, since a thread may change its model.
"""

import base64
from collections.abc import Callable
from typing import Any

from langchain_core.messages.content import create_file_block, create_image_block, create_text_block
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import ToolException

from langchain_uimcp.schema.media import IMAGE_TYPES, PDF, decoded, description, plain_type, sniffed_type
from langchain_uimcp.schema.storable import encodable, json_text, storable
from langchain_uimcp.schema.walk import Json

_TEXT_TYPES = ("json", "xml", "yaml", "javascript")  # endings of the media types, outside `text/`, that are text


class ResultError(ToolException):
    """A result with `isError`. Its message is the result's text; `content` and `artifact` are all of it."""

    def __init__(self, text: str, content: list[Json] | None = None, artifact: Json | None = None) -> None:
        super().__init__(text)
        self.content: str | list[Any] = text
        if content and not all(map(_is_text, content)):
            self.content = content
        self.artifact = artifact


def convert_result(raw: Json) -> tuple[list[Json], Json | None]:
    """Return the content and artifact of a `CallToolResult`, or raise `ResultError` if it has `isError`."""
    blocks = raw.get("content")
    if blocks is None:
        blocks = []
    elif not isinstance(blocks, list):
        blocks = [blocks]
    content: list[Json] = []
    originals: list[Any] = []
    has_text = False
    for block in blocks:
        converted = _whole(block)
        if converted is None or (_is_text(converted) and converted["text"] != _text_of(block)):
            originals.append(storable(block))
        has_text |= converted is not None and _is_text(converted) and bool(converted["text"].strip())
        content.append(converted or _text_block(_described(block)))
    artifact: Json = {"original_blocks": originals} if originals else {}
    if (structured := raw.get("structuredContent")) is not None:
        artifact["structured_content"] = storable(structured)
        if artifact["structured_content"] != structured:
            artifact["structured_content_json"] = json_text(structured)
        if not has_text and all(block["type"] == "text" for block in content):
            content = [block for block in content if block["text"].strip()]
            content.append(_text_block(json_text(structured)))
    if raw.get("isError") is True:
        text = "\n".join(block["text"] for block in content if _is_text(block))
        if not text.strip():
            text = "The tool failed and gave no reason."
        raise ResultError(text, content, artifact or None)
    return content or [_text_block("")], artifact or None  # OpenAI refuses a list of no blocks


def convert_sdk_result(result: Any, error_class: Callable[[list[Any]], ToolException]) -> tuple[Any, Json | None]:
    """Convert a result for a tool of langchain-mcp-adapters or `langchain.mcp`, whose handler knows `error_class`."""
    if isinstance(result, ToolOutputMixin):  # an interceptor's message or command
        return result, None
    fields = vars(result)
    raw = {
        "content": [storable(block.model_dump(by_alias=True, exclude_none=True)) for block in result.content],
        "structuredContent": fields.get("structured_content", fields.get("structuredContent")),
        "isError": fields.get("is_error", fields.get("isError")),
    }
    try:
        return convert_result(raw)
    except ResultError as error:
        if isinstance(error.content, str):
            raise error_class([_text_block(error.content)]) from None
        raise error_class(error.content) from None


def _is_text(block: Json) -> bool:
    return bool(block["type"] == "text")


def _text_block(text: str) -> Json:
    return dict(create_text_block(encodable(text)))


def _fields(block: Any) -> Json:
    """Return a block's fields, with those of the resource that it embeds."""
    if not isinstance(block, dict):
        return {}
    if isinstance(block.get("resource"), dict):
        return {**block, **block["resource"]}
    return block


def _text_of(block: Any) -> Any:
    return block if isinstance(block, str) else _fields(block).get("text")


def _bytes_of(fields: Json) -> bytes | None:
    return decoded(fields.get("blob", fields.get("data")))


def _whole(block: Any) -> Json | None:
    """Return the LangChain block that holds all that a model needs of `block`, if there is one."""
    fields, text = _fields(block), _text_of(block)
    if isinstance(text, str) and (text or "blob" not in fields):
        return _text_block(text)
    if text is not None and fields.get("type") == "text":
        return _text_block(json_text(text))
    if fields.get("type") not in ("image", "resource") or not (data := _bytes_of(fields)):
        return None
    label = plain_type(fields.get("mimeType"))
    kind = sniffed_type(data) or label
    if kind in IMAGE_TYPES:
        return dict(create_image_block(base64=base64.b64encode(data).decode(), mime_type=kind))
    if kind == PDF:
        return dict(create_file_block(base64=base64.b64encode(data).decode(), mime_type=kind))
    if fields["type"] == "resource" and (kind.startswith("text/") or kind.endswith(_TEXT_TYPES)):
        try:
            return _text_block(data.decode("utf-8-sig"))
        except UnicodeDecodeError:
            return None
    return None


def _described(block: Any) -> str:
    fields = _fields(block)
    kind, label = fields.get("type"), fields.get("mimeType")
    if kind == "resource_link":
        about = description("Link", fields.get("title") or fields.get("name"), label, fields.get("description"))
        uri = fields.get("uri")
        if not isinstance(uri, str):
            return about
        if uri.startswith("data:"):  # a cut address is of no use, but a data URL is the content itself
            uri = uri[:100]
        return f"{about} {uri}"
    if kind in ("image", "audio", "resource"):
        data = _bytes_of(fields)
        size = "unreadable data" if data is None else f"{len(data):,} bytes"
        return description(f"{kind.capitalize()}, not shown", fields.get("uri"), label, size)
    return description("Content of an unknown kind", json_text(block))
