"""Measures and fits the ranker's weights (`langchain_uimcp/ranking/weights.py`). It changes no file.

    report          the figures of the shipped weights
    ablate          what happens when each weight in turn is switched off
    fit             new weights from all sets, starting from the round values in this file
    leave-one-out   the figures of each set after such a fit to the other sets, in which no shipped value has a part
    fit-directory   new values for the weights that only `directory` uses: from all sets, then with each left out

It needs the `[local]` extra, and a folder for each set in DATA with:

    catalog.json          as `Catalog.save` writes it
    conversations.jsonl   {"turns": [{"user", "assistant", "calls": [{"tool", "args", "queries", "result"}]}]}
    queries.jsonl         {"query", "gold": [tool ids]}

The index's weights are fitted to the queries, and then the others to the conversations. A set may lack either file.
To fit a further preset, give it a `PresetWeights` field in `Weights` and a class in `PRESETS` of `fit_replay.py`.
"""

import argparse
import math
import os
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from common import print_table
from fit_replay import PRESETS, DataSet

from langchain_uimcp.ranking.weights import WEIGHTS

SETS = ("devtools", "livemcp", "bfcl", "fine-print", "metatool")
SEARCHING = ("lean", "cached")  # the presets that depend on the ranker most, to which it is fitted
SEARCH_PENALTY = 0.002  # five more searches in 100 calls are as bad as a bill that is 1% higher
MIN_GAIN = 0.0005  # a step that gains less is noise
STEPS = (2, 1.4)  # the factor by which each pass moves a weight
MAX_MOVES = 4  # of one weight in one pass


class Range(NamedTuple):
    start: float
    off: float | None = 0
    """The value at which the weight does nothing, if it has one."""
    most: float = math.inf
    origin: float = 0
    """A step scales the distance from here."""
    whole: bool = False


CHANCE, LOG_ODDS, FACTOR, COUNT = Range(0.1, most=1), Range(1), Range(1, off=1), Range(10, off=None, whole=True)
FIELDS = ("name", "server", "summary", "details", "argument_names", "argument_descriptions", "choices")

INDEX = {
    "search.lexical": Range(1),
    **{f"search.{field}": Range(1) for field in FIELDS},
    "search.saturation": Range(1, off=None),
    "search.length_norm": Range(0.5, most=1),
    "search.short_query": Range(1, off=1e-6),
    "search.min_similarity": CHANCE,
}
# The weights that set the scale of the others come first.
RANKER = {
    "fused_curve.slope": Range(10, off=None),
    "fused_curve.midpoint": Range(0.5, off=None),
    "threshold": Range(1.1, off=1, origin=1),
    **{f"{preset}.token_cost": Range(1) for preset in SEARCHING},
    "gain": Range(10, off=None),
    **dict.fromkeys(["recent_server", "reply_words", "result_words"], LOG_ODDS),
    **dict.fromkeys(["sibling_similarity", "sibling_adjacent", "sibling_named"], LOG_ODDS),
    **dict.fromkeys(["search_slope", "search_prior", "after_call", "after_search"], FACTOR),
    **dict.fromkeys(["request", "clause", "question", "search_query", "max_fulfilled", "earlier_request"], CHANCE),
    "likely_tools": Range(1, whole=True),
    **dict.fromkeys(["sibling_of_likely", "sibling_of_called", "reuse", "reuse_per_repeat", "reuse_in_thread"], CHANCE),
    **{f"{preset}.min_share": Range(0.01) for preset in SEARCHING},
    **{f"{preset}.share_per_round_trip": Range(0.1) for preset in SEARCHING},
    **{f"{preset}.{count}": COUNT for preset in SEARCHING for count in ("top_k", "search_k")},
    "tools_per_round_trip": Range(10, off=None),
    "history_per_round_trip": Range(1),
}
DIRECTORY = {
    **{path.replace("cached.", "directory."): limits for path, limits in RANKER.items() if path.startswith("cached.")},
    "directory_threshold": Range(1.01, off=None, origin=1),
    "long_thread": Range(1),
    "partial_line": Range(1, off=1, most=1),
    "line_cost": Range(10),
    "line_of_sibling": Range(1),
    "listing_fill": Range(1000, whole=True),
    "listing_budget": Range(2000, off=None, whole=True),
}
# Weights that only a variant of the replay exercises. They are fitted with all others as shipped.
VARIANTS = {
    "lexical": {"lexical_curve.slope": Range(10, off=None), "lexical_curve.midpoint": Range(0.5, off=None)},
    "warmed": {
        **{f"habits.{name}": CHANCE for name in ("next_in_turn", "first_in_turn", "similar_request", "frequent")},
        **{f"habits.{name}": CHANCE for name in ("later_tool", "trust", "past_use")},
        **{f"habits.{name}_doubt": Range(1) for name in ("next_in_turn", "first_in_turn", "similar_request")},
        **{f"habits.{name}_doubt": Range(10) for name in ("frequent", "trust")},
        "habits.similarity_power": FACTOR,
        "habits.similar_turns": COUNT,
        "habits.in_search": Range(1),
    },
}
# The sets cannot measure these, so they are not fitted. Each has a test of its behaviour instead.
UNFITTED = {
    *("named_in_message", "named_elsewhere", "orchestrator", "demoted", "primitive_tau", "calls_ahead"),
    *("listing_saves", "error"),
    *("search.examples", "habits.other_project"),
}


def changed(weights, path, value):
    name, _, rest = path.partition(".")
    return replace(weights, **{name: changed(getattr(weights, name), rest, value) if rest else value})


def figures(data, preset, weights):
    """Replay one set. The other presets' weights are put back, so that changing them needs no new replay."""
    others = {other: getattr(WEIGHTS, other) for other in PRESETS if other != preset}
    if preset != "directory":
        others |= {name: getattr(WEIGHTS, name) for name in DIRECTORY if "." not in name}
    return data.replay(preset, replace(weights, **others))


def replay_loss(sets, weights, presets=SEARCHING):
    results = [figures(data, preset, weights) for data in sets if data.conversations for preset in presets]
    return fmean(math.log(bill) + SEARCH_PENALTY * finds for finds, _, bill in results)


def query_loss(sets, weights):
    return -fmean(fmean(data.retrieve(weights.search)) for data in sets if data.queries)


def descend(weights, ranges, loss):
    """Coordinate descent: from its start, scale each weight up, or else down, for as long as that helps."""
    for path, limits in ranges.items():
        weights = changed(weights, path, limits.start)
    for step in STEPS:
        for path, limits in ranges.items():
            before = weights
            for factor in (step, 1 / step):
                for _ in range(MAX_MOVES):
                    value = min(limits.origin + (attrgetter(path)(weights) - limits.origin) * factor, limits.most)
                    trial = changed(weights, path, max(round(value), 1) if limits.whole else round(value, 4))
                    if loss(trial) > loss(weights) - MIN_GAIN:
                        break
                    weights = trial
                if weights is not before:
                    break
    return weights


def fit_directory(sets):
    """Fit what only `directory` uses, with all else as shipped."""
    return descend(WEIGHTS, DIRECTORY, lambda trial: replay_loss(sets, trial, ["directory"]))


def fit_index(sets):
    return descend(WEIGHTS, INDEX, lambda trial: query_loss(sets, trial))


def fit(sets, variant=None):
    if variant:
        return descend(WEIGHTS, VARIANTS[variant], lambda trial: replay_loss(sets, trial))
    return descend(fit_index(sets), RANKER, lambda trial: replay_loss(sets, trial))


def leave_one_out(sets):
    for left_out in sets:
        others = [data for data in sets if data is not left_out]
        if left_out.conversations:
            report(f"Fitted without {left_out.name}", sets, weights := fit(others))
        else:
            report(f"The index fitted without {left_out.name}", [left_out], weights := fit_index(others))
        print(f"\n{weights}", flush=True)


def report(title, sets, weights):
    rows = []
    for data in sets:
        results = [figures(data, preset, weights) for preset in PRESETS if data.conversations]
        cells = [f"{finds:.1f} / {misses:.1f} / {bill:,.0f}" for finds, misses, bill in results] or [""] * len(PRESETS)
        rows.append([data.name, *cells, f"{data.retrieve(weights.search)[0]:.3f}" if data.queries else ""])
    print_table(f"{title}: finds / misses / bill", ["set", *PRESETS, "recall@5"], rows)


def ablate(sets, variant):
    cases = [(data, preset) for data in sets if data.conversations for preset in PRESETS]
    rows = []
    for path, limits in (VARIANTS[variant] if variant else INDEX | RANKER).items():
        if limits.off is not None:
            weights = changed(WEIGHTS, path, limits.off)
            pairs = [(figures(*case, weights), figures(*case, WEIGHTS)) for case in cases]
            cells = [
                f"{new[0] - old[0]:+.1f} / {new[1] - old[1]:+.1f} / {new[2] / old[2] - 1:+.1%}" for new, old in pairs
            ]
            rows.append([path, f"{replay_loss(sets, weights) - replay_loss(sets, WEIGHTS):+.2%}", *cells])
    headings = ["weight", "loss", *(f"{data.name} {preset}" for data, preset in cases)]
    print_table("With one weight off: the change in finds / misses / bill", headings, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("command", choices=["report", "ablate", "fit", "leave-one-out", "fit-directory"])
    parser.add_argument("--variant", choices=VARIANTS, help="replay without embeddings, or with learned habits")
    parser.add_argument("--sets", nargs="+", default=SETS, help="the folders to use (default: %(default)s)")
    args = parser.parse_args()
    if args.variant and args.command == "leave-one-out":
        parser.error("A variant is fitted beside the shipped weights, which have seen every set. Drop --variant.")
    if missing := [name for name in args.sets if not (args.data / name / "catalog.json").is_file()]:
        parser.error(f"{args.data} has no {missing[0]}/catalog.json. Name the sets that it has with --sets.")
    if (vocabularies := args.data.resolve().parent / "tiktoken").is_dir():
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(vocabularies))
    lexical, warmed = args.variant == "lexical", args.variant == "warmed"
    sets = [DataSet(args.data / name, lexical=lexical, warmed=warmed) for name in args.sets]
    needed = 2 if args.command == "leave-one-out" else 1
    if sum(bool(data.conversations) for data in sets) < needed and args.command != "report":
        parser.error(f"{args.command} needs at least {needed} of the sets to have a conversations.jsonl.")
    if args.command in ("fit", "leave-one-out") and not args.variant and sum(bool(d.queries) for d in sets) < needed:
        parser.error(f"{args.command} needs at least {needed} of the sets to have a queries.jsonl.")
    report("Shipped", sets, WEIGHTS)
    if args.command == "ablate":
        ablate(sets, args.variant)
    elif args.command == "fit":
        report("Fitted", sets, weights := fit(sets, args.variant))
        print(f"\n{weights}")
    elif args.command == "leave-one-out":
        leave_one_out(sets)
    elif args.command == "fit-directory":
        for left_out in [None, *(data for data in sets if data.conversations)]:
            weights = fit_directory([data for data in sets if data is not left_out])
            report(f"Fitted without {left_out.name}" if left_out else "Fitted", sets, weights)
            print({path: attrgetter(path)(weights) for path in DIRECTORY}, flush=True)


if __name__ == "__main__":
    main()
