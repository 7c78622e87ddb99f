"""The entry point: lists the commands, and turns our errors and warnings into plain lines."""

import logging
import sys
import warnings

import typer

from langchain_uimcp.cli import (
    app_commands,
    catalog_commands,
    compare_commands,
    macro_commands,
    memory_commands,
    serve_command,
)
from langchain_uimcp.cli.output import warn
from langchain_uimcp.errors import UIMCPError
from langchain_uimcp.schema.prose import printable

app = typer.Typer(
    help="Send an agent only the tool schemas that its next step needs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local values, keys among them
)
for command in (
    compare_commands.demo,
    catalog_commands.inspect,
    catalog_commands.find,
    compare_commands.compare,
    compare_commands.traces,
    memory_commands.optimize,
    app_commands.scan,
    app_commands.run,
    macro_commands.plan,
    serve_command.serve,
):
    app.command()(command)
app.add_typer(app_commands.apps, name="apps")
app.add_typer(macro_commands.macro, name="macro")
app.add_typer(memory_commands.memory, name="memory")


def main() -> None:
    warnings.showwarning = warn
    logging.getLogger("mcp").addHandler(logging.NullHandler())  # it logs tracebacks for faults that we report by name
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page cannot hold every tool's name
    try:
        app(prog_name="uimcp")
    except UIMCPError as error:
        sys.exit(f"error: {printable(str(error))}")
