"""Runs a macro: checks all its steps, then runs each under grants and approval rules."""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.opcodes import Opcode, Writer
from langchain_uimcp.automation.apps.run_report import progress, summarize
from langchain_uimcp.automation.apps.word_boundaries import has_phrase
from langchain_uimcp.automation.macros.check import MacroCheck, Step
from langchain_uimcp.automation.macros.interpreter import MacroFinder, MacroInterpreter
from langchain_uimcp.automation.macros.macro_tool import entry_step
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.variables import Result, as_text
from langchain_uimcp.automation.steps.step import PreparedStep, StepResult
from langchain_uimcp.catalog.app_names import MACRO_SERVER
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

_RETURNED_CHARS = 8000


@dataclass(frozen=True)
class MacroRun:
    """What came of running a macro. `str()` gives its `account`."""

    steps: list[Step]
    """The steps that took effect or, in a dry run, that would be run."""
    value: Any = None
    """What the macro returned, or else its last step's text."""
    account: str = ""
    """The summary of the run that a model gets."""

    def __str__(self) -> str:
        return self.account


class MacroError(ActionError):
    """A macro stopped at `line` and `column`. `steps` are those that had taken effect."""

    def __init__(self, message: str, place: tuple[int, int] = (1, 1), steps: list[Step] | None = None) -> None:
        super().__init__(message, started=bool(steps))
        (self.line, self.column), self.steps = place, steps or []


def check_before_run(executor: Executor, find: MacroFinder, macro: Macro, values: Mapping[str, Any]) -> MacroCheck:
    """Check every step, and raise `MacroError` for any problem. A resumed run goes on, having already begun."""
    checked = MacroCheck(executor, find, check_permissions=True).of(macro, values)
    if checked.problems and not executor.run.is_resumed:
        first, *_ = checked.problems
        lines = [problem.text for problem in checked.problems[:5]]
        raise MacroError("\n".join([*lines, "Nothing ran."]), (first.line, first.column))
    return checked


def require_unchanged(executor: Executor, macros: Iterable[Macro]) -> None:
    """Refuse to resume a macro whose text has changed, since finished steps and answers are known by number."""
    digest = hashlib.sha256(ascii(list(map(str, macros))).encode()).hexdigest()
    if executor.run.once(lambda: digest) == digest:
        return
    steps = [Step(0, done.action) for done in executor.run.earlier_results]
    lines = ["The macro was changed while this run waited, so the run is over."]
    if steps:
        lines.append("These took effect:")
        lines += [f"  {shorten(step.action, 120)}" for step in steps[-20:]]
    else:
        lines.append("Nothing ran.")
    raise MacroError("\n".join(lines), steps=steps)


def dry_run_of(checked: MacroCheck) -> MacroRun:
    """Return the steps that a checked macro would run."""
    lines = []
    for step in checked.steps:
        mark = " (needs approval)" if step.needs_approval else ""
        lines.append(f"line {step.line}: {step.action}{mark}")
    return MacroRun(checked.steps, None, "\n".join(lines))


class MacroExecution(MacroInterpreter):
    """Runs a macro's steps for real."""

    def __init__(self, executor: Executor, find: MacroFinder) -> None:
        super().__init__(executor, find)
        self._run = executor.run
        self._lines: list[int] = []

    def of(self, macro: Macro, values: Mapping[str, Any]) -> MacroRun:
        """Run a macro that has been checked. Raise `MacroError` at the first step that fails."""
        try:
            value = self.interpret(macro, values)
        except ActionError as error:
            raise self._failure(error) from error.__cause__
        if isinstance(value, Result):
            value = value.text
        return MacroRun(self._steps(), value, self._account(macro, value))

    def act(self, opcode: Opcode, verb: str | None) -> Result:
        return self._step(partial(self.executor.action, opcode, verb))

    def call(self, name: str, args: list[Any], kwargs: Json) -> Result:
        return self._step(partial(self.executor.tool_call, name, args, kwargs))

    def enter(self, macro: Macro, values: Json) -> Json:
        done = self._run.step(partial(entry_step, macro, values, self.executor))
        self._run.done.pop()
        if done.artifact is None:
            raise ActionError(f"{macro.name} was not run. The user answered for it: {done.text}")
        edited = values | done.detail("changed")
        return {name: edited[name] for name in done.detail("names")}

    def sleep(self, seconds: float) -> None:
        def wait() -> None:
            end = time.monotonic() + seconds
            while (left := end - time.monotonic()) > 0:
                self._run.stop_if_cancelled()
                time.sleep(min(left, 0.2))

        self._run.once(wait)

    def compare(self, found: Any, comparison: str, wanted: Any) -> None:
        if not _holds(found, comparison, wanted):
            left, right = (shorten(Writer().value(self._run.secrets.mask(each)), 200) for each in (found, wanted))
            raise ActionError(f"It was expected that {left} {comparison} {right}.")

    def _failure(self, error: ActionError) -> MacroError:
        """Return the error with its place in the macro, and with the steps that took effect before it."""
        steps = self._steps()
        effects = [f"  line {step.line}: {shorten(step.action, 120)}" for step in steps[-20:]]
        lines = [self._run.secrets.mask(self.located(error)), progress(len(steps), error), *effects]
        failure = MacroError("\n".join(lines), self.place, steps)
        failure.started |= error.started
        return failure

    def _account(self, macro: Macro, value: Any) -> str:
        """Return what a model is told of a run that ended well."""
        run, mask = self._run, self._run.secrets.mask
        if any(line.verb == "return" for line in macro.lines):
            return shorten(as_text(mask(value)), _RETURNED_CHARS)
        if run.outer and run.outer.entry and run.outer.entry.spec.server == MACRO_SERVER:
            return _promoted_reply(run.done, mask)
        return summarize(run.done, mask) or "ok"

    def _step(self, prepare: Callable[[], PreparedStep]) -> Result:
        done = self._run.step(prepare)
        self._lines.append(self.place[0])
        data = done.detail("structured_content")
        if data is None and done.verb == "call":
            data = done.artifact
        return Result(done.text, data)

    def _steps(self) -> list[Step]:
        mask = self._run.secrets.mask
        numbered = zip(self._lines, self._run.done, strict=True)
        return [Step(line, mask(done.action), mask(done.text)) for line, done in numbered]


def _promoted_reply(steps: Sequence[StepResult], mask: Callable[[str], str]) -> str:
    """Return a promoted macro's reply: what it read or downloaded, and its last change to a screen."""
    changes = [step for step in steps if step.detail("screen") and step.verb != "look"]
    if not changes:
        return summarize(steps, mask) or "ok"
    left_out = {id(step) for step in changes[:-1] if "files" not in (step.detail("structured_content") or ())}
    texts = [summarize([step], mask, with_controls=False) for step in steps if id(step) not in left_out]
    return "\n".join(["Every step ran.", *(text.replace("\n", "\n  ") for text in texts)])


def _holds(found: Any, comparison: str, wanted: Any) -> bool:
    if comparison == "==":
        return _are_equal(found, wanted)
    if comparison == "!=":
        return not _are_equal(found, wanted)
    if comparison == "contains":
        if isinstance(found, list):
            return wanted in found
        return has_phrase(as_text(found), as_text(wanted))
    if isinstance(found, list):
        return wanted not in found
    return as_text(wanted) not in as_text(found)  # `lacks` guards later steps, so a part of a word fails it too


def _are_equal(found: Any, wanted: Any) -> bool:
    return bool(found == wanted) or as_text(found).strip() == as_text(wanted).strip()
