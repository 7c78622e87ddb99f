import copy
import itertools
import json
import pickle

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import ValidationError

from langchain_uimcp import Catalog, Policy, bind_tools
from tests.support.model import Scripted, assert_each_extends_the_last, call, find, use
from tests.support.ways import Agent, demo_catalog


def simple(name, description="Does a thing."):
    schema = {"type": "object", "properties": {"x": {"type": "integer"}}}
    return StructuredTool(name=name, description=description, args_schema=schema, func=lambda **_: description)


def test_paper_binds_its_two_pins_then_five_per_search_and_keeps_what_was_called(way):
    model = Scripted(script=[find("pull request"), use("get_pull_request", repo="a/b", number=1)])
    agent = Agent(way, model, demo_catalog(), policy="paper")
    agent.say("Merge the pull request")
    for _ in range(40):
        agent.say("Take a screenshot")
    pins = {"shell_execute", "fs_read"}
    assert model.seen[0].shown == pins
    assert len(model.seen[1].shown - pins) == agent.results()[0].text.count('"parameters"') == 5
    assert model.seen[-1].shown == pins | {"get_pull_request"}
    assert model.seen[-1].bound["get_pull_request"] == model.seen[1].bound["get_pull_request"]


def test_paper_sends_the_top_k_once_a_threshold_is_set():
    model = Scripted()
    policy = Policy(preset="paper", threshold=1.0, top_k=2)
    bind_tools(model, demo_catalog(), policy=policy).invoke("Merge the pull request")
    assert len(model.seen[0].shown) == 4 and "merge_pull_request" in model.seen[0].shown


def test_lean_shrinks_a_used_tool_restores_it_on_error_and_lets_it_go_cold(way):
    name, good = "billing_refund_payment", {"payment_id": "p", "reason": "fraud"}
    model = Scripted(script=[find(name), use(name, **good), call(name), use(name, **good)])
    agent = Agent(way, model, demo_catalog(), policy="lean", read_only=name)
    agent.say("Hello")
    full, small, restored = (seen.bound[name]["parameters"] for seen in model.seen[1:4])
    assert full == restored and full["properties"]["reason"]["description"] == "Why it is refunded."
    assert small["properties"]["reason"] == {"type": "string", "enum": ["duplicate", "fraud", "requested"]}
    assert small["required"] == ["payment_id", "reason"]
    agent.say("Hello")
    assert name in model.seen[-1].shown
    for _ in range(45):
        agent.say("Hello")
    assert name not in model.seen[-1].shown


def test_a_find_outlasts_a_question_to_the_user(way):
    model = Scripted(script=[find("create_gist"), "Under which name?", use("create_gist", filename="a", content="")])
    agent = Agent(way, model, demo_catalog(), policy="lean")
    agent.say("Hello")
    assert agent.say("a")[-2].status == "success"


def test_a_second_search_brings_new_tools():
    model = Scripted(script=[find("list things"), find("list things")])
    agent = Agent("middleware", model, demo_catalog(), policy="lean")
    agent.say("Hello")
    first, second = agent.results()
    assert second.text.startswith("Loaded") and "You have" in second.text
    assert set(first.artifact) & set(second.artifact) == {second.artifact[-1]}


def test_a_clear_match_comes_alone_and_a_vague_one_with_rivals(way):
    agent = Agent(way, Scripted(script=[find("refund a payment"), find("list")]), demo_catalog(), policy="lean")
    agent.say("Hello")
    clear, vague = agent.results()
    assert clear.artifact == ["sites/billing_refund_payment"] and len(vague.artifact) > 2


@pytest.mark.parametrize("budget", [250, 600])
def test_the_budget_holds(budget):
    import tiktoken

    from tests.support import shared

    shared("tiktoken")
    model = Scripted()
    bound = bind_tools(model, demo_catalog(), policy=Policy(preset="lean", budget=budget, token_cost=0, threshold=1))
    bound.invoke("List issues, pull requests, tickets, channels, invoices and users")
    text = json.dumps(model.seen[0].tools, separators=(",", ":"))
    assert budget / 2 < len(tiktoken.get_encoding("o200k_base").encode(text)) <= budget
    assert "over budget" in {verdict.reason for verdict in bound.explain("List issues and pull requests")}


def test_weights_and_tau_are_settable():
    policy = Policy(preset="lean", tau=2, tier_weight=4, recency_weight=3, context_weight=0)
    agent = Agent("bind_tools", Scripted(script=[call("forget", memory_id="m")]), demo_catalog(), policy=policy)
    agent.say("Hello")
    why = agent.uimcp.explain(agent.say("Merge the pull request"))
    assert why["forget"].priority == pytest.approx(2 + 3 * 0.6065, abs=1e-3)
    assert [verdict.name for verdict in why if verdict.bound] == ["forget"]


@pytest.mark.parametrize(
    "fields",
    [
        {"tau": 0},
        {"top_k": -1},
        {"preset": "cheap"},
        {"treshold": 1},
        {"context_weight": float("nan")},
        {"providers": {"openai": {"budgett": 1}}},
        {"providers": {"openai": {"tokenizer": "gpt"}}},
    ],
)
def test_a_bad_policy_is_refused(fields):
    with pytest.raises(ValidationError):
        Policy(**fields)


def test_the_provider_limit_on_tools_holds(policy):
    model = Scripted()
    tools = [simple(f"tool_{number}") for number in range(200)]
    bind_tools(model, tools, policy=policy, always="*", embeddings=None).invoke("Hello")
    assert len(model.seen[0].tools) == 128 and "tools_find" in model.seen[0].bound


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_cached_requests_extend_each_other_across_restarts_and_catalog_changes(way, mode):
    model, saver, threads = Scripted(), InMemorySaver(), {}

    def restart(*extra, without=()):
        catalog = demo_catalog()
        catalog.add(extra, server="garden")
        for name in without:
            catalog.remove(name)
        return Agent(way, model, catalog, policy="cached", always="fs_read", saver=saver, threads=threads)

    model.script += [use("merge_pull_request", repo="a/b", number=1), find("sow"), use("sow", x=1)]
    restart(simple("sow", "Sow seeds.")).say("Merge the pull request", mode)
    model.script += [use("merge_pull_request", repo="a/b", number=2), find("merge_pull_request")]
    restart(without=["fs_read", "forget"]).say("Merge the other pull request", mode)
    *appended, asked_again = model.seen[-1].appended
    assert len(appended) == len(set(appended)) and asked_again == "merge_pull_request"
    # A namesake takes the plain name from both, and `sow` comes back changed.
    model.script += [use("merge_pull_request", repo="a/b", number=3), find("sow"), use("sow", x=2)]
    messages = restart(simple("merge_pull_request"), simple("sow", "Sow bulbs.")).say("Again", mode)
    assert_each_extends_the_last(model.seen)
    assert [m.text for m in messages if m.type == "tool"][-3::2] == [
        "codehost/merge_pull_request done",
        "Sow bulbs.",
    ]
    assert model.seen[-1].appended.count("sow") == 3  # for two searches by name, and when it changed


@pytest.mark.parametrize(
    "args",
    [
        {"arguments": {"memory_id": "m"}, "name": "forget"},
        {"name": "forget", "arguments": '{ "memory_id":"m" }'},
        {"name": "memory/forget", "memory_id": "m"},
    ],
)
def test_a_dispatched_call_goes_back_as_the_model_made_it(way, args):
    ran, model = [], Scripted(script=[call("tools_call", **args)])
    Agent(way, model, demo_catalog(ran), policy="cached").say("Hello")
    assert ran == [("memory/forget", {"memory_id": "m"})]
    sent = model.seen[1].messages[1].tool_calls[0]
    assert (sent["name"], json.dumps(sent["args"])) == ("tools_call", json.dumps(args))


def test_cached_sends_a_tool_again_once_it_has_been_trimmed_away():
    model = Scripted(script=[use("merge_pull_request", repo="a/b", number=1)])
    agent = Agent("bind_tools", model, demo_catalog(), policy="cached")
    agent.say("Merge the pull request")
    agent.say("Hello")
    del agent.threads["main"][:4]
    agent.say("Merge the pull request")
    assert model.seen[-1].appended.count("merge_pull_request") == 1 and "tools_call" in model.seen[-1].bound


@pytest.mark.parametrize(
    ("provider", "cached"), [("openai", True), ("anthropic", True), ("google_genai", True), ("ollama", False)]
)
def test_auto_goes_by_the_provider(way, provider, cached):
    model = Scripted(provider=provider)
    Agent(way, model, demo_catalog()).say("Merge the pull request")
    assert ("merge_pull_request" in model.seen[0].appended) == cached
    assert ("merge_pull_request" in model.seen[0].bound) != cached


def test_auto_keeps_real_tools_for_an_unknown_model_that_reports_cache_reads(way):
    usage = {
        "input_tokens": 9,
        "output_tokens": 1,
        "total_tokens": 10,
        "input_token_details": {"cache_read": 5},
    }
    model = Scripted(script=["Hi.", AIMessage("Hi.", usage_metadata=usage)])
    agent = Agent(way, model, demo_catalog())
    for _ in range(4):
        agent.say("Merge the pull request")
    assert ["tools_call" in seen.bound for seen in model.seen] == [False] * 4
    assert all("merge_pull_request" in seen.bound for seen in model.seen)


@pytest.mark.parametrize("invalid", [[], [{"name": "merge_pull_request", "args": "{", "id": "1", "error": "not JSON"}]])
def test_a_kept_tool_list_outlasts_a_reply_with_no_text_and_no_valid_call(invalid):
    model = Scripted(provider="ollama", script=[AIMessage("", invalid_tool_calls=invalid)])
    agent = Agent("bind_tools", model, demo_catalog())
    agent.say("Merge the pull request")
    agent.say("Take a screenshot of the browser")
    first, second = (list(seen.bound) for seen in model.seen)
    assert "merge_pull_request" in first and second[: len(first)] == first


@pytest.mark.parametrize("preset", ["cached", "directory"])
def test_a_tool_that_tool_choice_binds_in_mid_thread_is_not_held(preset):
    model = Scripted(script=["Hi.", call("forget", memory_id="m")])
    bound = bind_tools(model, demo_catalog(), policy=preset)
    reply = bound.invoke([("user", "Hello"), bound.invoke("Hello"), ("user", "Hello")], tool_choice="forget")
    assert reply.tool_calls[0]["name"] == "forget" and not model.held


def test_the_provider_table_can_be_overridden():
    model = Scripted(provider="openai")
    policy = Policy(providers={"openai": {"caches": False, "search_prompt": "Ask here.", "threshold": 9}})
    bind_tools(model, demo_catalog(), policy=policy).invoke("Merge the pull request")
    assert list(model.seen[0].bound) == ["tools_find"]
    assert model.seen[0].bound["tools_find"]["description"].startswith("Ask here. Servers:")


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_auto_binds_a_small_catalog_whole_and_adds_nothing_until_it_grows(way, provider):
    catalog = Catalog([simple("sow"), simple("reap"), simple("burn")], embeddings=None)
    model = Scripted(provider=provider, script=[use("sow", x=1)])
    agent = Agent(way, model, catalog, archived="burn")
    agent.say("Hello")
    assert [list(seen.bound) for seen in model.seen] == [["sow", "reap"]] * 2
    assert model.seen[0].messages[0].content == "Hello"
    catalog.add(demo_catalog())
    model.script += [find("forget"), use("forget", memory_id="m")]
    assert agent.say("Hello")[-2].text == "memory/forget done"


@pytest.mark.parametrize("choice", ["fs.move", {"type": "function", "function": {"name": "fs/fs.move"}}])
def test_tool_choice_binds_the_tool_that_it_names(policy, choice):
    model = Scripted()
    bound = bind_tools(model, demo_catalog(), policy=policy, parallel_tool_calls=False)
    first = bound.invoke("Hello", tool_choice="any")
    bound.invoke([("user", "Hello"), first, ("user", "Hello")], tool_choice=choice)
    assert model.seen[0].options == {"tool_choice": "any", "parallel_tool_calls": False}
    assert "fs_move" in model.seen[1].bound and "fs_move" in json.dumps(model.seen[1].options["tool_choice"])


async def test_batches_keep_their_inputs_apart():
    model = Scripted(script=[lambda seen: " ".join(seen.shown)] * 4)
    bound = bind_tools(model, demo_catalog(), policy="lean")
    requests = ["Take a screenshot", "Refund the payment"]
    for first, second in (bound.batch(requests), await bound.abatch(requests)):
        assert "screenshot" in first.text and "refund" not in first.text and "refund" in second.text


def test_tools_asked_for_together_stay_until_each_is_used(way):
    steps = [use("fs_move", source="a", destination="b"), use("forget", memory_id="m")]
    steps += [use("billing_refund_payment", payment_id="p", reason="fraud")]
    model = Scripted(script=[find(["refund a payment", "forget", "rename a file"]), *steps])
    agent = Agent(way, model, demo_catalog(), policy=Policy(preset="lean", top_k=0))
    agent.say("Hello")
    assert [result.status for result in agent.results()] == ["success"] * 4


def test_an_image_is_not_taken_for_a_long_history(policy):
    model, text = Scripted(), {"type": "text", "text": "Take a screenshot"}
    bound = bind_tools(model, demo_catalog(), policy=policy)
    for blocks in ([text], [text, {"type": "image", "base64": "aGk=" * 100_000, "mime_type": "image/png"}]):
        bound.invoke([("user", blocks)])
    assert model.seen[0].shown == model.seen[1].shown and "browser_screenshot" in model.seen[0].shown


def long_history():
    """A hundred steps through `tools_call`, with the calls repeated in blocks as Anthropic's are."""

    args = {"name": "forget", "arguments": {"memory_id": "m", "times": 1}}
    block = {"type": "tool_use", "id": "0", "name": "tools_call", "input": args}
    model = Scripted(script=[AIMessage([block], tool_calls=[{"name": "tools_call", "args": args, "id": "0"}])])
    first = bind_tools(model, demo_catalog(), policy="cached").invoke("Hello")
    messages = [HumanMessage("Hello")]
    for number in map(str, range(100)):
        reply = first.model_copy(deep=True, update={"id": number})
        reply.tool_calls[0]["id"] = reply.content[0]["id"] = number
        messages += [reply, ToolMessage([{"type": "text", "text": "ok"}], name="forget", tool_call_id=number)]
    return messages


EDITS = {
    "a result": lambda messages: setattr(messages[4], "content", "private"),
    "a block of a result": lambda messages: messages[4].content[0].update(text="private"),
    "an argument": lambda messages: messages[3].tool_calls[0]["args"].update(memory_id="private"),
    "1 to True": lambda messages: messages[3].tool_calls[0]["args"].update(times=True),
    "the tool": lambda messages: messages[3].tool_calls[0].update(name="a.b", id="other"),
    "a reply's text": lambda messages: messages[3].content.insert(0, {"type": "text", "text": "private"}),
    "an array as artifact": lambda messages: setattr(messages[4], "artifact", np.zeros(2)),
    "a lost note": lambda messages: messages[3].response_metadata.clear(),
    "a trim": lambda messages: messages.__delitem__(slice(1, 21)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_long_history_goes_out_as_it_is_now_whatever_was_sent_before(edit):
    model, catalog, history = Scripted(), demo_catalog(), pickle.dumps(long_history())
    for edited, then in itertools.product(range(2), repeat=2):  # the thread that was sent, or its fork
        threads = pickle.loads(history), pickle.loads(history)
        bound = bind_tools(model, catalog, policy="cached")
        bound.invoke(threads[0])
        EDITS[edit](threads[edited])
        bound.invoke(threads[then])
        bind_tools(model, catalog, policy="cached").invoke(threads[then])
        assert model.seen[-2].blocks == model.seen[-1].blocks


def test_a_change_to_one_request_does_not_reach_the_next():
    model, messages = Scripted(), long_history()
    bound = bind_tools(model, demo_catalog(), policy="cached")
    bound.invoke(messages)
    first, wanted = model.seen[0].messages, model.seen[0].blocks
    first[3].content[0]["cache_control"] = {"type": "ephemeral"}
    first[6].content = "changed on the way"
    bound.invoke(copy.deepcopy(messages))
    assert model.seen[1].blocks == wanted


def test_explain_gives_tools_of_equal_priority_in_the_catalogs_order():
    catalog = Catalog([simple(f"tool_{number}") for number in range(40)], embeddings=None)
    pinned = ["tool_1", "tool_8", "tool_33"]
    explanation = bind_tools(Scripted(), catalog, policy="lean", always=pinned).explain([HumanMessage("Hello")])
    assert [verdict.name for verdict in explanation.tools[:3]] == pinned
