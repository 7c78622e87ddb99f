"""Signs a person in to one server: the authorization code flow with PKCE, whose redirect a loopback listener receives.

Neither MCP SDK takes part, so the flow is the same under both.
"""

import asyncio
import base64
import contextlib
import hashlib
import secrets
import socket
import time
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

import httpx
from pydantic import ValidationError

from langchain_uimcp.errors import ConfigError, ServerError
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.oauth_discovery import (
    USE_A_TOKEN,
    Discovery,
    IssuerMetadata,
    discover,
    is_loopback,
    require_https,
)
from langchain_uimcp.mcp_client.secrets import hide_from_logs
from langchain_uimcp.mcp_client.tokens import OAuthClient, OAuthError, SignIn, reply_fields, request_grant
from langchain_uimcp.schema.prose import printable, shorten

_REQUEST_SECONDS = 30
_OFFLINE_ACCESS = "offline_access"
_USE_A_KNOWN_CLIENT = 'Register a client with the provider, and give the entry "oauth": {"clientId": "..."}'


async def sign_in(
    config: ServerConfig,
    previous: SignIn | None,
    show_url: Callable[[str], None],
    *,
    port: int,
    timeout: float,
    trusted_issuer: str | None,
) -> SignIn:
    """Run the flow. `show_url` gets the page at which the person approves, and must not block."""
    hide_from_logs(config.secrets)
    redirect = _Redirect(config.oauth.redirect_uri, port)
    try:
        async with await asyncio.start_server(redirect.receive, sock=redirect.socket), asyncio.timeout(timeout):
            return await _run_flow(config, previous, show_url, redirect, trusted_issuer)
    except TimeoutError:
        why = f"nobody signed in within {timeout:g} s. Try again, or raise --timeout."
    except ServerError as error:
        why = str(error)
    except OAuthError as error:
        why = f'no token was given ({error.with_description()}). Check its entry\'s "oauth" settings, or try again.'
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        why = f"{str(error) or type(error).__name__}. Check its url and your connection."
    raise ServerError(f"Signing in to {config.name!r} failed: {shorten(printable(config.secrets.mask_keys(why)), 900)}")


class _Redirect:
    """The loopback address to which the browser comes back."""

    def __init__(self, registered: str | None, port: int) -> None:
        parts = urlsplit(registered or f"http://127.0.0.1:{port}/callback")
        if parts.scheme != "http" or not is_loopback(parts.hostname):
            raise ConfigError(f"The redirect URI {registered!r} must start with http://127.0.0.1 or http://localhost.")
        family = socket.AF_INET6 if ":" in (parts.hostname or "") else socket.AF_INET
        address = (parts.hostname, 80 if parts.port is None else parts.port)
        try:
            self.socket = socket.create_server(address, family=family)
        except OSError as error:
            raise ConfigError(f"Cannot listen on port {address[1]}: {error.strerror}. Choose another.") from None
        self.uri = registered or f"http://127.0.0.1:{self.socket.getsockname()[1]}/callback"
        self.state = secrets.token_urlsafe(32)
        self.answer: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one request. Any without this flow's `state`, such as one for an icon, is turned away."""
        with contextlib.closing(writer), contextlib.suppress(Exception):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 2)  # browsers open spare connections
            query = dict(parse_qsl(urlsplit(head.decode("latin-1").split()[1]).query, keep_blank_values=True))
            status, text = "404 Not Found", "This is not the sign-in that uimcp is waiting for."
            if query.get("state") == self.state and not self.answer.done():
                self.answer.set_result(query)
                status, text = "200 OK", "You can close this page and go back to the terminal."
            writer.write(f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\n\r\n{text}\n".encode())


async def _run_flow(
    config: ServerConfig,
    previous: SignIn | None,
    show_url: Callable[[str], None],
    redirect: _Redirect,
    trusted_issuer: str | None,
) -> SignIn:
    async def check_request(request: httpx.Request) -> None:  # httpx calls this for each redirect too
        require_https(request.url)

    async with httpx.AsyncClient(timeout=_REQUEST_SECONDS, event_hooks={"request": [check_request]}) as http:
        found = await discover(http, config, previous.issuer if previous else None, trusted_issuer)
        if previous and not _is_same_issuer(previous, found):
            _refuse_reuse_of_client(config, previous, found)
            previous = None
        scopes = _scopes(config, previous, found)
        client = _known_client(config, found.metadata) or await _register(http, found.metadata, redirect.uri, scopes)
    verifier = secrets.token_urlsafe(64)
    show_url(_authorization_url(found, client, redirect, scopes, verifier))
    code = _checked_code(await redirect.answer, found.metadata)
    config.secrets.add_named("secret", client.client_secret or "")
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    form |= {"redirect_uri": redirect.uri, "resource": found.resource}
    issued_at = time.time()
    grant = await asyncio.to_thread(request_grant, found.metadata.token_endpoint, client, form)
    return SignIn(
        **grant.model_dump(),
        **client.model_dump(),
        url=config.connection["url"],
        issued_at=issued_at,
        token_endpoint=found.metadata.token_endpoint,
        resource=found.resource,
        issuer=found.authorization_server,
        scopes=scopes,
        step_up_scopes=previous.step_up_scopes if previous else (),
    )


def _is_same_issuer(previous: SignIn, found: Discovery) -> bool:
    if previous.issuer is None:
        return httpx.URL(previous.token_endpoint) == httpx.URL(found.metadata.token_endpoint)
    return previous.issuer == found.authorization_server


def _refuse_reuse_of_client(config: ServerConfig, previous: SignIn, found: Discovery) -> None:
    """Keep a configured client, and its secret, from an authorization server that did not issue it."""
    has_same_id = config.oauth.client_id == previous.client_id
    has_same_secret = previous.client_secret is not None and config.oauth.client_secret == previous.client_secret
    if has_same_id or has_same_secret:
        raise ServerError(
            f"it now names the authorization server {found.authorization_server}, but its clientId belongs to "
            f"{previous.issuer or previous.token_endpoint}. Give its entry a client of the new one. "
            "If you know that the provider has only moved, run `uimcp logout` first."
        )


def _scopes(config: ServerConfig, previous: SignIn | None, found: Discovery) -> tuple[str, ...]:
    scopes = list(config.oauth.scopes or found.scopes)
    if previous and previous.step_up_scopes:
        if not config.oauth.scopes:
            scopes += previous.scopes
        scopes += previous.step_up_scopes
    # Asked for alone, offline access would take the place of the server's default scopes.
    if scopes and _OFFLINE_ACCESS in (found.metadata.scopes_supported or ()):
        scopes.append(_OFFLINE_ACCESS)
    return tuple(dict.fromkeys(scopes))


def _known_client(config: ServerConfig, metadata: IssuerMetadata) -> OAuthClient | None:
    if not config.oauth.client_id:
        return None
    secret = config.oauth.client_secret
    method = _secret_method(metadata) if secret else "none"
    return OAuthClient(client_id=config.oauth.client_id, client_secret=secret, client_auth_method=method)


def _secret_method(metadata: IssuerMetadata) -> str:
    methods = metadata.token_endpoint_auth_methods_supported
    if not methods or "client_secret_basic" in methods:
        return "client_secret_basic"
    return "client_secret_post"


async def _register(
    http: httpx.AsyncClient, metadata: IssuerMetadata, redirect_uri: str, scopes: tuple[str, ...]
) -> OAuthClient:
    """Register a new client (RFC 7591). Each sign-in has its own, since its port and scopes may be new."""
    if not metadata.registration_endpoint:
        raise ServerError(f"{metadata.issuer} takes only known clients. {_USE_A_KNOWN_CLIENT}, or {USE_A_TOKEN}.")
    request = {
        "client_name": "uimcp",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
    if "none" not in (metadata.token_endpoint_auth_methods_supported or ["none"]):
        request["token_endpoint_auth_method"] = _secret_method(metadata)
    if scopes:
        request["scope"] = " ".join(scopes)
    response = await http.post(metadata.registration_endpoint, json=request, headers={"Accept": "application/json"})
    try:
        fields = reply_fields(response)
        client = OAuthClient.model_validate(fields | {"client_auth_method": fields.get("token_endpoint_auth_method")})
    except (OAuthError, ValidationError) as error:
        why = error.with_description() if isinstance(error, OAuthError) else "its answer has no client_id"
        raise ServerError(f"{metadata.issuer} registered no client ({why}). {_USE_A_KNOWN_CLIENT}.") from None
    if client.client_secret and not client.client_auth_method:
        client.client_auth_method = _secret_method(metadata)
    return client


def _authorization_url(
    found: Discovery, client: OAuthClient, redirect: _Redirect, scopes: tuple[str, ...], verifier: str
) -> str:
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    query = {
        "response_type": "code",
        "client_id": client.client_id,
        "redirect_uri": redirect.uri,
        "state": redirect.state,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
        "resource": found.resource,
    }
    if scopes:
        query["scope"] = " ".join(scopes)
    # OpenID Connect ignores offline access without this prompt. Entra needs none, and given one it turns away users
    # for whom an administrator has consented.
    if _OFFLINE_ACCESS in scopes and not found.metadata.cloud_instance_name:
        query["prompt"] = "consent"
    return str(httpx.URL(found.metadata.authorization_endpoint).copy_merge_params(query))


def _checked_code(answer: dict[str, str], metadata: IssuerMetadata) -> str:
    """Return the redirect's code. Nothing in it is used or shown until its issuer is checked (RFC 9207)."""
    must_match = "iss" in answer or metadata.authorization_response_iss_parameter_supported
    if must_match and answer.get("iss") != metadata.issuer:
        raise ServerError(
            f"the browser's answer does not name the issuer {metadata.issuer} in `iss`, so it may be an impostor's. "
            f"Tell the server's operator, or {USE_A_TOKEN}."
        )
    if answer.get("error") or not answer.get("code"):
        why = shorten(answer.get("error_description") or answer.get("error") or "no code came back", 300)
        advice = "Nothing was changed."
        if answer.get("error") == "invalid_scope":
            advice = 'Set "oauth": {"scopes": [...]} in its entry, and run `uimcp logout` to forget earlier scopes.'
        raise ServerError(f"it was refused: {why}. {advice}")
    return answer["code"]
