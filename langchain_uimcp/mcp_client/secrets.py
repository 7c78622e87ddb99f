"""Which values of an MCP config may be keys, and keeping those out of errors and of other libraries' logs."""

import contextvars
import logging
import re
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import unquote, unquote_plus, urlsplit

from langchain_uimcp._secrets import MIN_CHARS, Secrets

_TOKENS_KEPT = 32
_KEY_NAME = re.compile(r"key|token|secret|pass|pwd|auth|credential|cookie|header|(?<![a-z])pat(?![a-z])", re.IGNORECASE)
_KEY_SHAPE = re.compile(r"(?=\D*\d)[\w+=~-]{16,}")
_SETTING = re.compile(r"[A-Za-z]{1,12}|\d{1,5}|(?:[A-Z]:)?[/\\][\w ./\\-]*")
_URL = re.compile(r"\b[a-z][a-z0-9+]{0,20}://\S+", re.IGNORECASE)
# A logger's filter does not apply to its children, so each is named.
_LOGGERS = (
    "client",
    "httpx",
    "httpx2",
    *(f"{core}.{name}" for core in ("httpcore", "httpcore2") for name in ("connection", "http11", "http2", "proxy")),
    *(f"mcp.client.{name}" for name in ("sse", "stdio", "streamable_http")),
    *(f"mcp.shared.{name}" for name in ("dispatcher", "jsonrpc_dispatcher")),
)


class ServerSecrets:
    """The secrets in one server's config: likely keys, and plain settings that may be private too."""

    def __init__(self) -> None:
        self._keys, self._all = Secrets(), Secrets()
        self._tokens: dict[str, ServerSecrets] = {}

    def add_token(self, name: str, value: str) -> None:
        """Add the value of a header that keeps changing. Only the latest few are kept."""
        if value not in self._tokens:
            token = ServerSecrets()
            token.add_named(name, value)
            self._tokens = dict([*self._tokens.items(), (value, token)][-_TOKENS_KEPT:])

    def add_named(self, name: str, value: str) -> None:
        """Add the value of a header or an environment variable."""
        if _KEY_NAME.search(name) or not _SETTING.fullmatch(value):
            self._add(value)
            self._add_urls(value)
        elif len(value) >= MIN_CHARS:
            self._all.add([value])

    def add_url(self, url: str) -> None:
        parts = urlsplit(url)
        values = [pair.partition("=")[2] for pair in parts.query.split("&")]
        segments = filter(_KEY_SHAPE.fullmatch, parts.path.split("/"))
        for value in (parts.password or parts.username or "", *values, *segments):
            self._add_keys(value, unquote(value), unquote_plus(value))

    def add_command(self, words: Sequence[str]) -> None:
        """Add the words of a command that look like keys. The rest are paths and names, which errors must show."""
        for before, word in pairwise(["", *words]):
            name, _, value = word.partition("=")
            if _KEY_SHAPE.fullmatch(value or word) or (value and _KEY_NAME.search(name)):
                self._add(value or word)
            if before.startswith("-") and (before == "-H" or _KEY_NAME.search(before)) and word[:1] != "-":
                self._add(word)
            self._add_urls(word)

    def mask_all(self, text: str) -> str:
        """Mask keys and settings alike, for our own errors."""
        return self._all.mask_text(self._mask_tokens(text))

    def mask_keys(self, text: str) -> str:
        """Mask keys only, for a server's words, where a setting such as `true` or a port has to stay readable."""
        return self._keys.mask_text(self._mask_tokens(text))

    def _mask_tokens(self, text: str) -> str:
        for token in self._tokens.values():
            text = token.mask_keys(text)
        return text

    def _add_keys(self, *values: str) -> None:
        keys = [value for value in values if len(value) >= MIN_CHARS]
        self._keys.add(keys)
        self._all.add(keys)

    def _add(self, value: str) -> None:
        self._add_keys(value, *value.split()[-1:])  # the token alone, of "Bearer token"

    def _add_urls(self, text: str) -> None:
        for url in _URL.findall(text):
            try:
                self.add_url(url)
            except ValueError:
                self._add_keys(url)


_in_use: contextvars.ContextVar[ServerSecrets | None] = contextvars.ContextVar("secrets", default=None)


def hide_from_logs(secrets: ServerSecrets) -> None:
    """Mask the secrets in what this task, and the tasks that it starts, log. httpx logs every URL."""
    _in_use.set(secrets)
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    if secrets := _in_use.get():
        record.msg, record.args = secrets.mask_keys(record.getMessage()), ()
        if record.exc_info:
            record.exc_text = secrets.mask_keys(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
    return True
