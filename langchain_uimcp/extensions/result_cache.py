"""Answers a repeated read from the store (paper §6.1).

An entry is valid while its server's epoch is the one it was made in. Any other call to that server starts a new
epoch, for every user, both before it runs and after: a read that overlaps a write is then never kept.
An epoch that the store would not take stays due, and is offered again until it does.
"""

import contextlib
import dataclasses
import datetime
import hashlib
import inspect
import json
import os
import re
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, run_in_executor
from langchain_core.tools import ToolException
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, SecretBytes, SecretStr

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.graph import runtime
from langchain_uimcp._compat.tool import takes_run_inputs
from langchain_uimcp._fork import Lock
from langchain_uimcp.calls.extension import AdmittedCall, Extension
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.per_user import user_call
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError, UIMCPError
from langchain_uimcp.ranking.state import NOT_RUN
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.best_effort import BestEffortStore
from langchain_uimcp.store.caller import Caller, caller_of
from langchain_uimcp.store.locator import StoreLocator
from langchain_uimcp.store.records import Records
from langchain_uimcp.store.scopes import EVERYONE, id_text

_RESULT, _EPOCH = "cached_result", "cache_epoch"
_MAX_RESULT_CHARS = 1_000_000
_RETRY_SECONDS = 0.1
_IDS = ("tenant_id", "user_id")
# What LangGraph and its server put in `configurable` to say where a run stands. The signed-in user is in `Caller`.
_BOOKKEEPING = re.compile(
    r"__.*|checkpoint_(id|ns|map)|thread_id|run_id|x-request-id|langgraph_(request_id|auth_user)", re.DOTALL
)
_VALUE_TYPES = (bytes, UUID, Decimal, PurePath, Enum, datetime.date, datetime.time, datetime.timedelta)


class ToolResultCache:
    """Skips a call that was made before with the same arguments. Pass it as `result_cache=`.

    Entries go to the agent's store or, without one, stay in this object.

    Args:
        tools: Names, ids or globs of tools that change nothing and may be cached.
        trusted_servers: Names or globs of servers whose `readOnlyHint` is to be believed.
        ttl: Seconds for which an entry holds.
        max_entries: For each user, and for all unnamed callers together. The oldest go first.
    """

    def __init__(
        self,
        tools: str | Iterable[str] = (),
        *,
        trusted_servers: str | Iterable[str] = (),
        ttl: float = 24 * 60 * 60,
        max_entries: int = 1000,
    ) -> None:
        cacheable, trusted = Patterns(tools), Patterns(trusted_servers)
        if not cacheable.texts and not trusted.texts:
            raise ConfigError("Nothing would be cached. Name read-only tools, or give trusted_servers.")
        if not (ttl > 0 and max_entries > 0):
            raise ConfigError("ttl and max_entries must be above 0.")
        self.internal = CachedResults(cacheable, trusted, ttl, max_entries)


@dataclass(frozen=True)
class Lookup:
    """What the cache knew of a call just before it ran."""

    records: Records
    server: str
    key: str | None = None
    """The key of its entry, or `None` for a call that is not cached."""
    epoch: str | None = None
    """The server's epoch, or `None` if the store could not be read."""
    hit: ToolMessage | None = None
    may_write: bool = False


class Epochs:
    """Reads and renews servers' epochs. A process has one, so that all its caches know which renewals are due."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._due: dict[tuple[BaseStore, str], object] = {}
        self._retrying: dict[tuple[BaseStore, str], threading.Thread] = {}

    def current(self, store: BaseStore, server: str) -> str:
        self.renew_if_due(store, server)
        record = Records(store, EVERYONE).get(_EPOCH, _server_key(server))
        if record is None:  # as after a store's own expiry, when no old entry can be trusted
            return self._renew(store, server)
        return str(record.data)

    def mark_due(self, store: BaseStore, server: str) -> None:
        with self._lock:
            self._due[store, server] = object()

    def renew_if_due(self, store: BaseStore, server: str) -> None:
        """Write an epoch that is due. It stays due until it is stored, so that no read can overtake it."""
        if due := self._due.get((store, server)):
            self._renew(store, server)
            with self._lock:
                if self._due.get((store, server)) is due:
                    del self._due[store, server]

    def keep_trying(self, store: BaseStore, server: str) -> None:
        """Retry a due epoch in the background, since other workers need it even if this one is never called again."""
        with self._lock:
            thread = self._retrying.get((store, server))
            if (store, server) in self._due and not (thread and thread.is_alive()):  # a fork leaves it dead
                thread = threading.Thread(target=self._retry, args=(store, server), name="uimcp-epoch", daemon=True)
                self._retrying[store, server] = thread
                thread.start()

    def _retry(self, store: BaseStore, server: str) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            with contextlib.suppress(UIMCPError):  # the call that made it due has warned
                self.renew_if_due(store, server)
            with self._lock:
                if (store, server) not in self._due:
                    del self._retrying[store, server]
                    return

    def _renew(self, store: BaseStore, server: str) -> str:
        epoch = uuid.uuid4().hex
        Records(store, EVERYONE).put(_EPOCH, epoch, key=_server_key(server))
        return epoch


_epochs = Epochs()


class CachedResults:
    """The entries and epochs of one `ToolResultCache`, which several agents may share."""

    def __init__(self, cacheable: Patterns, trusted: Patterns, ttl: float, max_entries: int) -> None:
        self._cacheable, self._trusted = cacheable, trusted
        self._ttl, self._max_entries = ttl, max_entries
        self._own_store = InMemoryStore()
        self._best_effort = BestEffortStore("the result cache")
        self._pid = os.getpid()

    def before_call(self, call: AdmittedCall, locator: StoreLocator) -> Lookup:
        """Look a call up. Unless it is a hit, `after_call` must follow, even if the tool raises."""
        store, spec = locator.find_store(), call.entry.spec
        caller = caller_of(call.config, locator.scope)
        records = Records(self._or_own(store), caller.scope)
        if not self._is_cacheable(call.entry):
            self._clear(records.store, spec.server)
            return Lookup(records, spec.server, may_write=True)
        if store is None and os.getpid() != self._pid:  # a forked worker would not hear of the others' writes
            return Lookup(records, spec.server)
        key = _cache_key(call, caller)
        if key is None:
            return Lookup(records, spec.server)
        epoch, data = self._best_effort.read(lambda: self._read(records, spec.server, key)) or (None, None)
        # A call without an id wants the tool's raw output, which the cache does not have.
        if data is None or call.tool_call["id"] is None:
            return Lookup(records, spec.server, key, epoch)
        hit = ToolMessage(
            data["content"],
            artifact=data["artifact"],
            name=call.tool_call["name"],
            tool_call_id=call.tool_call["id"],
            response_metadata={NOT_RUN: True},
        )
        return Lookup(records, spec.server, key, epoch, hit)

    def after_call(self, lookup: Lookup, result: object) -> None:
        """Keep the result of a read, or clear the server's entries after a write."""
        if lookup.may_write:
            self._clear(lookup.records.store, lookup.server)
        elif lookup.epoch and isinstance(result, ToolMessage) and result.status != "error":
            self._write(lookup, result)

    def after_unseen_call(self, server: str, names: Sequence[str], store: BaseStore | None) -> None:
        """Clear the server's entries, unless the tool is one that the user named as changing nothing."""
        if not self._cacheable.match_any(names):
            self._clear(self._or_own(store), server)

    def _or_own(self, store: BaseStore | None) -> BaseStore:
        return self._own_store if store is None else store

    def _is_cacheable(self, entry: CatalogTool) -> bool:
        hints = entry.spec.extra.get("annotations")
        read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        return self._cacheable.match(entry) or (read_only and self._trusted.match_name(entry.spec.server))

    def _read(self, records: Records, server: str, key: str) -> tuple[str, Json | None]:
        """Return the server's epoch, and the entry under `key` if it is still valid."""
        epoch = _epochs.current(records.store, server)
        record = records.get(_RESULT, key)
        if record is None:
            return epoch, None
        if not isinstance(record.data, dict) or record.data.keys() != {"epoch", "content", "artifact"}:
            raise records.unreadable(_RESULT, key)
        if record.data["epoch"] == epoch and 0 <= time.time() - record.saved_at < self._ttl:
            return epoch, record.data
        records.delete(_RESULT, [key])
        return epoch, None

    def _write(self, lookup: Lookup, result: ToolMessage) -> None:
        data = {"epoch": lookup.epoch, "content": result.content, "artifact": result.artifact}
        try:
            text = json.dumps(data)
        except (TypeError, ValueError):
            return
        if len(text) > _MAX_RESULT_CHARS or json.loads(text) != data:  # it would not come back the same
            return

        def write() -> None:
            lookup.records.put(_RESULT, data, key=lookup.key)
            if lookup.records.has_more_than(_RESULT, self._max_entries):
                kept = self._max_entries - self._max_entries // 10  # so that the next write need not list them all
                lookup.records.delete(_RESULT, [record.key for record in lookup.records.all(_RESULT)[:-kept]])

        self._best_effort.attempt(write)

    def _clear(self, store: BaseStore, server: str) -> None:
        """Start a new epoch, now or as soon as the store is back."""
        _epochs.mark_due(store, server)
        self._best_effort.attempt(lambda: _epochs.renew_if_due(store, server))
        _epochs.keep_trying(store, server)


class ResultCacheExtension(Extension):
    """Puts a `ToolResultCache` around an agent's tool calls."""

    wraps_tool_calls = True

    def __init__(self, cache: ToolResultCache, locator: StoreLocator) -> None:
        self._results, self._locator = cache.internal, locator

    def ran_unwrapped(self, server: str, names: Sequence[str]) -> None:
        self._results.after_unseen_call(server, names, self._locator.find_store())

    def wrap_tool_call(self, call: AdmittedCall, run: Callable[[], Any]) -> Any:
        lookup = self._results.before_call(call, self._locator)
        if lookup.hit is not None:
            return lookup.hit
        output = None
        try:
            output = run()
        finally:
            self._results.after_call(lookup, output)
        return output

    async def awrap_tool_call(self, call: AdmittedCall, run: Callable[[], Awaitable[Any]]) -> Any:
        lookup = await off_loop(self._results.before_call, call, self._locator)
        if lookup.hit is not None:
            return lookup.hit
        output = None
        try:
            output = await run()
        finally:
            await run_in_executor(None, self._results.after_call, lookup, output)
        return output


def _server_key(server: str) -> str:
    return hashlib.sha256(server.encode(errors="replace")).hexdigest()[:32]


def _cache_key(call: AdmittedCall, caller: Caller) -> str | None:
    """Return a key that two calls share only if they would get one result, or `None` if that cannot be known."""
    spec = call.entry.spec
    if spec.tool and takes_run_inputs(spec.tool):
        return None
    whose = [caller.private_scope]
    if per_user := user_call(spec):  # its credentials may be all that tells two callers apart
        try:
            whose.append(per_user.access(call.config).key)
        except ToolException:  # the tool will report this
            return None
    parts: list[object] = [spec.id, spec.digest, call.tool_call["args"], whose]
    if settings := _run_settings(call.config):
        parts.append(settings)
    try:
        canonical = json.dumps(parts, sort_keys=True, default=_contents)
    except (TypeError, ValueError, RecursionError):
        return None
    return hashlib.sha256(canonical.encode()).hexdigest()


def _run_settings(config: RunnableConfig) -> list[object]:
    """Return what any tool can read without asking for it, through `get_config()` and `get_runtime()`."""
    settings: list[object] = []
    for key, value in sorted(config.get("configurable", {}).items()):
        if key in _IDS:
            settings.append([key, id_text(value, key)])
        elif not _BOOKKEEPING.fullmatch(key):
            settings.append([key, value])
    if (context := getattr(runtime(), "context", None)) is not None:
        settings.append({"context": context})
    return settings


def _contents(value: object) -> object:
    """Return all that a value holds. Its `repr` will not do, since that may leave out or mask what differs."""
    kind = type(value).__qualname__
    if isinstance(value, SecretStr | SecretBytes):
        return [kind, value.get_secret_value()]
    if isinstance(value, _VALUE_TYPES):
        return [kind, repr(value)]
    if isinstance(value, set | frozenset):
        return [kind, sorted(value)]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, BaseModel):
        return [kind, dict(value), value.__pydantic_private__]
    if dataclasses.is_dataclass(value) and not inspect.isclass(value):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        return [kind, fields | getattr(value, "__dict__", {})]
    raise TypeError(f"a {kind} cannot be compared with another run's")
