"""Catalog files and saved `tools/list` replies."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_uimcp._files import StrPath, field, write_text
from langchain_uimcp.catalog.spec import ToolSpec, check_size
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

FORMAT_VERSION = 1
_CORE_KEYS = {"name", "description", "inputschema", "input_schema", "parameters"}


@dataclass(frozen=True)
class ServerListing:
    specs: list[ToolSpec]
    description: str = ""


def parse_catalog(data: Any, source: StrPath) -> dict[str, ServerListing]:
    """Return each server's listing. A lone `tools/list` reply is one server, named after its file."""
    if isinstance(data, dict) and (servers := field(data, "servers")) is not None:
        version = field(data, "version") or FORMAT_VERSION
        if str(version).strip() not in (str(FORMAT_VERSION), str(float(FORMAT_VERSION))):
            raise ConfigError(
                f"{source} has catalog format {version!r}; this release reads {FORMAT_VERSION}. "
                "Upgrade langchain-uimcp."
            )
        if not isinstance(servers, dict):
            raise ConfigError(f'{source}: "servers" must map each server\'s name to {{"tools": [...]}}.')
    else:
        servers = {Path(source).stem: data}
    listings, size = {}, 0
    for name, entry in servers.items():
        listings[name] = _listing(name, entry, f"{source}: server {name!r}")
        check_size(size := size + len(listings[name].specs), f"{source}, up to server {name!r},")
    return listings


def _listing(server: str, entry: Any, where: str) -> ServerListing:
    description = instructions = ""
    if isinstance(entry, dict):
        description = str(field(entry, "description") or "")
        instructions = str(field(entry, "instructions") or "")
        reply = field(entry, "result")
        entry = field(reply if isinstance(reply, dict) else entry, "tools")
    if not isinstance(entry, list):
        raise ConfigError(
            f'{where} has no "tools" list. A catalog file is {{"servers": {{name: {{"tools": [...]}}}}}} '
            "or a saved tools/list reply. For an MCP config, use Catalog.from_mcp."
        )
    check_size(len(entry), where)
    specs: dict[str, ToolSpec] = {}
    for number, definition in enumerate(entry, 1):
        spec = parse_tool(server, definition, f"{where}, tool {number}", instructions)
        if specs.setdefault(spec.name, spec).to_mcp() != spec.to_mcp():
            raise ConfigError(f"{where} defines {spec.name!r} twice, differently. Rename or remove one.")
    return ServerListing(list(specs.values()), description)


def parse_tool(server: str, definition: Any, where: str, instructions: str = "") -> ToolSpec:
    """Read an MCP tool definition, or the same in OpenAI's or Anthropic's words."""
    if isinstance(definition, dict) and isinstance(definition.get("function"), dict):
        definition = definition["function"]
    name = field(definition, "name") if isinstance(definition, dict) else None
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(f'{where} must be an object with a "name".')
    description = field(definition, "description") or ""
    schema = field(definition, "inputSchema", "parameters") or {"type": "object"}
    if not isinstance(description, str) or not isinstance(schema, dict):
        raise ConfigError(f'{where} ({name!r}): "description" must be text and "inputSchema" an object.')
    extra = {key: value for key, value in definition.items() if key.lower() not in _CORE_KEYS}
    return ToolSpec(server, name, description, schema, extra=extra, instructions=instructions)


def write_catalog(path: StrPath, specs: Iterable[ToolSpec], descriptions: Mapping[str, str]) -> None:
    servers: Json = {}
    for spec in specs:
        about = {}
        if descriptions.get(spec.server):
            about["description"] = descriptions[spec.server]
        if spec.instructions:
            about["instructions"] = spec.instructions
        servers.setdefault(spec.server, {**about, "tools": []})["tools"].append(spec.to_mcp())
    write_text(path, json.dumps({"version": FORMAT_VERSION, "servers": servers}, indent=1, ensure_ascii=False))
