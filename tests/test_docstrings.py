"""Every public name says what it is: what is exported, the classes of ours that those return, and the commands."""

import ast
import inspect
import sys
import textwrap
import typing

import typer

import langchain_uimcp
from langchain_uimcp.cli.main import _COMMANDS, _app_with


def is_ours(value):
    return getattr(value, "__module__", "").startswith("langchain_uimcp")


def definition(value):
    """Source is read, since a dataclass makes a docstring up and a method inherits one."""
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def public_definitions():
    waiting = [getattr(langchain_uimcp, name) for name in langchain_uimcp.__all__]
    for value in waiting:
        if typing.get_origin(value) or not is_ours(value):
            continue
        yield value.__name__, definition(value)
        functions = [(value, definition(value))] if inspect.isfunction(value) else []
        for owner in filter(is_ours, getattr(value, "__mro__", ())):
            methods = [n for n in definition(owner).body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
            for node in methods:
                is_setter = any(getattr(each, "attr", "") == "setter" for each in node.decorator_list)
                if not node.name.startswith("_") and not is_setter:
                    yield f"{owner.__name__}.{node.name}", node
                    functions.append((owner, node))
        for owner, node in functions:
            names = [each.id for each in ast.walk(node.returns) if isinstance(each, ast.Name)]
            returned = [getattr(sys.modules[owner.__module__], name, None) for name in names]
            waiting += [each for each in dict.fromkeys(returned) if inspect.isclass(each) and each not in waiting]


def test_every_public_name_has_a_docstring():
    definitions = dict(public_definitions())
    assert {"plan", "Macros.saved", "ModelCaller.stream", "Report.save", "Explanation"} <= definitions.keys()
    assert [name for name, node in definitions.items() if not ast.get_docstring(node)] == []


def test_every_command_has_help():
    waiting = [("uimcp", typer.main.get_command(_app_with(_COMMANDS)))]
    for label, command in waiting:
        waiting += [(f"{label} {name}", each) for name, each in getattr(command, "commands", {}).items()]
    assert "uimcp macro run" in dict(waiting)
    assert [label for label, command in waiting if not command.help] == []
