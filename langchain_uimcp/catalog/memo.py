"""What has been computed from a catalog, kept so that the next model call or the next equal catalog can reuse it."""

import contextlib
import hashlib
import marshal
import os
import weakref
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from langchain_uimcp._fork import Lock
from langchain_uimcp.schema.prose import Boilerplate
from langchain_uimcp.search.index import SearchIndex

T = TypeVar("T")

_VALUES_KEPT = 512
_VIEW_VALUES_KEPT, _VIEW_ROWS_KEPT = 24_000, 120_000_000
_TOOLS_KEPT, _CATALOGS_KEPT = 16_000, 32


class Memo:
    """The most recently used results of computations, by key. It has no lock that a forked child could find held."""

    def __init__(self, size: int = _VALUES_KEPT) -> None:
        # Each key has a list, which is empty until its value has been made.
        self._results: Callable[[Hashable], list[Any]] = lru_cache(size)(lambda key: [])

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value for `key`. Threads that miss together each call `make`, and may each get their own."""
        results: list[T] = self._results(key)
        if not results:
            results.append(make())
        return results[0]


def values_kept(tools: int) -> int:
    """Return how many values a snapshot keeps. Each caller's view has about six, which grow with the catalog."""
    return min(_VIEW_VALUES_KEPT, _VIEW_ROWS_KEPT // max(tools, 1))


class SharedWork:
    """What all snapshots with the same definitions and names have in common.

    It must never hold a tool, a spec or an entry: those belong to one caller, and may close over its credentials.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.memo = Memo(values_kept(size))
        self.boilerplate: dict[str, Boilerplate] = {}  # by server
        self.tokens: dict[str, dict[Any, int]] = {}  # by tool id
        self.indexes: dict[Hashable, SearchIndex] = {}
        self.index_lock = Lock()

    def keep(self) -> None:
        """Let this outlive its snapshots, until newer ones take its place, for an agent that is made per request."""
        kept, tools = [self], self.size
        for work in _recent[: _CATALOGS_KEPT - 1]:
            if work is not self and (tools := tools + work.size) <= _TOOLS_KEPT:
                kept.append(work)
        _recent[:] = kept


_lock = Lock()
_in_use: weakref.WeakValueDictionary[bytes, SharedWork] = weakref.WeakValueDictionary()
_recent: list[SharedWork] = []


def shared_work(key: bytes, size: int) -> SharedWork:
    with _lock:
        return _in_use.get(key) or _in_use.setdefault(key, SharedWork(size))


def fingerprint(value: Any) -> bytes:
    """Return a hash of a value's whole content, good for this process only."""
    with contextlib.suppress(ValueError):  # it holds more than built-in types
        # This is far quicker than JSON. Later versions of the format depend on which objects are shared.
        return hashlib.sha256(marshal.dumps(value, 2)).digest()
    with contextlib.suppress(RecursionError):
        return hashlib.sha256(ascii(value).encode()).digest()
    return os.urandom(32)  # too deep to read, so it equals nothing
