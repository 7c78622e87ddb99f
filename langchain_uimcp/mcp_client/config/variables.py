"""Fills in the variables of one server's entry, and notes each value that may be a secret."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from langchain_uimcp._files import field, read_text
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config.clients import Origin
from langchain_uimcp.mcp_client.config.values import Section, lookup
from langchain_uimcp.mcp_client.secrets import ServerSecrets

# A variable, whose default may hold plain variables; or else the start of any other nesting, which is refused.
_BRACES = re.compile(r"\$\{([\w:]+?:-(?:\$\{[^{}]+\}|[^{}])*+|[^{}]+)\}|\$\{[^{}]*\$\{")
_SHELL = re.compile(rf"{_BRACES.pattern}|\$([A-Za-z_]\w*)")
_OPENCODE = re.compile(r"\{(env|file):([^{}]+)\}")
_MAX_FILE_BYTES = 1 << 20


def input_defaults(data: Section) -> dict[str, str]:
    """Return the default of each of VS Code's `inputs` that has one."""
    lists = [lookup(data, path) for path in ("inputs", "mcp.inputs", "settings.mcp.inputs")]
    inputs = [each for found in lists if isinstance(found, list) for each in found if isinstance(each, Mapping)]
    return {str(field(each, "id")): _text(value) for each in inputs if (value := field(each, "default")) is not None}


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Variables:
    def __init__(
        self, origin: Origin, given: Mapping[str, str], defaults: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.secrets = ServerSecrets()
        self._origin, self._given, self._defaults, self._warn = origin, given, defaults, warn
        self._known = {
            "workspaceFolder": str(origin.workspace),
            "workspaceFolderBasename": origin.workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, value: Any) -> str:
        text = _text(value)
        match self._origin.client.syntax:
            case "braces":
                return _BRACES.sub(self._braced, text)
            case "shell":
                return _SHELL.sub(self._shell, text)
            case "opencode":
                return _OPENCODE.sub(self._opencode, text)
        return text

    def path(self, value: Any) -> Path:
        return self._origin.workspace / os.path.expanduser(self.expand(value))  # noqa: PTH111

    def named(self, values: Section) -> dict[str, str]:
        """Expand headers or environment variables."""
        return self.noted({name: self.expand(value) for name, value in values.items() if value is not None})

    def noted(self, values: dict[str, str]) -> dict[str, str]:
        for name, value in values.items():
            self.secrets.add_named(str(name), value)
        return values

    def get(self, name: str) -> str | None:
        value = self._given.get(name, os.environ.get(name))
        if value is not None:
            self.secrets.add_named(name, value)
        return value

    def _braced(self, match: re.Match[str]) -> str:
        if match[1] is None:
            name = re.split(r"\W", match[0].removeprefix("${").removeprefix("env:"))[0]
            raise ConfigError(f"the variables in ${{{name}...}} are nested too deeply; nest only as ${{A:-${{B}}}}")
        name, has_default, default = match[1].partition(":-")
        if name in self._known:
            return self._known[name]
        if name.startswith("file:"):  # Windsurf
            return self._file(name.removeprefix("file:"))
        is_input = name.startswith("input:")
        name = name.removeprefix("env:").removeprefix("input:")
        value = self.get(name)
        if has_default and not value:
            return self.expand(default)
        if value is None and is_input and name in self._defaults:
            value = self._defaults[name]
            self.secrets.add_named(name, value)
        if value is None:
            raise ConfigError(f"{match[0]} has no value; set {name} in the environment or in variables=")
        return value

    def _shell(self, match: re.Match[str]) -> str:
        if not match[2]:
            return self._braced(match)
        value = self.get(match[2])
        return match[0] if value is None else value

    def _opencode(self, match: re.Match[str]) -> str:
        if match[1] == "file":
            return self._file(match[2])
        if (value := self.get(match[2])) is None:
            self._warn(f"{match[0]!r} has no value and is left empty; set it in the environment or in variables=")
        return value or ""

    def _file(self, name: str) -> str:
        folder = self._origin.path.parent if self._origin.path else self._origin.workspace
        value = read_text(folder / os.path.expanduser(name), _MAX_FILE_BYTES).strip()  # noqa: PTH111
        self.secrets.add_named("secret", value)
        return value
