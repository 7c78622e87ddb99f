"""The loopback server refuses a thinking block whose prefix has changed, so each accepted request is a check."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, messages_from_dict, messages_to_dict
from langgraph.checkpoint.memory import InMemorySaver

from langchain_uimcp import Catalog, UIMCPMiddleware, bind_tools
from tests.support.model import Scripted
from tests.support.ways import Agent, demo_catalog
from tests.support.wire import FORGET, MERGE, echo_tool, found

THREAD = {"configurable": {"thread_id": "main"}}


def thinking_sent(providers):
    return [json.dumps(body).count('"signature"') for body in providers.bodies("messages")]


@pytest.mark.parametrize("name", ["opus", "bedrock"])
def test_a_view_that_narrows_costs_the_earlier_thinking_once(providers, client, way, name):
    allowed = ["*"]
    agent = Agent(way, client(name), demo_catalog(), allow=lambda config: allowed)
    providers.script += found(MERGE)
    agent.say("Merge the pull request")
    allowed[:] = ["memory/*"]
    providers.script += found(FORGET)
    messages = agent.say("Forget it", "stream")
    assert thinking_sent(providers) == [0, 1, 2, 0, 1, 2]
    assert all(message.content[0]["signature"] for message in messages if message.type == "ai")


def test_lean_sends_only_the_thinking_that_fits_its_tool_list(providers, client, way):
    providers.script += [*found(MERGE), *found(FORGET)]
    assert Agent(way, client("opus"), demo_catalog(), policy="lean").say("Hello")[-2].text == "memory/forget done"
    assert thinking_sent(providers)[1] == 0


def test_a_small_catalog_grows_under_the_same_tool_list_until_it_needs_a_search(providers, client, way):
    catalog = Catalog([echo_tool("ping", "Ping a host.", "host")], embeddings=None)
    agent = Agent(way, client("bedrock"), catalog)
    agent.say("Hello")
    catalog.add(echo_tool("water", "Water a plant.", "room"))
    providers.script += [("water", {"room": "hall"})]
    assert "hall" in agent.say("Water it")[-2].text
    catalog.add(demo_catalog())
    providers.script += found(FORGET)
    assert agent.say("Forget it")[-2].text == "memory/forget done"
    assert thinking_sent(providers) == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("policy", ["directory", "cached"])
@pytest.mark.parametrize(("name", "expected"), [("opus", [0, 1, 2, 3]), ("bedrock", [0, 0, 1, 2])])
def test_tool_choice_for_one_call(providers, client, policy, name, expected):
    bound, messages = bind_tools(client(name), demo_catalog(), policy=policy), []
    for options in ({}, {"tool_choice": "forget"}, {}, {}):
        messages.append(HumanMessage("Hello"))
        messages.append(bound.invoke(messages, **options))
    assert thinking_sent(providers) == expected
    assert "Remove a memory" in json.dumps(providers.bodies("messages")[1])


def test_another_middlewares_tool_comes_and_goes(providers, client, preset):
    ping, extra = echo_tool("ping", "Ping a host.", "host"), []
    add_tool = wrap_model_call(lambda request, handler: handler(request.override(tools=[*extra, *request.tools])))
    middleware = [add_tool, UIMCPMiddleware(demo_catalog(), policy=preset)]
    agent = create_agent(client("opus"), middleware=middleware, checkpointer=InMemorySaver())
    for extra[:] in ([], [ping], [ping], [], []):
        agent.invoke({"messages": "Hello"}, THREAD)
    assert thinking_sent(providers) == [0, 0, 1, 1, 2]


def test_a_pinned_tool_comes_and_goes_under_the_same_tool_list(providers, client):
    catalog = demo_catalog()
    agent = Agent("middleware", client("bedrock"), catalog, always=["recall", "office/*"])
    with pytest.warns(UserWarning, match="matches no tool"):
        agent.say("Hello")
    catalog.add(echo_tool("water", "Water a plant.", "room"), server="office")
    catalog.remove("recall")
    agent.say("Hello")
    assert thinking_sent(providers) == [0, 1] and "Water a plant" in json.dumps(providers.requests[-1])


def test_a_reference_that_cannot_be_resolved(providers, client):
    bound, messages = bind_tools(client("opus"), demo_catalog(), policy="cached"), []
    for text in ("Hello", "Merge the pull request", "Hello", "Hello"):
        messages.append(HumanMessage(text))
        messages.append(bound.invoke(messages))
        if text.startswith("Merge"):
            messages[-1].response_metadata["uimcp"]["added"] = "a" * 14
    assert thinking_sent(providers) == [0, 1, 1, 2]


def test_a_thread_that_began_without_us(providers, client, preset):
    model, messages = client("opus"), [HumanMessage("Hello")]
    messages.append(model.invoke(messages))
    bound = bind_tools(model, demo_catalog(), policy=preset)
    for _ in range(2):
        messages.append(HumanMessage("Hello"))
        messages.append(bound.invoke(messages))
    assert thinking_sent(providers) == [0, 0, 1]


@pytest.mark.parametrize("narrows_at", [0, 2])
def test_a_reply_without_a_hash_loses_its_thinking_and_later_ones_keep_theirs(providers, client, narrows_at):
    allowed, messages = ["*"], [HumanMessage("Merge the pull request")]
    bound = bind_tools(client("opus"), demo_catalog(), policy="cached", allow=lambda config: allowed)
    messages.append(bound.invoke(messages))
    del messages[-1].response_metadata["uimcp"]["prefix"]
    for step in range(4):
        allowed[:] = ["memory/*"] if step >= narrows_at else ["*"]
        messages = [*messages_from_dict(messages_to_dict(messages)), HumanMessage("Hello")]
        messages.append(bound.invoke(messages))
    assert thinking_sent(providers)[1:] == ([0, 1, 0, 1] if narrows_at else [0, 1, 2, 3])


class Named(Scripted):
    model: str

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "acme", "ls_model_name": self.model, "ls_model_type": "chat"}


@pytest.mark.parametrize(
    ("model", "is_kept"),
    [
        ("anthropic/claude-fable-5.1", False),
        ("us.anthropic.claude-haiku-5-5-v1:0", False),
        ("claude-opus-5", True),
        ("claude-sonnet-4-20250514", True),
        ("claude-3-7-sonnet-latest", True),
        ("gemini-3-pro-preview", True),
    ],
)
def test_only_models_that_bind_thinking_lose_any(model, is_kept):
    blocks = [
        {"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": "sealed"}},
        {"type": "non_standard", "value": {"type": "redacted_thinking", "data": "sealed"}},
    ]
    reply = AIMessage(blocks, additional_kwargs={"reasoning_details": ["sealed"]})
    model = Named(model=model)
    bind_tools(model, demo_catalog()).invoke([("user", "Hello"), reply, ("user", "Again")])
    sent = next(message for message in model.seen[0].messages if message.type == "ai")
    assert sent.content and repr(sent).count("sealed") == (3 if is_kept else 0)
