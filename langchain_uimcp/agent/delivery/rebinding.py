"""`lean` and `paper`, under which each request binds the tools that its step needs, and `off`, which binds all."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langchain_uimcp.agent.delivery.base import Delivery, DeliveryInput
from langchain_uimcp.agent.delivery.placement import answers_code, place_before, takes_text
from langchain_uimcp.agent.delivery.references import own_tool
from langchain_uimcp.agent.delivery.stable_list import stable_picks
from langchain_uimcp.agent.meta_tools import find_definition
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.ranking.select import Pick, RequestBudget
from langchain_uimcp.schema.walk import Json


def rebind_tools(given: DeliveryInput) -> Delivery:
    note: dict[str, Json] = {}
    if given.is_small:
        own, selection, picks = [], None, given.pick_all("full")
    else:
        find, tokens = find_definition(given.view, given.settings.provider)
        forced = given.forced.id if given.forced else None
        selection = given.select(RequestBudget(tokens=tokens, tools=given.other_tools + 1, forced=forced))
        own, picks = [own_tool(find)], selection.in_catalog_order()
        if given.settings.keeps_list:
            picks, note = stable_picks(given, selection, tokens)
    sent = given.render(picks)
    lines = [tool for tool in sent if isinstance(tool.body, str)] + given.instructions(tool.id for tool in sent)
    place = _place(given.messages) if lines else None
    return Delivery(
        lane=given.settings.mode,
        bound=[*own, *(tool for tool in sent if not isinstance(tool.body, str))],
        appended={} if place is None else {place: lines},
        picks=picks,
        selection=selection,
        note=note,
        promised={} if place is None else {tool.name: tool.id for tool in lines if tool.id},
    )


def bind_every_tool(given: DeliveryInput) -> Delivery:
    """Bind the caller's whole view as its authors wrote it. Opcodes have no definitions, and are appended as text."""
    picks = [Pick(entry, "full", "policy is off") for entry in given.view.tools]
    tools = [pick.entry.as_written for pick in picks if not pick.entry.spec.as_text]
    provider, count = given.settings.provider, len(tools) + given.other_tools
    if provider.has_tool_limit and count > provider.max_tools:
        raise ConfigError(
            f'policy="off" binds all {count} of this caller\'s tools, but {given.model.provider} takes at most '
            f"{provider.max_tools}. Narrow them with allow= or archived=, or use another policy. If the limit has "
            f'risen, say so: Policy(preset="off", providers={{"default": {{"max_tools": {count}}}}}).'
        )
    opcodes = given.render(pick for pick in picks if pick.entry.spec.as_text)
    appended = {_place(given.messages): opcodes} if opcodes else {}
    return Delivery(lane="off", bound=(), appended=appended, picks=picks, selection=None, as_written=tools)


def _place(messages: Sequence[BaseMessage]) -> int:
    """Return the index of the message that this request's lines follow. No later request has to repeat them."""
    for index in reversed(range(len(messages))):
        if takes_text(messages, index) and not answers_code(messages[: index + 1]):
            return index
    return place_before(messages, len(messages))
