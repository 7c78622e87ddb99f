"""One source file, indexed in one pass: what each function declares, and where JSX stands."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.js_syntax import FUNCTIONS, JSX, first, parse, parts, unescape

ROUTER_CALLS = frozenset({"createBrowserRouter", "createHashRouter", "createMemoryRouter", "useRoutes"})
_LOOPS = frozenset({"for_statement", "for_in_statement", "while_statement"})
_CLASSES = frozenset({"class_declaration", "abstract_class_declaration"})
_MAX_PATTERN_DEPTH = 8


class Step(NamedTuple):
    """One level of destructuring. With `rest`, it takes all keys but those."""

    key: str | int | None
    default: Node | None = None
    rest: tuple[str, ...] | None = None


class Binding(NamedTuple):
    """Where a name gets its value. `origin` is an expression, a parameter's position, or `None` if unknown."""

    origin: Node | int | None
    steps: tuple[Step, ...] = ()


@dataclass(eq=False)
class Frame:
    """A function, or the top of the file. Its blocks share one set of names."""

    node: Node
    parent: Frame | None
    name: str
    component: str = ""
    """The name of the component that it is, or is a part of."""
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    mutated: set[str] = field(default_factory=set)
    calls: list[Node] = field(default_factory=list)
    has_jsx: bool = False


@dataclass(eq=False)
class Site:
    """A place that makes an element or a router."""

    module: Module
    frame: Frame
    node: Node
    looped: bool


class Module:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.source = text.encode()
        root = parse(self.source, with_jsx=not name.lower().endswith(".ts"))
        self.has_error = root.has_error
        self.top = Frame(root, None, "")
        self.frames: dict[int, Frame] = {}
        self.sites: dict[int, Site] = {}
        self.imports: dict[str, tuple[str, str]] = {}
        """Each import by its local name: the path, and the name there or `*`."""
        self.exports: dict[str, Node | tuple[str, str]] = {}
        """The exports that are not just a name declared at the top."""
        self.exports_all_of: list[str] = []
        self.members: dict[str, tuple[Node, Frame]] = {}
        """What is assigned to names such as `Card.Header`."""
        self._assigned: list[tuple[str, Frame, Node | None]] = []
        self._index(root)
        self._settle_assignments()
        self.site_order = list(self.sites.values())

    def text(self, node: Node | None) -> str:
        if node is None:
            return ""
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def word(self, node: Node | None) -> str:
        """Return the text of a name or a key, without quotes, and nothing for a long one."""
        if node is None or node.end_byte - node.start_byte > 200:
            return ""
        if node.type == "string":
            return unescape(self.text(node)[1:-1])
        return self.text(node)

    def called_name(self, call: Node) -> str:
        callee = call.child_by_field_name("function")
        if callee is None:
            return ""
        return self.word(callee.child_by_field_name("property") or callee)

    def _index(self, root: Node) -> None:
        pending = [(root, self.top, False, "")]
        while pending:
            node, frame, looped, name = pending.pop()
            kind = node.type
            if kind in FUNCTIONS:
                frame, name = self._function(node, frame, name), ""
            elif kind in JSX:
                self._site(node, frame, looped)
                name = ""
            elif kind == "call_expression":
                looped |= self._call(node, frame, looped)
            elif kind == "variable_declarator":
                pattern = node.child_by_field_name("name")
                self._declare(frame, pattern, Binding(node.child_by_field_name("value") or node))
                name = self.word(pattern)
            elif kind in ("assignment_expression", "augmented_assignment_expression", "update_expression"):
                name = self._assignment(node, frame)
            elif kind in _CLASSES or kind == "enum_declaration":
                self._declare(frame, node.child_by_field_name("name"), Binding(node))
                name = self.word(node.child_by_field_name("name"))
            elif kind in ("pair", "public_field_definition"):
                key = node.child_by_field_name("key") or node.child_by_field_name("name")
                name = f"{name.partition(' ')[0]} {self.word(key)}"
            elif kind in _LOOPS:
                self._declare(frame, node.child_by_field_name("left"), Binding(None))
                looped = True
            elif kind == "import_statement":
                self._import(node)
            elif kind == "export_statement":
                self._export(node)
            pending += [(child, frame, looped, name) for child in reversed(node.named_children) if child.child_count]

    def _function(self, node: Node, parent: Frame, given_name: str) -> Frame:
        """Index a function. `given_name` is the variable that it goes into, then its key if it is in an object."""
        own_name = self.word(node.child_by_field_name("name"))
        names = [*given_name.split(), *own_name.split()]
        component = next((name for name in reversed(names) if name[0].isupper()), parent.component)
        frame = Frame(node, parent, names[-1] if names else "", component)
        self.frames[node.id] = frame
        if node.type == "function_declaration":
            self._declare(parent, node.child_by_field_name("name"), Binding(node))
        self._declare(frame, node.child_by_field_name("parameter"), Binding(0))
        for place, parameter in enumerate(parts(node.child_by_field_name("parameters"))):
            default = Step(None, parameter.child_by_field_name("value"))
            self._declare(frame, parameter.child_by_field_name("pattern"), Binding(place, (default,)))
        return frame

    def _site(self, node: Node, frame: Frame, looped: bool) -> None:
        self.sites[node.id] = Site(self, frame, node, looped)
        outer: Frame | None = frame
        while outer and not outer.has_jsx:
            outer.has_jsx, outer = True, outer.parent

    def _call(self, node: Node, frame: Frame, looped: bool) -> bool:
        """Index a call, and return whether it calls its argument in a loop."""
        frame.calls.append(node)
        name = self.called_name(node)
        callee = node.child_by_field_name("function")
        owner = callee and callee.child_by_field_name("object")
        if name in ROUTER_CALLS or (name == "createElement" and self.word(owner) != "document"):
            self._site(node, frame, looped)
        elif name in ("push", "unshift", "splice"):
            self._assigned.append((self.word(owner), frame, None))
        return name in ("map", "flatMap", "forEach")

    def _assignment(self, node: Node, frame: Frame) -> str:
        target = node.child_by_field_name("left") or node.child_by_field_name("argument")
        value = node.child_by_field_name("right") if node.type == "assignment_expression" else None
        name = self.word(target)
        if owner := target and target.child_by_field_name("object"):
            self._assigned.append((self.word(owner), frame, None))
            if value and name == "module.exports":
                self.exports["default"] = value
            elif value:
                self.members[name] = value, frame
        else:
            self._assigned.append((name, frame, value))
        return name.rpartition(".")[2]

    def _settle_assignments(self) -> None:
        for name, frame, value in self._assigned:
            owner = frame
            for _ in range(50):
                if name not in owner.bindings and owner.parent:
                    owner = owner.parent
            if value is None:
                owner.mutated.add(name)
            elif name in owner.bindings:
                origin = value if owner is frame else None  # an inner function may assign at any time
                owner.bindings[name].append(Binding(origin))

    def _declare(self, frame: Frame, pattern: Node | None, binding: Binding) -> None:
        if pattern is None or len(binding.steps) > _MAX_PATTERN_DEPTH:
            return

        def inner(node: Node | None, step: Step) -> None:
            self._declare(frame, node, Binding(binding.origin, (*binding.steps, step)))

        if pattern.type.endswith(("identifier", "identifier_pattern")):
            frame.bindings.setdefault(self.word(pattern), []).append(binding)
        elif pattern.type.endswith("assignment_pattern"):
            inner(pattern.child_by_field_name("left"), Step(None, pattern.child_by_field_name("right")))
        elif pattern.type == "rest_pattern":
            self._declare(frame, first(pattern), Binding(None))
        elif pattern.type == "array_pattern":
            place = 0
            for child in pattern.children:
                if child.type == ",":
                    place += 1
                inner(child, Step(place))
        elif pattern.type == "object_pattern":
            keys: list[str] = []
            for child in parts(pattern):
                if child.type == "rest_pattern":
                    inner(first(child), Step(None, rest=tuple(keys)))
                    break
                keys.append(self.word(child.child_by_field_name("key") or child.child_by_field_name("left") or child))
                inner(child.child_by_field_name("value") or child, Step(keys[-1]))

    def _import(self, node: Node) -> None:
        path = self.word(node.child_by_field_name("source"))
        for part in parts(first(node)):
            if part.type == "identifier":
                self.imports[self.word(part)] = path, "default"
            elif part.type == "namespace_import":
                self.imports[self.word(first(part))] = path, "*"
            elif part.type == "named_imports":
                for each in parts(part):
                    name = self.word(each.child_by_field_name("name"))
                    self.imports[self.word(each.child_by_field_name("alias")) or name] = path, name

    def _export(self, node: Node) -> None:
        path = self.word(node.child_by_field_name("source"))
        children = {child.type: child for child in node.children}
        if "default" in children:
            if value := node.child_by_field_name("value") or node.child_by_field_name("declaration"):
                self.exports["default"] = value
        elif "namespace_export" in children:
            self.exports[self.word(first(children["namespace_export"]))] = path, "*"
        elif "*" in children:
            self.exports_all_of.append(path)
        for each in parts(children.get("export_clause")):
            if name := each.child_by_field_name("name"):
                alias = self.word(each.child_by_field_name("alias") or name)
                if path:
                    self.exports[alias] = path, self.word(name)
                else:
                    self.exports[alias] = name
