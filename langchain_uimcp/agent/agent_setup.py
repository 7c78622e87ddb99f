"""What one agent was created with. A middleware object may serve several agents, and has a setup for each."""

import base64
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from langchain.agents.middleware import HumanInTheLoopMiddleware

from langchain_uimcp._fork import cached_property
from langchain_uimcp.agent.notes import short_hash
from langchain_uimcp.catalog.langchain_tools import tool_name
from langchain_uimcp.catalog.names import FIND


@dataclass(frozen=True, eq=False)
class AgentSetup:
    tools: Mapping[str, Any]
    """All the tools that the agent starts each call with, by name."""
    middleware_tools: frozenset[str]
    """The names of those that other middleware brought. Its prompts speak of them, so they stay bound."""
    approval: Sequence[HumanInTheLoopMiddleware[Any, Any, Any]] | None
    """The agent's approval middleware, or `None` if `create_agent` was not seen at work."""
    middleware: Sequence[Any] = ()
    """All of the agent's middleware in order, ours included."""

    @classmethod
    def guess(cls, tools: Sequence[Any], registered: Mapping[str, Any]) -> "AgentSetup":
        """Work a setup out from one call's tools, in which `create_agent` lists earlier middleware's before ours."""
        names = list(map(tool_name, tools))
        earlier = names[: names.index(FIND)] if FIND in names else []
        runnable = {name: tool for name, tool in zip(names, tools, strict=True) if not isinstance(tool, dict)}
        return cls({**registered, **runnable}, frozenset(earlier) - registered.keys(), None)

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
