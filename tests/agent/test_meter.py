import json
import tracemalloc
import uuid

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware.tool_search import ToolSearchMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tools import StructuredTool, ToolException

from langchain_uimcp import ConfigError, Meter
from tests.support import shared
from tests.support.model import Scripted, call, find, use
from tests.support.ways import Agent, demo_catalog


def tokens(tools):
    import tiktoken

    shared("tiktoken")
    return len(tiktoken.get_encoding("o200k_base").encode(json.dumps(tools, separators=(",", ":"))))


def test_it_measures_an_agent_with_and_without_us(way):
    plain, ours = Meter(), Meter()
    naive, model = Scripted(), Scripted(script=[find("forget"), use("forget", memory_id="m")])
    create_agent(naive, demo_catalog()).invoke({"messages": "Hello"}, {"callbacks": [plain]})
    Agent(way, model, demo_catalog(), policy="lean").say("Hello", "ainvoke", callbacks=[ours])
    everything = tokens(naive.seen[0].tools)
    assert [(c.policy, c.schema_tokens, c.all_tools_tokens) for c in plain.calls] == [(None, everything, everything)]
    assert [(c.policy, c.schema_tokens, c.all_tools_tokens, c.tools) for c in ours.calls] == [
        ("lean", tokens(seen.tools), everything, list(seen.bound)) for seen in model.seen
    ]
    assert [c.searches for c in ours.calls] == [1, 0, 0] and ours.calls[0].input_tokens is None


@pytest.mark.filterwarnings("ignore:.*beta")
def test_it_measures_langchains_tool_search():
    tools = list(demo_catalog())
    meter, model = Meter(tools), Scripted(script=[call("tool_search", query="forget")])
    agent = create_agent(model, tools, middleware=[ToolSearchMiddleware(searchable_tools=tools)])
    agent.invoke({"messages": "Hello"}, {"callbacks": [meter]})
    assert meter.totals["searches"] == 1 and meter.totals["all_tools_tokens"] > 20 * meter.totals["schema_tokens"]


@pytest.mark.parametrize("mode", ["invoke", "stream"])
def test_it_reports_the_providers_usage_and_appended_tools(providers, mode):
    from langchain_anthropic import ChatAnthropic

    model, meter = (
        ChatAnthropic(model="claude-opus-5-5", base_url=providers.url, api_key="unused", max_tokens=9),
        Meter(),
    )
    providers.script += [("tools_find", {"query": "forget"})]
    Agent("middleware", model, demo_catalog(), policy="cached").say("Hello", mode, callbacks=[meter])
    first, second = meter.calls
    assert second.schema_tokens > first.schema_tokens and second.tools == ["tools_find", "forget"]
    assert (second.thread, second.input_tokens, second.cache_read_tokens, second.output_tokens) == (
        "main",
        90,
        64,
        9,
    )


def test_with_no_tracer_or_meter_nothing_is_added(way):
    seen = []

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, *args, metadata, **kwargs):
            seen.extend(metadata)

        def on_chain_start(self, *args, name=None, **kwargs):
            seen.append(name)

    Agent(way, Scripted(), demo_catalog()).say("Hello", callbacks=[Listener()])
    assert "ls_provider" in seen and not [key for key in seen if str(key).startswith(("uimcp_", "uimcp."))]


def dispatch(name, **arguments):
    return call("tools_call", name=name, arguments=arguments)


def test_it_counts_guesses_and_refusals(way):
    script = [dispatch("list_teams"), dispatch("list_issues"), find("forget"), dispatch("no_such_tool")]
    meter = Meter()
    Agent(way, Scripted(script=script), demo_catalog(), policy="directory").say("Hello", callbacks=[meter])
    assert [(c.guesses, c.refusals) for c in meter.calls] == [(1, 0), (1, 0), (0, 1), (1, 0), (0, 1)]
    assert (meter.totals["guesses"], meter.totals["refusals"]) == (3, 2)


def test_a_tool_that_fails_was_not_refused():
    def ping(host: str):
        """Ping a host."""
        raise ToolException("It is down.")

    meter, model = Meter(), Scripted(script=[call("ping", host="a"), call("ping")])
    tools = [StructuredTool.from_function(ping, handle_tool_error=True)]
    Agent("middleware", model, tools).say("Hello", callbacks=[meter])
    assert [(c.guesses, c.refusals) for c in meter.calls] == [(0, 0), (0, 0), (0, 1)]


def report(meter, details, raw=None):
    usage = {"input_tokens": 100, "output_tokens": 1, "total_tokens": 101, "input_token_details": details}
    reply, run = AIMessage("", usage_metadata=usage, response_metadata={"token_usage": raw}), uuid.uuid4()
    meter.on_chat_model_start({}, [[]], run_id=run)
    meter.on_llm_end(LLMResult(generations=[[ChatGeneration(message=reply)]]), run_id=run)


@pytest.mark.parametrize(
    ("details", "raw"),
    [
        ({"cache_read": 60, "cache_creation": 30}, None),
        ({"cache_read": 60, "cache_creation": 0, "ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 10}, {}),
        ({"cache_read": 60, "cache_creation": 30, "ephemeral_5m_input_tokens": 30}, None),
        ({"priority_cache_read": 60, "priority_cache_creation": 30, "priority": 40}, None),
        ({"cache_read": 60}, {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}),
        ({}, {"prompt_cache_hit_tokens": 60, "cache_creation_input_tokens": 30}),
    ],
)
def test_usage_is_read_in_each_form(details, raw):
    report(meter := Meter(), details, raw)
    assert [meter.totals[key] for key in ("cache_read_tokens", "cache_write_tokens", "cache_hits")] == [60, 30, 1]


def test_memory_stays_bounded_and_totals_stay_right():
    meter, sizes = Meter(max_calls=10), []
    tracemalloc.start()
    for _ in range(2):
        for number in range(500):
            report(meter, {"cache_read": number % 2})
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000 and len(meter.calls) == 10
    assert [meter.totals[key] for key in ("model_calls", "input_tokens", "cache_hits")] == [1000, 100_000, 500]
    with pytest.raises(ConfigError, match="max_calls"):
        Meter(max_calls=-1)
