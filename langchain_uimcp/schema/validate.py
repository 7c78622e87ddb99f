"""Checks a call's arguments against the tool's own schema."""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from langchain_uimcp.schema.budget import Budget
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MAX_PROBLEMS = 5
_STEPS, _STEPS_PER_CHARACTER = 5000, 10
_PATTERN_SECONDS = 0.25
_budget: ContextVar[Budget] = ContextVar("budget")


class ArgumentChecker:
    """Checks arguments against the first of its schemas that is neither broken nor too costly to check."""

    def __init__(self, *schemas: Json) -> None:
        self._schemas = schemas
        self._validators: dict[int, Any] = {}

    def problems(self, arguments: Json) -> list[str]:
        """Return what is wrong with `arguments`. If no schema can be used, the tool is left to judge."""
        for number, schema in enumerate(self._schemas):
            try:
                if number not in self._validators:
                    self._validators[number] = _validator(schema)
                _budget.set(Budget(_STEPS + _STEPS_PER_CHARACTER * len(compact(arguments))))
                errors = list(islice(self._validators[number].iter_errors(arguments), _MAX_PROBLEMS))
                if errors:  # only now, because it takes far longer than the check itself
                    _draft(schema).check_schema(schema)
                return [_describe(error) for error in errors]
            except Exception:  # a malformed schema can raise anything from inside the validator
                continue
        return []


def argument_problems(arguments: Json, schema: Json) -> list[str]:
    return ArgumentChecker(schema).problems(arguments)


def _draft(schema: Json) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, default=Draft202012Validator)


def _validator(schema: Json) -> Any:
    from referencing import Registry

    # An empty registry keeps a server's $ref from making us fetch a URL.
    return _adapted(_draft(schema))(schema, registry=Registry())


@cache
def _adapted(draft: Any) -> Any:
    """Return a validator class for `draft` whose time and steps are bounded."""
    import attrs
    import regex  # type: ignore[import-untyped]  # unlike `re`, it can give up on a pattern that backtracks
    from jsonschema import ValidationError, validators

    def matches(pattern: str, text: str) -> bool:
        return regex.search(pattern, text, timeout=_PATTERN_SECONDS) is not None

    def check_keys(validator: Any, patterns: Json, value: Any, schema: Json) -> Iterator[Any]:
        if not isinstance(value, dict):
            return
        for pattern, child in patterns.items():
            for key in (key for key in value if matches(pattern, key)):
                yield from validator.descend(value[key], child, path=key, schema_path=pattern)

    def check_other_keys(validator: Any, allowed: Any, value: Any, schema: Json) -> Iterator[Any]:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {key: each for key, each in value.items() if not any(matches(p, key) for p in patterns)}
            schema = {"properties": schema.get("properties", {})}
        yield from draft.VALIDATORS["additionalProperties"](validator, allowed, value, schema)

    def check_pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[Any]:
        if isinstance(value, str) and not matches(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def for_subschema(validator: Any, **changes: Any) -> Any:
        """Replace `evolve`, which would go back to a stock class wherever it meets `$schema`."""
        _budget.get().spend()
        return attrs.evolve(validator, **changes)

    def check_type(validator: Any, kinds: Any, value: Any, schema: Json) -> Iterator[Any]:
        """Check `type`, allowing null under `nullable`, which servers generated from OpenAPI use."""
        if value is not None or schema.get("nullable") is not True:
            yield from draft.VALIDATORS["type"](validator, kinds, value, schema)

    patterned = {"pattern": check_pattern, "patternProperties": check_keys, "additionalProperties": check_other_keys}
    adapted = validators.extend(draft, {"type": check_type, **patterned})  # type: ignore[no-untyped-call]
    adapted.evolve = for_subschema
    return adapted


def _describe(error: "ValidationError") -> str:
    message = _message(error)
    if error.context:
        firsts = {cause.relative_schema_path[0]: cause for cause in reversed(error.context)}
        causes = dict.fromkeys(_message(cause) for cause in reversed(firsts.values()))
        message = "fits none of the allowed forms: " + "; or ".join(islice(causes, _MAX_PROBLEMS))
    elif error.validator == "oneOf":
        message = "fits more than one form; send the arguments of one only"
    path = error.json_path.removeprefix("$").removeprefix(".")
    return f"{path}: {message}" if path else message


def _message(error: "ValidationError") -> str:
    """Return the error's message with a long value cut short, since the model has just written it."""
    value = repr(error.instance)
    return shorten(error.message.replace(value, shorten(value, 60)), 300)
