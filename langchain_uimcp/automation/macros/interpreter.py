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
from langchain_uimcp.automation.macros.line import DECLARATIONS, EXACT, Line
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
    def act(self, opcode: Opcode, verb: str | None) -> Any: ...

    @abstractmethod
    def call(self, name: str, args: list[Any], kwargs: Json) -> Any: ...

    @abstractmethod
    def enter(self, macro: Macro, values: Json) -> Json:
        """Admit a named macro before it runs, and return the values to run it with."""

    @abstractmethod
    def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def compare(self, found: Any, comparison: str, wanted: Any) -> None: ...

    def interpret(self, macro: Macro, values: Mapping[str, Any]) -> Any:
        """Go through a macro, and return what it returns, or else its last step's result."""
        self._arguments(macro, values)  # a person is not asked about a call that cannot run
        frame = Frame(macro, self._arguments(macro, self.enter(macro, dict(values)) if macro.name else values))
        self.frames.append(frame)
        last = None
        for frame.line in macro.lines:
            result = self.interpret_line(frame)
            last = last if result is None else result
            if frame.line.result:
                frame.names[frame.line.result] = result
            if frame.line.verb == "return":
                break
        self.frames.pop()
        return last

    def interpret_line(self, frame: Frame) -> Any:
        line = frame.line
        if line.verb == "app":
            frame.app = self.executor.installed(line.name).app.name
            frame.live |= {frame.app} if line.kwargs else set()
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
            return self.call(f"{line.owner}/{line.name}" if line.owner else line.name, args, kwargs)
        if line.verb == "run":
            return self._nested(self._find(line.name, frame.macro), args, kwargs)
        if line.verb == "expect" and len(args) == 2:
            return self.compare(args[0], line.name, args[1])
        if line.verb == "wait" and not isinstance(args[0], str):
            if isinstance(args[0], bool) or not isinstance(args[0], int | float) or not 0 <= args[0] <= MAX_WAIT:
                raise ActionError(f"wait takes from 0 to {MAX_WAIT} seconds, or text to wait for.")
            return self.sleep(args[0])
        if line.verb == "wait" and isinstance(args[0], Unknown):  # it may turn out to be seconds
            return None
        return self.act(*self._on_screen(frame, args, kwargs))

    @property
    def place(self) -> tuple[int, int]:
        """The current line and column in the outermost macro."""
        return self.frames[0].line.place if self.frames else (1, 1)

    def located(self, error: ActionError) -> str:
        """Return an error's message, after the position of each running macro."""
        places = [f"line {f.line.place[0]}, column {f.line.place[1]}" for f in self.frames]
        inner = [f"{frame.macro.name}, {place}" for frame, place in zip(self.frames[1:], places[1:], strict=True)]
        where = ", in ".join([*places[:1], *inner]).replace("line", "Line", 1)
        return f"{where}: {error}" if where else str(error)

    def _on_screen(self, frame: Frame, args: list[Any], kwargs: Json) -> tuple[Opcode, str | None]:
        line, app = frame.line, frame.app or self.executor.only_app()
        if line.verb in _BUILTINS:
            return Opcode(app, _BUILTINS[line.verb], tuple(args), kwargs), None
        if line.verb == "mouse":
            return Opcode(app, MOUSE, (line.name, *args), kwargs), None
        if line.verb == "expect":
            return Opcode(app, WAIT, (as_text(args[0]),), {"gone": True} if line.name else {}), None
        if line.verb == "nav":
            route = as_text(args[0])
            routes = [
                e for e in self.executor.elements(self.executor.installed(app)) if e.kind == "route" and not e.params
            ]
            is_plain = "?" not in route and "#" not in route[2:]  # else the route's own element would drop the rest
            known = next((e for e in routes if is_plain and same_screen(e.leads_to, route)), None)
            return (Opcode(app, known.id, (), kwargs) if known else Opcode(app, OPEN, (route,), kwargs)), None
        name, is_exact = as_text(args[0]), kwargs.pop(EXACT, False)
        if not isinstance(is_exact, bool):
            raise ActionError(f"{EXACT} is true or false.")
        if not isinstance(line.args[0], str) and not isinstance(name, Unknown):
            name = WholeLabel(name)
        elif is_exact and not isinstance(name, Unknown):
            name = ExactName(name)
        opcode = Opcode(app, name, tuple(args[1:]), _CHECKED.get(line.verb, {}) | kwargs)
        return opcode, "click" if line.verb in _CHECKED else line.verb

    def _nested(self, macro: Macro, args: list[Any], kwargs: Json) -> Any:
        if any(frame.macro.name.casefold() == macro.name.casefold() for frame in self.frames):
            raise LimitExceeded(f"{macro.name} would run itself, without end.")
        if len(self.frames) == MAX_NESTING:
            raise LimitExceeded(f"Macros may run each other {MAX_NESTING} deep at most.")
        return self.interpret(macro, bind(macro.name, macro.schema, args, kwargs))

    def _arguments(self, macro: Macro, given: Mapping[str, Any]) -> Json:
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
        if problems := argument_problems(values, schema, schema):
            takes = ", ".join(f"{name}: {kind}" for name, kind in declared.items()) or "no parameters"
            raise ActionError(secrets.mask(f"{macro.name or 'The macro'} takes {takes}. {'; '.join(problems)}."))
        return values
