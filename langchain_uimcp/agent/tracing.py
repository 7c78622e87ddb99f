"""What a trace, a `Meter` or the log is told about a request. With none listening, nothing is computed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tracers import BaseTracer

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.agent.engine import Engine
from langchain_uimcp.agent.request import PreparedRequest
from langchain_uimcp.calls.admission import argument_problems_of
from langchain_uimcp.catalog.langchain_tools import tool_name
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import definition_of
from langchain_uimcp.monitoring import request_log
from langchain_uimcp.monitoring.meter import Meter, failed_results
from langchain_uimcp.prompt.listing import TAG
from langchain_uimcp.prompt.notes import last_reply
from langchain_uimcp.prompt.references import tool_key
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json, compact

RANKING_RUN = "uimcp.rank"
_RUNNERS_UP = 10


def prepare_traced(
    engine: Engine, config: RunnableConfig, prepare: Callable[[], PreparedRequest]
) -> tuple[PreparedRequest, Json]:
    """Prepare a request, as a run of its own in a trace. Return it with metadata for the model's run."""
    for extension in engine.extensions:
        extension.check_setup()  # now, and not once there is a reply to lose
    manager = get_callback_manager_for_config(config)
    if not any(isinstance(handler, BaseTracer) for handler in manager.handlers):
        request = _logged(prepare())
        if any(isinstance(handler, Meter) for handler in manager.handlers):
            return request, _metadata(request)
        return request, {}
    run = manager.on_chain_start(None, {}, name=RANKING_RUN)
    try:
        request = _logged(prepare())
    except BaseException as error:
        failed = {}
        with suppress(Exception):  # the policy's own function may be what failed
            failed["preset"] = engine.policy_for(config).preset  # no model run will say whose failure this is
        run.on_chain_error(error, inputs=failed)
        raise
    given, verdicts = request.given, request.explanation(_RUNNERS_UP).tools
    inputs = {"request": given.query.request, "searches": given.query.queries}
    run.on_chain_end({"policy": given.settings.mode, "tools": [asdict(each) for each in verdicts]}, inputs=inputs)
    return request, _metadata(request)


def _logged(request: PreparedRequest) -> PreparedRequest:
    if request.why_policy:
        request_log.policy_chosen(request.given, request.why_policy, request.config)
    request_log.sent(request.given, request.prompt, request.config)
    return request


def _metadata(request: PreparedRequest) -> Json:
    given, prompt = request.given, request.prompt
    vocabulary = tokenizer(given.settings.provider.tokenizer)
    appended = [tool for tools in prompt.appended.values() for tool in tools]
    names = [
        *filter(None, map(tool_name, prompt.tools)),
        *(tool.name for tool in appended if tool.name and tool.tag != TAG),
    ]
    sent = [prompt.listing, [definition_of(tool) for tool in prompt.tools], *(tool.body for tool in appended)]
    others = [definition_of(tool) for tool in (*given.others, *given.for_output)]
    # The optimizer's extract is not the whole signature, but a call that is written from it is no guess.
    extracts = prompt.shown.intersection(given.view.snapshot.with_extracts)
    seen = filter(None, map(given.view.snapshot.get, prompt.read | extracts))
    held = filter(None, map(given.view.snapshot.get, given.held))
    refused = _refused_calls(request)
    return {
        "uimcp_policy": given.settings.mode,
        "uimcp_preset": "auto" if request.why_policy else given.settings.mode,
        "uimcp_bound_tools": list(dict.fromkeys(names)),
        "uimcp_schema_tokens": sum(_tokens(part, given.settings) for part in sent),
        "uimcp_all_tools_tokens": _all_tools_tokens(given.view, given.settings) + _tokens(others, given.settings),
        "uimcp_search_round_trips": given.query.searches,
        "uimcp_tokenizer": vocabulary.name,
        "uimcp_seen_tools": sorted({name for entry in seen for name in (entry.name, entry.stored_name)}),
        "uimcp_refusals": len(refused),
        "uimcp_refused_calls": {each["id"]: _was_given_signature(each, given.view) for each in refused},
        "uimcp_held_tools": {tool_key(entry.id): entry.stored_name for entry in held},
    }


def _tokens(part: object, settings: Settings) -> int:
    """Return the tokens of a text, a definition or a list of definitions. An empty one is not sent."""
    if not part:
        return 0
    if not isinstance(part, str):
        part = compact(part)
    return tokenizer(settings.provider.tokenizer).count(part)


def _all_tools_tokens(view: ToolView, settings: Settings) -> int:
    """Return the tokens that binding the caller's tools would take. Opcodes have no definitions to bind."""

    def count() -> int:
        return _tokens([entry.unchanged for entry in view.tools if not entry.spec.as_text], settings)

    key = ("all_tools_tokens", settings.provider.tokenizer, view.rules.digest)
    return view.snapshot.memoize(key, count, shared=True)


def _refused_calls(request: PreparedRequest) -> list[ToolCall]:
    """Return the last reply's calls that were answered without running."""
    if request.given.held:  # the step's first request has counted them
        return []
    messages = request.given.messages
    failed = {result.tool_call_id for result in failed_results(messages)}
    return [call for call in last_reply(messages).tool_calls if call["id"] in failed and _is_refused(call, request)]


def _was_given_signature(call: ToolCall, view: ToolView) -> bool:
    """Whether a refused call was to a tool that the caller has, so that the answer was its signature."""
    entry = view.snapshot.by_stored_name.get(call["name"])
    if call["name"] == CALL:
        entry = view.snapshot.resolve(str(call["args"].get("name")))
    return entry is not None and view.allows(entry.id)


def _is_refused(call: ToolCall, request: PreparedRequest) -> bool:
    """Whether an error came from us and not from the tool. A refused call may be stored as `tools_call`."""
    view = request.given.view
    if entry := view.snapshot.by_stored_name.get(call["name"]):
        return not view.allows(entry.id) or bool(argument_problems_of(entry, call["args"]))
    return call["name"] != FIND and call["name"] not in request.given.other_names
