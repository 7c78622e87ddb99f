"""BM25F over numpy postings."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from langchain_uimcp.search.vector_cache import Vector
from langchain_uimcp.search.weights import SEARCH_WEIGHTS, SearchWeights
from langchain_uimcp.search.words import terms


class LexicalIndex:
    def __init__(
        self,
        documents: Sequence[Sequence[str]],
        field_weights: Sequence[float],
        weights: SearchWeights = SEARCH_WEIGHTS,
    ) -> None:
        """Each document is one text per field; `field_weights` has one number per field."""
        self._field_weights, self._weights = field_weights, weights
        self._segments = [_Segment(documents, field_weights, weights)]

    def extended(self, documents: Sequence[Sequence[str]]) -> "LexicalIndex":
        """Return an index with more documents after these, whose postings it shares. The mean lengths stay."""
        index = copy.copy(self)
        added = _Segment(documents, self._field_weights, self._weights, self._segments[0].mean_lengths)
        vars(index).update(_segments=[*self._segments, added])
        return index

    def scores(self, query: str) -> Vector:
        """Return the share of the query's known words that each document matches, from 0 to 1."""
        size = sum(segment.size for segment in self._segments)
        scores = [np.zeros(segment.size, dtype=np.float32) for segment in self._segments]
        possible = self._weights.short_query
        for term, count in Counter(terms(query)).items():
            if any(term in segment.vocabulary for segment in self._segments):
                holders = sum(segment.documents_with(term) for segment in self._segments)
                rarity = float(_rarity(size, holders))
                for segment, own in zip(self._segments, scores, strict=True):
                    segment.add_scores(own, term, math.sqrt(count), rarity)
                possible += math.sqrt(count) * rarity
        return np.concatenate(scores) / possible


class _Segment:
    """The postings of documents that were indexed together."""

    def __init__(
        self,
        documents: Sequence[Sequence[str]],
        field_weights: Sequence[float],
        weights: SearchWeights,
        mean_lengths: Sequence[float] = (),
    ) -> None:
        self.size = size = max(len(documents), 1)
        self.mean_lengths = list(mean_lengths)  # by field
        self.vocabulary: dict[str, int] = {}
        cells, amounts = [], []
        for number, weight in enumerate(field_weights):
            texts = [terms(document[number]) for document in documents]
            lengths = np.array([len(text) for text in texts], dtype=np.int64)
            words = [self.vocabulary.setdefault(term, len(self.vocabulary)) for text in texts for term in text]
            if not mean_lengths:
                self.mean_lengths.append(max(lengths.sum() / size, 1))
            norms = 1 - weights.length_norm + weights.length_norm * lengths / self.mean_lengths[number]
            cells.append(np.array(words, dtype=np.int64) * size + np.repeat(np.arange(len(texts)), lengths))
            amounts.append(weight / np.repeat(norms, lengths))
        postings, inverse = np.unique(np.concatenate(cells), return_inverse=True)
        frequency = np.bincount(inverse, np.concatenate(amounts), len(postings))
        term_of, self._documents = np.divmod(postings, size)
        # A word that a tool only has deep in its parameters counts as part of an occurrence.
        self._document_counts = np.bincount(term_of, np.minimum(frequency, 1), len(self.vocabulary))
        self._rarity = _rarity(size, self._document_counts)
        self._scores = (self._rarity[term_of] * frequency / (frequency + weights.saturation)).astype(np.float32)
        self._starts = np.searchsorted(term_of, np.arange(len(self.vocabulary) + 1))

    def documents_with(self, term: str) -> float:
        number = self.vocabulary.get(term)
        return 0 if number is None else float(self._document_counts[number])

    def add_scores(self, scores: Vector, term: str, weight: float, rarity: float) -> None:
        """Add a term's scores, given its rarity in the whole index."""
        if (number := self.vocabulary.get(term)) is not None:
            span = slice(self._starts[number], self._starts[number + 1])
            scores[self._documents[span]] += weight * (rarity / float(self._rarity[number])) * self._scores[span]


def _rarity(size: int, document_counts: Any) -> Any:
    return np.log1p((size - document_counts + 0.5) / (document_counts + 0.5))
