"""Runs `uimcp serve`, with a client that speaks JSON-RPC itself and so needs no SDK."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import time

SERVE = ["-m", "langchain_uimcp", "serve", "--lexical"]


def config_of(folder, **servers):
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return str(folder / "mcp.json")


def eventually(check):
    deadline = time.monotonic() + 30
    while not (value := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def text_of(result):
    texts = [block["text"] for block in result["content"] if block["type"] == "text"]
    return ("error: " if result["isError"] else "") + "\n".join(texts)


class WireClient:
    def __init__(self, process, capabilities):
        self.process, self.notifications, self._ids = process, [], itertools.count()
        about = {"capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}}
        self.handshake = self.reply(self.request("initialize", protocolVersion="2025-06-18", **about))
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def reply(self, number):
        while (message := json.loads(self.process.stdout.readline())).get("id") != number or "method" in message:
            self.notifications.append(message.get("method"))
            if message.get("method") == "elicitation/create":
                self.send(id=message["id"], result={"action": "accept", "content": {"sure": True}})
        return message.get("result", message)

    def ask(self, method, **params):
        return self.reply(self.request(method, **params))

    def tools(self):
        return self.reply(self.request("tools/list"))["tools"]

    def start(self, tool, /, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def result(self, tool, /, **arguments):
        return self.reply(self.start(tool, **arguments))

    def said(self, tool, /, **arguments):
        return text_of(self.result(tool, **arguments))

    def hears(self, method):
        """Wait for a notification, and forget it."""
        eventually(lambda: self.reply(self.request("ping")) == {} and method in self.notifications)
        self.notifications.clear()


@contextlib.contextmanager
def over_stdio(*arguments, **capabilities):
    command = [sys.executable, *SERVE, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield WireClient(process, capabilities)
            process.stdin.close()
            assert process.wait(30) == 0
        finally:
            process.terminate()


@contextlib.contextmanager
def over_http(*arguments, python=sys.executable, **environment):
    """Yield the server's URL and its process."""
    command = [python, *SERVE, *map(str, arguments), "--http", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield next(line.strip() for line in process.stderr if line.startswith("http")), process
        finally:
            process.terminate()
