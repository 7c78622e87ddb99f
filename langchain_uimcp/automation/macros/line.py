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
        comment = "" if self.comment is None else f"# {self.comment}".rstrip()
        code = f"{self.result} = {self._code()}" if self.result else self._code()
        return "  ".join(filter(None, (code, comment)))

    def _code(self) -> str:
        if self.verb == "param":
            default = f" = {Writer().value(self.kwargs['default'])}" if "default" in self.kwargs else ""
            return " ".join([f"param {self.name}: {self.kwargs['type']}{default}", *Writer().arguments(self.args, {})])
        values = (Writer() if self.verb in DECLARATIONS else ValueWriter()).arguments(self.args, self.kwargs)
        listed = f"({', '.join(values)})" if values else ""
        if self.verb == "opcode":
            return head(self.owner, self.name) + listed
        if self.verb in ("call", "run"):
            server = f"{as_name(self.owner)}/" if self.owner else ""
            return f"{self.verb} {server}{as_name(self.name)}{listed}"
        if self.verb == "expect" and len(values) == 2:
            return f"expect {values[0]} {self.name} {values[1]}"
        return " ".join(filter(None, (self.verb, self.name and as_name(self.name), *values)))
