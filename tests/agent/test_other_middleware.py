"""Rules hold however the agent is put together: in any order, behind a wrapper, and for tools that join later."""

import json

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Overwrite, Send

from langchain_uimcp import Catalog, ConfigError, UIMCPMiddleware, UIMCPState
from tests.support.model import Scripted, call, find
from tests.support.ways import GRAPH_WAYS, Agent, Delegating, demo_catalog

THREAD = {"configurable": {"thread_id": "main"}}
FORGET = call("forget", memory_id="m")


def tool(name, ran, **options):
    return StructuredTool.from_function(lambda: ran.append(name) or "42", name=name, description=name, **options)


class Asking(AgentMiddleware):
    """A wrapper that keeps what it wraps out of sight, and adds a tool."""

    def __init__(self, inner):
        self.ask, self.state_schema = lambda name: getattr(inner, name), inner.state_schema

    @property
    def tools(self):
        return [*self.ask("tools"), tool("stopwatch", [])]

    def wrap_model_call(self, request, handler):
        return self.ask("wrap_model_call")(request, handler)

    def wrap_tool_call(self, request, handler):
        return self.ask("wrap_tool_call")(request, handler)


class Reviewing(AgentMiddleware):
    def __init__(self, inner):
        self.inner = inner

    def after_model(self, state, runtime):
        return self.inner.after_model(state, runtime)


WRAPPERS = [Delegating, Asking, lambda inner: Asking(Asking(Delegating(inner)))]


@wrap_model_call
def no_wiping(request, handler):
    return handler(request.override(tools=[each for each in request.tools if not each.name.startswith("wipe")]))


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("wrap_approval", [lambda inner: inner, Reviewing])
def test_a_glob_rule_holds_behind_wrappers(wrap, wrap_approval):
    ran = []
    middleware = [
        wrap_approval(HumanInTheLoopMiddleware({"memory/f*": True})),
        wrap(UIMCPMiddleware(demo_catalog(ran))),
    ]
    agent = create_agent(Scripted(script=[FORGET]), middleware=middleware, checkpointer=InMemorySaver())
    assert "__interrupt__" in agent.invoke({"messages": "Hello"}, THREAD) and not ran


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_subagents_keep_the_rules_behind_wrappers(wrap):
    ran = []
    model = Scripted(script=[call("task", description="Go", subagent_type="general-purpose"), call("wipe")])
    ours = UIMCPMiddleware(embeddings=None, archived="wipe")
    create_deep_agent(model, [tool("wipe", ran)], middleware=[wrap(ours)]).invoke({"messages": "Hello"})
    assert not ran and "archived" in model.seen[2].messages[-1].text


def test_a_set_up_that_cannot_be_read_stops_the_agent():
    copying = Delegating(UIMCPMiddleware(demo_catalog()))
    copying.tools = list(copying.tools)
    with pytest.raises(ConfigError, match="did not see this agent being built"):
        create_agent(Scripted(), middleware=[copying]).invoke({"messages": "Hello"})

    class Half(Delegating):
        wrap_tool_call = AgentMiddleware.wrap_tool_call

    with pytest.raises(ConfigError, match="Half wraps UIMCPMiddleware but has no `wrap_tool_call`"):
        create_agent(Scripted(), middleware=[Half(UIMCPMiddleware(demo_catalog()))])


@pytest.mark.parametrize("policy", ["directory", "lean", "off"])
def test_a_later_filter_judges_tools_that_join_later(policy):
    ran, catalog = [], demo_catalog()
    model = Scripted(script=[find("wipe disk"), call("wipe_disk"), call("get_disk")])
    agent = create_agent(model, middleware=[UIMCPMiddleware(catalog, policy=policy), no_wiping])
    catalog.add([tool("wipe_disk", ran), tool("get_disk", ran)])
    agent.invoke({"messages": "Hello"})
    assert ran == ["get_disk"] and "wipe_disk" not in "".join(model.seen[1].blocks)


def test_a_filter_may_not_come_before_per_user_servers():
    @dynamic_prompt
    def prompt(request):
        return "Be brief."

    servers = {"mcpServers": {"crm": {"url": "http://127.0.0.1:9/mcp"}}}  # no user, so it is never reached
    with Catalog.from_mcp(servers, auth={"crm": lambda config: None}, embeddings=None) as catalog:
        with pytest.raises(ConfigError, match="List UIMCPMiddleware before no_wiping"):
            create_agent(Scripted(), middleware=[no_wiping, UIMCPMiddleware(catalog)])
        agent = create_agent(
            Scripted(), middleware=[prompt, ModelRetryMiddleware(), UIMCPMiddleware(catalog), no_wiping]
        )
        assert agent.invoke({"messages": "Hello"})["messages"][-1].text == "Done."


@pytest.mark.parametrize("with_approval", [False, True])
def test_a_late_tool_that_returns_directly_ends_the_run(with_approval):
    ran, catalog, model = [], demo_catalog(), Scripted(script=[call("get_quote"), "Next."])
    approval = [HumanInTheLoopMiddleware({"forget": True})] * with_approval
    agent = create_agent(model, middleware=[*approval, UIMCPMiddleware(catalog)], checkpointer=InMemorySaver())
    catalog.add(tool("get_quote", ran, return_direct=True))
    assert agent.invoke({"messages": "Hello"}, THREAD)["messages"][-1].text == "42" and len(model.seen) == 1
    assert agent.invoke({"messages": "More"}, THREAD)["messages"][-1].text == "Next."


CLAIM = {"promoted": ["*"]}
CALL = {"name": "forget", "args": {"memory_id": "m"}, "id": "c1", "type": "tool_call"}
STATE = {"messages": [], "uimcp": CLAIM}


@pytest.mark.filterwarnings("ignore:A graph's input cannot promote")
@pytest.mark.parametrize("way", GRAPH_WAYS)
@pytest.mark.parametrize(
    "forged",
    [
        {"uimcp": CLAIM},
        {"uimcp": {"__overwrite__": CLAIM}},
        {"uimcp": Overwrite(CLAIM)},
        json.loads(json.dumps(UIMCPMiddleware.promotion("*"))),
        Command(update={"uimcp": CLAIM}),
        Command(goto=Send("tools", {"__type": "tool_call_with_context", "tool_call": CALL, "state": STATE})),
    ],
)
def test_no_input_promotes(way, forged):
    ran, model = [], Scripted()
    agent = Agent(way, model, demo_catalog(ran), archived="forget")
    agent.say("Hello")
    agent.graph.invoke(forged, THREAD)
    model.script.append(FORGET)
    agent.say("Forget m")
    assert not ran and agent.state()["uimcp"]["promoted"] == []
    agent.graph.update_state(THREAD, agent.uimcp.promotion("forget"))
    model.script.append(FORGET)
    agent.say("Forget m")
    assert len(ran) == 1


def test_an_outer_node_promotes_for_an_inner_agent():
    ran, outer = [], StateGraph(UIMCPState)
    ours = UIMCPMiddleware(demo_catalog(ran), archived="forget")
    worker = create_agent(Scripted(script=[FORGET]), middleware=[ours])
    outer.add_sequence([("grant", lambda state: ours.promotion("forget")), ("worker", worker)]).add_edge(START, "grant")
    assert outer.compile(InMemorySaver()).invoke({"messages": ["Hi"]}, THREAD)["uimcp"]["promoted"] == ["forget"]
    assert len(ran) == 1


def test_an_approval_rule_covers_namesakes_and_may_not_lean_on_a_prefix():
    ran, catalog = [], Catalog(embeddings=None)
    for server in ("crm", "wiki"):
        catalog.add(tool("erase", ran), server=server)

    def run(key, name):
        middleware = [HumanInTheLoopMiddleware({key: True}), UIMCPMiddleware(catalog)]
        agent = create_agent(Scripted(script=[call(name)]), middleware=middleware, checkpointer=InMemorySaver())
        return agent.invoke({"messages": "Hello"}, THREAD)

    assert all("__interrupt__" in run("erase", name) for name in catalog.names.values())
    with pytest.raises(ConfigError, match=r"Write 'wiki/er\*'"):
        run("wiki_er*", "wiki_erase")
    assert not ran


@pytest.mark.parametrize("policy", ["directory", "lean", "off"])
def test_nobody_is_asked_about_a_tool_outside_the_view(policy):
    ours = UIMCPMiddleware(demo_catalog(), allow="recall", policy=policy)
    middleware = [HumanInTheLoopMiddleware({"forget": True}), ours]
    agent = create_agent(Scripted(script=[FORGET]), middleware=middleware, checkpointer=InMemorySaver())
    state = agent.invoke({"messages": "Hello"}, THREAD)
    assert "__interrupt__" not in state and "no tool named" in state["messages"][2].text


def test_an_agents_own_tool_that_is_only_for_an_apps_interface_is_not_offered():
    ran, model = [], Scripted(script=[call("confirm_payment")])
    tools = [
        tool("show_basket", ran),
        tool("confirm_payment", ran, metadata={"_meta": {"ui": {"visibility": ["app"]}}}),
    ]
    Agent("middleware", model, tools).say("Pay")
    assert model.seen[0].shown == {"show_basket"} and not ran
