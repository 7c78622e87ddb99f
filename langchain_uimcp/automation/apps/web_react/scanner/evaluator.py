"""What the readers of expressions and calls need from the interpreter, which imports them."""

from collections.abc import Iterable
from typing import Protocol

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.js_values import Function, Jsx, Scope, Value
from langchain_uimcp.automation.apps.web_react.scanner.modules import Module


class Evaluator(Protocol):
    steps: int
    owner: Jsx | None

    def spend(self, steps: int = 1) -> None: ...

    def evaluate(self, node: Node | None, scope: Scope) -> Value: ...

    def rule_out(self, node: Node | None, scope: Scope) -> None: ...

    def lookup(self, name: str, start: Scope) -> Value: ...

    def imported(self, importer: Module, path: str, name: str, local: str = "") -> Value: ...

    def member(self, value: Value, key: str | int) -> Value: ...

    def assigned(self, module: Module, name: str) -> Value: ...

    def call(self, function: Function, arguments: Iterable[Value] | None) -> Value: ...
