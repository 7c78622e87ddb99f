"""Turns a tool's input schema into the short, portable one that a model is shown."""

from collections import Counter

from langchain_uimcp.schema.budget import Budget
from langchain_uimcp.schema.keywords import Cleaner
from langchain_uimcp.schema.walk import DEFS, MAX_DEPTH, Json, compact, descendants, map_children, types_of

_INLINE_CHARS = 60  # shorter than this, a copy costs no more than a reference
_MAX_FORMS = 500  # after which a union within the root's union is not spelt out
_ROOT_KEYS = ("properties", "required", "additionalProperties", "patternProperties")
_SKELETON_KEYS = {"type", "enum", "const", "anyOf", "items", "prefixItems", "$ref", "$defs", *_ROOT_KEYS}
_NO_KEYS = ("maxProperties", 0)
_KEYS_OF_TYPE = {
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"items", "prefixItems", "minItems", "maxItems", "uniqueItems"},
    "object": {*_ROOT_KEYS, "minProperties", "maxProperties"},
}


def distill(original: Json, *, keep_openness: bool = False) -> Json:
    """Return a valid draft 2020-12 object schema with `properties` and no union at its root.

    Args:
        keep_openness: Keep which objects say that they take any key, as `additionalProperties: {}`, or none at all.
    """
    cleaner = Cleaner(original, keep_openness=keep_openness)
    root = cleaner.run()
    inliner = _Inliner(root, cleaner.definitions)
    schema = _flat_root(inliner.inline(root), inliner, Budget(_MAX_FORMS))
    definitions: Json = {}
    pending = [schema]
    while pending:
        for name in _references(pending.pop()):
            if name not in definitions:
                definitions[name] = inliner.definition(name)
                pending.append(definitions[name])
    if definitions:
        schema["$defs"] = definitions
    return schema


def skeleton(schema: Json) -> Json:
    """Return `schema` with only its names, types, choices and required marks."""
    kept = {key: value for key, value in schema.items() if key in _SKELETON_KEYS or (key, value) == _NO_KEYS}
    return map_children(kept, skeleton)


def merge(first: Json, second: Json) -> Json:
    """Return one schema that accepts whatever both do. Where they clash, `first` wins."""
    for key, dependent in (("patternProperties", "additionalProperties"), ("prefixItems", "items")):
        if key in first and key in second:
            second = {name: value for name, value in second.items() if name != dependent}
    merged = first | {key: value for key, value in second.items() if key not in first}
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = ours | {key: merge(ours.get(key, {}), child) for key, child in theirs.items()}
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    return merged


def _references(schema: Json) -> list[str]:
    return [node["$ref"].removeprefix(DEFS) for node in descendants(schema) if "$ref" in node]


class _Inliner:
    """Inlines what is used once or is tiny. A cycle has a member that is used twice, so this ends."""

    def __init__(self, root: Json, definitions: dict[str, Json]) -> None:
        self._definitions = definitions
        self._done: dict[str, Json] = {}
        uses = Counter(name for schema in (root, *definitions.values()) for name in _references(schema))
        self._inlined = {
            name
            for name, target in definitions.items()
            if uses[name] == 1 or (len(compact(target)) < _INLINE_CHARS and not _references(target))
        }

    def definition(self, name: str) -> Json:
        if name not in self._done:
            self._done[name] = self.inline(self._definitions[name])
        return self._done[name]

    def inline(self, node: Json, depth: int = 0) -> Json:
        if depth > MAX_DEPTH:
            return {}
        schema = map_children(node, lambda child: self.inline(child, depth + 1))
        parts = schema.pop("allOf", [])
        if (name := schema.get("$ref", "").removeprefix(DEFS)) in self._inlined:
            del schema["$ref"]
            parts.append(self.inline(self._definitions[name], depth + 1))
        for part in parts:
            schema = merge(schema, part)
        schema = _shorter_union(schema)
        if "array" in types_of(schema):
            schema.setdefault("items", {})
        return schema

    def resolved(self, schema: Json) -> Json:
        """Return `schema` with a `$ref` at its top replaced by the target."""
        seen = set()
        while "$ref" in schema:
            schema = dict(schema)
            if (name := schema.pop("$ref").removeprefix(DEFS)) not in seen:
                seen.add(name)
                schema = merge(schema, self.definition(name))
        return schema


def _shorter_union(schema: Json) -> Json:
    """Write `anyOf` as a type list where that says the same."""
    if "anyOf" not in schema:
        return schema
    branches = list({compact(branch): branch for branch in schema["anyOf"]}.values())
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    if len(branches) == 1:
        return merge(rest, branches[0])
    detailed = [branch for branch in branches if branch.keys() != {"type"}]
    kinds = [kind for branch in branches for kind in types_of(branch)]
    families = [kind.replace("integer", "number") for kind in kinds]
    if "type" in rest or len(detailed) > 1 or len(set(families)) < len(families):
        return rest | {"anyOf": branches}
    only = next(iter(detailed), {"type": "null"})
    own_family = next(iter(types_of(only)), "").replace("integer", "number")
    # These keywords bind values of the branch's own type only, so they can move up beside the type list.
    if not own_family or only.keys() - {"type", "description"} - _KEYS_OF_TYPE.get(own_family, set()):
        return rest | {"anyOf": branches}
    return merge({"type": kinds} | rest, only)


def _flat_root(schema: Json, inliner: _Inliner, budget: Budget, depth: int = 0) -> Json:
    """Merge a union at the root, which providers refuse, into one object with a note of what each form needs."""
    schema = inliner.resolved(schema)
    note = {}
    if "anyOf" in schema and depth < 3 and budget.left > 0:
        budget.left -= len(schema["anyOf"])
        forms = [_flat_root(branch, inliner, budget, depth + 1) for branch in schema["anyOf"]]
        schema = merge(schema, _either(forms))
        schema.pop("additionalProperties", None)
        needs = dict.fromkeys(_form_label(form) for form in forms)
        note["description"] = "Send one of these forms: " + " or ".join(needs) + "."
    return {"type": "object", "properties": {}} | {key: schema[key] for key in _ROOT_KEYS if key in schema} | note


def _either(forms: list[Json]) -> Json:
    choices: dict[str, list[Json]] = {}
    for form in forms:
        for name, child in form["properties"].items():
            choices.setdefault(name, []).append(child)
    schema: Json = {"properties": {name: _shorter_union({"anyOf": each}) for name, each in choices.items()}}
    needs = Counter(key for form in forms for key in form.get("required", ()))
    if always := [key for key, count in needs.items() if count == len(forms)]:
        schema["required"] = always
    return schema


def _form_label(form: Json) -> str:
    fields, required = form["properties"], dict.fromkeys(form.get("required", ()))
    labels = []
    for name in dict.fromkeys([*required, *fields]):
        label = name if name in required else f"{name}?"
        if "const" in fields.get(name, {}):
            label += f"={compact(fields[name]['const'])}"
        labels.append(label)
    return "(" + ", ".join(labels) + ")"
