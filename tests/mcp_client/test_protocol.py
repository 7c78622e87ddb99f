"""Progress, cancellation, listing and outages, on each transport and both generations of the protocol."""

import asyncio
import json
import logging
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import need_modules
from tests.support.live_mcp import ProtocolServer, live, run
from tests.support.model import Scripted, call
from tests.support.processes import wait_until
from tests.support.ways import Agent

pytestmark = pytest.mark.filterwarnings("ignore:MCP server")
HELLO = {"messages": [("user", "Hello")]}


@pytest.fixture(autouse=True)
def _sdk():
    need_modules("mcp")


@pytest.fixture(params=ProtocolServer.KINDS)
def server(request, tmp_path):
    with ProtocolServer(tmp_path, request.param) as server:
        yield server


def cancelled_naps(server):
    if server.arguments[-2:] == ["stateless", "http"]:
        return len([event for event in server.got("hung up") if event["on"] == "nap"])
    naps = {event["id"] for event in server.got("tools/call") if event["params"]["name"] == "nap"}
    return len(naps & {event["params"]["requestId"] for event in server.got("notifications/cancelled")})


def test_a_key_in_a_servers_odd_messages_is_not_logged_and_its_requests_are_answered(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    key = "swordfish-1234"
    odd = [
        {"id": "a", "method": "sampling/createMessage", "params": {"messages": key}},
        {"id": "b", "method": "ping"},
        {"method": "unheard/of", "params": {"key": key}},
        {"id": key, "result": {}},
    ]
    server = ProtocolServer(tmp_path, "handshake-stdio")
    with live({"s": server.entry | {"env": {"API_KEY": key}}}) as catalog:
        assert run(catalog, "echo", send_first=odd).status == "success"
        wait_until(lambda: len(server.got(None)) == 2)
    replies = {reply["id"]: reply for reply in server.got(None)}
    assert replies["a"]["error"]["code"] == -32601 and replies["b"]["result"] == {}
    assert key not in caplog.text and logging.getLogger().filters == []


def test_malformed_tools_and_odd_results_cost_only_themselves(server, caplog):
    with server.catalog(fail_fast=True, call_timeout=20) as catalog:
        assert len(catalog) == 8 and "'bare' has no inputSchema" in caplog.text
        assert json.loads(run(catalog, "echo", empty=None).text) == {"empty": None}
        odd = run(catalog, "odd", depth=300 if "stdio" in server.arguments else 1)
        assert odd.status == "success" and odd.text.startswith("cut \ufffd...") and "hologram" in odd.text
        assert "cannot be given here" in run(catalog, "sample").text
        run(catalog, "change")
        wait_until(lambda: "s/grown" in catalog.names)


async def test_progress_goes_to_the_custom_stream(server):
    async with server.catalog() as catalog:
        agent = Agent("middleware", Scripted(script=[call("work"), "Done."] * 2), catalog, always=["s/*"])
        events = [event async for event in agent.graph.astream(HELLO, agent.config(), stream_mode="custom")]
        events += agent.graph.stream(HELLO, agent.config(), stream_mode="custom")
    about = {"type": "mcp_progress", "server": "s", "tool_name": "work", "total": 2, "message": None}
    assert [e for e in events if e.get("type") == "mcp_progress"] == [about | {"progress": n} for n in (1, 2, 1, 2)]


def test_a_call_that_is_given_up_tells_the_server(server):
    def has_begun(count):
        wait_until(lambda: len(server.got("tools/call")) == count)

    async def cancel():
        task = asyncio.create_task({tool.name: tool for tool in catalog}["nap"].ainvoke({}))
        await asyncio.to_thread(has_begun, 1)
        task.cancel()

    def press_control_c():
        has_begun(2)
        signal.raise_signal(signal.SIGUSR1)

    with server.catalog() as catalog:
        asyncio.run(cancel())
        wait_until(lambda: cancelled_naps(server) == 1)
        usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=press_control_c).start()
            run(catalog, "nap")
        signal.signal(signal.SIGUSR1, usual)
        wait_until(lambda: cancelled_naps(server) == 2)
    server.log.write_text("")
    with live({"s": server.entry | {"timeout": 0.4}}) as catalog:
        assert "did not answer within 0.4 s" in run(catalog, "nap").text
        wait_until(lambda: cancelled_naps(server) == 1)


@pytest.mark.parametrize("fault", ["failing", "hanging", "endless"])
def test_a_bad_relisting_costs_no_call(tmp_path, fault):
    server = ProtocolServer(tmp_path, "handshake-stdio", fault)
    with server.catalog(connect_timeout=3600) as catalog, ThreadPoolExecutor() as pool:
        pid, under_way = run(catalog, "pid").text, pool.submit(run, catalog, "nap", seconds=1)
        assert [run(catalog, "change").status for _ in range(3)] == ["success"] * 3
        assert under_way.result().status == "success" and run(catalog, "pid").text == pid and not catalog.failures
        if fault != "hanging":
            wait_until(lambda: "s/grown" in catalog.names)
    assert len(server.got("tools/list")) < 20


@pytest.mark.parametrize("server", ProtocolServer.KINDS[:2], indirect=True)
def test_a_process_that_dies_while_idle_is_reported_and_comes_back(server):
    with server.catalog() as catalog:
        os.kill(int(run(catalog, "pid").text), signal.SIGKILL)
        wait_until(lambda: "s" in catalog.failures)
        wait_until(lambda: not catalog.failures)
        assert len(server.got("tools/list")) == 2


@pytest.mark.parametrize("server", ProtocolServer.KINDS[2:], indirect=True)
def test_a_web_server_that_dies_is_reported_and_comes_back(server):
    with server.catalog(call_timeout=3600) as catalog, ThreadPoolExecutor() as pool:
        under_way = pool.submit(run, catalog, "nap")
        wait_until(lambda: server.got("tools/call"))
        server.__exit__()
        assert "lost in mid-call" in under_way.result().text
        wait_until(lambda: "s" in catalog.failures)
        with server:
            wait_until(lambda: not catalog.failures)
            time.sleep(0.2)  # for its stream of notifications to open
        wait_until(lambda: "s" in catalog.failures)
    assert len(server.got("tools/call")) == 1


@pytest.mark.parametrize("server", ProtocolServer.KINDS[2:], indirect=True)
def test_an_http_error_costs_only_its_call(server):
    with server.catalog() as catalog, ThreadPoolExecutor() as pool:
        under_way = pool.submit(run, catalog, "nap", seconds=0.5)
        refused, limited, broken = (run(catalog, "echo", status=status).text for status in (401, 429, 500))
        assert under_way.result().status == "success"
    assert "token was refused" in refused and "uimcp login SOURCE s" in refused and "HTTP 429" in limited
    assert ["may have taken effect" in text for text in (refused, limited, broken)] == [False, False, True]


@pytest.mark.parametrize("server", ["stateless-http"], indirect=True)
def test_a_stateless_request_is_repeated_in_its_headers(server):
    with server.catalog() as catalog:
        run(catalog, "echo", region="é")
    headers = server.got("tools/call")[0]["headers"]
    names = ("mcp-protocol-version", "mcp-name", "mcp-param-region")
    assert [headers[name] for name in names] == ["2026-07-28", "echo", "=?base64?w6k=?="]


@pytest.mark.parametrize("server", ["handshake-sse"], indirect=True)
def test_a_url_without_a_type_falls_back_to_sse(server):
    with live({"s": {"url": server.entry["url"]}}, fail_fast=True) as catalog:
        assert run(catalog, "echo").text == "{}"


def test_a_server_that_exits_at_an_unknown_request_still_connects(tmp_path):
    with ProtocolServer(tmp_path, "handshake-stdio", "touchy").catalog(fail_fast=True) as catalog:
        assert run(catalog, "echo").text == "{}"
