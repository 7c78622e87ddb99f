"""Finds the authorization server of an MCP server, and checks what both say of themselves (RFC 9728 and RFC 8414)."""

import ipaddress
import shlex
from dataclasses import dataclass
from typing import TypeVar

import httpx
from pydantic import BaseModel, Field, ValidationError

from langchain_uimcp.errors import ServerError
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.headers import BearerChallenge, bearer_challenge

USE_A_TOKEN = 'put a token in its entry\'s "headers"'
_Document = TypeVar("_Document", bound=BaseModel)


class _ResourceMetadata(BaseModel):
    resource: str
    authorization_servers: list[str] = Field(min_length=1)
    scopes_supported: list[str] | None = None


class IssuerMetadata(BaseModel):
    """An authorization server's metadata. Its URLs stay strings, since a URL type would add a slash to an origin."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None
    cloud_instance_name: str | None = None
    """Only Microsoft Entra gives this."""


@dataclass(frozen=True)
class Discovery:
    """Where to sign in to one MCP server, and what to ask for."""

    resource: str
    scopes: tuple[str, ...]
    authorization_server: str
    """The issuer that the MCP server named. The metadata names another only if the user trusts that."""
    metadata: IssuerMetadata


async def discover(
    client: httpx.AsyncClient, config: ServerConfig, last_used: str | None, trusted_issuer: str | None
) -> Discovery:
    """Return the checked metadata. Of several authorization servers, the first is taken unless one is known."""
    challenge = await _challenge(client, config)
    protected = await _resource_metadata(client, config.connection["url"], challenge)
    listed = protected.authorization_servers
    known = [each for each in (trusted_issuer, last_used) if each and each in listed]
    server = (known or listed)[0]
    metadata = await _issuer_metadata(client, server)
    for endpoint in (metadata.authorization_endpoint, metadata.token_endpoint):
        require_https(endpoint)
    _check_issuer(metadata, server, trusted_issuer)
    _check_pkce(metadata, trusted_issuer)
    scopes = challenge.scopes or tuple(protected.scopes_supported or ())
    return Discovery(protected.resource, scopes, server, metadata)


def require_https(address: str | httpx.URL) -> None:
    url = httpx.URL(address)
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.host)):
        raise ServerError(f"{_origin(url)} is not encrypted. It must use https, or be a loopback address.")


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


async def _challenge(client: httpx.AsyncClient, config: ServerConfig) -> BearerChallenge:
    """Send a request without a token. A server that wants one for some tools only answers with no challenge."""
    url, headers = config.connection["url"], httpx.Headers(config.connection.get("headers"))
    headers["Accept"] = "application/json, text/event-stream"
    if config.connection.get("transport") == "sse":
        request = client.build_request("GET", url, headers=headers)
    else:
        request = client.build_request("POST", url, headers=headers, json={"jsonrpc": "2.0", "id": 0, "method": "ping"})
    response = await client.send(request, stream=True, follow_redirects=True)
    await response.aclose()
    return bearer_challenge(response.headers)


async def _resource_metadata(client: httpx.AsyncClient, address: str, challenge: BearerChallenge) -> _ResourceMetadata:
    url = httpx.URL(address)
    origin, path = _origin(url), _path(url)
    well_known = f"{origin}/.well-known/oauth-protected-resource"
    places = [well_known + path, well_known + path.rstrip("/"), well_known]
    if challenge.resource_metadata:
        places.insert(0, challenge.resource_metadata)
    metadata = await _first_document(client, places, _ResourceMetadata)
    if metadata is None and challenge.resource_metadata:
        raise ServerError(f"it has no valid metadata at {places[0]}. Tell its operator, or {USE_A_TOKEN}.")
    if metadata is None:  # in revision 2025-03-26, a server's origin is its authorization server
        return _ResourceMetadata(resource=origin + path, authorization_servers=[origin])
    if not _covers(httpx.URL(metadata.resource), url):
        raise ServerError(
            f"its metadata is for another resource, {metadata.resource!r}, whose token it must not get. "
            f"If that is the server you mean, make it the entry's url. Otherwise {USE_A_TOKEN}."
        )
    return metadata


def _covers(resource: httpx.URL, url: httpx.URL) -> bool:
    """Return whether a resource identifier is the URL itself, or a parent of it on the same origin."""
    if _origin(resource) != _origin(url) or resource.fragment or resource.query not in (b"", url.query):
        return False
    return f"{_path(url)}/".startswith(f"{_path(resource).rstrip('/')}/")


async def _issuer_metadata(client: httpx.AsyncClient, issuer: str) -> IssuerMetadata:
    url = httpx.URL(issuer)
    origin, path = _origin(url), _path(url).rstrip("/")
    places = [
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    ]
    if metadata := await _first_document(client, places, IssuerMetadata):
        return metadata
    raise ServerError(f"{issuer} publishes no valid OAuth metadata. Check the server's url, or {USE_A_TOKEN}.")


async def _first_document(client: httpx.AsyncClient, places: list[str], kind: type[_Document]) -> _Document | None:
    """Return the first valid document. An outage stops the search, since a later place may be another's."""
    for place in dict.fromkeys(places):
        response = await client.get(place, follow_redirects=True)
        if response.is_server_error or response.status_code == 429:
            raise ServerError(f"{place} answered HTTP {response.status_code}. Try again later.")
        if response.is_success:
            try:
                return kind.model_validate_json(response.text.removeprefix("\ufeff"))
            except ValidationError:  # some sites answer every path with a page
                continue
    return None


def _check_issuer(metadata: IssuerMetadata, expected: str, trusted: str | None) -> None:
    spellings = {expected}
    if not _path(httpx.URL(expected)):  # an origin has the same metadata with its slash and without
        spellings = {expected.removesuffix("/"), expected.removesuffix("/") + "/"}
    if metadata.issuer not in spellings and metadata.issuer != trusted:
        raise ServerError(
            f"the metadata of {expected} names another issuer, {metadata.issuer}, as an impostor's would. "
            f"If you know that both are the provider's, add `--trust-issuer {shlex.quote(metadata.issuer)}`. "
            f"Otherwise {USE_A_TOKEN}."
        )


def _check_pkce(metadata: IssuerMetadata, trusted: str | None) -> None:
    methods = metadata.code_challenge_methods_supported
    if methods is None and metadata.issuer != trusted:
        raise ServerError(
            f"{metadata.issuer} does not say that it supports PKCE, which protects the sign-in. If you know that it "
            f"does, as Microsoft Entra does, add `--trust-issuer {shlex.quote(metadata.issuer)}`. "
            f"Otherwise {USE_A_TOKEN}."
        )
    if methods is not None and "S256" not in methods:
        raise ServerError(
            f"{metadata.issuer} lacks PKCE with S256, which protects the sign-in. Instead, {USE_A_TOKEN}."
        )


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _path(url: httpx.URL) -> str:
    """Return the path as it is sent, or "" for an origin."""
    path = url.raw_path.decode().partition("?")[0]
    return "" if path == "/" else path
