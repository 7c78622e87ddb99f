"""The text of opcodes, such as `app#element(args)`. Macros share its names and values, which are JSON, loosely read.

opcodes  = opcode { (";" | newline) opcode }
opcode   = name "#" name [ "(" [ argument { "," argument } ] ")" ]
argument = [ name "=" ] value
name     = word | string
"""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from langchain_uimcp.catalog.app_names import WORD
from langchain_uimcp.errors import ConfigError, ParseError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

MAX_OPCODES = 100
_BETWEEN = re.compile(r"(?:[\s;,]|```\w*+(?![\w#])|`)*+")  # models wrap them in code marks
MAX_CHARS, MAX_DEPTH = 1_000_000, 32

_STRING = re.compile(r""""((?:[^"\\]++|\\.)*+)"|'((?:[^'\\]++|\\.)*+)'""", re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.", re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]{1,400}(\.[0-9]{1,400})?([eE][-+]?[0-9]{1,4})?(?![\w.])")
_CONSTANT = re.compile(r"(?:true|false|null|none)(?!\w)", re.IGNORECASE)
_KEY = re.compile(rf"(?:-{{0,2}}{WORD.pattern}|{_STRING.pattern})[^\S\n]*+[=:]", re.DOTALL)
_DASHES = re.compile(r"-{0,2}")
_BLANKS, _SPACE = re.compile(r"[^\S\n]*+"), re.compile(r"\s*+")
# What JSON leaves, and a terminal would act on. Not lone surrogates, two of which would be read back as one character.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\U000e0000-\U000e007f]")


class Reader:
    """A cursor over the text of opcodes or of a macro. Its errors give the line and the column."""

    def __init__(self, text: str, source: str = "") -> None:
        self.text, self.source, self.at = text, source, 0
        self._counted, self._lines = 0, 1
        if not isinstance(text, str):
            raise ConfigError(f"Expected text, not a {type(text).__name__}.")
        if len(text) > MAX_CHARS:
            self.fail(f"this is over the limit of {MAX_CHARS:,} characters; split it")

    def place(self, at: int | None = None) -> tuple[int, int]:
        """Return the line and the column of an index, or of the cursor. Both count from 1."""
        at = self.at if at is None else at
        if at < self._counted:
            self._counted, self._lines = 0, 1
        self._lines += self.text.count("\n", self._counted, at)
        self._counted = at
        return self._lines, at - self.text.rfind("\n", 0, at)

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        raise ParseError(problem, *self.place(at), self.source)

    def expected(self, what: str) -> NoReturn:
        rest = self.text[self.at : self.at + 80].partition("\n")[0].strip()
        found = quoted(shorten(rest, 24)) if rest else "the end of the line"
        self.fail(f"expected {what}, but found {found}")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def skip(self, *, lines: bool = False) -> None:
        self.match(_SPACE if lines else _BLANKS)

    def take(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        if found:
            self.at += len(literal)
        return found

    def name(self, what: str) -> str:
        if word := self.match(WORD):
            return word[0]
        if not self.text.startswith(('"', "'"), self.at):
            self.expected(what)
        return self.string()

    def string(self) -> str:
        start = self.at + 1
        return self.unescaped(self.string_body(), start)

    def string_body(self) -> str:
        if not (found := self.match(_STRING)):
            self.fail("this text has no closing quote")
        return found[1] if found[2] is None else found[2]

    def unescaped(self, body: str, start: int) -> str:
        def character(escape: re.Match[str]) -> str:
            if escape[0][1] in "'$":
                return escape[0][1]
            try:
                return str(json.loads(f'"{escape[0]}"'))
            except ValueError:
                self.fail("unknown escape; write a backslash as \\\\", start + escape.start())

        return _ESCAPE.sub(character, body)

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            self.fail(f"values may be nested {MAX_DEPTH} deep at most")
        if self.text.startswith(('"', "'"), self.at):
            return self.string()
        if self.take("["):
            items: list[Any] = []
            self.each("]", lambda: items.append(self.value(depth + 1)))
            return items
        if self.take("{"):
            members: dict[str, Any] = {}
            self.each("}", lambda: self.member(members, depth + 1) or self.expected('"key": value'))
            return members
        if constant := self.match(_CONSTANT):
            return {"true": True, "false": False}.get(constant[0].lower())
        if not (number := self.match(_NUMBER)):
            self.expected('a value; text goes in "quotes"')
        if not (number[1] or number[2]):
            return int(number[0])
        if not math.isfinite(float(number[0])):
            self.fail("too large a number", number.start())
        return float(number[0])

    def member(self, members: dict[str, Any], depth: int = 0) -> bool:
        """Read `key=value` or `key: value` into `members`, and return whether that is what came next."""
        start = self.at
        if not _KEY.match(self.text, start):
            return False
        self.match(_DASHES)
        key = self.text[start : self.at] + self.name("a name")
        if key in members:
            self.fail(f"{quoted(key)} is given twice", start)
        self.skip()
        self.at += 1
        self.skip()
        members[key] = self.value(depth)
        return True

    def argument(self, positional: list[Any], named: dict[str, Any]) -> None:
        if not self.member(named):
            if named:
                self.expected("name=value, since the argument before it has a name")
            positional.append(self.value())

    def each(self, closing: str, read: Callable[[], object]) -> None:
        """Read items that are separated by commas, and may run over several lines."""
        while True:
            self.skip(lines=True)
            if self.take(closing):
                return
            read()
            self.skip(lines=True)
            if not self.take(",") and not self.text.startswith(closing, self.at):
                self.expected(f'"," or "{closing}"')


class Writer:
    """Writes values so that `Reader` reads them back exactly."""

    def value(self, value: Any) -> str:
        if isinstance(value, str):
            return quoted(value)
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{quoted(str(key))}: {self.value(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(self.value, value)) + "]"
        try:
            return json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(f"An argument must be JSON, which {shorten(repr(value), 40)} is not.") from None

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[str]:
        return [*map(self.value, positional), *(f"{as_name(key)}={self.value(each)}" for key, each in named.items())]


def quoted(text: str) -> str:
    """Write text as a string that is safe to show in a terminal or inside a prompt's tags."""
    safe = _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], json.dumps(text, ensure_ascii=False))
    return safe.replace("</", "<\\/")


def as_name(text: str) -> str:
    """Write a name bare if it is one word, and otherwise in quotes."""
    return text if WORD.fullmatch(text) else quoted(text)


@dataclass(frozen=True)
class Opcode:
    """One action. `str()` gives its text, which `parse` reads back exactly."""

    app: str
    element: str
    args: tuple[Any, ...] = ()
    kwargs: Json = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Opcode":
        """Read one opcode from text such as `todo#toggle(row=1)`. Anything else raises `ConfigError`."""
        first, *others = parse_opcodes(text)
        if others:
            raise ConfigError(f"Expected one opcode, but there are {len(others) + 1}.")
        return first

    def __str__(self) -> str:
        return write_opcode(self, Writer())


def parse_opcodes(text: str) -> list[Opcode]:
    reader, opcodes = Reader(text), list[Opcode]()
    while reader.match(_BETWEEN) and (reader.at < len(text) or not opcodes):
        if len(opcodes) == MAX_OPCODES:
            reader.fail(f"one call may have {MAX_OPCODES} opcodes at most")
        opcodes.append(read_opcode(reader))
    return opcodes


def read_opcode(reader: Reader, joint: str = "#") -> Opcode:
    app = reader.name("an opcode, such as app#element(args)")
    if not reader.take(joint):
        reader.expected(f'"{joint}" and an element, as in app{joint}element(args)')
    return Opcode(app, reader.name("an element's id, or its label in quotes"), *read_arguments(reader))


def read_arguments(reader: Reader) -> tuple[tuple[Any, ...], Json]:
    positional: list[Any] = []
    named: Json = {}
    reader.skip()
    if reader.take("("):
        reader.each(")", lambda: reader.argument(positional, named))
    return tuple(positional), named


def write_opcode(opcode: Opcode, writer: Writer) -> str:
    arguments = ", ".join(writer.arguments(opcode.args, opcode.kwargs))
    name = head(opcode.app, opcode.element)
    return f"{name}({arguments})" if arguments else name


def head(app: str, element: str) -> str:
    """Return an opcode without its arguments: `app#element`."""
    return f"{as_name(app)}#{as_name(element)}"
