"""Tells whether two auth objects of one user hold the same credentials, so that they can share a connection.

They do if they were made alike: of one class, with equal attributes. A user's id alone would not do, since one user may
have several accounts.
"""

import asyncio
import contextlib
import threading
import uuid
import warnings
import weakref
from typing import Any

from langchain_uimcp._compat.closures import captured_values, definition_of
from langchain_uimcp._fork import Lock
from langchain_uimcp.errors import UIMCPWarning

_LOCKS = (type(threading.Lock()), type(threading.RLock()), asyncio.Lock)
_MAX_DEPTH = 4
_TOO_MANY = 8

_lock = Lock()
# By server and caller, then by `id`: each living object's key, and its state when it was first seen.
_seen: dict[tuple[str, str], dict[int, tuple[str, object]]] = {}


def credentials_key(auth: object, server: str, caller: str) -> str:
    """Return a key that only objects made alike have. An object keeps its key, though it may refresh its token."""
    owner = server, caller
    with _lock:
        others = dict(_seen.get(owner, {}))
        if id(auth) in others:
            return others[id(auth)][0]
        state = _comparable(type(auth)), _attributes(auth)
        key = next((key for key, other in others.values() if _equal(state, other)), uuid.uuid4().hex)
        weakref.finalize(auth, _forget, owner, id(auth))
        _seen.setdefault(owner, {})[id(auth)] = key, state
    if len({key, *(key for key, _ in others.values())}) == _TOO_MANY:
        with contextlib.suppress(UIMCPWarning):  # a filter that raises must not fail the user's call
            warnings.warn(
                f"The auth function of {server!r} keeps giving one user objects whose attributes differ, and each "
                "opens a connection. Return the same object each time, or headers.",
                UIMCPWarning,
                stacklevel=1,
            )
    return key


def _forget(owner: tuple[str, str], auth_id: int) -> None:
    with _lock:
        del _seen[owner][auth_id]
        if not _seen[owner]:
            del _seen[owner]


def _attributes(auth: object) -> dict[str, object]:
    state: Any = object.__getstate__(auth) or {}
    if isinstance(state, tuple):  # its class has slots
        state = (state[0] or {}) | state[1]
    return {name: _comparable(value, 1) for name, value in state.items()}


def _comparable(value: Any, depth: int = 0) -> object:
    """Return a value that is equal for things made alike. Locks, closures and local classes are otherwise never so."""
    if isinstance(value, _LOCKS):
        return type(value)
    if depth > _MAX_DEPTH:
        return value
    if type(value) is tuple:
        return tuple(_comparable(each, depth + 1) for each in value)
    if (captured := captured_values(value)) is not None:  # a function that cannot be read equals only itself
        return definition_of(value), _comparable(tuple(captured.values()), depth)
    if isinstance(value, type) and "<locals>" in value.__qualname__:
        members = {name: each for name, each in vars(value).items() if callable(each) or not name.startswith("__")}
        return value.__bases__, {name: _comparable(each, depth + 1) for name, each in members.items()}
    return value


def _equal(first: object, second: object) -> bool:
    try:
        return first == second
    except Exception:  # an attribute's `__eq__` may raise anything
        return False
