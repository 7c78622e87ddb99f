"""Finds the sequences of calls that a user's turns keep repeating."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage

from langchain_uimcp.automation.macros.call_traces import Trace, TracedCall, storable, trace_of
from langchain_uimcp.automation.macros.generalize import generalize
from langchain_uimcp.automation.macros.library import named
from langchain_uimcp.automation.macros.model import Macro, steps_in, titled
from langchain_uimcp.automation.macros.parameters import fresh_name
from langchain_uimcp.automation.macros.storage import Saved, StoredMacros
from langchain_uimcp.catalog.names import legal_name
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.prose import shorten

MAX_LENGTH, MAX_SUGGESTIONS = 12, 20
_RUNS_COMPARED = 20

_Shape = tuple[str, str, tuple[str, ...]]
MIN_COUNT = 3


@dataclass(frozen=True)
class Suggestion:
    """A macro for a sequence of calls that keeps being made."""

    macro: Macro
    count: int
    """How many times its steps were run."""


def mine(traces: Sequence[Trace], min_count: int) -> list[Suggestion]:
    """Return repeated sequences, those that save most calls first. A part of one counts only where it stands alone."""
    places: dict[tuple[_Shape, ...], list[tuple[int, int]]] = defaultdict(list)
    for number, trace in enumerate(traces):
        shapes = [(call.server, call.tool, tuple(sorted(call.arguments))) for call in trace.calls]
        for start in range(len(shapes)):
            for end in range(start + 1, min(start + MAX_LENGTH, len(shapes)) + 1):
                if trace.calls[end - 1].verb == "run":
                    break
                places[tuple(shapes[start:end])].append((number, start))
    frequent = [shape for shape, found in places.items() if len(found) >= min_count and len(set(shape)) > 1]
    frequent.sort(key=lambda shape: -(len(shape) - 1) * len(_apart(places[shape], len(shape), ())))
    claimed: set[tuple[int, int]] = set()
    suggestions: list[Suggestion] = []
    for shape in frequent:
        found = _apart(places[shape], len(shape), claimed)
        if len(found) >= min_count and len(suggestions) < MAX_SUGGESTIONS:
            claimed |= {(number, start + offset) for number, start in found for offset in range(len(shape))}
            runs = [traces[number].calls[start : start + len(shape)] for number, start in found[-_RUNS_COMPARED:]]
            suggestions.append(Suggestion(_described(runs, traces[found[-1][0]].request), len(found)))
    return suggestions


def tools_of(macro: Macro) -> tuple[tuple[str, str], ...]:
    return tuple((line.owner, line.name) for line in steps_in(macro))


def _apart(places: list[tuple[int, int]], length: int, claimed: Collection[tuple[int, int]]) -> list[tuple[int, int]]:
    kept: list[tuple[int, int]] = []
    for number, start in places:
        overlaps = kept and kept[-1][0] == number and start < kept[-1][1] + length
        if not overlaps and not (claimed and any((number, start + offset) in claimed for offset in range(length))):
            kept.append((number, start))
    return kept


def _described(runs: list[list[TracedCall]], request: str) -> Macro:
    """Describe a mined macro: its fixed values for the model, and the words of its requests for the ranker."""
    macro, (first, *_, last) = generalize(runs), runs[0]
    steps = "; ".join(shorten(str(line).replace(f"call {line.owner}/", "", 1), 140) for line in steps_in(macro))
    example = shorten(" ".join(request.split()), 160)
    name = legal_name(f"{first.tool.strip('_')[:28]}_to_{last.tool.strip('_')[:28]}")
    return titled(macro, name, shorten(f"One call for a task like: {example}\nIt runs: {steps}", 1000))


def keep_turn(stored: StoredMacros, turn: Sequence[BaseMessage], snapshot: Snapshot, key: str | None) -> bool:
    """Add a turn to the call history. Return false if it has too few calls to be worth keeping."""
    trace = trace_of(turn, snapshot)
    if len(trace.calls) > 1:
        stored.add_trace(storable(trace), key)
    return len(trace.calls) > 1


def suggestions(stored: StoredMacros, min_count: int) -> list[Suggestion]:
    saved = [each.macro for each in stored.macros()]
    known, names = set(map(tools_of, saved)), {macro.name.lower() for macro in saved}
    new = []
    for found in mine(stored.history(), min_count):
        if tools_of(found.macro) not in known:
            names.add(name := fresh_name(found.macro.name.lower(), names))
            with contextlib.suppress(ConfigError):  # past the language's limits, and no reason to lose the others
                new.append(replace(found, macro=named(found.macro, name)))
    return new


def promote_frequent(stored: StoredMacros, snapshot: Snapshot) -> bool:
    """Promote the sequences that are often repeated, and return whether there were any."""
    room = MAX_SUGGESTIONS - sum(each.promoted == "auto" for each in stored.macros())
    chosen = suggestions(stored, MIN_COUNT)[:room] if room > 0 else []
    for found in chosen:
        used = (snapshot.get(f"{server}/{tool}") for server, tool in tools_of(found.macro))
        stored.save(Saved(found.macro, "auto", {e.id: e.spec.digest for e in used if e}, mined=True))
    return bool(chosen)
