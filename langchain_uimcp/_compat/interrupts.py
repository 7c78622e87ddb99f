"""Keeps a value among a task's resume values, which LangGraph saves with an interrupt and hands back on resuming."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from langchain_uimcp._compat.graph import ambient_config

_SCRATCHPAD = "__pregel_scratchpad"


@dataclass
class Positions:
    """How many of its task's resume values and subgraphs some work has taken. LangGraph knows both by their order."""

    values: int = 0
    subgraphs: int = 0


def counting_positions(config: RunnableConfig, current: Callable[[], Positions]) -> RunnableConfig:
    """Return a task's config, changed so that each position that is taken is counted in `current()`."""
    pad = config["configurable"][_SCRATCHPAD]

    def next_value() -> int:
        current().values += 1
        return int(pad.interrupt_counter())

    def next_subgraph() -> int:
        current().subgraphs += 1
        return int(pad.subgraph_counter())

    counted = replace(pad, interrupt_counter=next_value, subgraph_counter=next_subgraph)
    return {**config, "configurable": config["configurable"] | {_SCRATCHPAD: counted}}


class ResumeValues:
    """The running task's resume values. LangGraph matches them to the task's interrupts by their order."""

    def __init__(self, config: RunnableConfig) -> None:
        self._config, self._pad = config, config["configurable"][_SCRATCHPAD]

    def __len__(self) -> int:
        return len(self._pad.resume)

    def find(self, matches: Callable[[Any], bool]) -> Any:
        return next(filter(matches, self._pad.resume), None)

    def append(self, value: Any) -> None:
        self._pad.resume.append(value)

    def skip(self, count: int) -> None:
        """Keep the task's later interrupts from taking the next `count` values as their answers."""
        for _ in range(count):
            self._pad.interrupt_counter()

    def interrupt_at(self, position: int, payload: Any) -> Any:
        """Return the answer at `position`, or interrupt the run with `payload` if there is none yet."""
        pad = replace(self._pad, interrupt_counter=lambda: position)
        try:
            with ambient_config(self._config | {"configurable": self._config["configurable"] | {_SCRATCHPAD: pad}}):
                return interrupt(payload)
        finally:
            self.save()

    def save(self) -> None:
        self._config["configurable"]["__pregel_send"]([("__resume__", self._pad.resume)])
