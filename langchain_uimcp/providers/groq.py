"""Groq fails a request whose reply calls a tool that is not bound. Asked not to, it leaves that call to us."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_uimcp.schema.walk import Json


def allow_unbound_calls(messages: Sequence[BaseMessage], options: Json, model: Any) -> tuple[list[BaseMessage], Json]:
    """Return a call's messages and options with that check off, unless the caller has said otherwise."""
    settings = {"extra_body": getattr(model, "extra_body", None), **getattr(model, "model_kwargs", {}), **options}
    names_a_tool = isinstance(settings.get("tool_choice"), dict)  # which Groq does not allow without the check
    if names_a_tool or "disable_tool_validation" in settings:
        return list(messages), options
    extra_body = {"disable_tool_validation": True, **(settings["extra_body"] or {})}
    return list(messages), options | {"extra_body": extra_body}
