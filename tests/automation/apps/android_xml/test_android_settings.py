"""Preference screens, sliders, dialog buttons and Compose, from the scan to the fake device."""

import pytest

from examples.fake_adb import FakeAdb, View
from langchain_uimcp import Registry, scan_app
from langchain_uimcp.errors import ActionError, UIMCPWarning
from tests.support import need_modules

NS = 'xmlns:android="http://schemas.android.com/apk/res/android" xmlns:app="http://schemas.android.com/apk/res-auto"'
MANIFEST = {
    "AndroidManifest.xml": f"""<manifest {NS} package="org.pod"><application>
        <activity android:name=".MainActivity"/></application></manifest>"""
}
FILES = MANIFEST | {
    "res/values/strings.xml": """<resources><string name="erase">Erase</string><string name="sync">Sync</string>
        <string-array name="themes"><item>Light</item><item>Dark</item></string-array></resources>""",
    "res/layout/main.xml": f"""<LinearLayout {NS}><Button android:id="@+id/erase" android:text="@string/erase"/>
        <com.google.android.material.slider.Slider android:id="@+id/speed"/><ImageSlider android:id="@+id/photos"/>
        </LinearLayout>""",
    "res/xml/paths.xml": "<paths><files-path title='Files'/></paths>",
    "res/xml/options.xml": f"""<androidx.preference.PreferenceScreen {NS} app:title="Options">
        <PreferenceCategory app:title="General">
          <SwitchPreferenceCompat app:key="sync" app:title="@string/sync"/>
          <ListPreference app:key="theme" app:title="Theme" app:entries="@array/themes"/>
          <EditTextPreference app:key="nickname" app:title="Nickname"/>
          <SeekBarPreference app:key="speed" app:title="Usual speed"/>
          <Preference app:title="Version" app:selectable="false"/><Preference app:title="Sign out"/>
        </PreferenceCategory></androidx.preference.PreferenceScreen>""",
    "Main.kt": """class MainActivity : AppCompatActivity() {
        fun onCreate() { setContentView(R.layout.main); show(Options()) }
        /* setPositiveButton("Old")
           @Composable */
        fun ask() = Builder(this).setPositiveButton(requireContext().getString(R.string.erase)) { _, _ -> }
            .setNegativeButton(android.R.string.no, null).setNeutralButton("Not now", null)
            .setNeutralButton("In $days days", null).setNeutralButton("In " + days, null)
        }
        class Options : PreferenceFragmentCompat() { fun on() = setPreferencesFromResource(R.xml.options, null) }""",
}


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def screen():
    return [View("TextView", text="Pod")]


@pytest.fixture
def fake(screen):
    need_modules("adbutils")
    with FakeAdb("org.pod", {"org.pod.MainActivity": screen}) as server:
        yield server


@pytest.fixture
def registry(tmp_path, fake):
    with Registry([]) as registry:
        registry.register_app(written(tmp_path / "app", FILES), "pod", **fake.settings)
        registry.grant("pod")
        yield registry


def row(title, *views, on_tap=None):
    return View("LinearLayout", children=[View("TextView", "android:id/title", title), *views], on_tap=on_tap)


def test_they_are_scanned(tmp_path):
    app = scan_app(written(tmp_path, FILES), "pod")
    assert not app.unreadable
    assert {each.id: (each.label, each.kind) for each in app.elements if each.kind != "route"} == {
        "erase": ("Erase", "button"),
        "speed": ("Speed", "slider"),
        "sync": ("Sync", "checkbox"),
        "theme": ("Theme", "select"),
        "nickname": ("Nickname", "input"),
        "speed.setting": ("Usual speed", "slider"),
        "sign_out": ("Sign out", "button"),
        "dialog_erase": ("Erase", "button"),
        "dialog_cancel": ("Cancel", "button"),
        "dialog_not_now": ("Not now", "button"),
    }
    by_id = {each.id: each for each in app.elements}
    assert (by_id["theme"].params[0].choices, by_id["theme"].screens) == (("Light", "Dark"), ("MainActivity",))
    assert by_id["dialog_not_now"].source == "Main.kt:6"


def test_preferences_are_set(registry, fake, screen):
    switch, track = View("Switch", "switchWidget", checked=True), View("SeekBar", "seekbar", percent=0)
    field, done = View("EditText", "android:id/edit", "old"), []
    ok = View("Button", "android:id/button1", "OK", on_tap=lambda: done.append(field.text))
    themes = [
        View("CheckedTextView", text=name, on_tap=lambda name=name: done.append(name)) for name in ("Light", "Dark")
    ]
    rows = [
        row("Sync", switch, on_tap=lambda: setattr(switch, "checked", not switch.checked)),
        row("Theme", on_tap=lambda: fake.open_popup(*themes)),
        row("Nickname", on_tap=lambda: fake.open_popup(field, ok)),
        row("Usual speed", track),
    ]
    below = [row("Sign out", on_tap=lambda: done.append("out"))]
    screen[:] = [View("RecyclerView", children=rows, on_swipe=lambda _: setattr(screen[0], "children", below))]
    assert "switch_widget" not in registry.run("pod#_look")
    registry.run('pod#sync(true); pod#theme("Dark"); pod#nickname("Ada"); pod#speed.setting(75)')
    assert (switch.checked, done, track.percent) == (True, ["Dark", "Ada"], 75)
    registry.run("pod#sync(false); pod#sign_out")
    assert (switch.checked, done[-1]) == (False, "out")


def test_a_raw_tap_on_a_preferences_switch_obeys_its_rule(tmp_path, fake, screen):
    switch = View("Switch", "switchWidget", checked=True)
    screen[:] = [View("RecyclerView", children=[row("Sync", switch, on_tap=print)])]
    with Registry([], grants="pod", archived="pod/sync") as registry:
        registry.register_app(written(tmp_path, FILES), "pod", **fake.settings)
        with pytest.raises(ActionError, match="archived"):
            registry.run('pod#_mouse("click", 50, 450)')
    assert switch.checked


def test_a_slider_is_set(registry, screen):
    screen.append(track := View("SeekBar", "speed", percent=50))
    for percent in (0, 30, 100):
        assert (
            registry.invoke("pod", "speed", {"percent": percent}).text == f"Tapped at about {percent}% of its length."
        )
        assert track.percent == percent
    with pytest.raises(ActionError, match="from 0 to 100"):
        registry.invoke("pod", "speed", {"percent": 101})


def test_a_dialog_button_needs_its_own_text(registry, fake, screen):
    done = []
    confirm = View("Button", "android:id/button1", "Publish", on_tap=lambda: done.append(confirm.text))
    screen.append(View("Button", "erase", "Erase", on_tap=lambda: fake.open_popup(confirm)))
    registry.invoke("pod", "erase")
    with pytest.raises(ActionError, match="not in view"):
        registry.invoke("pod", "dialog_erase")
    confirm.text = "ERASE"
    with pytest.raises(ActionError, match="not in view"):
        registry.invoke("pod", "erase")
    registry.invoke("pod", "dialog_erase")
    assert done == ["ERASE"]


def test_a_compose_app_gets_a_warning_and_runs_by_label(tmp_path, fake, screen):
    done = []
    field = View("EditText", children=[View("TextView", text="Episode title")])
    switch, track = View("View", checked=False), View("SeekBar", percent=0)
    screen += [
        field,
        View("View", children=[View("TextView", text="Download at night"), switch]),
        View("View", children=[View("TextView", text="Volume"), track]),
        View("View", children=[View("TextView", text="Save episode"), View("View")], on_tap=lambda: done.append(1)),
    ]
    files = MANIFEST | {"Main.kt": 'class MainActivity : ComponentActivity() { fun f() = setContent { Text("Pod") } }'}
    with Registry([]) as registry:
        with pytest.warns(UIMCPWarning, match="Main.kt: it uses Jetpack Compose"):
            registry.register_app(written(tmp_path, files), "pod", **fake.settings)
        registry.grant("pod")
        registry.run('pod#"Episode title"("One"); pod#"Download at night"(true); pod#Volume(40); pod#"Save episode"')
    assert (field.text, switch.checked, track.percent, done) == ("One", True, 40, [1])
