"""What a lane's earlier requests have sent, read back from the notes on their replies."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langchain_uimcp._fork import cached_property
from langchain_uimcp.agent.delivery.placement import place_before, takes_text
from langchain_uimcp.agent.delivery.references import ReferenceReader
from langchain_uimcp.agent.notes import SentTool, noted_replies
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.ranking.listing import TAG
from langchain_uimcp.schema.prose import escaped, only_repeats
from langchain_uimcp.schema.walk import compact

_CUT_MARK = "… (tools_find its name for more)"  # stored threads may have descriptions that release 120f501 shortened


@dataclass(frozen=True)
class Ledger:
    head: Sequence[SentTool] | None
    """The tool list, or `None` if there is none to repeat."""
    added: Mapping[int, Sequence[SentTool]]
    """The appended tools, by the index of the message that they follow."""
    is_whole: bool = False
    """Whether this is all that the lane's requests have carried."""

    @classmethod
    def read(
        cls,
        messages: Sequence[BaseMessage],
        lane: str,
        references: ReferenceReader,
        stored: Collection[str | None] = (),
    ) -> "Ledger":
        noted_head, is_whole = None, True
        added: dict[int, list[SentTool]] = {}
        for index, reply, note in noted_replies(messages):
            # Providers drop an empty reply, which would leave what came before it in a place they refuse.
            if note.get("lane") == lane and (reply.content or reply.tool_calls):
                noted_head = note.get("head", noted_head)
                if noted := note.get("added") or note.get("inserted"):
                    place = index - 1 if note.get("version") == 1 else place_before(messages, index, stored)
                    # The message that held them may have been trimmed away.
                    tools = references.read(noted) if "inserted" in note or takes_text(messages, place) else [None]
                    added.setdefault(place, []).extend(filter(None, tools))
                    is_whole &= None not in tools
        head = [None] if noted_head is None else references.read(noted_head)
        return cls(None if None in head else list(filter(None, head)), added, is_whole and None not in head)

    @cached_property
    def sent(self) -> list[SentTool]:
        return [*(self.head or ()), *(tool for tools in self.added.values() for tool in tools)]

    def only(self, keep: Callable[[SentTool], bool]) -> "Ledger":
        head = None if self.head is None else list(filter(keep, self.head))
        added = {index: list(filter(keep, tools)) for index, tools in self.added.items()}
        return Ledger(head, added, self.is_whole and all(map(keep, self.sent)))

    def with_head(self, head: Sequence[SentTool] | None) -> "Ledger":
        return Ledger(head, self.added)

    def adding(self, place: int, tools: Sequence[SentTool]) -> "Ledger":
        return Ledger(self.head, {**self.added, place: [*self.added.get(place, ()), *tools]}, self.is_whole)

    def defines(self, entry: CatalogTool) -> bool:
        """Whether the provider has a definition under the tool's name, and not just text."""
        return any(tool.name == entry.name and isinstance(tool.body, dict) for tool in self.sent)

    def current(self, snapshot: Snapshot, *, lines: bool = False) -> frozenset[str]:
        """Return the ids of the tools whose definition, or else whose line, as last sent, is whole and still true."""
        digests = {tool.id: tool.digest for tool in self.sent if (tool.tag == TAG) == lines and not _is_cut(tool)}
        tools = frozenset(
            key for key, digest in digests.items() if (e := snapshot.get(key)) and e.spec.digest == digest
        )
        if lines:
            return tools
        return self.with_advice(snapshot, tools)

    def with_advice(self, snapshot: Snapshot, tools: Iterable[str]) -> frozenset[str]:
        """Return those of these ids whose server's shared advice the model has. It is sent once, and may be trimmed."""
        entries = list(filter(None, map(snapshot.get, tools)))
        advice = {entry.boilerplate.advice for entry in entries} - {""}
        lost = {text for text in advice if not any(_says(tool, text) for tool in self.sent)}
        unread = {
            e.id for e in entries if e.boilerplate.advice in lost and not only_repeats(e.boilerplate.advice, e.name)
        }
        return frozenset(entry.id for entry in entries) - unread


def _text(tool: SentTool) -> str:
    """Return a signature, a listing, or a definition's description, which may go on in that of its parameters."""
    if isinstance(tool.body, str):
        return tool.body
    if function := tool.body.get("function"):
        return f"{function.get('description', '')} {function.get('parameters', {}).get('description', '')}"
    return str(tool.body.get("text", ""))


def _is_cut(tool: SentTool) -> bool:
    return _CUT_MARK in _text(tool)


def _says(tool: SentTool, advice: str) -> bool:
    if isinstance(tool.body, dict) and "function" in tool.body:
        return _unbroken(advice) in _unbroken(_text(tool))
    return escaped(compact(advice))[1:-1] in _text(tool)


def _unbroken(text: str) -> str:
    return "".join(text.replace("…", "").split())
