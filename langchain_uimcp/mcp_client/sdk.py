"""The layer for the MCP SDK that is installed. The two layers hold the same names."""

from typing import TYPE_CHECKING

import mcp

if TYPE_CHECKING or not hasattr(mcp, "MCPError"):
    from langchain_uimcp.mcp_client.sdk1 import Client, http, http_streams, sse_streams, to_json, unwrap, wrap
else:
    from langchain_uimcp.mcp_client.sdk2 import Client, http, http_streams, sse_streams, to_json, unwrap, wrap

__all__ = ["Client", "http", "http_streams", "sse_streams", "to_json", "unwrap", "wrap"]
