import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)

from langchain_uimcp import Catalog, ConfigError, Policy, compare
from tests.support import DEMO, FIXTURES, shared
from tests.support.cli import output_of
from tests.support.logs import ARGS, CALL, MESSAGES, RECORD, RESPONSES
from tests.support.model import Scripted, call, find, use
from tests.support.ways import Agent, demo_catalog

OPENAI = convert_to_openai_messages(MESSAGES)


def lean(source):
    return compare(demo_catalog(), source, strategies=["lean"]).figures


@pytest.fixture(scope="module")
def expected():
    figures = lean([RECORD])
    assert [figures["lean"][key] for key in ("model_calls", "searches", "misses", "failed")] == [4, 1, 0, 0]
    return figures


LOGS = {
    "own": json.dumps(RECORD),
    "own, saved by hand": "\ufeff# mine\r\n\r\n" + json.dumps(RECORD).replace('"turns"', '"Turns"') + "\r\n\r\n",
    "own, indented": json.dumps([RECORD], indent=2),
    "openai": json.dumps({"messages": OPENAI}),
    "openai, one list": json.dumps(OPENAI, indent=1),
    "openai, a message a line": "\n".join(map(json.dumps, OPENAI)),
    "openai request and reply": json.dumps(
        {"model": "m", "messages": OPENAI[:5], "response": {"choices": [{"message": OPENAI[5]}]}}
    )
    + "\n"
    + json.dumps({"request": {"messages": OPENAI}}),
    "langchain, with more keys": json.dumps(messages_to_dict(MESSAGES)).replace('"args":', '"index": 0, "args":'),
    "responses": json.dumps({"input": RESPONSES}),
    "langchain dicts": json.dumps(messages_to_dict(MESSAGES)),
    "langchain dumps": json.dumps({"messages": dumpd(MESSAGES)}),
    "langchain models": json.dumps({"messages": [message.model_dump() for message in MESSAGES]}),
}


@pytest.mark.parametrize("form", LOGS)
def test_every_form_of_log_gives_the_same_figures(tmp_path, expected, form):
    (tmp_path / "log").write_bytes(LOGS[form].encode())
    assert lean(tmp_path / "log") == expected


def test_message_objects_and_a_checkpointers_threads_do_too(tmp_path, expected, policy):
    from langgraph.checkpoint.sqlite import SqliteSaver

    assert lean([MESSAGES]) == expected
    path = tmp_path / "threads.db"
    with SqliteSaver.from_conn_string(str(path)) as saver:
        model = Scripted(script=[find("remove a memory for good"), use("forget", **ARGS)])
        agent = Agent("middleware", model, demo_catalog(), policy=policy, saver=saver)
        agent.say("Hello"), agent.say("Thanks")
        assert lean(saver) == expected
    before = path.read_bytes()
    assert lean(path) == expected and path.read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"turns": [', "line 3, column 11: not valid JSON"),
        ('{"turns": [{"calls": []}]}', 'line 3: turn 1 needs "user"'),
        ('{"turns": [{"user": "a", "calls": [{"args": {}}]}]}', 'line 3: turn 1: each call needs "tool"'),
        (
            '{"messages": [{"role": "wizard", "content": "a"}]}',
            "line 3: message 1 is not an OpenAI or LangChain",
        ),
        ('{"run_type": "llm", "inputs": 3}', "line 3: a run's"),
        ("7", "line 3: expected an object"),
    ],
)
def test_a_malformed_line_is_reported_by_file_and_line(tmp_path, line, message):
    (tmp_path / "log.jsonl").write_text(f"{json.dumps(RECORD)}\n\n{line}\n{json.dumps(RECORD)}")
    with pytest.raises(ConfigError, match=f"log.jsonl, {message}"):
        lean(tmp_path / "log.jsonl")


KEYS = [
    "turns",
    "user",
    "calls",
    "tool",
    "args",
    "messages",
    "role",
    "content",
    "type",
    "tool_calls",
    "inputs",
    "outputs",
    "extra",
    "run_type",
    "lc",
    "id",
    "data",
]
any_json = st.recursive(
    st.sampled_from([None, 1, "", "user", "assistant", "llm", "tool", "function_call"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=12,
)


@given(values=st.lists(any_json, min_size=1, max_size=2))
def test_any_log_is_played_or_refused_with_our_own_error(tmp_path, values):
    (tmp_path / "log").write_text("\n".join(map(json.dumps, values)))
    try:
        report = compare(Catalog(embeddings=None), tmp_path / "log", strategies=["lean"])
    except ConfigError as error:
        assert "log" in str(error)
    else:
        assert len(report.figures) == 2


def test_unknown_tools_and_invalid_calls_are_named_and_counted():
    calls = [{"tool": "teleport"}, {"tool": "teleport"}, {"tool": "forget", "args": {}}, CALL]
    report = compare(demo_catalog(), [{"turns": [{"user": "Hello", "calls": calls}]}], strategies=["lean"])
    assert (report.unknown_tools, report.invalid_calls) == ({"teleport": 2}, {"memory/forget": 1})
    assert report["lean"]["tool_calls"] == 1 and "teleport (2)" in str(report) and "teleport (2)" in report.to_html()


def test_no_real_tool_runs_and_every_strategy_reaches_every_call():
    ran = []
    report = compare(demo_catalog(ran), DEMO / "conversation.jsonl")
    names = ["bind-everything", "directory", "cached", "lean", "paper", "langchain-bind", "langchain-dispatch"]
    assert not ran and {name: row["failed"] for name, row in report.figures.items()} == dict.fromkeys(names, 0)
    advice = report.to_dict()["recommendation"]
    assert (advice["with_cache"], advice["without_cache"]) == ("directory", "lean")


def test_parallel_calls_take_one_model_call():
    calls = [{"name": "forget", "args": {"memory_id": key}, "id": key} for key in "ab"]
    assert lean([[HumanMessage("Hello"), AIMessage("", tool_calls=calls)]])["bind-everything"]["model_calls"] == 2


def test_a_small_catalog_is_told_that_it_does_not_need_this():
    record = {"turns": [{"user": "Hello", "calls": [{"tool": "search"}]}]}
    report = compare(FIXTURES / "catalog_v1.json", [record], embeddings=None)
    assert report.recommendation.startswith("You don't need this")


def test_the_bill_follows_the_prices_and_the_cache():
    prices = {"input": 2, "output": 0, "cache_read": 1, "cache_write": 4}
    report = compare(demo_catalog(), [{"turns": [{"user": "a"}, {"user": "b"}]}], strategies=["lean"], prices=prices)
    first, second = (
        step["input_tokens"] for step in report.to_dict(steps=True)["conversations"]["bind-everything"][0]["steps"]
    )
    assert report["bind-everything"]["uncached_usd"] == pytest.approx(2 * (first + second) / 1e6)
    assert report["bind-everything"]["cached_usd"] == pytest.approx((4 * first + first + 4 * (second - first)) / 1e6)
    assert report["lean"]["cached_usd"] == report["lean"]["uncached_usd"]  # too short to be cached


def test_own_policies_pins_and_providers_can_be_compared():
    strategies = {"mine": Policy(preset="cached", search_k=1), "peer": "langchain-bind"}
    pinned = compare(demo_catalog(), [RECORD], strategies=strategies, always="memory/*")
    assert [row["searches"] for row in pinned.figures.values()] == [0, 0, 0]
    assert compare(demo_catalog(), [RECORD], strategies=["auto"], provider="google")["auto"]["failed"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["cheap"]}, "Cannot compare 'cheap'"),
        ({"prices": {"inptu": 1}}, "Unknown price 'inptu'"),
        ({"prices": {"input": -1}}, "none negative"),
        ({"provider": "acme"}, "Unknown provider 'acme'"),
        ({"limit": 0}, "cannot be 0"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ConfigError, match=message):
        compare(demo_catalog(), [RECORD], **options)


def test_a_live_model_is_scored_on_choosing_the_recorded_tool(providers):
    from langchain_openai import ChatOpenAI

    ran = []
    model = ChatOpenAI(model="gpt-5.5", base_url=providers.url, api_key="unused", use_responses_api=False)
    providers.script += [("recall", {"query": "m"}), "Done.", "Done."]
    providers.script += [("tools_find", {"query": "forget"}), ("forget", {"memory_id": "other"})]
    report = compare(demo_catalog(ran), [RECORD], strategies=["cached"], model=model)
    assert (report["bind-everything"]["reach"], report["cached"]["reach"], ran) == (0, 1, [])
    assert "memory/forget done" in json.dumps(providers.requests[-1]) and "Chose recorded" in report.to_html()
    assert report["cached"]["uncached_usd"] == pytest.approx(4 * (90 * 3 + 9 * 15) / 1e6)  # the provider's usage


def test_a_strategy_that_the_provider_refuses_is_reported_and_the_rest_count():
    model = Scripted(script=[ValueError("too many tools"), call("forget", **ARGS)])
    report = compare(demo_catalog(), [RECORD], strategies=["lean"], model=model)
    assert list(report.figures) == ["lean"] and "use lean" in report.recommendation
    assert "bind-everything could not be played: ValueError: too many tools" in report.to_html()


def test_it_agrees_with_the_referee(local_model, monkeypatch):
    """On a sample. The referee's model ignores "Read first" and is held, so here ours does the same."""
    monkeypatch.setattr("langchain_uimcp.comparison.replay.scripted_model.Player._is_told_to_read", lambda *_: False)
    folder, limit = shared("data/bfcl"), 3
    names = {
        "naive": "bind-everything",
        "uimcp-lean": "lean",
        "uimcp-cached": "cached",
        "uimcp-paper": "paper",
        "uimcp-directory": "directory",
    }
    names |= {name: name for name in ("langchain-bind", "langchain-dispatch")}
    command = [
        shared("referee.py"),
        folder,
        "--json",
        "--limit",
        str(limit),
        "--only",
        *names,
    ]
    theirs = json.loads(output_of(*command))
    ours = compare(folder / "catalog.json", folder / "conversations.jsonl", strategies=names.values(), limit=limit)
    for strategy, row in theirs.items():
        del row["ms"]
        assert row.pop("unread") == 0, strategy
        assert {key: ours[names[strategy]][key] for key in row} == pytest.approx(row, rel=0.02), strategy


def test_opcodes_count_as_overhead_and_are_not_read_as_a_users_words(open_notes):
    catalog = open_notes(grants="notes").catalog
    asked = "Export my notes as an archive"
    logged = f'{asked}\n\n<tools>\nforget() "Forget."\n</tools>\n\n<opcodes>\nnotes#sync() "Sync"\n</opcodes>'
    run = AIMessage("", tool_calls=[{"name": "run_opcodes", "args": {"opcodes": "notes#export"}, "id": "1"}])
    clean, sent = (
        compare(catalog, [[HumanMessage(text), run, ToolMessage("ok", tool_call_id="1")]], strategies="cached")
        for text in (asked, logged)
    )
    assert sent["cached"]["uncached"] == clean["cached"]["uncached"]
    assert clean["cached"]["failed"] == 0 and clean["cached"]["overhead"] > clean["cached"]["bound"] + 10


def test_langchains_search_is_given_each_tools_server(tmp_path):
    """Only the server's name matches the query, so the peer would miss without it."""
    tools = [{"name": f"task_{number}", "description": "Do it."} for number in range(12)]
    (tmp_path / "catalog.json").write_text(json.dumps({"servers": {"misc": tools, "garden": [{"name": "sow"}]}}))
    turn = {"user": "Hello", "calls": [{"tool": "garden/sow", "args": {}, "queries": ["garden"]}]}
    report = compare(tmp_path / "catalog.json", [{"turns": [turn]}], strategies="langchain-bind", embeddings=None)
    assert (report["langchain-bind"]["searches"], report["langchain-bind"]["misses"]) == (1, 0)
