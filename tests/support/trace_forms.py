"""Writes a conversation as each tracing tool does. Its model calls are a minute apart, from `START`."""

import json
from datetime import UTC, datetime

from tests.support.log_forms import SYSTEM, exchanges, responses

START = 1_767_607_200
DEFINITIONS = [
    {"name": name, "description": name, "parameters": {"type": "object", "properties": {"per_page": {}}}}
    for name in ("get_me", "list_repos")
]
TOOLS = [{"type": "function", "function": each} for each in DEFINITIONS]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def model_calls(steps):
    for number, (request, response) in enumerate(exchanges("openai chat", steps)):
        yield START + 60 * number, request["messages"], response["choices"][0]["message"]


def observations(steps, store=json.dumps):
    definitions = [{"role": "tool", "content": tool} for tool in TOOLS]
    found = [{"id": "tool", "traceId": "t", "type": "TOOL", "input": "Not a user's", "output": "x"}]
    for time, history, reply in model_calls(steps):
        span = {"id": f"g{time}", "traceId": "t", "type": "GENERATION", "startTime": iso(time)}
        found.append(span | {"input": store(history + definitions), "output": store(reply)})
    return found[::-1]


def litellm(steps, row):
    embedding = {"call_type": "aembedding", "model": "e", "messages": [{"role": "user", "content": "A document"}]}
    rows = [
        {"call_type": "acompletion", "model": "m", "response": {"choices": [{"message": reply}]}} | row(time, history)
        for time, history, reply in model_calls(steps)
    ]
    return [embedding, *rows[::-1]]


def payload(time, history):
    return {"id": f"c{time}", "startTime": time + 0.0, "messages": history, "model_parameters": {"tools": TOOLS}}


def spend_row(time, history):
    request = json.dumps({"model": "m", "messages": history, "tools": TOOLS})
    return {"request_id": f"c{time}", "startTime": iso(time), "messages": {}, "proxy_server_request": request}


def flat(value, prefix):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flat(item, f"{prefix}.{key}").items()}


def genai_parts(history, reply):
    def message(each):
        parts = [{"type": "text", "content": each["content"]}]
        parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in each.get("tool_calls", ())]
        if each["role"] == "tool":
            parts = [{"type": "tool_call_response", "id": each["tool_call_id"], "response": each["content"]}]
        return {"role": each["role"], "parts": parts}

    attributes = {
        "gen_ai.system_instructions": [{"type": "text", "content": SYSTEM}],
        "gen_ai.input.messages": [message(each) for each in history[1:]],
        "gen_ai.output.messages": [message(reply)],
        "gen_ai.tool.definitions": [{"type": "function"} | each for each in DEFINITIONS],
    }
    return {key: json.dumps(value) for key, value in attributes.items()}, []


def genai_indexed(history, reply):
    def message(each):  # an output's calls have no ids
        calls = [
            call["function"] | ({} if each is reply else {"id": call["id"]}) for call in each.get("tool_calls", ())
        ]
        return each | {"tool_calls": calls}

    functions = [each | {"parameters": json.dumps(each["parameters"])} for each in DEFINITIONS]
    attributes = flat([message(each) for each in history], "gen_ai.prompt") | flat(functions, "llm.request.functions")
    return attributes | flat([message(reply)], "gen_ai.completion"), []


def genai_events(history, reply):
    def body(each):
        calls = {"tool_calls": json.dumps(each["tool_calls"])} if "tool_calls" in each else {}
        return {"content": each["content"], "id": each.get("tool_call_id", "")} | calls

    events = [(f"gen_ai.{each['role']}.message", body(each)) for each in history]
    events.append(("gen_ai.choice", {"index": 0, "message": json.dumps(reply)}))
    return {"gen_ai.operation.name": "chat", "gen_ai.tool.definitions": json.dumps(TOOLS)}, events


def openinference(history, reply):
    def message(each):
        return {"message": each | {"tool_calls": [{"tool_call": call} for call in each.get("tool_calls", ())]}}

    attributes = flat([{"tool": {"json_schema": json.dumps(tool)}} for tool in TOOLS], "llm.tools")
    attributes |= flat([message(each) for each in history], "llm.input_messages")
    return attributes | flat([message(reply)], "llm.output_messages") | {"openinference.span.kind": "LLM"}, []


def typed(attributes):
    def value(item):
        return {"intValue": str(item)} if isinstance(item, int) else {"stringValue": item}

    return [{"key": key, "value": value(item)} for key, item in attributes.items()]


def otlp_span(time, attributes, events):
    span = {"traceId": "t", "spanId": str(time), "startTimeUnixNano": f"{time}000000000"}
    return span | {"attributes": typed(attributes), "events": [{"name": n, "attributes": typed(a)} for n, a in events]}


def otlp(spans):
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [otlp_span(*span)]}]}]} for span in spans]


def otlp_with_logs(spans):
    records = [
        {"traceId": "t", "spanId": str(time), "eventName": name, "body": {"kvlistValue": {"values": typed(body)}}}
        for time, _, events in spans
        for name, body in events
    ]
    return [{"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}, *otlp((t, a, []) for t, a, _ in spans)]


def tempo(spans):
    return [{"batches": [{"instrumentationLibrarySpans": [{"spans": [otlp_span(*span) for span in spans]}]}]}]


def jaeger(spans):
    def tags(attributes):
        return [{"key": key, "type": "string", "value": value} for key, value in attributes.items()]

    written = [
        {"traceID": "t", "spanID": str(time), "startTime": time * 10**6, "tags": tags(attributes)}
        | {"logs": [{"fields": tags({"event": name} | body)} for name, body in events]}
        for time, attributes, events in spans
    ]
    return [{"data": [{"traceID": "t", "spans": written}], "errors": None}]


def console(spans):
    return [
        {"context": {"trace_id": "t", "span_id": str(time)}, "start_time": iso(time), "attributes": attributes}
        | {"events": [{"name": name, "attributes": body} for name, body in events]}
        for time, attributes, events in spans
    ]


def traces(steps):
    """Return the lines of each export, by its name."""
    bare = [each | {"input": None, "output": None} for each in observations(steps)]
    forms = {
        "langfuse download": [{"trace": {"id": "t", "observations": bare}, "observations": observations(steps)}],
        "langfuse page": [{"data": observations(steps, lambda value: value), "meta": {"page": 1}}],
        "langfuse export": observations(steps, lambda value: json.dumps(json.dumps(value))),
        "litellm payloads": litellm(steps, payload),
        "litellm spend logs": [litellm(steps, spend_row)],
    }
    for convention in (genai_parts, genai_indexed, genai_events, openinference):
        spans = [(time, *convention(history, reply)) for time, history, reply in model_calls(steps)][::-1]
        for export in (otlp, otlp_with_logs, tempo, jaeger, console):
            forms[f"{convention.__name__} in {export.__name__}"] = export(spans)
    return forms


def rollout(steps):
    context = "<environment_context>\n<cwd>/app</cwd>\n</environment_context>"
    items = [{"role": "user", "content": [{"type": "input_text", "text": context}]}, *responses(steps)["input"]]
    lines = [("session_meta", {"id": "s"}), ("turn_context", {"cwd": "/app"})]
    lines += [("response_item", {"type": "message"} | item) for item in items]
    lines.append(("event_msg", {"type": "agent_message", "message": "Said twice"}))
    return [{"timestamp": iso(START + n), "type": kind, "payload": item} for n, (kind, item) in enumerate(lines)]
