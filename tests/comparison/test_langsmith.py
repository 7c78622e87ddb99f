"""The real LangSmith client against a loopback server."""

import json
from collections import Counter

import langsmith
import pytest
from langchain.agents import create_agent
from langchain_core.tracers import LangChainTracer

from langchain_uimcp import ConfigError, Meter, ServerError, compare, compare_projects
from tests.support import DEMO
from tests.support.cli import uimcp
from tests.support.langsmith_server import LangSmith
from tests.support.model import Scripted, find, use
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
    assert report["after"]["searches"] == 2 and "use after" in report.recommendation
    assert server.log.count(("POST", "/api/v2/runs/query")) == 4  # two pages each
    assert {path for method, path in server.log if method != "GET"} == {"/api/v2/runs/query"}
    assert json.loads(uimcp("traces", "before", "after", "--json", **server.environment).stdout) == report.to_dict()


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
