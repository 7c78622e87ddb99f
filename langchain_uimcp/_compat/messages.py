"""A quicker `model_copy` for messages, of which a long thread needs thousands for each request."""

from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

Message = TypeVar("Message", bound=BaseMessage)
_set = object.__setattr__


def updated(message: Message, fields: dict[str, Any]) -> Message:
    """Return `message.model_copy(update=fields)`, for fields that its class declares."""
    if message.__pydantic_private__:
        return message.model_copy(update=fields)
    copy = object.__new__(type(message))
    _set(copy, "__dict__", message.__dict__ | fields)
    _set(copy, "__pydantic_fields_set__", message.__pydantic_fields_set__)  # shared, since a set is dear to copy
    _set(copy, "__pydantic_extra__", dict(message.__pydantic_extra__ or ()))
    _set(copy, "__pydantic_private__", None)
    return copy
