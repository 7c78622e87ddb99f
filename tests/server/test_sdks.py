"""`uimcp serve` on each SDK, under the clients of both SDKs and both generations of the protocol."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support import ROOT, need, upstream
from tests.support.serving import SERVE, config_of, over_http, text_of


def python_with(sdk):
    if version("mcp").startswith(f"{sdk}."):
        return sys.executable
    if sdk == 1:
        pytest.skip("the run under mcp 1 covers both SDKs together")
    need(
        python := os.environ.get("UIMCP_TEST_MCP2_PYTHON"), "needs UIMCP_TEST_MCP2_PYTHON, a Python with [mcp2,sqlite]"
    )
    return python


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return [config_of(tmp_path, bakery=upstream.entry(tmp_path, "bakery")), "--grant", "bakery"]


def check_client(folder, server_sdk, client_sdk, mode, *target):
    command = [python_with(client_sdk), ROOT / "tests/support/sdk_client.py", folder, mode, *target]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen, is_modern = json.loads(done.stdout), (server_sdk, mode) == (2, "auto")
    assert (seen["protocol"] == "2026-07-28") == is_modern
    assert "bake(loaves?" in str(seen["tools"]) and upstream.INSTRUCTIONS in str(seen["tools"])
    assert seen["whole"]["content"] == upstream.EVERY_KIND["content"] and seen["whole"]["_meta"]["oven"] == 3
    assert seen["whole"]["structuredContent"] == upstream.EVERY_KIND["structuredContent"]
    assert seen["list"]["structuredContent"] == ([1] if is_modern else {"result": [1]})
    assert text_of(seen["baked"]) == "bake done" and seen["progress"] == [[1, 2, "loaf 1"], [2, 2, "loaf 2"]]
    answers = [json.loads(text_of(result)) for result in seen["asked"]]
    assert answers == 2 * [{"action": "accept", "content": {"kind": "Which? Rye."}}]
    assert ["did not run" in text_of(result) for result in seen["discarded"]] == [True, False]  # for each session anew
    assert not any(result["isError"] for result in seen["discarded"])
    assert str(seen["later"]).count("water_plants") == str(seen["tools"]).count("water_plants") + 1


@pytest.mark.parametrize(("server", "client", "mode"), [(1, 2, "auto"), (2, 1, "legacy"), (2, 2, "auto")])
def test_over_stdio(server, client, mode, options, tmp_path):
    check_client(tmp_path, server, client, mode, python_with(server), *SERVE, *options)


@pytest.mark.parametrize(
    ("server", "clients"), [(1, [(1, "legacy"), (2, "auto")]), (2, [(2, "auto"), (2, "legacy"), (1, "legacy")])]
)
def test_over_http(server, clients, options, tmp_path):
    with over_http(*options, python=python_with(server)) as (url, _):
        for client, mode in clients:
            check_client(tmp_path, server, client, mode, url)
