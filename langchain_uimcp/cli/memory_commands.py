"""`uimcp optimize` and `uimcp memory`."""

import contextlib
import importlib.util
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from langchain_uimcp.catalog.sources import open_source
from langchain_uimcp.cli.output import AsJson, Scope, Source, Store, Timeout, show, show_json, show_result, table
from langchain_uimcp.errors import ConfigError, UIMCPWarning, missing_extra
from langchain_uimcp.extensions.memory import Memory
from langchain_uimcp.extensions.optimizer.analysis import ToolWorthinessFilter
from langchain_uimcp.extensions.optimizer.distiller import ToolDistiller
from langchain_uimcp.extensions.optimizer.optimizer import MCPOptimizer
from langchain_uimcp.extensions.optimizer.result import OptimizedMCP
from langchain_uimcp.providers.model_info import chat_model
from langchain_uimcp.schema.prose import counted, shorten
from langchain_uimcp.store.scopes import DEFAULT_SCOPE, Caller

Kind = Annotated[str | None, typer.Option(help="Only this kind of record, such as usage or mcp_optimization.")]
Whose = Annotated[Caller | None, typer.Option(help="Only this kind of caller, where several have the scope's name.")]

_LISTED = 15

memory = typer.Typer(help="See and erase what is stored for a user.", no_args_is_help=True)


def optimize(
    source: Source,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the optimized catalog here.")] = None,
    lossy: Annotated[bool, typer.Option("--lossy", help="Shorten descriptions: to extracts, or with --model.")] = False,
    examples: Annotated[bool, typer.Option("--examples", help="Have --model write example requests.")] = False,
    model: Annotated[str | None, typer.Option(help="provider:name of a chat model. This spends money.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Drop the tools that score under 0.3.")] = False,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    timeout: Timeout = 30,
    as_json: AsJson = False,
) -> None:
    """Show tokens before and after distilling, weak descriptions and near-duplicates."""
    if (examples and not model) or (model and not (lossy or examples)):
        raise ConfigError("--model goes with --lossy or --examples, and --examples needs it.")
    writer = chat_model(model) if model else None
    distiller = ToolDistiller(lossy=lossy)
    if lossy and writer:
        distiller = ToolDistiller(lossy=writer)
    optimizer = MCPOptimizer(
        worthiness=ToolWorthinessFilter(drop=drop),
        distiller=distiller,
        examples=writer if examples else None,
    )
    with _memory_if_any(store, scope, needed=bool(model)) as opened, open_source(source, None, timeout) as catalog:
        result = optimizer.optimize(catalog, name=source.stem, memory=opened)
    if as_json:
        show_json(result.to_dict())
    else:
        _show_optimized(result)
    if output:
        result.save(output)


@contextlib.contextmanager
def _memory_if_any(store: str | None, scope: str, *, needed: bool) -> Iterator[Memory | None]:
    """Open the store if one is wanted or SQLite is installed, so that a plain report needs no extra."""
    if store or needed or importlib.util.find_spec("langgraph.store.sqlite"):
        with Memory.open(store, scope) as opened:
            yield opened
    else:
        warnings.warn(str(missing_extra("Keeping this result", "sqlite")), UIMCPWarning, stacklevel=1)
        yield None


def _show_optimized(result: OptimizedMCP) -> None:
    rows = [[name, *row.values()] for name, row in result.servers.items()]
    show(table(["server", "tools", "tokens before", "tokens after"], sorted(rows, key=lambda row: -row[2])))
    weak = [[tool, "; ".join(faults)] for tool, faults in result.weak_descriptions.items()]
    twins = [[next(iter(group)), tool, how] for group in result.near_duplicates for tool, how in group.items() if how]
    for headings, listed in ((["weakly described", "why"], weak), (["tool", "near-duplicate", "difference"], twins)):
        if listed:
            show(table(headings, listed[:_LISTED]))
        if len(listed) > _LISTED:
            show(f"and {len(listed) - _LISTED:,} more; --json lists them all")
    if result.dropped:
        low = f"{len(result.dropped):,} were dropped"
    else:
        low = f"{len(result.demoted):,} would rank lower"
    show(
        f"{counted(len(result.tools), 'tool')}: {result.tokens_before:,} tokens ({result.tokenizer}) down to "
        f"{result.tokens_after:,}, {result.token_reduction:.1f}% less. For a low worthiness score, {low}."
    )


@memory.command()
def recall(
    query: str,
    kind: Kind = None,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    caller: Whose = None,
    as_json: AsJson = False,
) -> None:
    """Find records by a plain-language query."""
    with Memory.open(store, scope, caller=caller) as opened:
        records = opened.recall(query, kind=kind)
    rows = [[r.kind, f"{datetime.fromtimestamp(r.saved_at):%Y-%m-%d %H:%M}", shorten(r.text, 120)] for r in records]
    if as_json:
        show_json([asdict(record) for record in records])
    elif rows:
        show(table(["kind", "saved", "about"], rows))
    else:
        show("Nothing matches.")


@memory.command()
def habits(
    project: Annotated[str, typer.Option(help="Favour this project's turns.")] = "",
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    caller: Whose = None,
    as_json: AsJson = False,
) -> None:
    """Show what warming has learned."""
    with Memory.open(store, scope, caller=caller) as opened:
        learned = opened.habits(project)
    if as_json:
        show_json(learned)
        return
    rows = [
        [tool, ", ".join(words), ", ".join(learned["follows"].get(tool, ()))]
        for tool, words in learned["words"].items()
    ]
    starts = ", ".join(learned["starts_with"]) or "nothing yet"
    show(f"Learned from {counted(learned['turns'], 'turn')}. Threads start with: {starts}.")
    if rows:
        show(table(["tool", "words that led to it", "followed by"], rows))


@memory.command()
def forget(
    kind: Annotated[str, typer.Argument(help="A kind of record, such as usage, or all.", show_default=False)],
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    caller: Whose = None,
    as_json: AsJson = False,
) -> None:
    """Erase a user's records."""
    with Memory.open(store, scope, caller=caller) as opened:
        count = opened.forget(None if kind == "all" else kind)
    show_result(as_json, {"erased": count}, f"Erased {counted(count, 'record')}.")
