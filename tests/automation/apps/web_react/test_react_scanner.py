import json
import subprocess
import sys
import time
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_uimcp.automation.apps import web_react
from tests.support import real_app


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def by_id(root):
    return {element.id: element for element in web_react.scan(root, "app").elements}


def page(jsx, before=""):
    return f"{before}\nexport default function App({{ user, rows, busy }}) {{ return <>{jsx}</>; }}"


@pytest.fixture
def scan(tmp_path):
    def scanned(files):
        result = web_react.scan(write(tmp_path, {"App.tsx": files} if isinstance(files, str) else files), "app")
        assert result.unreadable == {}
        return {element.id: element for element in result.elements}

    return scanned


@pytest.mark.parametrize(
    ("jsx", "wanted_id", "kind", "keys"),
    [
        ("<button>\n  Save\n  draft\n</button>", "save_draft", "button", {"role": "button", "name": "Save draft"}),
        ("<button>Save & close</button>", "save_close", "button", {"name": "Save & close"}),
        ("<button>a && b</button>", "a_b", "button", {"name": "a && b"}),
        ("<button>Q&amp;A&nbsp;now&#33;</button>", "q_a_now", "button", {"name": "Q&A now!"}),
        ('<a href="/x?a=1&copy=2">R&D</a>', "r_d", "link", {"href": "/x?a=1&copy=2", "name": "R&D"}),
        ('<button aria-label="Close">x</button>', "close", "button", {"name": "Close"}),
        ('<h2 id="t">Cart</h2><button aria-labelledby="t" />', "cart", "button", {"name": "Cart"}),
        ('<button title="Print"><svg aria-hidden /></button>', "print", "button", {"name": "Print"}),
        ('<a href="/"><img alt="Home" /></a>', "home", "link", {"name": "Home"}),
        ("<button><span>Buy</span><span>now</span></button>", "buy_now", "button", {"name_parts": ["Buy", "now"]}),
        ('<button>{busy ? "Stop" : "Start"}</button>', "start", "button", {"names": ["Stop", "Start"]}),
        ("<button>Pay {user.due} now</button>", "pay_now", "button", {"name_parts": ["Pay", "now"]}),
        ("<button aria-label={`Drop ${user.name}`} />", "drop", "button", {"name_parts": ["Drop"]}),
        ("<button>{TEXT.go + '!'}</button>", "go", "button", {"name": "Go!"}),
        ('<button>{t("cart.empty")}</button>', "cart_empty", "button", {"name": None}),
        ('<button>{t("k", "Hi {{name}}")}</button>', "hi", "button", {"name_parts": ["Hi"]}),
        ("<button>+</button>", "plus", "button", {"name": "+"}),
        ("<button onClick={() => removeRow(1)} />", "remove_row", "button", {"name": None}),
        ('<button data-testid="undo-it" />', "undo_it", "button", {"test_id": "undo-it"}),
        ('<input type="submit" value="Send" />', "send", "button", {"name": "Send", "input_type": "submit"}),
        ('<label htmlFor="e">Email</label><input id="e" />', "email", "input", {"name": "Email", "dom_id": "e"}),
        ('<label>Age <input type="number" /></label>', "age", "input", {"role": "spinbutton", "name": "Age"}),
        ('<label>City</label><input name="c" />', "city", "input", {"name": None, "field_name": "c"}),
        ('<textarea placeholder="Notes" />', "notes", "input", {"name": "Notes", "placeholder": "Notes"}),
        ('<input {...register("zip")} />', "zip", "input", {"field_name": "zip"}),
        ('<label><input type="checkbox" /> Agree</label>', "agree", "checkbox", {"name": "Agree"}),
        ('<label><input type="radio" /> Red</label>', "red", "radio", {"role": "radio"}),
        ('<li role="menuitem">Cut</li>', "cut", "menu_item", {"role": "menuitem"}),
        ("<div onClick={f}>More</div>", "more", "button", {"role": None, "name": "More", "event": None}),
        ('<i onClick={f} title="Star" />', "star", "button", {"role": None, "name": "Star"}),
        ("<p onDoubleClick={f}>Rename</p>", "rename", "button", {"event": "dblclick"}),
        ('<i onClick={pin} className={`pin ${busy ? "a" : "b"} x-${user}`} />', "pin", "button", {"classes": ["pin"]}),
        ('<form aria-label="Search" />', "search_form", "form", {"role": "form", "name": "Search"}),
        ('{React.createElement("button", null, "Old")}', "old", "button", {"name": "Old"}),
        ('<button>{"a\\nb\\u001b"}</button>', "a_b", "button", {"name": "a b"}),
    ],
)
def test_a_control_and_its_name(scan, jsx, wanted_id, kind, keys):
    (element,) = scan(page(jsx, 'const TEXT = { go: "Go" } as const;')).values()
    assert (element.id, element.kind) == (wanted_id, kind)
    assert {key: element.locator.get(key) for key in keys} == keys


def test_what_is_not_a_control(scan):
    assert scan(page('<a>x</a><input type="hidden" /><div onClick={undefined} />{false && <button>No</button>}')) == {}


def test_choices_and_secrets(scan):
    found = scan(
        page(
            """<select name="size"><option disabled>Pick</option><option value="s">Small</option>
                 {["M", "L"].map((each) => <option>{each}</option>)}</select>
               <select name="owner"><option>Nobody</option>{rows.map((row) => <option>{row.name}</option>)}</select>
               <input name="pin" type={busy ? "text" : "password"} /><input name="nick" />"""
        )
    )
    assert found["size"].params[0].choices == ("Small", "M", "L")
    assert found["owner"].params[0].choices == ()
    assert (found["pin"].params[0].secret, found["nick"].params[0].secret) == (True, False)


def test_rows_are_repeated_and_literal_lists_are_unrolled(scan):
    found = scan(
        """const Row = () => <button>Remove</button>;
        const TABS = [{ text: "One" }, { text: "Two" }];
        export function App({ rows }) {
          const cells = [];
          for (const row of rows) cells.push(<button>Cell</button>);
          return <>{rows.map((row) => <Row />)}{cells}
            {TABS.map(({ text }) => <p><button>{text}</button><button>Close</button></p>)}</>;
        }"""
    )
    repeated = {name: each.repeated for name, each in found.items()}
    assert repeated == {"remove": True, "cell": True, "one": False, "two": False, "close": True}


def test_wrappers_across_files_and_aliases(scan):
    found = scan(
        {
            "tsconfig.json": '{"extends": "./base"} // and a comment',
            "base.json": '{"compilerOptions": {"paths": {"#ui": ["./lib/ui"]}}}',
            "lib/ui/index.ts": 'export * from "./parts"; export { default as Field } from "./Field.js";',
            "lib/ui/parts.tsx": """import styled from "styled-components";
                const Base = styled.button`color: red`;
                export const Btn = memo(forwardRef(({ icon, ...rest }, ref) => <Base ref={ref} {...rest} />));
                export const Secret = styled.input.attrs({ type: "password" })``;
                export function Card({ onClose }) { return <p>{onClose && <Btn>Dismiss</Btn>}</p>; }
                Card.Action = ({ text = "Okay" }) => <Btn>{text}</Btn>;
                export const Unused = (props) => <button {...props} />;
                class Old extends Component { render() { return <a href="/old">{this.props.text}</a>; } }
                export const Legacy = connect(state)(Old);""",
            "lib/ui/Field.tsx": """export default function Field({ label }) {
                const id = useId(); return <><label htmlFor={id}>{label}</label><input id={id} /></>; }""",
            "App.tsx": page(
                """<Btn>Save</Btn><Field label="First" /><Field label="Last" /><Secret placeholder="Key" />
                <Card /><Card.Action /><Legacy text="Archive" />""",
                'import { Btn, Card, Field, Legacy, Secret } from "#ui";',
            ),
        }
    )
    names = {each.locator["name"] for each in found.values()}
    assert names == {"Save", "First", "Last", "Key", "Okay", "Archive"}
    assert found["save"].source == "App.tsx:2"
    assert found["key"].params[0].secret


@pytest.mark.parametrize(
    ("imports", "jsx", "wanted"),
    [
        (
            """import { Button, Checkbox, FormControlLabel, IconButton, MenuItem, Tab, Tooltip } from "@mui/material";
            import Text from "@mui/material/TextField"; import Link from "@mui/icons-material/Link";""",
            """<Button href="/docs">Docs</Button><Text label="Name" /><Tab label="Info" />
            <Tooltip title="Share"><IconButton><Link /></IconButton></Tooltip>
            <FormControlLabel control={<Checkbox />} label="Keep" />
            <Text select label="Size"><MenuItem>S</MenuItem></Text>""",
            {"docs": "link", "name": "textbox", "info": "tab", "share": "button", "keep": "checkbox"},
        ),
        (
            'import { Button, Checkbox, Form, Input, Menu, Select } from "antd";',
            """<Form.Item label="Word" name="w"><Input.Password /></Form.Item><Checkbox>Keep</Checkbox>
            <Form.Item label="Size" name="s"><Select options={[{ label: "S", value: 1 }]} /></Form.Item>
            <Button>Go</Button><Menu items={[{ key: 1, label: "Mail" }]} />""",
            {"word": "textbox", "keep": "checkbox", "go": "button", "mail": "menuitem"},
        ),
        (
            'import { FormControl, FormLabel, Input, Select } from "@chakra-ui/react";',
            """<FormControl><FormLabel>Name</FormLabel><Input /></FormControl>
            <Select aria-label="Size"><option>S</option></Select>""",
            {"name": "textbox"},
        ),
        (
            'import { NativeSelect, Switch, TextInput } from "@mantine/core";',
            '<TextInput label="Name" /><Switch label="Dark" /><NativeSelect label="Size" data={["S"]} />',
            {"name": "textbox", "dark": "switch"},
        ),
        (
            'import Form from "react-bootstrap/Form"; import { Nav } from "react-bootstrap";',
            """<Form.Group controlId="n"><Form.Label>Name</Form.Label><Form.Control /></Form.Group>
            <Form.Check type="radio" label="Red" /><Nav.Link href="/a">About</Nav.Link>
            <Form.Select aria-label="Size"><option>S</option></Form.Select>""",
            {"name": "textbox", "red": "radio", "about": "link"},
        ),
        (
            """import * as S from "@radix-ui/react-select"; import { Slot } from "@radix-ui/react-slot";
            import { Dialog, Tabs } from "radix-ui"; import Link from "next/link";
            function Button({ asChild = false, ...props }) {
              const Comp = asChild ? Slot : "button"; return <Comp {...props} />; }""",
            """<Button asChild><Link href="/a">About</Link></Button><Tabs.Trigger>Info</Tabs.Trigger>
            <Dialog.Trigger asChild><Button>Open</Button></Dialog.Trigger>
            <S.Root><S.Trigger aria-label="Size" /><S.Item><S.ItemText>S</S.ItemText></S.Item></S.Root>""",
            {"about": "link", "info": "tab", "open": "button"},
        ),
    ],
    ids=["mui", "antd", "chakra", "mantine", "bootstrap", "radix"],
)
def test_kits(scan, imports, jsx, wanted):
    found = scan(page(jsx, imports))
    assert {name: each.locator["role"] for name, each in found.items()} == wanted | {"size": "combobox"}
    assert found["size"].params[0].choices == ("S",)
    for name, each in found.items():
        assert [name.title()] == each.locator.get("name_parts", [each.locator.get("name")])


SHOP = {
    "src/main.jsx": """import { BrowserRouter, Link, Outlet, Route, Routes } from "react-router-dom";
        import { Users } from "./Users";
        const User = lazy(() => import("./User"));
        const Shell = () => <><Link to="/users">People</Link><Outlet /></>;
        const Admin = () => <Routes><Route path="logs" element={<button>Purge</button>} /></Routes>;
        root.render(<BrowserRouter><button>Help</button><Routes>
          <Route path="users" element={<Shell />}>
            <Route index element={<Users />} /><Route path=":id" element={<User />} />
          </Route>
          <Route path="/admin/*" element={<Admin />} /><Route path="*" element={<p>Lost</p>} />
        </Routes></BrowserRouter>);""",
    "src/Users.jsx": """import { Link } from "react-router-dom";
        export const Users = ({ rows }) => <><button>Reload</button><button id="top">Sort</button>
          {rows.map((row) => <Link to={`/users/${row.id}`}>Open</Link>)}</>;""",
    "src/User.jsx": """import { useNavigate } from "react-router-dom";
        export default function User() {
          const go = useNavigate();
          const leave = () => { toast(<button>Undo</button>); go("/admin/logs"); };
          return <><button>Reload</button><button id="low">Sort</button><button onClick={leave}>Leave</button></>;
        }""",
}


def test_routes_screens_and_destinations(scan):
    found = scan(SHOP)
    routes = {each.label: each for each in found.values() if each.kind == "route"}
    assert set(routes) == {"/users", "/users/:id", "/admin/logs"}
    user = routes["/users/:id"]
    assert (user.locator, user.leads_to) == ({"path": "/users/:id"}, "/users/:id")
    assert [(param.name, param.required) for param in user.params] == [("id", True)]
    assert {name: (each.screens, each.leads_to) for name, each in found.items() if each.kind != "route"} == {
        "help": ((), ""),
        "people": (("/users", "/users/:id"), "/users"),
        "reload": (("/users", "/users/:id"), ""),
        "open": (("/users",), "/users/:id"),
        "sort.top": (("/users",), ""),
        "sort.low": (("/users/:id",), ""),
        "leave": (("/users/:id",), "/admin/logs"),
        "undo": (("/users/:id",), ""),
        "purge": (("/admin/logs",), ""),
    }


def test_route_objects(scan):
    found = scan(
        {
            "routes.tsx": """import { Link } from "react-router";
                export const routes = [{ path: "/", children: [
                  { index: true, element: <Link to="/docs/a/b">Read</Link> },
                  { path: "docs/*", lazy: () => import("./Docs") }, { path: "list/:page?", Component: List }] }];
                function List() { return <button>Next</button>; }""",
            "Docs.tsx": "export function Component() { return <button>Copy</button>; }",
            "main.ts": 'import { routes } from "./routes"; const router = createHashRouter(routes);',
        }
    )
    assert found["copy"].screens == ("/docs/*rest",)
    assert found["next"].screens == ("/list", "/list/:page")
    assert (found["read"].screens, found["read"].leads_to) == (("/",), "/docs/*rest")
    assert "href" not in found["read"].locator  # a hash router rewrites it


def test_next_routes(scan):
    found = scan(
        {
            "package.json": '{"dependencies": {"next": "15"}}',
            "src/app/layout.tsx": page("<button>Menu</button>"),
            "src/app/page.tsx": page("<Buy />", 'import { Buy } from "@/Buy";'),
            "src/Buy.tsx": """import { useRouter } from "next/navigation";
                export const Buy = () => { const r = useRouter();
                  return <button onClick={() => r.push("/items/3?new")}>Buy</button>; };""",
            "src/app/(shop)/layout.tsx": page("<button>Cart</button>"),
            "src/app/(shop)/items/[id]/page.tsx": page(""),
            "src/app/(shop)/help/[[...topic]]/page.tsx": page(""),
            "src/app/_drafts/page.tsx": page(""),
            "pages/old/index.js": page('<Link href="/"><a>Back</a></Link>', 'import Link from "next/link";'),
            "pages/api/ping.js": "export default () => 1;",
        }
    )
    paths = {each.label for each in found.values() if each.kind == "route"}
    assert paths == {"/", "/items/:id", "/help", "/help/*topic", "/old"}
    assert found["cart"].screens == ("/help", "/help/*topic", "/items/:id")
    assert set(found["menu"].screens) == paths - {"/old"}
    assert (found["buy"].screens, found["buy"].leads_to) == (("/",), "/items/:id")
    assert (found["back"].screens, found["back"].leads_to) == (("/old",), "/")


def test_ids_outlast_unrelated_changes(tmp_path):
    before = by_id(write(tmp_path / "before", SHOP))
    changed = {name.replace("src/", "web/ui/"): "// more\n\n" + text for name, text in SHOP.items()}
    changed["web/ui/a.jsx"] = changed.pop("web/ui/Users.jsx").replace("<>", '<><input name="q" /><a href="/">Users</a>')
    changed["web/ui/main.jsx"] = changed["web/ui/main.jsx"].replace("./Users", "./a")
    after = by_id(write(tmp_path / "after", changed))
    assert after.keys() - before.keys() == {"q", "users"}
    assert all(replace(after[name], source=each.source) == each for name, each in before.items())


def test_utility_classes_do_not_split_a_control(scan):
    found = scan(page('<button className="a b c d">Save</button><button className="e f g h">Save</button>'))
    assert list(found) == ["save"]


def test_lookalikes_do_not_take_the_name_of_one_of_them(scan):
    assert not scan(page("<button onClick={edit} /><button onClick={destroy} />"))
    [element] = scan(page('<button className="b" onClick={edit} /><button className="b" onClick={drop} />')).values()
    assert (element.id, element.label) == ("button", "drop / edit")


def test_files_that_are_skipped_or_reported(tmp_path):
    other = page("<button>Other</button>")
    skipped = ("a.test.jsx", "a.stories.tsx", "__tests__/a.js", "a.min.js", "node_modules/a/a.js", "dist/a.js")
    files = dict.fromkeys(skipped, other) | {
        "bundle.js": 'React.createElement("button",null,"Other");' * 100,
        "Wide.JSX": page("<button>Café\r\n  au lait</button>").encode("utf-16"),
        "binary.js": b"\xff\x00\xfe",
        "broken.jsx": page("<button>Kept</button>") + "\nconst = = (",
        "tsconfig.json": "{",
        "user.js": 'import x from "x"; export default () => <x.A />',
    }
    result = web_react.scan(write(tmp_path, files), "app")
    assert {each.label for each in result.elements} == {"Café au lait", "Kept"}
    assert set(result.unreadable) == {"binary.js", "broken.jsx", "tsconfig.json"}


def doubling(first, step):
    return f"const a0 = {first};\n" + "".join(f"const a{n + 1} = {step.replace('@', f'a{n}')};\n" for n in range(60))


HOSTILE = {
    "deep": "const a = " + "<p>" * 3000 + "</p>" * 3000,
    "deep functions": "const a = " + "() => " * 3000 + "<p />",
    "strings": doubling('"ab"', "@ + @") + page("<button>{a60}</button>"),
    "long string": f"const s = '{'x ' * 300_000}';" + page("<a className={s} title={s} href={s} />" * 300),
    "lists": doubling("[<p />]", "[@, @]") + page("<button>{a60}</button>"),
    "spreads": doubling("[1]", "[...@, ...@]") + page("{a60.map(() => <p />)}"),
    "components": doubling("() => <p />", "() => <><@ /><@ /></>").replace("a", "A") + page("<A60 />"),
    "recursion": "const A = () => <><A /><B /></>, B = () => <A>{f()}</A>, f = () => f(), c = d, d = c;"
    + page("<c.A/>"),
    "import cycle": 'export * from "./bad"; export { A } from "./bad"; import { A, B } from "./bad";'
    + page("<A /><B />"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_source_is_bounded(tmp_path, name):
    write(tmp_path, {"bad.jsx": HOSTILE[name], "good.jsx": page("<button>Fine</button>")})
    started = time.process_time()
    result = web_react.scan(tmp_path, "app")
    assert time.process_time() - started < 10
    assert "fine" in {each.id for each in result.elements}
    assert set(result.unreadable) <= {"bad.jsx"}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=30))
def test_any_text_is_a_name_with_an_id(tmp_path_factory, text):
    root = write(tmp_path_factory.mktemp("text"), {"App.jsx": page(f"<button>{{{json.dumps(text)}}}</button>")})
    (element,) = by_id(root).values()
    assert element.locator["name"] == text
    assert element.id[0] != "_"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from(list(SHOP)), st.integers(0, 600), st.integers(0, 30), st.text("<>{}()[]=&/\"'`.,a ", max_size=4))
def test_damaged_source_never_stops_a_scan(tmp_path_factory, name, at, cut, added):
    files = SHOP | {name: SHOP[name][:at] + added + SHOP[name][at + cut :], "z.jsx": page("<button>Fine</button>")}
    assert "fine" in by_id(write(tmp_path_factory.mktemp("damaged"), files))


def test_detect_needs_no_parser(tmp_path):
    write(tmp_path, {"a/package.json": '{"dependencies": {"react": "19"}}', "a/x.js": "", "b/x.js": "let react"})
    assert web_react.detect(tmp_path / "a") > 0.9
    assert web_react.detect(tmp_path / "b") == 0
    code = """import sys; sys.modules["tree_sitter"] = None
from pathlib import Path
from langchain_uimcp.automation.apps import web_react
print(web_react.detect(Path("a"))); web_react.scan(Path("a"), "a")"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert float(done.stdout) > 0.9
    assert "langchain-uimcp[web]" in done.stderr


def test_the_redux_counter():
    found = by_id(real_app("web/redux"))
    assert [each.kind for each in found.values()].count("button") == 5
    assert len(found) == 10
    assert found["add_amount"].source.startswith("src/features/counter/Counter.js:")
    assert found["set_increment_amount"].kind == "input"


def test_todomvc():
    found = by_id(real_app("web/todomvc"))
    assert {name for name, each in found.items() if each.repeated} == {"toggle", "destroy", "edit.button", "edit.input"}
    assert found["edit.button"].locator["event"] == "dblclick"
    assert found["clear_completed"].locator["name_parts"] == ["Clear completed (", ")"]
    assert found["what_needs_to_be_done"].locator["dom_id"] == "new-todo"


def test_react_admin_resources_are_routes():
    labels = {each.label for each in by_id(real_app("web/admin")).values()}
    assert labels == {"/posts", "/posts/:id", "/comments", "/comments/:id"}


def test_a_large_library_scans_whole():
    result = web_react.scan(real_app("web/node_modules/ra-ui-materialui/src"), "app")
    assert result.unreadable == {}
    assert len({each.id for each in result.elements}) == len(result.elements) > 15
    for each in result.elements:
        assert json.loads(json.dumps(asdict(each)))["locator"] == each.locator
