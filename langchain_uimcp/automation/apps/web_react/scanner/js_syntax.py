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
    if with_jsx:
        return Language(tree_sitter_typescript.language_tsx())
    return Language(tree_sitter_typescript.language_typescript())


def parse(source: bytes, *, with_jsx: bool) -> Node:
    """Parse a file. Take all text from `source`, not from the nodes: the grammar rejects a bare `&`, so it gets `|`."""
    parser = Parser(_language(with_jsx))
    root = parser.parse(_LONE_AMPERSAND.sub(b"|", source)).root_node
    if root.has_error and b"&&" in source:
        retried = parser.parse(source.replace(b"&", b"|")).root_node
        if not retried.has_error:
            return retried
    return root


def parts(node: Node | None) -> list[Node]:
    if node is None:
        return []
    return [child for child in node.named_children if child.type != "comment"]


def first(node: Node | None) -> Node | None:
    return next(iter(parts(node)), None)


def unescape(text: str) -> str:
    """Return the value of what stands between a string's quotes."""

    def character(match: re.Match[str]) -> str:
        if code := match[1] or match[2] or match[3]:
            return chr(int(code, 16))
        return _ESCAPED.get(match[4], match[4])

    if "\\" not in text:
        return text
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_entities(text: str) -> str:
    """Replace entities as JSX does. Unlike HTML, it needs the semicolon: `?a=1&copy=2` stays as it is."""

    def character(match: re.Match[str]) -> str:
        if match[1].startswith("#"):
            return html.unescape(match[0])
        return html5.get(f"{match[1]};", match[0])

    return _ENTITY.sub(character, text)


def jsx_text(text: str) -> str:
    """Return text as JSX renders it: without the white space around line breaks, and with its lines joined."""
    lines = text.split("\n")
    if len(lines) > 1:
        lines = [lines[0].rstrip(" \t"), *(line.strip(" \t") for line in lines[1:-1]), lines[-1].lstrip(" \t")]
    return without_entities(" ".join(filter(None, lines)))
