"""Expands JSX into a tree of tags, as React would for any state."""

from collections import deque
from itertools import islice

from langchain_uimcp.automation.apps.web_react.scanner import kits, routers
from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter, OutOfSteps
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Class,
    Function,
    Items,
    Jsx,
    OneOf,
    Record,
    Rows,
    Scope,
    Unknown,
    Value,
    Wrapped,
    literal,
    merged,
    one_of,
    truth,
)
from langchain_uimcp.automation.apps.web_react.scanner.modules import Frame
from langchain_uimcp.automation.apps.web_react.scanner.tags import ASIDE, EITHER, GROUP, ROWS, TEXT, UNROLLED, Tag

_MAX_COMPONENT_DEPTH = 100
_ROW_PROPS = frozenset({"renderItem", "renderRow", "rowRenderer", "itemContent", "renderOption", "columns"})
_ROW_COMPONENTS = frozenset({"Datagrid", "DataTable", "SimpleFormIterator", "FixedSizeList", "VariableSizeList"})


class Rendering:
    """`run.steps` bounds it. What is left when they run out is missing from the tree."""

    def __init__(self, run: Interpreter, mui_version: int) -> None:
        self.run = run
        self.root = Tag(GROUP)
        self.hosts: list[tuple[Frame, Tag]] = []
        """Where each of the app's components was expanded."""
        self.complete = True
        self._mui_version = mui_version
        self._pending: deque[tuple[Tag, Value]] = deque()

    def add(self, value: Value, parent: Tag | None = None) -> None:
        self._pending.append((parent or self.root, value))
        while self._pending:
            parent, value = self._pending.popleft()
            try:
                self.run.spend()
                parent.children.append(self._tag(value))
            except (OutOfSteps, RecursionError):
                self.complete = False

    def _holding(self, tag: Tag, *content: Value) -> Tag:
        self._pending.extend((tag, each) for each in content)
        self.run.spend(len(content) // 2)
        return tag

    def _tag(self, value: Value) -> Tag:
        match value:
            case Jsx():
                return self._element(value)
            case OneOf():
                return self._holding(Tag(EITHER), *value.options)
            case Items():
                return self._holding(Tag(UNROLLED if value.looped else GROUP), *value.values)
            case Rows():
                return self._holding(Tag(ROWS), value.row)
            case Function() if value.frame.has_jsx:
                return self._holding(Tag(GROUP), self.run.call(value, None))
        return Tag(TEXT, {"text": value})

    def _element(self, jsx: Jsx) -> Tag:
        self.run.seen.add(jsx.site)
        self.run.spend(len(jsx.props.fields) // 5)
        kind, props = jsx.type, jsx.props
        match kind:
            case str():
                return self._holding(Tag(kind or GROUP, props.fields, jsx), props.fields.get("children"))
            case OneOf():
                return self._tag(one_of(Jsx(each, props, jsx.site, jsx.owner) for each in kind.options))
            case Wrapped():
                shown_as = props.fields.get("as") if isinstance(kind.inner, str) else None
                inner = Jsx(shown_as or kind.inner, merged([kind.props, props]), jsx.site, jsx.owner)
                return self._holding(Tag(GROUP), inner)
            case Function() | Class():
                return self._component(kind, jsx)
        return self._foreign(kind if isinstance(kind, Unknown) else UNKNOWN, jsx)

    def _component(self, component: Function | Class, jsx: Jsx) -> Tag:
        owners = list(islice(jsx.lineage(), 1, _MAX_COMPONENT_DEPTH + 1))
        if len(owners) == _MAX_COMPONENT_DEPTH or any(owner.site is jsx.site for owner in owners):
            return Tag(TEXT, {"text": UNKNOWN})
        self.run.owner = jsx
        if isinstance(component, Function):
            defaults = self.run.member(component, "defaultProps")
            props = merged([defaults, jsx.props]) if isinstance(defaults, Record) else jsx.props
            functions, content = [component], self.run.call(component, (props,))
        else:
            members = self._instance(component, jsx.props)
            functions = [each for each in members.values() if isinstance(each, Function)]
            content = self.run.call(render, ()) if isinstance(render := members.get("render"), Function) else None
        tag = Tag(GROUP)
        self.hosts += [(function.frame, tag) for function in functions]
        return self._holding(tag, content)

    def _instance(self, component: Class, props: Record) -> dict[str, Value]:
        module = component.scope.module
        this = Record({"props": Record(props.fields, props.open or b"efaultProps" in module.source)}, open=True)
        members = self.run.evaluate(component.body, Scope(module, None, component.scope, values={"this": this}))
        this.fields |= {name: each for name, each in merged([members]).fields.items() if isinstance(each, Function)}
        return this.fields

    def _foreign(self, component: Unknown, jsx: Jsx) -> Tag:
        name = kits.component_name(component)
        if routed := routers.as_route(self.run, name, component, jsx):
            return self._holding(routed[0], *routed[1])
        tag = kits.as_html(component, jsx, self._mui_version)
        content = tag.props.get("children")
        if name.endswith("Fragment"):
            return self._holding(Tag(GROUP), content)
        if isinstance(content, Jsx) and (
            name == "Slot" or truth(tag.props.get("asChild")) or _wraps_link(tag, content)
        ):
            passed = Record({key: each for key, each in tag.props.items() if key not in ("children", "asChild")})
            return self._tag(Jsx(content.type, merged([passed, content.props]), content.site, content.owner))
        for key, value in tag.props.items():
            if key != "children" and (shown := self._elements_in(value)):
                aside = self._holding(Tag(ROWS if key in _ROW_PROPS else GROUP), *shown)
                tag.children.append(Tag(ASIDE, {"prop": key}, children=[aside]))
        if name in _ROW_COMPONENTS:
            content = Rows(content)
        return self._holding(tag, content)

    def _elements_in(self, value: Value, depth: int = 4) -> list[Value]:
        """The JSX in a prop of a library's component, which is likely to show it."""
        self.run.spend()
        if isinstance(value, Jsx) or (isinstance(value, Function) and value.frame.has_jsx):
            return [value]
        match value:
            case Items(values=inner) | OneOf(options=inner) if depth:
                return [found for each in inner for found in self._elements_in(each, depth - 1)]
            case Record() if depth:
                return self._elements_in(Items(tuple(value.fields.values())), depth)
        return []


def _wraps_link(tag: Tag, content: Jsx) -> bool:
    """Before version 13, Next.js wanted `<Link href="/"><a>Home</a></Link>`."""
    return tag.kit == "next" and tag.name == "a" and literal(content.type) == "a"
