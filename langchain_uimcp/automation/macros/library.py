"""Loads a macro from its text, a file, a plan or a user's store."""

import os
import re
from dataclasses import replace
from pathlib import Path

from langchain_uimcp._files import StrPath, read_text, write_text
from langchain_uimcp.automation.macros.line import MACRO_VERSION, Line
from langchain_uimcp.automation.macros.model import Macro, parse_macro, titled
from langchain_uimcp.automation.macros.parser import MACRO_NAME
from langchain_uimcp.automation.macros.planning import Plan
from langchain_uimcp.automation.macros.runner import MacroError
from langchain_uimcp.automation.macros.storage import Saved, StoredMacros
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.store.records import Records

SUFFIX = ".macro"
_MAX_BYTES = 4 << 20

Source = Macro | Plan | StrPath
"""A macro, an approved plan, a saved one's name, a `.macro` file, or a macro's text."""


class Library:
    """What one user can run: their own macros, and those that the owner saved by hand."""

    def __init__(self, own: Records, owners: Records) -> None:
        self.own = StoredMacros(own)
        self._shared = None if own.scope == owners.scope else StoredMacros(owners)
        self.found: dict[tuple[str, Path | None], Macro] = {}
        """The macros that others have run. They are kept so that a run uses the ones that were checked."""

    def load(self, source: Source) -> Macro:
        """Return the macro that a source means, with the place of each line, which errors need."""
        if isinstance(source, Plan):
            return _from_plan(source)
        if isinstance(source, Macro):
            return _with_places(source)
        if isinstance(source, os.PathLike):
            return read_macro(source)
        if not isinstance(source, str):
            raise ConfigError(f"Give a macro, a plan, a name, a file or a macro's text, not a {type(source).__name__}.")
        if "\n" not in source and source.lower().endswith(SUFFIX):
            return read_macro(source)
        if MACRO_NAME.fullmatch(source):
            return self._saved(source)
        return parse_macro(source)

    def nested(self, name: str, caller: Macro) -> Macro:
        """Find a macro that another runs. One in a file looks in its folder first, so a checkout needs no store."""
        key = (name, caller.path)
        if key not in self.found:
            try:
                self.found[key] = self.load(_file_beside(caller, name) or name)
            except ConfigError as error:
                raise ActionError(str(error)) from None
        return self.found[key]

    def promoted(self) -> list[Saved]:
        """Return the promoted macros, by name. A user's own hides the owner's of the same name."""
        shared = []
        if self._shared:
            shared = [each for each in self._shared.macros() if not each.mined]
        by_name = {each.macro.name.casefold(): each for each in [*shared, *self.own.macros()]}
        return [each for _, each in sorted(by_name.items()) if each.promoted]

    def _saved(self, name: str) -> Macro:
        if saved := self.own.get(name):
            return saved.macro
        if self._shared and (saved := self._shared.get(name)) and not saved.mined:
            return saved.macro
        raise self.own.missing(name)


def read_macro(path: StrPath) -> Macro:
    """Read a macro file. A macro with no `macro` line is named after its file."""
    file = Path(path).expanduser()
    macro = replace(parse_macro(read_text(file, _MAX_BYTES), str(path)), path=file)
    if macro.name:
        return macro
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", file.stem)[:60]
    if not MACRO_NAME.fullmatch(name):
        name = f"_{name}"
    return titled(macro, name)


def write_macro(path: StrPath, macro: Macro) -> None:
    """Write a macro file, which always states the language's version."""
    if not any(line.verb == "version" for line in macro.lines):
        macro = Macro((Line("version", args=(MACRO_VERSION,)), *macro.lines))
    write_text(path, str(macro))


def named(macro: Macro, name: str | None) -> Macro:
    """Return a macro under this name, parsed again so that its lines have positions and it can be read back."""
    name = name or macro.name
    if not MACRO_NAME.fullmatch(name):
        given = f", not {name!r}" if name else ""
        raise ConfigError(f"Give the macro a name of up to 64 letters, digits, _ and -{given}.")
    return parse_macro(str(titled(macro, name)))


def _from_plan(plan: Plan) -> Macro:
    if not plan.approved:
        raise MacroError("\n".join(["This plan is not approved, so it cannot be used:", *plan.warnings]))
    macro = plan.macro
    return parse_macro(str(titled(macro, macro.name or "plan", plan.goal)))


def _with_places(macro: Macro) -> Macro:
    """Parse a macro again if some of its lines were added in code, since those have no places."""
    if macro.path or all(line.place[0] for line in macro.lines if line.verb):
        return macro
    return parse_macro(str(macro))


def _file_beside(caller: Macro, name: str) -> Path | None:
    if caller.path is None:
        return None
    file = caller.path.with_name(name + SUFFIX)
    return file if file.is_file() else None
