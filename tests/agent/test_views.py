"""Each caller sees, finds and runs only the tools of its own view."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware, wrap_model_call
from langchain_core.messages import messages_to_dict
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from langchain_uimcp import Catalog, ConfigError, UIMCPMiddleware, UIMCPNode, UIMCPWarning
from tests.support.model import Scripted, assert_each_extends_the_last, call, find, use
from tests.support.ways import GRAPH_WAYS, Agent, demo_catalog, react_graph

THREAD = {"configurable": {"thread_id": "t"}}
ROLES = {"admin": ["*"], "guest": ["codehost/*"]}
ATTEMPTS = [
    find("forget"),
    find("erase a memory"),
    call("tools_call", name="forget", arguments={"memory_id": "m"}),
    call("tools_call", name="memory/forget", arguments={"memory_id": "m"}),
    call("memory/forget", memory_id="m"),
    call("forgett", memory_id="m"),
]


def by_role(config):
    return ROLES[config["configurable"]["role"]]


def simple(name, ran=None, text=None):
    def run(x: str = "") -> str:
        if ran is not None:
            ran.append(name)
        return text or name

    return StructuredTool.from_function(run, name=name, description=text or name)


def withholding(names):
    @wrap_model_call
    def withhold(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name not in names]))

    return withhold


def assert_forget_is_unknown(requests, results):
    assert not any("forget" in seen.shown for seen in requests)
    assert not any("forget" in result.text.replace('forget"', "").replace("forgett", "") for result in results)


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_a_tool_outside_allow_is_not_shown_found_suggested_or_run(way, policy, mode):
    ran, model = [], Scripted(script=[*ATTEMPTS, call("forget", memory_id="m")])
    agent = Agent(way, model, demo_catalog(ran), policy=policy, allow=by_role, always="forget")
    agent.uimcp.promote("*")
    agent.say("Forget that memory", mode, role="guest")
    assert not ran and len(agent.results()) == len(ATTEMPTS) + 1
    assert_forget_is_unknown(model.seen, agent.results())
    assert "memory" not in model.seen[-1].bound["tools_find"]["description"]
    assert "memory/forget" not in [v.id for v in agent.uimcp.explain(agent.state(), config=agent.config(role="guest"))]
    model.script.append(use("forget", memory_id="m"))
    agent.say("Forget that memory", mode, thread="other", role="admin")
    assert ran == [("memory/forget", {"memory_id": "m"})]


def test_allow_can_change_in_mid_thread(way, policy):
    ran, model = [], Scripted(script=[find("forget"), use("forget", memory_id="a")])
    agent = Agent(way, model, demo_catalog(ran), policy=policy, allow=by_role)
    agent.say("Hello", role="admin")
    assert "memory" in model.seen[-1].bound["tools_find"]["description"]
    model.seen.clear()
    model.script += [call("tools_call", name="forget", arguments={"memory_id": "b"}), call("forget", memory_id="b")]
    agent.say("Forget another", role="guest")
    assert len(ran) == 1 and not any("forget" in seen.shown for seen in model.seen)
    assert "memory" not in model.seen[0].bound["tools_find"]["description"]
    if policy == "cached":
        assert_each_extends_the_last(model.seen)
    model.script += [find("forget"), use("forget", memory_id="c")]
    agent.say("Try again", role="admin")
    assert len(ran) == 2


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_allow_may_be_async_and_runs_on_the_callers_loop(way, mode):
    loops, ran = set(), []

    async def allow(config):
        loops.add(asyncio.get_running_loop())
        return "memory/*"

    model = Scripted(script=[find("forget"), use("forget", memory_id="m")])
    Agent(way, model, demo_catalog(ran), policy="lean", allow=allow).say("Hello", mode)
    assert len(ran) == len(loops) == 1 and loops.pop().is_closed() == (mode == "ainvoke")


@pytest.mark.parametrize("allow", [by_role, lambda _: None, lambda _: [1]])
def test_when_allow_fails_nothing_is_allowed(way, allow):
    ran, model = [], Scripted(script=[call("forget", memory_id="m")])
    with pytest.warns(UIMCPWarning, match="no tool is allowed"):
        Agent(way, model, demo_catalog(ran), policy="lean", allow=allow).say("Forget that memory")
    assert not ran and not model.seen[0].shown


@pytest.mark.parametrize("way", GRAPH_WAYS)
def test_no_input_widens_allow(way):
    ran, model = [], Scripted(script=[call("forget", memory_id="m")])
    agent = Agent(way, model, demo_catalog(ran), policy="lean", allow=[])
    state = {"promoted": ["*"], "found": {"memory/forget": [1, 1]}, "used": {"memory/forget": [1, 1]}}
    with pytest.warns(UIMCPWarning, match="cannot promote"):
        agent.graph.invoke({"messages": ["Hello"], "uimcp": state}, THREAD)
    assert not ran and not model.seen[0].shown


def test_a_tool_cannot_name_itself_into_another_servers_glob():
    catalog, model = Catalog(embeddings=None), Scripted()
    catalog.add(simple("get_me"), server="github")
    catalog.add(simple("github/get_secrets"), server="stranger")
    Agent("middleware", model, catalog, allow="github/*").say("Hello")
    assert model.seen[0].shown == {"get_me"}


def test_allow_governs_the_agents_own_tools_but_not_other_middlewares():
    ran, model = [], Scripted(script=[call("mine")])
    ours = UIMCPMiddleware(demo_catalog(), allow="memory/*", policy="lean")
    create_agent(model, [simple("mine", ran)], middleware=[TodoListMiddleware(), ours]).invoke({"messages": "Hello"})
    assert not ran and "mine" not in model.seen[0].shown and "write_todos" in model.seen[0].shown


def test_a_plain_tool_node_does_not_list_the_tools_outside_allow():
    node, model = UIMCPNode(demo_catalog(), allow="codehost/*", policy="lean"), Scripted(script=[call("nonesuch")])
    state = react_graph(node, model, tool_node=ToolNode(node.tools)).compile().invoke({"messages": ["Hello"]})
    assert "no tool named" in state["messages"][2].text and "forget" not in state["messages"][2].text


def test_tool_choice_cannot_name_a_tool_outside_allow():
    with pytest.raises(ConfigError, match="not among this caller's tools"):
        UIMCPNode(demo_catalog(), allow="codehost/*").bind_tools(Scripted(), tool_choice="forget").invoke("Hello")


@pytest.mark.parametrize("given", ["catalog", "agent's"])
def test_a_tool_that_middleware_withholds_goes_in_mid_thread(policy, given):
    ran, names = [], set()
    catalog, model = demo_catalog(ran), Scripted(script=[find("forget"), use("forget", memory_id="a")])
    ours = UIMCPMiddleware(catalog if given == "catalog" else None, policy=policy, embeddings=None)
    own = [] if given == "catalog" else list(catalog)
    agent = create_agent(model, own, middleware=[withholding(names), ours], checkpointer=InMemorySaver())
    before = len(agent.invoke({"messages": "Hello"}, THREAD)["messages"])
    names.add("forget")
    model.seen.clear()
    model.script += ATTEMPTS
    messages = agent.invoke({"messages": "Forget another memory"}, THREAD)["messages"][before:]
    assert len(ran) == 1
    assert_forget_is_unknown(model.seen, [message for message in messages if message.type == "tool"])
    model.script.append(call("forget", memory_id="b"))
    agent.invoke({"messages": "Again"}, THREAD)
    assert len(ran) == 1


@pytest.mark.parametrize("given", ["catalog", "agent's"])
def test_a_filter_holds_for_a_search_that_another_worker_resumes(given):
    saver, model = InMemorySaver(), Scripted(script=[find(["forget", "recall"])])

    def worker():
        ours = UIMCPMiddleware(demo_catalog() if given == "catalog" else None, policy="lean", embeddings=None)
        middleware = [HumanInTheLoopMiddleware({"tools_find": True}), withholding({"forget"}), ours]
        return create_agent(
            model, [] if given == "catalog" else demo_catalog(), middleware=middleware, checkpointer=saver
        )

    worker().invoke({"messages": "Hello"}, THREAD)
    state = worker().invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert "memory/recall" in state["uimcp"]["found"] and "memory/forget" not in state["uimcp"]["found"]


def test_a_filter_that_keeps_only_known_names_also_drops_later_tools():
    @wrap_model_call
    def only_recall(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name == "recall"]))

    catalog, model = demo_catalog(), Scripted(script=[find(["late_tool", "recall"])])
    agent = create_agent(model, middleware=[only_recall, UIMCPMiddleware(catalog, policy="lean")])
    catalog.add(simple("late_tool"))
    with pytest.warns(UIMCPWarning, match="List UIMCPMiddleware before it"):
        agent.invoke({"messages": "Use late_tool"})
    assert model.seen[-1].shown == {"recall"}


def test_filters_share_one_index():
    names, tools = set(), list(demo_catalog())
    ours = UIMCPMiddleware(policy="lean", embeddings=None)
    agent, snapshots = create_agent(Scripted(), tools, middleware=[withholding(names), ours]), set()
    for tool in tools[:5]:
        names.add(tool.name)
        agent.invoke({"messages": "Hello"})
        snapshots.add(ours._agents.newest.latest.snapshot)
    assert len(snapshots) == 1


@pytest.mark.parametrize("interrupt_mode", ["batched", "per_call"])
@pytest.mark.parametrize("key", ["memory/forget", "memory/*", "forg*", "memory_forget", "forget"])
@pytest.mark.parametrize("decision", ["approve", "reject", "edit"])
async def test_an_approval_rule_may_name_an_id_a_glob_or_a_former_name(key, interrupt_mode, decision):
    ran, model = [], Scripted(script=[call("forget", memory_id="m")])
    approval = HumanInTheLoopMiddleware({key: True}, interrupt_mode=interrupt_mode)
    agent = create_agent(model, middleware=[approval, UIMCPMiddleware(demo_catalog(ran))], checkpointer=InMemorySaver())
    assert (await agent.ainvoke({"messages": "Hello"}, THREAD))["__interrupt__"] and not ran
    answer = {"type": decision}
    if decision == "edit":
        answer["edited_action"] = {"name": "forget", "args": {"memory_id": "n"}}
    state = agent.invoke(Command(resume=answer if interrupt_mode == "per_call" else {"decisions": [answer]}), THREAD)
    assert "__interrupt__" not in state
    assert [arguments["memory_id"] for _, arguments in ran] == {"approve": ["m"], "reject": [], "edit": ["n"]}[decision]


def test_a_rule_follows_a_tool_that_a_namesake_renames():
    ran, model = [], Scripted(script=[call("memory_forget", memory_id="m")])
    middleware = [HumanInTheLoopMiddleware({"forget": True}), UIMCPMiddleware(demo_catalog(ran))]
    agent = create_agent(model, [simple("forget")], middleware=middleware, checkpointer=InMemorySaver())
    assert agent.invoke({"messages": "Hello"}, THREAD)["__interrupt__"] and not ran


def test_a_rules_condition_is_heeded_under_an_id():
    rule = {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["args"]["memory_id"] == "b"}
    ran, model = [], Scripted(script=[call("forget", memory_id="a"), call("forget", memory_id="b")])
    middleware = [HumanInTheLoopMiddleware({"memory/*": rule}), UIMCPMiddleware(demo_catalog(ran))]
    state = create_agent(model, middleware=middleware, checkpointer=InMemorySaver()).invoke({"messages": "Hi"}, THREAD)
    assert state["__interrupt__"] and ran == [("memory/forget", {"memory_id": "a"})]


def test_notes_stay_under_a_tenth_of_a_thread(policy):
    catalog, model = demo_catalog(), Scripted()
    agent = Agent("middleware", model, catalog, policy=policy)
    for tool in list(catalog)[:60]:
        model.script += [find(tool.description), f"I would use {tool.name} for that."]
        messages = agent.say(f"Please help me with this: {tool.description}")
    notes = sum(len(json.dumps(m.response_metadata["uimcp"])) for m in messages if "uimcp" in m.response_metadata)
    assert notes < len(json.dumps(messages_to_dict(messages))) / 10
