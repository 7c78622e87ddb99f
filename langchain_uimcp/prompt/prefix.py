"""Finds an agent's own prompt prefix in a history that other agents may share, and what it has sent so far.

A prefix is a run of requests that extend each other: one agent's, to one provider. Its `owner` record has:

    kind    the policy, the provider and the call style
    agent   a hash of the agent's name, its place in the graph, and its options
    tools   a hash of the ids in its catalog
    sample  the keys of a few of those tools, by which the catalog is known again after a change
    prompt  a hash of its system prompt
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from langchain_core.messages import BaseMessage

from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.prompt.notes import SentTool, ToolChange, latest_prefixes, short_hash
from langchain_uimcp.prompt.placement import place_before, takes_text
from langchain_uimcp.prompt.prompt import PromptInput
from langchain_uimcp.prompt.references import ReferenceReader, tools_by_key
from langchain_uimcp.ranking.listing import TAG
from langchain_uimcp.ranking.policy import Mode
from langchain_uimcp.schema.prose import escaped, only_repeats
from langchain_uimcp.schema.walk import Json, compact

CallStyle = Literal["native", "text", "call"]
"""How an appended tool is called: by its own name, or by `tools_call` with JSON text or with an object."""

_SAMPLE_SIZE = 9
_CUT_MARK = "… (tools_find its name for more)"  # a stored thread may have a description that was cut, and so is unread


class PrefixKind(NamedTuple):
    mode: Mode
    provider: str
    call_style: CallStyle

    def __str__(self) -> str:
        """Return the form in which a note stores it."""
        return ":".join(self)


def find_prefix(given: PromptInput) -> tuple[str, Json | None]:
    """Return the key of this agent's prefix, and its owner record unless the history has that already."""
    snapshot = given.view.snapshot
    kind = str(PrefixKind(given.settings.mode, given.model.provider, _call_style(given)))
    tools, sample = snapshot.memoize("prefix owner", lambda: _describe(snapshot), shared=True)
    prompt = short_hash(given.query.system_prompt, 6)
    record = {"kind": kind, "agent": given.agent, "tools": tools, "sample": sample, "prompt": prompt}
    owners = prefix_owners(given.changes)
    alike = {key: old for key, old in reversed(owners.items()) if (old["kind"], old["agent"]) == (kind, given.agent)}
    for key, old in alike.items():
        if old["tools"] == tools:
            return key, None
    for key, old in alike.items():  # the same agent with a changed catalog, or else an unnamed neighbour
        if old["prompt"] == prompt and _mostly_present(old["sample"].split(), snapshot):
            return key, record
    key = short_hash([kind, given.agent, tools], 6)
    while key in owners:
        key = short_hash(key, 6)
    return key, record


def prefix_owners(changes: Sequence[ToolChange]) -> dict[str, Json]:
    return {note["lane"]: note["owner"] for _, note, is_empty in changes if "owner" in note and not is_empty}


def kind_of(owner: Json) -> PrefixKind:
    mode, _, rest = owner["kind"].partition(":")
    provider, _, call_style = rest.rpartition(":")
    return PrefixKind(cast(Mode, mode), provider, cast(CallStyle, call_style))


def thread_mode(
    messages: Sequence[BaseMessage], changes: Sequence[ToolChange], agent: str, provider: str
) -> Mode | None:
    """Return the policy of this agent's latest prefix at the provider, if it has one."""
    kinds = {key: kind_of(owner) for key, owner in prefix_owners(changes).items() if owner["agent"] == agent}
    modes = {key: kind.mode for key, kind in kinds.items() if kind.provider == provider}
    if not modes:
        return None
    return next((modes[key] for key in latest_prefixes(messages) if key in modes), None)


def _call_style(given: PromptInput) -> CallStyle:
    if given.model.native:
        return "native"
    if given.takes_text_arguments:
        return "text"
    return "call"


def _describe(snapshot: Snapshot) -> tuple[str, str]:
    return short_hash(sorted(snapshot.row), 6), " ".join(sorted(tools_by_key(snapshot))[:_SAMPLE_SIZE])


def _mostly_present(keys: Sequence[str], snapshot: Snapshot) -> bool:
    return not keys or 2 * sum(key in tools_by_key(snapshot) for key in keys) > len(keys)


@dataclass(frozen=True)
class SentTools:
    """What the earlier requests of one prefix have sent, read back from the notes on their replies."""

    static_prefix: Sequence[SentTool] | None
    """The listing and the tool list, or `None` if there are none to repeat."""
    added: Mapping[int, Sequence[SentTool]]
    """The appended tools, by the index of the message that they follow."""

    @classmethod
    def read(
        cls,
        messages: Sequence[BaseMessage],
        changes: Sequence[ToolChange],
        prefix_key: str,
        references: ReferenceReader,
        stored: Collection[str | None] = (),
    ) -> "SentTools":
        noted_static_prefix = None
        added: dict[int, list[SentTool]] = {}
        for position, note, is_empty in changes:
            if is_empty or note.get("lane") != prefix_key or note.get("version") == 1:
                continue
            noted_static_prefix = note.get("head", noted_static_prefix)
            if noted := note.get("added") or note.get("inserted"):
                place = place_before(messages, position, stored)
                tools = added.setdefault(place, [])
                if "inserted" in note or takes_text(messages, place):  # or else their message was trimmed away
                    tools += filter(None, references.read(noted))
        if noted_static_prefix is None or None in (static_prefix := references.read(noted_static_prefix)):
            return cls(None, added)
        return cls(list(filter(None, static_prefix)), added)

    @cached_property
    def tools(self) -> list[SentTool]:
        return [*(self.static_prefix or ()), *(tool for tools in self.added.values() for tool in tools)]

    def only(self, keep: Callable[[SentTool], bool]) -> "SentTools":
        static_prefix = None if self.static_prefix is None else list(filter(keep, self.static_prefix))
        added = {index: list(filter(keep, tools)) for index, tools in self.added.items()}
        return SentTools(static_prefix, added)

    def with_static_prefix(self, static_prefix: Sequence[SentTool] | None) -> "SentTools":
        return SentTools(static_prefix, self.added)

    def adding(self, place: int, tools: Sequence[SentTool]) -> "SentTools":
        return SentTools(self.static_prefix, {**self.added, place: [*self.added.get(place, ()), *tools]})

    def defines(self, entry: CatalogTool) -> bool:
        """Whether the provider has a definition under the tool's name, and not just text."""
        return any(tool.name == entry.name and isinstance(tool.body, dict) for tool in self.tools)

    def current(self, snapshot: Snapshot, *, lines: bool = False) -> frozenset[str]:
        """Return the ids of the tools whose definition, or else whose line, as last sent, is whole and still true."""
        digests = {tool.id: tool.digest for tool in self.tools if (tool.tag == TAG) == lines and not _is_cut(tool)}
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
        lost = {text for text in advice if not any(_says(tool, text) for tool in self.tools)}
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
