"""Turns a macro's literal values into parameters."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from langchain_uimcp.apps.ids import slug
from langchain_uimcp.execution.secrets import MASK, Secrets
from langchain_uimcp.macros.model import DECLARATIONS, Line, Macro, with_lines
from langchain_uimcp.macros.values import NAME, Ref, Template

_LABELLED = ("click", "check", "uncheck", "submit", "fill", "select")
_NEVER = (*DECLARATIONS, "nav", "key", "mouse")


def with_requested_values_lifted(macro: Macro, request: str, also: Collection[Any] = ()) -> Macro:
    """Text that the request itself gives is what would differ another time. It stays as the default."""

    def declaration(value: str) -> dict[str, Any] | None:
        given = value.strip() and len(value) <= len(request) and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", request)
        return {"type": "string", "default": value} if given or (value and value in also) else None

    return _lifted(macro, declaration)


def with_typed_values_lifted(macro: Macro) -> Macro:
    """The same, for the text that a recording typed."""
    return with_requested_values_lifted(macro, "", [line.kwargs.get("text") for line in macro.lines])


def with_secrets_lifted(macro: Macro, secrets: Secrets) -> Macro:
    """Each secret value becomes a parameter with no default, and is masked wherever else it stands."""

    def cleaned(line: Line) -> Line:
        line = replace(line, comment=secrets.mask(line.comment))
        if line.verb == "param" and secrets.mask(default := line.kwargs.get("default")) != default:
            kind = line.kwargs["type"]
            line = replace(line, kwargs={"type": "secret" if kind == "string" else kind})
        if line.verb in ("version", "app"):
            return line
        kwargs = line.kwargs if line.verb == "param" else _masked(line.kwargs, secrets)
        return replace(line, args=tuple(_masked(line.args, secrets)), kwargs=kwargs)

    lifted = _lifted(macro, lambda value: {"type": "secret"} if secrets.mask(value) == MASK else None)
    return replace(lifted, lines=tuple(map(cleaned, lifted.lines)))


def fresh_name(wanted: str, taken: Collection[str]) -> str:
    name = wanted if NAME.fullmatch(wanted) else "".join(NAME.findall(slug(wanted))) or "value"
    return next(each for n in range(1, len(taken) + 2) if (each := name + f"_{n}" * (n > 1)) not in taken)


def _lifted(macro: Macro, declaration: Callable[[str], dict[str, Any] | None]) -> Macro:
    taken = {*macro.params, *(line.result for line in macro.lines)}
    names = {
        line.kwargs["default"]: line.name
        for line in macro.lines
        if line.verb == "param" and isinstance(line.kwargs.get("default"), str)
    }
    declared: list[Line] = []

    def lift(value: Any, hint: str) -> Any:
        if not isinstance(value, str) or (kind := declaration(value)) is None:
            return value
        if value == MASK or value not in names:  # two masks may have been two secrets
            names[value] = fresh_name(hint, taken)
            taken.add(names[value])
            declared.append(Line("param", names[value], (), kind))
        return Ref(names[value])

    def changed(line: Line) -> Line:
        if line.verb in _NEVER:
            return line
        labels = line.args[:1] if line.verb in _LABELLED else ()
        hint = slug(str(labels[0]) if labels else line.name) or "text"
        args = (*labels, *(lift(value, hint) for value in line.args[len(labels) :]))
        kwargs = {
            k: lift(v, hint if k in ("text", "option") and line.verb == "opcode" else k) for k, v in line.kwargs.items()
        }
        return replace(line, args=args, kwargs=kwargs)

    lines = tuple(map(changed, macro.lines))
    return with_lines(replace(macro, lines=lines), declared)


def _masked(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, Template):
        return Template(tuple(_masked(part, secrets) for part in value.parts))
    if isinstance(value, dict):
        return {key: _masked(each, secrets) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(each, secrets) for each in value]
    return value if isinstance(value, Ref) else secrets.mask(value)
