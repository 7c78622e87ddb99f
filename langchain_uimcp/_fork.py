"""State that stays usable in a forked child, which inherits its parent's memory but only the thread that forked.

There is one hook, installed on first need. Before a fork it waits for each `delay_fork` block, and then for the MCP
client's event loop to be between two callbacks. In the child it resets each `ForkAware` object.
"""

import asyncio
import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

_MAX_DELAY_SECONDS = 30  # the work that a fork waits for may itself be waiting for the thread that forks


class ForkAware:
    """A base for objects that must forget, in a forked child, what their parent's threads were doing."""

    def __init__(self) -> None:
        _instances[id(self)] = self
        _install_hook()

    def after_fork(self) -> None:
        """Reset this object. It runs in the child before the fork returns, oldest object first, and must not block."""
        raise NotImplementedError


class Lock:
    """A re-entrant lock that is free in a forked child if another thread held it.

    That thread's work stops half done, so what the lock guards must be valid after every statement.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _instances[id(self)] = self

    def __enter__(self) -> None:
        _install_hook()  # not in `__init__`, since modules make locks on import
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def after_fork(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """`functools.cached_property` without the lock that it has in Python 3.11, which a child may inherit held."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class _ForkDelay:
    """Keeps forks out of work that a child could neither finish nor repeat: imports, SQLite and other native code."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._started: dict[int, float] = {}  # by the thread that is in a block
        self._forking: dict[int, threading.Event] = {}  # by the thread that forks; set once it has
        self._loop: asyncio.AbstractEventLoop | None = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        """Make a fork wait for this block. Blocks may nest, and may run in several threads at once."""
        _install_hook()
        thread = threading.get_ident()
        if thread in self._started or self._is_on_loop():  # a fork waits for this thread already
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._forking)
            self._started[thread] = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                self._started.pop(thread, None)
                self._changed.notify_all()

    def for_callbacks_of(self, loop: asyncio.AbstractEventLoop) -> None:
        """Make each later fork wait until `loop`, which must run for ever, is between two callbacks."""
        _install_hook()
        self._loop = loop

    def before_fork(self) -> None:
        thread, forked = threading.get_ident(), threading.Event()
        with self._changed:
            if thread in self._forking:  # two threads installed the hook at once
                return
            self._forking[thread] = forked
            while (seconds := self._seconds_left(thread)) > 0:
                self._changed.wait(seconds)
        if self._loop and not self._is_on_loop():
            _pause(self._loop, until=forked)

    def after_fork_in_parent(self) -> None:
        with self._changed:
            if forked := self._forking.pop(threading.get_ident(), None):
                forked.set()
            self._changed.notify_all()

    def _seconds_left(self, forking_thread: int) -> float:
        starts = [start for thread, start in self._started.items() if thread != forking_thread]
        if not starts:
            return 0
        return max(starts) + _MAX_DELAY_SECONDS - time.monotonic()

    def _is_on_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False


def _pause(loop: asyncio.AbstractEventLoop, *, until: threading.Event) -> None:
    """Hold up the whole loop. A fork while it starts a server leaves it reading a pipe that the child holds open."""
    paused = threading.Event()

    def hold() -> None:
        paused.set()
        until.wait(_MAX_DELAY_SECONDS)

    loop.call_soon_threadsafe(hold)
    paused.wait(_MAX_DELAY_SECONDS)


delay_fork = _ForkDelay()
_instances: weakref.WeakValueDictionary[int, ForkAware | Lock] = weakref.WeakValueDictionary()
_inherited: list[object] = []


def never_finalize(connections: object) -> None:
    """Keep the parent's connections alive in a child, where their clean-up would end the parent's sessions."""
    _inherited.append(connections)


def _after_fork_in_child() -> None:
    delay_fork.reset()
    for instance in list(_instances.values()):
        instance.after_fork()


@functools.cache
def _install_hook() -> None:
    # The last hook to be registered runs first. Those of `concurrent.futures` and `logging`, imported above, take
    # locks that the work we wait for may need.
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(
            before=delay_fork.before_fork,
            after_in_parent=delay_fork.after_fork_in_parent,
            after_in_child=_after_fork_in_child,
        )
