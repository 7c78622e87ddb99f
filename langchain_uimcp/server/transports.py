"""Serves the fixed tools over stdio or streamable HTTP."""

import hmac
import importlib
import ipaddress
import socket
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import anyio
import uvicorn
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.server.proxy import Proxy
from langchain_uimcp.server.tools import FixedTools

PATH = "/mcp"


def serve_stdio(tools: FixedTools) -> None:
    async def run() -> None:
        server = _server(proxy := Proxy(tools))
        async with proxy.following_upstreams(server), stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    anyio.run(run)


def serve_http(tools: FixedTools, host: str, port: int, token: str | None, ready: Callable[[str], None]) -> None:
    if not token and not _is_loopback(host):
        raise ConfigError(f"Anyone who can reach {host} could run the granted apps. Set UIMCP_TOKEN, or omit --host.")
    family, address = socket.AF_INET, host
    if ":" in host:
        family, address = socket.AF_INET6, f"[{host}]"
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
    # Without a token, these checks are what keeps a web page in the user's browser from calling us.
    hosts = [f"{name}:*" for name in {address, "localhost", "127.0.0.1", "[::1]"}]
    security = TransportSecuritySettings(
        enable_dns_rebinding_protection=not token, allowed_hosts=hosts, allowed_origins=[f"http://{h}" for h in hosts]
    )
    server = _server(proxy := Proxy(tools))
    manager = StreamableHTTPSessionManager(server, security_settings=security)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        if token and not hmac.compare_digest(given, f"Bearer {token}".encode()):
            await PlainTextResponse("Send the header Authorization: Bearer TOKEN.", 401)(scope, receive, send)
        elif scope["path"].rstrip("/") != PATH:
            await PlainTextResponse(f"The server is at {PATH}.", 404)(scope, receive, send)
        else:
            await manager.handle_request(scope, receive, send)

    async def run() -> None:
        config = uvicorn.Config(app, lifespan="off", ws="none", log_level="error", timeout_graceful_shutdown=1)
        async with proxy.following_upstreams(server), manager.run():
            ready(f"http://{address}:{listener.getsockname()[1]}{PATH}")
            await uvicorn.Server(config).serve([listener])

    with listener:
        anyio.run(run)


def _server(proxy: Proxy) -> Any:
    layer = "sdk1" if version("mcp").startswith("1.") else "sdk2"
    return importlib.import_module(f"{__package__}.{layer}").make_server(proxy)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
