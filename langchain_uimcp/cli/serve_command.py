"""`uimcp serve`."""

import contextlib
import logging
import math
import os
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langchain_uimcp.access.view import warn_of_unmatched
from langchain_uimcp.calls.log import logger
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.cli.output import Grants, Lexical, Scope, Store, embeddings_for, note, warn
from langchain_uimcp.errors import ConfigError, missing_extra
from langchain_uimcp.server.tools import FixedTools
from langchain_uimcp.server.upstreams import CALL_SECONDS, CONNECT_SECONDS, Upstreams
from langchain_uimcp.store.opening import default_store_path, open_store
from langchain_uimcp.store.scopes import DEFAULT_SCOPE

if TYPE_CHECKING:
    from langchain_uimcp.automation.macros.macros import Macros


def serve(
    upstream: Annotated[Path | None, typer.Argument(help="An MCP config whose servers are offered too.")] = None,
    grant: Grants = None,
    archived: Annotated[list[str] | None, typer.Option(help="A tool, or a glob, to neither show nor run.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="A tool, or a glob. No tool outside these exists for a client. Repeatable.")
    ] = None,
    policy: Annotated[
        str, typer.Option(help="directory lists every tool in a line; lean lists none, so the model searches.")
    ] = "directory",
    read_first: Annotated[
        list[str] | None, typer.Option(help="A tool, or a glob, to be read before it runs, even if it only reads.")
    ] = None,
    read_only: Annotated[
        list[str] | None, typer.Option(help="A tool, or a glob, that changes nothing and so runs at once. Repeatable.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds for a call, where the server's entry gives no timeout.")
    ] = CALL_SECONDS,
    connect_timeout: Annotated[
        float, typer.Option(help="Seconds for a server to start, where its entry gives none.")
    ] = CONNECT_SECONDS,
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP in place of stdio.")] = False,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs UIMCP_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8765,
    lexical: Lexical = False,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log to stderr what is sent, searched for, held back and refused.")
    ] = False,
) -> None:
    """Offer apps, macros and MCP servers to any MCP client, through three tools."""
    try:
        from langchain_uimcp.server.transports import serve_http, serve_stdio
    except ImportError as error:
        raise missing_extra("uimcp serve", "mcp") from error
    if not (0 < timeout < math.inf and 0 < connect_timeout < math.inf):
        raise ConfigError("--timeout and --connect-timeout take a number of seconds above 0.")
    if verbose:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.DEBUG)
    own_addresses = [f"{name}:{port}" for name in (host.lower(), "localhost", "127.0.0.1", "[::1]") if http]
    with contextlib.ExitStack() as closing:
        catalog = closing.enter_context(contextlib.closing(Catalog(embeddings=embeddings_for(lexical))))
        macros = None
        if _exists(store):
            macros = closing.enter_context(_stored_macros(catalog, store, scope, grant or [], archived or []))
        upstreams = Upstreams(
            catalog, upstream, connect_timeout=connect_timeout, call_timeout=timeout, own_addresses=own_addresses
        )
        closing.callback(upstreams.close)
        tools = FixedTools(
            macros or catalog,
            allow or None,
            upstreams=upstreams,
            grants=grant or (),
            archived=archived or (),
            policy=policy,
            read_first=read_first or (),
            read_only=read_only or (),
        )

        def stop(*_: object) -> None:
            upstreams.close()
            if macros:
                macros.registry.close()
            catalog.close()
            os._exit(0)  # an ordinary exit would wait for the thread that reads stdin

        def check_patterns() -> None:
            if upstreams.wait_for_start():
                for option, patterns in (("--allow", allow), ("--read-first", read_first), ("--read-only", read_only)):
                    warn_of_unmatched(option, Patterns(patterns or ()), tools.view().snapshot, ())

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        for name in tools.without_grant():
            warn(f"{name} has no grant, so none of its tools is offered. Add --grant {name}.")
        if allow or read_first or read_only:
            threading.Thread(target=check_patterns, daemon=True).start()
        if http:
            serve_http(tools, host, port, os.environ.get("UIMCP_TOKEN"), note)
        else:
            serve_stdio(tools)


def _exists(store: str | None) -> bool:
    """Whether there is a store to open. A file that is not there has no apps, grants or macros to serve."""
    place = store or str(default_store_path())
    return "://" in place or Path(place).expanduser().exists()


@contextlib.contextmanager
def _stored_macros(
    catalog: Catalog, store: str | None, scope: str, grants: list[str], archived: list[str]
) -> Iterator["Macros"]:
    """Open a store's macros, with its apps and grants. A server with no store imports none of their code."""
    from langchain_uimcp.automation.apps.registry import Registry
    from langchain_uimcp.automation.macros.macros import Macros

    with (
        open_store(store) as opened,
        Registry(catalog, store=opened, scope=scope, grants=grants, archived=archived) as registry,
    ):
        yield Macros(registry)
