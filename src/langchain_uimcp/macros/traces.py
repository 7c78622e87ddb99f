"""The successful calls of a conversation, each with the earlier results that its arguments may have come from."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langchain_uimcp.apps.opcodes import parse_opcodes
from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.catalog.names import MACRO_SERVER, RUN_ID
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.execution.secrets import MASK, Secrets, secrets_in, write_only
from langchain_uimcp.macros.values import Path, Result, as_text
from langchain_uimcp.ranking.history import steps_of
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

LONG = "uimcp_long"
_VALUE_CHARS, _CALLS = 2000, 200
_LOOK_BACK, _ORIGINS, _LEAVES, _DEPTH, _EMBEDDED = 12, 8, 5000, 6, 8


@dataclass(frozen=True)
class TracedCall:
    server: str
    tool: str
    arguments: Json
    """With secret values masked."""
    verb: str = "call"
    """"call", "opcode", "run" for a promoted macro, or "live" for a control that only the running app has."""
    origins: dict[str, list[Any]] = field(default_factory=dict)
    """By argument: `[calls back, path in that result, text before, text after]` for each place that it is found."""


@dataclass(frozen=True)
class Trace:
    request: str
    calls: list[TracedCall]


def turns_of(messages: Sequence[BaseMessage]) -> list[Sequence[BaseMessage]]:
    starts = [0, *(n for n, message in enumerate(messages) if n and isinstance(message, HumanMessage))]
    return [messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def trace_of(messages: Sequence[BaseMessage], snapshot: Snapshot) -> Trace:
    secrets, made = Secrets(), dict[str | None, Any]()
    calls: list[tuple[TracedCall, Result]] = []
    for message in messages:
        if isinstance(message, AIMessage):
            made = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := made.get(message.tool_call_id)):
            calls += _calls(call["name"], call["args"], message, snapshot, secrets)
    traced = []
    for number, (call, _) in enumerate(calls):
        earlier = [result for _, result in reversed(calls[max(number - _LOOK_BACK, 0) : number])]
        origins = {name: list(islice(_origins(value, earlier), _ORIGINS)) for name, value in call.arguments.items()}
        origins = {name: [[*o[:2], *secrets.mask(o[2:])] for o in found] for name, found in origins.items() if found}
        traced.append(TracedCall(call.server, call.tool, secrets.mask(call.arguments), call.verb, origins))
    request = "\n".join(message.text for message in messages if isinstance(message, HumanMessage))
    return Trace(secrets.mask(request), traced)


def storable(trace: Trace) -> Trace:
    """A long value is kept as a digest: that is enough to tell when two are the same, and it becomes a parameter."""

    def kept(value: Any) -> Any:
        text = as_text(value)
        return (
            value
            if len(text) <= _VALUE_CHARS
            else {LONG: hashlib.sha256(ascii(text).encode()).hexdigest()[:16], "like": type(value)()}
        )

    calls = [replace(call, arguments={k: kept(v) for k, v in call.arguments.items()}) for call in trace.calls[:_CALLS]]
    return Trace(shorten(trace.request, 500), calls)


def _calls(
    name: str, arguments: Json, message: ToolMessage, snapshot: Snapshot, secrets: Secrets
) -> Iterator[tuple[TracedCall, Result]]:
    entry = snapshot.by_local_name.get(name)
    if entry is None or _was_overruled(message):
        return
    secrets.add(_secrets_typed(entry, arguments, message))
    if entry.id == RUN_ID or entry.record.opcode:
        for step in steps_of(message):
            app, _, element = step["tool"].partition("/")
            yield TracedCall(app, element, step["arguments"], "live" if step["live"] else "opcode"), Result("")
    elif message.status != "error":
        data = message.artifact.get("structured_content") if isinstance(message.artifact, dict) else None
        verb = "run" if entry.record.server == MACRO_SERVER else "call"
        yield TracedCall(entry.record.server, entry.record.name, arguments, verb), Result(str(message.text), data)


def _was_overruled(message: ToolMessage) -> bool:
    """A person answered for the tool or changed its call, so the call in the history is not one that ran."""
    answered = message.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
    return answered or message.text.startswith("Note: a human reviewer replaced")


def _secrets_typed(entry: Entry, arguments: Json, message: ToolMessage) -> list[Any]:
    """A result's steps have them masked, but the model's own call holds them, and so may the user's request."""
    shown = [value for step in steps_of(message) for value in step["arguments"].values()]
    if entry.id != RUN_ID or MASK not in shown:
        return secrets_in(arguments, write_only(entry.record.input_schema))
    given = [value for each in parse_opcodes(arguments["opcodes"]) for value in (*each.args, *each.kwargs.values())]
    return [value for value in given if value not in shown and str(value) not in shown]


def _origins(value: Any, earlier: list[Result]) -> Iterator[list[Any]]:
    if value is None or isinstance(value, bool) or value in ("", MASK, [], {}):
        return
    for back, result in enumerate(earlier, 1):
        for path, found in islice(_places(result), _LEAVES):
            if type(found) is type(value) and found == value:
                yield [back, list(path), "", ""]
    for back, result in enumerate(earlier, 1):
        if isinstance(value, str) and _EMBEDDED <= len(result.text) < len(value) and result.text in value:
            yield [back, [], *value.split(result.text, 1)]


def _places(result: Result) -> Iterator[tuple[Path, Any]]:
    yield (), result.text
    for source in result.sources:
        yield from _within(source, ())


def _within(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if path and path != ("text",):
        yield path, value
    if len(path) < _DEPTH and isinstance(value, dict | list) and path != ("json",):
        parts = list(value.items() if isinstance(value, dict) else enumerate(value))
        for key, part in parts + ([(-1, value[-1])] if isinstance(value, list) and len(value) > 1 else []):
            yield from _within(part, (*path, key))
