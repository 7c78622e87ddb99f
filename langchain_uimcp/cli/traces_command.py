"""`uimcp traces`."""

from typing import Annotated

import typer

from langchain_uimcp.cli.compare_commands import Html, PriceList, ProviderName, Volume, parse_prices
from langchain_uimcp.cli.output import AsJson, show, show_json
from langchain_uimcp.comparison.langsmith.projects import compare_projects
from langchain_uimcp.comparison.report.findings import CONVERSATIONS_A_MONTH, ROUND_TRIP_SECONDS


def traces(
    before: Annotated[
        str, typer.Argument(help="The control's LangSmith project. Alone, it is split by policy.", show_default=False)
    ],
    after: Annotated[str | None, typer.Argument(help="The project to put beside it.", show_default=False)] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="The first day or time, as 2026-03-01.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last day, or the time to stop at.")] = None,
    provider: ProviderName = "default",
    price: PriceList = None,
    conversations_a_month: Volume = CONVERSATIONS_A_MONTH,
    round_trip_seconds: Annotated[float, typer.Option(min=0, hidden=True)] = ROUND_TRIP_SECONDS,
    unfolded: Annotated[bool, typer.Option("--all", help="Also print each arm's totals.")] = False,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Judge a canary by its LangSmith traces: one project's policies against off, or two projects."""
    report = compare_projects(
        before,
        after,
        since=since,
        until=until,
        provider=provider,
        prices=parse_prices(price),
        conversations_a_month=conversations_a_month,
        round_trip_seconds=round_trip_seconds,
    )
    if as_json:
        show_json(report.to_dict())
    else:
        show(report.summary(unfolded=unfolded))
    if html:  # after printing, so that a bad path does not lose a long read
        report.save(html)
