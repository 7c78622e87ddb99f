"""The routes of TanStack Router, Remix and React Router's framework mode, which are not declared in JSX."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter, OutOfSteps
from langchain_uimcp.automation.apps.web_react.scanner.js_modules import Module, Site
from langchain_uimcp.automation.apps.web_react.scanner.js_project import stem
from langchain_uimcp.automation.apps.web_react.scanner.js_values import Items, Record, Value, literal, options
from langchain_uimcp.automation.apps.web_react.scanner.route_calls import ROUTE_CONFIG, ROUTE_ID, is_tanstack

_MAX_STEPS, _MAX_DEPTH = 20_000, 20
_CREATES = re.compile(r"create(?:Lazy)?(?:File|Root)?Route")
_VARIABLE = re.compile(r"\{(-?)\$(\w*)\}|\$(\w*)")
_ESCAPE = re.compile(r"(\[[^\]]*\])")
_REMIX_PACKAGES = ("@remix-run/react", "@react-router/dev")


@dataclass(frozen=True)
class Route:
    key: tuple[str, ...]
    """A route is shown inside each route whose key its own starts with."""
    path: str
    """The route's address. A layout that has none of its own has an empty one."""
    site: Site
    component: Value = None
    is_module: bool = False
    """Its component is the default export of the site's module."""


def read_routes(run: Interpreter) -> Iterator[tuple[Route, list[str]]]:
    """Yield each route with the paths that show it. Its own is last."""
    routes: list[Route] = []
    for module in run.project.modules:
        try:
            routes += [*_tanstack(run, module), *_remix(run, module)]
        except (OutOfSteps, RecursionError):
            run.project.report(module, "its routes are too many or too deeply nested to read")
    inside: dict[tuple[str, ...], list[str]] = {}
    for route in (each for each in routes if each.path):
        for end in range(1, len(route.key)):
            inside.setdefault(route.key[:end], []).append(route.path)
    for route in routes:
        yield route, [*inside.get(route.key, ()), *filter(None, [route.path])]


def _tanstack(run: Interpreter, module: Module) -> Iterator[Route]:
    if not any(is_tanstack(path) for path, _ in module.imports.values()):
        return
    calls = [(frame, call) for frame in (module.top, *module.frames.values()) for call in frame.calls]
    for frame, call in calls:
        if _CREATES.match(module.source[call.start_byte : call.start_byte + 40].decode(errors="replace")):
            run.steps = _MAX_STEPS
            made = run.evaluate(call, run.scope_of(module, frame))
            if isinstance(made, Record) and isinstance(route_id := made.fields.get(ROUTE_ID), str):
                if "server" in made.fields and "component" not in made.fields:  # it serves data, not a page
                    continue
                segments = route_id.split("/")[1:]
                has_address = segments and not _is_pathless(segments[-1])
                path = _path(segments) if has_address else ""
                yield Route(("tanstack", *segments), path, _site(module, call), made.fields.get("component"))


def _remix(run: Interpreter, root: Module) -> Iterator[Route]:
    """Yield the routes of the app whose `root.tsx` this is, if it is one."""
    folder, name = posixpath.split(stem(root.name))
    if name != "root" or not _is_remix(run, root, folder):
        return
    yield _of_module(root, (folder,), "")
    config = run.project.resolve(root, "./routes")
    if config and not any(path.startswith("@react-router/") for path, _ in config.imports.values()):
        config = None
    if config:
        run.steps = _MAX_STEPS
        yield from _configured(run, root, run.member(config, "default"), (folder,), "")
    if not config or any(
        path != ROUTE_CONFIG and path.startswith("@react-router/") for path, _ in config.imports.values()
    ):
        yield from _in_folder(run, folder)


def _is_remix(run: Interpreter, root: Module, folder: str) -> bool:
    if any(path.startswith("@remix-run/") or "+types" in path for path, _ in root.imports.values()):
        return True
    config = run.project.resolve(root, "./routes")
    if config and any(path.startswith("@react-router/") for path, _ in config.imports.values()):
        return True
    return any(run.project.dependency(each, posixpath.dirname(folder)) is not None for each in _REMIX_PACKAGES)


def _configured(run: Interpreter, root: Module, entries: Value, key: tuple[str, ...], base: str) -> Iterator[Route]:
    """Yield the routes in a list from `routes.ts`."""
    lists = [each for each in options(entries) if isinstance(each, Items) and len(key) < _MAX_DEPTH]
    for place, entry in enumerate(entry for each in lists for entry in each.values):
        run.spend()
        if not isinstance(entry, Record):
            continue
        own, own_key = entry.fields.get("path"), (*key, f"#{place}")
        if not isinstance(own, str | None):
            continue
        if own and f"{own}/".startswith(f"{base}/"):
            path = own
        else:
            path = f"{base}/{(own or '').strip('/')}".rstrip("/")
        file = entry.fields.get("file")
        if file and (module := run.project.resolve(root, f"./{literal(file)}")):
            is_layout = own is None and not entry.fields.get("index")
            address = "" if is_layout else (path or "/")
            yield _of_module(module, own_key, address)
        yield from _configured(run, root, entry.fields.get("children"), own_key, path.rstrip("/"))


def _in_folder(run: Interpreter, folder: str) -> Iterator[Route]:
    """Yield the routes that Remix makes of the file names in `routes/`."""
    version = re.search(r"\d+", run.project.dependency("@remix-run/react", posixpath.dirname(folder)) or "")
    start = posixpath.join(folder, "routes/")
    files = {stem(each.name).removeprefix(start): each for each in run.project.modules if each.name.startswith(start)}
    nests_folders = bool(version and version[0] == "1") and "_index" not in files
    for name, module in files.items():
        if nests_folders:
            name = re.sub(r"(^|/)index$", r"\1_index", name).replace("/", ".")
        else:
            name = re.sub(r"^([^/]+)/(?:route|index)$", r"\1", name)
        if "/" not in name and "default" in module.exports:
            segments = re.findall(r"(?:\[[^\]]*\]|[^.])+", name)
            is_layout = segments[-1].startswith("_") and segments[-1] != "_index"
            optional = [re.sub(r"^\((.*)\)$", r"\1?", each) for each in segments]
            yield _of_module(module, (folder, *segments), "" if is_layout else _path(optional))


def _of_module(module: Module, key: tuple[str, ...], path: str) -> Route:
    export = module.exports.get("default")
    site = _site(module, export if isinstance(export, Node) else module.top.node)
    if export is None:  # such a route serves data, not a page
        return Route(key, "", site)
    return Route(key, path, site, is_module=True)


def _site(module: Module, node: Node) -> Site:
    return Site(module, module.top, node, False)


def _is_pathless(segment: str) -> bool:
    return segment.startswith(("_", "("))


def _path(segments: list[str]) -> str:
    """Write a route's segments as React Router would: `_shop/posts_/$id` is `/posts/:id`."""
    return "/" + "/".join(_segment(each.removesuffix("_")) for each in segments if each and not _is_pathless(each))


def _segment(text: str) -> str:
    def variable(match: re.Match[str]) -> str:
        name = match[2] or match[3]
        if not name:
            return "*"
        return f":{name}?" if match[1] else f":{name}"

    parts = _ESCAPE.split(text)
    return "".join(part[1:-1] if place % 2 else _VARIABLE.sub(variable, part) for place, part in enumerate(parts))
