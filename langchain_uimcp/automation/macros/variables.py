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
_FIELD, _INDEX = re.compile(r"\.(\w++)"), re.compile(r"\[(-?[0-9]{1,9})\]")
_OPENING = re.compile(r"\\.|\$\{", re.DOTALL)
_NUMBER = re.compile(r"(?<![\w.])-?[0-9]{1,18}(?:\.[0-9]{1,18})?(?!\w)")


@dataclass(frozen=True)
class Ref:
    name: str
    path: Path = ()

    def __str__(self) -> str:
        return self.name + "".join(map(_path_text, self.path))


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Ref, ...]


class Unknown(str):
    """In a dry run, a value that only the real run will have."""


@dataclass(frozen=True)
class Result:
    """What a step gave. By itself it stands for its text."""

    text: str
    data: Any = None

    @cached_property
    def sources(self) -> list[Any]:
        """Where a path is looked up, in order: the text as JSON, the structured result, views of the text."""
        parsed = []
        with contextlib.suppress(ValueError, RecursionError):
            parsed.append(json.loads(self.text))
        views = {
            "text": self.text,
            "lines": self.text.splitlines(),
            "words": [word.strip("\"'`.,;:()[]<>") for word in self.text.split()],
            "numbers": [float(n) if "." in n else int(n) for n in _NUMBER.findall(self.text)],
        }
        return [*parsed, self.data, views | ({"json": parsed[0]} if parsed else {})]


class ValueReader(Reader):
    def __init__(self, text: str, source: str = "") -> None:
        super().__init__(text, source)
        self.names: set[str] = set()

    def value(self, depth: int = 0) -> Any:
        if self.take("${"):
            return self._closed(self._ref())
        if self.take("$"):
            return self._ref()
        return self._template() if self.text.startswith(('"', "'"), self.at) else super().value(depth)

    def _ref(self) -> Ref:
        start, path = self.at, list[str | int]()
        name = self.match(NAME) or self.expected("a name after $; write a plain ${ as \\${")
        if name[0] not in self.names:
            known = f" There are: {shorten(', '.join(sorted(self.names)), 200)}." if self.names else ""
            self.fail(f"${shorten(name[0], 40)} is not a parameter or an earlier result.{known}", start - 1)
        while True:
            if part := self.match(_FIELD) or self.match(_INDEX):
                path.append(part[1] if part.re is _FIELD else int(part[1]))
            elif self.take("["):
                path.append(self.string() if self.text.startswith(("'", '"'), self.at) else self.expected("an index"))
                self._closed(None, "]")
            else:
                return Ref(name[0], tuple(path))

    def _closed(self, value: Any, closing: str = "}") -> Any:
        return value if self.take(closing) else self.expected(f'"{closing}"')

    def _template(self) -> str | Template:
        start = self.at + 1
        self.string_body()
        end, parts, scanned = self.at - 1, list[str | Ref](), start
        while found := _OPENING.search(self.text, scanned, end):
            scanned = self.at = found.end()
            if found[0] == "${":
                parts += [self.unescaped(self.text[start : found.start()], start), self._closed(self._ref())]
                start = scanned = self.at
                if scanned > end:
                    self.fail("this ${ is not closed inside its quotes", found.start())
        parts.append(self.unescaped(self.text[start:end], start))
        self.at = end + 1
        return Template(tuple(part for part in parts if part != "")) if len(parts) > 1 else str(parts[0])


class ValueWriter(Writer):
    def value(self, value: Any) -> str:
        if isinstance(value, Ref):
            return f"${value}"
        if not isinstance(value, str | Template):
            return super().value(value)
        parts = value.parts if isinstance(value, Template) else (value,)
        texts = (
            f"${{{part}}}" if isinstance(part, Ref) else quoted(part)[1:-1].replace("${", "\\${") for part in parts
        )
        return f'"{"".join(texts)}"'


def filled(value: Any, names: Mapping[str, Any]) -> Any:
    result, size = _filled(value, names, [MAX_VALUE_SIZE]), 0
    for part in parts_of(result):  # a list of one list, many times over, is small to make and huge to send
        _check_size(size := size + (len(part) if isinstance(part, str) else 0) + 8)
    return result


def parts_of(value: Any) -> Iterator[Any]:
    waiting = [value]
    while waiting:
        yield (part := waiting.pop())
        waiting += part.values() if isinstance(part, dict) else part if isinstance(part, list | tuple) else ()


def is_unknown(value: Any) -> bool:
    return any(isinstance(part, Unknown) for part in parts_of(value))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact(value)


def _filled(value: Any, names: Mapping[str, Any], room: list[int]) -> Any:
    if isinstance(value, Ref):
        return looked_up(value, names[value.name])
    if isinstance(value, Template):
        texts, unknown = [], False
        for part in value.parts:
            texts.append(as_text(own := _filled(part, names, room)))
            room[0] -= len(texts[-1])
            _check_size(MAX_VALUE_SIZE - room[0])
            unknown |= isinstance(part, Ref) and is_unknown(own)
        return (Unknown if unknown else str)("".join(texts))
    if isinstance(value, dict):
        return {key: _filled(each, names, room) for key, each in value.items()}
    return [_filled(each, names, room) for each in value] if isinstance(value, list | tuple) else value


def _check_size(size: int) -> None:
    if size > MAX_VALUE_SIZE:
        raise ActionError(f"A step's values may come to {MAX_VALUE_SIZE:,} characters at most.")


def looked_up(ref: Ref, value: Any) -> Any:
    if isinstance(value, Unknown):
        return Unknown(f"${ref}")
    if not ref.path:
        return value.text if isinstance(value, Result) else value
    sources = value.sources if isinstance(value, Result) else [value]
    for found in sources:
        with contextlib.suppress(LookupError, TypeError):
            for key in ref.path:
                found = found if isinstance(found, Unknown) else (None if isinstance(found, str) else found)[key]  # type: ignore[index]
            return found
    fields = dict.fromkeys(str(key) for source in sources if isinstance(source, dict) for key in source)
    hint = f" ${ref.name} has: {shorten(', '.join(fields), 200)}." if fields else ""
    raise ActionError(f"There is no ${ref}.{hint}")


def _path_text(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if _FIELD.fullmatch(f".{key}") else "['" + quoted(key)[1:-1].replace("'", "\\'") + "']"
