"""Pages are read as a person sees them, and "In view" lists what is there."""

import pytest
from langchain.agents import create_agent

from langchain_uimcp import ActionError, Catalog, Registry, UIMCPMiddleware
from tests.support.model import Scripted
from tests.support.web import need_chromium, serve, write_pages

IMG = """<img width=12 height=12 alt={} src="data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>">"""
SVG = "<svg width=12 height=12 {}>{}<circle r=5 /></svg>"
ROW = """<tr><td><input type=checkbox aria-label="Select record - {0}"><th><a href="#{0}">{0}</a>"""
HEAD = "<table><thead><tr><th><input type=checkbox aria-label='Select all'><th>Title</thead>"
OPTIONS = "<option>Ann Lee<option>Ann Leeson"
UNSEEN = 'tabindex=-1 style="position: absolute; width: 1px; height: 1px"'
POPUP = """<div role=listbox id=list hidden
    onclick="author.value = event.target.innerText; this.hidden = true; event.stopPropagation()">
    <div role=option>Ann Lee</div><div role=option>Ann Leeson</div></div>"""
FORM = (
    "<div aria-hidden=true><label>Name <input></label><button onclick=\"this.after('Created')\">Create</button></div>"
)
PAGES = {
    "icons": f"""<table><tr><th>Title<th>Sold<th>Signed<th>Kind
        <tr><td>{IMG.format("Apple")} Apple<td>{IMG.format("True")}<td>{SVG.format("", "<title>yes</title>")}
        <td>{SVG.format("data-testid=StarIcon", "")}</table>""",
    "lists": """<label>Tags <select multiple><option selected>poetry<option>crime</select></label>
        <ul role=listbox aria-label=Size><li role=option>Small<li role=option aria-selected=true>Large</ul>""",
    "beside": f"""<label for=author>Author</label><select id=author {UNSEEN}>{OPTIONS}</select>
        <span><span role=combobox aria-owns=list aria-labelledby=v onclick="list.hidden = false">
        <span id=v role=textbox>Ann Lee</span></span></span>{POPUP}""",
    "around": f"""<label for=author>Author</label><div role=combobox onclick="list.hidden = false">
        <div><select id=author hidden tabindex=-1>{OPTIONS}</select>
        <div role=listbox><div role=option>Ann Lee</div></div></div>{POPUP}</div>""",
    "relabelled": f"""<label for=search>Author</label><select id=author {UNSEEN}>{OPTIONS}</select>
        <div onclick="list.hidden = false">Ann Lee
        <input id=search role=combobox style="position: absolute; left: -9999px">{POPUP}</div>""",
    "stale": FORM,
    "covered": f"{FORM}<div style='position: fixed; inset: 0'><button>Close</button></div>",
    "under_dialog": f"{FORM}<div role=dialog><button>Close</button></div>",
    "one": HEAD + ROW.format("Plum"),
    "three": HEAD + "".join(map(ROW.format, ("Apple", "Pear", "Plum"))),
    "settings": "".join(f"<li><label><input type=checkbox>Mail {what}</label>" for what in ("likes", "news")),
    "paged": """<p id=p><a href=#a>Apple</a></p><button onclick="p.innerHTML = '<a href=#z>Zebra</a>'">Next</button>
        <button onclick="d.showModal()">Delete</button>
        <dialog id=d>Sure? <button onclick="d.close()">Cancel</button><button>Delete</button></dialog>""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need_chromium()
    folder = tmp_path_factory.mktemp("pages")
    write_pages(folder, PAGES)
    with serve(folder) as url:
        yield url


@pytest.fixture(scope="module")
def run(site):
    with Registry(Catalog(embeddings=None), grants="a") as registry:
        registry.register_app(site, "a")
        yield registry.run


def look(run, page):
    run(f'a#_open("/{page}.html")')
    return run("a#_look")


def in_view(reply):
    return reply.partition("In view: ")[2]


def test_icons_in_cells_read_as_their_labels(run):
    assert '"Apple | True | yes | Star"' in look(run, "icons")


def test_a_list_box_shows_its_options_and_which_are_chosen(run):
    assert '"Tags"="poetry" "Tags options"="poetry, crime" "Size"="Large"' in look(run, "lists")


@pytest.mark.parametrize("page", ["beside", "around", "relabelled"])
def test_a_drawn_select_is_one_control_with_its_label(run, page):
    assert look(run, page) == f'screen "/{page}.html": "Author"="Ann Lee"\nIn view: a#author(option)'
    assert run('a#author("Ann Lee")') == "already chosen"
    assert run('a#author("Ann Leeson")') == '"Author": "Ann Lee" -> "Ann Leeson"'


def test_a_page_that_a_person_can_use_is_not_hidden_by_a_stale_attribute(run):
    look(run, "stale")
    assert "Created" in run('a#name("Zoe"); a#create')


@pytest.mark.parametrize("page", ["covered", "under_dialog"])
def test_a_page_that_is_hidden_for_a_reason_stays_so(run, page):
    assert in_view(look(run, page)) == "a#close"


def test_controls_named_after_their_rows_are_one_control(run):
    listed = "a#select_all, a#select_record(row), a#title_link(row)"
    assert in_view(look(run, "one")) == in_view(look(run, "three")) == listed
    assert run("a#select_record(true, row=1)") == '"Apple": checked'
    assert run('a#select_record(true, row="Plum")') == '"Plum": checked'
    assert run('a#"Select record - Pear"(true)') == '"Pear": checked'
    assert in_view(look(run, "settings")) == "a#mail_likes, a#mail_news"


def test_a_rule_for_one_row_holds_for_its_column(site):
    with Registry(Catalog(embeddings=None), grants="a", archived="a#select_record_pear") as registry:
        registry.register_app(site, "a")
        look(registry.run, "three")
        with pytest.raises(ActionError, match="select_record_pear"):
            registry.run("a#select_record(true, row=2)")


def test_in_view_has_what_is_still_there_and_all_of_a_dialog(run):
    look(run, "one")
    assert in_view(run('a#_open("/paged.html"); a#next')) == "a#next, a#delete, a#zebra"
    assert in_view(run("a#delete")) == "a#cancel, a#delete"
    assert in_view(run("a#cancel")) == ""


@pytest.mark.parametrize("preset", ["auto", "directory"])
def test_the_built_in_opcodes_are_said_once(preset):
    model = Scripted(script=["Hello."])
    with Registry(Catalog(embeddings=None)) as registry:
        for name in ("shop", "blog", "wiki"):
            registry.register_app("http://127.0.0.1:9/", name)
        create_agent(model, middleware=[UIMCPMiddleware(registry.catalog, policy=preset)]).invoke({"messages": "Hi"})
    sent = "\n".join(message.text for message in model.seen[0].messages)
    assert sent.count("#_drag(") == 1
    assert "blog# also has each shop#_ opcode above" in sent and "wiki# also has each shop#_ opcode above" in sent
