"""Keeps one connection to one MCP server, and makes a new one when it is lost. Runs on the background loop."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NoReturn

import anyio

from langchain_uimcp.errors import ServerError, SignInError
from langchain_uimcp.mcp_client import sdk
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.connection import Connection
from langchain_uimcp.mcp_client.failures import first_cause, http_status, reason_for, refuses_token
from langchain_uimcp.mcp_client.http_client import HTTPClient
from langchain_uimcp.mcp_client.listing import ToolList
from langchain_uimcp.mcp_client.process import stdio_streams
from langchain_uimcp.mcp_client.protocol import (
    HTTPFailure,
    Lost,
    NotSent,
    Refused,
    RequestRefused,
    ServerDown,
    SessionExpired,
    passed_on,
)
from langchain_uimcp.mcp_client.running import HELD, Requester, RunningCall
from langchain_uimcp.mcp_client.secrets import hide_from_logs
from langchain_uimcp.schema.prose import printable, shorten
from langchain_uimcp.schema.walk import Json

_FIRST_RETRY, _LAST_RETRY = 1.0, 120.0
_PING_SECONDS = 5.0
_CHECK_EVERY_SECONDS = 15.0
_CLOSE_SECONDS = 8.0
_HOLD_SECONDS = 3600.0
_MAY_HAVE_RUN = "The call may have taken effect; check before repeating it"


class ServerSession:
    """The connection to one server, retried with backoff. `failure` says why it is down, if it is.

    Args:
        auth: An auth object of the SDK's HTTP library, `sdk.http`.
        headers: HTTP headers, which win over the config's.
        elicits: Whether to tell the server that it may ask questions.
    """

    def __init__(
        self,
        config: ServerConfig,
        on_tools: Callable[[list[Json], str], None],
        on_failure: Callable[[str], None],
        connect_timeout: float,
        call_timeout: float,
        max_tools: int,
        *,
        auth: Any = None,
        headers: Mapping[str, str] | None = None,
        elicits: bool = True,
    ) -> None:
        self.failure: str | None = None
        self.capabilities: Json | None = None
        """What the server declared when it last connected."""
        self._config, self._on_failure = config, on_failure
        self._auth, self._headers, self._elicits = auth, headers or {}, elicits
        self._connect_timeout = config.connect_timeout or connect_timeout
        self._call_timeout = config.timeout or call_timeout
        self.tools = ToolList(config, on_tools, self._connect_timeout, max_tools)
        self._connection: Connection | None = None
        self._latest: Connection | None = None  # the same, from before it is up
        self._held: dict[str, tuple[Connection, RunningCall, asyncio.TimerHandle]] = {}  # by request state
        self._calling, self._last_used = 0, time.monotonic()
        self._closed = self.needs_sign_in = False
        self._wake, self._attempted = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._scope: anyio.CancelScope | None = None

    @property
    def idle_seconds(self) -> float:
        """The time since the last call. It is 0 while a call runs or waits for an answer."""
        return 0 if self._calling or self._held else time.monotonic() - self._last_used

    @property
    def silent_seconds(self) -> float:
        """The time since the server last sent anything, or since the attempt to connect began."""
        return time.monotonic() - self._latest.last_heard if self._latest else 0

    async def start(self) -> None:
        """Return after the first attempt to connect, however it went."""
        if self._config.problem:
            self._fail(self._config.problem)
            return
        self._task = asyncio.create_task(self._supervise())
        await self._attempted.wait()

    async def close(self) -> None:
        self._closed = True
        self._wake.set()
        for state in list(self._held):
            self._abandon(state)
        if self._connection:
            self._connection.end()
        elif self._scope:
            self._scope.cancel()
        if self._task:
            await self._task

    async def call(
        self, tool: str, arguments: Json, requester: Requester | None = None, reply: Json | None = None
    ) -> Json:
        """Return the result as the server sent it. Cancelling this tells the server.

        A server's questions come back as an `input_required` result, on either generation of the protocol. Call again
        with a `reply` that holds `inputResponses` and that result's `requestState`.
        """
        if not self._config.offers(tool):
            raise self._error(f"does not offer {tool!r}, since its config leaves that tool out")
        requester, reply, changes = requester or Requester(), reply or {}, self.tools.changes
        self._calling += 1
        try:
            if str(reply.get("requestState")).startswith(HELD):
                result = await self._continue(reply, requester)
            else:
                result = await self._send({"name": tool, "arguments": arguments} | reply, requester)
            if self.tools.changes != changes:
                await self.tools.catch_up()
        finally:
            self._calling, self._last_used = self._calling - 1, time.monotonic()
        if result.get("isError"):
            return self._without_keys(result)
        return result

    async def request(self, method: str, params: Json) -> Json:
        """Return the result of a request that is no tool call, as the server sent it."""
        if "_meta" in params:
            params = params | {"_meta": passed_on(params["_meta"] or {})}
        for _ in range(2):
            connection = await self._connected()
            answer = asyncio.create_task(connection.request(method, params))
            events: list[asyncio.Future[Any]] = [answer, connection.ended]
            try:
                await asyncio.wait(events, timeout=self._call_timeout, return_when=asyncio.FIRST_COMPLETED)
                if answer.done():
                    return answer.result()
            except NotSent as error:
                connection.end(error)
                continue
            except Refused as error:
                raise RequestRefused(str(self._error(f"refused {method}: {error}")), error.code) from None
            except Exception as error:  # an auth object may raise anything
                raise self._error(f"did not answer {method}: {self._reason(error)}") from None
            finally:
                answer.cancel()
            if connection.ended.done():
                raise self._error(f"was lost before it answered {method}")
            raise self._error(f"did not answer {method} within {self._call_timeout:g} s")
        raise self._error("keeps closing its connection")

    def _without_keys(self, failure: Json) -> Json:
        """Mask keys in an error result, since servers quote the key that they refused."""

        def masked(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: masked(each) for key, each in value.items()}
            if isinstance(value, list):
                return [masked(each) for each in value]
            return self._config.secrets.mask_keys(value) if isinstance(value, str) else value

        return {key: masked(value) for key, value in failure.items()}

    async def _send(self, params: Json, requester: Requester) -> Json:
        for _ in range(2):
            connection = await self._connected()
            try:
                return await self._outcome(connection, connection.start_call(params, requester))
            except NotSent as error:
                connection.end(error)
        raise self._error("keeps closing its connection")

    async def _continue(self, reply: Json, requester: Requester) -> Json:
        """Answer the questions of a call that was held open. No other connection can, and it must not run again."""
        if reply["requestState"] not in self._held:
            raise self._error(f"is no longer waiting for this answer, so the call was not finished. {_MAY_HAVE_RUN}")
        connection, call, expiry = self._held.pop(reply["requestState"])
        expiry.cancel()
        call.requester = requester
        for key, answer in reply.get("inputResponses", {}).items():
            call.questions.pop(key).reply(answer)
        return await self._outcome(connection, call)

    def _abandon(self, state: str) -> None:
        _, call, expiry = self._held.pop(state)
        expiry.cancel()
        call.task.cancel()

    async def _connected(self) -> Connection:
        is_down = self._connection is None or self._connection.ended.done()
        if is_down and not (self._closed or self._config.problem):
            self._wake.set()
            await self._attempted.wait()
        if self._closed:
            raise self._error("is closed")
        if self._connection is None:
            kind = SignInError if self.needs_sign_in else ServerDown
            raise self._error(f"is unavailable: {self.failure}", kind)
        return self._connection

    async def _outcome(self, connection: Connection, call: RunningCall) -> Json:
        """Wait until the call ends or has a question."""
        if not (call.task.done() or call.questions):
            call.changed.clear()
        changed = asyncio.create_task(call.changed.wait())
        events: list[asyncio.Future[Any]] = [changed, connection.ended]
        try:
            await asyncio.wait(events, timeout=self._call_timeout, return_when=asyncio.FIRST_COMPLETED)
            if connection.ended.done():  # the answer may have come just before the end
                await asyncio.wait([call.task], timeout=0.1)
        except asyncio.CancelledError:
            call.task.cancel()
            raise
        finally:
            changed.cancel()
        if call.task.done() and not call.task.cancelled():
            return self._result(connection, call)
        if call.questions and not connection.ended.done():
            state = HELD + call.token
            expiry = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._abandon, state)
            self._held[state] = connection, call, expiry
            return call.input_required()
        call.task.cancel()
        if connection.ended.done():
            raise self._error(f"was lost in mid-call. {_MAY_HAVE_RUN}")
        await self._drop_if_hung(connection)
        raise self._error(f"did not answer within {self._call_timeout:g} s. {_MAY_HAVE_RUN}")

    def _result(self, connection: Connection, call: RunningCall) -> Json:
        try:
            return call.task.result()
        except NotSent:
            raise
        except Refused as error:
            raise self._error(f"refused the call: {error}") from None
        except Lost:
            connection.check_soon()
            raise self._error(f"was lost in mid-call. {_MAY_HAVE_RUN}") from None
        except Exception as error:  # an auth object may raise anything
            if refuses_token(error):
                raise self._error(f"did not run the call: {self._reason(error)}", SignInError) from None
            if isinstance(error, HTTPFailure):
                connection.check_soon()
                if error.status >= 500:
                    raise self._error(f"answered {error}. {_MAY_HAVE_RUN}") from None
                raise self._error(f"answered {error}") from None
            raise self._error(f"was not sent the call: {str(error) or type(error).__name__}") from None

    async def _drop_if_hung(self, connection: Connection) -> None:
        """Drop the connection unless it answers a ping, so that a server that is only slow keeps its state."""
        try:
            with anyio.fail_after(min(_PING_SECONDS, self._call_timeout)):
                await connection.ping()
        except (TimeoutError, NotSent, Lost):
            connection.end()
        except Exception:  # any other failure is an answer too
            pass

    async def _watch(self, connection: Connection) -> None:
        """End the connection once an HTTP server is gone, of which no closed pipe tells."""
        while not connection.ended.done():
            with anyio.move_on_after(_CHECK_EVERY_SECONDS):
                await connection.needs_check.wait()
            connection.needs_check.clear()
            try:
                with anyio.move_on_after(_PING_SECONDS):  # a server that is busy has not gone
                    await connection.ping()
            except Exception as error:
                is_idle = not connection.calls.by_token
                if isinstance(error, NotSent) or (is_idle and http_status(error) in (401, 502, 503)):
                    connection.end(error)
                elif isinstance(error, Lost):
                    connection.check_soon()
            await anyio.sleep(_FIRST_RETRY)

    async def _supervise(self) -> None:
        hide_from_logs(self._config.secrets)
        delay = _FIRST_RETRY
        while not self._closed:
            self._wake.clear()
            began = time.monotonic()
            error, was_up = await self._connect_and_hold()
            if error and not self._closed and not (was_up and isinstance(error, SessionExpired)):
                self.needs_sign_in = refuses_token(error)
                self._fail(self._reason(error))
            if not was_up:
                self._wake.clear()
                self._end_attempt()
            elif time.monotonic() - began > delay:
                delay = _FIRST_RETRY
            if error and not self._closed:
                with anyio.move_on_after(delay):
                    await self._wake.wait()
                delay = min(2 * delay, _LAST_RETRY)
        self._end_attempt()

    async def _connect_and_hold(self) -> tuple[BaseException | None, bool]:
        """Try each way to connect. Return why the connection failed or ended, and whether it was ever up."""
        ways = [(transport, False) for transport in self._config.transports or [self._config.connection["transport"]]]
        errors: list[BaseException] = []
        for transport, initialize_first in ways:
            connection = self._latest = Connection(self.tools.mark_changed)
            try:
                await self._hold(connection, transport, initialize_first)
            except Exception as error:  # transports raise groups of anything
                errors.append(first_cause(error))
                connection.end(Lost(str(errors[-1]) or "it closed the connection"))
            if self._closed:
                self._connection = None
                return None, True
            if self._connection is connection:
                self._connection = None
                return connection.ended.result(), True
            if refuses_token(errors[-1]):
                return errors[-1], False
            if isinstance(errors[-1], TimeoutError | NotSent) and transport != "stdio":
                break
            if isinstance(errors[-1], Lost) and connection.ended_at_discovery:
                ways.append((transport, True))  # some older servers exit at a request that they do not know
        return errors[0], False

    async def _hold(self, connection: Connection, transport: str, initialize_first: bool) -> NoReturn:
        """Hold one connection until it ends, and raise why. It is entered and left in one task, as anyio requires."""
        with anyio.move_on_after(self._connect_timeout) as self._scope:
            async with (
                self._streams(connection, transport) as streams,
                connection.over(streams[0], streams[1], elicits=self._elicits),
                anyio.create_task_group() as tasks,
            ):
                try:
                    await connection.negotiate(initialize_first=initialize_first or transport == "sse")
                    tasks.start_soon(self.tools.subscribe, connection)
                    await self.tools.refresh(connection)
                    self._scope.deadline = math.inf
                    self._connection, self.failure = connection, None
                    self.capabilities = connection.capabilities
                    self._wake.clear()
                    self._end_attempt()
                    tasks.start_soon(self.tools.follow, connection)
                    if transport != "stdio":
                        tasks.start_soon(self._watch, connection)
                    await asyncio.wait([connection.ended])
                finally:
                    self._scope.deadline = anyio.current_time() + _CLOSE_SECONDS
                    tasks.cancel_scope.cancel()
        if self._scope.cancel_called:
            raise TimeoutError
        raise Lost("it closed the connection")

    @contextlib.asynccontextmanager
    async def _streams(self, connection: Connection, transport: str) -> AsyncIterator[Any]:
        async with contextlib.AsyncExitStack() as stack:
            if transport == "stdio":
                streams = stdio_streams(self._config)
            else:
                headers = sdk.http.Headers(self._config.connection.get("headers"))
                headers.update(self._headers)
                client = HTTPClient(connection, headers, self._auth, self._connect_timeout)
                stack.push_async_callback(client.aclose)
                connect = sdk.sse_streams if transport == "sse" else sdk.http_streams
                streams = connect(self._config.connection["url"], client)
            yield await stack.enter_async_context(streams)

    def _end_attempt(self) -> None:
        attempted, self._attempted = self._attempted, asyncio.Event()
        attempted.set()

    def _fail(self, reason: str) -> None:
        first, self.failure = self.failure is None, reason
        if first:
            self._on_failure(reason)

    def _reason(self, error: BaseException) -> str:
        return reason_for(error, self._config, self._connect_timeout)

    def _error(self, what: str, kind: type[ServerError] = ServerError) -> ServerError:
        if kind is not SignInError:
            what = self._config.secrets.mask_all(what)
        return kind(f"MCP server {self._config.name!r} {shorten(printable(what), 2000)}.")
