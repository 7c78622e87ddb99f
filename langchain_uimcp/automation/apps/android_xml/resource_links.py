"""Ties layouts and menus to activities, lists and click handlers, by what names what."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from langchain_uimcp.automation.apps.android_xml.click_handlers import ROOT, Click, Handlers
from langchain_uimcp.automation.apps.android_xml.java_kotlin import Class, Code
from langchain_uimcp.automation.apps.android_xml.resources import Resources, id_of
from langchain_uimcp.automation.apps.android_xml.view_names import key, short
from langchain_uimcp.automation.apps.android_xml.xml_nodes import Node
from langchain_uimcp.search.words import spaced

_REFERENCES = ("@layout/", "@menu/", "@navigation/")
_LIST_CLASS = re.compile(r"(?<!Pager)Adapter$|Holder$")
_SCREEN_PART = re.compile(r"(?:Adapter|Fragment|FragmentCompat|Dialog|Activity)$")
_ROW_WORDS = frozenset({"item", "listitem", "row", "cell"})
_FILLER_WORDS = frozenset({"activity", "content", "layout", "menu", "screen"})
_MAX_BASES = 20


class ResourceLinks:
    """Which activities show each resource, whether it is a list's row, and which of its views handle clicks.
    Every method takes a resource as `layout/name`, `menu/name` or `xml/name`.
    """

    def __init__(self, resources: Resources, files: Iterable[Code], activities: Collection[str]) -> None:
        self._activities = activities
        self._links: dict[str, set[str]] = defaultdict(set)
        self._nested: dict[str, set[str]] = defaultdict(set)
        """The links from one resource to another."""
        self._holders: dict[str, set[str]] = defaultdict(set)
        self._bases: dict[str, str] = {}
        self._rows: set[str] = set()
        self._clicks: dict[tuple[str, str], set[Click]] = defaultdict(set)
        self._methods: dict[str, dict[str, str]] = defaultdict(dict)
        for name, variants in resources.documents.items():
            if _ROW_WORDS & set(spaced(name).split()) and name.startswith("layout/"):
                self._rows.add(key(name))
            for node in (node for variant in variants for node in variant.root.walk()):
                self._add_node(key(name), node)
        self._names = set(map(key, resources.documents))
        for code in files:
            self._add_code(code)
        self._rows = _reachable(self._rows, self._nested)
        self._screens = self._find_screens(resources.documents)

    def screens(self, resource: str) -> tuple[str, ...]:
        return tuple(sorted(self._screens[key(resource)]))

    def is_row(self, resource: str) -> bool:
        return resource.startswith("layout/") and key(resource) in self._rows

    def clicks(self, resource: str, view: str) -> set[Click]:
        return self._clicks.get((key(resource), key(view)), set())

    def method_targets(self, resource: str, method: str) -> set[str]:
        """Return where the method that `android:onClick` names leads, in the activities that show the resource."""
        return {self._methods[screen].get(method, "") for screen in self.screens(resource)}

    def lineage(self, class_name: str) -> list[str]:
        names = [short(class_name)]
        while len(names) < _MAX_BASES and (base := self._bases.get(names[-1])):
            names.append(base)
        return names

    def _add_node(self, resource: str, node: Node) -> None:
        self._holders[key(id_of(node.get("id")))].add(resource)
        for name, value in node.attributes.items():
            if value.startswith(_REFERENCES) and name != "tools:showIn":
                self._nested[resource].add(key(value[1:]))
                if name == "tools:listitem":
                    self._rows.add(key(value[1:]))
        for class_name in (node.tag, node.get("name"), node.get("class")):
            if "." in class_name:
                self._links[resource].add(f"class/{short(class_name)}")
        if context := node.get("tools:context"):
            self._links[f"class/{short(context)}"].add(resource)

    def _add_code(self, code: Code) -> None:
        handlers = Handlers(code, self._activities)
        named = set(code.imported_layouts)
        for each in code.classes:
            named |= self._add_class(each)
        if shown_by := {each.name for each in code.classes if each.name in self._activities}:
            targets = {name: handlers.target(span) for name, span in code.functions.items()}
            self._methods |= dict.fromkeys(shown_by, targets)
        nearby = _reachable(named, self._nested)
        for click in set(handlers.clicks()):
            if click.view == ROOT:
                holders = named & self._rows
            else:  # a base class or a view holder may handle a layout that another file inflates
                every = self._holders.get(click.view, set())
                holders = every & nearby
                if not holders and not click.is_guess:
                    holders = every
            for resource in holders:
                self._clicks[resource, click.view].add(click)

    def _add_class(self, found: Class) -> set[str]:
        resources = found.mentions & self._names
        if found.base:
            self._bases[found.name] = found.base
        if _LIST_CLASS.search(found.name) or _LIST_CLASS.search(found.base):
            self._rows |= resources
        if resources or any(map(_SCREEN_PART.search, (found.name, found.base))):
            self._links[f"class/{found.name}"] |= found.mentions
        return resources

    def _find_screens(self, resources: Iterable[str]) -> dict[str, set[str]]:
        # To name another activity is to start it, not to show its views.
        activities = {f"class/{name}" for name in self._activities}
        links = {name: (self._links[name] | self._nested[name]) - activities for name in {*self._links, *self._nested}}
        screens: dict[str, set[str]] = defaultdict(set)
        for activity in self._activities:
            for name in _reachable({f"class/{each}" for each in self.lineage(activity)}, links):
                screens[name].add(activity)
        by_stem = {_stem(activity): activity for activity in sorted(self._activities)}
        for resource in [each for each in resources if not screens[key(each)]]:
            if namesake := by_stem.get(_stem(resource.partition("/")[2])):
                for name in _reachable({key(resource)}, links):
                    screens[name].add(namesake)
        return screens


def _stem(name: str) -> str:
    """Return the same word for `MainActivity`, `activity_main` and `main_menu`."""
    return "".join(word for word in spaced(name).split() if word not in _FILLER_WORDS) or name


def _reachable(starts: set[str], links: Mapping[str, set[str]]) -> set[str]:
    reached, pending = set(starts), list(starts)
    while pending:
        fresh = links.get(pending.pop(), set()) - reached
        reached |= fresh
        pending += fresh
    return reached
