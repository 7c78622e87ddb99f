"""Tells which arguments of a call are secret, and restores them in a call that a person has edited."""

import re
from collections.abc import Iterable
from typing import Any

from langchain_uimcp._secrets import MASK
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.words import spaced

_SECRET_NAME = re.compile(
    r"(?:^| )(?:pass(?:word|wd|phrase|code)|secret|credentials?|(?:api|private|access|secret) ?key|authorization)$"
    r"|(?:^|(?<!page)(?<!next)(?<!pagination)(?<!continuation)(?<!cursor)(?<!sync) )token$"
)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(spaced(name[-200:])) is not None


def write_only(schema: Json) -> list[str]:
    """Return the names of the arguments that a schema marks as never to be shown again."""
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return []
    return [name for name, each in properties.items() if isinstance(each, dict) and each.get("writeOnly") is True]


def secrets_in(arguments: Json, named: Iterable[str] = ()) -> list[Any]:
    """Return the values of the arguments in `named`, and of any with a secret's name, at any depth."""
    found = [arguments[name] for name in named if name in arguments]
    waiting: list[Any] = [arguments]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            found += [each for key, each in value.items() if isinstance(each, str | int) and is_secret_name(str(key))]
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
    return found


def unmasked(edited: Any, shown: Any, real: Any) -> Any:
    """Return a person's edit of what they were `shown`, with the secrets that they left as they were."""
    if shown == real:
        return edited
    if edited == shown:
        return real
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {key: unmasked(each, shown.get(key), real.get(key)) for key, each in edited.items()}
    if MASK in str(edited):
        raise ActionError(f"It was not run: an edit left {MASK} in a value that it changed. Give that value in full.")
    return edited
