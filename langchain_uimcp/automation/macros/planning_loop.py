"""Works towards a goal in turns: read the screen, ask for the next steps, run them.

Everything that could differ a second time goes through the run's journal. A resumed run therefore passes through the
same turns without asking the model again or repeating a step.
"""

import re
from dataclasses import dataclass, field, replace
from functools import partial

from langchain_uimcp.automation.apps.controls import LOOK
from langchain_uimcp.automation.apps.opcodes import Opcode
from langchain_uimcp.automation.macros.check import MacroCheck, Step
from langchain_uimcp.automation.macros.goal_check import has_next_page
from langchain_uimcp.automation.macros.line import Line
from langchain_uimcp.automation.macros.model import Macro, parse_macro, steps_in, titled
from langchain_uimcp.automation.macros.plan_drafting import Drafter
from langchain_uimcp.automation.macros.plan_execution import PlanExecution
from langchain_uimcp.automation.macros.plan_prompts import turn_prompt
from langchain_uimcp.automation.macros.planning import Plan, acts, no_macro, read_reply
from langchain_uimcp.automation.macros.runner import MacroError, MacroRun
from langchain_uimcp.automation.macros.storage import RUN, run_record
from langchain_uimcp.automation.macros.variables import as_text
from langchain_uimcp.automation.steps.step import StepResult
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import counted, shorten
from langchain_uimcp.schema.walk import Json

_PAGES_READ, _STEPS_LISTED = 3, 30
_FAULTY_REPLIES_WITH_SCREEN, _FAULTY_REPLIES_WITHOUT = 3, 2  # in a row, before the loop gives up
_RECENT_CHARS, _OLD_CHARS, _READ_CHARS = 700, 160, 4000
_STOP = re.compile(r'^stop\s++"(.*)"\s*+$', re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class GoalRun:
    """What came of working towards a goal. `str()` gives its `account`."""

    reached: bool
    """Whether the last `expect` held, and showed something new or answered a question."""
    account: str
    """Whether the goal was reached and, if not, why and how far the work got."""
    steps: list[Step] = field(default_factory=list)
    """The steps that took effect."""
    answer: str | None = None
    """What the model read, for a goal that asks a question."""
    plan: Plan | None = None
    """The steps as one plan, if they reached the goal or, in an app with no screen, all ran."""
    model_calls: int = 0

    def __str__(self) -> str:
        return self.account


class PlanningLoop:
    """One attempt at a goal."""

    def __init__(self, drafter: Drafter, max_calls: int) -> None:
        self._drafter, self._max_calls = drafter, max_calls
        self._executor, self._run = drafter.executor, drafter.executor.run
        self._has_screen = self._executor.look(drafter.installed) is not None
        self._execution = PlanExecution(self._executor, drafter.installed, drafter.goal)
        self._goal_check = self._execution.goal_check
        self._done: list[StepResult] = []
        self._steps: list[Step] = []
        self._history: list[StepResult | str] = []
        self._turn_start = 0
        """Where the latest turn begins in the history."""
        self._declared: dict[str, Line] = {}
        self._not_to_repeat = ""
        """The last reply that ran, unless it only went on to a look, as paging does."""
        self._page_lines: list[str] = []
        self._calls = self._faulty_replies = 0
        self._last_problem = ""

    def run(self) -> GoalRun:
        self._run.goes_on_after_failure = True
        try:
            while self._calls < self._max_calls:
                if outcome := self._turn():
                    return outcome
            return self._not_reached(f"It used all of its {counted(self._calls, 'model call')}. {self._last_problem}")
        except ActionError as error:
            return self._not_reached(str(error))
        finally:
            self._run.done[:] = self._done

    def _turn(self) -> GoalRun | None:
        """Read the screen, ask for the next steps and run them. Return the outcome if that ends the work."""
        screen_text = self._read_screen() if self._has_screen else None
        draft = self._run.once(partial(self._draft, screen_text))
        self._calls += 1
        self._turn_start = len(self._history)
        if draft["stop"]:
            return self._not_reached(draft["stop"])
        if draft["faults"]:
            return self._refuse_reply(draft["text"], draft["faults"])
        self._faulty_replies = 0
        written = parse_macro(draft["text"])
        self._declared |= {line.name: line for line in written.lines if line.verb == "param"}
        self._not_to_repeat = draft["text"]
        if not self._execute(self._runnable(written)):
            return None
        if steps_in(written)[-1].verb == "look":
            self._not_to_repeat = ""
            return None
        return self._judge(written)

    def _refuse_reply(self, text: str, faults: list[str]) -> GoalRun | None:
        """Tell the model a reply's faults in the next turn, or give up after too many such replies in a row."""
        self._faulty_replies += 1
        self._note(f"This reply was not run:\n{shorten(text, 1000)}\nIts faults:", *faults)
        limit = _FAULTY_REPLIES_WITH_SCREEN if self._has_screen else _FAULTY_REPLIES_WITHOUT
        if self._faulty_replies == limit:
            return self._not_reached(" ".join(["The model's steps could not be used.", *faults]))
        return None

    def _judge(self, written: Macro) -> GoalRun | None:
        """Return the outcome of a reply that ran to its end, unless the model should have another turn."""
        doubt = self._goal_check.doubt()
        if not doubt:
            self._goal_check.wait_out_undo()
            return self._reached()
        has_expect = any(line.verb == "expect" for line in steps_in(written)[-2:])
        if not (self._has_screen or has_expect):
            unchecked = self._not_reached("Its steps ran, but nothing checked their outcome.", "Goal not confirmed.")
            return replace(unchecked, plan=Plan(self._drafter.goal, self._drafter.app, str(self._as_one_macro())))
        self._note(f"The goal is not confirmed. {doubt}")
        return None

    def _read_screen(self) -> str:
        """Read the screen by steps, so that grants, approval and middleware apply to what the model is shown."""
        done = self._look({})
        pages = [done.text]
        while len(pages) < _PAGES_READ and has_next_page(pages[-1], len(pages)):
            done = self._look({"page": len(pages) + 1})
            pages.append(done.text)
        data = done.detail("structured_content")
        self._page_lines = []
        if isinstance(data, dict):
            self._page_lines = str(data.get("text", "")).splitlines()
        pages[1:] = [page for page in pages[1:] if ": no more text" not in page[-120:]]
        return str(self._run.secrets.mask("\n".join(pages)))

    def _look(self, options: Json) -> StepResult:
        return self._run.step(partial(self._executor.action, Opcode(self._drafter.app, LOOK, (), options)))

    def _draft(self, screen_text: str | None) -> Json:
        """Ask for the next steps. Return their text, their faults, and any reason to stop."""
        drafter = self._drafter
        self._run.stop_if_cancelled()
        messages = turn_prompt(
            self._executor,
            drafter.installed,
            drafter.goal,
            history=self._history_lines(),
            screen_text=screen_text,
            page_lines=self._page_lines,
            prior=drafter.prior(),
            budget=drafter.budget,
            calls_left=self._max_calls - self._calls,
        )
        try:
            text, faults = read_reply(drafter.ask(messages))
        except Exception as error:  # each provider has its own, and the caller must learn what has taken effect
            if not self._done:
                raise
            raise ActionError(f"The model failed: {shorten(str(error), 400)}") from error
        return self._check_reply(text, faults)

    def _check_reply(self, text: str, faults: list[str]) -> Json:
        """Return a reply as the journal keeps it. The model may correct a fault, but a refusal stops the work."""
        if stop := _STOP.search(text):
            return {"text": text, "faults": [], "stop": f"The model stopped: {shorten(stop[1], 500)}"}
        written, warnings = self._drafter.parsed(text)
        faults = faults + warnings
        if text == self._not_to_repeat and written and any(map(acts, written.lines)):
            faults.append("These very steps have just been tried, and are not run twice in a row.")
        if faults or written is None:
            return {"text": text, "faults": faults, "stop": ""}
        macro = self._runnable(written)
        if macro is None:
            return {"text": text, "faults": [], "stop": ""}
        if problems := self._problems_in(macro):
            return {"text": text, "faults": problems, "stop": ""}
        if refusals := MacroCheck(self._executor, no_macro, check_permissions=True).of(macro).problems:
            return {"text": text, "faults": [], "stop": refusals[0].text}
        return {"text": text, "faults": [], "stop": ""}

    def _problems_in(self, macro: Macro) -> list[str]:
        if self._has_screen:
            return [problem.text for problem in MacroCheck(self._executor, no_macro).of(macro).problems]
        screen = self._drafter.installed.view(self._executor.session).screen
        _, problems = self._drafter.checked(macro, screen)
        return problems

    def _runnable(self, written: Macro) -> Macro | None:
        """Return a reply without its name, and without a plain closing `look`, which the next turn does anyway."""
        last = steps_in(written)[-1]
        is_plain_look = last.verb == "look" and not (last.kwargs and self._has_screen)
        lines = [line for line in written.lines if line.verb != "macro" and not (line is last and is_plain_look)]
        macro = Macro(tuple(lines))
        if not steps_in(macro):
            return None
        return self._drafter.in_app(macro, live=self._has_screen)

    def _execute(self, macro: Macro | None) -> bool:
        """Run a reply, and return whether all of it ran. A refusal raises: the model is not asked for a way round."""
        if macro is None:
            return True
        execution, failure = self._execution, None
        execution.begin_again()
        self._run.done.clear()
        try:
            self._steps += execution.of(macro, {}).steps
        except MacroError as error:
            self._steps += error.steps
            failure = error
        self._done += self._run.done
        self._history += self._run.done
        if failure is None:
            return True
        line = execution.frames[0].line if execution.frames else Line("")
        reason = re.sub(r"^Line \d+, column \d+: ", "", str(failure).split("\nStep")[0].split("\nNothing ran")[0])
        problem, was_mistake = self._run.once(lambda: [f"{line} FAILED: {reason}", execution.was_mistake])
        if not was_mistake:
            raise ActionError(problem)
        self._note(problem)
        self._history.append("No later step of that reply ran.")
        return False

    def _note(self, *lines: str) -> None:
        self._last_problem = " ".join(lines)
        self._history.append("\n".join(lines))

    def _history_lines(self) -> list[str]:
        lines = []
        for number, entry in enumerate(self._history):
            if isinstance(entry, StepResult):
                entry = _step_in_history(entry, is_recent=number >= self._turn_start)
            lines.append("- " + self._run.secrets.mask(entry).replace("\n", "\n    "))
        return lines

    def _reached(self) -> GoalRun:
        drafter, ran, mask = self._drafter, self._goal_check.ran, self._run.secrets.mask
        evidence = next(line for line in reversed(ran) if line.verb == "expect")
        lines = [f"Goal reached. This held: {shorten(mask(str(evidence)), 300)}"]
        answer = None
        if ran[-1].verb == "return":
            answer = mask(as_text(ran[-1].args[0]))
            lines.append(f"Answer: {shorten(answer, _READ_CHARS)}")
        elif self._done and not self._has_screen:
            lines.append(f"The last step answered: {shorten(mask(self._done[-1].text), _READ_CHARS)}")
        macro = self._as_one_macro()
        made = Plan(drafter.goal, drafter.app, str(macro))
        self._run.once(partial(self._keep, made, macro))
        return GoalRun(True, "\n".join([*lines, *self._effects()]), self._steps, answer, made, self._calls)

    def _as_one_macro(self) -> Macro:
        """Return the steps of every turn as one macro, with the goal's values as its parameters."""
        if self._has_screen:  # an answer is what the model read this time, so a replay reads the screen instead
            resolved = self._execution.resolved
            steps = [replace(line, result="") for line in resolved if line.verb not in ("look", "return")]
            if resolved[-1].verb == "return":
                steps.append(Line("look"))
        else:
            steps = [*self._declared.values(), *self._goal_check.written]
        return self._drafter.with_parameters(self._drafter.in_app(Macro(tuple(steps)), live=self._has_screen))

    def _keep(self, made: Plan, macro: Macro) -> None:
        drafter = self._drafter
        drafter.store(made, macro)
        data = run_record(titled(macro, "plan", made.goal), {}, [made.app], self._run.secrets, MacroRun(self._steps))
        drafter.macros.try_store(self._executor.scope, RUN, data, f"plan {data['goal']}")

    def _not_reached(self, why: str, verdict: str = "Goal not reached.") -> GoalRun:
        lines = [f"{verdict} {why}".strip(), *(self._effects() or ["No step took effect."])]
        if self._done:
            lines.append(f"The last one answered: {shorten(self._done[-1].text, _READ_CHARS)}")
        return GoalRun(False, self._run.secrets.mask("\n".join(lines)), self._steps, model_calls=self._calls)

    def _effects(self) -> list[str]:
        actions = [self._run.secrets.mask(done.action) for done in self._done if done.verb != "look"]
        if not actions:
            return []
        lines = ["These took effect:"]
        if len(actions) > _STEPS_LISTED:
            lines.append(f"  ({len(actions) - _STEPS_LISTED} earlier steps)")
        return lines + [f"  {shorten(action, 120)}" for action in actions[-_STEPS_LISTED:]]


def _step_in_history(step: StepResult, *, is_recent: bool) -> str:
    """Return a step as the model is reminded of it. The last turn's steps, and those that read, keep more text."""
    if step.verb in ("look", "run", "call"):
        limit = _READ_CHARS if is_recent else _RECENT_CHARS
    else:
        limit = _RECENT_CHARS if is_recent else _OLD_CHARS
    result = shorten(step.text, limit) or "ok"
    if step.verb == "look" and is_recent and step.detail("shown"):
        result += f"\nControls: {', '.join(step.detail('shown'))}"
    return f"ran {step.action} -> {result}"
