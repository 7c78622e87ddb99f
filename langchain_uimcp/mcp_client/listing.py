"""Lists a server's tools, and lists them again when they change, apart from the calls."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_thread

from langchain_uimcp.errors import ServerError
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.connection import Connection
from langchain_uimcp.mcp_client.protocol import Refused, is_for_app_only
from langchain_uimcp.schema.walk import Json

logger = logging.getLogger(__name__)

_CORE_FIELDS = ("name", "description", "inputSchema")
_LOOKALIKES = ("name", "description", "inputschema", "input_schema", "parameters", "function")
_MAX_PAGES = 10_000
_MAX_REPORTS = 100
_PROMPT_SECONDS = 0.5
_SHORTEST_TTL = 1.0  # one step of an agent reads the list several times, and mcp 2's servers give 0 by default
_FREE_REPEATS = 3
_LONGEST_PAUSE, _LONGEST_RETRY = 5.0, 60.0


class ToolList:
    """One server's tool list. `changes` counts the times that the server has said it changed."""

    def __init__(
        self, config: ServerConfig, on_tools: Callable[[list[Json], str], None], timeout: float, max_tools: int
    ) -> None:
        self.changes = 0
        self._config, self._on_tools, self._timeout, self._max_tools = config, on_tools, timeout, max_tools
        self._tools: list[Json] = []
        self._reported: set[str] = set()
        self._stale, self._current = asyncio.Event(), asyncio.Event()
        self._applying = asyncio.Lock()
        self._is_prompt = True
        self._expires_at, self._waits_at_expiry = math.inf, False

    @property
    def has_expired(self) -> bool:
        """Whether the list's `ttlMs` has run out, and nobody has asked for a new one yet. Any thread may read this."""
        return time.monotonic() >= self._expires_at

    async def renew_if_expired(self) -> None:
        if self.has_expired:
            self._expires_at = math.inf
            self._stale.set()
            self._current.clear()
            if self._waits_at_expiry:
                await self.catch_up()

    def mark_changed(self) -> None:
        self.changes += 1
        self._stale.set()
        self._current.clear()

    async def catch_up(self) -> None:
        """Give a server that lists promptly a moment, so that the next model call sees what a tool call changed."""
        if self._is_prompt:
            with anyio.move_on_after(_PROMPT_SECONDS) as waiting:
                await self._current.wait()
            async with self._applying:
                self._is_prompt = self._current.is_set() or not waiting.cancelled_caught

    async def refresh(self, connection: Connection) -> bool:
        """List the tools, hand them on, and return whether they have changed."""
        self._stale.clear()
        self._expires_at, began = math.inf, time.monotonic()
        with anyio.fail_after(self._timeout):
            tools, ttl = await self._fetch(connection)
        is_quick = time.monotonic() - began < _PROMPT_SECONDS
        self._waits_at_expiry = is_quick and (ttl > 0 or not _announces_changes(connection))
        connection.has_listed = True
        connection.schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
        async with self._applying:
            await anyio.to_thread.run_sync(self._on_tools, tools, connection.instructions)
            if not self._stale.is_set():
                self._current.set()
        self._expires_at = time.monotonic() + max(ttl, _SHORTEST_TTL)
        earlier, self._tools = self._tools, tools
        return tools != earlier

    async def follow(self, connection: Connection) -> None:
        """List again after each change, ever more slowly while that fails or brings nothing new."""
        repeats = failures = changes = 0
        while True:
            await self._stale.wait()
            if changes == self.changes:  # the server did not ask for this one
                repeats = 0
            changes = self.changes
            try:
                is_news = await self.refresh(connection)
            except Exception as error:  # the last list stands, and calls go on
                logger.info("Server %r did not list its tools again: %s", self._config.name, type(error).__name__)
                self._is_prompt, failures = False, failures + 1
                self._current.set()
                await anyio.sleep(_pause(failures, _LONGEST_RETRY))
                self._stale.set()
                continue
            failures = 0
            if is_news and not self._stale.is_set():
                repeats = 0
            else:
                repeats += 1
            if repeats > _FREE_REPEATS:
                self._is_prompt = False
                self._current.set()
                await anyio.sleep(_pause(repeats - _FREE_REPEATS, _LONGEST_PAUSE))
            self._is_prompt = repeats <= _FREE_REPEATS or not self._stale.is_set()

    async def subscribe(self, connection: Connection) -> None:
        """Ask a server of the stateless revision for its changes, which it does not send unasked."""
        attempts = 0
        if connection.is_stateless and _announces_changes(connection):
            while True:
                try:
                    await connection.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
                except Refused:
                    return
                except Exception:
                    connection.check_soon()
                attempts += 1
                await anyio.sleep(_pause(attempts, _LONGEST_RETRY))
                self._stale.set()

    async def _fetch(self, connection: Connection) -> tuple[list[Json], float]:
        """Return the tools, and for how many seconds all of their pages are good."""
        tools: dict[str, Json] = {}
        cursors: set[str | None] = set()
        cursor, ttl = None, math.inf
        while "tools" in connection.capabilities and cursor not in cursors:
            if len(cursors) >= _MAX_PAGES:
                raise ServerError(f"its tool list has over {_MAX_PAGES:,} pages")
            cursors.add(cursor)
            page = await connection.request("tools/list", {} if cursor is None else {"cursor": cursor})
            if not isinstance(page.get("tools"), list):
                raise ServerError("its answer to tools/list has no list of tools")
            if isinstance(page.get("ttlMs"), int | float):
                ttl = min(ttl * 1000, page["ttlMs"]) / 1000
            for tool in page["tools"]:
                if problem := _problem(tool):
                    if problem not in self._reported and len(self._reported) < _MAX_REPORTS:
                        self._reported.add(problem)
                        logger.warning("Server %r lists a tool that is left out: %s.", self._config.name, problem)
                elif self._config.offers(tool["name"]) and not is_for_app_only(tool):
                    tools[tool["name"]] = {key: tool[key] for key in tool if _is_kept(key, tool[key])}
            if len(tools) > self._max_tools:
                raise ServerError(f"it lists over {self._max_tools:,} tools")
            cursor = page["nextCursor"] if isinstance(page.get("nextCursor"), str) else None
        return list(tools.values()), ttl


def _announces_changes(connection: Connection) -> bool:
    capability = connection.capabilities.get("tools")
    return isinstance(capability, dict) and bool(capability.get("listChanged"))


def _problem(tool: Any) -> str:
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str) or not tool["name"].strip():
        return "it has no name"
    if not isinstance(tool.get("description") or "", str):
        return f"the description of {tool['name'][:80]!r} is not text"
    if isinstance(tool.get("execution"), dict) and tool["execution"].get("taskSupport") == "required":
        return f"{tool['name'][:80]!r} runs only as an MCP task, which this client cannot start"
    if not isinstance(tool.get("inputSchema"), dict):
        return f"{tool['name'][:80]!r} has no inputSchema object"
    return ""


def _is_kept(key: str, value: Any) -> bool:
    """Return whether to keep a tool's field. A catalog would take other spellings of the core ones for those."""
    return value is not None and (key in _CORE_FIELDS or key.lower() not in _LOOKALIKES)


def _pause(attempts: int, longest: float) -> float:
    return min(0.25 * 2.0 ** min(attempts, 10), longest)
