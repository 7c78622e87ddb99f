"""A server is killed, or we are."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support import ROOT, need_modules
from tests.support.live_mcp import live, run
from tests.support.processes import child, running, wait_until

STUBBORN = {"command": sys.executable, "args": [str(ROOT / "tests/support/bare_server.py"), "--stubborn"]}


def test_a_server_killed_in_mid_call_is_not_called_again_and_its_children_go_too(tmp_path):
    before = set(psutil.Process().children())
    with live({"bare": STUBBORN}) as catalog, ThreadPoolExecutor(2) as pool:
        server, its_child = json.loads(run(catalog, "pids").text)
        result = pool.submit(run, catalog, "work", log=str(tmp_path / "log"))
        wait_until(lambda: (tmp_path / "log").exists() and (tmp_path / "log").read_text())
        os.kill(server, signal.SIGKILL)
        assert "lost in mid-call. The call may have taken effect" in result.result().text
    assert (tmp_path / "log").read_text() == "ran\n"
    wait_until(lambda: not running(its_child))  # a process that was sent SIGKILL has yet to be scheduled
    assert set(psutil.Process().children()) <= before


def use_servers(pipe, log):
    with live({"idle": STUBBORN, "busy": STUBBORN}) as catalog:
        pipe.send([pid for name in ("idle", "busy") for pid in json.loads(run(catalog, f"{name}_pids").text)])
        run(catalog, "busy_work", log=log)


def test_no_server_outlives_our_own_killing(tmp_path):
    need_modules("mcp")
    with child(use_servers, str(tmp_path / "log")) as pipe:
        pids = pipe.recv()
        wait_until((tmp_path / "log").exists)
        assert len(pids) == 4 and all(map(running, pids))
    wait_until(lambda: not any(map(running, pids)))
