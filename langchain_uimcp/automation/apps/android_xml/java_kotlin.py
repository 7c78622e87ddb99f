"""The outline of a Java or Kotlin file: its brackets, classes and functions, and the resources that it names.

Both languages are read with the same few patterns, once comments and strings are out of the way.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from langchain_uimcp.automation.apps.android_xml.view_names import key

Span = tuple[int, int]

_NOT_CODE = re.compile(
    r'//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)|"""[\s\S]*?(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?|\'(?:[^\'\\\n]|\\.){1,6}\''
)
_BRACKET = re.compile(r"[(){}]")
_SPACE = re.compile(r"\s*+")
_CLASS = re.compile(r"(?<![.:\w])(?:class|object)\s++(\w++)")
_HEADER_PART = re.compile(r"[({};]|\b(?:class|object|interface|fun|val|var)\b|<[^<>]*+>|(?:extends|:)\s*+([\w.]++)")
_FUNCTION = re.compile(r"\b(?:fun|void|boolean)\s++(\w++)\s*+\(")
_BODY = re.compile(r"[^{}=;]{0,100}+([{=])")
_MENTION = re.compile(r"(?<!android\.)\bR2?\.(layout|menu|navigation|xml)\.(\w++)|\b([A-Z]\w*+)")
_SYNTHETIC = re.compile(r"\bkotlinx\.android\.synthetic\.\w++\.(\w++)")
_IMPORT = re.compile(r"^[ \t]*+import\b.*", re.MULTILINE)
_MAX_HEADER = 2000


@dataclass
class Class:
    name: str
    base: str
    span: Span
    mentions: set[str] = field(default_factory=set)
    """What the class names, such as `layout/main` and `class/ListAdapter`. Resources are spelt as by `key`."""


class Code:
    """One Java or Kotlin file. Its `text` has no comments, strings or imports."""

    def __init__(self, name: str, source: str) -> None:
        text = _NOT_CODE.sub(" ", source)
        self.imported_layouts = {f"layout/{key(layout)}" for layout in _SYNTHETIC.findall(text)}
        self.text = _IMPORT.sub("", text)
        self._closers = _closers(self.text)
        self.functions = dict(self.each_function())
        self.classes = [Class(name, "", (0, len(self.text))), *map(self._class, _CLASS.finditer(self.text))]
        """The first stands for the file, and holds what is outside any class."""
        self._note_mentions()

    def block(self, start: int) -> Span:
        """Return the span of the brackets that open next, or else of the rest of the line."""
        if space := _SPACE.match(self.text, start):
            start = space.end()
        if start in self._closers:
            return start, self._closers[start]
        line = self.text[start : start + _MAX_HEADER].partition("\n")[0]
        last = start + len(line.rstrip()) - 1
        return start, self._closers.get(last, start + len(line))

    def each_function(self) -> Iterator[tuple[str, Span]]:
        for match in _FUNCTION.finditer(self.text):
            body = _BODY.match(self.text, self.block(match.end() - 1)[1])
            if body and body[1] == "{":
                yield match[1], self.block(body.start(1))
            elif body:  # Kotlin's `fun name() = expression`
                yield match[1], self.block(body.end())

    def _class(self, match: re.Match[str]) -> Class:
        base, place = "", match.end()
        while part := _HEADER_PART.search(self.text, place, match.end() + _MAX_HEADER):
            if part[0] == "{":
                place = self.block(part.start())[1]
                break
            if part[0] == "(":
                place = self.block(part.start())[1]
            elif part[1] or part[0].startswith("<"):
                base, place = base or part[1] or "", part.end()
            else:
                break
        return Class(match[1], base.rpartition(".")[2], (match.start(), place))

    def _note_mentions(self) -> None:
        waiting, around = self.classes[:0:-1], self.classes[:1]
        for match in _MENTION.finditer(self.text):
            while waiting and waiting[-1].span[0] <= match.start():
                around.append(waiting.pop())
            while around[-1].span[1] <= match.start():
                around.pop()
            if match[1]:
                around[-1].mentions.add(f"{match[1]}/{key(match[2])}")
            elif match[3].endswith("Binding"):
                around[-1].mentions.add(f"layout/{key(match[3].removesuffix('Binding'))}")
            else:
                around[-1].mentions.add(f"class/{match[3]}")


def without_comments(source: str) -> str:
    """Return the source with its strings, and with each line where it was."""

    def blanked(match: re.Match[str]) -> str:
        is_comment = match[0].startswith("/")
        if not is_comment:
            return match[0]
        return "\n" * match[0].count("\n") or " "

    return _NOT_CODE.sub(blanked, source)


def _closers(text: str) -> dict[int, int]:
    """Map the index of each opening bracket to the index after its partner."""
    closers, opened = {}, []
    for match in _BRACKET.finditer(text):
        if match[0] in "({":
            opened.append(match.start())
        elif opened:
            closers[opened.pop()] = match.end()
    return closers | dict.fromkeys(opened, len(text))
