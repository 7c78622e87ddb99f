"""Real provider clients against a loopback server, and the converters of those that cannot be pointed at one."""

import itertools
import json

import anthropic
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from langchain_uimcp import (
    Catalog,
    Macros,
    MCPOptimizer,
    ToolDistiller,
    ToolWorthinessFilter,
    UIMCPMiddleware,
    bind_tools,
)
from tests.support import shared
from tests.support.model import Scripted, find, use
from tests.support.providers import check_tool
from tests.support.ways import Agent, demo_catalog

MERGE = ("merge_pull_request", {"repo": "a/b", "number": 7})
FORGET = ("forget", {"memory_id": "m"})
SEARCH = ("tools_find", {"query": "forget"})
# name: (API, whether tools are added natively)
CLIENTS = {
    "chat": ("completions", False),
    "responses": ("responses", True),
    "responses-old": ("responses", False),
    "claude": ("messages", True),
    "claude-v1": ("messages", True),
    "claude-old": ("messages", False),
}


def client(name, providers):
    common = {"api_key": "unused", "max_retries": 0}
    if name.startswith("claude"):
        model = "claude-sonnet-4-5" if name == "claude-old" else "claude-opus-5-5"
        version = {"output_version": "v1"} if name == "claude-v1" else {}
        return ChatAnthropic(model=model, base_url=providers.url, max_tokens=99, **common, **version)
    model = "gpt-4o" if name == "responses-old" else "gpt-5.5"
    return ChatOpenAI(model=model, base_url=f"{providers.url}/v1", use_responses_api=name != "chat", **common)


def assert_prefix_holds(bodies):
    texts = [
        json.dumps([body.get("tools"), body.get("system"), body.get("messages", body.get("input"))])[:-2]
        for body in bodies
    ]
    assert len(texts) > 1 and all(later.startswith(earlier) for earlier, later in itertools.pairwise(texts))


@pytest.mark.parametrize("mode", ["invoke", "stream", "astream"])
@pytest.mark.parametrize("name", CLIENTS)
def test_a_caching_policy_only_ever_extends_the_wire_request(providers, way, name, mode):
    ran, (api, native) = [], CLIENTS[name]
    policy = "auto" if (way == "node") == (mode == "stream") else "cached"
    catalog = demo_catalog(ran)
    agent = Agent(way, client(name, providers), catalog, policy=policy)
    providers.script += [MERGE, SEARCH, FORGET]
    agent.say("Merge the pull request", mode)
    catalog.remove("merge_pull_request", "chat/*")
    providers.script += [FORGET]
    messages = agent.say("Once more", mode)
    bodies = providers.bodies(api)
    assert not providers.refusals and len(bodies) == 6
    assert ran == [("codehost/merge_pull_request", MERGE[1]), *[("memory/forget", FORGET[1])] * 2]
    assert_prefix_holds(bodies)
    wire = json.dumps(bodies[-1])
    assert ("tool_addition" in wire or "additional_tools" in wire) == native
    assert ("tools_call" not in wire) == (native and policy == "cached")
    assert wire.count("Remove a memory for good") == 1 + json.dumps(bodies[0]).count("Remove a memory for good")
    assert ("cache_control" in bodies[0]) == (api == "messages")
    for message in [*messages, *agent.chunks]:
        visible = json.dumps([message.content, message.additional_kwargs, getattr(message, "tool_calls", [])])
        assert "tools_call" not in visible and "Remove a memory" not in visible


def test_the_server_refuses_a_changed_tool_list(providers):
    model, (first, second, *_) = client("claude", providers), demo_catalog()
    reply = model.bind_tools([first]).invoke("Hello")
    with pytest.raises(anthropic.BadRequestError, match="bound to another conversation"):
        model.bind_tools([first, second]).invoke([("user", "Hello"), reply, ("user", "Again")])


@pytest.mark.parametrize("names", [("claude", "chat"), ("responses", "claude"), ("chat", "claude-old")])
def test_a_fallback_in_mid_thread_and_the_way_back(providers, way, names):
    ran = []
    first, second = (client(name, providers) for name in names)
    if way == "middleware":
        agent = Agent(way, first, demo_catalog())
        middleware = [ModelFallbackMiddleware(second), UIMCPMiddleware(demo_catalog(ran))]
        agent.graph = create_agent(first, middleware=middleware, checkpointer=InMemorySaver())
    else:
        agent = Agent(way, first.with_fallbacks([second]), demo_catalog(ran))
    providers.script += [MERGE, 503, SEARCH, 503, FORGET, FORGET, 503, MERGE]
    agent.say("Merge the pull request")
    assert not providers.refusals and len(ran) == 4
    for name in names:
        assert_prefix_holds(providers.bodies(CLIENTS[name][0]))


def test_anthropics_own_caching_middleware_goes_before_ours(providers):
    middleware = [AnthropicPromptCachingMiddleware(ttl="1h"), UIMCPMiddleware(embeddings=None)]
    agent = create_agent(client("claude-old", providers), demo_catalog(), middleware=middleware, system_prompt="Hi.")
    providers.script += [SEARCH, FORGET]
    agent.invoke({"messages": "Hello"})
    assert_prefix_holds(providers.bodies("messages"))
    assert providers.bodies("messages")[0]["cache_control"]["ttl"] == "1h"


def test_strict_structured_output_still_lets_arguments_through(providers):
    class Answer(BaseModel):
        text: str

    ran = []
    middleware = [UIMCPMiddleware(demo_catalog(ran))]
    agent = create_agent(client("chat", providers), middleware=middleware, response_format=ProviderStrategy(Answer))
    providers.script += [MERGE, '{"text": "merged"}']
    assert agent.invoke({"messages": "Merge the pull request"})["structured_response"] == Answer(text="merged")
    assert ran == [("codehost/merge_pull_request", MERGE[1])]


def test_a_small_catalog_grows_natively_without_a_rewrite(providers):
    catalog = demo_catalog()
    small = Catalog([tool for tool in catalog if tool.name == "forget"], embeddings=None)
    agent = Agent("middleware", client("claude", providers), small)
    agent.say("Hello")
    small.add(catalog)
    providers.script += [("tools_find", {"query": "merge"}), MERGE]
    assert agent.say("Hello")[-2].text == "codehost/merge_pull_request done"
    assert_prefix_holds(providers.bodies("messages"))


def test_an_empty_reply_does_not_strand_an_addition(providers):
    bound = bind_tools(client("claude", providers), demo_catalog())
    reply = bound.invoke("Merge the pull request").model_copy(update={"content": ""})
    providers.script += [MERGE]
    assert bound.invoke([("user", "Merge the pull request"), reply, ("user", "Merge it")]).tool_calls


@pytest.mark.parametrize("name", ["chat", "responses", "claude"])
@pytest.mark.parametrize("pinned", [True, False])
def test_every_awkward_tool_is_accepted_on_the_wire(providers, name, pinned):
    catalog = Catalog.from_file(shared("awkward-tools.json"), embeddings=None)
    names = list(catalog.names.values())
    providers.script += [] if pinned else [("tools_find", {"query": part}) for part in (names[:20], names[20:])]
    Agent("middleware", client(name, providers), catalog, always="*" if pinned else ()).say("Hello")
    wire = json.dumps(providers.requests[-1])
    assert not providers.refusals and all(each in wire for each in names) and len(wire) < 40_000


def requests_for(model, catalog, policy):
    """What `model` would be sent over a search and a call, with a scripted model standing in for it."""
    names = list(catalog.names.values())
    script = [find(names[:20]), find([*names[20:], "ping"]), use("ping")]
    stand_in = Scripted(provider=model._get_ls_params()["ls_provider"], script=script)
    Agent("middleware", stand_in, catalog, policy=policy).say("Hello")
    return stand_in.seen


def test_gemini_through_its_converter(policy):
    from langchain_google_genai import ChatGoogleGenerativeAI

    model = ChatGoogleGenerativeAI(model="gemini-3-pro-preview", api_key="unused")
    catalog = Catalog.from_file(shared("awkward-tools.json"), embeddings=None, call=lambda *_: "ok")
    wires = []
    for seen in requests_for(model, catalog, policy):
        request = model._prepare_request(seen.messages, **model.bind_tools(seen.tools).kwargs)
        declared = [
            d.model_dump(mode="json", exclude_none=True) for d in request["config"].tools[0].function_declarations
        ]
        wires.append(json.dumps([declared, [c.model_dump(mode="json") for c in request["contents"]]])[:-2])
        assert [each["name"] for each in declared] == list(seen.bound) and len(json.dumps(declared)) < 40_000
        assert [content.role for content in request["contents"]] == (["user", "model"] * 4)[: len(seen.messages)]
        for word in ("$ref", "additional_properties", "const", "exclusiveMinimum"):
            assert f'"{word}":' not in json.dumps(declared)
    if policy == "cached":
        assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(wires))
        assert declared[1]["parameters"]["properties"]["arguments"]["type"] == "STRING"


def test_geminis_converter_narrows_no_argument():
    from langchain_google_genai._function_utils import convert_to_genai_function_declarations

    model = Scripted(provider="google_genai")
    catalog = Catalog.from_file(shared("awkward-tools.json"), embeddings=None)
    bind_tools(model, catalog, always="*").invoke("Hello")
    declared = {
        d.name: d.parameters
        for d in convert_to_genai_function_declarations(model.seen[0].tools)[0].function_declarations
    }

    def accepts(schema, value):
        if schema is None:
            return not value
        if value is None or schema.any_of:
            return bool(value is None and schema.nullable) or any(accepts(s, value) for s in schema.any_of or ())
        kinds = {
            str: "STRING",
            bool: "BOOLEAN",
            int: "INTEGER NUMBER",
            float: "NUMBER",
            list: "ARRAY",
            dict: "OBJECT",
        }
        if schema.type.value not in kinds[type(value)] or (schema.enum and value not in schema.enum):
            return False
        if isinstance(value, dict):
            fields = schema.properties or {}
            return all(accepts(fields[key], item) for key, item in value.items() if key in fields)
        return not isinstance(value, list) or all(accepts(schema.items, item) for item in value)

    servers = json.loads(shared("awkward-tools.json").read_text())["servers"]
    refused = [
        (tool["name"], arguments)
        for server, entry in servers.items()
        for tool in entry["tools"]
        for arguments in tool["_meta"]["valid"]
        if not accepts(declared[catalog.names[f"{server}/{tool['name']}"]], arguments)
    ]
    assert refused == []


class FakeBedrock:
    def __init__(self, script):
        self.script, self.requests = script, []

    def converse(self, **request):
        self.requests.append(json.loads(json.dumps(request)))
        name, arguments = self.script.pop(0) if self.script else (None, None)
        block = {"toolUse": {"toolUseId": f"t{len(self.requests)}", "name": name, "input": arguments}}
        return {
            "output": {"message": {"role": "assistant", "content": [block if name else {"text": "Done."}]}},
            "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
            "stopReason": "end_turn",
        }


def test_bedrock_through_its_converter(policy):
    from langchain_aws import ChatBedrockConverse

    ran = []
    catalog = Catalog.from_file(shared("awkward-tools.json"), embeddings=None, call=lambda *a: ran.append(a))
    names = list(catalog.names.values())
    ping = ("tools_call", {"name": "ping", "arguments": {}}) if policy == "cached" else ("ping", {})
    fake = FakeBedrock([("tools_find", {"query": names[:20]}), ("tools_find", {"query": names[20:]}), ping])
    model = ChatBedrockConverse(
        model="anthropic.claude-sonnet-4-5-20250929-v1:0",
        client=fake,
        bedrock_client=fake,
        region_name="eu-west-1",
    )
    messages = Agent("middleware", model, catalog, policy=policy).say("Hello")
    assert ran == [("bare/ping", {})] and isinstance(messages[-1], AIMessage)
    for request in fake.requests:
        roles = [message["role"] for message in request["messages"]]
        assert roles == (["user", "assistant"] * 4)[: len(roles)]
        for spec in (tool["toolSpec"] for tool in request["toolConfig"]["tools"] if "toolSpec" in tool):
            check_tool(spec["name"], spec["description"], spec["inputSchema"]["json"])
    if policy == "cached":
        assert "cachePoint" in json.dumps(fake.requests[-1])
        for request in fake.requests:  # a cache point moves, and is no part of the prefix
            request["tools"] = request["toolConfig"]
            for message in request["messages"]:
                message["content"] = [block for block in message["content"] if "cachePoint" not in block]
        assert_prefix_holds(fake.requests)


@pytest.mark.parametrize("name", ["claude", "responses"])
def test_a_changed_tool_is_not_defined_natively_twice(providers, name):
    catalog = demo_catalog()
    agent = Agent("middleware", client(name, providers), catalog)
    providers.script += [SEARCH, "Done.", FORGET]
    agent.say("Hello")
    changed = next(tool for tool in catalog if tool.name == "forget").model_copy(update={"description": "Wipe it."})
    catalog.add(changed)
    assert agent.say("Hello")[-2].text == "memory/forget done"
    assert not providers.refusals and json.dumps(providers.requests[-1]).count("Wipe it.") == 1
    assert_prefix_holds(providers.bodies(CLIENTS[name][0]))


def test_a_call_whose_arguments_are_not_json_gets_a_result_too(providers, way, policy):
    broken = AIMessage("", invalid_tool_calls=[{"name": "tools.find", "args": "{oops", "id": "1", "error": None}])
    agent = Agent(way, client("chat", providers), demo_catalog(), policy=policy)
    (agent.graph or agent.uimcp).invoke({"messages": [("user", "Hi"), broken, ("user", "Well?")]}, agent.config())
    assert [message["role"] for message in providers.requests[0][1]["messages"]] == [
        "user",
        "assistant",
        "tool",
        "user",
    ]


JOT = 'macro jot "Jot a note down"\nparam noteTitle\nparam pin: string = "1"\nnotes#title($noteTitle)\nnotes#save'
OPCODES = ("run_opcodes", {"opcodes": 'notes#title("a")'})
JOTTING = [("tools_find", {"query": ["notes#title", "jot"]}), OPCODES, ("jot", {"noteTitle": "b", "pin": "2"})]
JOTTED = [("title", {"text": "a"}), ("title", {"text": "b"}), "save"]


@pytest.fixture
def macros(open_notes):
    macros = Macros(open_notes(grants="notes"))
    macros.promote(JOT)
    return macros


@pytest.mark.parametrize("name", CLIENTS)
def test_opcodes_and_a_macro_extend_the_wire_request(providers, macros, notes, name):
    api, native = CLIENTS[name]
    providers.script += JOTTING
    agent = Agent("middleware", client(name, providers), macros.registry.catalog, macros=macros, policy="cached")
    agent.say("Hello", "stream")
    assert not providers.refusals and notes.ran == JOTTED
    assert_prefix_holds(providers.bodies(api))
    wire = json.dumps(providers.bodies(api)[-1])
    assert wire.count("notes#title(text: string)") == wire.count("Jot a note down") == 1
    assert ("tools_call" not in wire) == native


@pytest.mark.parametrize("name", ["chat", "responses", "responses-old"])
def test_opcodes_and_a_macro_in_strict_mode(providers, macros, notes, name, policy):
    options = {"macros": macros, "policy": policy, "strict": True}
    agent = Agent("bind_tools", client(name, providers), macros.registry.catalog, **options)
    providers.script += JOTTING
    agent.say("Hello")
    assert not providers.refusals and notes.ran == JOTTED
    assert all(tool.get("function", tool)["strict"] for tool in providers.requests[-1][1]["tools"])


def test_an_optimizer_leaves_opcodes_and_macros_as_they_must_be_written(providers, macros, notes, policy):
    harsh = MCPOptimizer(
        worthiness=ToolWorthinessFilter(threshold=1, drop=True), distiller=ToolDistiller(lossy=True, snake_case=True)
    )
    options = {"macros": macros, "optimizer": harsh, "policy": policy}
    providers.script += JOTTING
    Agent("node", client("chat", providers), macros.registry.catalog, **options).say("Hello")
    assert not providers.refusals and notes.ran == JOTTED
    assert "app#_look" in json.dumps(providers.requests[0][1]["tools"])


def test_opcodes_and_a_macro_through_geminis_converter(macros, notes, policy):
    from langchain_google_genai import ChatGoogleGenerativeAI

    model = ChatGoogleGenerativeAI(model="gemini-3-pro-preview", api_key="unused")
    stand_in = Scripted(provider="google_genai", script=[find(JOTTING[0][1]["query"])])
    stand_in.script += [use(name, **arguments) for name, arguments in JOTTING[1:]]
    Agent("middleware", stand_in, macros.registry.catalog, macros=macros, policy=policy).say("Hello")
    assert notes.ran == JOTTED
    for seen in stand_in.seen[1:]:
        request = model._prepare_request(seen.messages, **model.bind_tools(seen.tools).kwargs)
        declared = {each.name for each in request["config"].tools[0].function_declarations}
        parts = [part for content in request["contents"] for part in content.parts]
        named = [each.name for part in parts if (each := part.function_call or part.function_response)]
        assert declared == set(seen.bound) and "run_opcodes" in declared and named[::2] == named[1::2]
    assert "notes#title(text: string)" in str(model._prepare_request(stand_in.seen[1].messages)["contents"])
