"""Decides whether a call to a catalog tool may run, for agents and for the MCP server."""

import difflib
from collections.abc import Collection, Sequence

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.call_rules import CallRules, CompositeTool
from langchain_uimcp.calls.repair import misplaced, unwrapped
from langchain_uimcp.calls.stand_ins import WrappedTool
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.repair import repair_values
from langchain_uimcp.schema.validate import argument_problems
from langchain_uimcp.schema.walk import Json, compact
from langchain_uimcp.search.index import best_rows

_NEAREST = 3


def admit_call(
    call: ToolCall, rules: CallRules, *, tool: BaseTool | None = None, validates: bool = True
) -> BaseTool | str:
    """Return the tool to invoke for `call`, or why it may not run, in words for the model.

    The call must have the tool's stored name: an alias taken here would have gone past approval rules.
    A tool that earlier middleware withheld still runs when it is called by that name, as it does without us.

    Args:
        tool: The object to run, if it is not the catalog's own.
        validates: Whether to check the arguments. Under `off` that is left to the tool.
    """
    entry = rules.view.permitted_tool(call["name"])
    if entry is None:
        log.unknown(call["name"], rules.view)
        return unknown_text(call["name"], rules.view, can_search=True)
    if rules.view.rules.archives(entry.names):
        log.refused(entry.name, "archived")
        return archived_text(call["name"])
    left_to_step: set[str] = set()
    if entry.spec.as_text and entry.spec.as_text.is_control:
        # A select's listed options are a hint. Its step checks the option against the screen.
        left_to_step = {"option"} & entry.spec.schema.get("properties", {}).keys()
    if validates and (refusal := argument_refusal(entry, call["args"], left_to_step)):
        log.invalid(entry, call["args"])
        return refusal
    return under_rules(tool or entry.tool, entry, rules)


def under_rules(tool: BaseTool, entry: CatalogTool, rules: CallRules) -> BaseTool:
    """Return an admitted tool, ready to run inside the extensions' wrappers."""
    if isinstance(tool, CompositeTool):  # it wraps each of its inner calls itself
        return tool.model_copy(update={"rules": rules})
    if rules.extensions:
        return WrappedTool.of(tool, entry=entry, extensions=rules.extensions)
    return tool


def repaired_arguments(entry: CatalogTool, arguments: Json) -> Json:
    """Return the one valid reading of a model's arguments, or else the same object, for `admit_call` to judge.

    This comes before approval rules look, so that a person approves what will run.
    """
    spec = entry.spec
    placed = entry.without_aliases(unwrapped(entry, arguments))
    repaired = repair_values(placed, spec.schema)
    # To a tool that changes something, null may mean "clear it" or "those with none", and leaving it out does not.
    if spec.only_reads:
        without_nulls = repair_values(placed, spec.schema, drops_nulls=True)
        if without_nulls != repaired and argument_problems_of(entry, repaired):
            repaired = without_nulls
    if compact(repaired) == compact(arguments):  # unlike `==`, this tells 30.0 from 30
        return arguments
    is_coerced = spec.tool is not None and _coerces(spec.tool, placed, spec.schema)
    only_values_differ = placed == arguments and repaired != arguments
    if only_values_differ and not is_coerced and not argument_problems_of(entry, arguments):
        return arguments
    if argument_problems_of(entry, repaired):
        return arguments
    return repaired


def argument_refusal(entry: CatalogTool, arguments: Json, unknown: Collection[str] = ()) -> str | None:
    """Return what is wrong with the arguments, if anything. Any value will do for an argument in `unknown`."""
    if problems := argument_problems_of(entry, arguments, unknown):
        return f"{entry.name} did not run. Fix its arguments: {'; '.join(problems)}.\n{entry.brief}"
    return None


def refusal_text(entry: CatalogTool, advice: str, style: Style) -> str:
    return f"{entry.name} did not run. {advice}\n{entry.signature(style)}"


def archived_text(name: str) -> str:
    return f"{name} is archived, and cannot run until the operator promotes it. Do not retry."


def argument_problems_of(entry: CatalogTool, arguments: Json, unknown: Collection[str] = ()) -> list[str]:
    spec = entry.spec
    if unknown:
        if spec.tool and not _is_json(spec.tool):
            return []
        relaxed = spec.schema | {"properties": spec.schema["properties"] | {name: {} for name in unknown}}
        relaxed.pop("anyOf", None)
        arguments = repair_values(arguments, relaxed, drops_nulls=spec.only_reads)  # as they will be when they run
        return argument_problems(arguments, relaxed)
    problems = spec.checker.problems(arguments)
    if problems and spec.tool and _coerces(spec.tool, arguments, spec.schema):
        problems = []
    return [*misplaced(entry, arguments), *problems]


def _is_json(tool: BaseTool) -> bool:
    return isinstance(tool.args_schema, dict)


def _coerces(tool: BaseTool, arguments: Json, schema: Json) -> bool:
    """Whether a Python tool takes arguments that its schema does not, such as "5" for a number."""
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


def may_know_of(server: str, view: ToolView) -> bool:
    """Whether a server is surely within the caller's `allow`, so that they may hear that it cannot be used."""
    allowed = view.rules.allowed
    if rows := [row for row, entry in enumerate(view.snapshot.entries) if entry.spec.server == server]:
        return bool(view.existing[rows].any())
    if allowed is None or allowed.match_any([f"{server}/"]):
        return True
    return any(text.lower().startswith(f"{server.lower()}/") for text in allowed.texts)


def unknown_text(name: str, view: ToolView, can_search: bool, outages: Sequence[str] = ()) -> str:
    """Answer a name that does not exist for the caller, in the same way whether or not it exists for others.

    Args:
        outages: A sentence for each of the caller's servers that cannot be used now, and so may have that tool.
    """
    snapshot, name = view.snapshot, shorten(name, 200)
    rows = best_rows(snapshot.index.by_words(name) * view.visible, _NEAREST)
    allowed = [entry.name for entry in view.tools]
    near = [*difflib.get_close_matches(name, allowed, 2, 0.7), *(snapshot.entries[row].name for row in rows)]
    text = f"There is no tool named {compact(name)}."
    if outages:
        text = f"{compact(name)} did not run. It may be a tool of a server that cannot be used now. {' '.join(outages)}"
    if near:
        text += f" Nearest: {', '.join(list(dict.fromkeys(near))[:_NEAREST])}."
    if can_search:
        text += f" Call {FIND} with what you need to do."
    return text
