"""The policy `off`, a policy for each run, and threads that switch."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_uimcp import Catalog, ConfigError, MCPOptimizer, Meter, Policy, UIMCPMiddleware, UIMCPWarning
from tests.support.model import Scripted, call, find, use
from tests.support.ways import WAYS, Agent, demo_catalog

THREAD = {"configurable": {"thread_id": "main"}}
POLICIES = ["auto", "directory", "lean", "cached", "paper"]


def chosen(config):
    return config["configurable"]["policy"]


def numbered(count):
    return [StructuredTool.from_function(lambda: "ok", name=f"job_{n}", description="A job.") for n in range(count)]


@pytest.mark.parametrize("mode", ["invoke", "astream"])
@pytest.mark.parametrize("way", WAYS)
def test_off_sends_what_the_agent_would_send_without_us(way, mode):
    catalog, stock, ours = demo_catalog(), *(Scripted(script=[call("forget", memory_id="m")]) for _ in range(2))
    create_agent(stock, list(catalog)).invoke({"messages": "Forget m"})
    optimizer = MCPOptimizer()
    messages = Agent(way, ours, catalog, policy="off", optimizer=optimizer).say("Forget m", mode)
    assert [seen.blocks for seen in ours.seen] == [seen.blocks for seen in stock.seen]
    assert not any("uimcp" in message.response_metadata for message in messages)


@pytest.mark.parametrize("way", WAYS)
def test_off_keeps_to_the_view(way):
    ran, model = [], Scripted(script=[call("forget", memory_id="m"), call("list_issues", repo="a/b")])
    Agent(way, model, demo_catalog(ran), policy="off", allow="memory/*", archived="forget").say("Hello")
    assert "recall" in model.seen[0].bound and not {"forget", "list_issues", "tools_find"} & model.seen[0].bound.keys()
    assert not ran


def test_off_leaves_arguments_to_the_tool():
    ran, model = [], Scripted(script=[call("merge_pull_request", repo="a/b", number="7")])
    Agent("middleware", model, demo_catalog(ran), policy="off").say("Hello")
    assert ran == [("codehost/merge_pull_request", {"repo": "a/b", "number": "7"})]


def test_off_drops_no_tool_in_silence():
    with pytest.raises(ConfigError, match=r"all 129 .* at most 128"):
        Agent("middleware", Scripted(provider="openai"), numbered(129), policy="off").say("Hello")
    raised = Policy(preset="off", providers={"default": {"max_tools": 129}})
    for provider, policy in [("openai", raised), ("anthropic", "off")]:
        model = Scripted(provider=provider)
        Agent("middleware", model, numbered(129), policy=policy).say("Hello")
        assert len(model.seen[0].bound) == 129


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("policy", POLICIES)
def test_a_thread_switches_both_ways(way, policy):
    ran, model = [], Scripted(provider="openai")
    agent = Agent(way, model, demo_catalog(ran), policy=chosen)
    for number, now in enumerate([policy, "off", policy, "off"]):
        model.script[:] = [*([] if now == "off" else [find("forget")]), use("forget", memory_id=str(number))]
        agent.say("Go on", policy=now)
        request = model.seen[-1]
        assert ("tools_find" in request.bound) == (now != "off")
        past_calls = {each["name"] for message in request.messages for each in getattr(message, "tool_calls", ())}
        assert "tools_call" in request.bound or "tools_call" not in past_calls
    assert [arguments["memory_id"] for _, arguments in ran] == list("0123")


@pytest.mark.parametrize("key", ["forget", "memory/for*"])
@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize(("before", "after"), [("directory", "off"), ("off", "directory")])
def test_a_paused_thread_switches(key, decision, before, after):
    ran, model = [], Scripted(script=[call("forget", memory_id="m")])
    middleware = [HumanInTheLoopMiddleware({key: True}), UIMCPMiddleware(demo_catalog(ran), policy=chosen)]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    assert "__interrupt__" in agent.invoke({"messages": "Hi"}, {"configurable": {"thread_id": 1, "policy": before}})
    resume = Command(resume={"decisions": [{"type": decision}]})
    state = agent.invoke(resume, {"configurable": {"thread_id": 1, "policy": after}})
    assert len(ran) == (decision == "approve") and state["messages"][-1].text == "Done."


def test_a_rejected_call_does_not_run_once_the_library_is_gone():
    ran, saver = [], InMemorySaver()
    model, catalog = (
        Scripted(script=[call("tools_call", name="forget", arguments={"memory_id": "m"})]),
        demo_catalog(ran),
    )
    approval = HumanInTheLoopMiddleware({catalog.names["memory/forget"]: True, "memory/forg*": True})
    ours = create_agent(model, middleware=[approval, UIMCPMiddleware(catalog, policy="directory")], checkpointer=saver)
    assert "__interrupt__" in ours.invoke({"messages": "Hello"}, THREAD)
    stock = create_agent(model, list(catalog), middleware=[approval], checkpointer=saver)
    state = stock.invoke(Command(resume={"decisions": [{"type": "reject"}]}), THREAD)
    assert not ran and state["messages"][-1].text == "Done."


async def test_the_function_may_be_async_and_its_choice_is_traced():
    async def policy(config):
        return Policy(preset="off")

    meter, agent = Meter(), Agent("middleware", Scripted(), demo_catalog(), policy=policy)
    await agent.asay("Hello", callbacks=[meter])
    assert meter.calls[0].policy == "off"
    assert {each.reason for each in agent.uimcp.explain(agent.state()).tools} == {"policy is off"}


@pytest.mark.parametrize("answer", ["of", None, ["off"]])
def test_a_function_that_names_no_policy_stops_the_run(answer):
    with pytest.raises(ConfigError, match="Unknown policy"):
        Agent("middleware", Scripted(), numbered(1), policy=lambda config: answer).say("Hello")


def test_an_approval_rule_that_guards_nothing_is_reported(recwarn):
    catalog = Catalog(numbered(2), embeddings=None)
    approval = HumanInTheLoopMiddleware({"crm/job_*": True, "job_0": True, "*/job_1": True})
    create_agent(Scripted(), middleware=[approval, UIMCPMiddleware(catalog)]).invoke({"messages": "Hello"})
    (warning,) = [str(each.message) for each in recwarn if each.category is UIMCPWarning]
    assert "'crm/job_*' matches no tool" in warning
