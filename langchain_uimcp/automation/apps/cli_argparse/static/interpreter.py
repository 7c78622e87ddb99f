"""The interpreter's top layer: statements.

Where a condition is unknown, both branches are followed, one after the other, and the names they set are merged.
A loop over something unknown runs once. Nothing is assumed to raise but a `raise`.
"""

import ast
from collections.abc import Sequence
from enum import Enum, auto
from importlib.util import resolve_name
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.static import operations
from langchain_uimcp.automation.apps.cli_argparse.static.expressions import Expressions
from langchain_uimcp.automation.apps.cli_argparse.static.objects import FAULTS, Stop
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    MISSING,
    UNKNOWN,
    Class,
    Descriptor,
    Function,
    Import,
    Instance,
    Module,
    Scope,
    either,
    is_vague,
    items_of,
    key_of,
    truth,
)


class _Jump(Enum):
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()
    RAISE = auto()


class Interpreter(Expressions):
    """One imagined run of a program."""

    def __init__(self, *args: Any, chosen: Sequence[str] = ()) -> None:
        super().__init__(*args)
        self.built: list[Instance] = []
        self.parsed: list[Instance] = []
        """The parsers and commands that were given the command line."""
        self.chosen = list(chosen)
        """The subcommands that this run is taken to be for, where the program picks a parser by hand."""
        self._doubts = 0

    def finish(self) -> None:
        """Stop the run, since what follows the parsing is the program's work. Inside an unknown branch, go on."""
        if not self._doubts:
            raise Stop

    def run_body(self, body: list[ast.stmt] | ast.expr, scope: Scope) -> None:
        place = self.place
        if isinstance(body, ast.expr):
            scope.results.append(self.evaluate(body, scope))
        elif self._block(body, scope) is None:
            scope.results.append(None)
        self.place = place

    def _block(self, body: list[ast.stmt], scope: Scope) -> _Jump | None:
        for node in body:
            self.budget.spend()
            try:
                if jump := self._statement(node, scope):
                    return jump
            except (*FAULTS, ImportError):
                continue
        return None

    def _statement(self, node: ast.stmt, scope: Scope) -> _Jump | None:
        match node:
            case ast.Expr():
                self.evaluate(node.value, scope)
            case ast.Assign():
                value = self.evaluate(node.value, scope)
                for target in node.targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign():
                if scope.owner and isinstance(node.target, ast.Name):
                    scope.owner.fields.append(node.target.id)
                if node.value:
                    self.assign(node.target, self.evaluate(node.value, scope), scope)
            case ast.AugAssign():
                old = self.evaluate(node.target, scope)
                new = operations.binary(node.op, old, self.evaluate(node.value, scope))
                if isinstance(old, list) and isinstance(new, list):
                    old[:], new = new, old
                self.assign(node.target, new, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node, scope)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.If():
                if (holds := truth(self.evaluate(node.test, scope))) is None:
                    return self._branches([node.body, node.orelse], scope)
                return self._block(node.body if holds else node.orelse, scope)
            case ast.Match():
                return self._branches([*(case.body for case in node.cases), []], scope)
            case ast.For() | ast.AsyncFor():
                return self._loop(node, scope)
            case ast.While() if truth(self.evaluate(node.test, scope)) is not False:
                self._branches([node.body, []], scope)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    value = self.evaluate(item.context_expr, scope)
                    if item.optional_vars:
                        self.assign(item.optional_vars, value, scope)
                return self._block(node.body, scope)
            case ast.Try() | ast.TryStar():
                jump = self._block(node.body, scope) or self._block(node.orelse, scope)
                if jump is _Jump.RAISE and node.handlers:
                    jump = self._branches([handler.body for handler in node.handlers], scope)
                return self._block(node.finalbody, scope) or jump
            case ast.Global() | ast.Nonlocal():
                scopes = list(scope.outwards())
                outer = scopes[-1:] if isinstance(node, ast.Global) else scopes[1:]
                for name in node.names:
                    scope.shared[name] = next((each for each in outer if name in each.names), outer[-1])
            case ast.Delete(targets=[ast.Subscript() as target]):
                del self.evaluate(target.value, scope)[key_of(self.evaluate(target.slice, scope))]
            case ast.Return():
                scope.results.append(self.evaluate(node.value, scope))
                return _Jump.RETURN
            case ast.Raise():
                self.evaluate(node.exc, scope)
                return _Jump.RAISE
            case ast.Break():
                return _Jump.BREAK
            case ast.Continue():
                return _Jump.CONTINUE
        return None

    def _branches(self, bodies: list[list[ast.stmt]], scope: Scope) -> _Jump | None:
        """Follow each of several bodies from the same names, merge what they set, and return the weakest jump."""
        before, jumps = dict(scope.names), []
        merged: dict[str, Any] | None = None
        self.budget.spend(len(before) * len(bodies) // 16)
        for body in bodies:
            self._doubts += 1
            try:
                jumps.append(self._block(body, scope))
            finally:
                self._doubts -= 1
            if jumps[-1] not in (_Jump.RETURN, _Jump.RAISE):
                merged = merged or {}
                merged |= {name: either(merged.get(name, MISSING), value) for name, value in scope.names.items()}
            scope.names.clear()
            scope.names.update(before)
        scope.names.update(merged or {})
        return min(jumps, key=lambda jump: jump.value if jump else 0)

    def _loop(self, node: ast.For | ast.AsyncFor, scope: Scope) -> _Jump | None:
        for item in items_of(self.evaluate(node.iter, scope)):
            self.assign(node.target, item, scope)
            if is_vague(item):  # it may stand for no items at all
                jump = self._branches([node.body, []], scope)
            else:
                jump = self._block(node.body, scope)
            if jump is _Jump.BREAK:
                return None
            if jump in (_Jump.RETURN, _Jump.RAISE):
                return jump
        return self._block(node.orelse, scope)

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, scope: Scope) -> None:
        decorators = [(self.evaluate(each, scope), each.lineno) for each in node.decorator_list]
        value: Any
        if isinstance(node, ast.ClassDef):
            value = self._class(node, scope)
        else:
            value = self.function(node, scope)
        if any(isinstance(each, ast.Attribute) and each.attr in ("setter", "deleter") for each in node.decorator_list):
            return
        for decorator, line in reversed(decorators):
            self.place = scope.module.path, line
            decorated = self.call(decorator, value)
            if decorated is not UNKNOWN:
                value = decorated
        self.assign(ast.Name(node.name), value, scope)

    def _class(self, node: ast.ClassDef, scope: Scope) -> Class:
        attrs = {"__doc__": ast.get_docstring(node, clean=False), "__module__": scope.module.name}
        cls = Class(node.name, [self.evaluate(base, scope) for base in node.bases], attrs)
        self._block(node.body, Scope(scope.module, cls.attrs, scope, owner=cls))
        self.classes.append(cls)
        if any(name.startswith("enum.") for name in cls.external_bases):
            cls.members = []
            for name, value in cls.attrs.items():
                if not name.startswith("_") and not isinstance(value, Function | Descriptor):
                    if value is UNKNOWN and "enum.StrEnum" in cls.external_bases:  # from `auto()`
                        value = name.lower()
                    cls.attrs[name] = Instance(cls, {"name": name, "value": value})
                    cls.members.append(cls.attrs[name])
        hook = next(
            (each.attrs["__init_subclass__"] for each in cls.lineage[1:] if "__init_subclass__" in each.attrs), None
        )
        if isinstance(hook, Descriptor):
            hook = hook.function
        self.call(hook, cls, **self.keywords(node.keywords, scope))
        return cls

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = self.load(alias.name), alias.name.partition(".")[0]
                if alias.asname:
                    scope.names[alias.asname] = module
                else:
                    scope.names[top] = self.load(top)
            return
        module = self.load(resolve_name("." * node.level + (node.module or ""), scope.module.attrs["__package__"]))
        for alias in node.names:
            if alias.name == "*" and isinstance(module, Module):
                self.start(module)
                scope.names.update({name: value for name, value in module.attrs.items() if name[0] != "_"})
            elif alias.name == "*":
                ours = (name.rpartition(".") for name in self.library)
                scope.names.update({name: self.get(module, name) for owner, _, name in ours if owner == module.name})
            elif isinstance(module, Module) and not module.started and not scope.owner:
                scope.names[alias.asname or alias.name] = Import(module, alias.name)
            else:
                scope.names[alias.asname or alias.name] = self.get(module, alias.name)
