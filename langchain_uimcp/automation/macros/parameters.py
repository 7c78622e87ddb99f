"""Turns a macro's literal values into parameters: those that a request gave, and secrets."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_uimcp._secrets import Secrets
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.macros.line import DECLARATIONS, LABEL_VERBS, Line
from langchain_uimcp.automation.macros.model import Macro, with_lines
from langchain_uimcp.automation.macros.variables import NAME, Ref, Template
from langchain_uimcp.schema.walk import Json

_VERBS_WITHOUT_VALUES = ("nav", "key", "mouse", "hover", "drag")

_Declare = Callable[[Any, Json], Ref]
"""Gives the parameter for a value, which it declares with those details if it is new."""


def with_request_parameters(macro: Macro, request: str) -> Macro:
    """Turn text that the request itself gives into parameters, with that text as the default."""

    def replaced(value: Any, declare: _Declare) -> Any:
        if isinstance(value, str) and occurs_as_words(value, request):
            return declare(value, {"type": "string", "default": value})
        return value

    return _ParameterWriter(macro, replaced, skipped_verbs=_VERBS_WITHOUT_VALUES).macro()


def with_secret_parameters(macro: Macro, secrets: Secrets, values: Mapping[str, Any] | None = None) -> Macro:
    """Turn each secret into a parameter with no default. `values` are the arguments of a run."""
    macro = _ParameterWriter(macro, partial(_without_secrets, secrets)).macro()
    lines = (_with_masked_declaration(line, secrets, values or {}) for line in macro.lines)
    return replace(macro, lines=tuple(lines))


def occurs_as_words(value: str, text: str) -> bool:
    """Return whether `value` occurs in `text` as whole words."""
    if not value.strip():
        return False
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
        if not any(each.isalnum() or each == "_" for each in neighbours):
            return True
        start = text.find(value, end)
    return False


def fresh_name(wanted: str, taken: Collection[str]) -> str:
    """Return a variable's name that is like `wanted`, with a number after it if that is taken."""
    if not NAME.fullmatch(wanted):
        wanted = "".join(NAME.findall(slug(wanted))) or "value"
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


class _ParameterWriter:
    """Rewrites each value of a macro's steps with `replaced`, and declares the parameters that it asks for."""

    def __init__(
        self, macro: Macro, replaced: Callable[[Any, _Declare], Any], skipped_verbs: Collection[str] = ()
    ) -> None:
        self._macro, self._replaced = macro, replaced
        self._skipped_verbs = {*DECLARATIONS, *skipped_verbs}
        self._taken = {*macro.params, *(line.result for line in macro.lines)}
        self._names_by_value = {
            line.kwargs["default"]: line.name
            for line in macro.lines
            if line.verb == "param" and isinstance(line.kwargs.get("default"), str)
        }
        self._declared: list[Line] = []

    def macro(self) -> Macro:
        lines = tuple(map(self._line, self._macro.lines))
        return with_lines(replace(self._macro, lines=lines), self._declared)

    def _line(self, line: Line) -> Line:
        """Return a step with its values replaced. A parameter is named after its control, or else its argument."""
        if line.verb in self._skipped_verbs:
            return line
        labels: tuple[Any, ...] = ()
        control = line.name
        if line.verb in LABEL_VERBS and line.args:
            labels, control = line.args[:1], str(line.args[0])
        control = slug(control) or "text"
        args = [self._value(value, control) for value in line.args[len(labels) :]]
        kwargs = {}
        for key, value in line.kwargs.items():
            is_entered = line.verb == "opcode" and key in ("text", "option")
            kwargs[key] = self._value(value, control if is_entered else key)
        return replace(line, args=(*labels, *args), kwargs=kwargs)

    def _value(self, value: Any, wanted_name: str) -> Any:
        return self._replaced(value, partial(self._declare, wanted_name))

    def _declare(self, wanted_name: str, value: Any, details: Json) -> Ref:
        if value not in self._names_by_value:
            name = fresh_name(wanted_name, self._taken)
            self._names_by_value[value] = name
            self._taken.add(name)
            self._declared.append(Line("param", name, (), details))
        return Ref(self._names_by_value[value])


def _without_secrets(secrets: Secrets, value: Any, declare: _Declare) -> Any:
    """Return a value with a parameter in place of each secret in it, at any depth."""
    if isinstance(value, dict):
        return {key: _without_secrets(secrets, each, declare) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(secrets, each, declare) for each in value]
    if isinstance(value, Template):
        return Template(tuple(part for each in value.parts for part in _split_at_secrets(secrets, each, declare)))
    if isinstance(value, Ref) or secrets.mask(value) == value:
        return value
    if not isinstance(value, str):
        return declare(value, {"type": "any"})
    parts = _split_at_secrets(secrets, value, declare)
    if len(parts) == 1:
        return parts[0]
    return Template(tuple(parts))


def _split_at_secrets(secrets: Secrets, text: str | Ref, declare: _Declare) -> list[str | Ref]:
    if isinstance(text, Ref):
        return [text]
    parts: list[str | Ref] = []
    for number, piece in enumerate(secrets.split(text)):
        is_secret = number % 2 == 1
        if piece and is_secret:
            parts.append(declare(piece, {"type": "secret"}))
        elif piece:
            parts.append(piece)
    return parts


def _with_masked_declaration(line: Line, secrets: Secrets, values: Mapping[str, Any]) -> Line:
    """Return a line with no secret in its comment, its description or its default."""
    line = replace(line, comment=secrets.mask(line.comment))
    if line.verb == "param":
        kind, default = line.kwargs["type"], line.kwargs.get("default")
        held = [default, values.get(line.name)]
        if secrets.mask(held) != held or (kind == "secret" and default):
            line = replace(line, kwargs={"type": "secret" if kind == "string" else kind})
    if line.verb in ("macro", "param"):
        line = replace(line, args=tuple(secrets.mask(line.args)))
    return line
