"""A model of argparse for the interpreter, and a reader of the parsers that a program builds with it."""

from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.commands import MAX_NESTING, Command, Option, Takes
from langchain_uimcp.automation.apps.cli_argparse.frameworks.parser_values import listed, plain, type_of
from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.operations import percent
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    UNKNOWN,
    Class,
    Instance,
    extends,
    is_a,
    is_vague,
    is_word,
    items_of,
    model,
    pure,
)
from langchain_uimcp.automation.apps.cli_argparse.static.reflection_model import NAMESPACE

_SUPPRESS = "==SUPPRESS=="
_ACTION_FIELDS = ("option_strings", "dest", "nargs", "const", "default", "type", "choices", "required", "help")
_TAKES: dict[Any, Takes] = {"?": "?", "*": "*", "+": "*", "...": "...", "A...": "..."}


def _init_action(_: Interpreter, self: Instance, /, *args: Any, **kwargs: Any) -> None:
    self.attrs.update(dict(zip(_ACTION_FIELDS, args, strict=False)) | kwargs)


def _init_parser(vm: Interpreter, self: Instance, /, *args: Any, **kwargs: Any) -> None:
    self.attrs.update(dict(zip(("prog", "usage", "description"), args, strict=False)) | kwargs)
    parents = [parent for parent in listed(kwargs.get("parents")) if is_a(parent, PARSER)]
    vm.budget.spend(sum(len(parent.attrs["_actions"]) for parent in parents))
    self.attrs["_actions"] = [action for parent in parents for action in parent.attrs["_actions"]]
    if (
        len(parents) < len(listed(kwargs.get("parents")))
        or kwargs.get("parents") is UNKNOWN
        or any(map(_escaped, parents))
    ):
        self.attrs["_actions"].append(UNKNOWN)
    self.attrs["<groups>"] = []
    self.attrs["_defaults"] = {name: value for parent in parents for name, value in parent.attrs["_defaults"].items()}
    self.attrs["_optionals"] = self.attrs["_positionals"] = _add_group(vm, self)
    vm.built.append(self)


def _add_group(_: Interpreter, self: Instance, /, *args: Any, **kwargs: Any) -> Instance:
    shared = ("_actions", "_defaults", "prefix_chars", "<groups>")
    group = Instance(_GROUP, {name: self.attrs[name] for name in shared if name in self.attrs})
    self.attrs["<groups>"].append(group)
    return group


def _escaped(parser: Instance) -> bool:
    return any(each.escaped for each in (parser, *parser.attrs.get("<groups>", ())))


def _add_argument(vm: Interpreter, self: Instance, /, *names: Any, action: Any = None, **kwargs: Any) -> Any:
    spelt = [name for name in names if is_word(name)]
    is_guess = vm.unseen_keywords or is_vague(action) or is_vague(kwargs.get("nargs"))
    if len(spelt) < len(names):
        self.attrs["_actions"].append(UNKNOWN)
    if names and not spelt:
        return UNKNOWN
    prefixes = _word_or(self.attrs.get("prefix_chars"), "-")
    flags = [name for name in spelt if name[0] in prefixes]
    if not is_word(kwargs.get("dest")):
        name = next((flag for flag in flags if flag[1:2] in prefixes), spelt[0])
        if flags:
            name = name.lstrip(prefixes).replace("-", "_")
        kwargs["dest"] = name
    if isinstance(action, str):
        action = _ACTIONS.get(action)
    if not extends(action, _ACTION):
        action = _ACTION
    made = vm.call(action, option_strings=flags, **kwargs)
    made.attrs = {"option_strings": flags, "<guess>": is_guess, **kwargs, **made.attrs}
    self.attrs["_actions"].append(made)
    return made


def _add_subparsers(_: Interpreter, self: Instance, /, **kwargs: Any) -> Instance:
    cls = kwargs["parser_class"] if extends(kwargs.get("parser_class"), PARSER) else self.cls
    action = Instance(_SUBPARSERS, {"choices": {}, "_parser_class": cls, "option_strings": []})
    self.attrs["_actions"].append(action)
    return action


def _add_parser(
    vm: Interpreter, self: Instance, /, name: Any, aliases: Any = (), help: Any = None, **kwargs: Any
) -> Any:
    parser = vm.call(self.attrs["_parser_class"], **kwargs)
    parser.attrs["<help>"] = help
    if not is_word(name):
        self.escaped = True
    elif not all(map(is_word, items_of(aliases))):
        self.attrs["<unseen aliases>"] = True
    self.attrs["choices"].update(
        {word: parser for word in (name, *items_of(aliases)) if is_word(word) and is_word(name)}
    )
    return parser


def _set_defaults(_: Interpreter, self: Instance, /, **defaults: Any) -> None:
    self.attrs["_defaults"].update(defaults)


def _parse_known(vm: Interpreter, self: Instance, /, args: Any = None, namespace: Any = None) -> tuple[Any, Any]:
    if not isinstance(namespace, Instance):
        namespace = Instance(NAMESPACE)
    namespace.attrs.update({action.attrs["dest"]: UNKNOWN for action in _actions(self) if "dest" in action.attrs})
    if vm.chosen and (chooser := chooser_of(self)) and vm.chosen[0] in listed(chooser.attrs.get("choices")):
        namespace.attrs[chooser.attrs["dest"]] = vm.chosen.pop(0)
        vm.parsed.clear()
    else:
        vm.parsed.append(self)
    return namespace, UNKNOWN


def _parse(vm: Interpreter, self: Instance, /, args: Any = None, namespace: Any = None) -> Any:
    namespace, _ = _parse_known(vm, self, args, namespace)
    # A parser without help, or one given an empty list, may be a step before the real one.
    flags = (flag for action in _actions(self) for flag in listed(action.attrs.get("option_strings")))
    if self in vm.parsed and args != [] and (self.attrs.get("add_help") is not False or "--help" in flags):
        vm.finish()
    return namespace


def _parse_intermixed(vm: Interpreter, self: Instance, /, *args: Any, **kwargs: Any) -> Any:
    self.attrs["<intermixed>"] = True
    return _parse(vm, self, *args, **kwargs)


def _action(name: str, **attrs: Any) -> Class:
    return Class(name, [_ACTION], attrs)


_ACTION = model("Action", __init__=_init_action)
_ACTIONS = {
    "store": _action("_StoreAction"),
    "store_const": _action("_StoreConstAction", nargs=0),
    "store_true": _action("_StoreTrueAction", nargs=0),
    "store_false": _action("_StoreFalseAction", nargs=0),
    "append": _action("_AppendAction", repeats=True),
    "extend": _action("_ExtendAction", repeats=True),
    "append_const": _action("_AppendConstAction", nargs=0),
    "count": _action("_CountAction", nargs=0, repeats=True),
    "version": _action("_VersionAction", nargs=0, help="Show the version and exit."),
    "help": _action("_HelpAction", nargs=0),
}
_PAIR = _action("BooleanOptionalAction", nargs=0)
_SUBPARSERS = model("_SubParsersAction", _ACTION, add_parser=_add_parser)
_CONTAINER = model(
    "_ActionsContainer",
    add_argument=_add_argument,
    add_argument_group=_add_group,
    add_mutually_exclusive_group=_add_group,
    set_defaults=_set_defaults,
)
_GROUP = model("_ArgumentGroup", _CONTAINER)
PARSER = model(
    "ArgumentParser",
    _CONTAINER,
    __init__=_init_parser,
    add_subparsers=_add_subparsers,
    parse_args=_parse,
    parse_known_args=_parse_known,
    parse_intermixed_args=_parse_intermixed,
    parse_known_intermixed_args=_parse_intermixed,
)
LIBRARY: dict[str, Any] = {
    **{f"argparse.{cls.name}": cls for cls in (PARSER, NAMESPACE, _GROUP, _ACTION, _PAIR, _SUBPARSERS)},
    **{f"argparse.{cls.name}": cls for cls in _ACTIONS.values()},
    "argcomplete.autocomplete": pure(lambda *_, **__: None),
    "argparse.SUPPRESS": _SUPPRESS,
    "argparse.OPTIONAL": "?",
    "argparse.ZERO_OR_MORE": "*",
    "argparse.ONE_OR_MORE": "+",
    "argparse.REMAINDER": "...",
    "argparse.PARSER": "A...",
}


def _actions(parser: Instance) -> list[Instance]:
    return [action for action in listed(parser.attrs.get("_actions")) if is_a(action, _ACTION)]


def chooser_of(parser: Instance) -> Instance | None:
    """Return a parser's positional that chooses a subcommand, if the words after it are left for another parser."""
    positionals = [action for action in _actions(parser) if not action.attrs.get("option_strings")]
    if len(positionals) == 2 and positionals[1].attrs.get("nargs") == "..." and "dest" in positionals[0].attrs:
        return positionals[0]
    return None


def read(vm: Interpreter, parser: Instance, depth: int = 0) -> Command:
    """Return the command that a modelled `ArgumentParser` describes."""
    command = Command("argparse", parser.source)
    texts = (parser.attrs.get("<help>"), parser.attrs.get("description"))
    command.help = _expanded(next((text for text in texts if isinstance(text, str) and text != _SUPPRESS), None), {})
    command.file_prefixes = _word_or(parser.attrs.get("fromfile_prefix_chars"), "")
    if "<intermixed>" in parser.attrs:
        command.separator = "lost"
    command.unseen_options = _escaped(parser) or len(_actions(parser)) < len(listed(parser.attrs.get("_actions")))
    taken: set[str] = set()
    for action in reversed(_actions(parser)):  # of two with the same flag, the later holds
        vm.budget.spend(10)
        if is_a(action, _SUBPARSERS):
            command.unseen_commands = action.escaped
            command.unseen_aliases = "<unseen aliases>" in action.attrs
            if depth < MAX_NESTING:
                command.commands |= _subcommands(vm, action, depth + 1)
        elif not is_a(action, _ACTIONS["help"]):
            option = _option(vm, action, parser.attrs["_defaults"])
            is_positional = not option.flags
            option.flags = [flag for flag in option.flags if flag not in taken]
            taken.update(option.flags)
            if option.flags or (is_positional and option.takes != 0):
                command.options.insert(0, option)
    return command


def _subcommands(vm: Interpreter, subparsers: Instance, depth: int) -> dict[str, Command]:
    names: dict[Instance, list[str]] = {}
    for name, parser in subparsers.attrs["choices"].items():
        if is_a(parser, PARSER) and is_word(name):
            names.setdefault(parser, []).append(name)
    commands = {}
    for parser, (name, *aliases) in names.items():
        vm.budget.spend(50)
        commands[name] = read(vm, parser, depth)
        commands[name].aliases = aliases
    return commands


def _option(vm: Interpreter, action: Instance, defaults: dict[str, Any]) -> Option:
    flags, dest, nargs, default, kind, choices, required, text, repeats = (
        vm.get(action, name)
        for name in ("option_strings", "dest", "nargs", "default", "type", "choices", "required", "help", "repeats")
    )
    flags = [flag for flag in listed(flags) if is_word(flag)]
    dest = _word_or(dest, "value")
    default = plain(defaults.get(dest, default))
    if default == _SUPPRESS:
        default = None
    if text == _SUPPRESS:
        text = None
    if not flags:
        required = nargs not in ("?", "*", "...")
    return Option(
        dest,
        flags,
        off_flags=[f"--no-{flag[2:]}" for flag in flags if flag.startswith("--") and is_a(action, _PAIR)],
        takes=_takes(nargs),
        repeats=repeats is True and bool(flags),
        type=type_of(kind),
        required=required is True,
        choices=[plain(choice) for choice in listed(choices)],
        default=default,
        help=_expanded(text, {"default": default}),
        is_guess=action.attrs.get("<guess>") is True,
    )


def _expanded(text: Any, values: dict[str, Any]) -> Any:
    """Fill in a help text's placeholders, such as `%(default)s`."""
    if isinstance(text, str) and ("%(" in text or "%%" in text):
        return percent(text, values)
    return text


def _takes(nargs: Any) -> Takes:
    if isinstance(nargs, int) and nargs >= 0:
        return nargs
    if isinstance(nargs, str):
        return _TAKES.get(nargs, 1)
    return 1


def _word_or(value: Any, fallback: str) -> str:
    return value if is_word(value) else fallback
