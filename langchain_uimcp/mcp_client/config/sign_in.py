"""The headers, auth object and OAuth settings of a remote server's entry."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from langchain_uimcp._files import field
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.config.clients import CODEX, Client
from langchain_uimcp.mcp_client.config.model import OAuthSettings
from langchain_uimcp.mcp_client.config.values import Section, as_flag, as_names, flag, is_key, section
from langchain_uimcp.mcp_client.config.variables import Variables

SIGN_IN_KEYS = (
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
    "auth",
    "oauth",
    "scopes",
    "authProviderType",
)
_OAUTH_KEYS = ("enabled", "clientId", "clientSecret", "scopes", "scope", "redirectUri", "callbackUrl", "callbackPort")


def read_headers(entry: Section, client: Client, variables: Variables) -> dict[str, str]:
    headers = variables.named({**section(entry, "headers"), **section(entry, "http_headers")})
    for name, variable in section(entry, "env_http_headers").items():
        if value := variables.get(str(variable)):  # Codex leaves out a header whose variable is unset
            headers[name] = value
    if authorization := _authorization(entry, client, variables):
        headers = {name: value for name, value in headers.items() if str(name).lower() != "authorization"}
        headers["Authorization"] = authorization
    return variables.noted({name: value.strip() for name, value in headers.items()})


def _authorization(entry: Section, client: Client, variables: Variables) -> str | None:
    auth, token = field(entry, "auth"), field(entry, "bearer_token")
    if variable := field(entry, "bearer_token_env_var"):
        if not (value := variables.get(str(variable))):
            shown = variable if re.fullmatch(r"[A-Z][A-Z\d]*(_[A-Z\d]+)+|[A-Z]+", str(variable)) else "that variable"
            raise ConfigError(f'"bearer_token_env_var" has no value; set {shown} in the environment or in variables=')
        return f"Bearer {value.strip()}"
    if isinstance(auth, tuple | list):
        pair = ":".join(map(variables.expand, auth))
        variables.noted({"password": pair.partition(":")[2]})
        return f"Basic {base64.b64encode(pair.encode()).decode()}"
    if isinstance(auth, str) and auth.lower() not in ("", "oauth") and auth != "none":
        if client is CODEX:
            raise ConfigError('"auth" is supported only as "oauth"; use "bearer_token_env_var" for a token')
        token = auth
    return f"Bearer {variables.expand(token).removeprefix('Bearer ')}" if token else None


def read_auth(entry: Section) -> Any:
    """Return the object or function under `auth`. Its other forms are headers or OAuth settings."""
    auth = field(entry, "auth")
    return None if isinstance(auth, str | Mapping | tuple | list | int | float) else auth


def read_oauth(entry: Section, document: Section, variables: Variables) -> OAuthSettings:
    if str(field(entry, "authProviderType") or "dynamic_discovery").lower() != "dynamic_discovery":
        raise ConfigError('"authProviderType" is supported only as "dynamic_discovery"; put a token in "headers"')
    options: dict[str, Any] = {}
    for key in ("auth", "oauth"):  # Cursor's word, and the other clients'
        value = field(entry, key)
        if key == "auth" and value == "none":
            value = False
        if isinstance(value, int | float) or (key == "oauth" and not isinstance(value, Mapping | None)):
            value = {"enabled": as_flag(value, key)}
        if not isinstance(value, Mapping):
            continue
        if flag(value, "enabled") is False:
            return OAuthSettings(enabled=False)
        if unknown := [f'"{key}.{name}"' for name, each in value.items() if each and not is_key(name, *_OAUTH_KEYS)]:
            raise ConfigError(
                f'{", ".join(unknown)} cannot be honoured; sign in without it, or put a token in "headers" instead'
            )
        options |= value

    def text(value: Any) -> str | None:
        if not value:
            return None
        return variables.expand(value) or None

    secret = text(field(options, "clientSecret"))
    variables.noted({"secret": secret or ""})
    scopes = field(options, "scopes", "scope") or field(entry, "scopes") or []
    scopes = [scopes] if isinstance(scopes, str) else as_names(scopes, "scopes")
    redirect = field(options, "redirectUri", "callbackUrl") or field(document, "mcp_oauth_callback_url")
    if not redirect and (port := field(options, "callbackPort")):
        redirect = f"http://localhost:{port}/callback"
    if not redirect and (port := field(document, "mcp_oauth_callback_port")):
        redirect = f"http://127.0.0.1:{port}/callback"
    return OAuthSettings(
        client_id=text(field(options, "clientId")),
        client_secret=secret,
        scopes=tuple(" ".join(map(variables.expand, scopes)).split()),
        redirect_uri=text(redirect),
    )
