"""Fits the tool results in a request to what its model takes. The thread itself keeps them whole.

A block's fate depends only on the blocks before it, so a longer request starts as the last one did, which prompt
caches and Claude's thinking need. Blocks in a provider's own form are the caller's choice and pass untouched.
"""

import base64
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from langchain_uimcp.providers.result_limits import MANY_IMAGES, ResultLimits
from langchain_uimcp.schema.media import IMAGE_TYPES, PDF, decoded, description, longest_side, plain_type, sniffed_type
from langchain_uimcp.schema.storable import encodable, storable
from langchain_uimcp.schema.walk import Json

_NO_OUTPUT = "[No output]"
_NOT_TAKEN = "this model does not take it"
_OPAQUE = ("", "application/octet-stream")


def fit_results(messages: Sequence[BaseMessage], limits: ResultLimits | None) -> list[BaseMessage]:
    """Return the messages with a short description in place of each block of a result that would be refused."""
    if limits is None:
        return list(messages)
    budget = _MediaBudget(limits)
    fitted = []
    for message in messages:
        # OpenAI's computer tool answers with a screenshot in a form of its own.
        if isinstance(message, ToolMessage) and message.additional_kwargs.get("type") != "computer_call_output":
            if (content := _fitted_content(message, limits, budget)) != message.content:
                message = message.model_copy(update={"content": content})
        elif isinstance(message.content, list):
            budget.count_images(message.content)
        fitted.append(message)
    return fitted


def _fitted_content(message: ToolMessage, limits: ResultLimits, budget: "_MediaBudget") -> str | list[Any]:
    is_error = message.status == "error"
    if isinstance(message.content, str):
        text = encodable(message.content)
        if is_error and not text.strip():
            return _NO_OUTPUT
        if limits.parses_text and _parses_badly(text):
            return [{"type": "text", "text": text}]
        return text
    blocks: list[Any] = []
    for block in message.content:
        if not isinstance(block, dict):
            blocks.append(block)
        elif _is_media(block):
            blocks.append(budget.fit(block, is_error))
        elif block.get("type") != "text" or not isinstance(block.get("text"), str):
            blocks.append(block)
        elif block["text"].strip():
            blocks.append(block | {"text": encodable(block["text"])})
    if limits.joins_text and blocks and all(map(_is_text, blocks)):
        return "\n".join(block if isinstance(block, str) else block["text"] for block in blocks)
    if blocks or (limits.empty_success and not is_error):
        return blocks
    return _NO_OUTPUT


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or (block.get("type") == "text" and isinstance(block.get("text"), str))


def _parses_badly(text: str) -> bool:
    """Whether `text` is JSON that cannot be read, or cannot be written again."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError:
        return False
    except (RecursionError, ValueError):
        return True
    return bool(storable(value) != value)


def _is_media(block: Json) -> bool:
    is_kind = block.get("type") in ("image", "file", "audio")
    return is_kind and "source_type" not in block and ("base64" in block or "url" in block)


class _MediaBudget:
    """The images and files that one request holds so far."""

    def __init__(self, limits: ResultLimits) -> None:
        self._limits = limits
        self._images = self._files = self._size = self._longest_side = 0

    def count_images(self, content: list[Any]) -> None:
        """Count the images of a message that is not ours to change."""
        for block in content:
            if isinstance(block, dict) and block.get("type") in ("image", "image_url"):
                self._images += 1
                self._size += len(block.get("base64") or "")

    def fit(self, block: Json, is_error: bool) -> Json:
        """Return the block under its true media type and count it, or return a description of it."""
        kind, label, url = block["type"], plain_type(block.get("mime_type")), block.get("url")
        data, true_type = None, label
        if url is None and (data := decoded(block.get("base64"))):
            true_type = sniffed_type(data) or label
        if is_error and not self._limits.media_in_errors:
            reason = "this model takes only text in an error"
        elif not self._takes(kind, true_type, is_link=url is not None):
            reason = _NOT_TAKEN
        elif url is not None:
            is_reachable = str(url).partition(":")[0].lower() in (*self._limits.url_schemes, "data")
            reason = self._add(kind, 0, 0) if is_reachable else _NOT_TAKEN
        elif not data or (true_type in (*IMAGE_TYPES, PDF) and not sniffed_type(data)):
            reason = "its data is damaged"
        else:
            block = block | {"base64": base64.b64encode(data).decode(), "mime_type": true_type}
            reason = self._add(kind, len(block["base64"]), longest_side(data))
        if reason:
            size = data and f"{len(data):,} bytes"
            return {
                "type": "text",
                "text": description(f"{kind.capitalize()}, not shown", url, true_type, size, reason),
            }
        if kind == "image" and self._limits.images_as_urls:
            return {"type": "image_url", "image_url": {"url": url or f"data:{true_type};base64,{block['base64']}"}}
        is_named = {"filename", "name"} & {*block, *(block.get("extras") or ())}
        if kind == "file" and true_type == PDF and self._limits.needs_file_names and url is None and not is_named:
            # Bedrock allows no dot in a name and no name twice. OpenAI goes by the ending.
            name = f"document-{self._files}"
            return block | {"extras": {**(block.get("extras") or {}), "name": name, "filename": f"{name}.pdf"}}
        return block

    def _takes(self, kind: str, media_type: str, *, is_link: bool) -> bool:
        limits = self._limits
        if kind == "audio":
            return limits.audio
        if kind == "image":
            return media_type in limits.image_types or (is_link and not media_type and bool(limits.image_types))
        if media_type == PDF or (is_link and not media_type):
            return limits.pdfs
        return limits.other_files and media_type not in _OPAQUE

    def _add(self, kind: str, size: int, side: int) -> str:
        """Count a block, or return why there is no room for it."""
        limits, is_image, longest = self._limits, kind == "image", max(self._longest_side, side)
        if not is_image:
            max_size, is_full = limits.max_file_size, self._files >= limits.max_files
        elif longest > limits.max_side_of_many:
            max_size, is_full = limits.max_image_size, self._images >= MANY_IMAGES
        else:
            max_size, is_full = limits.max_image_size, self._images >= limits.max_images
        if side > limits.max_side or size > min(max_size, limits.max_total_size):
            return "it is too large for this model"
        if is_full or self._size + size > limits.max_total_size:
            return "the conversation holds as many images or files as this model takes"
        self._size, self._longest_side = self._size + size, longest
        if is_image:
            self._images += 1
        else:
            self._files += 1
        return ""
