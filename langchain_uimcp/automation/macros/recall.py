"""Finds the macro that has succeeded for the same goal with other values, or for a similar goal."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_uimcp._secrets import MASK
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.storage import PastRun
from langchain_uimcp.search.embedder import Embedder
from langchain_uimcp.search.words import terms

_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]{0,300}"|'[^']{0,300}'|“[^”]{0,300}”|`[^`]{0,300}`)(?!\w)""")
_COMPARED_BY_MEANING, _GOAL_CHARS = 30, 2000
_TOKEN = re.compile(rf"{_QUOTED.pattern}|\S+")
_QUOTES, _VALUE = "\"'“”`", "\0"
_FILLERS = frozenset(("a", "an", "the", "please", ""))


@dataclass(frozen=True)
class Recalled:
    """A macro that has succeeded, with the goal that it was for."""

    macro: Macro
    goal: str
    similarity: float
    """How alike the two goals are, from 0 to 1."""


def is_same_goal(goal: str, run: PastRun) -> bool:
    """Return whether a goal differs from a run's only where its macro has parameters.

    One other word can reverse a goal, so no measure of likeness is enough for a macro that runs unchecked.
    """
    defaults = [schema.get("default") for schema in run.macro.schema["properties"].values()]
    values = {str(v) for v in (*defaults, *run.params.values()) if type(v) in (str, int, float) and str(v).strip()}
    # A goal need not give a secret, which has no default that could be used by mistake.
    without_secret = re.sub(rf" \w+ {re.escape(MASK)}$", "", run.goal)
    return any(_fits(goal, template, values) for template in {run.goal, without_secret})


def _fits(goal: str, template: str, values: set[str]) -> bool:
    """Return whether a goal has the words of an earlier one, its `template`, with anything in place of `values`."""
    for value in sorted(values, key=len, reverse=True):
        slot = _VALUE * len(value.split())
        # The first word says what to do, even if it was also an option that the macro chose.
        template = re.sub(rf"(?<!\A)(?<![\w\0]){re.escape(value)}(?![\w\0])", slot, template)
    wanted, places = _tokens(goal), {0}
    for token in _tokens(template):
        bare = token.strip(_QUOTES)
        if bare and not bare.strip(_VALUE):  # a value without quotes may have as many words as the old one
            places = {at + n for at in places for n in range(1, len(bare) + 1) if _is_value(wanted[at : at + n], n)}
        else:
            places = {at + 1 for at in places if at < len(wanted) and wanted[at].strip(_QUOTES) == bare}
    return len(wanted) in places


def _is_value(tokens: list[str], count: int) -> bool:
    return len(tokens) == count and (count == 1 or not any(map(_QUOTED.fullmatch, tokens)))


def _tokens(goal: str) -> list[str]:
    words = (token.strip(".,;:!?") for token in _TOKEN.findall(goal.casefold()))
    return [word for word in words if word not in _FILLERS]


def most_similar(goal: str, runs: Sequence[PastRun], embedder: Embedder | None) -> Recalled | None:
    """Return the run with the nearest goal. Values are ignored, since a macro takes them as parameters."""
    wanted = _gist(goal, [])
    latest: dict[str, PastRun] = {}
    for run in runs:
        latest.setdefault(_gist(run.goal, list(run.params.values())), run)
    scores = {gist: _shared_words(wanted, gist) for gist in latest}
    if embedder:
        for gist in sorted(scores, key=scores.__getitem__, reverse=True)[:_COMPARED_BY_MEANING]:
            scores[gist] = max(scores[gist], embedder.likeness(wanted, gist))
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or scores[best] <= 0:
        return None
    return Recalled(latest[best].macro, latest[best].goal, min(scores[best], 1.0))


def _gist(goal: str, values: list[object]) -> str:
    """Return a goal without its quoted text and its values."""
    text = _QUOTED.sub(" ", goal[:_GOAL_CHARS])
    for value in values:
        if isinstance(value, str) and 0 < len(value) <= len(text):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", " ", text)
    return " ".join(text.split()) or goal[:_GOAL_CHARS]


def _shared_words(first: str, second: str) -> float:
    ours, theirs = set(terms(first)), set(terms(second))
    return len(ours & theirs) / (math.sqrt(len(ours) * len(theirs)) or 1)
