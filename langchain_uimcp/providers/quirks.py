"""What certain models and hosts take or refuse, beyond what the provider table says."""

import re
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from langchain_uimcp._compat.openai import profile_with_tools
from langchain_uimcp.schema.walk import Json

_CLAUDE_VERSION = re.compile(r"claude\D*(\d+)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_TO_BIND = (5, 1)
Native = Literal["anthropic", "openai"]


def binds_thinking(model: str) -> bool:
    """Whether a signed thinking block is valid only while all that came before it is unchanged."""
    if version := _CLAUDE_VERSION.search(model.lower()):
        return (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_BIND
    return "claude" in model.lower() or model.startswith("arn:")  # a Bedrock profile's ARN does not name its model


def refuses_circular_references(provider: str, model: str) -> bool:
    return provider == "xai" or "grok" in model.lower()


def native_additions(model: BaseChatModel, provider: str) -> Native | None:
    """Return whose way of adding a tool the model takes. A profile describes the model, wherever it is hosted."""
    classes = {cls.__name__ for cls in type(model).__mro__}
    if "ChatAnthropic" in classes and (model.profile or {}).get("mid_conversation_tools"):
        # Bedrock adds a tool only by reference to the request's tool list.
        is_bedrock = "bedrock" in provider or "mantle" in provider or "bedrock" in _host(model, "anthropic_api_url")
        return None if is_bedrock else "anthropic"
    if "BaseChatOpenAI" in classes and profile_with_tools(model).get("mid_conversation_tools"):
        return None if ".azure." in _host(model, "openai_api_base") else "openai"
    return None


def _host(model: BaseChatModel, field: str) -> str:
    return urlsplit(getattr(model, field) or "").hostname or ""


def allow_unbound_calls(messages: Sequence[BaseMessage], options: Json, model: Any) -> tuple[list[BaseMessage], Json]:
    """Ask Groq not to fail a request whose reply calls an unbound tool, unless the caller has said otherwise."""
    settings = {"extra_body": getattr(model, "extra_body", None), **getattr(model, "model_kwargs", {}), **options}
    names_a_tool = isinstance(settings.get("tool_choice"), dict)  # which Groq does not allow without the check
    if names_a_tool or "disable_tool_validation" in settings:
        return list(messages), options
    extra_body = {"disable_tool_validation": True, **(settings["extra_body"] or {})}
    return list(messages), options | {"extra_body": extra_body}
