"""Files, gestures, frames, tabs, screenshots and console errors, in an app that is registered by its URL alone."""

import base64
import json
import re
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent

from langchain_uimcp import ActionError, Catalog, ConfigError, Macros, Registry, UIMCPMiddleware, plan, scan_app
from langchain_uimcp.automation.apps.web_react.browser.file_transfer import Downloads, read_uploads, safe_name
from langchain_uimcp.automation.apps.web_react.browser.settings import Settings
from tests.support.model import Scripted, call
from tests.support.web import need_chromium, serve

SAY = "<p id=said>idle</p><script>const say = (text) => { said.textContent = text }</script>"
PAGES = {
    "index": "<button onclick=\"say('hello')\">Greet</button>",
    "files": """<script>const read = async ({ files }) =>
          say((await Promise.all([...files].map(async (f) => `${f.name} has ${await f.text()}`))).join())</script>
        <label>Photo <input type=file onchange="read(this)"></label>
        <label>Papers <input type=file multiple hidden onchange="read(this)"></label>
        <input id=unseen type=file hidden onchange="read(this)"><button onclick="unseen.click()">Import</button>
        <a href="data:text/csv,TABLE" download="../.rc $(x).csv">Odd</a> <a href=table.bin target=_blank>Export</a>""",
    "board": """<style>div { margin: 30px }</style>
        <div onmouseenter="setTimeout(say, 150, 'Due on Friday')">Deadline</div>
        <div draggable=true ondragstart="event.dataTransfer.setData('text', 'card 1')">Card 1</div>
        <div onpointerdown="window.held = 'card 10'" style="user-select: none">Card 10</div>
        <div style="margin-top: 1500px" ondragover="event.preventDefault()" onpointerup="say(`moved ${held}`)"
          ondrop="say(`dropped ${event.dataTransfer.getData('text')}`)"><h2>Done</h2></div>""",
    "frames": """<button onclick="say('page saved')">Save</button><iframe title=Billing src=inner.html></iframe>
        <iframe hidden srcdoc="<button>Unseen</button>"></iframe><iframe title=Advert src="AWAY/inner.html"></iframe>
        <iframe srcdoc="<button onclick='this.after(`noted`)'>Note</button>"></iframe>
        <button onclick="box.showModal()">Ask</button><dialog id=box>Sure?</dialog>""",
    "inner": """<input aria-label=Card><input aria-label=PIN type=password oninput="say(this.value)">
        <button onclick="setTimeout(say, 200, 'frame saved')">Save</button>""",
    "tabs": """<a href=index.html target=_blank>Preview</a><button onclick="window.open('AWAY')">Partner</button>
        <button onclick="window.open('')">Blank</button>""",
    "broken": """<input aria-label=Password type=password id=word oninput="say(this.value)">
        <button onclick="document.cookie = 'sid=0123456789abcdef'; for (let n = 0; n < 9; n++) console.error(n);
          console.error('a\\n&quot;b&quot; ' + 'long '.repeat(999)); say('logged');
          console.error(word.value, document.cookie, 'api_key=k123', 'Bearer abcdefgh1')">Log</button>
        <button onclick="missing()">Throw</button><button onclick="fetch('/gone?key=k456')">Fetch</button>""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need_chromium()
    folder, granted, saved = (tmp_path_factory.mktemp(name) for name in ("site", "granted", "saved"))
    for path in (folder / "table.csv", folder / "table.bin", granted / "a.txt", granted / "b.txt"):
        path.write_text(path.stem.upper())
    registry = Registry(Catalog(embeddings=None), grants="a")
    with serve(folder) as url, serve(folder) as away, registry:
        for name, page in PAGES.items():
            (folder / f"{name}.html").write_text(f"<!doctype html>{SAY}{page}".replace("AWAY", away[:-1]))
        registry.register_app(url, "a", uploads=granted, downloads=saved)

        def at(page, *opcodes):
            return registry.run(f'a#_open("/{page}.html")') if not opcodes else (at(page), run(*opcodes))[1]

        def run(*opcodes):
            return [registry.run(opcode) for opcode in opcodes][-1]

        yield SimpleNamespace(url=url, folder=folder, granted=granted, saved=saved, registry=registry, at=at, run=run)


def test_files_are_uploaded_to_fields_and_choosers(site):
    assert "a#photo(path)" in site.at("files")
    assert "a.txt has A" in site.run('a#photo("a.txt")')
    assert "a.txt has A,b.txt has B" in site.run(f'a#papers(["a.txt", {json.dumps(str(site.granted / "b.txt"))}])')
    with pytest.raises(ActionError, match="one file at a time"):
        site.run('a#photo(["a.txt", "b.txt"])')
    with pytest.raises(ActionError, match="No file chooser"):
        site.run('a#_upload("b.txt")')
    assert "_upload(path)" in site.run("a#import")
    assert '-> "b.txt has B"' in site.run('a#_upload("b.txt")')


def test_nothing_is_uploaded_from_outside_the_granted_folders(site):
    outside = site.folder / "table.csv"
    (site.granted / "link.txt").symlink_to(outside)
    (site.granted / "linked").symlink_to(site.folder)
    (sibling := Path(f"{site.granted}-more")).mkdir()
    (sibling / "c.txt").touch()
    site.at("files")
    paths = [outside, f"../{site.folder.name}/table.csv", "link.txt", "linked/table.csv", sibling / "c.txt", ".", "no"]
    for path in paths:
        with pytest.raises(ActionError, match="not a file in a folder that is granted"):
            site.registry.invoke("a", "photo", {"path": str(path)})
    assert "TABLE" not in site.run("a#_look")
    with pytest.raises(ActionError, match="No folder is granted"):
        read_uploads([str(outside)], Settings.of(scan_app(site.url)).uploads)


def test_downloads_are_saved_under_safe_names_and_replace_nothing(site):
    (site.saved / "table.bin").write_text("mine")
    reply = site.at("files", "a#export")
    assert f'downloaded "{site.saved / "table-2.bin"}" (5 bytes)' in reply and "no visible change" not in reply
    assert (site.saved / "table.bin").read_text() == "mine"
    [path] = map(Path, site.registry.invoke("a", "odd").data["files"])
    assert path.parent == site.saved and path.read_text() == "TABLE" and re.fullmatch(r"\w[\w .-]+\.csv", path.name)
    assert site.run('a#_open("/table.bin")') == f'downloaded "{site.saved / "table-3.bin"}" (5 bytes)'


def test_a_name_is_made_safe_and_the_default_folder_is_private(tmp_path, monkeypatch):
    names = ["../../x.sh", "..\\.env", "-rf", "..", "NUL.txt", "a\u202eb\n.pdf"]
    assert list(map(safe_name, names)) == ["x.sh", "env", "rf", "download", "_NUL.txt", "a_b_.pdf"]
    assert len(safe_name("é" * 500 + ".pdf").encode()) < 200
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Downloads(None).save("a.txt", b"a")
    [path] = tmp_path.glob("*/a.txt")
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_hover_and_both_kinds_of_drag(site):
    assert "Due on Friday" in site.at("board", 'a#_hover("Deadline")')
    assert "dropped card 1" in site.run('a#_drag("Card 1", "Done")')
    assert "moved card 10" in site.run('a#_drag("Card 10", to="Done")')
    with pytest.raises(ActionError, match='"Card" is not on this screen'):
        site.run('a#_drag("Card", "Done")')


def test_frames_on_the_apps_origins_are_read_and_run(site):
    seen = site.at("frames", "a#_look")
    assert '"Advert" is outside the app' in seen and seen.count("a#card") == 1 and "unseen" not in seen
    in_page, in_frame = re.findall(r"a#save[\w.]*", seen)
    assert in_frame == "a#save.billing"
    assert "frame saved" in site.run(in_frame) and "page saved" in site.run(in_page)
    assert "noted" in site.run("a#note")
    assert "is shown" in site.run('a#_wait("frame saved")')
    assert "4242" in site.run('a#card("4242")', 'a#_look(region="Billing")')
    assert "9731" not in site.run('a#_key("Tab")', 'a#_type("9731")')
    site.run("a#ask")
    with pytest.raises(ActionError, match="not on this screen"):
        site.run(in_frame)


def test_a_new_tab_is_followed_only_on_the_apps_origins(site):
    assert "outside the app" in site.at("tabs", "a#partner")
    assert "closed a new window" in site.run("a#blank")
    assert "new window" in site.run("a#preview") and "hello" in site.run("a#greet")
    assert "/tabs.html" in site.run("a#_back")


def test_console_errors_come_with_a_failure(site):
    assert "console" not in site.at("broken", 'a#password("hunter22")', "a#log")
    with pytest.raises(ActionError) as failure:
        site.run('a#_wait("Welcome", seconds=0)')
    text = str(failure.value)
    assert '"*** sid=*** api_key=*** ***" (+8 earlier)' in text and r'"a \"b\" long' in text and len(text) < 450
    assert 'console errors: "Uncaught ReferenceError: missing is not defined"' in site.run("a#throw")
    reply = site.run("a#fetch")
    assert "404" in reply and '/gone"' in reply and "Uncaught" not in reply


def test_a_screenshot_is_an_image_that_hides_passwords(site):
    def shot(password):
        site.run(f'a#password("{password}")', 'a#_mouse("click", 900, 600)')
        return site.registry.invoke("a", "_screenshot", {"save": True})

    site.at("broken")
    first, second = shot("11112222"), shot("33334444")
    assert first.media == second.media and "1280 by 720" in first.text
    assert Path(first.data["files"][0]).read_bytes() == base64.b64decode(first.media[0]["base64"])


def test_an_agent_gets_the_screenshot_of_a_plan_that_saw_the_page(site):
    config = {"configurable": {"thread_id": "new"}}
    planner, macros = Scripted(script=['click "Greet"\nscreenshot']), Macros(site.registry)
    made = plan(planner, macros, "a", "say hello", config=config)
    assert made.approved and "a#greet" in planner.seen[0].messages[-1].text
    macros.promote(made.macro, "greet")
    model = Scripted(script=[call("run_opcodes", opcodes="a#_screenshot"), call("greet")])
    agent = create_agent(model, middleware=[UIMCPMiddleware(site.registry.catalog, macros=macros)])
    results = [each for each in agent.invoke({"messages": "greet"}, config)["messages"] if each.type == "tool"]
    assert [[block["type"] for block in each.content] for each in results] == [["text", "image"]] * 2
    assert "hello" in results[1].text


def test_macros_have_these_steps(site):
    text = """app a live=true
        nav "/board.html"
        drag "Card 1" "Done"
        expect "dropped"
        hover "Deadline"
        expect "Friday"
        nav "/files.html"
        upload "Photo" "b.txt"
        screenshot
        expect "b.txt has B"
    """
    assert "b.txt has B" in str(Macros(site.registry).run_macro(text))


def test_an_app_is_registered_by_url_and_keeps_its_grants(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Registry(Catalog(embeddings=None)) as registry:
        app = registry.register_app(None, url="http://localhost:3000/shop/?key=1", uploads="out")
        assert (app.name, app.root) == ("localhost_3000", "http://localhost:3000/shop")
        registry.grant(app.name)
        again = registry.register_app("http://localhost:3000/shop/")
        assert again.settings == {"url": "http://localhost:3000/shop/", "uploads": str(tmp_path / "out")}
        assert registry.grants == [app.name]
        assert "uploads" not in registry.register_app("http://localhost:4000/", app.name).settings
        assert registry.grants == []
        for root, settings in [(None, {}), ("http://", {}), ("localhost:3000", {}), (app.root, {"uploads": ""})]:
            with pytest.raises(ConfigError, match=r"http://|folder"):
                registry.register_app(root, **settings)
