"""Runs a call that the gate has admitted, through the result cache if there is one."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import run_in_executor

from langchain_uimcp.execution.result_cache import Lookup

T = TypeVar("T")


def run_admitted(lookup: Lookup | None, call: ToolCall | None, run: Callable[[], T]) -> T | ToolMessage:
    """Without `call`, the caller wants the tool's raw output, which the cache does not have."""
    if lookup is None:
        return run()
    result = lookup.answer(call["name"], call["id"]) if call else None
    if result is not None:
        return result
    output = None
    try:
        return (output := run())
    finally:
        lookup.end(output)


async def arun_admitted(
    lookup: Lookup | None, call: ToolCall | None, run: Callable[[], Awaitable[T]]
) -> T | ToolMessage:
    if lookup is None:
        return await run()
    result = lookup.answer(call["name"], call["id"]) if call else None
    if result is not None:
        return result
    output = None
    try:
        return (output := await run())
    finally:
        await run_in_executor(None, lookup.end, output)
