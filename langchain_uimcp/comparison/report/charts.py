"""Charts as inline SVG. Colours come from the page's style sheet, so they follow light and dark."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

from langchain_uimcp.comparison.replay.results import PlayedConversation
from langchain_uimcp.schema.prose import printable, shorten

_COLOURS = 9
_MAX_ROWS, _MAX_TURNS = 45, 100


def safe(text: object) -> str:
    return escape(printable(str(text)))


def series_class(number: int) -> str:
    return f"s{number % _COLOURS}"


def bars(rows: Mapping[str, tuple[int, int]]) -> str:
    """Draw a bar for each name: its schema tokens and, paler, all of its overhead."""
    left, width = 180, 420
    top = max(max(pair) for pair in rows.values()) or 1
    first = next(iter(rows.values()))[1]
    parts = []
    for number, (name, (schemas, overhead)) in enumerate(rows.items()):
        y, colour = 4 + 30 * number, series_class(number)
        label = f"{overhead:,}"
        if number and overhead:
            label += f" ({first / overhead:.1f}×)"
        if overhead > schemas:
            label += f", {schemas:,} bound"
        parts += [
            _text(left - 8, y + 15, shorten(name, 26), "end"),
            f'<rect class="{colour} pale" x="{left}" y="{y}" width="{width * overhead / top:.1f}" height="21"/>',
            f'<rect class="{colour}" x="{left}" y="{y}" width="{max(width * schemas / top, 1):.1f}" height="21"/>',
            _text(left + width * max(schemas, overhead) / top + 6, y + 15, label),
        ]
    return _svg(780, 30 * len(rows) + 4, "Schema tokens per model call", parts)


def lines(
    title: str, series: Mapping[str, Sequence[float]], label: Callable[[float], str], *, log: bool = False
) -> str:
    """Draw a line for each name, with a value for each turn."""
    left, right, top, bottom = 56, 388, 10, 212
    values = [value for each in series.values() for value in each]
    ticks = _log_ticks(values) if log else _linear_ticks(max(values, default=0))
    turns = max(map(len, series.values()))

    def scale(value: float) -> float:
        return math.log10(max(value, ticks[0])) if log else value

    def x(turn: int) -> float:
        if turns <= 1:
            return (left + right) / 2
        return left + (right - left) * ((turn - 1) / (turns - 1))

    def y(value: float) -> float:
        return bottom - (bottom - top) * (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))

    parts = [_text((left + right) / 2, bottom + 34, "turn", "middle")]
    for tick in ticks:
        parts.append(f'<line class="rule" x1="{left}" x2="{right}" y1="{y(tick):.1f}" y2="{y(tick):.1f}"/>')
        parts.append(_text(left - 6, y(tick) + 4, label(tick), "end"))
    parts += [_text(x(turn), bottom + 17, turn, "middle") for turn in _turn_ticks(turns, 7)]
    for number, (name, each) in enumerate(series.items()):
        points = " ".join(f"{x(turn):.1f},{y(value):.1f}" for turn, value in enumerate(each, 1))
        shape = f"{series_class(number)} line"
        if len(each) == 1:
            points = f"{points} {points}"
            shape += " dot"
        parts.append(f'<polyline class="{shape}" points="{points}"><title>{safe(name)}</title></polyline>')
    return _svg(400, bottom + 40, title, parts)


def grid(played: PlayedConversation) -> str:
    """Draw a conversation with a row for each tool and a column for each turn."""
    steps = [step for step in played.steps if step.turn <= _MAX_TURNS]
    marks = {
        kind: {(tool, step.turn) for step in steps for tool in getattr(step, kind)}
        for kind in ("shown", "found", "called")
    }
    tools = list(dict.fromkeys(t for kind in ("called", "found", "shown") for s in steps for t in getattr(s, kind)))
    rows = {tool: row for row, tool in enumerate(tools[:_MAX_ROWS])}
    turns = max((step.turn for step in steps), default=1)
    left, size = 230, min(18, 540 / turns)
    parts = [_text(left + (turn - 0.5) * size, 12, turn, "middle") for turn in _turn_ticks(turns, 15)]
    parts += [_text(left - 8, 32 + 16 * row, shorten(tool, 34), "end") for tool, row in rows.items()]
    for kind, cells in marks.items():
        for tool, turn in sorted(cell for cell in cells if cell[0] in rows):
            x, y = left + (turn - 1) * size, 20 + 16 * rows[tool]
            if kind == "called":
                position = f'cx="{x + size / 2 - 0.5:.1f}" cy="{y + 7.5}" r="{min(3.5, size / 2.5):.1f}"'
                parts.append(f'<circle class="called" {position}/>')
            else:
                parts.append(f'<rect class="{kind}" x="{x:.1f}" y="{y}" width="{size - 1:.1f}" height="15"/>')
    height = 24 + 16 * len(rows)
    if len(tools) > len(rows):
        height += 18
        parts.append(_text(left - 8, height - 6, f"and {len(tools) - len(rows):,} more tools", "end"))
    return _svg(780, height, f"Tools by turn in {played.id}", parts)


def _turn_ticks(turns: int, most: int) -> list[int]:
    step = max(round(_round_step(turns / most)), 1)
    ticks = {1, *range(step, turns + 1, step)}
    if step == 2:  # its label would touch the first
        ticks.discard(2)
    return sorted(ticks)


def _round_step(least: float) -> float:
    power: float = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _linear_ticks(top: float) -> list[float]:
    step = _round_step((top or 1) / 5)
    return [step * number for number in range(math.ceil((top or 1) / step) + 1)]


def _log_ticks(values: Sequence[float]) -> list[float]:
    powers = [math.log10(value) for value in values if value > 0] or [0]
    low = math.floor(min(powers))
    return [10**power for power in range(low, max(math.ceil(max(powers)), low + 1) + 1)]


def _text(x: float, y: float, text: object, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{safe(text)}</text>'


def _svg(width: int, height: int, title: str, parts: Sequence[str]) -> str:
    return f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{safe(title)}">{"".join(parts)}</svg>'
