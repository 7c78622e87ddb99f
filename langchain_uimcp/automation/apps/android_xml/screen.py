"""What a device shows, read from a uiautomator dump, and how it has changed.

The text of password fields goes no further than this module.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from langchain_uimcp.automation.apps.android_xml.view_names import (
    folded,
    label_from,
    listed,
    one_line,
    quoted,
    short,
    widget_kind,
)
from langchain_uimcp.automation.apps.android_xml.xml_nodes import Node
from langchain_uimcp.automation.apps.model import Element

Box = tuple[int, int, int, int]
SecretTest = Callable[[str, str], bool]
"""A function that tells from a field's id and text whether it holds a password."""

_BOUNDS = re.compile(r"\[(-?\d{1,6}),(-?\d{1,6})\]\[(-?\d{1,6}),(-?\d{1,6})\]")
_ADAPTER_VIEWS = ("ListView", "GridView")
MAX_CHANGES, MAX_LOOK = 600, 2000
_RESERVE = 40  # for the headings, and the counts of what did not fit


class View:
    """One view in a uiautomator dump."""

    def __init__(self, node: Node, parent: "View | None", is_secret: SecretTest) -> None:
        self.parent = parent
        owner, _, name = node.get("resource-id").rpartition(":id/")
        self.id = f"android:{name}" if owner == "android" else name
        self.widget = short(node.get("class"))
        self.flags = {name for name, value in node.attributes.items() if value == "true" and name != "text"}
        self.kind = widget_kind([self.widget]) or "button"
        if self.kind == "button" and "checkable" in self.flags:
            self.kind = "checkbox"
        text = node.get("text")
        self.length = len(text)
        self.secret = "password" in self.flags or (self.kind == "input" and is_secret(self.id, text))
        self.text = "" if self.secret else text
        self.description = node.get("content-desc") or node.get("hint")
        self.box: Box = (0, 0, 0, 0)
        if bounds := _BOUNDS.fullmatch(node.get("bounds")):
            self.box = int(bounds[1]), int(bounds[2]), int(bounds[3]), int(bounds[4])
        self.children = [View(child, self, is_secret) for child in node.children]
        if self.kind == "input" and not self.description:  # Compose puts a field's label inside it
            self.description = next((text for child in self.children for text in child.texts()), "")

    @property
    def area(self) -> int:
        left, top, right, bottom = self.box
        return max(0, right - left) * max(0, bottom - top)

    @property
    def centre(self) -> tuple[int, int]:
        left, top, right, bottom = self.box
        return (left + right) // 2, (top + bottom) // 2

    @property
    def is_list(self) -> bool:
        return self.widget.endswith((*_ADAPTER_VIEWS, "RecyclerView"))

    @property
    def in_list(self) -> bool:
        return any(view.is_list for view in self.lineage())

    @property
    def takes_taps(self) -> bool:
        """Whether a tap stops at this view. A `ListView` is marked as clickable in place of its rows."""
        is_row = self.parent is not None and self.parent.widget.endswith(_ADAPTER_VIEWS)
        return is_row or self.kind in ("input", "slider") or ("clickable" in self.flags and not self.is_list)

    @cached_property
    def target(self) -> "View | None":
        """The view that gets a tap on this one."""
        return next((view for view in self.lineage() if view.takes_taps), None)

    @property
    def row(self) -> "View":
        """The item of a list that holds this view, or else the view itself."""
        return next((view for view in self.lineage() if view.parent and view.parent.is_list), self)

    @property
    def text_beside(self) -> str:
        """The plain text on this view's line, or the only one in its group. Compose labels a switch that way."""
        if self.parent is None:
            return ""
        plain = [each for each in self.parent.children if each.text and not each.target]
        found = [each for each in plain if self.box[1] <= each.centre[1] < self.box[3]]
        if not found and len(self.parent.children) == 2:
            found = plain
        return one_line(found[0].text) if len(found) == 1 else ""

    @cached_property
    def names(self) -> set[str]:
        return {folded(self.text), folded(self.description)} - {""}

    def texts(self) -> list[str]:
        return [text for view in self.walk() if (text := one_line(view.text or view.description))]

    def holds(self, x: float, y: float) -> bool:
        left, top, right, bottom = self.box
        return left <= x < right and top <= y < bottom

    def lineage(self) -> Iterator["View"]:
        view: View | None = self
        while view:
            yield view
            view = view.parent

    def walk(self) -> Iterator["View"]:
        pending = [self]
        while pending:
            yield (view := pending.pop())
            pending += reversed(view.children)


class Screen:
    """The app's visible views. There are none while another app is in front: that is not this app's to read."""

    def __init__(self, dump: Node, activity: str, package: str, is_secret: SecretTest) -> None:
        self.front = next((window.get("package") for window in dump.children), "")
        self.is_ours = self.front == package
        self.name = short(activity) if self.is_ours else ""
        windows = [
            View(each, None, is_secret) for each in dump.children if self.is_ours and each.get("package") == package
        ]
        self.views = [view for window in windows for view in window.walk() if view.area]
        for view in self.views:
            if view.kind in ("checkbox", "radio", "slider") and not (view.id or view.texts()):
                view.description = view.text_beside

    @property
    def focused_input(self) -> View | None:
        return next((view for view in self.views if view.kind == "input" and "focused" in view.flags), None)

    @property
    def scroller(self) -> View | None:
        return max(
            (view for view in self.views if "scrollable" in view.flags), key=lambda view: view.area, default=None
        )

    @property
    def outline(self) -> set[tuple[str, str]]:
        """A fingerprint of the screen, which changes when a popup opens but not when a clock ticks."""
        return {(view.widget, view.id) for view in self.views}

    def may_show(self, element: Element) -> bool:
        """Return whether this is one of an element's activities, or those are unknown."""
        return not element.screens or self.name in element.screens

    def showing(self, text: str) -> list[View]:
        wanted = folded(text)
        return [view for view in self.views if wanted in view.names and view.target and view.kind != "input"]

    def texts(self) -> list[str]:
        return [text for view in self.views if (text := view.text or view.description)]


def describe_screen(screen: Screen, limit: int = MAX_LOOK) -> str:
    """Say what a screen shows, in about `limit` characters."""
    if not screen.is_ours:
        return f"Another app is in front: {quoted(screen.front)}."
    heading = f"Screen: {screen.name[:80] or 'unknown'}."
    return f"{heading} Shows: {listed(_items(screen), limit - len(heading) - _RESERVE) or 'no text'}."


def describe_changes(before: Screen | None, after: Screen) -> str:
    """Say what is new and what is gone or, on another screen, what that shows."""
    if before is None or not after.is_ours or before.name != after.name:
        return describe_screen(after, MAX_CHANGES)
    old, new = Counter(_items(before)), Counter(_items(after))
    gone = listed((old - new).elements(), MAX_CHANGES // 4)
    fresh = listed((new - old).elements(), MAX_CHANGES - len(gone) - _RESERVE)
    return " ".join(f"{word}: {items}." for word, items in (("New", fresh), ("Gone", gone)) if items) or "No change."


def _items(screen: Screen) -> list[str]:
    return [item for view in screen.views if (item := _item(view))]


def _item(view: View) -> str:
    name = quoted(view.description or label_from(view.id or view.widget))
    if view.kind == "input" and view.secret:
        item = f"{name}=(hidden)"
    elif view.kind == "input":
        item = f"{name}={quoted(view.text)}"
    elif view.text:
        item = quoted(view.text, 120)
    elif view.description or "checkable" in view.flags:
        item = name
    else:
        return ""
    if "checkable" in view.flags:
        item += " (checked)" if "checked" in view.flags else " (unchecked)"
    if view.takes_taps and "enabled" not in view.flags:
        item += " (disabled)"
    return item
