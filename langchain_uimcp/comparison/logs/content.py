"""Sorts a logged message's content into text, tool calls, tool results and what a replay cannot use."""

import json
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.messages.tool import tool_call
from pydantic import BaseModel

from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

# Kinds and keys are spelt as `fold` returns them.
_CALLS = {"tooluse", "toolcall", "functioncall", "mcptooluse", "mcpcall", "customtoolcall"}
_RESULTS = {
    "toolresult",
    "functionresponse",
    "functioncalloutput",
    "mcptoolresult",
    "customtoolcalloutput",
    "toolcallresponse",
}
_REASONING = {"reasoning", "thinking", "redactedthinking", "reasoningcontent"}
_MARKERS = {"cachepoint", "cachecontrol", "thought", "thoughtsignature", "index", "additionaltools", "remove"}
_MEDIA = {"imageurl": "image", "inputimage": "image", "inputaudio": "audio", "inputfile": "file", "document": "file"}


def fold(name: object) -> str:
    """Return a key or a kind in lower case, without `_` and `-`, so that every provider's spelling is the same."""
    return str(name).strip().lower().replace("_", "").replace("-", "")


def fields_of(value: Any) -> Json:
    """Return an object's fields that are set, so that `toolUseId` and `tool_use_id` are both `tooluseid`."""
    if isinstance(value, dict):
        return {fold(key): item for key, item in value.items() if item is not None}
    if isinstance(value, BaseModel):
        return fields_of(value.model_dump())
    raise TypeError(f"expected an object, not {type(value).__name__}")


def first(fields: Json, *keys: str) -> Any:
    """Return the value of the first of these keys that the fields have, or `None`."""
    return next((fields[key] for key in keys if key in fields), None)


def objects(value: Any) -> list[Json]:
    """Return the objects in a list, or the one that the value is."""
    return [item for item in listed(value) if isinstance(item, dict)]


def object_in(value: Any) -> Json:
    """Return the fields of an object or of its JSON text, and none for anything else."""
    return fields_if_object(decoded(value))


def fields_if_object(value: Any) -> Json:
    """Return the fields of an object, and none for anything else."""
    if isinstance(value, dict):
        return fields_of(value)
    return {}


def as_blocks(content: Any) -> Any:
    """Return the blocks that a tracer wrote as JSON text. Any other text is the message's own."""
    blocks = decoded(content)
    if not isinstance(content, str) or not isinstance(blocks, list):
        return content
    kinds = {fold(block.get("type") or next(iter(block), "")) for block in objects(blocks)}
    if kinds.isdisjoint({"text", "inputtext", "outputtext", *_CALLS, *_RESULTS}):
        return content
    return blocks


def qualified_name(name: str, namespace: Any) -> str:
    """Return a tool's name as MCP hosts spell it, if its namespace is a server's."""
    if str(namespace).startswith("mcp__"):
        return f"{namespace.rstrip('_')}__{name}"
    return name


def listed(value: Any) -> list[Any]:
    """Return a list as it is, `None` as an empty one, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    if value is None:
        return []
    return [value]


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else compact(value)


def label(kind: object) -> str:
    """Return a log's own name for a kind of content, on one short line."""
    return shorten("".join(filter(str.isprintable, str(kind))), 80) or "unnamed content"


@dataclass
class Content:
    """The blocks of one message, sorted by kind."""

    texts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ToolMessage] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.texts)

    def add(self, content: Any, *, in_result: bool = False) -> None:
        """Read a string, a block or a list of blocks, in any provider's form."""
        for block in listed(content):
            if isinstance(block, dict | BaseModel):
                self._add_block(block, in_result)
            else:
                self.texts.append(as_text(block))

    def add_call(self, call: Any) -> None:
        outer = fields_of(call)
        fields = outer | fields_of(first(outer, "function", "custom") or {})
        name, args = first(fields, "name", "toolname"), first(fields, "args", "arguments", "input", "parameters")
        args = args or fields.get("partialjson")  # where LangChain keeps those of a streamed reply
        if not isinstance(name, str):
            raise ValueError('a tool call needs a "name"')
        if server := first(fields, "servername", "serverlabel"):
            name = f"mcp__{server}__{name}"
        name = qualified_name(name, fields.get("namespace"))
        call_id = str(first(fields, "callid", "tooluseid", "toolcallid", "id") or "")
        if (arguments := as_arguments(args)) is None:
            self.unread.append(f"call to {label(name)} whose arguments are not a JSON object")
            return
        self.calls.append(tool_call(name=name, args=arguments, id=call_id))
        if fold(fields.get("type")) == "mcpcall":  # OpenAI ran it, and the item holds the result too
            self.add_result(fields)

    def add_result(self, fields: Json) -> None:
        value = first(fields, "content", "output", "outputs", "response", "result", "error")
        if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the AI SDK's wrapper
            value = value["value"]
        if isinstance(value, dict) and len(value) == 1 and value.keys() <= {"output", "result", "content"}:
            (value,) = value.values()  # Gemini takes only objects, so callers wrap their text
        if isinstance(value, dict):
            value = compact(value)
        inner = Content(unread=self.unread)
        inner.add(value, in_result=True)
        inner.add(fields.get("parts"), in_result=True)
        call_id = first(fields, "toolcallid", "tooluseid", "callid")
        if not call_id and "role" not in fields:  # a message's `id` is its own, and a block's is its call's
            call_id = fields.get("id")
        name = first(fields, "name", "toolname")
        self.results.append(ToolMessage(inner.text, tool_call_id=str(call_id or ""), name=name and str(name)))

    def _add_block(self, block: Any, in_result: bool) -> None:
        fields = fields_of(block)
        # Gemini and Bedrock give a block no type: its one key says what it is.
        key = next((key for key in fields if key not in _MARKERS), "cachepoint")
        kind = fold(fields.get("type", key))
        body = fields if "type" in fields else fields.get(key)
        if kind in _REASONING or kind in _MARKERS or fields.get("thought") is True:
            return
        if kind in _CALLS and not in_result:
            self.add_call(body)
        elif kind in _RESULTS and not in_result:
            self.add_result(fields_of(body))
        elif isinstance(text := first(fields, "text", "refusal"), str):
            self.texts.append(text)
        elif kind == "text" and isinstance(fields.get("content"), str):  # OpenTelemetry's part
            self.texts.append(fields["content"])
        elif kind in ("inlinedata", "filedata"):
            media = str(fields_of(body).get("mimetype")).partition("/")[0]
            self.unread.append(media if media in ("image", "audio", "video") else "file")
        elif in_result and (data := _data(kind, fields)) is not None:
            self.texts.append(as_text(data))
        elif in_result and "type" not in fields and kind not in ("image", "video", "document"):
            self.texts.append(compact(block))  # a tool's own records
        else:
            self.unread.append(_MEDIA.get(kind) or label(fields.get("type", _as_spelt(key, block))))


def _as_spelt(key: str, block: Any) -> Any:
    """Return a folded key as the block itself spells it."""
    if not isinstance(block, dict):
        return key
    return next((name for name in block if fold(name) == key), key)


def _data(kind: str, fields: Json) -> Any:
    """Return the data in Bedrock's `json` block or Cohere's `document`."""
    if kind == "document" and isinstance(document := fields.get("document"), dict):
        return document.get("data")
    return fields.get("json")


def as_arguments(value: Any) -> Json | None:
    """Return a call's arguments from an object or its JSON text, or `None` if they are neither."""
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "{}", strict=False)
        except (ValueError, RecursionError):
            return None
    if isinstance(value, dict):
        return value
    if not value:
        return {}
    return None
