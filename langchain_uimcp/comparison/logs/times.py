"""When a user's message was sent."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_uimcp.schema.walk import Json

_TIME = "uimcp_time"
_KEYS = ("starttimeunixnano", "starttime", "timeunixnano", "timestamp", "time", "ts", "createdat", "created")
_YEAR_5000 = 10**11


def time_in(fields: Json) -> float | None:
    """Return the time in a record's folded fields, in seconds since the epoch."""
    times = (_seconds(fields[key]) for key in _KEYS if key in fields)
    return next((time for time in times if time is not None), None)


def _seconds(value: Any) -> float | None:
    """Read an ISO date, as UTC if it names no zone, or a count of seconds or of milli-, micro- or nanoseconds."""
    try:
        count = float(str(value))
    except ValueError:
        return _date(str(value))
    return next((count / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < count / unit < _YEAR_5000), None)


def _date(text: str) -> float | None:
    try:
        date = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def time_of(message: BaseMessage) -> float | None:
    time: float | None = message.additional_kwargs.get(_TIME)
    return time


def note_time(message: BaseMessage, time: float | None) -> None:
    if time is not None and message.type == "human":
        message.additional_kwargs[_TIME] = time


def note_request_time(request: Sequence[BaseMessage], time: float | None) -> None:
    """Give a request's time to the user's message that ends it, unless that has its own."""
    last = next((message for message in reversed(request) if message.type != "system"), None)
    if last and time_of(last) is None:
        note_time(last, time)
