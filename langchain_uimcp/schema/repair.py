"""Gives values the types that a schema asks for, where it leaves one reading. The schema is a distilled one."""

import contextlib
import itertools
import json
import re
from decimal import Decimal
from typing import Any

from langchain_uimcp.schema.budget import Budget, OverBudget
from langchain_uimcp.schema.distill import merge
from langchain_uimcp.schema.validate import argument_problems
from langchain_uimcp.schema.walk import DEFS, Json, compact, types_of

_STEPS, _STEPS_PER_CHARACTER = 5000, 10
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)(\.0*)?")  # "0755" may be octal, and "+5" an increase
_MAX_EXACT_FLOAT = 2**53
_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def repair_values(arguments: Json, schema: Json, *, drops_nulls: bool = False) -> Json:
    """Unquote what cannot be a string, and write 30.0 as 30 where only an integer will do, at any depth.

    Args:
        drops_nulls: Whether to leave out a null in an optional field that cannot be null.
    """
    with contextlib.suppress(OverBudget, RecursionError):
        budget = Budget(_STEPS + _STEPS_PER_CHARACTER * len(str(arguments)))
        repaired: Json = _Repair(schema.get("$defs", {}), drops_nulls, budget).value(arguments, schema)
        return repaired
    return arguments


def unquoted(text: str) -> Any:
    """Return the JSON value that `text` spells, or else `text`, as when reading it would lose something."""
    word = text.strip()
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    try:
        if _INTEGER.fullmatch(word):
            return int(word.partition(".")[0])
        return json.loads(word, parse_float=_exact, parse_constant=_exact, object_pairs_hook=_without_repeats)
    except (ValueError, ArithmeticError, RecursionError):
        return text


def _exact(text: str) -> float:
    number, written = float(text), Decimal(text)
    if not written.is_finite() or Decimal(repr(number)) != written:
        raise ValueError(text)
    return number


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is given twice")
    return members


def _kinds_of(schema: Json) -> list[str]:
    """Return the JSON types that a schema names or that its choices have. None means any."""
    choices = [schema["const"]] if "const" in schema else schema.get("enum", ())
    return list(types_of(schema) or map(_kind, choices))


def _kind(value: Any) -> str:
    return "null" if value is None else _KINDS.get(type(value), "")


class _Repair:
    def __init__(self, definitions: Json, drops_nulls: bool, budget: Budget) -> None:
        self._definitions, self._drops_nulls, self._budget = definitions, drops_nulls, budget

    def value(self, value: Any, schema: Json) -> Any:
        if isinstance(value, str) and not self._takes("string", schema):
            inner = unquoted(value)
            if isinstance(inner, str) or not self._takes(_kind(inner), schema):
                return value
            value = inner
        if isinstance(value, float) and self._is_integer(value, schema):
            return int(value)
        if not isinstance(value, dict | list):
            return value
        forms = self._forms(_kind(value), schema)
        readings = [self._members(value, form) for form in forms]
        if len(forms) == 1:
            return readings[0]
        if all(compact(each) == compact(value) for each in readings):
            return value
        if any(self._fits(value, form) for form in forms):
            readings = [each if each == value else value for each in readings]  # only 30.0 may still become 30
        fitting = {compact(each): each for each, form in zip(readings, forms, strict=True) if self._fits(each, form)}
        if len(fitting) != 1:
            return value
        return fitting.popitem()[1]

    def _members(self, value: Json | list[Any], form: Json) -> Any:
        if isinstance(value, list):
            first, rest = form.get("prefixItems", ()), form.get("items", {})
            schemas = itertools.chain(first, itertools.repeat(rest))
            return [self.value(item, schema) for item, schema in zip(value, schemas, strict=False)]
        fields = form.get("properties", {})
        others = {} if "patternProperties" in form else form.get("additionalProperties", {})
        return {
            key: self.value(item, fields.get(key, others))
            for key, item in value.items()
            if not (item is None and self._drops(key, form))
        }

    def _is_integer(self, value: float, schema: Json) -> bool:
        """Return whether the value is exactly a whole number, in a field that takes no other numbers."""
        if not value.is_integer() or abs(value) >= _MAX_EXACT_FLOAT:
            return False
        kinds = [_kinds_of(form) for form in self._forms("number", schema)]
        return bool(kinds) and all("integer" in each and "number" not in each for each in kinds)

    def _drops(self, key: str, form: Json) -> bool:
        is_optional = key in form.get("properties", ()) and key not in form.get("required", ())
        return self._drops_nulls and is_optional and not self._takes("null", form["properties"][key])

    def _takes(self, kind: str, schema: Json) -> bool:
        return bool(self._forms(kind, schema))

    def _forms(self, kind: str, schema: Json) -> list[Json]:
        """Return the branches of `schema`, without references or unions, that take some value of this JSON type."""
        self._budget.spend()
        if "$ref" in schema:
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            return self._forms(kind, merge(rest, self._definitions[schema["$ref"].removeprefix(DEFS)]))
        kinds = _kinds_of(schema)
        if kinds and kind.replace("integer", "number") not in (each.replace("integer", "number") for each in kinds):
            return []
        if "anyOf" not in schema:
            return [schema]
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return [form for branch in schema["anyOf"] for form in self._forms(kind, merge(branch, rest))]

    def _fits(self, value: Any, form: Json) -> bool:
        schema = form | {"$defs": self._definitions}
        return not argument_problems(value, schema)
