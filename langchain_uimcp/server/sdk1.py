"""The proxy as a server of mcp 1.x."""

from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import McpError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.shared.message import ServerMessageMetadata

from langchain_uimcp.mcp_client.protocol import RequestRefused
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.proxy import NAME, Proxy, session_of
from langchain_uimcp.server.results import for_handshake_client
from langchain_uimcp.server.running_call import CANCELLED

_PASSED_ON = (
    types.ListResourcesRequest,
    types.ListResourceTemplatesRequest,
    types.ReadResourceRequest,
    types.ListPromptsRequest,
    types.GetPromptRequest,
    types.CompleteRequest,
)


def make_server(proxy: Proxy) -> Any:
    server: Any = Server(NAME, version("langchain-uimcp"))
    changes = NotificationOptions(tools_changed=True, prompts_changed=True, resources_changed=True)
    server.create_initialization_options = partial(server.create_initialization_options, changes)

    async def list_tools(_: types.ListToolsRequest) -> types.ServerResult:
        context = server.request_context
        return _as_it_is(await proxy.list_tools(session_of(context.request), context.session.send_tool_list_changed))

    async def call_tool(request: types.CallToolRequest) -> types.ServerResult:
        context, params = server.request_context, request.params
        client = context.session.client_params
        elicitation = client and client.capabilities.elicitation
        meta = params.meta.model_dump(mode="json") if params.meta else {}
        call = proxy.call_tool(session_of(context.request), params.name, params.arguments or {}, elicitation, meta)
        result = await call.finish(partial(_report, context), partial(_elicit, context))
        return _as_it_is(for_handshake_client(result))

    async def pass_on(request: Any) -> types.ServerResult:
        context, session = server.request_context, server.request_context.session
        notify = {"resources": session.send_resource_list_changed, "prompts": session.send_prompt_list_changed}
        params = request.model_dump(mode="json", by_alias=True, exclude_none=True).get("params", {})
        try:
            return _as_it_is(await proxy.pass_on(session_of(context.request), request.method, params, notify))
        except RequestRefused as error:
            raise McpError(types.ErrorData(code=error.code or types.INTERNAL_ERROR, message=str(error))) from None

    server.request_handlers |= dict.fromkeys(_PASSED_ON, pass_on)
    server.request_handlers |= {types.ListToolsRequest: list_tools, types.CallToolRequest: call_tool}
    return server


def _as_it_is(result: Json) -> types.ServerResult:
    """Wrap a result in a model that takes any field, since the SDK's models of content would rewrite URIs."""
    return types.ServerResult(types.EmptyResult.model_validate(result))


async def _report(context: Any, progress: float, total: float | None, message: str | None) -> None:
    if context.meta and (token := context.meta.progressToken) is not None:
        await context.session.send_progress_notification(token, progress, total, message, context.request_id)


async def _elicit(context: Any, params: Json) -> Json:
    request = types.ServerRequest(types.ElicitRequest.model_validate({"params": params}))
    related = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        answer = await context.session.send_request(request, types.ElicitResult, metadata=related)
    except (McpError, ValueError):
        return CANCELLED
    return dict(answer.model_dump(mode="json", by_alias=True, exclude_none=True))
