import copy
import json
import random
import socket
import time
import traceback
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from typer.testing import CliRunner

from langchain_uimcp import ConfigError, UIMCPError, UIMCPWarning, compare
from langchain_uimcp.cli.main import _app_with
from langchain_uimcp.comparison.logs.conversation import Call, Turn
from langchain_uimcp.comparison.sources import load_conversations, load_log
from tests.support.log_forms import FORMS, SYSTEM, anthropic, chat, claude_code, exchanges, responses
from tests.support.model import Scripted, call
from tests.support.trace_forms import DEFINITIONS, START, iso, rollout, traces
from tests.support.ways import demo_catalog

TOOLS = [
    StructuredTool(name=name, description=name, args_schema={"type": "object"}) for name in ("get_me", "list_repos")
]
STEPS = [
    ("user", "Who am I?"),
    ("calls", [("a", "get_me", {}, "ann"), ("b", "list_repos", {"per_page": 2}, "café, tea")]),
    ("say", "You are ann."),
    ("user", "And now?"),
    ("calls", [("c", "get_me", {}, "bob")]),
    ("say", "Bob."),
]


@pytest.fixture
def save(tmp_path):
    def save(lines, name="log.jsonl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
        return tmp_path / name

    return save


def turns(steps):
    found = []
    for kind, value in steps:
        if kind == "user":
            found.append(Turn(value))
        elif kind == "say":
            found[-1].assistant = value
        else:
            found[-1].calls += [Call(n, a, r, parallel=k > 0) for k, (_, n, a, r) in enumerate(value)]
    return found


def read(source):
    return [(each.turns, dict(each.unread)) for each in load_conversations(source)]


def random_steps(chance):
    def text():
        return chance.choice(["hi", "é\n☃", '{"role": "user"}', "tool_result", "[]"]) + str(chance.randrange(10**6))

    steps = []
    for _ in range(chance.randint(1, 3)):
        steps.append(("user", text()))
        for _ in range(chance.randrange(3)):
            args = {chance.choice(["type", "Text", "tool_calls"]): [text(), None]}
            made = [(text(), chance.choice("xy"), args, text()) for _ in range(chance.randint(1, 3))]
            steps.append(("calls", made))
        steps.append(("say", text()))
    return steps


def layouts(form, steps):
    body, key, _ = FORMS[form]
    pairs = list(exchanges(form, steps))
    both = [{"type": "llm_call", "request": request, "response": response} for request, response in pairs]
    return {
        "list": [body(steps)[key]],
        "a message a line": body(steps)[key],
        "body": [body(steps)],
        "requests": [*(request for request, _ in pairs), body(steps)],
        "requests and responses": both,
        "in one list": [both],
        "newest first": both[::-1],
        "retried": [{"request": pairs[-1][0], "response": {"error": "overloaded"}}, *both],
        "on lines of their own": [half for pair in pairs for half in pair],
        "as text": [{"request": {"body": json.dumps(a)}, "response": {"body": json.dumps(b)}} for a, b in pairs],
        "invocation log": [{"input": {"inputBodyJson": a}, "output": {"outputBodyJson": b}} for a, b in pairs],
    }


@pytest.mark.parametrize("form", FORMS)
def test_any_conversation_reads_the_same_in_every_form_and_layout(save, form):
    for seed in range(2):
        steps = random_steps(random.Random(f"{form}{seed}"))
        for layout, lines in layouts(form, steps).items():
            found = load_conversations(save(lines))
            assert [(each.turns, dict(each.unread)) for each in found] == [(turns(steps), {})], (seed, layout)
            assert found[0].system == SYSTEM or layout in ("list", "a message a line")


def test_every_form_gives_the_same_report():
    def report(line):
        return compare(TOOLS, [line], embeddings=None, strategies=["lean"], progress=False).to_dict()

    expected = report(anthropic(STEPS))
    assert expected["strategies"]["lean"]["tool_calls"] == 3
    for form in ("openai responses", "gemini", "bedrock"):
        assert report(FORMS[form][0](STEPS)) == expected
    first, *others = (replace(load_conversations([body(STEPS)])[0], id="") for body, _, _ in FORMS.values())
    assert others == [first] * len(others)  # a report is made from nothing else


def damaged(sample, chance):
    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    lines = copy.deepcopy(sample)
    for parent, key in chance.sample(list(places(lines)), 2):
        parent[key] = chance.choice([None, 7, "", "user", [], {}, [{}], [None], {"type": []}, [[]], True])
    return lines


@pytest.mark.parametrize("form", [*FORMS, "claude code"])
def test_a_damaged_log_is_read_or_refused_with_our_own_error(form):
    sample = claude_code(STEPS) if form == "claude code" else layouts(form, STEPS[:3])["requests and responses"]
    chance, refused = random.Random(form), 0
    for _ in range(40):
        try:
            load_conversations(damaged(sample, chance))
        except ConfigError:
            refused += 1
    assert 0 < refused < 40


def test_a_damaged_trace_is_read_or_refused_with_our_own_error():
    chance, refused = random.Random(0), 0
    samples = [*traces(STEPS[:3]).values(), rollout(STEPS), *([chat(STEPS[:1]), each] for each in STREAMS.values())]
    for sample in samples * 6:
        try:
            load_conversations(damaged(sample, chance))
        except ConfigError:
            refused += 1
    assert 0 < refused < len(samples) * 6


def test_interleaved_conversations_that_open_alike_stay_apart(save):
    other = [STEPS[0], ("calls", [("z", "get_me", {}, "cy")]), ("say", "Cy.")]
    ours, theirs = (layouts("gemini", steps)["requests"] for steps in (STEPS, other))
    found = read(save([ours[0], theirs[0], theirs[1], *ours[1:], theirs[2]]))
    assert sorted(found, key=lambda each: len(each[0])) == [(turns(other), {}), (turns(STEPS), {})]


def test_responses_that_refer_to_the_one_before_are_one_conversation():
    lines, sent = [], 0
    for number, (request, response) in enumerate(exchanges("openai responses", STEPS)):
        new = request | {"input": request["input"][sent:], "previous_response_id": f"r{number - 1}"}
        lines.append({"request": new, "response": response | {"id": f"r{number}"}})
        sent = len(request["input"]) + len(response["output"])
    assert read(lines) == [(turns(STEPS), {})]


def test_what_is_not_understood_is_counted_once_however_often_the_history_repeats(save):
    body = anthropic(STEPS)
    messages = body["messages"]
    messages[0]["content"] = [
        {"type": "text", "text": "Who am I?"},
        {"type": "hologram"},
        {"inlineData": {"mimeType": "image/png"}},
    ]
    messages[2]["content"] += [{"type": "tool_result", "tool_use_id": "lost", "content": "x"}]
    messages[3]["content"] += [{"executableCode": {"code": "1"}}]
    messages[3:3] = [{"type": "web_search_call"}, {"type": "function_call", "name": "get_me", "arguments": "{"}]
    unread = ["hologram", "image", "tool result with no call", "executableCode", "web_search_call"]
    unread += ["call to get_me whose arguments are not a JSON object"]
    lines = [body | {"messages": messages[:end]} for end in (1, 3, 7, len(messages))]
    assert read(save(lines)) == [(turns(STEPS), dict.fromkeys(unread, 1))]


def test_a_log_whose_calls_are_not_understood_gets_no_recommendation():
    log = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [{"type": "invoke", "name": "get_me"}]}]
    report = compare(TOOLS, [log], embeddings=None, strategies=["lean"], progress=False)
    assert report.unread == {"invoke": 1} and "nothing to recommend" in report.recommendation


@pytest.mark.parametrize(
    ("text", "users"),
    [
        ("Stop.", ["Stop."]),
        ("<system-reminder>Be quick.</system-reminder>", []),
        ('<tools>\nget_me() "Me"\n</tools>', []),
    ],
)
def test_text_beside_a_result_is_a_turn_only_if_the_user_wrote_it(text, users):
    messages = anthropic(STEPS[:3])["messages"]
    messages[2]["content"].append({"type": "text", "text": text})
    assert [turn.user for turn in load_conversations([messages])[0].turns] == ["Who am I?", *users]


def test_a_call_that_langchain_keeps_twice_counts_once_and_the_users_messages_are_untouched():
    use = {"type": "tool_use", "id": "a", "name": "get_me", "input": {}, "partial_json": '{"n": 1}'}
    for calls in ([{"id": "a", "name": "get_me", "args": {"n": 1}}], []):
        log = [
            HumanMessage("Hi"),
            AIMessage([use, {"type": "x"}], tool_calls=calls),
            ToolMessage("ann", tool_call_id="a"),
        ]
        before = copy.deepcopy(log)
        assert read([log]) == [([Turn("Hi", [Call("get_me", {"n": 1}, "ann")])], {"x": 1})] and log == before


def test_calls_that_the_provider_made_to_an_mcp_server_are_read():
    body = responses(STEPS[:1])
    body["input"].append(
        {"type": "mcp_call", "id": "1", "server_label": "hub", "name": "me", "arguments": "", "output": "ann"}
    )
    assert read([body]) == [([Turn("Who am I?", [Call("mcp__hub__me", {}, "ann")])], {})]


def user_line(text, **more):
    return {"type": "user", "sessionId": "s", "message": {"role": "user", "content": text}} | more


def test_a_claude_code_project_has_a_conversation_for_each_session_and_subagent(save, tmp_path):
    task = [("user", "Look it up"), ("calls", [("t", "list_repos", {}, "tea")]), ("say", "Tea.")]
    main = claude_code(STEPS)
    main[3], main[5] = main[5], main[3]  # a result can be written before the reply's next block
    main[4], main[5] = main[5], main[4]
    main[7:7] = [
        *claude_code(task, isSidechain=True),
        user_line("Caveat: ignore these", isMeta=True),
        user_line("<command-name>/compact</command-name>"),
        user_line("<local-command-stdout>Compacted</local-command-stdout>"),
        {"type": "system", "subtype": "compact_boundary", "content": "Compacted", "sessionId": "s"},
        user_line("The story so far", isCompactSummary=True),
        {"type": "novelty", "sessionId": "s"},
    ]
    save([{"type": "summary", "summary": "Who"}, {"type": "file-history-snapshot"}, *main], "s.jsonl")
    save(main[:3], "s2-resumed.jsonl")
    save(claude_code(task, isSidechain=True, agentId="a1"), "t/subagents/agent-a1.jsonl")
    save([{"agentType": "Explore"}], "t/subagents/agent-a1.meta.json")
    unread = {"Claude Code novelty line": 1, "file t/subagents/agent-a1.meta.json": 1}
    assert read(tmp_path) == [(turns(STEPS), unread), (turns(task), {}), (turns(task), {})]


def test_claude_codes_own_tools_are_counted_and_its_mcp_tools_are_played():
    def forget(key):
        return key, "mcp__memory__forget", {"memory_id": key}, "ok"

    steps = [("user", "<command-name>/tidy</command-name>"), ("calls", [("s", "ToolSearch", {"query": "forget"}, "")])]
    steps += [("calls", [forget("a")]), ("calls", [("b", "Bash", {}, "ok"), forget("c")]), ("say", "Done.")]
    assert load_conversations(claude_code(steps))[0].turns[0].calls[0].queries == ["forget"]
    report = compare(demo_catalog(), [claude_code(steps)], strategies=["bind-everything"], progress=False)
    row = report["bind-everything"]
    assert (report.unknown_tools, row["tool_calls"], row["model_calls"]) == ({"Bash": 1}, 2, 3)


def test_a_folder_joins_requests_across_files_and_names_what_it_skips(save, tmp_path):
    for number, line in enumerate(layouts("bedrock", STEPS)["requests"], 8):
        save([line["messages"]], f"day/{number}.JSON")
    save([[{"name": "get_me"}]], "catalog.json"), save([], "empty.jsonl"), save([7], ".git/x.json")
    (tmp_path / "server.log").write_text("started")
    assert read(tmp_path) == [(turns(STEPS), {"file catalog.json": 1, "file server.log": 1})]
    save([anthropic(STEPS), 7], "calls.jsonl.1")
    with pytest.raises(ConfigError, match=r"calls\.jsonl\.1, line 2: expected"):
        read(tmp_path)


def test_a_folder_past_the_size_limit_and_content_past_the_depth_limit_are_refused(tmp_path):
    for name in ("a.json", "b.json"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(130 << 20)
    with pytest.raises(ConfigError, match="over the limit of 256 MB"):
        read(tmp_path)
    block = {"text": "x"}
    for _ in range(5000):
        block = {"type": "tool_result", "parts": [block], "content": {"deep": block}}
    with pytest.raises(ConfigError, match=r"conversations\[0\]"):
        read([[{"role": "user", "content": [block]}]])


def test_a_loggers_own_fields_do_not_hide_or_repeat_the_conversation():
    body, messages = responses(STEPS), anthropic(STEPS)["messages"]
    assert read([body | {"params": {"temperature": 0}, "role": None}]) == [(turns(STEPS), {})]
    assert read([{"input": {"messages": messages[:1]}, "output": {"messages": messages}}]) == [(turns(STEPS), {})]
    streamed = {"request": body, "response": "data: [DONE]"}
    assert read([streamed]) == [(turns(STEPS), {"response with no message in it": 1})]


def test_a_reply_that_the_app_tidied_before_sending_it_back_is_the_same_reply():
    lines = layouts("anthropic", STEPS)["requests and responses"]
    lines[0]["response"]["content"].append({"type": "text", "text": "Let me look."})
    lines[1]["response"]["content"][0]["text"] += "\n"
    assert read(lines) == [(turns(STEPS), {})]


@pytest.mark.parametrize("form", traces(STEPS))
def test_a_tracing_tools_export_gives_the_conversation_its_times_and_its_tools(save, form):
    log = load_log(save(traces(STEPS)[form]))
    (found,) = log.conversations
    assert (found.turns, found.system) == (turns(STEPS), SYSTEM)
    assert dict(found.unread) == ({"LiteLLM aembedding call": 1} if "litellm" in form else {})
    assert [turn.time for turn in found.turns] == [START, START + 120]
    assert [(tool.name, tool.args_schema) for tool in log.tools.as_tools()] == [
        (each["name"], each["parameters"]) for each in DEFINITIONS
    ]
    steps = random_steps(random.Random(form))
    assert [each.turns for each in load_conversations(traces(steps)[form])] == [turns(steps)]


def test_a_trace_whose_model_calls_have_no_messages_is_read_from_its_root_and_says_so():
    state = json.dumps({"messages": chat(STEPS)["messages"]})
    trace = {"id": "t", "input": json.dumps({"messages": chat(STEPS[:1])["messages"]}), "output": state}
    hidden = {"id": "g", "traceId": "t", "type": "GENERATION", "input": "A whole prompt as text"}
    unread = {"model call whose messages are missing or not understood": 1}
    assert read([{"trace": trace, "observations": [hidden]}]) == [(turns(STEPS), unread)]


def test_a_frameworks_span_around_a_model_call_is_not_a_second_call():
    call = {"traceId": "t", "type": "GENERATION", "input": chat(STEPS[:1])["messages"]}
    call["output"] = json.dumps([{"toolCallId": "a", "toolName": "get_me", "input": "{}"}])
    lines = [call | {"id": "outer"}, call | {"id": "inner", "parentObservationId": "outer"}]
    assert read(lines) == [([Turn("Who am I?", [Call("get_me")])], {})]


def test_a_span_whose_output_is_one_of_geminis_candidates_has_its_reply():
    request, response = next(exchanges("gemini", STEPS))
    attributes = {"input.value": json.dumps(request), "output.value": json.dumps(response["candidates"][0])}
    (found,) = load_conversations([{"spanId": "1", "attributes": attributes | {"openinference.span.kind": "LLM"}}])
    assert [call.tool for call in found.turns[0].calls] == ["get_me", "list_repos"] and not found.unread


def test_a_codex_rollout_has_only_the_turns_that_the_user_typed(save):
    lines = rollout(STEPS)
    next(line["payload"] for line in lines if line["payload"].get("call_id") == "c")["namespace"] = "mcp__hub__"
    aborted = {"type": "message", "role": "user", "content": "<turn_aborted>Stopped.</turn_aborted>"}
    (found,) = load_conversations(save([*lines, {"type": "response_item", "payload": aborted}]))
    expected = turns(STEPS)
    expected[1].calls[0].tool = "mcp__hub__get_me"
    assert (found.turns, found.turns[0].time) == (expected, START + 3)
    assert "<cwd>" in found.system and found.unread == {"system message after the user's first": 1}


def test_transcripts_and_requests_give_their_times():
    lines = [line | {"timestamp": iso(START + n)} for n, line in enumerate(claude_code(STEPS))]
    assert [turn.time for turn in load_conversations(lines)[0].turns] == [START, START + 7]
    lines = layouts("anthropic", STEPS)["requests and responses"]
    lines = [line | {"ts": (START + n) * 1000} for n, line in enumerate(lines)]
    assert [turn.time for turn in load_conversations(lines[::-1])[0].turns] == [START, START + 2]


@pytest.mark.parametrize("key", ["messages", "input", "traj", "history", "turns"])
@pytest.mark.parametrize("store", [list, json.dumps])
def test_a_history_is_read_as_json_text_and_under_any_key(key, store):
    record = {"task": 1, "type": "episode", "input": "Who?"} | {key: store(chat(STEPS)["messages"])}
    assert read([record]) == read([{"result": record}]) == [(turns(STEPS), {})]


@pytest.mark.parametrize(
    "line",
    [
        {"model": "m", "input": json.dumps(chat(STEPS)["messages"])[:90]},
        {"model": "m", "messages": "redacted"},
        {"model": "text-embedding-3-small", "input": "A document"},
        {"name": "get_me", "input": '{"per_page": 2}', "output": "ann"},
        [{"kind": "response", "parts": [{"content": "Hi"}]}],
        [HumanMessage("The story so far", additional_kwargs={"lc_source": "summarization"}), AIMessage("Yes.")],
    ],
)
def test_what_no_user_said_is_no_turn(line):
    with pytest.raises(ConfigError):
        read([line])


def deltas(*pieces):
    return [{"id": "r", "choices": [{"index": 0, "delta": piece}]} for piece in pieces]


USE = {"type": "tool_use", "id": "a", "name": "get_me", "input": {}}
ITEM = {"type": "function_call", "call_id": "a", "name": "get_me", "arguments": '{"n": 1}'}
STREAMS = {
    "openai": deltas(
        {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "get_me", "arguments": '{"n"'}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]},
    ),
    "anthropic": [
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": USE},
        *({"type": "content_block_delta", "index": 0, "delta": {"partial_json": text}} for text in ('{"n"', ": 1}")),
    ],
    "responses": [{"type": "response.created"}, {"type": "response.completed", "response": {"output": [ITEM]}}],
    "gemini": [
        {"candidates": [{"content": {"parts": [part]}}]}
        for part in ({"text": "Hm."}, {"functionCall": {"name": "get_me", "args": {"n": 1}}})
    ],
    "ollama": [
        {"message": {"content": "Hm."}, "done": False},
        {"message": {"tool_calls": [{"function": {"name": "get_me", "arguments": {"n": 1}}}]}, "done": True},
    ],
}


@pytest.mark.parametrize("form", STREAMS)
def test_a_streamed_reply_is_joined(save, tmp_path, form):
    request, chunks = chat(STEPS[:1]), STREAMS[form]
    expected = [([Turn("Who am I?", [Call("get_me", {"n": 1})])], {})]
    events = "".join(f"event: e\ndata: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n"
    for lines in ([request, *chunks], [request, chunks], *([request | {"response": r}] for r in (chunks, events))):
        assert read(lines) == expected
    save([request], "1.json"), (tmp_path / "2.log").write_text(events)
    assert read(tmp_path) == expected


def test_any_valid_json_is_read_however_its_lines_are_broken(tmp_path):
    records = [{"turns": [{"user": f'"]}} // {n}'}]} for n in range(3)]
    for seed in range(30):
        chance = random.Random(seed)
        texts = [json.dumps(value, indent=0) for value in ([records] if seed % 2 else records)]
        pieces = [piece for text in texts for piece in text.split("\n")]
        (tmp_path / "log").write_text("".join(piece + chance.choice(["", "", "\n", "\r\n "]) for piece in pieces))
        assert [each[0][0].user for each in read(tmp_path / "log")] == [f'"]}} // {n}' for n in range(3)]


@pytest.mark.parametrize("line", ['{"t": 1}', '{"type": "metric"}', '{"path": "/", "response": 200}'])
def test_a_file_that_is_no_log_is_refused_before_its_end(tmp_path, line):
    (tmp_path / "log").write_text(f"{line}\n" * 2000 + "{broken")
    with pytest.raises(ConfigError, match="line 1: expected"):
        read(tmp_path / "log")


def test_no_stray_file_stops_a_folder(save, tmp_path):
    save([chat(STEPS)])
    strays = [b"{broken", b"\xff\x00", b'{"type": "module"}', b'{"message": "up"}', b'{"output": "dist"}\n7', b"[1, 2]"]
    strays += [b'{"role": "admin"}', b'{"messages": {"hello": "Bonjour"}}', b"[" * 50_000, b'{"input": "a", "b": 1}']
    for number, data in enumerate(strays):
        (tmp_path / f"{number}.json").write_bytes(data)
    assert read(tmp_path) == [(turns(STEPS), {f"file {number}.json": 1 for number in range(len(strays))})]


def test_a_log_that_carries_its_tools_needs_no_catalog(save, tmp_path):
    path = save([chat(STEPS) | {"tools": [{"type": "function", "function": each} for each in DEFINITIONS]}])
    options = {"embeddings": None, "strategies": ["lean"], "progress": False}
    assert compare(tmp_path, **options).tool_calls == compare(None, path, **options).tool_calls == 3
    result = CliRunner().invoke(_app_with(["compare"]), ["compare", str(tmp_path), "--strategy", "lean", "--lexical"])
    assert "3 tool calls" in " ".join(result.output.split())
    with pytest.raises(ConfigError, match="no tool definitions"):
        compare([chat(STEPS)], **options)
    with pytest.raises(ConfigError, match="lack some tools"):
        compare([chat(STEPS) | {"tools": [{"name": "tools_find", "description": "Find"}]}], **options)
    with pytest.warns(UIMCPWarning, match="no request had more than 1"):
        load_log([chat(STEPS) | {"tools": [each]} for each in DEFINITIONS]).tools.as_tools()


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"name": "f", "input_schema": {"type": "object"}}, {"type": "web_search", "name": "web_search"}]},
        {"tools": [{"functionDeclarations": [{"name": "f", "parameters": {"type": "OBJECT"}}]}]},
        {"toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {"type": "object"}}}}]}},
    ],
)
def test_each_providers_definitions_are_read(body):
    (tool,) = load_log([chat(STEPS) | body]).tools.as_tools()
    assert (tool.name, tool.args_schema["type"]) == ("f", "object")


def test_a_deep_agents_threads_are_read_from_postgres(postgres):
    from deepagents import create_deep_agent
    from langgraph.checkpoint.postgres import PostgresSaver

    def get_me() -> str:
        """Say who the user is."""
        return "ann"

    url, began = postgres.new_database(), time.time()
    with pytest.raises(ConfigError, match="holds no LangGraph checkpoints"):
        read(url)
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        model = Scripted(script=[call("get_me"), AIMessage("Ann."), AIMessage("Bye.")])
        agent = create_deep_agent(model, [get_me], checkpointer=saver)
        for text in ("Who?", "Thanks"):
            agent.invoke({"messages": text}, {"configurable": {"thread_id": "1"}})
    (found,) = load_conversations(url)
    assert found.turns == [Turn("Who?", [Call("get_me", {}, "ann")], "Ann."), Turn("Thanks", [], "Bye.")]
    assert began < found.turns[0].time < found.turns[1].time < time.time()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{}/db",
        "postgresql+psycopg://me:x@hunter2@127.0.0.1:{}/db",
        "postgres://me:hunter2%zz@127.0.0.1:{}/db",
        "host=127.0.0.1 port={} password=hunter2",
        "mysql://me:hunter2@127.0.0.1:{}/db",
    ],
)
def test_a_urls_password_is_in_no_error(url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = url.format(closed.getsockname()[1])
        for arguments in ((TOOLS, url), (url, [chat(STEPS)])):
            with pytest.raises(UIMCPError) as raised:
                compare(*arguments, embeddings=None)
            assert "hunter2" not in "".join(traceback.format_exception(raised.value))
