"""Bridges between blocking and async code, so that each piece of logic is written once."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from langchain_uimcp._fork import Lock

T = TypeVar("T")
P = ParamSpec("P")

_lock = Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork does not inherit the thread


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the event loop that this thread runs, if any, which blocking work would hold up."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def background_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop that holds the sessions that sync and async callers share."""
    with _lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="uimcp", daemon=True).start()
    return loop


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run `work` on the background event loop."""
    return asyncio.run_coroutine_threadsafe(work, background_loop())


@dataclass(frozen=True)
class AsyncCaller:
    """The task that awaits `off_loop`. `gone` is set once it has stopped waiting."""

    loop: asyncio.AbstractEventLoop
    gone: threading.Event = field(default_factory=threading.Event)


async_caller: contextvars.ContextVar[AsyncCaller | None] = contextvars.ContextVar("async_caller", default=None)


async def off_loop(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking `work` on a thread of its own. It may wait for the loop's pool, so must not occupy that."""
    caller, context, thread = AsyncCaller(asyncio.get_running_loop()), contextvars.copy_context(), ThreadPoolExecutor(1)
    context.run(async_caller.set, caller)
    try:
        return await caller.loop.run_in_executor(thread, lambda: context.run(work, *args, **kwargs))
    finally:
        caller.gone.set()
        thread.shutdown(wait=False)


def is_caller_gone() -> bool:
    """Whether the task that awaits this thread's work has stopped waiting."""
    caller = async_caller.get()
    return caller is not None and caller.gone.is_set()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Block until `work` is done. Under `off_loop` it runs on the caller's loop, to which clients may be tied."""

    async def detached() -> T:
        async_caller.set(None)  # blocking code that it calls would otherwise wait for the loop that it is on
        return await work

    caller = async_caller.get()
    if caller is None:
        return submit(work).result()
    return asyncio.run_coroutine_threadsafe(detached(), caller.loop).result()


def wait_if_async(given: Any) -> Any:
    """Return the result of a user's function, sync or async, from what calling it gave. This may block."""

    async def awaited() -> Any:
        return await given

    return wait_for(awaited()) if inspect.isawaitable(given) else given
