"""The apps that a user has registered, and the one way to run their actions."""

import contextlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from langchain_uimcp._background import off_loop
from langchain_uimcp._files import StrPath
from langchain_uimcp.access.grants import Grant
from langchain_uimcp.automation.apps.adapters import adapter, is_url, scan_app, source_or_url
from langchain_uimcp.automation.apps.app_runtime import AppRuntime
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.model import App, Outcome
from langchain_uimcp.automation.apps.opcodes import Opcode, parse_opcodes
from langchain_uimcp.automation.apps.run_opcodes import run_sequence
from langchain_uimcp.automation.apps.run_report import images
from langchain_uimcp.automation.steps.approval import Approve, Rules
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.schema.walk import Json


class Registry:
    """Apps whose actions are in `catalog`, beside its other tools. Close it, or use `with`, to stop what it started.

    Args:
        tools: A `Catalog` to add the actions to, or tools to make one of.
        store: Where apps, grants, macros and runs are kept: a LangGraph store, a SQLite file or a Postgres URL.
            Those already there are restored. Without it, they last as long as this object.
        scope: The one person whose apps these are. A run that names no caller then acts as them.
        grants: What may run, for as long as this object lives: `"app"`, `"app#element"` or `"app:verb"`.
        approve: Who is asked about an action that is not granted: a function that takes the action and returns
            a bool or a decision, or `"interrupt"` for a LangGraph interrupt. Without it, the action is refused.
        interrupt_on: Steps that need a person's approval even so: a `HumanInTheLoopMiddleware`, or its rules.
        archived: Names, ids or globs of tools that never run here. An agent's own `archived` holds as well.
    """

    def __init__(
        self,
        tools: Catalog | Iterable[Any] = (),
        *,
        store: BaseStore | StrPath | None = None,
        scope: str | None = None,
        grants: str | Iterable[str] = (),
        approve: Approve = None,
        interrupt_on: Rules = None,
        archived: str | Iterable[str] = (),
    ) -> None:
        self.catalog = tools if isinstance(tools, Catalog) else Catalog(tools)
        self.internal = AppRuntime(self.catalog, store, scope, grants, approve, interrupt_on, archived)

    @property
    def apps(self) -> dict[str, App]:
        """The registered apps, by name."""
        return self.internal.app_table.apps

    @property
    def grants(self) -> list[str]:
        """The patterns of what may run, whether stored or given to this registry."""
        return list(dict.fromkeys(map(str, self.internal.grants())))

    def register_app(
        self,
        root: StrPath | None,
        name: str | None = None,
        *,
        framework: str | None = None,
        discover: bool = False,
        **settings: Any,
    ) -> App:
        """Scan an app and store it. It is granted nothing.

        Scanning the same app again keeps its settings and grants. Another app under that name gets neither.

        Args:
            root: The app's source, an MCP config, or the URL of a web app. `None` stands for `url=`.
            name: What its opcodes start with. The default is the folder's name, or the URL's host.
            framework: An adapter's name. The default is what `detect_framework` says.
            discover: Also open the running app, and add the controls that its source does not show.
            settings: How to reach it, such as `url=` or `command=`.
        """
        root = source_or_url(root, settings.get("url"))
        app = scan_app(root, name, framework)
        if is_url(root) and settings.setdefault("url", app.settings["url"]) not in (root, app.settings["url"]):
            raise ConfigError("The app was given two URLs. Give one, and list any others in the setting 'origins'.")
        app = with_settings(app, self.internal.stored_settings(app) | settings)
        if discover:
            app = discovered(app)
        app = self.internal.add(app)
        if app.unreadable:
            first, reason = next(iter(app.unreadable.items()))
            message = f"{len(app.unreadable)} of {app.name}'s files were left out, such as {first}: {reason}."
            warnings.warn(f"{message} App.unreadable lists them.", UIMCPWarning, stacklevel=2)
        return app

    def remove_app(self, name: str) -> None:
        """Remove an app from the catalog and the store, with its grants."""
        self.internal.remove(name)

    def grant(self, *patterns: str) -> None:
        """Allow `"app"`, `"app#element"` or `"app:verb"`, and store the grant."""
        grants = [Grant.parse(text) for text in patterns]
        for grant in grants:
            self.internal.app_table.check(grant)
        for grant in grants:
            self.internal.stored.grant(grant)

    def revoke(self, *patterns: str) -> list[str]:
        """Take back these grants or, for an app's name, all of that app's. Return those that were removed."""
        wanted = [Grant.parse(text) for text in patterns]
        gone = [g for g in self.internal.grants() if g in wanted or Grant(g.app) in wanted]
        if not gone:
            raise ConfigError(
                f"There is no grant {', '.join(patterns)}. There are: {', '.join(self.grants) or 'none'}."
            )
        self.internal.revoke(gone)
        return list(dict.fromkeys(map(str, gone)))

    def invoke(
        self, app: str, action: str, params: Mapping[str, Any] | None = None, *, config: RunnableConfig | None = None
    ) -> Outcome:
        """Run one action, named by its id, its label or a unique part of either. Raises `ActionError`.

        Args:
            config: Its `thread_id` and `user_id` choose the page.
        """
        opcode = Opcode(app, action, (), dict(params or {}))
        executor = self.internal.executor(str(opcode), config)
        done = executor.run.step(partial(executor.action, opcode))
        return Outcome(done.text, done.detail("structured_content"), done.detail("screen") or "", media=images([done]))

    async def ainvoke(
        self, app: str, action: str, params: Mapping[str, Any] | None = None, *, config: RunnableConfig | None = None
    ) -> Outcome:
        """Like `invoke`, without blocking the event loop."""
        return await off_loop(self.invoke, app, action, params, config=config)

    def run(self, opcodes: str, *, config: RunnableConfig | None = None) -> str:
        """Run opcodes in order, and return the summary that a model would get. Raises `ActionError`."""
        return run_sequence(self.internal.executor(opcodes, config), parse_opcodes(opcodes))

    async def arun(self, opcodes: str, *, config: RunnableConfig | None = None) -> str:
        """Like `run`, without blocking the event loop."""
        return await off_loop(self.run, opcodes, config=config)

    def close(self) -> None:
        """Stop what the registry has started, such as browsers, and close a store that it opened."""
        self.internal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await off_loop(self.close)


def with_settings(app: App, settings: Json) -> App:
    """Return the app with these settings added. Paths become text, and `None` removes a setting."""
    try:
        plain = json.loads(json.dumps(app.settings | settings, default=os.fspath))
    except (TypeError, ValueError):
        raise ConfigError("An app's settings are stored, so each must be JSON or a path.") from None
    for name in getattr(adapter(app.framework), "FOLDER_SETTINGS", ()):
        plain[name] = _absolute(plain.get(name))
    return replace(app, settings={name: value for name, value in plain.items() if value is not None})


def _absolute(folders: Any) -> Any:
    """Return a setting's folders as absolute paths, which stay the same ones in a process that starts elsewhere."""
    if isinstance(folders, list):
        return list(map(_absolute, folders))
    if folders and isinstance(folders, str):
        return str(Path(os.path.expanduser(folders)).absolute())  # noqa: PTH111
    return folders


def discovered(app: App) -> App:
    """Open the running app, and return it with the controls that its source does not show."""
    with contextlib.closing(InstalledApp(app).backend) as backend:
        if not hasattr(backend, "discover"):
            raise ConfigError(f"{app.framework} has no controls to discover. Leave that option out.")
        return replace(app, elements=(*app.elements, *backend.discover()))
