"""Logged request and response bodies: where each provider keeps the system prompt, the history and the reply."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_uimcp.comparison.logs.content import fields_if_object, fields_of, first, listed, object_in
from langchain_uimcp.comparison.logs.definitions import definitions_in
from langchain_uimcp.comparison.logs.exchanges import Exchange, message_key
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.messages import is_history, note_unread, read_messages
from langchain_uimcp.comparison.logs.streams import streamed
from langchain_uimcp.comparison.logs.times import time_in
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

# Keys are spelt as `fields_of` returns them.
_HISTORY = ("messages", "contents", "chathistory", "input")
_SYSTEM = ("system", "instructions", "systeminstruction", "preamble")
_REQUEST = ("request", "requestbody", "body", "params", "input", "inputbodyjson")
_RESPONSE = ("response", "responsebody", "output", "outputbodyjson")
_REPLIES = ("generations", "choices", "candidates")
_ONLY_IN_REQUESTS = {"model", "modelid", "tools", "toolconfig", "contents"}
_ONLY_IN_APIS = ("model", "modelid", "contents", "instructions", "previousresponseid")
_URLS = ("url", "path", "endpoint")
_NOT_CHAT = re.compile(r"embed|moderation|audio/speech|\btts\b", re.IGNORECASE)
_STORED_HISTORY = re.compile(r"""\s*"?\[\s*\{.{0,200}?\\?["'](?:role|lc)\\?["']\s*:""", re.DOTALL)


def has_body(value: Any) -> bool:
    """Tell a request, a response or a line that wraps one from a message, which may also have a `type`."""
    fields = fields_if_object(value)
    if fields.keys() & {"role", "callid", "serverlabel"}:
        return "messages" in fields
    return not fields.keys().isdisjoint((*_HISTORY, *_REQUEST, *_RESPONSE, *_REPLIES, "message"))


def is_response(value: Any) -> bool:
    """Return whether a value is Anthropic's response. That is a message too, but it says why it stopped."""
    return isinstance(value, dict) and {"role", "stopreason"} <= fields_of(value).keys()


def read_exchange(line: Json) -> Exchange | None:
    """Read a request, a response or both. Return `None` if the line has neither."""
    fields = fields_of(line)
    request = _request(fields)
    asked = request_in(request)
    logged = streamed(decoded(first(fields, *_RESPONSE)))
    if logged is None and (asked is None or not fields.keys().isdisjoint(_REPLIES)):
        logged = line
    response = fields if isinstance(logged, list) else object_in(logged)
    response = object_in(streamed(decoded(first(response, "body", "outputbodyjson")))) or response
    replies = _readable_replies(logged, response)
    if asked is None and replies is None and logged is line:
        return None
    is_bare_text = isinstance(_history(request), str) and request.keys().isdisjoint(_ONLY_IN_APIS)
    if is_bare_text and not replies and len(request) > 1:  # such as the input of a tool or of a step
        return None
    messages = _joined(asked or [], replies or [])
    if replies is None and logged:
        note_unread(messages, ["response with no message in it"])
    return Exchange(
        messages,
        is_request=bool(logged) or not _ONLY_IN_REQUESTS.isdisjoint(request),
        is_reply=asked is None,
        response_id=str(response.get("id", "")),
        previous_response_id=str(request.get("previousresponseid", "")),
        time=time_in(fields) or time_in(request) or time_in(response),
        tools=list(definitions_in(request)) or list(definitions_in(response)),
    )


def _readable_replies(logged: Any, response: Json) -> list[BaseMessage] | None:
    """Return a response's messages, or `None`. That is no error, since the next request may still hold the reply."""
    try:
        if isinstance(logged, list):
            return read_messages(logged)
        return replies_in(response)
    except ConfigError:
        return None


def _joined(asked: list[BaseMessage], replies: list[BaseMessage]) -> list[BaseMessage]:
    """Return a request's messages and then its replies, none twice. A graph's output already holds its input."""
    said = {message_key(message) for message in asked if message.type == "human"}
    if said.isdisjoint(map(message_key, replies)):
        return [*asked, *replies]
    if any(message.type == "system" for message in replies):
        return replies
    return [*(message for message in asked if message.type == "system"), *replies]


def _request(fields: Json, wrappers: int = 3) -> Json:
    """Return the fields of the request inside a logger's wrappers, or none."""
    if wrappers and fields and (found := _wrapped_request(fields, wrappers - 1)):
        return found
    is_coheres_first = isinstance(fields.get("message"), str) and "model" in fields
    if is_coheres_first or not fields.keys().isdisjoint(_HISTORY):
        return fields
    return {}


def _wrapped_request(fields: Json, wrappers: int) -> Json:
    for key in _REQUEST:
        found = _request(object_in(fields.get(key)), wrappers)
        may_be_users_text = key == "input" and isinstance(fields.get(key), str)
        if found and (not may_be_users_text or is_history(_history(found))):
            return found
    return {}


def _history(fields: Json) -> Any:
    """Return a request's history, which may be stored as JSON text, or the text of its only message."""
    history = first(fields, *_HISTORY)
    if not isinstance(history, str):
        return history
    stored = decoded(history)
    if is_history(stored) or is_history([stored]):
        return listed(stored)
    return history


def has_history(body: Json, *, may_be_text: bool = False) -> bool:
    """Return whether a request holds messages. A text counts only where a provider's API takes it as the user's."""
    request = _request(fields_of(body))
    history = _history(request)
    if is_history(history) or (isinstance(history, list) and len(history) == 1 and is_history(history[0])):
        return True
    return may_be_text and bool(history or request.get("message")) and not request.keys().isdisjoint(_ONLY_IN_APIS)


def is_embedding(line: Json) -> bool:
    """Return whether a line is an embedding's or a moderation's request, whose `input` no user said to the agent."""
    fields = fields_of(line)
    request = _request(fields)
    if "input" not in request or is_history(_history(request)):
        return False
    urls = [each.get(key) for each in (fields, object_in(fields.get("request"))) for key in _URLS]
    return any(_NOT_CHAT.search(str(name)) for name in (request.get("model"), *urls))


def other_histories(record: Json, depth: int = 3) -> Iterator[Exchange]:
    """Yield each history that a record keeps under a key of its own choice."""
    for value in map(decoded, record.values()):
        if is_history(value):
            messages = request_in(fields_of(record) | {"messages": value}) or []
            if any(message.type == "human" for message in messages):
                yield Exchange(messages, tools=list(definitions_in(record)))
        elif isinstance(value, dict) and depth:
            yield from other_histories(value, depth - 1)


def request_in(body: Json) -> list[BaseMessage] | None:
    """Return a request's system prompt and history, or `None` if it is not a request."""
    fields = fields_of(body)
    history = _history(fields)
    is_placeholder = "model" in fields and fields.get("messages") == history  # only a graph takes text there
    if isinstance(history, str) and (is_placeholder or _STORED_HISTORY.match(history)):
        raise ConfigError("the history is text that is not a JSON list of messages, as when a logger cuts it short")
    if history is None and isinstance(fields.get("message"), str):
        fields["chathistory"] = history = []
    if history is None:
        return None
    if isinstance(history, str) or "contents" in fields:
        history = list(map(_text_as_users, listed(history)))
    messages = read_messages(history)
    if "chathistory" in fields:  # Cohere's first API keeps the newest part outside the history
        if results := fields.get("toolresults"):
            messages += read_messages([{"role": "tool", "tool_results": results}])
        if text := fields.get("message"):
            messages += read_messages([{"role": "user", "content": text}])
    return [*_system_prompt(fields), *messages]


def _text_as_users(item: Any) -> Any:
    if isinstance(item, str):
        return {"role": "user", "content": item}
    return item


def _system_prompt(request: Json) -> list[BaseMessage]:
    system = first(object_in(request.get("config")) | request, *_SYSTEM)
    if isinstance(system, dict):
        system = fields_of(system).get("parts", system)
    if not system:
        return []
    return read_messages([{"role": "system", "content": system}])


def replies_in(body: Json) -> list[BaseMessage] | None:
    """Read a provider's response, LangChain's generations, a message or a graph's state; or return `None`."""
    fields = fields_of(body)
    options = first(fields, *_REPLIES)
    while isinstance(options, list) and options:
        options = options[0]
    if isinstance(options, dict):
        reply = first(fields_of(options), "message", "content")
        if reply is None:
            return None
        if isinstance(reply, dict) and "candidates" in fields:
            reply = reply | {"role": "model"}
        return read_messages([reply])
    if isinstance(fields.get("output"), list):
        return read_messages(fields["output"])
    if isinstance(reply := (object_in(fields.get("output")) or fields).get("message"), dict):
        return read_messages([reply])
    if "role" in fields or "lc" in fields or ("type" in fields and fields.keys() & {"content", "data"}):
        return read_messages([fields])
    if "generationid" in fields:  # Cohere's first API
        return read_messages(
            [{"role": "chatbot", "message": fields.get("text"), "tool_calls": fields.get("toolcalls")}]
        )
    if fields.get("messages"):
        return read_messages(fields["messages"])
    return None
