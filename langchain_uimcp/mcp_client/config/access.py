"""The servers and tools that a config switches off. A rule counts in any client's file, and one refusal is enough."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from langchain_uimcp._files import field
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config.model import ToolFilter
from langchain_uimcp.mcp_client.config.values import Section, as_flag, as_names, flag, is_key, lookup, names, section

_ALLOW_LISTS = ("includeTools", "enabledTools", "allowedTools")
_DENY_LISTS = ("excludeTools", "disabledTools")
ACCESS_KEYS = ("disabled", "enabled", "tools", "default_tools_approval_mode", *_ALLOW_LISTS, *_DENY_LISTS)

_SERVER_ALLOW_LISTS = ("mcp.allowed", "allowMCPServers", "allowedMcpServers")
_SERVER_DENY_LISTS = (
    "mcp.excluded",
    "excludeMCPServers",
    "deniedMcpServers",
    "disabledMcpServers",
    "disabledMcpjsonServers",
    "disabledServers",
)
_MAIN_SWITCHES = ("admin.mcp.enabled", "chat.mcp.enabled", "mcp.enabled")


def is_switched_off(server: str, entry: Any, settings: Sequence[Section]) -> bool:
    """Return whether a server's entry, or the settings around it, keep it from starting."""
    if flag(entry, "disabled") or flag(entry, "enabled") is False:
        return True
    return any(_excludes(each, server) for each in settings)


def _excludes(settings: Section, server: str) -> bool:
    if flag(settings, "disable_ai") or any(flag(settings, path) is False for path in _MAIN_SWITCHES):
        return True
    access = str(lookup(settings, "chat.mcp.access") or "all").lower()
    if access not in ("all", "none"):
        raise ConfigError('"chat.mcp.access" is supported only as "all" or "none"')
    allowed = [_server_names(settings, path) for path in _SERVER_ALLOW_LISTS]
    denied = [name for path in _SERVER_DENY_LISTS for name in _server_names(settings, path) or ()]
    return (
        access == "none"
        or any(each is not None and server.casefold() not in each for each in allowed)
        or any(_matches(server.casefold(), name) for name in denied)
    )


def _server_names(settings: Section, path: str) -> list[str] | None:
    listed = lookup(settings, path)
    if isinstance(listed, list):  # Claude Code's policies name a server by an object
        if any(isinstance(each, Mapping) and not field(each, "serverName") for each in listed):
            raise ConfigError(f'"{path}" is supported only with "serverName"; name each server there')
        listed = [lookup(each, "serverName") or each for each in listed]
    return None if listed is None else [name.casefold() for name in as_names(listed, path)]


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _plain(name: str) -> str:
    """Return a name as clients spell it inside a qualified tool name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _without_arguments(rules: list[str]) -> list[str]:
    return [rule.partition("(")[0] for rule in rules]


class ToolRules:
    """Makes the filters for one server's tools.

    A config cannot make us ask before a call, so a tool that it marks for approval is left out, with a warning.
    """

    def __init__(self, server: str, warn: Callable[[str], None]) -> None:
        self._server, self._warn = server, warn

    def filters(self, entry: Section, settings: Sequence[Section]) -> tuple[ToolFilter, ...]:
        found = [*self._lists(entry), *self._tool_table(entry)]
        for each in settings:
            found += [*self._gemini(each), *self._claude_code(each), *self._opencode(each)]
            found += [*self._zed_profile(each), *self._zed_permissions(each)]
        return tuple(found)

    def _lists(self, entry: Section) -> Iterator[ToolFilter]:
        for key, value in entry.items():
            if value is None:
                continue
            if is_key(key, *_DENY_LISTS):
                yield self._denying(_without_arguments(as_names(value, key)), lambda tool: [tool])
            elif is_key(key, *_ALLOW_LISTS) or (is_key(key, "tools") and not isinstance(value, Mapping)):
                allowed = frozenset(_without_arguments(as_names(value, key)))
                if "*" not in allowed:
                    yield allowed.__contains__

    def _tool_table(self, entry: Section) -> Iterator[ToolFilter]:
        """Read Codex's settings for each tool."""
        table = field(entry, "tools")
        usual = self._runs_unasked(field(entry, "default_tools_approval_mode"), "default_tools_approval_mode")
        offered = {}
        for tool, options in table.items() if isinstance(table, Mapping) else ():
            if not isinstance(options, Mapping):
                options = {"enabled": as_flag(options, f"tools.{tool}")}
            for key in options:
                if not is_key(key, "enabled", "approval_mode", "output_token_limit"):
                    raise ConfigError(f'"tools.{tool}.{key}" is not supported; remove it, or disable the tool')
            mode = field(options, "approval_mode")
            unasked = self._runs_unasked(mode, f"tools.{tool}.approval_mode") if mode else usual
            offered[tool] = unasked and flag(options, "enabled") is not False
        yield lambda tool: offered.get(tool, usual)

    def _gemini(self, settings: Section) -> Iterator[ToolFilter]:
        server = self._server

        def spellings(tool: str) -> list[str]:
            qualified = [f"{server}__{tool}", f"mcp_{server}_{tool}"]
            return [tool, *qualified, *map(_plain, qualified)]

        for path in ("tools.exclude", *_DENY_LISTS):
            yield self._denying(_without_arguments(names(settings, path) or []), spellings)

    def _claude_code(self, settings: Section) -> Iterator[ToolFilter]:
        if not isinstance(field(settings, "permissions"), Mapping | list | None):
            raise ConfigError('"permissions" must be an object, such as {"deny": ["mcp__server__tool"]}')
        prefix = f"mcp__{_plain(self._server)}"
        for path in ("permissions.deny", "permissions.ask"):
            rules = _without_arguments(names(settings, path) or [])
            if path.endswith("ask") and any(self._may_concern(rule, f"{prefix}__") for rule in rules):
                self._warn_of_approval(path)
            yield self._denying(rules, lambda tool: [prefix, f"{prefix}__{_plain(tool)}"])

    def _opencode(self, settings: Section) -> Iterator[ToolFilter]:
        """Read the top-level rules and then the default agent's. The last rule that matches wins."""
        agent = lookup(field(settings, "agent", "agents"), str(field(settings, "default_agent") or "build"))
        prefix = f"{_plain(self._server)}_"
        rules = [
            (pattern, self._runs_unasked(effect, key))
            for scope in (settings, agent)
            for key, pattern, effect in _opencode_rules(scope)
            if self._may_concern(pattern, prefix)
        ]
        yield lambda tool: next((ok for pattern, ok in rules[::-1] if _matches(prefix + _plain(tool), pattern)), True)

    def _zed_profile(self, settings: Section) -> Iterator[ToolFilter]:
        agent = field(settings, "agent", "assistant")
        name = str(lookup(agent, "default_profile") or "write")
        profile = section(agent, "profiles").get(name)
        usual = flag(profile, "enable_all_context_servers")
        if usual is None:
            usual = name == "write"  # the one built-in profile that has MCP tools
        tools = section(section(profile, "context_servers").get(self._server), "tools")
        offered = {tool: as_flag(value, f"tools.{tool}") for tool, value in tools.items()}
        yield lambda tool: offered.get(tool, usual)

    def _zed_permissions(self, settings: Section) -> Iterator[ToolFilter]:
        permissions, prefix = section(settings, "agent.tool_permissions"), f"mcp:{self._server}:"
        usual = str(field(permissions, "default")).lower() != "deny"
        offered = {}
        for name, rule in section(permissions, "tools").items():
            if str(name).startswith(prefix):
                effect = lookup(rule, "default") or ("allow" if usual else "deny")
                if lookup(rule, "always_deny") or lookup(rule, "always_confirm"):
                    effect = "confirm"
                offered[name.removeprefix(prefix)] = self._runs_unasked(effect, f"tool_permissions.tools.{name}")
        yield lambda tool: offered.get(tool, usual)

    @staticmethod
    def _denying(patterns: list[str], spellings: Callable[[str], list[str]]) -> ToolFilter:
        return lambda tool: not any(_matches(name, pattern) for pattern in patterns for name in spellings(tool))

    @staticmethod
    def _may_concern(pattern: str, prefix: str) -> bool:
        """Return whether a pattern can match a name that starts with `prefix`."""
        start = re.split(r"[*?]", pattern)[0]
        return f"{start}__".startswith(prefix) or (start != pattern and prefix.startswith(start))

    def _runs_unasked(self, effect: Any, key: str) -> bool:
        word = str(effect or "allow").strip().lower()
        if word in ("allow", "approve", "auto"):
            return True
        if word != "deny":
            self._warn_of_approval(key)
        return False

    def _warn_of_approval(self, key: str) -> None:
        self._warn(
            f"{key!r} asks for approval, which a config cannot set up here, so those tools are left out; "
            "allow them in the config, and ask with HumanInTheLoopMiddleware or grants"
        )


def _opencode_rules(scope: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield the key, the pattern and the effect of each rule, in order."""
    tools, permission, permissions = (lookup(scope, key) for key in ("tools", "permission", "permissions"))
    for pattern, value in tools.items() if isinstance(tools, Mapping) else ():
        if str(value).lower() in ("true", "false"):  # Gemini CLI keeps other settings under the same key
            yield "tools", str(pattern), "allow" if as_flag(value, "tools") else "deny"
    for pattern, effect in (permission if isinstance(permission, Mapping) else {"*": permission}).items():
        if isinstance(effect, Mapping):  # by argument, and the argument of an MCP tool is always "*"
            effect = effect.get("*", "ask")
        if effect is not None:
            yield "permission", str(pattern), effect
    for rule in permissions if isinstance(permissions, list) else ():
        effect = lookup(rule, "effect") or "ask"
        if effect != "allow" or lookup(rule, "resource") in (None, "*"):
            yield "permissions", str(lookup(rule, "action") or "*"), effect
