"""Each mouse action, a select that searches for its options, and a frame inside a dialog."""

import pytest

from langchain_uimcp import ActionError, Catalog, Registry
from tests.support.web import need_chromium, serve

SAY = "<p id=said>idle</p><script>const say = (text) => { said.textContent = text }</script>"
PAGES = {
    "pad": """<div id=pad style="position: fixed; inset: 100px 0 0; user-select: none"></div>
        <script>const events = [];
        for (const type of ["mousedown", "mouseup", "dblclick", "contextmenu"]) pad.addEventListener(type, (event) => {
          event.preventDefault(); events.push(`${type} ${event.button} at ${event.x}`); say(events.join(", ")) })
        </script>""",
    "search": """<label for=city>City</label><select id=city hidden tabindex=-1><option>Bern</select>
        <div role=combobox aria-controls=list onclick="show()">Choose
        <input id=query hidden oninput="show()" onkeydown="if (event.key === 'Escape') shut()"></div>
        <ul id=list role=listbox hidden onclick="city.options[0].text = event.target.textContent; shut()"></ul>
        <script>const shut = () => { list.hidden = query.hidden = true; query.value = "" };
        const show = () => {
          const found = ["Bern", "Lima", "Oslo"].filter((name) => name.startsWith(query.value)).slice(0, 2);
          list.innerHTML = found.map((name) => `<li role=option>${name}`).join("");
          list.hidden = query.hidden = false; query.focus() }</script>""",
    "checkout": """<button onclick="box.showModal()">Checkout</button><button onclick="say('page paid')">Pay</button>
        <dialog id=box aria-label=Payment><iframe title=Billing src=card.html></iframe></dialog>""",
    "card": """<input id=card aria-label=Card>
        <button onclick="parent.box.close(); parent.said.textContent = `paid by ${card.value}`">Pay</button>""",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need_chromium()
    folder = tmp_path_factory.mktemp("site")
    for name, page in PAGES.items():
        (folder / f"{name}.html").write_text(f"<!doctype html>{SAY}{page}")
    with serve(folder) as url, Registry(Catalog(embeddings=None), grants="a") as registry:
        registry.register_app(f"{url}pad.html", "a")
        yield registry.run


@pytest.mark.parametrize(
    ("action", "events"),
    [
        ("click", "mousedown 0 at 200, mouseup 0 at 200"),
        ("double", "mousedown 0 at 200, mouseup 0 at 200, mousedown 0 at 200, mouseup 0 at 200, dblclick 0 at 200"),
        ("right", "mousedown 2 at 200, contextmenu 2 at 200, mouseup 2 at 200"),
    ],
)
def test_each_kind_of_click_sends_its_own_events(run, action, events):
    run('a#_open("/pad.html")')
    assert run(f'a#_mouse("{action}", 200, 300)') == f'"idle" -> "{events}"'


def test_the_button_is_held_from_down_to_up(run):
    run('a#_open("/pad.html")')
    assert run('a#_mouse("down", 200, 300)') == '"idle" -> "mousedown 0 at 200"'
    run('a#_mouse("move", 300, 300)')
    assert run('a#_mouse("up", 400, 300)') == '"mousedown 0 at 200" -> "mousedown 0 at 200, mouseup 0 at 400"'


def test_a_select_is_searched_for_an_option_that_it_does_not_list(run):
    run('a#_open("/search.html")')
    assert run('a#city("Oslo")') == '"City": "Bern" -> "Oslo"'


def test_a_search_that_finds_nothing_names_the_listed_options_and_closes_the_list(run):
    run('a#_open("/search.html")')
    before = run("a#_look")
    with pytest.raises(ActionError, match=r'has no option "Rome"\. It has: "Bern", "Lima"$'):
        run('a#city("Rome")')
    assert run("a#_look") == before


def test_a_frame_in_a_dialog_is_part_of_the_dialog(run):
    run('a#_open("/checkout.html")')
    assert run("a#checkout") == 'dialog "Payment": "idle" "Card"=""\nIn view: a#card(text), a#pay.billing'
    assert '"Card"=""' in run('a#_look(region="dialog")')
    run('a#card("4242")')
    assert run("a#pay") == 'closed dialog "Payment"; "idle" -> "paid by 4242"'
