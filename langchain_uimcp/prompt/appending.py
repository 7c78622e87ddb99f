"""`cached`: the tool list is fixed, new tools are appended, and every later request repeats them in place."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import Form
from langchain_uimcp.prompt.meta_tools import call_definition, find_definition, mentions_hidden_tools
from langchain_uimcp.prompt.notes import SentTool
from langchain_uimcp.prompt.placement import takes_text
from langchain_uimcp.prompt.prefix import Ledger, continues_version_1, find_lane
from langchain_uimcp.prompt.prompt import Delivery, DeliveryInput
from langchain_uimcp.prompt.references import ReferenceReader, own_tool
from langchain_uimcp.providers.quirks import binds_thinking
from langchain_uimcp.ranking.costs import tools_to_reach_minimum
from langchain_uimcp.ranking.select import Pick, RequestBudget, Selection
from langchain_uimcp.schema.walk import Json


def append_tools(given: DeliveryInput) -> Delivery:
    if given.model.native and _began_as_text(given):
        given = replace(given, model=replace(given.model, native=None))
    snapshot, native = given.view.snapshot, given.model.native
    form: Form = "full" if native else "signature"
    lane, owner = find_lane(given, _kind(given, native=bool(native)))
    note: dict[str, Json | Sequence[SentTool]] = {"owner": owner} if owner else {}
    ledger = repeatable_ledger(given, lane)

    head_picks: list[Pick] = []
    if ledger.head is None or _is_outgrown(given, ledger) or lacks_definitions(given, ledger):
        own, head_picks = _choose_head(given, ledger)
        ledger = ledger.with_head(head := [*own, *given.render(head_picks)])
        note["head"] = head
    repeated = ledger.current(snapshot) - {pick.entry.id for pick in head_picks}

    picks: list[Pick] = []
    selection = None
    if (place := given.place(lane)) is not None:
        added, picks, selection = _choose_additions(given, ledger, form)
        if added:
            ledger = ledger.adding(place, added)
            note[note_key(given, place)] = added

    forced = given.render(forced_picks(given, ledger))  # obeying is worth more than this call's cache
    return Delivery(
        lane=lane,
        bound=[*(ledger.head or ()), *forced],
        appended=ledger.added,
        picks=head_picks + picks,
        selection=selection,
        repeated=repeated,
        form=form,
        promised={tool.name: tool.id for tool in ledger.sent if tool.id},
        note=note,
        native=native,
        extends_lane=ledger.is_whole and not forced,
    )


def note_key(given: DeliveryInput, place: int) -> str:
    return "added" if takes_text(given.messages, place) else "inserted"


def forced_picks(given: DeliveryInput, ledger: Ledger) -> list[Pick]:
    """Return the tool that `tool_choice` names, if the provider has no definition of it."""
    return [Pick(given.forced, "full", "tool_choice")] if given.forced and not ledger.defines(given.forced) else []


def with_forced_tool(given: DeliveryInput, ledger: Ledger, picks: list[Pick]) -> list[Pick]:
    """Add it to what is defined natively, where a changed tool list would cost the model its thinking."""
    forced = forced_picks(given, ledger) if given.model.native and binds_thinking(given.model.model) else []
    return [*forced, *(pick for pick in picks if not forced or pick.entry is not given.forced)]


def lacks_definitions(given: DeliveryInput, ledger: Ledger) -> bool:
    """Whether a tool has come that does not work as text, and the tool list has to make room for it."""
    if given.model.native or len(ledger.head or ()) + given.other_tools >= given.settings.provider.max_tools:
        return False
    pinned = (given.view.snapshot.entries[row] for row in given.view.pinned.nonzero()[0])
    return any(entry.spec.needs_definition and not ledger.defines(entry) for entry in pinned)


def repeatable_ledger(given: DeliveryInput, lane: str) -> Ledger:
    """Return what the lane has sent, less what the caller may no longer see."""
    ledger = Ledger.read(given.messages, lane, ReferenceReader(given.view, given.settings), given.stored)
    ledger = ledger.only(given.may_repeat)
    if any(_names_hidden_tools(given, tool) for tool in ledger.head or ()):
        ledger = ledger.with_head(None)
    if ledger.head is None or any(tool.name == FIND for tool in ledger.head):
        ledger = replace(ledger, added=ledger.only(lambda tool: tool.name != FIND).added)  # it is defined once
    return ledger.only(lambda tool: not _names_hidden_tools(given, tool))


def _kind(given: DeliveryInput, *, native: bool) -> str:
    return f"cached:{given.model.provider}:{'native' if native else 'text' if text_arguments(given) else 'call'}"


def _began_as_text(given: DeliveryInput) -> bool:
    """Whether the thread is from a release that knew of no native additions for this model."""
    as_text, natively = _kind(given, native=False), _kind(given, native=True)
    return continues_version_1(given, as_text) and not continues_version_1(given, natively)


def _names_hidden_tools(given: DeliveryInput, tool: SentTool) -> bool:
    return tool.name == FIND and isinstance(tool.body, dict) and mentions_hidden_tools(tool.body, given.view)


def _is_outgrown(given: DeliveryInput, ledger: Ledger) -> bool:
    """Whether a small catalog was bound whole and has changed, and its head lacks what appended tools need."""
    head = {tool.name for tool in ledger.head or ()}
    if given.model.native:  # a request with no tools at all may go to an API that takes no additions
        return not head and not given.other_tools and bool(given.view.visible.any()) and given.model.native == "openai"
    if CALL in head:
        return FIND not in head and not given.is_small
    current = ledger.current(given.view.snapshot)
    new = [entry for entry in given.view.tools if entry.id not in current]
    # A tool that is delivered as text has a runner of its own, but too many of them need `tools_find`.
    return any(not entry.spec.as_text for entry in new) or (bool(new) and not given.is_small)


def _choose_head(given: DeliveryInput, ledger: Ledger) -> tuple[list[SentTool], list[Pick]]:
    """Return our own tools and the catalog's for the lane's fixed tool list."""
    view, provider = given.view, given.settings.provider
    # A tool that is natively defined in the history must not be defined again.
    defined: frozenset[str] = frozenset()
    if given.model.native:
        defined = frozenset(tool.id for tool in ledger.with_head(None).sent if isinstance(tool.body, dict))
    if given.is_small:
        picks = [pick for pick in given.pick_all("full", defined) if not pick.entry.spec.as_text]
        # With `tools_call` at hand, a catalog can grow and the model keeps its thinking.
        may_grow = binds_thinking(given.model.model) and not (given.model.native or given.is_adopted)
        has_room = 0 < len(picks) < provider.max_tools - given.other_tools
        return [own_tool(call_definition(as_text=text_arguments(given)))] if may_grow and has_room else [], picks
    own = [find_definition(view, provider)[0]]
    if not given.model.native:
        own.append(call_definition(as_text=text_arguments(given)))
    return list(map(own_tool, own)), pinned_picks(given, len(own), defined)


def pinned_picks(given: DeliveryInput, own_tools: int, defined: frozenset[str] = frozenset()) -> list[Pick]:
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
    given: DeliveryInput, ledger: Ledger, form: Form
) -> tuple[list[SentTool], list[Pick], Selection | None]:
    """Return what to append to the last message, with the picks and scores behind it."""
    shown, defined = ledger.current(given.view.snapshot), {tool.name for tool in ledger.sent}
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
    picks = with_forced_tool(given, ledger, picks)
    instructions = given.instructions([*shown, *(pick.entry.id for pick in picks)], ledger.sent)
    return [*own, *given.render(picks, shown), *instructions], picks, selection


def text_arguments(given: DeliveryInput) -> bool:
    """Whether `tools_call` takes its arguments as JSON text, because the model cannot write an open object."""
    return given.model.strict or given.settings.provider.dialect == "gemini"
