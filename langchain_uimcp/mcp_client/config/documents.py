"""Parses a config file and finds its servers."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langchain_uimcp._files import StrPath, field, parse_json, read_text
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config.values import Section, is_key, lookup

CONFIG_FORM = 'An MCP config is JSON like {"mcpServers": {"name": {"command": "...", "args": []}}}, or with "url".'
URL_KEYS = ("httpUrl", "url", "serverUrl")
_SECTIONS = ("mcpServers", "servers", "mcp.servers", "settings.mcp.servers", "context_servers")


def read_document(path: StrPath) -> Any:
    """Parse a file that may be an MCP config: TOML if it is named so, and otherwise JSON."""
    text = read_text(path)
    if not text.strip():
        raise ConfigError(f"{path} is empty. Check that it was saved.")
    try:
        if Path(path).suffix.lower() == ".toml":
            return _parse_toml(text, path)
        return parse_json(text, str(path))
    except ConfigError as error:
        raise ConfigError(f"{error} {CONFIG_FORM}") from None


def _parse_toml(text: str, path: StrPath) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}. Fix the syntax there.") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{path}: the TOML is nested too deeply or holds too long a number.") from None


def is_mcp_config(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    if field(data, "mcpServers", "context_servers") is not None or opencode_entries(data) or has_projects(data):
        return True
    entries = listed_entries(data) or _bare_entries(data) or {}
    return any(_is_entry(entry) and not _defines_tools(entry) for entry in entries.values())


def required_entries(data: Any, source: str) -> Section:
    entries = listed_entries(data)
    if entries is None:
        entries = _bare_entries(data)
    if entries is None:
        raise ConfigError(f"{source} lists no servers. {CONFIG_FORM} For a catalog file, use Catalog.from_file.")
    return entries


def listed_entries(data: Any) -> Section | None:
    """Return the entries under the keys where clients keep servers, or None if there is no such key."""
    sections = [*(lookup(data, path) for path in _SECTIONS), opencode_entries(data) or None]
    found = [section for section in sections if isinstance(section, Mapping)]
    if not found and not has_projects(data):
        return None
    return {name: entry for section in found for name, entry in section.items()}


def has_projects(data: Any) -> bool:
    """Return whether a config keeps servers by project folder, as `~/.claude.json` does."""
    projects = lookup(data, "projects")
    if not isinstance(projects, Mapping):
        return False
    return any(lookup(each, "mcpServers") is not None for each in projects.values())


def opencode_entries(data: Any) -> Section:
    """Return the servers right under `mcp`, where other clients keep settings."""
    settings = lookup(data, "mcp")
    if not isinstance(settings, Mapping) or isinstance(field(settings, "command", *URL_KEYS), str):
        return {}
    return {
        name: entry
        for name, entry in settings.items()
        if not is_key(name, "servers") and (_is_entry(entry) or lookup(entry, "enabled") is not None)
    }


def _bare_entries(data: Any) -> Section | None:
    """Return a mapping that holds nothing but servers, as LangChain's clients take it."""
    if isinstance(data, Mapping) and data and all(map(_is_entry, data.values())):
        return data
    return None


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, Mapping) and bool(field(entry, "command", *URL_KEYS))


def _defines_tools(entry: Section) -> bool:
    """Tell a catalog's list of tool definitions from a config's list of tool names."""
    tools = entry.get("tools")
    return isinstance(tools, list) and not (tools and all(isinstance(tool, str) for tool in tools))
