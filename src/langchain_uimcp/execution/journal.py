"""Notes each step of a run in the graph's checkpointer, so that running the node again repeats none of them.

LangGraph's `task` finds its saved results by call order, which parallel tool calls in one node shuffle. This goes by
the tool call's id, and also notes a step's start, which is what a killed process leaves behind.

The notes are the pending writes of one checkpoint in the namespace `uimcp:<hash>`, and go when their thread does:
`{"version": 1, "step": n, "event": "started" | "unstarted" | "paused" | "failed" | "done", ...}`.
"""

import hashlib
import uuid
from collections import defaultdict
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import empty_checkpoint

from langchain_uimcp._graph import checkpointer, occurrence
from langchain_uimcp.errors import RecordError
from langchain_uimcp.schema.walk import Json

JOURNAL_VERSION = 1


class Journal:
    def __init__(self, config: RunnableConfig, call_id: str | None, request: str) -> None:
        self._saver = checkpointer(config)
        self._notes: dict[int, list[Json]] = defaultdict(list)
        self.name, self.is_resumed = "", False
        if self._saver is None:
            return
        conf = config["configurable"]
        # An edited or changed request is another run: the notes of its steps would not fit.
        identity = f"{conf.get('checkpoint_ns')}\0{call_id or occurrence(config, request)}\0{request}"
        self.name = "uimcp:" + hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]
        place: RunnableConfig = {"configurable": {"thread_id": conf["thread_id"], "checkpoint_ns": self.name}}
        try:
            saved = self._saver.get_tuple(place)
        except NotImplementedError:  # one with async methods only
            self._saver = None
            return
        self._place = saved.config if saved else self._saver.put(place, empty_checkpoint(), {"step": -1}, {})
        for *_, note in sorted(saved.pending_writes or () if saved else (), key=lambda write: write[2].get("order", 0)):
            if note.get("version") != JOURNAL_VERSION:
                raise RecordError("This run was paused by a newer release. Upgrade langchain-uimcp to resume it.")
            self._notes[note["step"]].append(note)
        self.is_resumed = bool(self._notes)

    @property
    def is_kept(self) -> bool:
        return self._saver is not None

    def last(self, step: int) -> Json:
        return next(reversed(self._notes[step]), {})

    def asked(self, step: int) -> Json | None:
        """The note of the step's pause for approval, if it had one."""
        return next((note for note in self._notes[step] if note.get("by") == "gate"), None)

    def results(self) -> list[Any]:
        return [last["result"] for step in sorted(self._notes) if (last := self.last(step)).get("event") == "done"]

    def note(self, step: int, event: str, **details: object) -> None:
        if self._saver is not None:
            note = {"version": JOURNAL_VERSION, "step": step, "order": len(self._notes[step]), "event": event}
            self._saver.put_writes(self._place, [("step", note | details)], str(uuid.uuid4()))
            self._notes[step].append(note | details)
