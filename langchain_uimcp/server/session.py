"""What one client's model has been shown, and which of its calls must wait until it has read more."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.agent import log
from langchain_uimcp.agent.admission import argument_problems_of
from langchain_uimcp.agent.nesting import declares
from langchain_uimcp.catalog.instructions import quoted_instructions
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.errors import ActionError
from langchain_uimcp.ranking.listing import Listing
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

Call = tuple[CatalogTool, Json | None]
"""A tool that may run, with its arguments if they are known yet."""

_MAX_UNDECLARED = 5
_CALL_AGAIN = "If the call is right, make it again and it will run."


@dataclass
class Session:
    style: Style
    _listing: str = ""
    _listed_servers: frozenset[str] | None = None  # those that were up when the client last listed the tools
    _explained: frozenset[tuple[str, str]] = frozenset()  # the tools whose lines in that listing say everything
    _signatures: set[tuple[str, str]] = field(default_factory=set)
    _instructions: set[str] = field(default_factory=set)

    def listed(self, view: ToolView, listing: Listing | None) -> None:
        self._listed_servers = frozenset(entry.spec.server for entry in view.tools)
        self._listing, self._explained = "", frozenset()
        if listing:
            self._listing = listing.text
            self._explained = frozenset(_version(entry) for entry in view.tools if entry.id in listing.explained)

    def has_read(self, entry: CatalogTool) -> bool:
        return _version(entry) in self._signatures or _version(entry) in self._explained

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

    def hold(self, calls: Sequence[Call], view: ToolView) -> str | None:
        """Return what the model must read before these calls run, if anything.

        Raises:
            ActionError: A call's arguments are wrong. The message has that reading too.
        """
        entries = [entry for entry, _ in calls]
        faults = {entry: problems for entry, arguments in calls if (problems := self._problems(entry, arguments))}
        unread = [e for e in dict.fromkeys(entries) if e not in faults and view.reads_first(e) and not self.has_read(e)]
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


def _version(entry: CatalogTool) -> tuple[str, str]:
    """Identify a tool as it is now, so that one that changes is unread again."""
    return entry.id, entry.spec.digest
