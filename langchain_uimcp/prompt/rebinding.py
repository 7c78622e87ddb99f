"""`lean` and `paper`, under which each request binds the tools that its step needs, and `off`, which binds all.

Tools open the prompt, so a server that reuses prefixes reads the whole conversation again after any change to them.
There `lean` keeps its list until a tool is missing, and notes the list under `bound` whenever it has changed.
"""

from collections.abc import Sequence
from dataclasses import replace

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.prompt.history import History, answers_code, takes_text
from langchain_uimcp.prompt.meta_tools import find_definition
from langchain_uimcp.prompt.notes import SentTool
from langchain_uimcp.prompt.prompt import Prompt, PromptInput
from langchain_uimcp.prompt.references import own_tool, tool_key, tools_by_key
from langchain_uimcp.ranking.select import Pick, RequestBudget, Selection
from langchain_uimcp.schema.walk import Json

_NOTE_KEY = "bound"
_GUESSED = ("likely", "used")
_ASKED_FOR = 0.5  # the context from which a request is taken to need a tool


def rebind_tools(given: PromptInput) -> Prompt:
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
    return Prompt(
        prefix_key=given.settings.mode,
        bound=[*own, *(tool for tool in sent if not isinstance(tool.body, str))],
        appended=_after_last_input(given.history, lines),
        picks=picks,
        selection=selection,
        to_remember=note,
        listed_names={tool.name: tool.id for tool in lines if tool.id},
    )


def bind_every_tool(given: PromptInput) -> Prompt:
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
    opcodes = given.render([pick for pick in picks if pick.entry.spec.as_text])
    appended = _after_last_input(given.history, opcodes)
    return Prompt(prefix_key="off", bound=(), appended=appended, picks=picks, selection=None, as_written=tools)


def _after_last_input(history: History, lines: Sequence[SentTool]) -> dict[int, Sequence[SentTool]]:
    """Return the lines by the index of the message that they follow. No later request has to repeat them."""
    if not lines:
        return {}
    messages = history.messages
    for index in reversed(range(len(messages))):
        if takes_text(messages, index) and not answers_code(messages[: index + 1]):
            return {index: lines}
    return {history.place_before(len(messages)): lines}


def stable_picks(given: PromptInput, selection: Selection, find_tokens: int) -> tuple[list[Pick], dict[str, Json]]:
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


def _earlier_picks(given: PromptInput) -> dict[str, Pick]:
    """Return the list that this agent last bound, by id, less what the caller no longer has."""
    keys = []
    for _, _, note, _ in reversed(given.history.replies):
        if _NOTE_KEY in note and note[_NOTE_KEY]["agent"] == given.agent:
            keys = note[_NOTE_KEY]["tools"].split()
            break
    by_key = tools_by_key(given.view.snapshot)
    entries = [entry for key in keys for entry in by_key.get(key, ()) if not entry.spec.as_text]
    return {entry.id: Pick(entry, "full", "sent earlier") for entry in entries if given.view.allows(entry.id)}


def _needed(given: PromptInput, selection: Selection, picks: Sequence[Pick]) -> set[str]:
    """Return the ids that are worth a change: any that is no guess, and those that a new request points to."""
    needed = {pick.entry.id for pick in picks if pick.reason not in _GUESSED}
    if picks and not (given.query.called or given.query.searches):
        context = {pick.entry.id: selection.context[given.view.snapshot.row[pick.entry.id]] for pick in picks}
        enough = min(_ASKED_FOR, max(context.values()))
        needed |= {tool for tool in context if context[tool] >= enough}
    return needed


def _within_limits(given: PromptInput, selection: Selection, picks: Sequence[Pick], tokens: int) -> list[Pick]:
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
