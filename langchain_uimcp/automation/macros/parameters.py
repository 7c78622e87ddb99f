"""Turns a macro's literal values into parameters."""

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

_NEVER = ("nav", "key", "mouse", "hover", "drag")

_Declare = Callable[[Any, Json], Ref]
"""Gives the parameter for a value, which it declares with those details if it is new."""


def with_requested_values_lifted(macro: Macro, request: str) -> Macro:
    """Turn text that the request itself gives into parameters, with that text as the default."""

    def lift(value: Any, declare: _Declare) -> Any:
        given = isinstance(value, str) and stands_in(value, request)
        return declare(value, {"type": "string", "default": value}) if given else value

    return _lifted(macro, lift, but=_NEVER)


def with_secrets_lifted(macro: Macro, secrets: Secrets, values: Mapping[str, Any] | None = None) -> Macro:
    """Turn each secret into a parameter with no default. `values` are the arguments of a run."""

    def cleaned(line: Line) -> Line:
        line = replace(line, comment=secrets.mask(line.comment))
        if line.verb == "param":
            kind, held = line.kwargs["type"], [default := line.kwargs.get("default"), (values or {}).get(line.name)]
            if secrets.mask(held) != held or (kind == "secret" and default):
                line = replace(line, kwargs={"type": "secret" if kind == "string" else kind})
        return replace(line, args=tuple(secrets.mask(line.args))) if line.verb in ("macro", "param") else line

    def parts(text: str | Ref, declare: _Declare) -> list[str | Ref]:
        if isinstance(text, Ref):
            return [text]
        return [declare(p, {"type": "secret"}) if n % 2 else p for n, p in enumerate(secrets.split(text)) if p]

    def lift(value: Any, declare: _Declare) -> Any:
        if isinstance(value, dict):
            return {key: lift(each, declare) for key, each in value.items()}
        if isinstance(value, list):
            return [lift(each, declare) for each in value]
        if isinstance(value, Template):
            return Template(tuple(part for each in value.parts for part in parts(each, declare)))
        if isinstance(value, Ref) or secrets.mask(value) == value:
            return value
        found = parts(value, declare) if isinstance(value, str) else [declare(value, {"type": "any"})]
        return found[0] if len(found) == 1 else Template(tuple(found))

    lifted = _lifted(macro, lift)
    return replace(lifted, lines=tuple(map(cleaned, lifted.lines)))


def stands_in(value: str, text: str) -> bool:
    """Return whether `value` occurs in `text` as whole words."""
    at = text.find(value) if value.strip() else -1
    while at >= 0:
        around = text[max(at - 1, 0) : at] + text[at + len(value) : at + len(value) + 1]
        if not any(each.isalnum() or each == "_" for each in around):
            return True
        at = text.find(value, at + len(value))
    return False


def fresh_name(wanted: str, taken: Collection[str]) -> str:
    name = wanted if NAME.fullmatch(wanted) else "".join(NAME.findall(slug(wanted))) or "value"
    candidates = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(each for each in candidates if each not in taken)


def _lifted(macro: Macro, lift: Callable[[Any, _Declare], Any], but: Collection[str] = ()) -> Macro:
    taken = {*macro.params, *(line.result for line in macro.lines)}
    names = {
        line.kwargs["default"]: line.name
        for line in macro.lines
        if line.verb == "param" and isinstance(line.kwargs.get("default"), str)
    }
    declared: list[Line] = []

    def declare(hint: str, value: Any, details: Json) -> Ref:
        if value not in names:
            names[value] = fresh_name(hint, taken)
            taken.add(names[value])
            declared.append(Line("param", names[value], (), details))
        return Ref(names[value])

    def changed(line: Line) -> Line:
        if line.verb in (*DECLARATIONS, *but):
            return line
        labels = line.args[:1] if line.verb in LABEL_VERBS else ()
        hint = slug(str(labels[0]) if labels else line.name) or "text"
        args = (*labels, *(lift(value, partial(declare, hint)) for value in line.args[len(labels) :]))
        kwargs = {
            k: lift(v, partial(declare, hint if k in ("text", "option") and line.verb == "opcode" else k))
            for k, v in line.kwargs.items()
        }
        return replace(line, args=args, kwargs=kwargs)

    lines = tuple(map(changed, macro.lines))
    return with_lines(replace(macro, lines=lines), declared)
