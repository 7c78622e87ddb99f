"""Turns the views of a layout and the items of a menu into elements."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from langchain_uimcp.automation.apps.android_xml.click_handlers import ROOT
from langchain_uimcp.automation.apps.android_xml.resource_links import ResourceLinks
from langchain_uimcp.automation.apps.android_xml.resources import Document, Resources, id_of
from langchain_uimcp.automation.apps.android_xml.view_names import MAX_LABEL, label_from, widget_kind
from langchain_uimcp.automation.apps.android_xml.xml_nodes import Node
from langchain_uimcp.automation.apps.controls import params_for
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.model import Element

_MAX_INNER_VIEWS = 50


class Controls:
    """Makes the elements of an app's layouts and menus.
    A locator has the view's `id`, the `texts` that it may show, and the titles of the submenus it is `under`.
    """

    def __init__(self, resources: Resources, links: ResourceLinks) -> None:
        self._resources, self._links = resources, links
        self._included_twice: set[str] = set()
        for document in (each for variants in resources.documents.values() for each in variants):
            counts = Counter(node.get("layout")[1:] for node in document.root.walk() if node.tag == "include")
            self._included_twice |= {name for name, count in counts.items() if count > 1}

    def of(self, resource: str) -> list[Element]:
        """Return the controls of a layout or a menu. A view that several variants have is as the first describes it."""
        read = self._menu_items if resource.startswith("menu/") else self._views
        merged: dict[str, Element] = {}
        for document in self._resources.documents[resource]:
            for element in read(resource, document):
                first = merged.setdefault(element.locator["id"] or f"{element.kind} {element.label}", element)
                first.locator["texts"] = list(dict.fromkeys(first.locator["texts"] + element.locator["texts"]))
        return [replace(element, screens=self._links.screens(resource)) for element in merged.values()]

    def _menu_items(self, resource: str, document: Document) -> Iterator[Element]:
        for node in document.root.walk():
            view, texts = id_of(node.get("id")), self._texts(node, "title", "titleCondensed", "contentDescription")
            if node.tag == "item" and (view or texts):
                under = [title for each in node.ancestors() for title in self._texts(each, "title")]
                yield Element(
                    slug(view or texts[0]),
                    texts[0][:MAX_LABEL] if texts else label_from(view),
                    "menu_item",
                    source=f"{document.path}:{node.line}",
                    leads_to=self._leads_to(resource, node, [view]),
                    locator={"id": view, "texts": texts, "under": under[::-1]},
                )

    def _views(self, resource: str, document: Document) -> Iterator[Element]:
        captions = {id_of(node.get("labelFor")): node for node in document.root.walk() if node.get("labelFor")}
        name = resource.partition("/")[2]
        for node in map(self._included, document.root.walk()):
            view = id_of(node.get("id"))
            is_root = node.parent is None or node.parent.tag == "layout"
            names = [view, ROOT] if is_root else [view]
            if not (kind := self._kind(resource, node, names)):
                continue
            texts = self._own_texts(node, kind)
            locator_id = view
            if kind == "button" and not texts:
                texts, inner_id = self._inside(resource, node)
                locator_id = view or inner_id
            if not locator_id and not texts:
                continue
            if texts:
                label = texts[0][:MAX_LABEL]
            elif view in captions and (caption := self._resources.text(captions[view], "text")):
                label = caption[:MAX_LABEL]
            elif is_root:
                label = label_from(view or name)
            else:
                label = label_from(locator_id)
            yield Element(
                slug(view.removeprefix("android:") or label),
                label,
                kind,
                params_for(kind, choices=self._resources.choices(node), secret=self._is_secret(node)),
                source=f"{document.path}:{node.line}",
                repeated=self._links.is_row(resource) or resource in self._included_twice,
                leads_to=self._leads_to(resource, node, names),
                locator={"id": locator_id, "texts": texts},
            )

    def _included(self, node: Node) -> Node:
        """Return an `<include>` that has an id as the root of its layout, which gets that id."""
        variants = self._resources.documents.get(node.get("layout")[1:])
        if node.tag != "include" or not node.get("id") or not variants or variants[0].root.tag == "merge":
            return node
        root = variants[0].root
        return replace(root, attributes=root.attributes | node.attributes, line=node.line, parent=node.parent)

    def _kind(self, resource: str, node: Node, names: list[str]) -> str:
        class_name = node.get("class") if node.tag == "view" else node.tag
        if kind := widget_kind(self._links.lineage(class_name)):
            is_chip_toggle = kind == "button" and self._resources.attribute(node, "checkable") == "true"
            return "checkbox" if is_chip_toggle else kind
        declared = self._resources.attribute(node, "clickable") == "true" or self._resources.attribute(node, "onClick")
        in_code = any(click.makes_clickable for name in names for click in self._links.clicks(resource, name))
        return "button" if declared or in_code else ""

    def _own_texts(self, node: Node, kind: str) -> list[str]:
        if kind != "input":
            return self._texts(node, "text", "contentDescription", "prompt", "hint", "tooltipText")
        wrappers = [text for wrapper in _wrappers(node) for text in self._texts(wrapper, "hint")]
        return [*self._texts(node, "hint"), *wrappers, *self._texts(node, "contentDescription")]

    def _inside(self, resource: str, container: Node) -> tuple[list[str], str]:
        """Return the first text and id in a clickable container, of the views that pass a tap on to it."""
        inner = islice(container.walk(), 1, _MAX_INNER_VIEWS)
        plain = [node for node in inner if not self._kind(resource, node, [id_of(node.get("id"))])]
        plain.sort(key=lambda node: not node.tag.endswith("TextView"))
        texts = [text for node in plain for text in self._texts(node, "text", "contentDescription")]
        return texts[:1], next((id_of(node.get("id")) for node in plain if node.get("id") and not node.children), "")

    def _is_secret(self, node: Node) -> bool:
        return (
            "password" in self._resources.attribute(node, "inputType").lower()
            or self._resources.attribute(node, "password") == "true"
            or any(wrapper.get("endIconMode") == "password_toggle" for wrapper in _wrappers(node))
        )

    def _leads_to(self, resource: str, node: Node, names: list[str]) -> str:
        targets = {click.leads_to for name in names for click in self._links.clicks(resource, name)} - {""}
        if not targets and (method := node.get("onClick")):
            targets = self._links.method_targets(resource, method)
        return targets.pop() if len(targets) == 1 else ""

    def _texts(self, node: Node, *attributes: str) -> list[str]:
        return [text for name in attributes if (text := self._resources.text(node, name))]


def _wrappers(node: Node) -> list[Node]:
    return [each for each in islice(node.ancestors(), 2) if each.tag.endswith("TextInputLayout")]
