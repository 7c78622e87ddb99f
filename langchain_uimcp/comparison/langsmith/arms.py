"""Sorts traces into the arms of a comparison, and measures each arm's conversations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage

from langchain_uimcp.comparison.langsmith.runs import exchange, metadata_of
from langchain_uimcp.comparison.langsmith.traces import Trace, has_failed
from langchain_uimcp.comparison.replay.recorder import Recorder
from langchain_uimcp.comparison.replay.results import Outcome, PlayedConversation
from langchain_uimcp.monitoring.meter import SEARCH_TOOLS, bound_definitions
from langchain_uimcp.prompt.notes import REPLY_TYPES, note_of
from langchain_uimcp.schema.walk import Json

CONTROL = "off"
_NO_POLICY = ""


@dataclass
class Thread:
    """The runs that one conversation made in one arm."""

    id: str
    traces: list[Trace]
    share: float = 1
    """The part of the conversation's runs that these are."""
    switched: bool = False


@dataclass
class Measured:
    """What a conversation took in one arm."""

    played: PlayedConversation
    share: float = 1
    switched: bool = False
    is_finished: bool = False
    """Whether its last run ended without failing."""
    runs: int = 0
    failed_runs: int = 0
    attempted_calls: int = 0
    tool_errors: int = 0
    holds: int = 0
    seconds: float = 0
    estimated_calls: int = 0
    """The model calls for which the provider reported no usage."""


@dataclass
class Arm:
    """The conversations that ran under one policy, or in one project."""

    name: str
    conversations: list[Measured] = field(default_factory=list)
    policies: Counter[str] = field(default_factory=Counter)
    """How many model calls each policy made."""

    @property
    def outcome(self) -> Outcome:
        """The model calls of the conversations that stayed in this arm."""
        return Outcome(self.name, [each.played for each in self.conversations if not each.switched])


@dataclass
class LeftOut:
    """What could not be counted as an ordinary conversation of one arm."""

    running_conversations: int = 0
    switched_conversations: int = 0
    runs_without_policy: int = 0
    failed_runs_without_arm: int = 0


def threads_in(traces: Iterable[Trace], left_out: LeftOut) -> list[Thread]:
    """Group traces by conversation, and leave out those that are still running."""
    by_thread: dict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        by_thread[trace.thread].append(trace)
    threads = []
    for key, members in by_thread.items():
        ended = [trace for trace in members if not trace.is_running]
        if len(ended) == len(members) or any(trace.failed for trace in ended):  # a retry must not hide a failure
            threads.append(Thread(key, ended))
        else:
            left_out.running_conversations += 1
    return threads


def split_by_policy(threads: Sequence[Thread], left_out: LeftOut) -> dict[str, list[Thread]]:
    """Return each arm's conversations. An arm is the policy that was asked for, whatever `auto` then came to."""
    pooled = _pooled_arm(threads)
    arms: dict[str, list[Thread]] = defaultdict(list)
    for thread in threads:
        named = [_arms_of(trace, pooled) for trace in thread.traces]
        known = [arm for each in named for arm in each]
        if not known:
            failed = sum(trace.failed for trace in thread.traces)
            left_out.failed_runs_without_arm += failed
            left_out.runs_without_policy += len(thread.traces) - failed
            continue
        parts: dict[str, list[Trace]] = defaultdict(list)
        current = known[0]
        for trace, each in zip(thread.traces, named, strict=True):
            if each:  # else it ended before a model call, and stays in the arm that its thread was in
                current = each[-1]
            parts[current].append(trace)
        switched = len(set(known)) > 1
        left_out.switched_conversations += switched
        left_out.runs_without_policy += len(parts.pop(_NO_POLICY, ()))
        for arm, traces in parts.items():
            arms[arm].append(Thread(thread.id, traces, len(traces) / len(thread.traces), switched))
    return arms


def _pooled_arm(threads: Sequence[Thread]) -> str:
    """Name one arm for the runs that do not say what was asked for, since `auto` may have chosen all their policies."""
    runs = [metadata_of(run) for thread in threads for trace in thread.traces for run in trace.policy_runs]
    return "+".join(sorted({str(each["uimcp_policy"]) for each in runs if "uimcp_preset" not in each} - {CONTROL}))


def _arms_of(trace: Trace, pooled: str) -> list[str]:
    """Return the arm of each of a run's requests, in order."""
    arms = []
    for metadata in map(metadata_of, trace.policy_runs):
        if metadata["uimcp_policy"] == CONTROL:
            arms.append(CONTROL)
        else:
            arms.append(str(metadata.get("uimcp_preset", pooled)))
    if trace.preset_that_failed:
        arms.append(trace.preset_that_failed)
    if not arms and any(map(_bound_tools, trace.model_runs)):
        return [_NO_POLICY]
    return arms


def measure(name: str, threads: Iterable[Thread], recorder: Recorder) -> Arm:
    arm = Arm(name)
    for thread in threads:
        arm.conversations.append(_measure_thread(thread, recorder))
        arm.policies.update(metadata_of(run)["uimcp_policy"] for trace in thread.traces for run in trace.policy_runs)
    return arm


def _measure_thread(thread: Thread, recorder: Recorder) -> Measured:
    recorder.played = played = PlayedConversation(thread.id)
    measured = Measured(played, thread.share, thread.switched, not thread.traces[-1].failed, len(thread.traces))
    counted: set[str] = set()  # a tool's run and the next request may tell of the same error
    for turn, trace in enumerate(thread.traces, 1):
        recorder.turn = turn
        measured.failed_runs += trace.failed
        measured.seconds += trace.seconds
        for run in trace.runs:
            errors = _failed_calls(run) - counted
            measured.tool_errors += len(errors)
            counted |= errors
            if run["run_type"] == "LLM" and run.get("end_time") and not has_failed(run):
                reply = _add_model_call(run, measured, recorder)
                counted -= {call["id"] for call in reply.tool_calls}  # some models use an id again
    played.tool_calls = played.reached = sum(len(step.called) for step in played.steps)
    return measured


def _add_model_call(run: Json, measured: Measured, recorder: Recorder) -> AIMessage:
    asked, replies = exchange(run)
    reply = next((reply for reply in replies if isinstance(reply, AIMessage)), AIMessage(""))
    reply.usage_metadata = reply.usage_metadata or metadata_of(run).get("usage_metadata")
    recorder.request(_bound_tools(run), asked, metadata_of(run))
    recorder.reply(reply)
    measured.holds += "held" in note_of(reply)
    measured.estimated_calls += not reply.usage_metadata
    measured.attempted_calls += sum(call["name"] not in SEARCH_TOOLS for call in reply.tool_calls)
    return reply


def _failed_calls(run: Json) -> set[str]:
    """Return the ids of the calls that a run shows to have failed. Only the next request tells of a refused one."""
    results: Iterable[Json] = ()
    if run["run_type"] == "TOOL":
        if has_failed(run):
            return {str((run.get("extra") or {}).get("tool_call_id") or run["id"])}
        results = [_message_fields((run.get("outputs") or {}).get("output"))]
    elif run["run_type"] == "LLM":
        messages = (run.get("inputs") or {}).get("messages") or []
        if messages and isinstance(messages[0], list):  # a trace holds a batch of one
            messages = messages[0]
        results = takewhile(lambda each: each.get("type") not in REPLY_TYPES, map(_message_fields, reversed(messages)))
    return {str(each["tool_call_id"]) for each in results if each.get("status") == "error" and "tool_call_id" in each}


def _message_fields(message: Any) -> Json:
    if not isinstance(message, dict):
        return {}
    return dict(message["kwargs"]) if "lc" in message and "kwargs" in message else message


def _bound_tools(run: Json) -> Sequence[Json]:
    return bound_definitions({**(run.get("inputs") or {}), **((run.get("extra") or {}).get("invocation_params") or {})})
