"""Finds arguments that a model put at the wrong depth. An open schema takes them, and the tool then ignores them."""

from typing import Any

from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.repair import unquoted
from langchain_uimcp.schema.walk import DEFS, Json, compact

NAME_KEYS = ("name", "tool", "tool_name", "toolName")
WRAPPER_KEYS = ("arguments", "args", "parameters", "params", "input", "inputs", "kwargs", "tool_input", "tool_args")
MAX_WRAPPERS = 4


def as_object(value: Any) -> Json | None:
    """Return the object that a value is, or that it spells as JSON text, even twice over."""
    for _ in range(2):
        if isinstance(value, str):
            value = unquoted(value)
    return value if isinstance(value, dict) else None


def declares(entry: CatalogTool, key: str) -> bool:
    schema = entry.spec.schema
    return key in schema["properties"] or key in schema.get("required", ()) or key in entry.aliases.values()


def takes_any_key(entry: CatalogTool) -> bool:
    """Whether the tool says that it takes undeclared arguments, or says nothing of its arguments at all."""
    if "patternProperties" in entry.spec.schema:
        return True
    others = entry.spec.input_schema.get("additionalProperties")
    if others is not None:
        return others is not False
    return not entry.spec.schema["properties"]


def unwrapped(entry: CatalogTool, arguments: Json) -> Json:
    """Return the arguments without the envelopes around them, as far as there is one reading."""
    for _ in range(MAX_WRAPPERS):
        key, name_key = _wrapper_key(entry, arguments), _own_name_key(entry, arguments)
        inner: Json = {}
        if key:
            inner = as_object(arguments[key]) or {}
        if name_key and declares(entry, name_key) and name_key not in inner:
            break  # the name may be an argument too
        if not key and not name_key:
            break
        if takes_any_key(entry) and not (key and name_key):
            break  # either key alone may be an argument
        beside = {each: value for each, value in arguments.items() if each not in (key, name_key)}
        if key and not can_join(entry, beside, inner):
            break
        arguments = beside | inner
    return arguments


def can_join(entry: CatalogTool, beside: Json, inner: Json) -> bool:
    """Whether what stands beside an envelope's object is more arguments, none of them given twice."""
    return all(declares(entry, key) and compact(inner.get(key, each)) == compact(each) for key, each in beside.items())


def misplaced(entry: CatalogTool, arguments: Json) -> list[str]:
    """Return what is at the wrong depth, in words for the model."""
    if key := _wrapper_key(entry, arguments):
        return [f"it does not declare {compact(key)}, so send what is in it as the arguments themselves"]
    if takes_any_key(entry):
        return []
    problems = []
    for key in _strays(entry, arguments):
        name = compact(shorten(key, 64))
        if parents := _parents(entry.spec.schema, key):
            problems.append(f"{name} belongs inside {' or '.join(map(compact, parents))}")
        elif _holds_argument(entry, arguments[key]):
            # The key may negate what it holds, as `exclude` does, so the model is not told to take it off.
            problems.append(f"it has no argument {name}, and would ignore what is in it")
    return problems


def _holds_argument(entry: CatalogTool, value: Any, depth: int = 0) -> bool:
    """Whether a value is an object with one of the tool's arguments somewhere in it."""
    if depth > MAX_WRAPPERS or (inner := as_object(value)) is None:
        return False
    return any(declares(entry, key) or _holds_argument(entry, each, depth + 1) for key, each in inner.items())


def _parents(schema: Json, key: str) -> list[str]:
    """Return the arguments whose objects have a field of this name."""
    parents = []
    for name, child in schema["properties"].items():
        if "$ref" in child:
            child = schema["$defs"][child["$ref"].removeprefix(DEFS)]
        if key in child.get("properties", ()):
            parents.append(name)
    return parents


def _strays(entry: CatalogTool, arguments: Json) -> list[str]:
    """Return the undeclared keys, except those that a Python tool has injected or takes under another name."""
    keys = [key for key in arguments if not declares(entry, key)]
    if not keys or entry.spec.tool is None:
        return keys
    fields = getattr(entry.spec.tool.args_schema, "model_fields", ())
    return [key for key in keys if key not in fields]


def _own_name_key(entry: CatalogTool, arguments: Json) -> str | None:
    return next((key for key in NAME_KEYS if arguments.get(key) in entry.names), None)


def _wrapper_key(entry: CatalogTool, arguments: Json, depth: int = 0) -> str | None:
    """Return the envelope's key whose object holds the tool's arguments. Any other key may have a meaning."""
    if depth > MAX_WRAPPERS:
        return None
    for key in _strays(entry, arguments):
        if key not in WRAPPER_KEYS or (inner := as_object(arguments[key])) is None:
            continue
        if not takes_any_key(entry) and (key == "arguments" or not inner):
            return key
        if any(declares(entry, each) for each in inner):
            return key
        if _own_name_key(entry, arguments) or _wrapper_key(entry, inner, depth + 1):
            return key
    return None
