"""Runs the inner steps of an opcode call or a macro, each through the checks that a direct call would get."""

import contextlib
import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import interrupt

from langchain_uimcp._background import async_caller
from langchain_uimcp._compat.approval import approval_middleware
from langchain_uimcp._compat.graph import UNREADABLE_GRAPH, StepScope, step_scope
from langchain_uimcp._secrets import MASK, Secrets
from langchain_uimcp.automation.steps.approval import OuterCall, Question, StepApprover, StepUnderReview
from langchain_uimcp.automation.steps.grants import Action
from langchain_uimcp.automation.steps.journal import Journal
from langchain_uimcp.automation.steps.middleware import StepMiddleware
from langchain_uimcp.automation.steps.secrets import secrets_in, unmasked
from langchain_uimcp.automation.steps.step import ENTER, PreparedStep, StepReach, StepResult, call_tool
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import archived_text, argument_refusal
from langchain_uimcp.calls.call_rules import CallRules, CompositeTool
from langchain_uimcp.calls.extension import AdmittedCall, run_wrapped
from langchain_uimcp.calls.stand_ins import error_result
from langchain_uimcp.catalog.langchain_tools import names_of, origin_of
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, UIMCPError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

_ANSWER_LOST = "The answer to an earlier approval was lost. Its step will not run again: resume with any answer."
_SCREEN_CHANGED = "It was not run: it would now operate another control than the one that was approved."
_UNFINISHED = "It was started before, and did not finish. It may have taken effect; check before repeating it."


@dataclass
class _Progress:
    """How far a step has got inside the agent's middleware, which may pass it on any number of times."""

    step: PreparedStep
    """The step as it was last passed on."""
    approved: Question | None
    result_before_pause: Json | None
    """What the tool returned before middleware paused the run, to be used in place of a second call."""
    result: Json | None = None
    was_passed_on: bool = False
    may_have_run: bool = False
    has_succeeded: bool = False
    error: Exception | None = None


@dataclass
class StepRunner:
    """Runs the steps of one call in order, and journals each so that a resumed call repeats none."""

    approval: StepApprover
    rules: CallRules
    archived: Patterns
    """What the registry archives, beyond the caller's view."""
    config: RunnableConfig
    call_id: str | None
    request: str
    outer: OuterCall | None = None
    done: list[StepResult] = field(default_factory=list)
    secrets: Secrets = field(default_factory=Secrets)
    goes_on_after_failure: bool = False
    """Whether later steps may follow a failed one, which a resumed run must then not try again."""
    _count: int = 0
    _has_begun: bool = False
    _opened_journal: Journal | None = None

    @property
    def is_resumed(self) -> bool:
        return self._journal.is_resumed

    @property
    def earlier_results(self) -> list[StepResult]:
        """The steps that an earlier attempt finished, for a run that cannot go through them again."""
        return _step_results(self._journal.results())

    def archives(self, entry: CatalogTool) -> bool:
        """Return whether the caller or the registry has archived this tool."""
        return self.rules.view.rules.archives(entry.names) or self.archived.may_match(entry.names)

    def admit(self, step: PreparedStep, unknown: Collection[str] = ()) -> None:
        """Raise for an archived tool or bad arguments. Arguments in `unknown` have no value yet."""
        self.secrets.add(secrets_in(step.arguments, step.secret))
        if self.archives(step.entry):
            log.refused(step.entry.name, "archived")
            raise ActionError(archived_text(step.entry.name))
        if refusal := argument_refusal(step.entry, step.arguments, {*unknown, *step.unchecked}):
            log.invalid(step.entry, step.arguments)
            raise ActionError(self.secrets.mask(refusal))

    def check(self, step: PreparedStep, unknown: Collection[str] = ()) -> Question | None:
        """Raise if an admitted step is not granted. Return the question if a person must be asked."""
        reviewed = replace(self._under_review(step), is_complete=not unknown)
        if step.reach and step.was_seen and not unknown and self._may_be_granted_otherwise(reviewed):
            with contextlib.suppress(ActionError):  # it is not on this screen
                reviewed = replace(reviewed, reach=StepReach(step.reach(step.arguments).own))
        return self.approval.review(reviewed)

    def once(self, work: Callable[[], Any]) -> Any:
        """Do `work`, which is not a step, and journal its result so that a resumed run gets the same one."""
        number, self._count = self._count, self._count + 1
        if last := self._journal.last(number):
            return last["result"]
        self._journal.note(number, "done", result=(result := work()))
        return result

    def step(self, prepare: Callable[[], PreparedStep]) -> StepResult:
        """Check and run the next step. If an earlier attempt finished it, return that result instead."""
        number, self._count = self._count, self._count + 1
        if not (self._has_begun or self.is_resumed):
            self._refuse_restart(number)
        self._has_begun, last = True, self._journal.last(number)
        if last.get("event") in ("started", "failed", "done"):
            _take_answers(last.get("answers", 0))
            self.rules.call_counts.update(last.get("counts", {}))
            if last["event"] != "done":
                raise ActionError(last.get("error", _UNFINISHED), started=True)
            done = StepResult(**last["result"])
        else:
            with step_scope(self.config, self._journal.name, number) as scope:
                done = self._attempt(number, prepare, scope)
        self.done.append(done)
        return done

    def stop_if_cancelled(self) -> None:
        if (caller := async_caller.get()) and caller.gone.is_set():
            raise ActionError("The run was cancelled.")

    @property
    def _journal(self) -> Journal:
        """The journal, opened on first use. In Python 3.11, `cached_property` would make all threads share a lock."""
        self._opened_journal = self._opened_journal or Journal(self.config, self.call_id, self.request)
        return self._opened_journal

    def _refuse_restart(self, number: int) -> None:
        """Fail the step if this call already had effects under another task, as after `update_state`."""
        if before := _step_results(self._journal.take_over()):
            listed = "; ".join(shorten(done.action, 120) for done in before[-20:])
            error = f"The thread was changed while this call waited, so it is not started again. Done before: {listed}"
            self._journal.note(number, "failed", error=error)

    def _attempt(self, number: int, prepare: Callable[[], PreparedStep], scope: StepScope) -> StepResult:
        try:
            self.stop_if_cancelled()
            done = self._run(number, prepare(), scope)
        except ActionError as error:
            _take_answers(self._journal.last(number).get("answers", 0) - scope.answers)
            if self.goes_on_after_failure:
                self._note(number, "failed", scope, error=str(error))
            elif self._journal.last(number).get("event") == "started":
                event = "failed" if error.started else "unstarted"
                self._note(number, event, scope, error=str(error))
            raise
        result = {each.name: getattr(done, each.name) for each in fields(done)}
        self._note(number, "done", scope, result=result)
        return done

    def _note(self, number: int, event: str, scope: StepScope, **details: object) -> None:
        """Journal an event with the call limits' counts so far, since a pause keeps those from the agent's state."""
        if self.rules.call_counts:
            details["counts"] = dict(self.rules.call_counts)
        self._journal.note(number, event, answers=scope.answers, **details)

    def _run(self, number: int, step: PreparedStep, scope: StepScope) -> StepResult:
        self.admit(step)
        question, asked = self._check_controls(step), self._journal.asked(number)
        if asked and asked.get("tool", step.entry.id) != step.entry.id:
            raise ActionError(f"The answer was about {asked['tool']}, but this now means {step.entry.id}.")
        if asked and question and not question.control_ids <= set(asked.get("controls", question.control_ids)):
            raise ActionError(_SCREEN_CHANGED)
        middleware = self._middleware_for(step, scope)
        if middleware:
            middleware.count(self._tool_call(number, step))
        if question or asked:  # an answer counts even if the rules have changed
            question = question or Question()
            approved = self._ask(number, step, question, scope)
            if isinstance(approved, StepResult):
                return approved
            step = approved
        return self._perform(number, step, question, middleware, scope)

    def _ask(self, number: int, step: PreparedStep, question: Question, scope: StepScope) -> PreparedStep | StepResult:
        """Return the step as a person approved it, or the result that they gave in its place."""
        reviewed, action = self._under_review(step), self.action(step, step.arguments)
        try:
            decision = self.approval.ask(
                question,
                reviewed,
                action,
                self._step_id(number),
                is_kept=self._journal.is_kept,
                may_pause=self.rules.may_pause,
            )
        except GraphInterrupt:
            self._note(number, "paused", scope, by="gate", tool=step.entry.id, controls=sorted(question.control_ids))
            raise
        if decision["type"] == "respond":
            return self._result_of(step, ToolMessage(str(decision.get("message", "")), tool_call_id=""))
        if decision["type"] == "edit":
            step = replace(
                step, arguments=unmasked(decision["edited_action"]["args"], action.arguments, step.arguments)
            )
            self.admit(step)
            decision |= {"edited_action": {"args": step.arguments}}
        self.approval.confirm(question, reviewed, decision, self.action(step, step.arguments))
        # The answer took time, and an edit may point the step elsewhere.
        again = self._check_controls(step) if step.reach else None
        if again and not again.control_ids <= question.control_ids:
            raise ActionError(_SCREEN_CHANGED)
        return step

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
        """The arguments are a copy, so that an edit which middleware makes in place is noticed."""
        arguments = copy.deepcopy(step.arguments)
        return ToolCall(name=step.entry.local_name, args=arguments, id=self._step_id(number), type="tool_call")

    def _check_controls(self, step: PreparedStep) -> Question | None:
        """Like `check`, but also by the rules of each control that the step would operate on the screen as it is."""
        question, reviewed = self.check(step), self._under_review(step)
        view = self.rules.view.rules
        is_narrowed = self.archived.texts or view.archived.texts or view.allowed is not None or view.withheld
        if step.reach is None or not (is_narrowed or self.approval.has_limits(reviewed)):
            return question
        reach, shown = step.reach(step.arguments), self.action(step, step.arguments)
        barred = [alias for alias in reach.aliases if alias.is_withheld]
        barred += [ids[0] for ids in reach.controls if not any(alias.is_allowed for alias in ids)]
        if barred:
            raise ActionError(f"{reach.explain(shown, barred[0], 'one that you do not have')}. Nothing was done.")
        if archived := next((alias for alias in reach.aliases if self.archives(alias.entry)), None):
            raise ActionError(f"{reach.explain(shown, archived)}. {archived_text(archived.entry.name)}")
        try:
            return self.approval.review(replace(reviewed, reach=reach))
        except ActionError as error:
            raise ActionError(self.secrets.mask(str(error).replace(reviewed.action.text, shown.text))) from None

    def _may_be_granted_otherwise(self, step: StepUnderReview) -> bool:
        """Whether a control that has no grant under this id could have one under another."""
        is_control = not step.action.element.startswith("_")
        return is_control and not self.approval.is_granted(step.action) and self.approval.could_allow(step.action.app)

    def _perform(
        self,
        number: int,
        step: PreparedStep,
        approved: Question | None,
        middleware: StepMiddleware | None,
        scope: StepScope,
    ) -> StepResult:
        """Run a step inside the agent's middleware. It has succeeded only if its tool ran, and both say so."""
        progress = _Progress(step, approved, self._journal.last(number).get("ran"))
        call, handler = self._tool_call(number, step), partial(self._handle, number, step, progress, scope)
        try:
            answer = middleware.wrap(call, self._tool_of(step), handler) if middleware else handler(call, None)
        except GraphInterrupt:
            self._note(number, "paused", scope, by="tool", ran=progress.result or progress.result_before_pause)
            raise
        except GraphBubbleUp:
            raise
        except Exception as error:  # whatever a tool or middleware raises, the run must say how far it got
            text = str(error) if isinstance(error, UIMCPError) else f"{type(error).__name__}: {error}"
            shown = self.secrets.mask(text)
            raise ActionError(shown, started=progress.may_have_run) from (error if shown == text else None)
        name = step.entry.name
        if not isinstance(answer, ToolMessage):
            reason = f"The agent's middleware answered {name} by changing the graph's state, which a step cannot do."
        elif not progress.was_passed_on:
            log.refused(name, "stopped by the agent's middleware")
            reason = f"The agent's middleware did not let {name} run: {answer.text}"
        elif answer.status == "error" or not progress.has_succeeded:
            reason = str(answer.text)
        else:
            return self._result_of(progress.step, answer)
        raise ActionError(self.secrets.mask(reason), started=progress.may_have_run) from progress.error

    def _handle(
        self,
        number: int,
        step: PreparedStep,
        progress: _Progress,
        scope: StepScope,
        call: ToolCall,
        tool: BaseTool | None,
    ) -> ToolMessage:
        """Run a step that middleware has passed on. A tool's own exception goes to middleware, which may retry it."""
        had_run = progress.may_have_run
        progress.was_passed_on, progress.has_succeeded, progress.result = True, False, None
        try:
            progress.step = self._as_passed_on(step, call, tool, progress.approved)
            self.stop_if_cancelled()
            progress.may_have_run = True
            if result := progress.result_before_pause:
                progress.result_before_pause = None
                _take_answers(result["answers"])
            else:
                self._note(number, "started", scope)
                result = self._call_tool(progress.step, scope)
        except ActionError as error:
            progress.may_have_run = had_run or error.started
            shown = self.secrets.mask(str(error))
            progress.error = error if shown == str(error) else None
            return error_result(call, shown)
        artifact = result["message"]["artifact"]
        if isinstance(artifact, dict) and artifact.get("secret") is True:  # known only once it is typed
            self.secrets.add([progress.step.arguments.get("text")])
        progress.result, progress.has_succeeded = result, result["message"]["status"] != "error"
        return ToolMessage(tool_call_id=call["id"], name=call["name"], **result["message"])

    def _as_passed_on(
        self, step: PreparedStep, call: ToolCall, tool: BaseTool | None, approved: Question | None
    ) -> PreparedStep:
        """Return the step as middleware has left it. Raise unless a changed one passes every check again."""
        if tool is None or tool is self._tool_of(step):
            return self._as_edited(step, call["name"], call["args"], approved)
        name = call["name"] if tool.name == self._tool_of(step).name else tool.name
        edited = self._as_edited(step, name, call["args"], approved)
        if isinstance(tool, CompositeTool):  # an element's or a macro's tool, which is run as a step
            return edited
        if origin_of(tool) != origin_of(self._tool_of(edited)):
            names, rules = names_of(tool), self.rules.view.rules
            if not rules.permits(names) or rules.archives(names) or self.archived.may_match(names):
                raise ActionError(
                    f"{step.entry.name} was not run: middleware swapped it for a tool that you do not have."
                )
        return replace(edited, perform=partial(call_tool, tool))

    def _as_edited(self, step: PreparedStep, name: str, arguments: Json, approved: Question | None) -> PreparedStep:
        if name == step.entry.local_name:
            if arguments == step.arguments:
                return step
            edited = replace(step, arguments=arguments)
        elif step.redirect:
            edited, approved = step.redirect(name, arguments), None
        else:
            raise ActionError(f"{step.entry.name} was not run: middleware put {name} in a macro's place.")
        self.admit(edited)
        question = self._check_controls(edited)
        if question and not (approved and approved.includes(question)):
            raise ActionError(f"{edited.entry.name} was not run: as middleware changed it, it needs an approval.")
        return edited

    def _tool_of(self, step: PreparedStep) -> BaseTool:
        return (self.rules.view.snapshot.get(step.entry.id) or step.entry).tool

    def _call_tool(self, step: PreparedStep, scope: StepScope) -> Json:
        """Return the tool's message as the journal can keep it, with the number of answers that the tool took."""
        answers_before = scope.answers
        admitted = AdmittedCall(step.entry, ToolCall(name="", args=step.arguments, id=""), scope.config)
        result = run_wrapped(self.rules.extensions, admitted, partial(step.perform, scope.config, step.arguments))
        message = {"content": result.content, "artifact": result.artifact, "status": result.status}
        return {"message": message, "answers": scope.answers - answers_before}

    def _under_review(self, step: PreparedStep) -> StepUnderReview:
        """Return a step with the rules of the agent that runs it. Raise if those cannot be known."""
        agent = self.rules.approval or approval_middleware(self.config)
        if agent is None and not step.direct:
            raise ActionError(f"{step.entry.name} was not run: it may need approval, and {UNREADABLE_GRAPH}")
        action = self.action(step, step.arguments)
        action = replace(action, arguments=step.arguments, text=step.write(step.arguments))
        return StepUnderReview(step.entry, action, self.config, agent or (), self.outer, step.needs_grant)

    def _result_of(self, step: PreparedStep, result: ToolMessage) -> StepResult:
        action = self.action(step, step.arguments)
        return StepResult(step.entry.id, step.verb, action.text, action.arguments, result.content, result.artifact)

    def action(self, step: PreparedStep, arguments: Json) -> Action:
        """Describe a step for grants and approval, with its secrets masked."""
        self.secrets.add(secrets_in(arguments, step.secret))
        shown = self.secrets.mask(arguments) | {name: MASK for name in step.secret if name in arguments}
        return Action(step.entry.spec.server, step.entry.spec.name, step.verb, shown, step.write(shown))


def _step_results(results: list[Any]) -> list[StepResult]:
    """Return the journal's step results, leaving out macro entries and the values that `once` saved."""
    return [StepResult(**each) for each in results if isinstance(each, dict) and each.get("verb", ENTER) != ENTER]


def _take_answers(count: int) -> None:
    """Consume resume values: they go to interrupts by order, so a leftover would approve the next step."""
    for _ in range(count):
        interrupt(_ANSWER_LOST)
