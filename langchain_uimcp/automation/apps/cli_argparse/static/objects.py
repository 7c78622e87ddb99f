"""The interpreter's lowest layer: modules, attributes and calls, and the limits on them."""

import ast
import re
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.python_project import Project
from langchain_uimcp.automation.apps.cli_argparse.static import operations
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    MISSING,
    UNKNOWN,
    Class,
    Descriptor,
    External,
    Function,
    Import,
    Instance,
    Module,
    Native,
    Partial,
    Scope,
    Super,
    class_of,
    either,
)

FAULTS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What an operation on the wrong kind of value raises. Its result is then unknown."""

_MAX_DEPTH, _MAX_RECURSION, _MAX_CALLS = 40, 4, 2_000
_MAY_REGISTER = re.compile(r"argparse|click|typer|add_argument|add_parser|[cC]ommand|\.(?:group|callback)\(")
_SAME_AS = re.compile(r"^(?:rich_click|asyncclick|click)(?:\.(?:core|decorators|types))?\b")


class Stop(Exception):
    """The program has parsed its command line, or the budget is spent."""


@dataclass
class Budget:
    """The steps and the time that are left for following a program."""

    steps: int
    deadline: float
    """The time at which to stop anyway, since source can be built to make each step slow."""

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0 or time.monotonic() > self.deadline:
            self.steps = -1
            raise Stop


class Objects(ABC):
    def __init__(self, project: Project, library: Mapping[str, Any], budget: Budget) -> None:
        self.project, self.library, self.budget = project, library, budget
        self.modules: dict[str, Module] = {}
        self.classes: list[Class] = []
        self.place: tuple[Path, int] = (project.root, 1)
        self.unseen_keywords = False
        """The latest call in the source has a `**` whose keys are unknown."""
        self._stack: list[ast.AST] = []
        self._calls: Counter[ast.AST] = Counter()

    @abstractmethod
    def run_body(self, body: list[ast.stmt] | ast.expr, scope: Scope) -> None: ...

    @property
    def source(self) -> str:
        return f"{self.project.tree.name(self.place[0])}:{self.place[1]}"

    def external(self, name: str) -> Any:
        name = _SAME_AS.sub("click", name).replace("typing_extensions", "typing")
        if len(name) >= 200:
            return UNKNOWN
        return self.library.get(name, External(name))

    def load(self, name: str) -> Any:
        """Import a module. One that cannot add to a command line by being imported is only read once it is used."""
        if name not in self.modules:
            if _is_foreign(name) or not (path := self.project.locate(name)):
                return self.external(name)
            if "." in name:
                self.load(name.rpartition(".")[0])
            module = self.modules.setdefault(name, Module(name, path, started=path.is_dir()))
            if not module.started and (path.stem == "__init__" or _MAY_REGISTER.search(self.project.text(path))):
                self.start(module)
        return self.modules[name]

    def start(self, module: Module, run_as: str = "") -> None:
        if not module.started:
            module.started = True
            package = module.name if module.path.stem == "__init__" else module.name.rpartition(".")[0]
            syntax = self.project.syntax(module.path)
            module.attrs.update(__name__=run_as or module.name, __package__=package, __path__=[module])
            module.attrs["__doc__"] = ast.get_docstring(syntax)
            self.run_body(syntax.body, Scope(module, module.attrs))

    def resolve(self, target: str) -> Any:
        """Return the value of an entry point's `module:attribute`."""
        module, _, names = target.partition(":")
        return reduce(self.get, filter(None, names.split(".")), self.load(module))

    def get(self, value: Any, name: str) -> Any:
        """Return a value's attribute, or `UNKNOWN`."""
        found = self.find(value, name)
        return UNKNOWN if found is MISSING else found

    def find(self, value: Any, name: str) -> Any:
        """Return a value's attribute, or `MISSING`."""
        match value:
            case External():
                return self.external(f"{value.name}.{name}")
            case Module():
                return self._in_module(value, name)
            case Instance():
                if name in value.attrs:
                    return value.attrs[name]
                special = {"__class__": value.cls, "__dict__": value.attrs}
                return special.get(name) or self._inherited(value, name)
            case Class():
                if name == "__subclasses__":
                    return Native(lambda _: [each for each in self.classes if any(b is value for b in each.bases)])
                if name == "__name__":
                    return value.name
                return self._inherited(value, name)
            case Super():
                return self._inherited(value.receiver, name, value.after)
            case Function():
                return value.attrs.get(name, MISSING)
            case Partial() | Descriptor():
                return self.find(value.function, name)
            case str() | list() | tuple() | dict() if hasattr(value, name) or name in ("add", "update", "discard"):
                return Native(lambda _, /, *args, **kwargs: operations.method(value, name, args, kwargs))
        return MISSING

    def _in_module(self, module: Module, name: str) -> Any:
        self.start(module)
        found = module.attrs.get(name, MISSING)
        if isinstance(found, Import):
            del module.attrs[name]  # ends a circle of imports
            found = module.attrs[name] = self.get(found.module, found.name)
        if found is MISSING and self.project.locate(f"{module.name}.{name}"):
            return self.load(f"{module.name}.{name}")
        return found

    def _inherited(self, receiver: Any, name: str, after: Class | None = None) -> Any:
        """Look a name up in the classes of an instance or a class, and bind what is found as Python would."""
        cls = class_of(receiver)
        lineage = cls.lineage
        if after:
            lineage = lineage[lineage.index(after) + 1 :]
        found = next((each.attrs[name] for each in lineage if name in each.attrs), MISSING)
        is_instance = receiver is not cls
        match found:
            case Descriptor(kind="property"):
                return self.call(found.function, receiver) if is_instance else UNKNOWN
            case Descriptor(kind="classmethod"):
                return Partial(found.function, (cls,))
            case Descriptor():
                return found.function
            case Function() | Native() if is_instance:
                return Partial(found, (receiver,))
        return found

    def call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.budget.spend(1 + (len(args) + len(kwargs)) // 4)
        try:
            match callee:
                case Native():
                    return callee.run(self, *args, **kwargs)
                case Partial():
                    return self.call(callee.function, *callee.args, *args, **callee.kwargs | kwargs)
                case Function():
                    return self._enter(callee, args, kwargs)
                case Class():
                    return self._create(callee, args, kwargs)
                case Instance():
                    return self.call(self.get(callee, "__call__"), *args, **kwargs)
                case External() if f"{callee.name}()" in self.library:
                    return self.call(self.library[f"{callee.name}()"], *args, **kwargs)
        except FAULTS:
            return UNKNOWN
        if not (isinstance(callee, External) and _is_foreign(callee.name)):
            for each in (*args, *kwargs.values()):
                if isinstance(each, Instance | Function):
                    each.escaped = True
        decorates = len(args) == 1 and not kwargs and isinstance(args[0], Function)
        return args[0] if decorates else UNKNOWN

    def _create(self, cls: Class, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if cls.members is not None:
            return UNKNOWN
        instance = Instance(cls, source=self.source)
        if (initialize := self.find(instance, "__init__")) is not MISSING:
            self.call(initialize, *args, **kwargs)
        else:
            fields = dict.fromkeys(name for each in reversed(cls.lineage) for name in each.fields)
            instance.attrs.update(dict(zip(fields, args, strict=False)) | kwargs)
            self.call(self.get(instance, "__post_init__"))
        return instance

    def _enter(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        node = function.node
        self._calls[node] += 1
        if len(self._stack) > _MAX_DEPTH or self._stack.count(node) >= _MAX_RECURSION or self._calls[node] > _MAX_CALLS:
            return UNKNOWN
        scope = Scope(function.scope.module, _bound(function, args, kwargs), function.scope)
        self._stack.append(node)
        try:
            self.run_body(node.body, scope)
        finally:
            self._stack.pop()
        if scope.yielded is not None:
            return scope.yielded
        if not scope.results:
            return UNKNOWN
        return reduce(either, reversed(scope.results))


def _is_foreign(name: str) -> bool:
    """Return whether a name is in a library whose effects on a parser are all modelled."""
    package = name.partition(".")[0]
    return package in sys.stdlib_module_names or package in ("click", "typer")


def _bound(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    signature, rest = function.node.args, dict(kwargs)
    ordered = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
    names = dict(zip(ordered, args, strict=False))
    for name in (*ordered[len(args) :], *(arg.arg for arg in signature.kwonlyargs)):
        names[name] = rest.pop(name, function.defaults.get(name, UNKNOWN))
    if signature.vararg:
        names[signature.vararg.arg] = args[len(ordered) :]
    if signature.kwarg:
        names[signature.kwarg.arg] = rest
    return names
