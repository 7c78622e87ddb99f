import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, bind_tools
from langchain_uimcp.catalog.spec import EXTRAS
from tests.support.model import Scripted
from tests.support.ways import Agent, demo_catalog
from tests.support.wire import FORGET, MERGE, echo_tool, found, search

OPEN = {"type": "object", "additionalProperties": True}
CODE = ["code_execution_20250825"]


def tool_with(properties, **schema):
    schema = {"type": "object", "properties": properties, **schema}
    return StructuredTool(name="send", description="Send it.", args_schema=schema, func=lambda **given: given)


def tagged(**extras):
    return echo_tool("rows", "List the rows of a table.", "table-name").model_copy(update={"extras": extras})


def shown_schema(tool, provider="acme"):
    model = Scripted(provider=provider)
    bind_tools(model, [tool], embeddings=None).invoke("Hello")
    return model.seen[0].bound["send"]["parameters"]


def test_open_objects_say_so_and_others_do_not():
    fields = {"a": {"type": "string"}}
    given = {
        "bare": {"type": "object"},
        "any": {"type": "object", "additionalProperties": {}},
        "listed": {"type": "array", "items": {"type": ["object", "null"]}},
        "mixed": OPEN | {"properties": fields},
        "typed": {"type": "object", "additionalProperties": {"type": "integer"}},
        "fixed": {"type": "object", "properties": fields},
        "empty": {"type": "object", "additionalProperties": False},
    }
    tool = tool_with(given, additionalProperties=True)
    assert shown_schema(tool) == OPEN | {
        "properties": given
        | {
            "bare": OPEN,
            "any": OPEN,
            "listed": {"type": "array", "items": OPEN | {"type": ["object", "null"]}},
            "empty": {"type": "object", "maxProperties": 0},
        }
    }
    assert "additionalProperties" not in json.dumps(shown_schema(tool, "google_genai"))
    assert shown_schema(tool_with({})) == {"type": "object", "properties": {}}


@pytest.mark.parametrize("policy", ["directory", "cached"])
def test_the_arguments_of_tools_call_are_open(providers, client, policy):
    bind_tools(client("chat"), demo_catalog(), policy=policy).invoke("Hello")
    assert providers.requests[0][1]["tools"][1]["function"]["parameters"]["properties"]["arguments"] == OPEN


def test_strict_mode_closes_objects_for_its_own_request_only(providers, client):
    catalog = Catalog([tool_with({"options": {"type": "object"}})], embeddings=None)
    for strict in (True, None):
        bind_tools(client("chat"), catalog, strict=strict).invoke("Hello")
    strict, plain = (body["tools"][0]["function"]["parameters"] for body in providers.bodies("completions"))
    assert strict["properties"]["options"]["additionalProperties"] is False
    assert plain == {"type": "object", "properties": {"options": OPEN}}


def test_xai_gets_shared_references_but_no_circular_ones():
    ref = {name: {"$ref": f"#/$defs/{name}"} for name in ("Node", "Edge", "Label")}
    definitions = {
        "Node": {"type": "object", "properties": {"out": ref["Edge"], "in": ref["Edge"], "label": ref["Label"]}},
        "Edge": {"type": "object", "properties": {"to": ref["Node"], "label": ref["Label"]}},
        "Label": {"type": "string", "description": "What a reader of the drawing sees beside it."},
    }
    tool = tool_with({"root": ref["Node"]}, **{"$defs": definitions})
    assert shown_schema(tool)["$defs"] == definitions
    definitions = json.loads(json.dumps(definitions))
    definitions["Edge"]["properties"]["to"] = OPEN | {"description": "A Node."}
    assert shown_schema(tool, "xai")["$defs"] == definitions


def test_we_know_every_extra_that_the_clients_read(client):
    from langchain_anthropic.chat_models import _ANTHROPIC_EXTRA_FIELDS
    from langchain_openai.chat_models.base import _TOOL_EXTRAS_PASSTHROUGH

    assert set(EXTRAS["anthropic"]) == _ANTHROPIC_EXTRA_FIELDS
    assert set(EXTRAS["openai"]) == set(_TOOL_EXTRAS_PASSTHROUGH)


@pytest.mark.parametrize(("name", "key", "value"), [("bedrock", "allowed_callers", CODE), ("responses", "async", True)])
def test_a_tool_whose_extras_need_a_definition_is_always_bound(providers, client, preset, name, key, value):
    way = {"directory": "middleware", "cached": "node", "lean": "bind_tools"}[preset]
    tools = [*demo_catalog(), tagged(**{key: value, "owner": object()})]
    providers.script += [("rows", {"table_name": "t"})]
    assert "table-name" in Agent(way, client(name), tools, policy=preset).say("Hello")[-2].text
    assert next(tool for tool in providers.requests[0][1]["tools"] if tool["name"] == "rows")[key] == value


@pytest.mark.parametrize("policy", ["directory", "cached"])
@pytest.mark.parametrize("name", ["opus", "bedrock"])
def test_such_a_tool_is_defined_even_if_it_comes_later(providers, client, policy, name):
    catalog = demo_catalog()
    agent = Agent("middleware", client(name), catalog, policy=policy)
    agent.say("Hello")
    catalog.add(tagged(allowed_callers=CODE))
    agent.say("Hello")
    agent.say("Hello")
    assert [json.dumps(body).count(CODE[0]) for body in providers.bodies("messages")] == [0, 1, 1]


@pytest.mark.parametrize("name", ["opus", "haiku"])
def test_a_loaded_tool_has_its_examples_and_is_not_deferred(providers, client, preset, name):
    tool = tagged(input_examples=[{"table-name": "planets"}], eager_input_streaming=True, defer_loading=True)
    providers.script += [search("rows")]
    Agent("middleware", client(name), [*demo_catalog(), tool], policy=preset).say("Hello")
    wire, is_defined = json.dumps(providers.requests[-1]), name == "opus" or preset == "lean"
    assert "planets" in wire and "defer_loading" not in wire
    assert ('"input_examples": [{"table_name": "planets"}], "eager_input_streaming": true' in wire) == is_defined


def test_a_catalog_that_is_bound_whole_has_the_extras_that_it_has_without_us(providers, client):
    extras = {"defer_loading": True, "cache_control": {"type": "ephemeral"}, "eager_input_streaming": True}
    bind_tools(client("haiku"), [tagged(**extras)], embeddings=None).invoke("Hello")
    assert providers.requests[0][1]["tools"][0].items() >= extras.items()


@pytest.mark.parametrize("name", ["opus", "responses"])
def test_under_a_listing_a_loaded_tool_is_defined_natively_and_runs_either_way(providers, client, way, name):
    ran = []
    dispatched = [["tools_call", {"name": each[0], "arguments": each[1]}] for each in (FORGET, MERGE, MERGE)]
    providers.script += [*found(FORGET), *dispatched]
    Agent(way, client(name), demo_catalog(ran), policy="directory").say("Hello")
    assert [tool for tool, _ in ran] == ["memory/forget", "memory/forget", "codehost/merge_pull_request"]
    assert "<tools>\\n" not in json.dumps(providers.requests[-1])


def test_tool_choice_can_name_a_natively_added_tool(providers, client):
    bound, messages = bind_tools(client("responses"), demo_catalog()), [HumanMessage("Merge the pull request")]
    bound.invoke([*messages, bound.invoke(messages), HumanMessage("Now")], tool_choice=MERGE[0])
    first, second = providers.bodies("responses")
    assert second["tool_choice"] == {"type": "function", "name": MERGE[0]} and second["tools"] == first["tools"]


def test_gpt_6_gets_native_additions_also_in_a_thread_of_version_1(providers, client):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-6-sol", base_url=f"{providers.url}/v1", api_key="unused")
    bound = bind_tools(model, demo_catalog())
    bound.invoke("Merge the pull request")
    parameters = {"type": "object", "properties": {}}
    functions = [
        {"name": name, "description": "Old.", "parameters": parameters} for name in ("tools_find", "tools_call")
    ]
    head = [["", "", each["name"], {"type": "function", "function": each}] for each in functions]
    note = {"version": 1, "lane": "cached:openai:call", "head": head}
    bound.invoke(["Hello", AIMessage("Hi.", response_metadata={"uimcp": note}), "Merge the pull request"])
    new, old = providers.bodies("responses")
    assert "additional_tools" in json.dumps(new) and "additional_tools" in json.dumps(old)
    assert old["tools"] == new["tools"]
