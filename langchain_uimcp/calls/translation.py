"""Turns the calls that a model wrote into real ones, before any approval rule looks.

`tools_call`, aliases and renamed arguments become the real tool with its real arguments, repaired where there is one
reading. The reply's note records each change, from which `prompt/past_calls.py` puts the call back as it was made.
"""

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, ToolCall

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls.admission import repaired_arguments
from langchain_uimcp.calls.envelope import called_name, unpack_call
from langchain_uimcp.calls.reading import ReadingRule
from langchain_uimcp.catalog.names import CALL, DOTTED, FIND
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.prompt.notes import note_of, with_note
from langchain_uimcp.prompt.past_calls import as_made, call_hash, record_of, replace_calls
from langchain_uimcp.prompt.references import tool_key
from langchain_uimcp.schema.walk import Json

_CALL_KEYS = ("tool_calls", "function_call")
_OPENING_NAME = re.compile(r"""\s*+\{\s*+["']?name["']?\s*+:\s*+["']([^"']++)["']""")
_ID_LENGTH = 9  # Mistral takes nine letters or digits and nothing else, and every other provider takes those


@dataclass(frozen=True)
class Translator:
    view: ToolView
    reading: ReadingRule
    others: Collection[str] = ()
    """Names of tools in the request that are not the catalog's."""
    listed_names: Mapping[str, str] = field(default_factory=dict)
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
        if self._is_passed_through(name):
            return False
        if self.has_listing:
            return True
        entry = self._entry(name)
        if entry is None or self.reading.may_be_unread(entry):
            return True
        if self.repairs and self.is_last_word and not _takes_only_text(entry):
            return True
        return entry.stored_name != name or bool(entry.aliases) or not self.view.has(entry)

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
        if not self.reading.held(unread):
            return with_note(message, note)
        return with_note(_without_calls(message), note | {"held": True})

    def _unread(self, call: ToolCall) -> list[CatalogTool]:
        """Return the tools that a real call, or one that is left in `tools_call` to be refused, names unread."""
        if call["name"] == CALL:
            entry, arguments = self._own_entry(called_name(call["args"], self.view)), {}
        elif call["name"] in self.others:
            return []
        else:
            entry, arguments = self.view.snapshot.by_stored_name.get(call["name"]), call["args"]
        if entry is None:
            return []
        return self.reading.unread(entry, arguments)

    def _with_real_calls(self, message: AIMessage, taken: Collection[str]) -> AIMessage:
        note = note_of(message)
        changes = {
            call["id"]: change
            for call in message.tool_calls
            if call["id"] and call["name"] and not record_of(call, note)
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
        """Return the real name and arguments, and a record by which `as_made` undoes that; `None` if no change."""
        if self._is_passed_through(name):
            return None
        record: Json = {"name": name}
        wanted, arguments = DOTTED.get(name, name), args
        if wanted == CALL:
            unpacked = unpack_call(args, self._own_entry)
            if unpacked is None:
                return None
            wanted, arguments = DOTTED.get(unpacked[0], unpacked[0]), unpacked[1]
            record["tool"] = unpacked[0]
            if isinstance(args.get("arguments"), str):
                record["text"] = True
        if entry := self._own_entry(wanted):
            restored = entry.without_aliases(arguments)
            if keys := {key: entry.aliases[key] for key in restored if key not in arguments}:
                record["keys"] = keys
            wanted, arguments = self._catalog_call(entry, restored)
        elif not self._is_passed_through(wanted):
            wanted, arguments = self._unavailable_call(wanted, arguments, is_dispatched="tool" in record)
            if wanted == CALL == name:
                return None
        if wanted == name and (arguments is args or repr(arguments) == repr(args)):  # `==` takes 30.0 for 30
            return None
        if json.dumps(as_made(record, arguments)[1], default=str) != json.dumps(args, default=str):
            record = {"name": name, "args": args}
        if record != {"name": CALL, "tool": wanted}:
            record["of"] = call_hash(wanted, arguments)
        return wanted, arguments, record

    def _catalog_call(self, entry: CatalogTool, arguments: Json) -> tuple[str, Json]:
        """Return the call to one of the view's tools, or one to `tools_call` if it is sure not to run."""
        if self.repairs:
            arguments = repaired_arguments(entry, arguments)
        if self.has_listing and self.reading.refuses(entry, arguments):
            return CALL, {"name": entry.name, "arguments": arguments}
        return entry.stored_name, arguments

    def _unavailable_call(self, name: str, arguments: Json, *, is_dispatched: bool) -> tuple[str, Json]:
        """Return a call that reaches no tool, for a name outside the view. A direct call is left to its `ToolNode`."""
        if name in self.listed_names and self.listed_names[name] not in self.view.snapshot.row:
            name, is_dispatched = self.listed_names[name], False  # by its id, so that a namesake does not run instead
        elif self._entry(name) or name in self.view.rules.withheld:
            is_dispatched = True  # under its own name it would be put to a person, or run if it is only withheld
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

    def _is_passed_through(self, name: str) -> bool:
        return name == FIND or name in self.others

    def _own_entry(self, name: str) -> CatalogTool | None:
        """Return the tool that the model means by a name, if the caller has it."""
        if self._is_passed_through(name):
            return None
        entry = self._entry(name)
        if entry is None or not self.view.has(entry):
            return None
        return entry

    def _entry(self, name: str) -> CatalogTool | None:
        if name in self.listed_names:
            return self.view.snapshot.get(self.listed_names[name])
        return self.view.snapshot.resolve(name)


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
        new_id = None
        if key in seen and not continues:
            new_id = uuid.uuid4().hex[:_ID_LENGTH]
        ids.append(new_id)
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
    name = block.get("name")
    if isinstance(block.get("function"), dict):
        name = block["function"].get("name")
    for index, (old, called, new) in enumerate(waiting):
        if (old, called) == (block.get(field) or "", name):
            del waiting[index]
            if new is None:
                return block
            return block | {field: new}
    return block
