"""Where a click handler navigates to."""

import re
from collections.abc import Iterator

from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter, OutOfSteps
from langchain_uimcp.automation.apps.web_react.scanner.js_values import Function, Record, Scope, Unknown, Value, one_of
from langchain_uimcp.automation.apps.web_react.scanner.syntax import parts

_NAVIGATES = re.compile(r"(?:useNavigate\(\)|\bnavigate|(?:router|history)(?:\(\))?\.(?:push|replace))$", re.IGNORECASE)
_MAX_STEPS, _MAX_DEPTH = 300, 2


def navigation(run: Interpreter, handler: Value) -> Value:
    run.steps = _MAX_STEPS
    try:
        return one_of(_addresses(run, handler, None, _MAX_DEPTH))
    except (OutOfSteps, RecursionError):
        return None


def _addresses(run: Interpreter, handler: Value, arguments: tuple[Value, ...] | None, depth: int) -> Iterator[Value]:
    if not isinstance(handler, Function):
        return
    scope = Scope(handler.scope.module, handler.frame, handler.scope, arguments)
    for call in handler.frame.calls:
        callee = run.evaluate(call.child_by_field_name("function"), scope)
        navigates = isinstance(callee, Unknown) and _NAVIGATES.search(callee.path)
        if navigates or (depth and isinstance(callee, Function)):
            given = tuple(run.evaluate(each, scope) for each in parts(call.child_by_field_name("arguments")))
            if navigates:
                yield from (each.fields.get("to") if isinstance(each, Record) else each for each in given[:1])
            else:
                yield from _addresses(run, callee, given, depth - 1)
