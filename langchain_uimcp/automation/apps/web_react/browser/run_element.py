"""Runs one element in a session's tab, and reports what came of it, with any downloads and console errors."""

import asyncio
import base64
from dataclasses import replace

from playwright.async_api import Locator

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.model import Element, Outcome
from langchain_uimcp.automation.apps.web_react.browser import builtin_actions, page_reading
from langchain_uimcp.automation.apps.web_react.browser.actions import operate
from langchain_uimcp.automation.apps.web_react.browser.live_controls import LiveControls
from langchain_uimcp.automation.apps.web_react.browser.page_changes import NO_CHANGE, Line, quoted
from langchain_uimcp.automation.apps.web_react.browser.pool import Pool
from langchain_uimcp.automation.apps.web_react.browser.routes import fill_path
from langchain_uimcp.automation.apps.web_react.browser.tab import Survey, Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import printable
from langchain_uimcp.schema.walk import Json

_DATA_CHARS = 8000
_START_SECONDS, _DOWNLOAD_SECONDS = 0.2, 5.0  # a download that a script made may start after the page is at rest
_MAX_PIXELS = 7000  # providers refuse an image with a side of over 8,000


async def run_element(pool: Pool, live: LiveControls, element: Element, arguments: Json, session: str) -> Outcome:
    fresh_will_do = element.kind == "route" or element.id in (controls.LOOK, controls.OPEN, controls.SCREENSHOT)
    seconds = page_reading.MAX_WAIT_SECONDS if element.id == controls.WAIT else 0
    async with pool.use(session, fresh_will_do=fresh_will_do, seconds=seconds) as tab:
        outcome = await _run(tab, live, element, arguments)
        return await _with_side_effects(tab, outcome, is_look=element.id == controls.LOOK)


async def _run(tab: Tab, live: LiveControls, element: Element, arguments: Json) -> Outcome:
    if element.id == controls.SCREENSHOT:
        return await _screenshot(tab, arguments)
    before = await tab.survey(whole=element.id == controls.LOOK)
    if element.id == controls.LOOK:
        text, shown = page_reading.look(tab, before, live.elements(before.live, before.screen), arguments)
        return _outcome(text, before, live, shown)
    if element.id == controls.WAIT:  # it also tells what came since the last action
        before = tab.last_survey or before
    seen = page_reading.known_controls(tab, before, live.elements(before.live, before.screen))
    secret = await _act(tab, element, arguments, elements_in_view(tab, before, live))
    await tab.settle()
    if not tab.settings.allows(tab.page.url):  # the browser's own error page
        await builtin_actions.go_back(tab)
        raise ActionError(
            "The next page did not load, so this is the last one again. Is the app running?", started=True
        )
    after = await tab.survey()
    shown = page_reading.new_controls(before, after, live.elements(after.live, after.screen), seen)
    outcome = page_reading.with_unlisted_counted(
        _outcome(page_reading.report(tab, before, after), after, live, shown, secret)
    )
    may_send = tab.acted and element.verb != "nav" and element.kind != "link"
    if may_send and (reason := tab.refusals.reason(await tab.form_states(), tab.hide)):
        message = f"The app refused it: {reason}."
        if not outcome.text.startswith(NO_CHANGE):
            message += f" The page: {outcome.text}"
        raise ActionError(message, started=True)
    return outcome


def elements_in_view(tab: Tab, survey: Survey, live: LiveControls) -> list[Element]:
    return [
        *(each for each in tab.app.elements if each.id in survey.present),
        *live.elements(survey.live, survey.screen),
    ]


async def _act(tab: Tab, element: Element, arguments: Json, in_view: list[Element]) -> bool:
    """Do what an element stands for. Return whether text went into a password field."""
    match element.id:
        case controls.KEY:
            return await builtin_actions.press_key(tab, str(arguments["key"]))
        case controls.TYPE:
            return await builtin_actions.type_text(tab, str(arguments["text"]))
        case controls.WAIT:
            await page_reading.wait(tab, arguments)
        case controls.OPEN:
            await builtin_actions.open_route(tab, str(arguments["route"]))
        case controls.BACK:
            await builtin_actions.go_back(tab)
        case controls.MOUSE:
            await builtin_actions.use_mouse(tab, arguments["action"], arguments["x"], arguments["y"])
        case controls.HOVER:
            await builtin_actions.hover(tab, in_view, arguments)
        case controls.DRAG:
            await builtin_actions.drag(tab, in_view, arguments)
        case controls.UPLOAD:
            await builtin_actions.answer_chooser(tab, arguments)
        case _ if element.kind == "route":
            await builtin_actions.open_route(tab, fill_path(element.locator["path"], arguments))
        case _:
            return await operate(tab, element, arguments)
    return False


def _outcome(text: str, survey: Survey, live: LiveControls, shown: tuple[str, ...], secret: bool = False) -> Outcome:
    found = live.elements(survey.live, survey.screen)
    visible = map(_plain_text, survey.lines)
    return Outcome(
        text=text,
        data={"screen": survey.screen, "text": printable("\n".join(visible))[:_DATA_CHARS]},
        screen=survey.screen,
        controls=found,
        shown=shown,
        secret=secret,
        in_view=frozenset((*survey.present, *(control.id for control in found))),
    )


def _plain_text(line: Line) -> str:
    if line.is_field:
        return f"{line.text}: {line.state or line.value}"
    return line.text


async def _with_side_effects(tab: Tab, outcome: Outcome, *, is_look: bool) -> Outcome:
    """Add a step's downloads to its reply, and the console's errors if a script threw or nothing came of it."""
    is_unchanged = outcome.text.startswith(NO_CHANGE)
    if tab.acted and is_unchanged and not tab.downloads.reports():
        await asyncio.sleep(_START_SECONDS)
    await tab.downloads.wait(0 if is_look else min(tab.settings.timeout, _DOWNLOAD_SECONDS))
    reports, saved = tab.downloads.reports(), list(tab.downloads.saved)
    if not is_look:  # a look may be one that finds a step's control, whose reply nobody reads
        tab.downloads.clear()
    parts = list(reports)
    if not (reports and is_unchanged):
        parts.append(outcome.text)
    had_no_effect = tab.acted and is_unchanged and not reports
    if tab.console.has_uncaught or had_no_effect:
        parts.append(await tab.take_console_errors())
    if saved:
        outcome = replace(outcome, data=outcome.data | {"files": saved})
    return replace(outcome, text="; ".join(filter(None, parts)))


async def _screenshot(tab: Tab, arguments: Json) -> Outcome:
    """Take a picture of a tab, with the passwords that were typed into it painted over."""
    page, is_full = tab.page, bool(arguments.get("full"))
    image = await page.screenshot(
        full_page=is_full,
        clip={"x": 0, "y": 0, "width": _MAX_PIXELS, "height": _MAX_PIXELS},
        mask=await _showing_secrets(tab),
        scale="css",
    )
    if arguments.get("save"):
        try:
            tab.downloads.save("screenshot.png", image)
        except OSError as error:
            raise ActionError(f"Cannot save it: {error.strerror}. Check the setting 'downloads'.") from None
    width, height = int.from_bytes(image[16:20]), int.from_bytes(image[20:24])
    screen = tab.router.screen(page.url)
    block = {"type": "image", "base64": base64.b64encode(image).decode(), "mime_type": "image/png"}
    text = f"screenshot of {quoted(screen)}, {width} by {height}"
    if _MAX_PIXELS in (width, height):
        text += "; the page goes on past it"
    return Outcome(text, {"screen": screen}, screen, media=(block,))


async def _showing_secrets(tab: Tab) -> list[Locator]:
    found: list[Locator] = []
    if not tab.secrets.spellings:
        return found
    for frame in (tab.page.main_frame, *(each.frame for each in await tab.frames())):
        found += map(frame.get_by_text, tab.secrets.spellings)
        fields = frame.locator("input:not([type=password]), textarea")
        values = await fields.evaluate_all("(fields) => fields.map((field) => field.value)")
        found += (fields.nth(index) for index, value in enumerate(values) if tab.hide(value) != value)
    return found
