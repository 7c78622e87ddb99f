"""A loopback server that speaks OpenAI's and Anthropic's APIs, and refuses what they are known to refuse."""

import hashlib
import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jsonschema import Draft202012Validator, SchemaError

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        children = [schema.get("items"), schema.get("additionalProperties")]
        children += [child for key in ("anyOf", "oneOf", "allOf", "prefixItems") for child in schema.get(key, ())]
        children += [child for key in ("properties", "$defs") for child in schema.get(key, {}).values()]
        for child in children:
            yield from subschemas(child)


def check_tool(name, description, schema, strict=False):
    """The rules that are safe for every provider."""
    require(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name), f"bad tool name {name}")
    require(1 <= len(description or "") <= 1024, f"{name}: bad description length")
    require(schema.get("type") == "object" and "properties" in schema, f"{name}: root must have properties")
    require(not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}, f"{name}: union at the root")
    for key in schema["properties"]:
        require(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", key), f"{name}: bad argument name {key}")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise Refused(f"{name}: {error.message}") from None
    for node in subschemas(schema):
        require("array" not in node.get("type", "") or "items" in node, f"{name}: array without items")
        require("$ref" not in node or node["$ref"].split("/")[-1] in schema["$defs"], f"{name}: dangling $ref")
        if strict and node.get("type") == "object":
            require(node.get("additionalProperties") is False, f"{name}: strict objects must be closed")
            require(set(node.get("required", ())) == set(node.get("properties", ())), f"{name}: optional field")


def fingerprint(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def without_breakpoints(value):
    """A text that carries a breakpoint has to be a block, so a lone text block counts as its text."""
    if isinstance(value, dict):
        return {key: without_breakpoints(child) for key, child in value.items() if key != "cache_control"}
    if not isinstance(value, list):
        return value
    match items := [without_breakpoints(item) for item in value]:
        case [{"type": "text", "text": text, **rest}] if not rest:
            return text
    return items


def sse(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def as_json(args):
    """Text is sent as it is, so that a script can have arguments that do not parse."""
    return args if isinstance(args, str) else json.dumps(args)


def halves(args):
    text = as_json(args)
    return text[: len(text) // 2], text[len(text) // 2 :]


class Providers:
    """`script` holds texts, HTTP statuses to fail with, and `(tool, arguments)` to call however it is offered.

    `[tool, arguments]`, as a list, is called by that name whether or not it is offered.
    """

    def __init__(self):
        self.script, self.requests, self.refusals = [], [], []
        self.ids = itertools.count(1)
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, reply = outer.answer(self.path.partition("?")[0].rpartition("/")[2], body, self.headers)
                data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
                self.send_response(status)
                self.send_header("Content-Type", "text/event-stream" if isinstance(reply, str) else "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def bodies(self, api):
        return [body for name, body in self.requests if name == api]

    def answer(self, api, body, headers):
        try:
            tools = getattr(self, f"check_{api}")(body, headers)
            require(body.get("tools") != [] and len(body.get("tools", ())) <= 128, "1 to 128 tools")
            require(len({tool[0] for tool in tools}) == len(tools), "a tool is defined twice")
            for tool in tools:
                check_tool(*tool)
            step = self.script.pop(0) if self.script else "Done."
            if isinstance(step, int):
                return step, {"error": {"type": "overloaded_error", "message": "try later"}}
            self.requests.append((api, body))
            schemas = {tool[0]: tool[2] for tool in tools}
            if isinstance(step, tuple) and step[0] not in schemas:
                has_line = f"\\n{step[0]}(" in json.dumps(body)
                is_named = re.search(rf"Read first: [^\n]*\b{step[0]}\b", json.dumps(body).replace("\\n", "\n"))
                require("tools_call" in schemas and (has_line or is_named), f"{step[0]} is not offered")
                if not has_line:  # it will be held, and the next request stands for this one
                    self.script.insert(0, step)
                    self.requests.pop()
                as_text = schemas["tools_call"]["properties"]["arguments"]["type"] == "string"
                step = (
                    "tools_call",
                    {"name": step[0], "arguments": json.dumps(step[1]) if as_text else step[1]},
                )
            return 200, getattr(self, f"reply_{api}")(body, step)
        except Refused as error:
            self.refusals.append(str(error))
            return 400, {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}

    def check_completions(self, body, headers):
        waiting = set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a result without its call")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "a call without its result")
            for call in message.get("tool_calls", ()):
                require(NAME.fullmatch(call["function"]["name"]), "bad name in a past call")
                waiting.add(call["id"])
        functions = [tool["function"] for tool in body.get("tools", ())]
        return [(f["name"], f.get("description"), f["parameters"], f.get("strict")) for f in functions]

    def check_responses(self, body, headers):
        tools, made = list(body.get("tools", ())), set()
        for item in body["input"]:
            if item.get("type") == "additional_tools":
                require(item["role"] == "developer", "additional_tools needs the developer role")
                tools += item["tools"]
            elif item.get("type") == "function_call":
                require(NAME.fullmatch(item["name"]), "bad name in a past call")
                made.add(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in made, "a result without its call")
        functions = [tool for tool in tools if tool["type"] == "function"]
        return [(f["name"], f.get("description"), f["parameters"], f.get("strict", True)) for f in functions]

    def check_messages(self, body, headers):
        tools, messages, made = list(body.get("tools", ())), body["messages"], set()
        for index, message in enumerate(messages):
            if message["role"] == "system":
                after = messages[index + 1]["role"] if index + 1 < len(messages) else "assistant"
                require(
                    index and messages[index - 1]["role"] == "user" and after == "assistant",
                    "misplaced system",
                )
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_addition":
                    require(message["role"] == "system", "tool_addition outside a system message")
                    require("inline-tools-2026-09-15" in headers.get("anthropic-beta", ""), "beta header missing")
                    tools.append(block["tool"]["definition"])
                elif block["type"] == "thinking":
                    prefix = without_breakpoints([body.get("system"), body.get("tools"), messages[:index]])
                    require(block["signature"] == fingerprint(prefix), "thinking is bound to another conversation")
                elif block["type"] == "tool_use":
                    require(NAME.fullmatch(block["name"]), "bad name in a past call")
                    made.add(block["id"])
                elif block["type"] == "tool_result":
                    require(block["tool_use_id"] in made, "a result without its call")
        return [(t["name"], t.get("description"), t["input_schema"]) for t in tools if "input_schema" in t]

    def reply_completions(self, body, step):
        base = {"id": f"chatcmpl-{next(self.ids)}", "created": 1, "model": body["model"]}
        usage = {"prompt_tokens": 90, "completion_tokens": 9, "total_tokens": 99}
        usage["prompt_tokens_details"] = {"cached_tokens": 64}
        if isinstance(step, str):
            message, finish, deltas = (
                {"content": step},
                "stop",
                [{"content": step[:2]}, {"content": step[2:]}],
            )
        else:
            call = {"id": f"call_{next(self.ids)}", "type": "function"}
            message = {"tool_calls": [call | {"function": {"name": step[0], "arguments": as_json(step[1])}}]}
            parts = [call | {"function": {"name": step[0], "arguments": ""}}]
            parts += [{"function": {"arguments": half}} for half in halves(step[1])]
            finish, deltas = "tool_calls", [{"tool_calls": [part | {"index": 0}]} for part in parts]
        if not body.get("stream"):
            choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}
            return base | {"object": "chat.completion", "choices": [choice], "usage": usage}
        choices = [{"delta": {"role": "assistant", **delta}} for delta in deltas]
        choices.append({"delta": {}, "finish_reason": finish})
        chunks = [{"choices": [{"index": 0, **choice}]} for choice in choices] + [{"choices": [], "usage": usage}]
        lines = [json.dumps(base | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        return "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])

    def reply_responses(self, body, step):
        key = next(self.ids)
        if isinstance(step, str):
            text = {"type": "output_text", "text": step, "annotations": []}
            item = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": [text]}
            opened = item | {"content": []}
            deltas = [{"type": "response.output_text.delta", "content_index": 0, "delta": step}]
        else:
            item = {"type": "function_call", "id": f"fc_{key}", "call_id": f"call_{key}", "name": step[0]}
            opened, item = item | {"arguments": ""}, item | {"arguments": as_json(step[1])}
            deltas = [{"type": "response.function_call_arguments.delta", "delta": h} for h in halves(step[1])]
        usage = {"input_tokens": 90, "output_tokens": 9, "total_tokens": 99}
        usage |= {
            "input_tokens_details": {"cached_tokens": 64},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        response = {"id": f"resp_{key}", "object": "response", "created_at": 1, "model": body["model"]}
        response |= {"status": "completed", "output": [item], "usage": usage}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        if not body.get("stream"):
            return response
        place = {"output_index": 0, "item_id": item["id"]}
        return sse(
            [
                {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
                {"type": "response.output_item.added", "item": opened, **place},
                *(delta | place for delta in deltas),
                {"type": "response.output_item.done", "item": item, **place},
                {"type": "response.completed", "response": response},
            ]
        )

    def reply_messages(self, body, step):
        signature = fingerprint(without_breakpoints([body.get("system"), body.get("tools"), body["messages"]]))
        if isinstance(step, str):
            block, stop = {"type": "text", "text": step}, "end_turn"
            opened, deltas = block | {"text": ""}, [{"type": "text_delta", "text": step}]
        else:
            block = {"type": "tool_use", "id": f"toolu_{next(self.ids)}", "name": step[0], "input": step[1]}
            opened, stop = block | {"input": {}}, "tool_use"
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(step[1])]
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": signature}
        thinks = "haiku-4" not in body["model"]
        usage = {"input_tokens": 26, "output_tokens": 9, "cache_read_input_tokens": 64}
        message = {
            "id": f"msg_{next(self.ids)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
        }
        if not body.get("stream"):
            return message | {"content": [thinking] * thinks + [block], "stop_reason": stop, "usage": usage}
        thought = [
            {"type": "thinking_delta", "thinking": "Hm."},
            {"type": "signature_delta", "signature": signature},
        ]
        events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
        blocks = [(thinking | {"thinking": "", "signature": ""}, thought)] * thinks + [(opened, deltas)]
        for index, (start, parts) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": part} for part in parts]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
        return sse([*events, {"type": "message_stop"}])
