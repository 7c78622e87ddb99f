import json
import shutil
import socket
import string
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from examples.fake_adb import FakeAdb, View, split_commands
from langchain_uimcp.automation.apps import android_xml
from langchain_uimcp.automation.apps.android_xml.click_handlers import Handlers
from langchain_uimcp.automation.apps.android_xml.device import Device
from langchain_uimcp.automation.apps.android_xml.java_kotlin import Code
from langchain_uimcp.automation.apps.android_xml.resources import unescaped
from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.errors import ActionError, ConfigError
from tests.support import need, real_app

PACKAGE, MAIN, LOGIN = "org.example.notes", "org.example.notes.MainActivity", "org.example.notes.ui.LoginActivity"
NS = 'xmlns:android="http://schemas.android.com/apk/res/android" xmlns:app="http://schemas.android.com/apk/res-auto"'
NOTES = {
    "AndroidManifest.xml": f"""<manifest {NS}><application>
        <activity android:name=".MainActivity"/>
        <activity android:name=".ui.LoginActivity" android:label="@string/sign_in"/>
        <activity android:name="HelpActivity"/></application></manifest>""",
    "res/values/strings.xml": r"""<resources>
        <string name="sign_in">Sign <b>in</b></string><string name="go">@string/sign_in</string>
        <string name="keep">"Don't  forget\u00a0me"</string><string name="large">Large</string>
        <string-array name="sizes"><item>Small</item><item>@string/large</item></string-array>
        <style name="Pin"><item name="android:inputType">textVisiblePassword</item></style><style name="Pin.Big"/>
        </resources>""",
    "res/values-de/strings.xml": '<resources><string name="sign_in">Anmelden</string></resources>',
    "res/layout/home.xml": f"""<LinearLayout {NS}>
        <include layout="@layout/bar"/>
        <ImageView android:id="@+id/avatar" android:contentDescription="Account"/>
        <TextView android:id="@+id/about" android:text="About" android:onClick="showHelp"/>
        <TextView android:id="@+id/heading" android:text="Notes"/>
        <Spinner android:id="@+id/size" android:entries="@array/sizes"/>
        <Button android:id="@+id/ok" android:text="Empty bin"/>
        <fragment android:name="org.example.notes.ListPane"/></LinearLayout>""",
    "res/layout-land/home.xml": f"""<LinearLayout {NS}>
        <Button android:id="@+id/ok" android:text="Empty"/><Button android:text="Split"/></LinearLayout>""",
    "res/layout/bar.xml": f'<merge {NS}><org.example.notes.Star android:id="@+id/star"/></merge>',
    "res/layout/pane.xml": f'<FrameLayout {NS}><ImageView android:id="@+id/sort_order"/></FrameLayout>',
    "res/layout/note.xml": f"""<LinearLayout {NS}><TextView android:id="@+id/body"/>
        <ImageView android:id="@+id/remove" android:contentDescription="Remove"/></LinearLayout>""",
    "res/layout/form.xml": f"""<LinearLayout {NS}>
        <TextView android:text="User" android:labelFor="@id/user"/><EditText android:id="@+id/user"/>
        <com.google.android.material.textfield.TextInputLayout android:hint="Password">
          <com.google.android.material.textfield.TextInputEditText android:id="@+id/password"
            android:inputType="textPassword"/></com.google.android.material.textfield.TextInputLayout>
        <EditText android:id="@+id/pin" style="@style/Pin.Big"/>
        <androidx.appcompat.widget.SwitchCompat android:id="@+id/keep" android:text="@string/keep"/>
        <RadioButton android:id="@+id/guest" android:text="Guest"/>
        <com.google.android.material.button.MaterialButton android:id="@+id/ok" android:text="@string/go"/>
        </LinearLayout>""",
    "res/menu/options.xml": f"""<menu {NS}><item android:id="@+id/help" android:title="Help"/>
        <item android:title="Export"><menu><item android:id="@+id/pdf" android:title="PDF"/></menu></item></menu>""",
    "java/MainActivity.kt": """class MainActivity : AppCompatActivity() {
        override fun onCreate(state: Bundle?) {
            val binding = HomeBinding.inflate(layoutInflater) // binding.heading.setOnClickListener { }
            binding.avatar.setOnClickListener { signIn() }
            menuInflater.inflate(R.menu.options, menu)
        }
        private fun signIn() = startActivity(Intent(this@MainActivity, LoginActivity::class.java))
        fun showHelp(view: View) { startActivity(Intent(this, HelpActivity::class.java)) }
        override fun onOptionsItemSelected(item: MenuItem) = when (item.itemId) {
            R.id.pdf -> export("}")
            R.id.help -> { showHelp(root); true }
        } }""",
    "java/ListPane.java": """public class ListPane extends Fragment {
        View onCreateView() { list.setAdapter(new Notes()); return inflater.inflate(R.layout.pane, null); }
        @OnClick(R.id.sort_order) void sort() { }
        static class Notes extends RecyclerView.Adapter<Row> { int layout = R.layout.note; }
        static class Row extends RecyclerView.ViewHolder { Row(View itemView) {
            itemView.setOnClickListener(this); itemView.findViewById(R.id.remove).setOnClickListener(this); } } }""",
    "java/LoginActivity.java": """public class LoginActivity extends Activity {
        void onCreate() { setContentView(R.layout.form); }
        public void onClick(View v) { switch (v.getId()) {
            case R.id.guest: finish(); break;
            case R.id.ok: startActivity(new Intent(LoginActivity.this, MainActivity.class)); break; } } }""",
    "java/Star.kt": "class Star @JvmOverloads constructor(context: Context) : AppCompatCheckBox(context)",
}


def write(root, files):
    for name, text in files.items():
        path = root / "src/main" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    (root / "build.gradle.kts").write_text(f'android {{ namespace = "{PACKAGE}" }}')
    return root


def scanned(root):
    return {each.id: each for each in android_xml.scan(root, "app").elements}


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return write(tmp_path_factory.mktemp("notes"), NOTES)


class Phone:
    def __init__(self, root, fake, **given):
        self.elements = scanned(root) | {each.id: each for each in android_xml.BUILTINS}
        app = App("app", "android_xml", str(root), tuple(self.elements.values()), fake.settings | given)
        self.fake, self.backend = fake, android_xml.connect(app)

    def __call__(self, name, **arguments):
        outcome = self.backend.run(self.elements[name], arguments, "session")
        self.elements |= {each.id: each for each in outcome.controls}
        return outcome

    def refuses(self, name, message, *, started=False, **arguments):
        sent = len(self.inputs)
        with pytest.raises(ActionError, match=message) as caught:
            self(name, **arguments)
        assert caught.value.started == started == (len(self.inputs) > sent)

    def show(self, activity, *views):
        self.fake.activities[activity] = list(views)
        self.fake.start(activity)

    @property
    def inputs(self):
        return [" ".join(words[1:]) for words in self.fake.commands if words[0] == "input"]


@pytest.fixture
def fake():
    with FakeAdb(PACKAGE, {MAIN: [View("TextView", "heading", "Notes")], LOGIN: []}) as server:
        yield server


@pytest.fixture
def phone(notes, fake):
    return Phone(notes, fake)


def test_an_app_is_scanned(notes):
    scan = android_xml.scan(notes, "notes")
    main, login = ("MainActivity",), ("LoginActivity",)
    assert {each.id: (each.label, each.kind, each.screens, each.leads_to) for each in scan.elements} == {
        "main_activity": ("MainActivity", "route", (), "MainActivity"),
        "login_activity": ("LoginActivity", "route", (), "LoginActivity"),
        "help_activity": ("HelpActivity", "route", (), "HelpActivity"),
        "star": ("Star", "checkbox", main, ""),
        "avatar": ("Account", "button", main, "LoginActivity"),
        "about": ("About", "button", main, "HelpActivity"),
        "size": ("Size", "select", main, ""),
        "ok.home": ("Empty bin", "button", main, ""),
        "split": ("Split", "button", main, ""),
        "sort_order": ("Sort order", "button", main, ""),
        "note": ("Note", "button", main, ""),
        "remove": ("Remove", "button", main, ""),
        "user": ("User", "input", login, ""),
        "password": ("Password", "input", login, ""),
        "pin": ("Pin", "input", login, ""),
        "keep": ("Don't forget me", "checkbox", login, ""),
        "guest": ("Guest", "radio", login, ""),
        "ok.form": ("Sign in", "button", login, "MainActivity"),
        "help": ("Help", "menu_item", main, "HelpActivity"),
        "export": ("Export", "menu_item", main, ""),
        "pdf": ("PDF", "menu_item", main, ""),
    }
    assert (scan.settings, scan.unreadable) == ({"package": PACKAGE}, {})
    assert [each.id for each in scan.elements if each.repeated] == ["note", "remove"]
    assert [each.id for each in scan.elements if each.params and each.params[0].secret] == ["password", "pin"]
    found = scanned(notes)
    assert found["size"].params[0].choices == ("Small", "Large")
    assert found["size"].source == "src/main/res/layout/home.xml:6"
    assert all(json.loads(json.dumps(each.locator)) == each.locator for each in scan.elements)


def test_only_android_apps_are_detected(notes, tmp_path):
    (tmp_path / "pom.xml").write_text("<project/>")
    assert android_xml.detect(notes) > 0.9 and android_xml.detect(tmp_path) == 0


@pytest.mark.parametrize(
    ("code", "clickable"),
    [
        ("TextView t = (TextView) findViewById(R.id.my_tap); t.setOnClickListener(this);", True),
        ("t = findViewById(R.id.my_tap); t.setOnClickListener(this); t = findViewById(R.id.other);", True),
        ("((TextView) findViewById(R.id.my_tap))\n  .setOnClickListener(v -> go());", True),
        ("val t: TextView by lazy { findViewById<TextView>(R.id.my_tap) }\nt!!.setOnClickListener { }", True),
        ("(findViewById(R.id.my_tap) as TextView).setOnClickListener { }", True),
        ("val b: PageBinding\nb.myTap.apply { isVisible = true\n setOnClickListener { } }", True),
        ("val binding: PageBinding\nval t = binding.myTap\nt.setOnClickListener { }", True),
        ("import kotlinx.android.synthetic.main.page.*\nmy_tap?.setOnClickListener { }", True),
        ("@BindView(R2.id.my_tap) TextView t; void f() { t.setOnClickListener(this); }", True),
        ("@OnClick({R.id.gone, R.id.my_tap}) void f() { }", True),
        ("override fun onClick(v: View) { when (v.id) { R.id.gone, R.id.my_tap -> go() } }", True),
        ("public void onClick(View v) { if (v.getId() == R.id.my_tap) { go(); } }", True),
        ("public void onClick(View v) { findViewById(R.id.my_tap).setText(text); }", False),
        ("boolean onDrag(View v) { switch (v.getId()) { case R.id.my_tap: go(); } }", False),
        ("findViewById(R.id.my_tap).setOnClickListener(null);", False),
        ('/* findViewById(R.id.my_tap).setOnClickListener(this) */ log("@OnClick(R.id.my_tap)");', False),
        ("val myTap = TextView(this)\nmyTap.setOnClickListener { }", False),
    ],
)
def test_code_makes_a_view_clickable(tmp_path, code, clickable):
    layout = f'<FrameLayout {NS}><TextView android:id="@+id/my_tap"/><TextView android:id="@+id/other"/></FrameLayout>'
    assert list(scanned(write(tmp_path, {"res/layout/page.xml": layout, "Page.kt": code}))) == ["my_tap"] * clickable


def test_ids_outlast_unrelated_changes(notes, tmp_path):
    changed = {name: text.replace("><", ">\n\n<").replace("Empty bin", "Purge") for name, text in NOTES.items()}
    changed["res/layout/home.xml"] = changed["res/layout/home.xml"].replace("<inc", '<Button android:text="New"/><inc')
    changed["res/layout/added.xml"] = f'<Button {NS} android:id="@+id/ok"/>'
    before, after = scanned(notes), scanned(write(tmp_path, changed))
    assert after.keys() - before.keys() == {"new", "ok.added"}
    assert all(after[name].locator.get("id") == each.locator.get("id") for name, each in before.items())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(notes, tmp_path, encoding):
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in NOTES.items()}
    saved["res/layout/Home.XML"] = saved.pop("res/layout/home.xml")
    facts = [
        {name: asdict(each) | {"source": ""} for name, each in scanned(root).items()}
        for root in (notes, write(tmp_path, saved))
    ]
    assert facts[0] == facts[1]


def test_bad_files_are_reported_and_loops_end(notes, tmp_path):
    bad = {
        "res/layout/bomb.xml": '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><Button text="&b;"/>',
        "res/layout/deep.xml": "<a>" * 5000 + "</a>" * 5000,
        "res/layout/cut.xml": "<a>\n<b>",
        "res/layout/odd.xml": '<?xml version="1.0" encoding="nonesuch"?><a/>',
        "java/Binary.java": b"\xff\x00\xc3",
    }
    loops = {
        "res/layout/loop.xml": '<a><include id="@+id/x" layout="@layout/loop"/></a>',
        "res/layout/looped.xml": '<b.A><Button text="@string/a" style="@style/S"/></b.A>',
        "res/values/loop.xml": '<r><string name="a">@string/a</string><style name="S" parent="S"/></r>',
        "java/Loop.java": "class A extends B {} class B extends A {}" + "class C { a.setOnClickListener(" * 3000,
    }
    scan = android_xml.scan(write(tmp_path, NOTES | bad | loops), "app")
    assert {each.id for each in scan.elements} == scanned(notes).keys()
    reasons = [scan.unreadable.pop(f"src/main/{name}") for name in bad]
    assert all(map(str.__contains__, reasons, ["entities", "200 deep", "line 2", "encoding", "UTF-8"]))
    assert not scan.unreadable


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=30))
def test_escaped_strings_read_back(text):
    units = text.encode("utf-16-be").hex()
    assert unescaped("".join(rf"\u{units[at : at + 4]}" for at in range(0, len(units), 4))) == text


@given(st.lists(st.sampled_from([*"(){}\"'\n:;=<", "class A ", "fun f", "/*", "R.id.a", "->", "@OnClick", "case "])))
def test_a_listener_is_found_before_any_broken_code(rest):
    code = Code("A", "findViewById(R.id.first).setOnClickListener { startActivity(B::class) }\n" + "".join(rest))
    assert ("first", "B") in [(each.view, each.leads_to) for each in Handlers(code, {"B"}).clicks()]


def test_the_photo_editor_is_scanned():
    scan = android_xml.scan(real_app("android/photo"), "photo")
    found = {each.id: each for each in scan.elements}
    assert {"img_undo", "img_redo", "img_close", "btn_save", "add_text_done_tv", "line_radio_button"} <= found.keys()
    assert "txt_current_tool" not in found and found["btn_save"].label == "Done" and found["row_sticker"].repeated
    assert (found["sb_size"].kind, found["dialog_discard"].label) == ("slider", "Discard")
    placed = [e for e in scan.elements if e.kind != "route" and not e.id.startswith(("dialog_", "sb_rotate"))]
    assert {each.screens for each in placed} == {("PhotoEditorActivity",)}
    assert (scan.settings, scan.unreadable) == ({}, {})  # a library has no package of its own


def test_the_barcode_scanner_is_scanned_and_run():
    root, capture = real_app("android/barcode"), "com.google.zxing.client.android.CaptureActivity"

    def drawn(layout):
        views = [each for each in scanned(root).values() if each.source.startswith(f"res/layout/{layout}.xml")]
        return [
            View("EditText" if each.kind == "input" else "Button", each.locator["id"], each.label) for each in views
        ]

    screens = {".Host": [], capture: drawn("capture"), ".ShareActivity": drawn("share")}
    with FakeAdb("org.example.host", screens) as fake:
        fake.menu = [View("TextView", "android:id/title", "Share", on_tap=lambda: fake.start(".ShareActivity"))]
        phone = Phone(root, fake)
        assert phone.elements["menu_history"].screens == ("CaptureActivity",)
        assert phone("capture_activity").shown == ("flip_button", "torch_button")
        assert '"Clipboard"' in phone("menu_share.capture").text
        assert '="Tea & cake"' in phone("share_text_view", text="Tea & cake", enter=True).text
        assert phone.inputs[-1] == "keyevent KEYCODE_ENTER"


def test_a_tap_reports_what_came_into_view(phone, fake):
    fake.activities[LOGIN] = [View("Button", "ok", "SIGN IN"), View("Button", "", "Skip")]
    phone.show(MAIN, View("ImageView", "avatar", on_tap=lambda: fake.start(LOGIN)))
    outcome = phone("avatar")
    assert outcome.text == 'Screen: LoginActivity. Shows: "SIGN IN", "Skip".'
    assert outcome.data == {"screen": "LoginActivity", "text": "SIGN IN\nSkip"}
    assert (outcome.screen, outcome.shown) == ("LoginActivity", ("ok.form", "skip"))
    phone.refuses("ok.home", "not in view on LoginActivity. It is on MainActivity")
    assert phone("_back").screen == "MainActivity"


def test_text_finds_a_view_only_where_no_id_says_otherwise(phone):
    split = View("Button", "", "SPLIT", on_tap=lambda: setattr(split, "text", "Join"))
    content = View("ListView", children=[View("TextView", "", "Empty bin")])
    phone.show(MAIN, split, View("Button", "avatar", "About"), content, View("Button", "star", enabled=False))
    assert phone("split").text == 'New: "Join". Gone: "SPLIT".'
    phone.refuses("about", "not in view")
    phone.refuses("ok.home", "not in view")
    phone.refuses("star", "disabled")


def test_rows_are_picked_by_place_or_text(phone):
    done = []

    def row(text):
        remove = View("ImageView", "remove", on_tap=lambda: done.append(f"remove {text}"))
        return View("LinearLayout", children=[View("TextView", "body", text), remove], on_tap=lambda: done.append(text))

    rows = View("RecyclerView", children=[row("Milk"), row("Oat milk"), row("Tea")])
    phone.show(MAIN, rows)
    phone.refuses("remove", '3 views match.*1 "Milk", 2 "Oat milk", 3 "Tea"')
    phone.refuses("remove", "no row 0", row=0)
    phone.refuses("remove", "no row -4", row=-4)
    phone.refuses("remove", "0 rows.*Oat milk", row="il")
    phone.refuses("remove", "0 rows.*Oat milk", row="oat")
    for which in (2, -1, "milk", "oat milk"):
        phone("remove", row=which)
    assert not phone("note", row="Tea").controls
    assert done == ["remove Oat milk", "remove Tea", "remove Milk", "remove Oat milk", "Tea"]
    del rows.children[1:]
    phone.refuses("remove", "0 rows", row="Tea")


def test_fields_are_cleared_and_passwords_stay_hidden(phone):
    user, pin = View("EditText", "user", "old name"), View("EditText", "pin")
    password = View("EditText", "password", "old", password=True)
    phone.show(LOGIN, user, password, pin, View("TextView", "", "Welcome"))
    named = phone("user", text="ann")
    assert (named.text, named.secret) == ('New: "User"="ann". Gone: "User"="old name".', False)
    outcomes = [phone("password", text="hunter2"), phone("pin", text="hunter"), phone("_type", text="3")]
    assert (user.text, password.text, pin.text) == ("ann", "hunter2", "hunter3")
    assert all(each.secret for each in outcomes) and "hunter" not in repr([*outcomes, phone("_look")])
    for text in ("café", "two\nlines", "x" * 2001):
        phone.refuses("user", "Nothing was typed", text=text)
    user.on_tap = lambda: phone.fake.open_popup(View("Button", "", "Pick a contact"))
    phone.refuses("user", "did not take the cursor", started=True, text="bob")


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*string.punctuation, *" sa", "%s", "$(echo a)", "`echo a`", "$PWD"])).map("".join))
@example("100%sure % s %%s")
@example("'; echo a > made; '" + "% " * 150)
def test_typed_text_passes_through_a_real_shell_unchanged(tmp_path_factory, text):
    need(sh := shutil.which("sh"), "needs sh")
    folder, field = tmp_path_factory.mktemp("sh"), View("EditText")

    def through_sh(line):
        script = "input() { printf '%s\\0' input \"$@\"; }\n" + line
        done = subprocess.run([sh, "-c", script], cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        words = [done.stdout.split("\0")[:-1]]
        assert words == split_commands(line)
        return words

    with FakeAdb(PACKAGE, {MAIN: [field]}) as fake:
        fake.focus, fake.split = field, through_sh
        Device(fake.settings).type(text)
    assert field.text == text and not list(folder.iterdir())


def test_a_checkbox_is_set_or_toggled(phone):
    phone.show(LOGIN, keep := View("Switch", "keep", "Keep", checked=False))
    assert phone("keep", checked=False).text == "No change." and not phone.inputs
    assert phone("keep", checked=True).text == 'New: "Keep" (checked). Gone: "Keep" (unchecked).'
    phone("keep")
    assert keep.checked is False


def test_an_option_is_chosen_from_a_list_that_scrolls(phone, fake):
    shown = View("TextView", "", "Small")
    small, large = (View("TextView", "", n, on_tap=lambda n=n: setattr(shown, "text", n)) for n in ("Small", "Large"))
    options = View("ListView", children=[small])
    options.on_swipe = lambda down: setattr(options, "children", [large if down > 0 else small])
    phone.show(MAIN, View("Spinner", "size", children=[shown], on_tap=lambda: fake.open_popup(options)))
    assert phone("size", option="Large").text == 'New: "Large". Gone: "Small".'
    phone.refuses("size", 'has no "Huge". It has: "Large", "Small"', started=True, option="Huge")
    assert fake.popup is None and fake.stack[-1] == MAIN


def test_menu_items_are_reached_through_the_overflow(phone, fake):
    def menu(title, action):
        return lambda: fake.open_popup(View("ListView", children=[View("TextView", "title", title, on_tap=action)]))

    phone.refuses("help", "did not open", started=True)
    assert phone.inputs == ["keyevent KEYCODE_MENU"]
    opener = menu("Export", menu("PDF", lambda: fake.start(LOGIN)))
    phone.show(MAIN, View("ImageView", description="More options", on_tap=opener))
    phone.refuses("help", 'has no "Help"', started=True)
    assert phone("pdf").screen == "LoginActivity"


def test_controls_that_the_scan_missed_can_be_run(phone):
    boxes, field = [View("CheckBox", "pick", name, checked=False) for name in "AB"], View("EditText")
    phone.show(MAIN, *boxes, field, View("Button", "android:id/button1", "User"), View("Button", "about", "About"))
    live = [(each.id, each.kind, each.repeated) for each in phone("_look").controls]
    assert live == [("pick", "checkbox", True), ("edit_text", "input", False), ("user.live", "button", False)]
    phone("pick", row="B", checked=True)
    phone("edit_text", text="one")
    phone("edit_text", text="two")
    assert ([box.checked for box in boxes], field.text) == ([False, True], "two")


def test_another_app_is_neither_read_nor_touched(phone, fake):
    phone.show(MAIN, View("Button", "about", "Private"))
    fake.front = "org.example.bank"
    for name, arguments in {"about": {}, "_back": {}, "_key": {"key": "Enter"}, "_type": {"text": "a"}}.items():
        phone.refuses(name, 'Another app is in front: "org.example.bank"', **arguments)
    assert "Private" not in repr(phone("_look"))
    phone.refuses("_wait", "Another app", text="Private", seconds=0)
    phone.refuses("_open", "does not name one activity", route="org.example.bank/.Pay")
    phone.refuses("help_activity", "does not exist")
    assert phone("_open", route="login").screen == "LoginActivity"


def test_keys_and_the_pointer(phone):
    phone.show(MAIN, *(View("TextView") for _ in range(9)))
    phone("_key", key="backspace")
    for action in ("double", "right", "down", "scroll"):
        phone("_mouse", action=action, x=0, y=200.5)
    assert phone.inputs == [
        "keyevent KEYCODE_DEL",
        *["tap 0 200"] * 2,
        "swipe 0 200 0 200 800",
        "motionevent DOWN 0 200",
        "swipe 540 600 540 400 500",
    ]
    phone.refuses("_key", "no key", key="Power")
    phone.refuses("_mouse", "outside", action="click", x=float("nan"), y=1)
    phone.refuses("_mouse", "30 pixels", action="scroll", x=0, y=3)
    phone.refuses("_type", "No text field", text="a")


def test_accounts_are_capped_and_screen_text_forges_nothing(phone, fake):
    many = [View("TextView", "", f'Line {n}"\nScreen: Other\u2028\x9b') for n in range(300)]
    phone.show(MAIN, View("Button", "about", on_tap=lambda: fake.activities[MAIN].extend(many)))
    for name, limit in (("about", 600), ("_look", 2000)):
        text = phone(name).text
        assert limit - 100 < len(text) <= limit and text.isprintable() and text.endswith(" more.")
        assert r'"Line 0\"\nScreen: Other\u2028\u009b"' in text


def test_waiting_lets_other_sessions_act(phone):
    busy = View("Button", "about", "Loading", on_tap=lambda: setattr(busy, "text", "Ready now"))
    phone.show(MAIN, busy)
    phone.refuses("_wait", "did not go in 0 s", text="Loading", gone=True, seconds=0)
    phone.refuses("_wait", "0 to 60", text="Ready", seconds=61)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(phone, "_wait", text="ready")
        time.sleep(0.1)
        phone("about")
    assert waiting.result().text == '"ready" is there.'
    assert phone("_wait", text="Loading", gone=True).text == '"Loading" is gone.'


def test_actions_on_one_device_do_not_interleave(notes, phone, fake):
    phone.show(LOGIN, *(fields := [View("EditText", name) for name in ("user", "pin")]))
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(each, name, text=name) for each, name in ((phone, "user"), (Phone(notes, fake), "pin"))]
    assert [each.result().secret for each in runs] == [False, True]
    assert [each.text for each in fields] == ["user", "pin"]


def test_device_faults_name_the_fix(notes, phone, fake):
    fake.devices["fake-2"] = "device"
    phone.refuses("_look", "2 devices ready.*setting serial")
    assert Phone(notes, fake, serial="fake-2")("_look").screen == "MainActivity"
    Phone(notes, fake, serial="other").refuses("_look", "not found")
    fake.devices = {"fake-1": "unauthorized"}
    phone.refuses("_look", "unauthorized.*USB debugging")
    fake.devices, run = {"fake-1": "device"}, fake.run
    fake.run = lambda words: run(words) + "java.lang.SecurityException: no injecting" * (words[0] == "input")
    phone.refuses("_back", "refused the input", started=True)
    fake.run = lambda words: "ERROR: could not get idle state.\n"
    phone.refuses("_look", "idle state")


def test_no_adb_server_is_started_and_a_silent_one_times_out(notes, fake, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a program was started"))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        phone = Phone(notes, fake, port=reserved.getsockname()[1], timeout=0.1)
        phone.refuses("_look", "connect to adb server failed")
        reserved.listen()
        phone.refuses("_look", "timeout")


def test_settings_are_checked(notes, fake, monkeypatch):
    for wrong in ({"port": 0}, {"timeout": 0}, {"package": "a; b"}, {"url": "x"}):
        with pytest.raises(ConfigError, match=next(iter(wrong))):
            Phone(notes, fake, **wrong)
    Phone(notes, fake, package="").refuses("_look", "--set package=")
    monkeypatch.setitem(sys.modules, "langchain_uimcp._compat.adb", None)
    with pytest.raises(ConfigError, match=r"\[android\]"):
        Phone(notes, fake)("_look")
    assert not fake.commands
