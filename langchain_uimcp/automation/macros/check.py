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
from langchain_uimcp.automation.steps.step import ENTER, PreparedStep
from langchain_uimcp.calls.secret_arguments import is_secret_name
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_MAX_PROBLEMS = 20


@dataclass(frozen=True)
class Problem:
    """Why a step could not run, and where it stands in the macro."""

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
        installed = self.executor.installed(opcode.app)
        app = installed.app.name
        self.apps.add(app)
        self._screens.setdefault(app, [self._start or ""])
        if verb in ("fill", None) and is_secret_name(opcode.element):
            self.executor.run.secrets.add([*opcode.args, opcode.kwargs.get("text")])
        is_name_unknown = isinstance(opcode.element, Unknown)
        if is_name_unknown and self._start is not None:
            raise ActionError("A plan must name each element in quotes, so that it can be checked.")
        is_live = app in self.frames[-1].live and not self.executor.is_certain(opcode, verb)
        if is_live or is_name_unknown:
            self._check_live_control(installed, opcode)
        else:
            self._check_known_control(installed, opcode, verb)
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

    def _check_live_control(self, installed: InstalledApp, opcode: Opcode) -> None:
        """Check what can be checked of a step whose control will be looked for on the screen."""
        executor, app = self.executor, installed.app.name
        if self._check_permissions:
            executor.require_some_grant(installed)
        if look := executor.look(installed):
            entry = executor.entry(installed, look)
            self.needs[entry.id] = entry.spec.digest
        if not isinstance(opcode.element, Unknown):
            self.live.add(live_names(app, slug(opcode.element)))
        self.steps.append(Step(self.place[0], executor.run.secrets.mask(str(opcode))))
        self._screens[app].append("")

    def _check_known_control(self, installed: InstalledApp, opcode: Opcode, verb: str | None) -> None:
        """Check a step on a control that a scan or a look has shown, and follow it to the screen that it opens."""
        executor, app = self.executor, installed.app.name
        here = self._screens[app][-1]
        try:
            element = executor.element(opcode, verb, here)
        except ActionError as error:
            message = str(error)
            if executor.look(installed) and self._start is None and app not in self.frames[-1].live:
                message += f" For a control that only the running app has, write: app {app} live=true"
            raise ActionError(message) from None
        step = executor.action(opcode, verb, here)
        self.saw_live = self.saw_live or element not in installed.elements
        self._screens[app] = _screens_after(self._screens[app], element, step)
        self._check(step)
        if self._start is not None:
            self._require_reachable(installed, element, step, here)

    def _check(self, step: PreparedStep) -> None:
        """Put a step through the checks of a real run, and list it. Entering a macro is listed only if it asks."""
        run = self.executor.run
        unknown = [name for name, value in step.arguments.items() if is_unknown(value)]
        run.admit(step, unknown)
        needs_approval = self._check_permissions and run.check(step, unknown) is not None
        if step.verb == ENTER and not needs_approval:
            return
        if step.entry.id in run.rules.view.snapshot.row:
            self.needs[step.entry.id] = step.entry.spec.digest
        self.steps.append(Step(self.place[0], run.action(step, step.arguments).text, "", needs_approval))

    def _require_reachable(self, installed: InstalledApp, element: Element, step: PreparedStep, here: str) -> None:
        """Raise if a step's control is not on the screen that the app is on, or if it opens an unknown route."""
        if here and element.kind != "route" and not on_screen(element, here):
            where = ", ".join(map(quoted, element.screens[:3]))
            name = head(installed.app.name, element.id)
            raise ActionError(f"{name} is on {where}, but the app is on {quoted(here)} by then. Go there first.")
        if element.id == OPEN and not isinstance(step.arguments["route"], Unknown):
            self._require_known_route(installed, step.arguments["route"])

    def _require_known_route(self, installed: InstalledApp, route: str) -> None:
        known = {"/"}
        for element in self.executor.elements(installed):
            known.update(filter(None, (*element.screens, element.leads_to)))
        if any(same_screen(screen, route) for screen in known if screen.strip("/") != "*"):
            return
        near = ", ".join(map(quoted, difflib.get_close_matches(route[:200], sorted(known), 3, 0)))
        raise ActionError(f"{installed.app.name} has no screen {quoted(route[:200])}. Nearest: {near}.")

    def _note(self, error: ActionError) -> None:
        self.problems.append(Problem(self.executor.run.secrets.mask(self.located(error)), *self.place))


def _screens_after(screens: list[str], element: Element, step: PreparedStep) -> list[str]:
    """Return the screens visited after this step, latest last. An empty name stands for an unknown screen."""
    if element.id == BACK:
        return screens[:-1] or [""]
    if element.id == OPEN:
        route = step.arguments.get("route")
        if type(route) is not str:  # an `Unknown` is a `str` too
            route = ""
        return [*screens, route]
    if element.leads_to or element.id == MOUSE:
        return [*screens, element.leads_to]
    return screens
