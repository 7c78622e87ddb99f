"""Finds an agent's own prompt prefix in a history that other agents may share, and what it has sent so far.

A prefix is a run of requests that extend each other: one agent's, to one provider. Its `owner` record has:

    kind    the policy, the provider and the call style
    agent   a hash of the agent's name, its place in the graph, and its options
    tools   a hash of the ids in its catalog
    sample  the keys of a few of those tools, by which the catalog is known again after a change
    prompt  a hash of its system prompt
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple, cast

from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.prompt.history import History, takes_text
from langchain_uimcp.prompt.listing import TAG
from langchain_uimcp.prompt.notes import PREFIX_KEY, STATIC_PREFIX, SentTool, short_hash
from langchain_uimcp.prompt.prompt import PromptInput
from langchain_uimcp.prompt.references import ReferenceReader, tools_by_key
from langchain_uimcp.ranking.policy import Mode
from langchain_uimcp.schema.prose import escaped, only_repeats
from langchain_uimcp.schema.walk import Json, compact

CallStyle = Literal["native", "text", "call"]
"""How an appended tool is called: by its own name, or by `tools_call` with JSON text or with an object."""

_SAMPLE_SIZE = 9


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
    owners = given.history.prefix_owners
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


def kind_of(owner: Json) -> PrefixKind:
    mode, _, rest = owner["kind"].partition(":")
    provider, _, call_style = rest.rpartition(":")
    return PrefixKind(cast(Mode, mode), provider, cast(CallStyle, call_style))


def thread_mode(history: History, agent: str, provider: str) -> Mode | None:
    """Return the policy of this agent's latest prefix at the provider, if it has one."""
    kinds = {key: kind_of(owner) for key, owner in history.prefix_owners.items() if owner["agent"] == agent}
    modes = {key: kind.mode for key, kind in kinds.items() if kind.provider == provider}
    return next((modes[key] for key in history.latest_prefixes() if key in modes), None)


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
        history: History,
        prefix_key: str,
        references: ReferenceReader,
        keep: Callable[[SentTool], bool] = lambda tool: True,
    ) -> "SentTools":
        """Read the notes of one prefix, and return those of its tools that `keep` accepts."""
        static_references = None
        added: dict[int, list[SentTool]] = {}
        for position, _, note, _ in history.changes:
            if note.get(PREFIX_KEY) != prefix_key or note.get("version") == 1:
                continue
            static_references = note.get(STATIC_PREFIX, static_references)
            if noted := note.get("added") or note.get("inserted"):
                place = history.place_before(position)
                tools = added.setdefault(place, [])
                if "inserted" in note or takes_text(history.messages, place):  # or else their message was trimmed
                    tools += [tool for tool in references.read(noted) if tool and keep(tool)]
        if static_references is None:
            return cls(None, added)
        static_prefix = references.read(static_references)
        if not all(static_prefix):
            return cls(None, added)
        return cls([tool for tool in static_prefix if tool and keep(tool)], added)

    @cached_property
    def appended(self) -> list[SentTool]:
        return list(chain.from_iterable(self.added.values()))

    @cached_property
    def tools(self) -> list[SentTool]:
        return [*(self.static_prefix or ()), *self.appended]

    @property
    def listing(self) -> SentTool | None:
        """The listing, which is the first part of a static prefix that has one."""
        if self.static_prefix and self.static_prefix[0].tag == TAG:
            return self.static_prefix[0]
        return None

    @property
    def tool_list(self) -> list[SentTool]:
        return [tool for tool in self.static_prefix or () if tool.tag != TAG]

    def with_static_prefix(self, static_prefix: Sequence[SentTool] | None) -> "SentTools":
        return SentTools(static_prefix, self.added)

    def adding(self, place: int, tools: Sequence[SentTool]) -> "SentTools":
        return SentTools(self.static_prefix, {**self.added, place: [*self.added.get(place, ()), *tools]})

    def appending_only(self, keep: Callable[[SentTool], bool]) -> "SentTools":
        return SentTools(self.static_prefix, {place: list(filter(keep, tools)) for place, tools in self.added.items()})

    def defines(self, entry: CatalogTool) -> bool:
        """Whether the provider has a definition under the tool's name, and not just text."""
        return any(tool.name == entry.name and isinstance(tool.body, dict) for tool in self.tools)

    def current(self, snapshot: Snapshot, listed: Iterable[str] = ()) -> frozenset[str]:
        """Return the ids of the tools that the model has whole, and as they are now.

        Args:
            listed: The ids of the tools whose signatures are in the listing.
        """
        rows = _unchanged_rows([tool for tool in self.tools if tool.tag != TAG], snapshot)
        rows += [snapshot.row[tool] for tool in listed]
        entries = [snapshot.entries[row] for row in rows]
        # What a server's tools say alike is sent once, in a message that may have been trimmed away since.
        shared_advice = {entry.boilerplate.advice for entry in entries}
        for advice in filter(None, shared_advice):
            if not self._says(advice):
                entries = [e for e in entries if e.boilerplate.advice != advice or only_repeats(advice, e.name)]
        return frozenset([entry.id for entry in entries])

    def rows_with_lines(self, snapshot: Snapshot) -> list[int]:
        """Return the rows of the tools whose last appended line is still true."""
        return _unchanged_rows([tool for tool in self.appended if tool.tag == TAG], snapshot)

    def _says(self, advice: str) -> bool:
        quoted, unbroken = escaped(compact(advice))[1:-1], _unbroken(advice)
        for tool in self.tools:
            if isinstance(tool.body, dict) and "function" in tool.body:
                if unbroken in _unbroken(tool.text):
                    return True
            elif quoted in tool.text:
                return True
        return False


def _unchanged_rows(tools: Iterable[SentTool], snapshot: Snapshot) -> list[int]:
    """Return the rows of the tools that have not changed since they were last among `tools`."""
    rows = []
    for tool_id, digest in {tool.id: tool.digest for tool in tools}.items():
        row = snapshot.row.get(tool_id)
        if row is not None and snapshot.entries[row].spec.digest == digest:
            rows.append(row)
    return rows


def _unbroken(text: str) -> str:
    return "".join(text.replace("…", "").split())
