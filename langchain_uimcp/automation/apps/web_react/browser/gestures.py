"""Hovers, drags and answers a file chooser."""

from collections.abc import Sequence

from playwright.async_api import ElementHandle

from langchain_uimcp.automation.apps.controls import ROW
from langchain_uimcp.automation.apps.matching import exact_matches
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.automation.apps.web_react.browser.actions import point_at, upload
from langchain_uimcp.automation.apps.web_react.browser.frames import ANY_FRAME, FRAME
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.automation.apps.web_react.browser.tab import Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_START_PIXELS, _MOVES = 12, 5  # a page takes a press for a drag only after the mouse has moved some way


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
    return found[0] if found else Element("", name, "button", locator={"name": name, FRAME: ANY_FRAME})


async def _middle(tab: Tab, node: ElementHandle) -> tuple[float, float]:
    if not (box := await node.bounding_box()):
        raise ActionError("What was to be dragged, or its goal, left the page.", started=tab.acted)
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
