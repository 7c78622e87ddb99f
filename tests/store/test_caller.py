"""Nobody gets what another caller's run produced."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import RunControl, get_runtime
from langgraph.store.memory import InMemoryStore
from pydantic import SecretStr

from langchain_uimcp import (
    Catalog,
    ConfigError,
    Macros,
    Memory,
    Registry,
    ToolResultCache,
    UIMCPMiddleware,
    UIMCPWarning,
)
from tests.store.test_scopes import asking, restore
from tests.support.model import Scripted, call
from tests.support.processes import wait_until
from tests.support.stores import FlakyStore
from tests.support.ways import demo_catalog

READ, WRITE, CHANNELS = call("recall", query="q"), call("forget", memory_id="m"), call("list_channels")
STRANGERS = [
    ({}, {}),
    ({"thread_id": "a"}, {"thread_id": "b"}),
    ({"tenant_id": "acme"}, {"tenant_id": "acme"}),
    ({"tenant_id": "acme", "thread_id": "a"}, {"tenant_id": "acme", "thread_id": "b"}),
    ({"tenant_id": "acme", "thread_id": "a"}, {"tenant_id": "other", "thread_id": "a"}),
]


def player(tools, store=None, state_schema=None, **options):
    """Returns a function that plays one run, and gives its tools' results."""
    model = Scripted()
    agent = create_agent(model, middleware=[UIMCPMiddleware(tools, **options)], store=store, state_schema=state_schema)

    def play(*steps, mode="invoke", state=None, context=None, control=None, **configurable):
        model.script += steps
        given = {"messages": "Hi", **(state or {})}
        done = getattr(agent, mode)(given, {"configurable": configurable}, context=context, control=control)
        done = asyncio.run(done) if mode == "ainvoke" else done
        return [message.text for message in done["messages"] if message.type == "tool"]

    return play


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize("callers", STRANGERS)
def test_an_unnamed_run_gets_only_its_own_cached_results(callers, mode):
    ran, control = [], RunControl()
    play = player(demo_catalog(ran), result_cache=ToolResultCache("recall"))
    for caller in callers:
        play(READ, READ, mode=mode, control=control, **caller)
    assert len(ran) == 2


def test_unnamed_threads_keep_a_bounded_number_of_results_and_no_habits():
    store = InMemoryStore()
    play = player(demo_catalog(), store, result_cache=ToolResultCache("recall", max_entries=3), warming=True)
    for thread in range(8):
        play(READ, thread_id=thread)
    assert sorted(item.namespace[2] for item in store.search(("uimcp",))) == ["cache_epoch", *["cached_result"] * 3]


@pytest.mark.parametrize("callers", STRANGERS[1:])
def test_a_macro_learned_in_an_unnamed_thread_is_offered_to_no_other(callers):
    with Registry(demo_catalog()) as registry:
        macros, (first, second) = Macros(registry, auto_promote=True), callers
        first = {"thread_id": "a"} | first
        model = Scripted(script=[])
        uimcp = UIMCPMiddleware(registry.catalog, macros=macros, policy="directory")
        agent = create_agent(model, middleware=[uimcp])

        def offered(caller):
            return {row.name for row in uimcp.explain("Hi", config={"configurable": caller}).tools}

        before = offered(second)
        for turn in range(3):
            model.script += [CHANNELS, call("post_message", channel="c", text="DE89 3704")]
            agent.invoke({"messages": ["Hi", ("ai", "Yes?")] * turn + ["Pay"]}, {"configurable": first})
        assert offered(first) > before == offered(second)
        assert registry.internal.store.search(("uimcp",)) == []


@pytest.mark.parametrize("callers", STRANGERS)
@pytest.mark.parametrize(("scope", "pages"), [(None, 2), ("me", 1)])
def test_an_unnamed_run_keeps_its_page_to_itself(open_notes, callers, scope, pages):
    registry, sessions = open_notes(grants="notes"), []
    backend = registry.internal.app_table.get("notes").backend
    run = backend.run
    backend.run = lambda element, arguments, session: sessions.append(session) or run(element, arguments, session)
    play = player(registry.catalog, scope=scope)
    for caller in callers:
        play(*[call("run_opcodes", opcodes="notes#new")] * 2, **caller)
    threads = {caller.get("thread_id") for caller in callers}
    assert len(sessions) >= 4 and len(set(sessions)) == max(pages, len(threads))


def test_a_forked_worker_with_no_store_caches_nothing(monkeypatch):
    ran = []
    play = player(demo_catalog(ran), result_cache=ToolResultCache("recall"), scope="me")
    play(READ, READ)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    play(READ)
    assert len(ran) == 2


def test_a_program_for_one_user_keeps_its_released_records():
    store = InMemoryStore()
    restore(store, "store_v1.json")
    assert "list_channels" in asking(store, warming=True, scope="ann")("Hi")
    for record in Memory(store, "ann").records("usage"):
        Memory(store).save("usage", record.data)
    assert "list_channels" in asking(store, warming=True, scope="default")("Hi")
    assert "list_channels" not in asking(store, warming=True)("Hi")


class State(AgentState):
    customer: str


@dataclass
class Context:
    customer: str = field(repr=False)


@tool
def from_state(customer: Annotated[str, InjectedState("customer")]):
    """Get the orders."""
    return customer


@tool
def from_runtime(runtime: ToolRuntime):
    """Get the orders."""
    return runtime.state["customer"]


@tool
def from_config(config: RunnableConfig):
    """Get the orders."""
    return config["configurable"]["thread_id"]


@tool
def from_context():
    """Get the orders."""
    return get_runtime().context.customer


@tool
def from_secret():
    """Get the orders."""
    return get_config()["configurable"]["key"].get_secret_value()


@pytest.mark.parametrize("as_step", [False, True])
@pytest.mark.parametrize(
    ("orders", "given"),
    [
        (from_state, lambda who: {"state": {"customer": who}}),
        (from_runtime, lambda who: {"state": {"customer": who}}),
        (from_config, lambda who: {"thread_id": who}),
        (from_context, lambda who: {"context": Context(who)}),
        (from_secret, lambda who: {"key": SecretStr(who)}),
    ],
)
def test_a_result_is_not_served_to_a_run_with_other_inputs(orders, given, as_step):
    with Registry(Catalog([orders], embeddings=None)) as registry:
        macros = Macros(registry)
        macros.promote(f"call {orders.name}()\n", "get_orders")
        play = player(registry.catalog, None, State, macros=macros, result_cache=ToolResultCache("*"), scope="me")
        for who in ("alice", "bobby"):
            assert who in play(call("get_orders" if as_step else orders.name), **given(who))[-1]


def test_a_run_with_an_object_that_cannot_be_compared_is_not_cached():
    ran = []
    play = player(demo_catalog(ran), result_cache=ToolResultCache("recall"), scope="me")
    play(READ, READ, context=Context("ann"))
    play(READ, READ, context={"client": threading.Lock()})
    assert len(ran) == 3


def test_a_write_during_an_outage_clears_for_other_workers_with_no_further_call():
    class Connection(FlakyStore):
        def batch(self, ops):
            super().batch([])
            return database.batch(ops)

    ran, database, connection = [], InMemoryStore(), Connection()
    reader, writer = (
        player(demo_catalog(ran), store, result_cache=ToolResultCache("recall"), scope="me")
        for store in (database, connection)
    )
    reader(READ)
    connection.down = True
    with pytest.warns(UIMCPWarning, match="The store failed"):
        writer(WRITE)
    connection.down = False
    wait_until(lambda: reader(READ) and len(ran) == 3)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX file modes")
def test_a_store_is_for_its_owner_only(tmp_path):
    path, other, umask = tmp_path / "a" / "b" / "db", tmp_path / "notes.txt", os.umask(0o022)

    def modes():
        return {each.name: each.stat().st_mode & 0o777 for each in (tmp_path / "a").rglob("*")}

    try:
        with Memory.open(path):
            assert modes() == {"b": 0o700, "db": 0o600} and (tmp_path / "a").stat().st_mode & 0o777 == 0o700
        path.chmod(0o644)
        with closing(sqlite3.connect(path)) as older:
            older.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (c)")
            assert modes()["db-wal"] == 0o644
            with Memory.open(path):
                assert modes() == {"b": 0o700, "db": 0o600, "db-wal": 0o600, "db-shm": 0o600}
        other.write_text("not a store" * 99)
        with pytest.raises(ConfigError), Memory.open(other):
            pass
        assert other.stat().st_mode & 0o777 == 0o644
    finally:
        os.umask(umask)
