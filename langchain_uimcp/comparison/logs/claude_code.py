"""Claude Code's transcripts: Anthropic's messages, a block a line, among lines of bookkeeping."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.comparison.logs.content import fields_if_object, fields_of, first, fold, label
from langchain_uimcp.comparison.logs.messages import read_messages, unread_in
from langchain_uimcp.comparison.logs.times import note_time, time_in
from langchain_uimcp.schema.walk import Json

_BOOKKEEPING = {"summary", "file-history-snapshot", "queue-operation", "custom-title", "last-prompt"}
_STATUS = {"system", "progress", "result", "stream_event"}
# Claude Code writes these as the user, who did not type them.
_NOTICES = ("<local-command-", "<bash-stdout>", "<bash-stderr>", "[Request interrupted by user")
_COMMANDS = ("<command-name>", "<command-message>", "<bash-input>")


def is_transcript_message(value: Any) -> bool:
    fields = fields_if_object(value)
    return fold(fields.get("type")) in ("user", "assistant") and isinstance(fields.get("message"), dict)


def is_bookkeeping(value: Any) -> bool:
    """Tell whether a line that is not a message could only be a transcript's."""
    fields = fields_if_object(value)
    has_ids = fields.keys() >= {"type", "sessionid", "uuid"} or fields.keys() >= {"type", "sessionid", "subtype"}
    return str(fields.get("type")) in _BOOKKEEPING or (has_ids and not fields.keys() & {"role", "messages"})


@dataclass
class _Thread:
    name: str
    is_subagent: bool
    messages: list[BaseMessage] = field(default_factory=list)
    replies: dict[str, AIMessage] = field(default_factory=dict)
    command: HumanMessage | None = None
    """A slash command or a summary, which is a turn only if the model answers it."""


class Transcripts:
    """Each session is a conversation, and so is each subagent, since it has a context of its own."""

    def __init__(self, unread: Counter[str]) -> None:
        self._unread = unread
        self._threads: dict[str, _Thread] = {}
        self._by_line: dict[str, _Thread] = {}

    def threads(self) -> list[tuple[str, list[BaseMessage]]]:
        return [(thread.name, thread.messages) for thread in self._threads.values()]

    def add(self, value: Json, file: str) -> None:
        line = fields_of(value)
        thread, uuid = self._thread_of(line, file), str(line.get("uuid", ""))
        if uuid in self._by_line:  # a resumed session starts with a copy of the old one
            return
        if uuid:
            self._by_line[uuid] = thread
        if is_transcript_message(line):
            self._add_message(thread, line)
        elif str(line["type"]) not in _BOOKKEEPING | _STATUS:
            self._unread[f"Claude Code {label(line['type'])} line"] += 1

    def _thread_of(self, line: Json, file: str) -> _Thread:
        agent = None
        if line.get("issidechain") is not False:
            agent = first(line, "agentid", "parenttooluseid")
        is_subagent = bool(agent or line.get("issidechain"))
        parent = self._by_line.get(str(first(line, "parentuuid", "logicalparentuuid")))
        if parent and parent.is_subagent == is_subagent and not agent:
            return parent
        name = str(line.get("sessionid") or f"{file}session")
        if is_subagent:
            if not agent and "parentuuid" not in line:  # a subagent with no id is known by its first line
                agent = line.get("uuid")
            name += f"/{agent or 'subagent'}"
        return self._threads.setdefault(name, _Thread(name, is_subagent))

    def _add_message(self, thread: _Thread, line: Json) -> None:
        body = {"role": line["type"]} | fields_of(line["message"])
        if line.get("ismeta") or line.get("isapierrormessage") or body.get("model") == "<synthetic>":
            return
        for message in read_messages([body]):
            text = message.text.lstrip()
            note_time(message, time_in(line))
            if isinstance(message, AIMessage):
                self._add_reply(thread, message)
            elif not isinstance(message, HumanMessage):
                thread.messages.append(message)
            elif line.get("iscompactsummary"):
                if not thread.messages:
                    thread.command = message
            elif text.startswith(_COMMANDS):
                thread.command = message
            elif not text.startswith(_NOTICES):
                thread.command = None
                thread.messages.append(message)

    def _add_reply(self, thread: _Thread, reply: AIMessage) -> None:
        for call in reply.tool_calls:
            if call["name"] == "ToolSearch":
                call["name"] = FIND
                if str(call["args"].get("query")).startswith("select:"):  # names are no query that a replay could use
                    call["args"] = {}
        if thread.command:
            thread.messages.append(thread.command)
            thread.command = None
        if start := thread.replies.get(reply.id or ""):
            start.content = start.text + reply.text
            known = {call["id"] for call in start.tool_calls}
            start.tool_calls += [call for call in reply.tool_calls if call["id"] not in known]
            self._unread.update(unread_in(reply))
        else:
            thread.messages.append(reply)
            if reply.id:
                thread.replies[reply.id] = reply
