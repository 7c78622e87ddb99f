"""One scope's records: namespace `("uimcp", scope, kind)`, value `{"version", "saved_at", "text", "data"}`.

A caller writes one level deeper, under its kind, and reads that level and the name's own. The name's own level has
what an operator saved, and what was stored before callers had kinds. An operator reads every level of a name.

`data` is JSON text, because Postgres would reorder an object's keys and refuse a NUL in it. A store has no
compare-and-set, so whatever several writers add goes under a key of its own and is never rewritten.
"""

import contextlib
import hashlib
import json
import re
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from langgraph.store.base import BaseStore, Item, PutOp, SearchItem

from langchain_uimcp._secrets import mask_passwords
from langchain_uimcp.errors import ConfigError, RecordError, ServerError, UIMCPError, UIMCPWarning
from langchain_uimcp.store.scopes import CALLERS, DEFAULT_SCOPE, EVERYONE, split_scope

RECORD_VERSION = 1
KINDS = (
    "mcp_optimization",
    "uimcp_app",
    "macro",
    "macro_run",
    "ui_plan",
    "usage",
    "cached_result",
    "cache_epoch",
    "tool_text",
    "app_grant",
    "call_history",
)
_ROOT = "uimcp"
_DAMAGED = "is damaged. Repair or delete it in the store"
_PAGE = 2000
_SEARCH_ATTEMPTS = 100
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_REASON_CHARS = 300


@dataclass(frozen=True)
class Record:
    """One thing that is stored for a user."""

    kind: str
    key: str
    text: str
    """What the record is about, in words, for searching."""
    data: Any
    saved_at: float
    """When the record was saved, in seconds since 1970."""


class Records:
    """Reads and writes one scope's versioned records in a LangGraph store."""

    def __init__(self, store: BaseStore, scope: str) -> None:
        self.store, self.scope = store, scope
        name, self._caller = split_scope(scope)
        # Labels may hold no dot, and some stores match them loosely, so the hash is what tells scopes apart.
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:24]
        self._label = f"{re.sub('[^a-z0-9]', '', name.lower())[:24]}-{digest}"
        self._own_level: tuple[str, ...] = (self._caller,) if self._caller else ()
        # The levels that this scope reads, in order. A caller who takes a reserved name shares nothing with it.
        if name in (DEFAULT_SCOPE, EVERYONE):
            self._levels = [self._own_level]
        elif self._caller:
            self._levels = [self._own_level, ()]
        else:
            self._levels = [*((kind,) for kind in CALLERS), ()]

    def put(self, kind: str, data: Any, *, key: str | None = None, text: str = "") -> str:
        """Save a record and return its key. It replaces one with the same key, unless that cannot be read."""
        namespace = self._namespace(kind) + self._own_level
        if key is not None and (item := self._item(kind, key)):
            self._read(item)
            if not self._caller:  # a caller's record that an operator changes stays that caller's
                namespace = item.namespace
        try:
            encoded = json.dumps(data)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"A {kind} record must be JSON: {error}.") from None
        key, text = key or uuid.uuid4().hex, _UNSTORABLE.sub(" ", text)
        value = {"version": RECORD_VERSION, "saved_at": time.time(), "text": text, "data": encoded}
        with _as_server_error():
            self.store.put(namespace, key, value, index=["text"] if text else False)
        return key

    def get(self, kind: str, key: str) -> Record | None:
        item = self._item(kind, key)
        return None if item is None else self._read(item)

    def all(self, kind: str) -> list[Record]:
        """Return the records of a kind, oldest first. One that cannot be read is named in a warning and skipped."""
        limit = _PAGE  # one query, since pages shift while others write
        while len(items := self._search(kind, limit=limit)) == limit:
            limit *= 4
        return sorted(self._readable(self._own(kind, items)), key=lambda record: record.saved_at)

    def similar(self, kind: str, query: str, limit: int) -> dict[str, float]:
        """Return scores by key from the store's vector index, or nothing if it has none."""
        items = self._search(kind, query=query, limit=limit)
        return {item.key: item.score for item in self._own(kind, items) if item.score is not None}

    def versioned(self, record: Record, version: int) -> dict[str, Any]:
        """Return the data of a record whose kind has a format of its own, which must be at `version`."""
        found = record.data.get("version") if isinstance(record.data, dict) else None
        if found == version:
            return dict(record.data)
        if found is None:
            raise self.unreadable(record.kind, record.key)
        raise self.unreadable(record.kind, record.key, _newer(found, version))

    def has_more_than(self, kind: str, count: int) -> bool:
        return bool(self._search(kind, limit=1, offset=count))

    def delete(self, kind: str, keys: Iterable[str]) -> None:
        removals = [PutOp(self._namespace(kind) + level, key, None) for key in keys for level in self._levels]
        with _as_server_error():
            self.store.batch(removals)

    def _item(self, kind: str, key: str) -> Item | None:
        if not key or _UNSTORABLE.search(key):
            raise ConfigError(f"{key!r} cannot be a record's key. Use printable text.")
        with _as_server_error():
            return next(filter(None, (self.store.get(self._namespace(kind) + at, key) for at in self._levels)), None)

    def _own(self, kind: str, items: list[SearchItem]) -> list[SearchItem]:
        """Return the items that this scope reads. A caller's record hides the name's record with the same key."""
        levels = [self._namespace(kind) + level for level in self._levels]
        found = [item for item in items if tuple(item.namespace) in levels]
        keys = {item.key for item in found if self._caller and tuple(item.namespace) == levels[0]}
        return [item for item in found if item.key not in keys or tuple(item.namespace) == levels[0]]

    def _search(self, kind: str, **options: Any) -> list[SearchItem]:
        with _as_server_error():
            for _ in range(_SEARCH_ATTEMPTS):
                try:
                    return self.store.search(self._namespace(kind), **options)
                except RuntimeError as error:  # InMemoryStore has no lock, and walks dicts that other threads write
                    if "during iteration" not in str(error):
                        raise
            return self.store.search(self._namespace(kind), **options)

    def _namespace(self, kind: str) -> tuple[str, ...]:
        if kind not in KINDS:
            raise ConfigError(f"Unknown kind of record {kind!r}. There are: {', '.join(KINDS)}.")
        return _ROOT, self._label, kind

    def _readable(self, items: Iterable[Item]) -> Iterable[Record]:
        for item in items:
            try:
                yield self._read(item)
            except RecordError as error:
                warnings.warn(str(error), UIMCPWarning, stacklevel=1)

    def _read(self, item: Item) -> Record:
        kind, value = item.namespace[2], item.value
        try:
            if value["version"] == RECORD_VERSION:
                return Record(kind, item.key, str(value["text"]), json.loads(value["data"]), float(value["saved_at"]))
            fault = _newer(value["version"], RECORD_VERSION)
        except (KeyError, TypeError, ValueError, RecursionError):
            fault = _DAMAGED
        raise self.unreadable(kind, item.key, fault)

    def unreadable(self, kind: str, key: str, fault: str = _DAMAGED) -> RecordError:
        return RecordError(f"The record {key!r} in {self._namespace(kind)} {fault}; it is left as it is.")


def _newer(found: object, known: int) -> str:
    return f"has format {found!r}, and this release reads {known}. Upgrade to use it"


def reason_of(error: Exception) -> str:
    """Return the error's first line, without passwords. Postgres goes on to quote the row."""
    text = mask_passwords(str(error).strip().partition("\n")[0])
    return " ".join(text.split())[:_REASON_CHARS]


@contextlib.contextmanager
def _as_server_error() -> Iterator[None]:
    try:
        yield
    except UIMCPError:
        raise
    except Exception as error:  # any store can be passed in, so its errors cannot be listed
        raise ServerError(f"The store failed ({type(error).__name__}: {reason_of(error)}).") from None
