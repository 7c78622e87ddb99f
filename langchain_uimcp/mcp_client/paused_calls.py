"""Lets a call stop at a LangGraph interrupt and go on afterwards, without being sent again.

A resumed task runs from its start. So each call that has asked keeps the server's last result in a record among the
task's resume values, and takes up from there. One record serves the whole task, since a `ToolNode` runs several calls
in one task and in any order. They ask one at a time. In our own tool node, the record also keeps the results of
the calls that have finished.
"""

import contextvars
import hashlib
import json
from typing import Any

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._compat.graph import occurrence
from langchain_uimcp._compat.interrupts import ResumeValues
from langchain_uimcp._fork import Lock
from langchain_uimcp.errors import RecordError, ServerError
from langchain_uimcp.mcp_client.questions import ANSWER_FORM, checked_answers
from langchain_uimcp.schema.walk import Json

FORMAT_VERSION = 2
_MARK = "uimcp_paused_calls"
_lock = Lock()

tool_call_id: contextvars.ContextVar[str] = contextvars.ContextVar("tool_call_id", default="")
"""The model's call that is running in our tool node. It tells equal requests apart when only some are made again."""


def finished_calls(values: ResumeValues) -> Json | None:
    """Return the place for a task's finished calls, by id. It has one once a call has asked, since format 2."""
    record = _record_in(values)
    return record.get("finished") if record else None


def _record_in(values: ResumeValues) -> Any:
    record = values.find(lambda value: isinstance(value, dict) and _MARK in value)
    if record and record[_MARK] not in (1, FORMAT_VERSION):
        raise RecordError("This thread was paused by a newer langchain-uimcp. Upgrade it to resume the thread.")
    return record


class PausedCall:
    """One call's entry in its task's record.

    An entry has `result` (the server's last one, as JSON text, or `None` while a reply is on its way), `values` (how
    many resume values are its own) and, while it asks, `payload` and the `position` of the answer.
    """

    def __init__(self, config: RunnableConfig, server: str, tool: str, arguments: Json) -> None:
        request = json.dumps([server, tool, arguments], sort_keys=True, default=str)
        digest = hashlib.sha256(request.encode()).hexdigest()[:24]
        self._values = ResumeValues(config)
        record = _record_in(self._values)
        if record is None or record[_MARK] > 1:
            digest += tool_call_id.get()
        self._key, self._server = f"{digest}{occurrence(config, digest)}", server

    def earlier_result(self) -> Json | None:
        """Return what the server last sent before the task was interrupted, or `None` for a new call."""
        with _lock:
            if not (entry := self._entries().get(self._key)):
                return None
            self._values.skip(entry["values"])
            self._values.save()
        if entry["result"] is None:
            raise ServerError(
                f"MCP server {self._server!r} was sent the answer, but no result came. "
                "The call may have taken effect; check before repeating it."
            )
        result: Json = json.loads(entry["result"])
        return result

    def ask(self, result: Json, payload: Json) -> Json:
        """Return the answers to the questions in `payload`, or interrupt the run to get them."""
        with _lock:
            entry = self._own_entry()
            entry["result"] = json.dumps(result)
            for other in self._entries().values():
                if other is not entry and other.get("position") == len(self._values):
                    self._values.interrupt_at(other["position"], other["payload"])
            while True:
                if "position" not in entry:
                    entry.update(position=len(self._values), payload=payload, values=entry["values"] + 1)
                    self._values.skip(1)
                resume = self._values.interrupt_at(entry["position"], entry["payload"])
                del entry["position"], entry["payload"]
                if answers := checked_answers(resume, [request["key"] for request in payload["requests"]]):
                    entry["result"] = None
                    return answers
                fix = f'Resume with {{"responses": {{key: answer}}}}, where each answer is {ANSWER_FORM}.'
                payload = payload | {"error": fix}

    def finish(self, result: Json) -> None:
        """Keep the final result of a call that asked, for when a later interrupt runs the task again."""
        with _lock:
            if entry := self._entries().get(self._key):
                entry["result"] = json.dumps(result)

    def _own_entry(self) -> Json:
        is_first = _record_in(self._values) is None
        if is_first:
            self._values.append({_MARK: FORMAT_VERSION, "calls": {}, "finished": {}})
            self._values.skip(1)
        return self._entries().setdefault(self._key, {"values": int(is_first)})

    def _entries(self) -> dict[str, Json]:
        record = _record_in(self._values)
        return record["calls"] if record else {}
