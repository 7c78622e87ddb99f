"""One of the demo's MCP servers. It lists its tools, and answers with the script's results, touching nothing.

It is a script that imports neither LangChain nor an MCP SDK, so that nine of them start at once.
"""

import json
import sys
from pathlib import Path
from typing import Any

# Many servers give no hints. These four do, as the common servers of their kinds do.
_READING_TOOLS = {
    "codehost": {
        "get_pull_request",
        "get_workflow_logs",
        "list_branches",
        "list_issues",
        "list_pull_requests",
        "list_workflow_runs",
    },
    "tracker": {
        "get_cycle_status",
        "get_ticket",
        "list_projects",
        "list_teams",
        "list_ticket_comments",
        "search_tickets",
    },
    "fs": {"fs.list", "fs.read"},
    "browser": {"browser.listen", "browser.wait"},
}


def serve(name: str) -> None:
    folder = Path(__file__).parent
    tools = json.loads((folder / "catalog.json").read_bytes())["servers"][name]["tools"]
    if name in _READING_TOOLS:
        tools = [tool | {"annotations": {"readOnlyHint": tool["name"] in _READING_TOOLS[name]}} for tool in tools]
    turns = json.loads((folder / "conversation.jsonl").read_bytes())["turns"]
    script = [call for turn in turns for call in turn["calls"]]

    def call_tool(params: Any) -> dict[str, Any]:
        wanted = f"{name}/{params['name']}", params.get("arguments", {})
        matches = [call for call in script if (call["tool"], call["args"]) == wanted]
        if matches:  # the same call again gets the next result
            script.append(script.pop(script.index(matches[0])))
        return {"content": [{"type": "text", "text": matches[0]["result"] if matches else "ok"}]}

    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}}
    methods: dict[str, Any] = {
        "initialize": lambda params: {"protocolVersion": params["protocolVersion"], **about},
        "ping": lambda params: {},
        "tools/list": lambda params: {"tools": tools},
        "tools/call": call_tool,
    }
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            method = methods.get(request["method"])
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            answer = {"result": method(request.get("params"))} if method else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
