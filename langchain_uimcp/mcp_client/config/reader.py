"""Turns a config, from a file or a mapping, into its servers."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from langchain_uimcp._files import StrPath
from langchain_uimcp.errors import UIMCPWarning
from langchain_uimcp.mcp_client.config.access import is_switched_off
from langchain_uimcp.mcp_client.config.clients import origin_of
from langchain_uimcp.mcp_client.config.documents import has_projects, listed_entries, read_document, required_entries
from langchain_uimcp.mcp_client.config.entry import EntryReader
from langchain_uimcp.mcp_client.config.model import ServerConfig
from langchain_uimcp.mcp_client.config.scopes import other_settings, project_servers
from langchain_uimcp.mcp_client.config.values import Section, lookup
from langchain_uimcp.mcp_client.config.variables import Variables, input_defaults

_UNNAMED = "The MCP config"
_DEEPEST_SETTING = 8
_UNSUPPORTED_SETTINGS = ("mcp.serverCommand", "mcpServerCommand", "policyPaths", "adminPolicyPaths")


def config_reader(config: StrPath | Section, variables: Mapping[str, str]) -> Callable[[], list[ServerConfig]]:
    """Check what can be checked without blocking, and return a function that reads the rest.

    The config's content and the environment are taken as they are now.
    """
    if isinstance(config, Mapping):
        required_entries(config, _UNNAMED)
        config = _copied(config, _DEEPEST_SETTING)
    return partial(read_mcp_config, config, {**os.environ, **variables})


def _copied(value: Any, depth: int) -> Any:
    if isinstance(value, Mapping) and depth:
        return {key: _copied(each, depth - 1) for key, each in value.items()}
    return list(value) if isinstance(value, list) else value


def read_mcp_config(config: StrPath | Section, variables: Mapping[str, str]) -> list[ServerConfig]:
    """Return the servers that a config leaves switched on. A faulty entry comes back with a `problem`."""
    source = None if isinstance(config, Mapping) else str(config)
    data: Any = config if source is None else read_document(source)
    entries = required_entries(data, source or _UNNAMED)
    origin, defaults = origin_of(data, source), input_defaults(data)
    entries = {**entries, **project_servers(data, origin)}
    if not entries and has_projects(data):
        advice = "Run from the folder of a project that has some"
        warnings.warn(f"{source or _UNNAMED} lists no servers for {Path.cwd()}. {advice}.", UIMCPWarning, stacklevel=1)
    settings = [] if listed_entries(data) is None else [data]  # in a bare mapping, every key is a server
    settings += other_settings(data, origin, variables)
    for path in _UNSUPPORTED_SETTINGS:
        if settings and lookup(settings[0], path):
            warnings.warn(f"{source or _UNNAMED}: {path!r} is not applied; remove it.", UIMCPWarning, stacklevel=1)
    configs = []
    for name, entry in entries.items():
        notes: list[str] = []
        filler = Variables(origin, variables, defaults, notes.append)
        try:
            if not is_switched_off(str(name), entry, settings):
                configs.append(EntryReader(origin, settings, filler, notes.append).read(name, entry, source))
        except (ValueError, OSError) as error:
            configs.append(ServerConfig(name, problem=filler.secrets.mask_all(str(error)), source=source))
            continue
        for note in dict.fromkeys(notes):
            warnings.warn(f"MCP server {name!r}: {note}.", UIMCPWarning, stacklevel=1)
    return configs
