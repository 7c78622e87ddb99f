"""A server's questions, on both generations of the protocol."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langchain_uimcp import Catalog, ConfigError, Macros, Registry, UIMCPMiddleware
from tests.support import FIXTURES, ROOT, need, need_modules
from tests.support.live_mcp import ProtocolServer, live, run
from tests.support.model import Scripted, call, calls, find, use
from tests.support.processes import wait_until
from tests.support.ways import GRAPH_WAYS, Agent

YES, NO, CANCEL = {"action": "accept", "content": {"sure": True}}, {"action": "decline"}, {"action": "cancel"}
THREAD = {"configurable": {"thread_id": "main"}}
HELLO = {"messages": [("user", "Hello")]}
every_kind = pytest.mark.parametrize("server", ProtocolServer.KINDS, indirect=True)


@pytest.fixture(params=ProtocolServer.KINDS[:2])
def server(request, tmp_path):
    need_modules("mcp")
    with ProtocolServer(tmp_path, request.param) as server:
        yield server


def agent(catalog, *script, saver=None, way="middleware"):
    return Agent(way, Scripted(script=list(script)), catalog, saver=saver, always=["s/*"]).graph


def question(state):
    (pause,) = state["__interrupt__"]
    return pause.value["requests"][0]


def answer(state, value):
    return Command(resume={state["__interrupt__"][0].id: {"responses": {question(state)["key"]: value}}})


@every_kind
def test_each_question_interrupts_and_the_call_runs_once(server):
    with server.catalog() as catalog:
        graph = agent(catalog, call("delete", times=2))
        state = graph.invoke(HELLO, THREAD)
        assert state["__interrupt__"][0].value | {"requests": []} == {
            "type": "mcp_elicitation",
            "server": "s",
            "tool_name": "delete",
            "requests": [],
        }
        assert question(state)["message"] == "Delete it? (1)" and "sure" in str(question(state)["requested_schema"])
        state = asyncio.run(graph.ainvoke(answer(state, YES), THREAD))
        assert question(state)["message"] == "Delete it? (2)"
        state = graph.invoke(Command(resume=NO), THREAD)
    assert json.loads(state["messages"][-2].text) == ["it", YES, NO] and len(server.got("began")) == 1


def test_what_is_not_an_answer_is_asked_again_and_the_wait_is_not_timed(server):
    with server.catalog(call_timeout=1) as catalog:
        graph = agent(catalog, call("delete"))
        graph.invoke(HELLO, THREAD)
        for wrong in ("yes", {"action": "accept", "content": "yes"}, {"responses": {"other": YES}}):
            assert "Resume with" in graph.invoke(Command(resume=wrong), THREAD)["__interrupt__"][0].value["error"]
        assert "did not answer" in run(catalog, "nap").text and not server.got("answered")
        assert json.loads(graph.invoke(Command(resume=YES), THREAD)["messages"][-2].text) == ["it", YES]


def test_a_new_process_goes_on_or_says_that_it_cannot(server):
    saver = InMemorySaver()
    with server.catalog() as catalog:
        state = agent(catalog, call("delete"), saver=saver).invoke(HELLO, THREAD)
    with server.catalog() as catalog:
        result = agent(catalog, saver=saver).invoke(answer(state, YES), THREAD)["messages"][-2]
    if "stateless" in server.arguments:
        assert json.loads(result.text) == ["it", YES]
    else:
        assert result.status == "error" and "no longer waiting" in result.text and "may have taken" in result.text
    assert len(server.got("began")) == 1


@pytest.mark.parametrize("way", GRAPH_WAYS)
@pytest.mark.parametrize("server", ["stateless-stdio", "handshake-http"], indirect=True)
def test_parallel_calls_each_get_their_own_answer(server, way):
    with server.catalog() as catalog:
        graph = agent(catalog, calls(("delete", {"name": "a"}), ("delete", {"name": "b"})), way=way)
        state = graph.invoke(HELLO, THREAD)
        while pauses := state.get("__interrupt__"):
            answers = {each.id: YES if "Delete a" in each.value["requests"][0]["message"] else NO for each in pauses}
            state = graph.invoke(Command(resume=answers), THREAD)
    assert [json.loads(message.text) for message in state["messages"][-3:-1]] == [["a", YES], ["b", NO]]
    assert len(server.got("began")) == 2


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_answers_repeat_no_finished_call_of_a_tool_node(server, mode):
    def go(given):
        return graph.invoke(given, THREAD) if mode == "invoke" else asyncio.run(graph.ainvoke(given, THREAD))

    def charge() -> str:
        """Charges the card."""
        time.sleep(0.2)  # it is still running when the server asks
        charges.append(1)
        return "charged"

    charges = []
    with server.catalog() as catalog:
        catalog.add(charge)
        step = calls(("delete", {"times": 2}), ("charge", {}), ("delete", {"times": 2}))
        graph = Agent("node", Scripted(script=[step]), catalog, always=["*"]).graph
        state = go(HELLO)
        while state.get("__interrupt__"):
            state = go(answer(state, YES))
    deleted = json.dumps(["it", YES, YES])
    assert [message.text for message in state["messages"][-4:-1]] == [deleted, "charged", deleted]
    assert len(charges) == 1 and len(server.got("began")) == 2


@pytest.mark.parametrize("server", ["stateless-stdio"], indirect=True)
def test_a_step_that_was_paused_in_format_2_goes_on(server):
    saver = InMemorySaver()
    step = AIMessage("", tool_calls=[{"name": "delete", "args": {"name": name}, "id": name} for name in "ab"])
    with server.catalog() as catalog:
        graph = agent(catalog, step, saver=saver, way="node")
        graph.invoke(HELLO, THREAD)
        paused = graph.get_state(THREAD)
        values = json.loads((FIXTURES / "paused_calls_v2.json").read_text())
        for outcome in values[0]["finished"].values():
            outcome["result"] = ToolMessage(**outcome["result"])
        saver.put_writes(paused.config, [("__resume__", values)], paused.tasks[0].id)
        state = graph.invoke(Command(resume=YES), THREAD)
    assert [json.loads(message.text) for message in state["messages"][-3:-1]] == [["a", NO], ["b", YES]]


def test_an_approval_comes_first(server):
    with server.catalog() as catalog:
        middleware = [UIMCPMiddleware(catalog, always=["s/*"]), HumanInTheLoopMiddleware({"delete": True})]
        graph = create_agent(Scripted(script=[call("delete")]), middleware=middleware, checkpointer=InMemorySaver())
        graph.invoke(HELLO, THREAD)
        state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
        assert json.loads(graph.invoke(answer(state, YES), THREAD)["messages"][-2].text) == ["it", YES]


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_the_steps_of_a_macro_each_ask_once(server, mode):
    def go(given):
        return graph.invoke(given, THREAD) if mode == "invoke" else asyncio.run(graph.ainvoke(given, THREAD))

    with server.catalog() as catalog, Registry(catalog, grants="*") as registry:
        macros = Macros(registry)
        macros.save('macro tidy "Tidy up"\ncall delete(name="a")\ncall delete(name="b")\n')
        macros.promote("tidy")
        model = Scripted(script=[find("tidy up"), use("tidy")])
        middleware = [UIMCPMiddleware(registry.catalog, macros=macros, policy="cached")]
        graph = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
        state = go(answer(go(answer(go(HELLO), YES)), NO))
    assert state["messages"][-2].status == "success" and len(server.got("began")) == 2
    assert [event["answers"] for event in server.got("answered")] == [[YES], [NO]]


def in_one_node(node, saver=None):
    graph = StateGraph(MessagesState).add_node("work", node).add_edge(START, "work")
    return graph.compile(checkpointer=saver or InMemorySaver())


def test_a_nodes_own_interrupts_keep_their_answers_and_repeat_nothing(server):
    def node(state):
        return {"messages": [interrupt("before"), run(catalog, "delete").text, interrupt("after")]}

    with server.catalog() as catalog:
        graph = in_one_node(node)
        graph.invoke({"messages": []}, THREAD)
        for value in ("first", YES, "last"):
            state = graph.invoke(Command(resume=value), THREAD)
    assert [message.text for message in state["messages"]] == ["first", json.dumps(["it", YES]), "last"]
    assert len(server.got("began")) == len(server.got("answered")) == 1


@pytest.mark.parametrize("server", ["stateless-stdio"], indirect=True)
def test_a_call_that_was_paused_in_format_1_goes_on(server):
    saver = InMemorySaver()
    with server.catalog() as catalog:
        graph = in_one_node(lambda state: {"messages": [run(catalog, "delete", times=2).text]}, saver)
        graph.invoke({"messages": []}, THREAD)
        paused = graph.get_state(THREAD)
        values = json.loads((FIXTURES / "paused_calls_v1.json").read_text())
        saver.put_writes(paused.config, [("__resume__", values)], paused.tasks[0].id)
        assert json.loads(graph.invoke(Command(resume=YES), THREAD)["messages"][0].text) == ["it", NO, YES]


@pytest.mark.parametrize("options", [{}, {"elicitation": None}])
def test_with_nobody_to_ask_the_question_is_cancelled(server, options):
    with server.catalog(**options) as catalog:
        graph = create_agent(Scripted(script=[call("delete")]), middleware=[UIMCPMiddleware(catalog, always=["s/*"])])
        assert graph.invoke(HELLO)["messages"][-2].text == run(catalog, "delete").text == json.dumps(["it", CANCEL])
    if options:
        assert not any("elicitation" in each["params"]["capabilities"] for each in server.got("initialize"))


async def test_a_function_answers(server):
    async def elicit(request):
        return YES if (request["server"], request["message"]) == ("s", "Delete it? (1)") else NO

    async with server.catalog(elicitation=elicit) as catalog:
        state = await agent(catalog, call("delete", times=2)).ainvoke(HELLO, THREAD)
        blocking = await asyncio.to_thread(run, catalog, "delete", times=2)
    assert state["messages"][-2].text == blocking.text == json.dumps(["it", YES, NO])


@pytest.mark.parametrize("server", ["handshake-stdio"], indirect=True)
def test_a_function_that_gives_no_answer_cancels_the_question(server):
    with server.catalog(elicitation=lambda request: True) as catalog:
        with pytest.raises(ConfigError, match="must return"):
            run(catalog, "delete")
        wait_until(lambda: server.got("answered"))
    assert server.got("answered")[0]["answers"] == [CANCEL]
    with pytest.raises(ConfigError, match="elicitation must be"):
        Catalog.from_mcp({"s": server.entry}, elicitation="accept")


@pytest.mark.parametrize("server", ["handshake-stdio"], indirect=True)
def test_a_question_never_goes_to_another_thread(server):
    def start(thread, step):
        return pool.submit(agent(catalog, step).invoke, HELLO, {"configurable": {"thread_id": thread}})

    with server.catalog() as catalog, ThreadPoolExecutor() as pool:
        bystander = start("a", call("nap", seconds=1))
        wait_until(lambda: server.got("tools/call"))
        assert question(start("b", call("delete")).result()) and "__interrupt__" not in bystander.result()
        together = [start(thread, call("delete", after=1)) for thread in "cd"]
        assert [json.loads(each.result()["messages"][-2].text) for each in together] == [["it", CANCEL]] * 2


@pytest.mark.filterwarnings("ignore:MCP server")
def test_servers_made_with_mcp_2():
    python = os.environ.get("UIMCP_TEST_MCP2_PYTHON")
    need(python, "needs UIMCP_TEST_MCP2_PYTHON, a Python with [mcp2]")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    script = str(ROOT / "tests/support/mcp2_server.py")
    servers = {"s": {"command": python, "args": [script]}, "web": {"url": f"http://127.0.0.1:{port}/mcp"}}
    with subprocess.Popen([python, script, str(port)]) as web, contextlib.ExitStack() as stack:
        stack.callback(web.kill)
        catalog = stack.enter_context(live(servers, tool_name_prefix=True))
        wait_until(lambda: not catalog.failures)
        for name in ("s_greet", "web_greet"):
            graph = in_one_node(lambda state, name=name: {"messages": [run(catalog, name).text]})
            state = graph.invoke({"messages": []}, THREAD)
            resume = answer(state, {"action": "accept", "content": {"name": "Ada"}})
            assert [event["progress"] for event in graph.stream(resume, THREAD, stream_mode="custom")] == [1]
            assert graph.get_state(THREAD).values["messages"][0].text == "Hello, Ada"
