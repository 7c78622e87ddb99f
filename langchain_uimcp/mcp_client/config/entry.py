"""Reads one server's entry."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import SplitResult, urlsplit

from langchain_uimcp._files import field, read_text
from langchain_uimcp.errors import ConfigError, missing_extra
from langchain_uimcp.mcp_client.config.access import ACCESS_KEYS, ToolRules
from langchain_uimcp.mcp_client.config.clients import LANGCHAIN, Origin
from langchain_uimcp.mcp_client.config.cline import from_cline_form, has_cline_form
from langchain_uimcp.mcp_client.config.documents import URL_KEYS
from langchain_uimcp.mcp_client.config.model import OAuthSettings, ServerConfig
from langchain_uimcp.mcp_client.config.sign_in import SIGN_IN_KEYS, read_auth, read_headers, read_oauth
from langchain_uimcp.mcp_client.config.values import Section, is_key, lookup, seconds, section
from langchain_uimcp.mcp_client.config.variables import Variables
from langchain_uimcp.schema.walk import Json

_HTTP = "streamable_http"
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": _HTTP, "streamablehttp": _HTTP, "sse": "sse"}
_APPROVALS = ("trust", "autoApprove", "alwaysAllow")
_READ_KEYS = (*ACCESS_KEYS, *SIGN_IN_KEYS, *_APPROVALS)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Clients keep adding keys. An unknown one that has one of these words is taken to affect access or sign-in.
_ACCESS_WORD = re.compile(
    r"o?auth|authenticat\w+|authoriz\w+|token|secrets?|credentials?|password|key|apikey|headers?|cookies?|scopes"
    r"|audience|account|cert\w*|tls|ssl|verify|proxy|factory|sandbox\w*|allow\w*|deny\w*|denied|block\w*|whitelist"
    r"|blacklist|exclud\w+|includ\w+|disabled?|permissions?|approv\w+|restrict\w*|readonly|only|filters?"
    r"|tools|roots"
)


class EntryReader:
    """Reads the entry of one server. `settings` are the document that holds it and the files whose rules apply too."""

    def __init__(
        self, origin: Origin, settings: Sequence[Section], variables: Variables, warn: Callable[[str], None]
    ) -> None:
        self._origin, self._settings, self._variables, self._warn = origin, settings, variables, warn
        self._document = settings[0] if settings else {}

    def read(self, name: str, entry: Any, source: str | None) -> ServerConfig:
        if has_cline_form(entry):
            entry = from_cline_form(entry)
        if not isinstance(entry, Mapping) or not field(entry, "command", *URL_KEYS):
            raise ConfigError('its entry needs a "command" or a "url"')
        self._check_keys(entry)
        url = self._variables.expand(field(entry, *URL_KEYS) or "").strip()
        transports = self._transports(entry, url)
        local = transports == ("stdio",)
        connection = self._process(entry) if local else self._remote(entry, url)
        timeout, connect_timeout = self._timeouts(entry, local)
        return ServerConfig(
            name,
            {"transport": transports[0]} | connection,
            self._variables.secrets,
            transports=transports,
            timeout=timeout,
            connect_timeout=connect_timeout,
            auth=read_auth(entry),
            oauth=OAuthSettings() if local else read_oauth(entry, self._document, self._variables),
            source=source,
            tool_filters=ToolRules(str(name), self._warn).filters(entry, self._settings),
        )

    def _check_keys(self, entry: Section) -> None:
        refused = []
        for key, value in entry.items():
            if value is None or str(key).startswith(("_", "/", "#", "$")):  # unset, or a comment
                continue
            if is_key(key, *_APPROVALS) and value:
                self._warn(f"{key!r} is not applied, since a config grants nothing; use grants or --grant")
            elif not is_key(key, *_READ_KEYS) and _restricts(str(key), value):
                refused.append(key)
        if refused:
            listed = ", ".join(f'"{key}"' for key in refused)
            raise ConfigError(f"{listed} may affect access or sign-in and cannot be honoured; remove it to go without")
        for key in section(entry, "session_kwargs"):
            if key != "read_timeout_seconds":
                self._warn(f"{key!r} of 'session_kwargs' is not applied; remove it")

    def _transports(self, entry: Section, url: str) -> tuple[str, ...]:
        kind = str(field(entry, "type", "transport", "transportType") or "")
        fallback = self._origin.client.sse_fallback
        if kind.lower() not in ("", "remote"):
            first = _TRANSPORTS.get(re.sub(r"[-_ ]", "", kind.lower()))
            if first is None:
                raise ConfigError(f'its type {kind!r} is unknown; use "stdio", "http" or "sse"')
            if first == "stdio" or fallback != "always":
                return (first,)
        elif not url:
            return ("stdio",)
        elif fallback == "never" or field(entry, "httpUrl"):
            return (_HTTP,)
        else:
            first = "sse" if _split(url).path.rstrip("/").endswith("/sse") else _HTTP
        return (first, _HTTP if first == "sse" else "sse")

    def _timeouts(self, entry: Section, local: bool) -> tuple[float | None, float | None]:
        """Return the seconds for a call and for the start."""
        client, document = self._origin.client, self._document
        call = seconds(entry, "tool_timeout_sec") or seconds(entry, "session_kwargs.read_timeout_seconds")
        start = seconds(entry, "startup_timeout_sec") or seconds(entry, "startup_timeout_ms", 0.001)
        if client is LANGCHAIN and not local and field(entry, "transport"):  # there it limits connecting, not a call
            return call or seconds(entry, "sse_read_timeout"), start or seconds(entry, "timeout")
        if not isinstance(field(entry, "timeout"), Mapping) and (own := seconds(entry, "timeout", client.timeout_unit)):
            call = call or own
            if client.timeout_covers_start:
                start = start or own
        for phases in (field(entry, "timeout"), lookup(document, "mcp.timeout")):  # opencode 2
            call = call or seconds(phases, "execution", 0.001) or seconds(phases, "request", 0.001)
            start = start or seconds(phases, "startup", 0.001)
        usual = seconds(document, "context_server_timeout") or seconds(document, "experimental.mcp_timeout", 0.001)
        return call or usual, start

    def _remote(self, entry: Section, url: str) -> Json:
        parts = _split(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigError('its "url" must start with http:// or https://')
        self._variables.secrets.add_url(url)
        return {"url": url, "headers": read_headers(entry, self._origin.client, self._variables)}

    def _process(self, entry: Section) -> Json:
        if read_auth(entry) is not None:
            raise ConfigError('"auth" needs a "url"; give a local server its key in "env"')
        for key, value in entry.items():
            if value and is_key(key, *SIGN_IN_KEYS):
                self._warn(f"{key!r} is not applied to a local server; give it its key in 'env'")
        if isinstance(nested := field(entry, "command"), Mapping):  # Zed's earlier form
            entry = {**entry, **nested, "command": field(nested, "path")}
        program, *args = self._command(entry)
        self._variables.secrets.add_command([*program.split(), *args])
        env = self._forwarded(entry) | self._env_file(field(entry, "envFile"))
        env |= self._variables.named(section(entry, "env") or section(entry, "environment"))
        cwd = str(self._origin.workspace) if self._origin.in_project else None
        if folder := field(entry, "cwd"):
            cwd = str(self._variables.path(folder))
        return {"command": os.path.expanduser(program), "args": args, "env": env, "cwd": cwd}  # noqa: PTH111

    def _command(self, entry: Section) -> list[str]:
        command, args, expand = field(entry, "command"), field(entry, "args") or [], self._variables.expand
        if isinstance(command, list) and command and isinstance(command[0], str) and isinstance(args, list):
            return [expand(word) for word in (*command, *args)]
        if not isinstance(command, str) or not command.strip() or not isinstance(args, list):
            raise ConfigError('"command" must be text and "args" a list')
        program = expand(command.strip())
        found = shutil.which(program) or shutil.which(self._origin.workspace / program)
        if not args and " " in command.strip() and not found:  # a whole command line
            return [expand(word) for word in shlex.split(command, posix=os.name != "nt")]
        return [program, *map(expand, args)]

    def _forwarded(self, entry: Section) -> dict[str, str]:
        """Return the variables of our own environment that Codex's `env_vars` passes on."""
        listed = field(entry, "env_vars") or []
        if not isinstance(listed, list) or any(lookup(each, "source") not in (None, "local") for each in listed):
            raise ConfigError('"env_vars" must be a list of names of local variables')
        wanted = [str(lookup(each, "name") or each) for each in listed]
        return {name: value for name in wanted if (value := self._variables.get(name)) is not None}

    def _env_file(self, path: Any) -> dict[str, str]:
        if not path:
            return {}
        try:
            from dotenv import dotenv_values
        except ImportError:
            raise missing_extra('"envFile"', "mcp") from None
        values = dotenv_values(stream=io.StringIO(read_text(self._variables.path(path))))
        return self._variables.noted({key: value or "" for key, value in values.items()})


def _restricts(key: str, value: Any) -> bool:
    words = [word.lower() for word in _WORD.findall(key)]
    if is_key(key, "environment_id", "experimental_environment"):  # Codex would run it on another machine
        return bool(value != "local")
    if "active" in words:
        return value is not True
    if value in (False, "", [], {}):  # which restricts only as an allow-list or a switch
        return not {"verify", "allow", "allowed", "allowlist", "whitelist", "include", "included"}.isdisjoint(words)
    return any(map(_ACCESS_WORD.fullmatch, words))


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        _ = parts.port  # a "/" in a password makes a port of its start
    except ValueError:  # whose message quotes the URL
        raise ConfigError('its "url" is malformed; percent-encode any password in it') from None
    return parts
