"""The layer over mcp 1.x, which neither cancels requests nor knows the stateless revision."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio
import httpx as http
from mcp import ClientSession, McpError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic import RootModel

from langchain_uimcp._compat.mcp_session import next_request_id
from langchain_uimcp.mcp_client.protocol import CLIENT_INFO, STATELESS_VERSION, Refused, failure_of, stateless_meta
from langchain_uimcp.schema.walk import Json

__all__ = ["Client", "http", "http_streams", "sse_streams", "to_json", "unwrap", "wrap"]

_Raw: Any = RootModel[Any]
_CANCEL_SECONDS = 5


def http_streams(url: str, client: Any) -> Any:
    return streamable_http_client(url, http_client=client)


def sse_streams(url: str, client: Any) -> Any:
    return sse_client(url, httpx_client_factory=lambda *_, **__: client)


def to_json(message: Any) -> str:
    return str(message.message.model_dump_json(by_alias=True, exclude_none=True))


def unwrap(message: Any) -> Any:
    return message.message.root


def wrap(message: Json) -> Any:
    return SessionMessage(types.JSONRPCMessage.model_validate(message))


class Client:
    """Sends requests over a transport's streams, and returns their results as the server sent them."""

    def __init__(self, read: Any, write: Any, elicit: Any) -> None:
        self._write = write
        self._session = ClientSession(
            read, write, elicitation_callback=elicit, client_info=types.Implementation(**CLIENT_INFO)
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._session:
            yield

    def handshakes(self) -> list[Any]:
        """Return the ways to agree on a revision, in the order in which this SDK's users expect them."""
        return [self.initialize, self.discover]

    async def initialize(self) -> Json:
        with _translated():
            return (await self._session.initialize()).model_dump(by_alias=True)

    async def discover(self) -> Json:
        result = await self.request("server/discover", {"_meta": stateless_meta(can_answer=False)})
        if STATELESS_VERSION not in (result.get("supportedVersions") or ()):
            raise Refused(f"it speaks only revisions {result.get('supportedVersions')}")
        return result

    async def request(self, method: str, params: Json) -> Json:
        request_id = next_request_id(self._session)
        request = _Raw({"method": method} | ({"params": params} if params else {}))
        try:
            with _translated():
                result: Json = (await self._session.send_request(request, _Raw)).root
        except asyncio.CancelledError:
            notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}
            closed = contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError)
            with anyio.move_on_after(_CANCEL_SECONDS, shield=True), closed:
                await self._write.send(wrap(notice))
            raise
        return result


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except McpError as error:
        raise failure_of(error.error) from None
