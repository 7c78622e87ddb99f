import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model, wrap_model_call
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage, ToolMessageChunk

from langchain_uimcp import UIMCPMiddleware, bind_tools
from tests.support.model import Scripted, find
from tests.support.ways import demo_catalog
from tests.support.wire import FORGET, MERGE, found

ASK = "Merge the pull request"
CLICK = AIMessage([{"type": "computer_call", "id": "cu_1", "call_id": "c1", "action": {"type": "screenshot"}}])
SCREEN = ToolMessage(
    "data:image/png;base64,AA==", tool_call_id="c1", additional_kwargs={"type": "computer_call_output"}
)
ENDINGS = {
    "system": [HumanMessage(ASK), SystemMessage("Be brief.")],
    "prefill": [HumanMessage(ASK), AIMessage("Sure,")],
    "chat message": [ChatMessage(ASK, role="user")],
    "system after a reply": [HumanMessage(ASK), AIMessage("Shall I?"), SystemMessage("Go on.")],
    "screenshot": [HumanMessage(ASK), CLICK, SCREEN],
}


@pytest.mark.parametrize("policy", ["directory", "cached"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_tools_are_delivered_whatever_comes_last_and_stay_in_place(policy, ending):
    model, messages = Scripted(), ENDINGS[ending]
    bound = bind_tools(model, demo_catalog(), policy=policy, read_first="merge_pull_request")
    bound.invoke([*messages, bound.invoke(messages), HumanMessage("Thanks")])
    first, second = model.seen
    assert first.appended.count(MERGE[0]) == second.appended.count(MERGE[0]) == 1
    assert second.blocks[: len(first.blocks)] == first.blocks
    assert (first.messages[-1].type == "ai") == (ending == "prefill")
    assert all(message in first.messages for message in messages if message.type in ("tool", "ai"))


@pytest.mark.parametrize("messages", [[], [SystemMessage("Tidy up.")]])
def test_opcodes_are_delivered_with_no_message_to_hold_them(open_notes, preset, messages):
    model = Scripted()
    bound = bind_tools(model, open_notes(grants="notes").catalog, policy=preset, always="notes/*")
    bound.invoke([*messages, bound.invoke(messages), HumanMessage("Thanks")])
    first, second = model.seen
    assert any(line.startswith("notes#title") for line in first.opcodes) and second.opcodes == first.opcodes
    assert preset == "lean" or second.blocks[: len(first.blocks)] == first.blocks


@pytest.mark.parametrize(("name", "ending"), [("responses", "screenshot"), ("opus", "prefill"), ("opus", "system")])
def test_a_native_addition_stands_where_the_provider_takes_it(providers, client, name, ending):
    bound, messages = bind_tools(client(name), demo_catalog()), ENDINGS[ending]
    bound.invoke([*messages, bound.invoke(messages), HumanMessage("Thanks")])
    for _, body in providers.requests:
        assert json.dumps(body).count(f'"name": "{MERGE[0]}"') == 1


@pytest.mark.parametrize("name", ["opus", "bedrock", "responses"])
def test_a_stored_reminder_after_each_result(providers, client, preset, name):
    ran, remind = [], before_model(lambda state, runtime: {"messages": [SystemMessage("Be brief.")]})
    middleware = [remind, UIMCPMiddleware(demo_catalog(ran), policy=preset)]
    providers.script += [*found(MERGE), *found(FORGET)]
    create_agent(client(name), middleware=middleware, system_prompt="Help.").invoke({"messages": "Hello"})
    assert len(ran) == 2
    if name != "responses" and preset != "lean":
        assert json.dumps(providers.requests[-1]).count('"signature"') == 4


def reminding(reminder):
    return wrap_model_call(lambda request, handler: handler(request.override(messages=[*request.messages, reminder])))


@pytest.mark.parametrize("policy", ["directory", "cached"])
@pytest.mark.parametrize("kind", [SystemMessage, HumanMessage])
def test_a_reminder_in_the_request_only_is_all_that_moves(policy, kind):
    model = Scripted(script=[find(MERGE[0]), find(FORGET[0])])
    middleware = [reminding(kind("Be brief.")), UIMCPMiddleware(demo_catalog(), policy=policy)]
    create_agent(model, middleware=middleware).invoke({"messages": "Hello"})
    assert all(f"{name}(" in "".join(model.seen[-1].blocks) for name in (MERGE[0], FORGET[0]))
    for earlier, later in zip(model.seen, model.seen[1:], strict=False):
        assert later.blocks[: len(earlier.blocks) - 1] == earlier.blocks[:-1]


@pytest.mark.filterwarnings("ignore:.*[sS]ystem")
@pytest.mark.parametrize(("name", "kind"), [("opus", SystemMessage), ("opus", HumanMessage), ("haiku", SystemMessage)])
def test_claude_accepts_a_reminder_in_the_request_only(providers, client, preset, name, kind):
    ran = []
    middleware = [reminding(kind("Be brief.")), UIMCPMiddleware(demo_catalog(ran), policy=preset)]
    providers.script += found(FORGET)
    create_agent(client(name), middleware=middleware).invoke({"messages": "Hello"})
    assert len(ran) == 1 and json.dumps(providers.requests[-1]).count("Be brief.") == 1


def test_nothing_is_added_before_a_reply_that_the_model_goes_on_with():
    model, messages = Scripted(), [HumanMessage(ASK)]
    catalog = demo_catalog()
    bound = bind_tools(model, catalog, policy="cached", always="*/recall")
    messages.append(bound.invoke(messages))
    catalog.add(next(tool for tool in catalog if tool.name == "recall").model_copy(update={"description": "New."}))
    bound.invoke(messages)
    assert model.seen[1].blocks[:-1] == model.seen[0].blocks


@pytest.mark.parametrize("kind", [ToolMessage, ToolMessageChunk])
def test_a_result_that_goes_to_the_providers_code_is_left_as_it_is(open_notes, preset, kind):
    block = {"type": "tool_use", "id": "1", "name": "rows", "input": {}, "caller": {"type": "code_execution_20250825"}}
    reply = AIMessage([block], tool_calls=[{"id": "1", "name": "rows", "args": {}}])
    model, result = Scripted(), kind("[1, 2]", tool_call_id="1")
    bound = bind_tools(model, open_notes(grants="notes").catalog, policy=preset, always="notes/*")
    bound.invoke([HumanMessage("Count them"), reply, result])
    assert model.seen[0].messages[-1] == result
