"""Runs each page's Python blocks and `uimcp` commands, in order, in a folder that has the files that they name.

Each agent that a block builds must reach a live tool, in the block or just after it. A `text` block that directly
follows code is what that code prints, where `...` stands for anything. Python that prints must have one.
"""

import ast
import asyncio
import contextlib
import doctest
import inspect
import io
import json
import logging
import re
import shlex
import shutil
import sys
import tomllib
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.pregel import Pregel
from typer.testing import CliRunner

from examples.scripted_model import TOOLS
from langchain_uimcp import Catalog, Macro, Meter, Registry, bind_tools
from langchain_uimcp.cli.main import _COMMANDS, _app_with
from tests.support import DEMO, ROOT, real_app
from tests.support.model import Scripted, Seen, call, find, use
from tests.support.web import need_chromium, serve

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
URL = "http://localhost:3000/"
PLAN = 'fill "What needs to be done?" "Buy milk" enter=true\nexpect "Buy milk"'
BOUND_MODEL = type(bind_tools(None, [], embeddings=None))
# The model's call for a word in the request. An agent is tried with the first that it has. The last is the default.
CALLS = {
    "issues": ("list_issues", {"repo": "acme/widgets"}),
    "trip": ("trip_weather", {"start": "Lyon", "end": "Oslo"}),
    "screen": ("run_opcodes", {"opcodes": 'todo#what_needs_to_be_done("Call Ann")'}),
    "": ("get_forecast", {"city": "Lyon"}),
}


class PageModel(Scripted):
    """The pages' `model`. It makes the call that a request asks for, searching if need be, and quotes the result."""

    def _next(self, messages, options):
        seen, last = Seen(list(messages), options.get("tools", []), options), messages[-1]
        request = next(each.text for each in reversed(messages) if each.type == "human").partition("\n\n<")[0]
        name, arguments = next(each for word, each in CALLS.items() if word in request)
        if not seen.tools:
            step = PLAN
        elif last.type == "tool" and last.name != "tools_find":
            step = AIMessage(last.text.partition("\n\n<")[0])
        elif name in seen.shown:
            step = use(name, **arguments)
        else:
            step = call(name, **arguments) if last.type == "tool" else find(name)
        self.script.append(step)
        return super()._next(messages, options)


def blocks(text):
    """Returns the language, the code and the output shown (or None) of each block."""
    pattern = r"^```(\w+)\n((?:(?!^```).)*)^```(?:\n+```text\n(.*?)^```)?"
    return [match.groups() for match in re.finditer(pattern, text, re.S | re.M)]


def results_in(messages):
    return [each for each in messages if each.type == "tool" and each.name != "tools_find"]


def ask(agent, request):
    """Returns the result of the tool that an agent calls for a request, or None if it lacks that tool."""
    config = {"configurable": {"thread_id": uuid.uuid4().hex, "user_id": "reader", "tools": ["*"]}}
    messages = [HumanMessage(request)]
    if isinstance(agent, Pregel):
        messages = agent.invoke({"messages": messages}, config)["messages"]
    else:
        runners = {tool.name: tool for tool in agent.tools}
        while (calls := (reply := agent.invoke(messages, config)).tool_calls) and calls[0]["name"] in runners:
            messages += [reply, runners[calls[0]["name"]].invoke(calls[0], config)]
    results = results_in(messages)
    return results[-1] if results and not re.search("no tool named|not a valid tool", results[-1].text) else None


def assert_prints(printed, shown):
    if Meter().totals["tokenizer"] == "estimate":  # the pages count with the real vocabulary, which needs a download
        printed, shown = (re.sub(r"\d[\d,]*", "0", text) for text in (printed, shown))
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    matches = doctest.OutputChecker().check_output(shown, printed, flags)
    assert matches, f"The code prints:\n{printed}"


class Reader:
    """Follows a page, as someone would who pastes its blocks into one notebook."""

    def __init__(self, folder, stack, monkeypatch):
        self.folder, self.stack, model = folder, stack, PageModel()
        self.names = {"model": model, "tools": TOOLS, "agent": create_agent(model, TOOLS)}
        self.values = list(self.names.values())
        self.working = []  # the graphs whose tools have run
        invoke, ainvoke = Pregel.invoke, Pregel.ainvoke

        async def noting_ainvoke(graph, *args, **kwargs):
            return self.note(graph, await ainvoke(graph, *args, **kwargs))

        monkeypatch.setattr(Pregel, "invoke", lambda graph, *a, **k: self.note(graph, invoke(graph, *a, **k)))
        monkeypatch.setattr(Pregel, "ainvoke", noting_ainvoke)

    def note(self, graph, state):
        if "__interrupt__" in state:  # its call has got as far as an approval rule
            self.working.append(graph)
        elif results := results_in(state.get("messages", ())):
            if results[-1].status == "success":
                self.working.append(graph)
            else:
                assert re.search("no tool named|not a valid tool|archived", results[-1].text), results[-1].text
        return state

    def follow(self, text):
        for language, code, shown in blocks(text):
            if language == "python":
                assert_prints(self.run_python(code), shown or "")
            elif language == "bash":  # .ci/run has the two commands that install
                printed = "".join(self.run_command(line) for line in code.splitlines() if line.startswith("uimcp "))
                assert_prints(printed, shown or "...")
            elif language == "macro":
                (self.folder / f"{Macro.parse(code).name}.macro").write_text(code)
            else:
                {"json": json.loads, "toml": tomllib.loads, "text": str}[language](code)

    def run_python(self, code):
        known = len(self.values)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            for statement in ast.parse(code).body:  # one at a time, since a block may give two agents one name
                compiled = compile(ast.Module([statement], []), "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(result := eval(compiled, self.names)):
                    asyncio.run(result)
                self.keep_new_values()
            text = printed.getvalue()
            for agent in self.values[known:]:
                if isinstance(agent, Pregel | BOUND_MODEL) and agent not in self.working:
                    result = next(filter(None, (ask(agent, f"Help me with the {word}.") for word in CALLS)), None)
                    assert result and result.status == "success", f"An agent reaches no tool: {result}\n{code}"
        return text

    def keep_new_values(self):
        for value in self.names.values():
            if not any(value is each for each in self.values):
                self.values.append(value)
                if isinstance(value, Catalog | Registry):
                    self.stack.callback(value.close)

    def run_command(self, line):
        arguments = shlex.split(line, comments=True)[1:]
        result = CliRunner().invoke(_app_with(_COMMANDS), arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
        return result.stdout


@pytest.fixture
def folder(tmp_path, monkeypatch, providers):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UIMCP_STORE", str(tmp_path / "own.sqlite"))
    monkeypatch.setenv("OPENAI_BASE_URL", providers.url)
    monkeypatch.setenv("OPENAI_API_KEY", "loopback")
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    providers.script.append(PLAN)
    server = {"command": sys.executable, "args": ["-P", str(DEMO / "server.py"), "codehost"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"codehost": server}}))
    shutil.copy(DEMO / "catalog.json", tmp_path)
    turns = json.loads((DEMO / "conversation.jsonl").read_text(encoding="utf-8"))["turns"]
    turns = [turn for turn in turns if any(call["tool"].startswith("codehost/") for call in turn["calls"])]
    (tmp_path / "conversations.jsonl").write_text(json.dumps({"turns": turns[:2]}))
    return tmp_path


@pytest.fixture
def reader(folder, monkeypatch):
    monkeypatch.setattr(logging.getLogger("langchain_uimcp"), "handlers", [])  # a page adds one
    with contextlib.ExitStack() as stack:
        yield Reader(folder, stack, monkeypatch)


# test_deployment.py runs the recipes, which need servers.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if b"```" in page.read_bytes() and page.stem != "deployment"], ids=lambda p: p.stem
)
def test_the_code_runs(page, reader, folder, providers):
    (folder / "billing").write_text("token")
    text = page.read_text(encoding="utf-8").replace("/run/secrets/", "")
    text = re.sub(r"https://\w+\.example\.com", providers.url, text)  # no test may reach another host
    if URL in text:
        need_chromium()
        (folder / "todomvc").symlink_to(real_app("web/todomvc"))
        text = text.replace(URL, reader.stack.enter_context(serve(folder / "todomvc")))
    reader.follow(text)


CLOSED_AT_ONCE = """
from langchain.agents import create_agent
from langchain_uimcp import Catalog, UIMCPMiddleware
with Catalog.from_mcp("mcp.json", embeddings=None) as catalog:
    agent = create_agent(model, middleware=[UIMCPMiddleware(catalog)])
agent = None
"""


@pytest.mark.parametrize(
    ("code", "after", "complaint"),
    [(CLOSED_AT_ONCE, "", "closed"), ("print('one')", "```text\ntwo\n```", "prints"), ("print('one')", "", "prints")],
    ids=["closed server", "other output", "no output"],
)
def test_a_wrong_page_fails(reader, code, after, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(f"```python\n{code}\n```\n\n{after}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
