"""Writes arguments as the words of a command line, so that the program's parser takes each value as a value."""

import re
from dataclasses import dataclass
from typing import Any

from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_MAX_COUNT = 100
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+|-[0-9]*\.[0-9]+")
_PATH_HINT = "If it is a path, write it with ./ in front."
_LIKE_AN_OPTION = f"the program would take a value that starts with '-' for an option. {_PATH_HINT}"
_SWALLOWS = "its list would swallow the words after it. Give it one value."
_FORMS = {
    "options": (re.compile(r"--?[^-\s]"), "--name or --name=value"),
    "assignments": (re.compile(r"--[^-=\s][^=\s]*="), "--name=value"),
}


def words_for(locator: Json, arguments: Json) -> list[str]:
    """Build a command's arguments. If a value could be misread, raise `ActionError` without quoting it."""
    levels = locator["levels"]
    params = [param for level in levels for param in level["params"]]
    raw_names = {level["raw"]["name"] for level in levels if "raw" in level}
    if unknown := sorted(set(arguments) - {param["name"] for param in params} - raw_names):
        raise ActionError(f"The command has no parameter {unknown[0]!r}.")
    line = _CommandLine(
        {name: value for name, value in arguments.items() if value is not None and value != []},
        argparse=locator["syntax"] == "argparse",
        option_prefixes=("-", *{flag[0] for param in params for flag in param["flags"]}),
        file_prefixes=tuple("".join(level["file_prefixes"] for level in levels)),
        numeric_flags=any(re.match(r"-[\d.]", flag) for param in params for flag in param["flags"]),
    )
    words = []
    for depth, level in enumerate(levels):
        if depth:
            words.append(level["word"])
        own = line.level(level, levels[depth + 1 :])
        raw = []
        if "raw" in level:
            raw = _texts(line.arguments.get(level["raw"]["name"], []))
        if raw:
            _check_raw(raw, level, own, line.file_prefixes, abbreviates=line.argparse)
        if level is levels[-1]:
            words += own + raw
        else:  # a parent's options go first, since click reads none after its positionals
            words += raw + own
    return words


def secrets_in(locator: Json, arguments: Json) -> list[str]:
    """Return the words of a command's secret arguments, to be masked in its output."""
    names = [param["name"] for level in locator["levels"] for param in level["params"] if param["secret"]]
    return [text for name in names if arguments.get(name) is not None for text in _texts(arguments[name]) if text]


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return list(map(_text, value))
    return [_text(value)]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def _refusal(param: Json, why: str) -> ActionError:
    return ActionError(f"Cannot pass {param['name']!r}: {why}")


def _values_at_a_time(param: Json) -> int | None:
    """Return how many values one use of a parameter takes, or `None` for any number."""
    takes = param["takes"]
    if takes == "?":
        return 1
    return takes if isinstance(takes, int) else None


@dataclass(frozen=True)
class _CommandLine:
    """One call's arguments, with what the program's parser would take for an option or for a file of arguments."""

    arguments: Json
    argparse: bool
    option_prefixes: tuple[str, ...]
    file_prefixes: tuple[str, ...]
    numeric_flags: bool

    def level(self, level: Json, below: list[Json]) -> list[str]:
        """Return one command's options, then its positionals."""
        given = [param for param in level["params"] if param["flags"] and param["name"] in self.arguments]
        given.sort(key=lambda param: (param["takes"] == "...", not self._open_ended(param)))
        written = [(param, words) for param in given if (words := self._option(param))]
        options = [word for _, words in written for word in words]
        positionals = self._positionals(level, below)
        values = [value for _, value in positionals]
        last_list = None  # the last option, if it would take the words after it as more of its values
        if written and self._open_ended(written[-1][0]):
            last_list = written[-1][0]
        if last_list and (below or (values and last_list["takes"] == "...")):
            raise _refusal(last_list, _SWALLOWS)
        if dashed := self._first_like_an_option(positionals):
            refusal = _refusal(dashed, _LIKE_AN_OPTION)
        elif last_list and values:
            refusal = _refusal(last_list, _SWALLOWS)
        else:
            return options + values
        # Only a `--` can mark where the positionals start, and only if it reaches their parser as a separator.
        is_lost = level["separator"] == "lost" or (level["separator"] == "lost_if_first" and not options)
        is_taken_as_value = positionals[0][0]["takes"] == "..."
        if is_lost or is_taken_as_value or (below and self.argparse):
            raise refusal
        return [*options, "--", *values]

    def _first_like_an_option(self, positionals: list[tuple[Json, str]]) -> Json | None:
        """Return the first positional with a value that the parser would take for an option."""
        for index, (param, value) in enumerate(positionals):
            is_in_rest = index > 0 and param["takes"] == "..."  # there, argparse looks for no more options
            if not is_in_rest and self._like_an_option(value):
                return param
        return None

    def _positionals(self, level: Json, below: list[Json]) -> list[tuple[Json, str]]:
        pairs: list[tuple[Json, str]] = []
        skipped = None
        for param in (param for param in level["params"] if not param["flags"]):
            if below and param["takes"] in ("*", "..."):
                raise _refusal(param, "it takes any number of values, so it could swallow the subcommand.")
            if param["name"] not in self.arguments:
                skipped = skipped or param
                continue
            if skipped and (skipped["required"] or not param["required"]):
                raise _refusal(param, f"it would be taken for {skipped['name']!r}. Give that too.")
            values = self._values(param)
            if any(value in level["reserved"] for value in values):
                raise _refusal(param, f"its value would be taken for the subcommand of that name. {_PATH_HINT}")
            self._check_alone(param, values)
            pairs += [(param, value) for value in values]
        return pairs

    def _option(self, param: Json) -> list[str]:
        flag = max((flag for flag in param["flags"] if flag not in param["off"]), key=len)
        takes, value = param["takes"], self.arguments[param["name"]]
        if takes == 0 and param["repeats"]:
            if not 0 <= value <= _MAX_COUNT:
                raise _refusal(param, f"it is a count, from 0 to {_MAX_COUNT}.")
            return [flag] * int(value)
        if takes == 0 and value:
            return [flag]
        if takes == 0:
            return list(param["off"][:1])
        values = self._values(param)
        size = _values_at_a_time(param) or len(values)
        groups = (values[start : start + size] for start in range(0, len(values), size))
        return [word for group in groups for word in self._with_values(param, flag, group)]

    def _with_values(self, param: Json, flag: str, values: list[str]) -> list[str]:
        attached = len(values) == 1 and (self.argparse or flag.startswith("--"))
        if self.argparse:
            may_be_misread = not attached and param["takes"] != "..."
        else:  # after an option whose value may be left out, click looks for an option even behind the `=`
            may_be_misread = param["takes"] == "?"
        if may_be_misread and any(map(self._like_an_option, values)):
            raise _refusal(param, _LIKE_AN_OPTION)
        if attached:
            return [f"{flag}={values[0]}"]
        self._check_alone(param, values)
        return [flag, *values]

    def _values(self, param: Json) -> list[str]:
        values = _texts(self.arguments[param["name"]])
        size = _values_at_a_time(param)
        if size is not None:
            fits = len(values) % size == 0 if param["repeats"] else len(values) == size
            if not fits:
                raise _refusal(param, f"it takes {size} at a time, not {len(values)}.")
        if any(character == "\0" or "\ud800" <= character <= "\udfff" for value in values for character in value):
            raise _refusal(param, "a command line cannot hold a null character or half a surrogate pair.")
        if self.argparse and "--" in values:
            raise _refusal(param, "argparse drops a value that is just '--'.")
        return values

    def _check_alone(self, param: Json, values: list[str]) -> None:
        """Check values that are passed as words of their own."""
        if any(value.startswith(self.file_prefixes) for value in values):
            prefixes = " or ".join(map(repr, self.file_prefixes))
            raise _refusal(param, f"the program reads arguments from a file named after {prefixes}. {_PATH_HINT}")

    def _open_ended(self, param: Json) -> bool:
        return param["takes"] in ("*", "...") and len(_texts(self.arguments[param["name"]])) > 1

    def _like_an_option(self, value: str) -> bool:
        if self.argparse and not self.numeric_flags and _NEGATIVE_NUMBER.fullmatch(value):
            return False
        return len(value) > 1 and value.startswith(self.option_prefixes)


def _check_raw(
    words: list[str], level: Json, before: list[str], file_prefixes: tuple[str, ...], *, abbreviates: bool
) -> None:
    """Raise `ActionError` for a word that could run another command, or set a known parameter.

    Grants and approval rules are written for those, so raw words must not reach them. `before` is what the level's
    other arguments came to. A value is never quoted, since it may be a secret.
    """
    raw = level["raw"]
    commands = {_folded(word): word for word in raw["commands"]}
    flags = {flag: p["name"] for p in level["params"] for flag in p["flags"] if flag not in raw["guessed"]}
    form, sample = _FORMS.get(raw["form"], (None, ""))
    for place, word in enumerate(words, 1):
        if command := commands.get(_folded(word)):
            why = f"could run the command {command!r}. Use that command's opcode, or attach a value: --name=value."
        elif form and not form.match(word):
            why = f"could be taken for another command. Write each word as {sample}."
        elif word.startswith(file_prefixes):
            why = "would make the program read arguments from a file. If it is a path, write it with ./ in front."
        elif name := next((name for flag, name in flags.items() if _sets(word, flag, abbreviates)), None):
            why = f"could set {name!r}. Give that by name."
        elif "--" in before and raw["form"] != "assignments" and word.startswith("-"):
            why = "would be taken for a value, since the other arguments need a '--' before them."
        else:
            continue
        raise ActionError(f"Cannot pass {raw['name']!r}: word {place} {why}")


def _sets(word: str, flag: str, abbreviates: bool) -> bool:
    """Return whether a raw word could be read as a flag, also by an abbreviation or in a group."""
    name = word.partition("=")[0]
    if len(flag) == 2:  # it may stand in a group, as in -xvf
        return bool(re.match(rf"{re.escape(flag[0])}[^\W_]*{re.escape(flag[1])}", name))
    return name == flag or (abbreviates and bool(name.strip("-")) and flag.startswith(name))


def _folded(word: str) -> str:
    """Return one spelling for all that a parser may normalize to the same command."""
    return word.casefold().replace("_", "-")
