"""`directory`: the prompt opens with a listing, and signatures are appended as the model asks, errs or needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from langchain_uimcp.access.view import Mask
from langchain_uimcp.prompt.appending import (
    forced_picks,
    lacks_definitions,
    note_key,
    pinned_picks,
    repeatable_tools,
    with_forced_tool,
)
from langchain_uimcp.prompt.notes import SentTool
from langchain_uimcp.prompt.prefix import SentTools, find_prefix
from langchain_uimcp.prompt.prompt import Prompt, PromptInput
from langchain_uimcp.prompt.references import directory_prefix, is_listing
from langchain_uimcp.ranking.listing import TAG, Detail
from langchain_uimcp.ranking.select import Pick, Selection, choose_detail, says_all_of_line
from langchain_uimcp.schema.walk import Json

_IN_PLAY = 0.5  # the context at which a tool's server is about to be used, so that its whole instructions are due


@dataclass(frozen=True)
class _Coverage:
    """What a listing, which may be older than the catalog, says of the view. The masks have a row for each tool."""

    is_repeatable: bool
    details: Mapping[str, Detail]
    listed_names: Mapping[str, str]
    explained: frozenset[str]
    """The ids of the tools whose signatures it has, as they are now."""
    has_line: Mask
    is_new: Mask
    """The tools that have come since, or changed since their line was written."""


def list_tools(given: PromptInput) -> Prompt:
    if given.takes_text_arguments:  # a native addition is not strict
        given = replace(given, model=replace(given.model, native=None))
    snapshot, native = given.view.snapshot, given.model.native
    prefix_key, owner = find_prefix(given)
    note: dict[str, Json | Sequence[SentTool]] = {"owner": owner} if owner else {}
    sent = repeatable_tools(given, prefix_key)

    static_picks: list[Pick] = []
    listing = next(filter(is_listing, sent.static_prefix or ()), None)
    if listing is None or not _coverage(given, listing).is_repeatable or lacks_definitions(given, sent):
        listing, *own = directory_prefix(given.view, given.settings, as_text=given.takes_text_arguments)
        static_picks = [
            pick for pick in pinned_picks(given, len(own)) if not sent.with_static_prefix(None).defines(pick.entry)
        ]
        sent = sent.with_static_prefix(static_prefix := [listing, *own, *given.render(static_picks)])
        note["head"] = static_prefix
    body: Any = listing.body
    coverage = _coverage(given, listing)
    seen = sent.current(snapshot) | sent.with_advice(snapshot, coverage.explained)

    picks: list[Pick] = []
    selection = None
    if (place := given.place(prefix_key)) is not None:
        has_line = coverage.has_line.copy()
        has_line[[snapshot.row[tool] for tool in sent.current(snapshot, lines=True)]] = True
        selection = choose_detail(given.view, given.state, given.query, given.settings, seen, has_line, coverage.is_new)
        if native and "head" in note:
            _pick_likeliest(given, selection, seen)
        picks = _as_definitions(given, sent, selection) if native else _likeliest_first(selection)
        likeliest = [snapshot.entries[row].id for row in np.flatnonzero(selection.context >= _IN_PLAY)]
        in_play = [*seen, *given.state.used, *likeliest, *(pick.entry.id for pick in picks)]
        instructions = [each for each in given.instructions(in_play, sent.tools) if each.body not in body["text"]]
        if added := [*given.render(picks, seen), *instructions]:
            note[note_key(given, place)] = added
            sent = sent.adding(place, added)

    forced = forced_picks(given, sent)  # obeying is worth more than this call's cache
    return Prompt(
        prefix_key=prefix_key,
        bound=[*(tool for tool in sent.static_prefix or () if tool is not listing), *given.render(forced)],
        appended=sent.added,
        picks=static_picks + picks + forced,
        selection=selection,
        repeated=seen - {pick.entry.id for pick in static_picks},
        form="signature",
        listed_names={**coverage.listed_names, **{tool.name: tool.id for tool in sent.tools if tool.id}},
        to_remember=note,
        native=native,
        listing=body["text"],
        listed=_listed(coverage, sent),
    )


def _listed(coverage: _Coverage, sent: SentTools) -> dict[str, Detail]:
    """Return how much the listing and later lines say of each tool that has not been sent since."""
    listed = dict(coverage.details)
    for tool in sent.tools:
        if tool.id and tool.tag == TAG:
            listed[tool.id] = "line"
        else:
            listed.pop(tool.id, None)
    return listed


def _likeliest_first(selection: Selection) -> list[Pick]:
    """Order the picks: what the model asked for, then the likely signatures, then lines."""

    def place(row: int) -> tuple[bool, bool, float]:
        pick = selection.picks[row]
        return pick.form == "line", pick.reason == "likely", -float(selection.context[row])

    return [selection.picks[row] for row in sorted(selection.picks, key=place)]


def _pick_likeliest(given: PromptInput, selection: Selection, seen: frozenset[str]) -> None:
    """Load the tool that a thread's first request points to, so that the provider guides the call by its schema."""
    context = selection.context * given.view.visible
    if context.any() and context[row := int(context.argmax())] >= _IN_PLAY:
        entry, pick = given.view.snapshot.entries[row], selection.picks.get(row)
        fits = entry.tokens("full", given.settings.provider.style) <= given.settings.budget
        if fits and given.settings.top_k and entry.id not in seen and (pick is None or pick.form == "line"):
            selection.picks[row] = Pick(entry, "signature", "likely")


def _as_definitions(given: PromptInput, sent: SentTools, selection: Selection) -> list[Pick]:
    """Return the picks for a platform with native additions, where a loaded tool can also be called by its name."""
    # A provider may refuse a second definition under one name, so a changed tool stays text.
    picks = [
        replace(pick, form="full") if pick.form == "signature" and not sent.defines(pick.entry) else pick
        for pick in _likeliest_first(selection)
    ]
    return with_forced_tool(given, sent, picks)


def _coverage(given: PromptInput, listing: SentTool) -> _Coverage:
    snapshot = given.view.snapshot

    def work_out() -> _Coverage:
        body: Any = listing.body
        tools = [(SentTool(key, digest, name, ""), detail) for key, name, digest, detail in body["tools"]]
        has_line, is_new = np.zeros(len(snapshot.entries), np.bool_), ~given.view.pinned
        explained = set()
        for tool, detail in tools:
            if entry := snapshot.get(tool.id):
                row, has_changed = snapshot.row[tool.id], entry.spec.digest != tool.digest
                is_new[row] = has_changed and detail in ("line", "signature")
                has_line[row] = not is_new[row] and says_all_of_line(detail, entry, given.view)
                if detail == "signature" and not has_changed:
                    explained.add(tool.id)
        return _Coverage(
            all(given.may_repeat(tool) for tool, _ in tools),
            {tool.id: detail for tool, detail in tools},
            {tool.name: tool.id for tool, detail in tools if detail != "count"},
            frozenset(explained),
            has_line,
            is_new,
        )

    key = ("coverage", listing.digest, given.view.rules.digest, given.other_names, given.is_adopted)
    return snapshot.memoize(key, work_out, shared=True)
