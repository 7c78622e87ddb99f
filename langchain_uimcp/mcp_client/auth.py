"""The `auth` option: which servers it makes per-user, and the credentials that it gives for one user."""

import copy
import hashlib
import inspect
import json
import re
import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol
from urllib.parse import urlsplit

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import wait_if_async
from langchain_uimcp._compat.graph import ambient_config
from langchain_uimcp.errors import ConfigError, SignInError
from langchain_uimcp.mcp_client.auth_objects import credentials_key
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.store.caller import caller_of
from langchain_uimcp.store.locator import Scope

Headers = Mapping[str, str]


class AuthObject(Protocol):
    """An `Auth` of httpx, or of httpx2, which mcp 2 uses."""

    def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]: ...


_ForUser = Headers | AuthObject | None
Auth = (
    AuthObject | Callable[[], Headers | Awaitable[Headers]] | Callable[[RunnableConfig], _ForUser | Awaitable[_ForUser]]
)

_HEADER_TEXT = re.compile(r"[ -~]*")


def with_auth(configs: Sequence[ServerConfig], auth: Mapping[str, Auth]) -> list[ServerConfig]:
    """Return the configs with the `auth` option in place of their own `auth` keys, all checked."""
    names = [config.name for config in configs]
    if unknown := [name for name in auth if name not in names]:
        raise ConfigError(f"auth names {unknown[0]!r}, which is no server of the config. It has: {', '.join(names)}.")
    configs = [replace(config, auth=auth[config.name]) if config.name in auth else config for config in configs]
    for config in configs:
        if config.problem or (config.auth is None and config.name not in auth):
            continue
        if not (is_auth_object(config.auth) or callable(config.auth)) or isinstance(config.auth, type):
            raise ConfigError(
                f"The auth of {config.name!r} is a {type(config.auth).__name__}. "
                "Give an httpx auth object, or a function that returns headers."
            )
        if "url" not in config.connection:
            raise ConfigError(f"{config.name!r} is a local command, which takes no auth. Give it keys under `env`.")
    return list(configs)


def is_per_user(config: ServerConfig) -> bool:
    """Return whether the server's `auth` is a function of the run's config."""
    if config.problem or config.auth is None or is_auth_object(config.auth):
        return False
    parameters = inspect.signature(config.auth).parameters.values()
    return any(
        each.name == "config" or (each.default is each.empty and each.kind != each.VAR_KEYWORD) for each in parameters
    )


def why_no_login(config: ServerConfig) -> str:
    """Return why the tokens of `uimcp login` do not go to a server that has a URL, or "" if they do."""
    if not config.oauth.enabled:
        return "its entry turns OAuth off"
    has_header = "authorization" in map(str.lower, config.connection.get("headers", ()))
    if config.auth is not None or has_header or "@" in urlsplit(config.connection["url"]).netloc:
        return "its entry has credentials of its own"
    return ""


@dataclass(frozen=True)
class UserAccess:
    """How one user reaches one server."""

    key: str
    """A hash of the server, the caller and the credentials. Only calls with one key share a connection."""
    server: ServerConfig
    headers: Headers = field(repr=False)
    auth: Any = field(default=None, repr=False)

    def own_config(self) -> ServerConfig:
        """Return the server's config with this user's credentials, which are also its secrets."""
        auth = (lambda: self.headers) if self.auth is None else self.auth
        return replace(self.server, auth=auth, secrets=copy.deepcopy(self.server.secrets))


def user_access(server: ServerConfig, config: RunnableConfig, scope: Scope) -> UserAccess | None:
    """Ask a per-user server's function, which may block. Return `None` for a caller to whom it gives nothing."""
    try:
        with ambient_config(config):  # so that `get_runtime()` works in the function
            caller = caller_of(config, scope).private_scope
            given = wait_if_async(server.auth(config))
    except Exception as error:  # whatever the user's lookup raises, the caller gets no tools
        raise function_error(error) from None
    if given is None:
        return None
    credentials: object
    if is_auth_object(given):
        auth, headers = given, {}
        credentials = credentials_key(given, server.name, caller)
    else:
        auth, headers = None, checked_headers(given)
        credentials = sorted(headers.items())
    key = hashlib.sha256(json.dumps([server.name, caller, credentials]).encode()).hexdigest()
    return UserAccess(key, server, headers, auth)


def is_auth_object(value: object) -> bool:
    return hasattr(value, "async_auth_flow")


def checked_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise SignInError(f"its auth function returned a {type(headers).__name__}; return a dict of headers")
    if not all(isinstance(text, str) and _HEADER_TEXT.fullmatch(text) for pair in headers.items() for text in pair):
        raise SignInError("its auth function returned a header that is not one line of ASCII text")
    return dict(headers)


def function_error(error: Exception) -> SignInError:
    """Say where a function failed. Its message is left out, since it may quote a token that we never saw."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return SignInError(f"its auth function raised {type(error).__name__} in {frame.name}, line {frame.lineno}")
