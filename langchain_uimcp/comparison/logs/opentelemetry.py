"""OpenTelemetry's spans and log records, as OTLP, Tempo, Jaeger and the SDKs' own exporters write them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_uimcp.comparison.logs import genai_attributes
from langchain_uimcp.comparison.logs.content import fields_of, first, object_in, objects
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
    found: dict[tuple[str, str], _Record] = {}
    for number, fields in enumerate(leaf for record in records for leaf in _leaves(record)):
        ids = object_in(first(fields, "context", "spancontext")) | fields
        key = str(ids.get("traceid", "")), str(ids.get("spanid") or number)
        record = found.setdefault(key, _Record())
        attributes = _attributes(first(fields, "attributes", "tags"))
        if "body" in fields or "eventname" in fields:
            body = decoded(_value(fields.get("body")))
            name = str(fields.get("eventname") or attributes.get("event.name"))
            record.events.append((name, attributes | (body if isinstance(body, dict) else {})))
            record.time = record.time or time_in(fields)
        else:
            events = [_event(fields_of(event)) for event in objects(first(fields, "events", "logs"))]
            parent = next(map(fields_of, objects(fields.get("references"))), {}).get("spanid")
            record.attributes, record.events = attributes, events or record.events
            record.time, record.parent = time_in(fields), str(first(fields, "parentspanid", "parentid") or parent or "")
    for (trace, span), record in found.items():
        request, response = genai_attributes.exchange(record.attributes, record.events)
        kind, session = (
            genai_attributes.kind(record.attributes, record.events),
            genai_attributes.session(record.attributes),
        )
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
        is_group = isinstance(item, dict) and key not in ("content", "message")
        flat |= _attributes(item, f"{prefix}{key}.") if is_group else {f"{prefix}{key}": item}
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
        return number[0] if isinstance(number, list) and number else None
    if not fields.keys().isdisjoint(_SCALARS):
        return first(fields, *_SCALARS)
    return value or None
