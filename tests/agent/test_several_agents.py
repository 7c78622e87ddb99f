"""Agents that share a history, or a middleware object, keep their own tools."""

import copy

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command

from langchain_uimcp import Catalog, ConfigError, UIMCPMiddleware, bind_tools
from tests.support.model import Scripted, assert_each_extends_the_last, call, find, use
from tests.support.ways import demo_catalog

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
THREAD = {"configurable": {"thread_id": "t"}}


def simple(name, text=None):
    return StructuredTool.from_function(lambda: text or name, name=name, description=text or name)


def tools_of(*servers, ran=None):
    catalog = demo_catalog(ran)
    return [each for key, each in zip(catalog.names, catalog, strict=True) if key.partition("/")[0] in servers]


def ours(tools=None, **options):
    return UIMCPMiddleware(tools, **{"policy": "cached", "embeddings": None} | options)


def assert_own_tools_only(model, others):
    for seen in model.seen:
        names = [each["function"]["name"] for each in seen.tools] + seen.appended
        assert len(names) == len(set(names)) and others.isdisjoint(names)
    assert_each_extends_the_last(model.seen)


@pytest.mark.parametrize("told_apart_by", ["tools", "name", "node", "options"])
def test_agents_that_take_turns_keep_their_own_prefix(told_apart_by):
    first, second = Scripted(), Scripted()
    tools = (
        [tools_of("memory", "chat"), tools_of("codehost", "chat")]
        if told_apart_by == "tools"
        else [list(demo_catalog())] * 2
    )
    agents = [
        create_agent(
            model,
            own,
            middleware=[ours(always="list_channels" if told_apart_by == "options" and model is first else ())],
            name=name if told_apart_by == "name" else None,
        )
        for model, own, name in zip((first, second), tools, "ab", strict=True)
    ]
    if told_apart_by == "node":
        agents = [
            StateGraph(MessagesState).add_node(name, agent).add_edge(START, name).compile()
            for name, agent in zip("ab", agents, strict=True)
        ]
    messages = []
    first.script.append(find("forget"))
    second.script.append(find("merge_pull_request"))
    for _ in range(2):
        first.script += [use("forget", memory_id="m")]
        second.script += [use("merge_pull_request", repo="a/b", number=1)]
        for agent in agents:
            messages = agent.invoke({"messages": [*messages, HumanMessage("Hello")]})["messages"]
    # With one catalog, either agent's ranker may send a tool that the other has just used.
    assert_own_tools_only(first, {"merge_pull_request"} if told_apart_by == "tools" else set())
    assert_own_tools_only(second, {"forget"} if told_apart_by == "tools" else set())
    assert not any("<tools>" in message.text for message in second.seen[0].messages[:-1])
    assert "list_channels" not in second.seen[0].bound
    if told_apart_by == "tools":
        assert "memory" not in second.seen[0].bound["tools_find"]["description"]


def test_a_swarm_hands_off_without_pinning():
    from langgraph_swarm import create_handoff_tool, create_swarm

    ran = []
    notes = Scripted(
        script=[find("forget"), use("forget", memory_id="m"), use("ask_code"), use("forget", memory_id="n")]
    )
    code = Scripted(script=[find("merge_pull_request"), use("transfer_to_notes")])
    agents = [
        create_agent(
            notes,
            [*tools_of("memory", ran=ran), create_handoff_tool(agent_name="code", name="ask_code")],
            middleware=[ours()],
            name="notes",
        ),
        create_agent(
            code, [*tools_of("codehost"), create_handoff_tool(agent_name="notes")], middleware=[ours()], name="code"
        ),
    ]
    create_swarm(agents, default_active_agent="notes").compile(InMemorySaver()).invoke({"messages": "Hello"}, THREAD)
    assert len(ran) == 2 and "ask_code" in notes.seen[0].bound and "transfer_to_notes" in code.seen[0].bound
    assert_own_tools_only(notes, {"merge_pull_request", "transfer_to_notes"})
    assert_own_tools_only(code, {"forget", "ask_code"})


def test_a_marked_hand_off_stays_bound(policy):
    @tool
    def escalate() -> Command:
        """Ask a specialist."""
        return Command(goto="specialist", graph=Command.PARENT)

    escalate.metadata = {"handoff": True}
    model = Scripted()
    create_agent(model, [*demo_catalog(), escalate], middleware=[ours(policy=policy)]).invoke({"messages": "Hello"})
    assert "escalate" in model.seen[0].bound


def test_a_supervisor_with_a_bound_model():
    from langgraph_supervisor import create_supervisor

    ran, boss, worker = [], Scripted(script=[find("recall"), use("transfer_to_code")]), Scripted()
    worker.script += [find("merge_pull_request"), use("merge_pull_request", repo="a/b", number=1)]
    code = create_agent(worker, tools_of("codehost", ran=ran), middleware=[ours()], name="code")
    bound = bind_tools(boss, tools_of("memory"), policy="cached", embeddings=None)
    create_supervisor([code], model=bound, tools=bound.tools, output_mode="full_history").compile().invoke(
        {"messages": "Hi"}
    )
    assert len(ran) == 1
    assert_own_tools_only(boss, {"merge_pull_request"})
    assert_own_tools_only(worker, {"recall"})


def test_a_bound_model_works_in_create_react_agent(policy):
    ran, model = [], Scripted(script=[find("forget"), use("forget", memory_id="m"), use("extra")])
    bound = bind_tools(model, demo_catalog(ran), policy=policy)
    state = create_react_agent(bound, [*bound.tools, simple("extra")], prompt="Be brief.").invoke({"messages": "Hello"})
    assert len(ran) == 1 and state["messages"][-2].text == "extra" and len(model.seen[0].bound) < 10
    with pytest.raises(ConfigError, match=r"bound\.tools"):
        create_react_agent(bound, list(demo_catalog()))


@pytest.mark.parametrize("ours_is", ["first", "last"])
def test_a_catalog_tool_neither_replaces_nor_hides_behind_another_middlewares(ours_is):
    class Other(AgentMiddleware):
        tools = (simple("forget", "the middleware's"),)

    model = Scripted(script=[use("forget"), find("memory/forget"), use("memory_forget", memory_id="m")])
    middleware = [ours(demo_catalog()), Other()][:: 1 if ours_is == "first" else -1]
    messages = create_agent(model, middleware=middleware).invoke({"messages": "Hello"})["messages"]
    assert [messages[2].text, messages[-2].text] == ["the middleware's", "memory/forget done"]


@pytest.mark.parametrize("given", ["catalog", "agent's"])
@pytest.mark.parametrize("subagent", ["general-purpose", "inheriting", "own tools"])
def test_deepagents_subagents_are_compressed_and_obey_the_same_rules(given, subagent, policy):
    from deepagents import create_deep_agent

    ran = []
    tools = list(demo_catalog(ran))
    attempts = [
        call("forget", memory_id="m"),
        call("merge_pull_request", repo="a/b", number=1),
        find("recall"),
        use("recall", query="q"),
    ]
    model = Scripted(script=[call("task", description="Go", subagent_type=subagent), *attempts])
    about = {"description": "Helps.", "system_prompt": "Help."}
    subagents = [
        {"name": "inheriting", **about},
        {"name": "own tools", "tools": tools_of("memory", ran=ran)[1:], **about},
    ]
    middleware = ours(
        Catalog(tools, embeddings=None) if given == "catalog" else None,
        policy=policy,
        archived="forget",
        allow="memory/*",
    )
    agent = create_deep_agent(model, [] if given == "catalog" else tools, middleware=[middleware], subagents=subagents)
    state = agent.invoke({"messages": "Hello"})
    assert [tool for tool, _ in ran] == ["memory/recall"]
    assert all(len(seen.bound) < 16 and {"tools_find", "read_file"} <= seen.bound.keys() for seen in model.seen)
    assert state["uimcp"]["turn"] == 1


def test_a_changed_tool_is_repeated_as_it_was_by_a_new_process(monkeypatch):
    from langchain_uimcp.prompt import references

    def reply(text, messages):
        references._known.clear()  # as in a new process
        catalog = demo_catalog()
        catalog.add(simple("sow", text))
        return [
            *messages,
            bind_tools(model, catalog, policy="cached").invoke(copy.deepcopy(messages)),
            HumanMessage("More"),
        ]

    model = Scripted()
    messages = reply("Sow bulbs.", reply("Sow seeds.", [HumanMessage("Use sow to sow seeds")]))
    assert "sow" in model.seen[0].appended
    monkeypatch.setenv("UIMCP_CACHE_DIR", "/dev/null/none")
    reply("Sow seeds.", messages[:3])  # an unchanged tool needs no copy
    assert model.seen[1].blocks[:2] == model.seen[2].blocks[:2] == model.seen[0].blocks
    reply("Sow bulbs.", messages)
    assert "Sow seeds." not in str(model.seen[3].blocks)


def test_the_copies_of_sent_tools_are_bounded(monkeypatch, tmp_path):
    from langchain_uimcp.prompt import references

    monkeypatch.setenv("UIMCP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(references, "_BYTES_ON_DISK", 3 * 4096)
    monkeypatch.setattr(references, "_SAVES_BETWEEN_SWEEPS", 1)
    for number in range(6):
        tools = [simple("sow", f"Sow seeds in bed {number} of {tmp_path.name}.")]
        bind_tools(Scripted(), tools, policy="cached", always="sow", embeddings=None).invoke("Hello")
    assert len(list((tmp_path / "sent-tools").iterdir())) == 3
