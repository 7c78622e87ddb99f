"""Models of the built-ins and standard functions that programs build their command lines with."""

import copy
import os
import sys
from collections.abc import Callable
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.static import operations
from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    MAX_ITEMS,
    SCALARS,
    UNKNOWN,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Native,
    Partial,
    is_known,
    is_vague,
    items_of,
    pure,
    truth,
)


def _on_known(function: Callable[..., Any]) -> Native:
    return pure(lambda *args: function(*args) if is_known(args) else UNKNOWN)


def _sorted(vm: Interpreter, values: Any, key: Any = None, reverse: Any = False) -> list[Any]:
    items = items_of(values)
    keys = [vm.call(key, item) for item in items] if key else items
    if not is_known(keys):
        return items
    return [items[place] for place in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse is True)]


def _quantifier(deciding: bool) -> Native:
    """Model `any`, which one true item decides, or `all`, which one false item does."""

    def answer(values: Any) -> Any:
        truths = set(map(truth, items_of(values)))
        if deciding in truths:
            return deciding
        return UNKNOWN if None in truths else not deciding

    return pure(answer)


def _range(*bounds: int) -> Any:
    return list(range(*bounds)) if len(range(*bounds)) <= MAX_ITEMS else UNKNOWN


def _chain(parts: Any) -> Any:
    lists = [items_of(part) for part in items_of(parts)[:200]]
    if sum(map(len, lists)) > MAX_ITEMS:
        return UNKNOWN
    return [item for each in lists for item in each]


def _reduce(vm: Interpreter, function: Any, values: Any, *first: Any) -> Any:
    result, *rest = *first, *items_of(values)
    for item in rest:
        result = vm.call(function, result, item)
    return result


def _update_wrapper(wrapper: Any, wrapped: Any, **_: Any) -> Any:
    if isinstance(wrapper, Function) and isinstance(wrapped, Function):
        wrapper.attrs.update({"__wrapped__": wrapped} | wrapped.attrs)
        wrapper.escaped |= wrapped.escaped
    return wrapper


def _copy(value: Any) -> Any:
    if isinstance(value, Instance):
        return Instance(value.cls, {name: _copy_container(each) for name, each in value.attrs.items()}, value.source)
    return _copy_container(value)


def _copy_container(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, list | dict) else value


def _type(value: Any) -> Any:
    if isinstance(value, SCALARS):
        return External(f"builtins.{type(value).__name__}")
    return value.cls


def _len(value: Any) -> Any:
    items = items_of(value)
    return UNKNOWN if any(map(is_vague, items)) else len(items)


def _filter(vm: Interpreter, test: Any, values: Any) -> list[Any]:
    """Model `filter`. An item for which the test is unknown is kept."""
    kept = []
    for item in items_of(values):
        answer = vm.call(test, item) if test else item
        if truth(answer) is not False:
            kept.append(item)
    return kept


def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not args and not kwargs:
        return function
    return Partial(function, args, kwargs)


def _environment(name: Any, default: Any = None) -> Any:
    """Model `os.getenv`. A variable with a fallback is taken to be unset."""
    return default or UNKNOWN


def _field(vm: Interpreter, default: Any = UNKNOWN, default_factory: Any = None, **_: Any) -> Any:
    return vm.call(default_factory) if default_factory else default


_SAME = pure(lambda value, *_, **__: value)
_LIST = pure(lambda values=(): items_of(values))

# A name that ends in `()` stays an `External`, so that it can be recognised as a type, and is modelled when called.
LIBRARY: dict[str, Any] = {
    **dict.fromkeys(("builtins.list()", "builtins.set()", "builtins.frozenset()", "builtins.iter"), _LIST),
    **dict.fromkeys(("builtins.dict()", "collections.OrderedDict()"), pure(operations.dict_of)),
    **dict.fromkeys(("textwrap.dedent", "textwrap.fill", "inspect.cleandoc", "gettext.gettext"), _SAME),
    **dict.fromkeys(("builtins._", "types.MappingProxyType"), _SAME),
    **dict.fromkeys(("copy.copy", "copy.deepcopy"), pure(_copy)),
    **dict.fromkeys(("builtins.property", "functools.cached_property"), pure(lambda f, *_: Descriptor("property", f))),
    "builtins.staticmethod": pure(lambda function: Descriptor("staticmethod", function)),
    "builtins.classmethod": pure(lambda function: Descriptor("classmethod", function)),
    "builtins.tuple()": pure(lambda values=(): tuple(items_of(values))),
    "builtins.str()": pure(operations.text_of),
    "builtins.int()": _on_known(int),
    "builtins.bool()": pure(lambda value: UNKNOWN if truth(value) is None else truth(value)),
    "builtins.type()": pure(_type),
    "builtins.object()": pure(lambda: Instance(Class("object"))),
    "builtins.len": pure(_len),
    "builtins.range": _on_known(_range),
    "builtins.reversed": pure(lambda values: items_of(values)[::-1]),
    "builtins.enumerate": pure(lambda values, start=0: list(enumerate(items_of(values), start))),
    "builtins.zip": pure(lambda *parts, **_: list(zip(*map(items_of, parts[:20]), strict=False))),
    "builtins.map": Native(lambda vm, function, values: [vm.call(function, item) for item in items_of(values)]),
    "builtins.filter": Native(_filter),
    "builtins.sorted": Native(_sorted),
    "builtins.any": _quantifier(True),
    "builtins.all": _quantifier(False),
    "contextlib.contextmanager": pure(lambda f: Native(lambda vm, /, *args, **kwargs: vm.call(f, *args, **kwargs)[0])),
    "dataclasses.field": Native(_field),
    "functools.partial": pure(_partial),
    "functools.reduce": Native(_reduce),
    "functools.update_wrapper": pure(_update_wrapper),
    "functools.wraps": pure(lambda wrapped, **_: pure(lambda wrapper: _update_wrapper(wrapper, wrapped))),
    "itertools.chain()": pure(lambda *parts: _chain(parts)),
    "itertools.chain.from_iterable": pure(_chain),
    **dict.fromkeys(("os.environ.get", "os.getenv"), pure(_environment)),
    "os.name": os.name,
    "sys.platform": sys.platform,
    "sys.version_info": tuple(sys.version_info),
    "typing.TYPE_CHECKING": False,
    "typing.cast": pure(lambda _, value: value),
    "typing.get_args": pure(lambda generic: generic.args),
}
