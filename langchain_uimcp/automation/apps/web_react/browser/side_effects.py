"""Adds to a step's reply what the page does not show: downloads, and console errors."""

import asyncio
import contextlib
from dataclasses import replace

from langchain_uimcp._secrets import Secrets
from langchain_uimcp.automation.apps.model import Outcome
from langchain_uimcp.automation.apps.web_react.browser.page_changes import NO_CHANGE
from langchain_uimcp.automation.apps.web_react.browser.tab import Tab

_START_SECONDS, _DOWNLOAD_SECONDS = 0.2, 5.0  # a download that a script made may start after the page is at rest
_MIN_COOKIE_CHARS = 12  # a shorter one is more likely a preference than a session


async def with_side_effects(tab: Tab, outcome: Outcome, *, is_look: bool) -> Outcome:
    """A step counts as failed if a script threw, or if it did something and nothing came of it."""
    is_unchanged = outcome.text.startswith(NO_CHANGE)
    if tab.acted and is_unchanged and not tab.downloads.news()[0]:
        await asyncio.sleep(_START_SECONDS)
    await tab.downloads.wait(0 if is_look else min(tab.settings.timeout, _DOWNLOAD_SECONDS))
    reports, saved = tab.downloads.news()
    if not is_look:  # a look may be one that finds a step's control, whose reply nobody reads
        tab.downloads.clear()
    has_failed = tab.console.has_uncaught or (tab.acted and is_unchanged and not reports)
    parts = [
        *reports,
        "" if reports and is_unchanged else outcome.text,
        await console_errors(tab) if has_failed else "",
    ]
    data = outcome.data | {"files": saved} if saved else outcome.data
    return replace(outcome, text="; ".join(filter(None, parts)), data=data)


async def console_errors(tab: Tab) -> str:
    """Return the errors that have not been told yet, without the tab's passwords and cookies."""
    cookies = Secrets()
    with contextlib.suppress(Exception):  # the browser may be gone
        values = (each["value"] for each in await asyncio.wait_for(tab.context.cookies(), 2))
        cookies.add(value for value in values if len(value) >= _MIN_COOKIE_CHARS)
    return tab.console.take(lambda text: cookies.mask_text(tab.hide(text)))
