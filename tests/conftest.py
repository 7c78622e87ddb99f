import os

import pytest
from hypothesis import HealthCheck, settings
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import ConfigError, LocalEmbeddings, Memory
from tests.support import SHARED, need
from tests.support.postgres import Postgres
from tests.support.providers import Providers
from tests.support.ways import WAYS

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if (SHARED / "tiktoken").is_dir():
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(SHARED / "tiktoken"))
for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
    del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    os.environ["UIMCP_CACHE_DIR"] = str(tmp_path_factory.mktemp("vectors"))
    os.environ["UIMCP_STORE"] = str(tmp_path_factory.mktemp("store") / "store.sqlite")


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture(params=["lean", "cached"])
def policy(request):
    return request.param


@pytest.fixture(scope="session")
def local_model():
    try:
        model = LocalEmbeddings()
        model.embed_query("ready?")
    except ConfigError as error:
        need(False, f"the embedding model cannot be had: {error}")
    return model


@pytest.fixture
def providers():
    server = Providers()
    yield server
    server.close()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return (
        tmp_path / "store.sqlite" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "memory":
        yield InMemoryStore()
        return
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with Memory.open(url or tmp_path / "store.sqlite") as memory:
        yield memory.store
