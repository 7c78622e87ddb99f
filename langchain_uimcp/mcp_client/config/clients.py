"""How clients differ in reading the same keys, and which client a config belongs to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from langchain_uimcp._files import StrPath, field
from langchain_uimcp.mcp_client.config.cline import has_cline_form
from langchain_uimcp.mcp_client.config.documents import has_projects, listed_entries, opencode_entries
from langchain_uimcp.mcp_client.config.values import Section, lookup

Syntax = Literal["braces", "shell", "opencode", "none"]


@dataclass(frozen=True)
class Client:
    name: str
    syntax: Syntax = "braces"
    """How variables are written."""
    timeout_unit: float | None = None
    """The seconds in one unit of `timeout`, or None if the number's size has to tell."""
    timeout_covers_start: bool = False
    sse_fallback: Literal["never", "untyped", "always"] = "untyped"
    """Which remote entries try the other HTTP transport when the first fails."""


GENERIC = Client("generic")
CLAUDE_CODE = Client("Claude Code")
LANGCHAIN = Client("LangChain")
CURSOR = Client("Cursor", sse_fallback="always")
VS_CODE = Client("VS Code", sse_fallback="always")
GEMINI = Client("Gemini CLI", "shell", timeout_unit=0.001, timeout_covers_start=True)
LIKE_GEMINI = Client("Gemini CLI's tool lists, which other clients have adopted", "shell")
CLINE = Client("Cline and Roo", timeout_unit=1)
ZED = Client("Zed", "none", timeout_unit=1, sse_fallback="never")
OPENCODE = Client("opencode", "opencode", timeout_unit=0.001, timeout_covers_start=True)
CODEX = Client("Codex", "none", timeout_unit=1, sse_fallback="never")

_PROJECT_FOLDERS = {
    ".vscode": VS_CODE,
    ".cursor": CURSOR,
    ".gemini": GEMINI,
    ".roo": CLINE,
    ".zed": ZED,
    ".opencode": OPENCODE,
    ".codex": CODEX,
}
_PROJECT_FILES = {".mcp.json": CLAUDE_CODE, "opencode.json": OPENCODE, "opencode.jsonc": OPENCODE}
_USER_FILES = {
    "claude_desktop_config.json": GENERIC,
    "mcp_config.json": GENERIC,
    ".claude.json": CLAUDE_CODE,
    "cline_mcp_settings.json": CLINE,
    "mcp_settings.json": CLINE,
}


@dataclass(frozen=True)
class Origin:
    """Where a config came from."""

    client: Client
    workspace: Path
    """What `${workspaceFolder}` and relative paths stand for."""
    in_project: bool = False
    """Whether the file belongs to a project, so that its servers start in `workspace`."""
    path: Path | None = None


def origin_of(data: Section, file: StrPath | None) -> Origin:
    if file is None:
        return Origin(_client_by_content(data), Path.cwd())
    given = Path(os.path.abspath(Path(file).expanduser()))  # noqa: PTH100
    path = given if _client_by_path(given) else given.resolve()  # a link's own place says whose file it is
    client = _client_by_path(path) or _client_by_content(data)
    folder, home = path.parent.resolve(), Path.home().resolve()
    if path.parent.name.lower() in _PROJECT_FOLDERS:
        workspace = path.parent.parent.resolve()
        if workspace != home or client is VS_CODE:
            return Origin(client, workspace, True, path)
        return Origin(client, home if client is CURSOR else Path.cwd(), False, path)
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config").resolve()
    if client in (OPENCODE, ZED) and folder.parent == settings:
        return Origin(client, Path.cwd(), False, path)
    return Origin(client, folder, path.name.lower() in _PROJECT_FILES or path.suffix == ".code-workspace", path)


def _client_by_path(path: Path) -> Client | None:
    if path.suffix.lower() == ".toml":
        return CODEX
    return (_PROJECT_FILES | _USER_FILES).get(path.name.lower()) or _PROJECT_FOLDERS.get(path.parent.name.lower())


def _client_by_content(data: Section) -> Client:
    listed = listed_entries(data)
    if listed is None:
        return LANGCHAIN
    entries = [entry for entry in listed.values() if isinstance(entry, Mapping)]

    def has(*keys: str) -> bool:
        return any(field(entry, *keys) is not None for entry in entries)

    if has_projects(data):
        return CLAUDE_CODE
    if field(data, "context_servers") is not None:
        return ZED
    if opencode_entries(data) or (lookup(data, "mcp.servers") and any(map(_has_opencode_type, entries))):
        return OPENCODE
    if field(data, "mcpServers") is None:
        return VS_CODE
    if has("autoApprove", "alwaysAllow") or any(map(has_cline_form, entries)):
        return CLINE
    if has("httpUrl", "trust", "authProviderType") or any(
        lookup(data, path) is not None for path in ("mcp.allowed", "mcp.excluded")
    ):
        return GEMINI
    return LIKE_GEMINI if has("includeTools", "excludeTools") else GENERIC


def _has_opencode_type(entry: Mapping[str, Any]) -> bool:
    return str(field(entry, "type")).lower() in ("local", "remote")
