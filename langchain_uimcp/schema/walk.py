"""Walks schemas. `map_children` and `descendants` expect one that `keywords.Cleaner` has normalised."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Json = dict[str, Any]

DEFS = "#/$defs/"
MAX_DEPTH = 48
_ONE = ("items", "additionalProperties")
_MANY = ("anyOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "$defs")
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str)


def map_children(schema: Json, change: Callable[[Json], Json]) -> Json:
    """Return a copy of `schema` with `change` applied to each direct subschema."""
    result = dict(schema)
    for key, value in schema.items():
        if key in _ONE and value is not True:
            result[key] = change(value)
        elif key in _MANY:
            result[key] = [change(child) for child in value]
        elif key in _NAMED:
            result[key] = {name: change(child) for name, child in value.items()}
    return result


def descendants(schema: Json) -> Iterator[Json]:
    """Yield `schema` and every schema inside it."""
    stack = [schema]
    while stack:
        node = stack.pop()
        yield node
        for key, value in node.items():
            if key in _ONE and value is not True:
                stack.append(value)
            elif key in _MANY:
                stack.extend(value)
            elif key in _NAMED:
                stack.extend(value.values())


def resolve_pointer(document: Any, steps: Iterable[str]) -> Any:
    """Return what the steps of a JSON pointer lead to in `document`, or raise `LookupError`."""
    try:
        for step in steps:
            document = document[int(step)] if isinstance(document, list) else document[step]
    except (TypeError, ValueError) as error:
        raise LookupError(str(error)) from None
    return document


def types_of(schema: Json) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else list(kind)


def choices_of(schema: Json) -> list[Any]:
    """Return the only values that a schema takes, or none if it does not list them."""
    if "enum" in schema:
        return list(schema["enum"])
    if "const" in schema:
        return [schema["const"]]
    return []


def compact(value: Any) -> str:
    return _COMPACT.encode(value)
