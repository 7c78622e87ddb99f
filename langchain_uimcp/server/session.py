"""What one client's model has been shown, and which of its calls must wait until it has read more."""

import json
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import argument_problems_of
from langchain_uimcp.calls.repair import declares
from langchain_uimcp.catalog.instructions import quoted_instructions
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.errors import ActionError
from langchain_uimcp.ranking.listing import Listing
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

Call = tuple[CatalogTool, Json | None]
"""A tool that may run, with its arguments if they are known yet."""

_MAX_UNDECLARED = 5
_MAX_UNRUN = 64
_CALL_AGAIN = "If the call is right, make it again and it will run."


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

    def corrects(self, held: "_Change") -> bool:
        """Whether this is a held call put right. One that differs only in values may be its sibling in one reply."""
        if set(self.names).isdisjoint(held.names):
            return False
        return not held.is_valid or self.argument_names != held.argument_names


@dataclass
class Session:
    style: Style
    _listing: str = ""
    _listed_servers: frozenset[str] | None = None  # those that were up when the client last listed the tools
    _explained: frozenset[tuple[str, str]] = frozenset()  # the tools whose lines in that listing say everything
    _signatures: set[tuple[str, str]] = field(default_factory=set)
    _instructions: set[str] = field(default_factory=set)
    _held: list[_Change] = field(default_factory=list)  # since the model last showed that it had seen our answers
    _behind: list[_Change] = field(default_factory=list)  # those that did not run because of `_held`
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def listed(self, view: ToolView, listing: Listing | None) -> None:
        self._listed_servers = frozenset(entry.spec.server for entry in view.tools)
        self._listing, self._explained = "", frozenset()
        if listing:
            self._listing = listing.text
            self._explained = frozenset(_version(entry) for entry in view.tools if entry.id in listing.explained)

    def has_read(self, entry: CatalogTool) -> bool:
        return _version(entry) in self._signatures or _version(entry) in self._explained

    def says_more_than_name(self, entry: CatalogTool) -> bool:
        return entry.signature(self.style) != f"{entry.name}()"

    def signatures(self, entries: Iterable[CatalogTool]) -> list[str]:
        """Return the tools' whole signatures, which from now on count as read."""
        entries = list(dict.fromkeys(entries))
        self._signatures.update(map(_version, entries))
        return [entry.signature(self.style) for entry in entries]

    def unread_signatures(self, entries: Iterable[CatalogTool]) -> list[str]:
        return self.signatures(entry for entry in entries if not self.has_read(entry))

    def instructions(self, entries: Iterable[CatalogTool]) -> list[str]:
        """Return what the tools' servers say, unless the listing has it. A session can span many conversations."""
        quoted = dict.fromkeys(quoted_instructions(entry.spec) for entry in entries)
        due = [text for text in quoted if text not in self._listing]
        self._instructions.update(due)
        return due

    def unread_instructions(self, entries: Iterable[CatalogTool]) -> list[str]:
        """Like `instructions`, but only those never given. A client that lists no tools has no model to read them."""
        if self._listed_servers is None:
            return []
        return self.instructions(e for e in entries if quoted_instructions(e.spec) not in self._instructions)

    def hold(self, calls: Sequence[Call], view: ToolView, on_screen: Sequence[str] = ()) -> str | None:
        """Return what the model must read before these calls run, if anything.

        MCP does not say which calls came from one reply. So after a hold, no change runs until the model makes an unrun
        call again, which shows that it has had our answers.

        Args:
            on_screen: The request's opcodes whose controls only the live screen can name.

        Raises:
            ActionError: A call's arguments are wrong. The message has that reading too.
        """
        with self._lock:
            change = _Change.of(calls, view, on_screen)
            if change is None:
                return self._reading(calls, view)
            if self._is_made_again(change):
                self._held, self._behind = [], []
            is_unread = any(self._must_read(entry, view) for entry, _ in calls)
            try:
                reading = self._reading(calls, view)
            except ActionError:
                if is_unread:
                    self._held = [*self._held[-_MAX_UNRUN:], change]
                raise
            if reading:
                self._held = [*self._held[-_MAX_UNRUN:], change]
                return reading
            if not self._held:
                return None
            self._behind = [*self._behind[-_MAX_UNRUN:], change]
            for entry, _ in calls:
                log.held_back(entry, "an earlier call was held")
            earlier = shorten(", ".join(dict.fromkeys(name for held in self._held for name in held.names)), 200)
            return (
                f"This call did not run yet, because an earlier call to {earlier} was held and has not run. "
                f"If that one should come first, make it again first. {_CALL_AGAIN}"
            )

    def _must_read(self, entry: CatalogTool, view: ToolView) -> bool:
        """Whether a call must wait for the signature. One that is only the tool's name has nothing to be read."""
        if not view.reads_first(entry) or self.has_read(entry):
            return False
        hints = entry.spec.extra.get("annotations")
        is_destructive = isinstance(hints, dict) and hints.get("destructiveHint") is True
        if is_destructive or view.rules.read_first.may_match(entry.names_for_rules):
            return True
        return self.says_more_than_name(entry)

    def _is_made_again(self, change: _Change) -> bool:
        if any(change.text == each.text for each in (*self._held, *self._behind)):
            return True
        return change.is_valid and any(map(change.corrects, self._held))

    def _reading(self, calls: Sequence[Call], view: ToolView) -> str | None:
        entries = [entry for entry, _ in calls]
        faults = {entry: problems for entry, arguments in calls if (problems := self._problems(entry, arguments))}
        unread = [e for e in dict.fromkeys(entries) if e not in faults and self._must_read(e, view)]
        lines = []
        for entry, problems in faults.items():
            lines += [f"{entry.name} did not run. Fix its arguments: {'; '.join(problems)}.", *self.signatures([entry])]
        for entry in unread:
            log.held_back(entry, "its signature was not read")
        if unread:
            names = ", ".join(entry.name for entry in unread)
            lines += [f"{names} did not run yet. Read what follows first. {_CALL_AGAIN}", *self.signatures(unread)]
        if not lines:
            return self._hold_for_instructions(entries)
        text = "\n".join([*lines, *self.unread_instructions(entries)])
        if faults:
            raise ActionError(text)
        return text

    def _hold_for_instructions(self, entries: Sequence[CatalogTool]) -> str | None:
        late = [entry for entry in entries if entry.spec.server not in (self._listed_servers or ())]
        if not (unread := self.unread_instructions(late)):
            return None
        log.held_back(late[0], "its server's instructions were not read")
        advice = f"{late[0].name} did not run yet. Read its server's instructions first. {_CALL_AGAIN}"
        return "\n".join([advice, *unread])

    def _problems(self, entry: CatalogTool, arguments: Json | None) -> list[str]:
        """Return what is wrong with a call. An undeclared argument is taken for a guess until the signature is sent."""
        if arguments is None:
            return []
        if problems := argument_problems_of(entry, arguments):
            log.invalid(entry, arguments)
        elif _version(entry) in self._signatures:
            return []
        undeclared = [compact(shorten(name, 64)) for name in arguments if not declares(entry, name)]
        if not undeclared:
            return problems
        if not problems:
            log.held_back(entry, "an argument that it does not declare")
        return [f"it does not declare {', '.join(undeclared[:_MAX_UNDECLARED])}", *problems]


def _may_change(entry: CatalogTool, view: ToolView) -> bool:
    return view.reads_first(entry) or not (entry.spec.only_reads or view.rules.read_only.match(entry))


def _version(entry: CatalogTool) -> tuple[str, str]:
    """Identify a tool as it is now, so that one that changes is unread again."""
    return entry.id, entry.spec.digest
