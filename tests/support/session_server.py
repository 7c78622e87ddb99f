"""A loopback MCP server whose sessions, lists and faults a test controls."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tool(name, text=None, **fields):
    return {"name": name, "description": text or name, "inputSchema": {"type": "object"}, **fields}


class SessionServer(ThreadingHTTPServer):
    """`tools(authorization)` lists. `intercept(message, authorization)` may return a status and a body instead."""

    def __init__(self, tools=lambda who: [tool("echo")], *, stateless=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.tools, self.stateless, self.list_fields = tools, stateless, {}
        self.intercept = lambda message, who: None
        self.sessions, self.received, self.ran = set(), [], []
        self.forgotten = 404, None
        self.entry = {"url": f"http://127.0.0.1:{self.server_port}/mcp"}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up."""

    def count(self, method):
        return self.received.count(method)

    def answer(self, message, who):
        method, capabilities = message["method"], {"tools": {}, "resources": {}}
        if method == "initialize" and not self.stateless:
            about = {"name": "sessions", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": about}
        if method == "server/discover" and self.stateless:
            return {
                "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities,
                "ttlMs": 0,
                "cacheScope": "private",
            }
        if method == "tools/list":
            return {"tools": self.tools(who), **self.list_fields}
        if method == "tools/call":
            self.ran.append(message["params"])
            return {"content": [{"type": "text", "text": f"ran for {who}"}]}
        if method == "resources/read":
            return {"contents": [{"uri": message["params"]["uri"], "text": "hello"}]}
        return {} if method == "ping" else None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, session=None):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.reply(405)

    def do_DELETE(self):
        self.reply(200)

    def do_POST(self):
        server, who = self.server, self.headers.get("Authorization", "")
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.received.append(method := message.get("method"))
        if instead := server.intercept(message, who):
            return self.reply(*instead)
        session = self.headers.get("Mcp-Session-Id")
        if session and session not in server.sessions:
            return self.reply(*server.forgotten)
        if "id" not in message or not method:
            return self.reply(202)
        envelope, result = {"jsonrpc": "2.0", "id": message["id"]}, server.answer(message, who)
        if result is None:
            return self.reply(200, envelope | {"error": {"code": -32601, "message": "Method not found"}})
        if method == "initialize":
            server.sessions.add(session := uuid.uuid4().hex)
        if server.stateless:
            result["resultType"] = "complete"
        return self.reply(200, envelope | {"result": result}, session)
