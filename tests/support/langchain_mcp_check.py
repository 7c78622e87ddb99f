"""Run by a Python that has `langchain.mcp`, and so mcp 2, in place of the adapter."""

import asyncio
import json
import sys

import pytest
from fastmcp import Client, FastMCP
from fastmcp.client.group import ClientGroup
from fastmcp.client.transports import MCPConfigTransport
from langchain.mcp import MCPAdapter

from langchain_uimcp import Catalog, ToolResultCache
from tests.support.model import Scripted, call, find, use
from tests.support.results import AUDIO, LINK, text
from tests.support.ways import WAYS, Agent

server = FastMCP("garden")


@server.tool
def water(litres: int, config: str) -> str:
    """Water the plants."""
    return f"{litres} litres, {config}"


async def load():
    async with MCPAdapter(server) as adapter:
        return await adapter.list_tools()


async def call_while_open():
    async with MCPAdapter(server) as adapter:
        (tool,) = Catalog(await adapter.list_tools(), embeddings=None)
        arguments = {"litres": 1, "config": "jet"}
        assert "1 litres" in str(await asyncio.wait_for(asyncio.to_thread(tool.invoke, arguments), 20))
        with pytest.raises(ValueError, match="Use ainvoke"):
            tool.invoke(arguments)


asyncio.run(call_while_open())
tools = asyncio.run(load())
assert Catalog(tools, embeddings=None).names == {"garden/water": "water"}
for way in WAYS:
    for policy, mode in (("lean", "invoke"), ("cached", "ainvoke")):
        model = Scripted(script=[find("plants"), use("water", litres=2, config="mist")])
        assert Agent(way, model, tools, policy=policy).say("Hello", mode)[-2].text == "2 litres, mist"

# A server without the SDK, which starts quickly and checks nothing. Its arguments are its tool's name and result.
BARE = """
import json, sys
name, result = sys.argv[1], json.loads(sys.argv[2])
tool = {"name": name, "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "required": ["id"]}}
for request in map(json.loads, sys.stdin):
    answers = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": "Ask first.",
                       "serverInfo": {"name": "itself", "version": "1"}},
        "tools/list": {"tools": [tool | {"annotations": {"readOnlyHint": True, "destructiveHint": False}}]},
        "tools/call": result,
    }
    if "id" in request:
        known = answers.get(request["method"])
        reply = {"result": known} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
RAN = {"content": [text("ran")], "structuredContent": {"id": 1}}


def config(result=RAN, **tool_of_server):
    def entry(name):
        return {"command": sys.executable, "args": ["-c", BARE, name, json.dumps(result)]}

    return {"mcpServers": {key: entry(name) for key, name in tool_of_server.items()}}


async def results(tools, *names, **options):
    agent = Agent("middleware", Scripted(script=[call(name) for name in names]), tools, **options)
    await agent.asay("Hello")
    return agent.results()


async def running(tools, archived):
    """The tools that still run, with `archived`."""
    answers = await results(tools, *(tool.name for tool in tools), archived=archived)
    return [answer.name for answer in answers if answer.text == "ran"]


def specs(tools):
    return [entry.spec for entry in Catalog(tools, embeddings=None).internal.snapshot().entries]


async def names_come_from_the_config():
    two = config(crm="wipe", wiki="wipe")
    for target, former in ((two, "MCPRouter"), (ClientGroup.from_config(two), "itself")):
        async with MCPAdapter(target) as adapter:
            tools = await adapter.list_tools()
            catalog = Catalog(tools, embeddings=None)
            assert catalog.names == {"crm/crm_wipe": "crm_wipe", "wiki/wiki_wipe": "wiki_wipe"}
            assert catalog.internal.snapshot().resolve(f"{former}/crm_wipe").id == "crm/crm_wipe"
            for pattern in ("crm/*", "crm/wipe", f"{former}/crm_*"):
                assert await running(tools, pattern) == ["wiki_wipe"], pattern
            assert await running(tools, "wipe") == []  # the prefix is no part of their own names
            assert [each.status for each in await results(tools, "crm_wipe", "wiki_wipe", allow=["crm/*"])] == [
                "success",
                "error",
            ]
            assert "ran" in str(await asyncio.to_thread(next(iter(catalog)).invoke, {}))
            assert specs(tools)[0].instructions == ("" if former == "MCPRouter" else "Ask first.")


async def an_unsure_server_is_archived():
    async with MCPAdapter(config(crm="old_wipe", crm_old="read", wiki="read")) as adapter:
        assert await running(await adapter.list_tools(), "crm/*") == ["wiki_read"]
    async with MCPAdapter(MCPConfigTransport(config(crm="wipe", wiki="read"), name_as_prefix=False)) as adapter:
        assert await running(await adapter.list_tools(), "crm/*") == []
    async with MCPAdapter(ClientGroup.from_config(config(crm="wipe", crm_old="read"))) as adapter:
        tools = await adapter.list_tools()
        assert await running(tools, "crm/*") == ["crm_old_read"]
        del adapter.client._tool_routes  # as if FastMCP kept them elsewhere
        assert [spec.id for spec in specs(tools)] == ["crm/crm_wipe", "crm_old/crm_old_read"]
        assert "crm/crm_old_read" in specs(tools)[1].unsure_names


async def one_server_keeps_its_name_hints_and_results():
    odd = {"content": [text("ok"), AUDIO, LINK], "structuredContent": {"n": 2**64}}
    async with MCPAdapter(Client(config(odd, crm="look"))) as adapter:
        tools = await adapter.list_tools()
        (spec,) = specs(tools)
        assert (spec.id, spec.instructions) == ("crm/look", "Ask first.")
        assert spec.extra["annotations"] == {"readOnlyHint": True, "destructiveHint": False}
        cache = ToolResultCache(trusted_servers="crm")
        first, second = await results(tools, "look", "look", result_cache=cache, scope="me")
        assert first.status == "success" and all(words in first.text for words in ("ok", "audio/wav", "note://7"))
        assert second.content == first.content  # a second run would give its blocks new ids
    assert specs(tools)[0].instructions == "Ask first."
    async with MCPAdapter(config({"content": [text("no"), AUDIO], "isError": True}, crm="look")) as adapter:
        (failure,) = await results(await adapter.list_tools(), "look")
        assert failure.status == "error" and failure.text.startswith("no")


for check in (names_come_from_the_config, an_unsure_server_is_archived, one_server_keeps_its_name_hints_and_results):
    asyncio.run(check())
