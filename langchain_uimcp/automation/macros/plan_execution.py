"""Runs a plan's steps, and judges whether its last `expect` shows that the goal was reached.

An `expect` that holds is not enough, since a heading or a typed value holds whatever happened. So the screen is noted
before each step, and the `expect` must say something that those screens did not.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from langchain_uimcp._secrets import MASK
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.matching import exact_name
from langchain_uimcp.automation.apps.opcodes import head, quoted
from langchain_uimcp.automation.apps.word_boundaries import has_phrase
from langchain_uimcp.automation.macros.interpreter import Frame
from langchain_uimcp.automation.macros.line import DECLARATIONS, EXACT, LABEL_VERBS, Line
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.parameters import stands_in
from langchain_uimcp.automation.macros.planning import acts, entered_values, no_macro
from langchain_uimcp.automation.macros.runner import MacroExecution
from langchain_uimcp.automation.macros.variables import Ref, Result, as_text, filled
from langchain_uimcp.automation.steps.step import PreparedStep
from langchain_uimcp.errors import ActionError

T = TypeVar("T")

_MAX_PAGES, _UNDO_SECONDS = 8, 10
_FIELD = re.compile(r'("(?:[^"\\]|\\.)*+")(?:=("(?:[^"\\]|\\.)*+"))?')
_QUESTION = re.compile(r"\s*(?:what|which|who|whose|when|where|how)\b", re.IGNORECASE)
_ASKS = re.compile(
    r"[?\uff1f]|\b(?:what|which|who|whether|how|look ?up|find|read|tell|report|get|give|show|count|check|return)\b",
    re.IGNORECASE,
)
_CHANGES = re.compile(
    r"(?:^|[.,;?]|\band|\bthen|\bplease)\s*(?:add|create|make|edit|change|update|set|rename|mark|move|delete|remove"
    r"|save|send|submit|filter|sort)\b",
    re.IGNORECASE,
)


def has_next_page(look: str, number: int) -> bool:
    """Return whether a page of `_look` ends by offering the next, which may have more text."""
    return f"page={number + 1}" in look[-120:] and ": no more text" not in look[-120:]


@dataclass(frozen=True)
class _Screen:
    """What a screen showed at one moment. It is never sent to a model."""

    route: str
    text: str
    fields: str
    """The values in its fields, which are left out of `text`."""

    def shows(self, phrase: str) -> bool:
        return _has(self.text, phrase)

    def is_part_of(self, other: "_Screen") -> bool:
        """Return whether it adds next to nothing to another screen, as a filter with a route of its own does."""
        lines = set(self.text.splitlines())
        return len(lines - set(other.text.splitlines())) <= len(lines) // 5


class PlanExecution(MacroExecution):
    """Runs one or more macros towards a goal, and keeps what is needed to judge the outcome."""

    def __init__(self, executor: Executor, installed: InstalledApp, goal: str) -> None:
        super().__init__(executor, no_macro)
        self._installed, self._goal = installed, goal
        self._before: list[_Screen] = []
        self.ran: list[Line] = []
        """The steps that succeeded, with their variables filled in."""
        self.written: list[Line] = []
        """The same steps as they were written."""
        self.resolved: list[Line] = []
        """The same steps as in `ran`, each naming its control whole, for a replay."""
        self.was_mistake = False
        """Whether the last failure came from the step or the app, and not from a rule or a person."""
        self._failed: list[Line] = []
        self._last_action_failed = False

    def begin_again(self) -> None:
        """Forget the last macro's position and results, before another is run."""
        self.frames.clear()
        self._lines.clear()
        self.was_mistake = False

    def interpret_line(self, frame: Frame) -> Any:
        line = frame.line
        if line.verb in DECLARATIONS:
            return super().interpret_line(frame)
        if acts(line) and self.executor.look(self._installed):
            self._before.append(self._screen())
        self.was_mistake = True
        args, kwargs = filled([line.args, line.kwargs], frame.names)
        plain = replace(line, args=tuple(args), kwargs=kwargs)
        try:
            result = super().interpret_line(frame)
        except ActionError:
            if acts(line):
                self._failed.append(plain)
                self._last_action_failed = True
            raise
        self._last_action_failed &= not acts(line)
        for done in self.executor.run.done[-1:] if acts(line) else ():
            if done.detail("secret") or done.arguments.get("text") == MASK:  # a resumed run has not seen it typed
                self.executor.run.secrets.add(entered_values(plain))
        self.ran.append(plain)
        self.written.append(line)
        self.resolved.append(self._with_exact_name(plain))
        return result

    def with_exact_names(self, macro: Macro) -> Macro:
        """Return a plan that has run, with each label that it wrote out replaced by the name that it resolved to."""
        exact = {
            line.place: replace(line, args=(resolved.args[0], *line.args[1:]), kwargs=line.kwargs | {EXACT: True})
            for line, resolved in zip(self.written, self.resolved, strict=True)
            if line.verb in LABEL_VERBS and isinstance(line.args[0], str)
        }
        lines = (exact.get(line.place, line) if line.verb in LABEL_VERBS else line for line in macro.lines)
        return replace(macro, lines=tuple(lines))

    def _with_exact_name(self, line: Line) -> Line:
        """Return the step that has just run, with the whole name of the control that it acted on."""
        if line.verb not in LABEL_VERBS:
            return line
        name, app = as_text(line.args[0]), self._installed.app.name
        acted_on = self.executor.run.done[-1].action.partition("(")[0]
        for element in self.executor.elements(self._installed):
            # The goal's own words become a parameter, and a label that held them would pin the replay to one record.
            if head(app, element.id) == acted_on and (element.source or not stands_in(name, self._goal)):
                name = exact_name(element, name)
        return replace(line, args=(name, *line.args[1:]), kwargs=line.kwargs | {EXACT: True})

    def doubt(self) -> str:
        """Return why the steps so far do not show that the goal was reached, or "" if they do."""
        has_answer = bool(self.ran) and self.ran[-1].verb == "return"
        at = len(self.ran) - 1 - has_answer
        if at < 0 or (last := self.ran[at]).verb != "expect":
            return "It does not end by expecting its outcome."
        asks = _QUESTION.match(self._goal) or (has_answer and _ASKS.search(self._goal))
        only_reads = asks and not _CHANGES.search(self._goal)
        if self._last_action_failed and not only_reads:
            return "The last action failed. Do it another way or, if it was needless, open a screen with the outcome."
        if self.executor.look(self._installed) is None:
            found = self.written[at].args[0]
            is_result = isinstance(found, Ref) and any(line.result == found.name for line in self.written)
            return "" if is_result else "The last expect must be about a step's result."
        if len(last.args) != 1:
            return 'The last expect must be about the screen: expect "text", or expect not "text".'
        now, phrase = self._screen(), as_text(last.args[0])
        if not phrase.strip():
            return "The last expect has no text."
        if only_reads:
            return ""
        if missing := self._values_left_out(now):
            return f"The goal gives {quoted(missing[0])}, and the step that would have entered it failed."
        if not self._before:
            return "No step has changed anything, so what the screen shows was true before."
        return self._doubt_about_absence(phrase, now) if last.name else self._doubt_about_text(phrase, now)

    def doubt_about_whole_plan(self) -> str:
        """Like `doubt`, for a plan made in advance. With no `expect`, the values that it entered must newly show."""
        if self.executor.look(self._installed) is None:  # a command or a tool says itself if it fails
            return ""
        doubt = self.doubt()
        if not doubt or any(line.verb == "expect" for line in self.ran[-2:]):
            return doubt
        values, now = [value for line in self.ran for value in entered_values(line)], self._screen()
        if values and all(now.shows(value) and not self._doubt_about_text(value, now) for value in values):
            return ""
        return doubt

    def wait_out_undo(self) -> None:
        """Wait while the screen offers to undo, since many apps show a change at once and send it only then."""
        view, run = self._installed.view(self.executor.session), self.executor.run

        def is_offered() -> bool:
            in_view = (e for e in self.executor.elements(self._installed) if e.id in view.in_view)
            return any(element.label.casefold() == "undo" for element in in_view)

        def wait() -> None:
            deadline = time.monotonic() + _UNDO_SECONDS
            while is_offered() and time.monotonic() < deadline:
                run.stop_if_cancelled()
                time.sleep(0.5)
                self._read_screen()

        if self._before and not self._before[0].shows("undo"):  # an editor's own Undo never goes
            run.once(wait)

    def _doubt_about_text(self, phrase: str, now: _Screen) -> str:
        same_route = [screen for screen in self._before if screen.route == now.route]
        earlier = same_route[:1] or [self._before[0], self._before[-1]]
        if any(screen.shows(phrase) for screen in earlier):
            return f"{quoted(phrase)} was shown before as well, so it proves nothing. Expect what has changed."
        if now.shows(phrase):
            return ""
        last_action = next(line for line in reversed(self.ran) if acts(line))
        was_typed = any(_has(value, phrase) for value in entered_values(last_action))
        if was_typed or any(_has(screen.fields, phrase) for screen in (*earlier, self._before[-1])):
            return f"{quoted(phrase)} is only in a field. Save it if you have not, and open a screen that lists it."
        return ""

    def _doubt_about_absence(self, phrase: str, now: _Screen) -> str:
        same_route = [screen for screen in self._before if screen.route == now.route]
        same_route = same_route or [screen for screen in self._before[-1:] if now.is_part_of(screen)]
        # A dialog's text also comes and goes, so only a record that the goal names may have shown later than at first.
        earlier = same_route if _has(self._goal, phrase) else same_route[:1]
        if any(screen.shows(phrase) for screen in earlier):
            return ""
        return f"{quoted(phrase)} was not on this screen before either, so that proves nothing. Expect what is new."

    def _values_left_out(self, now: _Screen) -> list[str]:
        tried = [value for line in self._failed for value in entered_values(line) if stands_in(value, self._goal)]
        used = "\n".join(as_text(value) for line in self.ran if acts(line) for value in (*line.args, line.kwargs))
        return [value for value in tried if not _has(f"{used}\n{now.text}\n{now.fields}", value)]

    def _screen(self) -> _Screen:
        return _Screen(**self.executor.run.once(lambda: self.executor.run.secrets.mask(asdict(self._read_screen()))))

    def _read_screen(self) -> _Screen:
        installed, session = self._installed, self.executor.session
        assert installed.look is not None
        self.executor.require_some_grant(installed)
        outcome = installed.backend.run(installed.look, {}, session)
        installed.remember(session, outcome)
        pages = [outcome.text]
        while len(pages) < _MAX_PAGES and has_next_page(pages[-1], len(pages)):
            pages.append(installed.backend.run(installed.look, {"page": len(pages) + 1}, session).text)
        route = outcome.screen.partition("?")[0]
        if not (isinstance(outcome.data, dict) and "text" in outcome.data):
            return _Screen(route, "\n".join(pages), "")
        pairs = [(_unquoted(name), value) for page in pages for name, value in _FIELD.findall(page)]
        fields = [(name, _unquoted(value)) for name, value in pairs if value]
        # The pages leave out the labels of controls, and the outcome's own text is cut short on a long screen.
        text = "\n".join([outcome.data["text"], *(name for name, value in pairs if not value)])
        for name, value in fields:
            text = text.replace(f"{name}: {value}", name, 1)
        return _Screen(route, text, "\n".join(value for _, value in fields))

    def _step(self, prepare: Callable[[], PreparedStep]) -> Result:
        """Run a step. A failure is a mistake only if it comes from finding or operating the control."""

        def watched(work: Callable[..., T]) -> Callable[..., T]:
            def call(*arguments: Any) -> T:
                self.was_mistake = True
                result = work(*arguments)
                self.was_mistake = False
                return result

            return call

        def prepared() -> PreparedStep:
            step = prepare()
            self.executor.run.admit(step)
            return replace(step, perform=watched(step.perform), reach=step.reach and watched(step.reach))

        self.was_mistake = False
        return super()._step(watched(prepared))


def _has(text: str, phrase: str) -> bool:
    return has_phrase(" ".join(text.casefold().split()), " ".join(phrase.casefold().split()))


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text
