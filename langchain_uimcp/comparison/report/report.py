"""The result of a comparison, as users print and save it."""

import json
from dataclasses import asdict

from langchain_uimcp._files import StrPath, write_text
from langchain_uimcp.comparison.report import caveats
from langchain_uimcp.comparison.report.findings import Findings
from langchain_uimcp.comparison.report.recommendation import always_advice, answer, main_rows
from langchain_uimcp.schema.walk import Json

REPORT_VERSION = 1


class Report(Findings):
    """Print it, `save` it as HTML or JSON, or leave it as the last value of a notebook cell.

    `report["lean"]` gives one strategy's figures. The first strategy is the one that savings are taken from.
    """

    @property
    def recommendation(self) -> str:
        """What to use, what that saves, and the waiting that it adds."""
        said = answer(self)
        return " ".join([said.headline, *said.details])

    @property
    def code(self) -> str:
        """The code that builds the recommended agent, or "" if nothing should change."""
        return answer(self).code

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        return caveats.notes(self)

    def to_dict(self, *, steps: bool = False) -> Json:
        """Return the report as JSON. With `steps`, include every model call of every conversation."""
        advice = always_advice(self)
        data: Json = {
            "version": REPORT_VERSION,
            "recommendation": {
                "use": self.best(cached=self.assumes_cache),
                "text": self.recommendation,
                "code": self.code,
                "with_cache": self.best(cached=True),
                "without_cache": self.best(cached=False),
            },
            "summary": [asdict(row) for row in main_rows(self)],
            "cache": {
                "lifetime_seconds": self.cache_lifetime,
                "timed_conversations": self.timed_conversations,
                "usd_after_pauses": self.bills_after_pauses,
            },
            "errors": {outcome.name: outcome.error for outcome in self.outcomes if outcome.error},
            "unread": self.unread,
            "unknown_tools": self.unknown_tools,
            "forbidden_calls": self.forbidden_calls,
            "invalid_calls": self.invalid_calls,
            "langsmith": self.links,
            "costly_tools": [asdict(tool) for tool in self.costly_tools],
            "always": asdict(advice) if advice else None,
            "kind": self.kind,
            "tools": self.tools,
            "method": caveats.method(self),
            "search_rule": caveats.search_rule_name(self),
            "assumptions": asdict(self.assumptions),
            "tokenizer": self.tokenizer,
            "prices": asdict(self.prices),
            "strategies": self.figures,
        }
        if steps:
            data["conversations"] = {each.name: list(map(asdict, each.conversations)) for each in self.outcomes}
        return data

    def to_html(self) -> str:
        """Return one page that loads nothing and runs no script."""
        from langchain_uimcp.comparison.report.page import page

        return page(self)

    def save(self, path: StrPath) -> None:
        """Write JSON, with every step, to a path that ends in `.json`, and HTML to any other."""
        if str(path).lower().endswith(".json"):
            write_text(path, json.dumps(self.to_dict(steps=True), ensure_ascii=False))
        else:
            write_text(path, self.to_html())

    def __repr__(self) -> str:
        from langchain_uimcp.comparison.report.terminal import plain_text, summary

        return plain_text(summary(self))

    def _repr_html_(self) -> str:
        from langchain_uimcp.comparison.report.page import fragment

        return fragment(self)
