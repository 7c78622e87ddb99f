"""A web app's back end, for any thread. It works on the background loop, and imports Playwright on first use."""

import atexit
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_uimcp._background import submit
from langchain_uimcp.automation.apps.model import App, Element, Outcome, Reach, RecordedStep
from langchain_uimcp.automation.apps.web_react.browser.live_controls import LiveControls
from langchain_uimcp.automation.apps.web_react.browser.settings import (
    KINDS,
    Settings,
    folders_of,
    origin_of,
    origins_of,
)
from langchain_uimcp.errors import missing_extra
from langchain_uimcp.schema.walk import Json

if TYPE_CHECKING:
    from langchain_uimcp.automation.apps.web_react.browser.pool import Pool

T = TypeVar("T")
_CLOSE_SECONDS = 25


class WebBackend:
    """Runs one web app's elements, each session in a tab of its own."""

    def __init__(self, app: App) -> None:
        app.check_settings(**KINDS)
        origins_of(app)  # a bad address is refused before it is stored
        folders_of(app, "uploads")
        folders_of(app, "downloads")
        self._app = app
        self._live = LiveControls(app)
        self._lock = threading.Lock()
        self._pool: Pool | None = None

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        pool = self._started()
        from langchain_uimcp.automation.apps.web_react.browser.run_element import run_element

        return _result(run_element(pool, self._live, element, arguments, session))

    def reach(self, element: Element, arguments: Json, session: str) -> Reach:
        pool = self._started()
        from langchain_uimcp.automation.apps.web_react.browser.operated_controls import reach_of

        return _result(reach_of(self._app, pool, self._live, element, arguments, session))

    def discover(self) -> list[Element]:
        """Return the controls and routes that the app's elements lack, by following links and clicking nothing."""
        pool = self._started()
        from langchain_uimcp.automation.apps.web_react.browser.discovery import discover

        return _result(discover(self._app, pool, self._live))

    def route(self, session: str) -> str:
        """Return the route that opens the page that a session is on."""
        pool = self._started()

        async def read() -> str:
            async with pool.use(session, fresh_will_do=True) as tab:
                await tab.survey()  # learns how the app keeps its route
                is_away = origin_of(tab.page.url) != origin_of(pool.settings.url)  # a sign-in's address works once
                if is_away:
                    return tab.router.route(pool.settings.url)
                return tab.router.route(tab.page.url)

        return _result(read())

    @contextlib.contextmanager
    def watch(self, session: str, on_step: Callable[[RecordedStep], object]) -> Iterator[threading.Event]:
        """Call `on_step` for each thing that a person does in the session's page.

        The calls come in order, on a thread of their own. The event is set when the window closes.
        """
        pool = self._started()
        from langchain_uimcp.automation.apps.web_react.browser.recording import Recording

        closed = threading.Event()
        calls: list[Future[object]] = []
        with ThreadPoolExecutor(1, thread_name_prefix="uimcp-steps") as caller:

            def pass_on(step: RecordedStep) -> None:
                calls.append(caller.submit(on_step, step))

            async def start() -> Recording:
                async with pool.use(session, fresh_will_do=True) as tab:
                    await tab.survey()  # learns how the app keeps its route
                    recording = Recording(self._app, tab, pass_on, lambda: caller.submit(closed.set))
                    await recording.start()
                    return recording

            recording = _result(start())
            try:
                yield closed
            finally:
                _result(recording.stop())
        for call in calls:
            call.result()

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
            atexit.unregister(self.close)
        if pool:
            with contextlib.suppress(TimeoutError):
                submit(pool.close()).result(_CLOSE_SECONDS)

    def _started(self) -> "Pool":
        with self._lock:
            if self._pool is None:
                settings = Settings.of(self._app)
                if find_spec("playwright") is None:
                    raise missing_extra("Running a web app", "web")
                from langchain_uimcp.automation.apps.web_react.browser.pool import Pool

                self._pool = Pool(self._app, settings)
                atexit.register(self.close)
            return self._pool


def _result(work: Coroutine[Any, Any, T]) -> T:
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, an action that is still waiting must not run
