"""Codex's rollouts: the items of OpenAI's Responses, one to a line, among lines of bookkeeping."""

import re
from collections import Counter
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.comparison.logs.content import label, listed, object_in
from langchain_uimcp.comparison.logs.messages import read_messages
from langchain_uimcp.schema.walk import Json

_BOOKKEEPING = ("session_meta", "event_msg", "turn_context", "compacted")
# Codex writes these as the user, who did not type them.
_INJECTED = re.compile(r"# AGENTS\.md instructions.*|<([a-zA-Z]+(?:[_ ][a-zA-Z]+)+|skill)\b[^>]*>.*</\1>", re.DOTALL)


def opens_rollout(fields: Json) -> bool:
    if "payload" in fields:
        return fields.get("type") in ("response_item", *_BOOKKEEPING)
    # The first releases wrote a header, and then bare items.
    is_header = {"id", "timestamp"} <= fields.keys() <= {"id", "timestamp", "instructions", "git"}
    return fields == {"recordtype": "state"} or (is_header and len(fields) > 2)


def read_rollout(lines: list[Json], unread: Counter[str]) -> list[BaseMessage]:
    payloads = [object_in(line.get("payload", line)) for line in lines]
    typed = {str(each.get("message")).strip() for each in payloads if _is_typed(each)}
    instructions = payloads[0].get("baseinstructions")
    items: list[Json] = []
    if instructions := object_in(instructions).get("text", instructions):
        items.append({"role": "system", "content": instructions})
    for line, payload in zip(lines, payloads, strict=True):
        if line.get("type") == "response_item" or ("type" in line and "payload" not in line):
            items += _items(payload | {"timestamp": line.get("timestamp")}, typed)
        elif not opens_rollout(line):
            unread[f"Codex {label(line.get('type', 'untyped'))} line"] += 1
        elif payload.get("type") == "thread_rolled_back":
            unread["Codex rollback, which is played past"] += 1
    return read_messages(items)


def _is_typed(event: Json) -> bool:
    return event.get("type") == "user_message" and event.get("kind", "plain") == "plain"


def _items(item: Json, typed: set[str]) -> list[Json]:
    if item.get("type") == "tool_search_call":
        return [item | {"type": "function_call", "name": FIND}]
    if item.get("type") in ("tool_search_output", "ghost_snapshot"):
        return []
    if item.get("role") != "user":
        return [item]
    blocks: dict[str, list[Any]] = {"system": [], "user": []}
    for block in listed(item.get("content")):
        text = str(block.get("text") if isinstance(block, dict) else block).strip()
        is_injected = text not in typed and _INJECTED.fullmatch(text)
        role = "system" if is_injected else "user"
        blocks[role].append(block)
    return [item | {"role": role, "content": content} for role, content in blocks.items() if content]
