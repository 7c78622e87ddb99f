"""Short references to tools as they were sent, which a note keeps in place of the text itself.

A reference is a key to the tool's id and a hash of what was sent. Any process can write the text again from its
catalog. For a tool that has changed or gone since, it falls back on a copy in the cache folder.
"""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cachetools import FIFOCache

from langchain_uimcp._files import cache_folder, prune_folder
from langchain_uimcp._fork import Lock
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.instructions import INSTRUCTIONS, quoted_instructions
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool, Form, Style
from langchain_uimcp.prompt.listing import TAG, listing_for
from langchain_uimcp.prompt.meta_tools import call_definition, directory_definitions, find_definition
from langchain_uimcp.prompt.notes import SentTool, short_hash
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.schema.walk import Json, compact

_KEY_CHARS, _HASH_CHARS = 5, 9
_CUT_MARK = "… (tools_find its name for more)"
_CHARS_IN_MEMORY = 16_000_000
_BYTES_ON_DISK = 50_000_000
_SAVES_BETWEEN_SWEEPS = 500

_lock, _saves = Lock(), itertools.count()
# The sent tools, by reference. Unlike an LRU cache, it is not changed by a read, which therefore needs no lock.
_known: FIFOCache[str, SentTool] = FIFOCache(_CHARS_IN_MEMORY, lambda tool: min(len(compact(tool)), _CHARS_IN_MEMORY))


def sent_tool(entry: CatalogTool, form: Form, style: Style, *, advice: bool, read_first: bool = False) -> SentTool:
    tag = "tools"
    if form == "line":
        tag = TAG
    elif entry.spec.as_text:
        tag = entry.spec.as_text.tag
    body = entry.body(form, style, advice=advice, read_first=read_first)
    return SentTool(entry.id, entry.spec.digest, entry.name, body, tag)


def own_tool(definition: Json) -> SentTool:
    return SentTool("", "", definition["function"]["name"], definition)


def instructions_by_server(snapshot: Snapshot) -> dict[str, SentTool]:
    """Return each server's instructions as a request carries them. The digest is the server's name."""

    def collect() -> dict[str, SentTool]:
        specs = {entry.spec.server: entry.spec for entry in snapshot.entries if entry.spec.instructions.strip()}
        return {name: SentTool("", name, "", quoted_instructions(spec), INSTRUCTIONS) for name, spec in specs.items()}

    return snapshot.memoize(INSTRUCTIONS, collect)


def directory_prefix(view: ToolView, settings: Settings, *, as_text: bool) -> list[SentTool]:
    """Return the listing, with what it says of each tool, and then the two tools that go with it."""
    listing = listing_for(view, settings)

    def record() -> SentTool:
        entries = filter(None, map(view.snapshot.get, listing.details))
        tools = [[entry.id, entry.name, entry.spec.digest, listing.details[entry.id]] for entry in entries]
        body = {"text": listing.text, "tools": tools}
        return SentTool("", short_hash(body, 12), "", body, TAG)

    own = directory_definitions(settings.provider, as_text=as_text)
    key = ("listing record", view.rules.digest, listing.text)
    return [view.snapshot.memoize(key, record, shared=True), *map(own_tool, own)]


@lru_cache(maxsize=20_000)  # each user with tools of their own has a snapshot to look keys up in
def tool_key(tool_id: str) -> str:
    return short_hash(tool_id, _KEY_CHARS)


def tools_by_key(snapshot: Snapshot) -> dict[str, list[CatalogTool]]:
    def index() -> dict[str, list[CatalogTool]]:
        found: dict[str, list[CatalogTool]] = {}
        for entry in snapshot.entries:
            found.setdefault(tool_key(entry.id), []).append(entry)
        return found

    return snapshot.memoize("tools_by_key", index)


def save_references(tools: Iterable[SentTool]) -> str:
    """Return references to these tools for a note, and keep what they stand for."""
    return " ".join(map(_save, tools))


@dataclass(frozen=True)
class ReferenceReader:
    view: ToolView
    settings: Settings

    def read(self, noted: str) -> list[SentTool | None]:
        """Return the tools of a note's `head` or `added`, with `None` for each that can no longer be had."""
        tools: list[SentTool | None] = []
        for reference in noted.split():
            try:
                tools.append(_known[reference])
            except KeyError:
                tools.append(self._write_again(reference))
        return tools

    def _write_again(self, reference: str) -> SentTool | None:
        for tool in self._candidates(reference):
            if _reference(tool) == reference:
                _save(tool)
                return _unread_if_cut(tool)
        return None

    def _candidates(self, reference: str) -> Iterator[SentTool]:
        key = reference[:_KEY_CHARS]
        if key == tool_key(""):
            yield from instructions_by_server(self.view.snapshot).values()
            for as_text in (False, True):
                if self.settings.has_listing:
                    yield from directory_prefix(self.view, self.settings, as_text=as_text)
                else:
                    yield own_tool(find_definition(self.view, self.settings.provider)[0])
                    yield own_tool(call_definition(as_text=as_text))
        forms: tuple[Form, ...] = ("signature", "full", "line")
        for entry in tools_by_key(self.view.snapshot).get(key, ()):
            yield from (
                sent_tool(entry, form, self.settings.provider.style, advice=advice)
                for form in forms
                for advice in (True, False)
            )
            yield sent_tool(entry, "line", self.settings.provider.style, advice=False, read_first=True)
            sent = sent_tool(entry, "signature", self.settings.provider.style, advice=True)
            yield from (sent._replace(body=entry.verbatim_signature(advice=advice)) for advice in (True, False))
        with contextlib.suppress(OSError, ValueError, TypeError):
            if reference.isalnum():
                yield SentTool(*json.loads((_copies() / reference).read_bytes()))


def _reference(tool: SentTool) -> str:
    return tool_key(tool.id) + short_hash(tool, _HASH_CHARS)


def _save(tool: SentTool) -> str:
    """Keep a tool in memory and on disk, and return its reference."""
    reference = _reference(tool)
    with _lock:
        if reference in _known:
            return reference
        _known[reference] = _unread_if_cut(tool)
    with contextlib.suppress(OSError):  # without the copy, a changed tool costs one cache miss
        _save_copy(reference, tool)
    return reference


def _unread_if_cut(tool: SentTool) -> SentTool:
    """Take the digest from a tool that a stored thread has with a cut description, so that it counts as changed."""
    if tool.id and _CUT_MARK in tool.text:
        return tool._replace(digest="")
    return tool


def _copies() -> Path:
    return cache_folder() / "sent-tools"


def _save_copy(reference: str, tool: SentTool) -> None:
    folder = _copies()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / reference).write_text(json.dumps(tool), encoding="ascii")
    if next(_saves) % _SAVES_BETWEEN_SWEEPS == 0:
        prune_folder(folder, _BYTES_ON_DISK)
