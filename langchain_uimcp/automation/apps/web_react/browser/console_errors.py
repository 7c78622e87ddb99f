"""Keeps a page's latest console errors, to be told when a step fails."""

import re
from collections import deque
from collections.abc import Callable

from playwright.async_api import ConsoleMessage, WebError

from langchain_uimcp._secrets import MASK, mask_passwords
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.automation.steps.secrets import is_secret_name

_KEPT, _TOLD, _KEPT_CHARS, _TOLD_CHARS = 50, 3, 4000, 200
_QUERY = re.compile(r"(https?://[^\s?#]*+)[?#][^\s\"')]*+")
_CREDENTIAL = re.compile(r"\b(?:Bearer|Basic) [\w.~+/=-]{8,}|\beyJ[\w-]++\.[\w.-]++")
_NAME = re.compile(r"([\w-]++)[\"']? ?[:=] ?")
_VALUE = re.compile(r"\"[^\"]*+\"?|'[^']*+'?|[^\s,;&}]++")


class Console:
    def __init__(self) -> None:
        self._errors: deque[str] = deque(maxlen=_KEPT)
        self.has_uncaught = False
        """A script has thrown since errors were last told."""

    def on_message(self, message: ConsoleMessage) -> None:
        url = message.location.get("url", "")
        if message.type == "error" and not url.endswith("/favicon.ico"):
            # A message with no arguments is the browser's own, and does not say which request failed.
            self._errors.append((message.text if message.args else f"{message.text} {url}")[:_KEPT_CHARS])

    def on_uncaught(self, thrown: WebError) -> None:
        self._errors.append(f"Uncaught {thrown.error.name or 'error'}: {thrown.error.message}"[:_KEPT_CHARS])
        self.has_uncaught = True

    def take(self, hide: Callable[[str], str]) -> str:
        """Return the latest errors as quoted text, or nothing if there are none."""
        errors = list(dict.fromkeys(self._errors))
        self._errors.clear()
        self.has_uncaught = False
        told = " ".join(quoted(_cut(_masked(hide(error))), _TOLD_CHARS + 1) for error in errors[-_TOLD:])
        earlier = f" (+{len(errors) - _TOLD} earlier)" if len(errors) > _TOLD else ""
        return told and f"console errors: {told}{earlier}"


def _masked(text: str) -> str:
    text = _CREDENTIAL.sub(MASK, mask_passwords(_QUERY.sub(r"\1", text)))
    for name in reversed(list(_NAME.finditer(text))):
        if is_secret_name(name[1]) and (value := _VALUE.match(text, name.end())):
            text = text[: value.start()] + MASK + text[value.end() :]
    return " ".join(text.split())


def _cut(text: str) -> str:
    """Cut between words: a step's own secrets are masked later, and half of one would not be recognised."""
    return text if len(text) <= _TOLD_CHARS else text[:_TOLD_CHARS].rpartition(" ")[0] + "…"
