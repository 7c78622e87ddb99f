"""The catalog that users build, change and search."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from langchain_core.tools import BaseTool

from langchain_uimcp._background import submit
from langchain_uimcp._files import StrPath, read_json
from langchain_uimcp.catalog.contents import CatalogContents
from langchain_uimcp.catalog.files import parse_catalog, write_catalog
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.langchain_tools import ToolLike, as_list, is_kept_from_models, specs_of
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.auth import Auth
from langchain_uimcp.mcp_client.config import config_reader
from langchain_uimcp.mcp_client.pool import IDLE_SECONDS, MAX_CONNECTIONS
from langchain_uimcp.mcp_client.questions import Elicitation
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.embedder import EmbeddingsOption, make_embedder
from langchain_uimcp.search.index import best_rows


@dataclass(frozen=True)
class Hit:
    """One search result. `score` is at most 1, which an exact name gets."""

    id: str
    name: str
    description: str
    score: float


class Catalog:
    """A searchable set of tools, which may change while agents use it. Iterates as tools with distinct names.

    Args:
        tools: LangChain tools or functions.
        embeddings: Any LangChain `Embeddings`, `None` to search by words alone, or `"auto"` for
            `LocalEmbeddings()` where the `[local]` extra is installed.
    """

    def __init__(self, tools: Iterable[ToolLike] = (), *, embeddings: EmbeddingsOption = "auto") -> None:
        self.internal = CatalogContents(make_embedder(embeddings))
        self.add(as_list(tools))

    @classmethod
    def from_file(
        cls,
        path: StrPath,
        *,
        embeddings: EmbeddingsOption = "auto",
        call: Callable[[str, Json], Any] | None = None,
    ) -> Self:
        """Reads a catalog file or a saved `tools/list` reply.

        Args:
            call: Runs a tool, given its id and arguments; it may be async. Without it, the tools can be
                searched and bound, and a call gets an error result.
        """
        catalog = cls(embeddings=embeddings)
        for server, listing in parse_catalog(read_json(path), path).items():
            specs = [spec for spec in listing.specs if not is_kept_from_models(spec)]
            if call:
                specs = [_run_by(call, spec) for spec in specs]
            catalog.internal.set_server(server, replace(listing, specs=specs))
        return catalog

    @classmethod
    def from_mcp(
        cls,
        config: StrPath | Mapping[str, Any],
        *,
        embeddings: EmbeddingsOption = "auto",
        variables: Mapping[str, str] | None = None,
        fail_fast: bool = False,
        connect_timeout: float = 30,
        call_timeout: float = 120,
        tool_name_prefix: bool = False,
        elicitation: Elicitation = "interrupt",
        auth: Mapping[str, Auth] | None = None,
        max_connections: int = MAX_CONNECTIONS,
        idle_timeout: float = IDLE_SECONDS,
    ) -> Self:
        """Makes a catalog of live servers, which are started by `with`, `async with` or first use.

        On an event loop the file is not read until then either, so its errors are raised then.

        Args:
            config: An MCP config file, or its content.
            variables: Values for `${NAME}` and `${input:NAME}`, ahead of the environment.
            fail_fast: Raise `ServerError` if a server does not start, in place of warning and going on.
            connect_timeout: Seconds for a server to start and list its tools.
            call_timeout: Seconds for one tool call.
            tool_name_prefix: Name every tool `server_tool`, so that no name depends on the other servers.
            elicitation: Who answers a server's questions: a LangGraph interrupt, a function, or nobody.
            auth: By server, an `httpx` auth object or a function that returns headers. A function that takes the
                run's config gives each user a connection and a tool list of their own.
            max_connections: The most connections that users have open at once.
            idle_timeout: Seconds after which a user's unused connection closes.
        """
        if not (connect_timeout > 0 and call_timeout > 0):
            raise ConfigError("connect_timeout and call_timeout must be positive numbers of seconds.")
        if not (elicitation in ("interrupt", None) or callable(elicitation)):
            raise ConfigError('elicitation must be "interrupt", a function that answers a question, or None.')
        if not (max_connections >= 1 and idle_timeout > 0):
            raise ConfigError("max_connections must be 1 or more, and idle_timeout a positive number of seconds.")
        if not isinstance(auth, Mapping | None):
            raise ConfigError('auth must be a mapping by server, such as auth={"crm": ...}.')
        catalog = cls(embeddings=embeddings)
        catalog.internal.connect(
            config_reader(config, variables or {}),
            tool_name_prefix=tool_name_prefix,
            auth=dict(auth or {}),
            max_connections=max_connections,
            idle_timeout=idle_timeout,
            fail_fast=fail_fast,
            connect_timeout=connect_timeout,
            call_timeout=call_timeout,
            elicitation=elicitation,
        )
        return catalog

    @property
    def failures(self) -> dict[str, str]:
        """The live servers that are down now, each with the reason."""
        self.internal.wait_for_servers()
        return self.internal.servers.failures if self.internal.servers else {}

    @property
    def names(self) -> dict[str, str]:
        """For each id, the name that models call and that approval rules use."""
        return {entry.id: entry.name for entry in self.internal.snapshot().entries}

    def add(self, tools: ToolLike | Iterable[ToolLike], *, server: str | None = None) -> None:
        """Adds tools, replacing any with the same id. Running agents have them from their next call."""
        single = isinstance(tools, BaseTool) or not isinstance(tools, Iterable)
        specs = specs_of([tools] if single else tools, server)  # type: ignore[list-item, arg-type]
        self.internal.add([spec for spec in specs if not is_kept_from_models(spec)])

    def remove(self, *tools: str) -> list[str]:
        """Removes tools by name, id or glob, even if their server lists them again. Returns their ids."""
        return self.internal.remove(Patterns(tools))

    def search(self, query: str, k: int = 5) -> list[Hit]:
        """Returns the best matches for a description or a name. An exact name comes first."""
        if k < 0:
            raise ConfigError(f"k is the number of hits to return, so it cannot be {k}.")
        snapshot = self.internal.snapshot()
        named = snapshot.index.named(query)
        scores = snapshot.index.scores(query)
        found = dict.fromkeys(named, 1.0)
        found |= {row: float(scores[row]) for row in best_rows(scores, k) if row not in found}
        hits = [(snapshot.entries[row], score) for row, score in found.items()][:k]
        return [Hit(entry.id, entry.name, entry.description, score) for entry, score in hits]

    async def asearch(self, query: str, k: int = 5) -> list[Hit]:
        """Like `search`, without blocking the event loop."""
        return await asyncio.to_thread(self.search, query, k)

    def save(self, path: StrPath) -> None:
        """Writes the definitions as a catalog file."""
        write_catalog(path, [entry.spec for entry in self.internal.snapshot().entries], self.internal.descriptions)

    def close(self) -> None:
        """Stops the live servers, if there are any."""
        if self.internal.servers:
            self.internal.servers.close().result()

    async def aclose(self) -> None:
        """Like `close`, without blocking the event loop."""
        if self.internal.servers:
            await asyncio.shield(asyncio.wrap_future(self.internal.servers.close()))

    def __enter__(self) -> Self:
        try:
            self.internal.wait_for_servers()
        except BaseException:
            self.close()
            raise
        return self

    async def __aenter__(self) -> Self:
        try:
            await asyncio.to_thread(self.internal.wait_for_servers)
        except BaseException:
            await self.aclose()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __iter__(self) -> Iterator[BaseTool]:
        return (entry.tool for entry in self.internal.snapshot().entries)

    def __len__(self) -> int:
        return len(self.internal.snapshot().entries)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.internal.snapshot().resolve(name) is not None


def _run_by(call: Callable[[str, Json], Any], spec: ToolSpec) -> ToolSpec:
    def run(arguments: Json) -> Any:
        result = call(spec.id, arguments)
        return submit(result).result() if inspect.iscoroutine(result) else result

    acall = partial(call, spec.id) if inspect.iscoroutinefunction(call) else None
    return replace(spec, tool=tool_for(spec, run, acall=acall))
