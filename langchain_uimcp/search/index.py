"""Scores every document against a text, by its words and, given an embedder, by its meaning."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from langchain_uimcp._fork import delay_fork
from langchain_uimcp.search.embedder import Embedder
from langchain_uimcp.search.lexical import LexicalIndex
from langchain_uimcp.search.vector_cache import Vector
from langchain_uimcp.search.weights import SEARCH_WEIGHTS, SearchWeights
from langchain_uimcp.search.words import spaced

MAX_QUERY_CHARS = 16_000
_CACHED_SCORES = 2_000_000
_IDENTIFIER = re.compile(r"[\w./-]*\w")
_SEPARATORS = re.compile(r"[\W_]+")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*|[A-Z]+")


@dataclass(frozen=True)
class Document:
    """What the index knows of one tool."""

    identifiers: tuple[str, ...]
    """The names that no other document has."""
    alias: str
    """A name that others may share."""
    name: str
    server: str
    summary: str
    """The first sentence of the description, of which `details` is the rest."""
    details: str
    argument_names: str
    argument_descriptions: str
    choices: str
    examples: str


_FIELDS = ("name", "server", "summary", "details", "argument_names", "argument_descriptions", "choices", "examples")


class SearchIndex:
    """A document's row, in every result, is its position in `documents`."""

    def __init__(self, documents: Sequence[Document], embedder: Embedder | None, weights: SearchWeights) -> None:
        self._size, self._weights = 0, weights
        self._embedder = embedder if documents else None
        self._texts: list[tuple[str, ...]] = []
        self._named: dict[str, list[int]] = {}
        self._spelled: dict[str, list[int]] = {}
        self._exact: dict[str, int] = {}
        with delay_fork():  # numpy imports parts of itself on first use
            lexical = LexicalIndex(_fields(documents), [getattr(weights, field) for field in _FIELDS], weights)
        self._append(documents, lexical)

    def extended(self, documents: Sequence[Document]) -> "SearchIndex":
        """Return an index with more documents after these, of which there must be some. Only the new ones are read."""
        index = copy.copy(self)
        index._append(documents, self._lexical.extended(_fields(documents)))  # noqa: SLF001
        return index

    def _append(self, documents: Sequence[Document], lexical: LexicalIndex) -> None:
        """Take in the documents that `lexical` ends with. Nothing is changed in place, since copies share it."""
        named: dict[str, list[int]] = {}
        spelled: dict[str, list[int]] = {}
        exact = {}
        for row, document in enumerate(documents, self._size):
            names = (*document.identifiers, document.alias)
            for name in {name.casefold() for name in names}:
                named.setdefault(name, list(self._named.get(name, ()))).append(row)
            for letters in {_letters(name) for name in names}:
                spelled.setdefault(letters, list(self._spelled.get(letters, ()))).append(row)
            exact.update(dict.fromkeys(document.identifiers, row))
        self._named, self._spelled, self._exact = self._named | named, self._spelled | spelled, self._exact | exact
        if self._embedder:
            self._texts = [*self._texts, *map(_texts_to_embed, documents)]
        self._vectors: Vector | None = None
        self._size, self._lexical = self._size + len(documents), lexical
        # Each step of a turn asks about the same few texts.
        self._by_words = lru_cache(min(128, _CACHED_SCORES // (self._size + 1)))(lexical.scores)

    def with_embedder(self, embedder: Embedder | None) -> "SearchIndex":
        """Return this index, or a copy that shares its words. Both must have an embedder, or neither."""
        if embedder is self._embedder or not self._size:
            return self
        index = copy.copy(self)
        vars(index).update(_embedder=embedder, _vectors=None)
        return index

    @property
    def uses_meaning(self) -> bool:
        """Whether scores come from embeddings too at present."""
        return self._embedder is not None and self.vectors is not None and not self._embedder.is_failing

    @property
    def vectors(self) -> Vector | None:
        """The documents' embeddings, or `None` without a working embedder."""
        if self._vectors is None and self._embedder:
            self._vectors = self._embedder.documents(self._texts)
        return self._vectors

    def by_meaning(self, text: str) -> Vector | None:
        if self._embedder is None or (vectors := self.vectors) is None or not text.strip():
            return None
        return self._embedder.similarities(text[:MAX_QUERY_CHARS], vectors)

    def scores(self, text: str) -> Vector:
        """Return each document's score for `text`, from 0 for no match at all to about 1."""
        return fuse(self.by_words(text), self.by_meaning(text), self._weights)

    def named(self, text: str) -> list[int]:
        """Return the rows that `text` is a name of, in any letter case. An exact identifier comes first."""
        name = text[:MAX_QUERY_CHARS].strip().strip("`'\"").removesuffix("()")
        return sorted(self._named.get(name.casefold(), ()), key=lambda row: row != self._exact.get(name))

    def spelled(self, text: str) -> list[int]:
        """Return the rows with a name that `text` spells as several words, as `get user` does `getUser`."""
        text = text[:MAX_QUERY_CHARS]
        if len(text.split()) < 2 or not (letters := _letters(text)):
            return []
        return self._spelled.get(letters, [])

    def mentioned(self, text: str) -> list[int]:
        """Return the rows named within `text`."""
        return [row for name in self.names_within(text) for row in self._named[name.casefold()]]

    def names_within(self, text: str) -> list[str]:
        """Return the tools' names in `text`. A name that is also a plain word, such as `search`, does not count."""
        return [name for name in _identifiers(text[:MAX_QUERY_CHARS]) if name.casefold() in self._named]

    def by_words(self, text: str) -> Vector:
        return self._by_words(text[:MAX_QUERY_CHARS])[: self._size]


def fuse(words: Vector, meaning: Vector | None, weights: SearchWeights = SEARCH_WEIGHTS) -> Vector:
    """Combine lexical scores with the embeddings' similarities, if there are any."""
    if meaning is None:
        return words
    fused = (np.maximum(meaning, 0) + weights.lexical * words) / (1 + weights.lexical)
    return np.where((words > 0) | (meaning > weights.min_similarity), fused, np.float32(0))


def best_rows(scores: Vector, count: int) -> list[int]:
    """Return the rows with the highest positive scores. Ties go to the earlier row."""
    rows = (scores > 0).nonzero()[0]
    if 0 < count < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    best: list[int] = rows[(-scores[rows]).argsort(kind="stable")][:count].tolist()
    return best


def _fields(documents: Sequence[Document]) -> list[list[str]]:
    return [[getattr(document, field) for field in _FIELDS] for document in documents]


@lru_cache(64)  # each step asks about the system prompt and the request again
def _identifiers(text: str) -> Sequence[str]:
    return [word for word in dict.fromkeys(_IDENTIFIER.findall(text)) if not _PLAIN_WORD.fullmatch(word)]


def _letters(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def _texts_to_embed(document: Document) -> tuple[str, ...]:
    """A long description drowns the name in a single vector, so the name and the summary get their own."""
    title = spaced(document.name) or document.name
    arguments = spaced(f"{document.argument_names} {document.choices}"[:400])[:200]
    whole = f"{spaced(document.server)} {title}: {(document.summary + document.details)[:400]} ({arguments})"
    if document.examples:
        return whole, title, document.summary[:300], document.examples[:800]
    return whole, title, document.summary[:300]
