import json
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import ConfigError, Memory, UIMCPMiddleware, UIMCPWarning
from langchain_uimcp.store import best_effort
from tests.support.cli import uimcp
from tests.support.model import Scripted, call, find
from tests.support.processes import wait_until
from tests.support.stores import FlakyStore
from tests.support.ways import Agent, demo_catalog

CHANNELS, POST = call("list_channels"), call("post_message", channel="c", text="t")
GIST, FORGET = call("create_gist", filename="a", content=""), call("forget", memory_id="m")


def warmed(way, store, scope="default", **options):
    model = Scripted()
    agent = Agent(way, model, demo_catalog(), warming=True, store=store, scope=scope, **{"policy": "lean"} | options)

    def say(text, *steps, mode="invoke", thread=None, **config):
        """Plays a turn, in a new thread unless one is named, and gives what each model call was shown."""
        model.script += steps
        start = len(model.seen)
        agent.say(text, mode, thread or str(start), **config)
        return [(seen.before_hold or seen).shown for seen in model.seen[start:]]

    return say


@pytest.mark.parametrize("mode", ["invoke", "stream", "ainvoke", "astream"])
def test_words_lead_to_their_tool_in_later_threads_of_that_user_only(way, policy, mode):
    say = warmed(way, InMemoryStore(), None, policy=policy)
    assert "create_gist" not in say("Frobnicate it", GIST, mode=mode, user_id="ann")[0]
    assert "create_gist" in say("Please frobnicate", mode=mode, user_id="ann")[0]
    assert "create_gist" not in say("Please frobnicate", mode=mode, user_id="bob")[0]


def test_what_follows_what_is_learned_seen_and_erased(way, store):
    say = warmed(way, store)
    cold = say("Morning, key sk-12345 of a@example.com", GIST, call("recall"), FORGET)
    assert "forget" not in cold[1] and "forget" in say("Hello", GIST, thread="open")[1]
    habits = Memory(store).habits()
    assert (habits["starts_with"], habits["follows"]) == (
        ["codehost/create_gist"],
        {"codehost/create_gist": ["memory/forget"]},
    )
    assert habits["words"]["memory/forget"] == ["key", "morn"] and "memory/recall" not in habits["words"]
    assert Memory(store).forget("usage") == 2
    assert "forget" not in say("Hello", GIST, thread="open")[1]


def test_each_project_has_its_own_start():
    store = InMemoryStore()
    say = warmed("middleware", store)
    for _ in range(3):
        say("Morning", GIST, project="site"), say("Evening", FORGET, project="app")
    assert [Memory(store).habits(name)["starts_with"][0] for name in ("site", "app")] == [
        "codehost/create_gist",
        "memory/forget",
    ]
    uimcp_ = UIMCPMiddleware(demo_catalog(), warming=True, store=store, scope="default")
    site, app = (uimcp_.explain("Hi", config={"configurable": {"project": name}}) for name in ("site", "app"))
    assert site["create_gist"].bound and site["create_gist"].context > app["create_gist"].context


def test_a_search_finds_what_those_words_led_to():
    say = warmed("middleware", InMemoryStore(), policy="cached")
    say("Hi", CHANNELS)
    say("Frobnicate it", GIST)
    assert "create_gist" in say("Hi", find("frobnicate"))[1]


def test_a_habit_does_not_bring_back_an_archived_tool():
    store = InMemoryStore()
    warmed("middleware", store)("Frobnicate", GIST)
    assert not any(
        "create_gist" in shown
        for shown in warmed("middleware", store, archived="*gist")("Frobnicate", find("frobnicate"))
    )


async def test_an_async_store_and_a_user_in_the_context(tmp_path):
    from langgraph.store.sqlite.aio import AsyncSqliteStore

    @dataclass
    class Context:
        user_id: str

    async with AsyncSqliteStore.from_conn_string(str(tmp_path / "store.sqlite")) as store:
        middleware = [UIMCPMiddleware(demo_catalog(), warming=True)]
        agent = create_agent(
            Scripted(script=[CHANNELS, POST]), middleware=middleware, store=store, context_schema=Context
        )
        await agent.ainvoke({"messages": "Tell them"}, context=Context("ann"))
    place = ["--store", tmp_path / "store.sqlite", "--scope", "ann"]
    assert json.loads(uimcp("memory", "habits", *place, "--json").stdout)["turns"] == 1
    assert "Threads start with: chat/list_channels" in uimcp("memory", "habits", *place).stdout


def test_a_scope_of_your_own():
    store = InMemoryStore()
    warmed("node", store, scope=lambda config: config["configurable"]["team"])("Hi", GIST, team="ops", user_id="ann")
    assert [Memory(store, scope).habits()["turns"] for scope in ("ops", "ann")] == [1, 0]


def test_a_graph_with_only_a_checkpointer_is_shown_the_fix(way):
    with pytest.raises(ConfigError, match=r"compile\(store=\.\.\.\)"):
        warmed(way, None)("Hi")


def test_an_outage_fails_no_call(way):
    store = FlakyStore()
    say, store.down = warmed(way, store), True
    with pytest.warns(UIMCPWarning, match="The store failed") as caught:
        assert len(say("Frobnicate", GIST)) == 2
    store.down = False
    say("Frobnicate", GIST)
    assert len(caught) == 1 and "create_gist" in say("Frobnicate")[0]


def test_a_store_that_hangs_fails_no_call():
    store = FlakyStore()
    store.answering.clear()
    with pytest.warns(UIMCPWarning, match=r"The store failed \(TimeoutError\)"):
        assert len(warmed("middleware", store)("Hi", GIST, FORGET)) == 3
    store.answering.set()


def test_an_authenticated_user_cannot_claim_anothers_id():
    store = InMemoryStore()
    warmed("middleware", store, None)("Hi", GIST, user_id="bob", langgraph_auth_user=SimpleNamespace(identity="ann"))
    assert [Memory(store, scope).habits()["turns"] for scope in ("ann//bob", "bob")] == [1, 0]


def test_what_was_learned_while_the_store_hung_is_saved_on_its_return(monkeypatch):
    monkeypatch.setattr(best_effort, "_PATIENCE_SECONDS", 0.1)
    store = FlakyStore()
    say = warmed("middleware", store, None)
    store.answering.clear()
    with pytest.warns(UIMCPWarning, match="warming lags") as caught:
        for user in "abcde":
            say("Frobnicate", GIST, user_id=user)
    monkeypatch.undo()
    store.answering.set()
    wait_until(lambda: all(Memory(store, user).records("usage") for user in "abcde"))
    wait_until(lambda: "create_gist" in say("Frobnicate", user_id="e")[0])
    assert len(caught) == 1
