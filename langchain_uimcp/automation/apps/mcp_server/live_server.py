"""A catalog's own live server, seen as an app so that its tools have grants and opcodes. It is never stored."""

from dataclasses import replace
from pathlib import Path

from cachetools import LRUCache

from langchain_uimcp._fork import Lock
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.mcp_server.backend import element_of, run_tool
from langchain_uimcp.automation.apps.model import App, Element, Outcome
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.mcp_client.calls import CallHooks, call_hooks
from langchain_uimcp.schema.walk import Json

_LINKS_KEPT = 4096


class LiveServerApp(InstalledApp):
    """An app whose elements are whatever tools the catalog has from one server now."""

    def __init__(self, catalog: Catalog, root: Path, server: str) -> None:
        super().__init__(App(server, "mcp_server", str(root), (), {"server": server}))
        self._catalog = catalog
        self.backend: _Backend = _Backend(catalog, server)

    @property
    def elements(self) -> tuple[Element, ...]:
        snapshot, server = self._catalog.internal.snapshot(), self.app.name
        specs = (entry.spec for entry in snapshot.entries if entry.spec.server == server)
        return snapshot.memoize(("elements", server), lambda: tuple(map(element_of, specs)))


class _Backend:
    def __init__(self, catalog: Catalog, server: str) -> None:
        self._catalog, self._server = catalog, server
        self._lock = Lock()
        self._links: LRUCache[str, bool] = LRUCache(_LINKS_KEPT)

    def has_linked(self, uri: str) -> bool:
        """Return whether a recent result pointed to this resource, which the server need not list."""
        with self._lock:
            return uri in self._links

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        hooks = call_hooks.get() or CallHooks()

        def on_result(result: Json) -> None:
            self._note_links(result.get("content"))
            if hooks.on_result:
                hooks.on_result(result)

        earlier = call_hooks.set(replace(hooks, on_result=on_result))
        try:
            return run_tool(self._catalog, self._server, element, arguments)
        finally:
            call_hooks.reset(earlier)

    def close(self) -> None:
        """The catalog stops the server."""

    def _note_links(self, blocks: object) -> None:
        if not isinstance(blocks, list):
            return
        for block in blocks:
            match block:
                case {"type": "resource_link", "uri": str(uri)} | {"resource": {"uri": str(uri)}}:
                    with self._lock:
                        self._links[uri] = True
