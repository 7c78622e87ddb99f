"""The ids that the React scanner gives, and those that stored apps already have."""

from dataclasses import replace

import pytest

from langchain_uimcp import Catalog, Registry, scan_app
from tests.support import need_modules


def app_in(folder, jsx):
    need_modules("tree_sitter", "tree_sitter_typescript")
    (folder / "App.jsx").write_text(
        f"""const Wheel = () => <><svg className="spin" /><span className="sr-only">Loading</span></>;
        export default function App({{ busy, onShare, onPrint }}) {{ return <>{jsx}</>; }}""",
        "utf-8",
    )
    return folder


@pytest.mark.parametrize(
    ("jsx", "ids"),
    [
        ('<button className="rounded" onClick={onShare} />', ["share"]),
        ('<button className="flex h-8" />', ["button"]),
        ('<form className="grid">{busy}</form>', ["app_form"]),
        ("<button>{busy && <Wheel />} Send</button>", ["send"]),
        ("<button>{!busy ? null : <Wheel />} Send</button>", ["send"]),
        ('<button>{!busy ? "Send" : "Sending..."}</button>', ["send"]),
        ('<button>{busy ? "Sending" : "Send"}</button>', ["send"]),
        ('<button>{!busy ? "Send" : <i role="status">Wait</i>}</button>', ["send"]),
        ('<button><i role="status">Wait</i> Send</button>', ["send"]),
        (
            '<b className="red" onClick={onShare}>Go</b><b className="blue" onClick={onPrint}>Go</b>',
            ["go.share", "go.print"],
        ),
    ],
)
def test_an_id_has_no_class_and_no_spinner_text(tmp_path, jsx, ids):
    assert [element.id for element in scan_app(app_in(tmp_path, jsx), "a", "web_react").elements] == ids


def test_a_stored_id_and_its_grant_outlast_a_new_scan(tmp_path):
    root = app_in(tmp_path, '<button className="share" onClick={onPrint} /><button>Save</button>')
    store = tmp_path / "apps.sqlite"
    with Registry(Catalog(embeddings=None), store=store) as registry:
        app = scan_app(root, "a", "web_react")
        registry.internal.add(replace(app, elements=(replace(app.elements[0], id="share", label="share"),)))
        registry.grant("a#share")
    app_in(tmp_path, '<button className="share" onClick={onPrint} /><button>Share</button>')
    with Registry(Catalog(embeddings=None), store=store) as registry:
        for _ in range(2):
            kept, new = registry.register_app(root, "a", framework="web_react").elements
            assert (kept.id, kept.label, kept.locator["classes"]) == ("share", "share", ["share"])
            assert (new.id, new.label) == ("share_2", "Share")
        assert registry.grants == ["a#share"]
