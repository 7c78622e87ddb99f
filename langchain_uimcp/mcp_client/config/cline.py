"""Rewrites Cline's own forms of an entry as the other clients write them."""

from collections.abc import Mapping
from typing import Any

from langchain_uimcp._files import field
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config.access import ACCESS_KEYS
from langchain_uimcp.mcp_client.config.documents import URL_KEYS
from langchain_uimcp.mcp_client.config.values import Section, is_key, lookup, section

_CONNECTION_KEYS = ("type", "transportType", "command", "args", "cwd", "env", "headers", *URL_KEYS)
_SIGN_IN_STATE = (
    "authorizationRequired",
    "clientInformation",
    "codeVerifier",
    "discoveryState",
    "lastAuthenticatedAt",
    "lastError",
    "redirectUrl",
    "tokens",
)


def has_cline_form(entry: Any) -> bool:
    if isinstance(lookup(entry, "transport"), Mapping) or lookup(entry, "oauthClient") is not None:
        return True
    return any(lookup(entry, f"oauth.{key}") is not None for key in _SIGN_IN_STATE)


def from_cline_form(entry: Section) -> Section:
    return _without_sign_in_state(_flattened(entry))


def _flattened(entry: Section) -> Section:
    """Lift the connection out of `transport`. Cline ignores what is left of another connection beside it."""
    transport = field(entry, "transport")
    if not isinstance(transport, Mapping):
        return entry
    for key in transport:
        if is_key(key, *ACCESS_KEYS):
            raise ConfigError(f'"transport.{key}" is not supported; move it out of "transport"')
    others = {key: value for key, value in entry.items() if not is_key(key, "transport", *_CONNECTION_KEYS)}
    return {**transport, **others}


def _without_sign_in_state(entry: Section) -> Section:
    """Keep the registered client and leave Cline's tokens alone, since refreshing one could sign Cline out."""
    oauth = field(entry, "oauth")
    if oauth is None or isinstance(oauth, Mapping):
        settings = {key: value for key, value in section(entry, "oauth").items() if not is_key(key, *_SIGN_IN_STATE)}
        oauth = {**settings, **section(entry, "oauthClient")}
    others = {key: value for key, value in entry.items() if not is_key(key, "oauth", "oauthClient")}
    return {**others, "oauth": oauth}
