"""Runs each recipe of docs/deployment.md as it is written, and then uses what it built."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from langgraph.types import Command

from tests.support import ROOT, need, need_modules
from tests.support.model import Scripted, call, find
from tests.support.ways import demo_catalog

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
MERGE = call("merge_pull_request", repo="a/b", number=1)
READ, CHANNELS = call("get_pull_request", repo="a/b", number=1), call("list_channels")
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


def blocks(heading, language):
    page = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.S | re.M)


class Recipe:
    def __init__(self, heading):
        self.ran, self.model = [], Scripted(provider="openai")
        self.names = {"model": self.model, "catalog": demo_catalog(self.ran)}
        for code in blocks(heading, "python"):
            exec(code, self.names)

    def play(self, graph, *steps, input=None, **configurable):
        """Returns the state, and the ids of the tools that ran."""
        self.ran.clear(), self.model.seen.clear()
        self.model.script += steps
        state = self.names[graph].invoke(input or {"messages": "Hello"}, {"configurable": configurable})
        return state, [tool for tool, _ in self.ran]


def test_roles():
    recipe = Recipe("Roles")
    assert recipe.play("agent", READ, thread_id="a")[1] == []
    assert recipe.play("agent", find("merge"), READ, CHANNELS, thread_id="b", role="reader")[1] == [
        "codehost/get_pull_request"
    ]
    assert not any("merge_pull_request" in seen.shown for seen in recipe.model.seen)
    for step in (MERGE, call("post_message", channel="c", text="Hi")):
        state, ran = recipe.play("agent", step, thread_id="c", role="maintainer")
        assert "__interrupt__" in state and ran == []
        yes = Command(resume={"decisions": [{"type": "approve"}]})
        assert len(recipe.play("agent", input=yes, thread_id="c", role="maintainer")[1]) == 1


def test_deepagents():
    recipe = Recipe("deepagents")
    for subagent in ("general-purpose", "triager", "reviewer"):
        task = call("task", description="Go", subagent_type=subagent)
        assert recipe.play("agent", task, MERGE, CHANNELS, READ)[1] == ["codehost/get_pull_request"]
        assert all(not seen.shown & {"merge_pull_request", "list_channels"} for seen in recipe.model.seen)


def test_hand_offs():
    recipe = Recipe("Hand-offs")
    steps = [find("get_pull_request"), CHANNELS, READ, call("transfer_to_chat"), READ, CHANNELS]
    assert recipe.play("swarm", *steps, thread_id="a")[1] == ["codehost/get_pull_request", "chat/list_channels"]
    first, last = recipe.model.seen[3], recipe.model.seen[-1]
    assert {"transfer_to_chat", "get_pull_request"} <= first.shown and "get_pull_request" not in last.shown
    assert recipe.play("team", call("transfer_to_chat"), READ, CHANNELS)[1] == ["chat/list_channels"]


@pytest.fixture
def project(tmp_path):
    """A folder with the reader's module, and a server whose tools never give the same answer twice."""
    shutil.copy(ROOT / "tests/support/my_project.py", tmp_path)
    (tmp_path / "server.py").write_text(
        "import itertools, os\n"
        "from mcp.server.fastmcp import FastMCP\n"
        "server, calls = FastMCP(log_level='ERROR'), itertools.count()\n"
        "for name in ('get_serial', 'merge'):\n"
        "    server.add_tool(lambda: f'{os.getpid()}-{next(calls)}', name, 'Gives a new serial number.')\n"
        "server.run()\n"
    )
    server = {"command": sys.executable, "args": [str(tmp_path / "server.py")]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"codehost": server}}))
    return tmp_path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(command, folder, port, **environment):
    """Gives a client once the server answers, and ends the server and its children afterwards."""
    environment = os.environ | OFFLINE | {"PYTHONPATH": str(ROOT)} | environment
    with (
        (folder / "server.log").open("w") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while True:
                with contextlib.suppress(httpx.TransportError):
                    client.get("/ok")
                    break
                assert not psutil.wait_procs([process], 0.2)[0]
            yield client
        finally:
            print((folder / "server.log").read_text())
            with contextlib.suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    each.kill()
            process.wait()


def request_for(tool):
    return json.dumps({"name": tool, "args": {}})


def test_langgraphs_server(project):
    langgraph = os.environ.get("UIMCP_TEST_LANGGRAPH")
    need(langgraph, "needs UIMCP_TEST_LANGGRAPH, the langgraph command of an environment with langgraph-cli[inmem]")
    heading, port = "LangGraph's server", free_port()
    (project / "agent.py").write_text(*blocks(heading, "python"))
    settings = json.loads(*blocks(heading, "json"))
    settings["graphs"]["stored"] = "./stored.py:graph"  # with the store API closed, only a graph can look
    (project / "stored.py").write_text(
        "from langgraph.graph import StateGraph\n"
        "async def look(state, runtime):\n"
        "    return {'namespaces': await runtime.store.alist_namespaces(prefix=('uimcp',))}\n"
        "graph = StateGraph(dict).add_node(look).set_entry_point('look').compile()\n"
    )
    (project / "langgraph.json").write_text(json.dumps(settings))
    options = ["--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
    with serving([langgraph, *shlex.split(*blocks(heading, "bash"))[1:], *options], project, port) as client:

        def post(user, path, **body):
            return client.post(path, json=body, headers={"Authorization": user}).raise_for_status().json()

        def status(user, tool):
            state = post(user, "/runs/wait", assistant_id="agent", input={"messages": request_for(tool)})
            return json.loads(state["messages"][-1]["content"])[1]

        assert [status("ann", "merge"), status("bob", "merge"), status("bob", "get_serial")] == [
            "success",
            "error",
            "success",
        ]
        record = {"namespace": ["uimcp", "ann"], "key": "k", "value": {}}
        for method, path, body in [
            ("POST", "/store/items/search", {"namespace_prefix": ["uimcp"]}),
            ("POST", "/store/namespaces", {}),
            ("GET", "/store/items?namespace=uimcp.ann&key=k", None),
            ("PUT", "/store/items", record),
            ("DELETE", "/store/items", record),
        ]:
            assert client.request(method, path, json=body, headers={"Authorization": "bob"}).status_code == 404
        namespaces = post("ann", "/runs/wait", assistant_id="stored", input={})["namespaces"]
    assert sorted(each[1][:3] for each in namespaces if each[2:] == ["usage", "authenticated"]) == ["ann", "bob"]
    assert "Blocking call" not in (project / "server.log").read_text()


def test_a_pre_forking_web_server(project):
    need_modules("flask", "gunicorn")
    heading, port = "A pre-forking web server", free_port()
    (project / "web.py").write_text(*blocks(heading, "python"))
    command = [sys.executable, "-m", *shlex.split(*blocks(heading, "bash")), "--bind", f"127.0.0.1:{port}"]
    with serving(command, project, port, UIMCP_STORE=str(project / "store.sqlite"), HOME=str(project)) as client:

        def ask(user, tool):
            reply = client.post("/ask", json={"question": request_for(tool)}, headers={"Authorization": user})
            worker, status, text = json.loads(reply.raise_for_status().json()["answer"])
            assert status == "success", text
            return worker, text

        def from_both_workers(user, tool):
            answers = {}
            with ThreadPoolExecutor(2) as pool:
                while len(answers) < 2:
                    answers |= dict(pool.map(ask, [user] * 2, [tool] * 2))
            return set(answers.values())

        assert len({text.partition("-")[0] for text in from_both_workers("ann", "merge")}) == 2
        _, cached = ask("ann", "get_serial")
        assert from_both_workers("ann", "get_serial") == {cached} != {ask("bob", "get_serial")[1]}
        ask("bob", "merge")
        assert cached not in from_both_workers("ann", "get_serial")
