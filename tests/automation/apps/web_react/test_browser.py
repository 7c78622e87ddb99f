import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from urllib.parse import parse_qs, unquote, urlsplit

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from langchain_uimcp.automation.apps import controls, web_react
from langchain_uimcp.automation.apps.model import App, Element
from langchain_uimcp.automation.apps.web_react.browser import page_changes as account
from langchain_uimcp.automation.apps.web_react.browser.backend import WebBackend
from langchain_uimcp.automation.apps.web_react.browser.routes import Router, fill_path
from langchain_uimcp.errors import ActionError, ConfigError
from tests.support import FIXTURES, ROOT, real_app
from tests.support.web import Files, need_chromium, serve

PAGES = {
    "index.html": """<h1>Home</h1><p id=said>nothing</p>
        <script>const say = (text) => { said.textContent = text }</script>
        <button onclick="say('all')">Delete all</button><button onclick="say('one')">Delete</button>
        <button onclick="say('odd')">a"] >> b</button><button disabled>Locked</button>
        <span onclick="say('plain')">Plain</span><button onclick="say('open')">Open 12 files</button>
        <button onclick="alert('Hi\\nthere'); say(confirm('Sure?'))">Ask</button>
        <button onclick="fetch('/slow').then(() => say('fetched'))">Fetch</button>
        <button onclick="setTimeout(say, 200, 'timed')">Later</button>
        <button onclick="fetch('/count'); for (;;);">Spin</button>
        <label>Size <select><option>Small<option value=l>Large</select></label>
        <input role=combobox aria-label=Fruit aria-controls=fruits readonly onclick="popup.hidden = false">
        <div id=popup hidden><div id=fruits role=listbox style="width: 0; height: 0; overflow: hidden">
          <div role=option aria-label=Pear>b</div></div>
          <div onclick="popup.hidden = true; popup.after('Ripe')"><i>Pear</i></div></div>
        <label><input type=checkbox style="display: none"> Gift</label>
        <form onsubmit="say('in as ' + this.pass.value); return false">
          <label>Password <input name=pass type=password required></label><button>Sign in</button></form>
        <button onclick="document.forms[0].pass.type = 'text'">Show</button>
        <ul><li>Tea <button onclick="say('tea')">Buy</button><li>Teapot <button onclick="say('pot')">Buy</button></ul>
        <div onmouseenter="this.append(pin)" onmouseleave="pin.remove()"><b>Note</b></div>
        <script>const pin = Object.assign(document.createElement("button"), {innerText: "Pin"})
          pin.onclick = () => say("pinned")</script>
        <a href="/leave.html">Ways out</a> <a href="/leave.html">Ways out</a> <a href="/users/7">Seven</a>
        <a href="/count">Sign out</a> <a href="/count?do=delete">Tidy</a>""",
    "leave.html": """<h1>Ways out</h1><a href="{away}">Link</a><a href="/to?url={away}">Redirect</a>
        <button onclick="location = '{away}'">Script</button><button onclick="window.open('{away}')">Popup</button>
        <button onclick="window.open('/to?url={away}', '', 'noopener')">Popup redirect</button>
        <form method=post action="{away}"><button>Post</button></form>
        <button onclick="location = 'about:blank'">Blank</button><a href="/users/1" target=_blank>Window</a>""",
    "router.html": """<p id=at></p><button onclick="this.textContent = 'Kept'">Keep</button>
        <script>(onpopstate = () => { at.textContent = decodeURIComponent(location.pathname) })()</script>""",
}


def element(name, kind, /, **locator):
    return Element(name, name, kind, controls.params_for(kind), source="App.jsx:1", locator=locator)


ELEMENTS = (
    element("delete", "button", role="button", name="Delete"),
    element("gone", "button", role="button", name="Sign", tag="button"),
    element("odd", "button", role="button", name='a"] >> b'),
    element("plain", "button", name="Plain", tag="span"),
    element("open_files", "button", role="button", name_parts=["Open", "files"]),
    replace(element("pin", "button", role="button", name="Pin"), repeated=True),
    element("login", "form", tag="form"),
    element("user", "route", path="/users/:id"),
)


class User:
    """Runs elements by id, and learns of live controls as an agent would."""

    def __init__(self, backend, elements, session):
        self.backend, self.session = backend, session
        self.known = {each.id: each for each in (*controls.BUILTINS, *elements)}

    def run(self, name, **arguments):
        outcome = self.backend.run(self.known[name], arguments, self.session)
        self.known |= {control.id: control for control in outcome.controls}
        return outcome

    def __call__(self, name, **arguments):
        return self.run(name, **arguments).text

    def refused(self, name, **arguments):
        with pytest.raises(ActionError) as raised:
            self.run(name, **arguments)
        assert not raised.value.started
        return str(raised.value)


@contextmanager
def backend_for(url, elements=(), **given_settings):
    need_chromium()
    backend = WebBackend(App("app", "web_react", "", tuple(elements), {"url": url, **given_settings}))
    try:
        yield backend
    finally:
        backend.close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    class Away(Files):
        def parse_request(self):
            Site.outside.append(self.raw_requestline)
            return super().parse_request()

    class Site(Files):
        outside, counted = [], []

        def do_GET(self):
            parts = urlsplit(self.path)
            if parts.path == "/to":
                self.send_response(302)
                self.send_header("Location", parse_qs(parts.query)["url"][0])
                return self.end_headers()
            if parts.path == "/slow":
                time.sleep(0.25)
            if parts.path == "/count":
                self.counted.append(self.path)
            if parts.path.startswith("/users/"):
                self.path = "/router.html"
            return super().do_GET()

    folder = tmp_path_factory.mktemp("site")
    with serve(folder, Away) as Site.away, serve(folder, Site) as Site.url:
        for name, page in PAGES.items():
            (folder / name).write_text("<!doctype html>" + page.replace("{away}", Site.away))
        yield Site


def debugging(port):
    return [f"--remote-debugging-port={port}"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def backend(site, port):
    with backend_for(site.url, ELEMENTS, browser_args=debugging(port)) as backend:
        yield backend


@pytest.fixture
def user(backend, request):
    user = User(backend, ELEMENTS, request.node.name)
    user("_look")
    return user


def test_controls_are_found_by_their_whole_name_and_their_row(user):
    assert user("delete") == '"nothing" -> "one"'
    assert user("delete").startswith("no visible change yet")
    assert [user(name).split(" -> ")[1] for name in ("odd", "plain", "open_files")] == ['"odd"', '"plain"', '"open"']
    assert "not on this screen" in user.refused("gone")
    assert "disabled" in user.refused("locked")
    assert user.known["buy"].repeated
    assert '1 "Tea | Buy", 2 "Teapot | Buy"' in user.refused("buy")
    assert user("buy", row="Tea").endswith('"tea"')
    assert user("buy", row=-1).endswith('"pot"')
    assert "no row" in user.refused("delete", row="Tea leaves")
    assert user("pin", row="Note").endswith('"pinned"')
    assert "not on this screen" in user.refused("pin")
    assert user("ways_out").startswith('screen "/leave.html"')


def test_fields_dialogs_and_late_changes(user):
    assert user("size", option="Large") == '"Size": "Small" -> "Large"'
    assert '"Small", "Large"' in user.refused("size", option="Huge")
    assert "Ripe" in user("fruit", option="Pear")
    assert user("gift", checked=True) == '"Gift": checked'
    assert user("gift", checked=True) == "already checked"
    assert user("ask") == 'accepted alert "Hi\\nthere"; accepted confirm "Sure?"; "nothing" -> "true"'
    assert user("fetch") == '"true" -> "fetched"'
    assert user("later") == '"fetched" -> "timed"'
    assert "did not show" in user.refused("_wait", text="never", seconds=0.1)
    assert "no key" in user.refused("_key", key="ctrl+Nothing")
    with pytest.raises(ActionError, match='refused it: "Password'):
        user("login")
    outcomes = [user.run("password", text="hunter22"), user.run("show"), user.run("login"), user.run("_look")]
    assert [outcome.secret for outcome in outcomes] == [True, False, False, False]
    assert outcomes[2].text == '"timed" -> "in as ***"'
    assert "hunter22" not in repr(outcomes)


def test_no_request_leaves_the_app(user, site):
    assert "no earlier screen" in user.refused("_back")
    user("_open", route="/leave.html")
    user.known["link"] = element("link", "link", role="link", name="Link")
    assert "blocked" in user.refused("link")
    for way in ("redirect", "script", "popup", "popup_redirect", "post"):
        assert user(way) == f'blocked "{site.away}", outside the app'
    assert user("blank") == 'blocked "about:blank", outside the app'
    relative = site.away.removeprefix("http:")
    for route in (site.away, relative, relative.replace("/", "\\"), "file:///no/such/file", " JavaScript:void 0"):
        assert "blocked" in user.refused("_open", route=route)
    assert user.run("window").screen == "/users/1"
    assert user.run("_back").screen == "/leave.html"
    with pytest.raises(ActionError, match="redirects to"):
        user("_open", route=f"/to?url={site.away}")
    assert site.outside == []


def test_a_history_router_keeps_its_state(user):
    assert user.run("user", id=1).screen == "/users/1"
    user("keep")
    outcome = user.run("user", id="a/b c")
    assert outcome.data == {"screen": "/users/a%2Fb%20c", "text": "/users/a/b c\nKept"}
    assert user.run("_back").screen == "/users/1"


def test_discovery_follows_only_harmless_links(backend, site):
    found = {each.id: each for each in backend.discover()}
    assert found["keep"].screens == ("/users/:id",)
    assert {each.label for each in found.values() if each.kind == "route"} == {"/", "/leave.html"}
    assert not found.keys() & {each.id for each in ELEMENTS}
    assert site.counted == site.outside == []


def test_sessions_are_apart_and_told_when_their_page_is_closed(site):
    with backend_for(site.url, ELEMENTS, max_pages=2) as backend, ThreadPoolExecutor() as threads:
        first, second, third = (User(backend, ELEMENTS, name) for name in "123")
        texts = list(threads.map(lambda user: user("delete"), [first, first, second]))
        assert sorted(text.partition(" yet")[0] for text in texts) == [
            '"nothing" -> "one"',
            '"nothing" -> "one"',
            "no visible change",
        ]
        second("_look")
        third("_look")
        assert "longest idle" in first.refused("delete")
        assert first("delete") == '"nothing" -> "one"'


def running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 10
    while any(map(runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(runs, processes))


def test_a_killed_browser_is_reported_and_replaced(site):
    earlier = set(psutil.Process().children())
    with backend_for(site.url, ELEMENTS, origins=[site.away]) as backend, ThreadPoolExecutor() as threads:
        user = User(backend, ELEMENTS, "")
        user("_look")
        [driver] = set(psutil.Process().children()) - earlier
        action = threads.submit(user, "spin")
        while not (site.counted or action.done()):
            time.sleep(0.02)
        subprocess.run(["kill", "-9", *(str(each.pid) for each in driver.children(recursive=True))])
        with pytest.raises(ActionError, match="browser crashed") as raised:
            action.result()
        assert raised.value.started
        assert user("delete") == '"nothing" -> "one"'
        assert user.run("_open", route=site.away).screen == site.away
        started = [
            each for child in set(psutil.Process().children()) - earlier for each in (child, *child.children(True))
        ]
    assert len(site.counted) == 1
    assert running([driver, *started]) == []
    site.counted.clear()
    site.outside.clear()


def test_apps_share_a_browser_and_keep_their_own_origins_and_storage(site, tmp_path):
    (tmp_path / "index.html").write_text(
        f"<p id=p></p><button onclick=\"location = '{site.url}'\">Leave</button>"
        "<script>p.append('visits: ', localStorage.n = +(localStorage.n ?? 0) + 1)</script>"
    )
    earlier = set(psutil.Process().children())
    with serve(tmp_path) as url, backend_for(url) as strict:
        with backend_for(url, origins=[site.url]) as loose:
            kept, free = User(strict, (), ""), User(loose, (), "")
            assert "visits: 1" in kept("_look") and "visits: 1" in free("_look")
            [driver] = set(psutil.Process().children()) - earlier
            assert "blocked" in kept("leave")
            assert "Home" in free("leave")
        assert "blocked" in kept("leave")
    assert running([driver]) == []


def test_no_process_outlives_ours_when_it_is_killed(site):
    need_chromium()
    code = f"""if True:
        import sys
        from langchain_uimcp.automation.apps import controls, model, web_react
        backend = web_react.connect(model.App("app", "web_react", "", (), {{"url": {site.url!r}}}))
        assert "playwright" not in sys.modules
        print(backend.run(controls.BUILTINS[0], {{}}, "").screen, flush=True)
        sys.stdin.read()"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
    ) as ours:
        assert ours.stdout.readline().strip() == b"/"
        children = psutil.Process(ours.pid).children(recursive=True)
        ours.kill()
    assert children
    assert running(children) == []


@pytest.mark.parametrize(
    ("given_settings", "message"),
    [
        ({}, "--set url="),
        ({"url": "localhost:3000"}, "http://"),
        ({"url": "http://localhost", "timeout": 0}, "above 0"),
        ({"url": "http://localhost", "browser": os.devnull}, "no program"),
        ({"url": "http://localhost", "storage_state": str(FIXTURES / "none.json")}, "none.json"),
        ({"address": "http://localhost"}, "no setting"),
    ],
)
def test_bad_settings(given_settings, message):
    with pytest.raises(ConfigError, match=message):
        WebBackend(App("app", "web_react", "", (), given_settings)).run(controls.BUILTINS[0], {}, "")


def scanned(name):
    return web_react.scan(real_app(f"web/{name}"), name).elements


def test_redux_counter():
    elements = scanned("redux")
    with serve(real_app("web/redux") / "dist") as url, backend_for(url, elements) as backend:
        user = User(backend, elements, "")
        assert user("set_increment_amount", text="5") == '"Set increment amount": "2" -> "5"'
        assert user("add_amount") == '"0" -> "5"'
        outcome = user.run("increment_value")
        assert (outcome.text, outcome.controls, outcome.shown) == ('"5" -> "6"', (), ())


def test_admin_is_run_by_its_live_controls():
    with serve(real_app("web/admin") / "dist") as url, backend_for(url) as backend:
        stored = [json.loads(json.dumps(asdict(each))) for each in User(backend, (), "").run("_look").controls]
        user = User(backend, [Element(**{**each, "params": ()}) for each in stored], "")
        assert '"10" -> "5"' in user("rows_per_page", option="5")
        opened = user.run("row", row="Post number 3")
        assert opened.screen == "/posts/3"
        assert {"title", "save"} <= set(opened.shown)
        assert "disabled" in user.refused("save")
        user("title", text="Changed")
        assert "3 | Changed" in user("save")
        user("_key", key="Escape")  # ends the time in which the write can be undone
        user("_wait", text="Element updated", gone=True)
        user("refresh")
        assert '"Title"="Changed"' in user("_open", route="/posts/3")


@contextmanager
def person(backend, port, route):
    """Gives a page to put real input into, the steps that it makes, and the event for its closing."""
    steps = []
    User(backend, (), "person")("_open", route=route)

    def note(step):
        steps.append((step.element, step.arguments, step.secret))

    with backend.watch("person", note) as closed, sync_playwright() as driver:
        browser = driver.chromium.connect_over_cdp(f"http://127.0.0.1:{port}")
        [page] = [page for context in browser.contexts for page in context.pages if page.url.endswith(route)]
        yield page, steps, closed


def test_a_recording_of_todomvc_replays():
    elements = scanned("todomvc")
    port = free_port()
    with serve(real_app("web/todomvc")) as url, backend_for(url, elements, browser_args=debugging(port)) as backend:
        with person(backend, port, "#/") as (page, steps, closed):
            page.click("#new-todo")
            for title in ("milk", "eggs", "jam"):
                page.keyboard.type(f"{title}\n")
            page.click("li:has-text('eggs') .toggle")
            page.dblclick("label:text('milk')")
            page.keyboard.type("shake\n")
            page.hover("li:has-text('jam')")
            page.click("li:has-text('jam') .destroy")
            page.goto(f"{url}#/active")
            page.go_back()
            page.evaluate("""() => {
                const field = document.querySelector("#new-todo");
                for (const type of ["pointerdown", "pointerup"]) field.dispatchEvent(new PointerEvent(type));
                field.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
                document.querySelector(".toggle").click();
                document.querySelector(".toggle").click();
                field.focus();
                document.execCommand("insertText", false, "forged");
                document.execCommand("undo");
            }""")
            page.keyboard.press("Escape")
            page.keyboard.type("tea")
            page.close()
            assert closed.wait(10)
        assert [(each.verb, arguments) for each, arguments, _ in steps] == [
            *(("fill", {"text": title, "enter": True}) for title in ("milk", "eggs", "jam")),
            ("click", {"row": "eggs", "checked": True}),
            ("click", {"row": "milk"}),
            ("fill", {"row": "milk", "text": "milkshake", "enter": True}),
            ("click", {"row": "jam"}),
            ("nav", {"route": "#/active"}),
            ("nav", {}),
            ("key", {"key": "Escape"}),
            ("fill", {"text": "tea"}),
        ]
        assert all(each in (*elements, *controls.BUILTINS) for each, _, _ in steps)
        shown = [backend.run(each, arguments, "replay") for each, arguments, _ in steps][-1].data["text"]
        assert "done?: tea\n" in shown
        assert "milkshake: unchecked\nmilkshake\neggs: checked\neggs\n1 item left" in shown


def test_a_recording_holds_no_password_and_only_typed_navigation(site, backend, port):
    with person(backend, port, "#person") as (page, steps, closed):
        page.focus("select")
        page.keyboard.press("ArrowDown")
        page.click("text=Gift")
        page.click("[name=pass]")
        page.keyboard.type("hunter22")
        page.click("text=Seven")
        page.wait_for_selector("text=Keep")
        page.goto(f"{site.url}leave.html?x=1")
        page.go_back()
        page.mouse.click(600, 500)
        assert not closed.is_set()
    assert [(each.id, arguments, secret) for each, arguments, secret in steps] == [
        ("size", {"option": "Large"}, False),
        ("gift", {"checked": True}, False),
        ("password", {"text": ""}, True),
        ("seven", {}, False),
        ("_open", {"route": "/leave.html?x=1"}, False),
        ("_back", {}, False),
        ("_mouse", {"action": "click", "x": 600, "y": 500}, False),
    ]


@given(st.text(min_size=1).filter(lambda text: text not in (".", "..")))
def test_a_route_argument_stays_one_segment(value):
    _, first, middle, last = fill_path("/users/:id/edit", {"id": value}).split("/")
    assert (first, unquote(middle), last) == ("users", value, "edit")


def test_routes_under_a_base_and_in_the_hash():
    app = App("app", "web_react", "", ())
    mounted, hashed = Router(app, "http://localhost/shop/"), Router(app, "http://localhost/shop/#/start")
    assert mounted.url_of("/cart", "http://localhost/shop/") == "http://localhost/shop/cart"
    assert hashed.url_of("/cart", "http://localhost/shop/#/") == "http://localhost/shop/#/cart"
    assert mounted.screen("http://localhost/shop/cart?a") == hashed.screen("http://localhost/shop/#/cart?a") == "/cart"
    assert fill_path("/:lang?/files/*path", {"path": "a b/c"}) == "/files/a%20b/c"
    with pytest.raises(ActionError, match="cannot be a part"):
        fill_path("/files/*path", {"path": "../admin"})


TEXTS = st.text() | st.text('"\\\n\x1b a', min_size=90, max_size=400)
LINES = st.lists(st.builds(account.Line, TEXTS, st.none() | TEXTS), max_size=12)


@settings(max_examples=40)
@given(LINES, LINES, TEXTS)
def test_an_account_is_one_short_line_with_the_page_in_quotes(before, after, screen):
    text = account.changes(before, after, screen, [])
    assert len(text) <= account.CHANGE_CHARS
    assert len(text.splitlines()) == 1
    assert "\x1b" not in text
    assert text.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 0
