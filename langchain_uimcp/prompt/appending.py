"""`directory` and `cached`: the prompt's opening is fixed, new tools are appended, and later requests repeat them.

`directory` opens the prompt with a listing of the view, and `cached` is the same with no listing. Where `auto` finds
the view small, all of it is in the tool list, and only a tool that comes later is appended.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from langchain_uimcp.access.view import Mask
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import Form
from langchain_uimcp.prompt.costs import tools_to_reach_minimum
from langchain_uimcp.prompt.history import takes_text
from langchain_uimcp.prompt.listing import TAG, Detail, says_all_of_line
from langchain_uimcp.prompt.meta_tools import call_definition, find_definition, mentions_hidden_tools
from langchain_uimcp.prompt.notes import STATIC_PREFIX, SentTool
from langchain_uimcp.prompt.prefix import SentTools, find_prefix
from langchain_uimcp.prompt.prompt import Prompt, PromptInput
from langchain_uimcp.prompt.references import ReferenceReader, directory_prefix, own_tool
from langchain_uimcp.providers.model_info import binds_thinking
from langchain_uimcp.ranking.select import Pick, RequestBudget, Selection, choose_detail
from langchain_uimcp.schema.walk import Json

_IN_PLAY = 0.5  # the context at which a tool's server is about to be used, so that its whole instructions are due


@dataclass(frozen=True)
class _SentListing:
    """What a listing, which may be older than the catalog, says of the view. The masks have a row for each tool."""

    text: str
    is_repeatable: bool
    details: Mapping[str, Detail]
    listed_names: Mapping[str, str]
    explained: frozenset[str]
    """The ids of the tools whose signatures it has, as they are now."""
    has_line: Mask
    is_new: Mask
    """The tools that have come since, or changed since their line was written."""


_NO_ROWS = np.zeros(0, np.bool_)
_NO_LISTING = _SentListing("", False, {}, {}, frozenset(), _NO_ROWS, _NO_ROWS)


def append_tools(given: PromptInput) -> Prompt:
    """Repeat what this agent's prompt prefix has sent, and append what the step needs besides."""
    if given.settings.has_listing and given.takes_text_arguments:  # a native addition is not strict
        given = replace(given, model=replace(given.model, native=None))
    prefix_key, owner = find_prefix(given)
    note: dict[str, Json | Sequence[SentTool]] = {}
    if owner:
        note["owner"] = owner
    sent = _repeatable_tools(given, prefix_key)
    listing = _read_listing(given, sent)

    static_picks: list[Pick] = []
    if not _keeps_static_prefix(given, sent, listing):
        own, static_picks = _choose_static_prefix(given, sent.with_static_prefix(None))
        note[STATIC_PREFIX] = static_prefix = [*own, *given.render(static_picks)]
        sent = sent.with_static_prefix(static_prefix)
        listing = _read_listing(given, sent)
    seen = sent.current(given.view.snapshot, listing.explained)

    picks: list[Pick] = []
    selection = None
    place = given.history.next_place(prefix_key)
    if place is not None:
        selection = _select(given, sent, listing, seen, is_first=STATIC_PREFIX in note)
        picks = _picks_to_append(given, sent, selection, seen)
        added = [*_missing_find(given, sent, selection), *given.render(picks, seen)]
        added += _due_instructions(given, sent, listing, selection, [*seen, *(pick.entry.id for pick in picks)])
        if added:
            note["added" if takes_text(given.messages, place) else "inserted"] = added
            sent = sent.adding(place, added)

    forced = _forced_picks(given, sent)  # obeying is worth more than this call's cache
    return Prompt(
        prefix_key=prefix_key,
        bound=[*sent.tool_list, *given.render(forced)],
        appended=sent.added,
        picks=[*static_picks, *picks, *forced],
        selection=selection,
        repeated=seen.difference(pick.entry.id for pick in static_picks),
        form=_usual_form(given),
        listed_names={**listing.listed_names, **{tool.name: tool.id for tool in sent.tools if tool.id}},
        to_remember=note,
        native=given.model.native,
        listing=listing.text,
        listed=_listed_details(listing, sent),
    )


def _repeatable_tools(given: PromptInput, prefix_key: str) -> SentTools:
    """Return what the prefix has sent, less what the caller may no longer see."""
    sent = SentTools.read(given.history, prefix_key, ReferenceReader(given.view, given.settings), given.may_repeat)
    if any(_names_hidden_tools(given, tool) for tool in sent.tool_list):
        sent = sent.with_static_prefix(None)
    if all(tool.name != FIND for tool in sent.appended):
        return sent
    if sent.static_prefix is None or any(tool.name == FIND for tool in sent.static_prefix):
        return sent.appending_only(lambda tool: tool.name != FIND)  # it is defined once
    return sent.appending_only(lambda tool: not _names_hidden_tools(given, tool))


def _names_hidden_tools(given: PromptInput, tool: SentTool) -> bool:
    return tool.name == FIND and isinstance(tool.body, dict) and mentions_hidden_tools(tool.body, given.view)


def _read_listing(given: PromptInput, sent: SentTools) -> _SentListing:
    listing = sent.listing
    if listing is None:
        return _NO_LISTING
    key = (_SentListing, listing.digest, given.view.rules.digest, given.other_names, given.is_adopted)
    return given.view.snapshot.memoize(key, lambda: _compare_with_view(given, listing.body), shared=True)


def _compare_with_view(given: PromptInput, listing: Any) -> _SentListing:
    snapshot = given.view.snapshot
    tools = [(SentTool(key, digest, name, ""), detail) for key, name, digest, detail in listing["tools"]]
    has_line, is_new = np.zeros(len(snapshot.entries), np.bool_), ~given.view.pinned
    explained = set()
    for tool, detail in tools:
        if entry := snapshot.get(tool.id):
            row, has_changed = snapshot.row[tool.id], entry.spec.digest != tool.digest
            is_new[row] = has_changed and detail in ("line", "signature")
            has_line[row] = not is_new[row] and says_all_of_line(detail, entry, given.view)
            if detail == "signature" and not has_changed:
                explained.add(tool.id)
    return _SentListing(
        text=listing["text"],
        is_repeatable=all(given.may_repeat(tool) for tool, _ in tools),
        details={tool.id: detail for tool, detail in tools},
        listed_names={tool.name: tool.id for tool, detail in tools if detail != "count"},
        explained=frozenset(explained),
        has_line=has_line,
        is_new=is_new,
    )


def _listed_details(listing: _SentListing, sent: SentTools) -> dict[str, Detail]:
    """Return how much the listing and later lines say of each tool that has not been sent since."""
    details = dict(listing.details)
    for tool in sent.tools:
        if tool.id and tool.tag == TAG:
            details[tool.id] = "line"
        else:
            details.pop(tool.id, None)
    return details


def _keeps_static_prefix(given: PromptInput, sent: SentTools, listing: _SentListing) -> bool:
    """Whether the listing and the tool list that were sent still serve. A change to them costs the whole cache."""
    if sent.static_prefix is None or _lacks_definitions(given, sent):
        return False
    if given.settings.has_listing:
        return listing.is_repeatable
    return not _is_outgrown(given, sent)


def _lacks_definitions(given: PromptInput, sent: SentTools) -> bool:
    """Whether a tool has come that does not work as text, and the tool list has to make room for it."""
    if given.model.native or len(sent.static_prefix or ()) + given.other_tools >= given.settings.provider.max_tools:
        return False
    return any(entry.spec.needs_definition and not sent.defines(entry) for entry in given.view.pinned_tools)


def _is_outgrown(given: PromptInput, sent: SentTools) -> bool:
    """Whether a small catalog was bound whole and has changed, and its tool list lacks what appended tools need."""
    names = {tool.name for tool in sent.tool_list}
    if given.model.native == "openai":  # a request with no tools at all may go to an API that takes no additions
        return not names and not given.other_tools and bool(given.view.visible.any())
    if given.model.native:
        return False
    if CALL in names:
        return FIND not in names and not given.is_small
    current = sent.current(given.view.snapshot)
    new = [entry for entry in given.view.tools if entry.id not in current]
    if any(not entry.spec.as_text for entry in new):
        return True
    # A tool that is delivered as text has a runner of its own, but too many of them need `tools_find`.
    return bool(new) and not given.is_small


def _choose_static_prefix(given: PromptInput, appended: SentTools) -> tuple[list[SentTool], list[Pick]]:
    """Return the listing and our own tools, and then the catalog's tools for the fixed tool list."""
    view, settings, as_text = given.view, given.settings, given.takes_text_arguments
    room = settings.provider.max_tools - given.other_tools
    if settings.has_listing:
        listing, *own = directory_prefix(view, settings, as_text=as_text)
        return [listing, *own], _pinned_picks(given, appended, room - len(own))
    dispatcher = []
    if not given.model.native:
        dispatcher = [own_tool(call_definition(as_text=as_text))]
    if not given.is_small:
        own = [own_tool(find_definition(view, settings.provider)[0]), *dispatcher]
        return own, _pinned_picks(given, appended, room - len(own))
    picks = [pick for pick in given.pick_all("full") if not (pick.entry.spec.as_text or appended.defines(pick.entry))]
    # With `tools_call` at hand, a catalog can grow and the model keeps its thinking.
    if binds_thinking(given.model.model) and not given.is_adopted and 0 < len(picks) < room:
        return dispatcher, picks
    return [], picks


def _pinned_picks(given: PromptInput, appended: SentTools, room: int) -> list[Pick]:
    """Return the tools to bind on every call. One that is natively defined in the history must not be again."""
    entries = [entry for entry in given.view.pinned_tools if not entry.spec.as_text]
    if given.settings.policy.preset == "auto":
        entries += tools_to_reach_minimum(given.view, given.settings)
    picks = [Pick(entry, "full", "always") for entry in entries if entry is not given.forced]
    if given.forced:
        picks.insert(0, Pick(given.forced, "full", "tool_choice"))
    return [pick for pick in picks if not appended.defines(pick.entry)][: max(room, 0)]


def _select(
    given: PromptInput, sent: SentTools, listing: _SentListing, seen: frozenset[str], *, is_first: bool
) -> Selection | None:
    """Rank the view for this step. Return `None` if it is small enough to be sent whole."""
    if not listing.text:
        if given.is_small and all(tool.name != FIND for tool in sent.tools):
            return None
        return given.select(RequestBudget(seen, form=_usual_form(given)))
    has_line = listing.has_line.copy()
    has_line[sent.rows_with_lines(given.view.snapshot)] = True
    selection = choose_detail(given.view, given.state, given.query, given.settings, seen, has_line, listing.is_new)
    if given.model.native and is_first:
        _pick_likeliest(given, selection, seen)
    return selection


def _usual_form(given: PromptInput) -> Form:
    """Return the form of an appended tool. Without `tools_call`, a model can only call one that is defined."""
    if given.model.native and not given.settings.has_listing:
        return "full"
    return "signature"


def _pick_likeliest(given: PromptInput, selection: Selection, seen: frozenset[str]) -> None:
    """Load the tool that a thread's first request points to, so that the provider guides the call by its schema."""
    context, settings = selection.context * given.view.visible, given.settings
    if not settings.top_k or not context.any() or context.max() < _IN_PLAY:
        return
    row = int(context.argmax())
    entry, pick = given.view.snapshot.entries[row], selection.picks.get(row)
    has_signature = entry.id in seen or (pick is not None and pick.form != "line")
    if not has_signature and entry.tokens("full", settings.provider.style) <= settings.budget:
        selection.picks[row] = Pick(entry, "signature", "likely")


def _picks_to_append(
    given: PromptInput, sent: SentTools, selection: Selection | None, seen: frozenset[str]
) -> list[Pick]:
    if selection is None:
        picks = given.pick_all("signature", seen)
    elif given.settings.has_listing:
        picks = selection.likeliest_first()
    else:
        picks = selection.in_catalog_order()
    if not given.model.native:
        return picks
    picks = [_as_native_addition(pick, sent) for pick in picks]
    forced = _forced_picks(given, sent)
    if forced and binds_thinking(given.model.model):  # a changed tool list would cost the model its thinking
        return [*forced, *(pick for pick in picks if pick.entry is not given.forced)]
    return picks


def _as_native_addition(pick: Pick, sent: SentTools) -> Pick:
    """Send a tool as a definition. A provider may refuse a second under one name, so a changed tool goes as text."""
    if pick.form == "line":
        return pick
    if sent.defines(pick.entry):
        return replace(pick, form="signature")
    return replace(pick, form="full")


def _forced_picks(given: PromptInput, sent: SentTools) -> list[Pick]:
    """Return the tool that `tool_choice` names, if the provider has no definition of it."""
    if given.forced is None or sent.defines(given.forced):
        return []
    return [Pick(given.forced, "full", "tool_choice")]


def _missing_find(given: PromptInput, sent: SentTools, selection: Selection | None) -> list[SentTool]:
    """Return `tools_find`, if a catalog that was bound whole has grown too large for that."""
    if selection is None or any(tool.name == FIND for tool in sent.tools):
        return []
    return [own_tool(find_definition(given.view, given.settings.provider)[0])]


def _due_instructions(
    given: PromptInput, sent: SentTools, listing: _SentListing, selection: Selection | None, shown: Sequence[str]
) -> list[SentTool]:
    """Return the instructions, which the model lacks, of the servers whose tools it has or is about to call."""
    in_play = list(shown)
    if listing.text and selection:  # the model may call a listed tool that it has not been shown
        entries = given.view.snapshot.entries
        in_play += given.state.used
        in_play += [entries[row].id for row in (selection.context >= _IN_PLAY).nonzero()[0]]
    return [each for each in given.instructions(in_play, sent.tools) if str(each.body) not in listing.text]
