"""Makes one macro of one or more runs of the same calls: what varies is a parameter, what was read a reference."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain_uimcp.automation.macros.call_traces import LONG, TracedCall
from langchain_uimcp.automation.macros.line import Line
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.parameters import fresh_name
from langchain_uimcp.automation.macros.variables import Path, Ref, Template, as_text, template_of

_MIN_TRACED_CHARS = 4  # a shorter value that never varies may be in a result by chance
_IDENTIFIER = re.compile(r"(?:^|_)(?:id|number)$|[a-z](?:Id|ID|Number)$")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "list", dict: "object"}


def generalize(runs: Sequence[Sequence[TracedCall]]) -> Macro:
    """Return the macro that would make each of these runs. They have the same calls, with the same argument names."""
    return _Generalizer(runs).macro()


class _Generalizer:
    """Writes a macro argument by argument, and keeps the parameters and results that it has named so far."""

    def __init__(self, runs: Sequence[Sequence[TracedCall]]) -> None:
        self._runs = runs
        self._params: dict[str, tuple[str, list[Any]]] = {}
        self._results: dict[int, str] = {}
        self._seen: list[tuple[list[Any], Any]] = []

    def macro(self) -> Macro:
        calls = self._runs[0]
        arguments = [{name: self._argument(n, name) for name in call.arguments} for n, call in enumerate(calls)]
        lines = [Line("param", name, (), {"type": kind}) for name, (kind, _) in self._params.items()]
        live = dict.fromkeys(call.server for run in self._runs for call in run if call.verb == "live")
        lines += [Line("app", app, (), {"live": True}) for app in live]
        for number, call in enumerate(calls):
            verb = "opcode" if call.verb == "live" else call.verb
            owner = "" if call.verb == "run" else call.server
            lines.append(Line(verb, call.tool, (), arguments[number], owner, self._results.get(number, "")))
        return Macro(tuple(lines))

    def _argument(self, number: int, name: str) -> Any:
        """Return what the macro writes for one argument of one call: a reference, a parameter or a fixed value."""
        values = [run[number].arguments[name] for run in self._runs]
        wanted_name = _parameter_name(self._runs[0][number], name)
        if any(name in run[number].secret for run in self._runs):
            kind = "secret" if all(isinstance(value, str) for value in values) else "any"
            return self._reference(number, name, lambda _: True) or self._param(wanted_name, values, kind)
        if known := next((written for seen, written in self._seen if _same(seen, values)), None):
            return known
        varies = not _same(values, values[:1] * len(values)) or _is_long(values[0])
        written: Any
        if varies:
            written = (
                self._reference(number, name, lambda _: True)
                or self._built_on_param(values)
                or self._param(wanted_name, values, _type_of(values))
            )
        else:
            written = self._reference(number, name, partial(self._was_read_from, values[0], name)) or values[0]
        self._seen.append((values, written))
        return written

    def _was_read_from(self, value: Any, name: str, path: Path) -> bool:
        """Return whether a value that never varied came from this path. A place in a list would soon be another's."""
        if len(self._runs) > 1 and any(isinstance(key, int) for key in path):
            return False
        field = str(path[-1]) if path else ""
        return len(as_text(value)) >= _MIN_TRACED_CHARS or field == name or _IDENTIFIER.search(field) is not None

    def _reference(self, number: int, name: str, accepts: Callable[[Path], bool]) -> Ref | Template | None:
        """Return a reference to the earlier result in which every run found this argument, if there is one."""
        first, *others = (run[number].origins.get(name, []) for run in self._runs)
        for origin in first:
            calls_back, path, before, after = origin
            source = number - calls_back
            if source < 0 or not all(origin in each for each in others) or not accepts(path):
                continue
            if source not in self._results:
                self._results[source] = fresh_name(f"step{source + 1}", self._params)
            ref = Ref(self._results[source], tuple(path))
            if before or after:
                return template_of(before, ref, after)
            return ref
        return None

    def _built_on_param(self, values: list[Any]) -> Template | None:
        """Find a value that is built on a parameter, as a file's path is its folder's plus a fixed ending."""
        for name, (kind, known) in self._params.items():
            if kind == "string" and (ends := _text_around(known, values)):
                before, after = ends
                return template_of(before, Ref(name), after)
        return None

    def _param(self, wanted_name: str, values: list[Any], kind: str) -> Ref:
        name = fresh_name(wanted_name, {*self._params, *self._results.values()})
        self._params[name] = kind, values
        return Ref(name)


def _is_long(value: Any) -> bool:
    return isinstance(value, dict) and LONG in value


def _same(first: list[Any], second: list[Any]) -> bool:
    """Compare values strictly: unlike `==`, this tells 1 from 1.0 and true."""
    return json.dumps(first, default=repr) == json.dumps(second, default=repr)


def _parameter_name(call: TracedCall, argument: str) -> str:
    """Name what is typed or chosen after its control, and anything else after its argument."""
    if call.verb in ("opcode", "live") and argument in ("text", "option"):
        return call.tool.lstrip("_")
    return argument


def _type_of(values: list[Any]) -> str:
    """Return the parameter type that takes all of these values."""
    kinds = set()
    for value in values:
        example = value["like"] if _is_long(value) else value
        kinds.add(_TYPES.get(type(example), "any"))
    if kinds == {"integer", "number"}:
        return "number"
    if len(kinds) == 1:
        return kinds.pop()
    return "any"


def _text_around(parts: list[Any], values: list[Any]) -> tuple[str, str] | None:
    """Return the text before and after each part in its value, if that is the same for all."""
    pairs = list(zip(values, parts, strict=True))
    if not all(isinstance(value, str) and isinstance(part, str) and part and part in value for value, part in pairs):
        return None
    for split in (str.partition, str.rpartition):
        ends = {split(value, part)[::2] for value, part in pairs}
        if len(ends) == 1:
            return ends.pop()
    return None
