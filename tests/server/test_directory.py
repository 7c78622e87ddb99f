"""The listing in the three tools' definitions, and the rules that make a guess safe."""

import json
import re
import time

import pytest

from langchain_uimcp import ActionError, Catalog, Macros, Registry
from langchain_uimcp.catalog.tool import READ_FIRST
from langchain_uimcp.server import session as session_module
from langchain_uimcp.server.tools import FixedTools
from tests.support.serving import config_of
from tests.support.upstream import INSTRUCTIONS, TOOLS, entry, ran, received, tool

FAILURE = {"content": [{"type": "text", "text": "burnt"}], "isError": True}
SESSION = {"configurable": {"thread_id": "one"}}


@pytest.fixture(autouse=True)
def quick_holds(monkeypatch):
    monkeypatch.setattr(session_module, "_HOLD_SECONDS", 0)


@pytest.fixture
def registry(tmp_path):
    with Registry(Catalog(embeddings=None), grants="bakery") as registry:
        yield registry


@pytest.fixture
def bakery(registry, tmp_path):
    registry.register_app(config_of(tmp_path, bakery=entry(tmp_path, "bakery")))
    return Macros(registry)


def said(tools, name, /, session="one", **arguments):
    try:
        answer = tools.answer(name, arguments, {"configurable": {"thread_id": session}})
    except ActionError as error:
        return str(error)
    return "\n".join([answer.text, *answer.notes])


def by_call(tools, name, session="one", **arguments):
    return said(tools, "tools_call", session, name=name, arguments=arguments)


def by_opcode(tools, name, session="one", **arguments):
    given = ", ".join(f"{key}={json.dumps(value)}" for key, value in arguments.items())
    return said(tools, "run_opcodes", session, opcodes=f"bakery#{name}({given})")


@pytest.mark.parametrize("policy", ["directory", "cached", "lean", "paper"])
@pytest.mark.parametrize("call", [by_call, by_opcode])
def test_a_tool_is_read_before_it_runs_or_with_its_first_result(call, policy, bakery, tmp_path):
    tools = FixedTools(bakery, policy=policy, read_only=["echo", "grow"], read_first=["bakery/gr*"])
    for session, arguments in enumerate([{"loaves": "many"}, {"loafs": 2}, {"loaves": 2}]):
        assert re.search("did not run.*At most nine", call(tools, "bake", str(session), **arguments), re.DOTALL)
    assert re.match(r"burnt\n.*echo\(", call(tools, "echo", result=FAILURE), re.DOTALL)
    assert call(tools, "echo", result=FAILURE) == "burnt"
    assert re.match(r"echo\(", call(tools, "echo", "two", result=FAILURE | {"isError": False}).removeprefix("burnt\n"))
    for name in ("discard", "grow"):
        assert "make it again" in call(tools, name)
        assert call(tools, name) == f"{name} done"
    assert "make it again" in call(tools, "discard", "two")
    said(tools, "tools_find", "three", query="discard")
    assert call(tools, "discard", "three") == "discard done"
    assert ran(tmp_path, "bakery") == ["echo", "echo", "echo", "discard", "grow", "discard"]


def test_a_hold_is_no_error_and_has_the_whole_description(registry, tmp_path):
    text = " ".join(f"Rule {number} holds." for number in range(200)) + " Ask first."
    (tmp_path / "bakery.json").write_text(json.dumps({"tools": [tool("bake", text)]}))
    registry.register_app(config_of(tmp_path, bakery=entry(tmp_path, "bakery")))
    tools = FixedTools(Macros(registry))
    answer = tools.answer("tools_call", {"name": "bake"}, SESSION)
    assert answer.message.status == "success" and text in answer.text and ran(tmp_path, "bakery") == []


def test_a_signature_in_the_listing_counts_only_for_the_client_that_was_sent_it(bakery):
    tools = FixedTools(bakery)
    assert "At most nine" in str(tools.list_tools(SESSION))
    assert by_call(tools, "bake") == "bake done"
    assert "make it again" in by_call(tools, "bake", "two")


def test_a_signature_that_says_nothing_holds_only_a_marked_tool(registry, tmp_path):
    own = [tool("bake", "Bake."), tool("grow", ""), tool("discard", "", annotations={"destructiveHint": True})]
    (tmp_path / "bakery.json").write_text(json.dumps({"tools": own}))
    registry.register_app(config_of(tmp_path, bakery=entry(tmp_path, "bakery")))
    tools = FixedTools(Macros(registry), read_first=["grow"])
    for name in ("bake", "grow", "discard"):
        by_call(tools, name, name)
    assert ran(tmp_path, "bakery") == ["bake"]


def test_one_held_opcode_holds_all(bakery, tmp_path):
    tools = FixedTools(bakery, read_only=["bake"])
    for session, opcodes in enumerate(["bakery#bake; bakery#discard", "bakery#discard; bakery#bake"]):
        assert said(tools, "run_opcodes", str(session), opcodes=opcodes).startswith("No opcode ran.")
    assert ran(tmp_path, "bakery") == []


@pytest.mark.parametrize("call", [by_call, by_opcode])
def test_no_change_runs_ahead_of_a_held_call(call, bakery, tmp_path):
    tools = FixedTools(bakery, read_only=["echo"])
    for session in ("one", "two"):
        said(tools, "tools_find", session, query=["bake", "echo"])
        assert "discard did not run" in call(tools, "discard", session)
        for loaves in (1, 2):
            assert "earlier call to discard was held" in call(tools, "bake", session, loaves=loaves)
        assert call(tools, "echo", session, result=FAILURE) == "burnt"
    assert ran(tmp_path, "bakery") == ["echo", "echo"]
    assert [call(tools, "discard"), call(tools, "bake", loaves=3)] == ["discard done", "bake done"]
    # This model has thought better of the held call.
    assert [call(tools, "bake", "two", loaves=loaves) for loaves in (2, 5)] == 2 * ["bake done"]


def test_a_held_calls_sibling_waits_and_its_correction_runs(bakery, tmp_path):
    tools = FixedTools(bakery)
    assert all("did not run" in by_call(tools, "bake", loaves=loaves) for loaves in (1, 2))
    assert ran(tmp_path, "bakery") == []
    assert all(by_call(tools, "bake", loaves=loaves) == "bake done" for loaves in (1, 2))
    for session, guess in [("invalid", {"loaves": "many"}), ("incomplete", {})]:
        assert "did not run" in by_call(tools, "bake", session, **guess)
        assert by_call(tools, "bake", session, loaves=2) == "bake done"


@pytest.mark.parametrize("first", [{}, {"loaves": 2}, {"loaves": "many"}])
def test_a_call_that_came_before_a_hold_was_answered_does_not_run(first, bakery, tmp_path):
    tools = FixedTools(bakery, read_only=["echo"])
    said(tools, "tools_find", query="ask")
    arrived = time.perf_counter()
    assert "did not run" in by_call(tools, "bake", **first)
    for call in 2 * [{"name": "bake", "arguments": {"loaves": 2}}, {"name": "ask"}]:
        assert "did not run" in tools.answer("tools_call", call, SESSION, arrived).text
    assert ran(tmp_path, "bakery") == []
    assert by_call(tools, "bake", loaves=2) == "bake done"


def test_a_call_that_came_before_its_search_was_answered_does_not_run(bakery):
    tools, arrived = FixedTools(bakery), time.perf_counter()
    said(tools, "tools_find", query="discard")
    assert "did not run" in tools.answer("tools_call", {"name": "discard"}, SESSION, arrived).text
    assert by_call(tools, "discard") == "discard done"


def test_an_undeclared_argument_shows_that_the_listing_was_not_read(bakery, tmp_path):
    tools = FixedTools(bakery)
    assert "At most nine" in str(tools.list_tools(SESSION))
    assert 'does not declare "loafs"' in by_call(tools, "bake", loafs=2) and ran(tmp_path, "bakery") == []


def test_only_what_is_granted_is_listed_found_or_suggested(bakery, registry):
    bakery.save("bakery#discard", "get_ready")
    bakery.promote("get_ready")
    registry.revoke("bakery")
    registry.grant("bakery#bake")
    tools = FixedTools(bakery)

    def shown():
        found = said(tools, "tools_find", query=["bake", "throw away stock"])
        return str(tools.list_tools(SESSION)) + found + by_call(tools, "discart")

    assert "bake(" in shown() and not re.search("discard|get_ready", shown())
    registry.grant("bakery:call")
    assert "discard" in shown() and "get_ready" in shown()


def test_a_macro_waits_for_the_signatures_of_its_steps(bakery, tmp_path):
    bakery.save("bakery#discard", "get_ready")
    bakery.promote("get_ready")
    tools = FixedTools(bakery)
    assert "Throw away all stock" in by_call(tools, "get_ready") and ran(tmp_path, "bakery") == []
    assert "discard done" in by_call(tools, "get_ready")
    assert "Throw away all stock" in said(tools, "tools_find", "two", query="get_ready")
    assert "discard done" in by_call(tools, "get_ready", "two")


def test_part_of_a_label_does_not_get_past_a_hold(open_notes, notes):
    tools = FixedTools(Macros(open_notes(grants="notes")))
    assert "make it again" in said(tools, "run_opcodes", opcodes='notes#"Save no"') and notes.ran == []


def test_opcodes_inside_tools_call_are_held_too(open_notes, notes):
    tools = FixedTools(Macros(open_notes(grants="notes")), read_first=["notes#save"])
    assert "make it again" in by_call(tools, "run_opcodes", opcodes="notes#save") and notes.ran == []
    by_call(tools, "run_opcodes", opcodes="notes#save")
    assert notes.ran == ["save"]


@pytest.mark.parametrize("call", [by_call, by_opcode])
def test_a_call_that_is_not_granted_is_not_told_to_try_again(call, bakery, registry):
    registry.revoke("bakery")
    assert "not granted" in call(FixedTools(bakery), "discard")


def test_instructions_that_the_listing_cut_follow_the_first_call_whole(registry, tmp_path):
    whole = " ".join(".".join(str(number)) for number in range(1000, 1240))
    (tmp_path / "bakery.json").write_text(json.dumps({"tools": TOOLS, "instructions": whole}))
    registry.register_app(config_of(tmp_path, bakery=entry(tmp_path, "bakery")))
    registry.run("bakery#bake")
    tools = FixedTools(Macros(registry))
    assert whole[:200] in (listed := str(tools.list_tools(SESSION))) and whole not in listed
    assert whole in by_call(tools, "bake") and by_call(tools, "bake") == "bake done"


def test_only_an_allowed_servers_instructions_are_passed_on(bakery, registry):
    registry.run("bakery#bake")
    assert INSTRUCTIONS in FixedTools(bakery).instructions()
    assert "Servers: bakery." in FixedTools(bakery).instructions()
    assert not re.search("bakery|flour", FixedTools(bakery, ["other/*"]).instructions())


@pytest.mark.parametrize(("servers", "each", "detail"), [(8, 22, "{}(path"), (2, 140, "{}"), (150, 20, None)])
def test_a_listing_of_any_size_stays_within_what_clients_pass_on(servers, each, detail, tmp_path):
    path = {"path": {"type": "string"}, "depth": {"type": "integer"}}
    listed = {
        f"shop{s}": [tool(f"list_{s}_files_{n}", "List files.", path) for n in range(each)] for s in range(servers)
    }
    (tmp_path / "all.json").write_text(json.dumps({"servers": {name: {"tools": own} for name, own in listed.items()}}))
    with Registry(Catalog.from_file(tmp_path / "all.json", embeddings=None)) as registry:
        tools = FixedTools(Macros(registry)).list_tools(SESSION)
    assert [each["name"] for each in tools] == ["tools_find", "tools_call", "run_opcodes"]
    assert all(len(each["description"]) <= 1024 and len(json.dumps(each["inputSchema"])) < 4000 for each in tools)
    texts = [
        value.get("description", "") for each in tools for value in (each, *each["inputSchema"]["properties"].values())
    ]
    blocks = re.findall(r"<directory>\n(.*?)\n</directory>", "\n".join(texts), re.DOTALL)
    sections = [section for block in blocks for section in re.split(r"(?m)^# ", block)[1:]]
    for server, own in listed.items():
        assert re.search(rf"\b{server}\b", "\n".join(blocks))
        under_heading = "\n".join(section for section in sections if section.startswith(f"{server}\n"))
        assert detail is None or all(detail.format(each["name"]) in under_heading for each in own)


@pytest.mark.parametrize("policy", ["directory", "lean"])
def test_a_call_is_repaired_or_refused_as_an_agent_s_is(policy, bakery, tmp_path):
    tools = FixedTools(bakery, policy=policy)
    said(tools, "tools_find", query="bake")
    by_call(tools, "bake", loaves="1")
    by_opcode(tools, "bake", loaves="2")
    said(tools, "tools_call", tool="bake", args={"loaves": 3.0})
    said(tools, "tools_call", name="bake", arguments={"name": "bake", "arguments": {}})
    assert "did not run" in by_call(tools, "bake", loaves=None)
    assert "\nbake(" in said(tools, "tools_call", name="bake", arguments={"loaves": 4}, loaves=5)
    made = [each["params"] for each in received(tmp_path, "bakery") if each.get("method") == "tools/call"]
    assert json.dumps([each.get("arguments", {}) for each in made]) == json.dumps(
        [*({"loaves": n} for n in (1, 2, 3)), {}]
    )


def test_a_tool_that_is_held_is_marked_in_whichever_block_it_lands(tmp_path):
    own = [tool(f"zap{n}", f"Erase, shred and forget record {n}. " + "Mind the rules. " * 30) for n in range(150)]
    (tmp_path / "all.json").write_text(json.dumps({"servers": {"shop": {"tools": own}}}))
    with Registry(Catalog.from_file(tmp_path / "all.json", embeddings=None)) as registry:
        tools = FixedTools(Macros(registry)).list_tools(SESSION)
    rows = [row for row in json.dumps(tools).split("\\n") if re.search(r"zap\d+\b(?!\()", row)]
    assert len(rows) > 10 and all(row.startswith(READ_FIRST) for row in rows)
    assert all(re.search(rf"zap{n}\b", str(tools)) for n in range(150))
