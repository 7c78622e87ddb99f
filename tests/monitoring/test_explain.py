"""`explain` on a state that was saved by another process."""

import gc
import itertools
import json
import os
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import message_to_dict
from langgraph.checkpoint.sqlite import SqliteSaver

from examples.scripted_model import TOOLS
from langchain_uimcp import ConfigError, UIMCPMiddleware
from tests.support import ROOT
from tests.support.explaining import OPTIONS, as_json
from tests.support.model import Scripted, find, use
from tests.support.ways import WAYS, Agent

POLICIES = [*itertools.product(["lean", "paper", "cached", "directory", "auto"], ["anthropic"]), ("auto", "scripted")]
WRITERS = {"model_dump": lambda message: message.model_dump(), "dumpd": dumpd, "message_to_dict": message_to_dict}


def test_a_new_process_explains_a_thread_as_its_own_did(tmp_path):
    expected = {}
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.sqlite")) as saver:
        for way, (policy, provider) in itertools.product(WAYS, POLICIES):
            script = [find("get_forecast"), use("get_forecast", city="Lyon"), "Rain.", find("create_order"), "Ready."]
            model, thread = Scripted(script=script, provider=provider), f"{way} {policy} {provider}"
            agent = Agent(way, model, TOOLS, saver=saver, policy=policy, **OPTIONS)
            agent.say("What should I pack for Lyon?", thread=thread)
            agent.say("Buy me an umbrella", thread=thread)
            state = agent.state(thread)
            live = agent.uimcp.explain(state, *([] if way == "bind_tools" else [model]))
            assert {verdict.name for verdict in live if verdict.bound} == model.seen[-1].shown
            expected[thread] = as_json(live)
            forms = {name: state | {"messages": list(map(write, state["messages"]))} for name, write in WRITERS.items()}
            (tmp_path / f"{thread}.json").write_text(json.dumps(forms | {"server": {"values": forms["model_dump"]}}))
    (tmp_path / "file").touch()
    environment = os.environ | {"UIMCP_CACHE_DIR": str(tmp_path / "file" / "no folder")}
    command = [sys.executable, "-m", "tests.support.explaining", tmp_path]
    explained = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment, timeout=120))
    assert explained.keys() == expected.keys()
    for thread, forms in explained.items():
        for form, explanation in forms.items():
            assert explanation == expected[thread], (thread, form)


def test_the_agent_need_not_be_kept():
    uimcp = UIMCPMiddleware(embeddings=None)
    with pytest.raises(ConfigError, match="pass it to create_agent first"):
        uimcp.explain(["Hello"])
    create_agent(Scripted(), TOOLS, middleware=[uimcp])
    gc.collect()
    assert uimcp.explain([{"type": "user", "content": "Get the weather forecast"}])["get_forecast"].bound


def test_a_thread_that_does_not_exist_is_named():
    agent = Agent("node", Scripted(), TOOLS)
    with pytest.raises(ConfigError, match="a state with 'messages'"):
        agent.uimcp.explain(agent.graph.get_state(agent.config("unknown")))
