"""What both SDK layers know of the protocol: its constants, the ways in which a request can fail, and its text."""

import codecs
import contextlib
import re
from typing import Any

from langchain_uimcp.errors import ServerError
from langchain_uimcp.schema.walk import Json

STATELESS_VERSION = "2026-07-28"
"""The first revision without a handshake, whose requests each carry the version and capabilities."""
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_INFO: Json = {"name": "langchain-uimcp", "version": "1"}
_CLOSED, _URL_NEEDED = -32000, -32042
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w)|.)")


def stateless_meta(can_answer: bool) -> Json:
    """Return the `_meta` that each request of the stateless revision needs."""
    capabilities: Json = {"elicitation": {"form": {}, "url": {}}} if can_answer else {}
    return {
        VERSION_KEY: STATELESS_VERSION,
        "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }


def passed_on(meta: Json) -> Json:
    """Return a request's `_meta` without the keys that describe the connection on which it came."""
    return {key: meta[key] for key in meta if key != "progressToken" and not key.startswith("io.modelcontextprotocol/")}


def is_for_app_only(tool: Json) -> bool:
    """Return whether a tool's definition keeps it for an MCP App's own interface, where a person presses the button."""
    try:
        visibility = tool["_meta"]["ui"]["visibility"]
        return visibility is not None and "model" not in visibility
    except (LookupError, TypeError):
        return False


class Refused(Exception):
    """The server answered with a JSON-RPC error."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class RequestRefused(ServerError):
    """A request that was passed on got a JSON-RPC error. `code` is the server's, if it is known."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class HTTPFailure(Exception):
    """The server answered with an HTTP error."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


def is_bad_request(error: Exception) -> bool:
    """Return whether the server answered HTTP 400. The HTTP client's refusals have no code, and end with the status."""
    if isinstance(error, Refused):
        return error.code is None and str(error).endswith("(HTTP 400)")
    return isinstance(error, HTTPFailure) and error.status == 400


class ServerDown(ServerError):
    """There is no connection to the server, so the request did not run."""


class NotSent(Exception):
    """The connection was already dead, so the request can go to a new one without running twice."""


class SessionExpired(NotSent):
    """The server is up, but no longer knows our session."""


class Lost(Exception):
    """The connection ended while the server may have had the request."""


def failure_of(error: Any) -> Exception:
    """Return the exception for an SDK's `ErrorData`. Our HTTP client puts its own exceptions in `data`."""
    if isinstance(error.data, Exception):
        return error.data
    if error.code == _CLOSED and error.message.startswith(("Connection closed", "SSE stream")):  # the SDKs' words
        return Lost("it closed the connection")
    if error.code == _URL_NEEDED:
        with contextlib.suppress(LookupError, TypeError):
            pages = "; ".join(f"{each['message']} ({each['url']})" for each in error.data["elicitations"])
            return Refused(f"{error.message}. It asks the user to visit a page first: {pages}", error.code)
    return Refused(error.message, error.code)


class RepairingDecoder(codecs.IncrementalDecoder):
    """Decodes whole lines of UTF-8. Bad bytes become U+FFFD, as does half of an emoji that a server cut in two.

    The SDK would drop a whole message for one bad character.
    """

    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._pending = bytearray()

    def decode(self, input: bytes, final: bool = False) -> str:  # type: ignore[override]
        end = len(input) if final else max(input.rfind(b"\n"), input.rfind(b"\r")) + 1
        if not (end or final):
            self._pending += input
            return ""
        text = (self._pending + input[:end]).decode("utf-8-sig", "replace")
        self._pending = bytearray(input[end:])
        if _SURROGATE.search(text):
            return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
        return text
