"""An element's arguments: their schema, their spellings, and how an opcode's are bound to them or outlined."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_uimcp.automation.apps.controls import CONTROL_VERBS, ROW
from langchain_uimcp.automation.apps.model import Element, Param
from langchain_uimcp.automation.apps.opcodes import Opcode, as_name, head, quoted
from langchain_uimcp.catalog.instructions import MAX_CHARS
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.distill import distill
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.signature import signature
from langchain_uimcp.schema.walk import Json, types_of

_ROW_SCHEMA: Json = {"type": ["integer", "string"]}
_HELP_CHARS = 120
_LEAD = "Besides its own arguments, each command takes these global options, by name: "
_SAMPLES: Json = {"integer": 1, "number": 1, "boolean": True, "object": {}}


def schema_of(element: Element) -> Json:
    if element.schema is not None:
        return element.schema
    properties = {param.name: _param_schema(param) for param in element.params}
    if element.repeated:
        properties.setdefault(ROW, _ROW_SCHEMA)
    schema = {"type": "object", "properties": properties}
    return schema | ({"required": required} if (required := [p.name for p in element.params if p.required]) else {})


def bind(name: str, schema: Json, positional: Sequence[Any], named: Json) -> Json:
    """Return all arguments by name. Positional ones follow the order of the schema's properties."""
    names = list(schema.get("properties") or ())
    if len(positional) > len(names):
        raise ActionError(f"{name} takes {f'at most {len(names)}' if names else 'no'} arguments{_listing(names)}.")
    if twice := [key for key in names[: len(positional)] if key in named]:
        raise ActionError(f"{name} was given {twice[0]} twice: by position and by name.")
    return dict(zip(names, positional, strict=False)) | named


def bind_element(name: str, element: Element, positional: Sequence[Any], named: Json) -> Json:
    """Like `bind`, but accept a flag as a parameter's name, and convert between numbers and text."""
    schema = schema_of(element)
    if element.kind == "tool":
        return bind(name, schema, positional, named)
    properties = dict(schema.get("properties") or {})
    if element.verb in CONTROL_VERBS:  # the source does not always tell which controls repeat
        properties.setdefault(ROW, _ROW_SCHEMA)
    spellings = spellings_of(element) | {plain_name(key): (key, False) for key in properties}
    renamed: Json = {}
    for key, value in named.items():
        spelt = spellings.get(key) or spellings.get(plain_name(key), (None, False))
        real, turns_off = (key, False) if key in properties else spelt
        if real is None or real in renamed:
            problem = f"has no argument {quoted(shorten(key, 40))}" if real is None else f"was given {real} twice"
            raise ActionError(f"{name} {problem}{_listing(list(properties))}.")
        if turns_off and not isinstance(value, bool | None):
            raise ActionError(f"{name}: {key} is true or false.")
        renamed[real] = (False if value else None) if turns_off else value
    arguments = bind(name, {"properties": properties}, positional, renamed)
    row = arguments.get(ROW)
    if properties.get(ROW) is _ROW_SCHEMA and isinstance(row, bool | float | list | dict):
        raise ActionError(f"{name}: row is a position from 1, or text in the row.")
    return {key: _coerced(value, properties[key]) for key, value in arguments.items() if value is not None}


def _param_schema(param: Param) -> Json:
    schema: Json = {"enum": list(param.choices)} if param.choices else {"type": param.type}
    if param.many:
        schema = {"type": "array", "items": schema}
    if param.default not in (None, False, "", []) and not param.secret:
        schema["default"] = param.default
    if param.secret:
        schema["writeOnly"] = True
    return schema | ({"description": shorten(param.help, _HELP_CHARS)} if param.help else {})


def _coerced(value: Any, schema: Json) -> Any:
    kinds = types_of(schema)
    if kinds == ["array"] and isinstance(value, str | int | float | list):
        return [_coerced(each, schema.get("items") or {}) for each in (value if isinstance(value, list) else [value])]
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    if "enum" in schema and value not in schema["enum"]:
        alike = [choice for choice in schema["enum"] if str(choice).casefold() == str(value).casefold()]
        return alike[0] if len(alike) == 1 else value
    if kinds in (["integer"], ["number"]) and isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return str(value) if kinds == ["string"] and not isinstance(value, str) else value


def _listing(names: list[str]) -> str:
    return f" (it has: {shorten(', '.join(names), 400)})" if names else ""


def global_options(elements: Sequence[Element]) -> Json:
    """Return the schemas of the program's own optional flags, as far as they fit in its instructions."""
    subcommands = [element for element in elements if element.command]
    if len(subcommands) < 2:
        return {}
    # A command with an option of its own by that name takes the program's under another, which its signature shows.
    shared = set.intersection(*map(_inherited_names, subcommands))
    properties = (subcommands[0].schema or {}).get("properties", {})
    common = {name: schema for name, schema in properties.items() if name in shared}
    while len(global_options_text(common)) > MAX_CHARS:
        common.popitem()
    return common


def global_options_text(options: Json) -> str:
    return _LEAD + signature("", "", distill({"properties": options})) if options else ""


def _inherited_names(element: Element) -> set[str]:
    levels = element.locator.get("levels", ())
    params = levels[0]["params"] if len(levels) > 1 else ()
    return {param["name"] for param in params if param["flags"] and not param["required"]}


def spellings_of(element: Element) -> dict[str, tuple[str, bool]]:
    """Map each flag, and each long one as a name (`dry_run`), to its parameter and whether it turns that off."""
    own = [{"name": param.name, "flags": param.flags, **param.hints} for param in element.params]
    inherited = (
        [param for level in element.locator.get("levels", ()) for param in level["params"]] if element.command else []
    )
    spellings = {}
    for param in (*inherited, *own):  # of two with one flag, the innermost command's holds
        for flag in param["flags"]:
            for spelling in (flag, plain_name(flag)) if len(flag) > 2 else (flag,):
                spellings[spelling] = param["name"], flag in param.get("off", ())
    return spellings


def plain_name(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def outline(app: str, element: Element) -> str:
    """Return an element's opcode with the names of its required arguments."""
    names = list(schema_of(element).get("required", ()))
    if element.repeated:
        names.append(ROW)
    return head(app, element.id) + (f"({', '.join(map(as_name, names))})" if names else "")


def example(app: str, element: Element) -> str:
    """Return an element's opcode with a sample value for each required argument, so that it parses."""
    schema = schema_of(element)
    named = {name: _sample(schema.get("properties", {}).get(name)) for name in schema.get("required", ())}
    return str(Opcode(app, element.id, (), named | ({ROW: 1} if element.repeated else {})))


def _sample(schema: Any) -> Any:
    schema = schema if isinstance(schema, dict) else {}
    kind = next(iter(types_of(schema)), "string")
    return (
        [_sample(schema.get("items"))]
        if kind == "array"
        else next(iter(schema.get("enum") or [_SAMPLES.get(kind, "")]))
    )
