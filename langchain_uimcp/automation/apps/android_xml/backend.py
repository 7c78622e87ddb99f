"""Runs an Android app's elements on a device, one action at a time, and reports what came of each."""

import time
from collections import deque
from dataclasses import replace

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.android_xml.actions import Actions, press_key, use_pointer
from langchain_uimcp.automation.apps.android_xml.device import Device, check_typable
from langchain_uimcp.automation.apps.android_xml.manifest import CLASS_NAME
from langchain_uimcp.automation.apps.android_xml.screen import Screen, View, describe_changes, describe_screen
from langchain_uimcp.automation.apps.android_xml.view_finder import Finder, pick
from langchain_uimcp.automation.apps.android_xml.view_names import folded, key, listed, quoted, short
from langchain_uimcp.automation.apps.model import App, Element, Outcome, Reach, Use
from langchain_uimcp.automation.apps.word_boundaries import has_phrase
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

DEFAULT_WAIT, MAX_WAIT = 10, 60
_POLL_SECONDS = 0.2
_MAX_DATA_CHARS = 20_000
_MAX_TIMEOUT = 3600
_IDLE_KEYS = ("tab", "escape", "back", "menu", "pageup", "pagedown")


class AndroidBackend:
    """Runs one Android app's elements. All sessions share the one screen of the device."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._package: str = app.settings.get("package", "")
        if self._package and not CLASS_NAME.fullmatch(self._package):
            raise ConfigError(f"The setting 'package' must be a name like com.example.app, not {self._package!r}.")
        if not 0 < app.settings.get("port", 1) < 65536:
            raise ConfigError("The setting 'port' must be from 1 to 65535.")
        if not 0 < app.settings.get("timeout", 1) <= _MAX_TIMEOUT:
            raise ConfigError(f"The setting 'timeout' must be over 0 and at most {_MAX_TIMEOUT} seconds.")
        self._finder = Finder(app.elements)
        self._secret_fields = {each.locator.get("id") for each in app.elements if _takes_secret(each)} - {""}
        self._secrets: deque[str] = deque(maxlen=20)
        """The latest passwords typed. One that its field shows in the clear is not marked as a password in a dump."""

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        if not self._package:
            raise ActionError(
                f"The app {self._app.name} needs the package under which it is installed: "
                "register_app(..., package=...) or `uimcp apps add ... --set package=...`."
            )
        device = Device(self._app.settings)
        try:
            if element.id == controls.WAIT:
                return self._wait(device, arguments)
            with device.lock:
                return self._act(device, element, arguments)
        except ActionError as error:
            raise ActionError(str(error), started=device.touched) from None

    def reach(self, element: Element, arguments: Json, session: str) -> Reach:
        if element.id == controls.OPEN:
            activity = self._activity(arguments["route"])
            return Reach(around=tuple(Use(e) for e in self._app.elements if e.locator.get("activity") == activity))
        if element.verb in ("look", "nav") or not self._package:
            return Reach()
        device = Device(self._app.settings)
        with device.lock:
            return _reach_on_screen(self._finder, element, arguments, self._read_ours(device))

    def close(self) -> None:
        """Forget the typed passwords. No connection outlives its command."""
        self._secrets.clear()

    def _act(self, device: Device, element: Element, arguments: Json) -> Outcome:
        if element.id == controls.LOOK:
            screen = self._read(device)
            return self._outcome(describe_screen(screen), None, screen)
        if element.id == controls.OPEN or element.kind == "route":
            device.start(self._package, element.locator.get("activity") or self._activity(arguments["route"]))
            screen = self._read(device)
            return self._outcome(describe_changes(None, screen), None, screen)
        before = self._read_ours(device)
        secret = self._operate(device, element, arguments, before)
        if secret and arguments.get("text"):
            self._secrets.append(arguments["text"])
        after = self._read(device) if device.touched else before
        text = describe_changes(before, after)
        if element.kind == "slider":  # a dump seldom has a slider's value, so "No change" would mislead
            text = f"Tapped at about {arguments['percent']:g}% of its length. {text.removeprefix('No change.')}".strip()
        return replace(self._outcome(text, before, after), secret=secret)

    def _operate(self, device: Device, element: Element, arguments: Json, screen: Screen) -> bool:
        """Do what an element stands for. Return whether it typed into a password field."""
        actions = Actions(device, self._finder, lambda: self._read_ours(device))
        cursor = screen.focused_input
        if element.id == controls.BACK:
            device.press("BACK")
        elif element.id == controls.KEY:
            press_key(device, arguments["key"])
            return len(arguments["key"]) == 1 and cursor is not None and cursor.secret
        elif element.id == controls.MOUSE:
            use_pointer(device, screen, arguments["action"], arguments["x"], arguments["y"])
        elif element.id == controls.TYPE:
            check_typable(arguments["text"])
            if cursor is None:
                raise ActionError("No text field has the cursor. Fill a field, or tap one first.")
            device.type(arguments["text"])
            return cursor.secret
        elif element.kind == "input":
            return actions.fill(element, arguments, screen).secret or _takes_secret(element)
        elif element.kind == "slider":
            actions.slide(element, arguments, screen)
        elif element.kind == "select":
            actions.select(element, arguments, screen)
        else:
            actions.click(element, arguments, screen)
        return False

    def _wait(self, device: Device, arguments: Json) -> Outcome:
        text, gone = arguments["text"], bool(arguments.get("gone"))
        seconds = arguments.get("seconds")
        if seconds is None:
            seconds = DEFAULT_WAIT
        if not 0 <= seconds <= MAX_WAIT:
            raise ActionError(f"Wait for 0 to {MAX_WAIT} seconds.")
        success, failure = ("is gone", "did not go") if gone else ("is there", "did not show")
        deadline, first = time.monotonic() + seconds, None
        while True:
            with device.lock:  # others may act between two looks
                screen = self._read(device)
            first = first or screen
            is_there = any(has_phrase(name, folded(text)) for view in screen.views for name in view.names)
            if screen.is_ours and is_there != gone:
                return self._outcome(f"{quoted(text)} {success}.", first, screen)
            if time.monotonic() >= deadline:
                raise ActionError(f"{quoted(text)} {failure} in {seconds:g} s. {describe_changes(None, screen)}")
            time.sleep(_POLL_SECONDS)

    def _activity(self, route: str) -> str:
        """Resolve an activity that the scan found, or a full class name. Either is started in this app's package."""
        known: list[str] = [each.locator["activity"] for each in self._app.elements if each.kind == "route"]
        wanted = folded(route.strip("/."))
        named = [
            name for name in known if wanted in (folded(short(name)), folded(short(name)).removesuffix("activity"))
        ]
        if len(named) == 1:
            return named[0]
        if "." in route and CLASS_NAME.fullmatch(route):
            return route
        options = listed(named or map(short, known), 400) or "none"
        raise ActionError(f"{quoted(route)} does not name one activity of this app. The scan found: {options}.")

    def _read(self, device: Device) -> Screen:
        return Screen(device.hierarchy(), device.activity(), self._package, self._is_secret)

    def _read_ours(self, device: Device) -> Screen:
        screen = self._read(device)
        if not screen.is_ours:
            raise ActionError(
                f"{describe_screen(screen)} Open {self._package} with _open, or correct the setting package."
            )
        if not screen.views:
            raise ActionError("The app shows nothing yet. Try _wait.")
        return screen

    def _is_secret(self, view_id: str, text: str) -> bool:
        return view_id in self._secret_fields or any(text.startswith(secret) for secret in self._secrets)

    def _outcome(self, text: str, before: Screen | None, after: Screen) -> Outcome:
        in_view, live = self._finder.survey(after)
        earlier = set(self._finder.survey(before)[0]) if before else set()
        data = {"screen": after.name, "text": "\n".join(after.texts())[:_MAX_DATA_CHARS]}
        shown = tuple(each for each in in_view if each not in earlier)
        return Outcome(text, data, after.name, tuple(live), shown, in_view=frozenset(in_view))


def _takes_secret(element: Element) -> bool:
    return any(param.secret for param in element.params)


def _reach_on_screen(finder: Finder, element: Element, arguments: Json, screen: Screen) -> Reach:
    """Return the controls that a step would operate on this screen, so that their rules can be checked first."""
    unsure = Reach(is_unsure=True, on_screen=tuple(finder.survey(screen)[1]))

    def uses(view: View) -> tuple[Use, ...]:
        return tuple(map(Use, finder.elements_at(view, screen)))

    if not element.id.startswith("_"):
        own: tuple[Use, ...] = ()
        if found := finder.views(element, screen):
            own = uses(pick(element, found, arguments.get(controls.ROW)))
        if arguments.get("enter"):  # Enter runs the field's editor action, which may do what any button does
            return replace(unsure, own=own)
        return Reach(own=own)
    views = None
    if element.id == controls.MOUSE:
        views = _views_under_pointer(screen, arguments["action"], arguments["x"], arguments["y"])
    elif element.id in (controls.KEY, controls.TYPE):
        views = _views_taking_key(screen, key(arguments.get("key", "")))
    if views is None:
        return unsure
    return Reach(others=tuple(filter(None, map(uses, views))))


def _views_under_pointer(screen: Screen, action: str, x: float, y: float) -> list[View] | None:
    """Return the views that a pointer action would operate, or `None` if it could be any."""
    if action == "scroll":
        return []
    if action == "double":  # the first tap may put another control under the second
        return None
    # A dump does not say which of two overlapping views is on top, so both count.
    under = [view for view in screen.views if view.holds(x, y)]
    takers = [view for view in under if view.takes_taps] or under[-1:]
    outer = {each for view in takers for each in view.lineage() if each is not view}
    return [view for view in takers if view not in outer]


def _views_taking_key(screen: Screen, name: str) -> list[View] | None:
    """Return the views that a key, or typed text if there is no name, would operate, or `None` if it could be any."""
    if name in _IDLE_KEYS:
        return []
    if field := screen.focused_input:
        return None if name == "enter" else [field]
    focused = [view for view in screen.views if "focused" in view.flags]
    if name.startswith("arrow"):  # it moves the focus, or a slider
        return [view for view in focused if view.kind not in ("button", "checkbox")]
    if name in ("enter", "space", " ") and any(view.takes_taps for view in focused):
        return focused
    return None
