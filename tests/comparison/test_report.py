"""What a report advises, and the options that it rests on."""

import json
import sys
from collections import Counter

import pytest

from langchain_uimcp import Catalog, ConfigError, Meter, Policy, compare
from langchain_uimcp.comparison.logs.conversation import Call, Conversation, Turn
from langchain_uimcp.comparison.replay.recorder import Recorder
from langchain_uimcp.schema.tokens import tokenizer
from tests.support import FIXTURES, ROOT, need_modules
from tests.support.logs import ARGS, CALL, RECORD
from tests.support.model import Scripted
from tests.support.ways import demo_catalog


def words(report):
    return " ".join(str(report).split())


def assert_code_gives_what_was_played(outcome, **variables):
    variables["model"] = Scripted(provider="openai")
    exec(outcome.code, variables)
    recorder = Recorder(tokenizer("o200k_base").count, 1024)
    variables["agent"].invoke({"messages": "Hello"}, {"callbacks": [recorder, Meter()]})
    (sent,), played = recorder.played.steps, outcome.steps[0]
    assert (sent.input_tokens, sent.shown, sent.listed) == (played.input_tokens, played.shown, played.listed)
    assert max(map(len, outcome.code.split("\n"))) <= 80
    return variables


@pytest.fixture(scope="module")
def report():
    options = {"conversations_a_month": 50_000, "round_trip_seconds": 3}
    return compare(demo_catalog(), [RECORD], strategies=["cached", "paper", "langchain-bind"], **options)


def test_it_opens_with_the_answer_at_the_users_volume(report):
    data, text = report.to_dict(), words(report)
    today, ours, theirs = data["summary"]
    assert [row["strategy"] for row in data["summary"]] == ["bind-everything", "cached", "langchain-bind"]
    assert ours["usd_per_month"] == pytest.approx(50_000 * report["cached"]["cached_usd"], abs=0.01)
    assert text.startswith("This library pays off here: use cached") and list(data)[1:3] == [
        "recommendation",
        "summary",
    ]
    saving = f"saves ${today['usd_per_month'] - ours['usd_per_month']:,.0f} a month, at 50,000 conversations"
    order = ['policy="cached"', saving, "3 s of waiting", "assuming 3 s", "Today", "LangChain's best", "How this was"]
    assert sorted(order, key=text.index) == order and theirs["added_seconds"] == 3
    assert "paper" not in text and "overhead" not in text and "paper" in data["strategies"]


@pytest.mark.parametrize(
    "options",
    [
        {"strategies": "auto", "provider": "openai"},
        {"policy": {"preset": "directory", "listing_budget": 500}, "always": "forget", "allow": ["memory/*", "fs/*"]},
        {"strategies": "langchain-dispatch", "always": ["memory/*"], "read_first": "fs/*"},
        {"strategies": "directory", "read_only": "memory/recall", "read_first": "list_*"},
    ],
)
def test_the_code_runs_and_sends_what_was_measured(options):
    for outcome in compare(demo_catalog(), [RECORD], **options).outcomes[1:]:
        assert_code_gives_what_was_played(outcome, catalog=demo_catalog())


def test_the_code_fits_a_list_of_tools_and_either_embedder(local_model):
    tools = list(demo_catalog())
    for options in ({"strategies": ["lean", "langchain-bind-embed"]}, {"strategies": "lean", "embeddings": None}):
        for outcome in compare(tools, [RECORD], **options).outcomes[1:]:
            assert_code_gives_what_was_played(outcome, tools=tools)


def test_the_code_fits_an_mcp_config(tmp_path):
    need_modules("mcp")
    server = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"ok": server}}))
    record = {"turns": [{"user": "Hello", "calls": [{"tool": "pid"}]}]}
    outcome = compare(tmp_path / "mcp.json", [record], strategies="directory", embeddings=None).outcomes[1]
    variables = {"model": Scripted()}
    exec(outcome.code, variables)
    with variables["catalog"]:
        variables["agent"].invoke({"messages": "Hello"})
    assert "pid(" in variables["model"].seen[0].messages[0].text


def test_it_says_when_langchain_or_binding_everything_wins():
    wasteful = Policy(preset="lean", threshold=0, token_cost=0, top_k=60, budget=9000)
    lost = compare(demo_catalog(), [RECORD], strategies={"ours": wasteful, "theirs": "langchain-dispatch"})
    assert words(lost).startswith("LangChain's own tool search beats this library here: use theirs")
    assert "% more." in lost.recommendation and "ToolSearchMiddleware(" in lost.code
    record = {"turns": [{"user": "Hello", "calls": [{"tool": "search"}]}]}
    small = compare(FIXTURES / "catalog_v1.json", [record], strategies="directory", embeddings=None)
    assert words(small).startswith(
        "You don't need this: keep binding every tool. This library's best, directory, costs"
    )
    assert small.code == ""


def test_a_log_with_no_calls_gets_no_recommendation_and_names_what_was_not_read():
    log = [Conversation(name, [Turn("Hello")], unread=Counter(hologram=2)) for name in "ab"]
    report = compare(demo_catalog(), log, strategies="lean")
    advice = report.to_dict()["recommendation"]
    assert [advice[key] for key in ("use", "with_cache", "without_cache", "code")] == [None, None, None, ""]
    assert words(report).startswith("There is nothing to recommend") and "%" not in report.recommendation
    assert report.unread == {"hologram": 4} and "hologram (4)" in words(report) and "hologram (4)" in report.to_html()


def test_it_says_how_the_model_searched_and_which_way_that_errs(report):
    assert report.to_dict()["search_rule"] == "queries" and "with the recorded queries" in words(report)
    real = compare(demo_catalog(), [Conversation("a", [Turn("Hello", [Call("forget", ARGS)])])], strategies="lean")
    assert real.to_dict()["search_rule"] == "user_message"
    assert "1 of the 1 calls have no recorded search query" in words(real) and "err high" in words(real)


def test_the_always_list_is_checked_by_replaying_it():
    log = [{"turns": [{"user": "Hello", "calls": [CALL, {"tool": "recall", "args": {}}]}]}] * 3
    report = compare(demo_catalog(), log, strategies="cached")
    data = report.to_dict()
    assert [tuple(tool.values()) for tool in data["costly_tools"]] == [("forget", 3, 0, 0), ("recall", 0, 0, 3)]
    assert data["always"]["tools"] == ["forget"] and data["always"]["pays"] and 'always=["forget"]' in str(report)
    assert data["always"]["figures"] == compare(demo_catalog(), log, strategies="cached", always="forget")["cached"]
    assert_code_gives_what_was_played(report.pinning.outcome, catalog=demo_catalog())


def test_allow_narrows_every_strategy_and_other_calls_are_named():
    log = [{"turns": [{"user": "Hello", "calls": [CALL, {"tool": "fs/fs.read", "args": {"path": "a"}}]}]}]
    report = compare(demo_catalog(), log, strategies="lean", allow="memory/*")
    memory = sorted(name for key, name in demo_catalog().names.items() if key.startswith("memory/"))
    assert report.outcomes[0].steps[0].shown == memory and report.forbidden_calls == {"fs/fs.read": 1}
    assert "fs/fs.read (1)" in words(report) and report["lean"]["failed"] == 0


def test_a_models_name_gives_its_cache_prices_and_a_provider_decides_the_bill():
    haiku = compare(demo_catalog(), [RECORD], strategies="directory", provider="anthropic:claude-haiku-4-5")
    assert haiku["directory"]["cached"] == haiku["directory"]["uncached"]  # too short for this model to cache
    gpt = compare(demo_catalog(), [RECORD], strategies="lean", provider="openai:gpt-4o", prices={"input": 2})
    assert gpt.prices.cache_read == 1 and "assumption" not in words(gpt) and "If your provider" not in words(gpt)
    plain = compare(demo_catalog(), [RECORD], strategies="lean", provider="mistral")
    assert plain.to_dict()["summary"][0]["usd_per_conversation"] == plain["bind-everything"]["uncached_usd"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": {"topk": 1}}, "Unknown policy field 'topk'"),
        ({"policy": {"top_k": -1}}, "top_k is not valid"),
        ({"policy": "cheap"}, "Unknown policy 'cheap'"),
        ({"allow": "nothing/*"}, "allow matches no tool"),
        ({"allow": lambda config: []}, "not a function"),
        ({"conversations_a_month": -1}, "cannot be -1"),
        ({"round_trip_seconds": float("nan")}, "cannot be nan"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ConfigError, match=message):
        compare(Catalog(embeddings=None), [RECORD], **options)
