"""`Macro`, which is a sequence of lines, and the ways to change one."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from langchain_uimcp.automation.macros.line import DECLARATIONS, TYPES, Line
from langchain_uimcp.automation.macros.parser import parse_lines
from langchain_uimcp.schema.walk import Json


@dataclass(frozen=True)
class Macro:
    """Steps that run with no model. `str()` gives its text, which `parse` reads back exactly."""

    lines: tuple[Line, ...]
    path: Path | None = field(default=None, compare=False)

    @classmethod
    def parse(cls, text: str) -> "Macro":
        """Read a macro from its text. Bad syntax raises `ConfigError`, with the line and column."""
        return parse_macro(text)

    @property
    def name(self) -> str:
        """The name on the `macro` line, or "" if there is none."""
        return next((line.name for line in self.lines if line.verb == "macro"), "")

    @property
    def description(self) -> str:
        """The description on the `macro` line, or "" if there is none."""
        return next((line.args[0] for line in self.lines if line.verb == "macro" and line.args), "")

    @property
    def params(self) -> dict[str, str]:
        """The type of each parameter, by name."""
        return {line.name: line.kwargs["type"] for line in self.lines if line.verb == "param"}

    @property
    def schema(self) -> Json:
        """The JSON Schema of the macro's parameters."""
        declared = [line for line in self.lines if line.verb == "param"]
        properties = {line.name: _param_schema(line) for line in declared}
        required = [line.name for line in declared if "default" not in line.kwargs]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def __str__(self) -> str:
        return "\n".join(map(str, self.lines))


def parse_macro(text: str, source: str = "") -> Macro:
    """Parse a macro. `source` names its file in errors."""
    return Macro(parse_lines(text, source))


def steps_in(macro: Macro) -> list[Line]:
    """Return the lines that do something, without declarations and comments."""
    return [line for line in macro.lines if line.verb not in DECLARATIONS]


def titled(macro: Macro, name: str, description: str | None = None) -> Macro:
    """Return the macro under this name. It keeps its description unless one is given."""
    if description is None:
        description = macro.description
    title = Line("macro", name)
    if description:
        title = replace(title, args=(description,))
    if not macro.name:
        return with_lines(macro, [title], after=("version",))
    lines = list(macro.lines)
    for number, line in enumerate(lines):
        if line.verb == "macro":
            lines[number] = replace(title, comment=line.comment)
    return replace(macro, lines=tuple(lines))


def with_lines(macro: Macro, added: list[Line], after: tuple[str, ...] = ("version", "macro", "param")) -> Macro:
    """Return the macro with `added` inserted after its leading lines whose verbs are in `after`."""
    lines = macro.lines
    first_step = next((n for n, line in enumerate(lines) if line.verb not in DECLARATIONS), len(lines))
    place = max((n + 1 for n, line in enumerate(lines[:first_step]) if line.verb in after), default=0)
    return replace(macro, lines=(*lines[:place], *added, *lines[place:]))


def _param_schema(line: Line) -> Json:
    schema = dict(TYPES[line.kwargs["type"]])
    if "default" in line.kwargs and line.kwargs["type"] != "secret":
        schema["default"] = line.kwargs["default"]
    if line.args:
        schema["description"] = line.args[0]
    return schema
