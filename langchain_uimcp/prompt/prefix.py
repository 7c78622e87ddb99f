"""Finds an agent's own lane in a history that other agents may share.

A lane is a run of requests that extend each other: one agent's, to one provider. Its `owner` record has:

    kind    the policy, the provider and the way of adding tools
    agent   a hash of the agent's name, its place in the graph, and its options
    tools   a hash of the ids in its catalog
    sample  the keys of a few of those tools, by which the catalog is known again after a change
    prompt  a hash of its system prompt
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.prompt.notes import SentTool, noted_replies, short_hash
from langchain_uimcp.prompt.placement import place_before, takes_text
from langchain_uimcp.prompt.prompt import DeliveryInput
from langchain_uimcp.prompt.references import ReferenceReader, tool_key, tools_by_key
from langchain_uimcp.ranking.listing import TAG
from langchain_uimcp.ranking.policy import Mode
from langchain_uimcp.schema.prose import escaped, only_repeats
from langchain_uimcp.schema.walk import Json, compact

_SAMPLE_SIZE = 9
_CUT_MARK = "… (tools_find its name for more)"  # stored threads may have descriptions that release 120f501 shortened


def find_lane(given: DeliveryInput, kind: str) -> tuple[str, Json | None]:
    """Return the key of this agent's lane, and its owner record unless the history has that already."""
    snapshot = given.view.snapshot
    tools, sample = snapshot.memoize("lane_owner", lambda: _describe(snapshot), shared=True)
    prompt = short_hash(given.query.system_prompt, 6)
    record = {"kind": kind, "agent": given.agent, "tools": tools, "sample": sample, "prompt": prompt}
    owners = lane_owners(given.messages)
    alike = {key: old for key, old in reversed(owners.items()) if (old["kind"], old["agent"]) == (kind, given.agent)}
    for key, old in alike.items():
        if old["tools"] == tools:
            return key, None
    for key, old in alike.items():  # the same agent with a changed catalog, or else an unnamed neighbour
        if old["prompt"] == prompt and _mostly_present(old["sample"].split(), snapshot):
            return key, record
    if kind not in owners and continues_version_1(given, kind):
        return kind, record
    key = short_hash([kind, given.agent, tools], 6)
    while key in owners:
        key = short_hash(key, 6)
    return key, record


def lane_owners(messages: Sequence[BaseMessage]) -> dict[str, Json]:
    return {
        note["lane"]: note["owner"]
        for _, reply, note in noted_replies(messages)
        if "owner" in note and (reply.content or reply.tool_calls)
    }


def thread_mode(messages: Sequence[BaseMessage], agent: str, provider: str) -> Mode | None:
    """Return the policy of this agent's latest lane to the provider, if it has one."""
    owners = lane_owners(messages)
    for *_, note in reversed([*noted_replies(messages)]):
        lane = note.get("lane", "")
        owner = owners.get(lane, {"kind": lane, "agent": agent})  # a lane of version 1 is named by its kind
        if owner["agent"] == agent and (kind := owner["kind"].split(":"))[1:2] == [provider]:
            return "directory" if kind[0] == "directory" else "cached"
    return None


def lane_kind(lane: str, messages: Sequence[BaseMessage]) -> list[str]:
    """Return a lane's policy, provider and way of adding tools, or nothing for a request outside any lane."""
    kind: str = lane_owners(messages).get(lane, {}).get("kind", lane)
    return kind.split(":") if kind.count(":") == 2 else []


def _describe(snapshot: Snapshot) -> tuple[str, str]:
    return short_hash(sorted(snapshot.row), 6), " ".join(sorted(tools_by_key(snapshot))[:_SAMPLE_SIZE])


def _mostly_present(keys: Sequence[str], snapshot: Snapshot) -> bool:
    return not keys or 2 * sum(key in tools_by_key(snapshot) for key in keys) > len(keys)


def continues_version_1(given: DeliveryInput, kind: str) -> bool:
    """Whether the thread has a lane from before lanes had owners, and its tools are this agent's."""
    notes = [note for _, _, note in noted_replies(given.messages) if note.get("lane") == kind]
    rows = [
        row for note in notes for part in ("head", "added") if isinstance(note.get(part), list) for row in note[part]
    ]
    return bool(notes) and _mostly_present([tool_key(row[0]) for row in rows if row[0]], given.view.snapshot)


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
