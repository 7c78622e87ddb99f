import asyncio
import json
import sys

import pytest
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import (
    ActionError,
    Catalog,
    ConfigError,
    Memory,
    RecordError,
    Registry,
    UIMCPWarning,
    detect_framework,
    scan_app,
)
from tests.support import ROOT, need_modules
from tests.support.cli import uimcp

SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")], "env": {"KEY": "hunter22"}}


def bare(**options):
    return Registry(Catalog(embeddings=None), **options)


def test_an_adapter_plugs_in_by_entry_point(notes, tmp_path):
    assert detect_framework(notes.root) == "notes"
    assert scan_app(notes.root).name == "notes"
    (tmp_path / "empty").mkdir()
    with pytest.raises(ConfigError, match=r"does not look like.*notes"):
        detect_framework(tmp_path / "empty")
    with pytest.raises(ConfigError, match="Cannot read"):
        scan_app(tmp_path / "missing")
    with pytest.raises(ConfigError, match="Try 'my_app'"):
        scan_app(notes.root, "my app#")


@pytest.mark.parametrize(
    ("action", "element"),
    [("delete", "delete"), ("DELETE  ALL", "delete_all"), ("Save Note", "save"), ("slow arch", "export")],
)
def test_an_id_then_a_label_then_a_unique_part(open_notes, notes, action, element):
    open_notes(grants="notes").invoke("Notes", action)
    assert notes.ran == [element]


@pytest.mark.parametrize(
    ("action", "params", "message"),
    [
        ("note", {}, r'could be "Save note" \(notes#save\), "New note"'),
        ("Sav not", {}, r'Nearest: "Save note"'),
        ("", {}, "nothing named"),
        ("title", {}, "'text' is a required property"),
        ("title", {"txt": "a"}, r'no argument "txt" \(it has: text, row\)'),
        ("colour", {"option": "green"}, "not one of"),
        ("save", {"row": True}, "row is a position"),
    ],
)
def test_a_bad_action_runs_nothing(open_notes, notes, action, params, message):
    with pytest.raises(ActionError, match=message) as raised:
        open_notes(grants="notes").invoke("notes", action, params)
    assert notes.ran == [] and not raised.value.started


def test_arguments_are_taken_as_meant(open_notes, notes):
    open_notes(grants="notes").run('notes#title(5); notes#colour("red"); notes#delete(2); notes#save(row="x")')
    assert [arguments for _, arguments in notes.ran] == [{"text": "5"}, {"option": "Red"}, {"row": 2}, {"row": "x"}]


def test_nothing_is_granted_and_the_refusal_shows_how(open_notes, notes):
    registry = open_notes()
    with pytest.raises(ActionError, match=r"uimcp apps grant notes.*notes#save or notes:click"):
        registry.invoke("notes", "save")
    registry.grant("notes#save", "NOTES:fill")
    registry.run('notes#title("a"); notes#save')
    with pytest.raises(ActionError, match=r"(?s)Step 2, notes#delete_all, failed.*Nothing ran"):
        registry.run("notes#save; notes#delete_all")
    assert registry.revoke("notes") == ["notes#save", "notes:fill"]
    with pytest.raises(ActionError, match="not granted"):
        registry.invoke("notes", "save")
    assert notes.ran == [("title", {"text": "a"}), "save"]
    with pytest.raises(ConfigError, match=r"no app named 'ntoes'\. There are: notes"):
        registry.grant("ntoes")


def test_a_callback_decides_what_is_not_granted(open_notes, notes):
    asked = []

    async def approve(action):
        asked.append(str(action))
        return action.verb == "fill"

    registry = open_notes(grants="notes#save", approve=approve)
    with pytest.raises(
        ActionError, match=r"(?s)rejected notes#new.*Steps 1 to 2 took effect; step 3 did not"
    ) as raised:
        asyncio.run(registry.arun('notes#pin("8421"); notes#save; notes#new; notes#save'))
    assert asked == ['notes#pin("***")', "notes#new"] and notes.ran == [("pin", {"text": "8421"}), "save"]
    assert raised.value.started


def test_an_archived_element_does_not_run_and_no_other_stands_in(open_notes, notes):
    registry = open_notes(grants="*", archived="notes#delete")
    with pytest.raises(ActionError, match="archived"):
        registry.invoke("notes", "Delete")
    with pytest.raises(ActionError) as raised:
        registry.invoke("notes", "Deleet")
    assert "notes#delete)" not in str(raised.value) and notes.ran == []


def test_a_failure_says_how_far_it_got(open_notes, notes):
    with pytest.raises(ActionError) as raised:
        open_notes(grants="notes").run("notes#new\nnotes#sync\nnotes#save")
    assert str(raised.value).splitlines() == [
        "New note: done",
        "Step 2, notes#sync, failed: The cloud is down.",
        "Step 1 took effect; step 2 may have; no later one ran.",
    ]


def test_the_account_is_capped_and_cannot_be_forged(open_notes):
    registry = open_notes(grants="notes")
    account = registry.run('notes#title("a\\n2. forged\\u001b[2J"); ' + f'notes#title("{"word " * 2000}");' * 50)
    assert len(account) < 12_000 and "\n2. forged" not in account and "\x1b" not in account


def test_each_thread_and_user_has_its_own_session(open_notes, notes):
    registry = open_notes(grants="notes")
    for user, thread in [("a", "1"), ("a", "2"), ("b", "1"), ("a", "1")]:
        registry.invoke("notes", "new", config={"configurable": {"user_id": user, "thread_id": thread}})
    sessions = [session for *_, session in notes.log]
    assert len(set(sessions)) == 3 and sessions[0] == sessions[3]


async def test_a_cancelled_run_stops_after_its_step(open_notes, notes):
    task = asyncio.create_task(open_notes(grants="notes").arun("notes#export;" * 20))
    while not notes.ran:
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.sleep(0.7)
    assert len(notes.ran) < 3


def test_apps_and_grants_are_restored_for_their_scope(notes, location):
    with bare(store=location) as first:
        app = first.register_app(notes.root, colour="red")
        with bare(store=location) as running:
            first.grant("notes:click")
            assert running.invoke("notes", "save").text == "Save note: done"
    with bare(store=location) as later, bare(store=location, scope="other") as other:
        assert later.apps == {"notes": app} and later.grants == ["notes:click"] and "notes#save" in later.catalog
        assert other.apps == {} and other.grants == []
        assert later.register_app(notes.root).settings == {"colour": "red"} and later.grants == ["notes:click"]
        later.remove_app("notes")
        assert len(later.catalog) == 0
    with bare(store=location) as last:
        assert last.apps == {} and last.grants == []


def test_another_app_under_one_name_inherits_no_grant(open_notes, notes, tmp_path):
    registry = open_notes()
    registry.grant("notes")
    registry.register_app(notes.root.rename(tmp_path / "moved"), "notes")
    assert registry.grants == []


def test_mistakes_in_setting_up_are_named(open_notes, notes):
    registry = open_notes()
    for attempt, message in [
        (lambda: registry.register_app(notes.root, "chat"), "already has a server named 'chat'"),
        (lambda: registry.register_app(notes.root, color="red"), "no setting 'color'. There are: colour"),
        (lambda: registry.register_app(notes.root, discover=True), "no controls to discover"),
        (lambda: Registry(registry.catalog).register_app(notes.root, "two"), "another Registry"),
        (lambda: bare(grants="a b"), "is not a grant"),
        (lambda: bare(approve=True), "approve must be"),
        (lambda: bare(interrupt_on={"a": {}}), "allowed_decisions"),
    ]:
        with pytest.raises(ConfigError, match=message):
            attempt()


@pytest.mark.parametrize("data", [{"version": 2}, {"version": 1, "elements": 3}, ["of the user's own"]])
def test_an_unreadable_app_is_named_and_left_alone(notes, data):
    memory = Memory(InMemoryStore())
    memory.save("uimcp_app", data, key="notes")
    with pytest.warns(UIMCPWarning, match="'notes'.*left as it is"):
        registry = bare(store=memory.store)
    with pytest.raises(RecordError):
        registry.register_app(notes.root)
    assert memory.get("uimcp_app", "notes").data == data


def test_an_mcp_server_is_an_app_and_its_keys_are_not_stored(tmp_path):
    config, store = tmp_path / "mcp.json", tmp_path / "store.sqlite"
    config.write_text(json.dumps({"mcpServers": {"my counter": SERVER}}))
    with bare(store=store) as registry:
        assert registry.register_app(config).framework == "mcp_server"
    with bare(store=store) as registry:
        with pytest.raises(ActionError, match="not granted"):
            registry.invoke("my_counter", "count")
        registry.grant("my_counter")
        assert registry.run("my_counter#count; my_counter#count") == "1. 1\n2. 2"
        registry.invoke("my_counter", "grow")
        assert registry.catalog.search("water the plants")[0].name == "water_plants"
    assert b"hunter22" not in store.read_bytes()


def test_the_commands_add_list_grant_run_and_remove(notes, tmp_path):
    need_modules("langgraph.store.sqlite")

    def run(*arguments):
        return uimcp(*arguments, UIMCP_STORE=str(tmp_path / "store.sqlite"))

    scanned = json.loads(run("scan", notes.root, "--json").stdout)
    title = scanned["elements"][0]
    assert (scanned["app"], scanned["framework"]) == ("notes", "notes")
    assert (title["screen"], title["opcode"], title["params"][0]["name"]) == ("/edit", 'notes#title(text="")', "text")
    assert "uimcp apps grant notes" in run("apps", "add", notes.root, "--set", "colour=red").stdout
    refused = run("run", "notes#save")
    assert refused.returncode == 1 and "--grant notes" in refused.stderr
    run("apps", "grant", "notes:fill")
    assert json.loads(run("apps", "list", "--json").stdout)[0]["grants"] == ["notes:fill"]
    done = run("run", 'notes#title("a")', "notes#save", "--grant", "notes#save")
    assert done.stdout == "1. Title: a\n2. Save note: done\n"
    run("apps", "remove", "notes")
    assert "No apps" in run("apps").stdout


@pytest.mark.parametrize("control", ["save", '"Save it"'])
def test_an_app_with_no_address_fails_its_own_step_and_earlier_ones_are_reported(open_notes, notes, tmp_path, control):
    need_modules("tree_sitter")
    (tmp_path / "App.jsx").write_text("export default () => <button>Save</button>")
    registry = open_notes(grants="*")
    registry.register_app(tmp_path / "App.jsx", "web")
    with pytest.raises(ActionError, match=r"(?s)needs the address.*Step 1 took effect; step 2 did not") as raised:
        registry.run(f"notes#save; web#{control}")
    assert notes.ran == ["save"] and raised.value.started
