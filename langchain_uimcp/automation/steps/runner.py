"""Runs the inner steps of an opcode call or a macro, each through the checks that a direct call would get."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import interrupt

from langchain_uimcp._background import async_caller
from langchain_uimcp._compat.approval import approval_middleware
from langchain_uimcp._compat.graph import UNREADABLE_GRAPH, StepScope, step_scope
from langchain_uimcp._fork import cached_property
from langchain_uimcp._secrets import MASK, Secrets
from langchain_uimcp.access.patterns import Patterns
from langchain_uimcp.agent import log
from langchain_uimcp.agent.admission import archived_text, argument_refusal
from langchain_uimcp.agent.call_rules import CallRules
from langchain_uimcp.agent.extension import AdmittedCall, run_wrapped
from langchain_uimcp.automation.steps.approval import OuterCall, Question, StepApprover, StepUnderReview
from langchain_uimcp.automation.steps.grants import Action
from langchain_uimcp.automation.steps.journal import Journal
from langchain_uimcp.automation.steps.reach import StepReach
from langchain_uimcp.automation.steps.secrets import secrets_in, unmasked
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, UIMCPError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

ENTER = "enter"
"""The verb of the step that only admits a macro, and does nothing."""

_ANSWER_LOST = "The answer to an earlier approval was lost. Its step will not run again: resume with any answer."
_SCREEN_CHANGED = "It was not run: it would now operate another control than the one that was approved."
_UNFINISHED = "It was started before, and did not finish. It may have taken effect; check before repeating it."


@dataclass(frozen=True)
class PreparedStep:
    """A step whose tool and arguments are resolved, ready to be checked and run."""

    entry: CatalogTool
    verb: str
    arguments: Json
    write: Callable[[Json], str]
    """Returns the step as text, with these arguments."""
    perform: Callable[[RunnableConfig, Json], ToolMessage]
    needs_grant: bool = False
    secret: Collection[str] = ()
    """The names of the arguments whose values are secret."""
    direct: bool = False
    """Whether the model called this tool by its own name, so that the agent's middleware has seen the call."""
    reach: Callable[[Json], StepReach] | None = None
    """Returns the controls that the step would operate now, with these arguments."""
    was_seen: bool = False
    """Whether the app is running for this caller, so that asking for `reach` starts nothing."""


@dataclass(frozen=True)
class StepResult:
    """What a finished step returned. The journal stores these fields by name, so they cannot be renamed."""

    tool: str
    verb: str
    action: str
    arguments: Json
    """Secret values are masked in `action` and `arguments`."""
    content: Any
    artifact: Any = None

    @cached_property
    def text(self) -> str:
        return str(ToolMessage(self.content, tool_call_id="").text)

    def detail(self, key: str) -> Any:
        """Return one item of the result's artifact, or `None`."""
        return self.artifact.get(key) if isinstance(self.artifact, dict) else None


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
        if refusal := argument_refusal(step.entry, step.arguments, unknown):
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
            if self._journal.last(number).get("event") == "started":
                event = "failed" if error.started else "unstarted"
                self._journal.note(number, event, answers=scope.answers, error=str(error))
            raise
        result = {each.name: getattr(done, each.name) for each in fields(done)}
        self._journal.note(number, "done", answers=scope.answers, result=result)
        return done

    def _run(self, number: int, step: PreparedStep, scope: StepScope) -> StepResult:
        self.admit(step)
        question, arguments, asked = self._check_controls(step), step.arguments, self._journal.asked(number)
        if asked and asked.get("tool", step.entry.id) != step.entry.id:
            raise ActionError(f"The answer was about {asked['tool']}, but this now means {step.entry.id}.")
        if asked and question and not question.control_ids <= set(asked.get("controls", question.control_ids)):
            raise ActionError(_SCREEN_CHANGED)
        if question or asked:  # an answer counts even if the rules have changed
            question, reviewed = question or Question(), self._under_review(step)
            action, step_id = self.action(step, arguments), f"{self.call_id or 'step'}:{number + 1}"
            with self._journaling_pauses(
                number, scope, by="gate", tool=step.entry.id, controls=sorted(question.control_ids)
            ):
                decision = self.approval.ask(
                    question, reviewed, action, step_id, is_kept=self._journal.is_kept, may_pause=self.rules.may_pause
                )
            if decision["type"] == "respond":
                return self._result_of(step, arguments, ToolMessage(str(decision.get("message", "")), tool_call_id=""))
            if decision["type"] == "edit":
                arguments = unmasked(decision["edited_action"]["args"], action.arguments, arguments)
                self.admit(replace(step, arguments=arguments))
                decision |= {"edited_action": {"args": arguments}}
            self.approval.confirm(question, reviewed, decision, self.action(step, arguments))
            # The answer took time, and an edit may point the step elsewhere.
            again = self._check_controls(replace(step, arguments=arguments)) if step.reach else None
            if again and not again.control_ids <= question.control_ids:
                raise ActionError(_SCREEN_CHANGED)
        self._journal.note(number, "started", answers=scope.answers)
        with self._journaling_pauses(number, scope, by="tool"):
            return self._result_of(step, arguments, self._perform(step, arguments, scope.config))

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

    def _perform(self, step: PreparedStep, arguments: Json, config: RunnableConfig) -> ToolMessage:
        admitted = AdmittedCall(step.entry, ToolCall(name="", args=arguments, id=""), config)
        try:
            result: ToolMessage = run_wrapped(self.rules.extensions, admitted, lambda: step.perform(config, arguments))
        except GraphBubbleUp:
            raise
        except Exception as error:  # whatever a tool raises, the run must say how far it got
            text = str(error) if isinstance(error, UIMCPError) else f"{type(error).__name__}: {error}"
            shown = self.secrets.mask(text)
            raise ActionError(shown, started=getattr(error, "started", True)) from (error if shown == text else None)
        if result.status == "error":
            raise ActionError(self.secrets.mask(str(result.text)), started=True)
        return result

    def _under_review(self, step: PreparedStep) -> StepUnderReview:
        """Return a step with the rules of the agent that runs it. Raise if those cannot be known."""
        agent = self.rules.approval or approval_middleware(self.config)
        if agent is None and not step.direct:
            raise ActionError(f"{step.entry.name} was not run: it may need approval, and {UNREADABLE_GRAPH}")
        action = self.action(step, step.arguments)
        action = replace(action, arguments=step.arguments, text=step.write(step.arguments))
        return StepUnderReview(step.entry, action, self.config, agent or (), self.outer, step.needs_grant)

    @contextlib.contextmanager
    def _journaling_pauses(self, number: int, scope: StepScope, **details: object) -> Iterator[None]:
        try:
            yield
        except GraphInterrupt:
            self._journal.note(number, "paused", answers=scope.answers, **details)
            raise

    def _result_of(self, step: PreparedStep, arguments: Json, result: ToolMessage) -> StepResult:
        if isinstance(result.artifact, dict) and result.artifact.get("secret") is True:  # known only once it is typed
            self.secrets.add([arguments.get("text")])
        action = self.action(step, arguments)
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
