"""What a reader must know before trusting a report: what was left out, how it was measured, and which way it errs."""

from langchain_uimcp.comparison.replay.scripted_model import LOOKS_UP_ONE_IN
from langchain_uimcp.comparison.replay.strategies import OFF
from langchain_uimcp.comparison.report.findings import Findings, bill
from langchain_uimcp.comparison.report.recommendation import duration, shortfall
from langchain_uimcp.schema.prose import counted

_HOW = {
    "replay": "The model is scripted: it makes the recorded calls, so this measures cost, not a model's choices.",
    "live": "A live model played, on recorded results.",
}


def notes(report: Findings) -> list[str]:
    """Return what was left out or could not be played, and why a cheaper strategy is not the answer."""
    found = [f"{outcome.name} could not be played: {outcome.error}" for outcome in report.outcomes if outcome.error]
    for counts, what in (
        (report.unread, "pieces of the log that were not understood"),
        (report.unknown_tools, "recorded calls to tools that are not in the catalog"),
        (report.forbidden_calls, "recorded calls to tools that allow does not cover"),
        (report.invalid_calls, "recorded calls that break their tool's schema"),
    ):
        if counts:
            listed = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
            found.append(f"Left out {what}, {sum(counts.values()):,} in all: {listed}.")
    found += _ruled_out(report)
    if report.tokenizer == "estimate":
        found.append("Token counts are estimates, because tiktoken's vocabulary could not be downloaded.")
    return found + [f"LangSmith {what}: {name}" for what, name in report.links.items()]


def _ruled_out(report: Findings) -> list[str]:
    """Say why a strategy that looks cheaper than the answer is not the answer."""
    cached = report.assumes_cache
    best = report.best(cached=cached)
    found = []
    for name, row in report.figures.items():
        looks_cheaper = best is None or bill(row, cached) < bill(report[best], cached)
        if report.kind == "replay" and row["failed"]:
            found.append(f"{name} {shortfall(row)}, so its bill is too low.")
        elif looks_cheaper and not report.reaches_enough(row):
            found.append(f"{name} is not recommended, because it {shortfall(row)}.")
    return found


def method(report: Findings) -> list[str]:
    """Return how the figures were measured, a paragraph to each rule."""
    paragraphs = [_scope(report), *_auto_choices(report)]
    if report.kind == "replay" and report.tool_calls:
        paragraphs += [_search_rule(report), _listing_rule(report)]
    paragraphs += [_prices(report), _cache_rule(report)]
    return list(filter(None, paragraphs))


def search_rule_name(report: Findings) -> str | None:
    """Return what the scripted model searched with: `queries`, `user_message` or `mixed`."""
    if report.kind != "replay" or not report.tool_calls:
        return None
    return {0: "queries", report.tool_calls: "user_message"}.get(report.calls_without_queries, "mixed")


def _scope(report: Findings) -> str:
    played = max((outcome.conversations for outcome in report.outcomes), key=len)
    counts = {
        "tool": report.tools,
        "conversation": len(played),
        "turn": sum(each.steps[-1].turn for each in played if each.steps),
        "tool call": sum(each.tool_calls for each in played),
    }
    text = ", ".join(counted(count, noun) for noun, count in counts.items())
    if report.allowed_tools is not None:
        text += f". Every row, today's too, had only the {report.allowed_tools:,} tools that allow covers"
    return f"{text}. {_HOW[report.kind]}"


def _search_rule(report: Findings) -> str:
    if search_rule_name(report) == "queries":
        return (
            "To find a hidden tool, it searched with the recorded queries, for one tool at a time. "
            "A real model can ask for several at once, so searches err a little high."
        )
    return (
        f"{report.calls_without_queries:,} of the {report.tool_calls:,} calls have no recorded search query. To find "
        "their tools it searched with the user's message, and then by exact name. A real model writes better "
        "queries, so searches, waiting and bills err high wherever tools are hidden: most for LangChain's search, "
        "lean and cached, and less for directory."
    )


def _listing_rule(report: Findings) -> str:
    if not any(step.listed for outcome in report.outcomes for step in outcome.steps):
        return ""
    return (
        "It looked up each tool that the listing says to read first, one at a time, unless its signature had come. "
        "It called any other without a search if the line or the user had spelt out all that the call needs, and "
        f"it looked up 1 in {LOOKS_UP_ONE_IN} of those listed by name alone. It never guessed wrongly, as a "
        "real model can, so there searches may err low. A model that skips a lookup is held, and asked again: "
        "that takes the same round trip, but can cost more, since the last message is cached anew."
    )


def _prices(report: Findings) -> str:
    prices = report.prices
    text = (
        f"A million tokens ({report.tokenizer}) cost ${prices.input:g} in, ${prices.output:g} out, "
        f"${prices.cache_read:g} to read from the cache and ${prices.cache_write:g} to write to it."
    )
    if not report.assumptions.input_price_given:
        text += " The input price is an assumption, and the others follow from it: give your own with --price."
    return text


def _auto_choices(report: Findings) -> list[str]:
    reason = "for this provider"
    if report.assumptions.provider_caches is None:
        reason = "for a provider that it knows to cache. For others it chooses lean, so name yours with --provider"
    choices = {each.name: each.chose for each in report.outcomes if each.chose}
    wording = {OFF: "to bind every tool"}
    return [f"{name} chose {wording.get(chose, chose)}, as it does {reason}." for name, chose in choices.items()]


def _cache_rule(report: Findings) -> str:
    if report.kind != "replay" or not report.assumes_cache:
        return ""
    if not report.timed_conversations:
        return "Every row has a cache that starts empty and never expires."
    text = (
        f"Every row has a cache that starts empty and drops a prefix {duration(report.cache_lifetime)} after its last "
        "use, by the log's times. A turn's model calls all count as made at its start, and only these conversations "
        "keep the cache warm, so long turns and a thin sample make every bill err high."
    )
    if untimed := report.conversations - report.timed_conversations:
        text += f" It never expires for those with no times, {untimed:,} of the {report.conversations:,}."
    return text
