"""The servers of the config that is served. The catalog runs them, and here they get grants and opcodes."""

import json
import math
import os
import time
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from langchain_uimcp._files import StrPath
from langchain_uimcp.automation.apps.adapters import app_name, existing
from langchain_uimcp.automation.apps.app_runtime import AppRuntime
from langchain_uimcp.automation.apps.mcp_server.backend import ServerBackend, Timeouts
from langchain_uimcp.automation.apps.mcp_server.live_server import LiveServerApp
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.mcp_client.config import ServerConfig, read_mcp_config
from langchain_uimcp.schema.walk import Json

_SERVED = "UIMCP_SERVED_CONFIGS"  # tells a process which configs the servers above it have started
_POLL_SECONDS = 0.05
_RETRY_WAIT = 4  # seconds; a server that failed before and takes longer than this probably hangs


class Upstreams:
    """Starts a config's servers in the registry's catalog, and lets requests wait a little for those not yet up.

    Args:
        timeouts: They also hold for the MCP servers that are registered as apps.
        own_addresses: Each `host:port` at which this server is reached.
    """

    def __init__(
        self,
        apps: AppRuntime,
        config: StrPath | None = None,
        timeouts: Timeouts | None = None,
        own_addresses: Collection[str] = (),
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None
        """Hears, on any thread, that a server has come up or lists other tools. It must not block."""
        self.apps: dict[str, LiveServerApp] = {}
        self._contents, self._began = apps.catalog.internal, time.monotonic()
        self._retries: dict[str, tuple[Future[Json], float]] = {}
        self._closed = False
        timeouts = timeouts or Timeouts()
        for installed in map(apps.app_table.get, apps.app_table.apps):
            if isinstance(installed.backend, ServerBackend):
                installed.backend.timeouts = timeouts
                installed.backend.on_change = lambda: self.on_change()
        if config:
            root = existing(config)
            self._connect(apps, root, _configs_in(root, own_addresses), timeouts)

    @property
    def missing(self) -> dict[str, str]:
        """A sentence for each server that is not up, by its name."""
        starting = {name: f"MCP server {name!r} is still starting." for name in self._starting()}
        return starting | {name: f"MCP server {name!r} is unavailable: {why}." for name, why in self._down().items()}

    @property
    def capabilities(self) -> dict[str, Json]:
        """What each server that is up has declared."""
        down = self._down()
        return {name: declared for name, declared in self._contents.capabilities.items() if name not in down}

    def wait_for_start(self, seconds: float = math.inf) -> bool:
        """Wait for the first attempts, until so long after they began, and return whether they are over."""
        return self._wait(lambda: not self._starting(), self._began + seconds)

    def wait_until(self, is_there: Callable[[], bool], seconds: float) -> None:
        """Have the servers that are down tried again now, and wait until `is_there` or until none is coming."""
        if not self.missing or is_there():
            return
        deadline = time.monotonic() + seconds
        retries = [self._retry(name) for name in self._down()]

        def still_missing() -> set[object]:
            retrying = [retry for retry, limit in retries if not retry.done() and time.monotonic() < limit]
            return {*self._starting(), *retrying}

        awaited = still_missing()
        while awaited and not is_there() and self._wait(lambda: awaited != still_missing(), deadline):
            awaited.intersection_update(still_missing())

    def close(self) -> None:
        """End every wait. Closing the catalog stops the servers."""
        self._closed = True

    def _connect(self, apps: AppRuntime, root: Path, configs: list[ServerConfig], timeouts: Timeouts) -> None:
        table = apps.app_table
        for config in configs:
            if registered := table.find(config.name):
                if registered.app.root != str(root):  # the server would get that app's grants
                    raise ConfigError(f"{root} has a server named like the app {config.name!r}. Rename one of them.")
                table.uninstall(registered)
        self._contents.connect(
            lambda: configs, fail_fast=False, connect_timeout=timeouts.connect, call_timeout=timeouts.call
        )
        for name in table.apps:  # connecting has reset the catalog's record of what each server lists
            table.install(table.get(name))
        assert self._contents.servers is not None
        self._contents.servers.has_started = True  # so that a snapshot does not wait for the slowest server
        self._contents.on_change = lambda: self.on_change()
        for config in configs:
            self.apps[config.name] = LiveServerApp(apps.catalog, root, config.name)
            table.adopt(self.apps[config.name])
        self._began = time.monotonic()
        self._contents.servers.start()

    def _down(self) -> dict[str, str]:
        return self._contents.servers.failures if self._contents.servers else {}

    def _starting(self) -> list[str]:
        tried = {*self._down(), *self._contents.capabilities}
        return [name for name in self.apps if name not in tried]

    def _retry(self, name: str) -> tuple[Future[Json], float]:
        """Return a request that makes the catalog reconnect at once, and until when it is worth waiting for."""
        assert self._contents.servers is not None
        if name not in self._retries or self._retries[name][0].done():
            self._retries[name] = self._contents.servers.request(name, "ping", {}), time.monotonic() + _RETRY_WAIT
        return self._retries[name]

    def _wait(self, is_over: Callable[[], bool], deadline: float) -> bool:
        while not self._closed:
            if is_over():
                return True
            if time.monotonic() >= deadline:
                break
            time.sleep(_POLL_SECONDS)
        return False


def _configs_in(root: Path, own_addresses: Collection[str]) -> list[ServerConfig]:
    """Return a config's servers under their names as apps, without this server itself."""
    served = json.loads(os.environ.get(_SERVED, "[]"))
    if str(root) in served:
        raise ConfigError(f"{root} is already served by the `uimcp serve` that started this one. Remove that entry.")
    configs: dict[str, ServerConfig] = {}
    for config in read_mcp_config(root, {}):
        if _is_this_server(config, root, own_addresses):
            continue
        name, connection = app_name(config.name), config.connection
        if name.casefold() in configs:
            warnings.warn(f"{root} has two servers named like {name!r}. The last is used.", UIMCPWarning, stacklevel=1)
        if "command" in connection:  # a script may hide that it starts this server
            marked = (connection["env"] or {}) | {_SERVED: json.dumps([*served, str(root)])}
            connection = connection | {"env": marked}
        configs[name.casefold()] = replace(config, name=name, connection=connection)
    return list(configs.values())


def _is_this_server(config: ServerConfig, root: Path, own_addresses: Collection[str]) -> bool:
    connection = config.connection
    if "command" not in connection:
        return urlsplit(connection.get("url", "")).netloc.lower() in own_addresses
    words = [connection["command"], *connection["args"]]
    if "serve" not in words:
        return False
    program, arguments = words[: words.index("serve")], words[words.index("serve") :]
    paths = [os.path.realpath(Path(connection["cwd"] or "", os.path.expanduser(each))) for each in arguments]  # noqa: PTH111
    return any("uimcp" in Path(word).name for word in program) and str(root) in paths
