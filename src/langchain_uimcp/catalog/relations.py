"""How the tools of one server go together, as far as their definitions tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.catalog.index import SearchIndex
from langchain_uimcp.catalog.vector_cache import Vector
from langchain_uimcp.catalog.words import terms
from langchain_uimcp.schema.walk import descendants


@dataclass(frozen=True)
class Related:
    """Shares, each adding up to at most 1, over the other tools of the same server."""

    rows: NDArray[np.intp]
    similar: Vector
    referred: Vector
    """Tools that this one's text names."""
    supplies: Vector
    """Tools named after something that this one requires, as `list_channels` is after `channel_id`."""


def relate(row: int, rows: NDArray[np.intp], entries: Sequence[Entry], index: SearchIndex, sharp: float) -> Related:
    entry, vectors = entries[row], index.vectors
    likeness = index.by_words(entry.record.name)[rows] if vectors is None else vectors[rows] @ vectors[row]
    schema = entry.record.schema
    text = " ".join([entry.description, *(node.get("description", "") for node in descendants(schema))])
    needs = {term for name in schema.get("required", ()) for term in terms(name)}
    supplies = [
        len(needs.intersection(terms(other.name)))
        if needs.isdisjoint(terms(" ".join(map(str, other.input_schema.get("required") or ()))))
        or not other.input_schema.get("required")
        else 0
        for other in (entries[each].record for each in rows)
    ]
    return Related(rows, _shares(np.exp(sharp * likeness)), _shares(np.isin(rows, index.mentioned(text))), _shares(np.array(supplies)))


def _shares(amounts: NDArray[np.generic]) -> Vector:
    values = amounts.astype(np.float32)
    shares: Vector = values / max(values.sum(), 1e-9)
    return shares
