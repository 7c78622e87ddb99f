"""Where a span keeps a model call: the GenAI conventions old and new, OpenInference's, and the AI SDK's."""

import re
from typing import Any

from langchain_uimcp.comparison.logs.content import as_blocks, first, listed, objects
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.spans import Kind, as_request
from langchain_uimcp.schema.walk import Json

Events = list[tuple[str, Json]]

_INPUTS = ("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages", "ai.prompt.messages")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "llm.output_messages")
_RAW_INPUTS = ("input.value", "langfuse.observation.input", "gcp.vertex.agent.llm_request")
_RAW_OUTPUTS = ("output.value", "langfuse.observation.output", "gcp.vertex.agent.llm_response")
_TOOLS = ("gen_ai.tool.definitions", "llm.request.functions", "llm.tools", "ai.prompt.tools")
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "langfuse.observation.type")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "completion", "generation"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def span_kind(attributes: Json, events: Events) -> Kind:
    stated = str(first(attributes, *_KIND_KEYS) or "").lower()
    if stated in _KINDS:
        return _KINDS[stated]
    if stated.startswith(("embed", "rerank", "retriev", "invoke_", "create_", "agent", "chain")):
        return "other"
    has_input = any(key.startswith((*_INPUTS, "gcp.vertex.agent.llm_request")) for key in attributes)
    if has_input or any(name.startswith("gen_ai.") for name, _ in events):
        return "model"
    return "other"


def span_session(attributes: Json) -> str:
    return str(first(attributes, "gen_ai.conversation.id", "session.id") or "")


def span_exchange(attributes: Json, events: Events) -> tuple[Json, Any]:
    """Return the span's request and response."""
    if "embed" in str(first(attributes, *_KIND_KEYS)).lower():
        return {}, None
    logged = objects(decoded(attributes.get("events")))  # Logfire keeps them in an attribute
    events = [*events, *((str(event.get("event.name")), event) for event in logged)]
    attributes = {key: value for _, event in events for key, value in event.items() if "." in key} | attributes
    said, chosen = _from_events(events)
    request = as_request(_messages(_found(attributes, _INPUTS)) or said or first(attributes, *_RAW_INPUTS))
    if tools := [_tool(tool) for tool in listed(_found(attributes, _TOOLS))]:
        request = request | {"tools": tools}
    system = first(attributes, "gen_ai.system_instructions", "gen_ai.system.instructions")
    if system and not any(message.get("role") == "system" for message in objects(request.get("messages"))):
        request = request | {"system": as_blocks(system)}
    response = _messages(_found(attributes, _OUTPUTS), "assistant") or chosen
    return request, response or first(attributes, *_RAW_OUTPUTS, "ai.response.toolCalls", "ai.response.text")


def _found(attributes: Json, names: tuple[str, ...]) -> Any:
    """Return the first of these attributes, whether it is whole or spread over keys such as `NAME.0.role`."""
    for name in names:
        spread = {
            key.removeprefix(f"{name}."): value for key, value in attributes.items() if key.startswith(f"{name}.")
        }
        if isinstance(indexed := _nested(spread), list):
            return indexed
        if attributes.get(name):
            return decoded(attributes[name])
    return None


def _nested(flat: Json) -> Any:
    """Return the objects and lists that dotted keys spell."""
    tree: Json = {}
    branches: dict[str, Json] = {}
    for key, value in flat.items():
        head, dot, rest = str(key).partition(".")
        if dot:
            branches.setdefault(head, {})[rest] = value
        else:
            tree[head] = value
    tree |= {head: _nested(branch) for head, branch in branches.items()}
    indices = sorted((key for key in tree if key.isdecimal()), key=lambda key: (len(key), key))
    if indices:
        return [tree[index] for index in indices]
    return tree


def _unwrapped(item: Any, wrapper: str) -> Any:
    """Return an item of a list without the name that OpenInference puts it under, as in `message.role`."""
    if isinstance(item, dict):
        item = _nested(item)
    if isinstance(item, dict) and isinstance(item.get(wrapper), dict):
        return item[wrapper]
    return item


def _tool(item: Any) -> Any:
    tool = _unwrapped(item, "tool")
    if isinstance(tool, dict):
        return tool.get("json_schema", tool)
    return tool


def _messages(value: Any, role: str | None = None) -> Any:
    if not isinstance(value, list):
        return value
    return [_message(_unwrapped(item, "message"), role) for item in value]


def _message(item: Any, role: str | None) -> Any:
    if not isinstance(item, dict) or "type" in item:
        return item
    message = {"role": role} | item
    if "contents" in item:
        blocks = objects([_unwrapped(block, "message_content") for block in listed(item["contents"])])
        message["content"] = [block for block in blocks if block.get("type") != "tool_use"] or item.get("content")
    message["content"] = as_blocks(message.get("content"))
    message["tool_calls"] = [_unwrapped(call, "tool_call") for call in listed(decoded(item.get("tool_calls")))]
    return message


def _from_events(events: Events) -> tuple[list[Any], list[Any]]:
    """Return the request's messages and the reply, where each is an event of its own."""
    said, chosen = [], []
    for name, attributes in events:
        body = next(iter(objects(decoded(attributes.get("gen_ai.event.content")))), attributes)
        if match := _MESSAGE_EVENT.fullmatch(name):
            message = _message({key: body[key] for key in ("content", "tool_calls") if key in body}, match[1])
            said.append(message | {"tool_call_id": body.get("id")})
        elif name == "gen_ai.choice" and not body.get("index"):
            reply = decoded(body.get("message"))
            if not isinstance(reply, dict):
                reply = {"content": body.get("message", body.get("content"))}
            chosen.append(_message({"tool_calls": body.get("tool_calls")} | reply, "assistant"))
    return said, chosen
