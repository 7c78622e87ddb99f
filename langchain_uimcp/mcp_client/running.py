"""The calls under way on one connection, and which of them a server's question belongs to.

Before the stateless revision a server asks in mid-call, and only streamable HTTP shows for which call. Elsewhere a
question waits until every other call has ended or has asked too. If the calls that are left belong to different
callers, nobody is asked.
"""

import asyncio
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from langchain_uimcp.schema.walk import Json

NO_ANSWER: Json = {"action": "cancel"}
HELD = "uimcp-held:"
"""The start of the `requestState` of a call that stays open while its question is answered."""


@dataclass(frozen=True)
class Requester:
    """Who waits for a call."""

    on_progress: Callable[[Json], None] = lambda progress: None
    can_answer: bool = False
    conversation: object = None
    """Equal for calls whose questions go to the same person."""
    meta: Json = field(default_factory=dict)


@dataclass(eq=False)
class Question:
    params: Json
    token: str | None
    """The token of the call that asks, if the transport shows it."""
    answer: asyncio.Future[Json] = field(default_factory=asyncio.Future)

    def reply(self, answer: Json) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


@dataclass(eq=False)
class RunningCall:
    requester: Requester
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    task: asyncio.Task[Json] = field(init=False)
    questions: dict[str, Question] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the call ends or gets a question."""

    def input_required(self) -> Json:
        """Return the open questions as a server of the stateless revision would."""
        requests = {key: {"method": "elicitation/create", "params": q.params} for key, q in self.questions.items()}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": HELD + self.token}


class RunningCalls:
    def __init__(self) -> None:
        self.by_token: dict[str, RunningCall] = {}
        self._unassigned: list[Question] = []

    def add(self, call: RunningCall) -> None:
        self.by_token[call.token] = call
        call.task.add_done_callback(lambda _: self._end(call))

    def ask(self, question: Question) -> None:
        self._unassigned.append(question)
        self._assign()

    def _end(self, call: RunningCall) -> None:
        if not call.task.cancelled():
            call.task.exception()  # marks it as seen, since a held call may have nobody waiting
        del self.by_token[call.token]
        for question in call.questions.values():
            question.reply(NO_ANSWER)
        call.changed.set()
        self._assign()

    def _assign(self) -> None:
        questions = [question for question in self._unassigned if not question.answer.done()]
        for question in questions:
            if question.token:
                _give(question, self.by_token.get(question.token))
        self._unassigned = questions = [question for question in questions if not question.token]
        calls = [call for call in self.by_token.values() if not call.questions] or list(self.by_token.values())
        if len(calls) > len(questions) and any(call.requester.can_answer for call in calls):
            return
        self._unassigned = []
        is_one_person = calls and all(call.requester.conversation == calls[0].requester.conversation for call in calls)
        for number, question in enumerate(questions):
            _give(question, calls[number % len(calls)] if is_one_person else None)


def _give(question: Question, call: RunningCall | None) -> None:
    if call and call.requester.can_answer:
        call.questions[uuid.uuid4().hex[:8]] = question
        call.changed.set()
    else:
        question.reply(NO_ANSWER)
