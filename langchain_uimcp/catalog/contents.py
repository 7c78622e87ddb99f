"""What a catalog holds at present, and the snapshot of it that model calls work from."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import running_loop
from langchain_uimcp._fork import Lock
from langchain_uimcp.catalog.files import ServerListing, parse_tool
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.known_tools import KnownTools
from langchain_uimcp.catalog.memo import Memo
from langchain_uimcp.catalog.names import assign_names, own_names, possible_names, prefixed_names, shared_names
from langchain_uimcp.catalog.patterns import Patterns, refuse_prefix_globs
from langchain_uimcp.catalog.per_user import with_user_tool
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import MAX_TOOLS, ToolSpec, UnsureName, check_size
from langchain_uimcp.errors import ConfigError, ServerError
from langchain_uimcp.mcp_client.auth import Auth, is_per_user, with_auth
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.failures import Outage
from langchain_uimcp.mcp_client.pool import IDLE_SECONDS, MAX_CONNECTIONS, UserListing
from langchain_uimcp.mcp_client.questions import Elicitation
from langchain_uimcp.mcp_client.servers import LiveServers
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.embedder import Embedder
from langchain_uimcp.store.locator import Scope

_USER_SNAPSHOTS_KEPT = 128


class CatalogContents:
    """The mutable state behind a `Catalog`. Any thread may change it, and each change discards the snapshot."""

    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = embedder
        self.servers: LiveServers | None = None
        self.descriptions: dict[str, str] = {}  # by server
        self.on_change: Callable[[], None] = lambda: None
        """Hears that a server lists other tools than before."""
        self._lock = Lock()
        self._specs: dict[str, ToolSpec] = {}  # by id
        self._names: dict[str, str] = {}  # by id; kept after a tool goes, so that no other takes its name
        self._unsure: dict[str, tuple[UnsureName, ...]] = {}  # by id, for the tools that were named in an outage
        self._prefixed: list[str] = []  # the servers whose tools always have their server's name
        self._listed: dict[str, dict[str, ToolSpec]] = {}  # each server's latest listing, by id
        self._awaited: dict[str, list[str]] = {}  # the servers that have not listed yet, with their tools of last time
        self._removed: set[str] = set()  # ids that stay out even if their server lists them again
        self._per_user: list[str] = []  # the servers whose tools are only in their users' snapshots
        self._late_removals: list[Patterns] = []  # for the awaited and the per-user servers
        self._snapshot: Snapshot | None = None

    def add(self, specs: list[ToolSpec]) -> None:
        with self._lock:
            self._snapshot = None
            self._specs.update((spec.id, spec) for spec in specs)
            self._removed.difference_update(spec.id for spec in specs)

    def remove(self, patterns: Patterns) -> list[str]:
        """Remove the tools that match, and return their ids. Those of a server that is down go when it lists them."""
        self.snapshot()  # so that the wait for servers is not under the lock
        with self._lock:
            refuse_prefix_globs("remove", patterns, self._shared_snapshot().entries)
            ids = [entry.id for entry in self._shared_snapshot().entries if patterns.may_match(entry.names)]
            if self._awaited or self._per_user:
                self._late_removals.append(patterns)
            elif not ids:
                raise ConfigError(
                    f"No tool matches {', '.join(patterns.texts)}. Catalog.names lists the ids and names."
                )
            if ids or self._per_user:
                self._snapshot = None
                self._removed.update(ids)
            return ids

    def connect(
        self,
        read_configs: Callable[[], list[ServerConfig]],
        *,
        fail_fast: bool,
        connect_timeout: float,
        call_timeout: float,
        tool_name_prefix: bool = False,
        elicitation: Elicitation = "interrupt",
        auth: Mapping[str, Auth] | None = None,
        max_connections: int = MAX_CONNECTIONS,
        idle_timeout: float = IDLE_SECONDS,
    ) -> None:
        """Take tools from live servers, which start on first use. On an event loop, their configs are read then."""

        def load() -> list[ServerConfig]:
            configs = with_auth(read_configs(), auth or {})
            per_user = [config.name for config in configs if is_per_user(config)]
            names = [config.name for config in configs]
            known = KnownTools(names).read()
            with self._lock:
                self._per_user = per_user
                self._listed = {name: {} for name in names if name not in per_user}
                self._awaited = {name: known.get(name, []) for name in self._listed}
                self._prefixed = []
                if tool_name_prefix:
                    self._prefixed = names
                elif len(per_user) > 1:  # no name may depend on which of them a user has
                    self._prefixed = per_user
            return configs

        def on_listing(server: str, definitions: list[Json], instructions: str) -> None:
            specs = [self._live_spec(spec, servers) for spec in _parsed(server, definitions, instructions)]
            if self.set_server(server, ServerListing(specs, instructions)):
                KnownTools(servers).update(self._listed_names())

        self.servers = servers = LiveServers(
            load,
            on_listing,
            max_tools=MAX_TOOLS,
            fail_fast=fail_fast,
            connect_timeout=connect_timeout,
            call_timeout=call_timeout,
            elicitation=elicitation,
            max_connections=max_connections,
            idle_timeout=idle_timeout,
        )
        if running_loop() is None:
            servers.load()

    def server_names(self) -> set[str]:
        """Return the servers' names, without waiting for live ones to start."""
        live = set(self.servers or ())
        with self._lock:
            return live | {spec.server for spec in self._specs.values()}

    @property
    def has_per_user_servers(self) -> bool:
        return bool(self._per_user)

    def is_ready(self) -> bool:
        """Whether `snapshot` would return without waiting. Asking starts the live servers."""
        return self.servers is None or self.servers.start().done() or self.servers.has_started

    def wait_for_servers(self) -> None:
        if self.servers:
            self.servers.start().result()

    @property
    def capabilities(self) -> dict[str, Json]:
        """What each live server that has been up declared, by its name. This waits for none of them."""
        return self.servers.capabilities if self.servers else {}

    async def request(self, server: str, method: str, params: Json) -> Json:
        """Pass on a request such as `resources/read` over a live server's connection, and return its result.

        Raises:
            RequestRefused: The server answered with an error.
            ServerError: It is down, or did not answer.
        """
        if self.servers is None:
            raise ServerError(f"The catalog has no shared MCP server named {server!r}.")
        return await asyncio.wrap_future(self.servers.request(server, method, params))

    def snapshot(self, config: RunnableConfig | None = None, scope: Scope = None) -> Snapshot:
        """Return the tools as they are now. It is the same object until they change.

        With a run's `config`, it also has what the per-user servers list for that run's user, whom `scope` may name.
        """
        if self.servers:
            self.servers.renew_expired_lists()
        shared, servers = self._shared_snapshot(), self.servers
        if config is None or servers is None or not (listings := servers.listings_for(config, scope)):
            return shared
        by_listings = shared.memoize("users' snapshots", lambda: Memo(_USER_SNAPSHOTS_KEPT))
        key = (id(scope) if callable(scope) else scope, *(listing.digest for listing in listings))
        return by_listings.get(key, lambda: self._with_user_tools(shared, listings, servers, scope))

    def outages(self, config: RunnableConfig, scope: Scope, is_wanted: Callable[[str], bool]) -> list[Outage]:
        """Return the wanted servers that a run's user cannot use now, less those removed whole. This may block."""
        if not self.servers:
            return []
        found = self.servers.outages(config, scope, is_wanted)
        return [each for each in found if not any(p.match_any([f"{each.server}/"]) for p in self._late_removals)]

    def _with_user_tools(
        self, shared: Snapshot, listings: list[UserListing], servers: LiveServers, scope: Scope
    ) -> Snapshot:
        """Add one user's tools to a copy of the snapshot. Nothing is noted of them, not even their names."""
        with self._lock:
            given, removals = self._names, list(self._late_removals)
        listed = [spec for each in listings for spec in _parsed(each.server, each.definitions, each.instructions)]
        listed = [spec for spec in listed if spec.id not in shared.row]
        names = assign_names(listed, prefixed_names(listed, given, self._prefixed))
        kept = [spec for spec in listed if not _is_removed(spec, removals)]
        specs = [*(entry.spec for entry in shared.entries), *(with_user_tool(spec, servers, scope) for spec in kept)]
        return Snapshot(specs, names, self.embedder, base=shared)

    def _shared_snapshot(self) -> Snapshot:
        if self.servers:
            starting = self.servers.start()
            if not self.servers.has_started:  # a forked child goes on with its parent's listings
                starting.result()
        with self._lock:
            if self._snapshot is None:
                order = {server: number for number, server in enumerate(self._listed)}
                specs = [spec for spec in self._specs.values() if spec.id not in self._removed]
                check_size(len(specs))
                # By the config's order, not by which server answered first.
                specs.sort(key=lambda spec: order.get(spec.server, len(order)))
                self._snapshot = Snapshot(self._named(specs), self._names, self.embedder)
            return self._snapshot

    def set_server(self, server: str, listing: ServerListing) -> bool:
        """Replace what `server` listed before, and return whether that changed anything."""
        listed = {spec.id: spec for spec in listing.specs}
        with self._lock:
            self.descriptions[server] = listing.description
            if server not in self._awaited and listed == self._listed.get(server):
                return False
            self._snapshot = None
            if server in self._awaited:
                self._removed.update(spec.id for spec in listing.specs if _is_removed(spec, self._late_removals))
            for tool_id in self._listed.get(server, ()):
                self._specs.pop(tool_id, None)
            self._specs.update(listed)
            self._listed[server] = listed
            self._awaited.pop(server, None)
        self.on_change()
        return True

    def _listed_names(self) -> dict[str, list[str]]:
        with self._lock:
            up = [server for server in self._listed if server not in self._awaited]
            return {server: sorted(spec.name for spec in self._listed[server].values()) for server in up}

    def _live_spec(self, spec: ToolSpec, servers: LiveServers) -> ToolSpec:
        """Return a runnable spec, which is the same object for as long as its server lists it unchanged."""
        earlier = self._listed[spec.server].get(spec.id)
        if earlier and (earlier.to_mcp(), earlier.instructions) == (spec.to_mcp(), spec.instructions):
            return earlier
        return _with_live_tool(spec, servers)

    def _named(self, specs: list[ToolSpec]) -> list[ToolSpec]:
        """Name the new tools as if the awaited servers had listed what they did last time."""
        expected = [ToolSpec(server, name, "", {}) for server, names in self._awaited.items() for name in names]
        everything = {spec.id: spec for spec in [*expected, *specs]}.values()
        names = assign_names(everything, prefixed_names(everything, self._names, self._prefixed))
        shared: set[str] = set()
        if self._awaited:
            taken = {name.lower() for name in names.values()}
            for spec in everything:
                if spec.id not in self._names and spec.server not in self._prefixed:
                    aliases = [name for name in possible_names(spec) if name not in own_names(spec.own_name)]
                    self._unsure[spec.id] = tuple(UnsureName(name) for name in aliases if name.lower() not in taken)
            shared = shared_names(everything)
        self._names = names
        named = []
        for spec in specs:
            if spec.own_name.lower() in shared:
                spec = replace(spec, has_namesake=True)
            if more := self._unsure.get(spec.id):
                spec = replace(spec, unsure_names=(*spec.unsure_names, *more))
            named.append(spec)
        return named


def _is_removed(spec: ToolSpec, removals: Sequence[Patterns]) -> bool:
    return any(patterns.may_match([spec.id, *possible_names(spec)]) for patterns in removals)


def _parsed(server: str, definitions: list[Json], instructions: str) -> list[ToolSpec]:
    named = [definition for definition in definitions if definition["name"].strip()]
    return [parse_tool(server, each, f"Server {server!r}", instructions) for each in named]


def _with_live_tool(spec: ToolSpec, servers: LiveServers) -> ToolSpec:
    tool = tool_for(
        spec,
        lambda arguments: servers.call(spec.server, spec.name, arguments).run(),
        acall=lambda arguments: servers.call(spec.server, spec.name, arguments).arun(),
        response_format="content_and_artifact",
    )
    return replace(spec, tool=tool)
