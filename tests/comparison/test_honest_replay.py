"""What a replay must not flatter: `auto`, the cache, calls that were left out or missed, and long logs."""

import re
from dataclasses import replace

import pytest

from langchain_uimcp import Policy, UIMCPWarning, compare
from langchain_uimcp.comparison.logs.conversation import Call, Conversation, Turn
from langchain_uimcp.comparison.replay import history
from tests.support import FIXTURES
from tests.support.logs import ARGS, RECORD
from tests.support.ways import demo_catalog

NAIVE = "bind-everything"


def forgetting(name, *times):
    calls = [Call("forget", ARGS, queries=["forget"])]
    return Conversation(name, [Turn(f"Forget it, {name}", calls, time=time) for time in times])


def first_reads(played):
    """The tokens that each turn's first model call read from the cache."""
    return list({step.turn: step.cache_read_tokens for step in reversed(played.steps)}.values())[::-1]


@pytest.mark.parametrize(
    ("options", "chose"),
    [
        ({}, "directory"),
        ({"provider": "anthropic"}, "directory"),
        ({"provider": "mistral"}, "lean"),
        ({"policy": {"providers": {"default": {"caches": False}}}}, "lean"),
    ],
)
def test_auto_chooses_for_the_provider_that_is_priced(options, chose):
    report = compare(demo_catalog(), [RECORD], strategies="auto", **options)
    auto = report.outcome("auto")
    assert report.assumes_cache == bool(auto.steps[0].listed) == (chose == "directory")
    assert any(line.startswith(f"auto chose {chose},") for line in report.to_dict()["method"])
    assert "caches" not in auto.code or "policy" in options


def test_auto_says_when_it_binds_everything():
    log = [{"turns": [{"user": "Hello", "calls": [{"tool": "search"}]}]}]
    report = compare(FIXTURES / "catalog_v1.json", log, strategies="auto", embeddings=None)
    assert any(line.startswith("auto chose to bind every tool") for line in report.to_dict()["method"])


@pytest.mark.parametrize("strategies", ["off", {"off": Policy(preset="off")}])
def test_off_is_a_name_for_binding_everything(strategies):
    report = compare(demo_catalog(), [RECORD], strategies=strategies)
    assert list(report.figures) == [NAIVE] and report["off"] == report[NAIVE]
    assert report.recommendation.startswith("Only binding every tool was played")


@pytest.mark.parametrize(
    ("provider", "warm"),
    [
        ("default", [False, True, True, False, False]),
        ("anthropic", [False, True, True, False, False]),
        ("openai:gpt-5.6", [False, True, True, True, False]),
    ],
)
def test_the_cache_expires_as_the_providers_does_and_a_read_renews_it(provider, warm):
    report = compare(demo_catalog(), [forgetting("a", 0, 240, 480, 1080, 5000)], strategies="off", provider=provider)
    assert list(map(bool, first_reads(report.outcomes[0].conversations[0]))) == warm
    assert report.to_dict()["cache"]["usd_after_pauses"] == {} and "never expires" not in " ".join(str(report).split())


def test_overlapping_conversations_keep_only_the_shared_prefix_warm_in_any_order():
    log = [forgetting("slow", 0, 500), forgetting("between", 250)]
    for ordered in (log, log[::-1]):
        outcome = compare(demo_catalog(), ordered, strategies="off").outcomes[0]
        reads = {played.id: first_reads(played) for played in outcome.conversations}
        tools = outcome.steps[0].schema_tokens
        assert reads == {"slow": [0, tools], "between": [tools]}


def test_a_log_with_no_times_is_told_what_the_same_log_with_pauses_costs():
    untimed = compare(demo_catalog(), [forgetting("a", None, None, None)], strategies="directory")
    paused = compare(demo_catalog(), [forgetting("a", 0, 600, 1200)], strategies="directory")
    bills = untimed.to_dict()["cache"]["usd_after_pauses"]
    assert bills == pytest.approx({name: row["cached_usd"] for name, row in paused.figures.items()}, abs=1e-6)
    assert bills[NAIVE] > 2 * untimed[NAIVE]["cached_usd"]
    assert "pause of over 5 minutes" in untimed.recommendation and "pause" not in paused.recommendation
    assert f"${10_000 * bills[NAIVE]:,.0f} for binding every tool" in untimed.recommendation


@pytest.mark.parametrize("built_in", [1, 3])
def test_that_most_calls_were_left_out_comes_before_any_saving(built_in):
    turn = Turn("Forget it", [*[Call("Bash")] * built_in, Call("forget", ARGS, queries=["forget"])])
    report = compare(demo_catalog(), [Conversation("a", [turn])], strategies="directory")
    warning = "Most tool calls were left out: 3 of the 4 recorded, chiefly to Bash."
    for text in (" ".join(str(report).split()), report.to_html(), report.recommendation):
        assert (0 <= text.find(warning) < text.index("pays off")) == (built_in == 3)


@pytest.mark.parametrize("option", ["always", "allow", "read_first", "read_only"])
def test_a_pattern_that_matches_nothing_is_reported(option):
    with pytest.warns(UIMCPWarning, match=re.escape(f"{option}='forgte' matches no tool. Did you mean 'forget'?")):
        compare(demo_catalog(), [RECORD], strategies="off", **{option: ["memory/*", "forgte"]})


def test_a_cheaper_strategy_that_misses_a_call_is_not_recommended():
    report = compare(demo_catalog(), [Conversation("a", [Turn("Yes", [Call("forget", ARGS)])])], strategies="lean")
    assert report["lean"]["missed"] == 1 and report["lean"]["cached_usd"] < report[NAIVE]["cached_usd"] / 2
    advice = report.to_dict()["recommendation"]
    assert [advice[key] for key in ("use", "with_cache", "without_cache", "code")] == [NAIVE, NAIVE, NAIVE, ""]
    assert advice["text"].startswith("Keep binding every tool. This library's best, lean, missed 1 of the 1")


@pytest.mark.parametrize("kind", ["replay", "live"])
def test_nor_is_one_that_fails_a_single_call_in_very_many(kind):
    report = compare(demo_catalog(), [RECORD], strategies="lean")
    assert report.best(cached=True) == "lean"
    for outcome, reached in zip(report.outcomes, (100_000, 99_999), strict=True):
        outcome.conversations[0].tool_calls, outcome.conversations[0].reached = 100_000, reached
    assert replace(report, kind=kind).best(cached=True) == NAIVE


@pytest.mark.parametrize("strategy", ["directory", "lean", "langchain-dispatch"])
def test_the_messages_that_are_measured_grow_with_the_log_and_not_its_square(strategy, monkeypatch):
    measured, text_of = [], history.text_of
    for module in ("replay.history", "logs.request_reader"):
        monkeypatch.setattr(
            f"langchain_uimcp.comparison.{module}.text_of", lambda message: measured.append(1) or text_of(message)
        )

    def work(turns):
        measured.clear()
        compare(demo_catalog(), [forgetting("a", *[None] * turns)], strategies=strategy)
        return len(measured)

    assert 0 < work(20) <= 5 * work(5)
