"""Models of the standard functions with which a program looks at its own modules, classes and functions."""

from importlib.util import resolve_name
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    BY_NAME,
    MISSING,
    UNKNOWN,
    Class,
    External,
    Function,
    Instance,
    Module,
    Native,
    Partial,
    class_of,
    is_a,
    is_known,
    is_vague,
    model,
    pure,
    truth,
)

NAMESPACE = model("Namespace")
_PLAIN_TYPES = {f"builtins.{kind.__name__}": kind for kind in (str, int, float, bool, list, tuple, dict)}
_HAS_ATTRS = (Instance, Class, Function, Module)


def _getattr(vm: Interpreter, value: Any, name: Any, default: Any = UNKNOWN) -> Any:
    if is_vague(name):
        return UNKNOWN
    if (found := vm.find(value, name)) is not MISSING:
        return found
    if is_vague(value) or _has_unseen_attributes(class_of(value)):
        return UNKNOWN
    return default


def _has_unseen_attributes(cls: Any) -> bool:
    """Return whether a class is argparse's `Namespace`, or has a base from outside the program."""
    if not isinstance(cls, Class):
        return False
    return cls is NAMESPACE or bool(set(cls.external_bases) - {"abc.ABC", "builtins.object"})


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
    owners = [value]
    if isinstance(cls := class_of(value), Class):
        owners += cls.lineage
    return sorted({name for owner in owners for name in _vars(vm, owner)})


def _isinstance(value: Any, kinds: Any) -> Any:
    if is_vague(value):
        return UNKNOWN
    if not isinstance(kinds, tuple):
        kinds = getattr(kinds, "args", [kinds])  # a union has several
    answers = set()
    for kind in kinds:
        if isinstance(kind, Class):
            answers.add(is_a(value, kind))
        elif isinstance(kind, External) and kind.name in (*_PLAIN_TYPES, "builtins.type"):
            answers.add(isinstance(value, _PLAIN_TYPES.get(kind.name, Class)))
        else:
            answers.add(UNKNOWN)
    if True in answers:
        return True
    return UNKNOWN if UNKNOWN in answers else False


def _issubclass(cls: Any, kinds: Any) -> Any:
    if not isinstance(cls, Class):
        return UNKNOWN
    return _isinstance(Instance(cls), kinds)


def _callable(vm: Interpreter, value: Any) -> Any:
    if isinstance(value, Instance):
        return _hasattr(vm, value, "__call__")
    if is_vague(value):
        return UNKNOWN
    return isinstance(value, Function | Native | Partial | Class)


def _import_module(vm: Interpreter, name: Any, package: Any = None) -> Any:
    if not is_known(name):
        return UNKNOWN
    return vm.load(resolve_name(name, package))


def _import(vm: Interpreter, name: str, _globals: Any = None, _locals: Any = None, fromlist: Any = (), **_: Any) -> Any:
    module = _import_module(vm, name)
    if fromlist:
        return module
    return _import_module(vm, name.partition(".")[0])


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
    """Return the program's own entry points, and one unknown for those of its plug-ins."""
    declared = vm.project.entry_points.get(group, {}) if is_known(group) else {}
    found = {name: Instance(_ENTRY_POINT, {"name": name, "value": target}) for name, target in declared.items()}
    return Instance(_ENTRY_POINTS, {"names": list(found), BY_NAME: {**found, UNKNOWN: UNKNOWN}})


def _members(vm: Interpreter, value: Any, test: Any = None) -> list[tuple[str, Any]]:
    pairs = [(name, vm.get(value, name)) for name in _dir(vm, value)]
    return [pair for pair in pairs if not test or truth(vm.call(test, pair[1]))]


def _is(kind: type) -> Native:
    return pure(lambda value: UNKNOWN if is_vague(value) else isinstance(value, kind))


_MODULE_INFO = Class("ModuleInfo", [External("typing.NamedTuple")], fields=["module_finder", "name", "ispkg"])
_ENTRY_POINT = model("EntryPoint", load=lambda vm, self: vm.resolve(self.attrs["value"]))
_ENTRY_POINTS = model("EntryPoints", select=lambda vm, _, **kwargs: _entry_points(vm, **kwargs))
LIBRARY: dict[str, Any] = {
    **dict.fromkeys(("importlib.metadata.entry_points", "importlib_metadata.entry_points"), Native(_entry_points)),
    **dict.fromkeys(("pkgutil.iter_modules", "pkgutil.walk_packages"), Native(_iter_modules)),
    "builtins.getattr": Native(_getattr),
    "builtins.hasattr": Native(_hasattr),
    "builtins.setattr": pure(_setattr),
    "builtins.vars": Native(_vars),
    "builtins.dir": Native(_dir),
    "builtins.callable": Native(_callable),
    "builtins.isinstance": pure(_isinstance),
    "builtins.issubclass": pure(_issubclass),
    "builtins.__import__": Native(_import),
    "importlib.import_module": Native(_import_module),
    "inspect.getdoc": Native(lambda vm, value: vm.get(value, "__doc__")),
    "inspect.getmembers": Native(_members),
    "inspect.isclass": _is(Class),
    "inspect.isfunction": _is(Function),
    "inspect.ismodule": _is(Module),
}
