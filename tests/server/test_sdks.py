"""`uimcp serve` on each SDK, under the Python and TypeScript clients and both generations of the protocol."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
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


def check_passed_on(folder, seen):
    assert (seen["resources"], seen["prompts"]) == (upstream.OFFERS["resources"], upstream.OFFERS["prompts"])
    assert seen["read"] == [{"uri": "shop://orders/7", "text": "bakery: shop://orders/7"}]
    assert seen["prompt"][0]["content"]["text"] == "bakery: greet you"
    last = [each for each in upstream.received(folder, "bakery") if each.get("method") == "tools/call"][-1]
    assert last["params"]["_meta"]["example.com/tenant"] == "north"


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
    assert bool(seen["handle"]) == ("uimcp_session" in str(seen["tools"])) == (is_modern and target[0].endswith("/mcp"))
    check_passed_on(folder, seen)
    assert str(seen["later"]).count("water_plants") == str(seen["tools"]).count("water_plants") + 1


@pytest.mark.parametrize(("server", "client", "mode"), [(1, 2, "auto"), (2, 1, "legacy"), (2, 2, "auto")])
def test_over_stdio(server, client, mode, options, tmp_path):
    check_client(tmp_path, server, client, mode, python_with(server), *SERVE, *options)


@pytest.mark.parametrize(
    ("server", "clients"),
    [(1, [(1, "legacy", ""), (2, "auto", "")]), (2, [(2, "auto", ""), (2, "auto", "?work"), (1, "legacy", "")])],
)
def test_over_http(server, clients, options, tmp_path):
    with over_http(*options, python=python_with(server)) as (url, _):
        for client, mode, query in clients:
            check_client(tmp_path, server, client, mode, url + query)


def test_calls_without_a_session_share_nothing(options, tmp_path):
    def discard(**handle):
        about = {"protocolVersion": "2026-07-28", "clientCapabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}
        params = {"name": "tools_call", "arguments": {"name": "discard", **handle}, "_meta": meta}
        reply = http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, timeout=30)
        return text_of(json.loads(re.search(r"\{.+", reply.text)[0])["result"])

    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2026-07-28"}
    headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "tools_call"}
    with over_http(*options, python=python_with(2)) as (url, _), httpx.Client(headers=headers, trust_env=False) as http:
        answers = [discard(), discard(), discard(uimcp_session="made up"), discard(uimcp_session="made up")]
        assert all("did not run" in answer for answer in answers) and upstream.ran(tmp_path, "bakery") == []
        assert discard(uimcp_session=re.search('"uimcp_session": "(.+?)"', answers[0])[1]) == "discard done"


@pytest.mark.parametrize("server", [1, 2])
def test_under_the_typescript_client(server, options, tmp_path):
    modules = Path(os.environ.get("UIMCP_TEST_NODE_MODULES", "none"))
    need((modules / "@modelcontextprotocol/sdk").is_dir(), "needs UIMCP_TEST_NODE_MODULES, with the SDK from npm")

    def check(*target):
        command = ["node", ROOT / "tests/support/sdk_client.cjs", json.dumps(upstream.EVERY_KIND), *target]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"NODE_PATH": str(modules)})
        assert done.returncode == 0, done.stderr
        seen = json.loads(done.stdout)
        assert "bakery" in seen["instructions"] and "bake(loaves?" in str(seen["tools"])
        assert ["did not run" in text_of(result) for result in seen["discarded"]] == [True, False]
        assert seen["whole"]["content"] == upstream.EVERY_KIND["content"]
        assert json.loads(text_of(seen["asked"])) == {"action": "accept", "content": {"kind": "Rye."}}
        assert seen["refused"] == -32002 and seen["completed"] == ["bakery"]
        check_passed_on(tmp_path, seen)

    check(python_with(server), *SERVE, *options)
    with over_http(*options, python=python_with(server)) as (url, _):
        check(url)
