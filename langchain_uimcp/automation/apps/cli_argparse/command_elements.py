"""Turns a tree of commands into elements.

An element's locator has one level for each command from the root down to it: that command's word, and its parameters
under the names that this element takes them by. A level whose parser is built at run time also has `raw`: the name of
the parameter that takes raw words, and the words that it must refuse.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.commands import Command, Option
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import HOLE, is_word
from langchain_uimcp.automation.apps.controls import ROW
from langchain_uimcp.automation.apps.element_ids import slug, with_distinct_ids
from langchain_uimcp.automation.apps.model import Element, Param, ParamType
from langchain_uimcp.schema.walk import Json

_MAX_HELP, _MAX_CHOICES, _MAX_PARAMS = 300, 200, 50_000
_SECRET = re.compile(r"(?:^|_)(?:pass(?:word|wd|phrase)|token|secret|(?:api|access)_?key)(?:_|$)")
_ABOUT_A_SECRET = re.compile(r"_(?:file|path|dir|env|url|name|type|limit|count|length)$")
_STYLE = r"(?:bold|dim|italic|underline|red|green|blue|yellow|cyan|magenta|link)\b[^\[\]]{0,200}"
_MARKUP = re.compile(rf"\[(?:/?{_STYLE}|/)\]")
_KINDS: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}

_MARK = "[built at run time]"
_RAW_HELP = {
    "any": "Command-line words for what the scan could not see. --help lists them.",
    "options": "Options that the scan could not see, as --name or --name=value. --help lists them.",
    "assignments": "Options that the scan could not see, each as --name=value.",
}

_Level = tuple[str, Command]


def elements_of(root: Command, app_name: str) -> tuple[list[Element], bool]:
    """Return an element for each command, and whether that is all of them: there is a limit on their parameters."""
    drafts, size = [], 0
    for levels in _paths([("", root)]):
        size += sum(len(command.options) + len(command.commands) // 100 for _, command in levels)
        if size > _MAX_PARAMS:
            break
        drafts.append(_element(levels, app_name))
    return with_distinct_ids((draft, (draft.command or "").split()[::-1]) for draft in drafts), size <= _MAX_PARAMS


def _paths(levels: list[_Level]) -> Iterator[list[_Level]]:
    yield levels
    for level in levels[-1][1].commands.items():
        yield from _paths([*levels, level])


def _element(levels: list[_Level], app_name: str) -> Element:
    command, words = levels[-1][1], " ".join(word for word, _ in levels[1:])
    taken = {ROW}
    own = _params(command, taken, "")
    params, located = list(own), [_located(levels[-1], own)]
    for word, parent in reversed(levels[:-1]):
        inherited = list(map(_as_inherited, _params(parent, taken, word or "main")))
        params += inherited
        located.insert(0, _located((word, parent), inherited))
    commands = [each for _, each in levels]
    for depth in reversed(range(len(levels))):
        is_last = depth == len(levels) - 1
        if not (raw := _raw(commands[: depth + 1], is_last)):
            continue
        if is_last:
            name = _free_name("args", "extra_args", taken)
        else:
            name = _free_name(f"{_prefix(levels[depth][0] or 'main')}_args", "parent_args", taken)
        located[depth]["raw"] = raw | {"name": name}
        param = Param(name, many=True, help=_RAW_HELP[raw["form"]])
        params.append(param)
        if is_last:
            own.append(param)
    summary = _summary(command.help)
    if "raw" in located[-1]:
        summary = f"{_MARK} {summary}".strip()
    return Element(
        id=slug(words) if words else "main",
        label=words or app_name,
        kind="command",
        params=tuple(own),
        source=command.source,
        help=summary,
        command=words,
        schema=_schema(params) if len(params) > len(own) else None,
        locator={"syntax": command.syntax, "aliases": command.aliases, "levels": located},
    )


def _as_inherited(param: Param) -> Param:
    """Require a parent's single positional: left out, it would take the subcommand's name as its value."""
    if param.flags or param.many:
        return param
    return replace(param, required=True)


def _raw(path: list[Command], is_last: bool) -> Json:
    """Return the limits on the raw words of a path's last command, or nothing if it takes none."""
    *parents, command = path
    if not (_has_unseen_options(command) or (is_last and command.unseen_commands)):
        return {}
    # These parents may take a word that comes after their subcommand for another subcommand.
    loose = [each for each in parents if each.chained or each.unseen_options or each.positionals_vary]
    parents_have_unseen_names = any(each.unseen_aliases or each.unseen_commands for each in loose)
    if not is_last:
        form = "assignments"
    elif parents_have_unseen_names or (command.unseen_aliases and command.commands):
        form = "options"
    else:
        form = "any"
    return {
        "form": form,
        "commands": [word for each in (*loose, command) for word in each.words],
        "guessed": [flag for option in command.options if option.is_guess for flag in option.flags],
    }


def _has_unseen_options(command: Command) -> bool:
    return command.unseen_options or any(option.is_guess for option in command.options)


def _located(level: _Level, params: list[Param]) -> Json:
    word, command = level
    return {
        "word": word,
        "params": [
            {"name": p.name, "flags": list(p.flags), "required": p.required, "secret": p.secret, **p.hints}
            for p in params
        ],
        "file_prefixes": command.file_prefixes,
        "separator": command.separator,
        "reserved": command.words if command.positionals_vary else [],
    }


def _params(command: Command, taken: set[str], owner: str) -> list[Param]:
    params = []
    for option in sorted(command.options, key=lambda option: bool(option.flags)):
        spelt = next((flag for flag in option.flags if len(flag) > 2), option.name)
        wanted = re.sub(r"\W+", "_", spelt).strip("_")
        wanted = next(each for each in (wanted, f"n{wanted}", "value") if each.isidentifier())
        other = f"{_prefix(owner)}_{wanted}" if owner else f"{wanted}_value"
        params.append(_param(option, _free_name(wanted, other, taken), f"{option.name} {wanted}"))
    return params


def _prefix(word: str) -> str:
    return slug(word) if slug(word).isidentifier() else "command"


def _free_name(wanted: str, other: str, taken: set[str]) -> str:
    names = chain((wanted, other), (f"{other}_{number}" for number in count(len(taken))))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def _param(option: Option, name: str, known_as: str) -> Param:
    default = list(option.default) if isinstance(option.default, tuple) else option.default
    choices: list[Any] = []
    if option.takes == 0:
        kind: ParamType = "integer" if option.repeats else "boolean"
        many = secret = False
        shows_default = bool(option.off_flags)
    else:
        if len(option.choices) <= _MAX_CHOICES:
            choices = option.choices
        kind = option.type
        if kind == "string" and choices and all(type(choice) is int for choice in choices):
            kind = "integer"
        many = option.repeats or option.takes not in (1, "?")
        secret = option.secret or any(map(_names_a_secret, known_as.lower().split()))
        shows_default = not secret
    if not all(_fits(choice, kind) for choice in choices):
        choices = []
    if not shows_default or not _default_fits(default, kind, many):
        default = None
    return Param(
        name,
        kind,
        required=option.required,
        many=many,
        choices=tuple(choices),
        default=default,
        help=_text(option.help),
        flags=(*option.flags, *option.off_flags),
        secret=secret,
        hints={"takes": option.takes, "repeats": option.repeats, "off": option.off_flags},
    )


def _names_a_secret(name: str) -> bool:
    """Return whether a parameter holds a secret, as `api_key` does and `api_key_file` does not."""
    return bool(_SECRET.search(name)) and not _ABOUT_A_SECRET.search(name)


def _default_fits(default: Any, kind: str, many: bool) -> bool:
    if not many:
        return _fits(default, kind)
    return isinstance(default, list) and bool(default) and all(_fits(each, kind) for each in default)


def _fits(value: Any, kind: str) -> bool:
    """Return whether a value from the source is of a parameter's type, and is known in full."""
    if type(value) not in _KINDS[kind]:
        return False
    if kind == "string":
        return value == "" or is_word(value)
    return bool(abs(value) < 2**63)


def _schema(params: list[Param]) -> Json:
    properties = {}
    for param in params:
        schema: Json = {"type": param.type}
        if param.choices:
            schema["enum"] = list(param.choices)
        if param.many:
            schema = {"type": "array", "items": schema}
        if param.help:
            schema["description"] = param.help
        if param.default is not None:
            schema["default"] = param.default
        if param.secret:
            schema["writeOnly"] = True
        properties[param.name] = schema
    required = [param.name for param in params if param.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _summary(text: Any) -> str:
    """Return the first paragraph of a command's help."""
    if not isinstance(text, str):
        return ""
    return _text(re.split(r"\n[ \t]*\n|\f", text.strip(), maxsplit=1)[0])


def _text(text: Any) -> str:
    if not isinstance(text, str) or not text.strip(HOLE):
        return ""
    spaced = " ".join(_MARKUP.sub("", text[: _MAX_HELP * 10]).replace(HOLE, "…").split())
    plain = "".join(filter(str.isprintable, spaced)).strip()
    if len(plain) <= _MAX_HELP:
        return plain
    return plain[: _MAX_HELP - 1].rsplit(" ", 1)[0] + "…"
