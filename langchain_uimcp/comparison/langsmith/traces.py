"""Fetches a LangSmith project's runs, and puts each run of the agent together with its model and tool runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from langsmith import Client

from langchain_uimcp._background import submit
from langchain_uimcp.agent.tracing import RANKING_RUN
from langchain_uimcp.comparison.langsmith.errors import explained
from langchain_uimcp.comparison.langsmith.runs import WHERE, metadata_of, thread_of
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

When = str | date | None

_MAX_DAYS = 400  # LangSmith takes 401; its own default is one day
_LONGEST_RUN = timedelta(hours=1)
_FIELDS = ["ID", "TRACE_ID", "NAME", "START_TIME", "END_TIME", "RUN_TYPE", "EXTRA", "METADATA", "ERROR", "STATUS"]
MODEL_RUNS: Json = {"run_type": "LLM", "selects": [*_FIELDS, "INPUTS", "OUTPUTS"]}
_OTHER_RUNS: list[Json] = [
    {"run_type": "TOOL", "selects": [*_FIELDS, "OUTPUTS"]},
    {"run_type": "CHAIN", "is_root": True, "selects": _FIELDS},
    {"run_type": "CHAIN", "has_error": True, "is_root": False, "selects": [*_FIELDS, "INPUTS"]},
]
_CONTROL_FLOW = ("GraphInterrupt(", "NodeInterrupt(", "ParentCommand(")  # LangGraph raises these to pause or hand over


@dataclass(frozen=True)
class DateRange:
    """The period in which the runs that are read started."""

    since: datetime
    until: datetime

    @classmethod
    def of(cls, since: When = None, until: When = None) -> "DateRange":
        """Read a range of days or times. It includes both of its days, and a time with no zone is in UTC."""
        end = datetime.now(UTC)
        if until is not None:
            end = _moment("until", until, day_ends=True)
        if since is None:
            start = end - timedelta(days=_MAX_DAYS)
        else:
            start = _moment("since", since, day_ends=False)
        if start >= end:
            raise ConfigError(f"since ({start:%Y-%m-%d %H:%M}) must come before until ({end:%Y-%m-%d %H:%M}).")
        if end - start > timedelta(days=_MAX_DAYS):
            raise ConfigError(f"LangSmith reads at most {_MAX_DAYS} days at once. Move since or until.")
        return cls(start, end)

    def __str__(self) -> str:
        return f"from {self.since:%Y-%m-%d %H:%M} to {self.until:%Y-%m-%d %H:%M} UTC"


def _moment(option: str, given: str | date, *, day_ends: bool) -> datetime:
    text = str(given).strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(f"{option} is {given!r}. Write it as 2026-03-01, or as 2026-03-01T14:00+01:00.") from None
    is_day = moment.time() == time() and len(text) <= len("2026-03-01")
    if is_day and day_ends:
        moment += timedelta(days=1)
    return _in_utc(moment)


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time(run: Json, key: str) -> datetime:
    return _in_utc(datetime.fromisoformat(run[key]))


def has_failed(run: Json) -> bool:
    if run.get("status") == "INTERRUPTED" or str(run.get("error")).startswith(_CONTROL_FLOW):
        return False
    return bool(run.get("error")) or run.get("status") in ("ERROR", "CANCELLED")


@dataclass(frozen=True)
class Trace:
    """One run of the agent."""

    runs: list[Json]
    """The root, and the model runs, tool runs and failed steps under it, in the order in which they started."""

    @property
    def root(self) -> Json:
        """The outermost run. Where that is traced to another project, the last run tells how it ended."""
        return next((run for run in self.runs if run["id"] == run.get("trace_id")), self.runs[-1])

    @property
    def thread(self) -> str:
        return next(filter(None, map(thread_of, self.runs)), str(self.root.get("trace_id") or self.root["id"]))

    @property
    def started(self) -> datetime:
        return _time(self.runs[0], "start_time")

    @property
    def seconds(self) -> float:
        ends = [_time(run, "end_time") for run in self.runs if run.get("end_time")]
        return (max(ends, default=self.started) - self.started).total_seconds()

    @property
    def is_running(self) -> bool:
        return not self.root.get("end_time") and datetime.now(UTC) - self.started < _LONGEST_RUN

    @property
    def failed(self) -> bool:
        """Whether it raised, was cancelled or never ended."""
        return has_failed(self.root) or not self.root.get("end_time")

    @property
    def model_runs(self) -> list[Json]:
        return [run for run in self.runs if run["run_type"] == "LLM"]

    @property
    def policy_runs(self) -> list[Json]:
        """The model runs that name a policy, less those of subagents, which may have a policy of their own."""
        runs = [run for run in self.model_runs if "uimcp_policy" in metadata_of(run)]
        outermost = min(map(_depth, runs), default=0)
        return [run for run in runs if _depth(run) == outermost]

    @property
    def preset_that_failed(self) -> str | None:
        """The policy under which a request could not be prepared, so that it has no model run."""
        rankings = [run for run in self.runs if run.get("name") == RANKING_RUN and has_failed(run)]
        if not rankings:
            return None
        return (rankings[-1].get("inputs") or {}).get("preset")


def _depth(run: Json) -> int:
    return str(metadata_of(run).get("langgraph_checkpoint_ns", "")).count("|")


def fetch_traces(project: str, dates: DateRange) -> list[Trace]:
    """Return the runs of the agent that started in the range, oldest first, and each of them whole."""
    wider = DateRange(dates.since - _LONGEST_RUN, dates.until + _LONGEST_RUN)
    by_trace: dict[str, list[Json]] = defaultdict(list)
    for run in sorted(query_runs(project, wider, [MODEL_RUNS, *_OTHER_RUNS]), key=lambda r: _time(r, "start_time")):
        by_trace[run.get("trace_id") or run["id"]].append(run)
    traces = [trace for trace in map(Trace, by_trace.values()) if dates.since <= trace.started < dates.until]
    if not traces:
        raise ConfigError(f"The LangSmith project {project!r} has no runs {dates}. Trace an agent into it first.")
    return traces


def query_runs(project: str, dates: DateRange, queries: Iterable[Json]) -> list[Json]:
    """Return each of the project's runs that any of the queries finds, once."""

    async def fetch(client: Client, project_id: str) -> dict[str, Json]:
        runs: dict[str, Json] = {}
        scope: Any = {"project_ids": [project_id], "min_start_time": dates.since, "max_start_time": dates.until}
        for query in queries:
            async for run in client.runs.query(**scope, **query):
                runs[str(run.id)] = run.model_dump(mode="json", warnings=False)
        return runs

    with explained(f"reading the project {project!r}"):
        client = Client(auto_batch_tracing=False)
        runs = submit(fetch(client, str(client.read_project(project_name=project).id))).result()
    return [run | {WHERE: f"LangSmith project {project!r}, run {key}"} for key, run in runs.items()]
