"""What an expression may stand for, as far as the source tells."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.js_modules import Frame, Module, Site

MAX_OPTIONS, MAX_ITEMS, MAX_TEXT = 32, 500, 2000
HOLE = "\0"


@dataclass(frozen=True)
class Unknown:
    """A value that is known only at run time. `path` is how it was reached, such as `useRouter().push`."""

    path: str = ""
    package: str = ""
    wording: str = ""
    """Words from a translation's key: close to the text, but not what the page shows."""


@dataclass(frozen=True)
class Text:
    """A string with unknown parts."""

    parts: tuple[str | Unknown, ...]


@dataclass(eq=False)
class OneOf:
    """A value that may be any of several, as after a condition that is unknown."""

    options: tuple[Value, ...]


@dataclass(eq=False)
class Items:
    """A list whose items are known. It is `looped` if `map` made it."""

    values: tuple[Value, ...]
    looped: bool = False


@dataclass(eq=False)
class Rows:
    """A list of unknown length."""

    row: Value


@dataclass(eq=False)
class Record:
    fields: dict[str, Value]
    open: bool = False
    """It may have other fields."""


@dataclass(eq=False)
class Scope:
    module: Module
    frame: Frame | None
    parent: Scope | None
    arguments: tuple[Value, ...] | None = None
    values: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Function:
    frame: Frame
    scope: Scope


@dataclass(eq=False)
class Class:
    """A class component. `body` is that of a class, or the object given to `createClass`."""

    body: Node
    scope: Scope


@dataclass(eq=False)
class Wrapped:
    """A component that renders `inner` with more props, as `styled.input.attrs(...)` and `connect(...)` do."""

    inner: Value
    props: Record
    members: Record | None = None


@dataclass(eq=False)
class Jsx:
    type: Value
    props: Record
    site: Site
    owner: Jsx | None = None
    """The element whose component wrote this one."""

    def lineage(self) -> Iterator[Jsx]:
        each: Jsx | None = self
        while each:
            yield each
            each = each.owner


Scalar: TypeAlias = str | float | bool | None
Value: TypeAlias = Scalar | Unknown | Text | OneOf | Items | Rows | Record | Function | Class | Wrapped | Jsx | Module
UNKNOWN = Unknown()


def options(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, OneOf) else (value,)


def first_of(arguments: Sequence[Value]) -> Value:
    """Return a call's first argument, or `None` (`undefined`) if it has none."""
    return next(iter(arguments), None)


def one_of(values: Iterable[Value]) -> Value:
    """Return a value that may be any of these."""
    distinct = tuple(dict.fromkeys(option for value in values for option in options(value)))
    if len(distinct) > MAX_OPTIONS:
        return UNKNOWN
    if len(distinct) > 1:
        return OneOf(distinct)
    return first_of(distinct)


def truth(value: Value) -> bool | None:
    """Return whether a value is true, or `None` if it can be either."""
    if any(isinstance(option, Unknown | Text) for option in options(value)):
        return None
    answers = set(map(bool, options(value)))
    return answers.pop() if len(answers) == 1 else None


def literal(value: Value) -> str:
    """Return a known string or number as text, and nothing for any other value."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.15g}"
    return ""


def pieces(value: Value) -> tuple[str | Unknown, ...]:
    """Return the known and unknown parts of a value as text."""
    if isinstance(value, Text):
        return value.parts
    if value is None or isinstance(value, Scalar):
        return (literal(value),)
    if isinstance(value, Unknown):
        return (value,)
    return (UNKNOWN,)


def with_holes(value: Value) -> str:
    """Return a value as text, with `HOLE` for each unknown part."""
    return "".join(part if isinstance(part, str) else HOLE for part in pieces(value))


def concat(values: Iterable[Value]) -> Value:
    result: Value = ""
    for value in values:
        fits = len(options(result)) * len(options(value)) <= MAX_OPTIONS
        endings = options(value) if fits else (UNKNOWN,)
        result = one_of(_joined(pieces(start), pieces(end)) for start in options(result) for end in endings)
    return result


def _joined(start: tuple[str | Unknown, ...], end: tuple[str | Unknown, ...]) -> Value:
    if isinstance(left := start[-1], str) and isinstance(right := end[0], str):
        start, end = start[:-1], (left + right, *end[1:])
    both = tuple(part for part in (*start, *end) if part) or ("",)
    if sum(len(part) if isinstance(part, str) else 50 for part in both) > MAX_TEXT:
        return UNKNOWN
    return both[0] if len(both) == 1 else Text(both)


def translation(key: str, default: str) -> Value:
    """Return a translated text. Its default is taken for what the page shows; a key only gives words for a label."""
    if default:
        texts = re.split(r"\{+[^{}]*\}+", default)
        return concat([*(part for text in texts[:-1] for part in (text, UNKNOWN)), texts[-1]])
    if " " in key:
        return Unknown(wording=key)
    return Unknown(wording=" ".join(re.split(r"[.:]", key)[-2:]).strip())


def merged(values: Iterable[Value]) -> Record:
    """Return the record that `{...a, ...b}` makes."""
    result = Record({})
    for value in values:
        if isinstance(value, Record):
            result.fields |= value.fields
            result.open |= value.open
        else:
            result.open |= truth(value) is not False
    return result


class Evaluator(Protocol):
    """What the readers of expressions and calls need from the interpreter, which imports them."""

    steps: int
    owner: Jsx | None

    def spend(self, steps: int = 1) -> None: ...

    def evaluate(self, node: Node | None, scope: Scope) -> Value: ...

    def rule_out(self, node: Node | None, scope: Scope) -> None: ...

    def lookup(self, name: str, start: Scope) -> Value: ...

    def imported(self, importer: Module, path: str, name: str, local: str = "") -> Value: ...

    def member(self, value: Value, key: str | int) -> Value: ...

    def assigned(self, module: Module, name: str) -> Value: ...

    def call(self, function: Function, arguments: Iterable[Value] | None) -> Value: ...
