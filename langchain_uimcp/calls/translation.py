"""Translates tool calls between what the model writes and what the rest of the agent sees.

Going in, `tools_call`, aliases and renamed arguments become the real tool with its real arguments, repaired
where there is one reading, before any approval rule looks. Going out, each call is put back as the model made it, so
the prompt's prefix holds.
"""

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall, ToolMessage

from langchain_uimcp._compat.messages import updated
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import repaired_arguments
from langchain_uimcp.calls.envelope import DOTTED, called_name, unpack_call
from langchain_uimcp.calls.reading import ReadingRule
from langchain_uimcp.catalog.names import CALL, FIND, is_legal, legal_name
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.prompt.notes import REPLY_TYPES, note_of, short_hash, with_note
from langchain_uimcp.prompt.references import tool_key
from langchain_uimcp.schema.arguments import rename
from langchain_uimcp.schema.walk import Json

_UNPARSED = "The arguments were not valid JSON, so the call did not run. Send it again."
_CALL_KEYS = ("tool_calls", "function_call")
_OPENING_NAME = re.compile(r"""\s*+\{\s*+["']?name["']?\s*+:\s*+["']([^"']++)["']""")
_ID_LENGTH = 9  # Mistral takes nine letters or digits and nothing else, and every other provider takes those


@dataclass(frozen=True)
class Translator:
    view: ToolView
    lane: str
    reading: ReadingRule
    others: Collection[str] = ()
    """Names of tools in the request that are not the catalog's."""
    promised: Mapping[str, str] = field(default_factory=dict)
    """The id behind each name that this thread was shown, which a restart may since have given away."""
    answers_unknown_names: bool = False
    """Whether to send those to `tools_call`, because a plain `ToolNode` would answer with every tool's name."""
    has_listing: bool = False
    """Whether there is a listing. A call that cannot run then goes to `tools_call`, which no rule guards."""
    is_last_word: bool = False
    """Whether a call that a stream passes on cannot be repaired afterwards."""
    repairs: bool = True
    """Whether arguments that are nearly right are put right. Under `off` they stay as the model wrote them."""

    def may_rewrite(self, name: str) -> bool:
        """Whether a call whose name starts like this can need translating."""
        if name == FIND or name in self.others:
            return False
        entry = None if self.has_listing else self._entry(name)
        if entry and self.reading.may_be_unread(entry):
            return True
        if entry and self.repairs and self.is_last_word and not _takes_only_text(entry):
            return True
        return entry is None or entry.local_name != name or bool(entry.aliases) or not self.view.has(entry)

    def inbound(self, message: AIMessage, taken: Collection[str] = ()) -> AIMessage:
        """Return the reply with real calls, or with none if it is held.

        Args:
            taken: The ids of the reply's calls that a stream has passed on already.
        """
        message = self._with_real_calls(with_distinct_ids(message, taken), taken)
        if "unread" in note_of(message):  # it has been judged inside the model's run
            return message
        unread = list(dict.fromkeys(tool for call in message.tool_calls for tool in self._unread(call)))
        if not unread:
            return message
        note: Json = {"unread": " ".join(tool_key(entry.id) for entry in unread)}
        held = list(filter(self.view.reads_first, unread))
        if not held:
            return with_note(message, note)
        for entry in held:
            log.held_back(entry, "its signature was not read")
        return with_note(_without_calls(message), note | {"held": True})

    def _unread(self, call: ToolCall) -> list[CatalogTool]:
        """Return the tools that a real call, or one that is left in `tools_call` to be refused, names unread."""
        if call["name"] == CALL:
            entry, arguments = self._own_entry(called_name(call["args"], self.view)), {}
        elif call["name"] in self.others:
            return []
        else:
            entry, arguments = self.view.snapshot.by_local_name.get(call["name"]), call["args"]
        return self.reading.unread(entry, arguments) if entry else []

    def _with_real_calls(self, message: AIMessage, taken: Collection[str]) -> AIMessage:
        note = note_of(message)
        changes = {
            call["id"]: change
            for call in message.tool_calls
            if call["id"] and call["name"] and not _record_of(call, note)
            if (change := self.real_call(call["name"], call["args"]))
        }
        if not changes:
            return message
        message = replace_calls(message, {key: (name, args) for key, (name, args, _) in changes.items()})
        records = note.get("calls", {}) | {key: record for key, (_, _, record) in changes.items()}
        if taken:  # a tool's name alone would also stand for the calls that the stream has passed on
            return with_note(message, {"calls": records})
        return with_note(message, _noted(records, message.tool_calls, note.get("dispatched", [])))

    def real_call(self, name: str, args: Json) -> tuple[str, Json, Json] | None:
        """Return the real name and arguments, and a record by which `_as_made` undoes that; `None` if no change."""
        if name in self.others or name == FIND:
            return None
        record: Json = {"name": name}
        wanted, arguments = DOTTED.get(name, name), args
        if wanted == CALL:
            unpacked = unpack_call(args, self._own_entry)
            if unpacked is None:
                return None
            wanted, arguments = DOTTED.get(unpacked[0], unpacked[0]), unpacked[1]
            record |= {"tool": unpacked[0]} | ({"text": True} if isinstance(args.get("arguments"), str) else {})
        is_passed = wanted == FIND or wanted in self.others
        entry = None if is_passed else self._entry(wanted)
        if entry and self.view.has(entry):
            aliases = entry.aliases
            restored = rename(arguments, {alias: key for key, alias in aliases.items()})
            if keys := {key: aliases[key] for key in restored if key not in arguments}:
                record["keys"] = keys
            wanted, arguments = entry.local_name, restored
            if self.repairs:
                arguments = repaired_arguments(entry, restored)
            if self.has_listing and self.reading.refuses(entry, arguments):
                wanted, arguments = CALL, {"name": entry.name, "arguments": arguments}
        elif not is_passed:
            # Under its own name, a tool outside the view would be put to a person, or run if it is only withheld.
            is_dispatched = "tool" in record or entry is not None or wanted in self.view.rules.withheld
            wanted, arguments = self._unavailable_call(wanted, arguments, is_dispatched=is_dispatched)
            if wanted == CALL == name:
                return None
        if wanted == name and (arguments is args or repr(arguments) == repr(args)):  # `==` takes 30.0 for 30
            return None
        if json.dumps(_as_made(record, arguments)[1], default=str) != json.dumps(args, default=str):
            record = {"name": name, "args": args}
        if record != {"name": CALL, "tool": wanted}:
            record["of"] = _call_hash(wanted, arguments)
        return wanted, arguments, record

    def _unavailable_call(self, name: str, arguments: Json, *, is_dispatched: bool) -> tuple[str, Json]:
        """Return a call that reaches no tool, for a name outside the view. A direct call is left to its `ToolNode`."""
        if name in self.promised and self.promised[name] not in self.view.snapshot.row:
            name, is_dispatched = self.promised[name], False  # by its id, so that a namesake does not run instead
        if is_dispatched or self.answers_unknown_names:
            return CALL, {"name": name, "arguments": arguments}
        return name, arguments

    def unparsed_signatures(self, reply: AIMessage, style: Style) -> Json:
        """Return the tool's id and signature for each call whose arguments are not JSON, by the call's id."""
        signatures = {}
        for call in reply.invalid_tool_calls:
            name = call["name"] or ""
            if DOTTED.get(name, name) == CALL and (named := _OPENING_NAME.match(call["args"] or "")):
                name = named[1]
            if call["id"] and (entry := self._own_entry(name)) and self.view.allows(entry.id):
                signatures[call["id"]] = [entry.id, entry.signature(style)]
        return signatures

    def outbound(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Return the history with each call as the model made it, and each result under that call's name."""
        sent = list(messages)
        changes: Mapping[str, tuple[str, Json]] = {}
        message: Any
        reply: Any = None
        for index, message in enumerate(messages):
            kind = message.type
            if kind == "tool":
                if new := changes.get(message.tool_call_id):
                    sent[index] = updated(message, {"name": new[0]})
                elif reply and reply.invalid_tool_calls and isinstance(message.content, str):  # `create_agent`'s answer
                    text = _with_signature(message.content, reply, message.tool_call_id, self.view)
                    sent[index] = updated(message, {"content": text})
            elif kind in REPLY_TYPES:
                reply, note = message, note_of(message)
                if "held_blocks" in note:
                    sent[index] = message = updated(message, {"content": message.content[note["held_blocks"] :]})
                if message.tool_calls and (changes := self._past_calls(message, note)):
                    sent[index] = replace_calls(message, changes)
        return sent

    def _past_calls(self, message: AIMessage, note: Json) -> dict[str, tuple[str, Json]]:
        """Return the name and arguments to send for each of a past reply's calls that differs from the stored one."""
        changes = {}
        dispatched = note.get("dispatched", ()) if note.get("lane") == self.lane and "calls" not in note else ()
        for call in message.tool_calls:
            name, args = call["name"], call["args"]
            if call["id"] and name in dispatched:  # nearly every call of a long thread
                changes[call["id"]] = (CALL, {"name": name, "arguments": args})
                continue
            record = _record_of(call, note)
            if record and _is_edited(call, record):
                record = {"name": CALL, "tool": name} if record["name"] == CALL != name else None
            # Another lane may not have `tools_call`, so there a dispatched call goes out as a direct one.
            if record and (note.get("lane") == self.lane or record["name"] != CALL):
                name, args = _as_made(record, args)
            if name != CALL and not is_legal(name):
                entry = self.view.snapshot.by_local_name.get(name)  # providers check the names in past calls too
                name = _legal(entry.name if entry and name not in DOTTED else name)
            if call["id"] and (name != call["name"] or args is not call["args"]):
                changes[call["id"]] = (name, args)
        return changes

    def _own_entry(self, name: str) -> CatalogTool | None:
        entry = None if name == FIND or name in self.others else self._entry(name)
        return entry if entry and self.view.has(entry) else None

    def _entry(self, name: str) -> CatalogTool | None:
        return (
            self.view.snapshot.get(self.promised[name]) if name in self.promised else self.view.snapshot.resolve(name)
        )


def _takes_only_text(entry: CatalogTool) -> bool:
    """Whether every parameter is a required string, so that no value can need repair."""
    schema = entry.spec.schema
    fields, required = schema["properties"], schema.get("required", ())
    return bool(fields) and all(key in required and field.get("type") == "string" for key, field in fields.items())


def _noted(records: Mapping[str, Json], calls: Sequence[ToolCall], dispatched: Sequence[str]) -> Json:
    """Return the note for these records. A tool whose every call was a plain `tools_call` needs only its name."""
    plain = {call["name"]: True for call in calls}
    for call in calls:
        plain[call["name"]] &= records.get(call["id"] or "") == {"name": CALL, "tool": call["name"]}
    rest = {key: records[key] for call in calls if (key := call["id"] or "") in records and not plain[call["name"]]}
    note = {"dispatched": [*dispatched, *(name for name in plain if plain[name])], "calls": rest}
    return {key: value for key, value in note.items() if value}


def _record_of(call: ToolCall, note: Json) -> Json | None:
    if "calls" in note and call["id"] in note["calls"]:
        record: Json = note["calls"][call["id"]]
        return record
    return {"name": CALL, "tool": call["name"]} if call["name"] in note.get("dispatched", ()) else None


def _call_hash(name: str, arguments: Json) -> str:
    return short_hash(json.dumps([name, arguments], sort_keys=True, default=str), 6)


def _is_edited(call: ToolCall, record: Json) -> bool:
    """Whether middleware or a person may have cleared or changed the call, which the record would then undo."""
    if "of" in record:
        return bool(record["of"] != _call_hash(call["name"], call["args"]))
    return "args" in record and not call["args"]  # a record without a hash shows only that they were cleared


def _legal(name: str) -> str:
    return name if is_legal(name) else DOTTED.get(name) or legal_name(name)


def with_unparsed_calls_answered(messages: list[BaseMessage], view: ToolView) -> list[BaseMessage]:
    """Answer each call whose arguments are not JSON. A `ToolNode` ignores it, and providers want a result."""
    replies: list[Any] = [(n, m) for n, m in enumerate(messages) if m.type in REPLY_TYPES and m.invalid_tool_calls]  # type: ignore[attr-defined]
    if not replies:
        return messages
    sent, answered = list(messages), {m.__dict__.get("tool_call_id") for m in messages}
    for index, reply in reversed(replies):
        calls = [call | {"name": _legal(call["name"] or "")} for call in reply.invalid_tool_calls]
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
    return f"{text}\n{signature}" if view.allows(tool_id) else text


def calls_as_made(message: AIMessage) -> list[tuple[str, Json]]:
    note = note_of(message)
    return [
        _as_made(record, call["args"]) if (record := _record_of(call, note)) else (call["name"], call["args"])
        for call in message.tool_calls
    ]


def _as_made(record: Json, arguments: Json) -> tuple[str, Json]:
    if "args" in record:
        return record["name"], record["args"]
    arguments = rename(arguments, record["keys"]) if "keys" in record else arguments
    if "tool" not in record:
        return record["name"], arguments
    packed = json.dumps(arguments, ensure_ascii=False) if record.get("text") else arguments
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


def _without_calls(message: AIMessage) -> AIMessage:
    """Drop a reply's calls from every place where it has them, but not the rest of one that a stream has begun."""
    chunks = getattr(message, "tool_call_chunks", None)
    calls: list[Any] = chunks or [*message.tool_calls, *message.invalid_tool_calls]
    ids = {call["id"] for call in calls if call["name"]}
    extra = {key: value for key, value in message.additional_kwargs.items() if key not in _CALL_KEYS}
    update: Json = {"tool_calls": [], "invalid_tool_calls": [], "additional_kwargs": extra}
    if chunks:
        update["tool_call_chunks"] = [chunk for chunk in chunks if not chunk["name"]]
    if isinstance(message.content, list):
        update["content"] = [block for block in message.content if not _repeats_call(block, ids)]
    return message.model_copy(update=update)


def _repeats_call(block: Any, ids: Collection[str]) -> bool:
    return isinstance(block, dict) and (block.get("call_id") or block.get("id")) in ids


def _replace_in(block: Any, changes: Mapping[str, tuple[str, Json]]) -> Any:
    if not isinstance(block, dict):
        return block
    new = changes.get(block.get("call_id") or "") or changes.get(block.get("id") or "")
    if new and isinstance(block.get("function"), dict):
        return block | {"function": _rewritten(block["function"], *new)}
    return _rewritten(block, *new) if new and "name" in block else block


def _rewritten(block: Json, name: str, args: Json) -> Json:
    block = block | {"name": name}
    for key in ("input", "args", "arguments", "partial_json"):
        if isinstance(block.get(key), str):
            block[key] = json.dumps(args, ensure_ascii=False, separators=(",", ":"))
        elif key in block and "partial_json" not in block:
            block[key] = args
    return block


def with_distinct_ids(message: AIMessage, taken: Collection[str] = ()) -> AIMessage:
    """Return the reply with a new id for each call that has none, or that of an earlier call.

    Args:
        taken: The ids of the reply's calls that a stream has passed on already.
    """
    chunks = getattr(message, "tool_call_chunks", None)
    calls: Sequence[Any] = chunks or [*message.tool_calls, *message.invalid_tool_calls]
    seen, ids = {"", *taken}, []
    for call in calls:
        key = call["id"] or ""
        continues = bool(taken) and not call["name"]  # the rest of a call that the stream has begun
        ids.append(uuid.uuid4().hex[:_ID_LENGTH] if key in seen and not continues else None)
        seen.add(key)
    if not any(ids):
        return message

    def renamed(blocks: Sequence[Any]) -> list[Any]:
        waiting = [(call["id"] or "", call["name"], new) for call, new in zip(calls, ids, strict=True)]
        return [_renamed(block, waiting) for block in blocks]

    both = renamed(calls)
    update: Json = {
        "tool_calls": both[: len(message.tool_calls)],
        "invalid_tool_calls": both[len(message.tool_calls) :],
    }
    if chunks:
        parsed = AIMessageChunk(content="", tool_call_chunks=both)
        update = {"tool_call_chunks": both, **{key: getattr(parsed, key) for key in update}}
    if isinstance(message.content, list):
        update["content"] = renamed(message.content)
    if isinstance(raw := message.additional_kwargs.get("tool_calls"), list):
        update["additional_kwargs"] = message.additional_kwargs | {"tool_calls": renamed(raw)}
    return message.model_copy(update=update)


def _renamed(block: Any, waiting: list[tuple[str, str, str | None]]) -> Any:
    """Give a block the new id of the first waiting call that it repeats, and take that call off the list."""
    if not isinstance(block, dict):
        return block
    field = "call_id" if "call_id" in block else "id"
    name = (block["function"] if isinstance(block.get("function"), dict) else block).get("name")
    for index, (old, called, new) in enumerate(waiting):
        if (old, called) == (block.get(field) or "", name):
            del waiting[index]
            return block | {field: new} if new else block
    return block
