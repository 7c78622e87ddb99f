"""Each arm's figures for a finished conversation, how they differ from the control's, and which arm to use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from langchain_uimcp._fork import cached_property
from langchain_uimcp.comparison.langsmith.arms import Arm, LeftOut, Measured
from langchain_uimcp.comparison.langsmith.intervals import Difference, Estimate, difference, ratio
from langchain_uimcp.comparison.report.findings import WORTHWHILE
from langchain_uimcp.providers.prices import Prices

MIN_CONVERSATIONS = 20


class Measure(NamedTuple):
    """One figure that arms are compared by, and how a conversation adds to it."""

    label: str
    amount: Callable[[Measured, Prices], float]
    is_count: bool = True
    counts_switched: bool = False
    """Whether it counts conversations that switched arms. Their bills are not typical, but their failures are real."""


def _bill(conversation: Measured, prices: Prices) -> float:
    return sum(step.cost(prices, cached=True) for step in conversation.played.steps)


MEASURES = {
    "cached_usd": Measure("Bill", _bill, is_count=False),
    "failed_runs": Measure("Failed runs", lambda each, _: each.failed_runs, counts_switched=True),
    "tool_errors": Measure("Tool errors", lambda each, _: each.tool_errors, counts_switched=True),
    "successful_calls": Measure("Tool calls that worked", lambda each, _: successful_calls(each)),
    "holds": Measure("Holds", lambda each, _: each.holds),
    "searches": Measure("Searches and holds", lambda each, _: sum(step.searched for step in each.played.steps)),
    "model_calls": Measure("Model calls", lambda each, _: len(each.played.steps)),
    "seconds": Measure("Seconds", lambda each, _: each.seconds, is_count=False),
}


def successful_calls(conversation: Measured) -> int:
    return max(conversation.attempted_calls - conversation.tool_errors, 0)


def finished(arm: Arm) -> int:
    """Return how many conversations stayed in the arm and ended well."""
    return sum(each.is_finished and not each.switched for each in arm.conversations)


class Judgement(NamedTuple):
    """What the traces show of one arm against the control."""

    use: str | None
    """The arm or the control, or `None` if they do not tell."""
    reason: str


@dataclass
class Verdict:
    """The arms of a comparison, with the control first."""

    arms: Sequence[Arm]
    prices: Prices
    left_out: LeftOut

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate | None]]:
        """Each arm's amounts over its finished conversations, so that those bear the cost of the ones that failed."""
        return {arm.name: {key: self._estimate(arm, each) for key, each in MEASURES.items()} for arm in self.arms}

    def _estimate(self, arm: Arm, measure: Measure) -> Estimate | None:
        counted = [each for each in arm.conversations if measure.counts_switched or not each.switched]
        pairs = [(measure.amount(each, self.prices), each.share * each.is_finished) for each in counted]
        return ratio(pairs, is_count=measure.is_count)

    def mean(self, arm: Arm, key: str) -> float | None:
        estimate = self.estimates[arm.name][key]
        return estimate.mean if estimate else None

    def difference(self, arm: Arm, key: str) -> Difference | None:
        own, control = self.estimates[arm.name][key], self.estimates[self.arms[0].name][key]
        return difference(own, control) if own and control else None

    @cached_property
    def judgements(self) -> dict[str, Judgement]:
        return {arm.name: self._judge(arm) for arm in self.arms[1:]}

    @property
    def use(self) -> str | None:
        """The cheapest arm that is shown to be better, or the control if none can be, or `None` if that is open."""
        better = [arm for arm in self.arms[1:] if self.judgements[arm.name].use == arm.name]
        if better:
            return min(better, key=lambda arm: self.mean(arm, "cached_usd") or 0).name
        if all(each.use for each in self.judgements.values()):
            return self.arms[0].name
        return None

    def _judge(self, arm: Arm) -> Judgement:
        control = self.arms[0]
        too_few = ""
        if min(finished(arm), finished(control)) < MIN_CONVERSATIONS:
            too_few = (
                f"There are too few runs to tell: {control.name} has {finished(control)} finished conversations and "
                f"{arm.name} has {finished(arm)}, and each needs {MIN_CONVERSATIONS}."
            )
        if worse := self._fails_more(arm):
            if too_few and not worse.use:
                return Judgement(None, f"{worse.reason} {too_few}")
            return worse
        if too_few:
            return Judgement(None, too_few)
        return self._doubt(arm) or self._judge_bill(arm)

    def _fails_more(self, arm: Arm) -> Judgement | None:
        """Rule out an arm that failed more at all. The control wins only if that is beyond chance."""
        control = self.arms[0]
        own_failed, own_runs = _failed_and_all_runs(arm)
        failed, runs = _failed_and_all_runs(control)
        if not any(each.is_finished for each in arm.conversations):
            reason = f"No conversation of {arm.name} finished: {own_failed} of its {own_runs} runs failed."
            if len(arm.conversations) >= MIN_CONVERSATIONS and finished(control) > 0:
                return Judgement(control.name, reason)
            return Judgement(None, reason)
        faults, is_clear = [], False
        more_runs, more_errors = self.difference(arm, "failed_runs"), self.difference(arm, "tool_errors")
        if own_failed * runs > failed * own_runs or (more_runs and more_runs.difference > 0):
            faults.append(f"{own_failed} of its {own_runs} runs failed, against {failed} of {runs}")
            own_rate, rate = _failure_rate(arm), _failure_rate(control)
            is_clear |= bool(own_rate and rate and difference(own_rate, rate).is_above_zero)
        if more_errors and more_errors.difference > 0:
            faults.append(f"it had {more_errors.difference:.2g} more tool errors for each finished conversation")
            is_clear |= more_errors.is_above_zero
        if not faults:
            return None
        reason = f"{arm.name} failed more than {control.name}, so it is not recommended: {', and '.join(faults)}."
        if is_clear:
            return Judgement(control.name, reason)
        return Judgement(None, f"{reason} With these few runs, that may be chance.")

    def _doubt(self, arm: Arm) -> Judgement | None:
        """Say why a lower bill could be the sign of a fault that no run reports."""
        control, unplaced = self.arms[0], self.left_out.failed_runs_without_arm
        own_failed, own_runs = _failed_and_all_runs(arm)
        failed, runs = _failed_and_all_runs(control)
        if (own_failed + unplaced) * runs > failed * (own_runs + unplaced):
            reason = f"If the failed runs that name no arm ({unplaced}) were those of {arm.name}, it failed more."
            return Judgement(None, f"{reason} Look at them in LangSmith.")
        work = self.difference(arm, "successful_calls")
        if work and work.is_below_zero:
            reason = f"{arm.name} made fewer tool calls that worked, so it may be giving up."
            return Judgement(None, f"{reason} Read some of its conversations.")
        if not self.mean(arm, "successful_calls"):
            return Judgement(None, f"{arm.name} made no tool call that worked, so nothing shows that it can.")
        return None

    def _judge_bill(self, arm: Arm) -> Judgement:
        control = self.arms[0]
        change, bill = self.difference(arm, "cached_usd"), self.mean(control, "cached_usd")
        if not (change and bill) or change.low is None or change.high is None:
            return Judgement(None, f"{control.name} has no bill to compare with.")
        size = f"{change.difference / bill:+.0%} ({change.low / bill:+.0%} to {change.high / bill:+.0%})"
        reason = f"{arm.name} failed no more than {control.name}, and changes the bill by {size}."
        if change.is_below_zero and change.difference <= -WORTHWHILE * bill:
            return Judgement(arm.name, reason)
        if change.low > -WORTHWHILE * bill:
            return Judgement(control.name, f"{reason} It would have to save {WORTHWHILE:.0%}.")
        return Judgement(None, f"{reason} There are too few runs to tell whether it saves {WORTHWHILE:.0%}.")


def _failure_rate(arm: Arm) -> Estimate | None:
    return ratio([(each.failed_runs, each.runs) for each in arm.conversations], is_count=True)


def _failed_and_all_runs(arm: Arm) -> tuple[int, int]:
    return sum(each.failed_runs for each in arm.conversations), sum(each.runs for each in arm.conversations)
