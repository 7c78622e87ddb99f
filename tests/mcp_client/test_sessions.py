"""Sessions and lists against a loopback server. These run under both SDKs."""

import asyncio
import contextvars
import threading
import time

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, UIMCPMiddleware
from langchain_uimcp.catalog import snapshot
from langchain_uimcp.errors import ServerError
from langchain_uimcp.mcp_client import listing, pool
from langchain_uimcp.mcp_client.calls import CallHooks, call_hooks
from langchain_uimcp.mcp_client.protocol import RequestRefused
from tests.support.model import Scripted, calls, find, use
from tests.support.model import call as direct_call
from tests.support.session_server import SessionServer, tool

pytestmark = pytest.mark.filterwarnings("ignore::langchain_uimcp.UIMCPWarning")


def connect(server, **options):
    return Catalog.from_mcp({"crm": server.entry}, embeddings=None, **options)


def call(catalog, name="echo"):
    (found,) = (each for each in catalog if each.name == name)
    return found.invoke({"name": name, "args": {}, "id": "1", "type": "tool_call"})


@pytest.mark.parametrize("stateless", [False, True])
def test_a_catalog_passes_on_meta_and_other_requests(stateless):
    with SessionServer(stateless=stateless) as server, connect(server) as catalog:
        results, context = [], contextvars.copy_context()
        meta = {"traceparent": "t", "progressToken": "theirs", "io.modelcontextprotocol/logLevel": "debug"}
        context.run(call_hooks.set, CallHooks(on_result=results.append, meta=meta))
        context.run(call, catalog)
        assert {key for key in meta if server.ran[0]["_meta"].get(key) == meta[key]} == {"traceparent"}
        assert results[0]["content"] == [{"type": "text", "text": "ran for "}]
        assert catalog.internal.capabilities == {"crm": {"tools": {}, "resources": {}}}
        server.sessions.clear()
        read = asyncio.run(catalog.internal.request("crm", "resources/read", {"uri": "note://1"}))
        assert read["contents"] == [{"uri": "note://1", "text": "hello"}]
        with pytest.raises(RequestRefused) as refused:
            asyncio.run(catalog.internal.request("crm", "prompts/list", {}))
        assert refused.value.code == -32601
        with pytest.raises(ServerError, match="no shared MCP server named 'wiki'"):
            asyncio.run(catalog.internal.request("wiki", "prompts/list", {}))


def local(name, **fields):
    schema = {"type": "object", "properties": {}}
    return StructuredTool(name=name, description=f"Builds {name}.", args_schema=schema, func=lambda: "built", **fields)


def by_user(config):
    return {"Authorization": f"Bearer secret-of-{config['configurable']['user_id']}"}


def turn(catalog, *script, user="ann", configurable=(), **options):
    """Return a turn's tool results and its custom events."""
    agent = create_agent(Scripted(script=list(script)), middleware=[UIMCPMiddleware(catalog, **options)])
    config = {"configurable": {"user_id": user, **dict(configurable)}}
    parts = list(agent.stream({"messages": "Hello"}, config, stream_mode=["custom", "values"]))
    results = [message.text for message in parts[-1][1]["messages"] if message.type == "tool"]
    return results, [event for mode, event in parts if mode == "custom"]


BAD_REQUEST = 400, {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Bad Request"}}


@pytest.mark.parametrize("answer", [(404, None), (400, None), BAD_REQUEST])
def test_a_forgotten_session_is_renewed_within_the_call(answer):
    with SessionServer() as server, connect(server) as catalog:
        server.forgotten = answer
        server.sessions.clear()
        assert call(catalog).status == "success" and not catalog.failures
        assert len(server.ran) == 1 and server.count("initialize") == 2


@pytest.mark.parametrize("answer", [(400, None), BAD_REQUEST])
def test_a_400_that_is_about_the_call_is_not_sent_again(answer):
    with SessionServer() as server, connect(server) as catalog:
        server.intercept = lambda message, who: message["method"] == "tools/call" and answer
        assert "HTTP 400" in call(catalog).text
        assert server.count("tools/call") == server.count("initialize") == 1


class LockedAuth(httpx.Auth):
    __slots__ = ("user",)

    def __init__(self, user, password):
        self.user, self.password, self.lock = user, password, threading.Lock()

    def auth_flow(self, request):
        yield from httpx.BasicAuth(self.user, self.password).auth_flow(request)


def closure_auth(user, password):
    class Signed(httpx.Auth):
        def auth_flow(self, request):
            yield from httpx.BasicAuth(user, password).auth_flow(request)

    return Signed()


@pytest.mark.parametrize("make", [httpx.BasicAuth, LockedAuth, closure_auth])
def test_auth_objects_share_a_connection_only_if_they_were_made_alike(make):
    auth = {"crm": lambda config: make(config["configurable"]["account"], "password")}
    with SessionServer() as server, connect(server, auth=auth) as catalog:
        said = [turn(catalog, direct_call("echo"), configurable={"account": each})[0][0] for each in "aaba"]
        assert said[0] == said[1] == said[3] != said[2] and server.count("initialize") == 2


def test_the_agents_scope_says_whose_connection_it_is():
    auth = {"crm": lambda config: {"Authorization": "Bearer one-token"}}
    with SessionServer() as server, connect(server, auth=auth) as catalog:
        for user, team in [("ann", "red"), ("bob", "red"), ("ann", "blue")]:
            options = {"configurable": {"team": team}, "scope": lambda config: config["configurable"]["team"]}
            turn(catalog, direct_call("echo"), user=user, **options)
            assert server.count("initialize") == 1 + (team == "blue")
        assert len(server.ran) == 3


def test_a_users_own_tool_is_all_that_is_indexed_for_them(monkeypatch):
    def tools(who):
        return [tool("diary", f"Reads the {who.split('-')[-1]} journal.")]

    with SessionServer(tools) as server, connect(server, auth={"crm": by_user}) as catalog:
        catalog.add([local(f"report_{number}") for number in range(60)])
        turn(catalog, find("journal"), user="first", policy="cached")
        read, describe = [], snapshot.document_for
        monkeypatch.setattr(snapshot, "document_for", lambda entry: read.append(entry.id) or describe(entry))
        assert "diary" in turn(catalog, find("zebra"), user="zebra", policy="cached")[0][0]
        assert read == ["crm/diary"]
        assert "Nothing matches" in turn(catalog, find("zebra"), user="first", policy="cached")[0][0]
        assert not catalog.search("diary") and catalog.search("report 7")[0].name == "report_7"


@pytest.mark.parametrize("needs_it", [find("crm echo"), direct_call("echo")])
def test_only_a_turn_that_needs_a_silent_server_waits_for_it(needs_it, monkeypatch):
    monkeypatch.setattr(pool, "_SILENT_SECONDS", 0.05)
    answers = threading.Event()
    with SessionServer() as server, connect(server, auth={"crm": by_user}) as catalog:
        server.intercept = lambda message, who: answers.wait(60) and None
        catalog.add([local("report")])
        results, _ = turn(catalog, find("report"), use("report"), policy="cached")
        assert "'crm' is still connecting" in results[0] and results[1] == "built"
        wait = catalog.internal.servers.wait_for_user
        monkeypatch.setattr(catalog.internal.servers, "wait_for_user", lambda *given: answers.set() or wait(*given))
        (result,), _ = turn(catalog, needs_it, policy="cached")
        assert result.startswith(("Loaded echo", "ran for"))


@pytest.mark.parametrize("auth", [None, {"crm": by_user}])
def test_an_expired_list_is_fetched_at_its_next_use_and_not_before(auth, monkeypatch):
    monkeypatch.setattr(listing, "_PROMPT_SECONDS", 30)
    clock = [0]
    monkeypatch.setattr(listing, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with SessionServer(stateless=True) as server:
        server.list_fields = {"ttlMs": 60_000}
        with connect(server, auth=auth) as catalog:

            def names():
                return list(catalog.internal.snapshot({"configurable": {"user_id": "ann"}}).by_name)

            assert names() == ["echo"]
            server.tools, clock[0] = lambda who: [tool("echo"), tool("share")], 59
            assert names() == ["echo"]
            clock[0] = 61
            time.sleep(0.05)
            assert server.count("tools/list") == 1
            assert names() == names() == ["echo", "share"] and server.count("tools/list") == 2


def test_tools_that_a_model_cannot_use_are_left_out():
    for_app = {"_meta": {"ui": {"visibility": ["app"]}}}
    tools = [
        tool("pay", **for_app),
        tool("research", execution={"taskSupport": "required"}),
        tool("show", _meta={"ui": {"visibility": ["model", "app"]}}, execution={"taskSupport": "optional"}),
    ]
    with SessionServer(lambda who: tools) as server, connect(server) as catalog:
        catalog.add([local("adapted", metadata=for_app), local("wrapped", metadata={"mcp": {"tool": for_app}})])
        assert list(catalog.names) == ["crm/show"]


@pytest.mark.parametrize(("status", "auth"), [(401, {"crm": by_user}), (503, {"crm": by_user}), (503, None)])
def test_the_model_and_the_app_hear_of_a_server_within_allow(status, auth):
    with SessionServer() as server:
        server.intercept = lambda message, who: (status, None)
        with connect(server, auth=auth) as catalog:
            catalog.add([local("report")])
            script = (
                find("deals"),
                calls(("tools_call", {"name": "list_deals", "arguments": {}})),
                direct_call("list_deals"),
            )
            for allow in (None, ["report", "crm/list_*"]):
                results, events = turn(catalog, *script, policy="cached", allow=allow)
                assert len(results) == 3 and all("'crm'" in text and f"HTTP {status}" in text for text in results)
                assert {(e["type"], e["server"], e["needs_sign_in"]) for e in events} == {
                    ("mcp_unavailable", "crm", status == 401)
                }
                assert "secret-of" not in str((results, events)) and "no tool named" not in str(results)
            assert "crm" not in str(turn(catalog, *script, policy="cached", allow=["report", "*/get_*", "wiki/*"]))


def test_a_token_that_is_refused_later_is_reported_to_its_user_alone():
    with SessionServer() as server, connect(server, auth={"crm": by_user}) as catalog:
        turn(catalog)
        server.intercept = lambda message, who: who.endswith("ann") and (401, None)
        (result,), (event,) = turn(catalog, direct_call("echo"))
        assert "'crm'" in result and "sign in" in result and event["needs_sign_in"]
        assert turn(catalog, direct_call("echo"), user="bob") == (["ran for Bearer secret-of-bob"], [])
