"""The verdict on live arms, as users print and save it."""

import json
from dataclasses import asdict, dataclass, field

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from langchain_uimcp._files import StrPath, write_text
from langchain_uimcp._fork import cached_property
from langchain_uimcp.comparison.langsmith.arms import Arm
from langchain_uimcp.comparison.langsmith.intervals import Difference
from langchain_uimcp.comparison.langsmith.traces import DateRange
from langchain_uimcp.comparison.langsmith.verdict import MEASURES, Verdict, finished, successful_calls
from langchain_uimcp.comparison.replay.costly_tools import CostlyTool, costly_tools
from langchain_uimcp.comparison.replay.results import figures
from langchain_uimcp.comparison.report.charts import safe
from langchain_uimcp.comparison.report.findings import Assumptions
from langchain_uimcp.comparison.report.page import document, styled
from langchain_uimcp.comparison.report.terminal import plain_text
from langchain_uimcp.schema.prose import printable
from langchain_uimcp.schema.walk import Json

_VERSION = 1
_TITLE = "What each arm took"
_LEGEND = (
    "Figures are for each finished conversation, and include what the unfinished ones took. "
    "A difference from the control has its 95% interval in brackets."
)
_LEFT_OUT = {
    "running_conversations": "Conversations that are still running are left out: {}.",
    "switched_conversations": (
        "Conversations that switched arms: {}. Their failed runs and tool errors count in the arm that had them, "
        "and their other figures in none."
    ),
    "runs_without_policy": "Runs that name no policy are left out: {}.",
    "failed_runs_without_arm": (
        "Runs that failed before they named an arm: {}. An arm is recommended only if it would be with all of them."
    ),
}

Cells = list[list[str]]


@dataclass(repr=False)
class TracesReport:
    """Print it, `save` it as HTML or JSON, or leave it as the last value of a notebook cell.

    `report["off"]` gives one arm's figures. The first arm is the control.
    """

    verdict: Verdict
    dates: DateRange
    assumptions: Assumptions
    tokenizer: str
    # A replay's report has these too. Traces show what ran, so there is no code to paste and no call to leave out.
    code: str = ""
    unread: dict[str, int] = field(default_factory=dict)
    unknown_tools: dict[str, int] = field(default_factory=dict)
    invalid_calls: dict[str, int] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    @cached_property
    def figures(self) -> dict[str, Json]:
        """The figures of each arm, by its name."""
        return {arm.name: self._figures_of(arm) for arm in self.verdict.arms}

    def __getitem__(self, arm: str) -> Json:
        return self.figures[arm]

    @property
    def recommendation(self) -> str:
        """Which arm to use and why, or why the traces do not tell."""
        return " ".join(self._answer())

    @property
    def costly_tools(self) -> list[CostlyTool]:
        """The tools that took the most searches and holds outside the control."""
        outcome = self.verdict.arms[1].outcome
        for arm in self.verdict.arms[2:]:
            outcome.conversations += arm.outcome.conversations
        return costly_tools(outcome, {})

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = [_LEFT_OUT[key].format(count) for key, count in asdict(self.verdict.left_out).items() if count]
        for arm in self.verdict.arms:
            if len(arm.policies) > 1:
                policies = ", ".join(f"{policy} {calls}" for policy, calls in arm.policies.most_common())
                notes.append(f"{arm.name} is judged as one arm. Its model calls by policy: {policies}.")
            if estimated := sum(each.estimated_calls for each in arm.conversations):
                notes.append(f"Model calls of {arm.name} with no usage, whose bill is an estimate: {estimated}.")
        return notes

    def to_dict(self, *, steps: bool = False) -> Json:
        """Return the report as JSON. With `steps`, include every model call of every conversation."""
        arms = self.verdict.arms
        data = {
            "version": _VERSION,
            "kind": "traces",
            "recommendation": {"use": self.verdict.use, "text": self.recommendation, "code": self.code},
            "summary": [{"strategy": arm.name, **self[arm.name]["per_finished"]} for arm in arms],
            "control": arms[0].name,
            "left_out": asdict(self.verdict.left_out),
            "notes": self.notes,
            "unread": self.unread,
            "unknown_tools": self.unknown_tools,
            "forbidden_calls": {},
            "invalid_calls": self.invalid_calls,
            "costly_tools": [asdict(tool) for tool in self.costly_tools],
            "always": None,
            "method": self._method(),
            "search_rule": None,
            "assumptions": asdict(self.assumptions),
            "tokenizer": self.tokenizer,
            "prices": asdict(self.verdict.prices),
            "strategies": self.figures,
        }
        if steps:
            return data | {"conversations": {arm.name: _conversations(arm) for arm in arms}}
        return data

    def to_html(self) -> str:
        """Return one page that loads nothing and runs no script."""
        return document(_TITLE, self._repr_html_())

    def save(self, path: StrPath) -> None:
        """Write JSON, with every step, to a path that ends in `.json`, and HTML to any other."""
        if str(path).lower().endswith(".json"):
            write_text(path, json.dumps(self.to_dict(steps=True), ensure_ascii=False))
        else:
            write_text(path, self.to_html())

    def summary(self, *, unfolded: bool = False) -> Group:
        """Return the report for a terminal. With `unfolded`, it has each arm's totals too."""
        headline, *details = self._answer()
        tables = [self._main_cells(), self._costly_cells()]
        if unfolded:
            tables.append(self._total_cells())
        return Group(
            Text(printable(headline), style="bold"),
            *(Text(printable(text)) for text in details),
            *(_terminal_table(cells) for cells in tables if cells[1:]),
            *(Text(printable(text)) for text in [_LEGEND, *self.notes, *self._method()]),
        )

    def __repr__(self) -> str:
        return plain_text(self.summary())

    def _repr_html_(self) -> str:
        headline, *details = self._answer()
        parts = [
            f'<h1>{_TITLE}</h1><div class="advice">{_paragraphs([headline], "headline")}{_paragraphs(details)}</div>',
            _html_table(self._main_cells()),
            _paragraphs([_LEGEND], "small"),
            _paragraphs(self.notes, "note"),
            _html_table(self._costly_cells()),
            "<h2>How this was measured</h2>",
            _paragraphs(self._method(), "small"),
            f'<details class="fold"><summary>Totals</summary>{_html_table(self._total_cells())}</details>',
        ]
        return styled(parts)

    def _figures_of(self, arm: Arm) -> Json:
        verdict, conversations = self.verdict, arm.conversations
        attempted = sum(each.attempted_calls for each in conversations)
        worked = sum(map(successful_calls, conversations))
        differences = {key: verdict.difference(arm, key) for key in MEASURES if arm is not verdict.arms[0]}
        return figures(arm.outcome.conversations, verdict.prices) | {
            "conversations": len(conversations),
            "finished": finished(arm),
            "runs": sum(each.runs for each in conversations),
            "failed_runs": sum(each.failed_runs for each in conversations),
            "tool_errors": sum(each.tool_errors for each in conversations),
            "failed": attempted - worked,
            "reach": round(worked / attempted, 4) if attempted else None,
            "holds": sum(each.holds for each in conversations),
            "seconds": round(sum(each.seconds for each in conversations), 3),
            "policies": dict(arm.policies),
            "per_finished": {key: verdict.mean(arm, key) for key in MEASURES},
            "differences": {key: change._asdict() if change else None for key, change in differences.items()},
        }

    def _answer(self) -> list[str]:
        """Return the headline, and then the sentences that explain it."""
        verdict, use = self.verdict, self.verdict.use
        reasons = [judgement.reason for judgement in verdict.judgements.values()]
        if use is None:
            return ["These traces give no recommendation.", *reasons]
        if use == verdict.arms[0].name:
            return [f"Keep {use}.", *reasons]
        change, volume = self[use]["differences"], self.assumptions.conversations_a_month
        saving = f"It saves ${-change['cached_usd']['difference'] * volume:,.2f} a month"
        return [
            f"The traces show a saving: use {use}.",
            *reasons,
            f"{saving}, at {volume:,.0f} conversations a month.",
            f"The time that a conversation takes changes by {change['seconds']['difference']:+.2f} s.",
        ]

    def _method(self) -> list[str]:
        prices = ", ".join(f"{kind} ${price:g}" for kind, price in asdict(self.verdict.prices).items())
        method = [
            f"Measured on the runs that started {self.dates}. Traces do not show whether an answer was right.",
            f"Every model is priced alike, for a million tokens: {prices}.",
        ]
        if not self.assumptions.input_price_given:
            method.append("The input price is assumed. Give yours with --price input=DOLLARS.")
        return method

    def _main_cells(self) -> Cells:
        control, *others = self.verdict.arms
        rows = [["", control.name], ["Finished conversations", self._finished_cell(control)]]
        rows += [[each.label, _amount(key, self.verdict.mean(control, key))] for key, each in MEASURES.items()]
        for arm in others:
            rows[0] += [arm.name, "Difference"]
            rows[1] += [self._finished_cell(arm), ""]
            for row, key in zip(rows[2:], MEASURES, strict=True):
                row += [_amount(key, self.verdict.mean(arm, key)), _change(key, self.verdict.difference(arm, key))]
        return rows

    def _finished_cell(self, arm: Arm) -> str:
        return f"{finished(arm):,} of {len(arm.conversations):,}"

    def _costly_cells(self) -> Cells:
        rows = [[tool.name, str(tool.searches), str(tool.held_back)] for tool in self.costly_tools]
        return [["Costly tools", "Searches", "Held back"], *rows]

    def _total_cells(self) -> Cells:
        keys = [key for key, value in self[self.verdict.arms[0].name].items() if not isinstance(value, dict)]
        return [["", *self.figures], *([key, *(str(row[key]) for row in self.figures.values())] for key in keys)]


def _conversations(arm: Arm) -> list[Json]:
    rows = [asdict(each) for each in arm.conversations]
    return [row.pop("played") | row for row in rows]


def _amount(key: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "-"
    if key == "cached_usd":
        return f"${value:{sign}.4f}".replace("$-", "-$").replace("$+", "+$")
    return f"{value:{sign}.2f}"


def _change(key: str, change: Difference | None) -> str:
    if change is None:
        return "-"
    size, low, high = (_amount(key, value, "+") for value in change)
    if change.low is None:
        return f"{size} (too few runs)"
    return f"{size} ({low} to {high})"


def _terminal_table(cells: Cells) -> Table:
    headings, *rows = ([Text(printable(cell)) for cell in row] for row in cells)
    table = Table(box=box.SIMPLE_HEAD)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _paragraphs(texts: list[str], kind: str = "") -> str:
    return "".join(f'<p class="{kind}">{safe(text)}</p>' for text in texts)


def _html_table(cells: Cells) -> str:
    headings, *rows = ([safe(cell) for cell in row] for row in cells)
    if not rows:
        return ""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = ""
    for label, *values in rows:
        body += f'<tr><th scope="row">{label}</th>{"".join(f"<td>{value}</td>" for value in values)}</tr>'
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
