"""Runs a plan's steps as a macro's, and keeps what is needed to judge them, to replay them and to try again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from langchain_uimcp._secrets import MASK
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.matching import exact_name
from langchain_uimcp.automation.apps.opcodes import head
from langchain_uimcp.automation.macros.goal_check import GoalCheck
from langchain_uimcp.automation.macros.interpreter import Frame
from langchain_uimcp.automation.macros.line import DECLARATIONS, EXACT, LABEL_VERBS, Line
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.parameters import occurs_as_words
from langchain_uimcp.automation.macros.planning import acts, entered_values, no_macro
from langchain_uimcp.automation.macros.runner import MacroExecution
from langchain_uimcp.automation.macros.variables import Result, as_text, filled
from langchain_uimcp.automation.steps.step import PreparedStep
from langchain_uimcp.errors import ActionError

T = TypeVar("T")


class PlanExecution(MacroExecution):
    """Runs one or more macros towards a goal."""

    def __init__(self, executor: Executor, installed: InstalledApp, goal: str) -> None:
        super().__init__(executor, no_macro)
        self._installed, self._goal = installed, goal
        self.goal_check = GoalCheck(executor, installed, goal)
        self.resolved: list[Line] = []
        """The steps that succeeded, with their variables filled in and each control named whole, for a replay."""
        self.was_mistake = False
        """Whether the last failure came from the step or the app, and not from a rule or a person."""

    def begin_again(self) -> None:
        """Forget the last macro's position and results, before another is run."""
        self.frames.clear()
        self._lines.clear()
        self.was_mistake = False

    def interpret_line(self, frame: Frame) -> Any:
        line = frame.line
        if line.verb in DECLARATIONS:
            return super().interpret_line(frame)
        self.goal_check.note_start(line)
        self.was_mistake = True
        args, kwargs = filled([line.args, line.kwargs], frame.names)
        filled_line = replace(line, args=tuple(args), kwargs=kwargs)
        try:
            result = super().interpret_line(frame)
        except ActionError:
            self.goal_check.note_failure(filled_line)
            raise
        if acts(line) and self._last_step_typed_a_secret():  # a resumed run has not seen it typed
            self._run.secrets.add(entered_values(filled_line))
        self.goal_check.note_success(line, filled_line)
        self.resolved.append(self._with_exact_name(filled_line))
        return result

    def with_exact_names(self, macro: Macro) -> Macro:
        """Return a plan that has run, with each label that it wrote out replaced by the name that it resolved to."""
        exact = {}
        for line, resolved in zip(self.goal_check.written, self.resolved, strict=True):
            if line.verb in LABEL_VERBS and isinstance(line.args[0], str):
                exact[line.place] = _naming_exactly(line, resolved.args[0])
        lines = list(macro.lines)
        for number, line in enumerate(lines):
            if line.verb in LABEL_VERBS and line.place in exact:
                lines[number] = exact[line.place]
        return replace(macro, lines=tuple(lines))

    def _last_step_typed_a_secret(self) -> bool:
        if not self._run.done:
            return False
        last = self._run.done[-1]
        return bool(last.detail("secret")) or last.arguments.get("text") == MASK

    def _with_exact_name(self, line: Line) -> Line:
        """Return the step that has just run, with the whole name of the control that it acted on."""
        if line.verb not in LABEL_VERBS:
            return line
        name, app = as_text(line.args[0]), self._installed.app.name
        acted_on = self.executor.run.done[-1].action.partition("(")[0]
        for element in self.executor.elements(self._installed):
            # The goal's own words become a parameter, and a label that held them would pin the replay to one record.
            if head(app, element.id) == acted_on and (element.source or not occurs_as_words(name, self._goal)):
                name = exact_name(element, name)
        return _naming_exactly(line, name)

    def _step(self, prepare: Callable[[], PreparedStep]) -> Result:
        """Run a step. A failure is a mistake only if it comes from finding or operating the control."""

        def prepared() -> PreparedStep:
            step = prepare()
            self._run.admit(step)
            step = replace(step, perform=self._failing_by_mistake(step.perform))
            if step.reach:
                step = replace(step, reach=self._failing_by_mistake(step.reach))
            return step

        self.was_mistake = False
        return super()._step(self._failing_by_mistake(prepared))

    def _failing_by_mistake(self, work: Callable[..., T]) -> Callable[..., T]:
        """Wrap `work` so that `was_mistake` is left set if it raises."""

        def call(*arguments: Any) -> T:
            self.was_mistake = True
            result = work(*arguments)
            self.was_mistake = False
            return result

        return call


def _naming_exactly(line: Line, name: str) -> Line:
    return replace(line, args=(name, *line.args[1:]), kwargs=line.kwargs | {EXACT: True})
