"""What we read of the LangGraph run around us. Every use of its undocumented config keys is here."""

import contextlib
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import get_runtime


def runtime() -> Any:
    with contextlib.suppress(RuntimeError, KeyError):  # outside a graph
        return get_runtime()
    return None


def graph_value(config: RunnableConfig, key: str) -> Any:
    """A channel of the graph that is running, even one that the node's input left out, or `None`."""
    read = _internal(config, "read")
    try:
        return read(key) if read else None
    except KeyError:
        return None


def graph_channels(config: RunnableConfig) -> Mapping[str, Any] | None:
    return next((arg for arg in getattr(_internal(config, "read"), "args", ()) if isinstance(arg, Mapping)), None)


def graph_state(config: RunnableConfig) -> dict[str, Any]:
    keys = [key for key in graph_channels(config) or () if not key.startswith(("__", "branch:"))]
    return dict(_internal(config, "read")(keys)) if keys else {}


def checkpointer(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    saver = _internal(config, "checkpointer")
    return saver if isinstance(saver, BaseCheckpointSaver) and "thread_id" in config["configurable"] else None


def next_call_number(config: RunnableConfig) -> int:
    """Counts from 0 each time that the node is run, or run again."""
    return int(_internal(config, "scratchpad").call_counter())


def _internal(config: RunnableConfig, name: str) -> Any:
    return config.get("configurable", {}).get(f"__pregel_{name}")
