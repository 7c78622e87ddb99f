"""A stdio server's lines, through our own transport and through the SDK's, which Windows uses."""

import sys

import pytest

from tests.support import need_modules
from tests.support.live_mcp import live, run

NOISY = r"""
import json, os, sys, time
out = sys.stdout.buffer
out.write(b"Starting with " + os.environ["APP_KEY"].encode() + b"\r\n\r\n[1]\n")
about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "n", "version": "1"}}
for request in map(json.loads, sys.stdin.buffer):
    text = request.get("params", {}).get("arguments", {}).get("text", "")
    result = {
        "initialize": about,
        "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{text} BAD \ud83d {os.getcwd()}"}]},
    }.get(request["method"])
    if "id" in request:
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        line = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode().replace(b"BAD", b"\xff")
        for part in (b"{\r", line[1:] + b"\r\n"):
            out.write(part), out.flush(), time.sleep(0.01)
"""


@pytest.mark.parametrize("is_windows", [False, True])
def test_a_server_is_understood_through_noise_and_bad_text(is_windows, tmp_path, monkeypatch, caplog):
    need_modules("mcp")
    monkeypatch.setattr("langchain_uimcp.mcp_client.process._IS_WINDOWS", is_windows)
    entry = {"command": sys.executable, "args": ["-S", "-c", NOISY], "env": {"APP_KEY": "s3cret"}, "cwd": str(tmp_path)}
    with live({"noisy": entry}) as catalog:
        for text in ("é\u2028\n", "long" * 100_000):
            assert run(catalog, "echo", text=text).text == f"{text} \ufffd \ufffd {tmp_path}"
    assert "Starting with ***" in caplog.text and "s3cret" not in caplog.text


STOPS_READING = r"""
import json, os, sys, time
about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "n", "version": "1"}}
results = {"initialize": about, "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}}
while (line := sys.stdin.buffer.readline(10_000)).endswith(b"\n"):
    if "id" in (request := json.loads(line)):
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
os.close(0)
time.sleep(60)
"""


def test_a_call_does_not_wait_for_a_server_that_closed_its_stdin_on_it(monkeypatch):
    need_modules("mcp")
    monkeypatch.setattr("langchain_uimcp.mcp_client.process._EXIT_SECONDS", 0.1)
    with live({"s": {"command": sys.executable, "args": ["-S", "-c", STOPS_READING]}}, call_timeout=10) as catalog:
        assert "lost in mid-call" in run(catalog, "echo", text="long" * 500_000).text
