"""Records what a person does in a web app as a macro."""

import contextlib
import re
import threading
from collections.abc import Callable
from typing import Any

from langchain_uimcp.automation.apps.controls import OPEN, ROW
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.model import App, RecordedStep
from langchain_uimcp.automation.apps.registry import with_settings
from langchain_uimcp.automation.macros.line import EXACT, Line
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.parameters import fresh_name
from langchain_uimcp.automation.macros.variables import Ref, Template, template_of
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

_SESSION = "recording"


def record_app(
    app: App, settings: Json, stop: threading.Event | None, on_step: Callable[[str], object] | None
) -> Macro:
    """Record an app in a window of its own, until that is closed, `stop` is set or Ctrl-C is pressed."""
    if app.framework != "web_react":
        raise ConfigError(f"Only a web app can be recorded, and {app.name}'s framework is {app.framework}.")
    app = with_settings(app, {"headless": False} | settings)
    backend: Any = InstalledApp(app).backend
    writer = _MacroWriter(app)

    def note(step: RecordedStep) -> None:
        line = writer.add(step)
        if on_step:
            on_step(str(line))

    with contextlib.closing(backend):
        start = backend.route(_SESSION)
        with backend.watch(_SESSION, note) as closed, contextlib.suppress(KeyboardInterrupt):
            if on_step:
                on_step("# Recording. Close the window, or press Ctrl-C, to finish.")
            while not closed.wait(0.1) and not (stop and stop.is_set()):
                pass
    return writer.macro(start)


class _MacroWriter:
    """Writes recorded steps as lines. What was typed or chosen is a parameter, and so is what echoes it."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._params: list[Line] = []
        self._steps: list[Line] = []
        self._typed: dict[str, Ref] = {}
        self._entered: dict[tuple[str, str, str], Ref] = {}  # by control, row and value

    def add(self, step: RecordedStep) -> Line:
        arguments = dict(step.arguments)
        for key in arguments.keys() & {"text", "option"}:
            arguments[key] = self._parameter(step, arguments[key])
        echoed, name = self._typed.get(step.echo), step.name
        label: str | Ref | Template = name
        if echoed and ROW in arguments:
            arguments[ROW] = echoed
        elif echoed and name == step.element.label:
            label = _with_parameter(name, step.echo, echoed)
        if name:
            values = [arguments.pop(key) for key in ("text", "option") if key in arguments]
            if isinstance(label, str):
                arguments[EXACT] = True
            line = Line(step.element.verb, "", (label, *values), arguments)
        else:
            line = Line("opcode", step.element.id, (), arguments, self._app.name)
        self._steps.append(line)
        return line

    def macro(self, start: str) -> Macro:
        app = self._app
        if not self._steps:
            raise ConfigError(f"Nothing was done in {app.name}, so there is nothing to record.")
        lines = list(self._params)
        if any(line.verb != "opcode" for line in self._steps):
            lines.append(Line("app", app.name, (), {"live": True}))
        if self._steps[0].name != OPEN:  # a replay finds the app wherever the last action left it
            lines.append(Line("opcode", OPEN, (), {"route": start}, app.name))
        return Macro((*lines, *self._steps))

    def _parameter(self, step: RecordedStep, value: str) -> Ref | str:
        if not value and not step.secret:
            return value
        field = step.element.id, str(step.arguments.get(ROW)), value
        if not step.secret and field in self._entered:
            return self._entered[field]
        hint = slug(step.element.label) if step.name else step.element.id
        ref = self._entered[field] = Ref(fresh_name(hint, [line.name for line in self._params]))
        details = {"type": "secret"} if step.secret else {"type": "string", "default": value}
        self._params.append(Line("param", ref.name, (), details))
        if value and step.element.verb == "fill":
            self._typed[value] = ref
        return ref


def _with_parameter(label: str, typed: str, parameter: Ref) -> str | Ref | Template:
    found = re.search(rf"(?<!\w){re.escape(typed.strip())}(?!\w)", label, re.IGNORECASE)
    if found is None:
        return label
    before, after = label[: found.start()], label[found.end() :]
    if not before and not after:
        return parameter
    return template_of(before, parameter, after)
