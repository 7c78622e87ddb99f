"""The real LangSmith client against a loopback server."""

import contextlib
import json
import random
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta

import langsmith
import pytest
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException
from langchain_core.tracers import LangChainTracer
from langgraph.types import interrupt

from langchain_uimcp import ConfigError, Meter, Policy, ServerError, compare, compare_projects
from langchain_uimcp.comparison.langsmith.intervals import difference, ratio
from tests.support import DEMO
from tests.support.cli import uimcp
from tests.support.langsmith_server import LangSmith
from tests.support.model import Scripted, call, find, use
from tests.support.ways import Agent, demo_catalog

MERGE = ("merge_pull_request", {"repo": "a/b", "number": 7})
FORGET = ("forget", {"memory_id": "m"})


def conversations(count):
    turn = {"user": "Hello", "calls": [{"tool": "forget", "args": FORGET[1], "queries": ["forget"]}]}
    return [{"id": f"c{number}", "turns": [turn]} for number in range(count)]


@pytest.fixture
def server(monkeypatch):
    loopback = LangSmith()
    for name, value in loopback.environment.items():
        monkeypatch.setenv(name, value)
    langsmith.utils.get_env_var.cache_clear()
    yield loopback
    loopback.close()
    monkeypatch.undo()
    langsmith.utils.get_env_var.cache_clear()


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_a_trace_has_our_figures_and_the_ranking_as_its_own_run(server, providers, way, mode):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-5.5", base_url=providers.url, api_key="unused", use_responses_api=False)
    providers.script += [("tools_find", {"query": "forget"}), FORGET]
    tracer, meter = LangChainTracer(project_name="live", client=langsmith.Client()), Meter()
    Agent(way, model, demo_catalog()).say("Hello", mode, callbacks=[tracer, meter])
    tracer.client.flush()
    runs = sorted(server.runs.values(), key=lambda run: run["start_time"])
    models = [run["extra"]["metadata"] for run in runs if run["run_type"] == "llm"]
    assert [each["uimcp_search_round_trips"] for each in models] == [0, 1, 1]
    assert [each["uimcp_schema_tokens"] for each in models] == [call.schema_tokens for call in meter.calls]
    assert models[1]["uimcp_policy"] == "directory" and models[1]["uimcp_all_tools_tokens"] > 8000
    assert models[0]["uimcp_bound_tools"][:2] == ["tools_find", "tools_call"]
    assert models[1]["uimcp_bound_tools"] == [*models[0]["uimcp_bound_tools"], "forget"]
    assert models[1]["usage_metadata"]["input_token_details"]["cache_read"] == 64
    rankings = [run for run in runs if run["name"] == "uimcp.rank"]
    assert len(rankings) == 3 and rankings[1]["inputs"] == {"request": "Hello", "searches": ["forget"]}
    assert (rankings[1]["outputs"]["tools"][0]["name"], rankings[1]["outputs"]["tools"][0]["reason"]) == (
        "forget",
        "found",
    )
    assert way == "bind_tools" or all(run["parent_run_id"] in server.runs for run in rankings)


def test_one_call_uploads_a_dataset_and_two_scored_experiments(server):
    options = {"provider": "openai", "langsmith": "mine"}
    report = compare(demo_catalog(), conversations(2), **options)
    (dataset,) = server.datasets.values()
    assert [each["inputs"]["id"] for each in server.examples.values()] == ["c0", "c1"]
    experiments = [each for each in server.projects.values() if each["reference_dataset_id"] == dataset["id"]]
    assert [each["extra"]["metadata"]["strategy"] for each in experiments] == ["bind-everything", "auto"]
    for project in experiments:
        roots = {run["id"]: run for run in server.runs_of(project["id"]) if run.get("reference_example_id")}
        assert {run["reference_example_id"] for run in roots.values()} == server.examples.keys()
        scores = {each["key"]: each["score"] for each in server.feedback if each["run_id"] in roots}
        figures = report[project["extra"]["metadata"]["strategy"]]
        assert (scores["schema_tokens"], scores["reach"]) == (figures["bound"], 1)
        assert scores["round_trips"] == figures["searches"] / 2
        assert scores["cost_no_cache"] == pytest.approx(figures["uncached_usd"], abs=1e-4)
    assert Counter(each["key"] for each in server.feedback)["cost_cached"] == 4
    assert "experiment auto" in report.links
    compare(demo_catalog(), conversations(3), **options)
    assert len(server.datasets) == 1 and len(server.examples) == 3


def test_the_directory_is_played_as_an_experiment(server):
    report = compare(demo_catalog(), conversations(1), strategies="directory", langsmith="mine")
    (project,) = (each for each in server.projects.values() if each["name"].startswith("mine directory"))
    runs = server.runs_of(project["id"])
    assert "<directory>" in json.dumps([run["inputs"] for run in runs if run["run_type"] == "llm"])
    scores = {each["key"]: each["score"] for each in server.feedback if each["run_id"] in {run["id"] for run in runs}}
    assert (scores["overhead_tokens"], scores["reach"]) == (report["directory"]["overhead"], 1)


def test_nothing_is_uploaded_unless_asked_even_with_tracing_on(server, tmp_path):
    (tmp_path / "log.jsonl").write_text(json.dumps(conversations(1)[0]))
    arguments = ["compare", DEMO / "catalog.json", tmp_path / "log.jsonl", "--lexical", "--json"]
    environment = server.environment | {"LANGSMITH_TRACING": "true"}
    assert uimcp(*arguments, **environment).returncode == 0 and server.log == []
    result = uimcp(*arguments, "--langsmith", "mine", **environment)
    assert list(json.loads(result.stdout)["strategies"]) == ["bind-everything", "auto"] and server.feedback


@pytest.fixture
def traced(server):
    """Two projects with the same two threads, of nine model calls or more each, and what was metered."""
    client, meters = langsmith.Client(), {}
    for project in ("before", "after"):
        model, meters[project] = Scripted(), Meter()
        agent = Agent("middleware", model, demo_catalog(), policy="lean")
        if project == "before":
            agent.graph = create_agent(model, demo_catalog(), checkpointer=agent.graph.checkpointer)
        callbacks = [LangChainTracer(project_name=project, client=client), meters[project]]
        for thread in "ab":
            model.script += [use(MERGE[0], **MERGE[1]), "Merged."]
            model.script += [find("remove a memory for good")] * (project == "after") + [use(FORGET[0], **FORGET[1])]
            agent.say("Merge the pull request", thread=thread, callbacks=callbacks)
            agent.say("Hello", thread=thread, callbacks=callbacks)
    client.flush()
    return meters


def test_two_traced_projects_are_read_back_into_a_report(server, traced):
    server.log.clear()
    report = compare_projects("before", "after")
    for name, meter in traced.items():
        assert report[name]["model_calls"] == len(meter.calls) and report[name]["tool_calls"] == 4
        assert report[name]["bound"] == pytest.approx(meter.totals["schema_tokens"] / len(meter.calls), abs=1)
    assert report["after"]["searches"] == 2 and "too few runs to tell" in report.recommendation
    assert {path for method, path in server.log if method != "GET"} == {"/api/v2/runs/query"}
    printed = json.loads(uimcp("traces", "before", "after", "--json", **server.environment).stdout)
    assert printed["strategies"] == report.figures and printed["recommendation"]["use"] is None
    assert (report.code, report.unread, report.unknown_tools, report.invalid_calls, report.links) == (
        "",
        {},
        {},
        {},
        {},
    )
    assert [(tool.name, tool.searches) for tool in report.costly_tools] == [("forget", 2)]


def test_conversations_come_from_a_project_or_its_export(server, traced, tmp_path):
    runs = server.runs_of(server.project("after")["id"])
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, runs)))
    (tmp_path / "roots.json").write_text(json.dumps([run for run in runs if not run.get("parent_run_id")], indent=1))
    reports = [
        compare(demo_catalog(), source, strategies=["lean"]).figures
        for source in ("langsmith:after", tmp_path / "all.jsonl", tmp_path / "roots.json")
    ]
    assert reports[0] == reports[1] == reports[2]
    assert [reports[0]["lean"][key] for key in ("model_calls", "tool_calls", "searches", "misses")] == [
        10,
        4,
        2,
        0,
    ]


def test_a_missing_project_and_a_bad_key_are_explained(server, monkeypatch):
    with pytest.raises(ConfigError, match=r"reading the project 'nope'.*not found"):
        compare_projects("nope", "nope")
    monkeypatch.setenv("LANGSMITH_API_KEY", "wrong-key")
    langsmith.utils.get_env_var.cache_clear()
    with pytest.raises(ServerError, match="Check LANGSMITH_API_KEY") as raised:
        compare(demo_catalog(), conversations(1), langsmith="mine")
    assert "wrong-key" not in str(raised.value)


def test_a_live_project_is_split_by_policy_and_agrees_with_the_meter(server):
    def ping(host: str):
        """Ping a host."""
        if host == "ask":
            interrupt("May I?")
        raise ToolException("It is down.") if host == "down" else OSError("No route.")

    catalog, client, model = demo_catalog(), langsmith.Client(), Scripted()
    catalog.add([StructuredTool.from_function(ping, handle_tool_error=True)])
    agent = Agent("middleware", model, catalog, policy=lambda config: config["configurable"]["arm"], always=["ping"])
    meters = {"off": Meter(), "directory": Meter()}

    def play(arm, thread, *script):
        model.script[:] = script
        tracer = LangChainTracer(project_name="live", client=client)
        with contextlib.suppress(OSError, ConfigError):
            agent.say(
                "Hello " + thread, thread=thread, callbacks=[tracer, meters.get(str(arm), meters["off"])], arm=arm
            )

    play("off", "a", call(FORGET[0], **FORGET[1]))
    play("off", "b", call("ping", host="ask"))
    play(Policy(preset="off", providers={"default": {"max_tools": 20}}), "c")  # it fails before a model call
    play("directory", "d", call("tools_call", name=MERGE[0], arguments=MERGE[1]))
    play("directory", "e", call("ping", host="down"), call("ping"), call("tools_call", name="nope", arguments={}))
    play("directory", "f", call("ping", host="lost"))
    play("directory", "g", OSError("The provider is down."))
    client.flush()
    report = compare_projects("live")
    words = ("conversations", "finished", "runs", "failed_runs", "tool_errors", "holds")
    assert {arm: [row[word] for word in words] for arm, row in report.figures.items()} == {
        "off": [3, 2, 3, 1, 0, 0],
        "directory": [4, 2, 4, 2, 4, 1],
    }
    for arm, meter in meters.items():
        shared = (*words, "model_calls", "tool_calls", "searches", "held_back")
        assert {word: report[arm][word] for word in shared} == {word: meter.totals[word] for word in shared}
        assert report[arm]["seconds"] > 0


START = datetime.now(UTC).replace(hour=12, minute=0) - timedelta(days=10)


def add_run(server, thread, policy, *, preset="auto", tokens=1000, error=None, result="success", **options):
    """Store one run of an agent that calls a tool and answers. With no policy it has no model call."""
    trace, start = str(uuid.uuid4()), options.get("start", START + timedelta(milliseconds=len(server.runs)))
    metadata = {"thread_id": thread}
    end = None if options.get("pending") else (start + timedelta(seconds=options.get("seconds", 2))).isoformat()
    base = {"trace_id": trace, "session_name": "live", "start_time": start.isoformat(), "end_time": end}
    server.runs[trace] = base | {"id": trace, "run_type": "chain", "error": error, "extra": {"metadata": metadata}}
    usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
    asking = AIMessage("", tool_calls=[{"name": "ping", "args": {}, "id": trace}], usage_metadata=usage)
    steps = [([HumanMessage("Hello")], AIMessage("Done.", usage_metadata=usage))]
    if result:
        steps = [(steps[0][0], asking), ([asking, ToolMessage("Hm.", tool_call_id=trace, status=result)], steps[0][1])]
    named = {"uimcp_policy": policy} | ({"uimcp_preset": preset} if preset else {})
    for asked, reply in steps if policy else ():
        key = str(uuid.uuid4())
        server.runs[key] = base | {
            "id": key,
            "parent_run_id": trace,
            "run_type": "llm",
            "extra": {"metadata": metadata | named},
            "inputs": {"messages": [list(map(dumpd, asked))]},
            "outputs": {"generations": [[{"text": "", "message": dumpd(reply)}]]},
        }


@pytest.fixture
def canary(server, monkeypatch):
    """Twenty good conversations in each arm, where `auto` takes half the tokens and a second more."""
    monkeypatch.setattr("tests.support.langsmith_server.PAGE", 500)
    for number in range(20):
        add_run(server, f"off{number}", "off", tokens=2000 + 10 * (number % 2))
        add_run(server, f"auto{number}", "directory", tokens=1000 + 10 * (number % 2), seconds=3)
    return server


def use_of(report):
    return report.to_dict()["recommendation"]["use"]


def test_a_cheaper_arm_that_fails_no_more_is_recommended(canary):
    report = compare_projects("live", prices={"input": 1})
    assert use_of(report) == "auto" and "$20.00 a month" in report.recommendation and "+1.00 s" in str(report)
    bill, failures = (report["auto"]["differences"][key] for key in ("cached_usd", "failed_runs"))
    assert bill["low"] < bill["difference"] == pytest.approx(-0.002) and bill["high"] < 0
    assert failures["low"] < -0.1 and failures["high"] > 0.1  # twenty clean runs do not prove that none fail


@pytest.mark.parametrize(
    ("runs", "use", "said"),
    [
        ([("x", "lean", {"error": "OSError()"})], None, "1 of its 21 runs failed, against 0 of 20"),
        ([(f"x{n}", "lean", {"error": "OSError()"}) for n in range(400)], "off", "not recommended"),
        ([("x", "lean", {"pending": True})], None, "1 of its 21 runs failed"),
        ([("x", "lean", {"result": "error"})], None, "more tool errors"),
        ([("auto0", None, {"error": "OSError()"})], None, "1 of its 21 runs failed"),
        ([("x", None, {"error": "OSError()"})], None, "failed runs that name no arm"),
        ([("off0", "directory", {"error": "OSError()"})], None, "1 of its 21 runs failed, against 0 of 20"),
        ([("x", "lean", {"error": "OSError()"}), ("x", "off", {})], None, "1 of its 21 runs failed, against 0 of 21"),
        ([(f"x{n}", "lean", {"result": None}) for n in range(20)], None, "giving up"),
        ([(f"x{n}", "lean", {"tokens": 3500}) for n in range(40)], "off", "would have to save 10%"),
    ],
    ids=[
        "raised",
        "mostly raised",
        "never ended",
        "tool error",
        "before a model call",
        "before any model call",
        "switched in",
        "rolled back",
        "gave up",
        "a dear part of auto",
    ],
)
def test_nothing_flatters_an_arm(canary, runs, use, said):
    for thread, policy, options in runs:
        add_run(canary, thread, policy, **options)
    report = compare_projects("live")
    assert list(report.figures) == ["off", "auto"]
    assert use_of(report) == use and said in report.recommendation


def test_finished_conversations_bear_the_bill_of_failed_ones_and_not_of_switched_or_running_ones(canary):
    bill = compare_projects("live")["auto"]["per_finished"]["cached_usd"]
    add_run(canary, "failed", "lean", tokens=1005, error="OSError()")
    add_run(canary, "switched", "lean", tokens=1)
    add_run(canary, "switched", "off", tokens=1)
    add_run(canary, "running", "lean", pending=True, start=datetime.now(UTC) - timedelta(minutes=1))
    report = compare_projects("live")
    assert report["auto"]["per_finished"]["cached_usd"] == pytest.approx(bill * 21 / 20)
    assert [report.to_dict()["left_out"][f"{kind}_conversations"] for kind in ("running", "switched")] == [1, 1]


def test_policies_that_auto_may_have_chosen_are_one_arm(server):
    for policy in ("off", "lean", "directory"):
        add_run(server, policy, policy, preset=None)
    report = compare_projects("live")
    assert list(report.figures) == ["off", "directory+lean"] and "too few runs" in str(report)


def test_a_range_has_both_of_its_days(canary, tmp_path):
    for days in (-1, 1, 2):
        add_run(canary, f"day{days}", "lean", preset="<b>lean", start=START + timedelta(days=days))
    since, until = START.date(), (START + timedelta(days=1)).date()
    assert compare_projects("live", since=since, until=until)["<b>lean"]["conversations"] == 1
    dates = ["--since", str(since), "--until", str(since + timedelta(days=2))]
    result = uimcp("traces", "live", *dates, "--all", "--html", tmp_path / "page.html", **canary.environment)
    assert "use auto" in result.stdout and "2 of 2" in result.stdout
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;lean" in page and "<b>" not in page
    with pytest.raises(ConfigError, match="cannot be split by policy"):
        compare_projects("live", since=until)


@pytest.mark.parametrize(
    ("dates", "said"),
    [
        ({"since": "last week"}, "Write it as"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "must come before"),
        ({"since": "2020-01-01"}, "at most 400 days"),
    ],
)
def test_a_bad_range_is_refused_before_anything_is_read(server, dates, said):
    with pytest.raises(ConfigError, match=said):
        compare_projects("live", **dates)
    assert server.log == []


def test_an_interval_covers_the_true_difference():
    chance = random.Random(0)

    def sample(mean):
        return ratio([(chance.expovariate(1 / mean), chance.random() < 0.9) for _ in range(30)], is_count=False)

    changes = [difference(sample(1), sample(2)) for _ in range(1000)]
    assert 920 < sum(each.low < -1 / 0.9 < each.high for each in changes) < 980
