import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import sync_playwright

from langchain_uimcp import Macros, Registry
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.errors import ActionError
from tests.support import real_app
from tests.support.model import Scripted, call, find, use
from tests.support.ways import Agent, demo_catalog
from tests.support.web import Files, need_chromium, serve

PEOPLE = ("Ann Leeson", "Ann Lee", "Bob Ray", "Bob Raymond")
SEARCH = "<form action=/found><input name=q aria-label=Search><input type=submit value=Search></form>"
EDIT = """<form action=/saved><input type=hidden name=who value="{who}"><input type=hidden name=team id=team>
    <label for=plain>Team</label><select id=plain aria-hidden=true tabindex=-1
      style="position: absolute; width: 1px; height: 1px; clip: rect(0 0 0 0)"><option>Red<option>Blue</select>
    <div role=combobox aria-controls=teams tabindex=0 id=shown
      onclick="popup.hidden = false; filter.focus()">None</div>
    <div id=popup hidden><input id=filter aria-label=Filter>
      <ul id=teams role=listbox onclick="team.value = shown.innerText = event.target.innerText; popup.hidden = true">
      <li role=option>Red<li role=option>Blue</ul></div>
    <input name=city id=city role=combobox aria-label=City oninput="cities.hidden = false">
    <ul id=cities role=listbox hidden onclick="city.value = event.target.innerText + '!'; cities.hidden = true">
      <li role=option>Oslo<li role=option>Lima</ul>
    <a href=/help>Save</a><button>Save</button></form>"""
RESULTS = {
    "links": '<p><a href="/edit?who={0}">{0}</a>',
    "labels": '<p><a href="/edit?who={0}">Edit {0}</a>',
    "rows": '<tr><td>Staff of {0}x<td>{0}<td><a href="/edit?who={0}">Edit</a>',
}


def record(macros, app, act):
    """Record what `act` does to the page with real input."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ready, stop = threading.Event(), threading.Event()
    settings = {"headless": True, "browser_args": [f"--remote-debugging-port={port}"]}
    with ThreadPoolExecutor() as threads, sync_playwright() as driver:
        macro = threads.submit(macros.record_app, app, "edit", stop=stop, on_step=lambda _: ready.set(), **settings)
        try:
            assert ready.wait(30)
            contexts = driver.chromium.connect_over_cdp(f"http://127.0.0.1:{port}").contexts
            [page] = [page for context in contexts for page in context.pages if page.url.startswith("http")]
            act(page)
        finally:
            stop.set()
        return macro.result()


@pytest.fixture
def macros():
    need_chromium()
    with Registry(demo_catalog(), grants="*") as registry:
        yield Macros(registry)


@pytest.mark.parametrize("result", RESULTS)
def test_a_recording_across_page_loads_replays_with_other_values(macros, tmp_path, result):
    saved = []

    class Site(Files):
        def do_GET(self):
            parts = urlsplit(self.path)
            query = dict(parse_qsl(parts.query))
            found = "".join(RESULTS[result].format(name) for name in PEOPLE if query.get("q", "?") in name)
            pages = {"/": SEARCH, "/found": f"<table>{found}</table>", "/edit": EDIT.format(who=query.get("who"))}
            if parts.path == "/saved":
                saved.append(query)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f"<!doctype html>{pages.get(parts.path, 'Saved')}".encode())

    def act(page):
        page.click("[name=q]")
        page.keyboard.type("Ann Lee")
        if result == "links":
            page.click("[type=submit]")
        else:
            page.keyboard.press("Tab")
            page.click("[name=q]")
            page.keyboard.press("Enter")
        page.click("[href='/edit?who=Ann Lee']")
        page.click("#shown")
        page.keyboard.type("Re")
        page.click("li:text('Red')")
        page.click("#city")
        page.keyboard.type("Os")
        page.click("text=Oslo")
        page.click("button")
        page.wait_for_url("**/saved*")

    with serve(tmp_path, Site) as url:
        macros.registry.register_app(url, "staff")
        macro = record(macros, "staff", act)
        assert list(macro.params) == ["search", "team", "city"] and "_mouse" not in str(macro), str(macro)
        macros.registry.run('staff#_open("/edit")')  # the replay starts on another page
        macros.run_macro("edit", {"search": "Bob Ray", "team": "Blue", "city": "Lima"})
    assert saved == [
        {"who": "Ann Lee", "team": "Red", "city": "Oslo!"},
        {"who": "Bob Ray", "team": "Blue", "city": "Lima!"},
    ]


def test_a_recorded_edit_in_react_admin_is_promoted_and_answers_with_its_outcome(macros):
    def act(page):
        page.click("[role=combobox]")
        page.click("[role=option][data-value='25']")
        page.click("text=Post number 3")
        page.click("[name=title]", click_count=3)
        page.keyboard.type("Renamed")
        page.click("text=Save")
        page.wait_for_selector("text=Element updated")

    with serve(real_app("web/admin/dist")) as url:
        macros.registry.register_app(url, "admin")
        macro = record(macros, "admin", act)
        assert "_mouse" not in str(macro), str(macro)
        macros.promote("edit")
        model = Scripted(script=[find("edit"), use("edit", title="Other")])
        agent = Agent("middleware", model, macros.registry.catalog, macros=macros, policy="lean")
        agent.say("Edit the post")
    reply = agent.results()[-1]
    assert reply.status == "success" and "3 | Other" in reply.text
    assert "/posts/3" not in reply.text and "admin#" not in reply.text


def test_a_recorded_label_matches_whole_after_export_and_a_click_into_a_field_is_no_step(macros, tmp_path):
    page_file = tmp_path / "index.html"
    page_file.write_text("<input aria-label=Note><button>Delete</button>")

    def act(page):
        page.click("input")
        page.click("button")

    with serve(tmp_path) as url:
        macros.registry.register_app(url, "notes")
        text = str(record(macros, "notes", act))
        assert text.endswith('click "Delete" exact=true') and "_mouse" not in text, text
        page_file.write_text("<button onclick=\"this.after('Wiped')\">Delete all</button>")
        macros.registry.register_app(url, "later")
        text = text.replace("notes", "later")
        with pytest.raises(ActionError, match='named "Delete"'):
            macros.run_macro(Macro.parse(text))
        assert "Wiped" not in macros.registry.run("later#_look")
        macros.run_macro(Macro.parse(text.replace(" exact=true", "")))
        assert "Wiped" in macros.registry.run("later#_look")


def test_an_earlier_screen_takes_neither_a_recorded_id_nor_a_fields_name(macros, tmp_path):
    save = "<button onclick=\"this.after('Stored')\">Save</button>"
    (tmp_path / "index.html").write_text(f"<a href=/>Title</a>{save}")
    (tmp_path / "form.html").write_text(f"<label>Title: <input></label><a href=/>Save</a>{save}")
    with serve(tmp_path) as url:
        macros.registry.register_app(url, "d")
        macros.registry.run('d#_look; d#_open("/form.html"); d#title("Dune")')
        macros.run_macro(Macro.parse('app d live=true\nclick "save.button" exact=true'))
        page = macros.registry.run("d#_look")
    assert "Dune" in page and "Stored" in page


def test_a_select_that_is_called_as_a_tool_takes_an_option_that_only_the_screen_has(macros, tmp_path):
    select = '<select aria-label="Size"><option>Small</option>{}</select>'
    (tmp_path / "App.jsx").write_text(f"export default function App() {{ return {select.format('')} }}")
    (tmp_path / "index.html").write_text(select.format("<option>Huge</option>"))
    with serve(tmp_path) as url:
        macros.registry.register_app(tmp_path, "shop", framework="web_react", url=url)
        name = macros.registry.catalog.internal.snapshot().get("shop/size").stored_name
        model = Scripted(script=[find("size"), call(name, option="Huge"), call(name, option="Tiny")])
        agent = Agent("middleware", model, macros.registry.catalog, macros=macros, policy="lean")
        agent.say("Choose a size")
    chosen, refused = agent.results()[-2:]
    assert chosen.status == "success" and "Huge" in chosen.text, chosen.text
    assert refused.status == "error" and "Huge" in refused.text
