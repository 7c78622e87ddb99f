"""The study that the paper leaves for later: the ratio's spread, its decay, an ablation and three baselines."""

import dataclasses
import itertools
import statistics
from collections import Counter

from common import DEMO, data_folder, print_table, read_lines
from langchain.agents.middleware import AgentMiddleware

from langchain_uimcp import Catalog, LocalEmbeddings, Policy
from langchain_uimcp.catalog.tool import Style
from langchain_uimcp.comparison.replay.replay import Replay, ReplaySetup, Workload
from langchain_uimcp.comparison.replay.results import figures
from langchain_uimcp.comparison.replay.strategies import NAIVE, Strategy, ToolRules
from langchain_uimcp.comparison.sources import load_conversations
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.ranking.policy import Provider

POLICIES = ("paper", "lean", "cached", "directory")
PINS = 5
MARKS = (1, 5, 10, 30, 50, 100)


class Binding(AgentMiddleware):
    """Binds a fixed list of definitions, with no search. It stands in for a `Strategy` too."""

    side, is_auto = "today", False

    def __init__(self, definitions):
        self.definitions = definitions

    def wrap_model_call(self, request, handler):
        return handler(request.override(tools=self.definitions))

    def agent_parts(self, specs, *_):
        return [spec.tool for spec in specs], [self]


class DataSet:
    def __init__(self, catalog, conversations):
        self.snapshot = Catalog.from_file(catalog, embeddings=LocalEmbeddings()).internal.snapshot()
        self.conversations = Workload.of(load_conversations(conversations), self.snapshot).conversations

    def play(self, strategy, conversations=None, always=()):
        if isinstance(strategy, str | Policy):
            strategy = Strategy("", strategy)
        replay = Replay(ReplaySetup(self.snapshot, self.snapshot.embedder.embeddings, ToolRules(always)), strategy)
        return [replay.play(each, lambda: None) for each in conversations or self.conversations]

    def pinned_halves(self):
        """Each half of the conversations, with the tools that the other half calls most."""
        for mine, others in itertools.permutations([self.conversations[0::2], self.conversations[1::2]]):
            calls = Counter(call.tool for each in others for turn in each.turns for call in turn.calls)
            yield mine, [self.snapshot.get(tool).name for tool, _ in calls.most_common(PINS)]

    def everything(self):
        first = dataclasses.replace(self.conversations[0], turns=self.conversations[0].turns[:1])
        return self.play(NAIVE, [first])[0].steps[0].schema_tokens


def mean(steps, field):
    return statistics.fmean(getattr(step, field) for step in steps)


def spread(ratios):
    low, *_, high = statistics.quantiles(ratios, n=10, method="inclusive") if len(ratios) > 1 else ratios * 2
    return f"{statistics.median(ratios):.1f}" + (f" ({low:.1f} to {high:.1f})" if len(ratios) > 1 else "")


def spreads(sets):
    rows = []
    for name, data in sets.items():
        everything = data.everything()
        played = {policy: data.play(policy) for policy in POLICIES}
        columns = [("paper", "schema_tokens"), *((policy, "overhead") for policy in POLICIES)]
        ratios = [[everything / mean(each.steps, field) for each in played[policy]] for policy, field in columns]
        rows.append([name, everything, *map(spread, ratios)])
    headings = ["set", "all tools", "`paper`, bound only", "`paper`", "`lean`", "`cached`", "`directory`"]
    print_table("Ratio per conversation: median (10th to 90th percentile)", headings, rows)


def by_turn(sets):
    rows = []
    for name, data in sets.items():
        turns = itertools.cycle(turn for each in data.conversations for turn in each.turns)
        thread = dataclasses.replace(data.conversations[0], turns=list(itertools.islice(turns, MARKS[-1])))
        everything = data.everything()
        steps = {policy: data.play(policy, [thread])[0].steps for policy in POLICIES}
        for policy, field in [("paper", "schema_tokens"), *((policy, "overhead") for policy in POLICIES)]:
            windows = [[step for step in steps[policy] if mark - 5 < step.turn <= mark] for mark in MARKS]
            label = f"`{policy}`" + (", bound only" if field == "schema_tokens" else "")
            rows.append([name, label, *(f"{everything / mean(window, field):.1f}" for window in windows)])
    title = "Ratio over the five turns up to each mark, in one thread of a set's conversations end to end"
    print_table(title, ["set", "", *map(str, MARKS)], rows)


def variants(data):
    def halves(make):
        return [each for half, pins in data.pinned_halves() for each in data.play(make(pins), half, pins)]

    def lean(**changes):
        return lambda _: Policy(preset="lean", **changes)

    def only(pins):
        return Binding([data.snapshot.by_name[name].unchanged for name in pins])

    yield "all three signals", halves(lean())
    yield "no tier (the default `lean`)", data.play("lean")
    yield "no recency", halves(lean(recency_weight=0))
    yield "no context", halves(lean(context_weight=0))
    yield "pruning alone", data.play(Binding([e.definition("skeleton", Style()) for e in data.snapshot.entries]))
    yield "retrieval alone", data.play(Policy(preset="lean", recency_weight=0, context_weight=0))
    yield "tiers alone", halves(only)
    yield "tiers and a search (`paper`)", halves(lambda _: "paper")


def ablation(sets):
    rows = {}
    for data in sets.values():
        for label, played in variants(data):
            row = figures(played, Prices.of({}, Provider()))
            lost = f", {1 - row['reach']:.0%} unreached" if row["failed"] else ""
            rows.setdefault(label, [label]).append(f"{row['overhead']:,} / {row['finds']:.1f}{lost}")
    print_table("Ablation and baselines: overhead / finds", ["", *sets], list(rows.values()))


if __name__ == "__main__":
    folder = data_folder(__doc__)
    names = ("devtools", "livemcp", "bfcl")
    shared = {
        name: DataSet(folder / name / "catalog.json", read_lines(folder / name / "conversations.jsonl"))
        for name in names
    }
    every = {"demo": DataSet(DEMO / "catalog.json", DEMO / "conversation.jsonl")} | shared
    spreads(every)
    by_turn({"demo": every["demo"]})
    ablation({"devtools": shared["devtools"]})
