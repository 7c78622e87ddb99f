"""Sessions and lists against a loopback server. These run under both SDKs."""

import asyncio
import contextvars

import pytest

from langchain_uimcp import Catalog
from langchain_uimcp.errors import ServerError
from langchain_uimcp.mcp_client.calls import CallHooks, call_hooks
from langchain_uimcp.mcp_client.protocol import RequestRefused
from tests.support.session_server import SessionServer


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
