"""The connections that users have to per-user servers. They live on the background loop."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from langchain_uimcp.errors import ServerError
from langchain_uimcp.mcp_client.auth import UserAccess
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.schema.walk import Json

if TYPE_CHECKING:
    from langchain_uimcp.mcp_client.session import ServerSession

MAX_CONNECTIONS, IDLE_SECONDS = 100, 300
_SILENT_SECONDS = 1.0

OnTools = Callable[[list[Json], str], None]
NewSession = Callable[[ServerConfig, OnTools], "ServerSession"]


@dataclass(frozen=True)
class UserListing:
    """What one server lists for one user."""

    server: str
    definitions: list[Json]
    instructions: str
    digest: str


class UserConnection:
    def __init__(self, access: UserAccess, new_session: NewSession) -> None:
        self.listing: UserListing | None = None
        self.callers = 0
        self.idle_timer: asyncio.TimerHandle | None = None
        self._server = access.server.name
        self.session = new_session(access.own_config(), self._listed)
        self.first_attempt = asyncio.create_task(self.session.start())

    @property
    def awaits_answer(self) -> bool:
        """Whether a call is held open while a person answers the server's question."""
        return not self.callers and not self.session.idle_seconds

    async def wait_while_answering(self) -> None:
        """Wait for the first attempt to connect, but not for a server that has gone silent."""
        while not self.first_attempt.done() and (left := _SILENT_SECONDS - self.session.silent_seconds) > 0:
            await asyncio.wait([self.first_attempt], timeout=left)

    def _listed(self, definitions: list[Json], instructions: str) -> None:
        digest = hashlib.sha256(ascii([self._server, definitions, instructions]).encode()).hexdigest()
        self.listing = UserListing(self._server, definitions, instructions, digest)


class ConnectionPool:
    """At most `max_connections` connections. One closes when it has been idle too long, or to make room."""

    def __init__(self, new_session: NewSession, max_connections: int, idle_timeout: float, max_wait: float) -> None:
        self._new_session, self._max_connections = new_session, max_connections
        self._idle_timeout, self._max_wait = idle_timeout, max_wait
        self._open: dict[str, UserConnection] = {}  # by the access key, least recently used first
        self._closing: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._closed = False

    @contextlib.asynccontextmanager
    async def connection(self, access: UserAccess) -> AsyncIterator[UserConnection]:
        """Hold the user's connection open. Its first attempt to connect may still be under way."""
        try:
            async with asyncio.timeout(self._max_wait):
                connection = await self._find_or_open(access)
        except TimeoutError:
            raise ServerError(f"all {self._max_connections} connections are busy; raise max_connections") from None
        connection.callers += 1
        if connection.idle_timer:
            connection.idle_timer.cancel()
        try:
            yield connection
        finally:
            connection.callers -= 1
            if not connection.callers and not self._closed:
                self._open[access.key] = self._open.pop(access.key)
                self._start_idle_timer(access.key)
                self._notify()

    def find(self, access: UserAccess) -> UserConnection | None:
        return self._open.get(access.key)

    async def close(self) -> None:
        self._closed = True
        for key in list(self._open):
            self._end(key)
        self._notify()
        await asyncio.gather(*self._closing)

    async def _find_or_open(self, access: UserAccess) -> UserConnection:
        while access.key not in self._open:
            if self._closed:
                raise ServerError("its catalog is closed")
            if len(self._open) + len(self._closing) < self._max_connections:
                self._open[access.key] = UserConnection(access, self._new_session)
                self._notify()  # another call of this user may be waiting
            elif unused := [key for key, each in self._open.items() if not each.callers]:
                await asyncio.wait([self._end(min(unused, key=lambda key: self._open[key].awaits_answer))])
            else:
                await self._changed.wait()
        return self._open[access.key]

    def _start_idle_timer(self, key: str) -> None:
        def expire() -> None:
            if self._open[key].awaits_answer:
                self._start_idle_timer(key)
            else:
                self._end(key)

        self._open[key].idle_timer = asyncio.get_running_loop().call_later(self._idle_timeout, expire)

    def _end(self, key: str) -> asyncio.Task[None]:
        connection = self._open.pop(key)
        if connection.idle_timer:
            connection.idle_timer.cancel()
        self._closing.add(task := asyncio.create_task(connection.session.close()))
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._closing.discard(task)
        self._notify()

    def _notify(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
