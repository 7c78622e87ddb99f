"""Works out values from the syntax tree. Nothing of the app is run: what depends on run time is `Unknown`."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.expressions import READERS, possible_branches
from langchain_uimcp.automation.apps.web_react.scanner.js_modules import Binding, Frame, Module, Site
from langchain_uimcp.automation.apps.web_react.scanner.js_project import Project
from langchain_uimcp.automation.apps.web_react.scanner.js_syntax import first, parts
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Class,
    Function,
    Items,
    Jsx,
    OneOf,
    Record,
    Scope,
    Unknown,
    Value,
    Wrapped,
    one_of,
    options,
)

_BLOCKS = frozenset({"statement_block", "else_clause"})
_BRANCHING = frozenset(
    {"switch_statement", "switch_body", "switch_case", "switch_default", "try_statement", "catch_clause"}
    | {"for_statement", "for_in_statement", "while_statement"}
)


class OutOfSteps(Exception):
    """The interpreter has used up the steps that it was given."""


class Interpreter:
    """Works out what the expressions of a project's modules may stand for, within a number of steps."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.steps = 0
        """How many steps are left before `OutOfSteps`."""
        self.owner: Jsx | None = None
        self.seen: set[Site] = set()
        """Sites that were rendered, or that the props at hand rule out."""
        self._scopes: dict[Frame, Scope] = {}
        self._calling: set[Frame] = set()
        self._assigned: dict[Node, Value] = {}
        self._scripts = [module for module in project.modules if not module.imports and not module.exports]
        self._globals = {name: module for module in self._scripts for name in (*module.top.bindings, *module.members)}

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfSteps

    def evaluate(self, node: Node | None, scope: Scope) -> Value:
        self.spend()
        if node is None or node.type not in READERS:
            return UNKNOWN
        return READERS[node.type](self, node, scope)

    def scope_of(self, module: Module, frame: Frame) -> Scope:
        """Return a function's scope as it is seen from no particular call."""
        if frame not in self._scopes:
            parent = self.scope_of(module, frame.parent) if frame.parent else None
            self._scopes[frame] = Scope(module, frame, parent)
        return self._scopes[frame]

    def rule_out(self, node: Node | None, scope: Scope) -> None:
        """Count the JSX in a branch that is not taken as seen, so that it is not rendered on its own."""
        if node:
            sites = scope.module.site_order
            start, end = (bisect_left(sites, at, key=lambda site: site.node.start_byte) for at in node.byte_range)
            self.spend((end - start) // 10)
            self.seen.update(sites[start:end])

    def lookup(self, name: str, start: Scope) -> Value:
        scope: Scope | None = start
        while scope:
            if name in scope.values:
                return scope.values[name]
            if scope.frame and name in scope.frame.bindings:
                return self._variable(name, scope, scope.frame)
            scope = scope.parent
        if name in start.module.imports:
            return self.imported(start.module, *start.module.imports[name], local=name)
        script = self._globals.get(name)
        if script and name in script.top.bindings and not start.module.imports:
            return self.lookup(name, self.scope_of(script, script.top))
        return Unknown(name)

    def imported(self, importer: Module, path: str, name: str, local: str = "") -> Value:
        if module := self.project.resolve(importer, path):
            return module if name == "*" else self.member(module, name)
        return Unknown({"*": "", "default": local}.get(name, name), path)

    def member(self, value: Value, key: str | int) -> Value:
        match value:
            case OneOf():
                return one_of(self.member(option, key) for option in value.options if option is not None)
            case Record() if key in value.fields or not value.open:
                return value.fields.get(str(key))
            case Items() if isinstance(key, int) and 0 <= key < len(value.values):
                return value.values[key]
            case Module():
                return self._export(value, str(key))
            case Wrapped(members=Record(fields=fields)) if key in fields:
                return fields[str(key)]
            case Wrapped():
                return self.member(value.inner, key)
            case Function():
                return self.assigned(value.scope.module, f"{value.frame.name}.{key}")
            case Unknown():
                return Unknown(f"{value.path[-200:]}.{key}".lstrip("."), value.package)
        return Unknown(str(key))

    def assigned(self, module: Module, name: str) -> Value:
        """Return the value of `Card.Header = ...`. Scripts without imports share such names."""
        if name not in module.members and not module.imports:
            module = self._globals.get(name, module)
        if name not in module.members:
            return Unknown(name)
        node, frame = module.members[name]
        if node not in self._assigned:
            self._assigned[node] = UNKNOWN
            self._assigned[node] = self.evaluate(node, self.scope_of(module, frame))
        return self._assigned[node]

    def call(self, function: Function, arguments: Iterable[Value] | None) -> Value:
        """Return what a function may give. Without `arguments`, all of them are unknown."""
        frame = function.frame
        if frame in self._calling:
            return UNKNOWN
        if arguments is not None:
            arguments = tuple(arguments)
        scope = Scope(function.scope.module, frame, function.scope, arguments)
        body = frame.node.child_by_field_name("body")
        self._calling.add(frame)
        try:
            if body is None or body.type != "statement_block":
                return self.evaluate(body, scope)
            results: list[Value] = []
            if not self._returns(body, scope, results):
                results.append(None)
            return one_of(results)
        finally:
            self._calling.discard(frame)

    def _returns(self, node: Node | None, scope: Scope, results: list[Value]) -> bool:
        """Add what a statement may return to `results`, and return whether it always ends the function."""
        self.spend()
        if node is None:
            return False
        if node.type == "throw_statement":
            return True
        if node.type == "return_statement":
            value = first(node)
            results.append(self.evaluate(value, scope) if value else None)
            return True
        if node.type == "if_statement":
            endings = [self._returns(branch, scope, results) for branch in possible_branches(self, node, scope)]
            return all(endings)
        if node.type in _BLOCKS:
            statements = iter(parts(node))
            ends = any(self._returns(statement, scope, results) for statement in statements)
            for unreached in statements:
                if unreached.type != "function_declaration":  # which is hoisted
                    self.rule_out(unreached, scope)
            return ends
        if node.type in _BRANCHING:
            for part in parts(node):
                self._returns(part, scope, results)
        return False

    def _variable(self, name: str, scope: Scope, frame: Frame) -> Value:
        scope.values[name] = Unknown(name)  # for a value that refers to itself
        try:
            value = one_of([self._bound(name, binding, scope) for binding in frame.bindings[name]])
        finally:
            del scope.values[name]
        is_component = isinstance(value, Function | Class | Wrapped | Unknown)
        if value == UNKNOWN or (name in frame.mutated and not is_component):
            value = Unknown(name)
        scope.values[name] = value
        return value

    def _bound(self, name: str, binding: Binding, scope: Scope) -> Value:
        value: Value = UNKNOWN
        if isinstance(binding.origin, Node):
            value = self.evaluate(binding.origin, scope)
        elif binding.origin is not None and scope.arguments is not None:
            value = scope.arguments[binding.origin] if binding.origin < len(scope.arguments) else None
        for key, default, rest in binding.steps:
            if rest is not None and isinstance(value, Record):
                value = Record({k: v for k, v in value.fields.items() if k not in rest}, value.open)
            elif isinstance(key, int) and isinstance(value, Unknown):  # as in `const [name] = useState()`
                value = Unknown(name)
            elif key is not None:
                value = self.member(value, key)
            elif default and None in options(value):
                value = one_of(self.evaluate(default, scope) if each is None else each for each in options(value))
        return value

    def _export(self, start: Module, name: str) -> Value:
        for module in self._exporters(start):
            scope, export = self.scope_of(module, module.top), module.exports.get(name)
            if isinstance(export, tuple):
                return self.imported(module, *export, local=name)
            if export:
                key = f"export {name}"
                if key not in scope.values:
                    scope.values[key] = Unknown(name)
                    scope.values[key] = self.evaluate(export, scope)
                return scope.values[key]
            if name in module.top.bindings:
                return self.lookup(name, scope)
        if isinstance(start.exports.get("default"), Node):  # `module.exports = { Button }`
            return self.member(self._export(start, "default"), name)
        return Unknown(name)

    def _exporters(self, start: Module) -> Iterator[Module]:
        modules, known = [start], {start}
        for module in modules:
            self.spend()
            yield module
            for path in module.exports_all_of:
                if (other := self.project.resolve(module, path)) and other not in known:
                    known.add(other)
                    modules.append(other)
