"""Reads the values that a program gives to argparse, click or typer. The three models share it."""

from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.commands import Command
from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import UNKNOWN, External, Instance, items_of
from langchain_uimcp.automation.apps.model import ParamType

_TYPES: dict[str, ParamType] = {
    "builtins.int": "integer",
    "builtins.float": "number",
    "click.INT": "integer",
    "click.FLOAT": "number",
    "IntRange": "integer",
    "FloatRange": "number",
}


def invoke(vm: Interpreter, command: Instance, /, *args: Any, **kwargs: Any) -> Any:
    """Model the call that hands the command line to a click or typer command."""
    vm.parsed.append(command)
    vm.finish()
    return UNKNOWN


def unseen_command(source: str) -> Command:
    """Return a click or typer command of which only the name is known."""
    return Command("click", source, unseen_options=True)


def type_of(kind: Any) -> ParamType:
    if isinstance(kind, External):
        return _TYPES.get(kind.name, "string")
    if isinstance(kind, Instance):
        return _TYPES.get(kind.cls.name, "string")
    return "string"


def listed(value: Any) -> list[Any]:
    """Return the items of an argument that takes a list. One that is missing or unknown has none."""
    if value is None or value is UNKNOWN:
        return []
    return items_of(value)


def plain(value: Any, by: str = "value") -> Any:
    """Return an enum's member as it is typed on a command line, and any other value as it is."""
    if isinstance(value, Instance) and value.cls.members is not None:
        return value.attrs.get(by)
    return value
