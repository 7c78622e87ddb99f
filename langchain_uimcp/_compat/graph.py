"""What we read of the LangGraph run around us. Every use of its undocumented config keys is here.

A reader that only helps ranking gives `None` when its key has gone. One that a step's safety rests on raises.
"""

import asyncio
import contextlib
import inspect
import itertools
import uuid
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import Runtime, get_runtime

from langchain_uimcp._fork import Lock
from langchain_uimcp.errors import ActionError

UNREADABLE_GRAPH = (
    "the running graph cannot be inspected. Its developer must pass on the node's whole config, "
    "or upgrade langchain-uimcp to match LangChain and LangGraph."
)
_STEP = "__uimcp_step"
_SUBGRAPHS_PER_STEP = 1000
_lock = Lock()
_requests: "weakref.WeakKeyDictionary[Any, Counter[object]]" = weakref.WeakKeyDictionary()  # by the task's reader
_run_keys: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()  # by the run's stream writer


def runtime() -> Any:
    with contextlib.suppress(RuntimeError, KeyError):  # outside a graph
        return get_runtime()
    return None


def run_key(config: RunnableConfig) -> str | None:
    """Return a key that only the nodes of one graph run have, or `None` outside a run.

    LangGraph gives a run no id unless its caller does, but makes a stream writer for each.
    """
    writer = getattr(_internal(config, "runtime") or runtime(), "stream_writer", None)
    if writer is None or writer is Runtime().stream_writer:
        return None
    with _lock:
        return _run_keys.setdefault(writer, uuid.uuid4().hex)


def in_graph(config: RunnableConfig) -> bool:
    """Return whether this is a graph's run. Either of two signs will do, so that no one rename can hide it."""
    return "langgraph_node" in config.get("metadata", {}) or _internal(config, "read") is not None


@contextlib.contextmanager
def ambient_config(config: RunnableConfig) -> Iterator[None]:
    """Make `config` the one that runnables inherit when they are given none."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def graph_value(config: RunnableConfig, key: str) -> Any:
    """Return a channel of the running graph, even one that the node's input left out, or `None`."""
    read = _internal(config, "read")
    try:
        return read(key) if read else None
    except KeyError:
        return None


def graph_channels(config: RunnableConfig) -> Mapping[str, Any] | None:
    return next((arg for arg in getattr(_internal(config, "read"), "args", ()) if isinstance(arg, Mapping)), None)


def graph_state(config: RunnableConfig) -> dict[str, Any]:
    """Return the state for approval rules to read. It raises sooner than let them decide on an empty one."""
    channels = graph_channels(config)
    if channels is None and in_graph(config):
        raise ActionError(f"The step was not run: {UNREADABLE_GRAPH}")
    keys = [key for key in channels or () if not key.startswith(("__", "branch:"))]
    return dict(_internal(config, "read")(keys)) if keys else {}


def node_owners(config: RunnableConfig) -> list[object]:
    """Return the objects whose methods are the running graph's nodes, as a middleware's hooks are."""
    run = getattr(_scheduling(config).get("schedule_task"), "__self__", None)
    functions = [getattr(node.bound, "func", None) for node in getattr(run, "nodes", {}).values()]
    return list({id(each.__self__): each.__self__ for each in functions if inspect.ismethod(each)}.values())


def running_node(config: RunnableConfig) -> object:
    """Return the runnable that is the running task's node, or `None`."""
    run = getattr(_scheduling(config).get("schedule_task"), "__self__", None)
    node = getattr(run, "nodes", {}).get(config.get("metadata", {}).get("langgraph_node"))
    return getattr(node, "bound", None)


def graph_loop(config: RunnableConfig) -> asyncio.AbstractEventLoop | None:
    """Return the event loop that runs the graph, if one does."""
    return _scheduling(config).get("loop")


def checkpointer(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    saver = _required(config, "checkpointer")
    return saver if isinstance(saver, BaseCheckpointSaver) and "thread_id" in config["configurable"] else None


def occurrence(config: RunnableConfig, request: str) -> str:
    """Tell a node's equal requests apart, the same way each time that it is run, resumed or retried."""
    step = config["configurable"].get(_STEP, "")
    attempt = getattr(getattr(_required(config, "runtime"), "execution_info", None), "node_attempt", 1)
    with _lock:
        counts = _requests.setdefault(_required(config, "read"), Counter())
        counts[key := (attempt, step, request)] += 1
        return f"{step}:{counts[key]}"


@dataclass
class StepScope:
    config: RunnableConfig
    answers: int = 0
    """How many of the node's interrupts the step has made."""


@contextlib.contextmanager
def step_scope(config: RunnableConfig, run: str, number: int) -> Iterator[StepScope]:
    """LangGraph knows a node's interrupts and subgraphs by their order, which skipping a finished step would shift."""
    scope, pad = StepScope(config), _required(config, "scratchpad")
    if pad is None:
        yield scope
        return

    def count_interrupt() -> int:
        scope.answers += 1
        return int(pad.interrupt_counter())

    subgraphs = itertools.count((number + 1) * _SUBGRAPHS_PER_STEP)
    own = replace(pad, interrupt_counter=count_interrupt, subgraph_counter=subgraphs.__next__)
    changed = {"__pregel_scratchpad": own, _STEP: f"{run}/{number}"}
    scope.config = config | {"configurable": config["configurable"] | changed}
    with ambient_config(scope.config):
        yield scope


@contextlib.contextmanager
def scripted_interrupts(config: RunnableConfig, answers: Sequence[Any]) -> Iterator[None]:
    """Give `interrupt` these answers and then let it raise, without touching the answers that the node has."""
    pad = replace(
        _required(config, "scratchpad"),
        resume=list(answers),
        get_null_resume=lambda consume=False: None,
        interrupt_counter=itertools.count().__next__,
    )
    changed = {"__pregel_scratchpad": pad, "__pregel_send": lambda writes: None}
    with ambient_config(config | {"configurable": config["configurable"] | changed}):
        yield


def _scheduling(config: RunnableConfig) -> Mapping[str, Any]:
    return getattr(_internal(config, "call"), "keywords", {})


def _required(config: RunnableConfig, name: str) -> Any:
    """Return a value that LangGraph gives every task. Without it, a resumed run could repeat or misapprove a step."""
    configurable = config.get("configurable", {})
    is_task = in_graph(config) and configurable.get("checkpoint_ns")
    if is_task and f"__pregel_{name}" not in configurable:
        raise ActionError(f"The step was not run: {UNREADABLE_GRAPH}")
    return _internal(config, name)


def _internal(config: RunnableConfig, name: str) -> Any:
    return config.get("configurable", {}).get(f"__pregel_{name}")
