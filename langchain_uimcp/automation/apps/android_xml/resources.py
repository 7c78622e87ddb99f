"""Reads an app's XML files, and resolves its strings, arrays and styles in the default language."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from langchain_uimcp.automation.apps.android_xml.view_names import label_from, one_line
from langchain_uimcp.automation.apps.android_xml.xml_nodes import MarkupError, Node, parse
from langchain_uimcp.automation.apps.source_tree import SourceTree

_MAX_HOPS, _MAX_TEXT, _MAX_CHOICES = 20, 500, 300
_ESCAPE = re.compile(r'\\u([0-9a-fA-F]{4})|\\(.)|"', re.DOTALL)


@dataclass(frozen=True)
class Document:
    path: str
    root: Node


def folder_kind(path: Path) -> str:
    """Return the kind of a resource's folder: `layout` for a file in `layout-land`."""
    return path.absolute().parent.name.lower().partition("-")[0]


def app_files(tree: SourceTree, *suffixes: str) -> Iterator[Path]:
    """Return an app's files without its tests: the main source set, and the folders with no qualifier, first."""
    ranked = []
    for path in tree.files(*suffixes):
        sets = {name for folder, name in pairwise(tree.name(path).split("/")[:-1]) if folder == "src"}
        if not sets & {"test", "androidTest"}:
            ranked.append((bool(sets) and "main" not in sets, "-" in path.parent.name, path))
    return (path for *_, path in sorted(ranked))


def id_of(reference: str) -> str:
    """Return `save` for `@+id/save`, and `android:list` for one of the platform's ids."""
    kind, _, name = reference.strip().partition("/")
    if kind.lstrip("@+*") == "android:id":
        name = f"android:{name}"
    return one_line(name)


def unescaped(text: str) -> str:
    def plain(match: re.Match[str]) -> str:
        if match[1]:
            return chr(int(match[1], 16))
        if match[2] in ("n", "t"):
            return " "
        return match[2] or ""

    units = _ESCAPE.sub(plain, text.strip()[:_MAX_TEXT])
    return one_line(units.encode("utf-16", "surrogatepass").decode("utf-16", "ignore"))


class Resources:
    """An app's manifests, layouts, menus and preference screens, with the values that they refer to."""

    def __init__(self, tree: SourceTree) -> None:
        self.manifests: list[Document] = []
        self.documents: dict[str, list[Document]] = defaultdict(list)
        """The variants of `layout/name`, `menu/name` and `navigation/name`, and `xml/name` for preferences."""
        self._texts: dict[str, str] = {}
        self._arrays: dict[str, list[str]] = {}
        self._styles: dict[str, tuple[str, dict[str, str]]] = {}
        for path in app_files(tree, ".xml"):
            kind = folder_kind(path)
            if path.name.lower() in ("androidmanifest.xml", "plugin.xml"):
                self.manifests += _read(tree, path)
            elif kind in ("layout", "menu", "navigation"):
                for document in _read(tree, path):
                    self.documents[f"{kind}/{path.stem.lower()}"].append(document)
            elif kind == "xml" and b"PreferenceScreen" in (tree.read_bytes(path) or b""):
                self.documents[f"xml/{path.stem.lower()}"] += _read(tree, path)
            elif path.parent.name.lower() == "values":
                for document in _read(tree, path):
                    self._add_values(document.root)

    def attribute(self, node: Node, name: str) -> str:
        """Return a node's own attribute, or else its style's."""
        if name in node.attributes:
            return node.attributes[name]
        style = node.get("style")
        for _ in range(_MAX_HOPS):
            if (found := self._styles.get(style.removeprefix("@style/"))) is None:
                break
            style, items = found
            if name in items:
                return items[name]
        return ""

    def text(self, node: Node, name: str) -> str:
        return self.resolved(self.attribute(node, name))

    def choices(self, node: Node) -> list[str]:
        """Return a list's options, or none unless all are known, since any other option would be refused."""
        items = self._arrays.get(self.attribute(node, "entries").removeprefix("@array/"), [])
        if len(items) > _MAX_CHOICES:
            return []
        texts = [self.resolved(item) for item in items]
        return texts if all(texts) else []

    def resolved(self, value: str) -> str:
        """Return the text of a literal or of a reference such as `@string/save`, or nothing if it is unknown."""
        for _ in range(_MAX_HOPS):
            value = value.strip()
            if value.startswith("@android:string/"):
                return label_from(value.partition("/")[2])
            if not value.startswith(("@", "?")):
                return unescaped(value)
            value = self._texts.get(value.removeprefix("@string/"), "")
        return ""

    def _add_values(self, root: Node) -> None:
        for node in root.children:
            name = node.get("name")
            if node.tag == "string" or (node.tag == "item" and node.get("type") == "string"):
                self._texts.setdefault(name, node.text.strip()[:_MAX_TEXT])
            elif node.tag in ("string-array", "array"):
                self._arrays.setdefault(name, [item.text for item in node.children])
            elif node.tag == "style":
                items = {item.get("name").rpartition(":")[2]: item.text.strip() for item in node.children}
                self._styles.setdefault(name, (node.attributes.get("parent", name.rpartition(".")[0]), items))


def _read(tree: SourceTree, path: Path) -> list[Document]:
    if (data := tree.read_bytes(path)) is None:
        return []
    try:
        return [Document(tree.name(path), parse(data.lstrip()))]
    except MarkupError as error:
        tree.report(path, str(error))
        return []
