"""A stdio MCP server without an SDK, so that it starts at once and says exactly what a test wants.

upstream.py FOLDER NAME: it logs each message to FOLDER/NAME.log. It exits while FOLDER/NAME.down exists, and is silent
while FOLDER/NAME.slow does. FOLDER/NAME.json may replace its `tools`, `instructions` and `offers`.
"""

import json
import sys
import time
from pathlib import Path

INSTRUCTIONS = "Weigh the flour before you bake."
EVERY_KIND = {
    "content": [
        {"type": "text", "text": "one", "annotations": {"audience": ["user"], "priority": 0.5}},
        {"type": "image", "data": "aGk=", "mimeType": "image/png", "_meta": {"page": 1}},
        {"type": "text", "text": " two\r\n"},
        {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "file:///menu.rs", "name": "menu"},
        {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "aGk="}},
    ],
    "structuredContent": {"loaves": 2**70, "left": None},
    "_meta": {"oven": 3},
}
QUESTION = {"message": "Which?", "requestedSchema": {"type": "object", "properties": {"kind": {"type": "string"}}}}


def tool(name, description, properties=None, **more):
    schema = {"type": "object", "properties": properties or {}}
    return {"name": name, "description": description, "inputSchema": schema, **more}


TOOLS = [
    tool("bake", "Bake bread, with updates.", {"loaves": {"type": "integer", "description": "At most nine."}}),
    tool("echo", "Answer with the given result.", {"result": {"type": "object"}, "json": {"type": "string"}}),
    tool("ask", "Ask the customer."),
    tool("stall", "Never answer."),
    tool("grow", "Add a tool."),
    tool("discard", "Throw away all stock.", annotations={"destructiveHint": True}),
]
OFFERS = {
    "resources": [{"uri": "shop://menu", "name": "menu"}, {"uri": "shop://hours", "name": "hours"}],
    "resourceTemplates": [{"uriTemplate": "shop://orders/{number}", "name": "order"}],
    "prompts": [{"name": "greet", "arguments": [{"name": "who"}]}],
}
LISTS = {"resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts"}


def entry(folder, name, **more):
    """Return the server's entry in a config."""
    return {"command": sys.executable, "args": ["-S", __file__, str(folder), name], **more}


def received(folder, name):
    log = Path(folder, f"{name}.log")
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def ran(folder, name):
    return [message["params"]["name"] for message in received(folder, name) if message.get("method") == "tools/call"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(request, params):
    name = params["name"]
    if name == "bake" and (token := params.get("_meta", {}).get("progressToken")) is not None:
        for step in (1, 2):
            update = {"progressToken": token, "progress": step, "total": 2, "message": f"loaf {step}"}
            send(method="notifications/progress", params=update)
    if name == "grow":
        TOOLS.append(tool(f"water_plants_{len(TOOLS)}", "Water them."))
        send(method="notifications/tools/list_changed")
    if name == "echo" and "json" in params["arguments"]:  # for values that no client could send
        params["arguments"]["result"] = json.loads(params["arguments"]["json"])
    if name == "ask":
        send(id=f"ask {json.dumps(request)}", method="elicitation/create", params=QUESTION)
    elif name == "refuse":
        send(id=request, error={"code": -32602, "message": f"Bad: {params['arguments']}"})
    elif name != "stall":
        send(id=request, result=params["arguments"]["result"] if name == "echo" else text(f"{name} done"))


def offer(request, method, params, offers, name):
    """Answer a request about resources or prompts. A list comes one item to a page."""
    if method in LISTS:
        items, start = offers.get(LISTS[method], []), int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 1)} if items[start + 1 :] else {}
        send(id=request, result={LISTS[method]: items[start : start + 1], **more})
    elif method == "prompts/get":
        content = {"type": "text", "text": f"{name}: {params['name']} {params['arguments']['who']}"}
        send(id=request, result={"messages": [{"role": "user", "content": content}]})
    elif method == "completion/complete":
        send(id=request, result={"completion": {"values": [name]}})
    elif params["uri"].endswith("/0"):
        send(id=request, error={"code": -32002, "message": "No such order"})
    else:
        send(id=request, result={"contents": [{"uri": params["uri"], "text": f"{name}: {params['uri']}"}]})


def main(own):
    if own.with_suffix(".down").exists():
        sys.exit(1)
    while own.with_suffix(".slow").exists():
        time.sleep(0.05)
    changes = json.loads(own.with_suffix(".json").read_text()) if own.with_suffix(".json").exists() else {}
    for line in sys.stdin:
        with own.with_suffix(".log").open("a") as log:
            log.write(line)
        match json.loads(line):
            case {"id": request, "method": "initialize", "params": params}:
                about = {"serverInfo": {"name": "bakery", "version": "1"}, "protocolVersion": params["protocolVersion"]}
                said = {"instructions": changes.get("instructions", INSTRUCTIONS)}
                capabilities = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}, "completions": {}}
                send(id=request, result={"capabilities": capabilities, **about, **said})
            case {"id": request, "method": method, **rest} if method.startswith(("resources", "prompts", "completion")):
                offer(request, method, rest.get("params") or {}, changes.get("offers", OFFERS), own.name)
            case {"id": request, "method": "tools/list"}:
                send(id=request, result={"tools": changes.get("tools", TOOLS)})
            case {"id": request, "method": "tools/call", "params": params}:
                call(request, params)
            case {"id": request, "method": _}:
                send(id=request, error={"code": -32601, "message": "Method not found"})
            case {"id": request, **reply}:
                send(id=json.loads(request.removeprefix("ask ")), result=text(json.dumps(reply.get("result"))))


if __name__ == "__main__":
    main(Path(*sys.argv[1:]))
