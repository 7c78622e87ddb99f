"""The entry point: lists the commands, and turns our errors and warnings into plain lines."""

import gc
import importlib
import logging
import sys
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated

import typer

from langchain_uimcp.errors import UIMCPError
from langchain_uimcp.schema.prose import printable

# Each command or group of commands, and the module that has it under that name.
_COMMANDS = {
    "demo": "compare_commands",
    "inspect": "catalog_commands",
    "find": "catalog_commands",
    "compare": "compare_commands",
    "traces": "traces_command",
    "optimize": "memory_commands",
    "scan": "app_commands",
    "run": "app_commands",
    "plan": "macro_commands",
    "serve": "serve_command",
    "login": "login_command",
    "logout": "login_command",
    "apps": "app_commands",
    "macro": "macro_commands",
    "memory": "memory_commands",
}


def main() -> None:
    gc.disable()  # imports make much that lasts and little garbage, so collecting now or at exit is wasted
    from langchain_uimcp.cli.output import warn

    app = _app_with([name for name in sys.argv[1:2] if name in _COMMANDS] or _COMMANDS)
    gc.freeze()
    gc.enable()
    warnings.showwarning = warn
    logging.getLogger("mcp").addHandler(logging.NullHandler())  # it logs tracebacks for faults that we report by name
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page cannot hold every tool's name
    try:
        app(prog_name="uimcp")
    except UIMCPError as error:
        sys.exit(f"error: {printable(str(error))}")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"uimcp {version('langchain-uimcp')}")
        raise typer.Exit


def _before_any(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it and exit.")
    ] = False,
) -> None:
    pass


def _app_with(names: Iterable[str]) -> typer.Typer:
    """Build the app with only the named commands, since most of a short run is imports."""
    app = typer.Typer(
        help="Send an agent only the tool schemas that its next step needs.",
        callback=_before_any,  # without one, Typer takes a lone command for the whole program
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they would print local values, keys among them
    )
    for name in names:
        command = getattr(importlib.import_module(f"langchain_uimcp.cli.{_COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app
