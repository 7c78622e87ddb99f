"""The auth objects that the SDK's HTTP client is given."""

import asyncio
import contextlib
import inspect
import shlex
import threading
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import anyio
from anyio.to_thread import run_sync

from langchain_uimcp.errors import RecordError, SignInError
from langchain_uimcp.mcp_client.auth import checked_headers, function_error, is_auth_object, why_no_login
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.headers import missing_scopes
from langchain_uimcp.mcp_client.sdk import http
from langchain_uimcp.mcp_client.secrets import ServerSecrets
from langchain_uimcp.mcp_client.tokens import OAuthError, SignIn, TokenFile

_RETRY_SECONDS = 30  # between early refreshes that fail
_NOTE_SECONDS = 1
_T = TypeVar("_T")


def http_auth(config: ServerConfig) -> Any:
    """Return the auth object for a connection to the server, if it needs one."""
    if config.problem or "url" not in config.connection:
        return None
    if config.auth is None:
        return None if why_no_login(config) else _LoginAuth(config)
    return _GivenAuth(config.auth if is_auth_object(config.auth) else _FunctionAuth(config.auth), config.secrets)


class _FunctionAuth(http.Auth):
    """Asks a function for the headers of each request."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        try:
            given = await run_sync(self._function, abandon_on_cancel=True)
            given = await given if inspect.isawaitable(given) else given
        except Exception as error:  # a user's function may raise anything
            raise function_error(error) from None
        request.headers.update(checked_headers(given))
        yield request


class _GivenAuth(http.Auth):
    """Runs an auth object of either HTTP library, and adds the headers that it sets to the server's secrets."""

    def __init__(self, auth: Any, secrets: ServerSecrets) -> None:
        self._auth, self._secrets = auth, secrets

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        before, response = dict(request.headers), None
        async with contextlib.aclosing(self._auth.async_auth_flow(request)) as flow:
            with contextlib.suppress(StopAsyncIteration):
                while True:
                    outgoing = await flow.asend(response)
                    for name, value in request.headers.items():
                        if before.get(name) != value:
                            self._secrets.add_token(name, value)
                    if not isinstance(outgoing, http.Request):  # the object's own request, as for a new token
                        content, headers = await outgoing.aread(), outgoing.headers.raw
                        outgoing = http.Request(outgoing.method, str(outgoing.url), headers=headers, content=content)
                    response = yield outgoing
        if response is not None and response.status_code == 401 and not missing_scopes(response):
            raise SignInError("its token was refused (HTTP 401); sign in again, so that its `auth` gives a valid one")


class _LoginAuth(http.Auth):
    """Sends the stored token. It is read for each request, so a sign-in or sign-out elsewhere counts at once.

    A token is refreshed in the background as its end nears. Only a request without a good token waits for that.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._file, self._secrets = TokenFile(config.connection["url"]), config.secrets
        self._login = shlex.join(["uimcp", "login", config.source or "SOURCE", config.name])
        self._latest: _Refresh | None = None

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        try:
            sign_in, failure = await run_sync(self._file.read), None
            if sign_in and sign_in.is_expired:
                try:
                    sign_in = await self._refreshed(sign_in)
                except (OAuthError, RecordError) as error:  # the server may still take the old token
                    failure = error
            elif sign_in and sign_in.is_expiring and request.method != "DELETE":  # which may come as Python exits
                self._refresh_early(sign_in)
            if sign_in is None:
                yield request
                return
            response = yield self._signed(request, sign_in)
            if response.status_code == 401 and not missing_scopes(response):
                if failure:
                    raise failure
                fresh = await self._refreshed(sign_in)
                if fresh and fresh.access_token != sign_in.access_token:
                    response = yield self._signed(request, fresh)
            if scopes := missing_scopes(response):
                await self._ask_at_next_login(scopes)
                raise SignInError(f"its token lacks the scope {' '.join(scopes)}; run `{self._login}` to grant it")
        except OAuthError as error:
            raise SignInError(
                f"its token could not be refreshed ({error}); try again, or run `{self._login}`"
            ) from None
        except RecordError as error:
            raise SignInError(str(error)) from None

    def _refresh_early(self, sign_in: SignIn) -> None:
        latest = self._latest
        was_just_tried = latest and latest.stale.issued_at == sign_in.issued_at and not latest.may_be_retried
        if sign_in.refresh_token and not was_just_tried:
            self._latest = _Refresh(self._file, sign_in)

    async def _refreshed(self, stale: SignIn) -> SignIn | None:
        """Wait for the sign-in that follows `stale`. Requests that wait together share one attempt."""
        latest = self._latest
        if latest is None or latest.result.done() or latest.stale.issued_at != stale.issued_at:
            latest = self._latest = _Refresh(self._file, stale)
        return await asyncio.wrap_future(latest.result)

    async def _ask_at_next_login(self, scopes: tuple[str, ...]) -> None:
        with anyio.move_on_after(_NOTE_SECONDS):  # a slow refresh may hold the file, and the write then follows it
            await asyncio.wrap_future(_in_thread(lambda: self._file.add_step_up_scopes(scopes)))

    def _signed(self, request: Any, sign_in: SignIn) -> Any:
        request.headers["Authorization"] = f"Bearer {sign_in.access_token}"
        self._secrets.add_token("Authorization", sign_in.access_token)
        return request


class _Refresh:
    """One attempt to replace a token."""

    def __init__(self, file: TokenFile, stale: SignIn) -> None:
        self.stale, self._began = stale, time.monotonic()
        self.result = _in_thread(lambda: file.refresh(stale))

    @property
    def may_be_retried(self) -> bool:
        return self.result.done() and time.monotonic() - self._began >= _RETRY_SECONDS


def _in_thread(work: Callable[[], _T]) -> Future[_T]:
    """Start work that neither a cancelled request nor Python's exit cuts short, which could lose a rotated token."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # whoever waits gets it
            future.set_exception(error)

    threading.Thread(target=run, name="uimcp-sign-in", daemon=False).start()
    return future
