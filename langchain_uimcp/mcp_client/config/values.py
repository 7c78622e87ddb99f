"""Typed values of a config. A value of the wrong type is refused by its key, since it may be a restriction."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from langchain_uimcp._files import field
from langchain_uimcp.errors import ConfigError

Section = Mapping[str, Any]

_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def is_key(key: Any, *names: str) -> bool:
    """Return whether `key` is one of `names`, whatever its letter case or word separators."""
    return field({key: True}, *names) is not None


def lookup(data: Any, path: str) -> Any:
    """Return the value at a dotted path, which a file may write as one key or as nested objects."""
    if not isinstance(data, Mapping):
        return None
    first, _, rest = path.partition(".")
    value = field(data, path)
    if value is None and rest:
        return lookup(field(data, first), rest)
    return value


def section(data: Any, path: str) -> Section:
    value = lookup(data, path)
    if value and not isinstance(value, Mapping):
        raise ConfigError(f'"{path}" must be an object of names and values')
    return value or {}


def flag(data: Any, path: str) -> bool | None:
    value = lookup(data, path)
    return None if value is None else as_flag(value, path)


def as_flag(value: Any, key: str) -> bool:
    if (word := str(value).strip().lower()) not in _FLAGS:
        raise ConfigError(f'"{key}" must be true or false')
    return _FLAGS[word]


def names(data: Any, path: str) -> list[str] | None:
    value = lookup(data, path)
    return None if value is None else as_names(value, path)


def as_names(value: Any, key: str) -> list[str]:
    if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(name, str) for name in value):
        raise ConfigError(f'"{key}" must be a list of names')
    return [name.strip() for name in value]


def seconds(data: Any, path: str, unit: float | None = 1) -> float | None:
    """Return a duration in seconds, or None for zero. With no `unit`, 1000 and over is in milliseconds."""
    value = lookup(data, path)
    if isinstance(value, timedelta):
        value, unit = value.total_seconds(), 1
    try:
        number = float(value or 0)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ConfigError(f'"{path}" must be a number')
    if unit is None:
        unit = 0.001 if number >= 1000 else 1
    return number * unit if number > 0 else None
