import json

import pytest

from langchain_uimcp.mcp_client.config import read_mcp_config


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """Keeps the settings of whoever runs the tests out of them."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.delenv("GEMINI_CLI_HOME", raising=False)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def read(write):
    """Saves a config under a client's file name, and returns its servers by name."""
    return lambda name, content, **variables: {c.name: c for c in read_mcp_config(write(name, content), variables)}
