"""Conversations from the threads of a LangGraph checkpointer."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.base import BaseCheckpointSaver

from langchain_uimcp._files import StrPath
from langchain_uimcp.comparison.logs.conversation import Conversation, from_messages
from langchain_uimcp.comparison.logs.messages import read_messages
from langchain_uimcp.errors import ConfigError, missing_extra


def threads(saver: BaseCheckpointSaver[Any]) -> list[Conversation]:
    """Read the messages of each thread's latest checkpoint."""
    addresses = (saved.config["configurable"] for saved in saver.list(None))
    conversations = []
    for thread in sorted({str(address["thread_id"]) for address in addresses if not address.get("checkpoint_ns")}):
        latest = saver.get({"configurable": {"thread_id": thread, "checkpoint_ns": ""}})
        stored = latest["channel_values"].get("messages") if latest else None
        messages: list[BaseMessage] = convert_to_messages(stored) if isinstance(stored, list) else []
        conversations.append(from_messages(thread, read_messages(messages)))
    return conversations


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
