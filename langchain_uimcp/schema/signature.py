"""A distilled schema as one line of typed text: `name(path: string "note", limit?: integer = 5) "What it does"`.

All free text is a JSON string, so no description can start a line or end the block around it.
"""

import re
from collections.abc import Collection

from langchain_uimcp.schema.prose import escaped, only_repeats
from langchain_uimcp.schema.walk import DEFS, Json, compact, types_of

_BARE_KEY = re.compile(r"[A-Za-z_][\w-]*")
_LIMITS = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of ",
    "minLength": "length>=",
    "maxLength": "length<=",
    "minItems": "length>=",
    "maxItems": "length<=",
    "minProperties": "keys>=",
    "maxProperties": "keys<=",
    "pattern": "matches ",
    "format": "format ",
    "uniqueItems": "unique=",
    "deprecated": "deprecated=",
    "examples": "e.g. ",
}


def signature(name: str, description: str, schema: Json) -> str:
    line = f"{name}({_fields(schema)})"
    if text := " ".join(filter(None, (description, schema.get("description")))):
        line += " " + _literal(text)
    if definitions := schema.get("$defs"):
        line += " where " + "; ".join(f"{key} = {_described(node)}" for key, node in definitions.items())
    return line


def without_repeats(name: str, schema: Json, said: Collection[str] = ()) -> Json:
    """Return `schema` less the notes that only repeat a name, and less those of the arguments in `said`."""
    fields = dict(schema.get("properties", {}))
    for key, child in fields.items():
        if key in said or only_repeats(child.get("description", ""), name, key):
            fields[key] = {keyword: value for keyword, value in child.items() if keyword != "description"}
    return schema | {"properties": fields}


def _literal(value: object) -> str:
    return escaped(compact(value))


def _fields(schema: Json) -> str:
    required = dict.fromkeys(schema.get("required", ()))
    fields = schema.get("properties", {})
    fields = fields | {name: {} for name in required if name not in fields}
    parts = []
    for name, child in fields.items():
        key = name if _BARE_KEY.fullmatch(name) else _literal(name)
        if name not in required:
            key += "?"
        parts.append(f"{key}: {_described(child)}")
    for pattern, child in schema.get("patternProperties", {}).items():
        parts.append(f"[key matches {_literal(pattern)}]: {_described(child)}")
    if "additionalProperties" in schema:
        parts.append(f"[key]: {_described(schema['additionalProperties'])}")
    return ", ".join(parts)


def _described(schema: Json) -> str:
    text = _type(schema)
    if limits := [label + _literal(schema[key]) for key, label in _LIMITS.items() if key in schema]:
        text += f" ({', '.join(limits)})"
    if "default" in schema:
        text += " = " + _literal(schema["default"])
    if "description" in schema:
        text += " " + _literal(schema["description"])
    return text


def _type(schema: Json) -> str:
    if "const" in schema or "enum" in schema:
        return "|".join(map(_literal, schema.get("enum") or [schema["const"]]))
    parts = []
    if "$ref" in schema:
        parts.append(schema["$ref"].removeprefix(DEFS))
    if kinds := types_of(schema) or _implied_types(schema):
        parts.append("|".join(_shape(kind, schema) for kind in kinds))
    if "anyOf" in schema:
        union = " | ".join(map(_described, schema["anyOf"]))
        if parts or "description" in schema:
            union = f"({union})"
        parts.append(union)
    return " & ".join(parts) or "any"


def _implied_types(schema: Json) -> list[str]:
    if schema.keys() & {"properties", "required"}:
        return ["object"]
    return ["array"] if "items" in schema else []


def _shape(kind: str, schema: Json) -> str:
    if kind == "object" and (fields := _fields(schema)):
        return "{" + fields + "}"
    if kind != "array":
        return kind
    item = _described(schema.get("items", {}))
    if not item.isidentifier() and item[0] + item[-1] != "{}":
        item = f"({item})"
    if "prefixItems" not in schema:
        return f"{item}[]"
    members = [_described(member) for member in schema["prefixItems"]]
    if schema.get("maxItems") != len(members):
        members.append(f"...{item}[]")
    return "[" + ", ".join(members) + "]"
