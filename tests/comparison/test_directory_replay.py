"""How a replay plays a listing, and reads a conversation that was made under one."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_openai_messages

from langchain_uimcp import Catalog, Policy, UIMCPMiddleware, compare
from langchain_uimcp.comparison.sources import load_conversations
from tests.support.model import Scripted, call
from tests.support.ways import demo_catalog

QUIET = Policy(preset="directory", top_k=0)
PAINT = {
    "name": "paint_wall",
    "description": "Paint a wall.",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {
        "type": "object",
        "properties": {"wall": {"type": "string"}, "finish": {"enum": ["matt", "gloss"]}},
        "required": ["wall"],
    },
}
DEMOLISH = PAINT | {"name": "demolish_wall", "annotations": {"destructiveHint": True}}
YARD = [PAINT | {"name": f"rake_{number}"} for number in range(150)]  # these leave a listing no room for signatures


@pytest.fixture
def catalog(tmp_path):
    servers = {"site": {"instructions": "Wear a hat.", "tools": [PAINT, DEMOLISH]}}
    servers["yard"] = {"tools": YARD}
    (tmp_path / "tools.json").write_text(json.dumps({"servers": servers}))
    return Catalog.from_file(tmp_path / "tools.json", embeddings=None)


def played(catalog, user, *calls, policy=QUIET, **options):
    log = [{"turns": [{"user": user, "calls": list(calls)}]}]
    row = compare(catalog, log, strategies={"ours": policy}, **options)["ours"]
    assert (row["failed"], row["misses"]) == (0, 0)
    return row


@pytest.mark.parametrize(
    ("user", "args", "searches"),
    [
        ("Go on", {"wall": "north"}, 0),
        ("Go on", {"wall": "north", "finish": "matt"}, 1),
        ("Make it Matt", {"wall": "north", "finish": "matt"}, 0),
    ],
)
def test_it_guesses_only_what_the_line_or_the_user_spelt_out(catalog, user, args, searches):
    assert played(catalog, user, {"tool": "paint_wall", "args": args})["searches"] == searches


@pytest.mark.parametrize(
    ("tool", "options", "searches"),
    [
        ("demolish_wall", {}, 1),
        ("demolish_wall", {"read_only": "demolish_*"}, 0),
        ("demolish_wall", {"read_only": "demolish_*", "read_first": "site/*"}, 1),
        ("paint_wall", {}, 0),
        ("paint_wall", {"read_first": "paint_wall"}, 1),
    ],
)
def test_it_looks_up_once_what_the_listing_says_to_read_first(catalog, tool, options, searches):
    row = played(catalog, "Go on", *[{"tool": tool, "args": {"wall": "north"}}] * 2, **options)
    assert [row[key] for key in ("searches", "held_back", "model_calls")] == [searches, 0, 3 + searches]


def test_a_signature_in_the_listing_needs_no_lookup(tmp_path):
    (catalog := tmp_path / "tools.json").write_text(json.dumps([DEMOLISH]))
    assert played(catalog, "Go", {"tool": "demolish_wall", "args": {"wall": "n", "finish": "matt"}})["searches"] == 0


def test_a_reading_verb_counts_behind_a_servers_prefix(tmp_path):
    tool = PAINT | {"name": "get_wall", "annotations": {}}
    (catalog := tmp_path / "tools.json").write_text(
        json.dumps({"servers": {"east": [tool], "west": [tool], "yard": YARD}})
    )
    assert played(catalog, "Go on", {"tool": "east/get_wall", "args": {"wall": "north"}})["searches"] == 0


def test_a_hold_is_a_billed_round_trip_and_its_calls_are_made_again(catalog, monkeypatch):
    # A rash model.
    monkeypatch.setattr("langchain_uimcp.comparison.replay.scripted_model.Player._can_make", lambda *_: True)
    paint, demolish = ({"tool": name, "args": {"wall": "north"}} for name in ("paint_wall", "demolish_wall"))
    log = [{"turns": [{"user": "Go on", "calls": [paint, demolish | {"parallel": True}]}]}]
    report = compare(catalog, log, strategies={"ours": QUIET})
    held, again, _ = report.outcome("ours").steps
    assert (report["ours"]["searches"], report["ours"]["failed"]) == (1, 0)
    assert held.called == [] and "demolish_wall" in held.held_back and again.called == ["paint_wall", "demolish_wall"]
    assert held.output_tokens == again.output_tokens > 0
    assert report.added_round_trips(report.outcome("ours")) == 1


def test_some_bare_names_are_looked_up(tmp_path):
    (catalog := tmp_path / "tools.json").write_text(json.dumps([PAINT | {"name": f"paint_{n}"} for n in range(200)]))
    calls = [{"tool": f"paint_{number}", "args": {"wall": "north"}} for number in range(16)]
    row = played(catalog, "Go on", *calls, policy=Policy(preset="directory", top_k=0, listing_budget=1000))
    assert 1 <= row["searches"] <= 8


@pytest.fixture
def held_run(catalog):
    """The requests and replies of two turns, of which the second has a hold, and the stored messages."""
    requests, replies = [], []

    class Log(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            requests.append(messages[0])

        def on_llm_end(self, response, **kwargs):
            replies.append(response.generations[0][0].message)

    demolish = call("tools_call", name="demolish_wall", arguments={"wall": "north"})
    model = Scripted(script=["Hello.", demolish, demolish], insists=False)
    agent = create_agent(model, system_prompt="Be brief.", middleware=[UIMCPMiddleware(catalog, policy=QUIET)])
    state = agent.invoke({"messages": "Hi"}, {"callbacks": [Log()]})
    state = agent.invoke({"messages": [*state["messages"], "Go on"]}, {"callbacks": [Log()]})
    assert [bool(reply.tool_calls) for reply in replies] == [False, False, True, False]
    return requests, replies, model.replies, state["messages"]


@pytest.mark.parametrize("form", ["provider", "provider, a line each", "callback", "runs"])
def test_a_log_with_a_hold_reads_as_the_stored_thread(held_run, form, tmp_path):
    requests, noted, raw, stored = held_run
    lines = []
    for request, noted_reply, raw_reply in zip(requests, noted, raw, strict=True):
        asked = {"model": "m", "messages": convert_to_openai_messages(request)}
        answer = {"choices": [{"message": convert_to_openai_messages(raw_reply)}]}
        generations = {"generations": [[{"message": dumpd(noted_reply)}]]}
        lines += {
            "provider": [{"request": asked, "response": answer}],
            "provider, a line each": [asked, answer],
            "callback": [{"request": asked, "response": generations}],
            "runs": [{"run_type": "llm", "thread_id": "t", "inputs": asked, "outputs": generations}],
        }[form]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (logged,), (saved,) = load_conversations(tmp_path / "log.jsonl"), load_conversations([stored])
    assert logged.system == "Be brief." and logged.turns == saved.turns
    assert [(turn.user, len(turn.calls)) for turn in logged.turns] == [("Hi", 0), ("Go on", 1)]


def test_conversations_that_only_start_alike_stay_apart(tmp_path):
    reply = convert_to_openai_messages(call("demolish_wall", wall="north")(None))
    line = {"request": {"messages": [{"role": "user", "content": "Go"}]}, "response": {"choices": [{"message": reply}]}}
    (tmp_path / "log.jsonl").write_text(f"{json.dumps(line)}\n" * 2)
    assert len(load_conversations(tmp_path / "log.jsonl")) == 2


def test_what_we_added_to_a_log_is_taken_out_as_are_the_first_releases_held_calls():
    def demolish(key):
        arguments = {"name": "demolish_wall", "arguments": {"wall": "north"}}
        return AIMessage("", tool_calls=[{"name": "tools_call", "args": arguments, "id": key}])

    user = 'Go on\n\n<directory>\npaint_wall(wall)\nRead first: demolish_wall "Knock down"\n</directory>'
    user += '\n\n<server_instructions>\nThe server site says of its own tools: "x"\n</server_instructions>'
    held = ToolMessage("demolish_wall did not run. Read its signature.\ndemolish_wall(wall: str)", tool_call_id="1")
    log = [HumanMessage(user), demolish("1"), held, demolish("2"), ToolMessage("Down.", tool_call_id="2")]
    ((turn,),) = [each.turns for each in load_conversations([log])]
    assert turn.user == "Go on" and [each.result for each in turn.calls] == ["Down."]


def test_a_users_own_directory_block_is_kept():
    text = "<directory>\nsrc/\ndocs/\n</directory>"
    assert load_conversations([[{"role": "user", "content": text}]])[0].turns[0].user == text


def test_the_listing_is_read_from_the_cache_when_system_prompts_differ():
    logs = [{"system": f"You work for {user}.", "turns": [{"user": "Hello"}]} for user in ("Ada", "Bob")]
    report = compare(demo_catalog(), logs, strategies={"ours": QUIET}, provider="anthropic:claude-opus-5-5")
    first, second = (each.steps[0] for each in report.outcomes[-1].conversations)
    assert first.cache_read_tokens == 0 and 0 < second.input_tokens - second.cache_read_tokens < 30
