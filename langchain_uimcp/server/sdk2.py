"""The proxy as a server of mcp 2, which also speaks the revision of 2026-07-28."""

# mypy runs beside mcp 1, which lacks these names.
# mypy: disable-error-code="attr-defined, import-not-found, call-arg"

import asyncio
import secrets
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from langchain_uimcp.mcp_client.protocol import RequestRefused
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.proxy import NAME, Proxy, session_of
from langchain_uimcp.server.results import error_result, for_handshake_client
from langchain_uimcp.server.running_call import CANCELLED, Question, RunningCall

_ANSWER_SECONDS = 600
_KEY = "elicitation"
_COMPLETE_AND_UNCACHED: Json = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_ENDED = "That call has ended, since its question went unanswered. It may have taken effect; check before repeating it."


@dataclass(frozen=True)
class _Paused:
    """A call whose question has gone to the client as a result. The answer comes with a new request."""

    call: RunningCall
    question: Question
    expiry: asyncio.TimerHandle


def make_server(proxy: Proxy) -> Any:
    bus, paused = InMemorySubscriptionBus(), dict[str, _Paused]()
    publish = partial(bus.publish, ToolsListChanged())
    publishers = {
        "resources": partial(bus.publish, ResourcesListChanged()),
        "prompts": partial(bus.publish, PromptsListChanged()),
    }

    async def list_tools(context: Any, _: Any) -> Any:
        notify = publish if _is_modern(context) else context.session.send_tool_list_changed
        return types.ListToolsResult.model_validate(await proxy.list_tools(_session(context), notify))

    async def call_tool(context: Any, params: Any) -> Json:
        if params.request_state is None:
            elicitation = getattr(context.session.client_capabilities, "elicitation", None)
            meta = dict(context.params.get("_meta") or {})
            call = proxy.call_tool(_session(context), params.name, params.arguments or {}, elicitation, meta)
        elif waiting := paused.pop(params.request_state, None):
            call, answer = waiting.call, (params.input_responses or {}).get(_KEY)
            waiting.expiry.cancel()
            waiting.question.answer(_dumped(answer) if isinstance(answer, types.ElicitResult) else CANCELLED)
        else:
            return error_result(_ENDED) | {"resultType": "complete"}
        if not _is_modern(context):
            return for_handshake_client(await call.finish(context.session.report_progress, partial(_elicit, context)))
        if not isinstance(outcome := await call.advance(context.session.report_progress), Question):
            return outcome | {"resultType": "complete"}
        state = secrets.token_urlsafe()
        expiry = asyncio.get_running_loop().call_later(_ANSWER_SECONDS, lambda: paused.pop(state).call.cancel())
        paused[state] = _Paused(call, outcome, expiry)
        request = {"method": "elicitation/create", "params": outcome.params}
        return {"resultType": "input_required", "inputRequests": {_KEY: request}, "requestState": state}

    async def pass_on(context: Any, _: Any) -> Json:
        session = context.session
        notify = {"resources": session.send_resource_list_changed, "prompts": session.send_prompt_list_changed}
        if _is_modern(context):
            notify = publishers
        try:
            result = await proxy.pass_on(_session(context), context.method, dict(context.params or {}), notify)
        except RequestRefused as error:
            raise MCPError(error.code or types.INTERNAL_ERROR, str(error)) from None
        if _is_modern(context):
            return result | _COMPLETE_AND_UNCACHED
        return result

    server: Any = Server(
        NAME,
        version=version("langchain-uimcp"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=pass_on,
        on_list_resource_templates=pass_on,
        on_read_resource=pass_on,
        on_list_prompts=pass_on,
        on_get_prompt=pass_on,
        on_completion=pass_on,
        on_subscriptions_listen=ListenHandler(bus),
        get_tool_input_schema=lambda _: None,  # or the SDK would list the tools for each call, as if the client had
    )
    changes = NotificationOptions(tools_changed=True, prompts_changed=True, resources_changed=True)
    server.create_initialization_options = partial(server.create_initialization_options, changes)
    return server


def _is_modern(context: Any) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def _session(context: Any) -> str | None:
    """Name a client's session. The new revision has none, so over HTTP only a query in its URL tells a client apart."""
    request, client = context.request, context.session.client_params
    if request is None or not _is_modern(context):
        return session_of(request)
    if not request.url.query:
        return None
    return repr((request.client.host, client and client.client_info.name, request.url.query))


async def _elicit(context: Any, params: Json) -> Json:
    request = types.ElicitRequest.model_validate({"params": params})
    related = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        return _dumped(await context.session.send_request(request, types.ElicitResult, metadata=related))
    except (MCPError, ValueError):
        return CANCELLED


def _dumped(model: Any) -> Json:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))
