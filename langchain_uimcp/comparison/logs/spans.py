"""The one form into which every tracing tool's export is read, and how its spans become exchanges."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

from langchain_core.messages import AIMessage

from langchain_uimcp.comparison.logs.bodies import has_history, read_exchange
from langchain_uimcp.comparison.logs.content import fields_of, objects
from langchain_uimcp.comparison.logs.definitions import definitions_in
from langchain_uimcp.comparison.logs.exchanges import Exchange, prefixes_of, request_of
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.messages import has_role, is_history
from langchain_uimcp.comparison.logs.streams import streamed
from langchain_uimcp.comparison.logs.times import note_request_time
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

Kind = Literal["model", "tool", "other"]


@dataclass
class Span:
    """One traced operation: a model call, a tool call or anything around them."""

    trace: str
    id: str
    kind: Kind
    request: Json
    """A request's body, in any provider's form."""
    response: Any
    """A response's body, a list of messages, or the reply's content."""
    time: float | None = None
    parent: str = ""
    session: str = ""


def as_request(value: Any) -> Json:
    """Return a span's input as a request's body. Bare text is none: it may be a whole prompt or a tool's input."""
    value = decoded(value)
    if isinstance(value, list):
        return {"messages": value}
    if is_history([value]):
        return {"messages": [value]}
    return value if isinstance(value, dict) else {}


def exchanges_of(spans: Iterable[Span], unread: Counter[str]) -> list[tuple[str, Exchange]]:
    """Return the model calls of every trace, oldest first, each with the name of its session or trace."""
    traces: dict[str, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.time or 0):
        traces[span.trace].append(span)
    sessions: dict[str, list[Exchange]] = defaultdict(list)
    for trace, members in traces.items():
        session = next((span.session for span in members if span.session), trace)
        sessions[session] += _trace_exchanges(members, unread)
    named = [(name, each) for name, exchanges in sessions.items() for each in _without_repeated_replies(exchanges)]
    return sorted(named, key=lambda pair: pair[1].time or 0)


def _trace_exchanges(spans: list[Span], unread: Counter[str]) -> list[Exchange]:
    """Read a trace from its model calls, or else from the span that holds the most messages."""
    calls = {span.id: span for span in spans if span.kind == "model"}
    read = {key: exchange for key, span in calls.items() if (exchange := _exchange(span))}
    wrappers = {calls[key].parent for key in read} - {""}  # a framework's span around its client's is the same call
    exchanges = [exchange for key, exchange in read.items() if key not in wrappers]
    if lost := len(calls.keys() - read.keys() - wrappers):
        unread["model call whose messages are missing or not understood"] += lost
    if not exchanges:
        others = filter(None, (_exchange(span) for span in spans if span.kind == "other"))
        exchanges = sorted(others, key=lambda each: -len(each.messages))[:1]
    if not exchanges and not lost:
        unread["trace with no messages"] += 1
    if exchanges and not any(each.tools for each in exchanges):  # they may be on the agent's span
        exchanges[0].tools = [tool for span in spans for tool in definitions_in(span.request)]
    for before, after in pairwise(exchanges):
        if not after.previous_response_id and all(message.type != "human" for message in after.messages):
            after.previous_response_id = before.response_id  # the provider kept the history
    has_calls = any(isinstance(each, AIMessage) and each.tool_calls for one in exchanges for each in one.messages)
    if not has_calls and (tools := {span.id for span in spans if span.kind == "tool"}):
        unread["tool span whose call is in no message"] += len(tools)
    return exchanges


def _exchange(span: Span) -> Exchange | None:
    line = {"request": span.request, "response": _as_response(span.response)}
    if not has_history(span.request, may_be_text=span.kind == "model"):
        line = {"request": as_request(span.response)}  # an agent's output may be its whole history
        if span.kind == "model" or not has_history(line["request"]):
            return None
    try:
        exchange = read_exchange(line)
    except ConfigError:
        return None
    if exchange is None or not exchange.messages:
        return None
    if span.kind != "model":  # an agent's span starts at the user's last message
        note_request_time([message for message in exchange.messages if message.type == "human"], span.time)
    response_id = exchange.response_id or f"{span.trace}/{span.id}"
    return replace(exchange, is_request=True, time=span.time, response_id=response_id)


def _as_response(value: Any) -> Any:
    """Give a role to an output that is only the reply's text, blocks or calls."""
    value = streamed(value)
    output = streamed(decoded(value))
    if not output or is_history(output):
        return output
    if isinstance(output, dict):
        return _object_as_response(output)
    items = [fields_of(item) for item in objects(output)]
    if any("callid" in item for item in items):
        return output
    if items and all("toolname" in item or "function" in item for item in items):
        return {"role": "assistant", "tool_calls": output}
    if items and all("type" in item for item in items):
        return {"role": "assistant", "content": output}
    return {"role": "assistant", "content": value}


def _object_as_response(output: Json) -> Any:
    if has_role(output.get("content")):  # one of Gemini's candidates
        return output["content"]
    is_reply = not fields_of(output).keys().isdisjoint(("content", "toolcalls", "parts"))
    if is_reply and "type" not in output:
        return {"role": "assistant"} | output
    return output


def _without_repeated_replies(exchanges: list[Exchange]) -> Iterator[Exchange]:
    """Take a reply from the request that repeats it. A tracer often writes an output with less, such as no ids."""
    requests = [prefixes_of(request_of(each.messages)) for each in exchanges]
    continued = {chain for chains in requests for chain in chains[1:-1]}
    referred_to = {each.previous_response_id for each in exchanges}
    for exchange, chains in zip(exchanges, requests, strict=True):
        is_chained = exchange.previous_response_id or exchange.response_id in referred_to
        if chains[-1] in continued and not is_chained:
            yield replace(exchange, messages=request_of(exchange.messages))
        else:
            yield exchange
