"""Judges a catalog's tools as paper §6.1 does: each one's worthiness, its near-duplicates and its level."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.extensions.optimizer.inputs import snapshot_of, spec_of
from langchain_uimcp.search.words import spaced, terms

_MANY_PARAMETERS, _FULL_DESCRIPTION = 20, 500
_VERBS = ("get set create delete update", "search find locate discover list", "orchestrate manage coordinate schedule")


@dataclass(frozen=True)
class ToolWorthinessFilter:
    """Scores a tool as surprise × importance × (1 − redundancy).

    Args:
        threshold: A tool under this is reported and ranked a little lower.
        drop: Remove it from the catalog instead. The formula fails every tool described in under 150
            characters, however useful, so look at the report first.
    """

    threshold: float = 0.3
    drop: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise ConfigError(f"threshold must be from 0 to 1, not {self.threshold}.")

    def score(self, tool: Any, existing_tools: Iterable[Any] = ()) -> float:
        """Return how much a tool adds to `existing_tools`, from 0 to 1."""
        spec = spec_of(tool)
        overlap = Overlap([_words(spec_of(other)) for other in existing_tools])
        return _score(spec, overlap.jaccard(_words(spec)).max(initial=0))


def score_all(specs: Sequence[ToolSpec], threshold: float, advance: Callable[[str], None]) -> list[float]:
    """Score tools in order, each against the earlier ones that reached `threshold`."""
    words = [_words(spec) for spec in specs]
    overlap, accepted, scores = Overlap(words), np.zeros(len(specs), np.bool_), []
    for row, spec in enumerate(specs):
        scores.append(_score(spec, overlap.jaccard(words[row])[accepted].max(initial=0)))
        accepted[row] = scores[-1] >= threshold
        advance("scoring")
    return scores


def _words(spec: ToolSpec) -> set[str]:
    return set(terms(f"{spec.name} {spec.text}"))


def _score(spec: ToolSpec, redundancy: float) -> float:
    surprise = max(1 - len(spec.schema["properties"]) / _MANY_PARAMETERS, 0)
    return float(surprise * min(len(spec.description) / _FULL_DESCRIPTION, 1) * (1 - redundancy))


def weaknesses(spec: ToolSpec) -> list[str]:
    """Return what a server's author could put right, which the score does not say."""
    new_words = set(terms(spec.text)) - set(terms(spec.name))
    faults = []
    if not spec.text:
        faults.append("no description")
    elif not new_words:
        faults.append("description only repeats the name")
    fields = spec.schema["properties"]
    if bare := [name for name, field in fields.items() if "description" not in field and name not in spec.text]:
        faults.append(f"nothing explains {', '.join(bare)}")
    return faults


def clusters(entries: Sequence[CatalogTool], advance: Callable[[str], None]) -> list[list[int]]:
    """Return the rows of each cluster. Every member is near the first, so small steps cannot chain unlike tools.

    Names count most: `create_issue` and `update_issue` are described alike and are not duplicates.
    """
    names = [_name_words(entry) for entry in entries]
    texts = [set(terms(entry.description[:600])) for entry in entries]
    by_name, by_text = Overlap(names), Overlap(texts)
    servers = np.unique([entry.spec.server for entry in entries], return_inverse=True)[1]
    free, found = np.ones(len(entries), np.bool_), []
    for row in range(len(entries)):
        advance("clustering")
        if free[row]:
            name, text = by_name.jaccard(names[row]), by_text.jaccard(texts[row])
            # A server seldom has one tool twice, so within one it takes more.
            alike = np.where(servers == servers[row], (name >= 0.5) & (text >= 0.85), (name == 1) & (text >= 0.3))
            near = free & (alike | ((name > 0.6) & (text >= 0.85)))
            near[row] = True
            free &= ~near
            found.append(np.flatnonzero(near).tolist())
    return [rows for rows in found if len(rows) > 1]


def _name_words(entry: CatalogTool) -> set[str]:
    words = set(terms(spaced(entry.spec.name)))
    return words - set(terms(entry.spec.server)) or words


class HierarchyBuilder:
    """Sorts tools into levels: 0 reads or writes one thing, 1 searches, and 2 orchestrates."""

    def build_hierarchy(self, tools: Any) -> dict[str, int]:
        """Return each tool's level by id, for a `Catalog` or a list of tools or MCP definitions."""
        return {entry.id: level_of(entry.spec) for entry in snapshot_of(tools).entries}


def level_of(spec: ToolSpec) -> int:
    """Return the level of the tool's first known verb, so that `get_schedule` is a read and `schedule_job` is not."""
    words = [*terms(spec.name), *terms(spec.text[:200])[:3]]
    return next((_levels_by_stem()[word] for word in words if word in _levels_by_stem()), 0)


@functools.cache
def _levels_by_stem() -> dict[str, int]:
    return {stem: level for level, verbs in enumerate(_VERBS) for stem in terms(verbs)}


class Overlap:
    """The Jaccard similarity of a set of words to many others at once, through an inverted index."""

    def __init__(self, sets: Sequence[Collection[str]]) -> None:
        having: dict[str, list[int]] = defaultdict(list)
        for row, words in enumerate(sets):
            for word in words:
                having[word].append(row)
        self._rows_by_word = {word: np.array(rows) for word, rows in having.items()}
        self._sizes = np.array([len(words) for words in sets])

    def jaccard(self, words: Collection[str]) -> NDArray[np.float64]:
        rows = [self._rows_by_word[word] for word in words if word in self._rows_by_word]
        shared = np.bincount(np.concatenate([np.zeros(0, np.intp), *rows]), minlength=len(self._sizes))
        similarity: NDArray[np.float64] = shared / np.maximum(self._sizes + len(words) - shared, 1)
        return similarity
