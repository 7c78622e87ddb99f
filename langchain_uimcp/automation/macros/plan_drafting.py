"""Asks a chat model for a macro, and checks what it wrote before any of it runs."""

import re
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from langchain_uimcp._background import async_caller, wait_for
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.opcodes import quoted
from langchain_uimcp.automation.macros.check import MacroCheck
from langchain_uimcp.automation.macros.line import Line
from langchain_uimcp.automation.macros.macros import MacroRuntime
from langchain_uimcp.automation.macros.model import Macro, parse_macro, steps_in
from langchain_uimcp.automation.macros.parameters import (
    occurs_as_words,
    with_request_parameters,
    with_secret_parameters,
)
from langchain_uimcp.automation.macros.plan_prompts import repair_request, whole_plan_prompt
from langchain_uimcp.automation.macros.planning import Plan, acts, entered_values, no_macro, read_reply
from langchain_uimcp.automation.macros.recall import Recalled
from langchain_uimcp.automation.macros.storage import PLAN
from langchain_uimcp.automation.macros.variables import Ref, Template, template_of
from langchain_uimcp.errors import ConfigError

ADAPT_ABOVE, MAX_GOAL_CHARS = 0.85, 16_000


@dataclass(frozen=True)
class Drafter:
    """Writes macros for one goal in one app."""

    model: BaseChatModel
    macros: MacroRuntime
    executor: Executor
    installed: InstalledApp
    goal: str
    budget: int

    def __post_init__(self) -> None:
        if not self.goal.strip() or len(self.goal) > MAX_GOAL_CHARS or self.budget < 1:
            raise ConfigError(f"Give a goal of up to {MAX_GOAL_CHARS:,} characters, and a budget above 0.")

    @property
    def app(self) -> str:
        return self.installed.app.name

    def whole_plan(self, screen: str | None) -> Plan:
        """Draft and store a plan from what is known of the app, with one chance to repair it."""
        self._look_if_unknown()
        if screen is None:
            screen = self.installed.view(self.executor.session).screen
        prior = self.prior()
        messages: list[Any] = whole_plan_prompt(self.executor, self.installed, self.goal, screen, prior, self.budget)
        reply = self.ask(messages)
        text, macro, warnings = self._read_plan(reply, screen, None)
        if warnings:
            messages += [("ai", str(reply.text) or "(nothing)"), repair_request(warnings)]
            text, macro, warnings = self._read_plan(self.ask(messages), screen, macro)
        if macro:
            macro = self.with_parameters(macro)
        if not warnings:
            text = str(macro)
        made = Plan(self.goal, self.app, text, warnings, prior.goal if prior else None)
        self.store(made, macro)
        return made

    def prior(self) -> Recalled | None:
        """Return the macro of a goal so similar that the model should adapt it."""
        found = self.macros.recall(self.executor, self.goal, self.app, or_similar=True)
        if found and found.similarity > ADAPT_ABOVE:
            return found
        return None

    def ask(self, messages: list[Any]) -> BaseMessage:
        config = merge_configs(self.executor.run.config, {"tags": [TAG_NOSTREAM]})
        if async_caller.get():
            return wait_for(self.model.ainvoke(messages, config))
        return self.model.invoke(messages, config)

    def parsed(self, text: str) -> tuple[Macro | None, list[str]]:
        """Return the macro in a reply's text, and what it does that no plan may do."""
        try:
            macro = parse_macro(text)
        except ConfigError as error:
            return None, [str(error)]
        if not steps_in(macro):
            return None, ["The reply has no steps."]
        outside = [line for line in macro.lines if self._leaves_app(line)]
        warnings = [f"Line {line.place[0]}: a plan may use only the listed elements of {self.app}." for line in outside]
        warnings += [f"The parameter {name} needs a default: the goal's value." for name in macro.schema["required"]]
        early = [line for line in steps_in(macro)[:-1] if line.verb == "return"]
        warnings += [f"Line {line.place[0]}: the steps after return would never run." for line in early]
        return macro, warnings

    def in_app(self, macro: Macro, *, live: bool) -> Macro:
        """Return the macro with our `app` line. The model's own `live=true` would put its guesses beyond checking."""
        lines = [line for line in macro.lines if line.verb != "app"]
        first_step = lines.index(steps_in(macro)[0])
        options = {"live": True} if live else {}
        lines.insert(first_step, Line("app", self.app, (), options))
        return Macro(tuple(lines))

    def checked(self, macro: Macro, screen: str) -> tuple[Macro, list[str]]:
        """Check each step against what is known of the app. A search's result is left to be found on the screen."""
        results = self._clicked_results(macro)
        known = self.in_app(Macro(tuple(line for line in macro.lines if line.place not in results)), live=False)
        check = MacroCheck(self.executor, no_macro, screen=screen).of(known)
        problems = check.problems
        if results:  # nobody knows which screen a result opens
            anywhere = MacroCheck(self.executor, no_macro, screen="").of(known).problems
            first_result, _ = results[0]
            problems = [problem for problem in problems if problem.line < first_result]
            problems += [problem for problem in anywhere if problem.line > first_result]
        return self.in_app(macro, live=check.saw_live or bool(results)), [problem.text for problem in problems]

    def with_parameters(self, macro: Macro) -> Macro:
        """Turn the goal's values into parameters, also where a result is clicked by one or an outcome repeats one."""
        macro = with_request_parameters(macro, self.goal)
        defaults = _defaults(macro)
        refs = {value: Ref(name) for name, value in defaults.items() if isinstance(value, str) and value.strip()}
        if not refs:
            return macro
        any_value = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, sorted(refs, key=len, reverse=True)))})(?!\w)")

        def changed(line: Line) -> Line:
            if line.verb not in ("click", "check", "expect") or not isinstance(text := line.args[0], str):
                return line
            if text in refs:
                return replace(line, args=(refs[text], *line.args[1:]))
            if line.verb != "expect" or not any_value.search(text):
                return line
            parts = (refs.get(part, part) for part in any_value.split(text))
            return replace(line, args=(template_of(*parts), *line.args[1:]))

        return Macro(tuple(map(changed, macro.lines)))

    def store(self, made: Plan, macro: Macro | None) -> None:
        """Store a plan, with its secrets left out."""
        secrets = self.executor.run.secrets
        source = str(with_secret_parameters(macro, secrets)) if macro else ""
        data = secrets.mask({"goal": made.goal, "warnings": made.warnings, "adapted_from": made.adapted_from})
        data |= {"app": made.app, "source": source, "approved": made.approved}
        self.macros.try_store(self.executor.scope, PLAN, data, f"{made.app}: {data['goal']}")

    def _look_if_unknown(self) -> None:
        """Read the screen of an app that has no source to plan from, and that this thread has not seen."""
        installed, session = self.installed, self.executor.session
        look = self.executor.look(installed)
        if look and not installed.app.elements and not installed.view(session).screen:
            self.executor.require_some_grant(installed)
            installed.remember(session, installed.backend.run(look, {}, session))

    def _read_plan(self, reply: BaseMessage, screen: str, draft: Macro | None) -> tuple[str, Macro | None, list[str]]:
        """Return a reply's text, its macro if it has one, and its faults. `draft` is the macro that it repairs."""
        text, faults = read_reply(reply)
        macro, warnings = self.parsed(text)
        faults += warnings
        if macro is None:
            return text, None, faults
        macro, problems = self.checked(macro, screen)
        faults += problems
        if draft:
            faults += self._dropped_steps(draft, macro)
        return text, macro, faults

    def _leaves_app(self, line: Line) -> bool:
        if line.verb in ("call", "run"):
            return True
        if line.verb == "app":
            return line.name.casefold() != self.app.casefold()
        return bool(line.owner) and line.owner.casefold() != self.app.casefold()

    def _clicked_results(self, macro: Macro) -> list[tuple[int, int]]:
        """Return the places of the clicks, after some typing, on what the goal itself names."""
        if self.executor.look(self.installed) is None:
            return []
        places = []
        typed: list[str] = []
        for line in _with_defaults(macro):
            if line.verb == "click" and not line.result and self._is_search_result(line.args[0], typed):
                places.append(line.place)
            typed += entered_values(line)
        return places

    def _is_search_result(self, label: Any, typed: list[str]) -> bool:
        if not typed or not isinstance(label, str) or not occurs_as_words(label, self.goal):
            return False
        repeats_typing = any(text and text.casefold() in label.casefold() for text in typed)
        return repeats_typing or quoted(label) in self.goal

    def _dropped_steps(self, draft: Macro, repaired: Macro) -> list[str]:
        """Refuse a repair that does less than its draft. Only entering a value that the goal lacks may be left out."""

        def needed(macro: Macro) -> list[Line]:
            lines = [line for line in _with_defaults(macro) if acts(line) and line.verb not in ("call", "run")]
            lines = [line for line in lines if line.verb not in ("fill", "select") or self._gives_value_of(line)]
            return lines + [line for line in lines if line.kwargs.get("enter")]

        before, after = needed(draft), needed(repaired)
        if len(after) >= len(before):
            return []
        dropped = "; ".join(str(line) for line in before if line not in after) or "a repeated step"
        return [self.executor.run.secrets.mask(f"The repair left out what the goal may need: {dropped}")]

    def _gives_value_of(self, line: Line) -> bool:
        return any(occurs_as_words(value.casefold(), self.goal.casefold()) for value in entered_values(line))


def _defaults(macro: Macro) -> dict[str, Any]:
    return {line.name: line.kwargs.get("default") for line in macro.lines if line.verb == "param"}


def _with_defaults(macro: Macro) -> list[Line]:
    """Return a macro's steps, with each parameter that is a whole argument replaced by its default."""
    defaults = _defaults(macro)

    def plain(value: Any) -> Any:
        if isinstance(value, Template):
            return "".join(str(plain(part)) for part in value.parts)
        if isinstance(value, Ref):
            return defaults.get(value.name, str(value))
        return value

    return [replace(line, args=tuple(map(plain, line.args))) for line in steps_in(macro)]
