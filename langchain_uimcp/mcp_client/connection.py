"""One connection to an MCP server, on either SDK and either generation of the protocol."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import anyio
from pydantic import ValidationError

from langchain_uimcp.mcp_client import sdk
from langchain_uimcp.mcp_client.protocol import (
    HTTPFailure,
    Lost,
    NotSent,
    Refused,
    SessionExpired,
    is_bad_request,
    passed_on,
    stateless_meta,
)
from langchain_uimcp.mcp_client.running import NO_ANSWER, Question, Requester, RunningCall, RunningCalls
from langchain_uimcp.schema.walk import Json

_METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}


class Connection:
    """Sends requests through the SDK, and sees the server's messages before the SDK does."""

    def __init__(self, on_tools_changed: Callable[[], None]) -> None:
        self.is_stateless = False
        self.ended_at_discovery = False
        """Whether the first request was `server/discover`, and no answer came."""
        self.instructions = ""
        self.capabilities: Json = {}
        self.schemas: Mapping[str, Any] = {}
        """Each listed tool's input schema, by name."""
        self.has_listed = False
        self.last_heard = time.monotonic()
        self.calls = RunningCalls()
        self.ended: asyncio.Future[Exception | None] = asyncio.Future()
        """Done when the connection is of no more use, with the cause if the server is at fault."""
        self.needs_check = asyncio.Event()
        self._on_tools_changed = on_tools_changed
        self._checking_session, self._is_forgotten = asyncio.Lock(), False
        self._questions: dict[Any, Question] = {}  # by the id of the server's request
        self._asking_calls: dict[Any, str] = {}  # the token of the call on whose response each question came

    @contextlib.asynccontextmanager
    async def over(self, read: Any, write: Any, *, elicits: bool) -> AsyncIterator[None]:
        self._write, self.last_heard = write, time.monotonic()
        self._to_sdk, for_sdk = anyio.create_memory_object_stream[Any](float("inf"))
        self._client = sdk.Client(for_sdk, write, _declares_elicitation if elicits else None)
        async with read, write, self._to_sdk, for_sdk, self._client.running(), anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._receive, read)
            try:
                yield
            finally:
                self._tasks.cancel_scope.cancel()

    def end(self, cause: Exception | None = None) -> None:
        if not self.ended.done():
            self.ended.set_result(cause)

    async def negotiate(self, *, initialize_first: bool) -> None:
        client = self._client
        refusals: dict[object, Exception] = {}
        handshakes = [client.initialize, client.discover] if initialize_first else client.handshakes()
        for handshake in handshakes:
            self.ended_at_discovery = handshake == client.discover and not refusals
            try:
                about = await handshake()
            except (Refused, HTTPFailure) as error:
                if isinstance(error, HTTPFailure) and error.status == 401:
                    raise
                refusals[handshake] = error
            except (anyio.ClosedResourceError, anyio.BrokenResourceError):
                raise Lost("it closed the connection") from None
            else:
                self.is_stateless, self.ended_at_discovery = handshake == client.discover, False
                self.instructions = str(about.get("instructions") or "")
                self.capabilities = _without_nulls(about.get("capabilities") or {})
                return
        raise refusals[client.initialize]

    async def request(self, method: str, params: Json, *, can_answer: bool = False) -> Json:
        """Return the result as the server sent it. Cancelling this tells the server."""
        if self.ended.done():
            raise NotSent("it closed the connection")
        if self.is_stateless:
            params = params | {"_meta": params.get("_meta", {}) | stateless_meta(can_answer)}
        try:
            return await self._client.request(method, params)
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise NotSent("it closed the connection") from None
        except (Refused, HTTPFailure) as error:
            if is_bad_request(error) and await self._has_lost_session():
                raise SessionExpired("it has forgotten the session") from None
            raise

    async def _has_lost_session(self) -> bool:
        """Tell a 400 that is about the session from one about a call, which may have run and must not be repeated.

        Servers word these as they like, so we ask again for the list, which this session was given before.
        """
        if self.is_stateless or not self.has_listed:
            return False
        async with self._checking_session:
            try:
                if not self._is_forgotten:
                    await self._client.request("tools/list" if "tools" in self.capabilities else "ping", {})
            except Exception as error:  # any other failure shows nothing
                self._is_forgotten = is_bad_request(error) or isinstance(error, SessionExpired)
        return self._is_forgotten

    async def ping(self) -> None:
        with contextlib.suppress(Refused):  # a refusal is an answer too
            await self.request("server/discover" if self.is_stateless else "ping", {})

    def start_call(self, params: Json, requester: Requester) -> RunningCall:
        call = RunningCall(requester)
        params = params | {"_meta": passed_on(requester.meta) | {"progressToken": call.token}}
        call.task = asyncio.create_task(self.request("tools/call", params, can_answer=requester.can_answer))
        self.calls.add(call)
        return call

    async def fail_request(self, request_id: Any, error: Exception) -> None:
        self._forward(
            sdk.wrap({"jsonrpc": "2.0", "id": request_id, "error": {"code": 0, "message": "", "data": error}})
        )

    def note_events(self, request: Json, text: str) -> None:
        """Note which questions came in the HTTP response to a call."""
        if request.get("method") == "tools/call" and "elicitation" in text:
            for line in text.split("\n"):
                with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                    event = json.loads(line.removeprefix("data:"))
                    if event["method"] == "elicitation/create":
                        self._asking_calls[event["id"]] = request["params"]["_meta"]["progressToken"]

    def check_soon(self) -> None:
        self.needs_check.set()

    async def _receive(self, read: Any) -> None:
        with self._to_sdk:
            with contextlib.suppress(anyio.ClosedResourceError):
                async for item in read:
                    self.last_heard = time.monotonic()
                    message = _parsed_again(item) if isinstance(item, Exception) else item
                    if message and not self._handle(sdk.unwrap(message)):
                        self._forward(message)
            self.end(Lost("it closed the connection"))

    def _forward(self, message: Any) -> None:
        with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._to_sdk.send_nowait(message)

    def _handle(self, message: Any) -> bool:
        """Act on a message from the server, and return whether the SDK has no need of it.

        The SDK gets only replies that may be to its requests. mcp 1.x writes anything else that it cannot read to the
        root logger, with any secret in it.
        """
        method, params = getattr(message, "method", ""), getattr(message, "params", None) or {}
        if method == "notifications/tools/list_changed":
            self._on_tools_changed()
        elif method == "notifications/progress":
            if call := self.calls.by_token.get(str(params.get("progressToken"))):
                call.requester.on_progress({key: params.get(key) for key in ("progress", "total", "message")})
        elif method == "notifications/cancelled":
            if question := self._questions.pop(str(params.get("requestId")), None):
                question.reply(NO_ANSWER)
        elif method == "elicitation/create" and hasattr(message, "id"):
            # mcp 1.x would read nothing more until this was answered.
            question = self._questions[str(message.id)] = Question(params, self._asking_calls.pop(message.id, None))
            self._tasks.start_soon(self._send_answer, message.id, question)
            self.calls.ask(question)
        elif method == "ping" and hasattr(message, "id"):
            self._tasks.start_soon(self._reply, message.id, {"result": {}})
        elif method and hasattr(message, "id"):
            self._tasks.start_soon(self._reply, message.id, {"error": _METHOD_NOT_FOUND})
        return not _may_answer_us(message)

    async def _send_answer(self, request_id: Any, question: Question) -> None:
        answer = await question.answer
        if self._questions.pop(str(request_id), None):
            await self._reply(request_id, {"result": answer})

    async def _reply(self, request_id: Any, outcome: Json) -> None:
        with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await self._write.send(sdk.wrap({"jsonrpc": "2.0", "id": request_id, **outcome}))


def _may_answer_us(message: Any) -> bool:
    """Return whether a message is a reply that may be ours. The SDK numbers its requests."""
    if hasattr(message, "method"):
        return False
    return not isinstance(message.id, str) or message.id.isdecimal()


async def _declares_elicitation(context: Any, params: Any) -> None:
    """Make the SDK declare the capability. `Connection` answers the requests, so this is never called."""


def _without_nulls(value: Any) -> Any:
    """Undo the SDK's filling in of the fields that a server left out."""
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(each) for key, each in value.items() if each is not None}


def _parsed_again(error: Exception) -> Any:
    """Return the message that the SDK's JSON parser refused, if Python's can read it. It allows deeper nesting."""
    if isinstance(error, ValidationError):
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            return sdk.wrap(json.loads(error.errors()[0]["input"]))
    return None
