"""Checks every step of a macro without running any: for `check`, dry runs, promotion, plans, and before each run."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_uimcp.automation.apps.controls import BACK, MOUSE, OPEN
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.executor import Executor, live_names
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.matching import on_screen, same_screen
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.automation.apps.opcodes import Opcode, head, quoted
from langchain_uimcp.automation.macros.interpreter import Frame, LimitExceeded, MacroFinder, MacroInterpreter
from langchain_uimcp.automation.macros.macro_tool import entry_step
from langchain_uimcp.automation.macros.model import Macro, steps_in
from langchain_uimcp.automation.macros.variables import Unknown, is_unknown
from langchain_uimcp.automation.steps.secrets import is_secret_name
from langchain_uimcp.automation.steps.step import ENTER, PreparedStep
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_MAX_PROBLEMS = 20


@dataclass(frozen=True)
class Problem:
    text: str
    line: int
    column: int


@dataclass(frozen=True)
class Step:
    """One step of a run."""

    line: int
    action: str
    """As an opcode or a call, with secret values masked."""
    result: str = ""
    needs_approval: bool = False
    """In a dry run: a person would be asked."""


class MacroCheck(MacroInterpreter):
    """Goes through a macro without running it, and collects its problems and the tools that it needs.

    Args:
        check_permissions: Also check each step against grants and approval rules.
        screen: Where the app starts. Given this, a step on another screen than the one reached is a problem.
    """

    def __init__(
        self, executor: Executor, find: MacroFinder, *, check_permissions: bool = False, screen: str | None = None
    ) -> None:
        super().__init__(executor, find)
        self.problems: list[Problem] = []
        self.steps: list[Step] = []
        self.needs: dict[str, str] = {}
        """The digest of each tool that it uses, by id."""
        self.live: set[tuple[str, ...]] = set()
        """The likely names of each control that it will look for on the screen."""
        self.apps: set[str] = set()
        self.saw_live = False
        """Some step is on a control that only this session's page has shown."""
        self._check_permissions, self._start = check_permissions, screen
        self._screens: dict[str, list[str]] = {}

    def of(self, macro: Macro, values: Mapping[str, Any] | None = None) -> "MacroCheck":
        """Check a macro. Without `values`, a parameter with no default may be anything."""
        if values is None:
            values = {name: Unknown(f"${name}") for name in macro.schema["required"]}
        try:
            if not steps_in(macro):
                raise ActionError(f"{macro.name or 'The macro'} has no steps.")
            self.interpret(macro, values)
        except ActionError as error:
            self._note(error)
        return self

    @property
    def uses(self) -> frozenset[tuple[str, ...]]:
        """The tools and live controls of its steps, each by its names with its id first."""
        return frozenset({(tool,) for tool in self.needs} | self.live)

    def interpret_line(self, frame: Frame) -> Any:
        depth = len(self.frames)
        try:
            return super().interpret_line(frame)
        except ActionError as error:
            if isinstance(error, LimitExceeded) or len(self.problems) >= _MAX_PROBLEMS:
                raise
            self._note(error)
            del self.frames[depth:]
            return Unknown()

    def act(self, opcode: Opcode, verb: str | None) -> Any:
        executor, installed = self.executor, self.executor.installed(opcode.app)
        self.apps.add(app := installed.app.name)
        screens = self._screens.setdefault(app, [self._start or ""])
        if verb in ("fill", None) and is_secret_name(opcode.element):
            executor.run.secrets.add([*opcode.args, opcode.kwargs.get("text")])
        if isinstance(opcode.element, Unknown) and self._start is not None:
            raise ActionError("A plan must name each element in quotes, so that it can be checked.")
        is_live = app in self.frames[-1].live and not executor.is_certain(opcode, verb)
        if is_live or isinstance(opcode.element, Unknown):
            if self._check_permissions:
                executor.require_some_grant(installed)
            if look := executor.look(installed):
                entry = executor.entry(installed, look)
                self.needs[entry.id] = entry.spec.digest
            if not isinstance(opcode.element, Unknown):
                self.live.add(live_names(app, slug(opcode.element)))
            self.steps.append(Step(self.place[0], executor.run.secrets.mask(str(opcode))))
            screens.append("")
            return Unknown()
        try:
            element = executor.element(opcode, verb, screens[-1])
        except ActionError as error:
            message = str(error)
            if executor.look(installed) and self._start is None and app not in self.frames[-1].live:
                message += f" For a control that only the running app has, write: app {app} live=true"
            raise ActionError(message) from None
        call = executor.action(opcode, verb, screens[-1])
        here, self.saw_live = screens[-1], self.saw_live or element not in installed.elements
        screens[:] = _after(screens, element, call)
        self._check(call)
        if self._start is not None:
            self._require_reachable(installed, element, call, here)
        return Unknown()

    def call(self, name: str, args: list[Any], kwargs: Json) -> Any:
        self._check(self.executor.tool_call(name, args, kwargs, screen=""))
        return Unknown()

    def enter(self, macro: Macro, values: Json) -> Json:
        self._check(entry_step(macro, values, self.executor))
        return values

    def sleep(self, seconds: float) -> None:
        pass

    def compare(self, found: Any, comparison: str, wanted: Any) -> None:
        pass

    def _check(self, call: PreparedStep) -> None:
        run = self.executor.run
        unknown = [name for name, value in call.arguments.items() if is_unknown(value)]
        run.admit(call, unknown)
        asks = self._check_permissions and run.check(call, unknown) is not None
        if call.verb == ENTER and not asks:
            return
        if call.entry.id in run.rules.view.snapshot.row:
            self.needs[call.entry.id] = call.entry.spec.digest
        self.steps.append(Step(self.place[0], run.action(call, call.arguments).text, "", asks))

    def _require_reachable(self, installed: InstalledApp, element: Element, call: PreparedStep, here: str) -> None:
        if here and element.kind != "route" and not on_screen(element, here):
            where = ", ".join(map(quoted, element.screens[:3]))
            name = head(installed.app.name, element.id)
            raise ActionError(f"{name} is on {where}, but the app is on {quoted(here)} by then. Go there first.")
        if element.id == OPEN and not isinstance(route := call.arguments["route"], Unknown):
            elements = self.executor.elements(installed)
            known = sorted({"/", *(screen for e in elements for screen in (*e.screens, e.leads_to) if screen)})
            if not any(same_screen(screen, route) for screen in known if screen.strip("/") != "*"):
                near = ", ".join(map(quoted, difflib.get_close_matches(route[:200], known, 3, 0)))
                raise ActionError(f"{installed.app.name} has no screen {quoted(route[:200])}. Nearest: {near}.")

    def _note(self, error: ActionError) -> None:
        self.problems.append(Problem(self.executor.run.secrets.mask(self.located(error)), *self.place))


def _after(screens: list[str], element: Element, call: PreparedStep) -> list[str]:
    """Return the screens visited after this step, latest last. An empty name stands for an unknown screen."""
    if element.id == BACK:
        return screens[:-1] or [""]
    if element.id == OPEN:
        route = call.arguments.get("route")
        return [*screens, route if type(route) is str else ""]
    return [*screens, element.leads_to] if element.leads_to or element.id == MOUSE else screens
