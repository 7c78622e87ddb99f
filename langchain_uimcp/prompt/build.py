"""Builds what one model call is sent. The policy says which tools go where, and the rest is the same for all."""

from collections.abc import Callable
from dataclasses import replace

from langchain_uimcp.prompt.appending import append_tools
from langchain_uimcp.prompt.history import History
from langchain_uimcp.prompt.listing import TAG
from langchain_uimcp.prompt.past_calls import with_calls_as_made, with_unparsed_calls_answered
from langchain_uimcp.prompt.placement import bound_definitions, with_additions, with_listing
from langchain_uimcp.prompt.prompt import Prompt, PromptInput
from langchain_uimcp.prompt.rebinding import bind_every_tool, rebind_tools
from langchain_uimcp.prompt.references import save_references, tool_key
from langchain_uimcp.prompt.thinking import PREFIX, with_valid_thinking
from langchain_uimcp.providers.model_info import binds_thinking
from langchain_uimcp.providers.tool_results import fit_results
from langchain_uimcp.ranking.policy import Mode
from langchain_uimcp.ranking.select import Pick
from langchain_uimcp.schema.walk import Json

_POLICIES: dict[Mode, Callable[[PromptInput], Prompt]] = {
    "directory": append_tools,
    "cached": append_tools,
    "lean": rebind_tools,
    "paper": rebind_tools,
    "off": bind_every_tool,
}


def build_prompt(given: PromptInput) -> Prompt:
    prompt = _with_unread_tools(_POLICIES[given.settings.mode](given), given)
    messages = with_calls_as_made(given.history, given.view, prompt.prefix_key)
    messages = fit_results(messages, given.model.result_limits)
    messages = with_additions(messages, prompt.appended, prompt.native)
    if given.system:
        messages.insert(0, given.system)
    messages = with_listing(messages, prompt.listing, given.model.one_system_message)
    if given.history.has_unparsed_calls:
        messages = with_unparsed_calls_answered(messages, given.view)
    tools = [*given.others, *prompt.as_written, *bound_definitions(prompt.bound, given.model), *given.for_output]
    note = _note(prompt, given)
    if binds_thinking(given.model.model):
        messages, note[PREFIX] = with_valid_thinking(messages, tools)
    return replace(prompt, messages=messages, tools=tools, read=_read_tools(given, prompt), note=note)


def _note(prompt: Prompt, given: PromptInput) -> Json:
    """Return what a reply must carry for the next request to repeat this one. Tools are stored as references."""
    note: Json = {}
    for key, part in prompt.to_remember.items():
        note[key] = part if isinstance(part, dict) else save_references(part)
    if given.held:
        note["asked_again"] = " ".join(map(tool_key, given.held))
    return note


def _with_unread_tools(prompt: Prompt, given: PromptInput) -> Prompt:
    """Bind the tools that were called unread and could not be appended, as after a prefill."""
    if not given.query.unread:
        return prompt
    read = _read_tools(given, prompt)
    missing = [tool for tool in given.query.unread if tool not in read and given.view.allows(tool)]
    entries = [entry for entry in map(given.view.snapshot.get, missing) if entry and not entry.spec.as_text]
    if not entries:
        return prompt
    picks = [Pick(entry, "full", "called unread") for entry in entries]
    bound = [*prompt.bound, *given.render(picks)]
    return replace(prompt, bound=bound, picks=[*prompt.picks, *picks])


def _read_tools(given: PromptInput, prompt: Prompt) -> frozenset[str]:
    """Return the ids of the tools whose whole signatures the model will find in a request."""
    return prompt.shown - _only_extracted(given, prompt.shown) - _cleared_by_provider(given.history, prompt)


def _only_extracted(given: PromptInput, shown: frozenset[str]) -> set[str]:
    """Return those of these ids of which the model has only the optimizer's extract."""
    extracts = given.view.snapshot.with_extracts
    unused = shown.intersection(extracts).difference(given.state.used)
    return {tool for tool in unused if not given.needs_original(extracts[tool])}


def _cleared_by_provider(history: History, prompt: Prompt) -> set[str]:
    """Return the ids of the appended tools that the provider has dropped from its own copy of the history."""
    cleared_places = history.cleared_places()
    if not cleared_places:
        return set()
    cleared: set[str] = set()
    kept = {tool.id for tool in prompt.bound}
    for place, tools in prompt.appended.items():
        ids = {tool.id for tool in tools if tool.tag != TAG}
        if place in cleared_places:
            cleared |= ids
        else:
            kept |= ids
    return cleared - kept
