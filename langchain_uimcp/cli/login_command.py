"""`uimcp login` and `uimcp logout`."""

import asyncio
import importlib.util
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from langchain_uimcp.catalog.app_names import app_name
from langchain_uimcp.cli.output import note, show
from langchain_uimcp.errors import ConfigError, RecordError, missing_extra
from langchain_uimcp.mcp_client.auth import why_no_login
from langchain_uimcp.mcp_client.config import ServerConfig, read_mcp_config
from langchain_uimcp.mcp_client.oauth import sign_in
from langchain_uimcp.mcp_client.tokens import TokenFile

Config = Annotated[Path, typer.Argument(help="An MCP config.", show_default=False)]
Server = Annotated[str, typer.Argument(help="The name of one of its servers.", show_default=False)]


def login(
    source: Config,
    server: Server,
    browser: Annotated[bool, typer.Option(help="Open the sign-in page. Its URL is printed either way.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where the browser comes back. 0 takes a free one.")] = 0,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for you.")] = 300,
    trust_issuer: Annotated[
        str | None, typer.Option(help="Accept this issuer, though the server names another or it does not list PKCE.")
    ] = None,
) -> None:
    """Sign in to an MCP server with OAuth, and keep the tokens for from_mcp and serve."""
    config = _remote_server(source, server)
    if why := why_no_login(config):
        raise ConfigError(f"A sign-in to {server!r} would not be used, because {why}. Take that out of {source}.")

    def show_url(url: str) -> None:
        note(f"Sign in to {server} at:\n{url}")
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    file = TokenFile(config.connection["url"])
    try:
        previous = file.read()
    except RecordError:  # signing in again is how a damaged file is replaced
        previous = None
    file.save(asyncio.run(sign_in(config, previous, show_url, port=port, timeout=timeout, trusted_issuer=trust_issuer)))
    show(f"Signed in to {server}. The tokens are in {file.path}.")


def logout(source: Config, server: Server) -> None:
    """Delete the tokens that login kept for an MCP server."""
    if TokenFile(_remote_server(source, server).connection["url"]).delete():
        show(f"Signed out of {server}.")
    else:
        show(f"You were not signed in to {server}.")


def _remote_server(source: Path, name: str) -> ServerConfig:
    if importlib.util.find_spec("filelock") is None:  # say so before anyone signs in
        raise missing_extra("Signing in to an MCP server", "mcp")
    configs = {config.name: config for config in read_mcp_config(source, {})}
    if name not in configs:  # `uimcp serve` names a server as an app, such as `my_server` for "my server"
        name = next((each for each in configs if app_name(each) == name), name)
    if name not in configs:
        raise ConfigError(f"{source} has no server {name!r} that is turned on. It has: {', '.join(configs)}.")
    if configs[name].problem:
        raise ConfigError(f"The server {name!r} cannot be used: {configs[name].problem}.")
    if "url" not in configs[name].connection:
        raise ConfigError(f"The server {name!r} is a local command, which has no sign-in. Give it keys under `env`.")
    return configs[name]
