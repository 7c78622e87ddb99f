"""The full path of each route, the routes that show each tag, and the route that an address opens."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    HOLE,
    Items,
    Value,
    literal,
    options,
    truth,
    with_holes,
)
from langchain_uimcp.automation.apps.web_react.scanner.tags import ROUTE, ROWS, UNROLLED, Tag

NOT_FOUND = "/*rest"
_MAX_PATH = 300


@dataclass(frozen=True)
class Place:
    """What a tag has from the tags around it."""

    route: Tag | None = None
    base: str | None = "/"
    """What relative paths start from. None below a route whose path is unknown."""
    in_rows: bool = False
    unrolled: Tag | None = None
    """The item of a literal list that it is in."""
    in_select: bool = False
    rewrites_links: bool = False
    is_loose: bool = False
    """Nothing is known to render it."""


class Screens:
    """The routes in a rendered tree, and the `Place` of each of its tags."""

    def __init__(self, tags: Sequence[Tag]) -> None:
        self.places: list[Place] = []
        self.routes: dict[str, Tag] = {}
        self._shown_on: dict[Tag, set[str]] = {}
        own: dict[Tag, list[str]] = {}
        for tag in tags:
            place = self._inside(tag.parent) if tag.parent else Place()
            if tag.parent and tag.parent.name == UNROLLED:
                place = replace(place, unrolled=tag)
            if tag.name == ROUTE:
                own[tag] = _paths(tag, place.base)
                self._shown_on[tag] = set()
                place = replace(place, route=tag)
                if own[tag]:
                    place = replace(place, base=re.sub(r"/\*[^/]*$", "", own[tag][-1]) or "/")
                elif tag.props.get("path"):  # it has a path, which is unknown
                    place = replace(place, base=None)
            self.places.append(place)
        for tag in reversed(own):
            below = self._shown_on[tag]
            paths = []
            if not tag.props.get("is_prefix"):
                paths = [each for each in own[tag] if not below or "*" not in each]
            below.update(paths)
            self.routes |= {path: tag for path in paths if path != NOT_FOUND and not tag.props.get("is_layout")}
            if tag.parent and (outer := self.places[tag.parent.start].route):
                self._shown_on[outer] |= below
        self.destinations = Destinations(self.routes)

    def of(self, tag: Tag) -> set[str]:
        """Return the paths of the routes that show a tag. There are none if it is in no route."""
        route = self.places[tag.start].route
        return self._shown_on[route] if route else set()

    def _inside(self, tag: Tag) -> Place:
        place = self.places[tag.start]
        if tag.name == ROWS:
            return replace(place, in_rows=True)
        if tag.props.get("is_loose") is True:
            return replace(place, is_loose=True)
        if tag.name == "select":
            return replace(place, in_select=True)
        if tag.props.get("rewrites") is True:
            return replace(place, rewrites_links=True)
        return place


def _paths(route: Tag, base: str | None) -> list[str]:
    given = route.props.get("path")
    if not given:
        if base and truth(route.props.get("index")):
            return [base]
        return []
    written = given.values if isinstance(given, Items) else options(given)
    paths: list[str] = []
    for path in map(literal, written):
        if not path or len(path) > _MAX_PATH or not path.isprintable() or (base is None and path[0] != "/"):
            continue
        if base and not f"{path}/".startswith(f"{base}/") and (path[0] != "/" or _is_descendant(route)):
            path = f"{base}/{path}"
        segments = [re.sub(r"\(.*\)", "", each) for each in path.split("/") if each]
        for kept in ([each for each in segments if not each.endswith("?")], segments):
            paths.append("/" + "/".join("*rest" if each == "*" else each.rstrip("?") for each in kept))
    return [path for path in dict.fromkeys(paths) if len(path) <= _MAX_PATH]


def _is_descendant(route: Tag) -> bool:
    """Return whether a route is under one like `path="admin/*"`, where even a path with a leading slash is relative."""
    outer = route.parent
    while outer and not (outer.name == ROUTE and outer.props.get("path")):
        outer = outer.parent
    return outer is not None and literal(outer.props["path"]).endswith("*")


class Destinations:
    """Matches the addresses of links to an app's routes."""

    def __init__(self, routes: Iterable[str]) -> None:
        self._by_shape = {tuple(map(_shape, route.split("/"))): route for route in sorted(routes)}
        self._prefixes = {shape[:end] for shape in self._by_shape for end in range(1, len(shape) + 1)}

    def of(self, address: Value, base: str | None) -> str:
        """Return the route that a link opens, or else the link's own path. Return nothing for another site."""
        path = with_holes(address)
        if path.startswith("#/"):
            path = path.removeprefix("#")
        path = re.split(r"[?#]", path)[0]
        if not path or re.match(rf"{HOLE}|//|[a-zA-Z][\w+.-]*:", path) or (base is None and path[0] != "/"):
            return ""
        path = posixpath.normpath(posixpath.join(base or "/", path))
        if route := self._route_at(path):
            return route
        return path if path.isprintable() else ""

    def _route_at(self, path: str) -> str:
        """Return the route that matches a path. A fixed segment wins over a variable, and that over a catch-all."""
        shapes: list[tuple[str, ...]] = [()]
        catch_alls: list[tuple[str, ...]] = []
        for segment in path.split("/"):
            longer = ((*shape, each) for shape in shapes for each in dict.fromkeys((segment, segment and ":")))
            shapes = [shape for shape in longer if shape in self._prefixes]
            catch_alls = [(*shape, "*") for shape in shapes] + catch_alls
        return next((self._by_shape[shape] for shape in (*shapes, *catch_alls) if shape in self._by_shape), "")


def _shape(segment: str) -> str:
    return segment[0] if segment.startswith((":", "*")) else segment
