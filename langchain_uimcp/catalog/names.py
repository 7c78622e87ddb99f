"""The names by which a model calls tools: their own where every provider takes them, else an alias."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from langchain_uimcp.catalog.spec import AliasName, OwnName, ToolSpec
from langchain_uimcp.schema.arguments import ascii_words

FIND = "tools_find"
CALL = "tools_call"
DOTTED = {"tools.find": FIND, "tools.call": CALL}
RESERVED = frozenset({FIND, CALL})
_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def is_legal(name: str) -> bool:
    return _LEGAL.fullmatch(name) is not None


def legal_name(text: str, salt: str = "") -> str:
    """Return `text` as a name that providers accept, with a hash where some is lost or `salt` is given."""
    name = ascii_words(text, keep="-")
    if not name[:1].isalpha():
        name = f"tool_{name}".rstrip("_")
    if len(name) <= 64 and text.isascii() and not salt:
        return name
    digest = hashlib.sha256((text + salt).encode(errors="replace")).hexdigest()[:6]
    if len(name) > 57:
        name = f"{name[:28]}_{name[-28:]}"
    return f"{name}_{digest}"


def assign_names(specs: Iterable[ToolSpec], given: Mapping[str, str], reserved: Collection[str] = ()) -> dict[str, str]:
    """Return each tool's name by its id, the same whatever the order of `specs`.

    Those in `given` stay, because approval rules and past calls refer to them.
    """
    names = dict(given)
    taken = {*names.values(), *RESERVED, *reserved}
    waiting = [spec for spec in specs if spec.id not in names]
    for propose in (_own_name, _cleaned_name, _qualified_name):
        proposals = {spec.id: propose(spec) for spec in waiting}
        claims = Counter(proposals.values())
        names |= {key: name for key, name in proposals.items() if name and claims[name] == 1 and name not in taken}
        taken.update(claims)
        waiting = [spec for spec in waiting if spec.id not in names]
    return names | {spec.id: legal_name(_qualified_name(spec), salt=spec.id) for spec in waiting}


def prefixed_names(specs: Iterable[ToolSpec], given: Mapping[str, str], servers: Collection[str]) -> dict[str, str]:
    """Return `given`, and `server_tool` for the other tools of `servers`, whatever the other servers list.

    A name gets a hash if it is taken, or if it starts as the names of another server do.
    """
    prefixes = {server: legal_name(f"{server}_x").removesuffix("x") for server in servers}
    waiting = [spec for spec in specs if spec.id not in given and spec.server in prefixes]
    wanted = {}
    for spec in waiting:
        name, own = _qualified_name(spec), prefixes[spec.server]
        owners = sum(name.startswith(prefix) for prefix in prefixes.values() if prefix.startswith(own))
        if owners > 1:
            name = legal_name(name, salt=spec.id)
        wanted[spec.id] = name
    claims = Counter([*given.values(), *RESERVED, *wanted.values()])
    contested = {tool: legal_name(name, salt=tool) for tool, name in wanted.items() if claims[name] > 1}
    return {**given, **wanted, **contested}


def _own_name(spec: ToolSpec) -> str:
    """A tool that is delivered as text never competes with a bound one for its name."""
    if spec.as_text or not is_legal(spec.name):
        return ""
    return spec.name


def _cleaned_name(spec: ToolSpec) -> str:
    if spec.as_text or is_legal(spec.name):
        return ""
    return legal_name(spec.name)


def _qualified_name(spec: ToolSpec) -> str:
    return legal_name(f"{spec.server}_{spec.name}")


def own_names(name: str) -> list[str]:
    """Return a tool's own name, as its author spells it and as providers take it."""
    if is_legal(name):
        return [OwnName(name)]
    return [OwnName(name), OwnName(legal_name(name))]


def shared_names(specs: Iterable[ToolSpec]) -> set[str]:
    """Return the own names, in lower case, that tools of several servers have."""
    owners = {(name, spec.server) for spec in specs for name in _lower_names(spec.own_name)}
    return {name for name, count in Counter(name for name, _ in owners).items() if count > 1}


@lru_cache(maxsize=20_000)  # each user with tools of their own has a snapshot of the same shared names
def _lower_names(own_name: str) -> tuple[str, ...]:
    return tuple(name.lower() for name in own_names(own_name))


def possible_names(spec: ToolSpec) -> list[str]:
    """Return each name that the tool may get, depending on which other tools there are."""
    qualified = _qualified_name(spec)
    aliases = [spec.name, legal_name(spec.name), qualified, legal_name(qualified, salt=spec.id)]
    return [*own_names(spec.own_name), *(AliasName(alias) for alias in aliases if "/" not in alias)]
