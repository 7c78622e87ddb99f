"""Keeps secret values out of what is shown and stored."""

import json
import re
from collections.abc import Iterable
from typing import Any

from langchain_uimcp.catalog.words import spaced
from langchain_uimcp.schema.walk import Json

MASK = "***"
_SECRET_NAME = re.compile(
    r"(?:^| )(?:pass(?:word|wd|phrase|code)|secret|credentials?|(?:api|private|access|secret) ?key|authorization)$"
    r"|^(?:(?:access|auth|api|bearer|refresh|session) )?token$"
)
_DISTINCTIVE = 4  # a shorter value is masked only where it stands as a word


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(spaced(name)) is not None


def write_only(schema: Json) -> list[str]:
    """The arguments that a schema marks as never to be shown again."""
    properties = schema.get("properties")
    described = properties.items() if isinstance(properties, dict) else ()
    return [name for name, each in described if isinstance(each, dict) and each.get("writeOnly") is True]


def secrets_in(arguments: Json, named: Iterable[str] = ()) -> list[Any]:
    """The values of the arguments in `named`, and of any that is called what secrets are called, at any depth."""
    found = [arguments[name] for name in named if name in arguments]
    waiting: list[Any] = [arguments]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            found += [each for key, each in value.items() if isinstance(each, str) and is_secret_name(str(key))]
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return found


class Secrets:
    def __init__(self) -> None:
        self._texts: set[str] = set()

    def add(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, list):
                self.add(value)
            elif value is not None and (text := str(value)) not in ("", MASK):
                quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
                self._texts |= {text, *(each[1:-1] for each in quoted)}

    def mask(self, value: Any) -> Any:
        if not self._texts:
            return value
        if isinstance(value, dict):
            return {key: self.mask(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask(each) for each in value]
        if not isinstance(value, str):
            return MASK if str(value) in self._texts else value
        for text in sorted(self._texts, key=len, reverse=True):
            whole_word = rf"(?<!\w){re.escape(text)}(?!\w)"
            value = value.replace(text, MASK) if len(text) >= _DISTINCTIVE else re.sub(whole_word, MASK, value)
        return value
