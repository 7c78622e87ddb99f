"""Judges whether a plan's last `expect` shows that its goal was reached.

An `expect` that holds is not enough, since a heading or a typed value holds whatever happened. So the screen is noted
before each step, and the `expect` must say something that those screens did not.
"""

import json
import re
import time
from dataclasses import asdict, dataclass

from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.opcodes import quoted
from langchain_uimcp.automation.apps.word_boundaries import has_phrase
from langchain_uimcp.automation.macros.line import Line
from langchain_uimcp.automation.macros.parameters import occurs_as_words
from langchain_uimcp.automation.macros.planning import acts, entered_values
from langchain_uimcp.automation.macros.variables import Ref, as_text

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


@dataclass(frozen=True)
class _Screen:
    """What a screen showed at one moment. It is never sent to a model."""

    route: str
    text: str
    fields: str
    """The values in its fields, which are left out of `text`."""

    def shows(self, phrase: str) -> bool:
        return _contains(self.text, phrase)

    def is_part_of(self, other: "_Screen") -> bool:
        """Return whether it adds next to nothing to another screen, as a filter with a route of its own does."""
        lines = set(self.text.splitlines())
        return len(lines - set(other.text.splitlines())) <= len(lines) // 5


class GoalCheck:
    """Keeps the steps that ran towards a goal and the screens that they met, and says what those fail to prove."""

    def __init__(self, executor: Executor, installed: InstalledApp, goal: str) -> None:
        self._executor, self._installed, self._goal = executor, installed, goal
        self.ran: list[Line] = []
        """The steps that succeeded, with their variables filled in."""
        self.written: list[Line] = []
        """The same steps as they were written."""
        self._before: list[_Screen] = []
        """The screen before each action."""
        self._failed: list[Line] = []
        self._last_action_failed = False

    def note_start(self, line: Line) -> None:
        if acts(line) and self._has_screen():
            self._before.append(self._screen())

    def note_failure(self, filled: Line) -> None:
        if acts(filled):
            self._failed.append(filled)
            self._last_action_failed = True

    def note_success(self, written: Line, filled: Line) -> None:
        if acts(written):
            self._last_action_failed = False
        self.ran.append(filled)
        self.written.append(written)

    def doubt(self) -> str:
        """Return why the steps so far do not show that the goal was reached, or "" if they do."""
        has_answer = bool(self.ran) and self.ran[-1].verb == "return"
        steps = self.ran[:-1] if has_answer else self.ran
        if not steps or steps[-1].verb != "expect":
            return "It does not end by expecting its outcome."
        only_reads = self._only_asks_a_question(has_answer)
        if self._last_action_failed and not only_reads:
            return "The last action failed. Do it another way or, if it was needless, open a screen with the outcome."
        if self._has_screen():
            return self._doubt_about_screen(steps[-1], only_reads)
        return self._doubt_about_result(self.written[len(steps) - 1])

    def doubt_about_whole_plan(self) -> str:
        """Return the doubt about a plan made in advance. With no `expect`, what it entered must newly show."""
        if not self._has_screen():  # a command or a tool says itself if it fails
            return ""
        doubt = self.doubt()
        if not doubt or any(line.verb == "expect" for line in self.ran[-2:]):
            return doubt
        values = [value for line in self.ran for value in entered_values(line)]
        now = self._screen()
        if values and all(now.shows(value) and not self._doubt_about_text(value, now) for value in values):
            return ""
        return doubt

    def wait_out_undo(self) -> None:
        """Wait while the screen offers to undo, since many apps show a change at once and send it only then."""
        view, run = self._installed.view(self._executor.session), self._executor.run

        def is_offered() -> bool:
            in_view = (e for e in self._executor.elements(self._installed) if e.id in view.in_view)
            return any(element.label.casefold() == "undo" for element in in_view)

        def wait() -> None:
            deadline = time.monotonic() + _UNDO_SECONDS
            while is_offered() and time.monotonic() < deadline:
                run.stop_if_cancelled()
                time.sleep(0.5)
                self._read_screen()

        if self._before and not self._before[0].shows("undo"):  # an editor's own Undo never goes
            run.once(wait)

    def _has_screen(self) -> bool:
        return self._executor.look(self._installed) is not None

    def _only_asks_a_question(self, has_answer: bool) -> bool:
        if _CHANGES.search(self._goal):
            return False
        if _QUESTION.match(self._goal):
            return True
        return has_answer and _ASKS.search(self._goal) is not None

    def _doubt_about_result(self, expect: Line) -> str:
        """Judge the last `expect`, as it was written, in an app with no screen."""
        subject = expect.args[0]
        if isinstance(subject, Ref) and any(line.result == subject.name for line in self.written):
            return ""
        return "The last expect must be about a step's result."

    def _doubt_about_screen(self, expect: Line, only_reads: bool) -> str:
        """Judge the last `expect`, with its variables filled in, in an app with a screen."""
        if len(expect.args) != 1:
            return 'The last expect must be about the screen: expect "text", or expect not "text".'
        now, phrase = self._screen(), as_text(expect.args[0])
        if not phrase.strip():
            return "The last expect has no text."
        if only_reads:
            return ""
        if missing := self._values_left_out(now):
            return f"The goal gives {quoted(missing[0])}, and the step that would have entered it failed."
        if not self._before:
            return "No step has changed anything, so what the screen shows was true before."
        if expect.name == "not":
            return self._doubt_about_absence(phrase, now)
        return self._doubt_about_text(phrase, now)

    def _doubt_about_text(self, phrase: str, now: _Screen) -> str:
        """Judge `expect "phrase"`: the phrase must be new, and not merely typed into a field."""
        same_route = [screen for screen in self._before if screen.route == now.route]
        earlier = same_route[:1] or [self._before[0], self._before[-1]]
        if any(screen.shows(phrase) for screen in earlier):
            return f"{quoted(phrase)} was shown before as well, so it proves nothing. Expect what has changed."
        if now.shows(phrase):
            return ""
        last_action = next(line for line in reversed(self.ran) if acts(line))
        was_typed = any(_contains(value, phrase) for value in entered_values(last_action))
        if was_typed or any(_contains(screen.fields, phrase) for screen in (*earlier, self._before[-1])):
            return f"{quoted(phrase)} is only in a field. Save it if you have not, and open a screen that lists it."
        return ""

    def _doubt_about_absence(self, phrase: str, now: _Screen) -> str:
        """Judge `expect not "phrase"`: the phrase must have been on this screen before."""
        same_route = [screen for screen in self._before if screen.route == now.route]
        same_route = same_route or [screen for screen in self._before[-1:] if now.is_part_of(screen)]
        # A dialog's text also comes and goes, so only a record that the goal names may have shown later than at first.
        earlier = same_route if _contains(self._goal, phrase) else same_route[:1]
        if any(screen.shows(phrase) for screen in earlier):
            return ""
        return f"{quoted(phrase)} was not on this screen before either, so that proves nothing. Expect what is new."

    def _values_left_out(self, now: _Screen) -> list[str]:
        """Return the goal's values that a failed step would have entered, and that got in no other way."""
        tried = [value for line in self._failed for value in entered_values(line) if occurs_as_words(value, self._goal)]
        used = "\n".join(as_text(value) for line in self.ran if acts(line) for value in (*line.args, line.kwargs))
        return [value for value in tried if not _contains(f"{used}\n{now.text}\n{now.fields}", value)]

    def _screen(self) -> _Screen:
        """Return the screen, masked. It goes through the journal, so that a resumed run judges by the same one."""
        run = self._executor.run
        return _Screen(**run.once(lambda: run.secrets.mask(asdict(self._read_screen()))))

    def _read_screen(self) -> _Screen:
        installed, session = self._installed, self._executor.session
        assert installed.look is not None
        self._executor.require_some_grant(installed)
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


def has_next_page(look: str, number: int) -> bool:
    """Return whether a page of `_look` ends by offering the next, which may have more text."""
    return f"page={number + 1}" in look[-120:] and ": no more text" not in look[-120:]


def _contains(text: str, phrase: str) -> bool:
    return has_phrase(" ".join(text.casefold().split()), " ".join(phrase.casefold().split()))


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text
