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
    """The recommendation, sentence by sentence."""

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
    """What came of playing our best strategy again with its costliest tools in `always=`."""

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
        headline = f"{_keep_opening(report, bool(without_cache))} {_TODAY}. {_how_ours_did(report, first)}"
        return Answer(headline.strip(), without_cache=without_cache, after_pauses=after_pauses)
    saving, waiting = _saving(report, best), _waiting(report, best)
    return Answer(_change_headline(report, best), best.code, saving, waiting, without_cache, after_pauses)


def _keep_opening(report: Findings, has_advice_without_cache: bool) -> str:
    """Return how the advice to keep binding every tool begins."""
    ours = report.best_of("ours")
    if ours and not report.reaches_enough(report[ours.name]):
        return "Keep"
    if report.assumes_cache and has_advice_without_cache and report.best(cached=False) != report.outcomes[0].name:
        return "With a prompt cache, you don't need this: keep"
    return "You don't need this: keep"


def _change_headline(report: Findings, best: Outcome) -> str:
    if best.side != "langchain":
        return f"This library pays off here: use {best.name}, a policy that {best.about}."
    versus = "beats this library" if report.best_of("ours") else "pays off"
    headline = f"LangChain's own tool search {versus} here: use {best.name}, which {best.about}."
    return f"{headline} {_how_ours_did(report, best)}".strip()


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
    """Return by what share a strategy's bill is above another's."""
    if not bill(base, cached):
        return 0
    return bill(row, cached) / bill(base, cached) - 1


def _saving(report: Findings, best: Outcome) -> str:
    cached, volume = report.assumes_cache, report.assumptions.conversations_a_month
    cost = bill(report[best.name], cached)
    cache = "With a prompt cache" if cached else "Without a prompt cache"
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
    calls = "call" if trips == 1 else "calls"
    return (
        f"It adds about {seconds(trips * each)} of waiting to a conversation: "
        f"{round(trips, 2):g} more model {calls}, assuming {each:g} s for each."
    )


def _after_pauses(report: Findings, best: Outcome) -> str:
    if not (bills := report.bills_after_pauses):
        return ""
    first, volume = report.outcomes[0].name, report.assumptions.conversations_a_month
    cheapest = min((name for name in bills if report.reaches_enough(report[name])), key=bills.__getitem__)
    names = [name for name in dict.fromkeys([best.name, first, cheapest]) if name in bills]
    labels = {first: _TODAY}
    costs = [f"{dollars(bills[name] * volume)} for {labels.get(name, name)}" for name in names]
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
    if outcome.side == "langchain":
        use = f"LangChain's {name}"
    else:  # what `auto` chose with a cache was measured, and it would choose otherwise without one
        use = outcome.chose or name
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
    code = tried.code if pays else ""
    return AlwaysAdvice(tools, pays, text, code, after)


def dollars(amount: float) -> str:
    if amount >= 100:
        return f"${amount:,.0f}"
    if amount >= 1:
        return f"${amount:.2f}"
    return f"${amount:.4f}"


def percent(share: float) -> str:
    if share < 0.01 or 0.99 < share < 1:  # a whole number would read as none, or as all
        return f"{share:.1%}"
    return f"{share:.0%}"


def duration(amount: float) -> str:
    if amount > 3600:
        return f"{amount / 3600:g} hours"
    return f"{amount / 60:g} minutes"


def seconds(amount: float) -> str:
    if amount >= 10:
        return f"{amount:,.0f} s"
    if amount >= 1:
        return f"{round(amount, 1):g} s"
    return f"{round(amount, 2):g} s"
