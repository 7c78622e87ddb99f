"""Opens a store from a file's path or a Postgres URL."""

import contextlib
import os
import random
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore, Op, Result
from platformdirs import user_data_path

from langchain_uimcp._files import StrPath
from langchain_uimcp._fork import Lock, delay_fork, never_finalize
from langchain_uimcp.errors import ConfigError, ServerError, missing_extra
from langchain_uimcp.store.records import reason_of

_SETUP_ATTEMPTS = 6
# The driver would take the rest of such a password for a host or a port, and name that in its error.
_UNESCAPED_PASSWORD = re.compile(r"\w+://(?:[^/@]*@[^/?@]*@|[^/@:\[]*:(?!\d*[/,])[^/@]*/[^?]*@)")


def default_store_path() -> Path:
    return user_data_path("langchain-uimcp") / "store.sqlite"


def open_store(location: StrPath | None) -> contextlib.AbstractContextManager[BaseStore]:
    text = str(location or default_store_path())
    if re.match(r"postgres(ql)?://", text, re.IGNORECASE):
        return _postgres(text)
    if "://" in text:
        raise ConfigError("A store is the path of a SQLite file, or a URL that starts with postgresql://.")
    return _sqlite(Path(text).expanduser())


class _ConnectionPerProcess:
    """A first base for LangGraph's stores. A forked child connects again, since processes cannot share a connection."""

    conn: Any

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect, self._connecting = connect, Lock()
        self._open()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with self._connecting:
            if self._pid != os.getpid():
                self.close()
                self._open()
        return super().batch(ops)  # type: ignore[misc, no-any-return]

    def close(self) -> None:
        self.conn.close()

    def _open(self) -> None:
        super().__init__(self._connect())  # type: ignore[call-arg]
        self._pid = os.getpid()


class _Connection(sqlite3.Connection):
    """A connection that rolls back when a commit fails.

    `SqliteStore` commits whatever happened. Left alone, a failed commit keeps its transaction open, so that every
    later one fails, and a commit after SQLite's own rollback hides the cause.
    """

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if sql != "COMMIT":
            return super().execute(sql, parameters)
        try:
            self.commit()
        except sqlite3.Error:
            self.rollback()
            raise
        return self.cursor()


@contextlib.contextmanager
def _sqlite(path: Path) -> Iterator[BaseStore]:
    try:
        from langgraph.store.sqlite import SqliteStore
    except ImportError:
        raise missing_extra("A SQLite store", "sqlite") from None

    class Store(_ConnectionPerProcess, SqliteStore):
        def batch(self, ops: Iterable[Op]) -> list[Result]:
            with delay_fork():  # a child would take an open transaction's file lock to be held for ever
                return super().batch(ops)

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(file, 30, check_same_thread=False, isolation_level=None, factory=_Connection)

    is_file = str(path) != ":memory:"
    file = Path(os.path.realpath(path)) if is_file else path  # a forked child may have another working folder
    with contextlib.ExitStack() as stack:
        try:
            if is_file:
                _create_privately(file)
            store = stack.enter_context(contextlib.closing(Store(connect)))
            with delay_fork():
                _set_up(store.setup, sqlite3.OperationalError, sqlite3.IntegrityError)
            if is_file:  # only now, so that a file that is no store is left as it was
                _restrict_to_owner(file)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"{path} cannot be opened as a SQLite store: {error}. Give another path.") from None
        yield store


def _create_privately(file: Path) -> None:
    """Make what is missing for its owner alone. SQLite gives its journal, -wal and -shm files the database's mode."""
    for folder in reversed(file.parents):
        if not folder.exists():
            folder.mkdir(0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):  # to open and close one that exists would drop this process's locks
        file.touch(0o600, exist_ok=False)


def _restrict_to_owner(file: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        each = file.with_name(file.name + suffix)
        with contextlib.suppress(FileNotFoundError):
            if (mode := each.stat().st_mode) & 0o077:
                each.chmod(mode & 0o700)


def check_postgres_url(url: str) -> None:
    if _UNESCAPED_PASSWORD.match(url):
        raise ConfigError("In a Postgres URL's user and password, write @ as %40 and / as %2F.")


@contextlib.contextmanager
def _postgres(url: str) -> Iterator[BaseStore]:
    try:
        import psycopg
        from langgraph.store.postgres import PostgresStore
        from psycopg.rows import dict_row
        from psycopg_pool import ConnectionPool
    except ImportError:
        raise missing_extra("A Postgres store", "postgres") from None
    check_postgres_url(url)
    try:
        with psycopg.connect(url, autocommit=True, prepare_threshold=0, row_factory=dict_row) as connection:
            # Workers that start together take turns. Waiting inside Postgres would block its index builds.
            while connection.execute("SELECT pg_try_advisory_lock(8531) AS got").fetchone() != {"got": True}:
                time.sleep(0.05)
            PostgresStore(connection).setup()
    except psycopg.Error as error:
        reason = reason_of(error) if isinstance(error, psycopg.OperationalError) else type(error).__name__
        raise ServerError(f"The Postgres store cannot be opened: {reason}. Check the URL.") from None

    class Store(_ConnectionPerProcess, PostgresStore):
        def close(self) -> None:
            if self._pid == os.getpid():
                super().close()
            else:
                never_finalize(self.conn)

    def connect() -> ConnectionPool:
        """Return a pool that checks its connections, so that the store outlives a restart of the server."""
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        check = ConnectionPool.check_connection
        return ConnectionPool(url, min_size=1, max_size=8, timeout=10, check=check, kwargs=options, open=True)

    with contextlib.closing(Store(connect)) as store:
        yield store


def _set_up(setup: Callable[[], None], *clashes: type[Exception]) -> None:
    """Run `setup` with retries, since the migrations of processes that open a new file together collide."""
    for _ in range(_SETUP_ATTEMPTS):
        with contextlib.suppress(*clashes):
            return setup()
        time.sleep(random.uniform(0.02, 0.2))
    return setup()
