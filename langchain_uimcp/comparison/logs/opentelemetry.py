"""OpenTelemetry's spans and log records, as OTLP, Tempo, Jaeger and the SDKs' own exporters write them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_uimcp.comparison.logs.content import fields_of, first, object_in, objects
from langchain_uimcp.comparison.logs.genai_attributes import span_exchange, span_kind, span_session
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.spans import Span
from langchain_uimcp.comparison.logs.times import time_in
from langchain_uimcp.schema.walk import Json

_OTLP = ("resourcespans", "resourcelogs", "scopespans", "scopelogs", "instrumentationlibraryspans", "logrecords")
_GROUPS = (*_OTLP, "batches", "spans")
_SCALARS = ("stringvalue", "boolvalue", "doublevalue", "bytesvalue")


@dataclass
class _Record:
    """What is known of one span. Its events may come as log records, in another file."""

    attributes: Json = field(default_factory=dict)
    events: list[tuple[str, Json]] = field(default_factory=list)
    time: float | None = None
    parent: str = ""

    def add_span(self, fields: Json) -> None:
        self.attributes = _attributes(first(fields, "attributes", "tags"))
        if events := objects(first(fields, "events", "logs")):
            self.events = [_event(fields_of(event)) for event in events]
        self.time = time_in(fields)
        reference = next(map(fields_of, objects(fields.get("references"))), {})
        self.parent = str(first(fields, "parentspanid", "parentid") or reference.get("spanid") or "")

    def add_log_record(self, fields: Json) -> None:
        attributes = _attributes(first(fields, "attributes", "tags"))
        name = str(fields.get("eventname") or attributes.get("event.name"))
        body = decoded(_value(fields.get("body")))
        if isinstance(body, dict):
            attributes |= body
        self.events.append((name, attributes))
        self.time = self.time or time_in(fields)


def recognises(fields: Json) -> bool:
    if not fields.keys().isdisjoint(_OTLP):
        return True
    members = objects(first(fields, "batches", "spans"))
    return _is_span(fields) or any(recognises(fields_of(member)) for member in members[:1])


def _is_span(fields: Json) -> bool:
    if not fields.keys().isdisjoint(("role", "messages", "request")):
        return False
    has_id = "spanid" in fields or "spanid" in object_in(first(fields, "context", "spancontext"))
    return has_id and not fields.keys().isdisjoint(("attributes", "tags", "operationname", "starttimeunixnano"))


def spans(records: list[Json], unread: Counter[str]) -> Iterator[Span]:
    found: dict[tuple[str, str], _Record] = defaultdict(_Record)
    for number, fields in enumerate(leaf for record in records for leaf in _leaves(record)):
        ids = object_in(first(fields, "context", "spancontext")) | fields
        record = found[str(ids.get("traceid", "")), str(ids.get("spanid") or number)]
        if "body" in fields or "eventname" in fields:
            record.add_log_record(fields)
        else:
            record.add_span(fields)
    for (trace, span), record in found.items():
        request, response = span_exchange(record.attributes, record.events)
        kind = span_kind(record.attributes, record.events)
        session = span_session(record.attributes)
        yield Span(trace or span, span, kind, request, response, record.time, record.parent, session)


def _leaves(fields: Json) -> Iterator[Json]:
    if fields.keys().isdisjoint(_GROUPS):
        yield fields
    for key in _GROUPS:
        for member in objects(fields.get(key)):
            yield from _leaves(fields_of(member))


def _event(fields: Json) -> tuple[str, Json]:
    attributes = _attributes(first(fields, "attributes", "fields"))
    return str(fields.get("name") or attributes.get("event")), attributes


def _attributes(value: Any, prefix: str = "") -> Json:
    """Return attributes by their dotted names, from a list of pairs or from objects that may be nested."""
    value = decoded(value)
    if not isinstance(value, dict):
        return _pairs(value)
    flat: Json = {}
    for key, item in value.items():
        if isinstance(item, dict) and key not in ("content", "message"):
            flat |= _attributes(item, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = item
    return flat


def _pairs(pairs: Any) -> Json:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(pairs)}


def _value(value: Any) -> Any:
    """Return what one of OTLP's typed values holds."""
    if not isinstance(value, dict):
        return value
    fields = fields_of(value)
    if "arrayvalue" in fields:
        return [_value(item) for item in objects(object_in(fields["arrayvalue"]).get("values"))]
    if "kvlistvalue" in fields:
        return _pairs(object_in(fields["kvlistvalue"]).get("values"))
    if "intvalue" in fields:  # written as text, since JavaScript would round it
        number = decoded(f"[{fields['intvalue']}]")
        if isinstance(number, list) and number:
            return number[0]
        return None
    if not fields.keys().isdisjoint(_SCALARS):
        return first(fields, *_SCALARS)
    return value or None
