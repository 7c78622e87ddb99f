"""What the `langchain_uimcp` logger says, and what it never says."""

import contextlib
import logging
import uuid

import pytest
from langchain_core.messages import AIMessage

from langchain_uimcp import ActionError, Catalog, Macros, Policy, Registry
from langchain_uimcp.calls import log
from langchain_uimcp.monitoring import request_log
from langchain_uimcp.server.tools import FixedTools
from tests.support.model import Scripted, call, find
from tests.support.serving import over_stdio
from tests.support.ways import Agent, demo_catalog

SECRET = "swordfish"
OPTIONS = {"archived": "merge_pull_request", "read_first": "create_issue", "allow": "codehost/*"}
# Each call, with the line that it gives wherever `directory` is the policy.
CALLS = [
    ({"name": "list_issues", "arguments": {"state": SECRET}}, "refused list_issues: invalid arguments (lacks repo)"),
    ({"name": "merge_pull_request", "arguments": {}}, "refused merge_pull_request: archived"),
    ({"name": SECRET, "arguments": {}}, "refused a call: no tool has that name"),
    ({"name": "read_channel", "arguments": {}}, "refused read_channel: not among this caller's tools"),
    ({SECRET: SECRET}, "refused a call: tools_call was not given a name and one object of arguments"),
    (
        {"name": "create_issue", "arguments": {"repo": SECRET, "title": SECRET}},
        "held back create_issue: its signature was not read",
    ),
]
SEARCH = ["list_branches", f"zzyzx {SECRET}"]


@pytest.fixture
def lines(caplog):
    """Returns a function that takes the lines logged since it was last called."""
    caplog.set_level(logging.DEBUG, "langchain_uimcp")

    def taken(level=logging.DEBUG):
        said = [r.getMessage() for r in caplog.records if r.name == "langchain_uimcp" and r.levelno == level]
        assert SECRET not in caplog.text
        caplog.clear()
        return [line.partition("] ")[2] or line for line in said]

    return taken


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_each_call_that_does_not_run_is_logged_once(way, mode, lines):
    script = [*(call("tools_call", **arguments) for arguments, _ in CALLS), find(SEARCH)]
    policy = Policy(preset="directory", listing_budget=300, top_k=0)  # too short for any signature
    agent = Agent(way, Scripted(script=script, insists=False), demo_catalog(), policy=policy, **OPTIONS)
    agent.say(f"My password is {SECRET}", mode)
    said = lines()
    assert said[1::2] == [
        *(line for _, line in CALLS),
        "searched for list_branches, 1 task; found list_branches; nothing matches 1",
    ]
    assert said[0].endswith(" of 13 tools (directory); bound tools_find, tools_call; 13 listed")
    assert "appended list_branches" in said[-1]


def test_direct_calls_are_logged(way, lines):
    script = [call("list_issues", repo=[SECRET]), call("merge_pull_request"), call("tools_find", query=[])]
    Agent(way, Scripted(script=script), demo_catalog(), policy="lean", **OPTIONS).say("Hello")
    assert lines()[1::2] == [
        "refused list_issues: invalid arguments",
        "refused merge_pull_request: archived",
        "refused tools_find: invalid arguments",
    ]


def test_the_policy_is_logged_once_for_a_thread_whatever_cache_reads_it_reports(way, lines):
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10, "input_token_details": {"cache_read": 5}}
    model, thread = Scripted(script=[find("list_issues"), AIMessage("Hi", usage_metadata=usage)]), uuid.uuid4().hex
    agent = Agent(way, model, demo_catalog())
    agent.say("Hello", thread=thread)
    assert lines(logging.INFO) == ["auto chose lean for scripted:script-1: the provider is not known to cache"]
    agent.say("Again", thread=thread)
    agent.say("And again", thread=thread)
    assert lines(logging.INFO) == []
    agent.say("Hello", thread="another")
    assert len(lines(logging.INFO)) == 1
    Agent(way, model, demo_catalog(), policy="lean").say("Hello")
    assert lines(logging.INFO) == []


def test_a_conversation_without_a_thread_id_is_logged_once(lines):
    bound = Agent("bind_tools", Scripted(provider="anthropic"), demo_catalog()).uimcp
    messages = ["Hello"]
    for _ in range(3):
        messages += [bound.invoke(messages), "Again"]
    assert lines(logging.INFO) == ["auto chose directory for anthropic:script-1: the provider caches"]


def test_explain_logs_nothing(way, lines, caplog):
    agent = Agent(way, Scripted(), demo_catalog())
    assert agent.uimcp.explain({"messages": ["List the issues"]}).policy == "lean"
    assert caplog.records == []


def test_control_characters_are_escaped(lines, caplog):
    Agent("node", Scripted(provider="a\x1b[2J\nb\u202e"), demo_catalog()).say("Hello", thread="one\r\ntwo")
    assert caplog.messages[0].startswith(r"[one\r\ntwo] auto chose lean for a\x1b[2j\nb\u202e:")
    assert all(line.isprintable() for line in caplog.messages)


def test_no_line_is_built_while_the_logger_is_off(way, monkeypatch, caplog):
    caplog.set_level(logging.WARNING, "langchain_uimcp")
    for module, name in [(log, "name_list"), (log, "shorten"), (request_log, "name_list"), (request_log, "thread_of")]:
        monkeypatch.delattr(module, name)
    script = [*(call("tools_call", **arguments) for arguments, _ in CALLS), find(SEARCH)]
    agent = Agent(way, Scripted(script=script, provider="anthropic"), demo_catalog(), **OPTIONS)
    assert agent.say("Hello")[-1].text == "Done."


def test_the_server_logs_the_same(lines):
    config = {"configurable": {"thread_id": "one"}}
    with Registry(demo_catalog(), archived=OPTIONS["archived"]) as registry:
        tools = FixedTools(Macros(registry), OPTIONS["allow"], read_first=[OPTIONS["read_first"]])
        tools.list_tools(config)
        assert lines() == ["sent tools_find, tools_call, run_opcodes for 13 tools (directory)"]
        config = {"configurable": {"thread_id": "a client that was sent no listing"}}
        for arguments, line in CALLS:
            with contextlib.nullcontext() if line.startswith("held back") else pytest.raises(ActionError):
                tools.answer("tools_call", arguments, config)
            assert lines() == [line]
        tools.answer("tools_find", {"query": SEARCH}, config)
        assert lines() == ["searched for list_branches, 1 task; found list_branches; nothing matches 1"]


def test_a_refused_step_is_logged(open_notes, lines):
    registry = open_notes(Catalog(embeddings=None))
    with pytest.raises(ActionError, match="not granted"):
        registry.run(f'notes#title("{SECRET}")')
    assert lines() == ["refused notes#title: not granted"]


def test_serve_verbose_writes_to_stderr(capfd):
    pytest.importorskip("mcp")
    with over_stdio("--verbose") as client:
        client.said("tools_find", query=SECRET)
    logged = capfd.readouterr().err
    assert logged.count("searched for 1 task; nothing matches 1") == 1
    assert SECRET not in logged
