"""One line of a macro, and how it is written as text."""

from dataclasses import dataclass, field
from typing import Any

from langchain_uimcp.automation.apps.opcodes import Writer, as_name, head
from langchain_uimcp.automation.macros.variables import ValueWriter
from langchain_uimcp.schema.walk import Json

MACRO_VERSION = 1
DECLARATIONS = ("", "version", "macro", "param", "app")
LABEL_VERBS = ("click", "check", "uncheck", "submit", "fill", "select", "upload")
EXACT = "exact"
TYPES: dict[str, Json] = {
    "string": {"type": "string"},
    "secret": {"type": "string", "writeOnly": True},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "list": {"type": "array"},
    "object": {"type": "object"},
    "any": {},
}


@dataclass(frozen=True)
class Line:
    """A step, a declaration or a comment. `str()` gives it as a macro's text has it."""

    verb: str
    """Empty for a line with only a comment, or nothing. "opcode" for `app#name(...)`."""
    name: str = ""
    """What the verb is followed by: a declared name, an element, a tool, a mouse action or a comparison."""
    args: tuple[Any, ...] = ()
    kwargs: Json = field(default_factory=dict)
    owner: str = ""
    """The app of an opcode, or the server of a tool."""
    result: str = ""
    comment: str | None = None
    place: tuple[int, int] = field(default=(0, 0), compare=False)
    """The line number, and the column of what the step acts on."""

    def __str__(self) -> str:
        code = self._code()
        if self.result:
            code = f"{self.result} = {code}"
        if self.comment is None:
            return code
        comment = f"# {self.comment}".rstrip()
        return f"{code}  {comment}" if code else comment

    def _code(self) -> str:
        if self.verb == "param":
            return self._param_code()
        writer = Writer() if self.verb in DECLARATIONS else ValueWriter()
        values = writer.arguments(self.args, self.kwargs)
        if self.verb == "opcode":
            return _with_arguments(head(self.owner, self.name), values)
        if self.verb in ("call", "run"):
            name = as_name(self.name)
            if self.owner:
                name = f"{as_name(self.owner)}/{name}"
            return _with_arguments(f"{self.verb} {name}", values)
        if self.verb == "expect" and len(values) == 2:
            return f"expect {values[0]} {self.name} {values[1]}"
        words = [self.verb]
        if self.name:
            words.append(as_name(self.name))
        return " ".join(filter(None, [*words, *values]))

    def _param_code(self) -> str:
        code = f"param {self.name}: {self.kwargs['type']}"
        if "default" in self.kwargs:
            code += f" = {Writer().value(self.kwargs['default'])}"
        return " ".join([code, *Writer().arguments(self.args, {})])


def _with_arguments(name: str, values: list[str]) -> str:
    if not values:
        return name
    return f"{name}({', '.join(values)})"
