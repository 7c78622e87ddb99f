"""What a model is told about a page, through a registry and a real browser."""

import re

import pytest

from langchain_uimcp import ActionError, Catalog, Registry
from tests.support.web import need_chromium, serve, write_pages

ROWS = "".join(
    f"<tr><td><input type=checkbox><td>{n}<td>{'' if n == 2 else 'paid'}<td>Parcel {n} for the northern depot"
    f"<td><button onclick='ask({n})'>Void</button>"
    for n in range(1, 151)
)
ESSAY = " ".join(f"word{n}" for n in range(700))
PAGES = {
    "orders": f"""<main id=page><h1>Orders</h1><button onclick="items.append(items.rows[0])">Rotate</button>
        <table><thead><tr><th><th><button>Number</button><th>State<th><button>Item</button><th></thead>
        <tbody id=items>{ROWS}</table><h2>Notes</h2><p>{ESSAY}<h2>Help</h2><dl><dt>Phone<dd>555</dl></main>
        <div id=cover hidden style="position: fixed; inset: 0; background: #0008">
          <div role=dialog style="margin: 20vh auto; width: 300px; background: white"><h2>Void it?</h2>
          <p id=warning></p><button onclick="items.rows[0].remove(); warning.innerText = 'Voided'">Void</button>
          <button onclick="cover.hidden = true">Close</button></div></div>
        <script>const ask = (n) => {{ warning.innerText = `Parcel ${{n}} is lost for good`; cover.hidden = false }}
        </script>""",
    "slow": """<style>@keyframes turn { to { transform: rotate(1turn) } } @keyframes out { to { opacity: 0 } }
          .turning { display: inline-block; width: 9px; height: 9px; animation: turn 1s infinite }
          .unseen { position: absolute; width: 1px; height: 1px; overflow: hidden }</style>
        <p id=said>idle</p><script>const say = (text) => { said.textContent = text }</script>
        <button onclick="setTimeout(() => setTimeout(say, 600, 'chained'), 600)">Chain</button>
        <button onclick="say('Saving…'); setTimeout(say, 1100, 'saved')">Save</button>
        <button onclick="say('toast'); setTimeout(say, 2900, 'no toast')">Toast</button>
        <button onclick="wheel.className = 'turning'; const id = setInterval(() => {
          wheel.className = ''; say('spun'); clearInterval(id) }, 700)">Spin</button><i id=wheel></i>
        <button onclick="setTimeout(say, 3200, 'at last')">Late</button>
        <div onanimationend="this.remove()">Tip <button onclick="parentNode.style.animation = 'out .5s'">Hide</button>
        </div>""",
    "names": """<style>@keyframes turn { to { transform: rotate(1turn) } }</style>
        <button><svg width=9 height=9 style="animation: turn 1s infinite"></svg>
          <span style="position: absolute; width: 1px; overflow: hidden">Loading</span> Send</button>
        <button><span role=status>Please wait</span> Pay</button>
        <div><p>Rows per page</p><select class="flex wide"><option>10<option>20</select></div>
        <div><p>Currency</p><select class="flex wide"><option>EUR<option>USD</select></div>
        <button class=rounded><svg data-icon=trash width=9 height=9></svg></button><button class="shadow"></button>""",
    "many": "".join(f"<button>Choice {n}</button>" for n in range(90)),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need_chromium()
    folder = tmp_path_factory.mktemp("pages")
    write_pages(folder, PAGES)
    with serve(folder) as url, Registry(Catalog(embeddings=None), grants="a") as registry:
        registry.register_app(folder, "a", framework="web_react", url=url)
        yield registry.run


def all_pages(run, arguments=""):
    pages = [run(f"a#_look({arguments}page=1)")]
    while next_page := re.search(r"cut: .* page=(\d+)", pages[-1]):
        pages.append(run(f"a#_look({arguments}page={next_page[1]})"))
    return pages


def test_all_of_a_long_page_can_be_read(run):
    run('a#_open("/orders.html")')
    pages = all_pages(run)
    whole = " ".join(pages)
    assert re.findall(r"Parcel (\d+) for", whole) == [str(n) for n in range(1, 151)]
    assert re.findall(r"word\d+", whole) == ESSAY.split()
    assert all('"Number | State | Item"' in page for page in pages if "Parcel" in page)
    assert '"2 | | Parcel 2 for the northern depot"' in pages[0]
    with pytest.raises(ActionError, match=f"from 1 to {len(pages)}"):
        run("a#_look(page=0)")


def test_a_look_is_narrowed_by_text_and_by_region(run):
    run('a#_open("/orders.html")')
    found = run('a#_look("PARCEL 149")')
    assert '"Number | State | Item" "149 | paid | Parcel 149' in found and "148" not in found
    assert "a#void(row)" in found and "a#rotate" not in found
    assert '"Phone" "555"' in run('a#_look("phone")')
    assert "word650" in (excerpt := run('a#_look("word650")')) and len(excerpt) < 300
    assert 'no text has "(zebra"' in run('a#_look("(zebra")')
    assert run('a#_look(region="help")').endswith(': "Help" "Phone" "555"')
    assert "word1" not in " ".join(all_pages(run, 'region="table", '))
    with pytest.raises(ActionError, match=r'no region "Prices".*"Notes"'):
        run('a#_look(region="Prices")')


def test_a_dialog_comes_first_and_the_page_behind_it_is_told_when_it_closes(run):
    run('a#_open("/orders.html")')
    assert run("a#void(row=1)").startswith('dialog "Void it?": "Parcel 1 is lost for good"\n')
    assert re.match(r'screen \S+ dialog "Void it\?": "Parcel 1 is lost for good" behind the dialog', run("a#_look"))
    assert run("a#void") == '"Parcel 1 is lost for good" -> "Voided"'
    assert run("a#close").startswith('closed dialog "Void it?"; removed "1 | paid | Parcel 1 for')
    rotated = run("a#rotate")
    assert rotated.startswith('now "Number | State | Item" "3 | paid') and "removed" not in rotated


def test_work_that_an_action_started_is_waited_for(run):
    run('a#_open("/slow.html")')
    assert run("a#chain") == '"idle" -> "chained"'
    assert run("a#save") == '"chained" -> "saved"'
    assert run("a#spin") == '"saved" -> "spun"'
    assert run("a#hide") == 'removed "Tip"'
    assert "_wait" in run("a#late")
    assert run("a#_wait") == '"spun" -> "at last"'
    assert run("a#_wait(seconds=0)") == "nothing changed in 0 s"
    assert run("a#toast") == '"at last" -> "toast"'


def test_live_ids_come_from_what_a_person_sees(run):
    ids = re.findall(r"a#([\w.]+)", run('a#_open("/names.html")'))
    assert ids == ["send", "pay", "rows_per_page", "currency", "trash", "button"]
    assert run('a#currency("USD")') == '"Currency": "EUR" -> "USD"'


def test_every_control_is_listed_on_some_page(run):
    assert "50 more controls" in run('a#_open("/many.html")')
    assert re.findall(r"a#choice_(\d+)", " ".join(all_pages(run))) == [str(n) for n in range(90)]
