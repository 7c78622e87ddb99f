"""Runs one element in a session's tab, and tells what came of it."""

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.model import Element, Outcome
from langchain_uimcp.automation.apps.web_react.browser import builtin_actions, gestures, reading
from langchain_uimcp.automation.apps.web_react.browser.actions import operate
from langchain_uimcp.automation.apps.web_react.browser.live import LiveControls
from langchain_uimcp.automation.apps.web_react.browser.page_changes import NO_CHANGE
from langchain_uimcp.automation.apps.web_react.browser.pool import Pool
from langchain_uimcp.automation.apps.web_react.browser.routes import fill_path
from langchain_uimcp.automation.apps.web_react.browser.screenshot import screenshot
from langchain_uimcp.automation.apps.web_react.browser.side_effects import with_side_effects
from langchain_uimcp.automation.apps.web_react.browser.tab import Survey, Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import printable
from langchain_uimcp.schema.walk import Json

_DATA_CHARS = 8000


async def run_element(pool: Pool, live: LiveControls, element: Element, arguments: Json, session: str) -> Outcome:
    fresh_will_do = element.kind == "route" or element.id in (controls.LOOK, controls.OPEN, controls.SCREENSHOT)
    seconds = reading.MAX_WAIT_SECONDS if element.id == controls.WAIT else 0
    async with pool.use(session, fresh_will_do=fresh_will_do, seconds=seconds) as tab:
        outcome = await _run(tab, live, element, arguments)
        return await with_side_effects(tab, outcome, is_look=element.id == controls.LOOK)


async def _run(tab: Tab, live: LiveControls, element: Element, arguments: Json) -> Outcome:
    if element.id == controls.SCREENSHOT:
        return await screenshot(tab, arguments)
    before = await tab.survey(whole=element.id == controls.LOOK)
    if element.id == controls.LOOK:
        text, shown = reading.look(tab, before, live.elements(before.live, before.screen), arguments)
        return _outcome(text, before, live, shown)
    if element.id == controls.WAIT:  # it also tells what came since the last action
        before = tab.last_survey or before
    seen = reading.known_controls(tab, before, live.elements(before.live, before.screen))
    secret = await _act(tab, element, arguments, elements_in_view(tab, before, live))
    await tab.settle()
    if not tab.settings.allows(tab.page.url):  # the browser's own error page
        await builtin_actions.go_back(tab)
        raise ActionError(
            "The next page did not load, so this is the last one again. Is the app running?", started=True
        )
    after = await tab.survey()
    shown = reading.new_controls(before, after, live.elements(after.live, after.screen), seen)
    outcome = reading.with_unlisted_counted(_outcome(reading.report(tab, before, after), after, live, shown, secret))
    may_send = tab.acted and element.verb != "nav" and element.kind != "link"
    if may_send and (reason := tab.refusals.reason(await tab.form_states(), tab.hide)):
        change = "" if outcome.text.startswith(NO_CHANGE) else f" The page: {outcome.text}"
        raise ActionError(f"The app refused it: {reason}.{change}", started=True)
    return outcome


def elements_in_view(tab: Tab, survey: Survey, live: LiveControls) -> list[Element]:
    return [
        *(each for each in tab.app.elements if each.id in survey.present),
        *live.elements(survey.live, survey.screen),
    ]


async def _act(tab: Tab, element: Element, arguments: Json, in_view: list[Element]) -> bool:
    """Returns whether text went into a password field."""
    match element.id:
        case controls.KEY:
            return await builtin_actions.press_key(tab, str(arguments["key"]))
        case controls.TYPE:
            return await builtin_actions.type_text(tab, str(arguments["text"]))
        case controls.WAIT:
            await reading.wait(tab, arguments)
        case controls.OPEN:
            await builtin_actions.open_route(tab, str(arguments["route"]))
        case controls.BACK:
            await builtin_actions.go_back(tab)
        case controls.MOUSE:
            await builtin_actions.use_mouse(tab, arguments["action"], arguments["x"], arguments["y"])
        case controls.HOVER:
            await gestures.hover(tab, in_view, arguments)
        case controls.DRAG:
            await gestures.drag(tab, in_view, arguments)
        case controls.UPLOAD:
            await gestures.answer_chooser(tab, arguments)
        case _ if element.kind == "route":
            await builtin_actions.open_route(tab, fill_path(element.locator["path"], arguments))
        case _:
            return await operate(tab, element, arguments)
    return False


def _outcome(text: str, survey: Survey, live: LiveControls, shown: tuple[str, ...], secret: bool = False) -> Outcome:
    found = live.elements(survey.live, survey.screen)
    visible = (f"{line.text}: {line.state or line.value}" if line.is_field else line.text for line in survey.lines)
    return Outcome(
        text=text,
        data={"screen": survey.screen, "text": printable("\n".join(visible))[:_DATA_CHARS]},
        screen=survey.screen,
        controls=found,
        shown=shown,
        secret=secret,
        in_view=frozenset((*survey.present, *(control.id for control in found))),
    )
