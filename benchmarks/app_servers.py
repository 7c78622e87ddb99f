"""Seeds the benchmark's apps, and serves Roundup. It runs in the Python that install_apps.sh makes.

Usage: `app_servers.py seed FOLDER`, or `app_servers.py roundup FOLDER PORT`.
"""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

USERS = ["ann.leeson", "ann.lee", "joann.lee", "bo.cheng", "bo.chen", "bo.chen2", "carla.diaz"]
ISSUES = ["VPN drops", "VPN drops at night", "Guest VPN drops", "Badge expired", "Badge expired twice"]
ISSUES += map(
    " ".join,
    product(
        ["Monitor", "Laptop", "Projector", "Phone", "Router", "Dock", "Headset", "Tablet", "Camera", "Server"],
        ["will not start", "runs hot", "is missing", "needs an update", "makes a noise"],
    ),
)
ISSUES += ["Printer offline again", "Printer offline", "Printer offline in the annex"]
STUDIES = ["resnet-lr-old", "resnet-lr", "resnet-lr-2", "bert-base-uncased", "bert-base", "distilbert-base"]
STUDIES += ["xgboost-depth-v2", "xgboost-depth", "lstm-dropout", "lstm-dropout-long", "svm-kernel", "gan-batch"]
TIDDLERS = ["Trip plan 2023", "Trip plan", "Old trip plan", "Bread recipe (rye)", "Bread recipe", "Banana bread recipe"]
TIDDLERS += ["Reading list archive", "Reading list", "Garden notes", "Garden notes, spring", "Car service", "Welcome"]


def seed_roundup(folder):
    from roundup import instance

    admin = [Path(sys.executable).with_name("roundup-admin"), "-i", folder]
    options = "tracker_web=http://127.0.0.1/,mail_domain=example.test,mail_host=localhost,mail_debug=mail.log"
    subprocess.run([*admin, "install", "classic", "sqlite", options], check=True, stdout=subprocess.DEVNULL)
    subprocess.run([*admin, "initialise", "admin"], check=True)
    database = instance.open(str(folder)).open("admin")
    for name in USERS:
        database.user.create(username=name, realname=name.replace(".", " ").title(), roles="User")
    for title in ISSUES:
        database.issue.create(title=title, priority=database.priority.lookup("bug"))
    database.commit()
    database.close()


def seed_optuna(folder):
    import optuna

    folder.mkdir()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for name in STUDIES:
        study = optuna.create_study(storage=f"sqlite:///{folder}/studies.db", study_name=name)
        study.optimize(lambda trial: trial.suggest_float("rate", 0, 1), n_trials=2)


def seed_tiddlywiki(folder):
    tiddlers = folder / "tiddlers"
    tiddlers.mkdir(parents=True)
    plugins = ["tiddlywiki/tiddlyweb", "tiddlywiki/filesystem"]
    themes = ["tiddlywiki/vanilla", "tiddlywiki/snowwhite"]
    (folder / "tiddlywiki.info").write_text(json.dumps({"plugins": plugins, "themes": themes}))
    (tiddlers / "default.tid").write_text("title: $:/DefaultTiddlers\n\nWelcome")
    for number, title in enumerate(TIDDLERS):
        fields = f"title: {title}\ntags: home\nmodified: 20240101120000000\ntype: text/vnd.tiddlywiki"
        (tiddlers / f"{number}.tid").write_text(f"{fields}\n\nNote number {number}.")


class ThreadingServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True


def serve_roundup(folder, port):
    """Serve the tracker with its administrator signed in, as it would be behind a single sign-on proxy."""
    from roundup.cgi.wsgi_handler import RequestDispatcher

    config = folder / "config.ini"
    config.write_text(config.read_text().replace("http://127.0.0.1/", f"http://127.0.0.1:{port}/"))
    tracker = RequestDispatcher(str(folder))

    def signed_in(environ, respond):
        return tracker(environ | {"REMOTE_USER": "admin"}, respond)

    make_server("127.0.0.1", port, signed_in, ThreadingServer).serve_forever()


if __name__ == "__main__":
    target = Path(sys.argv[2]).resolve()
    if sys.argv[1] == "seed":
        seed_roundup(target / "roundup")
        seed_optuna(target / "optuna")
        seed_tiddlywiki(target / "tiddlywiki")
    else:
        serve_roundup(target, int(sys.argv[3]))
