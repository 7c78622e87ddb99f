"""A tool in one short line: `create_issue(repo, state: open|closed, labels?[])`.

A line holds only names and plain words, so no server's text can end it, start another, or look like a second tool.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from langchain_uimcp.schema.arguments import ascii_words
from langchain_uimcp.schema.walk import DEFS, Json, choices_of, types_of

SHARED = "...shared"

_KEY = re.compile(r"[\w$@.\[\]-]{1,64}")
_CHOICE = re.compile(r"[\w.+/:-]{1,32}")
_MAX_CHOICES, _MAX_OPTIONAL, _MAX_KEYS, _MAX_DEPTH = 12, 12, 24, 2


def line(
    name: str, schema: Json, aliases: Mapping[str, str], description: str = "", shared: Collection[str] = ()
) -> str:
    """Return a tool's line in the listing.

    Args:
        aliases: A stand-in for each argument whose own name cannot stand in it.
        description: The tool's description, which shows what arguments matter if there are too many.
        shared: The options for which `SHARED` stands.
    """
    fields = {key: child for key, child in schema.get("properties", {}).items() if key not in shared}
    if len(fields) > _MAX_OPTIONAL:
        named = set(re.findall(r"[\w-]+", description.casefold()))
        fields = dict(sorted(fields.items(), key=lambda field: _unimportance(field[0], field[1], named)))
    parts = [_keys(schema | {"properties": fields}, schema, aliases, 0)]
    if shared:
        parts.append(SHARED)
    return f"{name}({', '.join(filter(None, parts))})"


def _unimportance(key: str, child: Json, named: Collection[str]) -> tuple[bool, bool, bool]:
    """Order arguments: those that the description names come first, then those with no default to fall back on."""
    return bool(child.get("deprecated")), key.casefold() not in named, child.get("default") is not None


def leaves_out_spellings(schema: Json) -> bool:
    """Return whether the schema has keys or choices that its line does not show."""
    shown = set(re.split(r"[?:{}|, ]+", _keys(schema, schema, {}, 0).replace("[]", "")))
    return "$defs" in schema or not shown.issuperset(_spellings(schema))


def _spellings(node: Json) -> Iterator[str]:
    yield from node.get("properties", ())
    yield from map(str, node.get("enum", ()))
    for child in (*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items")):
        if child:
            yield from _spellings(child)


def _keys(node: Json, root: Json, aliases: Mapping[str, str], depth: int) -> str:
    """Return an object's keys, the required ones first and with what a call cannot do without."""
    fields, required = node.get("properties", {}), list(dict.fromkeys(node.get("required", ())))
    optional = [key for key in fields if key not in required]

    def name(key: str) -> str:
        if _KEY.fullmatch(key):
            return key
        return aliases.get(key) or ascii_words(key)[:64]

    parts = [name(key) + _shape(fields.get(key, {}), root, depth) for key in required[:_MAX_KEYS]]
    parts += [f"{name(key)}?{_list_mark(fields[key])}" for key in optional[:_MAX_OPTIONAL]]
    if len(parts) < len(required) + len(optional):
        parts.append("…")
    return ", ".join(parts)


def _shape(node: Json, root: Json, depth: int) -> str:
    """Return what follows a required key: whether it is a list, and then its choices or its own keys."""
    node = _resolved(node, root)
    if mark := _list_mark(node):
        node = _resolved(node.get("items", {}), root)
    choices = [str(choice) for choice in choices_of(node)]
    if 0 < len(choices) <= _MAX_CHOICES and all(map(_CHOICE.fullmatch, choices)):
        return f"{mark}: " + "|".join(choices)
    if types_of(node) != ["object"] and "properties" not in node:
        return mark
    if depth < _MAX_DEPTH and (keys := _keys(node, root, {}, depth + 1)):
        return f"{mark}: {{{keys}}}"
    return f"{mark}: {{…}}"


def _resolved(node: Json, root: Json) -> Json:
    if "$ref" not in node:
        return node
    target: Json = root.get("$defs", {}).get(node["$ref"].removeprefix(DEFS), {})
    return target


def _list_mark(node: Json) -> str:
    kinds = [kind for kind in types_of(node) if kind != "null"]
    return "[]" if kinds == ["array"] else ""
