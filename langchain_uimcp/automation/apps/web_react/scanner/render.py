"""Expands every piece of JSX in an app into one tree of tags, as React would for any state."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from langchain_uimcp.automation.apps.web_react.scanner import routers, ui_kits
from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter, OutOfSteps
from langchain_uimcp.automation.apps.web_react.scanner.js_modules import Frame, Module, Site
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
from langchain_uimcp.automation.apps.web_react.scanner.route_trees import Route, read_routes
from langchain_uimcp.automation.apps.web_react.scanner.routers import NextRoutes
from langchain_uimcp.automation.apps.web_react.scanner.tags import (
    ASIDE,
    EITHER,
    GROUP,
    ROUTE,
    ROWS,
    TEXT,
    UNROLLED,
    Tag,
)

_MAX_COMPONENT_DEPTH = 100
_ROW_PROPS = frozenset({"renderItem", "renderRow", "rowRenderer", "itemContent", "renderOption", "columns"})
_ROW_COMPONENTS = frozenset({"Datagrid", "DataTable", "SimpleFormIterator", "FixedSizeList", "VariableSizeList"})
_BASE_STEPS, _SPARE_STEPS = 50_000, 500
_MAX_FAILURES, _MAX_HOSTS = 2, 20


class Rendering:
    """The tree of tags for one piece of JSX. What is left when `run.steps` run out is missing from it."""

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
                inner = kind.inner
                if isinstance(inner, str):
                    inner = props.fields.get("as") or inner
                return self._holding(Tag(GROUP), Jsx(inner, merged([kind.props, props]), jsx.site, jsx.owner))
                return self._holding(Tag(GROUP), inner)
            case Function() | Class():
                return self._component(kind, jsx)
            case Unknown():
                return self._foreign(kind, jsx)
        return self._foreign(UNKNOWN, jsx)

    def _component(self, component: Function | Class, jsx: Jsx) -> Tag:
        owners = list(islice(jsx.lineage(), 1, _MAX_COMPONENT_DEPTH + 1))
        if len(owners) == _MAX_COMPONENT_DEPTH or any(owner.site is jsx.site for owner in owners):
            return Tag(TEXT, {"text": UNKNOWN})
        self.run.owner = jsx
        if isinstance(component, Function):
            defaults = self.run.member(component, "defaultProps")
            props = jsx.props
            if isinstance(defaults, Record):
                props = merged([defaults, props])
            functions, content = [component], self.run.call(component, (props,))
        else:
            members = self._instance(component, jsx.props)
            functions = [each for each in members.values() if isinstance(each, Function)]
            render = members.get("render")
            content = self.run.call(render, ()) if isinstance(render, Function) else None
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
        name = ui_kits.component_name(component)
        if routed := routers.as_route(self.run, name, component, jsx):
            return self._holding(routed[0], *routed[1])
        tag = ui_kits.as_html(component, jsx, self._mui_version)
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
        """Return the JSX in a prop of a library's component, which is likely to show it."""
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
    """Return whether this is `<Link href="/"><a>Home</a></Link>`, as Next.js wanted it before version 13."""
    return tag.kit == "next" and tag.name == "a" and literal(content.type) == "a"


@dataclass
class _Start:
    rendering: Rendering
    seen: set[Site]


class AppRendering:
    """Renders every piece of JSX in an app once, in the widest context that the source gives it.
    It starts from each piece that is not yet part of another. A start that a later one reaches is dropped.
    """

    def __init__(self, run: Interpreter) -> None:
        self._run = run
        size = sum(len(module.source) for module in run.project.modules)
        self._steps_each = _BASE_STEPS + size // 2
        self._steps_left = 4 * self._steps_each
        self._failures: dict[Module, int] = defaultdict(int)
        version = re.search(r"\d{1,3}", run.project.dependency("@mui/material") or "")
        self._mui_version = int(version[0]) if version else 7

    def tree(self) -> Tag:
        files = [self._next_file(*each) for each in NextRoutes(self._run.project)]
        files += [start for route, paths in read_routes(self._run) for start in self._route(route, paths)]
        sites = [site for module in self._run.project.modules for site in module.site_order]
        sites.sort(key=lambda site: site.frame.parent is not None)  # the top of a file is where an app starts
        starts: dict[Site, _Start] = {}
        tried: set[Site] = set()
        for _ in range(2):  # once more for what only a dropped start had reached
            seen = {site for start in (*files, *starts.values()) for site in start.seen}
            for site in sites:
                if site not in seen and site not in tried and self._failures[site.module] < _MAX_FAILURES:
                    start = self._start(site.module, partial(self._value_at, site))
                    for reached in start.seen:
                        starts.pop(reached, None)
                    starts[site] = start
                    seen |= start.seen
                    tried.add(site)
        return _joined(files, starts)

    def _value_at(self, site: Site) -> Value:
        value = self._run.evaluate(site.node, self._run.scope_of(site.module, site.frame))
        return Rows(value) if site.looped else value

    def _next_file(self, module: Module, paths: list[str], is_page: bool) -> _Start:
        export = module.exports["default"]
        node = module.top.node if isinstance(export, tuple) else export
        site = Site(module, module.top, node, False)
        return self._shown_at(paths, site, partial(self._run.member, module, "default"), is_page=is_page)

    def _route(self, route: Route, paths: list[str]) -> Iterator[_Start]:
        """Yield the route's own address, and its component, which is also shown on the routes inside it."""
        if route.path:
            yield self._shown_at([route.path], route.site, lambda: None, is_page=True)
        if route.is_module:
            exported = partial(self._run.member, route.site.module, "default")
            yield self._shown_at(paths, route.site, exported, is_page=False)
        else:
            yield self._shown_at(paths, route.site, lambda: route.component, is_page=False)

    def _shown_at(self, paths: list[str], site: Site, component: Callable[[], Value], *, is_page: bool) -> _Start:
        def element() -> Value:
            found = component()
            if not found:
                return found
            return Jsx(found, Record({}, open=True), site)

        start = self._start(site.module, element)
        root = start.rendering.root
        root.name, root.jsx = ROUTE, Jsx(None, Record({}), site)
        root.props = {"path": Items(tuple(paths)), "is_layout": not is_page}
        return start

    def _start(self, module: Module, value: Callable[[], Value]) -> _Start:
        run, rendering = self._run, Rendering(self._run, self._mui_version)
        allowed = run.steps = max(min(self._steps_each, self._steps_left), _SPARE_STEPS)
        run.seen, run.owner = set(), None
        try:
            rendering.add(value())
        except (OutOfSteps, RecursionError):
            rendering.complete = False
        self._steps_left -= allowed - run.steps
        if not rendering.complete:
            self._failures[module] += 1
            run.project.report(module, "what it renders is too large or too deeply nested, so only a part was read")
        return _Start(rendering, run.seen)


def _joined(files: list[_Start], starts: dict[Site, _Start]) -> Tag:
    """Return one tree of all starts. JSX that a component makes but does not return, as for a toast, goes in it."""
    root = Tag(GROUP, children=[start.rendering.root for start in files])
    hosts: dict[Frame, list[Tag]] = defaultdict(list)
    entries = [start for site, start in starts.items() if site.frame.parent is None]
    for start in (*files, *entries):
        for hosted, tag in start.rendering.hosts:
            hosts[hosted].append(tag)
    for site, start in starts.items():
        frame: Frame | None = site.frame
        while frame and frame not in hosts:
            frame = frame.parent
        first, *others = hosts[frame][:_MAX_HOSTS] if frame else [root]
        is_loose = frame is None and site.frame.parent is not None
        first.children.append(Tag(ASIDE, {"is_loose": is_loose}, children=[start.rendering.root]))
        for host in others:
            host.children.append(Tag(ASIDE, {"is_loose": is_loose}, children=[_copy(start.rendering.root)]))
    return root


def _copy(tag: Tag) -> Tag:
    top = Tag(GROUP)
    pending = [(tag, top)]
    for original, parent in pending:
        parent.children.append(copy := Tag(original.name, original.props, original.jsx, original.kit))
        pending += [(child, copy) for child in original.children]
    return top
