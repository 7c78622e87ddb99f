"""Matches elements to the views on a screen, and makes elements of the controls that are left over."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from langchain_uimcp.automation.apps.android_xml.screen import Screen, View
from langchain_uimcp.automation.apps.android_xml.view_names import (
    MAX_LABEL,
    folded,
    label_from,
    listed,
    one_line,
    quoted,
)
from langchain_uimcp.automation.apps.controls import params_for
from langchain_uimcp.automation.apps.element_ids import slug, with_distinct_ids
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.errors import ActionError

_MAX_LIVE_CONTROLS = 100
_PLATFORM_IDS = {
    "preference": ("android:title",),
    "dialog": ("android:button1", "android:button2", "android:button3"),
}
"""The ids that Android gives to all views of a sort, so that the text must agree too."""


class _Fit(NamedTuple):
    """What of an element agrees with a view. Fits compare in this order of weight."""

    by_id: bool
    by_screen: bool
    by_text: bool


_NO_MATCH = _Fit(False, False, False)


class Finder:
    """Finds an app's elements among the views on a screen.
    A view belongs to the elements that fit it best, so a grant for one cannot be spent on its namesake.
    """

    def __init__(self, elements: Iterable[Element]) -> None:
        self._ids: set[str] = set()
        self._by_clue: dict[str, list[Element]] = defaultdict(list)
        for element in elements:
            self._ids.add(element.id)
            if element.source:
                for clue in {element.locator.get("id", ""), *_texts(element)} - {""}:
                    self._by_clue[clue].append(element)

    def views(self, element: Element, screen: Screen) -> list[View]:
        """Return the views with the element's id, or else with its text, one for each control."""
        fits = {view: fit for view in screen.views if (fit := _fit(element, view, screen)) != _NO_MATCH}
        own = [view for view, fit in fits.items() if fit >= self._owners(view, screen)[0]]
        if by_id := [view for view in own if fits[view].by_id]:
            return by_id
        return list({view.target: view for view in reversed(own)}.values())[::-1]

    def survey(self, screen: Screen) -> tuple[list[str], list[Element]]:
        """Return the ids of the elements in view, and the controls that none of them covers."""
        owners = {view: self._owners(view, screen)[1] for view in screen.views}
        covered = {view.target for view, elements in owners.items() if elements}
        rows = [view.row for view, elements in owners.items() if any("preference" in e.locator for e in elements)]
        covered |= {view for row in rows for view in row.walk()}
        live = self._live([view for view in screen.views if view.takes_taps and view not in covered])
        return list(dict.fromkeys(each.id for elements in (*owners.values(), live) for each in elements)), live

    def elements_at(self, view: View, screen: Screen) -> list[Element]:
        """Return the elements that a tap on this view is a tap on. If there is none, return its live control."""
        in_row = (element for each in view.row.walk() for element in self._owners(each, screen)[1])
        if preferences := [element for element in in_row if "preference" in element.locator]:
            return preferences  # a switch or a slider in its row may take the tap itself
        target = view.target or view
        parts = [each for each in target.walk() if each is target or each.target is target]
        if owners := {element.id: element for each in parts for element in self._owners(each, screen)[1]}:
            return list(owners.values())
        live = self.survey(screen)[1]
        if covering := [each for each in live if any(part in parts for part in self.views(each, screen))]:
            return covering
        return self._live([target]) if target.takes_taps else []

    def _owners(self, view: View, screen: Screen) -> tuple[_Fit, list[Element]]:
        """Return how well the best of the app's elements fit a view, and those elements."""
        rivals = [element for clue in (view.id, *sorted(view.names)) for element in self._by_clue.get(clue, ())]
        fits = [_fit(element, view, screen) for element in rivals]
        best = max(fits, default=_NO_MATCH)
        if best == _NO_MATCH:
            return best, []
        return best, [element for element, fit in zip(rivals, fits, strict=True) if fit == best]

    def _live(self, views: Sequence[View]) -> list[Element]:
        namesakes = Counter(view.id for view in views)
        found: dict[tuple[str, str, str], Element] = {}
        for view in views:
            is_one_of_rows = view.id and namesakes[view.id] > 1
            text = "" if is_one_of_rows else _caption(view)
            label = text[:MAX_LABEL] or label_from(view.id or view.widget)
            locator = {"id": view.id, "texts": [text] if text else [], "widget": view.widget}
            params = params_for(view.kind, secret=view.secret)
            identity = view.kind, view.id, text or view.widget
            found[identity] = Element(
                slug(label), label, view.kind, params, repeated=identity in found, locator=locator
            )
        kept = list(found.values())[:_MAX_LIVE_CONTROLS]
        live = []
        for element in with_distinct_ids((each, (each.kind, each.locator["id"])) for each in kept):
            if element.id in self._ids:  # it must not pass for a scanned element
                element = replace(element, id=f"{element.id}.live")
            live.append(element)
        return live


def pick(element: Element, views: Sequence[View], row: object) -> View:
    """Return the one view that `row` means among those that match an element, or raise `ActionError`."""
    rows = _rows(views)
    if row is None:
        chosen, problem = list(views), f"{len(views)} views match {element.id}."
    elif isinstance(row, int):
        numbered = dict(enumerate(views, 1)) | dict(enumerate(views, -len(views)))
        chosen = [numbered[row]] if row in numbered else []
        problem = f"{element.id} has no row {row}."
    else:
        wanted = folded(str(row))
        names = {view: {name for each in rows[view].walk() for name in each.names} for view in views}
        chosen = [view for view in views if wanted in names[view]]
        problem = f"{len(chosen)} rows of {element.id} have the text {quoted(str(row))}."
    if len(chosen) == 1:
        return chosen[0]
    in_view = listed(
        (f"{index} {quoted(' '.join(rows[view].texts()), 50)}" for index, view in enumerate(views, 1)), 400
    )
    raise ActionError(f"{problem} Give row as a number or as a whole text of the row. In view: {in_view}.")


def _rows(views: Sequence[View]) -> dict[View, View]:
    """Map each view to its list item, or else to its largest ancestor that holds none of the other views."""
    counts = Counter(each for view in views for each in view.lineage())
    rows = {}
    for view in views:
        alone = [each for each in view.lineage() if counts[each] == 1] or [view]
        widest = alone[-1] if len(views) > 1 else view.parent or view
        rows[view] = next((each for each in alone if each.parent and each.parent.is_list), widest)
    return rows


def _fit(element: Element, view: View, screen: Screen) -> _Fit:
    """Return how well an element fits a view."""
    by_screen = screen.may_show(element)
    by_text = bool(view.names & _texts(element))
    for sort, ids in _PLATFORM_IDS.items():
        if sort in element.locator:
            return _Fit(True, by_screen, True) if by_text and view.id in ids else _NO_MATCH
    if view.id and view.id == element.locator.get("id"):
        return _Fit(True, by_screen, by_text)
    if not view.target or (element.kind == "input") != (view.kind == "input"):
        return _NO_MATCH
    has_only_widget = element.locator.get("widget") == view.widget and not (
        element.locator["id"] or element.locator["texts"]
    )
    if has_only_widget:
        by_text = view.takes_taps and not view.id and not _caption(view)
    if not by_text:
        return _NO_MATCH
    if element.source and not element.repeated and _is_content(element, view):
        return _NO_MATCH
    return _Fit(False, by_screen, True)


def _is_content(element: Element, view: View) -> bool:
    """Return whether a view is a list's content: a row may say "Delete" and be no such button.
    An open menu is a list too, of views called `title`.
    """
    in_menu = element.kind == "menu_item" and view.id in ("title", "android:title")
    return not in_menu and view.in_list


def _texts(element: Element) -> set[str]:
    return set(map(folded, element.locator.get("texts", ())))


def _caption(view: View) -> str:
    """Return a view's caption. A field's value is never used, since it changes."""
    if view.kind in ("input", "select"):
        return one_line(view.description)
    inside = (each for each in view.walk() if each.target is view)
    return next((text for each in inside if (text := one_line(each.text or each.description))), "")
