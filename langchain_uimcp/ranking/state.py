"""What the ranker remembers of one thread: plain, versioned JSON that holds ids and counters only."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

STATE_VERSION = 1

Stamp = tuple[int, int]
"""When something happened: the turn, and the position in the thread of the reply that asked for it."""
_Value = TypeVar("_Value", int, Stamp)


@dataclass(frozen=True)
class RankerState:
    turn: int = 0
    """The number of user messages so far, trimmed ones included."""
    position: int = 0
    """The number of messages read so far."""
    cursor: str = ""
    """The id of the last message read."""
    used: Mapping[str, Stamp] = field(default_factory=dict)
    """Each tool's last successful call."""
    found: Mapping[str, Stamp] = field(default_factory=dict)
    """When each tool was last loaded by a search or a failed call."""
    repeats: Mapping[str, int] = field(default_factory=dict)
    """For a tool that was used in more than one turn, how many more."""
    promoted: frozenset[str] = frozenset()
    """Ids and patterns of archived tools that this thread may use."""

    @classmethod
    def load(cls, data: Mapping[str, Any] | None) -> "RankerState":
        if not data:
            return cls()
        try:
            if (version := data.get("version", STATE_VERSION)) == STATE_VERSION:
                return cls(
                    int(data.get("turn", 0)),
                    int(data.get("position", 0)),
                    str(data.get("cursor", "")),
                    _stamps(data.get("used", {})),
                    _stamps(data.get("found", {})),
                    {tool: int(count) for tool, count in data.get("repeats", {}).items()},
                    frozenset(_texts(data.get("promoted", []))),
                )
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise ConfigError(f"The `uimcp` channel holds something other than our state: {error}") from None
        raise ConfigError(
            f"This thread's `uimcp` state has format {version!r}; this release reads {STATE_VERSION}. "
            "Upgrade langchain-uimcp."
        )

    def dump(self) -> Json:
        return {
            "version": STATE_VERSION,
            "turn": self.turn,
            "position": self.position,
            "cursor": self.cursor,
            "used": {tool: list(stamp) for tool, stamp in self.used.items()},
            "found": {tool: list(stamp) for tool, stamp in self.found.items()},
            "repeats": dict(self.repeats),
            "promoted": sorted(self.promoted),
        }

    def merge(self, other: "RankerState") -> "RankerState":
        """Combine two states by maximum and union, so that writes may come in any order, or twice."""
        position, cursor = max((self.position, self.cursor), (other.position, other.cursor))
        return RankerState(
            max(self.turn, other.turn),
            position,
            cursor,
            _latest(self.used, other.used),
            _latest(self.found, other.found),
            _latest(self.repeats, other.repeats),
            self.promoted | other.promoted,
        )

    def since(self, earlier: "RankerState") -> "RankerState":
        """Return the smallest update that, merged into `earlier`, gives this state."""
        return replace(
            self,
            used=dict(self.used.items() - earlier.used.items()),
            found=dict(self.found.items() - earlier.found.items()),
            repeats=dict(self.repeats.items() - earlier.repeats.items()),
            promoted=self.promoted - earlier.promoted,
        )

    def finding(self, ids: Iterable[str]) -> "RankerState":
        """Return the update for tools loaded by the reply that came after this state was taken."""
        return RankerState(found=dict.fromkeys(ids, (self.turn, self.position + 1)))


def merge_states(current: Json | None, update: Json | None) -> Json:
    return RankerState.load(current).merge(RankerState.load(update)).dump()


def _stamps(data: Mapping[str, Any]) -> dict[str, Stamp]:
    return {tool: (int(turn), int(position)) for tool, (turn, position) in data.items()}


def _texts(values: Any) -> list[str]:
    if isinstance(values, str):
        raise TypeError("`promoted` must be a list")
    return [str(value) for value in values]


def _latest(first: Mapping[str, _Value], second: Mapping[str, _Value]) -> dict[str, _Value]:
    return {**first, **{tool: max(value, first.get(tool, value)) for tool, value in second.items()}}
