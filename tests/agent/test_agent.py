"""What holds in all three ways in."""

import ast
import asyncio
import json
import subprocess
import sys
import threading

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from langchain_uimcp import Catalog, ConfigError, Macros, Policy, Registry, UIMCPWarning
from tests.support.model import Scripted, assert_each_extends_the_last, call, calls, find, use
from tests.support.ways import GRAPH_WAYS, Agent, demo_catalog

REFUND = {"payment_id": "p1", "reason": "fraud"}


@tool
def water_plants(litres: int) -> str:
    """Water the office plants."""
    return f"{litres} litres poured"


@pytest.mark.parametrize("mode", ["invoke", "stream", "ainvoke", "astream"])
@pytest.mark.parametrize("preset", ["paper", "lean", "cached"])
def test_a_hidden_tool_is_found_and_called(way, preset, mode):
    ran = []
    model = Scripted(script=[find("give a payment back, refund"), use("billing_refund_payment", **REFUND)])
    agent = Agent(way, model, demo_catalog(ran), policy=preset)
    messages = agent.say("Hello", mode)
    assert ran == [("sites/billing_refund_payment", REFUND)]
    assert "billing_refund_payment" not in model.seen[0].shown
    assert all(len(seen.shown) < 12 for seen in model.seen)
    assert [(c["name"], c["args"]) for c in messages[3].tool_calls] == [("billing_refund_payment", REFUND)]
    assert (messages[4].name, messages[4].text) == (
        "billing_refund_payment",
        "sites/billing_refund_payment done",
    )
    streamed = [c["name"] for chunk in agent.chunks for c in getattr(chunk, "tool_calls", ()) if c["name"]]
    assert streamed == (["tools_find", "billing_refund_payment"] if "stream" in mode else [])
    assert not any("<tools>" in message.text for message in [*messages, *agent.chunks])


def test_a_plain_list_of_tools_works_too(way, policy):
    model = Scripted(script=[find("water_plants"), use("water_plants", litres=2)])
    agent = Agent(way, model, [*demo_catalog(), water_plants], policy=policy)
    assert agent.say("Hello")[-2].text == "2 litres poured"


def test_a_likely_tool_is_sent_before_the_model_asks(way, policy):
    model = Scripted(script=[use("merge_pull_request", repo="a/b", number=7)])
    Agent(way, model, demo_catalog(), policy=policy).say("Merge pull request 7")
    assert len(model.seen) == 2


def test_each_part_of_a_request_gets_its_tool(way, policy):
    model = Scripted()
    Agent(way, model, demo_catalog(), policy=policy).say("Take a screenshot, and then refund the payment.")
    assert {"browser_screenshot", "billing_refund_payment"} <= model.seen[0].shown


def test_yes_means_what_the_assistant_offered(way, policy):
    model = Scripted(script=["That is done. Shall I refund the payment?"])
    agent = Agent(way, model, demo_catalog(), policy=policy)
    agent.say("Hello")
    agent.say("yes, do it")
    assert "billing_refund_payment" in model.seen[1].shown - model.seen[0].shown


def test_lists_and_parallel_searches_all_count(way, policy):
    both = calls(("tools_find", {"query": ["forget", "emoji reaction"]}), ("tools_find", {"query": "fs/fs.move"}))
    model = Scripted(script=[both])
    Agent(way, model, demo_catalog(), policy=policy).say("Hello")
    assert {"forget", "add_reaction", "fs_move"} <= model.seen[1].shown


def test_the_search_tool_and_an_empty_result_name_the_servers(way, policy):
    model = Scripted(script=[find("xylophone")])
    agent = Agent(way, model, demo_catalog(), policy=policy, archived="memory/*")
    agent.say("Hello")
    for text in (model.seen[0].bound["tools_find"]["description"], agent.results()[0].text):
        assert "codehost" in text and "shell" in text and "memory" not in text


def test_the_list_of_servers_is_capped(way):
    catalog = Catalog(embeddings=None)
    for number in range(300):
        catalog.add(water_plants, server=f"greenhouse-{number}")
    model = Scripted()
    Agent(way, model, catalog, policy="lean").say("Hello")
    description = model.seen[0].bound["tools_find"]["description"]
    assert len(description) < 500 and description.endswith("more.")


@pytest.mark.parametrize("query", ["", [], 7, ["a"] * 1 + [str(n) for n in range(40)]])
def test_a_bad_query_gets_an_error_result(way, query):
    agent = Agent(way, Scripted(script=[find(query)]), demo_catalog())
    agent.say("Hello")
    assert [(r.status, '"query" must be' in r.text) for r in agent.results()] == [("error", True)]


def test_the_papers_name_for_the_search_is_understood(way, policy):
    model = Scripted(script=[call("tools.find", query="forget"), use("forget", memory_id="m")])
    messages = Agent(way, model, demo_catalog(), policy=policy).say("Hello")
    assert messages[1].tool_calls[0]["name"] == model.seen[1].messages[1].tool_calls[0]["name"] == "tools_find"


@pytest.mark.parametrize("name", ["fs_delete", "fs.delete", "fs/fs.delete"])
def test_a_valid_call_to_a_hidden_tool_just_runs(way, policy, name):
    ran = []
    messages = Agent(way, Scripted(script=[call(name, path="a")]), demo_catalog(ran), policy=policy).say("Hello")
    assert ran == [("fs/fs.delete", {"path": "a"})]
    assert messages[1].tool_calls[0]["name"] == "fs_delete"


def test_an_invalid_call_gets_the_schema_and_the_tool(way, policy):
    ran = []
    model = Scripted(script=[call("billing_refund_payment", reason="whim"), use("billing_refund_payment", **REFUND)])
    agent = Agent(way, model, demo_catalog(ran), policy=policy)
    agent.say("Hello")
    error = agent.results()[0]
    assert error.status == "error"
    assert "'payment_id' is a required property" in error.text and "reason: 'whim' is not one of" in error.text
    assert "payment_id: string, amount_cents?: integer" in error.text
    assert ran == [("sites/billing_refund_payment", REFUND)]


def test_a_python_tool_still_coerces_its_arguments(way, policy):
    script = [call("water_plants", litres="3"), call("water_plants", litres="lots")]
    agent = Agent(way, Scripted(script=script), [water_plants], policy=policy)
    agent.say("Hello")
    good, bad = agent.results()
    assert good.text == "3 litres poured"
    assert bad.status == "error" and "litres: 'lots' is not of type 'integer'" in bad.text


@pytest.mark.parametrize("way", GRAPH_WAYS)
def test_every_call_gets_one_result_and_an_unknown_name_gets_the_nearest_few(way, policy):
    step = calls(
        ("merge_pull", {}),
        ("forget", {"memory_id": "m"}),
        ("forget", {}),
        ("tools_call", {"name": 7}),
        ("tools_call", {"name": "no_such_tool", "arguments": {}}),
        ("tools_find", {"query": "recall"}),
    )
    agent = Agent(way, Scripted(script=[step]), demo_catalog(), policy=policy)
    messages = agent.say("Hello")
    results = {result.tool_call_id: result for result in agent.results()}
    ordered = [results[each["id"]] for each in messages[1].tool_calls]
    assert len(agent.results()) == 6
    assert [r.status for r in ordered] == ["error", "success", "error", "error", "error", "success"]
    assert "merge_pull_request" in ordered[0].text and "tools_find" in ordered[0].text
    assert len(ordered[0].text) < 200


def test_pinned_tools_are_always_bound(way, policy):
    model = Scripted()
    Agent(way, model, demo_catalog(), policy=policy, always=["shell/*", "FORGET"]).say("Hello")
    assert {"shell_ps", "shell_kill", "forget"} <= model.seen[0].bound.keys()


def test_an_archived_tool_is_not_shown_found_or_run_until_promoted(way, policy):
    ran = []
    attempts = [
        find(["billing_refund_payment", "refund a payment"]),
        call("billing_refund_payment", **REFUND),
    ]
    attempts.append(call("tools_call", name="sites/billing_refund_payment", arguments=REFUND))
    model = Scripted(script=attempts)
    agent = Agent(way, model, demo_catalog(ran), policy=policy, archived="*refund*", always="*refund*")
    agent.say("Refund the payment")
    assert not ran and not any("billing_refund_payment" in seen.shown for seen in model.seen)
    assert agent.results()[0].artifact.count("sites/billing_refund_payment") == 0
    assert all("archived" in result.text for result in agent.results()[1:])
    agent.uimcp.promote("billing_refund_payment")
    model.script.append(use("billing_refund_payment", **REFUND))
    agent.say("Refund the payment", thread="another")
    assert len(ran) == 1


@pytest.mark.parametrize("way", GRAPH_WAYS)
def test_promotion_for_one_thread_leaves_the_others_alone(way, policy):
    ran, model = [], Scripted()
    agent = Agent(way, model, demo_catalog(ran), policy=policy, archived="sites/*")
    agent.say("Hello")
    agent.graph.update_state(agent.config(), agent.uimcp.promotion("sites/billing_*"))
    model.script += [
        use("billing_refund_payment", **REFUND),
        "Done.",
        call("billing_refund_payment", **REFUND),
    ]
    agent.say("Refund the payment")
    agent.say("Refund the payment", thread="other")
    assert len(ran) == 1 and "archived" in agent.results("other")[0].text


def test_a_pattern_that_matches_nothing_is_reported(way):
    with pytest.warns(UIMCPWarning, match=r"archived='shel/\*' matches no tool. Did you mean 'shell/\*'"):
        Agent(way, Scripted(), demo_catalog(), archived="shel/*").say("Hello")


def test_tools_come_and_go_while_the_agent_runs(way, policy):
    catalog, model = demo_catalog(), Scripted()
    agent = Agent(way, model, catalog, policy=policy)
    agent.say("Hello")
    catalog.add(water_plants, server="office")
    model.script += [find("water the plants"), use("water_plants", litres=1)]
    assert agent.say("Next")[-2].text == "1 litres poured"
    kept = {tool.name: tool for tool in agent.uimcp.tools} if way == "bind_tools" else {}
    assert catalog.remove("office/*", "forget") == ["memory/forget", "office/water_plants"]
    if kept:
        stale = {"name": "forget", "args": {"memory_id": "m"}, "id": "1", "type": "tool_call"}
        assert "no tool named" in kept["forget"].invoke(stale).text
    else:
        model.script += [calls(("water_plants", {"litres": 1}), ("forget", {"memory_id": "m"}))]
        agent.say("Again")
        assert all("no tool named" in result.text for result in agent.results()[-2:])
    if policy == "cached":
        assert_each_extends_the_last(model.seen)


def test_concurrent_threads_see_only_their_own_tools(way, policy):
    names = ["forget", "fs_move", "create_gist", "admin_invite_user", "email_send", "browser_wait"]

    def reply(seen):
        return find(names[int(seen.messages[0].text[0])])(seen) if len(seen.messages) == 1 else "Done."

    model = Scripted(script=[reply] * 12)
    agent = Agent(way, model, demo_catalog(), policy=Policy(preset=policy, top_k=0))

    async def run_all():
        await asyncio.gather(*(agent.asay(f"{n} ok", thread=str(n)) for n in range(6)))

    asyncio.run(run_all())
    finals = {int(seen.messages[0].text[0]): seen.shown for seen in model.seen if len(seen.messages) > 1}
    assert finals == {n: {name} for n, name in enumerate(names)}


def test_embedding_never_runs_on_the_event_loop(way):
    threads = set()

    class Watched(DeterministicFakeEmbedding):
        def _get_embedding(self, seed):
            threads.add(threading.current_thread())
            return super()._get_embedding(seed)

    model = Scripted(script=[find("refund a payment")])
    Agent(way, model, demo_catalog(embeddings=Watched(size=7))).say("Hello there", "ainvoke")
    assert threads and threading.current_thread() not in threads


def test_explain_matches_what_was_sent(way, policy):
    model = Scripted(script=[find("forget"), use("forget", memory_id="m"), call("recall", no="x"), "Done."])
    agent = Agent(way, model, demo_catalog(), policy=policy, always="fs_read", archived="fs.delete")
    agent.say("Hello")
    agent.say("Now merge the pull request")
    why = agent.uimcp.explain(agent.state())
    assert {verdict.name for verdict in why if verdict.bound} == model.seen[-1].shown
    assert why["forget"].recency == pytest.approx(0.8825, abs=1e-3)
    assert why["recall"].recency == 0
    likely = why["codehost/merge_pull_request"]
    assert (likely.reason, likely.tier) == ("likely", "summoned") and likely.tokens > 30
    assert likely.priority == pytest.approx(1 + likely.context) and likely.context > 0.5
    assert (why["fs_delete"].bound, why["fs_delete"].reason, why["fs_read"].tier) == (
        False,
        "archived",
        "always",
    )
    assert why["admin_list_users"].reason == "below threshold"
    assert "+ merge_pull_request" in str(why)


def test_an_imported_history_is_read_from_its_messages(way):
    model = Scripted()
    agent = Agent(way, model, demo_catalog(), policy="lean")
    asked = [
        {"name": "forget", "args": {"memory_id": "m"}, "id": "1"},
        {"name": "a.b c", "args": {}, "id": "2"},
    ]
    history = [
        ("user", "Hello"),
        AIMessage("", tool_calls=asked),
        ToolMessage("ok", tool_call_id="1"),
        ToolMessage("ok", tool_call_id="2"),
        AIMessage("", tool_calls=[{"name": "tools_find", "args": {"query": "x"}, "id": "3"}]),
        ToolMessage("Loaded fs_move, create_gist", tool_call_id="3"),
    ]
    (agent.graph or agent.uimcp).invoke({"messages": history}, agent.config())
    assert {"forget", "fs_move", "create_gist"} <= model.seen[0].shown
    assert model.seen[0].messages[1].tool_calls[1]["name"] == "a_b_c"


def test_provider_side_tools_pass_through(way, policy):
    model = Scripted()
    Agent(way, model, [{"type": "web_search"}, *demo_catalog()], policy=policy).say("Hello")
    assert {"type": "web_search"} in model.seen[0].tools


def test_no_schema_is_in_a_lean_request_twice(way):
    model = Scripted(script=[find("forget"), find("forget")])
    Agent(way, model, demo_catalog(), policy="lean").say("Hello")
    assert json.dumps(model.seen[-1].blocks).count("Remove a memory for good") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "cheap"}, "Unknown policy 'cheap'. Use one of auto, directory"),
        ({"embeddings": "openai"}, "must be a LangChain Embeddings"),
        ({"always": [water_plants]}, "Name a tool by its name"),
    ],
)
def test_bad_options_are_refused_at_once(way, options, message):
    with pytest.raises(ConfigError, match=message):
        Agent(way, Scripted(), [water_plants], **options)


def test_a_plain_agent_loads_no_other_room_and_compare_stays_a_function():
    code = """import sys
from langchain_uimcp import Catalog, UIMCPMiddleware, UIMCPNode, bind_tools
UIMCPMiddleware(Catalog(embeddings=None))
print({name.split(".")[1] for name in sys.modules if name.startswith("langchain_uimcp.") and name.count(".") > 1})
from langchain_uimcp.comparison import api
from langchain_uimcp import compare
assert compare is api.compare"""
    rooms = ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert "agent" in rooms and not rooms & {"apps", "cli", "compare", "macros", "optimizer", "server"}


def test_a_scope_that_needs_a_run_does_not_stop_a_graph_with_macros_being_built(way):
    macros = Macros(Registry(demo_catalog()))
    agent = Agent(
        way,
        Scripted(script=[call("forget", memory_id="m")]),
        macros.registry.catalog,
        macros=macros,
        scope=lambda config: config["configurable"]["team"],
    )
    assert agent.say("Hello", team="blue")[-2].text == "memory/forget done"


def test_a_small_catalog_gets_a_search_when_it_is_opcodes_that_outgrow_it(open_notes, notes):
    registry, model = open_notes(Catalog(embeddings=None)), Scripted(provider="openai")
    agent = Agent("middleware", model, registry.catalog, policy=Policy(budget=1200))
    agent.say("Hello")
    for number in range(8):
        registry.register_app(notes.root, name=f"notes{number}")
    agent.say("Hello")
    assert ["tools_find" in seen.bound for seen in model.seen] == [False, True]
