"""The names by which a model calls tools: their own where every provider takes them, else an alias."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from langchain_uimcp.catalog.record import LOCAL, ToolRecord
from langchain_uimcp.schema.arguments import ascii_words

FIND = "tools_find"
CALL = "tools_call"
RESERVED = frozenset({FIND, CALL})
RUN = "run_opcodes"  # an ordinary entry, which is there while any app is
OWN_SERVER, MACRO_SERVER = "uimcp", "macros"
RUN_ID = f"{OWN_SERVER}/{RUN}"
RESERVED_SERVERS = frozenset({OWN_SERVER, MACRO_SERVER, LOCAL})
_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def is_legal(name: str) -> bool:
    return _LEGAL.fullmatch(name) is not None


def legal_name(text: str, salt: str = "") -> str:
    """`text` cleaned up. Where that loses some of it, or `salt` is given, a hash keeps it apart."""
    name = ascii_words(text, keep="-")
    name = name if name[:1].isalpha() else f"tool_{name}".rstrip("_")
    if len(name) <= 64 and text.isascii() and not salt:
        return name
    digest = hashlib.sha256((text + salt).encode(errors="replace")).hexdigest()[:6]
    return f"{name if len(name) <= 57 else name[:28] + '_' + name[-28:]}_{digest}"


def assign_names(
    records: Iterable[ToolRecord], given: Mapping[str, str], reserved: Collection[str] = ()
) -> dict[str, str]:
    """Names by id, whatever the order of `records`.

    Those in `given` stay, because approval rules and past calls refer to them.
    """
    names = dict(given)
    taken = {*names.values(), *RESERVED, *reserved}
    waiting = [record for record in records if record.id not in names]
    for propose in (_own_name, _cleaned_name, _qualified_name):
        proposals = {record.id: propose(record) for record in waiting}
        claims = Counter(proposals.values())
        names |= {key: name for key, name in proposals.items() if name and claims[name] == 1 and name not in taken}
        taken.update(claims)
        waiting = [record for record in waiting if record.id not in names]
    return names | {record.id: legal_name(_qualified_name(record), salt=record.id) for record in waiting}


def _own_name(record: ToolRecord) -> str:
    """An app's element never competes with a tool for its name."""
    return record.name if is_legal(record.name) and not record.opcode else ""


def _cleaned_name(record: ToolRecord) -> str:
    return "" if is_legal(record.name) or record.opcode else legal_name(record.name)


def _qualified_name(record: ToolRecord) -> str:
    return legal_name(f"{record.server}_{record.name}")
