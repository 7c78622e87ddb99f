"""Keeps the translated steps of long histories, since comparing a message is quicker than copying it again.

A key only says where to look. Copies are used if what they were made from equals the messages at hand, so edits
(in place too), trims, forks and other threads need no bookkeeping, and losing an entry costs only time.
"""

import contextlib
import copy
import marshal
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

Step = list[BaseMessage]
"""A reply and the results of its calls."""

_MAX_BYTES = 64_000_000
_MAX_STEP_BYTES = 64_000  # a larger one takes longer to compare than to copy
_MESSAGE_BYTES = 4000  # of the objects around a message's data
_SENT = ("content", "tool_calls", "additional_kwargs")
_whole = operator.attrgetter("__class__", "__dict__", "__pydantic_extra__")
_fields = operator.attrgetter("__dict__")


@dataclass(frozen=True, slots=True)
class _Kept:
    size: int
    copies: Step = field(default_factory=list)
    """None, for a step that is not worth keeping."""
    source: list[Any] = field(default_factory=list)
    """What the originals held. It shares nothing with them."""
    made: list[Any] = field(default_factory=list)
    """What the copies held, which later middleware could change."""

    def fits(self, step: Step) -> bool:
        try:
            return self.source == list(map(_whole, step)) and self.made == list(map(_fields, self.copies))
        except (ValueError, TypeError, RuntimeError):  # an artifact that has become an array, say
            return False


class Copies:
    def __init__(self) -> None:
        # When the young fill half the allowance, the old are dropped. A race between threads only loses an entry.
        self._young: dict[Hashable, _Kept] = {}
        self._old: dict[Hashable, _Kept] = {}
        self._bytes = 0

    def made(self, key: Hashable, step: Step, make: Callable[[Step], Step]) -> Step:
        """`make(step)`. `key` must hold all else that the result depends on."""
        kept = self._young.get(key)
        if kept is None and (kept := self._old.get(key)):
            self._keep(key, kept)
        if kept is None or (kept.copies and not kept.fits(step)):
            self._keep(key, kept := _kept(step, make))
        return kept.copies or make(step)

    def _keep(self, key: Hashable, kept: _Kept) -> None:
        self._bytes += kept.size
        if self._bytes > _MAX_BYTES // 2:
            self._old, self._young, self._bytes = self._young, {}, kept.size
        self._young[key] = kept


def _kept(step: Step, make: Callable[[Step], Step]) -> _Kept:
    """Only plain data is kept, for which `marshal` is the quickest deep copy and gives the size too."""
    with contextlib.suppress(ValueError, RecursionError):
        data = marshal.dumps(list(map(_fields, step)))
        if len(data) <= _MAX_STEP_BYTES:
            private = list(map(copy.copy, step))
            for message, fields in zip(private, marshal.loads(data), strict=True):
                vars(message).update(fields)
            source: list[Any] = [(type(message), _record(message), {}) for message in private]
            copies = make(private)
            kept = _Kept(_MESSAGE_BYTES * len(step) + 2 * len(data), copies, source, list(map(_record, copies)))
            if kept.fits(step):  # not with extra fields, or where `marshal` took an array for bytes
                return kept
    return _Kept(_MESSAGE_BYTES)


def _record(message: BaseMessage) -> dict[str, Any]:
    return {name: _exact(value) if name in _SENT else value for name, value in vars(message).items()}


def _exact(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return _Number(value) if isinstance(value, int | float) else value


class _Number:
    """Unlike a bare number, it tells 1 from 1.0 and from True, as JSON does."""

    __slots__ = ("value",)

    def __init__(self, value: float) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self.value) and other == self.value
