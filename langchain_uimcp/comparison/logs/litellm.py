"""LiteLLM's standard logging payloads, and the rows of its proxy's spend logs."""

import re
from collections import Counter
from collections.abc import Iterator

from langchain_uimcp.comparison.logs.bodies import has_history
from langchain_uimcp.comparison.logs.content import first, fold, label, object_in
from langchain_uimcp.comparison.logs.spans import Span, as_request
from langchain_uimcp.comparison.logs.times import time_in
from langchain_uimcp.schema.walk import Json

# A failed call has no type. An embedding's input is logged as if it were a user's message.
_CHATS = re.compile(r"|a?(completion|responses|generatecontent(stream)?)|anthropicmessages|.*passthrough.*")
_REDACTED = "redacted-by-litellm"


def recognises(fields: Json) -> bool:
    if "calltype" in fields:
        return not fields.keys().isdisjoint(("model", "messages", "requestid"))
    return "proxyserverrequest" in fields or "standardloggingobject" in fields


def spans(records: list[Json], unread: Counter[str]) -> Iterator[Span]:
    for number, record in enumerate(records):
        fields = object_in(record.get("standardloggingobject")) or record
        call_type, request = fields.get("calltype", ""), _request(fields)
        if not _CHATS.fullmatch(fold(call_type)):
            unread[f"LiteLLM {label(call_type)} call"] += 1
        elif _REDACTED in str(request.get("messages")):
            unread["call whose messages LiteLLM redacted"] += 1
        else:
            call = str(first(fields, "id", "requestid") or number)
            session = str(first(fields, "sessionid", "traceid") or "")
            yield Span(call, call, "model", request, fields.get("response"), time_in(fields), session=session)


def _request(fields: Json) -> Json:
    proxied = object_in(fields.get("proxyserverrequest"))
    body = object_in(proxied.get("body")) or proxied
    if has_history(body, may_be_text=True):
        return body
    messages = fields.get("messages")
    request = as_request(messages)
    if not request and isinstance(messages, str) and "responses" in fold(fields.get("calltype")):
        request = {"model": fields.get("model"), "input": messages}
    return object_in(first(fields, "modelparameters", "optionalparams")) | request
