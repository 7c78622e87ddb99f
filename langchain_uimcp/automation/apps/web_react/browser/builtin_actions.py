"""Runs the built-in opcodes of a web app: routes, keys, the mouse, hovering, dragging and the file chooser."""

import math
import re
from collections.abc import Sequence
from urllib.parse import unquote

from playwright.async_api import ElementHandle, Error

from langchain_uimcp.automation.apps.controls import ROW
from langchain_uimcp.automation.apps.matching import exact_matches, same_screen
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.automation.apps.web_react.browser.actions import point_at, upload
from langchain_uimcp.automation.apps.web_react.browser.frames import ANY_FRAME, FRAME
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.automation.apps.web_react.browser.routes import route_paths
from langchain_uimcp.automation.apps.web_react.browser.settings import origin_of
from langchain_uimcp.automation.apps.web_react.browser.tab import Survey, Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_MAX_KEYSTROKES = 200
_START_PIXELS, _MOVES = 12, 5  # a page takes a press for a drag only after the mouse has moved some way
_MODIFIERS = ("Control", "Alt", "Meta", "Shift")
_KEYS = (*_MODIFIERS, "Enter", "Escape", "Tab", "Space", "Backspace", "Delete", "Home", "End", "PageUp", "PageDown")
_SPELLINGS = {
    **{key.lower(): key for key in _KEYS},
    **{f"{word}{way.lower()}": f"Arrow{way}" for way in ("Up", "Down", "Left", "Right") for word in ("", "arrow")},
    "ctrl": "Control",
    "cmd": "Meta",
    "esc": "Escape",
    "return": "Enter",
}


async def open_route(tab: Tab, route: str) -> None:
    """Go to a route, and raise unless the page then is that route's, or one under it."""
    current = tab.page.url
    url = tab.router.url_of(route.strip(), current)
    if not tab.settings.allows(url):
        raise ActionError(f"{quoted(route)} was blocked: it is outside the app. The setting 'origins' allows more.")
    await tab.begin()
    changes_only_hash = url != current and _same_document(url, current)
    may_ask_router = origin_of(url) == origin_of(current) and not changes_only_hash
    if not may_ask_router or not await _follow_in_router(tab, url):
        is_found = await tab.load(url)
        if not is_found and tab.document:
            raise ActionError(f"{quoted(route)} did not open: HTTP {tab.document.status}.", started=True)
    await tab.settle()
    wanted, reached = (unquote(tab.router.screen(each)).rstrip("/").casefold() for each in (url, tab.page.url))
    if not f"{reached}/".startswith(f"{wanted}/") and not tab.downloads.reports():
        screen = quoted(tab.router.screen(tab.page.url))
        raise ActionError(f"{quoted(route)} did not open: the app went to {screen} instead.", started=True)


async def _follow_in_router(tab: Tab, url: str) -> bool:
    """Return whether the page's own router went to a URL, which keeps what the app holds in memory.

    It is asked only if a load could bring nothing else: the server has this same document there, or none.
    """
    if not await tab.call("mayHaveRouter"):
        return False
    if url == tab.page.url and "#" in url:
        return True
    answer = await tab.call("served", url)
    is_missing = answer["status"] == 404
    if not is_missing and (answer["html"] is None or answer["html"] != await _page_source(tab)):
        return False
    if url == tab.page.url:
        return not is_missing or (tab.document is not None and tab.document.ok)
    before = await tab.survey()
    await tab.call_once("pushRoute", url)
    await tab.settle()
    after = await tab.survey()
    is_known = not is_missing or any(same_screen(path, tab.router.screen(url)) for path in route_paths(tab.app))
    if _without_numbers(after) != _without_numbers(before) or (is_known and after.lines != before.lines):
        return True
    await tab.page.go_back(wait_until="commit")  # or the history would keep an address that was never loaded
    return False


async def _page_source(tab: Tab) -> str | None:
    if tab.document is None:
        return None
    try:
        return await tab.document.text()
    except (Error, UnicodeDecodeError):  # the browser no longer has it, or it was a file
        return None


def _without_numbers(survey: Survey) -> list[str]:
    """Return a page's text without what a clock or a counter would change, or add with its first tick."""
    return [re.sub(r"\d+", "", line.text) for line in survey.lines if any(map(str.isalpha, line.text))]


def _same_document(url: str, other: str) -> bool:
    return url.partition("#")[0] == other.partition("#")[0]


async def go_back(tab: Tab) -> None:
    """Go to the app's previous screen. In a pop-up that has none, close the pop-up."""
    history = await tab.ask_browser("Page.getNavigationHistory")
    index = history["currentIndex"]
    previous = history["entries"][index - 1]["url"] if index else ""
    if tab.settings.allows(previous):
        left, document = tab.page.url, tab.document
        await tab.begin()
        await tab.page.go_back(wait_until="commit")
        await tab.settle()
        if tab.page.url == left and left != previous:
            raise ActionError("The app did not go back: it stayed on this screen.", started=True)
        is_only_address = tab.document is document and not _same_document(tab.page.url, left)
        if is_only_address and not await tab.call("mayHaveRouter"):  # a script had set the address, and none follows it
            await tab.load(tab.page.url, again=True)
    elif tab.page is not tab.context.pages[0]:
        await tab.begin()
        await tab.page.close()
    else:
        raise ActionError("There is no earlier screen to go back to.", started=tab.acted)


def key_parts(key: str) -> list[str]:
    return [_SPELLINGS.get(part.lower(), part) for part in key.split("+")]


async def press_key(tab: Tab, key: str) -> bool:
    """Press a key or a chord. Return whether a character went into a password field."""
    parts = key_parts(key)
    secret = len(parts[-1]) <= 1 and await tab.holds_anywhere("focusedSecret")
    await tab.begin()
    try:
        if len(key) == 1:
            await tab.page.keyboard.type(key)
        else:
            await tab.page.keyboard.press("+".join(parts))
    except Error as error:
        if "Unknown key" not in error.message:
            raise
        for modifier in set(parts) & set(_MODIFIERS):
            await tab.page.keyboard.up(modifier)
        raise ActionError(
            f"There is no key {quoted(key)}. Keys are spelt like Enter, ArrowDown or Control+a."
        ) from None
    return bool(secret)


async def type_text(tab: Tab, text: str) -> bool:
    """Type where the cursor is. Return whether the text went into a password field."""
    if secret := await tab.holds_anywhere("focusedSecret"):
        tab.secrets.add([text])
    await tab.begin()
    if len(text) <= _MAX_KEYSTROKES:
        await tab.page.keyboard.type(text)
    else:
        await tab.page.keyboard.insert_text(text)
    return bool(secret or await tab.holds_anywhere("focusedSecret"))


def check_point(tab: Tab, action: str, x: float, y: float) -> None:
    size = tab.page.viewport_size
    if not (math.isfinite(x) and math.isfinite(y)):
        raise ActionError("x and y must be numbers of pixels.")
    if action != "scroll" and size and not (0 <= x < size["width"] and 0 <= y < size["height"]):
        raise ActionError(f"({x:g}, {y:g}) is outside the window, which is {size['width']} by {size['height']}.")


async def use_mouse(tab: Tab, action: str, x: float, y: float) -> None:
    check_point(tab, action, x, y)
    mouse = tab.page.mouse
    await tab.begin()
    if action == "scroll":
        await mouse.wheel(x, y)
    elif action == "click":
        await mouse.click(x, y)
    elif action == "double":
        await mouse.click(x, y, click_count=2)
    elif action == "right":
        await mouse.click(x, y, button="right")
    else:
        await mouse.move(x, y, steps=_MOVES)
        if action == "down":
            await mouse.down()
        elif action == "up":
            await mouse.up()


async def hover(tab: Tab, in_view: Sequence[Element], arguments: Json) -> None:
    target = named_target(in_view, arguments["target"])
    await tab.arm()
    await point_at(tab, target, arguments.get(ROW))


async def drag(tab: Tab, in_view: Sequence[Element], arguments: Json) -> None:
    target, goal = named_target(in_view, arguments["target"]), named_target(in_view, arguments["to"])
    end = await point_at(tab, goal, arguments.get("to_row"))
    start = await point_at(tab, target, arguments.get(ROW))
    mouse, (x, y) = tab.page.mouse, await _middle(tab, start)
    await tab.begin()
    await mouse.down()
    try:
        await mouse.move(x + _START_PIXELS, y, steps=_MOVES)
        await end.scroll_into_view_if_needed()
        x, y = await _middle(tab, end)
        await mouse.move(x, y, steps=_MOVES)
        await mouse.move(x, y)  # the first event over a place only enters it
        await tab.call("quiet", 500)
    except BaseException:
        await tab.page.keyboard.press("Escape")  # or letting go would drop it where it is
        raise
    finally:
        await mouse.up()


async def answer_chooser(tab: Tab, arguments: Json) -> None:
    if tab.chooser is None:
        raise ActionError("No file chooser is open. Click what opens one, or give the path to a file field's opcode.")
    await upload(tab, tab.chooser.element, arguments["path"])


def named_target(in_view: Sequence[Element], name: str) -> Element:
    """Return the control with this id or label, or else an element for whatever has it as its whole text."""
    found = exact_matches(in_view, name, None, "")
    if len(found) > 1:
        raise ActionError(f"{quoted(name)} could be {', '.join(each.id for each in found[:8])}. Use the id of one.")
    if found:
        return found[0]
    return Element("", name, "button", locator={"name": name, FRAME: ANY_FRAME})


async def _middle(tab: Tab, node: ElementHandle) -> tuple[float, float]:
    if not (box := await node.bounding_box()):
        raise ActionError("What was to be dragged, or its goal, left the page.", started=tab.acted)
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
