"""Conversations from the threads of a LangGraph checkpointer."""

import contextlib
import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_uimcp._files import StrPath
from langchain_uimcp.comparison.logs.content import listed
from langchain_uimcp.comparison.logs.conversation import Conversation, from_messages
from langchain_uimcp.comparison.logs.messages import read_messages
from langchain_uimcp.comparison.logs.times import time_in
from langchain_uimcp.errors import ConfigError, ServerError, missing_extra
from langchain_uimcp.store.opening import check_postgres_url
from langchain_uimcp.store.records import reason_of

_POSTGRES_SCHEME = re.compile(r"\Apostgres(?:ql)?(?:\+\w+)?:/+", re.IGNORECASE)  # as SQLAlchemy or `Path` spells it too
_POSTGRES_SETTINGS = re.compile(r"(?:host|hostaddr|dbname|user|password|port)\s*=.*\s\w+\s*=")


def threads(saver: BaseCheckpointSaver[Any]) -> list[Conversation]:
    """Read the messages of each thread's latest checkpoint."""
    input_times: dict[str, list[float]] = defaultdict(list)
    for saved in saver.list(None):
        address = saved.config["configurable"]
        if not address.get("checkpoint_ns"):
            times = input_times[str(address["thread_id"])]
            if saved.metadata.get("source") == "input" and (time := time_in(dict(saved.checkpoint))):
                times.append(time)
    conversations = []
    for thread, times in sorted(input_times.items()):
        conversation = from_messages(thread, read_messages(_latest_messages(saver, thread)))
        if len(times) == len(conversation.turns):  # else we cannot tell which input brought which message
            for turn, time in zip(conversation.turns, sorted(times), strict=True):
                turn.time = time
        conversations.append(conversation)
    return conversations


def _latest_messages(saver: BaseCheckpointSaver[Any], thread: str) -> list[BaseMessage]:
    """Return a thread's messages. deepagents stores them only now and then, and in between what each step wrote."""
    address: RunnableConfig = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
    latest = saver.get_tuple(address)
    if latest is None:
        return []
    empty: DeltaChannel[Any] = DeltaChannel(_merged, list)
    if "messages" in latest.checkpoint["channel_values"]:
        channel = empty.from_checkpoint(latest.checkpoint["channel_values"]["messages"])
    else:
        history = saver.get_delta_channel_history(config=latest.config, channels=["messages"])["messages"]
        channel = empty.from_checkpoint(history.get("seed"))
        channel.replay_writes(history["writes"])
    stored = channel.get()
    return convert_to_messages(stored) if isinstance(stored, list) else []


def _merged(stored: Any, writes: Sequence[Any]) -> list[BaseMessage]:
    """Apply all the writes in one pass. `add_messages` would go over the history once for each."""
    by_id: dict[str | int, BaseMessage] = {}
    messages = convert_to_messages([item for each in (stored, *writes) for item in listed(each)])
    for number, message in enumerate(messages):
        if message.id == REMOVE_ALL_MESSAGES:
            by_id.clear()
        elif isinstance(message, RemoveMessage):
            by_id.pop(message.id or number, None)
        else:
            by_id[message.id or number] = message
    return list(by_id.values())


def is_postgres(source: StrPath) -> bool:
    text = str(source).strip()
    return bool(_POSTGRES_SCHEME.match(text) or _POSTGRES_SETTINGS.match(text))


def postgres_threads(source: StrPath) -> list[Conversation]:
    """Read in a read-only transaction. No error quotes the URL, which may hold a password."""
    try:
        import psycopg
        from langgraph.checkpoint.postgres import PostgresSaver
        from psycopg.rows import dict_row
    except ImportError:
        raise missing_extra("Reading a Postgres checkpointer", "postgres") from None
    url = _POSTGRES_SCHEME.sub(_plain_scheme, str(source).strip())
    check_postgres_url(url)
    try:
        with psycopg.connect(url, prepare_threshold=None, row_factory=dict_row, connect_timeout=10) as connection:
            connection.read_only = True
            return threads(PostgresSaver(connection))
    except psycopg.errors.UndefinedTable:
        raise ConfigError("The Postgres database holds no LangGraph checkpoints. Check its name.") from None
    except (psycopg.Error, UnicodeError) as error:
        reason = reason_of(error) if isinstance(error, psycopg.OperationalError) else type(error).__name__
        raise ServerError(f"The Postgres checkpointer cannot be read: {reason}. Check the URL.") from None


def _plain_scheme(scheme: re.Match[str]) -> str:
    if scheme[0].endswith("///"):  # the URL names no host
        return "postgresql:///"
    return "postgresql://"


def is_sqlite(path: StrPath) -> bool:
    with contextlib.suppress(OSError), Path(path).expanduser().open("rb") as file:
        return Path(path).expanduser().is_file() and file.read(16) == b"SQLite format 3\0"
    return False


def sqlite_threads(path: StrPath) -> list[Conversation]:
    try:
        from langgraph.checkpoint.sqlite import SqliteSaver
    except ImportError:
        raise missing_extra("Reading a SQLite checkpointer", "sqlite") from None
    address = f"{Path(path).expanduser().resolve().as_uri()}?mode=ro"
    try:
        # The saver sets up its tables on first use, so it gets a copy and the user's file stays as it is.
        with (
            contextlib.closing(sqlite3.connect(address, uri=True)) as original,
            contextlib.closing(sqlite3.connect("", check_same_thread=False)) as copy,
        ):
            original.backup(copy)
            return threads(SqliteSaver(copy))
    except sqlite3.Error as error:
        raise ConfigError(f"{path} cannot be read as a LangGraph checkpointer: {error}.") from None
