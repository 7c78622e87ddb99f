"""An element's arguments: their schema, their spellings, and how an opcode's are bound to them or outlined."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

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
    """Return the JSON Schema of an element's arguments."""
    if element.schema is not None:
        return element.schema
    properties = {param.name: _param_schema(param) for param in element.params}
    if element.repeated:
        properties.setdefault(ROW, _ROW_SCHEMA)
    schema: Json = {"type": "object", "properties": properties}
    if required := [param.name for param in element.params if param.required]:
        schema["required"] = required
    return schema


def bind(name: str, schema: Json, positional: Sequence[Any], named: Json) -> Json:
    """Return all arguments by name. Positional ones follow the order of the schema's properties."""
    names = list(schema.get("properties") or ())
    if positional and not names:
        raise ActionError(f"{name} takes no arguments.")
    if len(positional) > len(names):
        raise ActionError(f"{name} takes at most {len(names)} arguments{_listing(names)}.")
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
    named = _by_parameter(name, element, list(properties), named)
    arguments = bind(name, {"properties": properties}, positional, named)
    if properties.get(ROW) is _ROW_SCHEMA and isinstance(arguments.get(ROW), bool | float | list | dict):
        raise ActionError(f"{name}: row is a position from 1, or text in the row.")
    return {key: _coerced(value, properties[key]) for key, value in arguments.items() if value is not None}


def _by_parameter(name: str, element: Element, parameters: list[str], named: Json) -> Json:
    """Return named arguments under their parameters' own names. `no_color=true` becomes `color=false`."""
    spellings = _flag_spellings(element)
    spellings |= {_plain_name(each): _Spelling(each) for each in parameters}
    spellings |= {each: _Spelling(each) for each in parameters}
    renamed: Json = {}
    for key, value in named.items():
        spelling = spellings.get(key) or spellings.get(_plain_name(key))
        if spelling is None:
            raise ActionError(f"{name} has no argument {quoted(shorten(key, 40))}{_listing(parameters)}.")
        if spelling.parameter in renamed:
            raise ActionError(f"{name} was given {spelling.parameter} twice{_listing(parameters)}.")
        if spelling.turns_off:
            if not isinstance(value, bool | None):
                raise ActionError(f"{name}: {key} is true or false.")
            value = False if value else None
        renamed[spelling.parameter] = value
    return renamed


class _Spelling(NamedTuple):
    """What a key in an opcode's arguments stands for."""

    parameter: str
    turns_off: bool = False


def _flag_spellings(element: Element) -> dict[str, _Spelling]:
    """Return what each of a command's flags stands for. A long flag can also be written as a name: `dry_run`."""
    params = []
    if element.command:
        params += [param for level in element.locator.get("levels", ()) for param in level["params"]]
    params += [{"name": param.name, "flags": param.flags, **param.hints} for param in element.params]
    spellings = {}
    for param in params:  # of two with one flag, the innermost command's holds
        for flag in param["flags"]:
            spellings[flag] = _Spelling(param["name"], turns_off=flag in param.get("off", ()))
            if len(flag) > 2:
                spellings[_plain_name(flag)] = spellings[flag]
    return spellings


def _plain_name(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def _param_schema(param: Param) -> Json:
    schema: Json = {"enum": list(param.choices)} if param.choices else {"type": param.type}
    if param.many:
        schema = {"type": "array", "items": schema}
    if param.default not in (None, False, "", []) and not param.secret:
        schema["default"] = param.default
    if param.secret:
        schema["writeOnly"] = True
    if param.help:
        schema["description"] = shorten(param.help, _HELP_CHARS)
    return schema


def _coerced(value: Any, schema: Json) -> Any:
    """Return a value as its schema wants it, where that is certain: in a list, as an option, a number or text."""
    kinds = types_of(schema)
    if kinds == ["array"] and isinstance(value, str | int | float):
        value = [value]
    if kinds == ["array"] and isinstance(value, list):
        return [_coerced(each, schema.get("items") or {}) for each in value]
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    if "enum" in schema and value not in schema["enum"]:
        alike = [choice for choice in schema["enum"] if str(choice).casefold() == str(value).casefold()]
        return alike[0] if len(alike) == 1 else value
    if kinds in (["integer"], ["number"]) and isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    if kinds == ["string"] and not isinstance(value, str):
        return str(value)
    return value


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
    """Return the instructions that tell a model of a program's global options."""
    if not options:
        return ""
    return _LEAD + signature("", "", distill({"properties": options}))


def _inherited_names(element: Element) -> set[str]:
    """Return the names under which a subcommand takes the program's own optional flags."""
    levels = element.locator.get("levels", ())
    if len(levels) < 2:
        return set()
    return {param["name"] for param in levels[0]["params"] if param["flags"] and not param["required"]}


def outline(app: str, element: Element) -> str:
    """Return an element's opcode with the names of its required arguments."""
    names = list(schema_of(element).get("required", ()))
    if element.repeated:
        names.append(ROW)
    if not names:
        return head(app, element.id)
    return f"{head(app, element.id)}({', '.join(map(as_name, names))})"


def example(app: str, element: Element) -> str:
    """Return an element's opcode with a sample value for each required argument, so that it parses."""
    schema = schema_of(element)
    named = {name: _sample(schema.get("properties", {}).get(name)) for name in schema.get("required", ())}
    if element.repeated:
        named[ROW] = 1
    return str(Opcode(app, element.id, (), named))


def _sample(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return ""
    kind = next(iter(types_of(schema)), "string")
    if kind == "array":
        return [_sample(schema.get("items"))]
    if schema.get("enum"):
        return next(iter(schema["enum"]))
    return _SAMPLES.get(kind, "")
