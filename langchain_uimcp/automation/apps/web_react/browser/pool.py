"""Gives each session its tab, one action at a time, and copes with the loss of a tab or of the browser."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from cachetools import FIFOCache

from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.automation.apps.web_react.browser.chromium import Chromium, reason
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.automation.apps.web_react.browser.settings import Settings
from langchain_uimcp.automation.apps.web_react.browser.tab import Tab
from langchain_uimcp.errors import ActionError, UIMCPError

_MAX_OPENING = 2  # many pages that open at once slow each other past the timeout
_MAX_DROP_REASONS = 10_000
_SPARE_SECONDS = 8.0
_CRASHED = "the browser crashed or was closed"
_CLOSED = "The app's browser was closed."


class Pool:
    """The tabs of one app, one for each session and at most `max_pages` in all."""

    def __init__(self, app: App, settings: Settings) -> None:
        self._app, self.settings = app, settings
        self._chromium: Chromium | None = None
        self._tabs: dict[str, Tab] = {}  # the longest idle first
        self._drop_reasons: FIFOCache[str, str] = FIFOCache(_MAX_DROP_REASONS)  # kept until the session is told
        self._session_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._busy: set[str] = set()
        self._page_slots = asyncio.Semaphore(settings.max_pages)
        self._launching = asyncio.Lock()
        self._opening = asyncio.Semaphore(_MAX_OPENING)
        self._action_timeout = 2 * settings.timeout + _SPARE_SECONDS
        self._closed = False

    @asynccontextmanager
    async def use(self, session: str, *, fresh_will_do: bool, seconds: float = 0) -> AsyncIterator[Tab]:
        """Lend a session's tab for one action, which may take `seconds` longer than a usual one.

        If the session's page was lost, raise unless `fresh_will_do`: the action was meant for what that page showed.
        """
        session_lock = self._session_locks.setdefault(session, asyncio.Lock())
        async with session_lock, self._page_slots:
            self._busy.add(session)
            tab = None
            try:
                chromium = await self._running()
                tab = await self._tab(session, chromium, fresh_will_do)
                tab.acted, tab.frame = False, None
                async with asyncio.timeout(self._action_timeout + seconds):
                    yield tab
            except ActionError as error:
                raise await _with_console(tab, error) from None
            except UIMCPError:
                raise
            except Exception as error:
                raise await _with_console(tab, await self._failure(session, tab, error)) from None
            finally:
                self._busy.discard(session)
                if session in self._tabs:
                    self._tabs[session] = self._tabs.pop(session)

    async def drop(self, session: str, why: str = "") -> None:
        if tab := self._tabs.pop(session, None):
            if why:
                self._drop_reasons[session] = why
            await tab.close()

    async def close(self) -> None:
        self._closed = True
        async with self._launching:
            await asyncio.gather(*map(self.drop, list(self._tabs)))  # other apps may keep the browser running
            if self._chromium:
                await self._chromium.close()

    async def _running(self) -> Chromium:
        async with self._launching:
            if self._closed:
                raise ActionError(_CLOSED)
            if self._chromium and not await self._chromium.is_alive():
                for tab in self._tabs.values():
                    tab.crashed = True
                await self._chromium.close()
                self._chromium = None
            self._chromium = self._chromium or await Chromium.open(self.settings)
            return self._chromium

    async def _tab(self, session: str, chromium: Chromium, fresh_will_do: bool) -> Tab:
        if session in self._tabs and self._tabs[session].is_lost:
            await self.drop(session, _CRASHED)
        if session in self._tabs:
            return self._tabs[session]
        why = self._drop_reasons.pop(session, "")
        if why and not fresh_will_do:
            raise ActionError(f"Nothing was done: the page was lost because {why}. The next action opens a new one.")
        most = self.settings.max_pages
        while len(self._busy.union(self._tabs)) > most:
            idle = (name for name, tab in self._tabs.items() if name not in self._busy and not tab.watched)
            if (oldest := next(idle, None)) is None:
                raise ActionError(f"All {most} pages of this app are in use. Try later, or raise max_pages.")
            await self.drop(oldest, f"it was the longest idle of {most}")
        async with self._opening, asyncio.timeout(self._action_timeout):
            tab = self._tabs[session] = await Tab.open(self._app, self.settings, chromium)
        if self._closed:
            await self.drop(session)
            raise ActionError(_CLOSED)
        if why:
            tab.note(f"this is a new page: the last was lost because {why}")
        return tab

    async def _failure(self, session: str, tab: Tab | None, error: Exception) -> ActionError:
        started = bool(tab and tab.acted)
        effect = "Nothing was done."
        if started:
            effect = "The action may have taken effect; check before repeating it."
        if isinstance(error, TimeoutError):
            what = "The page stopped answering, and was closed"
        elif (tab and tab.is_lost) or (self._chromium and not await self._chromium.is_alive()):
            what = _CRASHED.capitalize()
        else:
            said = reason(error)
            if tab:
                said = tab.hide(said)
            return ActionError(f"The browser said {quoted(said, 200)}. {effect}", started=started)
        await self.drop(session)
        return ActionError(f"{what}. {effect} The next action opens a new page.", started=started)


async def _with_console(tab: Tab | None, error: ActionError) -> ActionError:
    if tab and (errors := await tab.take_console_errors()):
        return ActionError(f"{error} The page's {errors}", started=error.started)
    return error
