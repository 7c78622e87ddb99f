"""Goes through a macro's lines. A check and a real run differ only in what they do with each step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_uimcp.automation.apps.arguments import bind
from langchain_uimcp.automation.apps.controls import BACK, DRAG, HOVER, KEY, LOOK, MOUSE, OPEN, SCREENSHOT, TYPE, WAIT
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.matching import ExactName, WholeLabel, same_screen
from langchain_uimcp.automation.apps.opcodes import Opcode
from langchain_uimcp.automation.macros.line import DECLARATIONS, EXACT, LABEL_VERBS, Line
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.variables import Unknown, as_text, filled, is_unknown
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.validate import argument_problems
from langchain_uimcp.schema.walk import Json

MAX_STEPS, MAX_NESTING, MAX_WAIT = 1000, 8, 60
_BUILTINS = {
    "back": BACK,
    "look": LOOK,
    "key": KEY,
    "type": TYPE,
    "wait": WAIT,
    "hover": HOVER,
    "drag": DRAG,
    "screenshot": SCREENSHOT,
}
_CHECKED = {"check": {"checked": True}, "uncheck": {"checked": False}}

MacroFinder = Callable[[str, Macro], Macro]
"""Finds a macro by name, for the macro that runs it."""


class LimitExceeded(ActionError):
    """A macro has too many steps, nests too deeply or runs itself."""


@dataclass
class Frame:
    """The variables and current line of one macro that is running."""

    macro: Macro
    names: Json
    app: str = ""
    live: set[str] = field(default_factory=set)
    """Apps whose controls are to be looked for on the screen."""
    line: Line = field(default_factory=lambda: Line("", place=(1, 1)))


class MacroInterpreter(ABC):
    """Fills in variables and follows nested macros. A subclass says what each kind of step does."""

    def __init__(self, executor: Executor, find: MacroFinder) -> None:
        self.executor, self._find = executor, find
        self.frames: list[Frame] = []
        """After an error, these still say where it happened."""
        self._count = 0

    @abstractmethod
    def act(self, opcode: Opcode, verb: str | None) -> Any:
        """Take a step on an app. `verb` is `None` if the opcode names its element by id, and not by a label."""

    @abstractmethod
    def call(self, name: str, args: list[Any], kwargs: Json) -> Any:
        """Take a step that calls a tool of the catalog."""

    @abstractmethod
    def enter(self, macro: Macro, values: Json) -> Json:
        """Admit a named macro before it runs, and return the values to run it with."""

    @abstractmethod
    def sleep(self, seconds: float) -> None:
        """Take a `wait` for some seconds."""

    @abstractmethod
    def compare(self, found: Any, comparison: str, wanted: Any) -> None:
        """Take an `expect` that compares two values."""

    def interpret(self, macro: Macro, values: Mapping[str, Any]) -> Any:
        """Go through a macro, and return what it returns, or else its last step's result."""
        self._arguments(macro, values)  # a person is not asked about a call that cannot run
        if macro.name:
            values = self.enter(macro, dict(values))
        frame = Frame(macro, self._arguments(macro, values))
        self.frames.append(frame)
        last = None
        for line in macro.lines:
            frame.line = line
            result = self.interpret_line(frame)
            if result is not None:
                last = result
            if line.result:
                frame.names[line.result] = result
            if line.verb == "return":
                break
        self.frames.pop()
        return last

    def interpret_line(self, frame: Frame) -> Any:
        """Go through a frame's current line, and return its result, if it has one."""
        line = frame.line
        if line.verb == "app":
            frame.app = self.executor.installed(line.name).app.name
            if line.kwargs:
                frame.live.add(frame.app)
        if line.verb in DECLARATIONS:
            return None
        self._count += 1
        if self._count > MAX_STEPS:
            raise LimitExceeded(f"A run may have {MAX_STEPS:,} steps at most, with those of the macros that it runs.")
        args, kwargs = filled([line.args, line.kwargs], frame.names)
        if line.verb == "return":
            return args[0]
        if line.verb == "opcode":
            return self.act(Opcode(line.owner, line.name, tuple(args), kwargs), None)
        if line.verb == "call":
            tool = f"{line.owner}/{line.name}" if line.owner else line.name
            return self.call(tool, args, kwargs)
        if line.verb == "run":
            return self._nested(self._find(line.name, frame.macro), args, kwargs)
        if line.verb == "expect" and len(args) == 2:
            return self.compare(args[0], line.name, args[1])
        if line.verb == "wait" and not isinstance(args[0], str):
            return self.sleep(_seconds(args[0]))
        if line.verb == "wait" and isinstance(args[0], Unknown):  # it may turn out to be seconds
            return None
        app = frame.app or self.executor.only_app()
        if line.verb in LABEL_VERBS:
            return self.act(*_by_label(app, line, args, kwargs))
        return self.act(self._built_in(app, line, args, kwargs), None)

    @property
    def place(self) -> tuple[int, int]:
        """The current line and column in the outermost macro."""
        return self.frames[0].line.place if self.frames else (1, 1)

    def located(self, error: ActionError) -> str:
        """Return an error's message, after the position of each running macro."""
        if not self.frames:
            return str(error)
        where = "Line {}, column {}".format(*self.place)
        for frame in self.frames[1:]:
            line, column = frame.line.place
            where += f", in {frame.macro.name}, line {line}, column {column}"
        return f"{where}: {error}"

    def _built_in(self, app: str, line: Line, args: list[Any], kwargs: Json) -> Opcode:
        """Return the opcode of a step that names no control."""
        if line.verb == "mouse":
            return Opcode(app, MOUSE, (line.name, *args), kwargs)
        if line.verb == "expect":
            options = {"gone": True} if line.name else {}
            return Opcode(app, WAIT, (as_text(args[0]),), options)
        if line.verb == "nav":
            return self._navigation(app, as_text(args[0]), kwargs)
        return Opcode(app, _BUILTINS[line.verb], tuple(args), kwargs)

    def _navigation(self, app: str, route: str, kwargs: Json) -> Opcode:
        """Return the opcode of the route's own element if it has one, and else `_open`."""
        elements = self.executor.elements(self.executor.installed(app))
        is_plain = "?" not in route and "#" not in route[2:]  # else the route's own element would drop the rest
        if is_plain:
            for element in elements:
                if element.kind == "route" and not element.params and same_screen(element.leads_to, route):
                    return Opcode(app, element.id, (), kwargs)
        return Opcode(app, OPEN, (route,), kwargs)

    def _nested(self, macro: Macro, args: list[Any], kwargs: Json) -> Any:
        if any(frame.macro.name.casefold() == macro.name.casefold() for frame in self.frames):
            raise LimitExceeded(f"{macro.name} would run itself, without end.")
        if len(self.frames) == MAX_NESTING:
            raise LimitExceeded(f"Macros may run each other {MAX_NESTING} deep at most.")
        return self.interpret(macro, bind(macro.name, macro.schema, args, kwargs))

    def _arguments(self, macro: Macro, given: Mapping[str, Any]) -> Json:
        """Return the given values with the macro's defaults. Raise unless they fit its parameters."""
        declared, secrets = macro.params, self.executor.run.secrets
        values = {
            line.name: line.kwargs["default"]
            for line in macro.lines
            if line.verb == "param" and "default" in line.kwargs
        }
        values |= given
        secrets.add(values.get(name) for name, kind in declared.items() if kind == "secret")
        schema = macro.schema
        schema["properties"] |= {name: {} for name in declared if is_unknown(values.get(name))}
        if problems := argument_problems(values, schema):
            takes = ", ".join(f"{name}: {kind}" for name, kind in declared.items()) or "no parameters"
            raise ActionError(secrets.mask(f"{macro.name or 'The macro'} takes {takes}. {'; '.join(problems)}."))
        return values


def _by_label(app: str, line: Line, args: list[Any], kwargs: Json) -> tuple[Opcode, str]:
    """Return the opcode and verb of a step that names a control. Only a label that is written out may be short."""
    name = as_text(args[0])
    is_exact = kwargs.pop(EXACT, False)
    if not isinstance(is_exact, bool):
        raise ActionError(f"{EXACT} is true or false.")
    is_written_out = isinstance(line.args[0], str)
    if not isinstance(name, Unknown):
        if not is_written_out:
            name = WholeLabel(name)
        elif is_exact:
            name = ExactName(name)
    if line.verb in _CHECKED:
        return Opcode(app, name, tuple(args[1:]), _CHECKED[line.verb] | kwargs), "click"
    return Opcode(app, name, tuple(args[1:]), kwargs), line.verb


def _seconds(value: Any) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_WAIT:
        return value
    raise ActionError(f"wait takes from 0 to {MAX_WAIT} seconds, or text to wait for.")
