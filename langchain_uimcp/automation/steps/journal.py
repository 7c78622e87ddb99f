"""Notes each step of a run in the graph's checkpointer, so that running the node again repeats none of them.

LangGraph's `task` finds its saved results by call order, which parallel tool calls in one node shuffle. This goes by
the tool call's id, and also notes a step's start, which is what a killed process leaves behind.

The notes are the pending writes of one checkpoint in the namespace `uimcp:<hash>`, and go when their thread does:
`{"version": 1, "step": n, "event": "started" | "unstarted" | "paused" | "failed" | "done", ...}`.
Under a call limit, a note has the limits' `counts` so far. A pause that follows the tool's result has it as `ran`.
`update_state` gives a paused call a new task, and so a new namespace. A second one, named after the call alone,
lists the journals in which that call has paused: `{"version": 1, "journal": namespace}`.
"""

import asyncio
import hashlib
import uuid
from collections import defaultdict
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.types import interrupt

from langchain_uimcp._background import running_loop
from langchain_uimcp._compat.graph import checkpointer, graph_loop, occurrence
from langchain_uimcp.errors import RecordError
from langchain_uimcp.schema.walk import Json

JOURNAL_VERSION = 1
_ANSWER_LOST = "The answer to an earlier approval was lost. Its step will not run again: resume with any answer."


class Journal:
    """The saved events of one call's steps. Without a checkpointer, it keeps nothing."""

    def __init__(self, config: RunnableConfig, call_id: str | None, request: str) -> None:
        self._saver, self._loop = checkpointer(config), graph_loop(config)
        self._notes: dict[int, list[Json]] = defaultdict(list)
        self.name, self.is_resumed = "", False
        if self._saver is None:
            return
        conf = config["configurable"]
        self._thread = conf["thread_id"]
        self._checkpoints: dict[str, RunnableConfig] = {}
        # An edited or changed request is another run: the notes of its steps would not fit.
        self.name = _namespace(conf.get("checkpoint_ns"), call_id or occurrence(config, request), request)
        self._pauses = _namespace("paused", call_id, request) if call_id else ""
        try:
            notes = self._read(self.name)
        except NotImplementedError:  # it has async methods only, and we cannot wait for them here
            self._saver = None
            return
        for note in notes:
            self._notes[note["step"]].append(note)
        self.is_resumed = bool(notes)

    @property
    def is_kept(self) -> bool:
        return self._saver is not None

    def last(self, step: int) -> Json:
        """Return the step's latest note, or an empty one."""
        return next(reversed(self._notes[step]), {})

    def asked(self, step: int) -> Json | None:
        """Return the note of the step's pause for approval, if it had one."""
        return next((note for note in self._notes[step] if note.get("by") == "gate"), None)

    def results(self) -> list[Any]:
        return [last["result"] for step in sorted(self._notes) if (last := self.last(step)).get("event") == "done"]

    def take_over(self) -> list[Any]:
        """Return the results of this same call where it was left paused under another task, once only."""
        if self._saver is None or not self._pauses:
            return []
        names = {note["journal"] for note in self._read(self._pauses)}
        results = []
        for name in sorted(names - {self.name}):
            notes = self._read(name)
            if notes and notes[-1]["event"] == "paused":
                self._write(name, notes[-1] | {"order": notes[-1]["order"] + 1, "event": "unstarted"})
                results += [note["result"] for note in notes if note["event"] == "done"]
        return results

    def note(self, step: int, event: str, **details: object) -> None:
        if self._saver is not None:
            note = {"step": step, "order": len(self._notes[step]), "event": event, **details}
            self._write(self.name, note)
            self._notes[step].append(note)
            if event == "paused" and self._pauses:
                self._write(self._pauses, {"journal": self.name})

    def _read(self, namespace: str) -> list[Json]:
        saved = self._call("get_tuple", self._address(namespace))
        if saved is None:
            return []
        self._checkpoints[namespace] = saved.config
        notes = [note for *_, note in saved.pending_writes or ()]
        if any(note.get("version") != JOURNAL_VERSION for note in notes):
            raise RecordError("This run was paused by a newer release. Upgrade langchain-uimcp to resume it.")
        return sorted(notes, key=lambda note: (note.get("step", 0), note.get("order", 0)))

    def _write(self, namespace: str, note: Json) -> None:
        if namespace not in self._checkpoints and not self._read(namespace):
            self._checkpoints[namespace] = self._call(
                "put", self._address(namespace), empty_checkpoint(), {"step": -1}, {}
            )
        self._call(
            "put_writes",
            self._checkpoints[namespace],
            [("step", {"version": JOURNAL_VERSION} | note)],
            str(uuid.uuid4()),
        )

    def _call(self, method: str, *arguments: object) -> Any:
        """Call the checkpointer. One with only async methods is called on the graph's loop, to which it may be tied."""
        try:
            return getattr(self._saver, method)(*arguments)
        except NotImplementedError:
            if self._loop is None or self._loop is running_loop():
                raise
        return asyncio.run_coroutine_threadsafe(getattr(self._saver, f"a{method}")(*arguments), self._loop).result()

    def _address(self, namespace: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self._thread, "checkpoint_ns": namespace}}


def _namespace(*parts: object) -> str:
    return "uimcp:" + hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


def take_answers(count: int) -> None:
    """Consume resume values: they go to interrupts by order, so a leftover would approve the next step."""
    for _ in range(count):
        interrupt(_ANSWER_LOST)
