"""What a client keeps outside a config's list of servers: the current project's servers, and more denials.

A file that may hold a denial and cannot be read is an error, so that nothing starts without its rules.
"""

import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from langchain_uimcp._files import parse_json, read_text
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config.clients import CLAUDE_CODE, GEMINI, Origin
from langchain_uimcp.mcp_client.config.values import Section, flag, lookup, section

_GEMINI_SWITCHES = "mcp-server-enablement.json"


def project_servers(data: Section, origin: Origin) -> Section:
    """Return the servers that `claude mcp add` noted for the current project."""
    if origin.client is not CLAUDE_CODE:
        return {}
    projects = _project_entries(data, _project_folders(origin))
    return {name: entry for project in projects for name, entry in section(project, "mcpServers").items()}


def other_settings(data: Section, origin: Origin, variables: Mapping[str, str]) -> list[Section]:
    """Return the other places where the config's client notes what is switched off."""
    environment = {**os.environ, **variables}
    found = [section(data, "settings")] if lookup(data, "settings.mcp.servers") else []  # a VS Code workspace file
    if origin.client is CLAUDE_CODE:
        found += _claude_code_settings(data, origin, environment.get("CLAUDE_CONFIG_DIR"))
    if origin.client is GEMINI and origin.path:
        found += _gemini_settings(origin.path, origin.workspace, environment.get("GEMINI_CLI_HOME"))
    return found


def _claude_code_settings(data: Section, origin: Origin, config_dir: str | None) -> list[Section]:
    folders = _project_folders(origin)
    folders += _main_checkout(folders[0])
    projects = _project_entries(data, folders)
    if origin.in_project:  # the user's answers about a project's servers are kept in the user's own file
        projects += _project_entries(_read_if_any(Path(config_dir or "~", ".claude.json")), folders)
    files = [Path(config_dir or "~/.claude", "settings.json")]
    for folder in (origin.workspace, *folders):
        files += [folder / ".claude" / "settings.json", folder / ".claude" / "settings.local.json"]
    return [*projects, *map(_read_if_any, dict.fromkeys(files))]


def _project_folders(origin: Origin) -> list[Path]:
    """Return the root of the project's Git repository, if it has one, and then the project's folder."""
    folder = origin.workspace if origin.in_project else Path.cwd()
    for parent in (folder, *folder.parents):
        if os.path.lexists(parent / ".git"):
            return [parent, folder]
    return [folder]


def _main_checkout(root: Path) -> list[Path]:
    """Return the checkout that `root` is a Git worktree of, if it is one."""
    link = root / ".git"
    if not link.is_file():
        return []
    git_dir = (root / read_text(link).removeprefix("gitdir:").strip()).resolve()
    return [git_dir.parents[2]] if git_dir.match(".git/worktrees/*") else []


def _project_entries(data: Section, folders: list[Path]) -> list[Section]:
    projects = section(data, "projects")
    found = []
    for folder in dict.fromkeys(folders):
        for name, entry in projects.items():
            if _comparable(name) != _comparable(folder):
                continue
            if not isinstance(entry, Mapping):
                raise ConfigError(f'The entry for {name} under "projects" must be an object. Fix it or remove it.')
            found.append(entry)
    return found


def _comparable(path: str | Path) -> Path:
    """Return a path that is equal to its other spellings: either slash and any case on Windows, and any accents."""
    return Path(unicodedata.normalize("NFC", str(path)))


def _gemini_settings(config: Path, workspace: Path, home: str | None) -> list[Section]:
    user = Path(home or "~", ".gemini")
    found = [_read_if_any(folder / "settings.json") for folder in (user, workspace / ".gemini")]
    return found + [_gemini_switches(folder / _GEMINI_SWITCHES) for folder in (user, config.parent)]


def _gemini_switches(path: Path) -> Section:
    """Return what `gemini mcp disable` noted, as a list of excluded servers."""
    excluded = []
    for name, state in _read_if_any(path).items():
        if lookup(state, "enabled") not in (True, False):
            raise ConfigError(f'{path}: {name!r} must be {{"enabled": true}} or {{"enabled": false}}. Fix it there.')
        if not flag(state, "enabled"):
            excluded.append(name)
    return {"mcp.excluded": excluded}


def _read_if_any(path: Path) -> Section:
    path = path.expanduser()
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"Cannot read {path}, which may switch tools off: {error.strerror}. Allow access.") from None
    data = parse_json(read_text(path).rstrip() or "{}", str(path))
    if not isinstance(data, Mapping):
        raise ConfigError(f"{path} may switch tools off, and must hold a JSON object. Fix it or remove it.")
    return data
