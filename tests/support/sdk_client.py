"""Uses `uimcp serve` in front of `upstream.py` through the installed SDK's client, and prints what it saw.

sdk_client.py FOLDER legacy|auto URL, or with a command in place of the URL
"""

import asyncio
import contextlib
import json
import os
import re
import sys
from importlib.metadata import version

import mcp
import upstream
from mcp import types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

META = {"example.com/tenant": "north"}


def dumped(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def elicit(_, params):
    return types.ElicitResult(action="accept", content={"kind": f"{params.message} Rye."})


@contextlib.asynccontextmanager
async def connected(mode, target, changed):
    """Yield a client and its protocol version."""

    async def on_message(message):
        if isinstance(getattr(message, "root", message), types.ToolListChangedNotification):
            changed.set()

    command = mcp.StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    transport = stdio_client(command) if target[1:] else streamable_http_client(target[0])
    handlers = {"elicitation_callback": elicit, "message_handler": on_message}
    if version("mcp").startswith("1."):
        async with transport as streams, mcp.ClientSession(*streams[:2], **handlers) as session:
            handshake = await session.initialize()
            yield session, handshake.protocolVersion
    else:
        async with mcp.Client(transport, mode=mode, **handlers) as client:
            is_modern = client.protocol_version >= "2026"
            async with client.listen(tools_list_changed=True) if is_modern else contextlib.nullcontext():
                yield client, client.protocol_version


async def until(check):
    while not check():
        await asyncio.sleep(0.05)


async def main(folder, mode, *target):
    changed, progress, handle = asyncio.Event(), [], {}

    async def on_progress(*update):
        progress.append(update)

    def count(method):
        return sum(message.get("method") == method for message in upstream.received(folder, "bakery"))

    async with connected(mode, list(target), changed) as (client, protocol), asyncio.timeout(40):

        async def call(name, **arguments):
            given = {"name": name, "arguments": arguments, **handle}
            result = dumped(await client.call_tool("tools_call", given, progress_callback=on_progress, meta=META))
            if found := re.search(r'"(uimcp_session)": "(.+?)"', (result["content"] or [{}])[-1].get("text", "")):
                handle[found[1]] = found[2]
            return result

        discarded = [await call("discard"), await call("discard")]  # before the listing explains it
        seen = {"protocol": protocol, "discarded": discarded, "tools": dumped(await client.list_tools())["tools"]}
        await client.call_tool("tools_find", {"query": ["echo", "bake", "ask", "stall", "grow"], **handle})
        seen["resources"] = dumped(await client.list_resources())["resources"]
        seen["read"] = dumped(await client.read_resource("shop://orders/7"))["contents"]
        seen["prompts"] = dumped(await client.list_prompts())["prompts"]
        seen["prompt"] = dumped(await client.get_prompt("greet", {"who": "you"}))["messages"]
        seen["whole"] = await call("echo", result=upstream.EVERY_KIND)
        seen["list"] = await call("echo", result={"content": [], "structuredContent": [1]})
        seen["baked"], seen["asked"] = await call("bake"), await asyncio.gather(call("ask"), call("ask"))
        if not version("mcp").startswith("1."):  # mcp 1 does not tell a server that it has given up
            calls, cancellations = count("tools/call"), count("notifications/cancelled")
            stalled = asyncio.create_task(call("stall"))
            await until(lambda: count("tools/call") > calls)
            stalled.cancel()
            await until(lambda: count("notifications/cancelled") > cancellations)
        changed.clear()
        await call("grow")
        await changed.wait()
        seen["later"] = dumped(await client.list_tools())["tools"]
    print(json.dumps(seen | {"progress": progress, "handle": handle}))


asyncio.run(main(*sys.argv[1:]))
