"""Renders every piece of JSX in an app once, in the widest context that the source gives it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter, OutOfSteps
from langchain_uimcp.automation.apps.web_react.scanner.js_values import Items, Jsx, Record, Rows, Value
from langchain_uimcp.automation.apps.web_react.scanner.modules import Frame, Module, Site
from langchain_uimcp.automation.apps.web_react.scanner.render import Rendering
from langchain_uimcp.automation.apps.web_react.scanner.route_trees import Route, read_routes
from langchain_uimcp.automation.apps.web_react.scanner.routers import NextRoutes
from langchain_uimcp.automation.apps.web_react.scanner.tags import ASIDE, GROUP, ROUTE, Tag

_BASE_STEPS, _SPARE_STEPS = 50_000, 500
_MAX_FAILURES, _MAX_HOSTS = 2, 20


@dataclass
class _Start:
    rendering: Rendering
    seen: set[Site]


class Page:
    """It starts from each piece of JSX that is not yet part of another. A start that a later one reaches is dropped."""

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
        site = Site(module, module.top, module.top.node if isinstance(export, tuple) else export, False)
        return self._shown_at(paths, site, partial(self._run.member, module, "default"), is_page=is_page)

    def _route(self, route: Route, paths: list[str]) -> Iterator[_Start]:
        """Yield the route's own address, and its component, which is also shown on the routes inside it."""
        if route.path:
            yield self._shown_at([route.path], route.site, lambda: None, is_page=True)
        exported = partial(self._run.member, route.site.module, "default")
        yield self._shown_at(paths, route.site, exported if route.is_module else lambda: route.component, is_page=False)

    def _shown_at(self, paths: list[str], site: Site, component: Callable[[], Value], *, is_page: bool) -> _Start:
        start = self._start(site.module, lambda: (found := component()) and Jsx(found, Record({}, open=True), site))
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
    """JSX that a component makes but does not return, as for a toast, goes on that component's screens."""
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
        for place, host in enumerate(hosts[frame][:_MAX_HOSTS] if frame else [root]):
            own = _copy(start.rendering.root) if place else start.rendering.root
            host.children.append(Tag(ASIDE, {"is_loose": frame is None and bool(site.frame.parent)}, children=[own]))
    return root


def _copy(tag: Tag) -> Tag:
    top = Tag(GROUP)
    pending = [(tag, top)]
    for original, parent in pending:
        parent.children.append(copy := Tag(original.name, original.props, original.jsx, original.kit))
        pending += [(child, copy) for child in original.children]
    return top
