"""One server of an MCP config as an app. Only the file's path is stored, never what it holds."""

import contextlib
from pathlib import Path

from langchain_uimcp.automation.apps.mcp_server.backend import ServerBackend
from langchain_uimcp.automation.apps.model import App, Backend, Scan
from langchain_uimcp.catalog.app_names import app_name
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config import is_mcp_config, read_document, read_mcp_config


def detect(root: Path) -> float:
    """Recognize an MCP config file. A folder never matches, since listing a server's tools runs the server."""
    readable = root.is_file() and root.suffix.lower() in (".json", ".jsonc", ".toml", ".code-workspace")
    return float(readable and is_mcp_config(read_document(root)))


def servers(root: Path) -> dict[str, str]:
    """Map each server's name as an app to its name in the config."""
    return {app_name(config.name): config.name for config in read_mcp_config(root, {})}


def default_name(root: Path) -> str:
    names = list(servers(root))
    if len(names) != 1:
        raise ConfigError(f"{root} lists {len(names)} servers. Give the name of one: {', '.join(names)}.")
    return names[0]


def scan(root: Path, app_name: str) -> Scan:
    known = servers(root)
    settings = {"server": known.get(app_name) or known[default_name(root)]}
    with contextlib.closing(ServerBackend(App(app_name, "mcp_server", str(root), (), settings))) as backend:
        return Scan(backend.start(), settings=settings)


def connect(app: App) -> Backend:
    app.check_settings(server=str, timeout=(int, float))
    return ServerBackend(app)
