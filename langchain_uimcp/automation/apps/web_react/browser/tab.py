"""One session's browser context and page."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from playwright.async_api import (
    BrowserContext,
    Dialog,
    ElementHandle,
    Error,
    FileChooser,
    Frame,
    Page,
    Request,
    Response,
)

from langchain_uimcp._secrets import Secrets
from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.automation.apps.web_react.browser.chromium import Chromium, reason
from langchain_uimcp.automation.apps.web_react.browser.console_errors import Console
from langchain_uimcp.automation.apps.web_react.browser.file_transfer import Downloads
from langchain_uimcp.automation.apps.web_react.browser.form_refusals import Refusals, is_page
from langchain_uimcp.automation.apps.web_react.browser.frames import CALL, Embedded, add_frame_survey, visible_frames
from langchain_uimcp.automation.apps.web_react.browser.page_changes import Line, quoted
from langchain_uimcp.automation.apps.web_react.browser.page_scripts import driver_script
from langchain_uimcp.automation.apps.web_react.browser.routes import Router
from langchain_uimcp.automation.apps.web_react.browser.settings import Settings
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_LOADING_SECONDS, POLL_SECONDS = 5.0, 0.03
_ENDLESS = ("eventsource", "websocket", "media", "ping")
_MAX_NOTES, _MAX_WINDOWS = 5, 4
_MIN_COOKIE_CHARS = 12  # a shorter one is more likely a preference than a session


@dataclass(frozen=True)
class Survey:
    """What a page shows at one moment."""

    screen: str
    lines: list[Line]
    present: list[str]
    """The ids of the app's elements that are in view."""
    live: list[Json]
    unlisted: int
    links: list[Json]


class Tab:
    """One session's browser context. A pop-up on the app's origins becomes its page until it closes."""

    def __init__(self, app: App, settings: Settings, chromium: Chromium, context: BrowserContext) -> None:
        self.app, self.settings, self.chromium, self.context = app, settings, chromium, context
        self.router = Router(app, settings.url)
        self.acted = False
        """The action in hand may have taken effect."""
        self.watched = self.crashed = False
        self.secrets = Secrets()
        self.last_survey: Survey | None = None
        """The page as the last action left it."""
        self.background: list[Line] = []
        """What is behind the open dialog, as it was last reported."""
        self.covered_controls: set[str] = set()
        """The ids of the controls that were in view before the dialog opened."""
        self.frame: Frame | None = None
        """The frame that holds the control in hand. Page scripts run there, or in the page if there is none."""
        self.chooser: FileChooser | None = None
        """The file chooser that the last action opened."""
        self.console, self.downloads = Console(), Downloads(settings.downloads)
        self.refusals = Refusals()
        self.document: Response | None = None
        """The server's answer to the last load of a whole page."""
        self._notes: list[str] = []
        self._requests: set[Request] = set()
        self._intercepted: WeakSet[Page] = WeakSet()
        self._id = ""
        self._blocked = ""
        context.set_default_timeout(settings.timeout * 1000)
        context.on("request", self._started)
        context.on("response", self._answered)
        context.on("requestfinished", lambda request: self._requests.discard(request))
        context.on("requestfailed", lambda request: self._requests.discard(request))
        context.on("dialog", self._accept)
        context.on("page", self._adopt)
        context.on("console", self.console.on_message)
        context.on("weberror", self.console.on_uncaught)

    @classmethod
    async def open(cls, app: App, settings: Settings, chromium: Chromium) -> "Tab":
        context = await chromium.browser.new_context(storage_state=settings.storage_state, accept_downloads=True)
        tab = cls(app, settings, chromium, context)
        try:
            await context.add_init_script(driver_script(app, settings))
            await context.new_page()
            tab._id = (await tab.ask_browser("Target.getTargetInfo"))["targetInfo"]["browserContextId"]
            chromium.on_blocked[tab._id] = tab._note_blocked
            await tab.load(settings.url)
            await tab.settle()
        except BaseException:
            await tab.close()
            raise
        return tab

    @property
    def page(self) -> Page:
        if not (pages := self.context.pages):
            raise Error("The window was closed")
        return next((page for page in reversed(pages) if self.settings.allows(page.url)), pages[0])

    @property
    def is_lost(self) -> bool:
        return self.crashed or not self.context.pages or not self.chromium.browser.is_connected()

    async def close(self) -> None:
        self.chromium.on_blocked.pop(self._id, None)
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self.context.close(), _LOADING_SECONDS)

    async def load(self, url: str, *, again: bool = False) -> bool:
        """Load a URL, or reload the page `again`. Return whether the server has that page."""
        self._blocked = ""
        try:
            if again:
                response = await self.page.reload(wait_until="domcontentloaded")
            else:
                response = await self.page.goto(url, wait_until="domcontentloaded")
        except Error as error:
            if self.is_lost:
                raise
            if "Download is starting" in error.message:
                return True
            if again and "ERR_ABORTED" in error.message and not self._blocked:  # a reload says no more of a download
                return True
            why = f"{quoted(reason(error))}. Is the app running?"
            if self._blocked:
                why = f"it redirects to {quoted(self._blocked)}, outside the app. The setting 'origins' allows more."
            self._notes.clear()
            raise ActionError(f"Could not open {quoted(url)}: {why}", started=self.acted) from None
        return response is None or response.ok

    async def call(self, name: str, given: Any = None) -> Any:
        """Run a function of the page script that changes nothing. It is run again if the page loads meanwhile."""
        return await self._call(self.frame, name, given)

    async def holds_anywhere(self, name: str, given: Any = None) -> bool:
        """Return whether a page script answers yes in the page or in one of its frames."""
        if await self._call(None, name, given):
            return True
        return any([await each.call(name, given) for each in await self.frames()])

    async def frames(self) -> list[Embedded]:
        """Return the visible frames on the app's origins."""
        return [each for each in await visible_frames(self.page, self.settings) if each.is_readable]

    async def _call(self, frame: Frame | None, name: str, given: Any = None) -> Any:
        for _ in range(5):
            page = self.page
            try:
                return await (frame or page).evaluate(CALL, [name, given])
            except Error as error:
                if self.is_lost or not (page.is_closed() or "context was destroyed" in error.message):
                    raise
        raise Error("The page keeps loading anew")

    async def call_once(self, name: str, given: Any = None) -> None:
        """Run a function of the page script that acts, and so must not be repeated."""
        await (self.frame or self.page).evaluate(CALL, [name, given])

    async def node(self, name: str, given: Any = None) -> ElementHandle | None:
        return (await (self.frame or self.page).evaluate_handle(CALL, [name, given])).as_element()

    async def ask_browser(self, method: str) -> Json:
        protocol = await self.context.new_cdp_session(self.page)
        answer = await protocol.send(method)
        await protocol.detach()
        return answer

    async def begin(self) -> None:
        """Call just before doing something. Requests that are already open, such as a long poll, are not waited for."""
        await self.arm()
        self.acted = True

    async def arm(self) -> None:
        """Note how the page stands, so that `settle` waits for what starts from now on."""
        self._requests.clear()
        self.chooser = None
        if self.page not in self._intercepted:  # not sooner: a person who records needs the real file chooser
            self._intercepted.add(self.page)
            self.page.on("filechooser", self._hold_chooser)
        await self._call(None, "arm")
        for each in await self.frames():
            await each.call("arm")
        self.refusals.begin(await self.form_states())

    async def form_states(self) -> list[Json]:
        """Return how the forms stand in the page and in each of its frames."""
        in_frames = [await each.call("formState") for each in await self.frames()]
        return [await self._call(None, "formState"), *filter(None, in_frames)]

    async def settle(self) -> None:
        """Wait until the page and its requests are at rest, and close any new window outside the app."""
        deadline = time.monotonic() + min(self.settings.timeout, _LOADING_SECONDS)
        while True:
            page = self.page
            is_quiet = await self._is_quiet(1000 * (deadline - time.monotonic()))
            if is_quiet and not self._requests and page is self.page:
                break
            while self._requests and time.monotonic() < deadline and not self.is_lost:
                await asyncio.sleep(POLL_SECONDS)
            if time.monotonic() >= deadline:
                self.note("still loading; use _wait before you repeat this")
                break
        for page in self.context.pages[1:]:
            if not self.settings.allows(page.url) and not self._requests:
                if page.url:  # one that only started a download has none
                    self.note(f"closed a new window at {quoted(page.url.partition('?')[0])}, outside the app")
                await page.close()

    async def _is_quiet(self, milliseconds: float) -> bool:
        in_frames = [each.call("quiet", milliseconds) for each in await self.frames()]
        return all(await asyncio.gather(self._call(None, "quiet", milliseconds), *in_frames))

    async def survey(self, *, whole: bool = False) -> Survey:
        """Read the page. Of a very long one, only the start is read unless `whole` is set."""
        found = await self._call(None, "survey", whole)
        for each in await visible_frames(self.page, self.settings):
            if each.is_readable:
                await add_frame_survey(found, each, whole)
            elif whole:
                self.note(f"the frame {quoted(each.name)} is outside the app, and was not read")
        for _, url in found["notices"]:
            self._note_blocked(url)
        if not self.settings.allows(found["url"]):
            self.note("this page did not load")
        if found["is_cut"] and whole:
            self.note("the page is too long to read to its end")
        elif found["is_cut"]:
            self.note("only the page's start was compared")
        self.router.learn([found["url"], *(link["url"] for link in found["links"])])
        lines = [Line.of(line, self.hide) for line in found["lines"]]
        screen = self.router.screen(found["url"])
        return Survey(screen, lines, found["present"], found["live"], found["unlisted"], found["links"])

    def hide(self, text: str) -> str:
        """Mask the passwords that were typed, since a page may repeat one outside its field."""
        return self.secrets.mask_text(text)

    async def take_console_errors(self) -> str:
        """Return the console errors that have not been reported yet, without the tab's passwords and cookies."""
        cookies = Secrets()
        with contextlib.suppress(Exception):  # the browser may be gone
            values = (each["value"] for each in await asyncio.wait_for(self.context.cookies(), 2))
            cookies.add(value for value in values if len(value) >= _MIN_COOKIE_CHARS)
        return self.console.take(lambda text: cookies.mask_text(self.hide(text)))

    def note(self, text: str) -> None:
        """Add a remark to the reply of the action in hand."""
        if text not in self._notes and len(self._notes) < _MAX_NOTES:
            self._notes.append(text)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def _note_blocked(self, url: str) -> None:
        self._blocked = url.partition("?")[0]  # a form may have put a password in the query
        self.note(f"blocked {quoted(self._blocked)}, outside the app")

    def _started(self, request: Request) -> None:
        if request.resource_type not in _ENDLESS:
            self._requests.add(request)

    def _answered(self, response: Response) -> None:
        if is_page(response):
            self.document = response
        if response.request in self._requests and self.settings.allows(response.url):
            self.refusals.on_response(response)
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            self._requests.discard(response.request)
        if response.status >= 400 and response.request.resource_type == "document":
            self.note(f"HTTP {response.status}")

    async def _accept(self, dialog: Dialog) -> None:
        self.note(f"accepted {dialog.type} {quoted(self.hide(dialog.message))}")
        with contextlib.suppress(Error):
            await dialog.accept(dialog.default_value)

    def _hold_chooser(self, chooser: FileChooser) -> None:
        self.chooser = chooser
        self.note("a file chooser opened; answer it with _upload(path)")

    async def _adopt(self, page: Page) -> None:
        page.on("crash", lambda _: setattr(self, "crashed", True))
        page.on("download", self.downloads.start)
        if len(self.context.pages) > _MAX_WINDOWS:
            self.note("closed a pop-up: too many are open")
            with contextlib.suppress(Error):
                await page.close()
        elif len(self.context.pages) > 1 and self.settings.allows(page.url):
            self.note("opened a new window, which _back closes")
