"""Logged request and response bodies: where each provider keeps the system prompt, the history and the reply."""

import contextlib
import json
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_uimcp.comparison.logs.content import fields_of, first, listed
from langchain_uimcp.comparison.logs.histories import Exchange, message_key
from langchain_uimcp.comparison.logs.messages import note_unread, read_messages
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

# Keys are spelt as `fields_of` returns them.
_HISTORY = ("messages", "contents", "chathistory", "input")
_SYSTEM = ("system", "instructions", "systeminstruction", "preamble")
_REQUEST = ("request", "requestbody", "body", "params", "input", "inputbodyjson")
_RESPONSE = ("response", "responsebody", "output", "outputbodyjson")
_REPLIES = ("generations", "choices", "candidates")
_ONLY_IN_REQUESTS = {"model", "modelid", "tools", "toolconfig", "contents"}


def has_body(value: Any) -> bool:
    """Tell a request, a response or a line that wraps one from a message, which may also have a `type`."""
    fields = fields_of(value) if isinstance(value, dict) else {}
    if fields.keys() & {"role", "callid", "serverlabel"}:
        return "messages" in fields
    return not fields.keys().isdisjoint((*_HISTORY, *_REQUEST, *_RESPONSE, *_REPLIES, "message"))


def is_response(value: Any) -> bool:
    """Anthropic's response is a message too, but only a response says why it stopped."""
    return isinstance(value, dict) and {"role", "stopreason"} <= fields_of(value).keys()


def read_exchange(line: Json) -> Exchange | None:
    """Read a request, a response or both. Return `None` if the line has neither."""
    fields, request = fields_of(line), _request(fields_of(line))
    asked = request_in(request)
    logged = first(fields, *_RESPONSE)
    if logged is None and (asked is None or not fields.keys().isdisjoint(_REPLIES)):
        logged = line
    response = fields if isinstance(logged, list) else _object(logged)
    response = _object(first(response, "body", "outputbodyjson")) or response
    try:
        replies = read_messages(logged) if isinstance(logged, list) else replies_in(response)
    except ConfigError:  # the next request may still hold the reply
        replies = None
    if asked is None and replies is None and logged is line:
        return None
    messages = [*(asked or [])]
    history = [message_key(message) for message in messages if message.type != "system"]
    repeated = [message_key(message) for message in (replies or [])[: len(history)]] == history
    messages += (replies or [])[len(history) if repeated else 0 :]  # a graph's output holds its input
    if replies is None and logged:
        note_unread(messages, ["response with no message in it"])
    return Exchange(
        messages,
        is_request=bool(logged) or not _ONLY_IN_REQUESTS.isdisjoint(request),
        is_reply=asked is None,
        response_id=str(response.get("id", "")),
        previous_response_id=str(request.get("previousresponseid", "")),
    )


def _request(fields: Json, wrappers: int = 3) -> Json:
    """Return the fields of the request inside a logger's wrappers, or none."""
    for key in _REQUEST if wrappers else ():
        is_users_text = key == "input" and isinstance(fields.get(key), str)
        if not is_users_text and (found := _request(_object(fields.get(key)), wrappers - 1)):
            return found
    is_coheres_first = isinstance(fields.get("message"), str) and "model" in fields
    return fields if is_coheres_first or not fields.keys().isdisjoint(_HISTORY) else {}


def _object(value: Any) -> Json:
    if isinstance(value, str):  # proxies log a body as text
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    return fields_of(value) if isinstance(value, dict) else {}


def request_in(body: Json) -> list[BaseMessage] | None:
    """Return a request's system prompt and history, or `None` if it is not a request."""
    fields = fields_of(body)
    history = first(fields, *_HISTORY)
    if history is None and isinstance(fields.get("message"), str):
        fields["chathistory"] = history = []
    if history is None:
        return None
    if isinstance(history, str) or "contents" in fields:
        history = [{"role": "user", "content": item} if isinstance(item, str) else item for item in listed(history)]
    messages = read_messages(history)
    if "chathistory" in fields:  # Cohere's first API keeps the newest part outside the history
        results, text = fields.get("toolresults"), fields.get("message")
        messages += read_messages([{"role": "tool", "tool_results": results}] if results else [])
        messages += read_messages([{"role": "user", "content": text}] if text else [])
    system = first(_object(fields.get("config")) | fields, *_SYSTEM)
    if isinstance(system, dict):
        system = fields_of(system).get("parts", system)
    return [*read_messages([{"role": "system", "content": system}] if system else []), *messages]


def replies_in(body: Json) -> list[BaseMessage] | None:
    """Read a provider's response, LangChain's generations, a message or a graph's state; or return `None`."""
    fields = fields_of(body)
    options = first(fields, *_REPLIES)
    while isinstance(options, list) and options:
        options = options[0]
    if isinstance(options, dict):
        reply = first(fields_of(options), "message", "content")
        if isinstance(reply, dict) and "candidates" in fields:
            reply = reply | {"role": "model"}
        return None if reply is None else read_messages([reply])
    if isinstance(fields.get("output"), list):
        return read_messages(fields["output"])
    if isinstance(reply := (_object(fields.get("output")) or fields).get("message"), dict):
        return read_messages([reply])
    if "role" in fields or "lc" in fields or ("type" in fields and fields.keys() & {"content", "data"}):
        return read_messages([fields])
    if "generationid" in fields:  # Cohere's first API
        return read_messages(
            [{"role": "chatbot", "message": fields.get("text"), "tool_calls": fields.get("toolcalls")}]
        )
    return read_messages(fields["messages"]) if fields.get("messages") else None
