"""Says in a few words how one tool differs from its near-duplicate."""

from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.catalog.words import spaced, terms
from langchain_uimcp.schema.prose import escaped, shorten

_MOST = 4


def difference(twin: Entry, first: Entry) -> str:
    ours, theirs = twin.record.schema["properties"], first.record.schema["properties"]
    known = set(terms(f"{first.record.name} {first.description}"))
    words = dict.fromkeys(spaced(f"{twin.record.name} {twin.gist}").split())
    parts = {
        "on": [twin.record.server] * (twin.record.server != first.record.server),
        "adds": [name for name in ours if name not in theirs],
        "lacks": [name for name in theirs if name not in ours],
        "says": [word for word in words if not known.issuperset(terms(word))],
    }
    text = "; ".join(f"{label} {', '.join(names[:_MOST])}" for label, names in parts.items() if names)
    return shorten(escaped(" ".join(text.split())), 140) or "only its name differs"
