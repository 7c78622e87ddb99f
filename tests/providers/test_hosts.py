"""The real clients of Ollama, Mistral, Groq, DeepSeek, Fireworks and OpenRouter, against a loopback server."""

import contextlib
import json
import warnings

import pytest
from langchain.agents import create_agent
from langchain_core.messages.content import create_file_block, create_image_block, create_text_block
from langchain_core.tools import StructuredTool
from langchain_deepseek import ChatDeepSeek
from langchain_fireworks import ChatFireworks
from langchain_groq import ChatGroq
from langchain_mistralai import ChatMistralAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langchain_openrouter import ChatOpenRouter

from langchain_uimcp import Policy, UIMCPMiddleware, UIMCPWarning
from langchain_uimcp.providers.model_info import model_info
from langchain_uimcp.providers.table import provider_for
from langchain_uimcp.providers.usage import reported_usage
from langchain_uimcp.schema.tokens import tokenizer
from tests.support.providers import Providers

CLIENTS = {
    "ollama": (ChatOllama, "qwen3:8b"),
    "mistral": (ChatMistralAI, "mistral-large-latest"),
    "groq": (ChatGroq, "openai/gpt-oss-120b"),
    "deepseek": (ChatDeepSeek, "deepseek-v4-pro"),
    "fireworks": (ChatFireworks, "accounts/fireworks/models/kimi-k3"),
    "openrouter": (ChatOpenRouter, "anthropic/claude-sonnet-4.6"),
    "llama.cpp": (ChatOpenAI, "house-model"),
}
NOUNS = ["invoice", "ticket", "contact", "calendar", "album", "playlist", "server", "branch", "recipe", "hotel"]
NOUNS += ["flight", "parcel", "patient", "lesson", "camera", "garden", "pension", "voucher", "trailer", "magazine"]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Hosts(Providers):
    """Adds Ollama's API, and Groq's check that a called tool is bound."""

    checks_names = False

    def answer(self, api, body, headers):
        self.requests.append((api, body))
        step = self.script.pop(0) if self.script else "Done."
        if api == "chat":
            message = {"content": step}
            if not isinstance(step, str):
                message = {"tool_calls": [{"function": {"name": step[0], "arguments": step[1]}}]}
            return 200, {"message": {"role": "assistant", **message}, "done": True, "prompt_eval_count": 2000}
        is_unbound = not isinstance(step, str) and step[0] not in names(body)
        if is_unbound and self.checks_names and not body.get("disable_tool_validation"):
            return 400, {"error": {"code": "tool_use_failed", "message": "not in request.tools"}}
        reply = self.reply_completions(body, step)
        if isinstance(reply, dict):
            reply["usage"] |= {"prompt_tokens": 2000, "total_tokens": 2009}
            reply["system_fingerprint"] = "f"
            return 200, reply
        return 200, reply.replace('"prompt_tokens": 90', '"prompt_tokens": 2000').replace(
            '"choices": []', '"choices": [{"index": 0, "delta": {"content": ""}}]'
        )

    @property
    def sent(self):
        return [body for _, body in self.requests]


@pytest.fixture
def server():
    with contextlib.closing(Hosts()) as server:
        yield server


def names(body):
    return [tool["function"]["name"] for tool in body["tools"]]


def client(host, server, model=None, **options):
    cls, usual = CLIENTS[host]
    key = {} if cls is ChatOllama else {"api_key": "x"}
    return cls(**{"model": model or usual, "base_url": server.url, **key, **options})


def catalog(result="ok"):
    field = {"type": "string", "description": "Take it from an earlier answer, and never make it up. " * 3}
    schema = {"type": "object", "properties": {"id": field}, "required": ["id"]}
    return [
        StructuredTool(
            name=f"{verb}_{noun}", description=f"{verb} one {noun}.", args_schema=schema, func=lambda **_: result
        )
        for noun in NOUNS
        for verb in ("get", "create", "delete", "update", "print", "share", "rename")
    ]


def talk(model, *requests, result="ok", **options):
    agent = create_agent(model, catalog(result), middleware=[UIMCPMiddleware(embeddings=None, **options)])
    messages = []
    for request in requests:
        messages = agent.invoke({"messages": [*messages, ("user", request)]})["messages"]
    return messages


@pytest.mark.parametrize(
    ("host", "model", "read", "is_bound_only"),
    [
        ("deepseek", "deepseek-flash", 0.02, False),
        ("deepseek", "deepseek-v4-pro", 0.033, False),
        ("openrouter", "deepseek/deepseek-v4-pro", 0.033, False),
        ("openrouter", "qwen/qwen3-8b", 0.1, True),
        ("fireworks", "accounts/fireworks/models/deepseek-v4p1-flash", 0.5, False),
        ("fireworks", "accounts/fireworks/models/inkling-2-mini", 0.5, True),
        ("groq", "openai/gpt-oss-120b", 0.5, True),
        ("groq", "llama-3.3-70b-versatile", 1, True),
        ("mistral", "mistral-large-latest", 0.1, False),
        ("mistral", "ministral-3b-latest", 0.1, True),
        ("ollama", "glm-4.7-flash", 0.1, True),
    ],
)
def test_prices_are_the_hosts_and_only_large_models_get_a_listing(server, host, model, read, is_bound_only):
    row = provider_for(model_info(client(host, server, model), {}), {})
    assert (row.cache_read, row.bound_tools_only) == (read, is_bound_only)


@pytest.mark.parametrize(("url", "host"), [("https://api.groq.com/openai/v1", "groq"), ("http://box:11434", "ollama")])
def test_a_host_is_known_behind_openais_client(url, host):
    model = model_info(ChatOpenAI(model="kimi-k2", base_url=url, api_key="x"), {})  # it is never called
    assert model.host == host and provider_for(model, {}).bound_tools_only


@pytest.mark.parametrize("host", sorted(CLIENTS.keys() - {"ollama"}))
def test_cache_reads_are_counted(server, host):
    usage = reported_usage(talk(client(host, server), "Hello")[-1])
    assert (usage.input, usage.cache_read) == (2000, 64)


@pytest.mark.parametrize(("host", "options"), [("ollama", {}), ("mistral", {}), ("mistral", {"streaming": True})])
def test_a_client_that_hides_cache_reads_brings_no_warning(server, host, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UIMCPWarning)
        talk(client(host, server, **options), "One", "Two", "Three", "Four", policy="directory")
    assert len(server.sent) == 4


@pytest.mark.parametrize("host", sorted(CLIENTS))
def test_a_result_arrives_in_a_form_that_the_api_takes(server, host):
    image = create_image_block(base64=PNG, mime_type="image/png")
    pdf = create_file_block(base64="JVBERi0xLjQK", mime_type="application/pdf")
    server.script = [["get_invoice", {"id": "1"}]]
    talk(client(host, server), "Get invoice 1", result=[create_text_block('{"city": "東京"}'), image, pdf])
    message = server.sent[-1]["messages"][-1]
    blocks = message["content"]
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    text = "\n".join(block.get("text", "") for block in blocks)
    assert {block["type"] for block in blocks} <= {"text", "image_url"}
    assert '{"city": "東京"}' in text and "File, not shown" in text
    assert (PNG in json.dumps(message)) != ("Image, not shown" in text)
    assert PNG in json.dumps(message) or host not in ("ollama", "openrouter")


@pytest.mark.parametrize("policy", ["auto", "directory", "cached", "lean"])
def test_on_groq_a_call_to_an_unbound_tool_runs(server, policy):
    server.checks_names, server.script = True, [["get_hotel", {"id": "1"}]] * 2
    messages = talk(client("groq", server), "Hello", result="a room", policy=policy)
    assert "get_hotel" not in names(server.sent[0])
    assert any(message.type == "tool" and "a room" in message.text for message in messages)


def test_groq_keeps_its_check_for_a_caller_who_asks_for_it(server):
    talk(client("groq", server, model_kwargs={"disable_tool_validation": False}), "Hello")
    assert server.sent[0]["disable_tool_validation"] is False


@pytest.mark.parametrize(("host", "policy"), [("ollama", "auto"), ("ollama", "lean"), ("llama.cpp", "auto")])
def test_a_local_models_tools_change_only_when_one_is_missing(server, host, policy):
    tasks = [("get", "invoice"), ("update", "hotel"), ("get", "invoice"), ("update", "hotel")]
    server.script = [step for verb, noun in tasks for step in ([f"{verb}_{noun}", {"id": "1"}], "Done.")]
    talk(client(host, server), *(f"Please {verb} the {noun} 1" for verb, noun in tasks), policy=policy)
    first, second = server.sent[0]["tools"], server.sent[2]["tools"]
    assert [body["tools"] for body in server.sent] == [first] * 2 + [second] * 6
    assert second[: len(first)] == first
    assert "update_hotel" in names(server.sent[2]) and "tools_call" not in names(server.sent[-1])


def test_a_kept_list_takes_a_tool_that_was_called_unread_or_found(server):
    server.script = [["delete_hotel", {"id": "1"}]] * 2 + [["tools_find", {"query": "share_album"}]]
    talk(client("ollama", server), "Get invoice 1")
    assert ["delete_hotel" in names(body) for body in server.sent] == [False, True, True, True]
    assert "share_album" in names(server.sent[-1])


def test_a_kept_list_leaves_half_of_ollamas_context_to_the_conversation(server):
    talk(client("ollama", server), *(f"Please delete the {noun} 1" for noun in NOUNS))
    for noun, body in zip(NOUNS, server.sent, strict=True):
        assert f"delete_{noun}" in names(body)
        assert tokenizer().count(json.dumps(body["tools"])) <= 2048 + 256  # with spaces, as a template writes it


def test_a_kept_list_loses_a_tool_that_the_caller_has_lost(server):
    allowed = ["*"]
    middleware = UIMCPMiddleware(embeddings=None, allow=lambda _: allowed)
    agent = create_agent(client("ollama", server), catalog(), middleware=[middleware])
    messages = agent.invoke({"messages": "Delete invoice 1"})["messages"]
    allowed = ["get_*", "update_*"]
    agent.invoke({"messages": [*messages, ("user", "Thanks")]})
    assert ["delete_invoice" in names(body) for body in server.sent] == [True, False]


def test_a_model_that_is_said_to_cache_gets_the_listing(server):
    talk(client("llama.cpp", server), "Hello", policy=Policy(providers={"house-model": {"caches": True}}))
    assert "tools_call" in names(server.sent[0])
