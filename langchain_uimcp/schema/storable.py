"""Makes any JSON value fit for checkpointers, stores and request bodies, which take less than JSON allows."""

import json
import math
import re
from decimal import Decimal
from typing import Any

MAX_DEPTH = 64  # serializers stop between 128 and 255 levels, and a stored value lies some levels down
_INTEGERS = range(-(2**63), 2**64)  # what MessagePack holds
_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Return `text` with U+FFFD for each half of a surrogate pair, which UTF-8 cannot encode."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(value: Any, depth: int = MAX_DEPTH) -> Any:
    """Return `value` with text in place of huge integers, NaN, infinities and whatever lies below `depth`."""
    if isinstance(value, str):
        return encodable(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if int(value) in _INTEGERS else str(Decimal(value))  # `str` refuses very long integers
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if not isinstance(value, dict | list | tuple):
        return encodable(str(value))
    if not depth:
        return json_text(value)
    if isinstance(value, dict):
        return {encodable(str(key)): storable(item, depth - 1) for key, item in value.items()}
    return [storable(item, depth - 1) for item in value]


def json_text(value: Any) -> str:
    """Return `value` as JSON that loses nothing and encodes as UTF-8, however deep it is."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except (RecursionError, ValueError):
        text = _json_without_limits(value)
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class _Punctuation(str):
    pass


def _json_without_limits(value: Any) -> str:
    parts: list[str] = []
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, _Punctuation):
            parts.append(item)
        elif isinstance(item, dict | list | tuple):
            pending += reversed(_opened(item))
        elif type(item) is int:
            parts.append(str(Decimal(item)))
        else:
            parts.append(json.dumps(item, ensure_ascii=False, default=str))
    return "".join(parts)


def _opened(container: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> list[Any]:
    """Return a container's members, with the punctuation that JSON puts around and between them."""
    if isinstance(container, dict):
        opening, closing = "{", "}"
        members = [(f"{json.dumps(str(key), ensure_ascii=False)}: ", value) for key, value in container.items()]
    else:
        opening, closing = "[", "]"
        members = [("", value) for value in container]
    pieces: list[Any] = []
    for label, value in members:
        if pieces:
            pieces.append(_Punctuation(", "))
        pieces += [_Punctuation(label), value]
    return [_Punctuation(opening), *pieces, _Punctuation(closing)]
