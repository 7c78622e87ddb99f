"""`cached`: the tool list is fixed, new tools are appended, and every later request repeats them in place."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import Form
from langchain_uimcp.prompt.meta_tools import call_definition, find_definition, mentions_hidden_tools
from langchain_uimcp.prompt.notes import SentTool
from langchain_uimcp.prompt.placement import takes_text
from langchain_uimcp.prompt.prefix import SentTools, find_prefix
from langchain_uimcp.prompt.prompt import Prompt, PromptInput
from langchain_uimcp.prompt.references import ReferenceReader, own_tool
from langchain_uimcp.providers.model_info import binds_thinking
from langchain_uimcp.ranking.costs import tools_to_reach_minimum
from langchain_uimcp.ranking.select import Pick, RequestBudget, Selection
from langchain_uimcp.schema.walk import Json


def append_tools(given: PromptInput) -> Prompt:
    snapshot, native = given.view.snapshot, given.model.native
    form: Form = "full" if native else "signature"
    prefix_key, owner = find_prefix(given)
    note: dict[str, Json | Sequence[SentTool]] = {"owner": owner} if owner else {}
    sent = repeatable_tools(given, prefix_key)

    static_picks: list[Pick] = []
    if sent.static_prefix is None or _is_outgrown(given, sent) or lacks_definitions(given, sent):
        own, static_picks = _choose_static_prefix(given, sent)
        sent = sent.with_static_prefix(static_prefix := [*own, *given.render(static_picks)])
        note["head"] = static_prefix
    repeated = sent.current(snapshot) - {pick.entry.id for pick in static_picks}

    picks: list[Pick] = []
    selection = None
    if (place := given.place(prefix_key)) is not None:
        added, picks, selection = _choose_additions(given, sent, form)
        if added:
            sent = sent.adding(place, added)
            note[note_key(given, place)] = added

    forced = given.render(forced_picks(given, sent))  # obeying is worth more than this call's cache
    return Prompt(
        prefix_key=prefix_key,
        bound=[*(sent.static_prefix or ()), *forced],
        appended=sent.added,
        picks=static_picks + picks,
        selection=selection,
        repeated=repeated,
        form=form,
        listed_names={tool.name: tool.id for tool in sent.tools if tool.id},
        to_remember=note,
        native=native,
    )


def note_key(given: PromptInput, place: int) -> str:
    if takes_text(given.messages, place):
        return "added"
    return "inserted"


def forced_picks(given: PromptInput, sent: SentTools) -> list[Pick]:
    """Return the tool that `tool_choice` names, if the provider has no definition of it."""
    if given.forced is None or sent.defines(given.forced):
        return []
    return [Pick(given.forced, "full", "tool_choice")]


def with_forced_tool(given: PromptInput, sent: SentTools, picks: list[Pick]) -> list[Pick]:
    """Add it to what is defined natively, where a changed tool list would cost the model its thinking."""
    forced = forced_picks(given, sent)
    if not (forced and given.model.native and binds_thinking(given.model.model)):
        return picks
    return [*forced, *(pick for pick in picks if pick.entry is not given.forced)]


def lacks_definitions(given: PromptInput, sent: SentTools) -> bool:
    """Whether a tool has come that does not work as text, and the tool list has to make room for it."""
    if given.model.native or len(sent.static_prefix or ()) + given.other_tools >= given.settings.provider.max_tools:
        return False
    pinned = (given.view.snapshot.entries[row] for row in given.view.pinned.nonzero()[0])
    return any(entry.spec.needs_definition and not sent.defines(entry) for entry in pinned)


def repeatable_tools(given: PromptInput, prefix_key: str) -> SentTools:
    """Return what the prefix has sent, less what the caller may no longer see."""
    sent = SentTools.read(
        given.messages, given.changes, prefix_key, ReferenceReader(given.view, given.settings), given.stored
    )
    sent = sent.only(given.may_repeat)
    if any(_names_hidden_tools(given, tool) for tool in sent.static_prefix or ()):
        sent = sent.with_static_prefix(None)
    if not any(tool.name == FIND for tools in sent.added.values() for tool in tools):
        return sent
    if sent.static_prefix is None or any(tool.name == FIND for tool in sent.static_prefix):
        sent = replace(sent, added=sent.only(lambda tool: tool.name != FIND).added)  # it is defined once
    return sent.only(lambda tool: not _names_hidden_tools(given, tool))


def _names_hidden_tools(given: PromptInput, tool: SentTool) -> bool:
    return tool.name == FIND and isinstance(tool.body, dict) and mentions_hidden_tools(tool.body, given.view)


def _is_outgrown(given: PromptInput, sent: SentTools) -> bool:
    """Whether a small catalog was bound whole and has changed, and its tool list lacks what appended tools need."""
    static_prefix = {tool.name for tool in sent.static_prefix or ()}
    if given.model.native:  # a request with no tools at all may go to an API that takes no additions
        return (
            not static_prefix
            and not given.other_tools
            and bool(given.view.visible.any())
            and given.model.native == "openai"
        )
    if CALL in static_prefix:
        return FIND not in static_prefix and not given.is_small
    current = sent.current(given.view.snapshot)
    new = [entry for entry in given.view.tools if entry.id not in current]
    # A tool that is delivered as text has a runner of its own, but too many of them need `tools_find`.
    return any(not entry.spec.as_text for entry in new) or (bool(new) and not given.is_small)


def _choose_static_prefix(given: PromptInput, sent: SentTools) -> tuple[list[SentTool], list[Pick]]:
    """Return our own tools and the catalog's for the prefix's fixed tool list."""
    view, provider = given.view, given.settings.provider
    # A tool that is natively defined in the history must not be defined again.
    defined: frozenset[str] = frozenset()
    if given.model.native:
        defined = frozenset(tool.id for tool in sent.with_static_prefix(None).tools if isinstance(tool.body, dict))
    if given.is_small:
        picks = [pick for pick in given.pick_all("full", defined) if not pick.entry.spec.as_text]
        # With `tools_call` at hand, a catalog can grow and the model keeps its thinking.
        may_grow = binds_thinking(given.model.model) and not (given.model.native or given.is_adopted)
        has_room = 0 < len(picks) < provider.max_tools - given.other_tools
        if may_grow and has_room:
            return [own_tool(call_definition(as_text=given.takes_text_arguments))], picks
        return [], picks
    own = [find_definition(view, provider)[0]]
    if not given.model.native:
        own.append(call_definition(as_text=given.takes_text_arguments))
    return list(map(own_tool, own)), pinned_picks(given, len(own), defined)


def pinned_picks(given: PromptInput, own_tools: int, defined: frozenset[str] = frozenset()) -> list[Pick]:
    """Return the catalog's tools for a fixed tool list, as many as the provider takes beside ours."""
    view, forced = given.view, given.forced
    pinned = [view.snapshot.entries[row] for row in view.pinned.nonzero()[0]]
    picks = [Pick(forced, "full", "tool_choice")] if forced else []
    picks += [Pick(entry, "full", "always") for entry in pinned if entry is not forced and not entry.spec.as_text]
    if given.settings.policy.preset == "auto":
        further = tools_to_reach_minimum(view, given.settings)
        picks += [Pick(entry, "full", "always") for entry in further if entry is not forced]
    slots = max(given.settings.provider.max_tools - given.other_tools - own_tools, 0)
    return [pick for pick in picks if pick.entry.id not in defined][:slots]


def _choose_additions(
    given: PromptInput, sent: SentTools, form: Form
) -> tuple[list[SentTool], list[Pick], Selection | None]:
    """Return what to append to the last message, with the picks and scores behind it."""
    shown, defined = sent.current(given.view.snapshot), {tool.name for tool in sent.tools}
    own, selection = [], None
    if given.is_small and FIND not in defined:
        picks = given.pick_all(form, shown)
    else:
        if FIND not in defined:
            own.append(own_tool(find_definition(given.view, given.settings.provider)[0]))
        selection = given.select(RequestBudget(shown, form=form))
        picks = selection.in_catalog_order()
    # A provider may refuse a second definition under one name, so a changed tool is described in text.
    picks = [replace(pick, form="signature") if pick.entry.name in defined else pick for pick in picks]
    picks = with_forced_tool(given, sent, picks)
    instructions = given.instructions([*shown, *(pick.entry.id for pick in picks)], sent.tools)
    return [*own, *given.render(picks, shown), *instructions], picks, selection
