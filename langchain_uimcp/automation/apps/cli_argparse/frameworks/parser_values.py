"""What the frameworks' models share."""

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
    vm.parsed.append(command)
    vm.finish()
    return UNKNOWN


def unseen_command(source: str) -> Command:
    """Return a click or typer command of which only the name is known."""
    return Command("click", source, unseen_options=True)


def type_of(kind: Any) -> ParamType:
    name = kind.name if isinstance(kind, External) else kind.cls.name if isinstance(kind, Instance) else ""
    return _TYPES.get(name, "string")


def listed(value: Any) -> list[Any]:
    return [] if value is None or value is UNKNOWN else items_of(value)


def plain(value: Any, by: str = "value") -> Any:
    """An enum's member as it is typed."""
    return value.attrs.get(by) if isinstance(value, Instance) and value.cls.members is not None else value
