"""Third-party apps from end to end: scanned, found by an agent, operated, recorded, planned and replayed."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest
from langchain_core.tools import tool
from playwright.sync_api import sync_playwright

from examples.fake_adb import FakeAdb, View
from langchain_uimcp import ActionError, Catalog, MacroError, Macros, Opcode, Registry, plan, scan_app
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.schema.tokens import tokenizer
from tests.support import real_app, shared
from tests.support.cli import output_of, uimcp
from tests.support.model import Scripted, find, use
from tests.support.ways import Agent, demo_catalog
from tests.support.web import need_chromium, serve


def served(path):
    need_chromium()
    with serve(real_app(path)) as url:
        yield url


@pytest.fixture(scope="module")
def redux():
    yield from served("web/redux/dist")


@pytest.fixture(scope="module")
def todomvc():
    yield from served("web/todomvc")


@pytest.fixture(scope="module")
def admin():
    yield from served("web/admin/dist")


@pytest.fixture
def registry():
    with Registry(demo_catalog(), grants="*") as opened:
        yield opened


def shown_then_run(text):
    """Fails if the model was not shown each opcode that it uses."""

    def step(seen):
        assert set(re.findall(r"\w+#[\w.]+", text)) <= {line.partition("(")[0] for line in seen.opcodes}
        return use("run_opcodes", opcodes=text)(seen)

    return step


def debugged():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return f"http://127.0.0.1:{port}", [f"--remote-debugging-port={port}"]


def page_at(playwright, address):
    """The app's page, as a second client of the browser sees it."""
    contexts = playwright.chromium.connect_over_cdp(address).contexts
    (page,) = [page for context in contexts for page in context.pages if page.url.startswith("http")]
    return page


def test_an_agent_finds_and_operates_the_redux_counter_and_todomvc(registry, redux, todomvc):
    (counter_at, counter_flags), (list_at, list_flags) = debugged(), debugged()
    registry.register_app(real_app("web/redux"), url=redux, browser_args=counter_flags)
    registry.register_app(real_app("web/todomvc"), "todo", url=todomvc, browser_args=list_flags)
    add = 'todo#what_needs_to_be_done("{}", enter=true);'
    model = Scripted(
        script=[
            find(["set the increment amount", "add the amount", "increment the value"]),
            shown_then_run('redux#set_increment_amount("5"); redux#add_amount; redux#increment_value'),
            find(["what needs to be done", "toggle a todo", "destroy a todo"]),
            shown_then_run(
                "".join(map(add.format, ["Milk", "<b>Eggs</b>", "Jam"])) + 'todo#toggle(row="Milk"); todo#destroy(-1)'
            ),
        ]
    )
    agent = Agent("middleware", model, registry.catalog, policy="lean")
    agent.say("Go ahead", "ainvoke")
    assert [result.status for result in agent.results()] == ["success"] * 4
    assert '"5" -> "6"' in agent.results()[1].text and len(agent.results()[3].text) < 1200
    with sync_playwright() as playwright:
        assert page_at(playwright, counter_at).inner_text("button + span") == "6"
        page = page_at(playwright, list_at)
        assert page.locator("#todo-list label").all_inner_texts() == ["Milk", "<b>Eggs</b>"]
        assert page.locator("#todo-list .completed label").all_inner_texts() == ["Milk"]


def test_controls_of_react_admin_come_from_the_live_page(registry, admin):
    address, flags = debugged()
    registry.register_app(real_app("web/admin"), url=admin, browser_args=flags)
    ann, bob = ({"configurable": {"user_id": name}} for name in ("ann", "bob"))
    assert "admin#title(text)" in registry.run('admin#_open("/posts/2")', config=ann)
    assert "admin#title" not in registry.catalog
    listed = registry.run('admin#_open("/posts"); admin#_look', config=ann).rpartition("In view: ")[2]
    with sync_playwright() as playwright:
        page = page_at(playwright, address)
        nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    controls = [n for n in nodes if not n["ignored"] and n["role"]["value"] in ("button", "menuitem", "checkbox")]
    names = {slug(node["name"]["value"]) for node in controls} - {""}
    folded_away = {"delete", "unselect"}  # in the tree, but in a toolbar that has no height until a row is ticked
    assert len(names) > 10 and names - set(re.findall(r"admin#(\w+)", listed)) == folded_away
    with pytest.raises(ActionError, match="nothing named"):
        registry.invoke("admin", "Save", config=bob)
    macro = 'app admin live=true\nnav "/posts/3"\nfill "Title" "Renamed"\nclick "Save"\nexpect "Element updated"'
    assert "live=true" in Macros(registry).check(macro.replace(" live=true", ""))[0]
    Macros(registry).run_macro(macro, config=bob)
    registry.register_app(real_app("web/admin"), discover=True, browser_args=None)
    assert registry.catalog.search("export the list")[0].name == "admin#export"


def test_an_agent_runs_black(registry, tmp_path):
    (package,) = real_app("cli").glob("lib/*/site-packages/black")
    registry.register_app(package, cwd=tmp_path)
    (file := tmp_path / "-a b;.py").write_text("x = { 'a':1 }\n")
    model = Scripted(script=[find("format Python code"), shown_then_run('black#main(["-a b;.py"], line_length=80)')])
    Agent("node", model, registry.catalog, policy="cached").say("Go ahead")
    assert file.read_text() == 'x = {"a": 1}\n'


def test_scan_lists_a_programs_commands_and_flags():
    truth = json.loads(shared("data/cli/truth.json").read_text())["pre-commit"]["commands"]
    (package,) = real_app("cli").glob("lib/*/site-packages/pre_commit")
    elements = json.loads(uimcp("scan", package, "--json").stdout)["elements"]
    found = {e["command"]: {flag for param in e["params"] for flag in param["flags"]} for e in elements}
    assert found == {command: set(flags) for command, flags in truth.items()}
    assert [Opcode.parse(e["opcode"]).element for e in elements] == [e["id"] for e in elements]


def test_an_agent_operates_the_barcode_scanner(registry):
    taps = []
    views = [View("Button", "torch_button", "Torch", on_tap=lambda: taps.append("torch"))]
    with FakeAdb("org.example.host", {".Host": [], "com.google.zxing.client.android.CaptureActivity": views}) as fake:
        registry.register_app(real_app("android/barcode"), **fake.settings)
        steps = shown_then_run("barcode#capture_activity; barcode#torch_button")
        Agent("bind_tools", Scripted(script=[find(["capture activity", "torch"]), steps]), registry.catalog).say("Go")
    assert taps == ["torch"]


def test_typical_opcodes_are_short():
    for path in ("web/redux", "web/todomvc", "android/barcode"):
        app = scan_app(real_app(path))
        assert max(tokenizer().count(str(Opcode(app.name, e.id, ("Buy some milk",)))) for e in app.elements) <= 30


REPLAY = """
import sys
from langchain_uimcp import Catalog, Macros, Registry

with Registry(Catalog(embeddings=None), store=sys.argv[1]) as registry:
    macros = Macros(registry)
    found = macros.recall('Add "Walk the dog" and "Call home", and complete "Walk the dog"', "todo")
    assert found.similarity > 0.85
    macros.run_macro(found.macro, dict(zip(found.macro.params, ["Walk the dog", "Call home"], strict=True)))
    print(registry.invoke("todo", "_look").data["text"])
"""


def test_a_plan_runs_and_is_replayed_by_a_new_process_with_no_model(todomvc, location):
    steps = """Here you are:
    ```
    fill "What needs to be done?" "Buy milk" enter=true
    fill "What needs to be done?" "Pay rent" enter=true
    check "{}" row="Buy milk"
    click "Completed"
    expect "Buy milk"
    expect not "Pay rent"
    ```"""
    model = Scripted(script=[steps.format("Done box"), steps.format("toggle")])
    with Registry(Catalog(embeddings=None), store=location) as registry:
        registry.register_app(real_app("web/todomvc"), "todo", url=todomvc)
        registry.grant("todo")
        macros = Macros(registry)
        made = plan(model, macros, "todo", 'Add "Buy milk" and "Pay rent", and complete "Buy milk"')
        assert made.approved and len(model.seen) == 2
        assert len(macros.run_macro(made).steps) == 6
    page = output_of("-c", REPLAY, location)
    assert "Walk the dog" in page and "Call home" not in page and "Buy milk" not in page and "Clear completed" in page


def test_the_command_records_a_person(todomvc, tmp_path):
    (address, flags), store = debugged(), tmp_path / "store.sqlite"
    with Registry(Catalog(embeddings=None), store=store, grants="todo") as registry:
        registry.register_app(real_app("web/todomvc"), "todo", url=todomvc)
        settings = ["--set", "headless=true", "--set", f"browser_args={json.dumps(flags)}", "--store", str(store)]
        command = [sys.executable, "-m", "langchain_uimcp", "macro", "record", "todo", *settings]
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            assert "Recording" in process.stderr.readline()
            with sync_playwright() as playwright:
                page = page_at(playwright, address)
                page.click("#new-todo")
                page.keyboard.type("Milk\n")
                page.click(".toggle")
                page.click("text=Active")
            assert [process.stderr.readline().partition("(")[0].strip() for _ in range(3)][-1] == "todo#active"
            process.send_signal(signal.SIGINT)
            assert 'param what_needs_to_be_done: string = "Milk"' in process.stdout.read()
        run = Macros(registry).run_macro("todo_recording", {"what_needs_to_be_done": "Tea"})
        assert "Tea" in run.steps[1].result and "Clear completed" in registry.run("todo#_look")


def test_a_browser_that_is_killed_in_mid_macro_repeats_nothing_and_leaves_nothing(todomvc):
    def browsers():
        return [p for p in set(psutil.Process().children(recursive=True)) - before if "chrom" in p.name()]

    @tool
    def kill_soon() -> str:
        """Kill the browser."""
        doomed = browsers()
        threading.Timer(0.3, lambda: subprocess.run(["kill", "-9", *(str(each.pid) for each in doomed)])).start()
        return "ok"

    before = set(psutil.Process().children(recursive=True))
    with Registry(Catalog([kill_soon], embeddings=None), grants="todo") as registry:
        registry.register_app(real_app("web/todomvc"), "todo", url=todomvc)
        add = 'fill "What needs" "{}" enter=true\n'
        with pytest.raises(MacroError, match=r"(?s)Line 3.*crashed.*Steps 1 to 2 took effect"):
            Macros(registry).run_macro(add.format("One") + 'call kill_soon\nwait "Never"\n' + add.format("Two"))
        assert "Two" not in registry.run("todo#_look")
        started = set(psutil.Process().children(recursive=True)) - before
    alive = psutil.wait_procs(started, 10)[1]
    assert started and [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
