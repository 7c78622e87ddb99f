"""What one agent was created with. A middleware object may serve several agents, and has a setup for each."""

import base64
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware

from langchain_uimcp._fork import cached_property
from langchain_uimcp.prompt.notes import short_hash


@dataclass(frozen=True, eq=False)
class AgentSetup:
    tools: Mapping[str, Any]
    """All the tools that the agent starts each call with, by name."""
    middleware_tools: frozenset[str]
    """The names of those that other middleware brought. Its prompts speak of them, so they stay bound."""
    middleware: Sequence[Any]
    """All of the agent's middleware in order, ours or its wrapper included."""
    place: int
    """The index of ours in `middleware`."""

    @property
    def earlier(self) -> Sequence[Any]:
        return self.middleware[: self.place]

    @cached_property
    def approval(self) -> list[HumanInTheLoopMiddleware[Any, Any, Any]]:
        return [each for each in with_wrapped(self.middleware) if isinstance(each, HumanInTheLoopMiddleware)]

    def encode(self, present: Collection[str]) -> str:
        """Write down in a few characters which of the agent's tools a model call was offered."""
        bits = np.packbits([name in present for name in self._names]).tobytes()
        return f"{self._fingerprint}:{base64.b64encode(zlib.compress(bits, wbits=-15)).decode()}"

    def decode(self, text: str) -> set[str]:
        """Return the names that `encode` was given. If the agent's tools have changed since, that is none."""
        fingerprint, _, bits = text.partition(":")
        if fingerprint != self._fingerprint:
            return set()
        try:
            packed = zlib.decompressobj(-15).decompress(base64.b64decode(bits), len(self._names))
        except (ValueError, zlib.error):
            return set()
        flags: Iterable[int] = np.unpackbits(np.frombuffer(packed, np.uint8))
        return {name for name, present in zip(self._names, flags, strict=False) if present}

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.tools)

    @cached_property
    def _fingerprint(self) -> str:
        return short_hash(self._names, 6)


def overridden_hooks(middleware: Any, hook: str) -> list[Any]:
    """Return the middleware's own versions of a hook and of its async twin."""
    functions = {name: getattr(type(middleware), name) for name in (hook, f"a{hook}")}
    return [function for name, function in functions.items() if function is not getattr(AgentMiddleware, name)]


def with_wrapped(middleware: Iterable[Any]) -> list[Any]:
    """Return the middleware, and any that it keeps in an attribute to delegate to."""
    found = {id(each): each for each in middleware}
    queue = list(found.values())
    for outer in queue:
        for value in vars(outer).values():
            kept = value if type(value) in (list, tuple) else [value]
            for inner in kept:
                if isinstance(inner, AgentMiddleware) and id(inner) not in found:
                    found[id(inner)] = inner
                    queue.append(inner)
    return queue
