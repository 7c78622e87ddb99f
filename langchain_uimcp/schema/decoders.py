"""Fits a distilled schema to back ends that constrain what the model writes by it."""

from langchain_uimcp.schema.walk import DEFS, Json, descendants, map_children, types_of

_SHAPE_KEYS = {"properties", "additionalProperties", "$ref", "anyOf", "enum", "const"}


def with_open_objects(root: Json) -> Json:
    """Say `additionalProperties: true` of each open object. Without it, such a back end can write only `{}`."""

    def convert(node: Json) -> Json:
        schema = map_children(node, convert)
        is_free_form = "object" in types_of(node) and not node.keys() & _SHAPE_KEYS and node.get("maxProperties") != 0
        if is_free_form or node.get("additionalProperties") == {}:
            schema["additionalProperties"] = True
        return schema

    return convert(root)


def without_cycles(root: Json) -> Json:
    """Replace each `$ref` that closes a circle by an open value of its type."""
    definitions: dict[str, Json] = root.get("$defs", {})
    uses = {name: set(filter(None, map(_target, descendants(node)))) for name, node in definitions.items()}
    order = {name: place for place, name in enumerate(definitions)}

    def convert(node: Json, owner: str) -> Json:
        target = _target(node)
        if not (target and order[target] <= order[owner] and _reaches(uses, target, owner)):
            return map_children(node, lambda child: convert(child, owner))
        kind = {key: value for key, value in definitions[target].items() if key == "type"}
        if "array" in types_of(kind):
            kind["items"] = {}
        return with_open_objects(kind) | {"description": f"{node.get('description', '')} A {target}.".strip()}

    if not definitions:
        return root
    return root | {"$defs": {name: convert(node, name) for name, node in definitions.items()}}


def _target(node: Json) -> str:
    return str(node.get("$ref", "")).removeprefix(DEFS)


def _reaches(uses: dict[str, set[str]], start: str, goal: str) -> bool:
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        new = uses[pending.pop()] - seen
        seen |= new
        pending += new
    return goal in seen
