"""A Chromium process that apps share, in which no window can leave its own app's origins."""

import asyncio
import contextlib
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from playwright.async_api import Browser, CDPSession, Error, Playwright, async_playwright

from langchain_uimcp.automation.apps.web_react.browser.settings import Settings
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import printable, shorten
from langchain_uimcp.schema.walk import Json

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_CLOSE_SECONDS = 10


def reason(error: Exception) -> str:
    """Return an error's message without Playwright's log of the call, which holds what was typed."""
    first = str(error).strip().partition("\n")[0]
    return shorten(printable(first.partition(": ")[2] or first), 200)


class Chromium:
    """One app's use of a browser process. The process ends when its last app closes it."""

    def __init__(self, settings: Settings, process: "_Process") -> None:
        self.settings, self.browser, self._process = settings, process.browser, process
        self.on_blocked: dict[str, Callable[[str], None]] = {}
        """What to call with a URL that was blocked, by the id of each of the app's browser contexts."""

    @classmethod
    async def open(cls, settings: Settings) -> "Chromium":
        """Join the process that was launched with the same options, or launch one."""
        slot = _slot_for(settings)
        async with slot.lock:
            if not (slot.process and slot.process.apps and await slot.process.is_alive()):
                slot.process = await _Process.launch(settings)
            chromium = cls(settings, slot.process)
            slot.process.apps.add(chromium)
        return chromium

    async def is_alive(self) -> bool:
        return await self._process.is_alive()

    async def close(self) -> None:
        async with _slot_for(self.settings).lock:
            self._process.apps.discard(self)
            if not self._process.apps:
                await self._process.close()


@dataclass
class _Slot:
    process: "_Process | None" = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_slots: defaultdict[tuple[object, ...], _Slot] = defaultdict(_Slot)


def _slot_for(settings: Settings) -> _Slot:
    """Return the slot of the process for these settings.
    Flags, such as proxy rules, hold for a whole process. A fork cannot use its parent's.
    """
    return _slots[os.getpid(), settings.browser, settings.headless, settings.browser_args]


class _Process:
    def __init__(self, driver: Playwright, browser: Browser, protocol: CDPSession) -> None:
        self.browser, self._driver, self._protocol = browser, driver, protocol
        self.apps: set[Chromium] = set()

    @classmethod
    async def launch(cls, settings: Settings) -> "_Process":
        # The driver ends the browser when its input closes, so neither outlives us even if we are killed.
        driver = await async_playwright().start()
        try:
            browser = await driver.chromium.launch(
                executable_path=settings.browser,
                headless=settings.headless,
                args=[*_FLAGS, *settings.browser_args],
                handle_sigint=False,
            )
            # Playwright's own routing sees no redirects. This sees each hop, in every window, from its first request.
            protocol = await browser.new_browser_cdp_session()
            process = cls(driver, browser, protocol)
            protocol.on("Fetch.requestPaused", process._allow_or_block)
            await protocol.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
        except BaseException as error:
            await driver.stop()
            if not isinstance(error, Error):
                raise
            fix = "Install Chromium, name it in the setting 'browser', or run: playwright install chromium"
            if not settings.headless:
                fix = f"With headless off, it needs a display. {fix}"
            raise ActionError(f"The browser did not start: {reason(error)}. {fix}") from None
        return process

    async def is_alive(self) -> bool:
        try:
            await asyncio.wait_for(self._protocol.send("Browser.getVersion"), _CLOSE_SECONDS)
        except Exception:  # a dead driver raises a plain Exception
            return False
        return True

    async def close(self) -> None:
        for step in (self.browser.close, self._driver.stop):
            with contextlib.suppress(Exception):
                await asyncio.wait_for(step(), _CLOSE_SECONDS)

    async def _allow_or_block(self, paused: Json) -> None:
        """Let a request for a document go on, unless it would take a window out of its own app's origins."""
        url, request = paused["request"]["url"], {"requestId": paused["requestId"]}
        with contextlib.suppress(Error):  # the window has closed
            window = None
            if not all(app.settings.allows(url) for app in self.apps):
                window = await self._window(paused["frameId"])
            if window is None:
                await self._protocol.send("Fetch.continueRequest", request)
                return
            context = window.get("browserContextId", "")
            owner = next((app for app in self.apps if context in app.on_blocked), None)
            if owner and owner.settings.allows(url):
                await self._protocol.send("Fetch.continueRequest", request)
                return
            if owner:
                owner.on_blocked[context](url)
            # Unlike other failures, an abort leaves the page as it is.
            await self._protocol.send("Fetch.failRequest", {**request, "errorReason": "Aborted"})
            if not window["url"]:  # an empty pop-up, unknown to Playwright, would keep the page in the background
                await self._protocol.send("Target.closeTarget", {"targetId": window["targetId"]})

    async def _window(self, frame: str) -> Json | None:
        """Return the DevTools target of a window, or `None` for a frame inside a page, which may show any origin."""
        targets = (await self._protocol.send("Target.getTargets"))["targetInfos"]
        return next((each for each in targets if each["targetId"] == frame and each["type"] != "iframe"), None)
