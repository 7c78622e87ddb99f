"""The HTTP client that the SDK's transports send through.

Left alone, mcp 1.x ends the connection for one failed POST and mcp 2 hides its status. Here a failed POST fails its own
request, with its cause.
"""

import contextlib
import functools
import json
import os
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio

from langchain_uimcp.errors import SignInError
from langchain_uimcp.mcp_client.headers import missing_scopes, routing_headers
from langchain_uimcp.mcp_client.protocol import HTTPFailure, Lost, NotSent, Refused, RepairingDecoder, SessionExpired
from langchain_uimcp.mcp_client.sdk import http
from langchain_uimcp.schema.walk import Json


class Receiver(Protocol):
    """The connection that an `HTTPClient` reports to."""

    schemas: Mapping[str, Any]

    async def fail_request(self, request_id: Any, error: Exception) -> None: ...

    def note_events(self, request: Json, text: str) -> None: ...

    def check_soon(self) -> None: ...


@dataclass
class _Exchange:
    """One HTTP request, whose waits can be aborted from another task."""

    message: Json
    aborted: bool = False
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def abort(self) -> None:
        self.aborted = True
        self.scope.cancel()

    def wait(self) -> anyio.CancelScope:
        self.scope = anyio.CancelScope()
        if self.aborted:
            self.scope.cancel()
        return self.scope


@functools.cache
def _ssl_context(*_key: object) -> ssl.SSLContext:
    """Load the trusted certificates once for each key. A forked child needs its own, since a context holds locks."""
    return http.create_ssl_context()


class HTTPClient(http.AsyncClient):
    def __init__(self, receiver: Receiver, headers: Mapping[str, str], auth: Any, connect_timeout: float) -> None:
        timeout = http.Timeout(connect_timeout, read=None)  # each request has a deadline of its own
        limits = http.Limits(max_connections=None, max_keepalive_connections=20)
        context = _ssl_context(os.getpid(), os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        super().__init__(
            headers=headers, auth=auth, verify=context, timeout=timeout, limits=limits, follow_redirects=True
        )
        self._receiver = receiver
        self._stateless: dict[Any, _Exchange] = {}  # by request id

    async def send(self, request: Any, **options: Any) -> Any:
        exchange = _Exchange(json.loads(await request.aread()) if request.method == "POST" else {})
        message, accepted = exchange.message, http.Response(202, request=request)
        request_id = message.get("id") if "method" in message else None
        if headers := routing_headers(message, self._receiver.schemas):
            request.headers.update(headers)
            self._stateless[request_id] = exchange
        elif message.get("method") == "notifications/cancelled" and message["params"]["requestId"] in self._stateless:
            self._stateless.pop(message["params"]["requestId"]).abort()  # that revision cancels by hanging up
            return accepted
        try:
            with exchange.wait():
                response = await super().send(request, **options)
                if message and response.is_error:
                    raise await _failure(response)
                return await self._repaired(response, exchange, lambda: self._stateless.pop(request_id, None))
        except Exception as error:  # an auth object may raise anything
            if not message:
                raise
            self._stateless.pop(request_id, None)
            if request_id is not None:
                await self._receiver.fail_request(request_id, _classified(error))
        return accepted

    async def _repaired(self, response: Any, exchange: _Exchange, on_close: Callable[[], object]) -> Any:
        if response.is_closed or response.status_code != 200:
            on_close()
            return response
        headers = [(k, v) for k, v in response.headers.raw if k.lower() not in (b"content-encoding", b"content-length")]
        if "text/event-stream" in response.headers.get("content-type", "").lower():
            events = _Events(response, exchange, self._receiver, on_close)
            return http.Response(200, headers=headers, stream=events, request=response.request)
        async with contextlib.aclosing(response):
            text = RepairingDecoder().decode(await response.aread(), final=True)
        on_close()
        return http.Response(200, headers=headers, content=text.encode(), request=response.request)


class _Events(http.AsyncByteStream):
    """A stream of events as repaired text. When it breaks off, the connection checks that the server is there."""

    def __init__(self, response: Any, exchange: _Exchange, receiver: Receiver, on_close: Callable[[], object]) -> None:
        self._response, self._exchange, self._receiver, self._on_close = response, exchange, receiver, on_close

    async def __aiter__(self) -> AsyncIterator[bytes]:
        decoder, chunks, message = RepairingDecoder(), self._response.aiter_bytes(), self._exchange.message
        chunk: bytes | None = b""
        can_resume = False
        while chunk is not None:
            chunk = await self._next(chunks)
            text = decoder.decode(chunk or b"", final=chunk is None)
            can_resume = can_resume or text.startswith("id:") or "\nid:" in text
            self._receiver.note_events(message, text)
            yield text.encode()
        # The SDK stops reading a stream of events at its result, so this one has broken off.
        if not self._exchange.aborted:
            self._receiver.check_soon()
            if "method" in message and "id" in message and not can_resume:
                await self._receiver.fail_request(message["id"], Lost("it closed the connection"))

    async def _next(self, chunks: AsyncIterator[bytes]) -> bytes | None:
        with self._exchange.wait(), contextlib.suppress(http.TransportError):
            return await anext(chunks, None)
        return None

    async def aclose(self) -> None:
        self._on_close()
        await self._response.aclose()


async def _failure(response: Any) -> Exception:
    async with contextlib.aclosing(response):
        status, request = response.status_code, response.request
        if scopes := missing_scopes(response):
            return SignInError(f"its token lacks the scope {' '.join(scopes)} (HTTP {status}); get one that has it")
        if status == 404 and ("mcp-session-id" in request.headers or "session" in request.url.query.decode().lower()):
            return SessionExpired("it has forgotten the session")
        if status not in (401, 403) and status < 500:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                return Refused(f"{json.loads(await response.aread())['error']['message']} (HTTP {status})")
        return HTTPFailure(status)


def _classified(error: Exception) -> Exception:
    if isinstance(error, http.ConnectError | http.ConnectTimeout):
        return NotSent(str(error) or "it cannot be reached")
    if isinstance(error, http.TransportError):
        return Lost(str(error) or "it closed the connection")
    return error
