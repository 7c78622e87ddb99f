"""Operates an Android app: taps, types in or chooses from a control, and sends keys and pointer actions."""

import math
from collections.abc import Callable, Iterator

from langchain_uimcp.automation.apps.android_xml.device import MAX_TYPED, Device, check_typable
from langchain_uimcp.automation.apps.android_xml.screen import Screen, View
from langchain_uimcp.automation.apps.android_xml.view_finder import Finder, pick
from langchain_uimcp.automation.apps.android_xml.view_names import key, listed, quoted
from langchain_uimcp.automation.apps.controls import ROW
from langchain_uimcp.automation.apps.matching import require_live_name
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_MAX_SWIPES = 10
_ASSUMED_PASSWORD_LENGTH = 100  # some versions of Android dump a password field as empty
_LONG_PRESS_MS, _SWIPE_MS = 800, 500
_KEYS = {
    "Enter": "ENTER",
    "Tab": "TAB",
    "Space": "SPACE",
    "Escape": "ESCAPE",
    "Backspace": "DEL",
    "Delete": "FORWARD_DEL",
    "ArrowUp": "DPAD_UP",
    "ArrowDown": "DPAD_DOWN",
    "ArrowLeft": "DPAD_LEFT",
    "ArrowRight": "DPAD_RIGHT",
    "Home": "MOVE_HOME",
    "End": "MOVE_END",
    "PageUp": "PAGE_UP",
    "PageDown": "PAGE_DOWN",
    "Back": "BACK",
    "Menu": "MENU",
}
"""Only keys that go to the app: the power, call and launcher keys act on the whole device."""


class Actions:
    """Operates the controls of one app. `look` reads the screen, and raises if another app has come to the front."""

    def __init__(self, device: Device, finder: Finder, look: Callable[[], Screen]) -> None:
        self._device, self._finder, self._look = device, finder, look

    def click(self, element: Element, arguments: Json, screen: Screen) -> None:
        if element.kind == "menu_item" and not self._finder.views(element, screen):
            self._choose_from_menu(element, screen)
            return
        view = self._find(element, arguments, screen)
        if element.locator.get("texts"):  # a view keeps its id when code changes Start to Stop
            require_live_name(element, [name for each in view.walk() for name in (each.text, each.description)])
        box = next((each for each in _parts_of(element, view) if "checkable" in each.flags), view.target or view)
        is_checked = "checked" in box.flags
        if arguments.get("checked") != is_checked:
            self._tap(view)

    def fill(self, element: Element, arguments: Json, screen: Screen) -> View:
        check_typable(arguments["text"])
        view = self._find(element, arguments, screen)
        if "preference" not in element.locator:
            return self._replace_text(element, view, arguments, screen)
        self._tap(view)
        dialog = self._look()
        field = self._replace_text(element, _dialog_part(dialog, "android:edit", element), arguments, dialog)
        self._tap(_dialog_part(self._look(), "android:button1", element))  # the keyboard may have moved it
        return field

    def slide(self, element: Element, arguments: Json, screen: Screen) -> None:
        percent = arguments["percent"]
        if not 0 <= percent <= 100:
            raise ActionError("A slider takes a percent from 0 to 100.")
        view = self._find(element, arguments, screen)
        track = next((each for each in _parts_of(element, view) if each.kind == "slider"), view)
        if "enabled" not in track.flags:
            raise ActionError(f"{element.id} is disabled.")
        left, _, right, _ = track.box
        self._device.input("tap", left + round((right - left - 1) * percent / 100), track.centre[1])

    def _replace_text(self, element: Element, view: View, arguments: Json, screen: Screen) -> View:
        if view.length > MAX_TYPED:
            raise ActionError(f"{element.id} holds over {MAX_TYPED:,} characters, which is too many to clear.")
        field: View | None = view
        if "focused" not in view.flags or "enabled" not in view.flags:
            self._tap(view)
            field = self._look().focused_input
        if field is None or not _is_same_field(view, field, screen):
            raise ActionError(f"{element.id} did not take the cursor when tapped. Nothing was typed. Try _look.")
        # The tap may have left the cursor anywhere in the text.
        length = field.length
        if field.secret:
            length = max(length, _ASSUMED_PASSWORD_LENGTH)
        self._device.press(*["DEL"] * length, *["FORWARD_DEL"] * length)
        self._device.type(arguments["text"])
        if arguments.get("enter"):
            self._device.press("ENTER")
        return field

    def select(self, element: Element, arguments: Json, screen: Screen) -> None:
        self._tap(self._find(element, arguments, screen))
        self._choose(str(arguments["option"]), screen, f"The list of {element.id}")

    def _find(self, element: Element, arguments: Json, screen: Screen) -> View:
        shows_preferences = any(view.id == "android:title" for view in screen.views)
        if "preference" in element.locator and screen.may_show(element) and shows_preferences:
            *_, screen = self._scrolled(screen, lambda each: bool(self._finder.views(element, each)))
        if views := self._finder.views(element, screen):
            return pick(element, views, arguments.get(ROW))
        raise _not_in_view(element, screen)

    def _tap(self, view: View) -> None:
        if "enabled" not in (view.target or view).flags:
            raise ActionError(f"{quoted(next(iter(view.texts()), view.id))} is disabled.")
        self._device.input("tap", *_clear_spot(view))

    def _choose_from_menu(self, element: Element, screen: Screen) -> None:
        if not element.locator["texts"] or not screen.may_show(element):
            raise _not_in_view(element, screen)
        path = [*element.locator["under"], element.locator["texts"][0]]
        if len(path) > 1 and (submenu := _in_bar(screen, path[0])):
            self._tap(submenu)
            path.pop(0)
        elif overflow := _in_bar(screen, "More options"):
            self._tap(overflow)
        else:  # the button has another name in another language
            self._device.press("MENU")
        for title in path:
            self._choose(title, screen, "The menu")

    def _choose(self, text: str, closed: Screen, what: str) -> None:
        """Tap `text` in the popup that is opening. If it has no such text, close the popup and raise."""
        popup = self._look()
        if popup.outline == closed.outline:
            raise ActionError(f"{what} did not open. Try _look.")
        pages = self._scrolled(popup, lambda each: bool(each.showing(text)))
        seen = dict.fromkeys(each for page in pages for each in page.texts())
        if not (options := pages[-1].showing(text)):
            self._device.press("BACK")
            raise ActionError(f"{what} has no {quoted(text)}. It has: {listed(map(quoted, seen), 400)}.")
        self._tap(options[0])

    def _scrolled(self, screen: Screen, is_found: Callable[[Screen], bool]) -> list[Screen]:
        """Scroll down and then up until something is found. Return each screen on the way."""
        pages = [screen]
        for direction in (math.inf, -math.inf):
            for _ in range(_MAX_SWIPES):
                if is_found(pages[-1]) or not (scroller := pages[-1].scroller):
                    break
                _scroll(self._device, scroller, 0, direction)
                pages.append(self._look())
                if pages[-1].texts() == pages[-2].texts():
                    break
        return pages


def _dialog_part(dialog: Screen, view_id: str, element: Element) -> View:
    if view := next((each for each in dialog.views if each.id == view_id), None):
        return view
    raise ActionError(f"{element.id} did not show the usual dialog with a field and OK. Try _look.")


def _parts_of(element: Element, view: View) -> Iterator[View]:
    """Return the views that make up a control. A preference is found by its title, and is its whole row."""
    if "preference" in element.locator:
        return view.row.walk()
    return view.walk()


def _in_bar(screen: Screen, text: str) -> View | None:
    """Return the view with this text that is outside any list, since a list's rows may have menus of their own."""
    return next((view for view in screen.showing(text) if not view.in_list), None)


def _is_same_field(tapped: View, focused: View, before: Screen) -> bool:
    """Return whether a tap put the cursor in the tapped field.
    The keyboard may have moved the field, so it is enough that the cursor is not where it was.
    """
    if focused.id not in {each.id for each in tapped.walk()}:
        return False
    earlier = before.focused_input
    return earlier is None or earlier in tapped.walk() or (earlier.id, earlier.box) != (focused.id, focused.box)


def _clear_spot(view: View) -> tuple[int, int]:
    """Return where to tap a view: its centre, unless a control inside it would take the tap there."""
    inner = []
    if view.takes_taps:
        inner = [each for each in view.walk() if each is not view and each.takes_taps]
    left, top, right, bottom = view.box
    tenths = (5, 3, 7, 1, 9)
    spots = ((left + (right - left) * x // 10, top + (bottom - top) * y // 10) for y in tenths for x in tenths)
    return next((spot for spot in spots if not any(each.holds(*spot) for each in inner)), view.centre)


def _not_in_view(element: Element, screen: Screen) -> ActionError:
    if screen.may_show(element):
        fix = "Scroll to it with _mouse, or try _look."
    else:
        fix = f"It is on {listed(element.screens, 200)}."
    return ActionError(f"{element.id} is not in view on {screen.name or 'this screen'}. {fix}")


def press_key(device: Device, name: str) -> None:
    if len(name) == 1:
        check_typable(name)
        device.type(name)
    elif code := next((code for known, code in _KEYS.items() if key(known) == key(name)), None):
        device.press(code)
    else:
        raise ActionError(f"There is no key {quoted(name)}. Give one character, or one of: {', '.join(_KEYS)}.")


def use_pointer(device: Device, screen: Screen, action: str, x: float, y: float) -> None:
    window = screen.views[0]
    if action == "scroll":
        _scroll(device, screen.scroller or window, x, y)
    elif not window.holds(x, y):
        left, top, right, bottom = window.box
        raise ActionError(f"The point is outside the app's window, which is from {left},{top} to {right},{bottom}.")
    elif action == "click":
        device.input("tap", int(x), int(y))
    elif action == "double":
        device.input("tap", int(x), int(y), times=2)
    elif action == "right":
        device.input("swipe", int(x), int(y), int(x), int(y), _LONG_PRESS_MS)
    else:
        device.input("motionevent", action.upper(), int(x), int(y))


def _scroll(device: Device, view: View, right: float, down: float) -> None:
    """Swipe once, clear of the view's edges, where the system's own gestures start."""
    (x, y), (x1, y1, x2, y2) = view.centre, view.box
    half_x, half_y = (
        int(max(-0.3 * size, min(0.3 * size, by / 2))) for by, size in ((right, x2 - x1), (down, y2 - y1))
    )
    if max(abs(half_x), abs(half_y)) < 15:
        raise ActionError("Scroll by 30 pixels or more: Android takes a shorter swipe for a tap.")
    device.input("swipe", x + half_x, y + half_y, x - half_x, y - half_y, _SWIPE_MS)
