"""A report as text."""

import io
import textwrap
from collections.abc import Iterator

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from langchain_uimcp.comparison.report import caveats, table
from langchain_uimcp.comparison.report.findings import Findings
from langchain_uimcp.comparison.report.recommendation import always_advice, answer, main_rows
from langchain_uimcp.schema.prose import printable


def summary(report: Findings, *, unfolded: bool = False) -> Group:
    """Return the report. `unfolded` adds the figures of every strategy."""
    return Group(*_answer(report), *_tools(report), *_method(report), *_others(report, unfolded))


def plain_text(report: RenderableType) -> str:
    """Return what a terminal of 100 columns would show, with no colour."""
    text = io.StringIO()
    Console(file=text, width=100, force_jupyter=False, force_terminal=False).print(report)
    return "\n".join(line.rstrip() for line in text.getvalue().split("\n")).strip()


def _answer(report: Findings) -> Iterator[RenderableType]:
    said = answer(report)
    yield _text(said.headline, "bold")
    if said.code:
        yield _text(f"\n{said.code}\n", "cyan")
    yield from map(_text, said.details)
    if report.figures:
        yield _table(table.main_table(report))
        yield _text(table.MAIN_LEGEND, "dim")
    yield from (_text(note, "yellow") for note in caveats.notes(report))


def _tools(report: Findings) -> Iterator[RenderableType]:
    if report.costly_tools:
        yield _text(f"\n{table.costly_title(report)}", "bold")
        yield _table(table.costly_table(report))
    if advice := always_advice(report):
        yield _text(advice.text)
        if advice.code:
            yield _text(f"\n{advice.code}", "cyan")


def _method(report: Findings) -> Iterator[RenderableType]:
    yield _text("\nHow this was measured", "bold")
    yield from map(_text, caveats.method(report))


def _others(report: Findings, unfolded: bool) -> Iterator[RenderableType]:
    shown = {row.strategy for row in main_rows(report)}
    if unfolded and report.figures:
        yield _text("\nEvery strategy", "bold")
        yield _table(table.full_table(report))
        yield _text(table.full_legend(report), "dim")
        yield from (_text(f"{each.name} {each.about}.", "dim") for each in report.outcomes if each.about)
    elif others := len(report.figures.keys() - shown):
        noun = "strategy was" if others == 1 else "strategies were"
        yield _text(f"\n{others} more {noun} played. See --all, the HTML page or the JSON.", "dim")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _table(cells: table.Cells) -> Table:
    headings, *rows = cells
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    result.add_column(overflow="fold")
    for heading in headings[1:]:  # narrow columns keep the table within 80 characters
        result.add_column("\n".join(textwrap.wrap(heading, 8, break_long_words=False)), justify="right", no_wrap=True)
    for row in rows:
        result.add_row(*map(_text, row))
    return result
