"""The `uimcp` channel of a graph's state, and how to read it from wherever we are called."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Self

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.graph import MessagesState
from langgraph.types import StateSnapshot

from langchain_uimcp._compat.graph import graph_channels, graph_value
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.ranking.state import RankerState, merge_states
from langchain_uimcp.schema.walk import Json

CHANNEL = "uimcp"


class _Granted(list[str]):
    """Promotions that the operator's code made. JSON cannot spell this class, so a graph's client cannot forge one."""


def state_update(state: RankerState) -> Json:
    """Return a value for our channel, whose promotions count."""
    return _with_promotions(state.dump(), sorted(state.promoted))


def _with_promotions(data: Json, promoted: Sequence[str]) -> Json:
    return data | {"promoted": _Granted(promoted)}


def _granted(data: Any) -> list[str]:
    if isinstance(data, Mapping) and isinstance(promoted := data.get("promoted"), _Granted):
        return promoted
    return []


def _trusted(data: Any) -> Any:
    """Return a state that was read from storage, with its promotions counting."""
    if isinstance(data, Mapping) and data.get("promoted"):
        return state_update(RankerState.load(data))
    return data


class _StateChannel(BinaryOperatorAggregate[Json]):
    """Merges updates, and drops any promotion that did not come from `promotion()` or from a checkpoint."""

    def from_checkpoint(self, checkpoint: Json) -> Self:
        return super().from_checkpoint(_trusted(checkpoint))

    def update(self, values: Sequence[Json]) -> bool:
        granted = {pattern for value in (self.get(), *values) for pattern in _granted(value)}
        has_changed = super().update(values)
        if claimed := RankerState.load(self.get()).promoted:
            self.value = _with_promotions(self.get(), sorted(claimed & granted))
        if not claimed <= granted:
            message = "A graph's input cannot promote tools, and was ignored. Use update_state(config, promotion(...))."
            warnings.warn(message, UIMCPWarning, stacklevel=1)
        return has_changed


UIMCPChannel = Annotated[dict[str, Any], _StateChannel(dict, merge_states)]
"""Add `uimcp: UIMCPChannel` to a state schema of your own."""


class UIMCPState(MessagesState):
    """`MessagesState` plus the `uimcp` channel."""

    uimcp: NotRequired[UIMCPChannel]


def value_of(state: Any, key: str) -> Any:
    if isinstance(state, Mapping):
        return state.get(key)
    return getattr(state, key, None)


def saved_state(state: Any, key: str = "messages") -> dict[str, Any]:
    """Return the messages and our channel from a state as users keep it: live, as a snapshot, or read from JSON."""
    if isinstance(state, StateSnapshot):
        state = state.values
    elif isinstance(state, Mapping) and key not in state:  # a checkpoint, or a thread of LangGraph's server
        state = state.get("channel_values") or state.get("values") or state
    messages = value_of(state, key)
    if messages is None:
        messages = state
    if isinstance(messages, list):
        messages = list(map(_saved_message, messages))
    return {key: messages_of(messages, key), CHANNEL: _trusted(value_of(state, CHANNEL))}


def _saved_message(message: Any) -> Any:
    """Rebuild a message that LangChain wrote out. `convert_to_messages` would drop its usage, and refuses chunks."""
    if not isinstance(message, dict):
        return message
    fields = message.get("kwargs" if "lc" in message else "data", message)
    if not (isinstance(fields, dict) and "type" in fields and "content" in fields):
        return message
    try:
        return messages_from_dict([{"type": fields["type"], "data": fields}])[0]
    except ValueError:  # such as a `type` of "user"
        return message


def messages_of(value: Any, key: str = "messages") -> list[BaseMessage]:
    """Return the messages of a graph state, or of anything that a chat model takes."""
    if isinstance(value, PromptValue):
        return value.to_messages()
    if isinstance(value, list) and all(issubclass(kind, BaseMessage) for kind in set(map(type, value))):
        return list(value)  # a long history has few classes to check
    if isinstance(value, str):
        return convert_to_messages([value])
    if isinstance(value, Sequence):
        return convert_to_messages(value)
    messages = value_of(value, key)
    if messages is None:
        raise ConfigError(f"Expected messages, or a state with {key!r}, but got {type(value).__name__}.")
    return messages_of(messages)


def state_of(value: Any, config: RunnableConfig | None = None) -> RankerState:
    """Read the ranker's state from `value` if that has our channel, or else from the graph of `config`."""
    data = value_of(value, CHANNEL)
    if data is None and config:
        data = graph_value(config, CHANNEL)
    state = RankerState.load(data)
    if state.promoted:  # a client can also hand a node its whole state, past the channel, in a `Send`
        return replace(state, promoted=frozenset(_granted(data)))
    return state


def require_channel(config: RunnableConfig) -> None:
    """Raise if the graph lacks our channel, because LangGraph would drop our writes without a word."""
    channels = graph_channels(config)
    if channels is not None and (CHANNEL not in channels or isinstance(channels[CHANNEL], LastValue)):
        raise ConfigError(
            "This graph's state has no `uimcp` channel with our reducer. Use StateGraph(UIMCPState), "
            "or add the channel to your own schema:\n\n"
            "    from langchain_uimcp import UIMCPChannel\n\n"
            "    class State(TypedDict):\n"
            "        messages: Annotated[list, add_messages]\n"
            "        uimcp: UIMCPChannel\n"
        )
