"""Parses JavaScript and TypeScript, and reads their literals."""

import html
import re
from functools import cache
from html.entities import html5

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

FUNCTIONS = frozenset(
    {"arrow_function", "function_expression", "function_declaration", "generator_function", "method_definition"}
)
JSX = frozenset({"jsx_element", "jsx_self_closing_element"})

_LONE_AMPERSAND = re.compile(rb"(?<!&)&(?!&)")
_ENTITY = re.compile(r"&(#\d{1,7}|#[xX][\da-fA-F]{1,6}|\w{1,32});")
_ESCAPE = re.compile(r"\\(?:u\{([\da-fA-F]{1,5})\}|u([\da-fA-F]{4})|x([\da-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


@cache
def _language(with_jsx: bool) -> Language:
    return Language(tree_sitter_typescript.language_tsx() if with_jsx else tree_sitter_typescript.language_typescript())


def parse(source: bytes, *, with_jsx: bool) -> Node:
    """The grammar rejects a bare `&` in JSX, so it is given `|`. Take all text from `source`, not from the nodes."""
    parser = Parser(_language(with_jsx))
    root = parser.parse(_LONE_AMPERSAND.sub(b"|", source)).root_node
    if root.has_error and b"&&" in source:
        retried = parser.parse(source.replace(b"&", b"|")).root_node
        return root if retried.has_error else retried
    return root


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def first(node: Node | None) -> Node | None:
    return next(iter(parts(node)), None)


def unescape(text: str) -> str:
    """The value of what stands between a string's quotes."""

    def character(match: re.Match[str]) -> str:
        code = match[1] or match[2] or match[3]
        return chr(int(code, 16)) if code else _ESCAPED.get(match[4], match[4])

    if "\\" not in text:
        return text
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_entities(text: str) -> str:
    """Unlike HTML, JSX needs the semicolon: `?a=1&copy=2` stays as it is."""
    return _ENTITY.sub(lambda m: html.unescape(m[0]) if m[1][0] == "#" else html5.get(f"{m[1]};", m[0]), text)


def jsx_text(text: str) -> str:
    """JSX drops the white space around a line break, and joins the lines that are left."""
    lines = text.split("\n")
    if len(lines) > 1:
        lines = [lines[0].rstrip(" \t"), *(line.strip(" \t") for line in lines[1:-1]), lines[-1].lstrip(" \t")]
    return without_entities(" ".join(filter(None, lines)))
