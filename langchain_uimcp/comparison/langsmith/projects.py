"""Reads LangSmith projects: for their conversations, and for what their model calls really took."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain_core.messages import AIMessage
from langsmith import Client

from langchain_uimcp._background import submit
from langchain_uimcp.agent.meter import bound_definitions
from langchain_uimcp.comparison.langsmith.client import explained
from langchain_uimcp.comparison.langsmith.runs import WHERE, exchange, metadata_of, threads_of
from langchain_uimcp.comparison.replay.billing import Prices
from langchain_uimcp.comparison.replay.recorder import Recorder
from langchain_uimcp.comparison.replay.results import Outcome, Played
from langchain_uimcp.comparison.replay.tuning import costly_tools
from langchain_uimcp.comparison.report.findings import CONVERSATIONS_A_MONTH, ROUND_TRIP_SECONDS, Assumptions
from langchain_uimcp.comparison.report.report import Report
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.providers.table import named_provider
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json

_DAYS = 400  # the longest window that LangSmith takes; its own default is one day
_FIELDS: Any = ["ID", "TRACE_ID", "START_TIME", "RUN_TYPE", "INPUTS", "OUTPUTS", "EXTRA", "METADATA", "ERROR"]


def compare_projects(
    before: str,
    after: str,
    *,
    provider: str = "default",
    prices: Mapping[str, float] | None = None,
    conversations_a_month: float = CONVERSATIONS_A_MONTH,
    round_trip_seconds: float = ROUND_TRIP_SECONDS,
) -> Report:
    """Put the model calls of two traced LangSmith projects side by side. It only reads.

    The options are those of `compare`. The bills are per thread, so they compare well only if the two
    projects had similar traffic.
    """
    row = named_provider(provider)
    rates, vocabulary = Prices.of(prices or {}, row), tokenizer(row.tokenizer)
    # Traces have the cache reads that really took place, so the bill with a cache is the real one.
    assumptions = Assumptions(conversations_a_month, round_trip_seconds, True, "input" in (prices or {}))
    outcomes = [_measure(project, Recorder(vocabulary.count, row.min_cached_tokens)) for project in (before, after)]
    outcomes[0].side = "today"
    tools = {tool for each in outcomes for played in each.conversations for step in played.steps for tool in step.shown}
    return Report(
        outcomes,
        rates,
        vocabulary.name,
        "traces",
        len(tools),
        assumptions=assumptions,
        costly_tools=costly_tools(outcomes[1], {}),
    )


def fetch_runs(project: str) -> list[Json]:
    """Return the project's model runs."""

    async def fetch(client: Client, project_id: str) -> list[Json]:
        since = datetime.now(UTC) - timedelta(days=_DAYS)
        pages = client.runs.query(project_ids=[project_id], run_type="LLM", min_start_time=since, selects=_FIELDS)
        return [run.model_dump(mode="json", warnings=False) async for run in pages]

    with explained(f"reading the project {project!r}"):
        client = Client(auto_batch_tracing=False)
        runs = submit(fetch(client, str(client.read_project(project_name=project).id))).result()
    if not runs:
        raise ConfigError(f"The LangSmith project {project!r} has no model runs. Trace an agent into it first.")
    return [run | {WHERE: f"LangSmith project {project!r}, run {run['id']}"} for run in runs]


def _measure(project: str, recorder: Recorder) -> Outcome:
    outcome = Outcome(project)
    for thread, runs in threads_of(fetch_runs(project)).items():
        recorder.played = played = Played(thread)
        turns: dict[Any, int] = {}
        for run in runs:
            asked, replies = exchange(run)
            recorder.turn = turns.setdefault(run.get("trace_id"), len(turns) + 1)
            params = {
                **(run.get("inputs") or {}),
                **((run.get("extra") or {}).get("invocation_params") or {}),
            }
            recorder.request(bound_definitions(params), asked, metadata_of(run))
            if replies and isinstance(reply := replies[0], AIMessage):
                reply.usage_metadata = reply.usage_metadata or metadata_of(run).get("usage_metadata")
                recorder.reply(reply)
        played.tool_calls = played.reached = sum(len(step.called) for step in played.steps)
        outcome.conversations.append(played)
    return outcome
