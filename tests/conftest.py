import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import SHARED, need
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
def _private_vector_cache(tmp_path_factory):
    os.environ["UIMCP_CACHE_DIR"] = str(tmp_path_factory.mktemp("vectors"))


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture(params=["lean", "cached"])
def policy(request):
    return request.param


@pytest.fixture(scope="session")
def local_model():
    from langchain_uimcp import ConfigError, LocalEmbeddings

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
