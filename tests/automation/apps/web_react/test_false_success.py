"""A step acts on what the live page shows under the name asked for, and fails if the app did not do it."""

import pytest

from examples.fake_adb import FakeAdb, View
from langchain_uimcp import ActionError, Catalog, Macros, Registry
from tests.support import need_modules
from tests.support.android import write_one_button_app
from tests.support.web import Files, need_chromium, serve

SOURCE = """export const App = ({ no, yes, on, word }) => <div>
  <button onClick={close}>{no ?? "Cancel"}</button><button onClick={close}>{yes ?? "Ok"}</button>
  <button onClick={flip}>{on ? "Unfollow" : "Follow"}</button><button id="run">Start</button>
  <button onClick={wipe}>{word}</button><DatePicker label="Due" />
  <select aria-label="Action"><option>Archive users</option></select></div>"""
DID = "<script>const did = (what) => fetch(`/did/${what}`)</script>"
CLOCK = "<p id=c></p><script>setInterval(() => c.textContent = Date.now(), 200)</script>"
FORM = "<form method=post action={}><label>Email <input type=email name=e {}></label><button>Save</button></form>"
SECTION = "<span role=spinbutton contenteditable aria-label={} onclick='this.textContent = ``'>0</span>"
PAGES = {
    "/": f"""{DID}<button onclick="did('cancel')">Cancel</button><button onclick="did('unfollow')">Unfollow</button>
        <button id=run onclick="did('stop')">Stop</button><button onclick="did('help')">Help</button>
        <a href=/did/leeson>Ann Leeson</a> <a href=/did/smith>Bo Ek Smith</a> <a href=/did/cpp>C++</a>
        <table><tr><td>Cy<td>Orr<td><button onclick="did('orr')">Drop</button>
        <tr><td>Di<td>Fox Hall<td><button onclick="did('hall')">Drop</button></table>
        <select aria-label=Action onchange="did('books')"><option>--<option>Archive books</select>
        <div role=group aria-label=Due>{SECTION.format("Month")}/{SECTION.format("Year")}</div>""",
    "/ann": """<h1>Ann</h1><button onclick="history.pushState(0, '', '/bob'); h.textContent = 'Bob'">Swap</button>
        <h2 id=h>Ann's own</h2>""",
    "/clock": f"<h1>Clock</h1><script>addEventListener('popstate', () => {{}})</script>{CLOCK}",
    "/bob": "<h1>Bob</h1><p>Nickname <input name=v></p><a href=/bob>Add user</a>",
    "/pay": "<a href=/ann>Add book</a><p>Amount <input name=v></p>",
    "/numbered": f"""{DID}<ul><li><span>1. Lamp shade</span><button onclick="did('shade')">Drop</button>
        <li><span>2. Desk lamp</span><button onclick="did('desk')">Drop</button>
        <li><span>13. Lamp</span><button onclick="did('lamp')">Drop</button></ul>""",
    "/plain": FORM.format("/saved", ""),
    "/saved": "<p class=errors-today>3 errors today</p>",
    "/marked": FORM.format("/marked/", ""),
    "/marked/": FORM.format("/marked/", "aria-invalid=true"),
    "/listed": FORM.format("/listed/", ""),
    "/listed/": "<ul class=errorlist><li>Taken</ul>" + FORM.format("/listed/", ""),
    "/again": "<p class=error>The backup is late</p>" + FORM.format("/again", ""),
    "/status": FORM.format("/422", ""),
    "/script": FORM.format("/", "") + "<script>onsubmit = () => (fetch('/422', {method: 'POST'}), false)</script>",
    "/checks": """<input required aria-label=Tag id=t><button onclick="this.append(t.checkValidity())">Test</button>""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need_chromium()
    did = []

    class Site(Files):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            if self.path.startswith("/did/"):
                did.append(self.path.removeprefix("/did/"))
            is_found = self.path in PAGES or self.path.startswith("/did/")
            self.send_response({"/422": 422, "/private": 302}.get(self.path, 200 if is_found else 404))
            self.send_header("location", "/ann")
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f"<!doctype html>{PAGES.get(self.path, 'Other')}".encode())

        do_POST = do_GET

    folder = tmp_path_factory.mktemp("app")
    (folder / "App.jsx").write_text('import { DatePicker } from "@mui/x-date-pickers";\n' + SOURCE)
    with serve(folder, Site) as url, Registry(Catalog(embeddings=None), grants="a") as registry:
        registry.register_app(folder, "a", framework="web_react", url=url)
        yield registry, did


def test_a_scanned_control_is_pressed_only_under_its_live_name(site):
    registry, did = site
    registry.run('a#_open("/")')
    for name in ('"Ok"', '"Follow"', '"Start"', "follow", "start", "wipe"):
        with pytest.raises(ActionError, match="not on this screen"):
            registry.run(f"a#{name}")
    assert did == []
    registry.run('a#"Unfollow"; a#"Stop"; a#action("Archive books")')
    assert did == ["unfollow", "stop", "books"]
    did.clear()
    assert '"12' in registry.run('a#due("12/2031")')
    with pytest.raises(ActionError, match="Month, Year"):
        registry.run('a#due("2031-12-01")')


def test_an_earlier_screen_does_not_overrule_this_one(site):
    registry, _ = site
    assert "a#nickname" in registry.run('a#_open("/bob"); a#_look')
    registry.run('a#_open("/pay")')
    with pytest.raises(ActionError, match="Amount"):
        registry.run('a#"Nickname"("5")')
    assert 'screen "/ann"' in registry.run('a#"Add"')


def test_values_and_rows_match_whole(site):
    registry, did = site
    registry.run('a#_open("/")')
    click = "param name: string\napp a live=true\nclick $name"
    for name in ("Ann Lee", "Bo Ek", "c"):
        with pytest.raises(ActionError, match="nothing to click named"):
            Macros(registry).run_macro(click, {"name": name})
    for step in ('a#"Ann Lee"', 'a#drop(row="Di Fox")', 'a#_wait("Ann Lee", seconds=0)'):
        with pytest.raises(ActionError, match=r"nothing named|in no row|did not show"):
            registry.run(step)
    registry.run('a#drop(row="Cy Orr"); a#drop(row="Di | Fox Hall")')
    Macros(registry).run_macro(click, {"name": "bo ek smith"})
    assert did == ["orr", "hall", "smith"]
    did.clear()


def test_a_lists_number_is_no_part_of_a_rows_name(site):
    registry, did = site
    registry.run('a#_open("/numbered"); a#drop(row="Lamp")')
    assert did == ["lamp"]
    did.clear()


def test_open_and_back_load_the_page_that_they_report(site):
    registry, _ = site
    assert "Bob" in registry.run('a#_open("/clock"); a#_open("/bob")')
    with pytest.raises(ActionError, match="HTTP 404"):
        registry.run('a#_open("/clock"); a#_open("/nobody")')
    with pytest.raises(ActionError, match='went to "/ann" instead'):
        registry.run('a#_open("/private")')
    registry.run("a#swap")
    assert "Ann's own" in registry.run("a#_back")


@pytest.mark.parametrize(
    ("route", "email", "reason"),
    [
        ("/plain", "nope", '"Email: '),
        ("/marked", "a@b.test", '"Email: not valid'),
        ("/listed", "a@b.test", '"Taken"'),
        ("/status", "a@b.test", "HTTP 422"),
        ("/script", "a@b.test", "HTTP 422"),
    ],
)
def test_a_refused_form_is_a_failed_step(site, route, email, reason):
    registry, _ = site
    registry.run(f'a#_open("{route}")')
    for way in (f'a#email("{email}"); a#save', f'a#email("{email}", enter=true)')[: 1 if route == "/status" else 2]:
        with pytest.raises(ActionError, match=f"refused it: {reason}"):
            registry.run(way)


def test_a_form_that_was_taken_or_only_checked_is_no_failure(site):
    registry, _ = site
    assert "3 errors today" in registry.run('a#_open("/plain"); a#email("a@b.test"); a#save')
    assert "backup is late" in registry.run('a#_open("/again"); a#email("a@b.test"); a#save')
    assert "false" in registry.run('a#_open("/checks"); a#test')


def test_an_android_button_is_tapped_only_under_its_live_text(tmp_path):
    need_modules("adbutils")
    write_one_button_app(tmp_path, "run", "Start")
    did = []
    with (
        FakeAdb("org.x", {"org.x.Main": [View("Button", "run", "Stop", on_tap=lambda: did.append(1))]}) as device,
        Registry(Catalog(embeddings=None), grants="a") as registry,
    ):
        registry.register_app(tmp_path, "a", **device.settings)
        with pytest.raises(ActionError, match='in its place is "Stop"'):
            registry.run('a#"Start"')
    assert did == []
