"""The documents of a page: its own, and those of its visible frames on the app's origins."""

import asyncio
import contextlib
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Error, Frame, Page

from langchain_uimcp.automation.apps.element_ids import first_free
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.automation.apps.web_react.browser.routes import fold
from langchain_uimcp.automation.apps.web_react.browser.settings import Settings, origin_of
from langchain_uimcp.schema.walk import Json

CALL = "([name, given]) => window[Symbol.for('uimcp')][name](given)"
FRAME, ANY_FRAME = "frame", "*"
"""The key of a locator that names its control's frame, and the value that stands for the page or any frame."""
_MAX_FRAMES, _ANSWER_SECONDS = 16, 3
_HAS_SCRIPT = "() => Symbol.for('uimcp') in window"


@dataclass(frozen=True)
class Embedded:
    """A visible frame."""

    frame: Frame
    name: str
    is_readable: bool
    is_reachable: bool
    """No modal dialog covers it."""
    dialog: str
    """The title of the dialog that it is in."""

    async def call(self, name: str, given: Any = None) -> Any:
        """Run a page script that changes nothing. A frame that loads anew or goes away meanwhile gives `None`."""
        with contextlib.suppress(Error):
            return await self.frame.evaluate(CALL, [name, given])
        return None


async def visible_frames(page: Page, settings: Settings) -> list[Embedded]:
    """Return a page's visible frames, outer ones first. Those inside a frame that cannot be read are left out."""
    found: list[Embedded] = []
    parents = [Embedded(page.main_frame, "", True, True, "")]
    for parent in parents:
        children = [_embedded(frame, parent, settings) for frame in parent.frame.child_frames if frame.url]
        for child in filter(None, await asyncio.gather(*children)):
            if len(found) < _MAX_FRAMES:
                taken = {ANY_FRAME, *(each.name for each in found)}
                found.append(replace(child, name=first_free(child.name, taken, " ")))
                if child.is_readable:
                    parents.append(found[-1])
    return found


async def _embedded(frame: Frame, parent: Embedded, settings: Settings) -> Embedded | None:
    with contextlib.suppress(Error, TimeoutError):  # it has gone, or has no document yet
        async with asyncio.timeout(_ANSWER_SECONDS):
            facts = await parent.call("describeFrame", await frame.frame_element())
            if not facts or not facts["shown"]:
                return None
            if settings.allows(frame.url) or frame.url.startswith("about:"):
                is_readable = await frame.evaluate(_HAS_SCRIPT)
                address = fold(urlsplit(frame.url).path)
            else:
                is_readable = False
                address = origin_of(frame.url)
            is_reachable = parent.is_reachable and facts["reachable"]
            name, dialog = facts["name"] or address or FRAME, facts["dialog"] or parent.dialog
            return Embedded(frame, name, is_readable, is_reachable, dialog)
    return None


def frame_name(element: Element) -> str:
    """Return the frame that holds a control, or nothing for the page itself. A scan cannot tell which it is."""
    if FRAME in element.locator:
        return str(element.locator[FRAME])
    return ANY_FRAME if element.source else ""


async def add_frame_survey(found: Json, embedded: Embedded, whole: bool) -> None:
    """Add what a frame shows to the survey of its page."""
    if not (inner := await embedded.call("surveyFrame", [whole, found["present"]])):
        return
    marks: Json = {}
    regions = [FRAME, embedded.name]
    if embedded.dialog:
        marks["dialog"] = embedded.dialog
        regions.insert(0, "dialog")
    if not embedded.is_reachable:
        marks["behind"] = True
    for line in inner["lines"]:
        line.pop("behind", None)  # the frame's own dialog does not cover the page
        found["lines"].append(marks | line | {"regions": [*regions, *line.get("regions", ())]})
    found["notices"] += inner["notices"]
    found["is_cut"] |= inner["is_cut"]
    if embedded.is_reachable:
        live = [spec | {"locator": spec["locator"] | {FRAME: embedded.name}} for spec in inner["live"]]
        if embedded.dialog:  # a dialog's controls are listed first
            found["live"] = live + found["live"]
        else:
            found["live"] += live
        found["present"] += inner["present"]
        found["unlisted"] += inner["unlisted"]
