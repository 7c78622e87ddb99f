"""The file of cached vectors is damaged, or a write to it fails."""

import contextlib
import os
import signal
import sqlite3

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_uimcp import Catalog, UIMCPWarning
from tests.support import DEMO
from tests.support.processes import child, die_on_writing


def search():
    return Catalog.from_file(DEMO / "catalog.json", embeddings=DeterministicFakeEmbedding(size=256)).search("merge")


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    """The right hits, and the file of a cache that is empty."""
    monkeypatch.setenv("UIMCP_CACHE_DIR", str(tmp_path / "other"))
    hits = search()
    monkeypatch.setenv("UIMCP_CACHE_DIR", str(tmp_path))
    return hits, tmp_path / "vectors-v1.sqlite"


def kept_vectors(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM vectors").fetchone()[0]


def fill_cache(pipe, folder, fatal):
    os.environ["UIMCP_CACHE_DIR"] = str(folder)
    die_on_writing(80_000)
    if not fatal:  # the write fails, as on a full disk
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with pytest.warns(UIMCPWarning, match="cannot be kept") as caught:
        hits = search()
    pipe.send((hits, len(caught)))


@pytest.mark.filterwarnings("error::langchain_uimcp.UIMCPWarning")
@pytest.mark.parametrize("fatal", [True, False])
def test_the_vector_cache_recovers_from_our_death_or_a_full_disk_in_mid_write(vectors, fatal):
    hits, path = vectors
    with child(fill_cache, path.parent, fatal) as pipe, pytest.raises(EOFError) if fatal else contextlib.nullcontext():
        assert pipe.recv() == (hits, 1)
    assert search() == hits and kept_vectors(path) == 90


@pytest.mark.parametrize("damage", ["zeroed", "cut", "a bit in each page", "column name"])
def test_damage_within_the_vector_cache_changes_no_hit_and_heals(vectors, damage):
    hits, path = vectors
    search()
    data = bytearray(path.read_bytes())
    if damage == "a bit in each page":
        data[20_000::4096] = bytes(byte ^ 64 for byte in data[20_000::4096])
    elif damage == "column name":
        data = data.replace(b"checksum", b"checksu\xff")
    else:
        data[30_000:] = bytes(len(data) - 30_000 if damage == "zeroed" else 0)
    path.write_bytes(data)
    assert search() == search() == hits and kept_vectors(path) == 90


def test_the_oldest_vectors_go_when_the_cache_is_full(vectors, monkeypatch):
    hits, path = vectors
    monkeypatch.setattr("langchain_uimcp.search.vector_cache._VECTORS_KEPT", 10)
    assert search() == search() == hits
    assert kept_vectors(path) == 10
