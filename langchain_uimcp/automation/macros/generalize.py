"""Makes one macro of one or more runs of the same calls: what varies is a parameter, what was read a reference."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from langchain_uimcp.automation.macros.call_traces import LONG, TracedCall
from langchain_uimcp.automation.macros.line import Line
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.parameters import fresh_name
from langchain_uimcp.automation.macros.variables import Path, Ref, Template, as_text

_TELLING = 4  # a shorter value that never varies may be in a result by chance
_IDENTIFIER = re.compile(r"(?:^|_)(?:id|number)$|[a-z](?:Id|ID|Number)$")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "list", dict: "object"}


def generalize(runs: Sequence[Sequence[TracedCall]]) -> Macro:
    return _Generalizer(runs).macro()


class _Generalizer:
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
            verb, owner = call.verb.replace("live", "opcode"), call.server * (call.verb != "run")
            lines.append(Line(verb, call.tool, (), arguments[number], owner, self._results.get(number, "")))
        return Macro(tuple(lines))

    def _argument(self, number: int, name: str) -> Any:
        values = [run[number].arguments[name] for run in self._runs]
        call = self._runs[0][number]
        hint = call.tool.lstrip("_") if call.verb in ("opcode", "live") and name in ("text", "option") else name
        if any(name in run[number].secret for run in self._runs):
            kind = "secret" if all(isinstance(value, str) for value in values) else "any"
            return self._reference(number, name, lambda _: True) or self._param(hint, values, kind)
        if known := next((made for seen, made in self._seen if _same(seen, values)), None):
            return known
        varies = not _same(values, values[:1] * len(values)) or _is_long(values[0])
        made = self._reference(number, name, lambda path: varies or self._is_telling(values[0], name, path))
        if made is None:
            made = self._built_on_param(values) or self._param(hint, values) if varies else values[0]
        self._seen.append((values, made))
        return made

    def _is_telling(self, value: Any, name: str, path: Path) -> bool:
        """Whether a value that never varied was read from there. Its place in a list would soon be another's."""
        if len(self._runs) > 1 and any(isinstance(key, int) for key in path):
            return False
        field = str(path[-1]) if path else ""
        return len(as_text(value)) >= _TELLING or field == name or _IDENTIFIER.search(field) is not None

    def _reference(self, number: int, name: str, accepts: Callable[[Path], bool]) -> Ref | Template | None:
        first, *others = (run[number].origins.get(name, []) for run in self._runs)
        common = (o for o in first if o[0] <= number and all(o in each for each in others))
        for back, path, before, after in (o for o in common if accepts(o[1])):
            if number - back not in self._results:
                self._results[number - back] = fresh_name(f"step{number - back + 1}", self._params)
            ref = Ref(self._results[number - back], tuple(path))
            return _around(before, ref, after) if before or after else ref
        return None

    def _built_on_param(self, values: list[Any]) -> Template | None:
        """Find a value that is built on a parameter, as a file's path is its folder's plus a fixed ending."""
        for name, (kind, known) in self._params.items():
            pairs = list(zip(values, known, strict=True))
            if kind == "string" and all(
                isinstance(value, str) and isinstance(part, str) and part and part in value for value, part in pairs
            ):
                for split in (str.partition, str.rpartition):
                    if len(ends := {split(value, part)[::2] for value, part in pairs}) == 1:
                        before, after = ends.pop()
                        return _around(before, Ref(name), after)
        return None

    def _param(self, hint: str, values: list[Any], kind: str | None = None) -> Ref:
        kinds = {_TYPES.get(type(value["like"] if _is_long(value) else value), "any") for value in values}
        name = fresh_name(hint, {*self._params, *self._results.values()})
        common = "number" if kinds == {"integer", "number"} else kinds.pop() if len(kinds) == 1 else "any"
        self._params[name] = kind or common, values
        return Ref(name)


def _is_long(value: Any) -> bool:
    return isinstance(value, dict) and LONG in value


def _same(first: list[Any], second: list[Any]) -> bool:
    """Compare values strictly: unlike `==`, this tells 1 from 1.0 and true."""
    return json.dumps(first, default=repr) == json.dumps(second, default=repr)


def _around(before: str, ref: Ref, after: str) -> Template:
    return Template(tuple(part for part in (before, ref, after) if part != ""))
