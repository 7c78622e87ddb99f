"""Plays each strategy on the conversations, and gathers the report."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from langsmith import tracing_context

from langchain_uimcp._progress import progress_bar
from langchain_uimcp.comparison.langsmith.experiments import Experiments
from langchain_uimcp.comparison.replay.costly_tools import costly_tools, worth_pinning
from langchain_uimcp.comparison.replay.replay import Replay, ReplaySetup, Workload
from langchain_uimcp.comparison.replay.results import Outcome
from langchain_uimcp.comparison.replay.strategies import Strategy
from langchain_uimcp.comparison.report.findings import Assumptions, Pinning
from langchain_uimcp.comparison.report.report import Report
from langchain_uimcp.comparison.report.snippets import Snippets
from langchain_uimcp.errors import UIMCPError
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.tokens import tokenizer


@dataclass(frozen=True)
class Runner:
    """Plays one workload under any number of strategies."""

    setup: ReplaySetup
    workload: Workload
    prices: Prices
    assumptions: Assumptions
    snippets: Snippets

    def run(self, strategies: Sequence[Strategy], dataset: str | None, progress: bool) -> Report:
        """Return the report. With a `dataset`, each strategy is also an experiment in LangSmith."""
        conversations = self.workload.conversations
        links: dict[str, str] = {}
        experiments = Experiments(dataset, conversations, self.prices, links) if dataset else None
        turns = sum(len(conversation.turns) for conversation in conversations)
        with progress_bar(turns * (len(strategies) + 1), progress) as advance:
            report = self._report([self.play(each, advance, experiments) for each in strategies], links)
            ours, snapshot = report.best_of("ours"), self.setup.snapshot
            invalid = {entry.name: count for key, count in report.invalid_calls.items() if (entry := snapshot.get(key))}
            report.costly_tools = costly_tools(ours, invalid)
            if ours and not self.setup.model:  # another run of a live model would spend money that nobody offered
                strategy = next(each for each in strategies if each.name == ours.name)
                report.pinning = self._try_pinning(strategy, ours, report.assumes_cache, advance)
        return report

    def play(self, strategy: Strategy, advance: Callable[[str], None], experiments: Experiments | None) -> Outcome:
        replay = Replay(self.setup, strategy)
        code = self.snippets.code(strategy, self.setup.rules)
        outcome = Outcome(strategy.name, side=strategy.side, about=strategy.about, code=code)
        outcome.chose = replay.auto_choice()
        play = partial(replay.play, on_turn=partial(advance, strategy.name))
        try:
            if experiments:
                outcome.conversations = experiments.run(strategy.name, play)
            else:
                with tracing_context(enabled=False):  # whatever the environment says, nothing is uploaded
                    outcome.conversations = [play(conversation) for conversation in self.workload.conversations]
            replay.finish()
        except UIMCPError:
            raise
        except Exception as error:  # a provider or a peer may refuse this catalog; the rest still count
            outcome.error = shorten(f"{type(error).__name__}: {' '.join(str(error).split())}", 300)
        return outcome

    def _try_pinning(
        self, strategy: Strategy, outcome: Outcome, cached: bool, advance: Callable[[str], None]
    ) -> Pinning | None:
        """Play a strategy again with its costliest tools in `always=`, if any looks worth that."""
        by_name, style = self.setup.snapshot.by_name, self.setup.row.style
        tools = worth_pinning(outcome, lambda name: by_name[name].tokens("full", style), self.prices, cached=cached)
        if not tools:
            return None
        rules, patterns = self.setup.rules, self.snippets.patterns
        setup = replace(self.setup, rules=replace(rules, always=[*rules.always, *tools]))
        snippets = replace(self.snippets, patterns=replace(patterns, always=[*patterns.always, *tools]))
        tried = replace(self, setup=setup, snippets=snippets).play(strategy, advance, None)
        if tried.error:
            return None
        return Pinning(tools, tried)

    def _report(self, outcomes: list[Outcome], links: dict[str, str]) -> Report:
        setup, workload = self.setup, self.workload
        calls = [call for each in workload.conversations for turn in each.turns for call in turn.calls]
        return Report(
            outcomes,
            self.prices,
            tokenizer(setup.row.tokenizer).name,
            "live" if setup.model else "replay",
            len(setup.snapshot.entries),
            dict(workload.unknown),
            dict(workload.invalid),
            links,
            self.assumptions,
            forbidden_calls=dict(workload.forbidden),
            unread=dict(sum((each.unread for each in workload.conversations), Counter[str]())),
            allowed_tools=None if setup.rules.allow is None else len(setup.rules.allow),
            calls_without_queries=sum(not call.queries for call in calls),
            cache_lifetime=setup.cache_lifetime,
            timed_conversations=sum(
                any(turn.time is not None for turn in each.turns) for each in workload.conversations
            ),
        )
