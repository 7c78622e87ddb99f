"""Receives the steps that a person takes in a tab."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import Callable

from playwright.async_api import CDPSession, Error, Page

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.model import App, RecordedStep
from langchain_uimcp.automation.apps.web_react.browser.live_controls import LiveControls
from langchain_uimcp.automation.apps.web_react.browser.page_scripts import recorder_script
from langchain_uimcp.automation.apps.web_react.browser.tab import Tab
from langchain_uimcp.schema.walk import Json

OnStep = Callable[[RecordedStep], object]
_DRAIN_SECONDS = 2.0


class Recording:
    """Passes on the steps that a person takes in a tab.
    The latest step is held back while the page may still replace it, so none is lost if the window closes.
    """

    def __init__(self, app: App, tab: Tab, on_step: OnStep, on_closed: Callable[[], object]) -> None:
        self._app, self._tab, self._on_step, self._on_closed = app, tab, on_step, on_closed
        self._elements = {element.id: element for element in (*app.elements, *controls.BUILTINS)}
        self._name = f"uimcp_{uuid.uuid4().hex}"
        self._protocols: list[CDPSession] = []
        self._held: Json | None = None
        self._telling: list[asyncio.Task[None]] = []
        self._page_is_leaving = False
        self._stopped = False

    async def start(self) -> None:
        await self._listen(self._tab.page)
        self._tab.watched = True
        self._tab.context.on("page", self._listen_to_popup)

    async def stop(self) -> None:
        self._tab.context.remove_listener("page", self._listen_to_popup)
        for protocol in self._protocols:
            with contextlib.suppress(Error, TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await protocol.send("Runtime.evaluate", {"expression": "0"})  # answered after the last steps
                    await protocol.detach()
        self._flush()
        await asyncio.gather(*self._telling)
        self._stopped, self._tab.watched = True, False

    async def _listen(self, page: Page) -> None:
        page.on("close", self._page_closed)
        page.on("crash", self._page_closed)
        protocol = await self._tab.context.new_cdp_session(page)
        self._protocols.append(protocol)
        protocol.on("Runtime.bindingCalled", lambda call: self._receive(json.loads(call["payload"])))
        await protocol.send("Page.enable")
        await protocol.send("Runtime.enable")
        top = (await protocol.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        protocol.on("Page.frameStoppedLoading", lambda event: self._loading_ended(event["frameId"] == top))
        await protocol.send("Runtime.addBinding", {"name": self._name, "executionContextName": self._name})
        await self._run_in_each_document(protocol, recorder_script(self._app, self._tab.settings, self._name))

    async def _listen_to_popup(self, page: Page) -> None:
        self._page_is_leaving = True
        with contextlib.suppress(Error):
            await self._listen(page)
        self._page_is_leaving = False

    def _loading_ended(self, is_top: bool) -> None:
        if is_top:  # a move that was blocked, or was a download, never arrives
            self._page_is_leaving = False

    def _page_closed(self, _: Page) -> None:
        if self._tab.is_lost and not self._stopped:
            self._flush()
            self._on_closed()

    def _receive(self, message: Json) -> None:
        if self._stopped:
            return
        if "leaving" in message:
            self._flush()
            self._page_is_leaving = message["leaving"]
        elif "went" in message:
            self._went(message)
        else:
            if self._held and self._held["key"] != message["key"]:
                self._flush()
            self._held = message
            if message.get("final"):
                self._flush()

    def _went(self, message: Json) -> None:
        by_page = message.get("loaded") and self._page_is_leaving
        self._page_is_leaving = False
        self._flush()
        if by_page or not self._tab.settings.allows(message["went"]):
            return
        if message["back"]:
            self._on_step(RecordedStep(self._elements[controls.BACK], {}))
        else:
            route = self._tab.router.route(message["went"])
            self._on_step(RecordedStep(self._elements[controls.OPEN], {"route": route}))

    def _flush(self) -> None:
        if not self._held:
            return
        step, key, self._held = self._held["step"], self._held["key"], None
        if "live" in step:
            specs, screen = [step["live"], *step["namesakes"]], self._tab.router.screen(step["url"])
            element, *namesakes = LiveControls(self._app).elements(specs, screen)
            is_shared = any(each.verb == element.verb for each in namesakes)
            name = element.id if is_shared else element.label
        else:
            element, name = self._elements[step["id"]], ""
        if text := step["arguments"].get("text"):
            self._telling.append(asyncio.create_task(self._tell_later_documents(key, text)))
        self._on_step(RecordedStep(element, step["arguments"], bool(step.get("secret")), name, step.get("echo", "")))

    async def _tell_later_documents(self, key: str, text: str) -> None:
        """Tell the recorders of later documents what was typed, since a search's results may come in a new one."""
        source = f"(globalThis.typed ??= new Map()).set({json.dumps(key)}, {json.dumps(text)})"
        for protocol in self._protocols:
            with contextlib.suppress(Error, TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await self._run_in_each_document(protocol, source)

    async def _run_in_each_document(self, protocol: CDPSession, source: str) -> None:
        await protocol.send(
            "Page.addScriptToEvaluateOnNewDocument", {"source": source, "worldName": self._name, "runImmediately": True}
        )
