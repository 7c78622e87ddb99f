"""Tells whether the browser, the page's script or the server refused what a step sent."""

from collections.abc import Callable

from playwright.async_api import Error, Response

from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.schema.walk import Json

_LISTED = 5


def is_page(response: Response) -> bool:
    """Return whether a response is the document of a window, and not of a frame."""
    try:
        return response.request.is_navigation_request() and response.frame.parent_frame is None
    except Error:  # a new window has no frame yet
        return True


class Refusals:
    """Compares one tab's documents before and after an action, as the page script's `formState` describes them."""

    def __init__(self) -> None:
        self._before: list[Json] = []
        self._statuses: dict[str, int] = {}
        self._page_status = 0
        self._earlier_errors: set[str] = set()

    def begin(self, states: list[Json]) -> None:
        self._before, self._statuses, self._page_status = states, {}, 0

    def on_response(self, response: Response) -> None:
        """Note the answer to a request that the action made. A retry replaces the answer before it."""
        request = response.request
        if is_page(response):
            self._page_status = response.status
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            self._statuses[request.url] = response.status

    def reason(self, states: list[Json], hide: Callable[[str], str]) -> str:
        """Return why the action was refused, or nothing if there is no sign that it was."""
        known = {state["document"] for state in self._before}
        is_sent = False
        complaints = []
        for state in states:
            is_new_document = state["document"] not in known
            if is_new_document or state["was_pressed"] or state["was_submitted"]:
                is_sent = True
            complaints += self._complaints(state, is_new_document)
        still_shown = self._earlier_errors.intersection(text for state in states for text in state["messages"])
        self._earlier_errors = still_shown.union(complaints)
        parts = [quoted(hide(text), 200) for text in dict.fromkeys(complaints)][:_LISTED]
        status = max([self._page_status, *self._statuses.values()])
        if is_sent and status >= 400:
            parts.insert(0, f"HTTP {status}")
        return ", ".join(parts)

    def _complaints(self, state: Json, is_new_document: bool) -> list[str]:
        """Return the messages with which one document turned down what was sent."""
        if state["invalid"]:
            return list(state["invalid"])
        if is_new_document:
            sent = [set(fields) for old in self._before for fields in old["in_hand"]]
            is_back = any(2 * len(fields & set(shown)) > len(fields) for fields in sent for shown in state["forms"])
        else:
            is_back = state["is_still_shown"]
        if not is_back:
            is_formless = state["was_pressed"] and not state["was_submitted"]
            return list(state["marked"]) if is_formless else []
        # An error that stood there before is part of the page, unless an earlier refusal put it there.
        standing = {text for old in self._before for text in old["messages"]} - self._earlier_errors
        messages = [text for text in state["messages"] if text not in standing]
        return [*state["marked"], *(text for text in messages if not any(text in each for each in state["marked"]))]
