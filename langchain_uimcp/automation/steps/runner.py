"""Runs the inner steps of an opcode call or a macro, each through the checks that a direct call would get.

A step is checked (`checks.py`), counted against call limits, put to a person if it must be (`approval_request.py`),
and then run inside the agent's middleware (`execution.py`). The journal notes how far each got.
"""

import copy
import itertools
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from langchain_uimcp._compat.graph import StepScope, step_scope
from langchain_uimcp._fork import cached_property
from langchain_uimcp.automation.steps.approval import Question, StepApprover
from langchain_uimcp.automation.steps.approval_request import ApprovalRequest
from langchain_uimcp.automation.steps.checks import StepChecker
from langchain_uimcp.automation.steps.execution import StepExecution
from langchain_uimcp.automation.steps.journal import Journal, take_answers
from langchain_uimcp.automation.steps.middleware import StepMiddleware
from langchain_uimcp.automation.steps.rules import OuterCall
from langchain_uimcp.automation.steps.step import ENTER, PreparedStep, StepResult
from langchain_uimcp.calls.call_rules import CallRules
from langchain_uimcp.calls.secret_arguments import unmasked
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

_SCREEN_CHANGED = "It was not run: it would now operate another control than the one that was approved."
_UNFINISHED = "It was started before, and did not finish. It may have taken effect; check before repeating it."


class StepRunner(StepChecker):
    """Runs the steps of one call in order, and journals each so that a resumed call repeats none."""

    def __init__(
        self,
        approval: StepApprover,
        rules: CallRules,
        archived: Patterns,
        config: RunnableConfig,
        call_id: str | None,
        request: str,
        outer: OuterCall | None = None,
    ) -> None:
        super().__init__(approval, rules, archived, config, outer)
        self.call_id = call_id
        self.request = request
        self.done: list[StepResult] = []
        self.goes_on_after_failure = False
        """Whether later steps may follow a failed one, which a resumed run must then not try again."""
        self._numbers = itertools.count()
        self._has_begun = False

    @property
    def is_resumed(self) -> bool:
        return self._journal.is_resumed

    @property
    def earlier_results(self) -> list[StepResult]:
        """The steps that an earlier attempt finished, for a run that cannot go through them again."""
        return _step_results(self._journal.results())

    def once(self, work: Callable[[], Any]) -> Any:
        """Do `work`, which is not a step, and journal its result so that a resumed run gets the same one."""
        number = next(self._numbers)
        if last := self._journal.last(number):
            return last["result"]
        result = work()
        self._journal.note(number, "done", result=result)
        return result

    def step(self, prepare: Callable[[], PreparedStep]) -> StepResult:
        """Check and run the next step. If an earlier attempt finished it, return that result instead."""
        number = next(self._numbers)
        if not (self._has_begun or self.is_resumed):
            self._refuse_restart(number)
        self._has_begun = True
        last = self._journal.last(number)
        if last.get("event") in ("started", "failed", "done"):
            done = self._from_journal(last)
        else:
            with step_scope(self.config, self._journal.name, number) as scope:
                done = self._attempt(number, prepare, scope)
        self.done.append(done)
        return done

    def _from_journal(self, note: Json) -> StepResult:
        """End a step as it ended before. One that was started is never run again, since it may have taken effect."""
        take_answers(note.get("answers", 0))
        self.rules.call_counts.update(note.get("counts", {}))
        if note["event"] != "done":
            raise ActionError(note.get("error", _UNFINISHED), started=True)
        return StepResult(**note["result"])

    @cached_property
    def _journal(self) -> Journal:
        """The journal, opened on first use, since that reads the checkpointer."""
        return Journal(self.config, self.call_id, self.request)

    def _refuse_restart(self, number: int) -> None:
        """Fail the step if this call already had effects under another task, as after `update_state`."""
        if before := _step_results(self._journal.take_over()):
            listed = "; ".join(shorten(done.action, 120) for done in before[-20:])
            error = f"The thread was changed while this call waited, so it is not started again. Done before: {listed}"
            self._journal.note(number, "failed", error=error)

    def _attempt(self, number: int, prepare: Callable[[], PreparedStep], scope: StepScope) -> StepResult:
        """Run a step, and journal how it ended."""
        try:
            self.stop_if_cancelled()
            done = self._run(number, prepare(), scope)
        except ActionError as error:
            self._note_failure(number, error, scope)
            raise
        result = {each.name: getattr(done, each.name) for each in fields(done)}
        self._note(number, "done", scope, result=result)
        return done

    def _note_failure(self, number: int, error: ActionError, scope: StepScope) -> None:
        """Journal a failure if a resumed run must not try the step again, or if it was noted as started in vain."""
        last = self._journal.last(number)
        take_answers(last.get("answers", 0) - scope.answers)
        was_started = last.get("event") == "started"
        if self.goes_on_after_failure or (was_started and error.started):
            self._note(number, "failed", scope, error=str(error))
        elif was_started:
            self._note(number, "unstarted", scope, error=str(error))

    def _note(self, number: int, event: str, scope: StepScope, **details: object) -> None:
        """Journal an event with the call limits' counts so far, since a pause keeps those from the agent's state."""
        if self.rules.call_counts:
            details["counts"] = dict(self.rules.call_counts)
        self._journal.note(number, event, answers=scope.answers, **details)

    def _run(self, number: int, step: PreparedStep, scope: StepScope) -> StepResult:
        self.admit(step)
        question = self.check_controls(step)
        if asked := self._journal.asked(number):
            _require_same_subject(asked, step, question)
            question = question or Question()  # an answer counts even if the rules have changed
        middleware = self._middleware_for(step, scope)
        if middleware:
            middleware.count(self._tool_call(number, step))
        if question:
            answered = self._ask(number, step, question, scope)
            if isinstance(answered, StepResult):
                return answered
            step = answered
        return self._execute(number, step, question, middleware, scope)

    def _ask(self, number: int, step: PreparedStep, question: Question, scope: StepScope) -> PreparedStep | StepResult:
        """Return the step as a person approved it, or the result that they gave in its place."""
        request = ApprovalRequest(self.approval, question, self.under_review(step))
        shown = self.action(step, step.arguments)
        try:
            decision = request.ask(
                shown, self._step_id(number), is_kept=self._journal.is_kept, may_pause=self.rules.may_pause
            )
        except GraphInterrupt:
            self._note(number, "paused", scope, by="gate", tool=step.entry.id, controls=sorted(question.control_ids))
            raise
        if decision["type"] == "respond":
            return self._result_of(step, ToolMessage(str(decision.get("message", "")), tool_call_id=""))
        if decision["type"] == "edit":
            arguments = unmasked(decision["edited_action"]["args"], shown.arguments, step.arguments)
            step = replace(step, arguments=arguments)
            self.admit(step)
            decision |= {"edited_action": {"args": arguments}}
        request.confirm(decision, self.action(step, step.arguments))
        if step.reach:  # the answer took time, and an edit may point the step elsewhere
            again = self.check_controls(step)
            if again and not again.control_ids <= question.control_ids:
                raise ActionError(_SCREEN_CHANGED)
        return step

    def _execute(
        self,
        number: int,
        step: PreparedStep,
        approved: Question | None,
        middleware: StepMiddleware | None,
        scope: StepScope,
    ) -> StepResult:
        """Run an approved step. If middleware pauses the run, journal what the tool has returned by then."""
        note_start = partial(self._note, number, "started", scope)
        execution = StepExecution(self, step, approved, scope, note_start, self._journal.last(number).get("ran"))
        try:
            as_run, answer = execution.run(self._tool_call(number, step), middleware)
        except GraphInterrupt:
            self._note(number, "paused", scope, by="tool", ran=execution.result or execution.result_before_pause)
            raise
        return self._result_of(as_run, answer)

    def _middleware_for(self, step: PreparedStep, scope: StepScope) -> StepMiddleware | None:
        """Return the agent's middleware, unless it has seen this step as the model's call or there is no such call."""
        if self.outer is None:
            return None
        if self.outer.entry is not None and self.outer.entry.id == step.entry.id:
            return None
        if step.verb == ENTER and step.entry.id not in self.rules.view.snapshot.row:  # this macro is not a tool
            return None
        return StepMiddleware(self.rules, scope.config, self.call_id)

    def _step_id(self, number: int) -> str:
        return f"{self.call_id or 'step'}:{number + 1}"

    def _tool_call(self, number: int, step: PreparedStep) -> ToolCall:
        """Return the step as a tool call. Its arguments are a copy, so that an edit made in place is noticed."""
        arguments = copy.deepcopy(step.arguments)
        return ToolCall(name=step.entry.stored_name, args=arguments, id=self._step_id(number), type="tool_call")

    def _result_of(self, step: PreparedStep, result: ToolMessage) -> StepResult:
        action = self.action(step, step.arguments)
        return StepResult(step.entry.id, step.verb, action.text, action.arguments, result.content, result.artifact)


def _require_same_subject(asked: Json, step: PreparedStep, question: Question | None) -> None:
    """Raise if a resumed step no longer means the tool and the controls that a person was `asked` about."""
    if asked.get("tool", step.entry.id) != step.entry.id:
        raise ActionError(f"The answer was about {asked['tool']}, but this now means {step.entry.id}.")
    if question and "controls" in asked and not question.control_ids <= set(asked["controls"]):
        raise ActionError(_SCREEN_CHANGED)


def _step_results(results: list[Any]) -> list[StepResult]:
    """Return the journal's step results, leaving out macro entries and the values that `once` saved."""
    return [StepResult(**each) for each in results if isinstance(each, dict) and each.get("verb", ENTER) != ENTER]
