"""An MCP server of one generation that needs no SDK and starts at once. It notes each message that it gets in LOG.

protocol_server.py LOG {handshake|stateless} {stdio|http|sse} [PORT] [FAULT]
"""

import json
import os
import queue
import select
import sys
import threading
import time
import uuid
from pathlib import Path

log, generation, transport, port, fault = [*sys.argv[1:], "", ""][:5]
STATELESS = generation == "stateless"
META = "io.modelcontextprotocol/"
names = ["pid", "echo", "delete", "work", "nap", "change", "odd", "sample"]
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
MALFORMED = [None, {"name": 3}, {"name": "bare"}, {"name": "wordless", "description": [1], "inputSchema": {}}]
answers, listeners, listings, lock = {}, [], [], threading.Lock()


def note(**event):
    with lock, Path(log).open("a") as file:
        print(json.dumps(event), file=file)


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def question(message):
    schema = {"type": "object", "properties": {"sure": {"type": "boolean"}}}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def delete(params, send):
    """Does half of its work, and then asks `times` questions."""
    name, times = params["arguments"].get("name", "it"), params["arguments"].get("times", 1)
    if "requestState" not in params:
        note(method="began")
    given = json.loads(params.get("requestState", "[]")) + list(params.get("inputResponses", {}).values())
    while len(given) < times:
        asked = question(f"Delete {name}? ({len(given) + 1})")
        if STATELESS:
            return {"resultType": "input_required", "inputRequests": {"q": asked}, "requestState": json.dumps(given)}
        time.sleep(params["arguments"].get("after", 0))
        answers[key := uuid.uuid4().hex] = queue.Queue()
        send({"id": key, **asked})
        given.append(answers[key].get())
    note(method="answered", answers=given)
    return text([name, *given])


def changed():
    for send in listeners:
        send({"method": "notifications/tools/list_changed"})


def call(params, send):
    name, arguments = params["name"], params["arguments"]
    if name == "delete":
        return delete(params, send)
    if name == "work":
        for step in (1, 2):
            update = {"progressToken": params["_meta"]["progressToken"], "progress": step, "total": 2}
            send({"method": "notifications/progress", "params": update})
    for message in arguments.get("send_first", ()):
        send(message)
    if name == "nap":
        time.sleep(arguments.get("seconds", 60))
    if name == "change":
        names.append("grown")
        changed()
        time.sleep(0.05)
    if name == "odd":
        deep = json.loads("[" * arguments["depth"] + "]" * arguments["depth"])
        return {"content": [*text("cut \ud83d" + "." * 1_100_000)["content"], {"type": "hologram"}], "deep": deep}
    if name == "sample":
        return {"resultType": "input_required", "inputRequests": {"q": {"method": "sampling/createMessage"}}}
    return text(os.getpid() if name == "pid" else arguments)


def tools():
    listings.append(None)
    if len(listings) > 1 and fault == "hanging":
        time.sleep(60)
    if len(listings) == 2 and fault == "failing":
        raise LookupError
    if fault == "endless":
        changed()
    return [*MALFORMED, *({"name": name, "inputSchema": REGION, "function": {}, "annotations": 1} for name in names)]


def handle(message, send):
    note(**message)
    method, params = message.get("method"), message.get("params") or {}
    if method is None and message["id"] in answers:
        answers[message["id"]].put(message.get("result"))
    if method is None or "id" not in message:
        return
    about = {"capabilities": {"tools": {"listChanged": True}}, "instructions": "Be brief."}
    try:
        if method == "server/discover" and fault == "touchy":
            os._exit(1)
        if (params.get("_meta", {}).get(META + "protocolVersion") == "2026-07-28") != STATELESS:
            raise LookupError
        if method == "subscriptions/listen":
            listeners.append(send)
            time.sleep(60)
        result = {
            "initialize": lambda: (
                about | {"protocolVersion": "2025-11-25", "serverInfo": {"name": "s", "version": "1"}}
            ),
            "server/discover": lambda: (
                about | {"supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private"}
            ),
            "tools/list": lambda: {"tools": tools()},
            "tools/call": lambda: call(params, send),
        }[method]()
        send({"id": message["id"], "result": ({"resultType": "complete"} if STATELESS else {}) | result})
    except LookupError:
        send({"id": message["id"], "error": {"code": -32601, "message": "Not now"}})


def line(message):
    return json.dumps({"jsonrpc": "2.0", **message})


def start(*arguments):
    thread = threading.Thread(target=handle, args=arguments, daemon=True)
    thread.start()
    return thread


def over_stdio():
    def send(message):
        with lock:
            print(line(message), flush=True)

    if not STATELESS:
        listeners.append(send)
    for each in sys.stdin:
        start(json.loads(each), send)


def over_http():
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def begin(self, status):
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream")
            if not STATELESS:
                self.send_header("Mcp-Session-Id", "one")
            self.end_headers()

        def event(self, message):
            self.wfile.write(f"event: message\ndata: {line(message)}\n\n".encode())

        def do_DELETE(self):
            self.begin(200)

        def do_GET(self):
            self.begin(200)
            listeners.append(self.event)
            if transport == "sse":
                self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
            select.select([self.connection], [], [])
            listeners.remove(self.event)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if status := message.get("params", {}).get("arguments", {}).get("status"):
                return self.begin(status)
            if transport == "sse" and self.path != "/messages":
                return self.begin(405)
            if STATELESS and self.headers["Mcp-Method"] != message.get("method"):
                return self.begin(400)
            message["headers"] = {key.lower(): value for key, value in self.headers.items()}
            self.begin(200 if transport == "http" and {"id", "method"} <= message.keys() else 202)
            thread = start(message, self.event if transport == "http" else listeners[-1])
            while transport == "http" and thread.is_alive():
                if select.select([self.connection], [], [], 0.005)[0] and thread.is_alive():
                    return note(method="hung up", on=message.get("params", {}).get("name"))
            return None

    server = ThreadingHTTPServer(("127.0.0.1", int(port or 0)), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


over_stdio() if transport == "stdio" else over_http()
