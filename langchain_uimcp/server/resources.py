"""Passes on the resources and prompts of the upstreams that are granted whole.

Each keeps its own URI or name, so that links in results work. Only those that several servers have are renamed.
"""

import asyncio
import re
import warnings
from collections import Counter
from dataclasses import dataclass

from mcp import types
from pydantic import BaseModel, ValidationError

from langchain_uimcp._background import off_loop
from langchain_uimcp.errors import ServerError, UIMCPWarning
from langchain_uimcp.mcp_client.protocol import RequestRefused
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.results import sendable, without_connection_meta
from langchain_uimcp.server.tools import LIST_WAIT, FixedTools

_SCHEME = "uimcp://"
_MAX_PAGES = 1000
_LIST_SECONDS = 10  # or one server that hangs would keep the others' items from the client
_EXPRESSION = re.compile(r"\{[^{}]*\}")


@dataclass(frozen=True)
class _Kind:
    """One of the lists that a server may have."""

    capability: str
    method: str
    field: str
    key: str
    """The field that identifies an item."""
    model: type[BaseModel]

    def qualified(self, server: str, own: str) -> str:
        return f"{server}_{own}" if self.capability == "prompts" else f"{_SCHEME}{server}/{own}"


_PROMPTS = _Kind("prompts", "prompts/list", "prompts", "name", types.Prompt)
_RESOURCES = _Kind("resources", "resources/list", "resources", "uri", types.Resource)
_TEMPLATES = _Kind("resources", "resources/templates/list", "resourceTemplates", "uriTemplate", types.ResourceTemplate)
LISTS = {kind.method: kind for kind in (_PROMPTS, _RESOURCES, _TEMPLATES)}


class ResourcesAndPrompts:
    def __init__(self, tools: FixedTools) -> None:
        self._tools, self._upstreams, self._contents = tools, tools.upstreams, tools.catalog.internal

    async def answer(self, method: str, params: Json) -> Json:
        """Return the result of a request about resources or prompts, or raise `RequestRefused`."""
        await off_loop(self._upstreams.wait_for_start, LIST_WAIT)
        granted = await off_loop(self._tools.whole_upstreams)
        if kind := LISTS.get(method):
            return {kind.field: await self._list(kind, granted)}
        if method == "prompts/get":
            server, name = await self._prompt(params["name"], granted)
            return await self._request(server, method, params | {"name": name})
        if method == "resources/read":
            server, uri = await self._resource(params["uri"], granted)
            return await self._request(server, method, params | {"uri": uri})
        return await self._complete(params, granted)

    async def _complete(self, params: Json, granted: list[str]) -> Json:
        reference = dict(params["ref"])
        if "uri" in reference:
            server, reference["uri"] = await self._resource(reference["uri"], granted)
        else:
            server, reference["name"] = await self._prompt(reference["name"], granted)
        if not self._offering("completions", [server]):
            return {"completion": {"values": []}}
        return await self._request(server, "completion/complete", params | {"ref": reference})

    async def _list(self, kind: _Kind, granted: list[str]) -> list[Json]:
        listed = await self._items(kind, granted)
        counts = Counter(item[kind.key] for _, item in listed)
        items = []
        for server, item in listed:
            if counts[item[kind.key]] > 1 or item[kind.key].startswith(_SCHEME):
                item[kind.key] = kind.qualified(server, item[kind.key])
            items.append(item)
        return items

    async def _prompt(self, name: str, granted: list[str]) -> tuple[str, str]:
        """Return the server that has a prompt, and its own name for it."""
        listed = [(server, item["name"]) for server, item in await self._items(_PROMPTS, granted)]
        found = [(server, own) for server, own in listed if name in (own, _PROMPTS.qualified(server, own))]
        if len(found) != 1:
            raise self._unknown("prompt", name, [_PROMPTS.qualified(*each) for each in found], granted)
        return found[0]

    async def _resource(self, uri: str, granted: list[str]) -> tuple[str, str]:
        """Return the server that has a resource, and its own URI for it. No other server is sent that URI."""
        for server in granted:
            if uri.startswith(prefix := _RESOURCES.qualified(server, "")):
                return server, uri.removeprefix(prefix)
        owners = self._offering("resources", granted)
        if len(owners) != 1 or self._upstreams.missing.keys() & granted:
            owners = await self._claimants(uri, granted)
        if len(owners) != 1:
            raise self._unknown("resource", uri, [_RESOURCES.qualified(server, uri) for server in owners], granted)
        return owners[0], uri

    async def _claimants(self, uri: str, granted: list[str]) -> list[str]:
        resources, templates = await asyncio.gather(self._items(_RESOURCES, granted), self._items(_TEMPLATES, granted))
        owners = [server for server, item in resources if uri in _spellings(item)]
        readable = self._offering("resources", granted)
        owners += [server for server in readable if self._upstreams.has_linked(server, uri)]
        if not owners:
            owners = [server for server, item in templates if _fits(uri, item["uriTemplate"])]
        return list(dict.fromkeys(owners))

    def _unknown(self, what: str, name: str, choices: list[str], granted: list[str]) -> RequestRefused:
        text = f"No granted server has the {what} {shorten(name, 200)!r}."
        if choices:
            text = f"Several servers have that {what}. Ask for one of: {', '.join(choices)}."
        missing = [why for server, why in self._upstreams.missing.items() if server in granted]
        return RequestRefused(" ".join([text, *missing]), types.INVALID_PARAMS)

    def _offering(self, capability: str, servers: list[str]) -> list[str]:
        declared = self._upstreams.capabilities
        return [server for server in servers if declared.get(server, {}).get(capability) is not None]

    async def _items(self, kind: _Kind, granted: list[str]) -> list[tuple[str, Json]]:
        servers = self._offering(kind.capability, granted)
        lists = await asyncio.gather(*(self._items_of(server, kind) for server in servers))
        return [(server, item) for server, items in zip(servers, lists, strict=True) for item in items]

    async def _items_of(self, server: str, kind: _Kind) -> list[Json]:
        """Return every page of a server's list. Its failure or its bad item costs the client nothing else."""
        items: dict[str, Json] = {}
        cursors: list[str] = []
        params: Json = {}
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                while len(cursors) < _MAX_PAGES:
                    page = await self._request(server, kind.method, params)
                    if isinstance(listed := page.get(kind.field), list):
                        items |= {item[kind.key]: item for item in listed if _is_valid(item, kind)}
                    if not isinstance(cursor := page.get("nextCursor"), str) or cursor in cursors:
                        break
                    cursors.append(cursor)
                    params = {"cursor": cursor}
        except TimeoutError:
            warnings.warn(f"MCP server {server!r} did not answer {kind.method} in time.", UIMCPWarning, stacklevel=1)
        except RequestRefused as error:
            if error.code != types.METHOD_NOT_FOUND:  # many servers with resources have no templates
                warnings.warn(str(error), UIMCPWarning, stacklevel=1)
        return list(items.values())

    async def _request(self, server: str, method: str, params: Json) -> Json:
        try:
            result = await self._contents.request(server, method, params)
        except RequestRefused:
            raise
        except ServerError as error:
            raise RequestRefused(str(error), types.INTERNAL_ERROR) from None
        if result.get("resultType") == "input_required":
            text = f"MCP server {server!r} has a question about {method}, and only a tool's questions are passed on."
            raise RequestRefused(text, types.INTERNAL_ERROR)
        # How long an answer may be kept, and for whom, also depends on our grants.
        kept = {key: result[key] for key in result.keys() - {"resultType", "ttlMs", "cacheScope", "_meta"}}
        return sendable(kept | without_connection_meta(result))


def _is_valid(item: Json, kind: _Kind) -> bool:
    try:
        kind.model.model_validate(item)
    except ValidationError:
        return False
    return kind.key in item


def _spellings(resource: Json) -> tuple[str, str]:
    """Return a resource's URI as it is listed, and as a client of mcp 1 normalizes it."""
    return resource["uri"], str(types.Resource.model_validate(resource).uri)


def _fits(uri: str, template: str) -> bool:
    """Return whether a URI has a template's fixed parts in order. It is for the server to say if the rest is valid."""
    first, *later = _EXPRESSION.split(template)
    if not later:
        return uri == template
    if not (uri.startswith(first) and uri.endswith(later[-1])):
        return False
    rest = uri[len(first) :]
    for part in filter(None, later):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return True
