"""What a trace, a `Meter` or the log is told about a request. With none listening, nothing is computed."""

from dataclasses import asdict
from itertools import takewhile

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tracers import BaseTracer

from langchain_uimcp.agent import request_log
from langchain_uimcp.agent.admission import argument_problems_of
from langchain_uimcp.agent.engine import Engine
from langchain_uimcp.agent.meter import Meter
from langchain_uimcp.agent.notes import REPLY_TYPES, last_reply
from langchain_uimcp.agent.request import PreparedRequest, RequestInput, prepare_request
from langchain_uimcp.catalog.langchain_tools import tool_name
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.tool import definition_of
from langchain_uimcp.ranking.listing import TAG
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json, compact

RANKING_RUN = "uimcp.rank"
_RUNNERS_UP = 10


def prepare_traced(engine: Engine, call: RequestInput) -> tuple[PreparedRequest, Json]:
    """Prepare a request, as a run of its own in a trace. Return it with metadata for the model's run."""
    for extension in engine.extensions:
        extension.check_setup()  # now, and not once there is a reply to lose
    manager = get_callback_manager_for_config(call.config)
    if not any(isinstance(handler, BaseTracer) for handler in manager.handlers):
        request = _prepare_logged(engine, call)
        return request, _metadata(request) if any(isinstance(each, Meter) for each in manager.handlers) else {}
    run = manager.on_chain_start(None, {}, name=RANKING_RUN)
    try:
        request = _prepare_logged(engine, call)
    except BaseException as error:
        run.on_chain_error(error)
        raise
    given, verdicts = request.given, request.explanation(_RUNNERS_UP).tools
    inputs = {"request": given.query.request, "searches": given.query.queries}
    run.on_chain_end({"policy": given.settings.mode, "tools": [asdict(each) for each in verdicts]}, inputs=inputs)
    return request, _metadata(request)


def _prepare_logged(engine: Engine, call: RequestInput) -> PreparedRequest:
    request = prepare_request(engine, call)
    if request.why_policy:
        request_log.policy_chosen(request.given, request.why_policy, call.config)
    request_log.sent(request.given, request.delivery, call.config)
    return request


def _metadata(request: PreparedRequest) -> Json:
    vocabulary = tokenizer(request.given.settings.provider.tokenizer)
    appended = [tool for tools in request.delivery.appended.values() for tool in tools]
    texts = [tool.body if isinstance(tool.body, str) else compact(tool.body) for tool in appended]
    texts += [compact([definition_of(tool) for tool in request.tools])] if request.tools else []
    texts += [request.delivery.listing] if request.delivery.listing else []
    everything = request.given.view.snapshot.unchanged_tokens(request.given.settings.provider.tokenizer)
    if request.others:
        everything += vocabulary.count(compact([definition_of(tool) for tool in request.others]))
    names = [
        *filter(None, map(tool_name, request.tools)),
        *(tool.name for tool in appended if tool.name and tool.tag != TAG),
    ]
    shown = filter(None, map(request.given.view.snapshot.get, request.translator.reading.read))
    return {
        "uimcp_policy": request.given.settings.mode,
        "uimcp_bound_tools": list(dict.fromkeys(names)),
        "uimcp_schema_tokens": sum(map(vocabulary.count, texts)),
        "uimcp_all_tools_tokens": everything,
        "uimcp_search_round_trips": request.given.query.searches,
        "uimcp_tokenizer": vocabulary.name,
        "uimcp_seen_tools": sorted({name for entry in shown for name in (entry.name, entry.local_name)}),
        "uimcp_refusals": _refusals(request),
    }


def _refusals(request: PreparedRequest) -> int:
    """Count the last reply's calls that were answered without running."""
    if "asked_again" in request.note:  # the step's first request has counted them
        return 0
    messages = request.given.messages
    results = takewhile(lambda message: message.type not in REPLY_TYPES, reversed(messages))
    failed = {each.tool_call_id for each in results if isinstance(each, ToolMessage) and each.status == "error"}
    return sum(call["id"] in failed and _is_refused(call, request) for call in last_reply(messages).tool_calls)


def _is_refused(call: ToolCall, request: PreparedRequest) -> bool:
    """Whether an error came from us and not from the tool. A refused call may be stored as `tools_call`."""
    view = request.given.view
    if entry := view.snapshot.by_local_name.get(call["name"]):
        return not view.allows(entry.id) or bool(argument_problems_of(entry, call["args"]))
    return call["name"] != FIND and call["name"] not in request.given.other_names
