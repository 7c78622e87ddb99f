"""Walks an app's links and routes, to find the controls that its source does not show."""

import re
import time
import uuid
from collections import deque
from dataclasses import replace
from urllib.parse import unquote

from langchain_uimcp.automation.apps.controls import CONTROLS_LISTED
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.model import App, Element, Param
from langchain_uimcp.automation.apps.web_react.browser.builtin_actions import open_route
from langchain_uimcp.automation.apps.web_react.browser.live_controls import LiveControls
from langchain_uimcp.automation.apps.web_react.browser.pool import Pool
from langchain_uimcp.automation.apps.web_react.browser.routes import fold, has_variables, route_paths
from langchain_uimcp.automation.apps.web_react.browser.settings import origin_of
from langchain_uimcp.automation.apps.web_react.browser.tab import Survey, Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.search.words import spaced

_MAX_VISITS, _MAX_SECONDS = 30, 60.0
_RISKY = re.compile(
    r"\b(?:(?:log|sign) ?(?:out|off)|delete|remove|destroy|erase|purge|clear|reset|revoke|cancel|unsubscribe"
    r"|deactivate|disable|disconnect)\b"
)
_FILE = re.compile(r"\.(?!html?$)[a-z][a-z\d]{1,4}$", re.IGNORECASE)


async def discover(app: App, pool: Pool, live: LiveControls) -> list[Element]:
    session = f"discovery {uuid.uuid4()}"
    try:
        surveys = await _walk(app, pool, session)
    finally:
        await pool.drop(session)
    found: dict[str, Element] = {}
    for screen, survey in surveys.items():
        for control in live.elements(survey.live[:CONTROLS_LISTED], screen):
            known = found.get(control.id, replace(control, screens=()))
            if known.params != control.params:  # namesakes on other screens have other options
                known = replace(known, params=tuple(replace(param, choices=()) for param in known.params))
            found[control.id] = replace(
                known, screens=(*known.screens, screen), repeated=known.repeated or control.repeated
            )
    declared = set(map(_shape, route_paths(app)))
    return [*found.values(), *(_route(screen, live) for screen in surveys if _shape(screen) not in declared)]


async def _walk(app: App, pool: Pool, session: str) -> dict[str, Survey]:
    """Survey each screen once. Screens that differ only in an id, such as `/posts/3`, count as one."""
    deadline = time.monotonic() + _MAX_SECONDS
    async with pool.use(session, fresh_will_do=True) as tab:
        survey, router = await tab.survey(), tab.router
    home = origin_of(pool.settings.url)
    surveys: dict[str, Survey] = {}
    tried = {fold(survey.screen)}
    waiting: deque[str] = deque()

    def consider(url: str, name: str) -> None:
        if origin_of(url) != home or _RISKY.search(spaced(f"{name} {unquote(url.removeprefix(home))}")):
            return
        screen = fold(router.screen(url))
        if screen not in tried and not _FILE.search(screen):
            tried.add(screen)
            waiting.append(url)

    def take(survey: Survey) -> None:
        if survey.screen.startswith("/"):
            surveys.setdefault(fold(survey.screen), survey)
        for link in survey.links:
            consider(link["url"], link["name"])

    take(survey)
    for path in route_paths(app):
        if not has_variables(path):
            consider(router.url_of(path, pool.settings.url), "")
    for _ in range(_MAX_VISITS - 1):
        if not waiting or time.monotonic() > deadline:
            break
        try:
            async with pool.use(session, fresh_will_do=True) as tab:
                await _visit(tab, waiting.popleft())
                take(await tab.survey())
        except ActionError:  # one broken link does not spoil the rest
            continue
    return surveys


async def _visit(tab: Tab, url: str) -> None:
    """Load a URL, which shows where a link really leads. If the server has no such page, ask the app's router."""
    if not await tab.load(url):
        await tab.load(tab.settings.url)
        await tab.settle()
        await open_route(tab, url)
    await tab.settle()


def _shape(path: str) -> str:
    return re.sub(r":[\w-]+", ":", path).rstrip("/")


def _route(path: str, live: LiveControls) -> Element:
    locator = {"path": path}
    params = tuple(Param(name, required=True) for name in re.findall(r"/:(\w+)", path))
    return Element(
        live.id_for(locator, slug(path) or "home", "route"), path, "route", params, leads_to=path, locator=locator
    )
