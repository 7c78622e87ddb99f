"""Different callers never get one scope, and what was stored under a name still opens."""

import json
from types import SimpleNamespace

import pytest
from langgraph.store.memory import InMemoryStore
from pydantic import SecretStr

from langchain_uimcp import ConfigError, Macros, Memory, Registry, ToolResultCache
from tests.support import FIXTURES
from tests.support.cli import uimcp
from tests.support.model import Scripted, call
from tests.support.ways import Agent, demo_catalog


def signed_in(identity, **ids):
    return {"langgraph_auth_user": SimpleNamespace(identity=identity), **ids}


CALLERS = [
    {"user_id": "default"},
    {"user_id": "*"},
    {"user_id": 7},
    {"tenant_id": 7, "user_id": 7},
    {"user_id": "7\0tenant"},
    {"tenant_id": "a", "user_id": "b"},
    {"user_id": "a/b"},
    signed_in("7"),
    signed_in("a/b"),
    signed_in("a%2Fb"),
    signed_in("default"),
    signed_in("7", tenant_id="a"),
    signed_in("7", user_id="a"),
]


def restore(store, fixture):
    for item in json.loads((FIXTURES / fixture).read_text()):
        store.put(tuple(item["namespace"]), item["key"], item["value"])


def asking(store, ran=None, way="middleware", **options):
    """Returns a function that makes one call in a new thread, and gives the tools that the model was first shown."""
    model = Scripted()
    agent = Agent(way, model, demo_catalog(ran), store=store, policy="lean", **options)

    def ask(text, *steps, **caller):
        model.script += steps
        first = len(model.seen)
        agent.say(text, thread=str(first), **caller)
        return model.seen[first].shown

    return ask


def test_no_two_callers_share_a_cached_result(store):
    ran = []
    ask = asking(store, ran, result_cache=ToolResultCache("recall"))
    for caller in [*CALLERS, *CALLERS, {"user_id": "7"}]:
        ask("Hi", call("recall", query="q"), **caller)
    assert len(ran) == len(CALLERS)


def test_no_two_callers_share_habits():
    ask = asking(InMemoryStore(), warming=True)
    for caller in CALLERS:
        assert "list_channels" not in ask("Frobnicate", call("list_channels"), **caller)
        assert "list_channels" in ask("Frobnicate", **caller)


def test_a_name_covers_its_callers_until_one_is_picked(location):
    with Memory.open(location) as memory:
        store, ask = memory.store, asking(memory.store, warming=True)
        for caller in ({"user_id": 7}, signed_in("7"), signed_in("7")):
            ask("Hi", call("list_channels"), **caller)
        assert [Memory(store, "7", caller=each).habits()["turns"] for each in (None, "user", "authenticated")] == [
            3,
            1,
            2,
        ]
        assert Memory(store, "7", caller="user").forget() == 1
        assert Memory(store, "7").forget() == 2 and Memory(store, "7").records("usage") == []


def test_the_command_line_picks_a_caller(tmp_path):
    with Memory.open(tmp_path / "store.sqlite") as memory:
        for caller in ("user", "tenant"):
            Memory(memory.store, "7", caller=caller).save("macro", caller)
    done = uimcp("memory", "forget", "all", "--store", tmp_path / "store.sqlite", "--scope", "7", "--caller", "user")
    assert "Erased 1 record" in done.stdout


def test_a_record_stays_its_callers_when_an_operator_changes_it(store):
    operator, user, tenant = (Memory(store, "7", caller=each) for each in (None, "user", "tenant"))
    operator.save("macro", "shared", key="a")
    user.save("macro", "the user's", key="a")
    operator.save("macro", "changed", key="a")
    assert [[record.data for record in each.records("macro")] for each in (user, tenant)] == [["changed"], ["shared"]]


@pytest.mark.parametrize("caller", [{"user_id": "ann"}, signed_in("ann")])
def test_a_caller_keeps_the_habits_stored_under_its_name_alone(caller):
    store = InMemoryStore()
    restore(store, "store_v1.json")
    ask = asking(store, warming=True)
    assert "list_channels" in ask("Hi", **caller) and "list_channels" not in ask("Hi", user_id="bob")


def test_records_stored_by_kind_of_caller_open_whole(store):
    restore(store, "store_callers_v1.json")
    for caller in ("user", "tenant", "tenant_user", "authenticated", "custom"):
        memory = Memory(store, "a/b" if caller == "tenant_user" else "7", caller=caller)
        assert [record.data["project"] for record in memory.records("usage")] == [caller]
    for options, ids in [({}, {"user_id": 7}), ({"scope": "7"}, {})]:
        ask = asking(store, warming=True, **options)
        ask("Hi", **ids)  # this thread has the id of the one that stored the habit
        assert "list_channels" in ask("Hi", **ids)


def test_a_user_named_default_is_not_the_registrys_owner():
    with Registry(demo_catalog()) as registry:
        macros = Macros(registry)
        macros.run_macro("call list_channels()\n", config={"configurable": {"user_id": "default"}})
        found = [Memory(registry.internal.store, caller=each).records("macro_run") for each in (None, "user")]
    assert list(map(len, found)) == [0, 1]


@pytest.mark.parametrize("user", [SecretStr("ann"), object()])
def test_an_id_whose_text_does_not_identify_it_is_refused(user):
    with pytest.raises(ConfigError, match=r"user_id is a .* Give a string"):
        asking(InMemoryStore(), warming=True)("Hi", user_id=user)
