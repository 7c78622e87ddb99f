"""Langfuse's traces and observations, as its pages, its API and its exports give them."""

from collections import Counter
from collections.abc import Iterator

from langchain_uimcp.comparison.logs.content import fields_of, first, fold, listed, object_in, objects
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.spans import Kind, Span, as_request
from langchain_uimcp.comparison.logs.times import time_in
from langchain_uimcp.schema.walk import Json

_KINDS: dict[str, Kind] = {
    "generation": "model",
    "tool": "tool",
    **dict.fromkeys(("span", "event", "agent", "chain", "retriever", "evaluator", "embedding", "guardrail"), "other"),
}


def recognises(fields: Json) -> bool:
    if "role" in fields or "messages" in fields:
        return False
    if "observations" in fields:
        return "trace" in fields or {"id", "timestamp"} <= fields.keys() or _holds_observation(fields)
    is_listed_trace = {"id", "timestamp", "tags"} <= fields.keys() and bool(fields.keys() & {"projectid", "bookmarked"})
    return is_listed_trace or _is_observation(fields)


def _holds_observation(fields: Json) -> bool:
    return any(_is_observation(fields_of(each)) for each in objects(fields["observations"]))


def _is_observation(fields: Json) -> bool:
    kind = fold(fields.get("type"))
    if kind == "generation" and "input" in fields:
        return True
    return kind in _KINDS and "traceid" in fields and "attributes" not in fields


def spans(records: list[Json], unread: Counter[str]) -> Iterator[Span]:
    for number, fields in enumerate(records):
        if _is_observation(fields):
            yield _span(fields, str(fields.get("traceid", f"langfuse {number}")), number)
            continue
        trace = object_in(fields.get("trace")) or fields
        # A download lists the observations twice, and only the outer ones have their input and output.
        observations = objects(first(fields, "observations") or trace.get("observations"))
        for place, each in enumerate([trace, *map(fields_of, observations)]):
            yield _span(each, str(trace.get("id", f"langfuse {number}")), place)


def _span(fields: Json, trace: str, number: int) -> Span:
    kind = _KINDS.get(fold(fields.get("type")), "other")
    if kind == "model" and "embed" in str(first(fields, "model", "providedmodelname")):
        return Span(trace, str(number), "other", {}, None)
    request, metadata = as_request(fields.get("input")), object_in(fields.get("metadata"))
    attributes = object_in(metadata.get("attributes"))
    settings = object_in(fields.get("modelparameters"))
    tools = [*listed(decoded(request.get("tools")))]
    for source in (metadata.get("tools"), attributes.get("genai.tool.definitions"), settings.get("tools")):
        tools += listed(decoded(source))
    if isinstance(messages := request.get("messages"), list):
        tools += [message["content"] for message in messages if _is_definition(message)]
        request = request | {"messages": [message for message in messages if not _is_definition(message)]}
    system = {"instructions": settings["instructions"]} if "instructions" in settings else {}
    return Span(
        trace,
        str(fields.get("id", number)),
        kind,
        system | request | {"tools": tools},
        fields.get("output"),
        time_in(fields),
        parent=str(fields.get("parentobservationid", "")),
        session=str(fields.get("sessionid", "")),
    )


def _is_definition(message: object) -> bool:
    """Return whether a message is a tool's definition, which Langfuse's LangChain handler appends to the input."""
    if not isinstance(message, dict) or message.get("role") != "tool" or message.get("tool_call_id"):
        return False
    content = message.get("content")
    return isinstance(content, dict) and bool(content.keys() & {"function", "input_schema", "parameters"})
