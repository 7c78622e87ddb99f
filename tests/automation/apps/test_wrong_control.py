"""A step reaches the control that it names, and meets that control's rules by whatever way it gets there."""

from contextlib import contextmanager

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command

from examples.fake_adb import FakeAdb, View
from langchain_uimcp import ActionError, Catalog, Macros, Registry, UIMCPMiddleware
from langchain_uimcp.automation.apps.web_react.browser.backend import WebBackend
from langchain_uimcp.automation.apps.word_boundaries import has_part, has_phrase
from tests.support import need_modules
from tests.support.android import write_one_button_app
from tests.support.web import need_chromium, serve

SOURCE = """export default function App() { return <div>
  {users.map((u) => <input type="checkbox" onChange={() => promote(u)} />)}
  <button onClick={wipe}>Wipe</button>{never && <button onClick={fast}>Express</button>}
  {speeds.map((s) => <label><input type="radio" name="speed" onChange={choose} />{s}</label>)}
  <form onSubmit={pay}><input aria-label="Amount" /><button type="submit">Pay</button></form></div> }"""
ROWS = ["Order 10", "Order 2.5", "<mark>Order 3</mark>0", "Ann-Marie", "张三丰", "订单77", "Spare", "STRASSE 4"]
PAGE = f"""<!doctype html><meta charset=utf-8>
  <style>.at {{ position: fixed; left: 600px; width: 90px; height: 30px }}</style>
  <script>const did = (what) => {{ log.textContent += ` [${{what}}]` }}</script>
  <button class=at style="top: 0" onclick="did('wipe')"><span>Wipe</span></button>
  <p><input type=checkbox id=kim onchange="did('kim')"><label for=kim class=at style="top: 50px">Kim</label>
  <p><input type=checkbox id=lee onchange="did('lee')"><label for=lee>Lee</label>
  <form onsubmit="did('pay'); return false"><input aria-label=Amount><button>Pay</button></form>
  <button class=at style="top: 100px" onclick="did('help')">Help</button>
  <button onclick="did('unlock')">Unlock door</button>
  <label><input type=radio name=speed onchange="did('express')">Express</label>
  <select aria-label=Size onchange="did(this.value)"><option value=s>Large<option value=large>Huge</select>
  <label>Photo <input type=file id=photo></label><button onclick="photo.click()">Browse</button>
  <iframe title=Inner srcdoc="<button onclick='parent.did(`inner`)'>Burn</button>" class=at style="top: 150px"></iframe>
  <ul>{"".join(f"<li>{row} <button onclick='did({n})'>Drop</button>" for n, row in enumerate(ROWS))}</ul>
  <p id=log>Unsaved</p>"""
WIPE, KIM, HELP = (f'a#_mouse("click", 640, {y})' for y in (15, 65, 115))
WAYS = {
    "wipe": ["a#wipe", 'a#"WIPE"', WIPE, WIPE.replace("click", "down"), 'a#_key("w")', 'a#_type(" ")'],
    "promote": ["a#kim", 'a#"Lee"', KIM, 'a#_drag("Lee", "Help")', 'a#_hover("kim")'],
    "pay": [
        'a#amount("5", enter=true)',
        "a#pay_form",
        'a#amount("5"); a#_key("Enter")',
        'a#amount("5"); a#_type("0\\n")',
        'a#amount("5"); a#_key("Tab"); a#_key("enter")',
        'a#amount("5"); a#_key("Tab"); a#_key("Space")',
    ],
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Opens registries that all use one page."""
    need_chromium()
    folder = tmp_path_factory.mktemp("controls")
    (folder / "App.jsx").write_text(SOURCE)
    (folder / "index.html").write_text(PAGE, "utf-8")
    backends = []

    @contextmanager
    def opened(grants="a", **options):
        with Registry(Catalog(embeddings=None), grants=grants, **options) as registry:
            registry.register_app(folder, "a", framework="web_react", url=url)
            installed = registry.internal.app_table.get("a")
            backends.append(own := installed.backend)
            installed.backend = backends[0]
            try:
                yield registry
            finally:
                installed.backend = WebBackend(installed.app) if own is backends[0] else own

    with serve(folder) as url:
        yield opened
        backends[0].close()


def log(registry):
    return registry.run('a#_look("Unsaved")').split("\n")[0]


@pytest.mark.parametrize(
    ("name", "part", "fits"),
    [
        ("deactivate account", "activate", False),
        ("de-activate", "activate", False),
        ("don't save", "save", False),
        ("do not ever save", "save", False),
        ("plan 10", "plan 1", False),
        ("plan 1.5", "plan 1", False),
        ("plan 1.5", "5", False),
        ("plan_1_5", "plan_1", False),
        ("add -5", "5", False),
        ("非公開", "公開", False),
        ("plan 1, monthly", "plan 1", True),
        ("open settings", "sett", True),
        ("listIssues", "issues", True),
        ("公開する", "公開", True),
    ],
)
def test_a_part_of_a_name(name, part, fits):
    assert has_part(name, part) == fits


def test_whole_words_and_phrases():
    texts = ("1 item left", "1 items", "11 item", "0.1 item")
    assert [has_phrase(text, "1 item") for text in texts] == [True, False, False, False]
    assert has_phrase("文件已保存", "保存")


def test_near_misses_are_errors(app):
    with app() as registry:
        before = log(registry)
        with pytest.raises(ActionError, match='Nearest: "Unlock door"'):
            registry.run("a#lock_door")
        for row in ("Order 1", "Order 2", "Order 3", "Ann", "张三", "Strasse"):
            with pytest.raises(ActionError, match=r'is in no row .* 1 "Order 10'):
                registry.run(f'a#drop(row="{row}")')
        with pytest.raises(ActionError, match="did not show"):
            registry.run('a#_wait("saved", seconds=0)')
        assert log(registry) == before
        registry.run('a#drop(row="订单77"); a#drop(row="straße 4"); a#"Express"; a#size("Huge"); a#size("large")')
        assert "[5] [7] [express] [large] [s]" in log(registry)


@pytest.mark.parametrize("control", WAYS)
@pytest.mark.parametrize("rule", ["archived", "approval"])
def test_a_rule_holds_by_every_way(app, control, rule):
    asked = []
    options = {"interrupt_on": {f"a#{control}": True}, "approve": lambda action: asked.append(action.element)}
    with app(**({"archived": f"a/{control}"} if rule == "archived" else options)) as registry:
        assert "[help]" in registry.run(HELP)  # a control with no rule runs, and takes the focus
        before = log(registry)
        for way in WAYS[control]:
            with pytest.raises(ActionError, match="archived" if rule == "archived" else "rejected"):
                registry.run(way)
        assert log(registry) == before
        assert asked == ([] if rule == "archived" else [control] * len(WAYS[control]))


def test_grants_belong_to_the_control(app):
    with app(["a:look", "a:mouse", "a#promote", "a#amount"]) as registry:
        log(registry)
        for way in (WIPE, 'a#amount("1", enter=true)'):
            with pytest.raises(ActionError, match="is not granted"):
                registry.run(way)
        registry.run(f"a#lee; {KIM}")
        assert "[lee] [kim]" in log(registry)


def test_a_rule_for_a_live_id_holds_for_the_scanned_one_and_in_a_macro(app):
    with app(archived="a/kim") as registry:
        with pytest.raises(ActionError, match="operates a#kim"):
            registry.run("a#promote(row=1)")
        with pytest.raises(ActionError, match="operates a#kim"):
            Macros(registry).run_macro("app a\nmouse click 640 65")
        assert "[lee]" in registry.run("a#promote(row=2)")


def test_a_rule_holds_for_a_file_chooser_and_in_a_frame(app):
    with app(archived=["a/photo", "a/burn"]) as registry:
        for way in ("a#browse; a#_upload([])", 'a#_drag("Burn", "Burn")', 'a#_mouse("click", 620, 170)'):
            with pytest.raises(ActionError, match="archived"):
                registry.run(way)


def test_a_person_is_told_the_control_and_an_edit_cannot_move_to_another(app):
    review = HumanInTheLoopMiddleware({"a#promote": True, "a#wipe": True})
    with app(interrupt_on=review) as registry:
        graph = StateGraph(MessagesState).add_node("n", lambda _: {"messages": [registry.run(KIM)]})
        graph = graph.set_entry_point("n").compile(InMemorySaver())
        config = {"configurable": {"thread_id": ""}}
        request = graph.invoke({"messages": []}, config)["__interrupt__"][0].value["action_requests"][0]
        assert request["description"].endswith("operates a#promote")
        assert "[kim]" in graph.invoke(Command(resume={"type": "approve"}), config)["messages"][-1].text
        graph.invoke({"messages": []}, config)
        edit = {"type": "edit", "edited_action": {"args": request["args"] | {"y": 15}}}
        with pytest.raises(ActionError, match="another control"):
            graph.invoke(Command(resume=edit), config)


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def test_an_agents_allow_and_rules_hold_for_raw_steps(app):
    def reply(opcodes, *others, **options):
        call = {"name": "run_opcodes", "args": {"opcodes": opcodes}, "id": "1"}
        model = Model(messages=iter([AIMessage("", tool_calls=[call]), "done"]))
        agent = create_agent(model, middleware=[*others, UIMCPMiddleware(registry.catalog, **options)])
        return agent.invoke({"messages": "go"})["messages"][2].text

    with app() as registry:
        assert "one that you do not have" in reply(WIPE, allow=["a/_*", "a/promote"])
        assert "[kim]" in reply(KIM, allow=["a/_*", "a/promote"])
        assert "a#wipe, which needs a person's approval" in reply(WIPE, HumanInTheLoopMiddleware({"a#wipe": True}))


def test_raw_taps_and_keys_on_android(tmp_path):
    need_modules("adbutils")
    write_one_button_app(tmp_path, "wipe", "Wipe")
    did = []
    rows = [View("Button", "open", f"Note {n}", on_tap=lambda n=n: did.append(n)) for n in (10, 2)]
    views = [View("Button", "wipe", "Wipe", on_tap=lambda: did.append("wipe")), View("EditText", "title"), *rows]
    with (
        FakeAdb("org.x", {"org.x.Main": views}) as device,
        Registry(Catalog(embeddings=None), grants="a", archived="a/wipe") as registry,
    ):
        registry.register_app(tmp_path, "a", **device.settings)
        for way in ('a#_mouse("click", 50, 150)', 'a#title("x", enter=true)', 'a#_key("Enter")'):
            with pytest.raises(ActionError, match="archived"):
                registry.run(way)
        with pytest.raises(ActionError, match="0 rows"):
            registry.run('a#open(row="Note 1")')
        registry.run('a#title("x"); a#_key("y"); a#open(row="note 2")')
    assert (did, views[1].text) == ([2], "xy")
