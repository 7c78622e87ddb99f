"""State, checkpoints and other middleware."""

import json
import operator
import subprocess
import sys
from typing import Annotated, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage, RemoveMessage, messages_from_dict
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from pydantic import BaseModel

from langchain_uimcp import (
    ConfigError,
    Policy,
    UIMCPChannel,
    UIMCPMiddleware,
    UIMCPNode,
    UIMCPState,
    bind_tools,
)
from tests.support import FIXTURES, ROOT
from tests.support.model import Scripted, assert_each_extends_the_last, call, find, use
from tests.support.ways import GRAPH_WAYS, Agent, demo_catalog, react_graph

THREAD = {"configurable": {"thread_id": "main"}}
HELLO = {"messages": [("user", "Hello")]}
merge = UIMCPChannel.__metadata__[0].operator


def forgetting():
    return [find("forget"), use("forget", memory_id="m")]


def agent_with(model, *middleware, tools=None, policy, own=(), **kwargs):
    ours = UIMCPMiddleware(tools, policy=policy, embeddings=None)
    return create_agent(model, own, middleware=[*middleware, ours], checkpointer=InMemorySaver(), **kwargs)


class OwnState(TypedDict):
    messages: Annotated[list, add_messages]
    uimcp: UIMCPChannel


class StateWithoutIds(TypedDict):
    messages: Annotated[list, operator.add]
    uimcp: UIMCPChannel


class ModelState(BaseModel):
    messages: Annotated[list, add_messages]
    uimcp: UIMCPChannel = {}


class StateWithoutReducer(MessagesState):
    uimcp: dict


@pytest.mark.parametrize("schema", [OwnState, StateWithoutIds, ModelState])
def test_a_users_own_schema_can_add_the_channel(schema, policy):
    node = UIMCPNode(demo_catalog(), policy=policy)
    graph = react_graph(node, Scripted(script=forgetting()), schema).compile(checkpointer=InMemorySaver())
    graph.invoke(HELLO, THREAD)
    state = graph.invoke(HELLO, THREAD)["uimcp"]
    assert (state["turn"], state["used"]) == (2, {"memory/forget": [1, 4]})


@pytest.mark.parametrize("schema", [MessagesState, StateWithoutReducer])
def test_a_graph_without_the_channel_is_shown_the_fix(schema):
    graph = react_graph(UIMCPNode(demo_catalog()), Scripted(), schema).compile()
    with pytest.raises(ConfigError, match=r"(?s)StateGraph\(UIMCPState\).*uimcp: UIMCPChannel"):
        graph.invoke(HELLO)


def test_in_a_graph_the_model_can_be_given_just_some_messages():
    model = Scripted(script=[call("forget", memory_id="m")])
    node = UIMCPNode(demo_catalog(), policy="lean")
    bound = node.bind_tools(model)
    graph = StateGraph(UIMCPState)
    graph.add_node(node)
    graph.add_node("model", lambda s: {"messages": [bound.invoke([("system", "Be brief."), s["messages"][-1]])]})
    graph.add_node("tools", node.tool_node())
    graph.add_edge(START, "uimcp").add_edge("uimcp", "model").add_edge("tools", "uimcp")
    app = graph.add_conditional_edges("model", tools_condition).compile(checkpointer=InMemorySaver())
    app.invoke(HELLO, THREAD)
    assert app.invoke(HELLO, THREAD)["uimcp"]["turn"] == 2
    # Its earlier call is out of view, so the tool comes in full.
    assert "description" in model.seen[-1].bound["forget"]["parameters"]["properties"]["memory_id"]


def test_a_plain_tool_node_works_and_its_tools_guard_themselves(policy):
    @tool
    def whoami(runtime: ToolRuntime) -> str:
        """Say which thread this is."""
        return runtime.config["configurable"]["thread_id"]

    ran = []
    script = [
        *forgetting(),
        call("fs_delete", path="a"),
        call("recall"),
        use("recall", query="q"),
        call("whoami"),
    ]
    catalog = demo_catalog(ran)
    catalog.add(whoami)
    node, model = UIMCPNode(catalog, policy=policy, archived="fs.delete"), Scripted(script=script)
    graph = react_graph(node, model, tool_node=ToolNode(node.tools)).compile(checkpointer=InMemorySaver())
    assert graph.invoke(HELLO, THREAD)["messages"][-2].text == "main"
    assert [name for name, _ in ran] == ["memory/forget", "memory/recall"]
    graph.update_state(THREAD, node.promotion("fs.delete"))
    model.script.append(call("fs_delete", path="a"))
    graph.invoke(HELLO, THREAD)
    assert ran[-1][0] == "fs/fs.delete"


def test_bind_tools_works_in_a_graph_without_the_channel(policy):
    ran = []
    bound = bind_tools(Scripted(script=forgetting()), demo_catalog(ran), policy=policy)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(bound.tools)).add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition).compile().invoke(HELLO)
    assert len(ran) == 1


def test_a_subgraph_counts_nothing_twice(policy):
    inner = react_graph(UIMCPNode(demo_catalog(), policy=policy), Scripted(script=forgetting())).compile()
    outer = StateGraph(UIMCPState).add_node("inner", inner).add_edge(START, "inner")
    graph = outer.compile(checkpointer=InMemorySaver())
    graph.invoke(HELLO, THREAD)
    state = graph.invoke(HELLO, THREAD)["uimcp"]
    assert (state["turn"], state["position"], state["used"]) == (2, 7, {"memory/forget": [1, 4]})


SECOND_PROCESS = """
import json, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.support.model import Scripted
from tests.support.ways import Agent, demo_catalog
model = Scripted()
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    for way in ("middleware", "node"):
        for policy in ("lean", "cached"):
            Agent(way, model, demo_catalog(), policy=policy, saver=saver).say("Hi", thread=way + policy)
print(json.dumps([[sorted(seen.shown), seen.blocks] for seen in model.seen]))
"""


def test_state_survives_sqlite_and_a_new_process(tmp_path):
    from langgraph.checkpoint.sqlite import SqliteSaver

    path, before = str(tmp_path / "threads.sqlite"), []
    with SqliteSaver.from_conn_string(path) as saver:
        for way in GRAPH_WAYS:
            for policy in ("lean", "cached"):
                model = Scripted(script=forgetting())
                Agent(way, model, demo_catalog(), policy=policy, saver=saver).say("Hello", thread=way + policy)
                before.append((policy, model.seen[-1].blocks))
    output = subprocess.check_output([sys.executable, "-c", SECOND_PROCESS, path], cwd=ROOT)
    for (policy, earlier), (shown, later) in zip(before, json.loads(output), strict=True):
        assert "forget" in shown
        assert policy == "lean" or later[: len(earlier)] == earlier


@pytest.mark.parametrize("way", GRAPH_WAYS)
def test_time_travel_forgets_the_abandoned_future(way, policy):
    model = Scripted(script=forgetting())
    agent = Agent(way, model, demo_catalog(), policy=policy)
    agent.say("Hello")
    past = agent.graph.get_state(THREAD).config
    model.script += [find("create_gist"), use("create_gist", filename="a", content="")]
    agent.say("Hello")
    agent.graph.invoke(HELLO, past)
    assert "forget" in model.seen[-1].shown and "create_gist" not in model.seen[-1].shown


@pytest.mark.parametrize("way", GRAPH_WAYS)
def test_state_survives_trimming(way, policy):
    model = Scripted(script=forgetting())
    agent = Agent(way, model, demo_catalog(), policy=policy)
    agent.graph.update_state(THREAD, {"messages": [RemoveMessage(id=m.id) for m in agent.say("Hello")]}, "tools")
    agent.say("Hello")
    assert "forget" in model.seen[-1].shown and agent.state()["uimcp"]["turn"] == 2


def test_state_survives_summarising(policy):
    summariser = SummarizationMiddleware(Scripted(), trigger=("messages", 6), keep=("messages", 1))
    model = Scripted(script=forgetting())
    agent = agent_with(model, summariser, tools=demo_catalog(), policy=policy)
    agent.invoke(HELLO, THREAD)
    model.script.append(use("forget", memory_id="n"))
    state = agent.invoke(HELLO, THREAD)
    assert "summary" in state["messages"][0].text and state["uimcp"]["turn"] == 2


@pytest.mark.parametrize("interrupt_mode", ["batched", "per_call"])
@pytest.mark.parametrize("name", ["prod.deploy", "deploy"])
def test_approval_sees_the_real_tool_and_its_real_arguments(policy, name, interrupt_mode):
    ran = []
    schema = {"type": "object", "properties": {"$env": {"type": "string"}}}
    deploy = StructuredTool(name=name, description="Deploy.", args_schema=schema, func=lambda **a: ran.append(a))
    wire = name.replace(".", "_")
    model = Scripted(script=[find(name), use(wire, env="live")])
    approval = HumanInTheLoopMiddleware({name: True}, interrupt_mode=interrupt_mode)
    agent = agent_with(model, approval, own=[*demo_catalog(), deploy], policy=policy)
    asked = agent.invoke(HELLO, THREAD)["__interrupt__"][0].value
    asked = asked.get("action_requests", [asked])[0]
    assert (asked["name"], asked["args"], ran) == (name, {"$env": "live"}, [])
    yes = {"type": "approve"}
    agent.invoke(Command(resume={"decisions": [yes]} if interrupt_mode == "batched" else yes), THREAD)
    assert ran == [{"$env": "live"}]
    assert "$env" not in model.seen[-1].blocks[-2]


def test_an_edited_call_is_checked_again(policy):
    ran = []
    approval = HumanInTheLoopMiddleware({"forget": True})
    agent = agent_with(Scripted(script=forgetting()), approval, tools=demo_catalog(ran), policy=policy)
    agent.invoke(HELLO, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "recall", "args": {"query": "q"}}}
    agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert ran == [("memory/recall", {"query": "q"})]


def test_limits_and_traces_see_the_real_tool(policy):
    class Trace(BaseCallbackHandler):
        def on_tool_start(self, serialized, *args, **kwargs):
            traced.append(serialized["name"])

    ran, traced = [], []
    model = Scripted(script=[*forgetting(), use("forget", memory_id="n")])
    limit = ToolCallLimitMiddleware(tool_name="forget", thread_limit=1)
    agent_with(model, limit, tools=demo_catalog(ran), policy=policy).invoke(HELLO, THREAD | {"callbacks": [Trace()]})
    assert len(ran) == 1 and traced == ["tools_find", "forget"]


def test_usage_is_counted_once():
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    reply = AIMessage("Hi.", usage_metadata=usage, response_metadata={"model_name": "m"})
    counter = UsageMetadataCallbackHandler()
    Agent("middleware", Scripted(script=[reply]), demo_catalog(), policy="cached").say("Hi", callbacks=[counter])
    assert counter.usage_metadata == {"m": usage}


def test_retries_and_fallbacks(policy):
    attempts = []

    @tool
    def flaky() -> str:
        """Works the second time."""
        attempts.append(1)
        return str(1 // (len(attempts) - 1))

    down = OSError("down")
    first = Scripted(script=[down, find("flaky"), down, down])
    second = Scripted(script=[use("flaky")], provider="other")
    retry = {"max_retries": 1, "initial_delay": 0, "on_failure": "error"}
    middleware = [
        ModelFallbackMiddleware(second),
        ModelRetryMiddleware(**retry),
        ToolRetryMiddleware(**retry),
    ]
    state = agent_with(first, *middleware, own=[*demo_catalog(), flaky], policy=policy).invoke(HELLO, THREAD)
    assert state["messages"][-2].text == "1" and state["uimcp"]["used"].keys() == {"local/flaky"}


def test_structured_output_passes_through(policy):
    class Answer(BaseModel):
        """The answer."""

        text: str

    model = Scripted(script=[*forgetting(), use("Answer", text="gone")])
    agent = agent_with(model, tools=demo_catalog(), policy=policy, response_format=ToolStrategy(Answer))
    assert agent.invoke(HELLO, THREAD)["structured_response"] == Answer(text="gone")
    assert model.seen[0].options["tool_choice"] == "any"


def test_other_middlewares_tools_stay_bound(policy):
    model = Scripted(script=[use("write_todos", todos=[])])
    agent_with(model, TodoListMiddleware(), own=list(demo_catalog()), policy=policy).invoke(HELLO, THREAD)
    assert model.seen[0].shown == {"write_todos"}


def test_a_tool_that_other_middleware_withholds_is_not_found_and_does_not_run(policy):
    @wrap_model_call
    def withhold(request, handler):
        return handler(request.override(tools=[t for t in request.tools if t.name != "forget"]))

    ran, model = [], Scripted(script=[find("forget"), call("forget", memory_id="m")])
    ours = UIMCPMiddleware(policy=policy, embeddings=None, archived="memory/forg*")
    state = create_agent(model, demo_catalog(ran), middleware=[withhold, ours]).invoke(HELLO)
    assert not ran and "no tool named" in state["messages"][-2].text
    model.script.append(find("forget"))
    state = agent_with(model, withhold, own=demo_catalog(), policy=policy).invoke(HELLO, THREAD)
    assert "memory/forget" not in state["uimcp"]["found"] and "forget" not in model.seen[-1].shown


def test_beside_a_catalog_the_agents_own_tools_stay_bound_and_keep_their_names(policy):
    @tool(return_direct=True)
    def forget() -> str:
        """Mine."""
        return "mine"

    model = Scripted(script=[find("memory/forget"), use("memory_forget", memory_id="m"), use("forget")])
    state = agent_with(model, tools=demo_catalog(), own=[forget], policy=policy).invoke(HELLO, THREAD)
    assert [m.text for m in state["messages"][-3::2]] == ["memory/forget done", "mine"]


def test_a_tool_that_shadows_ours_is_detected():
    mine = StructuredTool.from_function(lambda: "mine", name="tools_find", description="Mine.")
    with pytest.raises(ConfigError, match=r"'tools_find', which hides ours.*UIMCPMiddleware\(\[tool"):
        agent_with(Scripted(), own=[mine], policy="lean").invoke(HELLO, THREAD)
    model = Scripted(script=[call("local_tools_find")])
    assert agent_with(model, tools=[mine], policy="lean").invoke(HELLO, THREAD)["messages"][-2].text == "mine"


@pytest.mark.parametrize("way", GRAPH_WAYS)
def test_state_does_not_grow_with_the_conversation(way):
    model = Scripted()
    agent = Agent(way, model, demo_catalog(), policy=Policy(preset="cached"))
    sizes = []
    for _ in range(30):
        model.script += forgetting()
        agent.say("Hello")
        sizes.append(len(json.dumps(agent.state()["uimcp"])))
    assert sizes[-1] - sizes[2] < 15
    assert model.seen[-1].appended.count("forget") == 30  # once for each search by its name


stamps = st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(0, 3), min_size=2, max_size=2))
states = st.fixed_dictionaries(
    {},
    optional={
        "turn": st.integers(0, 3),
        "position": st.integers(0, 3),
        "cursor": st.sampled_from("xyz"),
        "used": stamps,
        "found": stamps,
        "repeats": st.dictionaries(st.sampled_from("abc"), st.integers(1, 3)),
        "promoted": st.lists(st.sampled_from("abc")),
    },
)


@given(states, states, states)
def test_the_reducer_ignores_order_and_repetition(a, b, c):
    assert merge(a, b) == merge(b, a) == merge(merge(a, b), b) == json.loads(json.dumps(merge(a, b)))
    assert merge(merge(a, b), c) == merge(a, merge(b, c))


@pytest.mark.parametrize(("state", "message"), [({"version": 2}, "Upgrade"), ({"used": 3}, "something other")])
def test_a_newer_or_damaged_state_is_named(state, message):
    with pytest.raises(ConfigError, match=message):
        merge({}, state)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_thread_opens_whole(version):
    stored = json.loads((FIXTURES / f"thread_v{version}.json").read_text())
    assert merge({}, stored["uimcp"]) | {"cache_seen": False} == stored["uimcp"]  # no policy reads that flag
    model = Scripted()
    messages = [*messages_from_dict(stored["messages"]), ("user", "Hello")]
    Agent("middleware", model, demo_catalog(), policy="cached").graph.invoke(
        {"messages": messages, "uimcp": stored["uimcp"]}, THREAD
    )
    sent = [message for message in model.seen[0].messages if message.type != "system"]
    assert all(each.text.startswith(kept.text) for each, kept in zip(sent[:-1], messages[:-1], strict=True))
    if version == 2:  # a thread of version 1 goes on under a new prefix
        assert model.seen[0].blocks[: len(stored["last_request"])] == stored["last_request"]


async def test_event_streams_show_the_real_tool():
    model = Scripted(script=forgetting())
    agent = agent_with(model, tools=demo_catalog(), policy="cached")
    events = [e async for e in agent.astream_events(HELLO, THREAD, version="v2")]
    chunks = [e["data"]["chunk"] for e in events if e["event"] == "on_chat_model_stream"]
    assert [c["name"] for chunk in chunks for c in chunk.tool_call_chunks if c["name"]] == [
        "tools_find",
        "forget",
    ]
    model.script.append(use("forget", memory_id="n"))
    run = agent.stream_events(HELLO, THREAD, version="v3")
    assert [c["name"] for message in run.messages for c in message.output.tool_calls] == ["forget"]
    assert_each_extends_the_last(model.seen)
    assert model.seen[-1].messages[-2].tool_calls[0]["name"] == "tools_call"
