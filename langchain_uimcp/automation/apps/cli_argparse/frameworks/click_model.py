"""A model of click for the interpreter, and a reader of the commands that a program builds with it.

Its objects keep their state under the same names as the real ones, as programs reach into them.
"""

from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.commands import MAX_NESTING, Command, Option
from langchain_uimcp.automation.apps.cli_argparse.frameworks.parser_values import (
    invoke,
    listed,
    plain,
    type_of,
    unseen_command,
)
from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    UNKNOWN,
    Class,
    External,
    Function,
    Instance,
    Native,
    Partial,
    extends,
    is_a,
    is_vague,
    is_word,
    items_of,
    model,
    pure,
    truth,
)

_PENDING = "__click_params__"
_DROPPED_SUFFIXES = ("command", "cmd", "group", "grp")
_KEEPS_SUFFIXES = "click-8.[01].*-info"


def _init_param(_: Interpreter, self: Instance, /, param_decls: Any = None, *args: Any, **kwargs: Any) -> None:
    words = [word for word in listed(param_decls) if is_word(word)]
    name = next((word for word in words if word.isidentifier()), None)
    on: list[str] = []
    off: list[str] = []
    spelt = words
    if is_a(self, _OPTION):
        on, off = _on_and_off_flags([word for word in words if not word.isidentifier()])
        spelt = on
    if name is None and spelt:
        name = max(spelt, key=lambda flag: flag.startswith("--")).lstrip("-").replace("-", "_")
    self.attrs.update(kwargs, name=name and name.lower(), opts=on, secondary_opts=off)
    self.attrs["<unseen names>"] = len(words) < len(_items_or_unknown(param_decls))


def _on_and_off_flags(declarations: list[str]) -> tuple[list[str], list[str]]:
    """Split declarations such as `--color/--no-color`. One that starts with a slash is split at `;`."""
    on, off = [], []
    for declaration in declarations:
        separator = ";" if declaration.startswith("/") else "/"
        first, _, second = declaration.partition(separator)
        if first.strip():
            on.append(first.strip())
        if second.strip():
            off.append(second.strip())
    return on, off


def _items_or_unknown(values: Any) -> list[Any]:
    """Like `listed`, but keep the `UNKNOWN` that stands for an unknown list."""
    return [] if values is None else items_of(values)


def _init_command(vm: Interpreter, self: Instance, /, name: Any = None, *args: Any, **kwargs: Any) -> None:
    if args and is_a(self, GROUP):
        commands = kwargs.get("commands", args[0])
    else:
        commands = kwargs.get("commands")
    if not isinstance(commands, dict):
        commands = {vm.get(each, "name"): each for each in _items_or_unknown(commands)}
    self.attrs.update(kwargs, name=name, params=_items_or_unknown(kwargs.get("params")), commands=commands)
    self.attrs["sources"] = _items_or_unknown(kwargs.get("sources"))
    vm.built.append(self)


def _add_command(vm: Interpreter, self: Instance, /, cmd: Any, name: Any = None, **_: Any) -> None:
    name = name or vm.get(cmd, "name")
    if not is_word(name):
        name = UNKNOWN
    self.attrs["commands"][name] = cmd


def _command(vm: Interpreter, base: Class, parent: Any, /, name: Any = None, cls: Any = None, **kwargs: Any) -> Any:
    """Model `click.command` and `click.group`, or those methods of the group `parent`."""
    if isinstance(name, Function):
        return vm.call(_command(vm, base, parent, None, cls, **kwargs), name)
    if cls is None and parent:
        cls = vm.get(parent, "group_class" if base is GROUP else "command_class")
        if cls == External("builtins.type"):
            cls = parent.cls
    if cls is None or cls is UNKNOWN:
        cls = base
    elif not extends(cls, COMMAND):  # a class from another library
        if isinstance(cls, Class | External) and "Group" in cls.name:
            base = GROUP
        cls = Class(getattr(cls, "name", ""), [cls, base])

    def decorate(vm: Interpreter, function: Any) -> Any:
        pending = []
        if isinstance(function, Function | Instance):
            pending = function.attrs.pop(_PENDING, [])
        if is_vague(function) or getattr(function, "escaped", False):  # a decorator may have added options
            pending.append(UNKNOWN)
        settings = kwargs | {
            "params": [*_items_or_unknown(kwargs.get("params")), *reversed(pending)],
            "callback": function,
        }
        settings["help"] = kwargs.get("help") or vm.get(function, "__doc__")
        command = vm.call(cls, name=name or _name_for(vm, vm.get(function, "__name__")), **settings)
        if parent:
            vm.call(vm.get(parent, "add_command"), command)
        return command

    return Native(decorate)


def _name_for(vm: Interpreter, function_name: Any) -> Any:
    if not is_word(function_name):
        return UNKNOWN
    name = function_name.lower().replace("_", "-")
    stem, _, suffix = name.rpartition("-")
    dropped = stem and suffix in _DROPPED_SUFFIXES and not any(vm.project.bases[-1].glob(_KEEPS_SUFFIXES))
    return stem if dropped else name


def _param_decorator(base: Class, *usual_names: str, **usual: Any) -> Native:
    def declare(vm: Interpreter, /, *names: Any, cls: Any = None, **kwargs: Any) -> Native:
        kwargs["<guess>"] = vm.unseen_keywords

        def decorate(vm: Interpreter, target: Any) -> Any:
            param_class = cls if extends(cls, base) else base
            param = vm.call(param_class, names or usual_names, **usual | kwargs)
            if is_a(target, COMMAND):
                target.attrs.setdefault("params", []).append(param)
            elif isinstance(target, Function | Instance):
                target.attrs.setdefault(_PENDING, []).append(param)
            return target

        return Native(decorate)

    return Native(declare)


def _version_option(vm: Interpreter, /, version: Any = None, *names: Any, **kwargs: Any) -> Any:
    return vm.call(
        _param_decorator(_OPTION, "--version", is_flag=True, help="Show the version and exit."), *names, **kwargs
    )


def _init_choice(_: Interpreter, self: Instance, /, choices: Any, *args: Any, **kwargs: Any) -> None:
    self.attrs["choices"] = choices


def _init_tuple(_: Interpreter, self: Instance, /, types: Any) -> None:
    self.attrs["types"] = types


_PARAMETER = model("Parameter", __init__=_init_param)
_OPTION, _ARGUMENT = model("Option", _PARAMETER), model("Argument", _PARAMETER)
CHOICE, _TUPLE = model("Choice", __init__=_init_choice), model("Tuple", __init__=_init_tuple)
COMMAND = model("Command", __init__=_init_command, main=invoke, __call__=invoke)
GROUP: Class = model(
    "Group",
    COMMAND,
    add_command=_add_command,
    add_source=lambda _, self, group: self.attrs["sources"].append(group),
    command=lambda vm, self, /, *args, **kwargs: _command(vm, COMMAND, self, *args, **kwargs),
    group=lambda vm, self, /, *args, **kwargs: _command(vm, GROUP, self, *args, **kwargs),
    list_commands=lambda _, self, ctx: list(self.attrs["commands"]),
    get_command=lambda _, self, ctx, cmd_name: self.attrs["commands"].get(cmd_name),
)
LIBRARY: dict[str, Any] = {
    **{f"click.{cls.name}": cls for cls in (_PARAMETER, _OPTION, _ARGUMENT, CHOICE, _TUPLE, COMMAND, GROUP)},
    **{f"click.{name}": model(name) for name in ("IntRange", "FloatRange")},
    **dict.fromkeys(("click.MultiCommand", "click.CommandCollection", "click.RichGroup"), GROUP),
    "click.RichCommand": COMMAND,
    "click.command": Partial(Native(_command), (COMMAND, None)),
    "click.group": Partial(Native(_command), (GROUP, None)),
    "click.option": _param_decorator(_OPTION),
    "click.argument": _param_decorator(_ARGUMENT),
    **dict.fromkeys(("click.help_option", "click.make_pass_decorator"), pure(lambda *_, **__: pure(lambda f: f))),
    "click.version_option": Native(_version_option),
    "click.password_option": _param_decorator(_OPTION, "--password", hide_input=True, prompt=True),
    "click.confirmation_option": _param_decorator(_OPTION, "--yes", is_flag=True, help="Confirm the action."),
}


def read(vm: Interpreter, made: Instance, depth: int = 0) -> Command:
    """Return the command that a modelled `click.Command` describes."""
    vm.budget.spend(50)
    command = Command("click", made.source, made.attrs.get("short_help") or made.attrs.get("help"))
    params = [param for param in listed(made.attrs.get("params")) if is_a(param, _PARAMETER)]
    vm.budget.spend(10 * len(params))
    named = (_option(param) for param in params if is_word(param.attrs.get("name")))
    command.options = [option for option in named if option.flags or option.takes != 0]
    command.unseen_options = (
        len(params) < len(_items_or_unknown(made.attrs.get("params")))
        or any(param.attrs.get("<unseen names>") for param in params)
        or _overrides(made, "get_params")
        or (made.escaped and not is_a(made, GROUP))
    )
    command.unseen_commands = made.escaped and is_a(made, GROUP)
    command.unseen_aliases = _overrides(made, "get_command", "resolve_command") or bool(made.cls.external_bases)
    command.chained = truth(made.attrs.get("chain")) is not False
    if depth >= MAX_NESTING or not is_a(made, GROUP):
        return command
    seen: dict[Instance, Command] = {}
    for name, sub in _subcommands(vm, made).items():
        if not is_word(name):
            command.unseen_commands = True
        elif not is_a(sub, COMMAND):
            command.commands[name] = unseen_command(made.source)
        elif sub in seen:
            seen[sub].aliases.append(name)
        else:
            seen[sub] = command.commands[name] = read(vm, sub, depth + 1)
            seen[sub].aliases = [alias for alias in listed(sub.attrs.get("aliases")) if is_word(alias)]
    return command


def _overrides(made: Instance, *methods: str) -> bool:
    return any(isinstance(cls.attrs.get(name), Function) for cls in made.cls.lineage for name in methods)


def _subcommands(vm: Interpreter, group: Instance) -> dict[Any, Any]:
    """Return a group's commands by name, asking a lazy group as click would. What the source hides is `UNKNOWN`."""
    found: dict[Any, Any] = {}
    for source in (*listed(group.attrs.get("sources")), group):
        if not is_a(source, GROUP):
            found[UNKNOWN] = UNKNOWN
            continue
        for name in items_of(vm.call(vm.get(source, "list_commands"), UNKNOWN)):
            if not is_word(name):
                found[UNKNOWN] = UNKNOWN
                continue
            found[name] = vm.call(GROUP.attrs["get_command"], source, UNKNOWN, name)
            if not is_a(found[name], COMMAND):
                found[name] = vm.call(vm.get(source, "get_command"), UNKNOWN, name)
        found |= {name: sub for name, sub in source.attrs.get("commands", {}).items() if name not in found}
    own_name_first = sorted(found.items(), key=lambda pair: vm.get(pair[1], "name") != pair[0])
    return {name: sub for name, sub in own_name_first if sub is not None}


def _option(param: Instance) -> Option:
    get = param.attrs.get
    kind, default, nargs = get("type"), plain(get("default"), "name"), get("nargs")
    on, off = ([flag for flag in listed(get(name)) if is_word(flag)] for name in ("opts", "secondary_opts"))
    option = Option(param.attrs["name"], on, off, default=default, help=get("help"))
    if not on:
        option.flags, option.off_flags = off, []
    if isinstance(kind, tuple | list):
        nargs, kind = len(listed(kind)), None
    elif isinstance(kind, Instance) and is_a(kind, _TUPLE):
        nargs, kind = len(listed(kind.attrs.get("types"))), None
    elif kind is None and type(default) in (int, float):
        kind = External(f"builtins.{type(default).__name__}")
    option.type = type_of(kind)
    if kind in (External("builtins.bool"), External("click.BOOL")):
        option.type = "boolean"
    if isinstance(kind, Instance) and is_a(kind, CHOICE):
        option.choices = [plain(choice, "name") for choice in listed(kind.attrs.get("choices"))]
    if nargs == -1:
        option.takes = "*"
    elif isinstance(nargs, int) and nargs > 0:
        option.takes = nargs
    option.secret = get("hide_input") is True
    option.is_guess = get("<guess>") is True or is_vague(nargs) or is_vague(get("is_flag"))
    if not is_a(param, _OPTION):
        required = get("required")
        if required is None:
            required = default is None and option.takes != "*"
        option.required = required is True and not get("envvar")
        return option
    option.repeats = get("multiple") is True
    valued = get("flag_value") is not None
    if get("count") is True:
        option.takes, option.repeats = 0, True
    elif truth(get("is_flag")) or (get("is_flag") is None and (off or valued)) or not option.flags:
        option.takes, option.repeats = 0, False
    elif option.takes == 1 and (get("is_flag") is False or get("prompt_required") is False):
        option.takes = "?"
    # With no input to answer a prompt from, its option has to be given.
    asked = bool(truth(get("prompt"))) and get("prompt_required") is not False and option.takes != 0
    option.required = (get("required") is True or asked) and default is None and not get("envvar")
    return option
