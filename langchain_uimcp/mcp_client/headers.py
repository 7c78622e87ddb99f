"""The HTTP headers of MCP: those in which the stateless revision repeats parts of a request, and token challenges."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_uimcp.mcp_client.protocol import VERSION_KEY
from langchain_uimcp.schema.walk import Json

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SCHEME_OR_PARAMETER = re.compile(r'([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_SCOPE = re.compile(r"[!#-\[\]-~]{1,300}")
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


@dataclass(frozen=True)
class BearerChallenge:
    """What a server says of the token that it wants (RFC 6750, section 3)."""

    error: str | None
    scopes: tuple[str, ...]
    resource_metadata: str | None


def bearer_challenge(headers: Mapping[str, str]) -> BearerChallenge:
    """Read the Bearer challenge in a response's headers, which may hold those of other schemes too."""
    scheme = ""
    parameters: dict[str, str] = {}
    for match in _SCHEME_OR_PARAMETER.finditer(headers.get("www-authenticate", "")):
        name, quoted, bare = match.groups()
        if quoted is None and bare is None:
            scheme = name.lower()
        elif scheme == "bearer":
            parameters.setdefault(name.lower(), bare or re.sub(r"\\(.)", r"\1", quoted or ""))
    scopes = tuple(filter(_SCOPE.fullmatch, parameters.get("scope", "").split()))
    return BearerChallenge(parameters.get("error"), scopes, parameters.get("resource_metadata"))


def missing_scopes(response: Any) -> tuple[str, ...]:
    """Return the scopes for want of which a server refused a request, if it names any."""
    if response.status_code not in (401, 403):
        return ()
    challenge = bearer_challenge(response.headers)
    return challenge.scopes if challenge.error == "insufficient_scope" else ()


def routing_headers(message: Json, schemas: Mapping[str, Any]) -> dict[str, str]:
    """Return the headers for a message, given each tool's input schema. Older revisions have none."""
    params = message.get("params") or {}
    if not (version := params.get("_meta", {}).get(VERSION_KEY)):
        return {}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": message["method"]}
    if key := _NAMED_BY.get(message["method"]):
        headers["Mcp-Name"] = _encoded(params[key])
    if message["method"] == "tools/call":
        headers.update(_argument_headers(schemas.get(params["name"]), params["arguments"]))
    return headers


def _argument_headers(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict):
        return
    name, properties = schema.get("x-mcp-header"), schema.get("properties")
    if isinstance(name, str) and _NAME.fullmatch(name) and isinstance(value, str | int | float):
        yield f"Mcp-Param-{name}", _encoded(value if isinstance(value, str) else json.dumps(value))
    if isinstance(properties, dict) and isinstance(value, dict):
        for key, each in value.items():
            yield from _argument_headers(properties.get(key), each)


def _encoded(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
