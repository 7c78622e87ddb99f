"""`uimcp demo` and `uimcp compare`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from langchain_uimcp._files import read_json
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.cli.output import AsJson, Lexical, embeddings_for, show, show_json
from langchain_uimcp.comparison import api
from langchain_uimcp.comparison.replay.replay import ReplaySetup, Workload
from langchain_uimcp.comparison.replay.strategies import EMBEDDING_PEERS, PEERS, POLICIES, ToolRules, strategies_for
from langchain_uimcp.comparison.report.findings import CONVERSATIONS_A_MONTH, ROUND_TRIP_SECONDS, Assumptions
from langchain_uimcp.comparison.report.report import Report
from langchain_uimcp.comparison.report.snippets import Snippets
from langchain_uimcp.comparison.report.terminal import summary
from langchain_uimcp.comparison.runner import Runner
from langchain_uimcp.comparison.sources import load_conversations
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.ranking.policy import Provider

_DEMO = Path(__file__).with_name("demo_data")

Html = Annotated[Path | None, typer.Option(help="Also write the report as one HTML page.")]
PriceList = Annotated[
    list[str] | None,
    typer.Option(
        "--price",
        metavar="KIND=DOLLARS",
        help="Per million tokens of input, output, cache_read or cache_write. Repeat it for each.",
    ),
]
ProviderName = Annotated[
    str, typer.Option(help="openai, anthropic, google..., or provider:name for one model's cache prices.")
]
Volume = Annotated[int, typer.Option(min=0, help="The volume at which to state bills and savings.")]
Wait = Annotated[float, typer.Option(min=0, help="How long one more model call keeps a user waiting.")]
Unfolded = Annotated[bool, typer.Option("--all", help="Also print the figures of every strategy.")]


def demo(
    conversations_a_month: Volume = CONVERSATIONS_A_MONTH,
    round_trip_seconds: Wait = ROUND_TRIP_SECONDS,
    unfolded: Unfolded = False,
    html: Html = None,
    lexical: Lexical = False,
    as_json: AsJson = False,
) -> None:
    """Play a scripted coding conversation against 90 tools on local MCP servers. Needs no key."""
    assumptions = Assumptions(conversations_a_month, round_trip_seconds)
    servers = {
        name: {"command": sys.executable, "args": ["-P", str(_DEMO / "server.py"), name]}
        for name in read_json(_DEMO / "catalog.json")["servers"]
    }
    options = {"embeddings": embeddings_for(lexical), "fail_fast": True, "connect_timeout": 120}
    with Catalog.from_mcp({"mcpServers": servers}, **options) as catalog:  # type: ignore[arg-type]
        snapshot = catalog.internal.snapshot()
        setup = ReplaySetup(snapshot, snapshot.embedder.if_working() if snapshot.embedder else None, run_tools=True)
        workload = Workload.of(load_conversations(_DEMO / "conversation.jsonl"), snapshot)
        snippets = Snippets(ToolRules(), embeddings="None" if lexical else "")
        runner = Runner(setup, workload, Prices.of({}, Provider()), assumptions, snippets)
        # To be quick, LangChain plays only with its better retriever.
        names = [*POLICIES, *(EMBEDDING_PEERS if setup.embeddings else PEERS)]
        report = runner.run(strategies_for(names, setup.embeddings is not None, {}), None, True)
    _present(report, html, as_json, unfolded)
    if not as_json:
        show(
            f"\nThis was a demo: a real agent called {len(servers)} real MCP servers, which gave canned results.",
            "For your own agent, run: uimcp compare mcp.json conversations.jsonl",
        )


def compare(
    source: Annotated[
        str,
        typer.Argument(
            help="An MCP config or a catalog file. Leave it out if the log carries its tools.", show_default=False
        ),
    ],
    conversations: Annotated[
        str | None,
        typer.Argument(
            help="A log, a trace export or a folder of them; a checkpointer's file or URL; or langsmith:PROJECT.",
            show_default=False,
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None, typer.Option(help="Play only this one, beside binding everything (off). Repeat it for more.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="A field of Policy, or a preset's name. Repeat it for each."),
    ] = None,
    always: Annotated[list[str] | None, typer.Option(help="A tool, or a glob, to keep bound.")] = None,
    allow: Annotated[list[str] | None, typer.Option(help="A tool, or a glob. With this, no others exist.")] = None,
    read_first: Annotated[
        list[str] | None,
        typer.Option(help="A tool, or a glob, that must be read before it runs, though it only reads."),
    ] = None,
    read_only: Annotated[
        list[str] | None, typer.Option(help="A tool, or a glob, that changes nothing, and so may run unread.")
    ] = None,
    provider: ProviderName = "default",
    price: PriceList = None,
    conversations_a_month: Volume = CONVERSATIONS_A_MONTH,
    round_trip_seconds: Wait = ROUND_TRIP_SECONDS,
    model: Annotated[str | None, typer.Option(help="provider:name of a live model. This spends money.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Play only this many conversations.")] = None,
    langsmith: Annotated[
        str | None,
        typer.Option(metavar="DATASET", help="Upload the conversations and run experiments on them."),
    ] = None,
    unfolded: Unfolded = False,
    html: Html = None,
    lexical: Lexical = False,
    as_json: AsJson = False,
) -> None:
    """Replay your conversations with every tool bound, under each policy, and with LangChain's tool search."""
    report = api.compare(
        source,
        conversations,
        strategies=strategy,
        policy=_policy_fields(policy),
        always=always or (),
        allow=allow or None,
        read_first=read_first or (),
        read_only=read_only or (),
        embeddings=embeddings_for(lexical),
        provider=provider,
        prices=parse_prices(price),
        conversations_a_month=conversations_a_month,
        round_trip_seconds=round_trip_seconds,
        model=model,
        limit=limit,
        langsmith=langsmith,
    )
    _present(report, html, as_json, unfolded or len(strategy or ()) > 1)


def _policy_fields(given: list[str] | None) -> dict[str, Any]:
    fields = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals:
            name, value = "preset", text
        name = name.strip().lower().replace("-", "_")
        try:
            fields[name] = json.loads(value)
        except ValueError:
            fields[name] = value.strip().lower()
    return fields


def parse_prices(given: list[str] | None) -> dict[str, float]:
    prices = {}
    for text in given or ():
        kind, _, amount = text.partition("=")
        try:
            prices[kind.strip().lower().replace("-", "_")] = float(amount.strip().removeprefix("$"))
        except ValueError:
            raise ConfigError(f"--price {text} is not KIND=DOLLARS, as in --price input=2.50.") from None
    return prices


def _present(report: Report, html: Path | None, as_json: bool, unfolded: bool) -> None:
    """Print the report before saving it, so that a bad path does not lose a long run."""
    if as_json:
        show_json(report.to_dict())
    else:
        show(summary(report, unfolded=unfolded))
    if html:
        report.save(html)
    if not report.figures:
        raise typer.Exit(1)
