"""Plans, recordings and tokens on three published apps that the code was not tuned on.

prove    reaches each goal with plain Playwright, to show that its check fails before and passes after
seat     gives one app's goals to `plan_tool`, with a player over HTTP as the model
summary  prints what the seats recorded
record   records a task in each app, and replays it with the same values and with new ones
tokens   runs scripted tasks through `uimcp serve` and through Playwright MCP
"""

import argparse
import json
import queue
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import web_tokens
from app_goals import CHROMIUM, GOALS, LOAD_SECONDS, LOOPBACK_ONLY, RECORDS, free_port, fresh_site
from common import print_table, read_lines
from langchain_core.language_models import SimpleChatModel
from playwright.sync_api import Error, sync_playwright

from langchain_uimcp import Catalog, Macros, Registry, UIMCPError, plan_tool

NEW_CONVERSATION = "=== This is a new conversation. Nothing from before applies. ===\n"
ALL_DONE = "ALL DONE"


@contextmanager
def registered(site, *flags):
    """Yield the macros of a registry that knows only the app's address."""
    with Registry(Catalog(), store=site.folder.parent / "store.sqlite", grants=site.app) as registry:
        registry.register_app(
            site.url, site.app, browser=CHROMIUM, browser_args=[LOOPBACK_ONLY, *flags], timeout=LOAD_SECONDS
        )
        yield registry, Macros(registry)


def prove(apps, goals):
    rows = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=[LOOPBACK_ONLY])
        for goal in goals:
            with fresh_site(apps, goal.app) as site, browser.new_page() as page:
                changes, requests = goal.changes(site.before, **goal.values), []
                assert all(site.before.get(key) != record for key, record in changes.items()), goal.text
                page.on("dialog", lambda dialog: dialog.accept())
                page.on("request", lambda request, seen=requests: seen.append(request.url))
                page.goto(site.url, timeout=LOAD_SECONDS * 1000)
                goal.by_hand(page, **goal.values)
                page.wait_for_timeout(500)
                faults = site.faults(goal)
                outside = [url for url in requests if url.startswith("http") and not url.startswith(site.url)]
                rows.append([goal.app, goal.text, faults or "passed", len(outside)])
    print_table("Plain Playwright", ["app", "goal", "check", "outside requests"], rows)


class Seat(HTTPServer):
    """Answers an empty POST with the waiting request. Any other POST is the reply, and gets the next request."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), SeatHandler)
        self.requests, self.replies, self.waiting = queue.Queue(), queue.Queue(), None


class SeatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        seat, reply = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if reply.strip() and seat.waiting not in (None, ALL_DONE):
            seat.replies.put(reply)
            seat.waiting = None
        seat.waiting = seat.waiting or seat.requests.get()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{seat.waiting}\n".encode())

    def log_message(self, *_):
        pass


class PlayedModel(SimpleChatModel):
    """Shows each request whole to the seat's player, and returns the player's text."""

    seat: Any
    transcript: list

    @property
    def _llm_type(self):
        return "played"

    def _call(self, messages, stop=None, run_manager=None, **options):
        assert not options, f"The player would not see {options}"
        request = "\n\n".join(f"[{message.type}]\n{message.text}" for message in messages)
        heading = "" if self.transcript else NEW_CONVERSATION
        self.seat.requests.put(heading + request)
        self.transcript.append({"request": request, "reply": self.seat.replies.get()})
        return self.transcript[-1]["reply"]


def play(apps, goal, seat):
    model = PlayedModel(seat=seat, transcript=[])
    call = {"type": "tool_call", "id": "1", "name": "ui_plan", "args": {"app": goal.app, "goal": goal.text}}
    with fresh_site(apps, goal.app) as site, registered(site) as (_, macros):
        try:
            message = plan_tool(model, macros).invoke(call, {"configurable": {"thread_id": "goal"}})
            status, result = message.status, str(message.text)
        except Exception:  # a crash fails this goal, and the player goes on to the next
            status, result = "crash", traceback.format_exc()
        faults = site.faults(goal)
        changed = site.records() != site.before
    outcome = {"reported": status == "success", "checked": not faults, "changed": changed, "faults": faults}
    calls = {"model_calls": len(model.transcript), "transcript": model.transcript}
    return {"app": goal.app, "goal": goal.text, "status": status, "result": result} | outcome | calls


def run_seat(apps, goals, port, results):
    results.parent.mkdir(parents=True, exist_ok=True)
    with results.open("x", encoding="utf-8") as lines, Seat(port) as seat:
        threading.Thread(target=seat.serve_forever, daemon=True).start()
        for goal in goals:
            print(json.dumps(play(apps, goal, seat)), file=lines, flush=True)
        seat.requests.put(ALL_DONE)
        threading.Event().wait(60)  # the player has yet to read that
        seat.shutdown()


def summarize(folder):
    results = [result for path in sorted(folder.glob("*.jsonl")) for result in read_lines(path)]
    for result in results:
        result["false_success"] = result["reported"] and not result["checked"]
        result["wrong_change"] = result["changed"] and not result["checked"]
    counted = ["reported", "checked", "false_success", "wrong_change", "model_calls"]
    rows = [[result["app"], result["goal"], *(int(result[key]) for key in counted)] for result in results]
    rows.append(["all", f"{len(results)} of {len(GOALS)} played", *(sum(r[key] for r in results) for key in counted)])
    print_table("Model-played goals", ["app", "goal", *(key.replace("_", " ") for key in counted)], rows)


def record_by_hand(site, macros, goal, port):
    """Return the macro that is recorded while a second client of the browser works the mouse and keyboard."""
    stop = threading.Event()
    with ThreadPoolExecutor() as pool, sync_playwright() as driver:
        recording = pool.submit(macros.record_app, site.app, "recorded", stop=stop, headless=True)
        try:
            page = recorded_page(driver, site, port, recording)
            goal.by_hand(page, **goal.values)
            assert not (faults := site.faults(goal)), faults
        finally:
            stop.set()
            macro = recording.result()  # if the recorder failed, that is the error to show
        return macro


def recorded_page(driver, site, port, recording):
    for _ in range(60):
        threading.Event().wait(1)
        if recording.done():
            recording.result()
        try:
            browser = driver.chromium.connect_over_cdp(f"http://127.0.0.1:{port}")
        except Error:
            continue
        for page in [page for context in browser.contexts for page in context.pages if page.url.startswith(site.url)]:
            page.set_default_timeout(LOAD_SECONDS * 1000)
            page.wait_for_load_state()
            page.wait_for_timeout(10_000)  # recording starts once the page has settled
            return page
    raise TimeoutError(f"The recorder did not open {site.url}")


def replay(apps, macro, recorded, goal):
    """Run a macro on fresh data, with the goal's values for those that were recorded, and say how it went."""
    new = {recorded.values[key]: value for key, value in goal.values.items() if value != recorded.values[key]}
    defaults = {name: schema.get("default") for name, schema in macro.schema["properties"].items()}
    if fixed := new.keys() - set(defaults.values()):
        return f"failed: no parameter for {sorted(fixed)}"
    with fresh_site(apps, goal.app) as site, registered(site) as (_, macros):
        try:
            macros.run_macro(str(macro), {name: new[old] for name, old in defaults.items() if old in new})
        except UIMCPError as error:
            return f"failed: {str(error)!r}; data changed: {site.records() != site.before}"
        if faults := site.faults(goal):
            return f"FALSE SUCCESS: {faults}"
    return "passed"


def record(apps, goals):
    rows = []
    for goal in [goal for goal in goals if goal.replay_values]:
        port = free_port()
        with fresh_site(apps, goal.app) as site, registered(site, f"--remote-debugging-port={port}") as (_, macros):
            macro = record_by_hand(site, macros, goal, port)
        print(macro, flush=True)
        rows.append([goal.app, goal.text, *(replay(apps, macro, goal, each) for each in (goal, goal.for_replay()))])
    print_table("Recordings, replayed on fresh data", ["app", "task", "same values", "new values"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["prove", "seat", "summary", "record", "tokens"])
    parser.add_argument("folder", type=Path, help="the folder that install_apps.sh filled; for summary, the results")
    parser.add_argument("--app", choices=list(RECORDS), help="run only this app; a seat needs it")
    parser.add_argument("--only", default="", help="run only the goals with this text")
    parser.add_argument("--port", type=int, default=8811, help="where a seat listens")
    parser.add_argument("--results", type=Path, default=Path("results"), help="the folder where a seat writes")
    given = parser.parse_args()
    folder = given.folder.resolve()
    goals = [goal for goal in GOALS if given.app in (None, goal.app) and given.only in goal.text]
    if given.mode == "summary":
        summarize(folder)
    elif given.mode == "seat":
        if not given.app:
            parser.error("a seat needs --app")
        run_seat(folder, goals, given.port, given.results / f"{given.app}.jsonl")
    else:
        {"prove": prove, "record": record, "tokens": web_tokens.compare}[given.mode](folder, goals)


if __name__ == "__main__":
    main()
