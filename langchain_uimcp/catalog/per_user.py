"""The tools of servers that each user reaches with credentials of their own.

Such a tool holds no credentials: each call gets those of the run that makes it. Users with equal tool lists can
therefore share a snapshot, and a tool that reaches another user cannot act for the first.
"""

from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import ToolException

from langchain_uimcp._background import off_loop
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.errors import ServerError
from langchain_uimcp.mcp_client.auth import UserAccess
from langchain_uimcp.mcp_client.failures import Outage
from langchain_uimcp.mcp_client.servers import LiveServers
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.locator import Scope


@dataclass(frozen=True)
class UserCall:
    """Runs one tool as the user of the current run."""

    servers: LiveServers
    server: str
    tool: str
    scope: Scope
    """The agent's `scope=`, which says who the user is."""

    def __call__(self, arguments: Json) -> Any:
        return self.servers.call(self.server, self.tool, arguments, self.access(ensure_config())).run()

    async def acall(self, arguments: Json) -> Any:
        access = await off_loop(self.access, ensure_config())
        return await self.servers.call(self.server, self.tool, arguments, access).arun()

    def access(self, config: RunnableConfig) -> UserAccess:
        try:
            if access := self.servers.access(self.server, config, self.scope):
                return access
            raise ServerError("its auth function gave no credentials")
        except ServerError as error:
            message = f"MCP server {self.server!r} is unavailable to this user: {error}."
            Outage(self.server, message, needs_sign_in=True).stream()
            raise ToolException(message) from None


def with_user_tool(spec: ToolSpec, servers: LiveServers, scope: Scope) -> ToolSpec:
    call = UserCall(servers, spec.server, spec.name, scope)
    return replace(spec, tool=tool_for(spec, call, acall=call.acall, response_format="content_and_artifact"))


def user_call(spec: ToolSpec) -> UserCall | None:
    """Return what runs the tool, if its server is a per-user one."""
    if spec.tool and isinstance(call := vars(spec.tool).get("call"), UserCall):
        return call
    return None


def user_tools(snapshot: Snapshot) -> list[ToolSpec]:
    return [entry.spec for entry in snapshot.entries if user_call(entry.spec)]
