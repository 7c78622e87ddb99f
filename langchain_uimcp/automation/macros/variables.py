"""`$name.path` and `"text ${name}"`: how they are read, written and filled in. A value is never parsed again."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_uimcp._fork import cached_property
from langchain_uimcp.automation.apps.opcodes import Reader, Writer, quoted
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import compact

Path = tuple[str | int, ...]

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+")
MAX_VALUE_SIZE = 10_000_000
_SIZE_OF_A_PART = 8
_FIELD, _INDEX = re.compile(r"\.(\w++)"), re.compile(r"\[(-?[0-9]{1,9})\]")
_OPENING = re.compile(r"\\.|\$\{", re.DOTALL)
_NUMBER = re.compile(r"(?<![\w.])-?[0-9]{1,18}(?:\.[0-9]{1,18})?(?!\w)")


@dataclass(frozen=True)
class Ref:
    """A variable, or a path into one: `$name.field[0]`."""

    name: str
    path: Path = ()

    def __str__(self) -> str:
        return self.name + "".join(map(_path_text, self.path))


@dataclass(frozen=True)
class Template:
    """A text with variables in it: `"Hello, ${name}"`."""

    parts: tuple[str | Ref, ...]


class Unknown(str):
    """In a dry run, a value that only the real run will have."""


@dataclass(frozen=True)
class Result:
    """What a step returned, as a variable holds it. With no path, the variable stands for the text."""

    text: str
    data: Any = None

    @cached_property
    def sources(self) -> list[Any]:
        """Where a path is looked up, in order: the text as JSON, the structured result, views of the text."""
        views = {
            "text": self.text,
            "lines": self.text.splitlines(),
            "words": [word.strip("\"'`.,;:()[]<>") for word in self.text.split()],
            "numbers": [_number(digits) for digits in _NUMBER.findall(self.text)],
        }
        try:
            parsed = json.loads(self.text)
        except (ValueError, RecursionError):
            return [self.data, views]
        return [parsed, self.data, views | {"json": parsed}]


class ValueReader(Reader):
    """Reads values that may be, or hold, the variables in `names`."""

    def __init__(self, text: str, source: str = "") -> None:
        super().__init__(text, source)
        self.names: set[str] = set()

    def value(self, depth: int = 0) -> Any:
        if self.take("${"):
            return self._braced_ref()
        if self.take("$"):
            return self._ref()
        if self.is_at_string():
            return self._template()
        return super().value(depth)

    def is_at_string(self) -> bool:
        return self.text.startswith(('"', "'"), self.at)

    def _ref(self) -> Ref:
        dollar = self.at - 1
        name = (self.match(NAME) or self.expected("a name after $; write a plain ${ as \\${"))[0]
        if name not in self.names:
            message = f"${shorten(name, 40)} is not a parameter or an earlier result."
            if self.names:
                message += f" There are: {shorten(', '.join(sorted(self.names)), 200)}."
            self.fail(message, dollar)
        return Ref(name, self._path())

    def _path(self) -> Path:
        path: list[str | int] = []
        while True:
            if field := self.match(_FIELD):
                path.append(field[1])
            elif index := self.match(_INDEX):
                path.append(int(index[1]))
            elif self.take("["):
                if not self.is_at_string():
                    self.expected("an index")
                path.append(self.string())
                self._require("]")
            else:
                return tuple(path)

    def _braced_ref(self) -> Ref:
        ref = self._ref()
        self._require("}")
        return ref

    def _require(self, closing: str) -> None:
        if not self.take(closing):
            self.expected(f'"{closing}"')

    def _template(self) -> str | Template:
        """Read a quoted text. It is a plain string unless it holds a `${variable}`."""
        start = scanned = self.at + 1
        self.string_body()
        end = self.at - 1
        parts: list[str | Ref] = []
        while found := _OPENING.search(self.text, scanned, end):
            scanned = self.at = found.end()
            if found[0] == "${":
                parts.append(self.unescaped(self.text[start : found.start()], start))
                parts.append(self._braced_ref())
                start = scanned = self.at
                if scanned > end:
                    self.fail("this ${ is not closed inside its quotes", found.start())
        rest = self.unescaped(self.text[start:end], start)
        self.at = end + 1
        if not parts:
            return rest
        return template_of(*parts, rest)


class ValueWriter(Writer):
    """Writes values so that `ValueReader` reads them back."""

    def value(self, value: Any) -> str:
        if isinstance(value, Ref):
            return f"${value}"
        if isinstance(value, Template):
            return '"' + "".join(map(_inside_quotes, value.parts)) + '"'
        if isinstance(value, str):
            return f'"{_inside_quotes(value)}"'
        return super().value(value)


def template_of(*parts: str | Ref) -> Template:
    return Template(tuple(part for part in parts if part != ""))


def filled(value: Any, names: Mapping[str, Any]) -> Any:
    """Return a value with its variables filled in. Raise if it grows past `MAX_VALUE_SIZE`."""
    result = _Filler(names).fill(value)
    size = 0
    for part in parts_of(result):  # a list of one list, many times over, is small to make and huge to send
        size += _SIZE_OF_A_PART
        if isinstance(part, str):
            size += len(part)
        _check_size(size)
    return result


def parts_of(value: Any) -> Iterator[Any]:
    """Yield a value and everything inside it, at any depth."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        yield part
        if isinstance(part, dict):
            waiting += part.values()
        elif isinstance(part, list | tuple):
            waiting += part


def is_unknown(value: Any) -> bool:
    return any(isinstance(part, Unknown) for part in parts_of(value))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact(value)


class _Filler:
    """Fills in variables, and stops as soon as the texts that it builds are too long together."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names
        self._chars = 0

    def fill(self, value: Any) -> Any:
        if isinstance(value, Ref):
            return looked_up(value, self._names[value.name])
        if isinstance(value, Template):
            return self._text_of(value)
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.fill(each) for each in value]
        return value

    def _text_of(self, template: Template) -> str:
        texts, has_unknown = [], False
        for part in template.parts:
            value = self.fill(part)
            texts.append(as_text(value))
            self._chars += len(texts[-1])
            _check_size(self._chars)
            if isinstance(part, Ref) and is_unknown(value):
                has_unknown = True
        text = "".join(texts)
        return Unknown(text) if has_unknown else text


def _check_size(size: int) -> None:
    if size > MAX_VALUE_SIZE:
        raise ActionError(f"A step's values may come to {MAX_VALUE_SIZE:,} characters at most.")


def looked_up(ref: Ref, value: Any) -> Any:
    """Return what a reference means, given its variable's value. Raise if its path leads nowhere."""
    if isinstance(value, Unknown):
        return Unknown(f"${ref}")
    if not ref.path:
        return value.text if isinstance(value, Result) else value
    sources = value.sources if isinstance(value, Result) else [value]
    for source in sources:
        with contextlib.suppress(LookupError, TypeError):
            return _follow(ref.path, source)
    message = f"There is no ${ref}."
    if fields := dict.fromkeys(str(key) for source in sources if isinstance(source, dict) for key in source):
        message += f" ${ref.name} has: {shorten(', '.join(fields), 200)}."
    raise ActionError(message)


def _follow(path: Path, value: Any) -> Any:
    for key in path:
        if isinstance(value, Unknown):
            return value
        if isinstance(value, str):  # an index must not pick out one character
            raise LookupError(key)
        value = value[key]
    return value


def _path_text(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    if _FIELD.fullmatch(f".{key}"):
        return f".{key}"
    return "['" + quoted(key)[1:-1].replace("'", "\\'") + "']"


def _inside_quotes(part: str | Ref) -> str:
    if isinstance(part, Ref):
        return f"${{{part}}}"
    return quoted(part)[1:-1].replace("${", "\\${")


def _number(digits: str) -> float:
    return float(digits) if "." in digits else int(digits)
