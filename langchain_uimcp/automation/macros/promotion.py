"""Adds one user's promoted macros to a catalog's snapshot, for as long as their tools are as they were."""

import time
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from langchain_core.messages import ToolMessage

from langchain_uimcp._fork import Lock
from langchain_uimcp.automation.macros.macro_tool import macro_spec
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.storage import Saved
from langchain_uimcp.automation.steps.step_tool import Invocation
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.errors import UIMCPWarning
from langchain_uimcp.store.best_effort import BestEffortStore

_FRESH_SECONDS = 5
_SCOPES_KEPT, _SNAPSHOTS_KEPT = 4096, 64


@dataclass
class _UserMacros:
    promoted: list[Saved] = field(default_factory=list)
    read_at: float = -_FRESH_SECONDS
    warned: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        if message not in self.warned:
            self.warned.add(message)
            warnings.warn(message, UIMCPWarning, stacklevel=1)


class Promotions:
    """Caches each user's promoted macros, and the snapshots that offer them as tools."""

    def __init__(self, read: Callable[[str], list[Saved]], run: Callable[[Macro, Invocation], ToolMessage]) -> None:
        self._read, self._run, self._best_effort = read, run, BestEffortStore("keeping macros up to date")
        self._lock = Lock()
        self._by_scope: LRUCache[str, _UserMacros] = LRUCache(_SCOPES_KEPT)
        # The keys are weak, so that what was built on a snapshot goes when the catalog replaces it.
        self._snapshots: WeakKeyDictionary[Snapshot, LRUCache[tuple[object, ...], Snapshot]] = WeakKeyDictionary()

    def refresh(self) -> None:
        """Read the store again on the next call. Other processes follow within seconds."""
        with self._lock:
            for user in self._by_scope.values():
                user.read_at = -_FRESH_SECONDS

    def extended(self, base: Snapshot, scope: str, taken: Collection[str]) -> Snapshot:
        """Return the snapshot with a user's promoted macros, less those whose tools have changed."""
        user = self._user_macros(scope)
        macros = []
        for saved in user.promoted:
            if reason := _withdrawal_reason(saved, base):
                user.warn_once(f"The macro {saved.macro.name} is withdrawn: {reason}")
            else:
                macros.append(saved)
        if not macros:
            return base
        # Equal users share one search index.
        key = (frozenset(taken), *((str(s.macro), s.uses, s.promoted) for s in macros))
        with self._lock:
            snapshots = self._snapshots.setdefault(base, LRUCache(_SNAPSHOTS_KEPT))
            if key not in snapshots:
                snapshots[key] = base.with_specs(list(map(self._spec, macros)), taken)
            return snapshots[key]

    def _spec(self, saved: Saved) -> ToolSpec:
        return macro_spec(saved.macro, partial(self._run, saved.macro), saved.uses, is_unread=saved.promoted == "auto")

    def _user_macros(self, scope: str) -> _UserMacros:
        with self._lock:
            user = self._by_scope.setdefault(scope, _UserMacros())
        if (now := time.monotonic()) - user.read_at >= _FRESH_SECONDS:
            promoted = self._best_effort.read(lambda: self._read(scope))
            if promoted is not None:  # while the store fails, the last reading stands
                user.promoted = promoted
            user.read_at = now
        return user


def _withdrawal_reason(saved: Saved, snapshot: Snapshot) -> str:
    """Return why a promoted macro cannot be offered with these tools, or an empty string if it can."""
    for tool, digest in saved.needs.items():
        entry = snapshot.get(tool)
        if entry is None:
            return f"{tool} is gone. Check the macro, and promote it again."
        if entry.spec.digest != digest:
            return f"{tool} has changed. Check the macro, and promote it again."
    return ""
