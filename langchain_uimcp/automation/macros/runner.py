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
from langchain_uimcp.automation.steps.step_tool import MACRO_SERVER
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
    if executor.run.once(lambda: digest) != digest:
        steps = [Step(0, done.action) for done in executor.run.earlier_results]
        lines = ["The macro was changed while this run waited, so the run is over."]
        lines += (
            ["These took effect:", *(f"  {shorten(s.action, 120)}" for s in steps[-20:])] if steps else ["Nothing ran."]
        )
        raise MacroError("\n".join(lines), steps=steps)


def dry_run_of(checked: MacroCheck) -> MacroRun:
    lines = [f"line {s.line}: {s.action}" + (" (needs approval)" if s.needs_approval else "") for s in checked.steps]
    return MacroRun(checked.steps, None, "\n".join(lines))


def _outcome(steps: Sequence[StepResult], mask: Callable[[str], str]) -> str:
    """Return a promoted macro's reply: what it read or downloaded, and its last change to a screen."""
    changes = [step for step in steps if step.detail("screen") and step.verb != "look"]
    if not changes:
        return summarize(steps, mask) or "ok"
    passed = {id(step) for step in changes[:-1] if "files" not in (step.detail("structured_content") or ())}
    texts = [summarize([step], mask, with_controls=False) for step in steps if id(step) not in passed]
    return "\n".join(["Every step ran.", *(text.replace("\n", "\n  ") for text in texts)])


class MacroExecution(MacroInterpreter):
    """Runs a macro's steps for real."""

    def __init__(self, executor: Executor, find: MacroFinder) -> None:
        super().__init__(executor, find)
        self._run = executor.run
        self._lines: list[int] = []

    def of(self, macro: Macro, values: Mapping[str, Any]) -> MacroRun:
        run = self._run
        try:
            value = self.interpret(macro, values)
        except ActionError as error:
            steps = self._steps()
            effects = [f"  line {step.line}: {shorten(step.action, 120)}" for step in steps[-20:]]
            lines = [run.secrets.mask(self.located(error)), progress(len(steps), error), *effects]
            failure = MacroError("\n".join(lines), self.place, steps)
            failure.started |= error.started
            raise failure from error.__cause__
        value = value.text if isinstance(value, Result) else value
        returns = any(line.verb == "return" for line in macro.lines)
        mask = run.secrets.mask
        caller = run.outer and run.outer.entry
        if returns:
            text = shorten(as_text(mask(value)), _RETURNED_CHARS)
        elif caller and caller.spec.server == MACRO_SERVER:
            text = _outcome(run.done, mask)
        else:
            text = summarize(run.done, mask) or "ok"
        return MacroRun(self._steps(), value, text)

    def act(self, opcode: Opcode, verb: str | None) -> Result:
        return self._step(partial(self.executor.action, opcode, verb))

    def call(self, name: str, args: list[Any], kwargs: Json) -> Result:
        return self._step(partial(self.executor.tool_call, name, args, kwargs))

    def enter(self, macro: Macro, values: Json) -> Json:
        done = self._run.step(partial(entry_step, macro, values, self.executor))
        self._run.done.pop()
        if done.artifact is None:
            raise ActionError(f"{macro.name} was not run. The user answered for it: {done.text}")
        return {name: (values | done.detail("changed"))[name] for name in done.detail("names")}

    def sleep(self, seconds: float) -> None:
        def wait() -> None:
            end = time.monotonic() + seconds
            while (left := end - time.monotonic()) > 0:
                self._run.stop_if_cancelled()
                time.sleep(min(left, 0.2))

        self._run.once(wait)

    def compare(self, found: Any, comparison: str, wanted: Any) -> None:
        if comparison in ("==", "!="):
            holds = found == wanted or as_text(found).strip() == as_text(wanted).strip()
        elif isinstance(found, list):
            holds = wanted in found
        elif comparison == "contains":
            holds = has_phrase(as_text(found), as_text(wanted))
        else:  # `lacks` guards later steps, so a part of a word fails it too
            holds = as_text(wanted) in as_text(found)
        if holds != (comparison in ("==", "contains")):
            left, right = (shorten(Writer().value(self._run.secrets.mask(each)), 200) for each in (found, wanted))
            raise ActionError(f"It was expected that {left} {comparison} {right}.")

    def _step(self, prepare: Callable[[], PreparedStep]) -> Result:
        done = self._run.step(prepare)
        self._lines.append(self.place[0])
        data = done.detail("structured_content")
        return Result(done.text, done.artifact if data is None and done.verb == "call" else data)

    def _steps(self) -> list[Step]:
        mask = self._run.secrets.mask
        return [Step(n, mask(d.action), mask(d.text)) for n, d in zip(self._lines, self._run.done, strict=True)]
