"""Acts on one control of a page."""

import asyncio
import contextlib
import re
import time

from playwright.async_api import ElementHandle
from playwright.async_api import TimeoutError as WaitError

from langchain_uimcp.automation.apps.controls import ROW
from langchain_uimcp.automation.apps.matching import require_live_name
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.automation.apps.web_react.browser.file_transfer import read_uploads
from langchain_uimcp.automation.apps.web_react.browser.frames import ANY_FRAME, frame_name
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.automation.apps.web_react.browser.page_scripts import spec_of
from langchain_uimcp.automation.apps.web_react.browser.tab import POLL_SECONDS, Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_GRACE_SECONDS, _HOVER_SECONDS = 0.3, 2.0
_MAX_HOVERS, _MAX_OPTIONS = 4, 15
_STABLE_KEYS = ("test_id", "field_name", "dom_id")
_NOT_HERE = ("absent", "modal")
_PROBLEMS = {
    "absent": "is not on this screen ({screen}).",
    "modal": "is not on this screen ({screen}), or is behind the open dialog.",
    "disabled": "is disabled.",
    "read_only": "is read-only.",
    "outside": "was blocked: it leads to {href}, outside the app. The setting 'origins' allows more.",
    "ambiguous": "matches in {count} rows. Give row, as a number or as a whole cell of one: {rows}",
    "no_row": "is in no row {row}, which must be a whole cell. It is in {count}: {rows}",
}


async def operate(tab: Tab, element: Element, arguments: Json) -> bool:
    """Click, fill, select or submit a control. Return whether text went into a password field."""
    facts = await find_control(tab, element, arguments.get(ROW))
    if element.kind == "form" and (facts["tag"] == "form" or not facts["visible"]):
        await tab.begin()
        await tab.call_once("submit")
        return False
    if element.kind == "checkbox" and arguments.get("checked") == facts["checked"]:
        tab.note("already checked" if facts["checked"] else "already unchecked")
        return False
    if element.kind == "file":
        await upload(tab, await _target(tab), arguments["path"])
        return False
    if not facts["visible"]:
        await _reveal(tab, element)
    node = await _target(tab)
    if facts["has_sections"]:
        await _fill_sections(tab, element, node, str(arguments["text"]), bool(arguments.get("enter")))
        return False
    if element.kind == "input":
        await _fill(tab, node, str(arguments["text"]), bool(arguments.get("enter")), facts["secret"])
        return bool(facts["secret"])
    if element.kind == "select":
        await _select(tab, element, node, facts["tag"], str(arguments["option"]))
    else:
        await _click(tab, element, node, double=element.locator.get("event") == "dblclick")
    return False


async def upload(tab: Tab, field: ElementHandle, paths: list[str]) -> None:
    """Put files in a file input. An empty list clears it."""
    files = await asyncio.to_thread(read_uploads, paths, tab.settings.uploads)
    if len(files) > 1 and await field.get_attribute("multiple") is None:
        raise ActionError("This field takes one file at a time.")
    await tab.begin()
    await field.set_input_files(files)


async def point_at(tab: Tab, element: Element, row: object) -> ElementHandle:
    """Move the mouse onto a control, and return its node."""
    if not (await find_control(tab, element, row))["visible"]:
        await _reveal(tab, element)
    node = await _target(tab)
    await _hover_or_refuse(tab, element, node)
    return node


async def _locate_in_frames(tab: Tab, element: Element, row: object) -> Json:
    """Look in the page and then its frames, and leave `tab.frame` at the one that has the control."""
    name, given = frame_name(element), [spec_of(element), row]
    tab.frame = None
    facts: Json = {"problem": "absent"}
    if name in ("", ANY_FRAME):
        facts = await tab.call("locate", given)
    if not name or facts.get("problem") not in _NOT_HERE:
        return facts
    for each in await tab.frames():
        if name in (each.name, ANY_FRAME) and each.is_reachable:
            inner = await each.call("locate", given)
            if inner and inner.get("problem") not in _NOT_HERE:
                tab.frame = each.frame
                return dict(inner)
    return facts


async def find_control(tab: Tab, element: Element, row: object) -> Json:
    """Make an element's node the page script's target, and return what is known of it."""
    facts = await _locate(tab, element, row)
    if element.repeated and facts["alone"] and not isinstance(row, str) and await tab.call("rowIsHovered"):
        # It may be alone only because a script added it to the row that the mouse was left on.
        await tab.page.mouse.move(0, 0)
        await tab.settle()
        facts = await _locate(tab, element, row)
    if element.source:
        require_live_name(element, [tab.hide(name) for name in facts["names"]], label_will_do=True)
    elif any(element.locator.get(key) not in (None, element.label) for key in _STABLE_KEYS):
        require_live_name(element, [tab.hide(facts["caption"])])  # it was called by its caption on an earlier screen
    return facts


async def _locate(tab: Tab, element: Element, row: object) -> Json:
    """Find the one node of a control, giving the page a moment to show it, or raise `ActionError`."""
    if isinstance(row, bool) or not isinstance(row, int | str | None) or row == 0:
        raise ActionError(f"row must be a position from 1, -1 for the last, or text in the row, not {row!r}.")
    deadline = time.monotonic() + _GRACE_SECONDS
    may_hover = isinstance(row, str)
    while True:
        facts = await _locate_in_frames(tab, element, row)
        problem = facts.get("problem")
        if not problem:
            return dict(facts)
        if may_hover and problem in ("absent", "no_row"):  # a script may add a row's controls under the mouse
            may_hover = False
            if (text := await tab.node("soleText", row)) and await _hover(tab, text):
                await tab.settle()
        elif problem in ("outside", "ambiguous") or time.monotonic() > deadline:
            raise _not_located(tab, element, row, facts)
        await asyncio.sleep(POLL_SECONDS)


def _not_located(tab: Tab, element: Element, row: object, facts: Json) -> ActionError:
    if isinstance(row, str):
        row = quoted(row)
    message = _PROBLEMS[facts["problem"]].format(
        screen=quoted(tab.router.screen(tab.page.url)),
        href=quoted(facts.get("href", "")),
        row=row,
        count=facts.get("count"),
        rows=", ".join(f"{index} {quoted(tab.hide(text), 60)}" for index, text in facts.get("rows", ())),
    )
    return ActionError(f"{quoted(element.label)} {message}")


async def _target(tab: Tab) -> ElementHandle:
    if node := await tab.node("target"):
        return node
    raise ActionError("The page loaded anew before the action.", started=tab.acted)


async def _hover(tab: Tab, node: ElementHandle) -> bool:
    with contextlib.suppress(WaitError):
        await node.hover(timeout=1000 * min(tab.settings.timeout, _HOVER_SECONDS))
        return True
    return False


async def _reveal(tab: Tab, element: Element) -> None:
    """Hover over what is around a hidden control until it shows, as a row's buttons do."""
    for _ in range(_MAX_HOVERS):
        if not (around := await tab.node("nearestVisible")) or not await _hover(tab, around):
            break
        if await tab.call("targetIsVisible"):
            return
    raise ActionError(f"{quoted(element.label)} is hidden.")


async def _hover_or_refuse(tab: Tab, element: Element, node: ElementHandle) -> None:
    """Move onto a control. Hovering makes the checks that a click would, while it is certain that nothing was done."""
    if not await _hover(tab, node):
        raise ActionError(
            f"{quoted(element.label)} is covered, as by an open menu or dialog, or keeps moving.", started=tab.acted
        )


async def _click(tab: Tab, element: Element, node: ElementHandle, *, double: bool = False) -> None:
    await _hover_or_refuse(tab, element, node)
    await tab.begin()
    await node.click(force=True, click_count=2 if double else 1)


async def _fill(tab: Tab, node: ElementHandle, text: str, enter: bool, secret: bool) -> None:
    if secret:
        tab.secrets.add([text])
    await tab.begin()
    await node.fill(text)
    if enter:
        await tab.page.keyboard.press("Enter")


async def _fill_sections(tab: Tab, element: Element, node: ElementHandle, text: str, enter: bool) -> None:
    """Type each part of a date or a time into its section, and check that the field took them."""
    sections = await node.query_selector_all("[role=spinbutton][contenteditable]")
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    order = ", ".join([await each.get_attribute("aria-label") or "?" for each in sections])
    advice = f"{quoted(element.label)} takes {len(sections)} parts, in this order: {quoted(order)}."
    if len(parts) != len(sections):
        raise ActionError(advice)
    await tab.begin()
    for section, part in zip(sections, parts, strict=True):
        await section.click()
        await tab.page.keyboard.type(part)
    await tab.settle()
    shown = [re.sub(r"\W", "", await each.inner_text()) for each in sections]
    if [each.lstrip("0").casefold() for each in shown] != [each.lstrip("0").casefold() for each in parts]:
        raise ActionError(f"{advice} It now shows {quoted(' '.join(shown))}.", started=True)
    if enter:
        await tab.page.keyboard.press("Enter")


async def _select(tab: Tab, element: Element, node: ElementHandle, tag: str, option: str) -> None:
    missing = None
    if not await tab.call("isChosen", option):
        missing = await tab.call("locateOption", option)
    if missing and tag != "select":
        missing = await _locate_in_open_list(tab, element, node, option)
    if missing:
        options = [quoted(name, 40) for name in missing["options"]]
        listed = ", ".join(options[:_MAX_OPTIONS]) or "none"
        if len(options) > _MAX_OPTIONS:
            listed += ", …"
        message = f"{quoted(element.label)} has no option {quoted(option)}. It has: {listed}"
        raise ActionError(message, started=tag == "input")
    if tag == "select":
        await tab.begin()
        await node.select_option(element=await _target(tab))
        return
    if await tab.call("isChosen", option):
        tab.note("already chosen")
    else:
        await _click(tab, element, await _target(tab))
        await tab.settle()
    if await tab.call("isExpanded"):  # a list that takes several options stays open, over the next control
        await tab.page.keyboard.press("Escape")


async def _locate_in_open_list(tab: Tab, element: Element, node: ElementHandle, option: str) -> Json | None:
    """Open a scripted select, and target an option. If that is missing, close the list and return what it had."""
    if not await tab.call("isExpanded"):
        await _click(tab, element, node)
        await tab.settle()
    missing: Json | None = await tab.call("locateOption", option)
    if not missing:
        return None
    if search := await tab.node("searchField"):  # its list may hold only what matches the text
        await search.fill(option)
        await tab.settle()
        if not await tab.call("locateOption", option):
            return None
    await tab.page.keyboard.press("Escape")
    await tab.settle()
    return missing
