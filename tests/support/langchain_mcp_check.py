"""Run by a Python that has `langchain.mcp`, and so mcp 2, in place of the adapter."""

import asyncio

import pytest
from fastmcp import FastMCP
from langchain.mcp import MCPAdapter

from langchain_uimcp import Catalog
from tests.support.model import Scripted, find, use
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
