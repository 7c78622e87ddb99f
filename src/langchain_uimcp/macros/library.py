"""Where macros come from: text, a file, or a user's store."""

import os
import re
from dataclasses import replace
from pathlib import Path

from langchain_uimcp._files import StrPath, read_text, write_text
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.macros.model import MACRO_VERSION, Line, Macro, titled
from langchain_uimcp.macros.parser import MACRO_NAME, parse_macro

SUFFIX = ".macro"
_MAX_BYTES = 4 << 20


def read_macro(path: StrPath) -> Macro:
    """One with no `macro` line is named after its file."""
    file = Path(path).expanduser()
    macro = replace(parse_macro(read_text(file, _MAX_BYTES), str(path)), path=file)
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", file.stem)[:60]
    return macro if macro.name else titled(macro, name if MACRO_NAME.fullmatch(name) else f"_{name}")


def write_macro(path: StrPath, macro: Macro) -> None:
    has_version = any(line.verb == "version" for line in macro.lines)
    write_text(path, str(macro if has_version else Macro((Line("version", args=(MACRO_VERSION,)), *macro.lines))))


def beside(macro: Macro, name: str) -> Macro | None:
    """A macro in a file runs those in its folder first, so that a checkout needs no store."""
    file = macro.path and macro.path.with_name(name + SUFFIX)
    return read_macro(file) if file and file.is_file() else None


def is_file(source: object) -> bool:
    if isinstance(source, str):
        return "\n" not in source and source.lower().endswith(SUFFIX)
    return isinstance(source, os.PathLike)


def named(macro: Macro, name: str | None) -> Macro:
    """Parsed again, so that its lines have their places and whatever is stored can be read."""
    if not MACRO_NAME.fullmatch(name := name or macro.name):
        raise ConfigError(
            f"Give the macro a name of up to 64 letters, digits, _ and -{f', not {name!r}' * bool(name)}."
        )
    return parse_macro(str(titled(macro, name)))
