"""Keeps a user's history of calls, and finds the sequences that it repeats."""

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

MIN_COUNT = 3
MAX_LENGTH, MAX_SUGGESTIONS = 12, 20
_RUNS_COMPARED = 20

_Shape = tuple[str, str, tuple[str, ...]]
"""A call's server, its tool and the names of its arguments."""
_Place = tuple[int, int]
"""The number of a trace, and of a call in it."""


@dataclass(frozen=True)
class Suggestion:
    """A macro for a sequence of calls that keeps being made."""

    macro: Macro
    count: int
    """How many times its steps were run."""


def keep_turn(stored: StoredMacros, turn: Sequence[BaseMessage], snapshot: Snapshot, key: str | None) -> bool:
    """Add a turn to the call history. Return false if it has too few calls to be worth keeping."""
    trace = trace_of(turn, snapshot)
    if len(trace.calls) < 2:
        return False
    stored.add_trace(storable(trace), key)
    return True


def suggestions(stored: StoredMacros, min_count: int) -> list[Suggestion]:
    """Return the repeated sequences that no saved macro has, each under a name that is free."""
    saved = [each.macro for each in stored.macros()]
    known = set(map(_tools_of, saved))
    names = {macro.name.lower() for macro in saved}
    new = []
    for found in _mine(stored.history(), min_count):
        if _tools_of(found.macro) in known:
            continue
        name = fresh_name(found.macro.name.lower(), names)
        names.add(name)
        with contextlib.suppress(ConfigError):  # past the language's limits, and no reason to lose the others
            new.append(replace(found, macro=named(found.macro, name)))
    return new


def promote_frequent(stored: StoredMacros, snapshot: Snapshot) -> bool:
    """Promote the sequences that are often repeated, and return whether there were any."""
    room = MAX_SUGGESTIONS - sum(each.promoted == "auto" for each in stored.macros())
    if room <= 0:
        return False
    chosen = suggestions(stored, MIN_COUNT)[:room]
    for found in chosen:
        used = (snapshot.get(f"{server}/{tool}") for server, tool in _tools_of(found.macro))
        needs = {entry.id: entry.spec.digest for entry in used if entry}
        stored.save(Saved(found.macro, "auto", needs, mined=True))
    return bool(chosen)


def _mine(traces: Sequence[Trace], min_count: int) -> list[Suggestion]:
    """Return repeated sequences, those that save most calls first. A part of one counts only where it stands alone."""
    starts = _starts_by_sequence(traces)

    def calls_saved(sequence: tuple[_Shape, ...]) -> int:
        return (len(sequence) - 1) * len(_without_overlaps(starts[sequence], len(sequence), ()))

    frequent = [sequence for sequence, places in starts.items() if len(places) >= min_count and len(set(sequence)) > 1]
    claimed: set[_Place] = set()
    found: list[Suggestion] = []
    for sequence in sorted(frequent, key=calls_saved, reverse=True):
        length = len(sequence)
        places = _without_overlaps(starts[sequence], length, claimed)
        if len(places) < min_count:
            continue
        claimed |= {(number, start + offset) for number, start in places for offset in range(length)}
        runs = [traces[number].calls[start : start + length] for number, start in places[-_RUNS_COMPARED:]]
        latest, _ = places[-1]
        found.append(Suggestion(_described(runs, traces[latest].request), len(places)))
        if len(found) == MAX_SUGGESTIONS:
            break
    return found


def _starts_by_sequence(traces: Sequence[Trace]) -> dict[tuple[_Shape, ...], list[_Place]]:
    """Return where each sequence of up to `MAX_LENGTH` calls starts. None holds a call to a macro."""
    starts: dict[tuple[_Shape, ...], list[_Place]] = defaultdict(list)
    for number, trace in enumerate(traces):
        shapes = [(call.server, call.tool, tuple(sorted(call.arguments))) for call in trace.calls]
        for start in range(len(shapes)):
            for end in range(start + 1, min(start + MAX_LENGTH, len(shapes)) + 1):
                if trace.calls[end - 1].verb == "run":
                    break
                starts[tuple(shapes[start:end])].append((number, start))
    return starts


def _without_overlaps(starts: list[_Place], length: int, claimed: Collection[_Place]) -> list[_Place]:
    """Return the starts of the runs that share no call with each other, or with those already `claimed`."""
    kept = []
    free_from = (0, 0)
    for number, start in starts:
        if (number, start) < free_from:
            continue
        if claimed and any((number, start + offset) in claimed for offset in range(length)):
            continue
        kept.append((number, start))
        free_from = (number, start + length)
    return kept


def _tools_of(macro: Macro) -> tuple[tuple[str, str], ...]:
    return tuple((line.owner, line.name) for line in steps_in(macro))


def _described(runs: list[list[TracedCall]], request: str) -> Macro:
    """Describe a mined macro: its fixed values for the model, and the words of its requests for the ranker."""
    macro = generalize(runs)
    first, *_, last = runs[0]
    steps = "; ".join(shorten(str(line).replace(f"call {line.owner}/", "", 1), 140) for line in steps_in(macro))
    example = shorten(" ".join(request.split()), 160)
    name = legal_name(f"{first.tool.strip('_')[:28]}_to_{last.tool.strip('_')[:28]}")
    return titled(macro, name, shorten(f"One call for a task like: {example}\nIt runs: {steps}", 1000))
