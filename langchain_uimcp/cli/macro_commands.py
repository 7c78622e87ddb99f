"""`uimcp macro` and `uimcp plan`."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from langchain_uimcp._files import parse_json
from langchain_uimcp.automation.apps.controls import OPEN
from langchain_uimcp.automation.macros import planner
from langchain_uimcp.automation.macros.library import named
from langchain_uimcp.automation.macros.macros import Macros
from langchain_uimcp.automation.macros.mining import MIN_COUNT
from langchain_uimcp.automation.macros.model import Macro, steps_in
from langchain_uimcp.automation.macros.parameters import fresh_name
from langchain_uimcp.automation.macros.parser import MACRO_NAME
from langchain_uimcp.automation.macros.planning import Plan
from langchain_uimcp.automation.macros.planning_loop import GoalRun
from langchain_uimcp.automation.macros.runner import MacroRun
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.sources import open_source
from langchain_uimcp.cli.app_commands import app_settings, assignments, open_registry
from langchain_uimcp.cli.output import (
    AsJson,
    Grants,
    Lexical,
    Scope,
    Store,
    embeddings_for,
    note,
    show,
    show_json,
    show_result,
    table,
)
from langchain_uimcp.errors import ConfigError, ServerError, UIMCPError
from langchain_uimcp.providers.model_info import chat_model
from langchain_uimcp.schema.prose import counted, shorten
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.embedder import EmbeddingsOption
from langchain_uimcp.store.scopes import DEFAULT_SCOPE

Which = Annotated[str, typer.Argument(help="A saved macro's name, or a file.", show_default=False)]
Saved = Annotated[str, typer.Argument(help="A saved macro's name.", show_default=False)]
Tools = Annotated[Path | None, typer.Option(help="An MCP config whose tools the steps may call.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Also write the macro to this file.")]
MinCount = Annotated[int, typer.Option(min=2, help="How often a suggested sequence must have been run.")]

macro = typer.Typer(help="Run, check, record and promote macros.", no_args_is_help=True)


@contextlib.contextmanager
def _open(
    store: str | None,
    scope: str,
    tools: Path | None = None,
    grants: list[str] | None = None,
    embeddings: EmbeddingsOption = None,
) -> Iterator[Macros]:
    with (
        open_source(tools, embeddings) if tools else Catalog(embeddings=embeddings) as catalog,
        open_registry(store, scope, catalog, grants=grants or ()) as registry,
    ):
        yield Macros(registry)


@macro.command()
def run(
    which: Which,
    param: Annotated[list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="Repeatable.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the steps and list them, but run none.")] = False,
    tools: Tools = None,
    grant: Grants = None,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Run a macro. A secret parameter is taken from UIMCP_PARAM_<NAME>, or asked for."""
    with _open(store, scope, tools, grant) as macros:
        chosen = _load(macros, which)
        result = macros.run_macro(chosen, _values(chosen, assignments(param, "--param")), dry_run=dry_run)
    show_result(as_json, _run_json(result), result.account)


@macro.command("list")
def list_macros(store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Show the saved macros."""
    with _open(store, scope) as macros:
        listed: list[Json] = [
            _about(each.macro) | {"promoted": bool(each.promoted)} for each in macros.internal.stored().macros()
        ]
    rows = [
        [e["name"], ", ".join(e["params"]), e["steps"], "yes" if e["promoted"] else "", shorten(e["description"], 60)]
        for e in listed
    ]
    if as_json:
        show_json(listed)
    elif rows:
        show(table(["macro", "parameters", "steps", "promoted", "about"], rows))
    else:
        show("No macro is saved.")


@macro.command("show")
def show_macro(
    which: Which, output: Output = None, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False
) -> None:
    """Print a macro, or export it with --output."""
    with _open(store, scope) as macros:
        _present(macros, _load(macros, which), output, as_json)


@macro.command()
def check(
    which: Which, tools: Tools = None, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False
) -> None:
    """Check a macro's syntax, and each step against the apps and tools."""
    with _open(store, scope, tools) as macros:
        chosen = _load(macros, which)
        problems = macros.check(chosen)
    fine = f"{chosen.name}: {counted(len(steps_in(chosen)), 'step')}, no faults."
    show_result(as_json, {"problems": problems}, *problems or [fine])
    raise typer.Exit(bool(problems))


@macro.command()
def save(
    file: Path,
    name: Annotated[str | None, typer.Option(help="The default is its own, or the file's.")] = None,
    tools: Tools = None,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Put a macro file in the store."""
    with _open(store, scope, tools) as macros:
        _confirm("saved", macros.save(file, name).name, as_json)


@macro.command()
def remove(name: Saved, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Remove a macro from the store."""
    with _open(store, scope) as macros:
        macros.remove(name)
    _confirm("removed", name, as_json)


@macro.command()
def record(
    app: str,
    name: Annotated[str | None, typer.Option(help="The default is APP_recording, numbered.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting of the app, this once.")
    ] = None,
    output: Output = None,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Open a web app, and save your clicks, typing and navigation as a macro."""
    changed = app_settings(settings)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):  # whichever ends it, what was recorded is saved
        signal.signal(number, lambda *_: stop.set())
    with _open(store, scope) as macros:
        name = name or fresh_name(f"{app[:40]}_recording", macros.saved)
        _present(macros, macros.record_app(app, name, stop=stop, on_step=note, **changed), output, as_json)


@macro.command()
def suggest(
    min_count: MinCount = MIN_COUNT,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Show the sequences that this user's agents keep repeating."""
    with _open(store, scope) as macros:
        found = macros.suggest(min_count)
    texts = [f"# Run {each.count} times\n{each.macro}\n" for each in found]
    listed = [_about(each.macro) | {"count": each.count, "source": str(each.macro)} for each in found]
    show_result(as_json, listed, *texts or ["Nothing yet. Agents keep history with Macros(learn=True)."])


@macro.command()
def promote(
    which: Which,
    min_count: MinCount = MIN_COUNT,
    tools: Tools = None,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Offer a macro, or a suggestion, as one tool."""
    with _open(store, scope, tools) as macros:
        suggested = {each.macro.name: each.macro for each in macros.suggest(min_count)}
        _confirm("promoted", macros.promote(suggested.get(which) or _load(macros, which)).name, as_json)


@macro.command()
def demote(name: Saved, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Stop offering a macro as a tool."""
    with _open(store, scope) as macros:
        macros.demote(name)
    _confirm("demoted", name, as_json)


def plan(
    app: str,
    goal: str,
    model: Annotated[str, typer.Option(help="provider:name of a chat model. This spends money.", show_default=False)],
    screen: Annotated[str | None, typer.Option(help="The route or activity that the app starts on.")] = None,
    budget: Annotated[int, typer.Option(min=1, help="Tokens of elements in the prompt.")] = planner.BUDGET,
    then_run: Annotated[
        bool, typer.Option("--run", help="Run steps and read the screen until the goal is reached.")
    ] = False,
    max_calls: Annotated[int, typer.Option(min=1, help="The most model calls that --run makes.")] = planner.MAX_CALLS,
    name: Annotated[str | None, typer.Option("--save", help="Save an approved plan as this macro.")] = None,
    grant: Grants = None,
    lexical: Lexical = False,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Have a model write a macro for a goal, checked against the app."""
    with _open(store, scope, None, grant, embeddings_for(lexical)) as macros:
        macros.registry.internal.app_table.get(app)  # these two fail before any money is spent
        named(Macro(()), name or "plan")
        with model_errors(model):
            chat = chat_model(model)
            if then_run:
                if screen and macros.registry.internal.app_table.get(app).look:
                    macros.registry.invoke(app, OPEN, {"route": screen})
                outcome = planner.reach_goal(chat, macros, app, goal, budget=budget, max_calls=max_calls)
                made = outcome.plan or Plan(goal, app, "", [outcome.account])
            else:
                outcome, made = None, planner.plan(chat, macros, app, goal, screen=screen, budget=budget)
        if name and made.approved:
            macros.save(made, name)
    _show_plan(made, outcome, as_json)
    raise typer.Exit(not made.approved)


def _show_plan(made: Plan, outcome: GoalRun | None, as_json: bool) -> None:
    ran = None
    lines = [made.text]
    if outcome:
        ran = _run_json(outcome) | {"reached": outcome.reached, "answer": outcome.answer}
        lines = [outcome.account]
        if outcome.plan:
            lines = [made.text, "", outcome.account]
    elif made.warnings:
        lines += ["", "Not approved:", *made.warnings]
    show_result(as_json, asdict(made) | {"approved": made.approved, "run": ran}, *lines)


@contextlib.contextmanager
def model_errors(model: str) -> Iterator[None]:
    try:
        yield
    except UIMCPError:
        raise
    except Exception as error:  # each provider's client has its own
        raise ServerError(f"The model {model} failed: {shorten(str(error), 400)}") from None


def _load(macros: Macros, which: str) -> Macro:
    if MACRO_NAME.fullmatch(which) and not Path(which).is_file():
        return macros.internal.load(which)
    return macros.internal.load(Path(which))


def _values(chosen: Macro, given: dict[str, str]) -> Json:
    for name, kind in chosen.params.items():
        if kind == "secret" and name not in given:
            if (value := os.environ.get(f"UIMCP_PARAM_{name.upper()}")) is not None:
                given[name] = value
            elif name in chosen.schema["required"] and sys.stdin.isatty():
                given[name] = typer.prompt(name, hide_input=True, err=True)
    return {name: _typed(name, text, chosen.params.get(name, "string")) for name, text in given.items()}


def _typed(name: str, text: str, kind: str) -> Any:
    if kind in ("string", "secret"):
        return text
    if kind == "boolean":
        text = text.lower()
    try:
        return parse_json(text, name)
    except ConfigError:
        if kind == "any":
            return text
        raise ConfigError(f"The parameter {name} is of the type {kind}. Write it as JSON.") from None


def _about(chosen: Macro) -> Json:
    about = {"name": chosen.name, "description": chosen.description}
    return about | {"params": chosen.params, "steps": len(steps_in(chosen))}


def _present(macros: Macros, chosen: Macro, output: Path | None, as_json: bool) -> None:
    show_result(as_json, _about(chosen) | {"source": str(chosen)}, str(chosen))
    if output:
        macros.export(chosen, output)


def _confirm(done: str, name: str, as_json: bool) -> None:
    show_result(as_json, {done: name}, f"{done.capitalize()} {name}.")


def _run_json(result: MacroRun | GoalRun) -> Json:
    return {"steps": [asdict(step) for step in result.steps], "result": result.account}
