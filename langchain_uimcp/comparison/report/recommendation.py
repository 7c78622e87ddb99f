"""What a report tells its reader, in plain words. The text, the HTML page and the JSON all draw on it."""

from collections import Counter
from dataclasses import dataclass, replace

from langchain_uimcp.comparison.replay.results import Outcome, Side, figures
from langchain_uimcp.comparison.report.findings import WORTHWHILE, Findings, bill
from langchain_uimcp.schema.walk import Json

_TODAY = "binding every tool"
_LABELS: dict[Side, str] = {"today": "Today", "ours": "This library", "langchain": "LangChain's best"}


@dataclass(frozen=True)
class Answer:
    headline: str
    code: str = ""
    saving: str = ""
    waiting: str = ""
    without_cache: str = ""
    """What to do without a prompt cache, if we had to assume one."""
    after_pauses: str = ""
    """What pauses between turns would cost, if the log does not say when they were."""

    @property
    def details(self) -> list[str]:
        return list(filter(None, (self.saving, self.waiting, self.after_pauses, self.without_cache)))


@dataclass(frozen=True)
class Row:
    """One of the few strategies that the report puts side by side."""

    label: str
    strategy: str
    usd_per_month: float
    usd_per_conversation: float
    tool_tokens_per_call: int
    searches_per_100_calls: float
    added_seconds: float


@dataclass(frozen=True)
class AlwaysAdvice:
    tools: list[str]
    pays: bool
    text: str
    code: str
    figures: Json


def answer(report: Findings) -> Answer:
    verdict = _verdict(report)
    return replace(verdict, headline=f"{_mostly_left_out(report)} {verdict.headline}".strip())


def _mostly_left_out(report: Findings) -> str:
    left_out = report.calls_left_out
    if not report.figures or left_out <= report.tool_calls:
        return ""
    counts = Counter(report.unknown_tools) + Counter(report.forbidden_calls) + Counter(report.invalid_calls)
    commonest = ", ".join(name for name, _ in counts.most_common(3))
    return (
        f"Most tool calls were left out: {left_out:,} of the {left_out + report.tool_calls:,} recorded, "
        f"chiefly to {commonest}. The bills lack those calls and their results, so they are not your agent's."
    )


def _verdict(report: Findings) -> Answer:
    if not report.figures:
        return Answer("No strategy could be played, so there is nothing to recommend.")
    if not report.tool_calls:
        return Answer(
            "There is nothing to recommend: no tool call could be played from these conversations. "
            "Hiding tools always looks cheap when none is needed, so use a log in which the agent calls some."
        )
    if (name := report.best(cached=report.assumes_cache)) is None:
        return Answer("There is nothing to recommend: every strategy that could be played failed or missed tool calls.")
    best, first = report.outcome(name), report.outcomes[0]
    without_cache, after_pauses = _without_cache(report), _after_pauses(report, best)
    if all(report.outcome(each).side == "today" for each in report.figures):
        return Answer(f"Only {_TODAY} was played, so there is nothing to compare it with.")
    if best is first:
        ours = report.best_of("ours")
        if ours and not report.reaches_enough(report[ours.name]):
            opening = "Keep"
        elif report.assumes_cache and without_cache and report.best(cached=False) != name:
            opening = "With a prompt cache, you don't need this: keep"
        else:
            opening = "You don't need this: keep"
        headline = f"{opening} {_TODAY}. {_how_ours_did(report, first)}"
        return Answer(headline.strip(), without_cache=without_cache, after_pauses=after_pauses)
    if best.side == "langchain":
        versus = "beats this library" if report.best_of("ours") else "pays off"
        headline = f"LangChain's own tool search {versus} here: use {name}, which {best.about}. "
        headline += _how_ours_did(report, best)
    else:
        headline = f"This library pays off here: use {name}, a policy that {best.about}."
    return Answer(
        headline.strip(), best.code, _saving(report, best), _waiting(report, best), without_cache, after_pauses
    )


def _how_ours_did(report: Findings, winner: Outcome) -> str:
    if (ours := report.best_of("ours")) is None:
        return ""
    row = report[ours.name]
    subject = f"This library's best, {ours.name},"
    if not report.reaches_enough(row):
        return f"{subject} {shortfall(row)}."
    change = _change(row, report[winner.name], report.assumes_cache)
    if change >= 0:
        return f"{subject} costs {percent(change)} more."
    return f"{subject} saves only {percent(-change)}, and a change should save {WORTHWHILE:.0%} to be worth making."


def shortfall(row: Json) -> str:
    """Return what a strategy failed or missed, as the rest of a sentence that starts with its name."""
    if row["failed"]:
        return f"did not reach {row['failed']:,} of the {row['tool_calls']:,} tool calls"
    return (
        f"missed {row['missed']:,} of the {row['tool_calls']:,} tool calls: "
        "only a search by the tool's exact name reached them"
    )


def _change(row: Json, base: Json, cached: bool) -> float:
    return bill(row, cached) / bill(base, cached) - 1 if bill(base, cached) else 0


def _saving(report: Findings, best: Outcome) -> str:
    cached, volume = report.assumes_cache, report.assumptions.conversations_a_month
    cost, cache = bill(report[best.name], cached), f"With{'' if cached else 'out'} a prompt cache"
    if not report.baseline:
        return f"{cache} it costs {dollars(cost * volume)} a month, at {volume:,.0f} conversations a month."
    today = bill(report.baseline, cached)
    return (
        f"It saves {dollars((today - cost) * volume)} a month, at {volume:,.0f} conversations a month. "
        f"{cache}, that is {percent(1 - cost / today)} less than {_TODAY}."
    )


def _waiting(report: Findings, best: Outcome) -> str:
    trips, each = report.added_round_trips(best), report.assumptions.round_trip_seconds
    if not trips:
        return "It adds no round trip to the model, and so no waiting."
    return (
        f"It adds about {seconds(trips * each)} of waiting to a conversation: "
        f"{round(trips, 2):g} more model call{'' if trips == 1 else 's'}, assuming {each:g} s for each."
    )


def _after_pauses(report: Findings, best: Outcome) -> str:
    if not (bills := report.bills_after_pauses):
        return ""
    first, volume = report.outcomes[0].name, report.assumptions.conversations_a_month
    cheapest = min((name for name in bills if report.reaches_enough(report[name])), key=bills.__getitem__)
    names = [name for name in dict.fromkeys([best.name, first, cheapest]) if name in bills]
    costs = [f"{dollars(bills[name] * volume)} for {_TODAY if name == first else name}" for name in names]
    opening = "Part of the log has" if report.timed_conversations else "The log has"
    return (
        f"{opening} no times. A pause of over {duration(report.cache_lifetime)} empties the cache, and with one "
        f"before every turn a month would cost {', '.join(costs)}."
    )


def _without_cache(report: Findings) -> str:
    if report.assumptions.provider_caches is not None or (name := report.best(cached=False)) is None:
        return ""
    opening = "If your provider has no prompt cache,"
    if name == report.outcomes[0].name:
        return f"{opening} keep {_TODAY}."
    outcome = report.outcome(name)
    # What `auto` chose with a cache was measured, and it would choose otherwise without one.
    use = f"LangChain's {name}" if outcome.side == "langchain" else outcome.chose or name
    if not report.baseline:
        return f"{opening} use {use}."
    saved = -_change(report[name], report.baseline, False)
    return f"{opening} use {use}: it then costs {percent(saved)} less than {_TODAY}."


def main_rows(report: Findings) -> list[Row]:
    """Return today's row, our best and LangChain's best, of those that were played."""
    rows = []
    for side, label in _LABELS.items():
        if outcome := report.best_of(side):
            row = report[outcome.name]
            cost = bill(row, report.assumes_cache)
            rows.append(
                Row(
                    label,
                    outcome.name,
                    round(cost * report.assumptions.conversations_a_month, 2),
                    cost,
                    row["overhead"],
                    row["finds"],
                    round(report.added_round_trips(outcome) * report.assumptions.round_trip_seconds, 2),
                )
            )
    return rows


def always_advice(report: Findings) -> AlwaysAdvice | None:
    """Say what came of replaying our best strategy with the costly tools bound, if that was tried."""
    if report.pinning is None or (ours := report.best_of("ours")) is None:
        return None
    tools, tried = report.pinning.tools, report.pinning.outcome
    before, after = report[ours.name], figures(tried.conversations, report.prices)
    saved = bill(before, report.assumes_cache) - bill(after, report.assumes_cache)
    pays = saved > 0 and report.reaches_enough(after)
    text = f"The conversations were played again under {ours.name}, with these always bound: {', '.join(tools)}. "
    if pays:
        text += (
            f"That pays: searches go from {before['searches']:,} to {after['searches']:,}, and the bill falls by "
            f"{dollars(saved * report.assumptions.conversations_a_month)} a month. "
            "The list was chosen on these same conversations, so expect less on others."
        )
    elif saved > 0:
        text += f"That lowers the bill, but it {shortfall(after)}."
    else:
        text += "That does not lower the bill, so leave them out."
    return AlwaysAdvice(tools, pays, text, tried.code if pays else "", after)


def dollars(amount: float) -> str:
    return f"${amount:,.0f}" if amount >= 100 else f"${amount:.2f}" if amount >= 1 else f"${amount:.4f}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def duration(amount: float) -> str:
    return f"{amount / 3600:g} hours" if amount > 3600 else f"{amount / 60:g} minutes"


def seconds(amount: float) -> str:
    return f"{amount:,.0f} s" if amount >= 10 else f"{round(amount, 1 if amount >= 1 else 2):g} s"
