"""One event loop on a daemon thread, where sessions live that sync and async callers share."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork does not inherit the thread


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="uimcp", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, loop)
