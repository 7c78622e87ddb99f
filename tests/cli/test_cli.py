import json
import sys

import pytest

from tests.support import DEMO, FIXTURES, ROOT, need_modules
from tests.support.cli import uimcp
from tests.support.logs import RECORD

CATALOG = DEMO / "catalog.json"


def test_the_demo_plays_every_policy_against_real_servers(tmp_path):
    need_modules("mcp")
    result = uimcp("demo", "--lexical", "--all", "--conversations-a-month", "500", "--html", tmp_path / "demo.html")
    assert result.returncode == 0, result.stderr
    text = " ".join(result.stdout.split())
    assert "90 tools, 1 conversation, 30 turns" in text and "The model is scripted" in text
    assert text.startswith("This library pays off here: use directory") and "at 500 conversations a month" in text
    assert text.index('policy="directory", embeddings=None') < text.index("Today") < text.index("LangChain's best")
    lines = result.stdout.partition("Every strategy")[2].splitlines()
    rows = {line.split()[0]: line.split()[1:] for line in lines if line.count("$") == 2}
    assert [row[4] for row in rows.values()] == ["0"] * 7
    assert 5 * int(rows["lean"][1].replace(",", "")) < int(rows["bind-everything"][1].replace(",", ""))
    assert "<svg" in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_inspect_counts_tokens_by_server_and_by_tool():
    report = json.loads(uimcp("inspect", CATALOG, "--json").stdout)
    assert [len(server["tools"]) for server in report["servers"] if server["name"] == "codehost"] == [14]
    tools = [tool for server in report["servers"] for tool in server["tools"]]
    assert len(tools) == report["tools"] == 90
    assert sum(tool["tokens"] for tool in tools) == report["tokens"] > report["distilled"] > 5000


def test_inspect_takes_a_live_config_names_a_dead_server_and_saves(tmp_path):
    need_modules("mcp")
    servers = {"ok": {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers | {"gone": {"command": "no-such-program"}}}))
    result = uimcp("inspect", tmp_path / "mcp.json", "--save", tmp_path / "saved.json")
    assert result.returncode == 0 and "ok/count" in result.stdout and "Binding all 9 tools" in result.stdout
    assert "warning: MCP server 'gone' is unavailable" in result.stderr
    hits = json.loads(uimcp("find", tmp_path / "saved.json", "process id", "--lexical", "--json", "-k", "1").stdout)[
        "hits"
    ]
    assert [hit["id"] for hit in hits] == ["ok/pid"]


def test_a_servers_text_is_printed_as_text(tmp_path):
    tool = {"name": "paint[/red]\x1b[2J", "description": "Paint [bold]it[/bold] \x1b]0;title\x07 \x9b31m now"}
    (tmp_path / "odd.json").write_text(json.dumps([tool]))
    output = uimcp("find", tmp_path / "odd.json", "paint", "--lexical").stdout
    assert "[bold]it[/bold]" in output and not set(output) & {"\x1b", "\x07", "\x9b"}


def test_compare_takes_prices_and_strategies():
    options = [
        "--strategy",
        "lean",
        "--price",
        "input=1",
        "--price",
        "Cache-Read=$0.5",
        "--lexical",
        "--json",
    ]
    report = json.loads(uimcp("compare", CATALOG, DEMO / "conversation.jsonl", *options).stdout)
    assert report["prices"] == {"input": 1, "output": 5, "cache_read": 0.5, "cache_write": 1.25}
    assert list(report["strategies"]) == ["bind-everything", "lean"]


def test_compare_takes_policy_fields_allow_and_a_models_name(tmp_path):
    (tmp_path / "log.jsonl").write_text(json.dumps(RECORD))
    options = "--policy Directory --policy top-k=0 --allow memory/* --provider openai:gpt-4o"
    result = uimcp("compare", CATALOG, tmp_path / "log.jsonl", *options.split(), "--lexical", "--json")
    report = json.loads(result.stdout)
    assert list(report["strategies"]) == ["bind-everything", "directory", "langchain-bind", "langchain-dispatch"]
    assert report["strategies"]["directory"]["failed"] == 0 and report["prices"]["cache_read"] == 1.5
    assert report["strategies"]["bind-everything"]["bound"] < 2000


@pytest.mark.parametrize(("rules", "searches"), [("", 0), ("--read-first forget", 1)])
def test_compare_takes_which_tools_may_run_unread(tmp_path, rules, searches):
    (tmp_path / "log.jsonl").write_text(json.dumps(RECORD))
    options = f"--strategy directory --policy top-k=0 --read-only * {rules} --lexical --json"
    report = json.loads(uimcp("compare", CATALOG, tmp_path / "log.jsonl", *options.split()).stdout)
    assert report["strategies"]["directory"]["searches"] == searches


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "nowhere.json"], "Cannot read nowhere.json"),
        (["find", ROOT / "LICENSE", "a"], "line 1, column 1: not valid JSON"),
        (["compare", CATALOG, FIXTURES / "catalog_v1.json"], 'expected an object with "turns"'),
        (["compare", CATALOG, DEMO / "conversation.jsonl", "--price", "input"], "is not KIND=DOLLARS"),
        (["compare", CATALOG, DEMO / "conversation.jsonl", "--model", "nobody:x"], "Cannot set up the model"),
    ],
    ids=range(5),
)
def test_a_failure_is_one_plain_line_and_a_non_zero_exit(arguments, message):
    result = uimcp(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ") and message in result.stderr and "Traceback" not in result.stderr


def test_it_is_a_failure_when_no_server_starts(tmp_path):
    need_modules("mcp")
    (tmp_path / "mcp.json").write_text('{"servers": {"gone": {"command": "no-such-program"}}}')
    result = uimcp("inspect", tmp_path / "mcp.json", "--json")
    assert result.returncode == 1 and "gone failed" in result.stderr


def test_a_named_model_plays_and_writes(providers, tmp_path):
    need_modules("langchain_openai", "langgraph.store.sqlite")
    environment = {"OPENAI_BASE_URL": providers.url, "OPENAI_API_KEY": "unused"}
    options = ["--model", "openai:gpt-4o", "--json"]
    (tmp_path / "log.jsonl").write_text('{"turns": [{"user": "Hi", "calls": [{"tool": "search"}]}]}')
    providers.script += [("search", {}), "Done.", "Done."]
    played = ["compare", FIXTURES / "catalog_v1.json", tmp_path / "log.jsonl", "--strategy", "lean", "--lexical"]
    report = json.loads(uimcp(*played, *options, **environment).stdout)
    assert [row["reach"] for row in report["strategies"].values()] == [1, 0]
    providers.script += ['{"description": "Jot."}'] * 2
    for _ in range(2):  # the script has run out by the second time, so that must come from the store
        result = uimcp("optimize", FIXTURES / "catalog_v1.json", "--lossy", *options, **environment)
        assert json.loads(result.stdout)["tools"]["notes/add.note"]["description"] == "Jot."
