"""How an optional feature plugs into the engine, which knows nothing else of it."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.runnables import RunnableConfig

from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.ranking.habits import Habits
from langchain_uimcp.ranking.query import RankingQuery


@dataclass(frozen=True)
class AdmittedCall:
    """A call that has passed every check and is about to run."""

    entry: CatalogTool
    tool_call: ToolCall
    """Its `id` is `None` when the caller wants the tool's raw output, and not a `ToolMessage`."""
    config: RunnableConfig


@dataclass(frozen=True)
class FinishedTurn:
    """A turn in which some tool succeeded, as it stood before the model's final reply."""

    number: int
    messages: Sequence[BaseMessage]
    query: RankingQuery
    snapshot: Snapshot
    config: RunnableConfig


class Extension:
    """The hooks of an optional feature. Each does nothing until it is overridden, and each may block."""

    wraps_tool_calls: ClassVar[bool] = False
    hears_turns: bool = False
    """These two flags spare agents without such an extension a thread hop on each call."""

    def check_setup(self) -> None:
        """Raise `ConfigError` before a model call, if the run lacks something that a later hook will need."""

    def add_tools(self, snapshot: Snapshot, taken: Collection[str], config: RunnableConfig) -> Snapshot:
        """Return the snapshot with any further tools for this caller, under names that are not `taken`."""
        return snapshot

    def revise_tools(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot as the model should see it. A tool that is left out cannot run."""
        return snapshot

    def habits(self, config: RunnableConfig, *, new_thread: bool) -> Habits | None:
        """Return what the caller's earlier threads say about the next call."""
        return None

    def wrap_tool_call(self, call: AdmittedCall, run: Callable[[], Any]) -> Any:
        return run()

    async def awrap_tool_call(self, call: AdmittedCall, run: Callable[[], Awaitable[Any]]) -> Any:
        return await run()

    def ran_unwrapped(self, server: str, names: Sequence[str]) -> None:
        """Hear, before the next model call, of a call to a tool that the user's own loop or `ToolNode` may have run."""

    def turn_ended(self, turn: FinishedTurn) -> None:
        """Hear of a finished turn."""


def run_wrapped(extensions: Sequence[Extension], call: AdmittedCall, run: Callable[[], Any]) -> Any:
    for extension in reversed(extensions):
        run = partial(extension.wrap_tool_call, call, run)
    return run()


async def arun_wrapped(extensions: Sequence[Extension], call: AdmittedCall, run: Callable[[], Awaitable[Any]]) -> Any:
    for extension in reversed(extensions):
        run = partial(extension.awrap_tool_call, call, run)
    return await run()
