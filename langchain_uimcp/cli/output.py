"""What all commands share: their options, and how they print."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from langchain_uimcp.schema.prose import printable
from langchain_uimcp.search.embedder import EmbeddingsOption

Source = Annotated[Path, typer.Argument(help="An MCP config or a catalog file.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Lexical = Annotated[bool, typer.Option("--lexical", help="Search by words alone, without the local model.")]
Timeout = Annotated[float, typer.Option(help="Seconds for each MCP server to start.")]
Store = Annotated[
    str | None,
    typer.Option(envvar="UIMCP_STORE", help="A SQLite file or a Postgres URL. The default is a file of your own."),
]
Scope = Annotated[str, typer.Option(help="The user or tenant.")]
Grants = Annotated[list[str] | None, typer.Option(help="Allow APP, APP#ELEMENT or APP:VERB for this run. Repeatable.")]


def embeddings_for(lexical: bool) -> EmbeddingsOption:
    return None if lexical else "auto"


def show(*parts: RenderableType) -> None:
    """Print strings as they are: a server's text is never markup or an escape code."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 110)
    for part in parts:
        if isinstance(part, str):
            console.print(Text(printable(part)), soft_wrap=not console.is_terminal)
        else:
            console.print(part, soft_wrap=False)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: object, *_: Any, **__: Any) -> None:
    note(f"warning: {message}")


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_result(as_json: bool, value: Any, *parts: RenderableType) -> None:
    """Print a command's result: `value` under `--json`, and otherwise `parts`."""
    if as_json:
        show_json(value)
    else:
        show(*parts)


def table(headings: list[str], rows: list[list[Any]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column, heading in enumerate(headings):
        numeric = bool(rows) and not isinstance(rows[0][column], str)
        result.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(_cell, row))
    return result


def _cell(value: Any) -> Text:
    if isinstance(value, str):
        return Text(" ".join(printable(value).split()))
    if isinstance(value, float):
        return Text(f"{value:.2f}")
    return Text(f"{value:,}")
