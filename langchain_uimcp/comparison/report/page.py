"""A report as HTML."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import accumulate
from statistics import fmean

from langchain_uimcp.comparison.replay.results import Outcome
from langchain_uimcp.comparison.report import caveats, charts, table
from langchain_uimcp.comparison.report.charts import safe
from langchain_uimcp.comparison.report.findings import Findings
from langchain_uimcp.comparison.report.recommendation import always_advice, answer
from langchain_uimcp.providers.prices import Prices

_TITLE = "What your tools cost"
_CONVERSATIONS_DRAWN = 3


def page(report: Findings) -> str:
    style = "<style>body { margin: 0; background: light-dark(#fff, #14171b); }</style>"
    return document(_TITLE, fragment(report), style)


def document(title: str, body: str, head: str = "") -> str:
    """Return a whole page, which may load nothing and run no script."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{title}</title>{head}</head><body>{body}</body></html>"
    )


def fragment(report: Findings) -> str:
    """Return the report as an element whose styles apply to itself alone, so that it can sit in a notebook."""
    parts = [f"<h1>{_TITLE}</h1>", *_answer(report), *_tools(report), "<h2>How this was measured</h2>"]
    parts += [_paragraph(text, "small") for text in caveats.method(report)]
    if report.figures:
        parts += [_folded("Every strategy", _strategies(report)), _folded("Charts", _figures(report))]
    return styled(parts)


def styled(parts: Iterable[str]) -> str:
    """Return the parts in one element, with the style sheet that applies to it."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return f'<style>{style}</style><div class="uimcp">{"".join(parts)}</div>'


def _answer(report: Findings) -> list[str]:
    said = answer(report)
    box = [_paragraph(said.headline, "headline"), _code(said.code), *map(_paragraph, said.details)]
    parts = [f'<div class="advice">{"".join(box)}</div>']
    if report.figures:
        parts += [_table(table.main_table(report), "main"), _paragraph(table.MAIN_LEGEND, "small")]
    return parts + [_paragraph(note, "note") for note in caveats.notes(report)]


def _tools(report: Findings) -> list[str]:
    parts = []
    if report.costly_tools:
        parts += [f"<h2>{safe(table.costly_title(report))}</h2>", _table(table.costly_table(report), "costly")]
    if advice := always_advice(report):
        parts += [_paragraph(advice.text), _code(advice.code)]
    return parts


def _strategies(report: Findings) -> list[str]:
    return [
        _table(table.full_table(report), "full"),
        _paragraph(table.full_legend(report), "small"),
        *(f'<p class="small"><b>{safe(each.name)}</b> {each.about}.</p>' for each in report.outcomes if each.about),
    ]


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{safe(text)}</p>'


def _code(code: str) -> str:
    return f"<pre>{safe(code)}</pre>" if code else ""


def _folded(title: str, parts: Iterable[str]) -> str:
    return f'<details class="fold"><summary>{title}</summary>{"".join(parts)}</details>'


def _table(cells: table.Cells, kind: str) -> str:
    (_, *headings), *rows = cells
    body = ""
    for first, *values in rows:
        label, _, name = first.partition("\n")
        data = (f'<td data-label="{heading}">{value}</td>' for heading, value in zip(headings, values, strict=True))
        body += f'<tr><th scope="row">{safe(label)} <small>{safe(name)}</small></th>{"".join(data)}</tr>'
    head = "".join(f"<th>{heading}</th>" for heading in ("", *headings))
    return f'<div class="wide"><table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _figures(report: Findings) -> list[str]:
    outcomes = {outcome.name: outcome for outcome in report.outcomes if not outcome.error}
    tokens = {name: (row["bound"], row["overhead"]) for name, row in report.figures.items()}
    return [
        "<h2>Tokens per model call</h2>",
        '<p class="small">All tool tokens, and how many times fewer. The solid part is the bound schemas.</p>',
        f'<div class="wide">{charts.bars(tokens)}</div>',
        "<h2>By turn</h2>",
        _key({name: charts.series_class(number) for number, name in enumerate(outcomes)}),
        f'<div class="pair">{"".join(_line_charts(outcomes, report.prices))}</div>',
        "<h2>Sent, found and called</h2>",
        '<p class="small">The conversations with the most calls, a row for each tool and a column for each turn.</p>',
        _key({"full schema sent": "shown", "found by a search": "found", "called": "called"}),
        *_grids(outcomes, report.best(cached=report.assumes_cache)),
    ]


def _line_charts(outcomes: Mapping[str, Outcome], prices: Prices) -> list[str]:
    overhead = {name: _overhead_by_turn(outcome) for name, outcome in outcomes.items()}
    drawn = [_line_chart("Tool tokens per model call, log scale", overhead, "{:,.0f}", log=True)]
    for title, cached in (("Bill so far, no cache", False), ("Bill so far, with a prompt cache", True)):
        bills = {name: _bill_by_turn(outcome, prices, cached) for name, outcome in outcomes.items()}
        drawn.append(_line_chart(title, bills, "${:.3g}", log=False))
    return drawn


def _line_chart(title: str, series: Mapping[str, list[float]], label: str, *, log: bool) -> str:
    return f"<figure><figcaption>{title}</figcaption>{charts.lines(title, series, label.format, log=log)}</figure>"


def _grids(outcomes: Mapping[str, Outcome], best: str | None) -> list[str]:
    """Draw each strategy's busiest conversations. Only the best strategy's first is unfolded."""
    drawn = []
    for name, outcome in outcomes.items():
        busiest = sorted(outcome.conversations, key=lambda each: -each.tool_calls)[:_CONVERSATIONS_DRAWN]
        for number, played in enumerate(busiest):
            opening = "<details open>" if name == best and number == 0 else "<details>"
            drawn.append(
                f"{opening}<summary>{safe(name)}: {safe(played.id)}</summary>"
                f'<div class="wide">{charts.grid(played)}</div></details>'
            )
    return drawn


def _key(classes: Mapping[str, str]) -> str:
    items = "".join(f'<span><i class="{name}"></i>{safe(label)}</span>' for label, name in classes.items())
    return f'<p class="small key">{items}</p>'


def _overhead_by_turn(outcome: Outcome) -> list[float]:
    turns: dict[int, list[int]] = defaultdict(list)
    for step in outcome.steps:
        turns[step.turn].append(step.overhead)
    return [fmean(turns[turn] or [0]) for turn in range(1, max(turns, default=0) + 1)]


def _bill_by_turn(outcome: Outcome, prices: Prices, cached: bool) -> list[float]:
    """Return the mean bill so far. Ended conversations count, so that the last value is the table's figure."""
    turns: dict[int, float] = defaultdict(float)
    for step in outcome.steps:
        turns[step.turn] += step.cost(prices, cached=cached) / len(outcome.conversations)
    return list(accumulate(turns[turn] for turn in range(1, max(turns, default=0) + 1)))
