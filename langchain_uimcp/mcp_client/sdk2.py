# mypy: disable-error-code="attr-defined, call-arg, import-not-found, no-any-return"
"""The layer over mcp 2. Types are checked with mcp 1.x installed, which lacks these names."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2 as http
from mcp import ClientSession, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.shared.message import SessionMessage

from langchain_uimcp.mcp_client.protocol import CLIENT_INFO, Refused, failure_of
from langchain_uimcp.schema.walk import Json

__all__ = ["Client", "http", "http_streams", "sse_streams", "to_json", "unwrap", "wrap"]


def http_streams(url: str, client: Any) -> Any:
    return streamable_http_client(url, http_client=client, max_sse_event_size=None)  # a result may pass 1 MB


def sse_streams(url: str, client: Any) -> Any:
    return sse_client(url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=None)


def to_json(message: Any) -> str:
    return str(message.message.model_dump_json(by_alias=True, exclude_unset=True))


def unwrap(message: Any) -> Any:
    return message.message


def wrap(message: Json) -> Any:
    return SessionMessage(types.jsonrpc_message_adapter.validate_python(message))


class Client:
    """Sends requests over a transport's streams, and returns their results as the server sent them."""

    def __init__(self, read: Any, write: Any, elicit: Any) -> None:
        self._dispatcher = JSONRPCDispatcher(read, write)
        self._session = ClientSession(
            dispatcher=self._dispatcher, elicitation_callback=elicit, client_info=types.Implementation(**CLIENT_INFO)
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._session:
            yield

    def handshakes(self) -> list[Any]:
        """Return the ways to agree on a revision, in the order in which this SDK's users expect them."""
        return [self.discover, self.initialize, self.discover]  # a slow server may take the first after it timed out

    async def initialize(self) -> Json:
        with _translated():
            return (await self._session.initialize()).model_dump(by_alias=True)

    async def discover(self) -> Json:
        try:
            with _translated():
                return (await self._session.discover()).model_dump(by_alias=True)
        except (ValueError, RuntimeError) as error:  # it answered, but not as a server of that revision does
            raise Refused(str(error)) from None

    async def request(self, method: str, params: Json) -> Json:
        with _translated():
            return await self._dispatcher.send_raw_request(method, params)


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        raise failure_of(error.error) from None
