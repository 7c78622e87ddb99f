"""Reads a macro, one line at a time. `docs/macros.md` has the language."""

import difflib
import re
from dataclasses import replace
from typing import Any

from langchain_uimcp.automation.apps.controls import MOUSE_ACTIONS
from langchain_uimcp.automation.apps.opcodes import Reader, quoted, read_arguments, read_opcode
from langchain_uimcp.automation.macros.line import DECLARATIONS, MACRO_VERSION, TYPES, Line
from langchain_uimcp.automation.macros.variables import NAME, ValueReader
from langchain_uimcp.catalog.app_names import WORD
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.validate import argument_problems
from langchain_uimcp.schema.walk import Json

MAX_LINES = 5000
MACRO_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}+(?![\w-])")
_USAGE = {  # by verb: how it is written, and the fewest and most values that it takes by position
    "click": ('click "label"', 1, 1),
    "check": ('check "label"', 1, 1),
    "uncheck": ('uncheck "label"', 1, 1),
    "submit": ('submit "label"', 1, 1),
    "fill": ('fill "label" "text"', 2, 2),
    "select": ('select "label" "option"', 2, 2),
    "upload": ('upload "label" "path"', 2, 2),
    "hover": ('hover "label"', 1, 1),
    "drag": ('drag "label" "other label"', 2, 2),
    "screenshot": ("screenshot", 0, 0),
    "nav": ('nav "/route"', 1, 1),
    "back": ("back", 0, 0),
    "look": ("look", 0, 0),
    "key": ('key "Enter"', 1, 1),
    "type": ('type "text"', 1, 1),
    "mouse": ("mouse click X Y", 2, 2),
    "wait": ('wait SECONDS, or wait "text"', 1, 1),
    "return": ("return VALUE", 1, 1),
}
VERBS = (*_USAGE, "expect", "call", "run", *filter(None, DECLARATIONS))
_SYNONYMS = {"press": "key", "goto": "nav", "navigate": "nav", "tap": "click"}
_TYPE_SYNONYMS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "array": "list"}
_RESULT = re.compile(rf"\$?({NAME.pattern})[^\S\n]*+=(?!=)[^\S\n]*+")
_OPCODE = re.compile(rf"{WORD.pattern}#|[\"']")
_NOT = re.compile(r"not[^\S\n]++", re.IGNORECASE)
_COMPARISON = re.compile(r"==|!=|(?:contains|lacks)(?!\w)", re.IGNORECASE)
_COMMENT, _END = re.compile(r"(?:#|//)([^\n]*+)"), re.compile(r";?[^\S\n]*+(?=[\n#]|//|\Z)")


def parse_lines(text: str, source: str) -> tuple[Line, ...]:
    if isinstance(text, str):
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return _Parser(text, source).read_lines()


class _Parser(ValueReader):
    """Reads a whole macro. Each kind of line has a method that reads what follows its verb."""

    _in_declaration = False
    """Whether values are read as they stand, since a declaration cannot use variables."""

    def read_lines(self) -> tuple[Line, ...]:
        lines: list[Line] = []
        has_title = False
        self.skip(lines=True)
        while self.at < len(self.text):
            if len(lines) == MAX_LINES:
                self.fail(f"a macro may have {MAX_LINES:,} lines at most; split it, and use run")
            start = self.at
            line = self._line()
            if line.verb == "macro":
                if has_title:
                    self.fail("this is a second macro; keep each in a file of its own", start)
                has_title = True
            lines.append(line)
        while lines and lines[-1] == Line(""):
            lines.pop()
        return tuple(lines)

    def value(self, depth: int = 0) -> Any:
        if self._in_declaration:
            return Reader.value(self, depth)
        return super().value(depth)

    def _line(self) -> Line:
        self.skip()
        start = self.at
        result = self.match(_RESULT)
        line = Line("")
        if result or not _END.match(self.text, self.at):
            line = self._statement()
        if result:
            if line.verb in (*DECLARATIONS, "return", "expect"):
                self.fail(f"{line.verb} has no result to name", start)
            line = replace(line, result=result[1])
            self.names.add(result[1])
        if not self.match(_END):
            self.skip()
            self.expected("the end of the line")
        if comment := self.match(_COMMENT):
            line = replace(line, comment=comment[1].strip())
        self.take("\n")
        return line

    def _statement(self) -> Line:
        start = self.at
        if _OPCODE.match(self.text, start):
            place, opcode = self.place(), read_opcode(self)
            return Line("opcode", opcode.element, opcode.args, opcode.kwargs, opcode.app, place=place)
        word = self.name("a step, such as click").lower()
        verb = self._one_of(_SYNONYMS.get(word, word), VERBS, "a step", start)
        self.skip()
        place = self.place()
        self._in_declaration = verb in DECLARATIONS
        line = self._after_verb(verb, start)
        self._in_declaration = False
        return replace(line, place=place)

    def _after_verb(self, verb: str, start: int) -> Line:
        readers = {
            "expect": self._expect,
            "call": self._call,
            "run": self._run,
            "version": self._version,
            "macro": self._macro,
            "param": self._param,
            "app": self._app,
        }
        if verb in readers:
            return readers[verb]()
        return self._simple_step(verb, start)

    def _simple_step(self, verb: str, start: int) -> Line:
        """Read a step that is written as `_USAGE` shows."""
        name = ""
        if verb == "mouse":
            at = self.at
            name = self._one_of(self.name("an action").lower(), MOUSE_ACTIONS, "a mouse action", at)
        usage, fewest, most = _USAGE[verb]
        args, kwargs = self._rest()
        if not fewest <= len(args) <= most or (kwargs and verb == "return"):
            self.fail(f"write it as: {usage}", start)
        return Line(verb, name, args, kwargs)

    def _rest(self) -> tuple[tuple[Any, ...], Json]:
        args: list[Any] = []
        kwargs: Json = {}
        while not _END.match(self.text, self.at):
            self.skip()
            self.argument(args, kwargs)
        return tuple(args), kwargs

    def _expect(self) -> Line:
        if self.match(_NOT):
            return Line("expect", "not", (self.value(),))
        first = self.value()
        if _END.match(self.text, self.at):
            return Line("expect", "", (first,))
        self.skip()
        comparison = self.match(_COMPARISON) or self.expected("==, !=, contains or lacks")
        self.skip()
        return Line("expect", comparison[0].lower(), (first, self.value()))

    def _call(self) -> Line:
        owner, name = "", self.name("a tool's name or id")
        if self.take("/"):
            owner, name = name, self.name("a tool's name")
        return Line("call", name, *read_arguments(self), owner=owner)

    def _run(self) -> Line:
        return Line("run", self._macro_name(), *read_arguments(self))

    def _macro(self) -> Line:
        return Line("macro", self._macro_name(), self._description())

    def _app(self) -> Line:
        start, name = self.at, self.name("an app's name")
        args, kwargs = self._rest()
        if args or not name or kwargs not in ({}, {"live": True}):
            self.fail("write it as: app NAME, or app NAME live=true", start)
        return Line("app", name, (), kwargs)

    def _version(self) -> Line:
        start, version = self.at, self.value()
        if version != MACRO_VERSION:
            self.fail(f"this release reads macros of version {MACRO_VERSION}. Upgrade langchain-uimcp", start)
        return Line("version", args=(MACRO_VERSION,))

    def _param(self) -> Line:
        self.take("$")
        start = self.at
        name = (self.match(NAME) or self.expected("a parameter's name"))[0]
        if name in self.names:
            self.fail(f"{name} is declared already", start)
        kwargs: Json = {"type": "string"}
        self.skip()
        if self.take(":"):
            self.skip()
            start, word = self.at, self.name("a type").lower()
            kwargs["type"] = self._one_of(_TYPE_SYNONYMS.get(word, word), tuple(TYPES), "a type", start)
            self.skip()
        if self.take("="):
            self.skip()
            start = self.at
            kwargs["default"] = self.value()
            schema = TYPES[kwargs["type"]]
            if argument_problems(kwargs["default"], schema):
                self.fail(f"this default is not of the type {kwargs['type']}", start)
        self.names.add(name)
        return Line("param", name, self._description(), kwargs)

    def _macro_name(self) -> str:
        return (self.match(MACRO_NAME) or self.expected("a macro's name: up to 64 letters, digits, _ and -"))[0]

    def _description(self) -> tuple[str, ...]:
        self.skip()
        if self.is_at_string():
            return (self.string(),)
        return ()

    def _one_of(self, word: str, known: tuple[str, ...], what: str, at: int) -> str:
        if word not in known:
            near = difflib.get_close_matches(word[:40], known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"There are: {', '.join(known)}"
            self.fail(f"{quoted(shorten(word, 40))} is not {what}. {hint}", at)
        return word
