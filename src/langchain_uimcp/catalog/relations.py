"""How the tools of one server go together, as far as their definitions tell."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.catalog.index import SearchIndex
from langchain_uimcp.catalog.vector_cache import Vector
from langchain_uimcp.schema.walk import descendants


@dataclass(frozen=True)
class Related:
    """The other tools of the same server, and each one's share of the chance of being wanted with this one."""

    rows: NDArray[np.intp]
    shares: Vector


def relate(row: int, rows: NDArray[np.intp], entry: Entry, index: SearchIndex, sharp, name, near, ref) -> Related:
    notes = (node.get("description", "") for node in descendants(entry.record.schema))
    text = " ".join([entry.description, *notes])
    evidence = name * index.by_words(entry.record.name)[rows]
    evidence = evidence + near / np.abs(rows - row) + ref * np.isin(rows, index.mentioned(text))
    if (vectors := index.vectors) is not None:
        evidence += sharp * np.einsum("ij,j->i", vectors[rows], vectors[row])
    odds = np.exp(evidence)
    return Related(rows, (odds / odds.sum()).astype(np.float32))
