"""`uimcp traces`."""

from typing import Annotated

import typer

from langchain_uimcp.cli.compare_commands import (
    Html,
    PriceList,
    ProviderName,
    Unfolded,
    Volume,
    Wait,
    _present,
    parse_prices,
)
from langchain_uimcp.cli.output import AsJson
from langchain_uimcp.comparison.langsmith.projects import compare_projects
from langchain_uimcp.comparison.report.findings import CONVERSATIONS_A_MONTH, ROUND_TRIP_SECONDS


def traces(
    before: Annotated[str, typer.Argument(help="The LangSmith project to measure against.", show_default=False)],
    after: Annotated[str, typer.Argument(help="The project to put beside it.", show_default=False)],
    provider: ProviderName = "default",
    price: PriceList = None,
    conversations_a_month: Volume = CONVERSATIONS_A_MONTH,
    round_trip_seconds: Wait = ROUND_TRIP_SECONDS,
    unfolded: Unfolded = False,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Compare what two LangSmith projects really sent."""
    report = compare_projects(
        before,
        after,
        provider=provider,
        prices=parse_prices(price),
        conversations_a_month=conversations_a_month,
        round_trip_seconds=round_trip_seconds,
    )
    _present(report, html, as_json, unfolded)
