"""`uimcp serve` as a proxy: upstreams that are late, down or slow, and results that arrive as they were sent."""

import contextlib
import json
import os
import shlex
import sys
from unittest import mock

import psutil
import pytest

from langchain_uimcp import ActionError, Catalog, Macros, Registry
from langchain_uimcp.server.tools import FixedTools
from langchain_uimcp.server.upstreams import Upstreams
from tests.support import ROOT, need, upstream
from tests.support.cli import uimcp
from tests.support.live_mcp import ProtocolServer
from tests.support.serving import SERVE, config_of, eventually, over_stdio, text_of
from tests.support.upstream import EVERY_KIND, INSTRUCTIONS, entry, ran, received, tool

CHANGED = "notifications/tools/list_changed"


def cancellations(folder, name):
    return sum(message.get("method") == "notifications/cancelled" for message in received(folder, name))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("upstreams")


@pytest.fixture(scope="module")
def client(folder):
    (folder / "patient.json").write_text(json.dumps({"tools": [tool("stall", "Never answer.")], "instructions": ""}))
    servers = {
        "bakery": entry(folder, "bakery", disabledTools=["grow"], timeout=90_000),
        "patient": entry(folder, "patient"),
    }
    with over_stdio(config_of(folder, **servers), "--grant", "*", "--timeout", "0.5") as client:
        assert INSTRUCTIONS in str(client.tools())
        client.said("tools_find", query=["echo", "bake", "ask", "bakery/stall", "patient/stall"])
        yield client


@pytest.mark.parametrize(
    "result",
    [
        EVERY_KIND,
        EVERY_KIND | {"isError": True},
        {"content": [], "structuredContent": {"eur": 4}},
        {"content": [{"type": "resource_link", "uri": "HTTPS://Example.com", "name": "a"}]},
    ],
)
def test_a_result_arrives_as_it_was_sent(client, result):
    assert client.result("tools_call", name="echo", arguments={"result": result}) == {"isError": False} | result


def test_a_block_that_mcp_does_not_define_becomes_text_and_costs_no_other(client):
    sent = {"content": [{"type": "text", "text": "kept"}, {"type": "video", "url": "v.mp4"}]}
    assert client.said("tools_call", name="echo", arguments={"result": sent}) == 'kept\n{"type":"video","url":"v.mp4"}'


@pytest.mark.parametrize("odd", ['"\\ud83d"', "1e999", "[" * 150 + "]" * 150, "[" * 400 + "]" * 400], ids=len)
def test_an_odd_value_costs_neither_the_text_nor_the_connection(client, odd):
    sent = f'{{"content": [{{"type": "text", "text": "kept"}}], "structuredContent": {{"odd": {odd}}}}}'
    assert client.said("tools_call", name="echo", arguments={"json": sent}) == "kept"


def test_opcodes_keep_the_blocks_that_their_summary_lacks(client):
    result = client.result("run_opcodes", opcodes=f"bakery#bake; bakery#echo({json.dumps(EVERY_KIND)})")
    assert result["content"][0]["text"].startswith("1. bake done\n2. one")
    assert "structuredContent" not in result  # some clients would show the model nothing else
    assert result["content"][1:] == [block for block in EVERY_KIND["content"] if block["type"] != "text"]


def test_cancelling_reaches_the_upstream_and_no_later_step_runs(client, folder):
    request = client.start("run_opcodes", opcodes="bakery#stall; bakery#bake")
    eventually(lambda: "stall" in ran(folder, "bakery"))
    # The other server's call ends after --timeout, which this one's own entry overrides.
    assert "within 0.5 s" in client.said("tools_call", name="patient/stall")
    assert cancellations(folder, "bakery") == 0
    client.send(method="notifications/cancelled", params={"requestId": request})
    eventually(lambda: cancellations(folder, "bakery") and cancellations(folder, "patient"))
    client.said("tools_call", name="echo", arguments={"result": {"content": []}})
    assert ran(folder, "bakery")[-2:] == ["stall", "echo"]


def test_a_question_is_not_put_to_a_client_that_takes_none(client):
    assert "accept" not in client.said("tools_call", name="ask")
    assert "elicitation/create" not in client.notifications


def test_a_tool_that_the_config_disables_is_neither_offered_nor_run(client, folder):
    assert "grow" not in str(client.tools()) + client.said("tools_find", query=["grow", "add a tool"])
    assert client.result("tools_call", name="bakery/grow")["isError"]
    assert client.result("run_opcodes", opcodes="bakery#grow")["isError"]
    assert "grow" not in ran(folder, "bakery")


def test_upstreams_join_as_they_come_with_their_instructions(tmp_path):
    for name in ("down", "slow"):
        own = {"tools": [tool(f"{name}_job", "A job."), tool("bake", "Bake.")], "instructions": f"Mind {name}."}
        (tmp_path / f"{name}.json").write_text(json.dumps(own))
        (tmp_path / f"{name}.{name}").touch()
    (tmp_path / "hung.slow").touch()
    config = config_of(tmp_path, **{name: entry(tmp_path, name) for name in ("down", "slow", "hung", "bakery")})
    # The second name is the one that the tool would have had with every server up.
    with over_stdio(config, "--grant=*", "--connect-timeout=600", "--archived=bakery_bake") as client:
        assert client.handshake["capabilities"]["tools"]["listChanged"]
        assert "discard" in str(tools := client.tools()) and "_job" not in str(tools)
        assert "archived" in client.said("tools_call", name="bakery/bake")
        found = client.said("tools_find", query="echo")
        assert "'hung' is still starting" in found and "'down' is unavailable" in found

        waiting = client.start("tools_call", name="slow_job", arguments={})
        (tmp_path / "slow.slow").unlink()
        held = text_of(client.reply(waiting))
        assert "slow_job did not run" in held and "Mind slow." in held and ran(tmp_path, "slow") == []
        assert client.said("tools_call", name="slow_job") == "slow_job done"
        client.hears(CHANGED)

        (tmp_path / "down.down").unlink()
        client.hears(CHANGED)  # with no request for it
        assert "down_job" in str(tools := client.tools()) and "Mind down." in str(tools)
        assert client.said("run_opcodes", opcodes="down#down_job") == "down_job done"
        children = psutil.Process(client.process.pid).children(recursive=True)
    assert psutil.wait_procs(children, 20)[1] == []


def test_a_late_upstreams_instructions_come_before_even_a_read(tmp_path):
    (tmp_path / "bakery.slow").touch()
    config = {"configurable": {"thread_id": "one"}}
    with contextlib.closing(Catalog(embeddings=None)) as catalog:
        upstreams = Upstreams(catalog, config_of(tmp_path, bakery=entry(tmp_path, "bakery")))
        tools = FixedTools(catalog, upstreams=upstreams, grants=["*"], read_only=["*"])
        with mock.patch("langchain_uimcp.server.tools.LIST_WAIT", 0):
            tools.list_tools(config)
        (tmp_path / "bakery.slow").unlink()
        assert INSTRUCTIONS in tools.answer("tools_call", {"name": "bake"}, config).text
        assert ran(tmp_path, "bakery") == []
        assert tools.answer("tools_call", {"name": "bake"}, config).text == "bake done"


def test_a_refusal_does_not_repeat_a_secret_argument(tmp_path):
    fields = {"user": {"type": "string"}, "password": {"type": "string"}, "pin": {"type": "string", "writeOnly": True}}
    (tmp_path / "bank.json").write_text(json.dumps({"tools": [tool("refuse", "Log in.", fields)]}))
    with contextlib.closing(Catalog(embeddings=None)) as catalog:
        upstreams = Upstreams(catalog, config_of(tmp_path, bank=entry(tmp_path, "bank")))
        tools = FixedTools(catalog, upstreams=upstreams, grants=["*"], read_only=["*"])
        call = {"name": "refuse", "arguments": {"user": "alice", "password": "hunter22", "pin": "9876"}}
        answer = tools.answer("tools_call", call, {"configurable": {"thread_id": "one"}})
    assert answer.message.status == "error"
    assert "{'user': 'alice', 'password': '***', 'pin': '***'}" in answer.text


def test_a_search_waits_for_an_upstream_and_lean_lists_nothing(tmp_path):
    (tmp_path / "bakery.slow").touch()
    with over_stdio(config_of(tmp_path, bakery=entry(tmp_path, "bakery")), "--grant=*", "--policy=lean") as client:
        assert "Not connected yet: bakery." in client.handshake["instructions"]
        waiting = client.start("tools_find", query="bake some bread")
        (tmp_path / "bakery.slow").unlink()
        assert "bake(" in (found := text_of(client.reply(waiting))) and upstream.INSTRUCTIONS in found
        assert "discard" not in str(client.tools())
        assert "did not run" in client.said("tools_call", name="discard")
        assert client.said("tools_call", name="discard", arguments={"all": True}) == "discard done"


def test_calls_sent_in_parallel_to_an_unread_tool_are_all_held(tmp_path):
    (tmp_path / "bakery.slow").touch()
    with over_stdio(config_of(tmp_path, bakery=entry(tmp_path, "bakery")), "--grant=*") as client:
        calls = [client.start("tools_call", name="bake", arguments=each) for each in ({}, {"loaves": 1}, {})]
        client.ask("ping")
        (tmp_path / "bakery.slow").unlink()
        results = (json.loads(line)["result"] for line in client.process.stdout if '"result"' in line)
        assert all("did not run yet" in text_of(next(results)) for _ in calls)
        assert ran(tmp_path, "bakery") == []
        assert client.said("tools_call", name="bake") == "bake done"


def test_an_upstream_that_dies_comes_back(client):
    for child in (children := psutil.Process(client.process.pid).children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):  # it may have gone with its parent
            child.kill()
    psutil.wait_procs(children, 20)
    eventually(lambda: client.said("tools_call", name="bake") == "bake done")


def test_an_upstream_of_the_stateless_revision_serves_a_client_that_shakes_hands(tmp_path):
    with (
        ProtocolServer(tmp_path, "stateless-http") as server,
        over_stdio(config_of(tmp_path, s=server.entry), "--grant=s", elicitation={}) as client,
    ):
        assert "Be brief." in client.said("tools_find", query=["s/delete", "s/work"])
        answer = {"action": "accept", "content": {"sure": True}}
        result = client.result("tools_call", name="delete", arguments={"times": 2})
        assert json.loads(text_of(result)) == ["it", answer, answer] and result.keys() == {"content", "isError"}
        work = {"name": "tools_call", "arguments": {"name": "work"}, "_meta": {"progressToken": 0}}
        client.reply(client.request("tools/call", **work))
        assert client.notifications.count("notifications/progress") == 2


@pytest.mark.parametrize(("option", "message"), [("--timeout=0", "above 0"), ("--policy=short", "Unknown policy")])
def test_a_bad_option_is_named(option, message):
    refused = uimcp("serve", "--lexical", option)
    assert refused.returncode == 1 and message in refused.stderr


def test_a_calls_meta_reaches_the_upstream(client, folder):
    meta = {"example.com/tenant": "north", "progressToken": "ours"}
    client.reply(client.request("tools/call", name="run_opcodes", arguments={"opcodes": "bakery#bake"}, _meta=meta))
    sent = [each for each in received(folder, "bakery") if each.get("method") == "tools/call"][-1]["params"]["_meta"]
    assert sent["example.com/tenant"] == "north" and sent["progressToken"] != "ours"


def test_a_config_that_names_this_server_does_not_start_it_again(tmp_path):
    own = [*SERVE, str(tmp_path / "mcp.json")]
    servers = {
        "plain": {"command": sys.executable, "args": [*SERVE, "mcp.json"], "cwd": str(tmp_path)},
        "hidden": {"command": "sh", "args": ["-c", shlex.join([sys.executable, *own])], "cwd": str(ROOT)},
        "the bakery": entry(tmp_path, "bakery"),
    }
    with over_stdio(config_of(tmp_path, **servers), "--grant=*") as client:
        eventually(lambda: "'hidden' is unavailable" in client.said("tools_find", query="the_bakery/bake"))
        assert "plain" not in client.said("tools_find", query="the_bakery/bake") + str(client.tools())
        assert client.said("run_opcodes", opcodes="the_bakery#bake") == "bake done"
    assert sum(each.get("method") == "initialize" for each in received(tmp_path, "bakery")) == 1


def test_stored_apps_and_macros_work_beside_upstreams_and_steps_need_grants(tmp_path):
    config, store = config_of(tmp_path, **{name: entry(tmp_path, name) for name in "ab"}), tmp_path / "store.sqlite"
    (tmp_path / "other").mkdir()
    with Registry(Catalog(embeddings=None), store=store) as registry:
        macros = Macros(registry)
        registry.register_app(config_of(tmp_path / "other", stored=entry(tmp_path, "stored")))
        for name in "ab":
            registry.register_app(config, name)
            macros.save(f"call {name}/bake()", f"use_{name}")
            macros.promote(f"use_{name}")
        registry.grant("a", "stored")
    with over_stdio(config, "--store", store, "--read-only=*") as client:
        assert "use_a" in (listed := str(client.tools())) and "use_b" not in listed
        assert "bake done" in client.said("tools_call", name="use_a")
        assert "bake done" in client.said("tools_call", name="stored/bake")
        for name in ("use_b", "b/bake"):
            assert "not granted" in client.said("tools_call", name=name)
    assert [ran(tmp_path, name) for name in ("a", "b", "stored")] == [["bake"], [], ["bake"]]


@pytest.mark.parametrize(
    ("grants", "granted"),
    [([], []), (["other"], []), (["bakery:click"], []), (["BAKERY#b*"], ["bake"]), (["bakery:call"], ["bake", "ask"])],
)
def test_without_a_store_an_upstream_runs_only_what_is_granted(grants, granted, tmp_path):
    config = {"configurable": {"thread_id": "one"}}
    with contextlib.closing(Catalog(embeddings=None)) as catalog:
        upstreams = Upstreams(catalog, config_of(tmp_path, bakery=entry(tmp_path, "bakery")))
        tools = FixedTools(catalog, upstreams=upstreams, grants=grants, archived=["grow"], read_only=["*"])
        upstreams.wait_for_start()
        for _ in ("before the first opcode", "after it"):
            listed = str(tools.list_tools(config))
            assert [name for name in ("bake", "ask", "grow") if f"{name}(" in listed] == granted
            for name in ("bake", "ask", "grow"):
                refusal = pytest.raises(ActionError, match="archived" if name == "grow" else "not granted")
                with contextlib.nullcontext() if name in granted else refusal:
                    tools.answer("tools_call", {"name": name}, config)
            for name in ("bake", "ask", "grow"):
                answer = tools.answer("run_opcodes", {"opcodes": f"bakery#{name}"}, config)
                assert (answer.message.status == "success") == (name in granted)
    assert ran(tmp_path, "bakery") == 4 * granted


def test_a_call_that_is_cancelled_while_its_upstream_starts_does_not_run(tmp_path):
    (tmp_path / "bakery.slow").touch()
    with over_stdio(config_of(tmp_path, bakery=entry(tmp_path, "bakery")), "--grant=*", "--read-only=*") as client:
        request = client.start("tools_call", name="discard")
        client.ask("ping")
        client.send(method="notifications/cancelled", params={"requestId": request})
        client.ask("ping")
        (tmp_path / "bakery.slow").unlink()
        for _ in range(2):
            assert "bake done" in client.said("tools_call", name="bake")
    assert ran(tmp_path, "bakery") == ["bake", "bake"]


def test_no_store_is_created(tmp_path):
    with over_stdio("--store", tmp_path / "new" / "store.sqlite") as client:
        assert all(each["_meta"]["anthropic/alwaysLoad"] for each in client.tools())
    assert not (tmp_path / "new").exists()


def test_sqlite_is_needed_only_for_a_store_that_exists(tmp_path, monkeypatch):
    need(sys.platform == "linux", "needs XDG_DATA_HOME")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['langgraph.store.sqlite'] = None\n")
    path = os.pathsep.join(map(str, [tmp_path, ROOT]))
    monkeypatch.setenv("PYTHONPATH", path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("UIMCP_STORE")
    config = config_of(tmp_path, bakery=entry(tmp_path, "bakery"))
    with over_stdio(config, "--grant", "bakery", "--read-only", "echo") as client:
        result = client.result("tools_call", name="echo", arguments={"result": EVERY_KIND})
        assert result["structuredContent"]["left"] is None and "echo(" in result["structuredContent"]["uimcp_notes"][0]
    default = tmp_path / "langchain-uimcp" / "store.sqlite"
    assert not default.exists()
    default.parent.mkdir(exist_ok=True)
    default.touch()
    assert "[sqlite]" in uimcp("serve", config, "--lexical", PYTHONPATH=path).stderr
