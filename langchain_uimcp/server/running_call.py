"""One client's tool call while it runs: its progress, its upstreams' questions, its cancellation and its result."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from langchain_uimcp._background import off_loop
from langchain_uimcp.mcp_client.calls import CallHooks, call_hooks
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.results import error_result, result_of
from langchain_uimcp.server.tools import Answer

CANCELLED: Json = {"action": "cancel"}

Report = Callable[[float, float | None, str | None], Awaitable[None]]
"""Sends the client an update's progress, total and message."""


@dataclass(frozen=True)
class Question:
    """An upstream's elicitation, which waits for the client's answer."""

    params: Json
    reply: Future[Json] = field(default_factory=Future)

    def answer(self, result: Json) -> None:
        if not self.reply.done():
            self.reply.set_result(result)


@dataclass(frozen=True)
class _Asker:
    """Asks a session's client. Those of one session are equal, which tells a connection that they reach one person."""

    session: str
    ask: Callable[[Json], Awaitable[Json]] = field(compare=False)

    async def __call__(self, params: Json) -> Json:
        return await self.ask(params)


class RunningCall:
    """Runs `work` on a thread, in a task of its own, since a call can outlast the request that began it.

    Args:
        elicitation: The client's capability of that name, if it has one.
        meta: The request's `_meta`, which goes on to each upstream that is called.
    """

    def __init__(self, work: Callable[[], Answer], session: str, elicitation: Any, meta: Json) -> None:
        self._loop, self._elicitation, self._meta = asyncio.get_running_loop(), elicitation, meta
        self._asker = None if elicitation is None else _Asker(session, self._ask)
        self._events: asyncio.Queue[Json | Question | None] = asyncio.Queue()  # `None` follows the last
        self._questions: list[Question] = []
        self._task = asyncio.create_task(off_loop(self._run, work))
        self._task.add_done_callback(lambda _: self._end())

    async def advance(self, report: Report) -> Json | Question:
        """Pass on progress until there is a result or a question. Cancelling this cancels the call."""
        try:
            while isinstance(event := await self._events.get(), dict):
                await report(event["progress"], event.get("total"), event.get("message"))
        except BaseException:
            self.cancel()
            raise
        return event or self._task.result()

    async def finish(self, report: Report, elicit: Callable[[Json], Awaitable[Json]]) -> Json:
        """Return the result, for a client that can be asked questions in the middle of its request."""
        try:
            while isinstance(outcome := await self.advance(report), Question):
                asking = asyncio.ensure_future(elicit(outcome.params))
                try:
                    await asyncio.wait([asking, self._task], return_when=asyncio.FIRST_COMPLETED)
                    outcome.answer(asking.result() if asking.done() else CANCELLED)
                finally:
                    asking.cancel()
            return outcome
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Stop waiting for the work. That cancels its upstream call, and no later step starts."""
        self._task.cancel()

    def _run(self, work: Callable[[], Answer]) -> Json:
        received: list[Json] = []
        call_hooks.set(CallHooks(self._post, self._asker, received.append, meta=self._meta))
        try:
            return result_of(work(), received)
        except Exception as error:  # a store that fails, say: the model is told, and the server goes on
            return error_result(str(error) or type(error).__name__)

    def _post(self, event: Json | Question) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def _ask(self, params: Json) -> Json:
        """Put a question to the client, if it takes that kind. This may run on any loop."""
        modes = self._elicitation.model_dump(exclude_none=True).keys() or {"form"}
        self._questions.append(question := Question(params))
        if params.get("mode", "form") not in modes or self._task.done():
            return CANCELLED
        self._post(question)
        return await asyncio.wrap_future(question.reply)

    def _end(self) -> None:
        for question in self._questions:
            question.answer(CANCELLED)
        self._events.put_nowait(None)
