"""The apps that are installed in this process, and their tools in the catalog."""

import difflib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace

from langchain_core.messages import ToolMessage

from langchain_uimcp._fork import Lock
from langchain_uimcp.access.grants import Action, Grant
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.model import App, Element
from langchain_uimcp.automation.steps.step_tool import Invocation
from langchain_uimcp.catalog.app_names import OWN_SERVER
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.files import ServerListing
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.schema.prose import Boilerplate


def no_such_app(name: str, known: Iterable[str]) -> ConfigError:
    near = difflib.get_close_matches(name[:80], known, 8, 0)
    hint = f"There are: {', '.join(near)}." if near else "Add one with `uimcp apps add PATH` or register_app."
    return ConfigError(f"There is no app named {name[:80]!r}. {hint}")


class AppTable:
    """The installed apps by name. It keeps the catalog's tools in step with their elements.

    Args:
        answer: Runs an app's element that a model called as a tool.
        runner: The tool that runs opcodes, which is offered while there are any.
    """

    def __init__(
        self, catalog: Catalog, answer: Callable[[str, str, Invocation], ToolMessage], runner: ToolSpec
    ) -> None:
        self._catalog, self._answer, self._runner = catalog, answer, runner
        self._lock = Lock()
        self._apps: dict[str, InstalledApp] = {}

    @property
    def apps(self) -> dict[str, App]:
        return {each.app.name: each.app for each in self._all()}

    def find(self, name: str) -> InstalledApp | None:
        return self._apps.get(name.casefold())

    def get(self, name: str) -> InstalledApp:
        if installed := self.find(name):
            return installed
        raise no_such_app(name, self.apps)

    def check(self, grant: Grant) -> None:
        """Raise if a grant names no app. An unknown element only warns, since the running app may have it."""
        apps = [each for each in self._all() if grant.is_for(each.app.name)] or [self.get(grant.app)]
        actions = (Action(each.app.name, e.id, e.verb, {}, "") for each in apps for e in each.elements)
        if not any(map(grant.covers, actions)):
            message = (
                f"The grant {grant} covers no known element. It takes ids, as `uimcp scan` lists them, not labels."
            )
            warnings.warn(message, UIMCPWarning, stacklevel=3)

    def entry_of(self, installed: InstalledApp, element: Element) -> CatalogTool:
        """Return a tool for a control that only one session's screen has, and the catalog does not."""
        spec = installed.spec(element, self._answer)
        name = spec.as_text.name if spec.as_text else spec.name
        return CatalogTool(spec, name, name, Boilerplate())

    def prepared(self, app: App) -> InstalledApp:
        """Connect an app's back end, if its name is free in the catalog. `install` then offers its tools."""
        ours = {OWN_SERVER, *self._apps} if self._apps else set()
        taken = {server.casefold() for server in self._catalog.internal.server_names()} - ours
        if OWN_SERVER in taken:
            raise ConfigError("This catalog already has the apps of another Registry. Use that one.")
        if app.name.casefold() in taken:
            raise ConfigError(f"The catalog already has a server named {app.name!r}. Give the app another name.")
        return InstalledApp(app)

    def install(self, installed: InstalledApp) -> None:
        name, specs = installed.app.name, [installed.spec(each, self._answer) for each in installed.elements]
        with self._lock:
            old, self._apps[name.casefold()] = self._apps.get(name.casefold()), installed
            if old and old.app.name != name:
                self._publish(old.app.name, [])
            self._publish(name, specs)
        if old and old is not installed:
            old.backend.close()

    def adopt(self, installed: InstalledApp) -> None:
        """Add an app whose tools the catalog has from a live server of its own."""
        with self._lock:
            self._apps[installed.app.name.casefold()] = installed

    def uninstall(self, installed: InstalledApp) -> None:
        with self._lock:
            self._apps.pop(installed.app.name.casefold(), None)
            self._publish(installed.app.name, [])
        installed.backend.close()

    def sync_tools(self, installed: InstalledApp) -> None:
        """Update the catalog if an MCP server now lists other tools than when it was registered."""
        if installed.app.framework != "mcp_server":
            return
        with self._lock:
            listed = getattr(installed.backend, "listing", None)
            if listed is not None and listed != (installed.app.elements, installed.instructions):
                installed.app, installed.instructions = replace(installed.app, elements=listed[0]), listed[1]
                self.install(installed)

    def sync_all_tools(self) -> None:
        for installed in self._all():
            self.sync_tools(installed)

    def close(self) -> None:
        for installed in self._all():
            self.uninstall(installed)

    def _all(self) -> list[InstalledApp]:
        with self._lock:
            return list(self._apps.values())

    def _publish(self, name: str, specs: list[ToolSpec]) -> None:
        self._catalog.internal.set_server(name, ServerListing(specs))
        has_opcodes = any(element.kind != "tool" for each in self._apps.values() for element in each.elements)
        own_tools = [self._runner] if has_opcodes else []
        self._catalog.internal.set_server(OWN_SERVER, ServerListing(own_tools))
