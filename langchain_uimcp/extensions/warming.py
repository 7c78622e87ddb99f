"""Saves each finished turn's use of tools, and gives it back as habits in the user's later threads."""

import hashlib
import re
import time
import warnings
from dataclasses import asdict

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig

from langchain_uimcp._fork import Lock
from langchain_uimcp.calls.extension import Extension, FinishedTurn
from langchain_uimcp.errors import UIMCPWarning
from langchain_uimcp.ranking.habits import Habits, PastTurn
from langchain_uimcp.search.words import terms
from langchain_uimcp.store.best_effort import BestEffortStore
from langchain_uimcp.store.caller import Caller, caller_of, run_value
from langchain_uimcp.store.locator import StoreLocator
from langchain_uimcp.store.records import Records

USAGE = "usage"
MAX_TURNS = 1000
_FRESH_SECONDS = 60
_THREADS_KEPT = 256
_MAX_WORDS = 60
_ASCII_RUN = re.compile(r"[!-~]+")


class Warming(Extension):
    """The extension behind `warming=True`. Habits serve other threads, so an unnamed caller has none."""

    hears_turns = True
    erasures = 0
    """Counts `Memory.forget` in this process, which takes effect at once. Other processes follow within a minute."""

    def __init__(self, locator: StoreLocator) -> None:
        self._locator, self._best_effort = locator, BestEffortStore("warming")
        self._lock = Lock()
        # Not a TTL cache: stale habits still serve while the store is down.
        self._loaded: LRUCache[tuple[object, ...], tuple[float, Habits]] = LRUCache(_THREADS_KEPT)

    def check_setup(self) -> None:
        self._locator.need_store("warming=True")

    def habits(self, config: RunnableConfig, *, new_thread: bool) -> Habits | None:
        if self._locator.find_store() is None:  # as when `explain` is called outside the graph that has the store
            return None
        caller = caller_of(config, self._locator.scope)
        if not caller.is_named:
            return None
        records, thread, project = self._records(caller), _thread(caller), run_value("project", config)
        key = (records.store, records.scope, project, thread, Warming.erasures)
        with self._lock:
            when, habits = self._loaded.get(key, (0.0, None))
        if habits is not None and not new_thread and time.monotonic() - when < _FRESH_SECONDS:
            return habits
        turns = self._best_effort.read(lambda: read_turns(records))
        if turns is None:
            return habits
        habits = Habits([turn for turn in turns if not thread or turn.thread != thread], project)
        with self._lock:
            self._loaded[key] = time.monotonic(), habits
        return habits

    def turn_ended(self, finished: FinishedTurn) -> None:
        """Save the turn under its number, so that one played again replaces its record."""
        config, number, query = finished.config, finished.number, finished.query
        entries = map(finished.snapshot.by_stored_name.get, reversed(query.succeeded))
        if not (tools := [entry.id for entry in entries if entry]):
            return
        caller = caller_of(config, self._locator.scope)
        if not caller.is_named:
            return
        records, thread = self._records(caller), _thread(caller)
        words = sorted(list(dict.fromkeys(terms(_ASCII_RUN.sub(_blank_unless_prose, query.request))))[:_MAX_WORDS])
        turn = PastTurn(words, tools, query.previous_tool, run_value("project", config), thread)

        def save() -> None:
            key = _digest(f"{thread}/{number}/{words}") if thread else None
            records.put(USAGE, asdict(turn), key=key, text=" ".join([*words, *dict.fromkeys(tools)]))
            if records.has_more_than(USAGE, MAX_TURNS + MAX_TURNS // 10):
                records.delete(USAGE, [record.key for record in records.all(USAGE)[:-MAX_TURNS]])

        self._best_effort.attempt(save)

    def _records(self, caller: Caller) -> Records:
        return Records(self._locator.need_store("warming=True"), caller.scope)


def read_turns(records: Records) -> list[PastTurn]:
    turns = []
    for record in records.all(USAGE)[-MAX_TURNS:]:
        try:
            turns.append(PastTurn(**record.data))
        except TypeError:
            warnings.warn(str(records.unreadable(USAGE, record.key)), UIMCPWarning, stacklevel=1)
    return turns


def _blank_unless_prose(run: re.Match[str]) -> str:
    """Blank out ids, addresses and keys, which say nothing of intent and should not be stored."""
    text = run[0]
    if len(text) > 24 or re.search(r"[\d@]", text):
        return " "
    return text


def _thread(caller: Caller) -> str:
    return _digest(caller.thread) if caller.thread else ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
