"""Decides whether a call may run. Every way of running a catalog tool asks here first."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError

from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.catalog.index import best_rows
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.ranking.tiers import Tiers
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.validate import argument_problems
from langchain_uimcp.schema.walk import Json, compact

_NEAREST = 3


@dataclass(frozen=True)
class Refusal:
    """Why a call did not run, in words for the model."""

    text: str
    load: Entry | None = None
    """The tool that the model should be shown in full next."""


def admit(name: str, arguments: Json, tiers: Tiers, *, searchable: bool = True) -> Entry | Refusal:
    """`name` must be the tool's stored name: an alias taken here would have gone past approval rules."""
    entry = tiers.snapshot.by_local_name.get(name)
    if entry is None:
        return _unknown(name, tiers, searchable)
    if not tiers.allows(entry.id):
        return archived(name)
    return argument_refusal(entry, arguments) or entry


def argument_refusal(entry: Entry, arguments: Json, unknown: Collection[str] = ()) -> Refusal | None:
    """Any value will do for an argument in `unknown`."""
    if problems := _problems(entry, arguments, unknown):
        text = f"{entry.name} did not run. Fix its arguments: {'; '.join(problems)}."
        return Refusal(f"{text}\n{entry.brief}", entry)
    return None


def archived(name: str) -> Refusal:
    return Refusal(f"{name} is archived, and cannot run until the operator promotes it. Do not retry.")


def _problems(entry: Entry, arguments: Json, unknown: Collection[str]) -> list[str]:
    record = entry.record
    if unknown:
        relaxed = record.schema | {"properties": record.schema["properties"] | {name: {} for name in unknown}}
        relaxed.pop("anyOf", None)
        return argument_problems(arguments, relaxed, relaxed) if not record.tool or _is_json(record.tool) else []
    problems = argument_problems(arguments, record.input_schema, record.schema)
    if problems and record.tool and _coerces(record.tool, arguments, record.schema):
        return []
    return problems


def _is_json(tool: BaseTool) -> bool:
    return isinstance(tool.args_schema, dict)


def _coerces(tool: BaseTool, arguments: Json, schema: Json) -> bool:
    """A Python tool may take more than its schema says, such as "5" for a number, and has the last word."""
    if _is_json(tool):
        return False
    model = tool.get_input_schema()
    if tool.args_schema is None or not issubclass(model, BaseModel):
        return all(name in arguments for name in schema.get("required", ())) or "__arg1" in schema["properties"]
    try:
        model.model_validate(arguments)
    except ValidationError as error:
        # What the graph injects is missing at this point, and is not the model's to send.
        faults = [fault["loc"] for fault in error.errors()]
        return not any(not path or path[0] in schema["properties"] or path[0] in arguments for path in faults)
    return True


def _unknown(name: str, tiers: Tiers, searchable: bool) -> Refusal:
    snapshot, name = tiers.snapshot, shorten(name, 200)
    rows = best_rows(snapshot.index.by_words(name) * ~tiers.archived, _NEAREST)
    allowed = [entry.name for entry, hidden in zip(snapshot.entries, tiers.archived, strict=True) if not hidden]
    near = [*difflib.get_close_matches(name, allowed, 2, 0.7), *(snapshot.entries[row].name for row in rows)]
    text = f"There is no tool named {compact(name)}."
    if near:
        text += f" Nearest: {', '.join(list(dict.fromkeys(near))[:_NEAREST])}."
    return Refusal(f"{text} Call {FIND} with what you need to do." if searchable else text)
