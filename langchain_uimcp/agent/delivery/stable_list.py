"""Under `lean`, keeps the tool list as it was until a tool is missing from it.

Tools open the prompt, so a server that reuses prefixes reads the whole conversation again after any change to them.
A reply's note has the list under `bound` whenever it has changed.
"""

from collections.abc import Sequence
from dataclasses import replace

from langchain_uimcp.agent.delivery.base import DeliveryInput
from langchain_uimcp.agent.delivery.references import tool_key, tools_by_key
from langchain_uimcp.agent.notes import noted_replies
from langchain_uimcp.ranking.select import Pick, Selection
from langchain_uimcp.schema.walk import Json

_NOTE_KEY = "bound"
_GUESSED = ("likely", "used")
_ASKED_FOR = 0.5  # the context from which a request is taken to need a tool


def stable_picks(given: DeliveryInput, selection: Selection, find_tokens: int) -> tuple[list[Pick], dict[str, Json]]:
    """Return the tools to send in their order, and what to note on the reply."""
    picks = selection.in_catalog_order()
    as_text = [pick for pick in picks if pick.entry.spec.as_text]
    # A tool that shrank to a skeleton after its first call would change the list too.
    wanted = {pick.entry.id: replace(pick, form="full") for pick in picks if not pick.entry.spec.as_text}
    earlier = _earlier_picks(given)
    candidates = earlier
    if not earlier or _needed(given, selection, [*wanted.values()]) - earlier.keys():
        candidates = earlier | wanted  # new tools go last, so that the start of the list can still be reused
    bound = _within_limits(given, selection, [wanted.get(key, pick) for key, pick in candidates.items()], find_tokens)
    ids = [pick.entry.id for pick in bound]
    if ids == [*earlier]:
        return [*bound, *as_text], {}
    return [*bound, *as_text], {_NOTE_KEY: {"agent": given.agent, "tools": " ".join(map(tool_key, ids))}}


def _earlier_picks(given: DeliveryInput) -> dict[str, Pick]:
    """Return the list that this agent last bound, by id, less what the caller no longer has."""
    keys = []
    for *_, note in noted_replies(given.messages):
        if note.get(_NOTE_KEY, {}).get("agent") == given.agent:
            keys = note[_NOTE_KEY]["tools"].split()
    by_key = tools_by_key(given.view.snapshot)
    entries = [entry for key in keys for entry in by_key.get(key, ()) if not entry.spec.as_text]
    return {entry.id: Pick(entry, "full", "sent earlier") for entry in entries if given.view.allows(entry.id)}


def _needed(given: DeliveryInput, selection: Selection, picks: Sequence[Pick]) -> set[str]:
    """Return the ids that are worth a change: any that is no guess, and those that a new request points to."""
    needed = {pick.entry.id for pick in picks if pick.reason not in _GUESSED}
    if picks and not (given.query.called or given.query.searches):
        context = {pick.entry.id: selection.context[given.view.snapshot.row[pick.entry.id]] for pick in picks}
        enough = min(_ASKED_FOR, max(context.values()))
        needed |= {tool for tool in context if context[tool] >= enough}
    return needed


def _within_limits(given: DeliveryInput, selection: Selection, picks: Sequence[Pick], tokens: int) -> list[Pick]:
    """Return the picks in their order, less the least likely ones that the budget or the provider has no room for."""
    settings, rows = given.settings, given.view.snapshot.row

    def is_optional(pick: Pick) -> bool:
        return pick.reason in (*_GUESSED, "sent earlier")

    def importance(pick: Pick) -> tuple[bool, bool, float]:
        return not is_optional(pick), pick.reason != "sent earlier", selection.priority[rows[pick.entry.id]]

    slots = settings.provider.max_tools - given.other_tools - 1
    kept = set()
    for pick in sorted(picks, key=importance, reverse=True)[: max(slots, 0)]:
        size = pick.entry.tokens("full", settings.provider.style)
        if not is_optional(pick) or tokens + size <= settings.budget:
            kept.add(pick.entry.id)
            tokens += size
    return [pick for pick in picks if pick.entry.id in kept]
