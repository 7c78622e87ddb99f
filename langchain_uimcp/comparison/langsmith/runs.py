"""Conversations and measurements from LangSmith runs, exported or fetched."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_uimcp._files import field
from langchain_uimcp.comparison.logs.bodies import replies_in, request_in
from langchain_uimcp.comparison.logs.content import fields_of
from langchain_uimcp.comparison.logs.conversation import Conversation, from_messages
from langchain_uimcp.comparison.logs.exchanges import message_key
from langchain_uimcp.comparison.logs.messages import is_held
from langchain_uimcp.comparison.logs.times import note_request_time, time_in
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

WHERE = "uimcp_where"  # added to a run, to say in an error where it came from
_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")


def is_run(value: Any) -> bool:
    return isinstance(value, dict) and "inputs" in value and ("run_type" in value or "outputs" in value)


def metadata_of(run: Json) -> Json:
    sources = [run.get("metadata")]
    if isinstance(extra := run.get("extra"), dict):
        sources.append(extra.get("metadata"))
    return {key: value for source in sources if isinstance(source, dict) for key, value in source.items()}


def thread_of(run: Json) -> str | None:
    metadata = metadata_of(run)
    keys = [run.get("thread_id"), *(metadata.get(key) for key in _THREAD_KEYS)]
    return next((str(key) for key in keys if key is not None), None)


def threads_of(runs: Iterable[Json]) -> dict[str, list[Json]]:
    """Group model runs by thread, in order. A thread that has none is read from its root runs."""
    threads: dict[str, list[Json]] = defaultdict(list)
    for number, run in enumerate(sorted(runs, key=lambda run: str(run.get("start_time") or ""))):
        metadata = metadata_of(run)
        keys = [thread_of(run), run.get("trace_id"), run.get("id"), number]
        # A summariser's call is no part of the conversation.
        if not run.get("error") and "lc_source" not in metadata:
            threads[str(next(key for key in keys if key is not None))].append(run)
    return {thread: _runs_to_read(members) for thread, members in threads.items()}


def _runs_to_read(runs: list[Json]) -> list[Json]:
    if model_runs := [run for run in runs if _is_model_run(run)]:
        return model_runs
    return [run for run in runs if not (run.get("parent_run_id") or run.get("parent_run_ids"))]


def _is_model_run(run: Json) -> bool:
    return str(run.get("run_type")).lower() == "llm"


def exchange(run: Json) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """Return the messages that went into a run and came out. A graph's output is already its whole history."""
    inputs, outputs = run.get("inputs") or {}, run.get("outputs") or {}
    try:
        if not isinstance(inputs, dict) or not isinstance(outputs, dict):
            raise ConfigError('a run\'s "inputs" and "outputs" must be objects')
        has_request = _is_model_run(run) and field(inputs, "messages", "contents", "input")
        has_graph_input = "messages" not in outputs and inputs.get("messages")
        asked = None
        if has_request or has_graph_input:
            asked = request_in(inputs)
        return asked or [], replies_in(outputs) or []
    except ConfigError as error:
        raise ConfigError(f"{run.get(WHERE)}: {error}.") from None


def conversations_of(runs: Iterable[Json]) -> list[Conversation]:
    conversations = []
    for thread, members in threads_of(runs).items():
        whole: list[BaseMessage] = []
        for run in members:
            asked, replies = exchange(run)
            note_request_time(asked, time_in(fields_of(run)))
            if not any(map(is_held, replies)):  # the next run repeats its request
                whole += _new_part(whole, [*asked, *replies])
        conversations.append(from_messages(thread, whole))
    return conversations


def _new_part(known: list[BaseMessage], request: list[BaseMessage]) -> list[BaseMessage]:
    """Return the messages that a request adds. It repeats the history, or what trimming has left of that."""
    if not known:
        return request
    request = [message for message in request if message.type != "system"]
    said = [message_key(message) for message in known if message.type != "system"]
    keys = [message_key(message) for message in request]
    if keys[: len(said)] == said:
        return request[len(said) :]
    last = next((n for n in range(len(keys) - 1, 0, -1) if keys[n - 1] == said[-1]), 0)
    return request[last:]
