"""Puts each past call back as the model made it, so that a request repeats the one before it."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from langchain_uimcp._compat.messages import updated
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.names import CALL, DOTTED, is_legal, legal_name
from langchain_uimcp.prompt.history import History
from langchain_uimcp.prompt.notes import PREFIX_KEY, note_of, short_hash
from langchain_uimcp.schema.arguments import rename
from langchain_uimcp.schema.walk import Json

_UNPARSED = "The arguments were not valid JSON, so the call did not run. Send it again."


def with_calls_as_made(history: History, view: ToolView, prefix_key: str) -> list[BaseMessage]:
    """Return the history with each call as the model made it, and each result under that call's name."""
    sent: list[Any] = list(history.messages)
    for position, reply, note, results in history.replies:
        if "held_blocks" in note:
            sent[position] = reply = updated(reply, {"content": reply.content[note["held_blocks"] :]})
        changes = _changed_calls(reply, note, view, prefix_key)
        if changes:
            sent[position] = replace_calls(reply, changes)
        for index in results:
            result = sent[index]
            if change := changes.get(result.tool_call_id):
                sent[index] = updated(result, {"name": change[0]})
            elif reply.invalid_tool_calls and isinstance(result.content, str):  # `create_agent`'s answer
                text = _with_signature(result.content, reply, result.tool_call_id, view)
                sent[index] = updated(result, {"content": text})
    return sent


def _changed_calls(reply: AIMessage, note: Json, view: ToolView, prefix_key: str) -> dict[str, tuple[str, Json]]:
    """Return the name and arguments to send for each of a past reply's calls that differs from the stored one."""
    changes = {}
    is_same_prefix = note.get(PREFIX_KEY) == prefix_key
    for call in reply.tool_calls:
        name, args = call["name"], call["args"]
        if not call["id"]:
            continue
        if is_same_prefix and "calls" not in note and name in note.get("dispatched", ()):  # nearly every call
            changes[call["id"]] = (CALL, {"name": name, "arguments": args})
            continue
        record = _unedited_record(call, note)
        # Another prefix may not have `tools_call`, so there a dispatched call goes out as a direct one.
        if record and (is_same_prefix or record["name"] != CALL):
            name, args = as_made(record, args)
        if not is_legal(name):  # providers check the names in past calls too
            name = _name_for_model(name, view)
        if name != call["name"] or args is not call["args"]:
            changes[call["id"]] = (name, args)
    return changes


def _unedited_record(call: ToolCall, note: Json) -> Json | None:
    """Return the record of a call, without what would undo an edit that middleware or a person has made since."""
    record = record_of(call, note)
    if record is None or not _is_edited(call, record):
        return record
    if record["name"] == CALL and call["name"] != CALL:
        return {"name": CALL, "tool": call["name"]}
    return None


def _name_for_model(name: str, view: ToolView) -> str:
    entry = view.snapshot.by_stored_name.get(name)
    if entry and name not in DOTTED:
        return _legal(entry.name)
    return _legal(name)


def record_of(call: ToolCall, note: Json) -> Json | None:
    if "calls" in note and call["id"] in note["calls"]:
        record: Json = note["calls"][call["id"]]
        return record
    if call["name"] in note.get("dispatched", ()):
        return {"name": CALL, "tool": call["name"]}
    return None


def call_hash(name: str, arguments: Json) -> str:
    return short_hash(json.dumps([name, arguments], sort_keys=True, default=str), 6)


def _is_edited(call: ToolCall, record: Json) -> bool:
    """Whether middleware or a person may have cleared or changed the call, which the record would then undo."""
    if "of" in record:
        return bool(record["of"] != call_hash(call["name"], call["args"]))
    return "args" in record and not call["args"]  # a record without a hash shows only that they were cleared


def _legal(name: str) -> str:
    if is_legal(name):
        return name
    return DOTTED.get(name) or legal_name(name)


def with_unparsed_calls_answered(messages: list[BaseMessage], view: ToolView) -> list[BaseMessage]:
    """Answer each call whose arguments are not JSON. A `ToolNode` ignores it, and providers want a result."""
    sent = list(messages)
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    for index, reply in reversed(list(enumerate(messages))):
        if not (isinstance(reply, AIMessage) and reply.invalid_tool_calls):
            continue
        calls: list[Any] = [{**call, "name": _legal(call["name"] or "")} for call in reply.invalid_tool_calls]
        results = [
            ToolMessage(
                _with_signature(_UNPARSED, reply, call["id"], view),
                name=call["name"],
                tool_call_id=call["id"],
                status="error",
            )
            for call in calls
            if call["id"] and call["id"] not in answered
        ]
        sent[index : index + 1] = [reply.model_copy(update={"invalid_tool_calls": calls}), *results]
    return sent


def _with_signature(text: str, reply: AIMessage, call_id: str, view: ToolView) -> str:
    """Add the signature that was noted with the reply, so that the text stays the same if the tool changes."""
    tool_id, signature = note_of(reply).get("unparsed", {}).get(call_id, ("", ""))
    if not view.allows(tool_id):
        return text
    return f"{text}\n{signature}"


def calls_as_made(message: AIMessage) -> list[tuple[str, Json]]:
    note = note_of(message)
    calls = []
    for call in message.tool_calls:
        record = record_of(call, note) or {"name": call["name"]}
        calls.append(as_made(record, call["args"]))
    return calls


def as_made(record: Json, arguments: Json) -> tuple[str, Json]:
    if "args" in record:
        return record["name"], record["args"]
    if "keys" in record:
        arguments = rename(arguments, record["keys"])
    if "tool" not in record:
        return record["name"], arguments
    packed: str | Json = arguments
    if record.get("text"):
        packed = json.dumps(arguments, ensure_ascii=False)
    return record["name"], {"name": record["tool"], "arguments": packed}


def replace_calls(message: AIMessage, changes: Mapping[str, tuple[str, Json]]) -> AIMessage:
    """Give calls a new name and arguments, in every place where a provider's message repeats them."""
    calls: list[ToolCall] = []
    for call in message.tool_calls:
        if new := changes.get(call["id"] or ""):
            call = {**call, "name": new[0], "args": new[1]}
        calls.append(call)
    update: Json = {"tool_calls": calls}
    if isinstance(message.content, list):
        update["content"] = [_replace_in(block, changes) for block in message.content]
    if chunks := vars(message).get("tool_call_chunks"):
        update["tool_call_chunks"] = [_replace_in(chunk, changes) for chunk in chunks]
    if extra := message.additional_kwargs:
        extra = dict(extra)
        if isinstance(extra.get("tool_calls"), list):
            extra["tool_calls"] = [_replace_in(call, changes) for call in extra["tool_calls"]]
        if isinstance(extra.get("function_call"), dict) and calls:  # Gemini repeats the last call, with no id
            extra["function_call"] = _rewritten(extra["function_call"], calls[-1]["name"], calls[-1]["args"])
        update["additional_kwargs"] = extra
    return updated(message, update)


def _replace_in(block: Any, changes: Mapping[str, tuple[str, Json]]) -> Any:
    if not isinstance(block, dict):
        return block
    new = changes.get(block.get("call_id") or "") or changes.get(block.get("id") or "")
    if new and isinstance(block.get("function"), dict):
        return block | {"function": _rewritten(block["function"], *new)}
    if new and "name" in block:
        return _rewritten(block, *new)
    return block


def _rewritten(block: Json, name: str, args: Json) -> Json:
    block = block | {"name": name}
    for key in ("input", "args", "arguments", "partial_json"):
        if isinstance(block.get(key), str):
            block[key] = json.dumps(args, ensure_ascii=False, separators=(",", ":"))
        elif key in block and "partial_json" not in block:
            block[key] = args
    return block
