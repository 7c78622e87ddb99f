"""Credentials for each server and for each user, against a server that checks them."""

import asyncio
import contextlib
import contextvars
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import (
    Catalog,
    ConfigError,
    Macros,
    MCPOptimizer,
    Registry,
    ToolResultCache,
    UIMCPError,
    UIMCPMiddleware,
    UIMCPWarning,
    bind_tools,
)
from langchain_uimcp.mcp_client import http_client, sdk
from tests.support import need_modules
from tests.support.cli import output_of
from tests.support.model import Scripted, call, find
from tests.support.oauth_server import ProtectedServer
from tests.support.processes import wait_until
from tests.support.ways import Agent

need_modules("mcp")


@pytest.fixture
def server():
    with contextlib.closing(ProtectedServer()) as server:
        yield server


@pytest.fixture
def tokens(server):
    return {user: server.token_for(user) for user in ("ada", "bob", "cyd", "dee")}


@pytest.fixture
def connect(server, tokens):
    def by_user(config):
        return bearer(tokens[config["configurable"]["user_id"]])

    with contextlib.ExitStack() as stack:
        yield lambda auth=by_user, names=("crm",), **options: stack.enter_context(
            Catalog.from_mcp(
                {name: {"url": server.url} for name in names},
                auth=dict.fromkeys(names, auth),
                embeddings=None,
                **options,
            )
        )


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def as_user(user):
    return {"configurable": {"user_id": user}}


def tools_of(catalog, user):
    tools = bind_tools(Scripted(), catalog).tools_for(as_user(user))
    return {each.name: each for each in tools if not each.name.startswith("tools_")}


def run(runner, user="", **arguments):
    return runner.invoke({"name": runner.name, "args": arguments, "id": "1", "type": "tool_call"}, as_user(user))


class UserAgent(Agent):
    def say(self, text, mode="invoke", thread="main", **config):
        self.caller = self.config(thread, **config)
        return super().say(text, mode, thread, **config)

    def _tool(self, call):
        with ThreadPoolExecutor(1) as pool:
            tools = pool.submit(asyncio.run, self.uimcp.atools_for(self.caller)).result()
        return {each.name: each for each in tools}[call["name"]]


def auth_object(library, token):
    @dataclass
    class Bearer(pytest.importorskip(library).Auth):
        def auth_flow(self, request):
            request.headers.update(bearer(token))
            yield request

    return Bearer()


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_an_auth_object_in_a_mapping_signs_requests_and_its_token_is_masked(server, tokens, library):
    config = {"crm": {"transport": "streamable_http", "url": server.url, "auth": auth_object(library, tokens["ada"])}}
    with Catalog.from_mcp(config, embeddings=None) as catalog:
        whoami = next(iter(catalog))
        assert run(whoami).text == "I am ada"
        assert run(whoami, fail=True).text == "*** is no good"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_without_arguments_is_asked_for_each_request(server, tokens, connect, is_async):
    async def later():
        return bearer(tokens["ada"])

    whoami = next(iter(connect(later if is_async else lambda: bearer(tokens["ada"]))))
    del server.tokens[tokens["ada"]]
    refusal = run(whoami)
    assert refusal.status == "error" and "401" in refusal.text and "may have taken effect" not in refusal.text
    assert "uimcp login" not in refusal.text
    tokens["ada"] = server.token_for("ada")
    assert run(whoami).text == "I am ada"


@pytest.mark.parametrize(
    ("entry", "auth", "problem"),
    [
        ({"url": "http://127.0.0.1:1/mcp"}, {"cmr": dict}, "no server of the config"),
        ({"url": "http://127.0.0.1:1/mcp"}, {"crm": "a token"}, "is a str"),
        ({"url": "http://127.0.0.1:1/mcp"}, {"crm": None}, "is a NoneType"),
        ({"url": "http://127.0.0.1:1/mcp"}, httpx.BasicAuth("a", "b"), "by server"),
        ({"command": "python"}, {"crm": lambda config: {}}, "local command"),
    ],
)
def test_an_auth_that_cannot_be_used_is_refused(entry, auth, problem):
    with pytest.raises(ConfigError, match=problem):
        Catalog.from_mcp({"crm": entry}, auth=auth, embeddings=None)


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_each_user_sees_and_runs_only_their_own_tools(server, tokens, connect, way, mode):
    async def later(config):
        return bearer(tokens[config["configurable"]["user_id"]])

    model = Scripted()
    agent = UserAgent(way, model, connect(later) if mode == "ainvoke" else connect())
    assert not server.seen_tokens
    for user, other in [("ada", "bob"), ("bob", "ada")]:
        model.script, model.seen = [find("diary"), call(f"diary_{user}")], []
        assert agent.say("Read my diary.", mode, user, user_id=user)[-2].text == f"I am {user}"
        sent = str([seen.blocks for seen in model.seen])
        assert f"diary_{user}" in sent and f"diary_{other}" not in sent and f"Greet {other}" not in sent
    if way != "bind_tools":
        model.script = [call("diary_ada")]
        assert agent.say("Read hers.", mode, "bob", user_id="bob")[-2].status == "error"
    assert server.calls == [("ada", "diary_ada"), ("bob", "diary_bob")]
    assert sorted(server.sessions.values()) == ["ada", "bob"] and not server.crossed


@pytest.mark.parametrize("policy", ["directory", "cached", "lean"])
def test_a_thread_that_changes_hands_repeats_nothing_of_the_first_users_list(connect, policy):
    model = Scripted(script=[call("whoami")])
    agent = UserAgent("middleware", model, connect(), policy=policy)
    agent.say("Read my diary, slowly.", user_id="ada")
    assert "diary_ada" in str(model.seen[-1].blocks)
    agent.say("Read my diary, slowly.", user_id="bob")
    sent = str(model.seen[-1].blocks)
    assert "diary_bob" in sent and not any(text in sent for text in ("diary_ada", "for ada", "Greet ada"))


def test_nothing_of_a_user_is_in_the_catalog_or_its_remembered_names(server, connect, tmp_path, monkeypatch):
    monkeypatch.setenv("UIMCP_CACHE_DIR", str(tmp_path))
    catalog = connect()
    assert "diary_ada" in tools_of(catalog, "ada")
    assert (catalog.names, catalog.failures, catalog.search("diary")) == ({}, {}, [])
    assert not any("diary" in file.read_text() for file in tmp_path.glob("tool-names/*"))


def test_a_tool_that_reaches_another_user_does_not_act_for_the_first(server, connect):
    catalog = connect()
    hers = catalog.internal.snapshot(as_user("ada")).by_name
    assert run(hers["whoami"].tool, "bob").text == "I am bob"
    assert run(hers["diary_ada"].tool, "bob").status == run(hers["whoami"].tool, "nobody").status == "error"
    assert server.calls == [("bob", "whoami")]


@pytest.mark.parametrize("given", [RuntimeError("token-123456"), "token-123456", {"Authorization": "token-123456\n"}])
def test_a_user_whose_function_fails_gets_only_the_other_tools(server, connect, given):
    def auth(config):
        if isinstance(given, Exception):
            raise given
        return given

    catalog = connect(auth)
    catalog.add(tool("clock", description="Tells the time.")(lambda: "noon"))
    with pytest.warns(UIMCPWarning, match="'crm'.*auth function") as caught:
        assert list(tools_of(catalog, "ada")) == ["clock"]
    assert "123456" not in str(caught[0].message) and not server.seen_tokens


@pytest.mark.filterwarnings("error::langchain_uimcp.UIMCPWarning")
def test_none_means_no_access(server, connect):
    assert not tools_of(connect(lambda config: None), "ada") and not server.seen_tokens


def test_a_refused_user_gets_no_tools_and_a_warning(server, tokens, connect):
    tokens["bob"], catalog = "token-that-is-unknown", connect()
    with pytest.warns(UIMCPWarning, match="401"):
        assert not tools_of(catalog, "bob")
    assert "whoami" in tools_of(catalog, "ada")


def test_a_function_can_read_the_runs_context_and_return_an_auth_object(server, tokens, connect):
    @dataclass
    class Context:
        account: str

    objects = {user: auth_object("httpx", token) for user, token in tokens.items()}
    catalog = connect(lambda config: objects[get_runtime().context.account])
    for user in ("ada", "bob", "ada"):
        agent = create_agent(Scripted(script=[call("whoami")]), middleware=[UIMCPMiddleware(catalog)])
        reply = agent.invoke({"messages": ["Who am I?"]}, context=Context(user))
        assert reply["messages"][-2].text == f"I am {user}"
    assert len(server.sessions) == 3  # the runs name nobody, so each has its own


def test_a_token_that_is_new_each_time_works(server, connect):
    catalog = connect(lambda config: bearer(server.token_for("ada")), max_connections=2)
    agent = UserAgent("middleware", Scripted(script=[call("whoami")]), catalog)
    assert agent.say("Who am I?")[-2].text == "I am ada" and server.most_sessions == 2


def test_users_with_one_token_still_have_their_own_connections(server, tokens, connect):
    catalog = connect(lambda config: bearer(tokens["ada"]))
    assert tools_of(catalog, "ada").keys() == tools_of(catalog, "bob").keys() and len(server.sessions) == 2


def test_the_result_cache_tells_users_apart_by_their_credentials(server, tokens, connect):
    catalog, model = connect(lambda config: bearer(tokens[config["configurable"]["account"]])), Scripted()
    agent = UserAgent("middleware", model, catalog, result_cache=ToolResultCache("whoami"))
    server.has_private_tools = False
    for thread, user in enumerate(["ada", "bob", "ada"]):
        model.script = [call("whoami")]
        assert agent.say("Who am I?", thread=str(thread), user_id="desk", account=user)[-2].text == f"I am {user}"
    assert len(server.calls) == 2


def test_a_macros_steps_run_as_its_caller(server, connect):
    with Registry(connect(), store=InMemoryStore()) as registry:
        source = "macro read\ncall crm/diary_ada()"
        Macros(registry).run_macro(source, config=as_user("ada"))
        with pytest.raises(UIMCPError, match="diary_ada"):
            Macros(registry).run_macro(source, config=as_user("bob"))
    assert server.calls == [("ada", "diary_ada")]


@pytest.mark.filterwarnings("ignore::langchain_uimcp.UIMCPWarning")
def test_a_promoted_macro_serves_only_users_who_have_its_tools(server, connect):
    with Registry(connect(), store=InMemoryStore()) as registry:
        macros, model, source = Macros(registry), Scripted(), "macro read\ncall crm/diary_ada()"
        assert macros.check(source, config=as_user("bob")) and not macros.check(source, config=as_user("ada"))
        macros.promote(source, config=as_user("ada"))
        agent = UserAgent("middleware", model, registry.catalog, macros=macros, scope="default")
        for user, status in [("ada", "success"), ("bob", "error"), ("ada", "success")]:
            model.script = [call("read")]
            assert agent.say("Read.", thread=user, user_id=user)[-2].status == status
    assert server.calls == [("ada", "diary_ada")] * 2


def test_names_depend_on_no_other_user_and_approval_rules_hold(server, connect):
    catalog = connect(names=("crm", "mail"))
    catalog.remove("*/slow")
    assert set(tools_of(catalog, "ada")) == {"crm_whoami", "crm_diary_ada", "mail_whoami", "mail_diary_ada"}
    middleware = [UIMCPMiddleware(catalog), HumanInTheLoopMiddleware({"whoami": True})]
    agent = create_agent(Scripted(script=[call("crm_whoami")]), middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"user_id": "ada", "thread_id": "1"}}
    assert agent.invoke({"messages": [HumanMessage("Who am I?")]}, config)["__interrupt__"] and not server.calls


def test_users_with_equal_lists_share_an_index(server, connect):
    server.has_private_tools, catalog = False, connect()
    first, second = (catalog.internal.snapshot(as_user(user)) for user in ("ada", "bob"))
    assert len(first.entries) == 2 and first.index is second.index


def test_the_optimizer_keeps_users_apart(connect):
    model = Scripted()
    agent = UserAgent("middleware", model, connect(), optimizer=MCPOptimizer())
    for user, other in [("ada", "bob"), ("bob", "ada")]:
        model.script = [call("slow")]
        assert agent.say("Take a while.", thread=user, user_id=user)[-2].text == f"I am {user}"
        assert f"diary_{user}" in (sent := str(model.seen[-1].blocks)) and f"for {other}" not in sent


def test_a_shared_connection_does_not_take_on_its_first_caller(server, tokens, connect):
    user = contextvars.ContextVar("user", default="dee")
    user.set("ada")
    whoami = next(iter(connect(lambda known=tokens: bearer(known[user.get()]))))
    assert run(whoami).text == "I am dee" and set(server.seen_tokens) == {tokens["dee"]}


def test_a_password_in_the_url_is_still_sent(server):
    server.tokens["Basic YWRhOnNlY3JldA=="] = "ada"
    with Catalog.from_mcp({"crm": {"url": server.url.replace("//", "//ada:secret@")}}, embeddings=None) as catalog:
        assert "crm/diary_ada" in catalog.names


def test_a_session_is_ended_when_the_program_exits(server, tokens):
    config = f"{{'crm': {{'url': {server.url!r}, 'auth': lambda: {bearer(tokens['ada'])}}}}}"
    program = f"from langchain_uimcp import Catalog; print(len(Catalog.from_mcp({config}, embeddings=None)))"
    assert output_of("-c", program) == "3\n" and not server.sessions


def test_idle_connections_close_and_come_back(server, connect):
    tools = tools_of(connect(idle_timeout=0.1), "ada")
    assert run(tools["slow"], "ada").text == "I am ada"
    wait_until(lambda: not server.sessions)
    assert run(tools["whoami"], "ada").text == "I am ada"


def test_connections_are_bounded_and_busy_ones_are_not_cut(server, tokens, connect):
    catalog = connect(max_connections=2)
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda user: run(tools_of(catalog, user)["slow"], user).text, [*tokens] * 2))
    assert texts == [f"I am {user}" for user in tokens] * 2
    assert server.most_sessions == 2 and not server.crossed
    catalog.close()
    assert not server.sessions


def test_a_users_token_stays_out_of_results_and_logs(tokens, connect, caplog):
    caplog.set_level(logging.DEBUG)
    assert run(tools_of(connect(), "ada")["whoami"], "ada", fail=True).text == "*** is no good"
    assert caplog.records and tokens["ada"] not in caplog.text


async def test_the_event_loop_is_not_blocked(server, tokens):
    def auth(config):
        time.sleep(0.001)
        return bearer(tokens["ada"])

    catalog = Catalog.from_mcp({"crm": {"url": server.url}}, auth={"crm": auth}, embeddings=None)
    async with catalog:
        agent = UserAgent("node", Scripted(script=[call("whoami")]), catalog)
        with pytest.importorskip("blockbuster").blockbuster_ctx("langchain_uimcp"):
            assert (await agent.asay("Who am I?"))[-2].text == "I am ada"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_makes_connections_of_its_own(server, connect):
    catalog = connect()
    whoami = tools_of(catalog, "ada")["whoami"]
    if (child := os.fork()) == 0:
        try:
            os._exit(run(whoami, "ada").text != "I am ada")
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert run(whoami, "ada").text == "I am ada" and len(server.sessions) == 2


def test_connections_share_the_trusted_certificates_within_a_process(connect, monkeypatch):
    made, create, pid = [], sdk.http.create_ssl_context, os.getpid()
    monkeypatch.setattr(sdk.http, "create_ssl_context", lambda: made.append(create()) or made[-1])
    catalog = connect()
    for count, users in enumerate([("ada", "bob"), ("cyd", "dee")], 1):
        monkeypatch.setattr(http_client, "os", SimpleNamespace(environ=os.environ, getpid=lambda n=count: -pid - n))
        assert all("whoami" in tools_of(catalog, user) for user in users) and len(made) == count
