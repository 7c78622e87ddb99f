"""The live servers of one catalog, started together and called from sync or async code."""

import asyncio
import atexit
import contextlib
import contextvars
import warnings
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import background_loop, running_loop, submit
from langchain_uimcp._fork import ForkAware, Lock, delay_fork, never_finalize
from langchain_uimcp.errors import ServerError, UIMCPWarning, missing_extra
from langchain_uimcp.mcp_client.auth import UserAccess, is_per_user, user_access
from langchain_uimcp.mcp_client.calls import ToolCall
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.failures import Outage
from langchain_uimcp.mcp_client.pool import ConnectionPool, OnTools, UserListing
from langchain_uimcp.mcp_client.questions import Elicitation
from langchain_uimcp.mcp_client.running import Requester
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.locator import Scope

if TYPE_CHECKING:
    from langchain_uimcp.mcp_client.session import ServerSession

T = TypeVar("T")

_RENEWAL_SECONDS = 2


class LiveServers(ForkAware):
    """A session with each server of an MCP config, or one for each user. A forked child makes sessions of its own.

    Args:
        read_configs: Returns the servers' configs. It may block.
        on_listing: Gets a server's name, tool definitions and instructions each time that it lists its tools, unless it
            is a per-user server. It may block.
    """

    def __init__(
        self,
        read_configs: Callable[[], Sequence[ServerConfig]],
        on_listing: Callable[[str, list[Json], str], None],
        *,
        max_tools: int,
        fail_fast: bool,
        connect_timeout: float,
        call_timeout: float,
        elicitation: Elicitation = "interrupt",
        max_connections: int,
        idle_timeout: float,
    ) -> None:
        self.has_started = False
        """Whether each server has had its first attempt to connect, here or in the process that forked this one."""
        self._read_configs, self._on_listing, self._fail_fast = read_configs, on_listing, fail_fast
        self._limits = connect_timeout, call_timeout, max_tools
        self._elicitation = elicitation
        self._lock, self._loading = Lock(), Lock()
        self._configs: Sequence[ServerConfig] | None = None
        self._sessions: dict[str, ServerSession] = {}
        self._per_user: dict[str, ServerConfig] = {}
        self._new_pool = partial(ConnectionPool, self._user_session, max_connections, idle_timeout, connect_timeout)
        self._pool = self._new_pool()
        self._starting: Future[None] | None = None
        self._closed = False
        super().__init__()

    def __iter__(self) -> Iterator[str]:
        return (config.name for config in self.load())

    def after_fork(self) -> None:
        never_finalize((self._sessions, self._pool, self._starting))
        self._sessions, self._pool, self._starting = {}, self._new_pool(), None
        atexit.unregister(self._close_at_exit)

    @property
    def failures(self) -> dict[str, str]:
        return {name: session.failure for name, session in self._sessions.items() if session.failure}

    @property
    def capabilities(self) -> dict[str, Json]:
        """What each shared server that has been up declared."""
        return {name: each.capabilities for name, each in self._sessions.items() if each.capabilities is not None}

    def load(self) -> Sequence[ServerConfig]:
        """Read the configs and import the MCP SDK, once. Both block."""
        if self._configs is None:
            with delay_fork(), self._loading:
                if self._configs is None:
                    configs = self._read_configs()
                    try:
                        import langchain_uimcp.mcp_client.http_auth
                        import langchain_uimcp.mcp_client.session  # noqa: F401
                    except ImportError as error:
                        raise missing_extra("Connecting to an MCP server", "mcp") from error
                    self._per_user = {config.name: config for config in configs if is_per_user(config)}
                    self._configs = configs
        return self._configs

    def start(self) -> Future[None]:
        """Start the servers once. The future is done when each has had its first attempt to connect."""
        with self._lock:
            if self._starting is None:
                delay_fork.for_callbacks_of(background_loop())
                self._starting = _submit_as_nobody(self._start())
                atexit.register(self._close_at_exit)
            return self._starting

    def access(self, server: str, config: RunnableConfig, scope: Scope) -> UserAccess | None:
        """Return how a run's user reaches a per-user server, if they may. This blocks."""
        return user_access(self._per_user[server], config, scope)

    def listings_for(self, config: RunnableConfig, scope: Scope) -> list[UserListing]:
        """Return what the per-user servers list for a run's user, once the others have started.

        This blocks, but not for a server that has gone silent while it connects: see `wait_for_user`.
        """
        pending = []
        for server in self._per_user:
            try:
                if access := self.access(server, config, scope):
                    pending.append(submit(self._listing(access)))
            except ServerError as error:
                _warn_for_user(server, str(error))
        return [listing for future in pending if (listing := future.result())]

    def wait_for_user(self, config: RunnableConfig, scope: Scope, is_wanted: Callable[[str], bool]) -> None:
        """Block until a run's user has had a first attempt to connect to each wanted per-user server."""
        pending = []
        for server in filter(is_wanted, self._per_user):
            with contextlib.suppress(ServerError):  # `outages` tells of it
                if access := self.access(server, config, scope):
                    pending.append(submit(self._first_attempt(access)))
        wait(pending)

    def outages(self, config: RunnableConfig, scope: Scope, is_wanted: Callable[[str], bool]) -> list[Outage]:
        """Return the wanted servers that a run's user cannot use now. This blocks on their auth functions."""
        found = [_outage(name, session) for name, session in self._sessions.items() if is_wanted(name)]
        for server in filter(is_wanted, self._per_user):
            try:
                access = self.access(server, config, scope)
            except ServerError as error:
                found.append(Outage(server, _failure(server, f"{error}; sign in to it again"), needs_sign_in=True))
                continue
            if access is None:
                continue
            connection = self._pool.find(access)
            if connection and connection.first_attempt.done():
                found.append(_outage(server, connection.session))
            elif connection:
                advice = "If you need its tools, search with its name."
                found.append(Outage(server, f"MCP server {server!r} is still connecting. {advice}"))
        return [outage for outage in found if outage]

    def renew_expired_lists(self) -> None:
        """List again where a `ttlMs` has run out. Off an event loop, give prompt servers a moment to answer."""
        lists = [session.tools for session in self._sessions.values() if session.tools.has_expired]
        renewals = [_submit_as_nobody(each.renew_if_expired()) for each in lists]
        if renewals and running_loop() is None:
            wait(renewals, _RENEWAL_SECONDS)

    def call(self, server: str, tool: str, arguments: Json, access: UserAccess | None = None) -> ToolCall:
        """Return a tool call that is ready to run. One to a per-user server needs its user's `access`."""

        def send(requester: Requester, reply: Json) -> Future[Json]:
            self.start()
            if access:
                return submit(self._call_as(access, tool, arguments, requester, reply))
            return _submit_as_nobody(self._call(server, tool, arguments, requester, reply))

        return ToolCall(server, tool, arguments, send, self._elicitation)

    def request(self, server: str, method: str, params: Json) -> Future[Json]:
        """Send a shared server a request that is no tool call."""
        self.start()
        return _submit_as_nobody(self._request(server, method, params))

    def close(self) -> Future[None]:
        self._closed = True
        atexit.unregister(self._close_at_exit)
        return submit(self._close())

    def _close_at_exit(self) -> None:
        with contextlib.suppress(TimeoutError):
            submit(self._close()).result(timeout=10)

    async def _start(self) -> None:
        import anyio.to_thread

        # With the configs at hand nothing is awaited here, so a child's first call finds its session.
        configs = await anyio.to_thread.run_sync(self.load) if self._configs is None else self._configs
        self._sessions = {
            each.name: self._new_session(each, partial(self._listed, each.name), partial(self._failed, each.name))
            for each in configs
            if each.name not in self._per_user
        }
        if self._closed:
            await self._close()
        for attempt in asyncio.as_completed([session.start() for session in self._sessions.values()]):
            await attempt
            if self._fail_fast and not self.has_started and (failures := self.failures):
                await self._close()
                raise ServerError(" ".join(_failure(name, why) for name, why in failures.items()))
        self.has_started = True

    def _user_session(self, config: ServerConfig, on_tools: OnTools) -> "ServerSession":
        return self._new_session(config, on_tools, partial(_warn_for_user, config.name))

    def _new_session(
        self, config: ServerConfig, on_tools: OnTools, on_failure: Callable[[str], None]
    ) -> "ServerSession":
        from langchain_uimcp.mcp_client.http_auth import http_auth
        from langchain_uimcp.mcp_client.session import ServerSession

        auth, elicits = http_auth(config), self._elicitation is not None
        return ServerSession(config, on_tools, on_failure, *self._limits, auth=auth, elicits=elicits)

    async def _call(self, server: str, tool: str, arguments: Json, requester: Requester, reply: Json) -> Json:
        return await self._sessions[server].call(tool, arguments, requester, reply)

    async def _request(self, server: str, method: str, params: Json) -> Json:
        if server not in self._sessions:
            await asyncio.shield(asyncio.wrap_future(self.start()))
        if server not in self._sessions:
            raise ServerError(f"The catalog has no shared MCP server named {server!r}.")
        return await self._sessions[server].request(method, params)

    async def _listing(self, access: UserAccess) -> UserListing | None:
        try:
            async with self._pool.connection(access) as connection:
                await connection.wait_while_answering()
                await connection.session.tools.renew_if_expired()
                return connection.listing
        except ServerError as error:
            _warn_for_user(access.server.name, str(error))
            return None

    async def _first_attempt(self, access: UserAccess) -> None:
        async with self._pool.connection(access) as connection:
            await asyncio.shield(connection.first_attempt)

    async def _call_as(self, access: UserAccess, tool: str, arguments: Json, requester: Requester, reply: Json) -> Json:
        async with contextlib.AsyncExitStack() as stack:
            try:
                connection = await stack.enter_async_context(self._pool.connection(access))
                await asyncio.shield(connection.first_attempt)
                if connection.listing and all(each["name"] != tool for each in connection.listing.definitions):
                    raise ServerError(f"it does not list {tool!r} for this user")
            except ServerError as error:
                raise ServerError(_failure(access.server.name, str(error))) from None
            return await connection.session.call(tool, arguments, requester, reply)

    async def _close(self) -> None:
        await asyncio.gather(self._pool.close(), *(session.close() for session in self._sessions.values()))

    def _listed(self, server: str, definitions: list[Json], instructions: str) -> None:
        with delay_fork():
            self._on_listing(server, definitions, instructions)

    def _failed(self, server: str, reason: str) -> None:
        if not self._fail_fast or self.has_started:
            _warn(_failure(server, reason))


def _submit_as_nobody(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Leave the caller's context variables behind, or a shared connection's auth could act as that caller for all."""
    return contextvars.Context().run(submit, work)


def _outage(server: str, session: "ServerSession") -> Outage | None:
    reason = session.failure
    return Outage(server, _failure(server, reason), session.needs_sign_in) if reason else None


def _warn_for_user(server: str, reason: str) -> None:
    _warn(f"MCP server {server!r} is unavailable to a user: {reason}.")


def _warn(text: str) -> None:
    with contextlib.suppress(UIMCPWarning):  # a filter that raises must not end the retries
        warnings.warn(text, UIMCPWarning, stacklevel=1)


def _failure(server: str, reason: str) -> str:
    return f"MCP server {server!r} is unavailable: {reason}."
