"""Says in a few words what a screen shows, or how it has changed."""

from collections import Counter

from langchain_uimcp.automation.apps.android_xml.screen import Screen, View
from langchain_uimcp.automation.apps.android_xml.words import label_from, listed, quoted

MAX_CHANGES, MAX_LOOK = 600, 2000
_RESERVE = 40  # for the headings, and the counts of what did not fit


def describe(screen: Screen) -> str:
    if not screen.is_ours:
        return f"Another app is in front: {quoted(screen.front)}."
    heading = _heading(screen)
    return f"{heading} Shows: {listed(_items(screen), MAX_LOOK - len(heading) - _RESERVE) or 'no text'}."


def changes(before: Screen | None, after: Screen) -> str:
    if not after.is_ours:
        return describe(after)
    if before is None or before.name != after.name:
        heading = _heading(after)
        return f"{heading} Shows: {listed(_items(after), MAX_CHANGES - len(heading) - _RESERVE) or 'no text'}."
    old, new = Counter(_items(before)), Counter(_items(after))
    gone = listed((old - new).elements(), MAX_CHANGES // 4)
    fresh = listed((new - old).elements(), MAX_CHANGES - len(gone) - _RESERVE)
    return " ".join(f"{word}: {items}." for word, items in (("New", fresh), ("Gone", gone)) if items) or "No change."


def _heading(screen: Screen) -> str:
    return f"Screen: {screen.name[:80] or 'unknown'}."


def _items(screen: Screen) -> list[str]:
    return [item for view in screen.views if (item := _item(view))]


def _item(view: View) -> str:
    name = quoted(view.description or label_from(view.id or view.widget))
    if view.kind == "input":
        item = f"{name}={'(hidden)' if view.secret else quoted(view.text)}"
    elif view.text or view.description or "checkable" in view.flags:
        item = quoted(view.text, 120) if view.text else name
    else:
        return ""
    if "checkable" in view.flags:
        item += " (checked)" if "checked" in view.flags else " (unchecked)"
    return f"{item} (disabled)" if view.takes_taps and "enabled" not in view.flags else item
