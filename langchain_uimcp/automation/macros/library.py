"""Where macros come from: text, a file, or a user's store."""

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
        if isinstance(source, Plan):
            if not source.approved:
                raise MacroError("\n".join(["This plan is not approved, so it cannot be used:", *source.warnings]))
            return parse_macro(str(titled(source.macro, source.macro.name or "plan", source.goal)))
        if isinstance(source, Macro):  # lines that were added in code have no places, and errors need them
            placed = source.path or all(line.place[0] for line in source.lines if line.verb)
            return source if placed else parse_macro(str(source))
        if not isinstance(source, str | os.PathLike):
            raise ConfigError(f"Give a macro, a plan, a name, a file or a macro's text, not a {type(source).__name__}.")
        if not isinstance(source, str) or ("\n" not in source and source.lower().endswith(SUFFIX)):
            return read_macro(source)
        if not MACRO_NAME.fullmatch(source):
            return parse_macro(source)
        if saved := self.own.get(source):
            return saved.macro
        if self._shared and (saved := self._shared.get(source)) and not saved.mined:
            return saved.macro
        raise self.own.missing(source)

    def nested(self, name: str, caller: Macro) -> Macro:
        """Find a macro that another runs. One in a file looks in its folder first, so a checkout needs no store."""
        if (key := (name, caller.path)) not in self.found:
            file = caller.path and caller.path.with_name(name + SUFFIX)
            try:
                self.found[key] = self.load(file if file and file.is_file() else name)
            except ConfigError as error:
                raise ActionError(str(error)) from None
        return self.found[key]

    def promoted(self) -> list[Saved]:
        shared = [each for each in self._shared.macros() if not each.mined] if self._shared else []
        by_name = {each.macro.name.casefold(): each for each in [*shared, *self.own.macros()]}
        return [each for _, each in sorted(by_name.items()) if each.promoted]


def read_macro(path: StrPath) -> Macro:
    """Read a macro file. A macro with no `macro` line is named after its file."""
    file = Path(path).expanduser()
    macro = replace(parse_macro(read_text(file, _MAX_BYTES), str(path)), path=file)
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", file.stem)[:60]
    return macro if macro.name else titled(macro, name if MACRO_NAME.fullmatch(name) else f"_{name}")


def write_macro(path: StrPath, macro: Macro) -> None:
    has_version = any(line.verb == "version" for line in macro.lines)
    write_text(path, str(macro if has_version else Macro((Line("version", args=(MACRO_VERSION,)), *macro.lines))))


def named(macro: Macro, name: str | None) -> Macro:
    """Return a macro under this name, parsed again so that its lines have positions and it can be read back."""
    if not MACRO_NAME.fullmatch(name := name or macro.name):
        given = f", not {name!r}" if name else ""
        raise ConfigError(f"Give the macro a name of up to 64 letters, digits, _ and -{given}.")
    return parse_macro(str(titled(macro, name)))
