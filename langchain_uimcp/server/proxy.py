"""What the server does for its clients, whichever SDK and transport carry it."""

import asyncio
import contextlib
import copy
import secrets
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import anyio
from cachetools import LRUCache
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import off_loop
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.resources import LISTS, ResourcesAndPrompts
from langchain_uimcp.server.running_call import RunningCall
from langchain_uimcp.server.tools import Answer, FixedTools

NAME = "uimcp"
_CLIENTS_KEPT = 1024
_INSTRUCTIONS_WAIT = 1  # seconds from the start in which a quick upstream gets its instructions into the handshake
_NOTIFY_SECONDS = _WATCH_SECONDS = 1
_HANDLE = "uimcp_session"
_HANDLE_SCHEMA = {"type": "string", "description": "The value from an earlier answer, once you have one."}

Notify = Callable[[], Awaitable[None]]


class Proxy:
    """Answers each session's requests, and tells clients when a list changes. It runs on one loop.

    A session of `None` is a client that cannot be told from any other. Its calls share nothing, unless they pass back
    the handle that an answer gave it.
    """

    def __init__(self, tools: FixedTools) -> None:
        self._tools, self._namespace = tools, uuid.uuid4()
        self._resources = ResourcesAndPrompts(tools)
        self._changed = asyncio.Event()
        self._listeners: LRUCache[str | None, Notify] = LRUCache(_CLIENTS_KEPT)
        self._resource_listeners: LRUCache[tuple[str | None, str], Notify] = LRUCache(_CLIENTS_KEPT)
        self._handles: LRUCache[str, bool] = LRUCache(_CLIENTS_KEPT)
        self._announced: list[Json] | None = None  # the oldest list that a client may believe to be current

    async def list_tools(self, session: str | None, notify: Notify) -> Json:
        """Return the result of `tools/list`. `notify` will tell this client of the next change."""
        config = self._config(secrets.token_hex() if session is None else session)
        tools = await off_loop(self._tools.list_tools, config)
        self._listeners[session], self._announced = notify, self._announced or tools
        self._changed.set()  # an upstream may have come up meanwhile
        if session is None:
            tools = copy.deepcopy(tools)
            for tool in tools:
                tool["inputSchema"]["properties"][_HANDLE] = _HANDLE_SCHEMA
        return {"tools": tools}

    def call_tool(self, session: str | None, name: str, arguments: Json, elicitation: Any, meta: Json) -> RunningCall:
        """Start a call. `elicitation` is the client's capability of that name."""
        arrived = time.perf_counter()  # now, since the call's thread may start late
        arguments, notes = dict(arguments), []
        if session is None:
            handle = str(arguments.pop(_HANDLE, ""))
            if not self._handles.get(handle):  # two models could make up the same one
                handle = secrets.token_urlsafe(12)
                self._handles[handle] = True
                notes = [f'Give each later call to this server "{_HANDLE}": "{handle}", or it starts afresh.']
            session = f"handle {handle}"
        config = self._config(session)

        def work() -> Answer:
            try:
                answer = self._tools.answer(name, arguments, config, arrived)
            except ActionError as error:
                answer = Answer(ToolMessage(str(error), status="error", tool_call_id=""))
            return replace(answer, notes=[*answer.notes, *notes])

        return RunningCall(work, session, elicitation, meta)

    async def pass_on(self, session: str | None, method: str, params: Json, notify: Mapping[str, Notify]) -> Json:
        """Answer a request about resources or prompts. `notify` tells this client that a list of either has changed."""
        if kind := LISTS.get(method):
            self._resource_listeners[session, kind.capability] = notify[kind.capability]
        return await self._resources.answer(method, params)

    @contextlib.asynccontextmanager
    async def following_upstreams(self, server: Any) -> AsyncIterator[None]:
        """Keep the SDK server's `instructions` and the clients' lists up to date."""
        loop, upstreams = asyncio.get_running_loop(), self._tools.upstreams

        def changed() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(self._changed.set)

        async def update() -> None:
            with contextlib.suppress(Exception):  # such as a store's, which a client's own request will report
                await self._update(server)

        async def follow() -> None:
            while await self._changed.wait():
                self._changed.clear()
                await update()

        upstreams.on_change = changed
        await off_loop(upstreams.wait_for_start, _INSTRUCTIONS_WAIT)
        await update()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(follow)
            tasks.start_soon(self._watch_resources)
            yield
            tasks.cancel_scope.cancel()

    async def _update(self, server: Any) -> None:
        server.instructions = await off_loop(self._tools.instructions)
        if self._announced is None or (tools := await off_loop(self._tools.definitions)) == self._announced:
            return
        self._announced = tools
        await _tell(self._listeners.values())

    async def _watch_resources(self) -> None:
        """Tell clients when a server with resources or prompts comes up or goes down."""
        earlier: dict[str, Json] = {}
        while True:
            now = self._tools.upstreams.capabilities
            changed = {kind for name in now.keys() ^ earlier.keys() for kind in (now | earlier)[name]}
            await _tell(notify for (_, kind), notify in self._resource_listeners.items() if kind in changed)
            earlier = now
            await anyio.sleep(_WATCH_SECONDS)

    def _config(self, session: str) -> RunnableConfig:
        return {"configurable": {"thread_id": uuid.uuid5(self._namespace, session).hex}}


async def _tell(listeners: Iterable[Notify]) -> None:
    for notify in set(listeners):
        gone = contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError)
        with gone, anyio.move_on_after(_NOTIFY_SECONDS):
            await notify()


def session_of(request: Any) -> str:
    """Name the session of a client that shook hands, given its HTTP request. Over stdio there is only one."""
    return "" if request is None else str(request.headers.get("mcp-session-id"))
