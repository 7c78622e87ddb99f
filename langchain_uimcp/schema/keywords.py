"""Rewrites a schema of any draft, valid or not, in a small subset of draft 2020-12.

Every rule here keeps or widens what is accepted. That is why `oneOf` becomes `anyOf`, and why `not` and
`if` go: under those, a wider part makes a narrower whole. Calls are checked against the original anyway.
"""

import math
import re
import warnings
from typing import Any
from urllib.parse import unquote

from langchain_uimcp.schema.prose import tidy
from langchain_uimcp.schema.walk import DEFS, MAX_DEPTH, Json, compact, resolve_pointer

MAX_EXAMPLES = 3
_TYPES = {"string", "number", "integer", "boolean", "array", "object", "null"}
_PYTHON_TYPES = {
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
}
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_NO_REAL_BOUND = 2**53 - 1  # what JavaScript generators write for "any integer"


class Cleaner:
    """Cleans one schema. Each `$ref` comes out as `#/$defs/<name>`, with its target in `definitions`."""

    def __init__(self, root: Json, *, keep_openness: bool = False) -> None:
        self.definitions: dict[str, Json] = {}
        self._root, self._keep_openness = root, keep_openness
        self._names: dict[int, str] = {}
        self._pending: list[tuple[str, Any]] = []
        self._old_draft = "/draft-0" in str(root.get("$schema"))

    def run(self) -> Json:
        schema = self._clean(self._root, 0)
        while self._pending:
            name, target = self._pending.pop()
            self.definitions[name] = self._clean(target, 0)
        return schema

    def _clean(self, node: Any, depth: int) -> Json:
        if not isinstance(node, dict) or depth > MAX_DEPTH:
            return {}
        reference = self._reference(node.get("$ref"))
        if "$ref" in node and self._old_draft:  # these drafts ignore the constraints beside a $ref
            return reference | _notes(node)
        schema = reference | _type(node) | _notes(node) | _values(node) | _limits(node)
        schema |= self._object(node, depth + 1) | self._array(node, depth + 1)
        parts = self._each(node.get("allOf"), depth + 1)
        parts += [{"anyOf": b} for key in ("anyOf", "oneOf") if (b := self._each(node.get(key), depth + 1))]
        if parts:
            schema["allOf"] = parts
        return schema

    def _each(self, nodes: Any, depth: int) -> list[Json]:
        return [self._clean(node, depth) for node in nodes] if isinstance(nodes, list) else []

    def _object(self, node: Json, depth: int) -> Json:
        schema: Json = {}
        fields = node.get("properties")
        if isinstance(fields, dict) and fields:
            schema["properties"] = {
                str(name): self._clean(child, depth) for name, child in fields.items() if child is not False
            }
        required = node.get("required")
        if isinstance(required, list) and (names := [name for name in required if isinstance(name, str)]):
            schema["required"] = list(dict.fromkeys(names))
        patterns = node.get("patternProperties") or {}
        if not isinstance(patterns, dict) or not all(map(_is_regex, patterns)):
            return schema
        if patterns:
            schema["patternProperties"] = {key: self._clean(child, depth) for key, child in patterns.items()}
        declared = node.get("additionalProperties")
        rest = self._clean(declared, depth)
        if rest or (self._keep_openness and (declared is True or isinstance(declared, dict))):
            schema["additionalProperties"] = rest
        elif self._keep_openness and declared is False and not (fields or patterns):
            schema["maxProperties"] = 0
        return schema

    def _array(self, node: Json, depth: int) -> Json:
        first, rest = node.get("prefixItems"), node.get("items")
        if isinstance(rest, list):
            first, rest = rest, node.get("additionalItems")
        elif self._old_draft:
            first = None
        schema: Json = {}
        if prefix := self._each(first, depth):
            schema["prefixItems"] = prefix
            if rest is False:
                schema["maxItems"] = len(prefix)
        if items := self._clean(rest, depth):
            schema["items"] = items
        return schema

    def _reference(self, pointer: Any) -> Json:
        """Rewrite a `$ref`. One to another document, or to nothing, accepts any value."""
        if not isinstance(pointer, str) or not (pointer == "#" or pointer.startswith("#/")):
            return {}
        steps = [unquote(step).replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
        try:
            target = resolve_pointer(self._root, steps)
        except LookupError:
            return {}
        if id(target) not in self._names:
            name = re.sub(r"\W", "_", steps[-1] if steps else "", flags=re.ASCII) or "Root"
            while name in self.definitions:
                name += f"_{len(self._names)}"
            self._names[id(target)] = name
            self.definitions[name] = {}
            self._pending.append((name, target))
        return {"$ref": DEFS + self._names[id(target)]}


def _type(node: Json) -> Json:
    declared = node.get("type")
    if not isinstance(declared, list):
        declared = [declared]
    names = [str(name).strip().lower() for name in declared]
    kinds = [_PYTHON_TYPES.get(name, name) for name in names]
    if not kinds or not _TYPES.issuperset(kinds):
        return {}
    if node.get("nullable") is True:
        kinds.append("null")
    kinds = list(dict.fromkeys(kinds))
    if len(kinds) == 1:
        return {"type": kinds[0]}
    return {"type": kinds}


def _notes(node: Json) -> Json:
    notes: Json = {}
    if isinstance(node.get("description"), str) and (text := tidy(node["description"])):
        notes["description"] = text
    if "default" in node and _is_finite(node["default"]):
        notes["default"] = node["default"]
    if isinstance(node.get("examples"), list) and node["examples"]:
        notes["examples"] = node["examples"][:MAX_EXAMPLES]
    elif "example" in node and "examples" not in node:
        notes["examples"] = [node["example"]]
    if isinstance(node.get("format"), str):
        notes["format"] = node["format"]
    if node.get("deprecated") is True:
        notes["deprecated"] = True
    return notes


def _values(node: Json) -> Json:
    if "const" in node:
        return {"const": node["const"]}
    if isinstance(node.get("enum"), list) and node["enum"]:
        return {"enum": list({compact(value): value for value in node["enum"]}.values())}
    return {}


def _limits(node: Json) -> Json:
    limits: Json = {}
    for inclusive, exclusive in _BOUNDS.items():
        for key in (inclusive, exclusive):
            if _is_number(node.get(key)) and abs(node[key]) < _NO_REAL_BOUND:
                limits[exclusive if node.get(exclusive) is True else key] = node[key]
    limits |= {key: node[key] for key in _COUNTS if type(node.get(key)) is int and node[key] >= 0}
    if _is_number(node.get("multipleOf")) and node["multipleOf"] > 0:
        limits["multipleOf"] = node["multipleOf"]
    if node.get("uniqueItems") is True:
        limits["uniqueItems"] = True
    if "pattern" in node and _is_regex(node["pattern"]):
        limits["pattern"] = node["pattern"]
    return limits


def _is_finite(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and _is_finite(value)


def _is_regex(pattern: Any) -> bool:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            re.compile(pattern)
    except (re.error, TypeError, OverflowError, RecursionError):
        return False
    return True
