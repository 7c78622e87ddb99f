"""The reading rule: a tool that may change something runs only once the model has its signature."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from langchain_uimcp import (
    Catalog,
    MCPOptimizer,
    Meter,
    Policy,
    Registry,
    ToolDistiller,
    UIMCPError,
    UIMCPMiddleware,
    bind_tools,
)
from tests.support import ROOT, need_modules
from tests.support.model import Scripted, assert_each_extends_the_last, call, calls, find
from tests.support.ways import Agent, demo_catalog

POLICIES = ["directory", "cached", "lean", "paper"]
MODES = ["invoke", "stream", "ainvoke", "astream"]
THREAD = {"configurable": {"thread_id": "t"}}
BED = {"type": "object", "properties": {"bed": {"type": "string"}, "rows": {"type": "integer"}}, "required": ["bed"]}


def make(name, ran, text=None, **hints):
    def run(**arguments):
        ran.append(name)
        return "ok"

    # The text is long enough that no listing takes in the whole signature.
    text = text or f"It works on {name}. " + f"Sizes are in hectares, and {name} needs the owner's consent. " * 8
    return StructuredTool(name=name, description=text, args_schema=BED, func=run, metadata=hints)


def garden(ran, *more):
    tools = [make(name, ran) for name in ("raze_bed", "fence_bed", "get_bed")]
    return Catalog([*tools, *more, *demo_catalog()], embeddings=None)


def has_read(seen, name):
    return f"It works on {name}." in "".join(seen.blocks)


def dispatch(name, **arguments):
    return ("tools_call", {"name": name, "arguments": {"bed": "a", **arguments}})


@pytest.mark.parametrize(("policy", "mode"), [*zip(POLICIES, MODES, strict=True), ("directory", "astream")])
def test_a_write_runs_only_after_a_request_has_had_its_signature(way, policy, mode):
    ran, meter = [], Meter()
    model = Scripted(script=[call("raze_bed", bed="a"), call("raze_bed", bed="b")], insists=False)
    agent = Agent(way, model, garden(ran), policy=policy)
    messages = agent.say("Hello", mode, callbacks=[meter])
    assert ran == ["raze_bed"] and [has_read(seen, "raze_bed") for seen in model.seen[:2]] == [False, True]
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai"]
    assert [each["args"] for each in messages[1].tool_calls] == [{"bed": "b"}] and messages[2].status == "success"
    assert '"a"' not in json.dumps([getattr(chunk, "tool_calls", ()) for chunk in agent.chunks])
    assert [each.holds for each in meter.calls] == [1, 0, 0] and meter.totals["holds"] == 1
    if policy in ("directory", "cached"):
        assert_each_extends_the_last(model.seen[1:])


def test_a_model_that_thinks_better_of_it_runs_nothing(way):
    ran, model = [], Scripted(script=[calls(dispatch("raze_bed")), "Does the owner agree?"], insists=False)
    agent = Agent(way, model, garden(ran), policy="directory")
    assert [message.text for message in agent.say("Hello")] == ["Hello", "Does the owner agree?"] and not ran
    assert agent.uimcp.explain(agent.state())["raze_bed"].reason == "called unread"


@pytest.mark.parametrize("policy", POLICIES)
def test_a_read_runs_at_once_and_its_signature_comes_with_its_result(way, policy):
    ran, model = [], Scripted(script=[call("get_bed", bed="a")], insists=False)
    Agent(way, model, garden(ran), policy=policy).say("Hello", "stream")
    assert ran == ["get_bed"] and [has_read(seen, "get_bed") for seen in model.seen] == [False, True]


@pytest.mark.parametrize(
    ("name", "hints", "options", "runs"),
    [
        ("listBeds", {}, {}, True),
        ("search-beds", {}, {}, True),
        ("survey_bed", {"readOnlyHint": True}, {}, True),
        ("survey_bed", {}, {"read_only": "survey*"}, True),
        ("survey_bed", {"destructiveHint": False}, {}, False),
        ("get_or_create_bed", {}, {}, False),
        ("search_replace", {}, {}, False),
        ("getaway", {}, {}, False),
        ("get_seed", {"readOnlyHint": False}, {}, False),
        ("get_seed", {"destructiveHint": True}, {}, False),
        ("get_seed", {"readOnlyHint": True}, {"read_only": "get_seed", "read_first": "get_seed"}, False),
    ],
)
def test_what_only_reads(name, hints, options, runs):
    ran, model = [], Scripted(script=[calls(dispatch(name))], insists=False)
    Agent("middleware", model, garden(ran, make(name, ran, **hints)), policy="cached", **options).say("Hello")
    assert ran == [name] * runs


@pytest.mark.parametrize("mode", ["invoke", "stream"])
def test_no_call_runs_ahead_of_a_held_one_and_one_hold_serves_them_all(way, mode):
    ran, model = [], Scripted(script=[calls(dispatch("fence_bed"), dispatch("get_bed"), dispatch("raze_bed"))])
    Agent(way, model, garden(ran), policy="directory").say("Hello", mode)
    assert sorted(ran) == ["fence_bed", "get_bed", "raze_bed"] and len(model.held) == 1


def test_a_call_that_a_stream_has_passed_on_runs_and_the_rest_waits(way):
    ran = []
    reply = calls(("tools_find", {"query": "forget"}), dispatch("raze_bed"), dispatch("get_bed"))
    model = Scripted(script=[reply], insists=False)
    messages = Agent(way, model, garden(ran), policy="directory").say("Hello", "stream")
    assert not ran and [each["name"] for each in messages[1].tool_calls] == ["tools_find"]
    assert has_read(model.seen[1], "raze_bed")


@pytest.mark.parametrize("ours_is", ["first", "last"])
def test_a_hold_spends_no_limit_and_asks_for_no_approval(ours_is):
    ran, model = [], Scripted(script=[call("raze_bed", bed="a"), call("raze_bed", bed="b")], insists=False)
    middleware = [
        UIMCPMiddleware(garden(ran), policy="directory"),
        ToolCallLimitMiddleware(run_limit=1, exit_behavior="error"),
        ModelCallLimitMiddleware(run_limit=1, exit_behavior="error"),
        HumanInTheLoopMiddleware({"raze_bed": True}),
    ]
    if ours_is == "last":
        middleware.reverse()
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    [asked] = agent.invoke({"messages": "Hello"}, THREAD)["__interrupt__"][0].value["action_requests"]
    assert (asked["name"], asked["args"], ran) == ("raze_bed", {"bed": "b"}, [])


def test_nobody_is_asked_to_approve_an_invalid_call():
    model = Scripted(script=[calls(dispatch("raze_bed", rows="many"))])
    middleware = [HumanInTheLoopMiddleware({"*": True}), UIMCPMiddleware(garden([]), policy="directory")]
    state = create_agent(model, middleware=middleware, checkpointer=InMemorySaver()).invoke({"messages": "Hi"}, THREAD)
    assert "__interrupt__" not in state and "Fix its arguments" in state["messages"][2].text


def test_a_read_with_an_argument_that_it_does_not_declare_waits_for_its_signature(way):
    ran, model = [], Scripted(script=[calls(dispatch("get_bed", litres=2))] * 2)
    agent = Agent(way, model, garden(ran), policy="directory")
    agent.say("Hello")
    assert 'does not declare "litres"' in agent.results()[0].text and ran == ["get_bed"]


@pytest.mark.parametrize("mode", ["invoke", "astream"])
@pytest.mark.parametrize("api", ["anthropic", "chat", "responses"])
def test_real_clients_keep_their_thinking_and_usage_adds_up(providers, way, mode, api):
    need_modules("langchain_anthropic", "langchain_openai")
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    common = {"base_url": providers.url, "api_key": "unused", "max_retries": 0, "stream_usage": True}
    if api == "anthropic":
        model = ChatAnthropic(model="claude-opus-5-5", **common)
    else:
        model = ChatOpenAI(model="gpt-5.5", use_responses_api=api == "responses", **common)
    ran, usage = [], UsageMetadataCallbackHandler()
    providers.script += [list(dispatch("raze_bed"))] * 2
    agent = Agent(way, model, garden(ran), policy="directory")
    messages = agent.say("Hello", mode, callbacks=[usage])
    assert ran == ["raze_bed"] and len(providers.requests) == 3 and not providers.refusals
    stored = sum(message.usage_metadata["output_tokens"] for message in messages if message.type == "ai")
    assert stored == sum(each["output_tokens"] for each in usage.usage_metadata.values()) == 27
    assert messages[1].response_metadata["model_name"] == messages[3].response_metadata["model_name"]
    assert json.dumps(providers.requests[-1]).count('"Hm."') == (api == "anthropic")


def test_a_held_reply_is_not_parsed_as_structured_output():
    class Answer(BaseModel):
        done: bool

    ran, model = [], Scripted(script=[call("raze_bed", bed="a"), '{"done": true}'])
    middleware = [UIMCPMiddleware(garden(ran), policy="directory")]
    agent = create_agent(model, middleware=middleware, response_format=ProviderStrategy(Answer))
    assert agent.invoke({"messages": "Hello"})["structured_response"] == Answer(done=True) and ran == ["raze_bed"]


def test_a_model_that_never_settles_on_a_tool_is_stopped():
    ran = []
    tools = [make(f"tend_{number}", ran) for number in range(20)]
    model = Scripted(script=[call(tool.name, bed="a") for tool in tools], insists=False)
    with pytest.raises(UIMCPError, match="9 times in a row"):
        Agent("middleware", model, garden(ran, *tools), policy="paper").say("Hello")
    assert not ran


def test_a_write_is_read_again_once_its_signature_is_gone():
    ran, model = [], Scripted(script=[call("raze_bed", bed="a"), "Done.", *[call("raze_bed", bed="b")] * 2])
    agent = Agent("bind_tools", model, garden(ran), policy="directory")
    messages = [*agent.say("Hello"), HumanMessage("Hello")]
    agent.uimcp.invoke(messages)
    assert len(model.held) == 1
    agent.uimcp.invoke([HumanMessage("A summary."), *messages[3:]])
    assert len(model.held) == 2


@pytest.mark.parametrize(
    "edit",
    [
        {"response_metadata": {"context_management": {"applied_edits": [{"cleared_tool_uses": 1}]}}},
        {"content": [{"type": "compaction", "content": "A summary."}]},
    ],
)
def test_a_signature_that_the_provider_cleared_counts_as_unread(edit):
    for reply, holds in ((AIMessage("Ready."), 0), (AIMessage(**{"content": "Ready."} | edit), 1)):
        ran, model = [], Scripted(script=[find("raze_bed"), reply, call("raze_bed", bed="a")])
        agent = Agent("middleware", model, garden(ran), policy="directory")
        agent.say("Hello")
        agent.say("Hello")
        assert (ran, len(model.held)) == (["raze_bed"], holds)


def test_a_write_after_a_prefill_is_bound_if_it_cannot_be_appended():
    model = Scripted(script=["Let me see.", call("raze_bed", bed="a")])
    bound = bind_tools(model, garden([]), policy="directory")
    reply = bound.invoke(["Hello", bound.invoke("Hello")])
    assert reply.tool_calls[0]["name"] == "raze_bed" and has_read(model.seen[-1], "raze_bed")


def test_lean_never_shrinks_a_write():
    model = Scripted(script=[find("raze_bed"), call("raze_bed", bed="a")])
    Agent("middleware", model, garden([]), policy="lean").say("Hello")
    assert has_read(model.seen[-1], "raze_bed") and not model.held


@pytest.mark.parametrize("policy", ["cached", "lean"])
@pytest.mark.parametrize(("name", "request_number"), [("wall_bed", 0), ("get_wall", 1)])
def test_an_extract_is_no_signature(policy, name, request_number):
    text = " ".join(f"Wall number {n} is built of stone from quarry {n}." for n in range(40)) + " Ask Monday."
    ran, model = [], Scripted(script=[call(name, bed="a")])
    options = {"policy": Policy(preset=policy), "optimizer": MCPOptimizer(distiller=ToolDistiller(lossy=True))}
    Agent("middleware", model, garden(ran, make(name, ran, text)), **options).say(f"Use {name}")
    assert ran == [name] and text[500:900] in "".join(model.seen[request_number].blocks)


def test_a_command_in_an_opcode_is_read_first():
    with Registry(Catalog(embeddings=None)) as registry:
        registry.register_app(ROOT / "examples/tasks_cli", "tasks")
        model = Scripted(script=[call("run_opcodes", opcodes='tasks#add("Dig")')], insists=False)
        messages = Agent("middleware", model, registry.catalog, policy="paper").say("Hello")
    assert [message.type for message in messages] == ["human", "ai"]
    assert [any(line.startswith("tasks#add(") for line in seen.opcodes) for seen in model.seen] == [False, True]


@pytest.mark.parametrize("rows", ["5", 5])
def test_arguments_that_middleware_cleared_stay_cleared(rows):
    script = [calls(dispatch("get_bed", bed="SECRET", rows=rows)), *[calls(dispatch("get_bed"))] * 2]
    model = Scripted(script=script)
    clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1, clear_tool_inputs=True)])
    agent = create_agent(model, middleware=[clear, UIMCPMiddleware(garden([]), policy="directory")])
    agent.invoke({"messages": "Hello"})
    assert "SECRET" in "".join(model.seen[1].blocks) and "SECRET" not in "".join(model.seen[-1].blocks)


def test_a_repaired_call_that_was_edited_is_sent_as_edited():
    model = Scripted(script=[calls(dispatch("get_bed", bed="SECRET", rows="5"))])
    bound = bind_tools(model, garden([]), policy="directory")
    reply = bound.invoke("Hello")
    reply.tool_calls[0]["args"]["bed"] = "[redacted]"
    bound.invoke(["Hello", reply, {"role": "tool", "content": "ok", "tool_call_id": reply.tool_calls[0]["id"]}])
    assert model.seen[-1].messages[-2].tool_calls[0]["args"] == dispatch("get_bed", bed="[redacted]", rows=5)[1]
