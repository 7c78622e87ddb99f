"""A model of typer for the interpreter, and a reader of its apps. A command's parameters are its function's."""

import ast
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.commands import MAX_NESTING, Command, Option
from langchain_uimcp.automation.apps.cli_argparse.frameworks.click_model import CHOICE
from langchain_uimcp.automation.apps.cli_argparse.frameworks.parser_values import (
    invoke,
    listed,
    plain,
    type_of,
    unseen_command,
)
from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    MISSING,
    UNKNOWN,
    Class,
    External,
    Function,
    Generic,
    Instance,
    Native,
    Partial,
    Scope,
    is_a,
    is_word,
    model,
    truth,
)

_MAX_TYPE_NESTING = 10
_COMPLETION = {
    "--install-completion": "Install completion for the current shell.",
    "--show-completion": "Show completion for the current shell.",
}


def _init_app(vm: Interpreter, self: Instance, /, **kwargs: Any) -> None:
    self.attrs.update({"<settings>": kwargs, "registered_commands": [], "registered_groups": [], "params": []})
    vm.built.append(self)


def _command(_: Interpreter, self: Instance, /, name: Any = None, **kwargs: Any) -> Native:
    def decorate(vm: Interpreter, function: Any) -> Any:
        entry = Instance(_ENTRY, kwargs | {"name": name, "callback": function}, vm.source)
        self.attrs["registered_commands"].append(entry)
        return function

    return Native(decorate)


def _callback(_: Interpreter, self: Instance, /, *args: Any, **kwargs: Any) -> Native:
    def decorate(_: Interpreter, function: Any) -> Any:
        self.attrs["<settings>"].update(kwargs, callback=function)
        return function

    return Native(decorate)


def _add_typer(_: Interpreter, self: Instance, /, typer_instance: Any, **kwargs: Any) -> None:
    self.attrs["registered_groups"].append(Instance(_ENTRY, kwargs | {"typer_instance": typer_instance}))


def _add_click_command(_: Interpreter, self: Instance, /, cmd: Any, name: Any = None) -> None:
    """Note a command that is added to what `get_command(app)` returned. Its parameters are not read."""
    if not name:
        name = cmd.attrs.get("name") if isinstance(cmd, Instance) else UNKNOWN
    self.attrs["registered_commands"].append(Instance(_ENTRY, {"name": name, "callback": UNKNOWN}, self.source))


def _run(vm: Interpreter, function: Any) -> Any:
    app = vm.call(APP, add_completion=False)
    vm.call(_command(vm, app), function)
    return invoke(vm, app)


def _init_info(_: Interpreter, self: Instance, /, *args: Any, **kwargs: Any) -> None:
    self.attrs.update(kwargs, args=args)


_ENTRY = model("Entry")
_OPTION, _ARGUMENT = model("Option", __init__=_init_info), model("Argument", __init__=_init_info)
APP = model(
    "Typer",
    __init__=_init_app,
    command=_command,
    callback=_callback,
    add_typer=_add_typer,
    add_command=_add_click_command,
    __call__=invoke,
    main=invoke,
)
LIBRARY: dict[str, Any] = {
    **{f"{module}.Typer": APP for module in ("typer", "typer.main")},
    **{f"{module}.{cls.name}": cls for module in ("typer", "typer.params") for cls in (_OPTION, _ARGUMENT)},
    "typer.run": Native(_run),
    "typer.main.get_command": Native(lambda _, app: app),
}


def read(vm: Interpreter, app: Instance) -> Command:
    """Return the command that a modelled `typer.Typer` describes. An app with one command is that command."""
    settings, entries = app.attrs.get("<settings>", {}), _entries(app, "registered_commands")
    if len(entries) == 1 and not settings.get("callback") and not app.attrs["registered_groups"]:
        command = _read_function(vm, entries[0].attrs, entries[0].source)
        command.unseen_commands = app.escaped
    else:
        command = _read_group(vm, app, {}, 0)
    command.unseen_options |= bool(app.attrs.get("params"))
    if settings.get("add_completion") is not False:
        command.options += [Option(flag, [flag], takes=0, help=text) for flag, text in _COMPLETION.items()]
    return command


def _entries(app: Instance, name: str) -> list[Instance]:
    return [entry for entry in listed(app.attrs.get(name)) if is_a(entry, _ENTRY)]


def _read_group(vm: Interpreter, app: Instance, overrides: dict[str, Any], depth: int) -> Command:
    settings = app.attrs.get("<settings>", {}) | overrides
    group = _read_function(vm, settings, app.source)
    group.unseen_commands = app.escaped
    group.unseen_aliases = settings.get("cls") is not None
    group.chained = truth(settings.get("chain")) is not False
    for entry in _entries(app, "registered_commands"):
        function = entry.attrs["callback"]
        name = entry.attrs["name"] or vm.get(function, "__name__")
        if not is_word(name):
            group.unseen_commands = True
            continue
        if not entry.attrs["name"]:
            name = name.lower().replace("_", "-")
        group.commands[name] = _read_function(vm, entry.attrs, entry.source)
    if depth >= MAX_NESTING:
        return group
    for entry in _entries(app, "registered_groups"):
        name, command = entry.attrs.get("name"), unseen_command(app.source)
        if is_a(sub := entry.attrs["typer_instance"], APP):
            name = name or sub.attrs.get("<settings>", {}).get("name")
            command = _read_group(vm, sub, entry.attrs, depth + 1)
        if is_word(name):
            group.commands[name] = command
        elif name:  # the source does not show it
            group.unseen_commands = True
        else:  # an app without a name adds its commands to its parent's
            group.commands |= command.commands
            group.unseen_commands |= command.unseen_commands or not is_a(sub, APP)
    return group


def _read_function(vm: Interpreter, settings: dict[str, Any], source: str) -> Command:
    vm.budget.spend(50)
    function, bound = settings.get("callback"), 0
    text = settings.get("short_help") or settings.get("help") or vm.get(function, "__doc__")
    command = Command("click", source, text)
    if isinstance(function, Partial):
        function, bound = function.function, len(function.args)
    if not isinstance(function, Function):
        command.unseen_options = function is not None
        return command
    command.unseen_options = "__signature__" in function.attrs
    function = function.attrs.get("__wrapped__", function)
    if not isinstance(function, Function):
        return command
    signature = function.node.args
    command.unseen_options |= bool(signature.kwarg)
    for arg in [*signature.posonlyargs, *signature.args, *signature.kwonlyargs][bound:]:
        vm.budget.spend(10)
        kind, notes = _unwrapped(vm, vm.evaluate(arg.annotation, function.scope), function.scope)
        is_context = isinstance(kind, External | Class) and kind.name.endswith("Context")
        if not is_context:
            command.options.append(_option(arg.arg, kind, notes, function.defaults.get(arg.arg, MISSING)))
    return command


def _unwrapped(vm: Interpreter, kind: Any, scope: Scope) -> tuple[Any, list[Any]]:
    """Return a type without its quotes, `Optional` and `Annotated`, and the notes that `Annotated` gave it."""
    notes: list[Any] = []
    for _ in range(_MAX_TYPE_NESTING):
        if isinstance(kind, str):
            try:
                kind = vm.evaluate(ast.parse(kind.strip(), mode="eval").body, scope)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                kind = UNKNOWN
        elif isinstance(kind, Generic) and kind.name in ("Annotated", "Optional", "Union"):
            if kind.name == "Annotated":
                notes += kind.args[1:]
            kind = next((each for each in kind.args if each is not None), UNKNOWN)
    return kind, notes


def _option(name: str, kind: Any, notes: list[Any], default: Any) -> Option:
    info = next((each for each in (*notes, default) if is_a(each, _OPTION) or is_a(each, _ARGUMENT)), None)
    settings = info.attrs if info else {}
    names = list(settings.get("args", ()))
    if info and info is default:
        default = names.pop(0) if names else settings.get("default", MISSING)
    missing = (default is MISSING or default is ...) and "default_factory" not in settings
    option = Option(name, default=plain(default), help=settings.get("help"), secret=settings.get("hide_input") is True)
    option.required = missing and not settings.get("envvar")
    positional = is_a(info, _ARGUMENT) or (info is None and missing)
    if isinstance(kind, Generic) and kind.name.lower() in ("list", "sequence"):
        kind = kind.args[0] if kind.args else UNKNOWN
        if positional:
            option.takes = "*"
        else:
            option.repeats = True
    elif isinstance(kind, Generic) and kind.name.lower() == "tuple":
        option.takes = len(kind.args) or 1
    elif kind is None and type(default) in (int, float, bool):
        kind = External(f"builtins.{type(default).__name__}")
    option.type = "boolean" if kind == External("builtins.bool") else type_of(kind)
    option.choices = [plain(choice) for choice in _choices(kind, settings.get("click_type"))]
    if not positional:
        option.is_guess = not all(map(is_word, names))
        _set_flags(option, [word for word in names if is_word(word)])
        if truth(settings.get("count")):
            option.takes, option.repeats = 0, True
        elif option.takes == 1 and False in (settings.get("is_flag"), settings.get("prompt_required")):
            option.takes = "?"
    return option


def _choices(kind: Any, click_type: Any) -> list[Any]:
    if is_a(click_type, CHOICE):
        return listed(click_type.attrs.get("choices"))
    if isinstance(kind, Generic) and kind.name == "Literal":
        return list(kind.args)
    if isinstance(kind, Class) and kind.members:
        return kind.members
    return []


def _set_flags(option: Option, words: list[str]) -> None:
    """Give an option the flags that its declarations name, or else those that typer makes of its name."""
    is_switch = option.type == "boolean" and not option.repeats
    declarations = [word for word in words if not word.isidentifier()]
    if not declarations:
        name = option.name.lower().replace("_", "-")
        declarations = [f"--{name}/--no-{name}" if is_switch else f"--{name}"]
    for declaration in declarations:
        on, _, off = (part.strip() for part in declaration.partition("/"))
        if on:
            option.flags.append(on)
        if off:
            option.off_flags.append(off)
    if not option.flags:
        option.flags, option.off_flags = option.off_flags, []
    if is_switch or option.off_flags:
        option.takes = 0
