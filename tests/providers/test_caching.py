"""Real clients against a loopback server that caches and bills by each vendor's rules."""

import contextlib
import json
import warnings

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt, wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_aws import ChatAnthropicBedrock, ChatBedrock, ChatBedrockConverse
from langchain_aws.middleware.prompt_caching import BedrockPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI

from langchain_uimcp import Meter, Policy, UIMCPMiddleware, UIMCPWarning, bind_tools, compare
from langchain_uimcp.schema.tokens import tokenizer
from tests.support.model import Scripted
from tests.support.prompt_cache import CachingProviders
from tests.support.ways import WAYS, Agent, demo_catalog

PROMPT = "Follow the rules of the house. " * 200
FORGET = ["tools_call", {"name": "forget", "arguments": {"memory_id": "m"}}]
OPUS = "us.anthropic.claude-opus-5-5"
CLIENTS = {
    "anthropic": (ChatAnthropic, "claude-opus-5-5", {}),
    "haiku": (ChatAnthropic, "claude-haiku-4-5", {}),
    "anthropic-bedrock": (ChatAnthropicBedrock, OPUS, {}),
    "bedrock": (ChatBedrock, OPUS, {}),
    "converse": (ChatBedrockConverse, OPUS, {}),
    "nova": (ChatBedrock, "us.amazon.nova-pro-v1:0", {}),
    "gateway": (ChatOpenAI, "anthropic/claude-sonnet-4.6", {}),
    "gpt-5": (ChatOpenAI, "gpt-5.5", {}),
    "gpt-6": (ChatOpenAI, "gpt-6.1-sol", {"use_responses_api": True}),
    "llama": (ChatOpenAI, "llama-3.3-70b", {}),
}
CACHING = [name for name in CLIENTS if name not in ("haiku", "llama")]
HOUR = {"type": "ephemeral", "ttl": "1h"}


@pytest.fixture
def server(monkeypatch):
    with contextlib.closing(CachingProviders()) as server:
        monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", server.url)  # `ChatAnthropicBedrock` ignores `base_url`
        yield server


def client(name, server, **options):
    cls, model, own = CLIENTS[name]
    server.bedrock_model = model
    if cls in (ChatAnthropic, ChatOpenAI):
        own = own | {"base_url": server.url, "api_key": "unused", "max_retries": 0}
    else:
        own = own | {"region_name": "us-east-1", "aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
        own |= {} if cls is ChatAnthropicBedrock else {"endpoint_url": server.url}
    made = cls(model=model, max_tokens=99, **own | options)
    if cls is ChatAnthropicBedrock:  # before any request, in case it stops reading that variable
        assert {each.base_url.host for each in (made._client, made._async_client)} == {"127.0.0.1"}
    return made


def converse(agent, thread, *messages):
    if agent.graph:
        return agent.graph.invoke({"messages": list(messages)}, agent.config(thread))
    return agent.uimcp.invoke(list(messages))


def marked(text, mark=HOUR):
    return [{"type": "text", "text": text, "cache_control": mark}]


def asked_twice(model, server, *middleware, prompt=PROMPT):
    """Return whether the second of two conversations read the first one's head."""
    agent = create_agent(model, middleware=middleware, system_prompt=prompt)
    server.script.append(FORGET)
    for text in ("Hello", "Good morning"):
        messages = agent.invoke({"messages": text})["messages"]
        assert not any(key in json.dumps([m.content for m in messages]) for key in ("cache_control", "cachePoint"))
    return server.charges[-1].read > 1000


@pytest.mark.parametrize("policy", ["directory", "cached"])
@pytest.mark.parametrize("name", CACHING)
def test_a_new_conversation_reads_the_head(server, name, policy):
    model = client(name, server)
    for way in WAYS:
        server.entries.clear()
        agent = Agent(way, model, demo_catalog(), policy=policy)
        converse(agent, "first", SystemMessage(PROMPT), HumanMessage("Hello"))
        converse(agent, "second", SystemMessage(PROMPT), HumanMessage("Good morning"))
        first, second = server.charges[-2:]
        assert first.read == 0 and second.read > tokenizer().count(PROMPT)


@pytest.mark.parametrize("name", CACHING)
def test_the_listing_is_shared_between_system_prompts(server, name):
    @dynamic_prompt
    def personal(request):
        return f"You are talking about {request.messages[0].text}. {PROMPT}"

    ours = UIMCPMiddleware(demo_catalog(), policy="directory")
    if name == "gpt-5":  # its cache matches inside a block, which the server's does not
        asked_twice(client(name, server), server, personal, ours)
        first, last = (server.requests[n][1]["messages"][0]["content"].partition("You are talk")[0] for n in (0, -1))
        assert first == last and tokenizer().count(first) > 500
    else:
        assert asked_twice(client(name, server), server, personal, ours)


@pytest.mark.parametrize("name", ["anthropic", "bedrock", "converse", "gateway"])
def test_tools_are_cached_where_there_is_no_system_prompt(server, name):
    ours = UIMCPMiddleware(demo_catalog(), policy="cached", always="codehost/*")
    assert asked_twice(client(name, server), server, ours, prompt=None)


@pytest.mark.parametrize("name", [name for name in CACHING if name != "nova"])
def test_a_thread_reads_its_own_history(server, name):
    agent = Agent("middleware", client(name, server), demo_catalog())
    server.script += [FORGET]
    agent.say(PROMPT)
    agent.say("Thanks", "ainvoke")
    first, *later = server.charges
    assert all(charge.read >= first.input for charge in later)


@pytest.mark.parametrize("is_before", [True, False])
@pytest.mark.parametrize("ttl", ["5m", "1h"])
@pytest.mark.parametrize("name", ["anthropic", "anthropic-bedrock", "converse", "bedrock"])
def test_langchains_caching_middleware_works_on_either_side(server, name, ttl, is_before):
    cls = AnthropicPromptCachingMiddleware if "anthropic" in name else BedrockPromptCachingMiddleware
    middleware = [cls(ttl=ttl, unsupported_model_behavior="raise"), UIMCPMiddleware(demo_catalog())]
    is_shared = asked_twice(client(name, server), server, *middleware[:: 1 if is_before else -1])
    assert is_shared == ((name, ttl) != ("bedrock", "1h"))
    assert {lifetime for marks in server.marks for _, lifetime in marks} == {ttl}


@pytest.mark.parametrize("theirs", range(5))
@pytest.mark.parametrize("name", ["anthropic", "gateway", "converse"])
def test_we_take_only_the_breakpoints_that_are_left(server, name, theirs):
    point = [{"type": "text", "text": "Note"}, {"cachePoint": {"type": "default", "ttl": "1h"}}]
    notes = [HumanMessage(point if name == "converse" else marked("Note")), AIMessage("Noted.")] * theirs
    bind_tools(client(name, server), demo_catalog()).invoke([SystemMessage(PROMPT), *notes, HumanMessage("Hello")])
    assert len(server.marks[0]) == (4 if theirs or name == "converse" else 3)
    assert server.marks[0].count(("user", "1h")) == theirs


@pytest.mark.parametrize(
    "options",
    [{"model_kwargs": {"cache_control": HOUR}}, {"model_kwargs": {"extra_body": {"cache_control": HOUR}}}],
)
def test_the_models_own_option_is_kept_and_matched(server, options):
    assert asked_twice(client("anthropic", server, **options), server, UIMCPMiddleware(demo_catalog()))
    assert server.marks[0] == [("system", "1h"), ("system", "1h"), ("user", "1h")]


def test_breakpoints_that_later_middleware_sets_are_counted(server):
    @wrap_model_call
    def mark(request, handler):
        tool = {"name": "ping", "description": "Ping.", "input_schema": {"type": "object"}, "cache_control": HOUR}
        model = request.model.model_copy(update={"max_tokens": 7})
        messages = [HumanMessage(marked("Note")), HumanMessage(marked("Hello"))]
        return handler(request.override(model=model, tools=[*request.tools, tool], messages=messages))

    middleware = [UIMCPMiddleware(demo_catalog()), mark]
    create_agent(client("anthropic", server), middleware=middleware, system_prompt=PROMPT).invoke({"messages": "Hi"})
    assert server.marks == [[("tools", "1h"), ("system", "1h"), ("user", "1h"), ("user", "1h")]]
    assert server.requests[0][1]["max_tokens"] == 7


def test_converse_marks_the_prompt_beside_a_callers_long_lived_point(server):
    point = {"cachePoint": {"type": "default", "ttl": "1h"}}
    messages = [SystemMessage(PROMPT), HumanMessage([{"type": "text", "text": "Hello"}, point])]
    bind_tools(client("converse", server), demo_catalog(), policy="cached").invoke(messages)
    assert server.marks == [[("system", "1h"), ("user", "1h")]]


def test_caching_can_be_left_to_the_caller(server):
    off = Policy(providers={"default": {"cache_control": False}})
    manual = {"prompt_cache_options": {"mode": "explicit"}}
    bind_tools(client("anthropic", server), demo_catalog(), policy=off).invoke("Hello")
    bind_tools(client("converse", server), demo_catalog()).invoke("Hello", cache_control=None)
    bind_tools(client("gpt-6", server, **manual), demo_catalog()).invoke("Hello")
    assert server.marks == [[], [], []]


@pytest.mark.parametrize(
    ("model", "options", "policy"),
    [
        ("llama-3.3-70b", {}, "lean"),
        ("openai/gpt-oss-120b", {}, "lean"),
        ("openai/gpt-5.5", {}, "directory"),
        ("google/gemini-3.5-flash", {}, "directory"),
        ("gpt-5.5-pro", {}, "lean"),
        ("team-sonnet", {}, "directory"),
        ("z-ai/GLM-4.6", {}, "directory"),
        ("glm-4-9b-chat", {}, "lean"),
        ("deepseek-chat", {}, "directory"),
        ("deepseek-r1-distill-llama-70b", {}, "lean"),
        ("moonshotai/kimi-k2.5", {}, "directory"),
        ("grok-4", {}, "directory"),
        ("MiniMax-M2", {}, "directory"),
        ("anthropic/claude-opus-5.5", {"use_responses_api": True}, "cached"),
    ],
)
def test_auto_assumes_a_cache_only_where_there_is_one(server, model, options, policy):
    model = ChatOpenAI(model=model, api_key="unused", base_url=server.url, **options)
    assert bind_tools(model, demo_catalog()).explain([HumanMessage("Hello")]).policy == policy


@pytest.mark.parametrize("provider", ["openrouter", "litellm"])
def test_gateway_clients_mark_tool_results_too(provider):
    class Gateway(Scripted):
        def _get_ls_params(self, stop=None, **kwargs):
            return {"ls_provider": provider, "ls_model_name": "anthropic/claude-sonnet-4.6"}

    model = Gateway(script=[AIMessage("", tool_calls=[{"name": FORGET[0], "args": FORGET[1], "id": "1"}])])
    Agent("middleware", model, demo_catalog()).say("Hello")
    sent = model.seen[-1].messages
    assert [message.type for message in sent if "cache_control" in str(message.content)] == ["system", "tool"]


def test_a_gateways_own_name_for_claude_can_be_declared(server):
    policy = Policy(providers={"House-Model": {"caches": True, "cache_control": True}})
    model = ChatOpenAI(model="house-model", base_url=server.url, api_key="unused")
    assert asked_twice(model, server, UIMCPMiddleware(demo_catalog(), policy=policy))


@pytest.mark.parametrize("policy", ["auto", "cached"])
@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("anthropic", "anthropic:claude-opus-5-5"),
        ("converse", "bedrock:us.anthropic.claude-opus-5-5"),
        ("gpt-5", "openai:gpt-5.5"),
        ("gpt-6", "openai:gpt-6.1-sol"),
    ],
)
def test_compare_and_meter_agree_with_the_bill(server, name, provider, policy):
    texts = [f"Forget the memory {key}" for key in "abc"]
    calls = [{"tool": "forget", "args": {"memory_id": "m"}, "result": "memory/forget done"}]
    logs = [{"system": PROMPT, "turns": [{"user": text, "calls": calls}, {"user": PROMPT * 2}]} for text in texts]
    report = compare(demo_catalog(), logs, strategies=[policy], provider=provider, embeddings=None)
    replayed = report.outcomes[-1].conversations

    model, meter = client(name, server), Meter()
    model.profile = model.profile | {"mid_conversation_tools": False}  # as in a replay
    agent = create_agent(model, middleware=[UIMCPMiddleware(demo_catalog(), policy=policy)], system_prompt=PROMPT)
    for text, played in zip(texts, replayed, strict=True):
        server.script += [*(["tools_find", {"query": text}] for step in played.steps if step.searched), FORGET]
        state = agent.invoke({"messages": text}, {"callbacks": [meter]})
        agent.invoke({"messages": [*state["messages"], HumanMessage(PROMPT * 2)]}, {"callbacks": [meter]})
    *billed, cost = map(sum, zip(*server.charges, strict=True))
    assert [meter.totals[f"{key}_tokens"] for key in ("input", "cache_read", "cache_write", "output")] == billed
    assert meter.totals["cache_hits"] == sum(charge.read > 0 for charge in server.charges) > 0
    assert report[policy]["cached"] * len(texts) == pytest.approx(cost, rel=0.02)


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_a_missing_cache_is_warned_of_once(server, way, mode):
    agent = Agent(way, client("llama", server), demo_catalog(), policy="directory")
    with pytest.warns(UIMCPWarning, match="relies on a prompt cache, but llama-3.3-70b") as caught:
        for thread in range(5):
            agent.say(PROMPT, mode, thread=str(thread))
    assert len(caught) == 1


@pytest.mark.parametrize(("name", "policy"), [("gpt-5", "auto"), ("llama", "auto"), ("haiku", "cached")])
def test_no_warning_with_a_cache_or_without_need_of_one_or_under_its_smallest_size(server, name, policy):
    agent = Agent("middleware", client(name, server), demo_catalog(), policy=policy)
    with warnings.catch_warnings(action="error", category=UIMCPWarning):
        for thread in range(4):
            agent.say(PROMPT, thread=str(thread))
    assert len(server.charges) == 4
