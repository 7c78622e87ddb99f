"""Reads LangSmith projects: for their conversations, and for a verdict on what their arms really took."""

from collections.abc import Mapping

from langchain_uimcp.comparison.langsmith.arms import CONTROL, LeftOut, Thread, measure, split_by_policy, threads_in
from langchain_uimcp.comparison.langsmith.traces import MODEL_RUNS, DateRange, When, fetch_traces, query_runs
from langchain_uimcp.comparison.langsmith.traces_report import TracesReport
from langchain_uimcp.comparison.langsmith.verdict import Verdict
from langchain_uimcp.comparison.replay.recorder import Recorder
from langchain_uimcp.comparison.report.findings import CONVERSATIONS_A_MONTH, ROUND_TRIP_SECONDS, Assumptions
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.providers.table import named_provider
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json


def compare_projects(
    before: str,
    after: str | None = None,
    *,
    since: When = None,
    until: When = None,
    provider: str = "default",
    prices: Mapping[str, float] | None = None,
    conversations_a_month: float = CONVERSATIONS_A_MONTH,
    round_trip_seconds: float = ROUND_TRIP_SECONDS,
) -> TracesReport:
    """Judge live arms by their LangSmith traces: their failures, their latency and their bills. It only reads.

    Args:
        before: The control's project. Given alone, it is split by policy, and `off` is the control.
        after: The project to put beside it, which should have had similar traffic.
        since: The first day or time to read, as a `date`, a `datetime` or ISO text. By default 400 days are read.
        until: The last day to read, or the time at which to stop.

    The other options are those of `compare`. Latency is measured, so `round_trip_seconds` changes no figure.
    """
    row, dates, left_out = named_provider(provider), DateRange.of(since, until), LeftOut()
    rates, vocabulary = Prices.of(prices or {}, row), tokenizer(row.tokenizer)
    assumptions = Assumptions(conversations_a_month, round_trip_seconds, True, "input" in (prices or {}))
    if after in (None, before):
        threads = _policy_arms(before, dates, left_out)
    else:
        threads = {name: _project_arm(name, dates, left_out) for name in (before, str(after))}
    arms = [measure(name, each, Recorder(vocabulary.count, row.min_cached_tokens)) for name, each in threads.items()]
    return TracesReport(Verdict(arms, rates, left_out), dates, assumptions, vocabulary.name)


def _policy_arms(project: str, dates: DateRange, left_out: LeftOut) -> dict[str, list[Thread]]:
    arms = split_by_policy(threads_in(fetch_traces(project, dates), left_out), left_out)
    if CONTROL not in arms or len(arms) < 2:
        raise ConfigError(
            f"The LangSmith project {project!r} cannot be split by policy. That needs runs under {CONTROL!r} and under "
            f"another, and {dates} it has: {', '.join(sorted(arms)) or 'none'}. Give policy= a function that returns "
            f"{CONTROL!r} for some users, or name a second project."
        )
    return {name: arms[name] for name in [CONTROL, *sorted(arms.keys() - {CONTROL})]}


def _project_arm(project: str, dates: DateRange, left_out: LeftOut) -> list[Thread]:
    """Return a project's conversations. One with no model call and no failure is some other program's."""
    threads = threads_in(fetch_traces(project, dates), left_out)
    threads = [thread for thread in threads if any(trace.model_runs or trace.failed for trace in thread.traces)]
    if not threads:
        raise ConfigError(f"The LangSmith project {project!r} has no model runs that have ended {dates}.")
    return threads


def fetch_runs(project: str) -> list[Json]:
    """Return the project's model runs."""
    runs = query_runs(project, DateRange.of(), [MODEL_RUNS])
    if not runs:
        raise ConfigError(f"The LangSmith project {project!r} has no model runs. Trace an agent into it first.")
    return runs
