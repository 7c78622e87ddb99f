"""Where routes are declared: React Router, react-admin, and the folders of Next.js."""

import posixpath
import re
from collections.abc import Iterator

from langchain_uimcp.automation.apps.web_react.scanner.calls import loaded
from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter
from langchain_uimcp.automation.apps.web_react.scanner.js_modules import ROUTER_CALLS, Module, Site
from langchain_uimcp.automation.apps.web_react.scanner.js_project import Project, stem
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Items,
    Jsx,
    Record,
    Unknown,
    Value,
    concat,
    options,
)
from langchain_uimcp.automation.apps.web_react.scanner.tags import GROUP, ROUTE, Tag

_ROUTE = Unknown("Route", "react-router")
_RESOURCE_PATHS = {"list": "", "create": "/create", "edit": "/:id", "show": "/:id/show"}
_ROUTERS = frozenset({"HashRouter", "BrowserRouter", "Router", "Admin"})
_NEXT_FILE = re.compile(r"((?:.*/)??)(?:src/)?(app|pages)/(.*)")
_NEXT_CONFIGS = ("next.config.js", "next.config.mjs", "next.config.ts", "next-env.d.ts")
_NEXT_SEGMENT = re.compile(r"\[\[?(\.\.\.)?([^\]]+)\]\]?")


def as_route(run: Interpreter, name: str, component: Unknown, jsx: Jsx) -> tuple[Tag, list[Value]] | None:
    """Return the tag and the content of a router's component, or `None` for any other component.
    A router that changes its links' addresses has the prop `rewrites`.
    """
    props = jsx.props.fields
    if name in ROUTER_CALLS or name in _ROUTERS:
        rewrites = "Hash" in name or name == "Admin" or bool(props.get("basename"))
        views = [_view(props.get(key), jsx) for key in ("layout", "loginPage") if props.get(key)]
        if name == "Admin" and props.get("dashboard"):
            views.append(_route({"path": "/", "Component": props["dashboard"]}, jsx))
        return Tag(GROUP, {"rewrites": rewrites}), [_routes(props.get("routes"), jsx), props.get("children"), *views]
    if name == "Resource" and component.package.startswith(("react-admin", "ra-")):
        routes = [
            _route({"path": concat(("/", props.get("name"), ending)), "Component": props[key]}, jsx)
            for key, ending in _RESOURCE_PATHS.items()
            if props.get(key)
        ]
        return Tag(ROUTE, {"path": props.get("name"), "is_prefix": True}, jsx), [*routes, props.get("children")]
    if name not in ("Route", "IndexRoute", "ReactRouterRoute", "ReactRouterDOMRoute"):
        return None
    if props.get("lazy"):
        lazy = loaded(run, props["lazy"])
        props = props | {key: run.member(lazy, key) for key in ("Component", "default")}
    views = [_view(props[key], jsx) for key in ("Component", "component", "default") if props.get(key)]
    own: dict[str, Value] = {"path": props.get("path"), "index": props.get("index", name == "IndexRoute")}
    if jsx.props.open and not own["path"]:
        own["path"] = UNKNOWN
    return Tag(ROUTE, own, jsx), [
        props.get("element"),
        props.get("render"),
        *views,
        _routes(props.get("children"), jsx),
    ]


def _route(props: dict[str, Value], jsx: Jsx) -> Jsx:
    return Jsx(_ROUTE, Record(props), jsx.site, jsx.owner)


def _view(component: Value, jsx: Jsx) -> Value:
    """Return a route's component as an element, with the props of its own that a router gives it."""
    if isinstance(component, Jsx):
        return component
    return Jsx(component, Record({}, open=True), _site_of(jsx), jsx.owner)


def _site_of(jsx: Jsx) -> Site:
    """Return a copy of an element's site, because one site that shows many views would pass for recursion."""
    return Site(jsx.site.module, jsx.site.frame, jsx.site.node, False)


def _routes(value: Value, jsx: Jsx) -> Value:
    """Turn route objects into `<Route>` elements."""
    if isinstance(value, Record):
        return _route(value.fields, jsx)
    listed = [each for option in options(value) if isinstance(option, Items) for each in option.values]
    if not any(isinstance(option, Record) for each in listed for option in options(each)):
        return value
    entries = []
    for entry in (option for each in listed for option in options(each)):
        if isinstance(entry, Record):
            entry = _route(dict(entry.fields), jsx)
        entries.append(entry)
    return Items(tuple(entries))


class NextRoutes:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._is_app: dict[str, bool] = {}
        self._imported = any(
            path.startswith("next/") for module in project.modules for path, _ in module.imports.values()
        )

    def __iter__(self) -> Iterator[tuple[Module, list[str], bool]]:
        """Yield each page or layout, the paths that show it, and whether it is a page."""
        pages: list[tuple[Module, list[str]]] = []
        layouts: list[tuple[Module, str]] = []
        for module in self._project.modules:
            match = _NEXT_FILE.fullmatch(stem(module.name))
            if not match or "default" not in module.exports or not self._is_next(match[1]):
                continue
            *folders, file = match[3].split("/")
            if (match[2], file) in (("app", "layout"), ("app", "template"), ("pages", "_app")):
                layouts.append((module, posixpath.dirname(module.name) + "/"))
            elif match[2] == "pages" and folders[:1] != ["api"] and file[0] != "_" and file not in ("404", "500"):
                segments = folders if file == "index" else [*folders, file]
                pages.append((module, _next_paths(segments)))
            elif (match[2], file) == ("app", "page") and not any(each.startswith(("_", "(.")) for each in folders):
                pages.append((module, _next_paths([each for each in folders if each[0] not in "(@"])))
        for module, paths in pages:
            yield module, paths, True
        for module, folder in layouts:
            yield module, [path for page, paths in pages if page.name.startswith(folder) for path in paths], False

    def _is_next(self, folder: str) -> bool:
        if folder not in self._is_app:
            configured = any((self._project.tree.folder / folder / name).exists() for name in _NEXT_CONFIGS)
            declared = self._project.dependency("next", folder) is not None
            self._is_app[folder] = configured or declared or (self._imported and not folder)
        return self._is_app[folder]


def _next_paths(segments: list[str]) -> list[str]:
    """Return the paths of a page: `[id]` is `:id`, `[...rest]` is `*rest`, and `[[...rest]]` may be left out."""

    def variable(match: re.Match[str]) -> str:
        return f"*{match[2]}" if match[1] else f":{match[2]}"

    path = _NEXT_SEGMENT.sub(variable, "/" + "/".join(segments))
    if segments and segments[-1].startswith("[["):
        return [posixpath.dirname(path), path]
    return [path]
