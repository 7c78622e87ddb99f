"""Says why each tool was or was not sent on a call."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from langchain_uimcp.access.view import Tier, ToolView
from langchain_uimcp.catalog.tool import Form
from langchain_uimcp.prompt.listing import Detail
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.select import Reason, Selection
from langchain_uimcp.schema.tokens import tokenizer

_UNBOUND_SHOWN = 10


@dataclass(frozen=True)
class Verdict:
    """Why one tool was sent or not. `tokens` is what it takes in the form it was sent in, or would take."""

    id: str
    name: str
    bound: bool
    reason: Reason
    tier: Tier
    recency: float
    context: float
    priority: float
    tokens: int


@dataclass(frozen=True)
class Explanation:
    """A verdict for every tool, the bound ones first. Index it by id or name, or print it."""

    policy: str
    tokenizer: str
    tools: Sequence[Verdict]

    def __iter__(self) -> Iterator[Verdict]:
        return iter(self.tools)

    def __getitem__(self, tool: str) -> Verdict:
        for verdict in self.tools:
            if tool in (verdict.id, verdict.name):
                return verdict
        raise KeyError(tool)

    def __str__(self) -> str:
        bound = [verdict for verdict in self.tools if verdict.bound]
        rows = self.tools[: len(bound) + _UNBOUND_SHOWN]
        listed = sum(verdict.reason in ("listed", "listed by name") for verdict in self.tools)
        width = max((len(verdict.name) for verdict in rows), default=4)
        tokens = sum(verdict.tokens for verdict in bound)
        heading = f"{self.policy}: {len(bound)} of {len(self.tools)} tools, {tokens:,} tokens ({self.tokenizer})"
        if listed:
            heading += f"; {listed} more listed"
        lines = [heading, f"  {'tool':{width}}  tier      recency  context  priority  tokens  why"]
        lines += [
            f"{'+' if v.bound else '-'} {v.name:{width}}  {v.tier:8}  {v.recency:7.2f}  {v.context:7.2f}  "
            f"{v.priority:8.2f}  {v.tokens:6}  {v.reason}"
            for v in rows
        ]
        if len(rows) < len(self.tools):
            lines.append(f"  and {len(self.tools) - len(rows)} more")
        return "\n".join(lines)


def explain(
    selection: Selection,
    view: ToolView,
    settings: Settings,
    shown: Collection[str],
    form: Form,
    unbound: int | None,
    listed: Mapping[str, Detail],
) -> Explanation:
    """Give a verdict on each tool that was sent, and on the best `unbound` of the others, or on all if it is `None`."""
    snapshot = view.snapshot
    sent = {row for row, pick in selection.picks.items() if pick.form != "line"}
    sent |= {snapshot.row[tool] for tool in shown if listed.get(tool) != "signature"}
    ranked = np.argsort(-selection.priority, kind="stable").tolist()
    rest = [row for row in ranked if row not in sent and view.existing[row]]
    verdicts = []
    for row in [*(row for row in ranked if row in sent), *rest[:unbound]]:
        entry = snapshot.entries[row]
        pick, priority = selection.picks.get(row), float(selection.priority[row])
        detail, counted_form = listed.get(entry.id, "count"), form
        reason: Reason
        if pick:
            reason, counted_form = pick.reason, pick.form
        elif not view.visible[row]:
            reason = "archived"
        elif row in sent:
            reason = "sent earlier"
        elif detail == "name":
            reason = "listed by name"
        elif detail != "count":
            reason, counted_form = "listed", "line"
        elif row in selection.refusals:
            reason = selection.refusals[row]
        elif priority < settings.threshold:
            reason = "below threshold"
        else:
            reason = "beyond top_k"
        verdicts.append(
            Verdict(
                entry.id,
                entry.name,
                row in sent,
                reason,
                view.tier(row),
                float(selection.recency[row]),
                float(selection.context[row]),
                priority,
                entry.tokens(counted_form, settings.provider.style),
            )
        )
    return Explanation(settings.mode, tokenizer(settings.provider.tokenizer).name, verdicts)
