"""Where in an earlier result an argument's value is to be found."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from langchain_uimcp._fork import cached_property
from langchain_uimcp.automation.macros.variables import Path, Ref, Result, looked_up
from langchain_uimcp.errors import ActionError

_LEAVES, _DEPTH, _EMBEDDED, _AROUND = 5000, 6, 8, 2000


class Origins:
    def __init__(self, result: Result) -> None:
        self._result = result

    def paths_to(self, value: Any) -> Iterator[Path]:
        """Return the paths to a value in a result. Each is tried as a macro would, since one may hide another."""
        for path in self._paths.get(_key(value), ()):
            with contextlib.suppress(ActionError):
                if repr(looked_up(Ref("", path), self._result)) == repr(value):
                    yield path

    def around(self, value: Any) -> list[str]:
        """Return the text before and after the result, if the whole of it stands inside `value`."""
        text = self._result.text
        fits = isinstance(value, str) and _EMBEDDED <= len(text) < len(value) <= len(text) + _AROUND
        return value.split(text, 1) if fits and text in value else []

    @cached_property
    def _paths(self) -> dict[object, list[Path]]:
        paths: dict[object, list[Path]] = defaultdict(list, {_key(self._result.text): [()]})
        places = (place for source in self._result.sources for place in _within(source, ()))
        for path, found in islice(places, _LEAVES):
            paths[_key(found)].append(path)
        return paths


def _key(value: Any) -> object:
    if isinstance(value, str | int | float):
        return value
    return type(value), len(value) if isinstance(value, dict | list) else 0


def _within(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if path:
        yield path, value
    if len(path) < _DEPTH and isinstance(value, dict | list) and path != ("json",):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str | int):
                yield from _within(part, (*path, key))
        if isinstance(value, list) and len(value) > 1:
            yield from _within(value[-1], (*path, -1))
