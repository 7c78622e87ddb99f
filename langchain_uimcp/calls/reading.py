"""The reading rule: no tool that may change something runs before the model has its signature.

A reply that calls such a tool unread is *held*: its calls are dropped, and the model is asked again with the
signatures. A tool that only reads runs at once, and its signature comes with its result. The MCP server follows the
same rule, but has no model to ask, so it answers a held call with the signatures.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import archived_text, argument_problems_of, refusal_text
from langchain_uimcp.calls.call_rules import CompositeTool
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.prompt.notes import last_reply, note_of
from langchain_uimcp.prompt.references import tools_by_key
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

CALL_AGAIN = "If the call is right, make it again and it will run."
_MAX_UNDECLARED = 5


@dataclass(frozen=True)
class ReadingRule:
    """Judges the calls of the reply to one request."""

    view: ToolView
    read: Collection[str]
    """The ids of the tools whose whole signatures the request has."""

    def unread(self, entry: CatalogTool, arguments: Json) -> list[CatalogTool]:
        """Return the tools that a call would run unread: its own, its steps', and any that its arguments name."""
        tools = [entry, *self.view.steps_to_read(entry)]
        if isinstance(entry.spec.tool, CompositeTool) and entry.spec.tool.tools_named:
            tools += filter(None, map(self.view.snapshot.get, entry.spec.tool.tools_named(arguments)))
        return [tool for tool in tools if self.view.allows(tool.id) and tool.id not in self.read]

    def held(self, unread: Iterable[CatalogTool]) -> list[CatalogTool]:
        """Return the unread tools that may not run until they are read, and log each."""
        held = [entry for entry in dict.fromkeys(unread) if self.view.reads_first(entry)]
        for entry in held:
            log.held_back(entry, "its signature was not read")
        return held

    def may_be_unread(self, entry: CatalogTool) -> bool:
        """Whether a call to the tool could be unread, whatever its arguments turn out to be."""
        return entry.id not in self.read or isinstance(entry.spec.tool, CompositeTool)

    @property
    def is_all_read(self) -> bool:
        return sum(map(self.view.allows, self.read)) == int(self.view.visible.sum())

    def refuses(self, entry: CatalogTool, arguments: Json) -> bool:
        """Whether a call is sure not to run, so that nobody should be asked to approve it."""
        if not self.view.allows(entry.id) or argument_problems_of(entry, arguments):
            return True
        return entry.id not in self.read and bool(_undeclared(entry, arguments))


def needs_no_reading(entry: CatalogTool, view: ToolView, style: Style) -> bool:
    """Whether a model that knows a tool's name has its whole signature, and nobody has asked for a second thought."""
    hints = entry.spec.extra.get("annotations")
    if isinstance(hints, dict) and hints.get("destructiveHint") is True:
        return False
    if view.rules.read_first.may_match(entry.names_for_rules):
        return False
    return is_only_a_name(entry, style)


def is_only_a_name(entry: CatalogTool, style: Style) -> bool:
    return entry.signature(style) == f"{entry.name}()"


def noted_tools(keys: str, snapshot: Snapshot) -> list[str]:
    """Return the ids for the keys in a note."""
    return [entry.id for key in keys.split() for entry in tools_by_key(snapshot).get(key, ())]


def last_called_unread(messages: Sequence[BaseMessage], snapshot: Snapshot) -> list[str]:
    """Return the ids of the tools whose signatures are due with the results of the last reply."""
    note = note_of(last_reply(messages))
    unparsed = [tool for tool, _ in note.get("unparsed", {}).values()]
    return [*noted_tools(note.get("unread", ""), snapshot), *unparsed]


def held_call_text(held: Sequence[CatalogTool], style: Style) -> str:
    """Answer a held call with the signatures that it waits for."""
    names = ", ".join(entry.name for entry in held)
    signatures = [entry.signature(style) for entry in held]
    return "\n".join([f"{names} did not run yet. Read what follows first. {CALL_AGAIN}", *signatures])


def refused_call_text(entry: CatalogTool, arguments: Json, view: ToolView, style: Style) -> str:
    """Tell the model why its call did not run, and give it the signature."""
    if not view.allows(entry.id):
        log.refused(entry.name, "archived")
        return archived_text(entry.name)
    log.invalid(entry, arguments)
    problems = argument_problems_of(entry, arguments)
    if undeclared := _undeclared(entry, arguments):
        names = ", ".join(compact(shorten(name, 64)) for name in undeclared[:_MAX_UNDECLARED])
        problems = [f"it does not declare {names}", *problems]
    if not problems:  # the tool has changed since the call was judged
        return refusal_text(entry, "Read its signature. If the call is right, make it again.", style)
    return refusal_text(entry, f"Fix its arguments: {'; '.join(problems)}.", style)


def _undeclared(entry: CatalogTool, arguments: Json) -> list[str]:
    schema = entry.spec.schema
    names = entry.without_aliases(arguments)
    return [name for name in names if name not in schema["properties"] and name not in schema.get("required", ())]
