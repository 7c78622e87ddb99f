"""Reads the arguments of `tools_call`: which tool is meant, and with what."""

from collections.abc import Callable

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import argument_problems_of, refusal_text, repaired_arguments
from langchain_uimcp.calls.repair import (
    MAX_WRAPPERS,
    NAME_KEYS,
    WRAPPER_KEYS,
    as_object,
    can_join,
    declares,
    takes_any_key,
    unwrapped,
)
from langchain_uimcp.catalog.names import CALL, DOTTED
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.prompt.meta_tools import CALL_HELP
from langchain_uimcp.schema.walk import Json

Lookup = Callable[[str], CatalogTool | None]


def tool_in(view: ToolView, name: str) -> CatalogTool | None:
    entry = view.snapshot.resolve(name)
    if entry is None or not view.has(entry):
        return None
    return entry


def unpack_call(args: Json, lookup: Lookup) -> tuple[str, Json] | None:
    """Return the tool's name and its arguments, or `None` unless the envelope has exactly one reading.

    Args:
        lookup: Returns the caller's tool of a name, whose schema tells its parameters from the envelope's keys.
    """
    name, rest = _split(args, lookup)
    if not name:
        return None
    arguments = _arguments(rest, lookup(name))
    if arguments is None:
        return None
    return name, arguments


def called_name(args: Json, view: ToolView) -> str:
    """Return the name in an envelope, or "" if it has none, whether or not its arguments can be read."""
    return _split(args, lambda name: tool_in(view, name))[0]


def envelope_refusal(args: Json, view: ToolView, style: Style) -> str:
    """Answer an envelope that `unpack_call` could not read, with the signature if it names one of the view's tools."""
    entry = tool_in(view, called_name(args, view))
    log.refused(entry.name if entry else "a call", f"{CALL} was not given a name and one object of arguments")
    if entry and view.allows(entry.id):
        return refusal_text(entry, CALL_HELP, style)
    return CALL_HELP


def _split(args: Json, lookup: Lookup) -> tuple[str, Json]:
    """Return the name, or "" if there is none, and the other keys. An envelope around the envelope is taken off."""
    for _ in range(MAX_WRAPPERS):
        names = {key: name.strip() for key in NAME_KEYS if isinstance(name := args.get(key), str)}
        known = [key for key, name in names.items() if lookup(name)]
        if args.keys() == {"name", "arguments"}:
            key = "name"
        elif len({names[key] for key in known}) > 1:
            break  # either could be the tool, and the other its argument
        else:
            key = next(iter(known or names), "")
        name, rest = names.get(key, CALL), {each: value for each, value in args.items() if each != key}
        if DOTTED.get(name, name) != CALL:
            return name, rest
        if len(rest) != 1 or (wrapper := next(iter(rest))) not in WRAPPER_KEYS:
            break
        args = as_object(rest[wrapper]) or {}
    return "", {}


def _arguments(rest: Json, entry: CatalogTool | None) -> Json | None:
    given = rest.get("arguments")
    if len(rest) == 1 and (inner := as_object(given)) is not None:
        return inner
    is_blank = given is None or given == [] or (isinstance(given, str) and given.strip() in ("", "null"))
    if is_blank and (len(rest) == 1 or not (entry and declares(entry, "arguments"))):
        rest = {key: value for key, value in rest.items() if key != "arguments"}
    wrapped = {key: inner for key in WRAPPER_KEYS if (inner := as_object(rest.get(key))) is not None}
    if entry is None:  # with no schema, a key such as `args` may be the envelope's or the tool's
        if wrapped or "arguments" in rest:
            return None
        return rest

    readings, flat = [], rest
    if not wrapped:
        flat = unwrapped(entry, rest)
    if all(declares(entry, key) or (takes_any_key(entry) and key not in WRAPPER_KEYS) for key in flat):
        readings.append(flat)
    for key, inner in wrapped.items():
        beside = {each: value for each, value in rest.items() if each != key}
        may_wrap = not declares(entry, key) or all(declares(entry, each) for each in inner)
        if may_wrap and can_join(entry, beside, inner):
            readings.append(beside | inner)
    if len(readings) > 1:
        readings = [each for each in readings if not argument_problems_of(entry, repaired_arguments(entry, each))]
    if len(readings) != 1:
        return None
    return readings[0]
