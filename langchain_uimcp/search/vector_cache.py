"""Tool vectors on disk, by content hash. Only ever a cache: losing it costs time and nothing else."""

import contextlib
import hashlib
import sqlite3
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from langchain_uimcp._files import cache_folder
from langchain_uimcp._fork import delay_fork
from langchain_uimcp.errors import UIMCPWarning

Vector = NDArray[np.float32]

_SAME_MODEL = 0.999  # hosted models repeat a vector closely, not exactly
_VECTORS_KEPT, _MODELS_KEPT = 100_000, 100
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last if a table is not ours
_TABLES = """
CREATE TABLE IF NOT EXISTS models (id INTEGER PRIMARY KEY, name TEXT, probe BLOB);
CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER);
"""


class VectorCache:
    """An embedder is known by its name and by its vector for a fixed text, since a name may not tell."""

    def __init__(self, name: str, probe: Vector) -> None:
        self._path = cache_folder() / "vectors-v1.sqlite"
        self._name, self._probe = name, probe
        self._warned = False

    def read(self, texts: Sequence[str]) -> dict[str, Vector]:
        found: dict[str, Vector] = {}
        with self._best_effort(), self._open() as (database, model):
            for text in texts:
                query = "SELECT vector, checksum FROM vectors WHERE key = ?"
                data, checksum = database.execute(query, (_key(model, text),)).fetchone() or (None, 0)
                if isinstance(data, bytes) and len(data) == self._probe.nbytes and zlib.crc32(data) == checksum:
                    found[text] = np.frombuffer(data, np.float32)
        return found

    def write(self, vectors: Mapping[str, Vector]) -> None:
        with self._best_effort(), self._open() as (database, model):
            rows = [(_key(model, text), v.tobytes(), zlib.crc32(v.tobytes())) for text, v in vectors.items()]
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            _keep_newest(database, "vectors", _VECTORS_KEPT)

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[sqlite3.Connection, bytes]]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with delay_fork(), contextlib.closing(sqlite3.connect(self._path, timeout=10)) as database, database:
            database.executescript(_TABLES)
            yield database, self._model(database)

    def _model(self, database: sqlite3.Connection) -> bytes:
        for (probe,) in database.execute("SELECT probe FROM models WHERE name = ?", (self._name,)).fetchall():
            comparable = isinstance(probe, bytes) and len(probe) == self._probe.nbytes
            if comparable and (
                probe == self._probe.tobytes() or np.frombuffer(probe, np.float32) @ self._probe > _SAME_MODEL
            ):
                break
        else:
            probe = self._probe.tobytes()
            database.execute("INSERT INTO models (name, probe) VALUES (?, ?)", (self._name, probe))
            _keep_newest(database, "models", _MODELS_KEPT)
        return hashlib.sha256(self._name.encode() + probe).digest()

    @contextlib.contextmanager
    def _best_effort(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            if isinstance(error, UnicodeDecodeError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                with contextlib.suppress(OSError):
                    self._path.unlink()
            elif not self._warned:
                self._warned = True
                message = f"Tool vectors cannot be kept in {self._path} ({error}). Set UIMCP_CACHE_DIR."
                warnings.warn(message, UIMCPWarning, stacklevel=1)


def _keep_newest(database: sqlite3.Connection, table: str, rows: int) -> None:
    """Delete a table's oldest rows. SQLite numbers rows in the order of writing, and reuses the space."""
    database.execute(f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?", (rows,))


def _key(model: bytes, text: str) -> bytes:
    return hashlib.sha256(model + text.encode(errors="replace")).digest()
