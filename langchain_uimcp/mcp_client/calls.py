"""One tool call from the caller's side: its progress, the server's questions, cancellation and its output."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp

from langchain_uimcp._background import async_caller, off_loop, wait_for
from langchain_uimcp._compat.graph import checkpointer, runtime
from langchain_uimcp.errors import ActionError, ConfigError, ServerError, SignInError
from langchain_uimcp.mcp_client.failures import Outage
from langchain_uimcp.mcp_client.paused_calls import PausedCall
from langchain_uimcp.mcp_client.protocol import ServerDown
from langchain_uimcp.mcp_client.questions import ANSWER_FORM, Elicitation, checked_answer, described, questions_in
from langchain_uimcp.mcp_client.results import convert_result
from langchain_uimcp.mcp_client.running import HELD, NO_ANSWER, Requester
from langchain_uimcp.schema.walk import Json

logger = logging.getLogger(__name__)

Send = Callable[[Requester, Json], Future[Json]]
"""Starts `ServerSession.call` for one tool and its arguments, given the caller and the reply."""

_MAX_ROUNDS = 100
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class CallHooks:
    """What a proxy sets in `call_hooks`, to stand in for the graph in the MCP calls that are made under it."""

    on_progress: Callable[[Json], None] | None = None
    """Gets `progress`, `total` and `message`. It runs on the background loop, so must not block."""
    elicit: Callable[[Json], Any] | None = None
    """Gets the params of `elicitation/create` and returns its result. It may be async."""
    on_result: Callable[[Json], None] | None = None
    """Gets each call's result as the server sent it, errors included."""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set this to cancel a blocking call. An async call is cancelled with its task."""
    meta: Json = field(default_factory=dict)
    """The `_meta` to send with each call. Keys that describe a connection, such as `progressToken`, are left out."""


call_hooks: contextvars.ContextVar[CallHooks | None] = contextvars.ContextVar("call_hooks", default=None)


class ToolCall:
    """Runs one call to its end, and returns the content and artifact of its tool message."""

    def __init__(self, server: str, tool: str, arguments: Json, send: Send, elicitation: Elicitation) -> None:
        self._server, self._send = server, send
        self._about = {"server": server, "tool_name": tool}
        self._hooks, self._context = call_hooks.get() or CallHooks(), contextvars.copy_context()
        self._callback = elicitation if callable(elicitation) else None
        self._paused: PausedCall | None = None
        config = ensure_config()
        if elicitation == "interrupt" and not self._hooks.elicit:
            with contextlib.suppress(ActionError):  # in a graph that cannot be inspected, questions are cancelled
                if checkpointer(config):
                    self._paused = PausedCall(config, server, tool, arguments)
        can_answer = elicitation is not None and bool(self._hooks.elicit or self._callback or self._paused)
        conversation = self._hooks.elicit or config["configurable"].get("thread_id")
        self._requester = Requester(self._report, can_answer, conversation, self._hooks.meta)

    def run(self) -> Any:
        with _as_tool_error(self._server):
            result = self._earlier_result() or self._wait(self._send(self._requester, {}))
            for _ in range(_MAX_ROUNDS):
                if result.get("resultType") != "input_required":
                    return self._output(result)
                with self._cancelling_on_failure(result):
                    reply = self._reply(result)
                result = self._wait(self._send(self._requester, reply))
            raise self._given_up(result)

    async def arun(self) -> Any:
        with _as_tool_error(self._server):
            result = self._earlier_result() or await asyncio.wrap_future(self._send(self._requester, {}))
            for _ in range(_MAX_ROUNDS):
                if result.get("resultType") != "input_required":
                    return self._output(result)
                with self._cancelling_on_failure(result):
                    reply = await off_loop(self._reply, result)
                result = await asyncio.wrap_future(self._send(self._requester, reply))
            raise self._given_up(result)

    def _earlier_result(self) -> Json | None:
        return self._paused.earlier_result() if self._paused else None

    def _wait(self, future: Future[Json]) -> Json:
        awaiting = async_caller.get()
        try:
            while not wait([future], _POLL_SECONDS).done:
                if self._hooks.cancelled.is_set() or (awaiting and awaiting.gone.is_set()):
                    raise ToolException("The call was cancelled. It may have taken effect.")
            return future.result()
        finally:
            future.cancel()

    def _reply(self, result: Json) -> Json:
        questions = questions_in(result, self._server)
        state = {"requestState": result["requestState"]} if result.get("requestState") is not None else {}
        if not questions:  # the server only wants to be asked again
            time.sleep(_POLL_SECONDS)
            return state
        if self._paused:
            requests = [described(key, params) for key, params in questions.items()]
            answers = self._paused.ask(result, {"type": "mcp_elicitation", **self._about, "requests": requests})
        else:
            answers = {key: self._ask(key, params) for key, params in questions.items()}
        return state | {"inputResponses": answers}

    def _ask(self, key: str, params: Json) -> Json:
        if self._hooks.elicit:
            answer = self._hooks.elicit(params)
        elif self._callback:
            try:
                answer = self._callback(self._about | described(key, params))
            except GraphBubbleUp:  # resuming would send the call again
                raise ConfigError('An elicitation function cannot interrupt. Pass elicitation="interrupt".') from None
        else:
            return NO_ANSWER
        if checked := checked_answer(wait_for(answer) if inspect.iscoroutine(answer) else answer):
            return checked
        raise ConfigError(f"An elicitation function must return {ANSWER_FORM}.")

    @contextlib.contextmanager
    def _cancelling_on_failure(self, result: Json) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not (self._paused and isinstance(error, GraphBubbleUp)):
                self._cancel_questions(result)
            raise

    def _cancel_questions(self, result: Json) -> None:
        """Tell a server that holds the call open that no answer will come."""
        if str(result.get("requestState")).startswith(HELD):
            answers = dict.fromkeys(result["inputRequests"], NO_ANSWER)
            self._send(Requester(), {"requestState": result["requestState"], "inputResponses": answers})

    def _given_up(self, result: Json) -> ServerError:
        self._cancel_questions(result)
        return ServerError(f"MCP server {self._server!r} kept asking for input, so the call was not finished.")

    def _report(self, progress: Json) -> None:
        try:
            if self._hooks.on_progress:
                self._hooks.on_progress(progress)
            else:
                self._context.copy().run(_stream, {"type": "mcp_progress", **self._about, **progress})
        except Exception as error:  # this runs in the task that reads the server's messages
            logger.debug("A progress update was not delivered: %s", type(error).__name__)

    def _output(self, result: Json) -> Any:
        if self._paused:
            self._paused.finish(result)
        if self._hooks.on_result:
            self._hooks.on_result(result)
        return convert_result(result)


def _stream(event: Json) -> None:
    if running := runtime():
        running.stream_writer(event)


@contextlib.contextmanager
def _as_tool_error(server: str) -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        if isinstance(error, SignInError | ServerDown):
            Outage(server, str(error), isinstance(error, SignInError)).stream()
        raise ToolException(str(error)) from None
