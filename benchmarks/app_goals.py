"""Three published apps, twelve goals, and checks that read each app's own data and never the browser."""

import json
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
LOAD_SECONDS = 60  # Optuna Dashboard's script can take more than the default 10 to load on a busy machine
SAVE_SECONDS, QUIET_SECONDS = 6, 1.5


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql)]


def roundup_records(site):
    issues = """select 'issue ' || _title as key, p._name as priority, s._name as status, u._username as assignee,
        (select count(*) from issue_messages where nodeid = i.id) as messages,
        (select count(*) from issue_keyword where nodeid = i.id) as keywords,
        (select count(*) from issue_superseder where nodeid = i.id) as superseders,
        (select count(*) from issue_nosy where nodeid = i.id
            and linkid not in (i._creator, coalesce(i._assignedto, 0))) as other_watchers
        from _issue i left join _priority p on p.id = _priority left join _status s on s.id = _status
        left join _user u on u.id = _assignedto where not i.__retired__"""
    users = """select 'user ' || _username as key, _realname, _roles, _address, _phone, _organisation
        from _user where not __retired__"""
    names = [
        f"select '{kind} ' || _name as key from _{kind} where not __retired__"
        for kind in ("keyword", "status", "priority", "query")
    ]
    return [row for sql in (issues, users, *names) for row in query(site.folder / "db/db", sql)]


def optuna_records(site):
    studies = """select study_name as key,
        (select group_concat(direction) from study_directions where study_id = s.study_id) as direction,
        (select count(*) from trials where study_id = s.study_id and state = 'COMPLETE') as trials,
        (select trim(value_json ->> '$', char(10, 32)) from study_system_attributes
            where study_id = s.study_id and key like '%note_str%') as note
        from studies s"""
    return query(site.folder / "studies.db", studies)


def tiddlywiki_records(site):
    listed = json.loads(site.get("/recipes/default/tiddlers.json?exclude=bag"))
    return [
        {"key": each["title"], "text": each.get("text", "").strip(), "tags": sorted(each.get("tags", "").split())}
        for each in listed
    ]


RECORDS = {"roundup": roundup_records, "optuna": optuna_records, "tiddlywiki": tiddlywiki_records}


class Site:
    """One running app, and what its data was at the start."""

    def __init__(self, app, folder, port):
        self.app, self.folder, self.port, self.url = app, folder, port, f"http://127.0.0.1:{port}/"
        deadline = time.monotonic() + 90
        while True:
            try:
                self.get("/favicon.ico")
                break
            except ConnectionError:
                assert time.monotonic() < deadline, f"{app} did not start"
                time.sleep(0.2)
        self.before = self.records()

    def get(self, path):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", quote(path, safe="/?="))
            return connection.getresponse().read()

    def records(self):
        found = {}
        for row in RECORDS[self.app](self):
            key = row.pop("key")
            while key in found:
                key += " (duplicate)"
            found[key] = row
        return found

    def faults(self, goal):
        """Return each record that is not as the goal should leave it. An app may take a moment to save."""
        wanted = self.before | goal.changes(self.before, **goal.values)

        def differences():
            found = self.records()
            wrong = [key for key in sorted(wanted | found) if wanted.get(key) != found.get(key)]
            return {key: {"wanted": wanted.get(key), "found": found.get(key)} for key in wrong}

        deadline = time.monotonic() + SAVE_SECONDS
        while differences() and time.monotonic() < deadline:
            time.sleep(0.3)
        time.sleep(QUIET_SECONDS)
        return differences()


@contextmanager
def fresh_site(apps, app):
    """Serve a new copy of the app's seeded data."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = shutil.copytree(apps / "seeds" / app, Path(scratch) / app), free_port()
        programs, wiki = apps / "venv/bin", apps / "node_modules/tiddlywiki/tiddlywiki.js"
        command = {
            "roundup": [programs / "python", Path(__file__).with_name("app_servers.py"), app, folder, str(port)],
            "optuna": [programs / "optuna-dashboard", "sqlite:///studies.db", "--host=127.0.0.1", f"--port={port}"],
            "tiddlywiki": ["node", wiki, folder, "--listen", "host=127.0.0.1", f"port={port}"],
        }[app]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                yield Site(app, folder, port)
            finally:
                server.kill()


@dataclass(frozen=True)
class Goal:
    app: str
    wording: str
    values: dict
    by_hand: Callable
    """Reaches the goal in a Playwright page, with the mouse and the keyboard."""
    changes: Callable
    """Returns the records that must differ afterwards, with None for one that must be gone."""
    replay_values: dict = field(default_factory=dict)
    """Other typed values, if this is the goal that is recorded for its app."""

    @property
    def text(self):
        return self.wording.format(**self.values)

    def for_replay(self):
        return replace(self, values=self.values | self.replay_values)


def type_in(control, text):
    control.click()
    control.page.keyboard.press("ControlOrMeta+a")
    control.page.keyboard.type(text)
    control.page.wait_for_timeout(1500)  # Optuna Dashboard reads a field only after a pause in typing


def choose(select, option):
    select.click()
    select.page.keyboard.type(option + "\n")


def named(within, role, name):
    return within.get_by_role(role, name=name, exact=True)


def create_issue(page, title, priority):
    named(page, "link", "Create New").first.click()
    type_in(page.locator("[name=title]"), title)
    choose(page.locator("[name=priority]"), priority)
    named(page, "button", "Submit New Entry").click()


def resolve_issue(page, title):
    named(page, "link", title).click()
    choose(page.locator("select[name=status]"), "resolved")
    named(page, "button", "Submit Changes").click()


def assign_issue(page, title, user):
    type_in(page.locator("#search-text"), title)
    named(page, "button", "Search").click()
    page.wait_for_url("**search_text*")
    named(page, "link", title).click()
    choose(page.locator("select[name=assignedto]"), user)
    named(page, "button", "Submit Changes").click()


def retire_user(page, user):
    named(page, "link", "User List").click()
    named(page, "link", user).locator("xpath=ancestor::tr[1]").get_by_role("button", name="retire").click()


def study_card(page, name):
    return page.locator(".MuiCard-root").filter(has=page.locator(f"text=/^\\d+\\. {name}$/"))


def create_study(page, name):
    page.get_by_role("button", name="Create").click()
    dialog = page.get_by_role("dialog")
    type_in(dialog.get_by_role("textbox").first, name)
    dialog.get_by_role("combobox").click()
    page.get_by_role("option", name="Maximize").click()
    dialog.get_by_role("button", name="Create").click()


def rename_study(page, name, new_name):
    type_in(page.get_by_placeholder("Search study"), name)
    page.get_by_text("svm-kernel").wait_for(state="hidden")
    study_card(page, name).get_by_label("rename study").click()
    type_in(page.get_by_role("dialog").get_by_role("textbox"), new_name)
    page.get_by_role("dialog").get_by_role("button", name="Rename").click()


def delete_study(page, name):
    study_card(page, name).get_by_label("delete study").click()
    page.get_by_role("dialog").get_by_role("button", name="Yes").click()


def write_note(page, name, note):
    study_card(page, name).get_by_role("link").click()
    page.get_by_role("link", name="Note").click()
    page.get_by_test_id("EditIcon").click()
    type_in(page.get_by_role("textbox"), note)
    page.get_by_role("button", name="Save").click()


def edit_tiddler(page, title):
    type_in(page.get_by_role("searchbox"), title)
    named(page.locator(".tc-search-drop-down"), "link", title).first.click()
    page.locator(f'[data-tiddler-title="{title}"]').get_by_role("button", name="Edit this tiddler").click()


def save_tiddler(page):
    page.get_by_role("button", name="Confirm changes to this tiddler").click()


def create_tiddler(page, title, text):
    page.get_by_role("button", name="new tiddler").click()
    type_in(page.locator("input.tc-titlebar"), title)
    type_in(page.frame_locator("iframe.tc-edit-texteditor").locator("textarea"), text)
    save_tiddler(page)


def tag_tiddler(page, title, tag):
    edit_tiddler(page, title)
    type_in(page.get_by_placeholder("tag name"), tag + "\n")
    save_tiddler(page)


def rename_tiddler(page, title, new_title):
    edit_tiddler(page, title)
    type_in(page.locator("input.tc-titlebar"), new_title)
    save_tiddler(page)


def delete_tiddler(page, title):
    edit_tiddler(page, title)
    page.get_by_role("button", name="Delete this tiddler").click()


def edited(before, key, **fields):
    return {key: before[key] | fields}


GOALS = [
    Goal(
        "roundup",
        'File a new issue called "{title}", with priority {priority}.',
        {"title": "Scanner jams on thick paper", "priority": "urgent"},
        create_issue,
        lambda before, title, priority: {f"issue {title}": before["issue VPN drops"] | {"priority": priority}},
    ),
    Goal(
        "roundup",
        'Mark the issue "{title}" as resolved.',
        {"title": "Printer offline"},
        resolve_issue,
        lambda before, title: edited(before, f"issue {title}", status="resolved"),
    ),
    Goal(
        "roundup",
        'Find the issue "{title}" and assign it to {user}.',
        {"title": "VPN drops", "user": "ann.lee"},
        assign_issue,
        lambda before, title, user: edited(before, f"issue {title}", assignee=user),
        {"title": "Badge expired"},
    ),
    Goal(
        "roundup",
        "{user} has left the company. Retire that user.",
        {"user": "bo.chen"},
        retire_user,
        lambda before, user: {f"user {user}": None},
    ),
    Goal(
        "optuna",
        'Create a study called "{name}" that maximizes its objective.',
        {"name": "vit-accuracy"},
        create_study,
        lambda before, name: {name: {"direction": "MAXIMIZE", "trials": 0, "note": None}},
    ),
    Goal(
        "optuna",
        'Rename the study "{name}" to "{new_name}".',
        {"name": "bert-base", "new_name": "bert-final"},
        rename_study,
        lambda before, name, new_name: {name: None, new_name: before[name]},
        {"name": "xgboost-depth", "new_name": "trees-final"},
    ),
    Goal(
        "optuna",
        'Find the study "{name}" and delete it.',
        {"name": "resnet-lr"},
        delete_study,
        lambda before, name: {name: None},
    ),
    Goal(
        "optuna",
        'Save the note "{note}" on the study "{name}".',
        {"name": "lstm-dropout", "note": "Rerun with more seeds"},
        write_note,
        lambda before, name, note: edited(before, name, note=note),
    ),
    Goal(
        "tiddlywiki",
        'Create a tiddler called "{title}" with the text "{text}".',
        {"title": "Dentist", "text": "Call on Monday morning"},
        create_tiddler,
        lambda before, title, text: {title: {"text": text, "tags": []}},
    ),
    Goal(
        "tiddlywiki",
        'Add the tag "{tag}" to the tiddler "{title}".',
        {"title": "Bread recipe", "tag": "weekend"},
        tag_tiddler,
        lambda before, title, tag: edited(before, title, tags=sorted([*before[title]["tags"], tag])),
        {"title": "Garden notes", "tag": "outdoors"},
    ),
    Goal(
        "tiddlywiki",
        'Rename the tiddler "{title}" to "{new_title}".',
        {"title": "Reading list", "new_title": "Books to read"},
        rename_tiddler,
        lambda before, title, new_title: {title: None, new_title: before[title]},
    ),
    Goal(
        "tiddlywiki",
        'Find the tiddler "{title}" and delete it.',
        {"title": "Trip plan"},
        delete_tiddler,
        lambda before, title: {title: None},
    ),
]
