"""A quicker `model_copy` for messages, of which a long thread needs thousands for each request."""

from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

Message = TypeVar("Message", bound=BaseMessage)
# A model's own `__setattr__` is slow, so its four slots are set through their descriptors.
_set_fields = vars(BaseModel)["__dict__"].__set__
_set_names = vars(BaseModel)["__pydantic_fields_set__"].__set__
_set_extra = vars(BaseModel)["__pydantic_extra__"].__set__
_set_private = vars(BaseModel)["__pydantic_private__"].__set__


def updated(message: Message, fields: dict[str, Any]) -> Message:
    """Return `message.model_copy(update=fields)`, for fields that its class declares."""
    if message.__pydantic_private__:
        return message.model_copy(update=fields)
    copy = object.__new__(type(message))
    _set_fields(copy, message.__dict__ | fields)
    _set_names(copy, message.__pydantic_fields_set__)  # shared, since a set is dear to copy
    _set_extra(copy, {**(message.__pydantic_extra__ or {})})
    _set_private(copy, None)
    return copy
