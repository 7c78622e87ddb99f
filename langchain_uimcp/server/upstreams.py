"""The servers of the config that is served. The catalog runs them, and requests wait here for those not yet up."""

import contextlib
import json
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from cachetools import LRUCache

from langchain_uimcp._files import StrPath
from langchain_uimcp.catalog.app_names import app_name
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.mcp_client.calls import CallHooks, call_hooks
from langchain_uimcp.mcp_client.config import ServerConfig, read_mcp_config
from langchain_uimcp.schema.walk import Json

CONNECT_SECONDS, CALL_SECONDS = 60, 120
_LINKS_KEPT = 4096
_SERVED = "UIMCP_SERVED_CONFIGS"  # tells a process which configs the servers above it have started
_POLL_SECONDS = 0.05
_RETRY_WAIT = 4  # seconds; a server that failed before and takes longer than this probably hangs


class Upstreams:
    """Starts a config's servers in a catalog.

    Args:
        connect_timeout: Like `call_timeout`, it also holds for the MCP servers that are registered as apps.
        own_addresses: Each `host:port` at which this server is reached.
    """

    def __init__(
        self,
        catalog: Catalog,
        config: StrPath | None = None,
        *,
        connect_timeout: float = CONNECT_SECONDS,
        call_timeout: float = CALL_SECONDS,
        own_addresses: Collection[str] = (),
    ) -> None:
        self.catalog, self._contents = catalog, catalog.internal
        self.connect_timeout, self.call_timeout = connect_timeout, call_timeout
        self.on_change: Callable[[], None] = lambda: None
        """Is called, on any thread, when a server has come up or lists other tools. It must not block."""
        self.config: Path | None = None
        self._configs: list[ServerConfig] = []
        if config:
            self.config = Path(config).expanduser().resolve()
            self._configs = _configs_in(self.config, own_addresses)
        self.names = [each.name for each in self._configs]
        self._began = time.monotonic()
        self._retries: dict[str, tuple[Future[Json], float]] = {}
        self._closed = False
        self._links_lock = threading.Lock()
        self._links: dict[str, LRUCache[str, bool]] = {name: LRUCache(_LINKS_KEPT) for name in self.names}

    def start(self) -> None:
        """Connect to the servers in the background."""
        if self.config is None:
            return
        self._contents.connect(
            lambda: self._configs, fail_fast=False, connect_timeout=self.connect_timeout, call_timeout=self.call_timeout
        )
        assert self._contents.servers is not None
        self._contents.servers.has_started = True  # so that a snapshot does not wait for the slowest server
        self._contents.on_change = lambda: self.on_change()
        self._began = time.monotonic()
        self._contents.servers.start()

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

    @contextlib.contextmanager
    def noting_links(self, server: str) -> Iterator[None]:
        """Remember the resources that the results of calls to `server` point to, which it need not list."""
        hooks = call_hooks.get() or CallHooks()

        def on_result(result: Json) -> None:
            with self._links_lock:
                self._links[server].update(dict.fromkeys(_linked_uris(result), True))
            if hooks.on_result:
                hooks.on_result(result)

        earlier = call_hooks.set(replace(hooks, on_result=on_result))
        try:
            yield
        finally:
            call_hooks.reset(earlier)

    def has_linked(self, server: str, uri: str) -> bool:
        """Whether a recent result of the server pointed to this resource."""
        with self._links_lock:
            return uri in self._links[server]

    def _down(self) -> dict[str, str]:
        if self._contents.servers is None:
            return {}
        return self._contents.servers.failures

    def _starting(self) -> list[str]:
        tried = {*self._down(), *self._contents.capabilities}
        return [name for name in self.names if name not in tried]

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


def _linked_uris(result: Json) -> Iterator[str]:
    blocks = result.get("content")
    if not isinstance(blocks, list):
        return
    for block in blocks:
        match block:
            case {"type": "resource_link", "uri": str(uri)} | {"resource": {"uri": str(uri)}}:
                yield uri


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
