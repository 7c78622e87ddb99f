"""A user's view of what is stored for them."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from langgraph.store.base import BaseStore

from langchain_uimcp._files import StrPath
from langchain_uimcp.extensions.warming import USAGE, Warming, read_turns
from langchain_uimcp.ranking.habits import Habits
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.index import best_rows, fuse
from langchain_uimcp.search.lexical import LexicalIndex
from langchain_uimcp.store.locator import StoreLocator
from langchain_uimcp.store.opening import open_store
from langchain_uimcp.store.records import KINDS, Record, Records
from langchain_uimcp.store.scopes import DEFAULT_SCOPE, Caller, make_scope

_INTERNAL = ("cached_result", "cache_epoch", "tool_text", "app_grant", "call_history")


class Memory:
    """The records of one user or tenant. Its methods block, so call them off the event loop.

    Args:
        store: Any LangGraph store.
        scope: The user's id, `"tenant/user"` where calls name both, or what your own `scope=` gives.
        caller: Which kind of caller is meant, where several have that name: `"user"`, `"tenant"`, `"tenant_user"`,
            `"authenticated"` or `"custom"`. The default is all of them.
    """

    def __init__(self, store: BaseStore, scope: str = DEFAULT_SCOPE, *, caller: Caller | None = None) -> None:
        self.store = StoreLocator(store).need_store("Memory")
        self._records = Records(self.store, make_scope(str(scope), caller))

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, location: StrPath | None = None, scope: str = DEFAULT_SCOPE, *, caller: Caller | None = None
    ) -> Iterator[Self]:
        """Open a SQLite file or a Postgres URL, creating its tables. The default is the command line's file."""
        with open_store(location) as store:
            yield cls(store, scope, caller=caller)

    def save(self, kind: str, data: Any, *, text: str = "", key: str | None = None) -> str:
        """Store JSON `data`, to be recalled by `text`, and return its key. A key that exists is replaced."""
        return self._records.put(kind, data, key=key, text=text)

    def get(self, kind: str, key: str) -> Record | None:
        """Return the record of this kind and key, or `None`."""
        return self._records.get(kind, key)

    def records(self, kind: str) -> list[Record]:
        """Return the records of one kind, oldest first."""
        return self._records.all(kind)

    def recall(self, query: str, *, kind: str | None = None, k: int = 5) -> list[Record]:
        """Return the records that best match a query, by words and by the store's vectors if it has any."""
        kinds = [kind] if kind else [each for each in KINDS if each not in _INTERNAL]
        records = [record for each in kinds for record in reversed(self._records.all(each))]
        if not records or not query.strip():
            return []
        words = LexicalIndex([(record.kind, record.text) for record in records], (0.5, 1.0)).scores(query)
        present = {record.kind for record in records}
        similar = {each: self._records.similar(each, query, 4 * k) for each in present}
        meaning = np.array([similar[record.kind].get(record.key, 0) for record in records], np.float32)
        return [records[row] for row in best_rows(fuse(words, meaning if meaning.any() else None), k)]

    def habits(self, project: str = "") -> Json:
        """Return what warming has learned: the user's first tools, which follow which, and what words led to each."""
        return Habits(read_turns(self._records), project).summary()

    def forget(self, kind: str | None = None, key: str | None = None) -> int:
        """Erase one record, one kind, or all of this scope. Return how many went; an unreadable one stays."""
        count = 0
        for each in [kind] if kind else KINDS:
            keys = [record.key for record in self._records.all(each) if key in (None, record.key)]
            self._records.delete(each, keys)
            count += len(keys)
        if kind in (None, USAGE):
            Warming.erasures += 1
        return count
