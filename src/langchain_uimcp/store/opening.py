"""Opens a store from a file's path or a Postgres URL."""

import contextlib
import random
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from langgraph.store.base import BaseStore
from platformdirs import user_data_path

from langchain_uimcp._files import StrPath
from langchain_uimcp.errors import ConfigError, ServerError, missing_extra

_SETUP_ATTEMPTS = 6


def open_store(location: StrPath | None) -> contextlib.AbstractContextManager[BaseStore]:
    text = str(location or user_data_path("langchain-uimcp") / "store.sqlite")
    if re.match(r"postgres(ql)?://", text, re.IGNORECASE):
        return _postgres(text)
    if "://" in text:
        raise ConfigError("A store is the path of a SQLite file, or a URL that starts with postgresql://.")
    return _sqlite(Path(text).expanduser())


@contextlib.contextmanager
def _sqlite(path: Path) -> Iterator[BaseStore]:
    try:
        from langgraph.store.sqlite import SqliteStore
    except ImportError:
        raise missing_extra("A SQLite store", "sqlite") from None
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(path, timeout=30, check_same_thread=False, isolation_level=None)
            store = SqliteStore(stack.enter_context(contextlib.closing(connection)))
            _set_up(store.setup, sqlite3.OperationalError, sqlite3.IntegrityError)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"{path} cannot be opened as a SQLite store: {error}. Give another path.") from None
        yield store


@contextlib.contextmanager
def _postgres(url: str) -> Iterator[BaseStore]:
    try:
        import psycopg
        from langgraph.store.postgres import PostgresStore
        from psycopg_pool import ConnectionPool
    except ImportError:
        raise missing_extra("A Postgres store", "postgres") from None
    try:
        with PostgresStore.from_conn_string(url) as first:
            # Workers that start together take turns. Waiting inside Postgres would block its index builds.
            with first._cursor() as cursor:
                while not (cursor.execute("SELECT pg_try_advisory_lock(8531) AS got").fetchone() or {})["got"]:
                    time.sleep(0.05)
            first.setup()
    except psycopg.Error as error:
        reason = " ".join(str(error).split()) if isinstance(error, psycopg.OperationalError) else type(error).__name__
        raise ServerError(f"The Postgres store cannot be opened: {reason}. Check the URL.") from None
    # A pool that checks its connections, so that the store outlives a restart of the server.
    pool = {"min_size": 1, "max_size": 8, "timeout": 10, "check": ConnectionPool.check_connection}
    with PostgresStore.from_conn_string(url, pool_config=pool) as store:  # type: ignore[arg-type]
        yield store


def _set_up(setup: Callable[[], None], *clashes: type[Exception]) -> None:
    """Processes that open a new file together trip over each other's migrations."""
    for _ in range(_SETUP_ATTEMPTS):
        with contextlib.suppress(*clashes):
            return setup()
        time.sleep(random.uniform(0.02, 0.2))
    return setup()
