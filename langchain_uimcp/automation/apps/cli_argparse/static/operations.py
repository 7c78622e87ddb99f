"""Operators and methods on plain data. Each checks beforehand that its result will be small."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    BY_NAME,
    HOLE,
    MAX_CHARS,
    MAX_ITEMS,
    SCALARS,
    UNKNOWN,
    Class,
    External,
    Generic,
    Instance,
    Unknown,
    is_known,
    is_vague,
    items_of,
    key_of,
)

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_ORDER: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_TEXT_METHODS = re.compile(
    r"lower|upper|title|capitalize|casefold|[lr]?strip|r?split|splitlines|r?partition|remove(pre|suf)fix"
    r"|(starts|ends)with|r?find|count|is[a-z]+"
)
_BRACES = re.compile(r"\{\{|\}\}|\{(\w*)([^{}]{0,50})\}")
_PERCENT = re.compile(r"%(?:\((\w{1,50})\))?([-#+.\d]{0,8}[a-z%])")


def text_of(value: Any) -> str:
    if isinstance(value, Instance) and value.cls.members is not None:
        value = value.attrs.get("value")
    return str(value) if isinstance(value, SCALARS) else HOLE


def joined(parts: list[str], between: str = "") -> Any:
    if sum(map(len, parts)) + len(between) * len(parts) > MAX_CHARS:
        return UNKNOWN
    return between.join(parts)


def binary(op: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Mod) and isinstance(left, str):
        return percent(left, right)
    if isinstance(op, ast.Add) and (isinstance(left, str) or isinstance(right, str)):
        return joined([text_of(left), text_of(right)])
    if isinstance(op, ast.BitOr) and isinstance(left, dict) and isinstance(right, dict):
        return left | right
    if isinstance(op, ast.Add | ast.BitOr) and (isinstance(left, list | tuple) or isinstance(right, list | tuple)):
        items = [*items_of(left), *items_of(right)]
        if len(items) > MAX_ITEMS:
            return UNKNOWN
        return tuple(items) if isinstance(left, tuple) else items
    if isinstance(op, ast.BitOr) and any(isinstance(each, External | Generic | Class) for each in (left, right)):
        return Generic("Union", (left, right))
    if type(op) in _ARITHMETIC and all(isinstance(each, int | float) and abs(each) < 2**64 for each in (left, right)):
        return _ARITHMETIC[type(op)](left, right)
    return UNKNOWN


def compare(op: ast.cmpop, left: Any, right: Any) -> bool | None:
    """Return whether a comparison holds, or `None` if the source does not tell."""
    if type(op) in _ORDER:
        if not (is_known(left) and is_known(right)):
            return None
        return bool(_ORDER[type(op)](left, right))
    if isinstance(op, ast.In | ast.NotIn):
        answer = _contains(right, left)
    else:
        answer = _equal(left, right)
    if answer is not None and isinstance(op, ast.NotEq | ast.IsNot | ast.NotIn):
        return not answer
    return answer


def _equal(left: Any, right: Any) -> bool | None:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return None
    if isinstance(left, External) and isinstance(right, External):
        return left == right
    if is_vague(left) or is_vague(right):
        return None
    if isinstance(left, SCALARS) or isinstance(right, SCALARS):
        return bool(left == right)
    if type(left) is type(right) and isinstance(left, list | tuple | dict):
        if not (is_known(left) and is_known(right)):
            return None
        return bool(left == right)
    return left is right


def _contains(container: Any, value: Any) -> bool | None:
    if isinstance(container, str):
        if not (is_known(container) and is_known(value)):
            return None
        return value in container
    if isinstance(value, list | tuple | dict) and not is_known(container):
        return None
    answers = {_equal(each, value) for each in items_of(container)}
    if True in answers:
        return True
    return None if None in answers else False


def subscript(value: Any, index: Any) -> Any:
    if isinstance(value, External):
        arguments = index if isinstance(index, tuple) else (index,)
        return Generic(value.name.rpartition(".")[2], arguments)
    if isinstance(value, Class):
        return value
    if isinstance(value, Instance):
        value = value.attrs.get(BY_NAME)
    if isinstance(value, dict) and not is_vague(index):
        return value.get(key_of(index), UNKNOWN)
    if isinstance(value, list | tuple | str) and not is_vague(value):
        return value[index]
    return UNKNOWN


def percent(template: str, values: Any) -> Any:
    """Return `template % values`, with a hole for each value that is unknown."""
    queue = iter(values if isinstance(values, tuple) else [values])

    def fill(match: re.Match[str]) -> str:
        if match[2] == "%":
            return "%"
        if match[1]:
            return text_of(subscript(values, match[1]))
        return text_of(next(queue, UNKNOWN))

    return _filled(_PERCENT, template, fill)


def _format(template: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    queue = iter(args)

    def fill(match: re.Match[str]) -> str:
        if (name := match[1]) is None:
            return match[0][0]
        if name.isdigit():
            value = args[int(name)]
        elif name:
            value = kwargs.get(name, UNKNOWN)
        else:
            value = next(queue, UNKNOWN)
        if match[2].startswith((".", "[")):
            return HOLE
        return text_of(value)

    return _filled(_BRACES, template, fill)


def _filled(pattern: re.Pattern[str], template: str, fill: Callable[[re.Match[str]], str]) -> Any:
    parts, end = [], 0
    for match in pattern.finditer(template):
        parts += [template[end : match.start()], fill(match)]
        end = match.end()
    return joined([*parts, template[end:]])


def method(value: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(value, str):
        return _text_method(value, name, args, kwargs)
    if len(value) > MAX_ITEMS:
        return UNKNOWN
    if isinstance(value, dict):
        return _dict_method(value, name, args, kwargs)
    if name in ("extend", "update"):
        return value.extend(items_of(args[0]))
    if name == "add":  # a set is kept as a list, for its order
        if not _contains(value, args[0]):
            value.append(args[0])
        return None
    if name in ("remove", "discard") and _contains(value, args[0]):
        return value.pop([_equal(each, args[0]) for each in value].index(True))
    if name in ("append", "insert", "pop", "copy", "reverse", "clear"):
        return getattr(value, name)(*args)
    return UNKNOWN


def _text_method(text: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "format":
        return _format(text, args, kwargs)
    if name == "join":
        return joined([text_of(each) for each in items_of(args[0])], text)
    if name == "replace" and is_known(args[0]):
        return joined(text.split(args[0], *args[2:]), text_of(args[1]))
    if not _TEXT_METHODS.fullmatch(name) or not is_known([args, kwargs]):
        return UNKNOWN
    result = getattr(text, name)(*args, **kwargs)
    if is_vague(text) and isinstance(result, int):  # a count, a position or a test depends on the unknown part
        return UNKNOWN
    return result


def _dict_method(mapping: dict[Any, Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in ("items", "keys", "values"):
        return list(getattr(mapping, name)())
    if name == "update":
        return mapping.update(dict_of(*args, **kwargs))
    if name in ("get", "pop", "setdefault"):
        key = key_of(args[0])
        if is_vague(key) or (key not in mapping and UNKNOWN in mapping and name != "setdefault"):
            return UNKNOWN
        return getattr(mapping, name)(key, *args[1:])
    if name == "copy":
        return mapping.copy()
    return UNKNOWN


def dict_of(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    if isinstance(source, dict):
        return source | named
    mapping = {}
    for pair in items_of(source):
        if isinstance(pair, list | tuple):
            key, value = pair
            mapping[key_of(key)] = value
        else:
            mapping[UNKNOWN] = UNKNOWN
    return mapping | named
