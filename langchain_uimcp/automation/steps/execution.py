"""Runs one step that has passed its checks, inside the agent's middleware, and checks again what that changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from langchain_uimcp._compat.graph import StepScope
from langchain_uimcp.automation.steps.approval import Question
from langchain_uimcp.automation.steps.checks import StepChecker
from langchain_uimcp.automation.steps.journal import take_answers
from langchain_uimcp.automation.steps.middleware import StepMiddleware
from langchain_uimcp.automation.steps.step import PreparedStep, call_tool
from langchain_uimcp.calls import log
from langchain_uimcp.calls.call_rules import CompositeTool
from langchain_uimcp.calls.extension import AdmittedCall, run_wrapped
from langchain_uimcp.calls.stand_ins import error_result
from langchain_uimcp.catalog.langchain_tools import names_of, origin_of
from langchain_uimcp.errors import ActionError, UIMCPError
from langchain_uimcp.schema.walk import Json


@dataclass
class StepExecution:
    """One step on its way through the agent's middleware, which may pass it on any number of times, or change it."""

    checker: StepChecker
    step: PreparedStep
    approved: Question | None
    """What a person has answered for, if anything."""
    scope: StepScope
    note_start: Callable[[], None]
    """Journals that the tool is about to be called."""
    result_before_pause: Json | None
    """What the tool returned before middleware paused the run, to be used in place of a second call."""
    result: Json | None = None
    """What the tool returned when the step was last passed on."""
    _passed_on: PreparedStep | None = None
    _reached_handler: bool = False
    _may_have_run: bool = False
    _error: Exception | None = None

    def run(self, call: ToolCall, middleware: StepMiddleware | None) -> tuple[PreparedStep, ToolMessage]:
        """Return the step as it ran, and its answer. It has succeeded only if its tool ran, and both say so."""
        mask = self.checker.secrets.mask
        try:
            if middleware:
                answer = middleware.wrap(call, self._tool_of(self.step), self._handle)
            else:
                answer = self._handle(call, None)
        except GraphBubbleUp:
            raise
        except Exception as error:  # whatever a tool or middleware raises, the run must say how far it got
            text = str(error) if isinstance(error, UIMCPError) else f"{type(error).__name__}: {error}"
            raise ActionError(mask(text), started=self._may_have_run) from self._unless_secret(error, text)
        name = self.step.entry.name
        if not isinstance(answer, ToolMessage):
            reason = f"The agent's middleware answered {name} by changing the graph's state, which a step cannot do."
        elif not self._reached_handler:
            log.refused(name, "stopped by the agent's middleware")
            reason = f"The agent's middleware did not let {name} run: {answer.text}"
        elif answer.status == "error" or not self._tool_succeeded():
            reason = str(answer.text)
        else:
            return self._passed_on or self.step, answer
        raise ActionError(mask(reason), started=self._may_have_run) from self._error

    def _handle(self, call: ToolCall, tool: BaseTool | None) -> ToolMessage:
        """Run a step that middleware has passed on. A tool's own exception goes to middleware, which may retry it."""
        had_run = self._may_have_run
        self._reached_handler = True
        self.result = None
        try:
            step = self._passed_on = self._as_passed_on(call, tool)
            self.checker.stop_if_cancelled()
            self._may_have_run = True
            result = self._call_tool(step)
        except ActionError as error:
            self._may_have_run = had_run or error.started
            self._error = self._unless_secret(error, str(error))
            return error_result(call, self.checker.secrets.mask(str(error)))
        artifact = result["message"]["artifact"]
        if isinstance(artifact, dict) and artifact.get("secret") is True:  # known only once it is typed
            self.checker.secrets.add([step.arguments.get("text")])
        self.result = result
        return ToolMessage(tool_call_id=call["id"], name=call["name"], **result["message"])

    def _as_passed_on(self, call: ToolCall, tool: BaseTool | None) -> PreparedStep:
        """Return the step as middleware has left it. Raise unless a changed one passes every check again."""
        if tool is None or tool is self._tool_of(self.step):
            return self._as_edited(call["name"], call["args"])
        name = call["name"]
        if tool.name != self._tool_of(self.step).name:  # a tool that was swapped in decides what runs
            name = tool.name
        edited = self._as_edited(name, call["args"])
        if isinstance(tool, CompositeTool):  # an element's or a macro's tool, which is run as a step
            return edited
        is_another_tool = origin_of(tool) != origin_of(self._tool_of(edited))
        if is_another_tool and not self._caller_has(tool):
            raise ActionError(
                f"{self.step.entry.name} was not run: middleware swapped it for a tool that you do not have."
            )
        return replace(edited, perform=partial(call_tool, tool))

    def _caller_has(self, tool: BaseTool) -> bool:
        names, access = names_of(tool), self.checker.rules.view.rules
        if not access.permits(names):
            return False
        return not (access.archives(names) or self.checker.archived.may_match(names))

    def _as_edited(self, name: str, arguments: Json) -> PreparedStep:
        """Return the step for this call. Nobody is asked again, so a change may need no approval that it lacks."""
        step, approved = self.step, self.approved
        if name == step.entry.stored_name:
            if arguments == step.arguments:
                return step
            edited = replace(step, arguments=arguments)
        elif step.redirect:
            edited, approved = step.redirect(name, arguments), None
        else:
            raise ActionError(f"{step.entry.name} was not run: middleware put {name} in a macro's place.")
        self.checker.admit(edited)
        question = self.checker.check_controls(edited)
        if question and not (approved and approved.includes(question)):
            raise ActionError(f"{edited.entry.name} was not run: as middleware changed it, it needs an approval.")
        return edited

    def _tool_of(self, step: PreparedStep) -> BaseTool:
        return (self.checker.rules.view.snapshot.get(step.entry.id) or step.entry).tool

    def _call_tool(self, step: PreparedStep) -> Json:
        """Return the tool's message as the journal can keep it, with the number of answers that the tool took."""
        if kept := self.result_before_pause:
            self.result_before_pause = None
            take_answers(kept["answers"])
            return kept
        self.note_start()
        scope, extensions = self.scope, self.checker.rules.extensions
        answers_before = scope.answers
        admitted = AdmittedCall(step.entry, ToolCall(name="", args=step.arguments, id=""), scope.config)
        result = run_wrapped(extensions, admitted, partial(step.perform, scope.config, step.arguments))
        message = {"content": result.content, "artifact": result.artifact, "status": result.status}
        return {"message": message, "answers": scope.answers - answers_before}

    def _tool_succeeded(self) -> bool:
        return self.result is not None and self.result["message"]["status"] != "error"

    def _unless_secret(self, error: Exception, text: str) -> Exception | None:
        """Return an error to chain as the cause, or `None` if a traceback would then show a secret in its `text`."""
        return error if self.checker.secrets.mask(text) == text else None
