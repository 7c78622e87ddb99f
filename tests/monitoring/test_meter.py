import json
import pickle
import time
import tracemalloc
import uuid

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware.tool_search import ToolSearchMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tools import StructuredTool, ToolException
from langgraph.types import interrupt

from langchain_uimcp import ConfigError, MCPOptimizer, Meter, ToolDistiller, UIMCPMiddleware, compare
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
        ("lean", tokens(seen.tools), baseline, list(seen.bound))
        for seen, baseline in zip(model.seen, [0, everything, everything], strict=True)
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


def test_a_runs_metadata_counts_the_optimizers_extract_as_seen():
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, metadata, **kwargs):
            seen.append("get_forecast" in metadata["uimcp_seen_tools"])

    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    text = "Get a city's forecast. " + " ".join(f"Day {day} comes from weather station {day}." for day in range(20))
    forecast = StructuredTool(name="get_forecast", description=text, args_schema=schema, func=lambda city: "Sun")
    seen, model = [], Scripted(script=[find("get_forecast")])
    optimizer = MCPOptimizer(distiller=ToolDistiller(lossy=True))
    agent = Agent("middleware", model, [forecast, *demo_catalog()], policy="directory", optimizer=optimizer)
    agent.say("Hello", callbacks=[Meter(), Listener()])
    appended = model.seen[1].blocks[-1].partition("<tools>")[2]
    assert "get_forecast(city" in appended and "station 19" not in appended
    assert seen == [False, True]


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


def totals_of(agent, **config):
    meter = Meter()
    agent.invoke({"messages": "Hello"}, {"callbacks": [meter], **config})
    return meter.totals


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_the_baseline_has_no_hold_search_or_wrong_guess(way, mode):
    arguments = {"repo": "a/b", "number": 7}
    plain = create_agent(Scripted(script=[call("merge_pull_request", **arguments)]), demo_catalog())
    real = totals_of(plain)["schema_tokens"]
    meter, script = Meter(), [find("weather"), dispatch("no_such_tool"), dispatch("merge_pull_request", **arguments)]
    Agent(way, Scripted(script=script), demo_catalog(), policy="directory").say("Hello", mode, callbacks=[meter])
    expected = {"all_tools_tokens": real, "model_calls": 5, "searches": 2, "holds": 1, "held_back": 1, "tool_errors": 1}
    assert {key: meter.totals[key] for key in expected} == expected
    assert [meter.by_tool["merge_pull_request"][key] for key in ("tool_calls", "held_back", "tool_errors")] == [1, 1, 0]


@pytest.mark.parametrize("options", [{"allow": ["codehost/*"]}, {"archived": ["codehost/*"]}])
def test_the_baseline_is_the_callers_view(options):
    def totals(policy):
        return totals_of(
            create_agent(Scripted(), middleware=[UIMCPMiddleware(demo_catalog(), policy=policy, **options)])
        )

    everything = totals_of(create_agent(Scripted(), demo_catalog()))["schema_tokens"]
    assert totals("lean")["all_tools_tokens"] == totals("off")["schema_tokens"] < everything


def test_a_plain_agent_is_counted_alike_in_any_providers_form(providers):
    from langchain_anthropic import ChatAnthropic

    model = ChatAnthropic(model="claude-opus-5-5", base_url=providers.url, api_key="unused", max_tokens=9)
    ours = totals_of(create_agent(model, middleware=[UIMCPMiddleware(demo_catalog())]))
    plain = totals_of(create_agent(model, demo_catalog()))
    assert ours["all_tools_tokens"] == pytest.approx(plain["schema_tokens"], rel=0.01)


def test_it_counts_as_compare_does():
    meter, model = Meter(), Scripted(script=[find("forget"), use("forget", memory_id="m")])
    Agent("middleware", model, demo_catalog(), policy="lean").say("Hello", callbacks=[meter])
    turn = {"user": "Hello", "calls": [{"tool": "forget", "args": {"memory_id": "m"}, "queries": ["forget"]}]}
    replayed = compare(demo_catalog(), [{"turns": [turn]}], strategies=["lean"])["lean"]
    words = ("model_calls", "tool_calls", "searches", "held_back")
    assert [meter.totals[word] for word in words] == [replayed[word] for word in words] == [3, 1, 1, 0]


def test_it_counts_runs_and_each_tools_errors_and_time():
    def ping(host: str):
        """Ping a host."""
        time.sleep(0.01)
        if host == "ask":
            interrupt("May I?")
        raise ToolException("It is down.") if host == "down" else OSError("No route.")

    script = [call("ping", host="down"), "Sorry.", call("ping", host="lost"), call("ping", host="ask")]
    agent = Agent("middleware", Scripted(script=script), [StructuredTool.from_function(ping, handle_tool_error=True)])
    meter = Meter()
    agent.say("Hello", thread="a", callbacks=[meter])
    with pytest.raises(OSError, match="No route"):
        agent.say("Again", thread="a", callbacks=[meter])
    agent.say("Hello", thread="b", callbacks=[meter])
    expected = {"runs": 3, "failed_runs": 1, "conversations": 2, "finished": 1, "tool_calls": 3, "tool_errors": 2}
    assert {key: meter.totals[key] for key in expected} == expected
    assert (
        meter.by_tool["ping"]["tool_errors"] == 2 and 0.03 <= meter.by_tool["ping"]["seconds"] < meter.totals["seconds"]
    )
    assert pickle.loads(pickle.dumps(meter)).totals == meter.totals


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


def test_it_gives_the_bill():
    details = {"cache_read": 600_000, "cache_creation": 100_000}
    usage = {"input_tokens": 1_000_000, "output_tokens": 10_000, "total_tokens": 0, "input_token_details": details}
    meter = Meter()
    Scripted(script=[AIMessage("Hi", usage_metadata=usage)]).invoke("Hello", {"callbacks": [meter]})
    assert meter.bill("anthropic", {"input": 2}) == pytest.approx(0.6 + 0.12 + 0.25 + 0.1)
