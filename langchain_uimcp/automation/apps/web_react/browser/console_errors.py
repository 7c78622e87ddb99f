"""Keeps a page's latest console errors, to be told when a step fails."""

import re
from collections import deque
from collections.abc import Callable

from playwright.async_api import ConsoleMessage, WebError

from langchain_uimcp._secrets import MASK, mask_passwords
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.calls.secret_arguments import is_secret_name

_KEPT, _REPORTED, _KEPT_CHARS, _REPORTED_CHARS = 50, 3, 4000, 200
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
        if message.type != "error" or url.endswith("/favicon.ico"):
            return
        text = message.text
        if not message.args:  # the browser's own message, which does not say which request failed
            text += f" {url}"
        self._errors.append(text[:_KEPT_CHARS])

    def on_uncaught(self, thrown: WebError) -> None:
        self._errors.append(f"Uncaught {thrown.error.name or 'error'}: {thrown.error.message}"[:_KEPT_CHARS])
        self.has_uncaught = True

    def take(self, hide: Callable[[str], str]) -> str:
        """Return the latest errors as quoted text, or nothing if there are none."""
        errors = list(dict.fromkeys(self._errors))
        self._errors.clear()
        self.has_uncaught = False
        if not errors:
            return ""
        text = " ".join(quoted(_cut(_masked(hide(error))), _REPORTED_CHARS + 1) for error in errors[-_REPORTED:])
        if len(errors) > _REPORTED:
            text += f" (+{len(errors) - _REPORTED} earlier)"
        return f"console errors: {text}"


def _masked(text: str) -> str:
    text = _CREDENTIAL.sub(MASK, mask_passwords(_QUERY.sub(r"\1", text)))
    for name in reversed(list(_NAME.finditer(text))):
        if is_secret_name(name[1]) and (value := _VALUE.match(text, name.end())):
            text = text[: value.start()] + MASK + text[value.end() :]
    return " ".join(text.split())


def _cut(text: str) -> str:
    """Cut between words: a step's own secrets are masked later, and half of one would not be recognised."""
    if len(text) <= _REPORTED_CHARS:
        return text
    return text[:_REPORTED_CHARS].rpartition(" ")[0] + "…"
