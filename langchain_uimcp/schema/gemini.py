"""The OpenAPI-like subset that Gemini takes: no references, type lists, `const` or non-text choices."""

import contextlib

from langchain_uimcp.schema.budget import Budget, OverBudget
from langchain_uimcp.schema.distill import merge
from langchain_uimcp.schema.walk import DEFS, Json, choices_of, compact, descendants, types_of

_SCALARS = [{"type": kind} for kind in ("string", "number", "boolean", "object")]
# Gemini's converter makes a string of anything untyped, so "any value" has to be spelt out.
_ANY: list[Json] = [*_SCALARS, {"type": "array", "items": {"anyOf": _SCALARS}}]
_SAID_IN_WORDS = (
    "default",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minItems",
    "maxItems",
)
_KIND_OF = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_MAX_GROWTH = 4
_SPARE_STEPS = 10_000
_MAX_REFERENCE_DEPTH = 4


def for_gemini(schema: Json) -> Json:
    """Convert a distilled schema, expanding references as deep as fits in a few times its size."""
    definitions = schema.get("$defs", {})
    limit = _MAX_GROWTH * len(list(descendants(schema))) + 50
    result = None
    with contextlib.suppress(OverBudget):
        for depth in range(_MAX_REFERENCE_DEPTH + 1 if definitions else 1):
            deeper = _convert(schema, definitions, depth, Budget(limit + _SPARE_STEPS))
            if depth > 1 and len(list(descendants(deeper))) > limit:
                break
            result = deeper
    if result is None:  # each branch of a union gets a copy of what they share, at every level
        fields = {name: {"type": types_of(child)} for name, child in schema["properties"].items()}
        return for_gemini({"type": "object", "properties": fields, "required": schema.get("required", [])})
    return {"properties": {}} | result


def _convert(node: Json, definitions: Json, depth: int, budget: Budget) -> Json:
    budget.spend()
    while "$ref" in node:
        node = dict(node)
        name = node.pop("$ref").removeprefix(DEFS)
        if depth == 0:
            kind = {key: value for key, value in definitions[name].items() if key == "type"}
            node = merge(node, kind | {"description": f"A {name}, as above."})
        else:
            node, depth = merge(node, definitions[name]), depth - 1
    notes = [node.get("description", "")]
    notes += [f"{key}: {compact(node[key])}." for key in _SAID_IN_WORDS if key in node]
    choices = choices_of(node)
    kinds = types_of(node) or list(dict.fromkeys(_KIND_OF.get(type(choice), "null") for choice in choices))
    texts = [choice for choice in choices if choice is not None]
    if texts and all(isinstance(choice, str) and choice for choice in texts):
        branches: list[Json] = [{"type": "string", "enum": texts}]
        nullable = None in choices
    else:
        if choices:
            notes.append("One of: " + ", ".join(map(compact, choices)) + ".")
        branches, nullable = _branches(node, kinds, definitions, depth, budget)
    if not branches:
        branches, nullable = _ANY, True
    # Vertex refuses anything beside `anyOf`, so the first branch speaks for all.
    first = dict(branches[0])
    if nullable:
        first["nullable"] = True
    if description := " ".join(filter(None, [*notes, str(first.get("description", ""))])):
        first["description"] = description
    if len(branches) == 1:
        return first
    return {"anyOf": [first, *branches[1:]]}


def _wrapped_in_any_of(field: Json) -> Json:
    """Wrap a field in `anyOf` where LangChain's converter would otherwise change it.

    Outside `anyOf` it drops `nullable`, requires every nested field, makes a string of an open object, and keeps one
    branch of a union in a list.
    """
    inner = field.get("items", field)
    plain = inner.get("type") not in ("object", "array", None) and "nullable" not in field | inner
    if plain or "anyOf" in field:
        return field
    return {"anyOf": [field]}


def _branches(node: Json, kinds: list[str], definitions: Json, depth: int, budget: Budget) -> tuple[list[Json], bool]:
    if "anyOf" in node:
        shared: Json = {key: node[key] for key in ("type", "properties", "required", "items") if key in node}
        forms = [merge(branch, shared) for branch in node["anyOf"]]
        converted = [_convert(form, definitions, depth, budget) for form in forms if form.get("type") != "null"]
        return [branch for each in converted for branch in each.get("anyOf", [each])], len(converted) < len(forms)
    if not kinds and "properties" in node:
        kinds = ["object"]
    return [_typed(kind, node, definitions, depth, budget) for kind in kinds if kind != "null"], "null" in kinds


def _typed(kind: str, node: Json, definitions: Json, depth: int, budget: Budget) -> Json:
    schema: Json = {"type": kind}
    if kind == "array":
        items = [*node.get("prefixItems", ())]
        if not items or node.get("maxItems") != len(items):
            items.append(node.get("items", {}))
        items = list({compact(item): item for item in items}.values())
        schema["items"] = _convert(items[0] if len(items) == 1 else {"anyOf": items}, definitions, depth, budget)
    if kind == "object" and (fields := node.get("properties")):
        schema["properties"] = {
            name: _wrapped_in_any_of(_convert(child, definitions, depth, budget)) for name, child in fields.items()
        }
        if required := [name for name in node.get("required", ()) if name in fields]:
            schema["required"] = required
    return schema
