"""Models of the built-ins and standard functions that programs build their command lines with."""

import copy
import os
import sys
from collections.abc import Callable
from importlib.util import resolve_name
from typing import Any

from langchain_uimcp.apps.cli_argparse.static import operations
from langchain_uimcp.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.apps.cli_argparse.static.values import (
    BY_NAME,
    MAX_ITEMS,
    MISSING,
    SCALARS,
    UNKNOWN,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Module,
    Native,
    Partial,
    is_a,
    is_known,
    is_vague,
    items_of,
    model,
    truth,
)

NAMESPACE = model("Namespace")
_PLAIN_TYPES = {f"builtins.{kind.__name__}": kind for kind in (str, int, float, bool, list, tuple, dict)}
_HAS_ATTRS = (Instance, Class, Function, Module)


def _pure(function: Callable[..., Any]) -> Native:
    return Native(lambda _, /, *args, **kwargs: function(*args, **kwargs))


def _on_known(function: Callable[..., Any]) -> Native:
    return _pure(lambda *args: function(*args) if is_known(args) else UNKNOWN)


def _getattr(vm: Interpreter, value: Any, name: Any, default: Any = UNKNOWN) -> Any:
    if is_vague(name) or (found := vm.find(value, name)) is MISSING:
        cls = value.cls if isinstance(value, Instance) else value
        open_ended = isinstance(cls, Class) and (
            cls is NAMESPACE or set(cls.external_bases) - {"abc.ABC", "builtins.object"}
        )
        return UNKNOWN if is_vague(name) or is_vague(value) or open_ended else default
    return found


def _hasattr(vm: Interpreter, value: Any, name: Any) -> Any:
    found = _getattr(vm, value, name, MISSING)
    return UNKNOWN if is_vague(found) else found is not MISSING


def _setattr(value: Any, name: Any, new: Any) -> None:
    if isinstance(value, _HAS_ATTRS) and isinstance(name, str) and name:
        value.attrs[name] = new


def _vars(vm: Interpreter, value: Any) -> Any:
    if is_a(value, NAMESPACE):
        return UNKNOWN
    if isinstance(value, Module):
        vm.start(value)
        return {name: vm.get(value, name) for name in list(value.attrs)}
    return value.attrs


def _dir(vm: Interpreter, value: Any) -> list[str]:
    cls = value.cls if isinstance(value, Instance) else value
    owners = [value, *(cls.lineage if isinstance(cls, Class) else ())]
    return sorted({name for owner in owners for name in _vars(vm, owner)})


def _isinstance(value: Any, kinds: Any) -> Any:
    answers = set()
    for kind in kinds if isinstance(kinds, tuple) else getattr(kinds, "args", [kinds]):
        if isinstance(kind, Class):
            answers.add(is_a(value, kind))
        elif isinstance(kind, External) and kind.name in (*_PLAIN_TYPES, "builtins.type"):
            answers.add(isinstance(value, _PLAIN_TYPES.get(kind.name, Class)))
        else:
            answers.add(UNKNOWN)
    return UNKNOWN if is_vague(value) else True if True in answers else UNKNOWN if UNKNOWN in answers else False


def _callable(vm: Interpreter, value: Any) -> Any:
    if isinstance(value, Instance):
        return _hasattr(vm, value, "__call__")
    return UNKNOWN if is_vague(value) else isinstance(value, Function | Native | Partial | Class)


def _sorted(vm: Interpreter, values: Any, key: Any = None, reverse: Any = False) -> list[Any]:
    items = items_of(values)
    keys = [vm.call(key, item) for item in items] if key else items
    if not is_known(keys):
        return items
    return [items[place] for place in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse is True)]


def _quantifier(deciding: bool) -> Native:
    def answer(values: Any) -> Any:
        truths = set(map(truth, items_of(values)))
        return deciding if deciding in truths else UNKNOWN if None in truths else not deciding

    return _pure(answer)


def _range(*bounds: int) -> Any:
    return list(range(*bounds)) if len(range(*bounds)) <= MAX_ITEMS else UNKNOWN


def _chain(parts: Any) -> Any:
    lists = [items_of(part) for part in items_of(parts)[:200]]
    return [item for each in lists for item in each] if sum(map(len, lists)) <= MAX_ITEMS else UNKNOWN


def _reduce(vm: Interpreter, function: Any, values: Any, *first: Any) -> Any:
    result, *rest = *first, *items_of(values)
    for item in rest:
        result = vm.call(function, result, item)
    return result


def _update_wrapper(wrapper: Any, wrapped: Any, **_: Any) -> Any:
    if isinstance(wrapper, Function) and isinstance(wrapped, Function):
        wrapper.attrs.update({"__wrapped__": wrapped} | wrapped.attrs)
    return wrapper


def _copy(value: Any) -> Any:
    if isinstance(value, Instance):
        return Instance(
            value.cls,
            {name: _copy(v) if isinstance(v, list | dict) else v for name, v in value.attrs.items()},
            value.source,
        )
    return copy.copy(value) if isinstance(value, list | dict) else value


def _field(vm: Interpreter, default: Any = UNKNOWN, default_factory: Any = None, **_: Any) -> Any:
    return vm.call(default_factory) if default_factory else default


def _import_module(vm: Interpreter, name: Any, package: Any = None) -> Any:
    return vm.load(resolve_name(name, package)) if is_known(name) else UNKNOWN


def _import(vm: Interpreter, name: str, _globals: Any = None, _locals: Any = None, fromlist: Any = (), **_: Any) -> Any:
    module = _import_module(vm, name)
    return module if fromlist else _import_module(vm, name.partition(".")[0])


def _iter_modules(vm: Interpreter, path: Any, prefix: str = "") -> list[Instance]:
    package = path[0]
    found = (
        (each.stem, each.is_dir()) for each in sorted(package.path.parent.glob("[!.]*")) if each.stem != "__init__"
    )
    return [
        vm.call(_MODULE_INFO, UNKNOWN, prefix + name, is_package)
        for name, is_package in found
        if name != "__pycache__" and vm.project.locate(f"{package.name}.{name}")
    ]


def _entry_points(vm: Interpreter, group: Any = None, **_: Any) -> Any:
    """Only the program's own: those of its plug-ins are not in its source."""
    declared = vm.project.entry_points.get(group, {}) if is_known(group) else {}
    found = {name: Instance(_ENTRY_POINT, {"name": name, "value": target}) for name, target in declared.items()}
    return Instance(_ENTRY_POINTS, {"names": list(found), BY_NAME: found})


def _members(vm: Interpreter, value: Any, test: Any = None) -> list[tuple[str, Any]]:
    pairs = [(name, vm.get(value, name)) for name in _dir(vm, value)]
    return [pair for pair in pairs if not test or truth(vm.call(test, pair[1]))]


_MODULE_INFO = Class("ModuleInfo", [External("typing.NamedTuple")], fields=["module_finder", "name", "ispkg"])
_ENTRY_POINT = model("EntryPoint", load=lambda vm, self: vm.resolve(self.attrs["value"]))
_ENTRY_POINTS = model("EntryPoints", select=lambda vm, _, **kwargs: _entry_points(vm, **kwargs))
_SAME = _pure(lambda value, *_, **__: value)
_LIST = _pure(lambda values=(): items_of(values))

# A name that ends in `()` stays an `External`, so that it can be recognised as a type, and is modelled when called.
LIBRARY: dict[str, Any] = {
    **dict.fromkeys(("builtins.list()", "builtins.set()", "builtins.frozenset()", "builtins.iter"), _LIST),
    **dict.fromkeys(("builtins.dict()", "collections.OrderedDict()"), _pure(operations.dict_of)),
    **dict.fromkeys(("textwrap.dedent", "textwrap.fill", "inspect.cleandoc", "gettext.gettext"), _SAME),
    **dict.fromkeys(("builtins._", "types.MappingProxyType"), _SAME),
    **dict.fromkeys(("copy.copy", "copy.deepcopy"), _pure(_copy)),
    **dict.fromkeys(("importlib.metadata.entry_points", "importlib_metadata.entry_points"), Native(_entry_points)),
    **dict.fromkeys(("pkgutil.iter_modules", "pkgutil.walk_packages"), Native(_iter_modules)),
    **dict.fromkeys(("builtins.property", "functools.cached_property"), _pure(lambda f, *_: Descriptor("property", f))),
    "builtins.staticmethod": _pure(lambda function: Descriptor("staticmethod", function)),
    "builtins.classmethod": _pure(lambda function: Descriptor("classmethod", function)),
    "builtins.tuple()": _pure(lambda values=(): tuple(items_of(values))),
    "builtins.str()": _pure(operations.text_of),
    "builtins.int()": _on_known(int),
    "builtins.bool()": _pure(lambda value: UNKNOWN if truth(value) is None else truth(value)),
    "builtins.type()": _pure(lambda v: External(f"builtins.{type(v).__name__}") if isinstance(v, SCALARS) else v.cls),
    "builtins.object()": _pure(lambda: Instance(Class("object"))),
    "builtins.len": _pure(lambda value: UNKNOWN if any(map(is_vague, items_of(value))) else len(items_of(value))),
    "builtins.range": _on_known(_range),
    "builtins.reversed": _pure(lambda values: items_of(values)[::-1]),
    "builtins.enumerate": _pure(lambda values, start=0: list(enumerate(items_of(values), start))),
    "builtins.zip": _pure(lambda *parts, **_: list(zip(*map(items_of, parts[:20]), strict=False))),
    "builtins.map": Native(lambda vm, function, values: [vm.call(function, item) for item in items_of(values)]),
    "builtins.filter": Native(
        lambda vm, f, xs: [x for x in items_of(xs) if truth(vm.call(f, x) if f else x) is not False]
    ),
    "builtins.sorted": Native(_sorted),
    "builtins.any": _quantifier(True),
    "builtins.all": _quantifier(False),
    "builtins.getattr": Native(_getattr),
    "builtins.hasattr": Native(_hasattr),
    "builtins.setattr": _pure(_setattr),
    "builtins.vars": Native(_vars),
    "builtins.dir": Native(_dir),
    "builtins.callable": Native(_callable),
    "builtins.isinstance": _pure(_isinstance),
    "builtins.issubclass": _pure(lambda cls, kinds: _isinstance(Instance(cls), kinds) if cls.lineage else UNKNOWN),
    "builtins.__import__": Native(_import),
    "contextlib.contextmanager": _pure(lambda f: Native(lambda vm, /, *args, **kwargs: vm.call(f, *args, **kwargs)[0])),
    "dataclasses.field": Native(_field),
    "functools.partial": _pure(lambda function, /, *args, **kwargs: Partial(function, args, kwargs)),
    "functools.reduce": Native(_reduce),
    "functools.update_wrapper": _pure(_update_wrapper),
    "functools.wraps": _pure(lambda wrapped, **_: _pure(lambda wrapper: _update_wrapper(wrapper, wrapped))),
    "importlib.import_module": Native(_import_module),
    "inspect.getdoc": Native(lambda vm, value: vm.get(value, "__doc__")),
    "inspect.getmembers": Native(_members),
    "inspect.isclass": _pure(lambda value: UNKNOWN if is_vague(value) else isinstance(value, Class)),
    "itertools.chain()": _pure(lambda *parts: _chain(parts)),
    "itertools.chain.from_iterable": _pure(_chain),
    "os.name": os.name,
    "sys.platform": sys.platform,
    "sys.version_info": tuple(sys.version_info),
    "typing.TYPE_CHECKING": False,
    "typing.cast": _pure(lambda _, value: value),
    "typing.get_args": _pure(lambda generic: generic.args),
}
