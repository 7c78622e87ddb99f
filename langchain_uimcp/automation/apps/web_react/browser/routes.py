"""Turns routes into URLs, and URLs into screens."""

import re
from itertools import chain, count
from urllib.parse import quote, urljoin, urlsplit

from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.automation.apps.web_react.browser.settings import origin_of
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_VARIABLE = re.compile(r"([:*])([\w-]*)(\??)")
_HASH_ROUTE = re.compile(r"!?(?=/)")
_RECORD = re.compile(r"\d+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def fill_path(path: str, arguments: Json) -> str:
    """Put values into a route: `:name` takes one segment, and `*name` any number."""

    def value(variable: re.Match[str]) -> str:
        sign, name, optional = variable.groups()
        text = "" if arguments.get(name) is None else str(arguments[name])
        if not text and sign == ":" and not optional:
            raise ActionError(f"The route {path} needs a value for {name!r}.")
        segments = text.split("/") if sign == "*" else [text]
        if "." in segments or ".." in segments:
            raise ActionError(f"{text!r} cannot be a part of the route {path}.")  # a browser would go up, to another
        return "/".join(quote(segment, safe="", errors="replace") for segment in segments)

    filled = "/".join(_VARIABLE.sub(value, segment).removesuffix("?") for segment in path.split("/"))
    filled = re.sub("/+", "/", f"/{filled}")
    if path.endswith("/"):
        return filled
    return filled.rstrip("/") or "/"


def has_variables(path: str) -> bool:
    return bool(_VARIABLE.search(path))


def fold(screen: str) -> str:
    """Turn `/posts/3` into `/posts/:id`."""
    names = chain([":id"], (f":id{number}" for number in count(2)))
    return "/".join(next(names) if _RECORD.fullmatch(segment) else segment for segment in screen.split("/"))


def route_paths(app: App) -> list[str]:
    return [element.locator["path"] for element in app.elements if element.kind == "route"]


class Router:
    """Turns one app's routes into URLs and back. An app keeps its route in the path, under a base, or in the hash."""

    def __init__(self, app: App, url: str) -> None:
        self._url, self._origin = url, origin_of(url)
        # A URL that ends in a slash or a file says where the app is mounted. Any other is one of its routes.
        folder, _, last = urlsplit(url).path.rpartition("/")
        is_mount = (not last or last.endswith(".html")) and folder not in {p.rstrip("/") for p in route_paths(app)}
        self._base = folder if is_mount else ""
        self._hash_mark = ""
        self.learn([url])

    def learn(self, urls: list[str]) -> None:
        """Detect a hash router from the page's address or its links."""
        for url in urls:
            if origin_of(url) == self._origin and (mark := _HASH_ROUTE.match(urlsplit(url).fragment)):
                self._hash_mark = self._hash_mark or f"#{mark[0]}"

    def screen(self, url: str) -> str:
        parts = urlsplit(url)
        if origin_of(url) != self._origin:
            return origin_of(url) + parts.path
        if mark := _HASH_ROUTE.match(parts.fragment):
            return parts.fragment[mark.end() :].partition("?")[0]
        path = self._under_base(parts.path)
        return path.removesuffix("index.html") or "/"

    def route(self, url: str) -> str:
        """Return the route that `url_of` turns back into this URL."""
        parts = urlsplit(url)
        if origin_of(url) != self._origin or not parts.path.startswith(f"{self._base}/"):
            return url
        if _HASH_ROUTE.match(parts.fragment):
            return f"#{parts.fragment}"
        if self._hash_mark:
            return url
        return parts._replace(scheme="", netloc="", path=self._under_base(parts.path)).geturl()

    def url_of(self, route: str, current: str) -> str:
        """Return the URL that a route opens from the `current` one. The caller checks that it is inside the app."""
        page = current if origin_of(current) == self._origin else self._url
        document = page.partition("#")[0]
        if route.startswith("#"):
            return document + route
        if re.match(r"[a-z][a-z\d+.-]*:", route, re.IGNORECASE):
            return route
        if re.match(r"[/\\]{2}", route):  # a browser reads this as another host
            return urljoin(self._url, route.replace("\\", "/"))
        path = "/" + route.removeprefix("/")
        if self._hash_mark:
            return document + self._hash_mark + path
        return self._origin + self._base + path

    def _under_base(self, path: str) -> str:
        if f"{path}/".startswith(f"{self._base}/"):
            return path.removeprefix(self._base)
        return path
