"""What one client's model has been sent, and when. `calls/reading.py` judges its calls by that record.

An agent sees a whole reply, and holds all of its calls or none. MCP delivers each call alone, and does not say which
came from one reply. A call that arrived before our answer left was surely made without it. Of a later call we cannot
be sure, so after a hold no change runs until the model repeats or corrects a call that did not run.
"""

import json
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import argument_problems_of
from langchain_uimcp.calls.reading import (
    CALL_AGAIN,
    ReadingRule,
    held_call_text,
    is_only_a_name,
    needs_no_reading,
    refused_call_text,
)
from langchain_uimcp.catalog.instructions import quoted_instructions
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.errors import ActionError
from langchain_uimcp.prompt.listing import Listing
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

Call = tuple[CatalogTool, Json | None]
"""A tool that may run, with its arguments if they are known yet."""

_HOLD_SECONDS = 0.1  # a hold's answer waits this long, so that the calls sent in parallel with it arrive first
_UNRUN_KEPT = 256


class Session:
    """One client's record. Times are those of `time.perf_counter`."""

    def __init__(self, style: Style) -> None:
        self._style = style
        self._lock = threading.Lock()
        self._listing = ""
        self._listed_servers: frozenset[str] | None = None  # `None` until the client lists the tools
        self._listed_signatures: frozenset[tuple[str, str]] = frozenset()
        self._answered_signatures: dict[tuple[str, str], float] = {}  # when each first left in an answer
        self._answered_instructions: set[str] = set()
        self._unrun: deque[_UnrunChange] = deque(maxlen=_UNRUN_KEPT)

    def listed(self, view: ToolView, listing: Listing | None) -> None:
        """Record the tool list that the client is sent."""
        self._listed_servers = frozenset(entry.spec.server for entry in view.tools)
        self._listing, self._listed_signatures = "", frozenset()
        if listing:
            self._listing = listing.text
            self._listed_signatures = frozenset(_version(e) for e in view.tools if e.id in listing.explained)

    def signatures(self, entries: Iterable[CatalogTool]) -> list[str]:
        """Return the tools' whole signatures, and record them as sent."""
        entries = list(dict.fromkeys(entries))
        self._record(entries, time.perf_counter())
        return [entry.signature(self._style) for entry in entries]

    def unsent_signatures(self, entries: Iterable[CatalogTool]) -> list[str]:
        sent = self._answered_signatures.keys() | self._listed_signatures
        return self.signatures(entry for entry in entries if _version(entry) not in sent)

    def instructions(self, entries: Iterable[CatalogTool]) -> list[str]:
        """Return what the tools' servers say, unless the listing has it. A session can span many conversations."""
        quoted = dict.fromkeys(quoted_instructions(entry.spec) for entry in entries)
        due = [text for text in quoted if text not in self._listing]
        self._answered_instructions.update(due)
        return due

    def notes(self, calls: Sequence[Call]) -> list[str]:
        """Return the signatures that go with a first result, and any instructions that the listing had to cut."""
        entries = [entry for entry, _ in calls]
        signatures = self.unsent_signatures(entry for entry in entries if not is_only_a_name(entry, self._style))
        return [*signatures, *self.instructions(filter(self._lacks_instructions, entries))]

    def hold(self, calls: Sequence[Call], view: ToolView, arrived: float, on_screen: Sequence[str] = ()) -> str | None:
        """Return the answer to a request that may not run yet, or `None` if it may run.

        Args:
            on_screen: The request's opcodes whose controls only the live screen can name.

        Raises:
            ActionError: A call's arguments are wrong. The message has the signatures too.
        """
        entries = [entry for entry, _ in calls]
        change = _Change.of(calls, view, on_screen)
        with self._lock:
            answered = time.perf_counter() + _HOLD_SECONDS
            if change:
                self._forget_unrun_if_retried(change, arrived)
            lines, refused, held = self._judge(calls, view, arrived)
            if lines:
                self._record([*refused, *held], answered)
                lines += self.instructions(filter(self._lacks_instructions, entries))
            elif change:
                lines = self._wait_for_earlier_hold(entries)
            if not lines:
                return None
            if change and (held or not refused):  # a read tool's bad arguments delay nothing, as with an agent
                self._unrun.append(_UnrunChange(change, answered, was_held=bool(held)))
        time.sleep(_HOLD_SECONDS)
        if refused:
            raise ActionError("\n".join(lines))
        return "\n".join(lines)

    def _judge(
        self, calls: Sequence[Call], view: ToolView, arrived: float
    ) -> tuple[list[str], list[CatalogTool], list[CatalogTool]]:
        """Return what the reading rule says of the calls, with the tools that it refuses and those that it holds."""
        entries = [entry for entry, _ in calls]
        answered = {e.id for e in entries if self._answered_signatures.get(_version(e), math.inf) <= arrived}
        presumed = {e.id for e in entries if self._is_presumed_read(e, view)}

        # A client may cut or hide the listing, and an undeclared argument suggests that it has.
        refuses = ReadingRule(view, answered).refuses
        refused = {entry: args for entry, args in calls if args is not None and refuses(entry, args)}
        rule = ReadingRule(view, answered | presumed)
        held = rule.held(tool for entry, args in calls for tool in rule.unread(entry, args or {}))
        for entry in filter(self._awaits_instructions, entries):
            if entry not in held:
                log.held_back(entry, "its server's instructions were not read")
                held.append(entry)

        lines = [refused_call_text(entry, args, view, self._style) for entry, args in refused.items()]
        if only_held := [entry for entry in held if entry not in refused]:
            lines.append(held_call_text(only_held, self._style))
        return lines, list(refused), held

    def _is_presumed_read(self, entry: CatalogTool, view: ToolView) -> bool:
        """Whether a tool counts as read though no answer has had its signature."""
        if _version(entry) in self._listed_signatures:
            return True
        # An agent holds even these, where nobody notices. Here a hold costs a turn, and fails a script's call.
        return needs_no_reading(entry, view, self._style)

    def _awaits_instructions(self, entry: CatalogTool) -> bool:
        """Whether the tool's server came up after the listing, and the model has had none of what it says."""
        return entry.spec.server not in (self._listed_servers or ()) and self._lacks_instructions(entry)

    def _lacks_instructions(self, entry: CatalogTool) -> bool:
        if self._listed_servers is None:  # a client that lists no tools has no model to read them
            return False
        text = quoted_instructions(entry.spec)
        return text not in self._listing and text not in self._answered_instructions

    def _record(self, entries: Iterable[CatalogTool], answered: float) -> None:
        for entry in entries:
            self._answered_signatures.setdefault(_version(entry), answered)

    def _forget_unrun_if_retried(self, change: "_Change", arrived: float) -> None:
        """A retry shows that the model has had the answers that left before it came."""
        seen = [unrun for unrun in self._unrun if unrun.answered <= arrived]
        if any(unrun.is_retried_by(change) for unrun in seen):
            for unrun in seen:
                self._unrun.remove(unrun)

    def _wait_for_earlier_hold(self, entries: Iterable[CatalogTool]) -> list[str]:
        """Return the answer to a change that would run ahead of a held one, if there is one."""
        held = [unrun.change for unrun in self._unrun if unrun.was_held]
        if not held:
            return []
        for entry in entries:
            log.held_back(entry, "an earlier call was held")
        names = shorten(", ".join(dict.fromkeys(name for change in held for name in change.names)), 200)
        return [
            f"This call did not run yet, because an earlier call to {names} was held and has not run. "
            f"If that one should come first, make it again first. {CALL_AGAIN}"
        ]


@dataclass(frozen=True)
class _Change:
    """The part of a request that may change something."""

    names: tuple[str, ...]
    text: str
    """Equal for requests that would do the same."""
    argument_names: tuple[frozenset[str], ...]
    is_valid: bool

    @classmethod
    def of(cls, calls: Sequence[Call], view: ToolView, on_screen: Sequence[str]) -> "_Change | None":
        calls = [(entry, arguments) for entry, arguments in calls if _may_change(entry, view)]
        if not calls and not on_screen:
            return None
        return cls(
            tuple(entry.name for entry, _ in calls),
            json.dumps([[(entry.id, arguments) for entry, arguments in calls], on_screen], sort_keys=True, default=str),
            tuple(frozenset(arguments or ()) for _, arguments in calls),
            not any(argument_problems_of(entry, arguments) for entry, arguments in calls if arguments is not None),
        )


@dataclass(frozen=True)
class _UnrunChange:
    change: _Change
    answered: float
    was_held: bool
    """False if it only waited for an earlier call that was held."""

    def is_retried_by(self, later: _Change) -> bool:
        """Whether `later` repeats or corrects this. One that differs only in values may be of the same reply."""
        earlier = self.change
        if later.text == earlier.text:
            return True
        if not self.was_held or not later.is_valid or set(later.names).isdisjoint(earlier.names):
            return False
        return not earlier.is_valid or later.argument_names != earlier.argument_names


def _may_change(entry: CatalogTool, view: ToolView) -> bool:
    return view.reads_first(entry) or not (entry.spec.only_reads or view.rules.read_only.match(entry))


def _version(entry: CatalogTool) -> tuple[str, str]:
    """Identify a tool as it is now, so that one that changes is unread again."""
    return entry.id, entry.spec.digest
