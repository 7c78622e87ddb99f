"""The interpreter's middle layer: expressions, and assignment to names."""

import ast
from collections.abc import Iterator
from typing import Any

from langchain_uimcp.automation.apps.cli_argparse.static import operations
from langchain_uimcp.automation.apps.cli_argparse.static.objects import FAULTS, Objects
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import (
    MAX_ITEMS,
    SCALARS,
    UNKNOWN,
    Class,
    Function,
    Import,
    Instance,
    Module,
    Scope,
    Super,
    either,
    items_of,
    key_of,
    truth,
)


class Expressions(Objects):
    def evaluate(self, node: ast.expr | None, scope: Scope) -> Any:
        try:
            value = None if node is None else self._evaluate(node, scope)
        except FAULTS:
            value = UNKNOWN
        steps = 1  # paying by size as well bounds the memory
        if isinstance(value, str):
            steps += len(value) // 200
        elif isinstance(value, list | tuple | dict):
            steps += len(value) // 4
        self.budget.spend(steps)
        return value

    def _evaluate(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Name():
                return self._look_up(node.id, scope)
            case ast.Constant():
                if isinstance(node.value, SCALARS) or node.value is ...:
                    return node.value
            case ast.Attribute():
                return self.get(self.evaluate(node.value, scope), node.attr)
            case ast.Call():
                return self._call(node, scope)
            case ast.List() | ast.Set():
                return self._items(node.elts, scope)
            case ast.Tuple():
                return tuple(self._items(node.elts, scope))
            case ast.Dict():
                return self._dict(node, scope)
            case ast.JoinedStr():
                return operations.joined([operations.text_of(self.evaluate(part, scope)) for part in node.values])
            case ast.FormattedValue() | ast.Await():
                return self.evaluate(node.value, scope)
            case ast.Subscript():
                return operations.subscript(self.evaluate(node.value, scope), self.evaluate(node.slice, scope))
            case ast.Slice():
                return slice(*(self.evaluate(part, scope) for part in (node.lower, node.upper, node.step)))
            case ast.BinOp():
                return operations.binary(node.op, self.evaluate(node.left, scope), self.evaluate(node.right, scope))
            case ast.UnaryOp(op=ast.Not()):
                holds = truth(self.evaluate(node.operand, scope))
                return UNKNOWN if holds is None else not holds
            case ast.UnaryOp(op=ast.USub()):
                return -self.evaluate(node.operand, scope)
            case ast.BoolOp():
                return self._first_deciding(node, scope)
            case ast.Compare():
                values = [self.evaluate(part, scope) for part in (node.left, *node.comparators)]
                answers = list(map(operations.compare, node.ops, values, values[1:]))
                if False in answers:
                    return False
                return UNKNOWN if None in answers else True
            case ast.IfExp():
                if (holds := truth(self.evaluate(node.test, scope))) is None:
                    return either(self.evaluate(node.body, scope), self.evaluate(node.orelse, scope))
                return self.evaluate(node.body if holds else node.orelse, scope)
            case ast.Lambda():
                return self.function(node, scope)
            case ast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value, scope), scope)
                return value
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                return [self.evaluate(node.elt, inner) for inner in self._rounds(node.generators, scope)]
            case ast.DictComp():
                rounds = self._rounds(node.generators, scope)
                return {key_of(self.evaluate(node.key, inner)): self.evaluate(node.value, inner) for inner in rounds}
            case ast.Yield() | ast.YieldFrom():
                value = self.evaluate(node.value, scope)
                scope.yielded = scope.yielded or []
                if isinstance(node, ast.Yield):
                    scope.yielded.append(value)
                else:
                    scope.yielded += items_of(value)
        return UNKNOWN

    def _look_up(self, name: str, scope: Scope) -> Any:
        for each in scope.outwards():
            if name in each.names and (each is scope or not each.owner):  # a method does not see its class's names
                value = each.names[name]
                if isinstance(value, Import):
                    return self.get(value.module, value.name)
                return value
        if name.startswith("__") and name != "__import__":
            return UNKNOWN
        return self.external(f"builtins.{name}")

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += items_of(self.evaluate(node.value, scope))
            else:
                items.append(self.evaluate(node, scope))
        return items if len(items) <= MAX_ITEMS else [UNKNOWN]

    def _dict(self, node: ast.Dict, scope: Scope) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        for key, part in zip(node.keys, node.values, strict=True):
            value = self.evaluate(part, scope)
            if key is None:  # `**value`
                mapping |= operations.dict_of(value)
            else:
                mapping[key_of(self.evaluate(key, scope))] = value
        return mapping

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "super":
            return self._super(scope)
        callee, args = self.evaluate(node.func, scope), self._items(node.args, scope)
        kwargs = self.keywords(node.keywords, scope)
        self.place = scope.module.path, node.lineno
        return self.call(callee, *args, **kwargs)

    def keywords(self, nodes: list[ast.keyword], scope: Scope) -> dict[str, Any]:
        kwargs: dict[Any, Any] = {}
        for node in nodes:
            value = self.evaluate(node.value, scope)
            if node.arg:
                kwargs[node.arg] = value
            elif isinstance(value, dict):
                kwargs |= value
            else:
                kwargs[UNKNOWN] = UNKNOWN
        self.unseen_keywords = UNKNOWN in kwargs
        return {name: value for name, value in kwargs.items() if isinstance(name, str)}

    def _super(self, scope: Scope) -> Any:
        for method in scope.outwards():
            if method.parent and method.parent.owner and method.names:
                return Super(method.parent.owner, next(iter(method.names.values())))
        return UNKNOWN

    def _first_deciding(self, node: ast.BoolOp, scope: Scope) -> Any:
        """Return the value of `a or b` or `a and b`. After an unknown operand, a later one may not be the result."""
        deciding, doubted = isinstance(node.op, ast.Or), False
        for part in node.values:
            value = self.evaluate(part, scope)
            holds = truth(value)
            if holds is None:
                doubted = True
            elif holds is deciding:
                if doubted and not isinstance(value, bool):
                    return either(UNKNOWN, value)
                return value
        return UNKNOWN if doubted else value

    def _rounds(self, loops: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        """Yield the scope of each round of a comprehension. A round whose condition is unknown is kept."""
        if not loops:
            yield scope
            return
        inner = Scope(scope.module, dict(scope.names) if scope.owner else {}, scope)
        for item in items_of(self.evaluate(loops[0].iter, scope)):
            self.assign(loops[0].target, item, inner)
            if all(truth(self.evaluate(test, inner)) is not False for test in loops[0].ifs):
                yield from self._rounds(loops[1:], inner)

    def function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope) -> Function:
        args = node.args
        pairs = [
            *zip(reversed([*args.posonlyargs, *args.args]), reversed(args.defaults), strict=False),
            *zip(args.kwonlyargs, args.kw_defaults, strict=True),
        ]
        defaults = {arg.arg: self.evaluate(default, scope) for arg, default in pairs if default}
        if isinstance(node, ast.Lambda):
            return Function(node, scope, defaults, {"__name__": "<lambda>", "__doc__": None})
        attrs = {
            "__name__": node.name,
            "__doc__": ast.get_docstring(node, clean=False),
            "__module__": scope.module.name,
        }
        return Function(node, scope, defaults, attrs)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name():
                scope.shared.get(target.id, scope).names[target.id] = value
            case ast.Attribute():
                if isinstance(owner := self.evaluate(target.value, scope), Instance | Class | Function | Module):
                    owner.attrs[target.attr] = value
            case ast.Subscript():
                owner, index = self.evaluate(target.value, scope), self.evaluate(target.slice, scope)
                if isinstance(owner, dict) or (isinstance(owner, list) and isinstance(index, int)):
                    owner[key_of(index)] = value
                elif isinstance(owner, list) and isinstance(index, slice):
                    owner[index] = items_of(value)
            case ast.Tuple() | ast.List():
                self._unpack(target.elts, items_of(value), scope)

    def _unpack(self, targets: list[ast.expr], items: list[Any], scope: Scope) -> None:
        for place, target in enumerate(targets):
            if isinstance(target, ast.Starred) and (end := len(items) - len(targets) + place + 1) >= place:
                items[place:end] = [items[place:end]]
        for place, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                target = target.value
            value = items[place] if len(items) == len(targets) else UNKNOWN
            self.assign(target, value, scope)
