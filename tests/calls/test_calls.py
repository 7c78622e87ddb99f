"""Calls as models really make them: repaired where there is one reading, and refused with the signature otherwise."""

import json
import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from langchain_uimcp import Catalog, Macros, Registry, UIMCPMiddleware, bind_tools
from tests.support.model import Scripted, assert_each_extends_the_last, call, calls, find
from tests.support.ways import Agent, demo_catalog

POLICIES = ["directory", "cached", "lean", "paper"]
THREAD = {"configurable": {"thread_id": "t"}}
TEXT, COUNT = {"type": "string"}, {"type": "integer"}
AREA = {"type": "object", "properties": {"rows": COUNT, "shade": {"type": "boolean"}}}
SCHEMAS = {
    "list_beds": {"properties": {"limit": COUNT, "crop": TEXT, "area": AREA, "ids": {"type": "array", "items": COUNT}}},
    "mark_bed": {"properties": {"bed": {"type": ["string", "integer"]}, "owner": {"type": ["string", "null"]}}},
    "run_pump": {"properties": {"name": TEXT, "arguments": {"type": "object"}}},
    "run_timer": {"properties": {"args": {"type": "object"}, "minutes": COUNT}},
    "run_script": {"properties": {"args": {"type": "array"}}},
    "log_anything": {"properties": {}, "additionalProperties": True},
    "label_bed": {"properties": {"label": TEXT}, "required": ["label"]},
}
ONE = {"limit": 1}


def garden(ran):
    def make(name):
        def run(**arguments):
            ran.append((name, arguments))
            return "ok"

        schema = {"type": "object", **SCHEMAS[name]}
        return StructuredTool(name=name, description="Tend the garden.", args_schema=schema, func=run)

    return Catalog([*map(make, SCHEMAS), *demo_catalog()], embeddings=None)


def envelope(name, arguments):
    return "tools_call", {"name": name, "arguments": arguments}


ACCEPTED = [
    (("list_beds", {"limit": "5", "crop": "7", "ids": '[1, "2"]'}), {"limit": 5, "crop": "7", "ids": [1, 2]}),
    (("list_beds", {"area": '{"rows": "2", "shade": "True"}'}), {"area": {"rows": 2, "shade": True}}),
    (("list_beds", {"limit": None, "area": {"rows": None}}), {"area": {}}),
    (("list_beds", {"name": "list_beds", "arguments": {"limit": "1"}}), ONE),
    (("list_beds", {"kwargs": ONE}), ONE),
    (envelope("list_beds", '{"limit": "1", "crop": null}'), ONE),
    (envelope("list_beds", {"name": "list_beds", "arguments": ONE}), ONE),
    (envelope("list_beds", {"arguments": json.dumps(ONE)}), ONE),
    (envelope("list_beds", {"name": "list_beds", "limit": 1}), ONE),
    (envelope("list_beds", None), {}),
    (envelope("tools_call", {"name": "list_beds", "arguments": ONE}), ONE),
    (("tools_call", {"arguments": {"name": "list_beds", "arguments": ONE}}), ONE),
    (("tools_call", {"tool": "list_beds", "parameters": ONE}), ONE),
    (("tools_call", {"name": "list_beds", "args": ONE}), ONE),
    (("tools_call", {"name": "list_beds", "limit": "1"}), ONE),
    (("tools_call", {"name": "list_beds", "arguments": {"crop": "a"}, "limit": 1}), {"limit": 1, "crop": "a"}),
    (("tools_call", {"tool": "run_pump", "name": "east"}), {"name": "east"}),
    (("tools_call", {"name": "run_script", "args": ["-v"]}), {"args": ["-v"]}),
    (("tools_call", {"name": "run_timer", "args": {"a": 1}}), {"args": {"a": 1}}),
]
AS_WRITTEN = [
    ("mark_bed", {"bed": "5", "owner": None}),
    ("run_pump", {"name": "run_pump", "arguments": {"name": "east"}}),
    ("run_timer", {"args": {"minutes": "3"}}),
    ("log_anything", {"params": {"a": "1"}, "name": "log_anything_else", "b": None}),
]
REFUSED = [
    ("list_beds", {"limit": "five"}),
    ("list_beds", {"limit": "1.5"}),
    ("list_beds", {"ids": "1, 2"}),
    ("list_beds", {"rows": 2}),
    ("list_beds", {"exclude": {"crop": "rye"}}),
    ("run_timer", {"minutes": None}),
    ("list_beds", {"limit": 2, "args": ONE}),
    envelope("list_beds", {"name": "mark_bed", "arguments": ONE}),
    envelope("list_beds", '{"limit": '),
    ("tools_call", {"name": "list_beds", "arguments": ONE, "limit": 2}),
    ("tools_call", {"name": "list_beds", "arguments": ONE, "args": {"limit": 2}}),
    ("tools_call", {"name": "list_beds", "limit": 1, "reason": "To see them."}),
    ("tools_call", {"name": "run_timer", "args": {"minutes": 3}}),
]


def play(way, policy, mode, made):
    """Make each call in a reply of its own. Return what ran and the results, having checked the history sent."""
    ran, model = [], Scripted(script=[find(list(SCHEMAS)), *map(calls, made)])
    agent = Agent(way, model, garden(ran), policy=policy)
    agent.say("Hello", mode)
    sent = [(c["name"], c["args"]) for m in model.seen[-1].messages for c in getattr(m, "tool_calls", ())]
    assert json.dumps(sent[1:]) == json.dumps(made)
    if policy in ("directory", "cached"):
        assert_each_extends_the_last(model.seen)
    return [arguments for _, arguments in ran], agent.results()[1:]


def offered(made, policy):
    return policy in ("directory", "cached") or made[0] != "tools_call"


@pytest.mark.parametrize(("policy", "mode"), [("directory", "stream"), ("cached", "astream"), ("lean", "ainvoke")])
def test_one_reading_runs_and_several_are_refused_with_the_signature(way, policy, mode):
    accepted = [*ACCEPTED, *((made, made[1]) for made in AS_WRITTEN), *((envelope(*m), m[1]) for m in AS_WRITTEN)]
    accepted = [(made, arguments) for made, arguments in accepted if offered(made, policy)]
    refused = [made for made in REFUSED if offered(made, policy)]
    ran, results = play(way, policy, mode, [*(made for made, _ in accepted), *refused])
    assert ran == [arguments for _, arguments in accepted]
    for (name, arguments), result in zip(refused, results[len(accepted) :], strict=True):
        name = arguments["name"] if name == "tools_call" else name
        assert result.status == "error" and f"\n{name}(" in result.text, arguments


@pytest.mark.parametrize("policy", ["directory", "cached"])
def test_a_bad_envelope_says_nothing_of_a_tool_outside_the_view(way, policy):
    forms = [{"args": ONE}, {"arguments": "{"}, {"limit": 1}, {"arguments": ONE, "limit": 2}]
    script, allow = [call("tools_call", name="list_beds", **form) for form in forms], ["mark_bed", "codehost/*"]
    answers = []
    for tools in (garden([]), Catalog([each for each in garden([]) if each.name != "list_beds"], embeddings=None)):
        agent = Agent(way, Scripted(script=list(script)), tools, policy=policy, allow=allow)
        agent.say("Hello")
        answers.append([(result.status, result.text.partition(" Nearest")[0]) for result in agent.results()])
    assert answers[0] == answers[1] and {status for status, _ in answers[0]} == {"error"}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_person_approves_the_repaired_call(policy):
    ran, model = [], Scripted(script=[call("list_beds", args={"limit": "500", "crop": None})])
    rule = {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["args"]["limit"] > 100}
    middleware = [UIMCPMiddleware(garden(ran), policy=policy), HumanInTheLoopMiddleware({"list_beds": rule})]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    [asked] = agent.invoke({"messages": "Hello"}, THREAD)["__interrupt__"][0].value["action_requests"]
    assert (asked["args"], ran) == ({"limit": 500}, [])
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert ran == [("list_beds", {"limit": 500})]


def test_a_python_tool_gets_what_it_gets_without_us(way):
    @tool
    def dig(depth: int, note: str | None = "deep", wet: bool = False) -> str:
        """Dig a hole."""
        return repr((depth, note, wet))

    agent = Agent(way, Scripted(script=[call("dig", depth="2", note=None, wet="yes")]), [dig])
    assert agent.say("Hello")[2].text == "(2, None, True)"


def test_a_tool_that_earlier_middleware_withheld_does_not_run():
    @wrap_model_call
    def withhold(request, handler):
        return handler(request.override(tools=[each for each in request.tools if each.name != "list_beds"]))

    ran, model = [], Scripted(script=[call("list_beds", limit="1")])
    middleware = [withhold, UIMCPMiddleware(embeddings=None, policy="lean")]
    create_agent(model, list(garden(ran)), middleware=middleware).invoke({"messages": "Hello"})
    assert not ran


def test_an_inner_step_is_repaired():
    ran = []
    macros = Macros(Registry(garden(ran)))
    macros.save('macro beds\ncall list_beds(limit="1", crop=null)')
    macros.run_macro("beds", {})
    assert ran == [("list_beds", ONE)]


@pytest.mark.parametrize(
    ("policy", "mode", "key"),
    [
        ("directory", "astream", ""),
        ("cached", "stream", "call_0"),
        ("cached", "ainvoke", None),
        ("lean", "stream", None),
        ("lean", "invoke", "call_0"),
    ],
)
def test_calls_with_one_id_or_none_each_run_once(way, policy, mode, key):
    made = [("label_bed", {"label": "a"}), ("label_bed", {"label": "b"}), ("list_beds", {"limit": "1"})]
    if policy != "lean":
        made += [envelope("label_bed", {"label": "c"}), envelope("mark_bed", {"bed": 1})]
    reply = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": key} for name, arguments in made])
    ran, model = [], Scripted(script=[reply, reply.model_copy()])
    Agent(way, model, garden(ran), policy=policy).say("Hello", mode)
    expected = [{"label": "a"}, {"label": "b"}, ONE, {"label": "c"}, {"bed": 1}][: len(made)]
    assert sorted(str(arguments) for _, arguments in ran) == sorted(map(str, expected * 2))
    first, *results = [m for m in model.seen[1].messages if m.type not in ("system", "human")]
    ids = [each["id"] for each in first.tool_calls]
    assert [(each["name"], each["args"]) for each in first.tool_calls] == made
    assert len(set(ids)) == len(made) and {(r.tool_call_id, r.name) for r in results} == {
        (each["id"], each["name"]) for each in first.tool_calls
    }
    assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids[1 if key else 0 :])
    if policy != "lean":
        assert_each_extends_the_last(model.seen)


def test_a_new_id_is_given_wherever_a_reply_repeats_its_calls():
    made = [{"name": "label_bed", "args": {"label": label}, "id": "x"} for label in "ab"]
    reply = AIMessage(
        [{"type": "tool_use", "id": "x", "name": "label_bed", "input": each["args"]} for each in made],
        tool_calls=made,
        invalid_tool_calls=[{"name": "label_bed", "args": "{", "id": "x"}],
        additional_kwargs={"tool_calls": [{"id": "x", "function": {"name": "label_bed", "arguments": "{}"}}] * 3},
    )
    reply = bind_tools(Scripted(script=[reply]), garden([]), policy="lean").invoke("Hello")
    ids = [each["id"] for each in (*reply.tool_calls, *reply.invalid_tool_calls)]
    assert len(set(ids)) == 3 and [block["id"] for block in reply.content] == ids[:2]
    assert [each["id"] for each in reply.additional_kwargs["tool_calls"]] == ids


def test_structured_output_without_an_id_keeps_its_result():
    class Plan(BaseModel):
        beds: int

    model = Scripted(script=[AIMessage("", tool_calls=[{"name": "Plan", "args": {"beds": 1}, "id": ""}])])
    middleware = [UIMCPMiddleware(garden([]), policy="lean")]
    agent = create_agent(model, middleware=middleware, response_format=ToolStrategy(Plan))
    _, reply, result = agent.invoke({"messages": "Hello"})["messages"]
    assert reply.tool_calls[0]["id"] == result.tool_call_id


def test_a_call_of_plain_text_still_streams_in_parts():
    model = Scripted(script=[call("label_bed", label="a long label")])
    chunks = list(bind_tools(model, garden([]), policy="lean").stream("Hello"))
    assert sum(bool(chunk.tool_call_chunks) for chunk in chunks) == 3


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("form", [", ".join, " ".join, json.dumps, lambda names: f"I need {' and '.join(names)} now"])
def test_every_name_in_a_query_is_loaded(policy, form):
    names = list(demo_catalog().names.values())[::7]
    model = Scripted(script=[find(form(names))])
    bound = Agent("bind_tools", model, demo_catalog(), policy=policy)
    bound.say("Hello")
    assert len(names) > 10 and set(names) <= model.seen[1].shown


def test_names_beyond_the_limit_are_said_to_be_left_out(way):
    names = list(demo_catalog().names.values())
    model = Scripted(script=[find(", ".join(names))])
    result = Agent(way, model, demo_catalog(), policy="lean").say("Hello")[2]
    left_out = re.search("Left out[^:]*: (.*?)\\. Search", result.text)[1].split(", ")
    assert left_out == names[64:] and set(names[:64]) <= model.seen[1].shown


@pytest.mark.parametrize("policy", ["directory", "cached"])
def test_each_search_by_name_gives_the_signature_once(way, policy):
    model = Scripted(script=[find("list_beds"), find("mark_bed"), find("list_beds"), call("list_beds")])
    Agent(way, model, garden([]), policy=policy).say("Hello")
    counts = [m.text.count("list_beds(limit?: integer") for m in model.seen[-1].messages if m.type == "tool"]
    assert counts == [1, 0, 1, 0]
    assert_each_extends_the_last(model.seen)
