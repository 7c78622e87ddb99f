"""`uimcp serve`: its three tools, its gates and its transports."""

import json
import re

import httpx
import psutil
import pytest

from langchain_uimcp import ActionError, Macros, UIMCPWarning
from langchain_uimcp.server.tools import FixedTools
from tests.support.cli import uimcp
from tests.support.serving import config_of, over_http, over_stdio, text_of
from tests.support.upstream import entry, ran


@pytest.fixture
def setup(open_notes, tmp_path):
    open_notes(store=tmp_path / "store.sqlite").grant("notes:fill")
    config = config_of(tmp_path, bakery=entry(tmp_path, "bakery"), gone={"command": "no-such"})
    return [config, "--store", tmp_path / "store.sqlite"]


def test_over_stdio_it_finds_calls_and_gates(setup, notes, tmp_path):
    with over_stdio(*setup, "--grant", "bakery#[bgsw]*", "--archived", "bakery/stall") as client:
        tools = client.tools()
        assert [tool["name"] for tool in tools] == ["tools_find", "tools_call", "run_opcodes"]
        assert "bakery, notes" in tools[0]["description"] and "stall" not in str(tools)
        found = client.said("tools_find", query=["note title", "bake some bread", "stall"])
        assert "notes#title(text: string)" in found and "bake(" in found and "stall(" not in found
        assert client.said("run_opcodes", opcodes='notes#title("Hi"); bakery#bake') == "1. Title: Hi\n2. bake done"
        assert client.said("tools_call", name="bake", arguments={}) == "bake done"
        client.said("tools_call", name="bakery/grow", arguments={})
        client.hears("notifications/tools/list_changed")
        assert "water_plants" in client.said("tools_find", query="water")
        for tool, arguments, message in [
            ("run_opcodes", {"opcodes": "notes#save"}, "not granted"),
            ("tools_call", {"name": "notes#save", "arguments": {}}, "not granted"),
            ("tools_call", {"name": "ask", "arguments": {"name": "Ann"}}, "not granted"),
            ("run_opcodes", {"opcodes": "bakery#stall"}, "archived"),
            ("run_opcodes", {"opcodes": "notes#title("}, "column 13"),
            ("run_opcodes", {"opcodes": "gone#anything"}, "'no-such' was not found"),
            ("run_opcodes", {}, "required"),
            ("tools_call", {"name": "baek"}, "Nearest: bake"),
            ("tools_find", {"query": 3}, "must be a task"),
            ("bake", {}, "Run other tools with tools_call"),
        ]:
            text = client.said(tool, **arguments)
            assert text.startswith("error") and message in text
        children = psutil.Process(client.process.pid).children(recursive=True)
    assert children and psutil.wait_procs(children, 20)[1] == []
    assert notes.ran == [("title", {"text": "Hi"})] and ran(tmp_path, "bakery") == ["bake", "bake", "grow"]


def in_new_session(url, opcodes, **headers):
    with httpx.Client(headers={"Accept": "application/json, text/event-stream", **headers}, trust_env=False) as http:

        def post(method, params, **number):
            return http.post(url, json={"jsonrpc": "2.0", "method": method, "params": params, **number}, timeout=30)

        about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        http.headers["Mcp-Session-Id"] = post("initialize", about, id=1).headers["Mcp-Session-Id"]
        post("notifications/initialized", {})
        reply = post("tools/call", {"name": "run_opcodes", "arguments": {"opcodes": opcodes}}, id=2)
        return text_of(json.loads(re.search("data: (.+)", reply.text)[1])["result"])


def test_over_http_each_client_has_its_own_session_and_web_pages_are_kept_out(setup, notes):
    with over_http(*setup, "--read-only", "notes/title") as (url, process):
        assert url.startswith("http://127.0.0.1:")
        for _ in range(2):
            in_new_session(url, 'notes#title("a"); notes#title("b")')
        for header in ({"Origin": "http://example.com"}, {"Host": "example.com"}):
            assert httpx.post(url, json={}, headers=header, trust_env=False).status_code in (403, 421)
        children = psutil.Process(process.pid).children(recursive=True)
    assert psutil.wait_procs(children, 20)[1] == []
    assert len(notes.log) == 4 and len({session for *_, session in notes.log}) == 2


def test_a_token_is_checked_and_is_needed_off_loopback(tmp_path):
    with over_http("--store", tmp_path / "empty.sqlite", UIMCP_TOKEN="sesame") as (url, _):
        assert httpx.post(url, json={}, trust_env=False).status_code == 401
        assert "uimcp apps add" in in_new_session(url, "a#b", Authorization="Bearer sesame")
    refused = uimcp("serve", "--lexical", "--http", "--host", "0.0.0.0")
    assert refused.returncode == 1 and "UIMCP_TOKEN" in refused.stderr


def test_nothing_outside_allow_is_listed_found_suggested_or_run(setup, notes, tmp_path):
    with over_stdio(*setup, "--grant", "*", "--allow", "bakery/bake", "--allow", "bakery/ec*") as client:
        assert "Servers: bakery." in (tools := client.tools())[0]["description"]
        found = client.said("tools_find", query=["note title", "bakery/grow", "bake"])
        assert "bake(" in found and not re.search("notes|grow|gone", found + str(tools))
        assert client.said("tools_call", name="bake", arguments={}) == "bake done"
        assert client.said("run_opcodes", opcodes="bakery#bake") == "bake done"
        for tool, arguments, hidden in [
            ("tools_call", {"name": "bakery/grow"}, '"grow"'),
            ("tools_call", {"name": "groww"}, " grow"),
            ("tools_call", {"name": "discard"}, "stock"),
            ("tools_call", {"name": "notes#save"}, "Save note"),
            ("tools_call", {"name": "run_opcodes", "arguments": {"opcodes": "notes#save"}}, "Save note"),
            ("run_opcodes", {"opcodes": "notes#save"}, "Save note"),
            ("run_opcodes", {"opcodes": "nots#save"}, "notes"),
            ("run_opcodes", {"opcodes": "bakery#gro"}, "grow"),
            ("run_opcodes", {"opcodes": "bakery#bake; bakery#discard"}, "stock"),
        ]:
            text = client.said(tool, **arguments)
            assert text.startswith("error") and hidden not in text
    assert notes.ran == [] and ran(tmp_path, "bakery") == ["bake", "bake"]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_allow_function_is_asked_on_each_request_and_holds_for_a_macros_steps(open_notes, notes, is_async):
    def allow(config):
        return roles[config["configurable"]["thread_id"]]

    async def aallow(config):
        return allow(config)

    def answer(thread, name, /, **arguments):
        try:
            return tools.answer(name, arguments, {"configurable": {"thread_id": thread}}).text
        except ActionError as error:
            return str(error)

    macros = Macros(open_notes(grants="notes"))
    macros.save('app notes\nclick "Save note"\n', "keep")
    macros.promote("keep")
    roles, tools = {"writer": ["keep", "notes/title"]}, FixedTools(macros, aallow if is_async else allow)
    answer("writer", "tools_find", query="notes#title")
    answer("writer", "run_opcodes", opcodes='notes#title("Hi")')
    answer("writer", "tools_call", name="keep")
    with pytest.warns(UIMCPWarning, match="allow failed"):
        answer("stranger", "run_opcodes", opcodes='notes#title("No")')
    assert notes.ran == [("title", {"text": "Hi"})]
    roles["writer"].append("notes/save")
    answer("writer", "tools_find", query="keep")
    answer("writer", "tools_call", name="keep")
    assert notes.ran[1:] == ["save"]
