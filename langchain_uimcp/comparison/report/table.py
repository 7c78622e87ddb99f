"""A report's tables, as cells of text. The first row of each has the headings."""

from langchain_uimcp.comparison.report.findings import Findings
from langchain_uimcp.comparison.report.recommendation import dollars, main_rows, seconds

Cells = list[list[str]]


def main_table(report: Findings) -> Cells:
    """Return the main rows. Each first cell has a label and, on a second line, the strategy's name."""
    headings = [
        "",
        "Bill per month",
        "Bill per conversation",
        "Tool tokens per call",
        "Searches per 100 tool calls",
        "Added wait",
    ]
    rows = [
        [
            f"{row.label}\n{row.strategy}",
            dollars(row.usd_per_month),
            dollars(row.usd_per_conversation),
            f"{row.tool_tokens_per_call:,}",
            f"{row.searches_per_100_calls:.1f}",
            seconds(row.added_seconds),
        ]
        for row in main_rows(report)
    ]
    return [headings, *rows]


def costly_table(report: Findings) -> Cells:
    rows = [
        [tool.name, f"{tool.searches:,}", f"{tool.held_back:,}", f"{tool.invalid_calls:,}"]
        for tool in report.costly_tools
    ]
    return [["", "Searches", "Calls held back", "Invalid calls in the log"], *rows]


def costly_title(report: Findings) -> str:
    if ours := report.best_of("ours"):
        return f"Tools that cost the most searches under {ours.name}, or were called wrongly"
    return "Tools that cost the most searches, or were called wrongly"


def full_table(report: Findings) -> Cells:
    reach = {"replay": ["Misses", "Failed"], "live": ["Chose recorded"]}[report.kind]
    table = [["", "Bound tokens", "Tool tokens", "Searches", *reach, "Bill, no cache", "Bill, cached"]]
    for name, row in report.figures.items():
        cells = {
            "Misses": f"{row['misses']:.1f}",
            "Failed": str(row["failed"]),
            "Chose recorded": f"{row['reach']:.0%}",
        }
        tokens = [f"{row['bound']:,}", f"{row['overhead']:,}", f"{row['finds']:.1f}"]
        bills = [dollars(row["uncached_usd"]), dollars(row["cached_usd"])]
        table.append([name, *tokens, *(cells[key] for key in reach), *bills])
    return table


MAIN_LEGEND = (
    "Tool tokens are all that a model call is sent besides the conversation itself: schemas, lists of tools and "
    "searches. The wait is per conversation."
)


def full_legend(report: Findings) -> str:
    text = (
        "Tokens are per model call: bound tokens are the schemas in the request's tool list, and tool tokens are all "
        "that is not the conversation itself. Bills are per conversation, and searches per 100 tool calls."
    )
    if report.kind == "replay":
        text += " Misses, per 100 too, were reached only by exact name; failed calls were never reached."
    elif report.kind == "live":
        text += " Chose recorded is the share of the recorded calls whose tool the model also chose."
    return text
