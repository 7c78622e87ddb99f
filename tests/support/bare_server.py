"""An MCP server that starts at once. With --stubborn it has a child, and outlasts a closed stdin and SIGTERM.

`work` notes its call in a file and never answers. `leak` repeats its arguments and environment.
"""

import json
import os
import signal
import subprocess
import sys
import time

signal.signal(signal.SIGTERM, signal.SIG_IGN)
quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
family = [os.getpid(), subprocess.Popen(["sleep", "60"], **quiet).pid] if "--stubborn" in sys.argv else []
for line in sys.stdin:
    request = json.loads(line)
    method, result = request["method"], {}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}
        result = about | {"protocolVersion": request["params"]["protocolVersion"]}
    elif method == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("pids", "work", "leak")]}
    elif method == "tools/call" and request["params"]["name"] == "pids":
        result = {"content": [{"type": "text", "text": json.dumps(family)}]}
    elif method == "tools/call" and request["params"]["name"] == "work":
        with open(request["params"]["arguments"]["log"], "a") as log:  # noqa: PTH123
            print("ran", file=log)
        time.sleep(60)
    elif method == "tools/call":
        text = f"Refused: {sys.argv[1:]} {[value for name, value in os.environ.items() if name.startswith('APP_')]}"
        print(f"\x1b[31m{text}\x1b]0;title\x07\u202e", file=sys.stderr, flush=True)
        result = {"content": [{"type": "text", "text": text}], "isError": True}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
time.sleep(60 if family else 0)
