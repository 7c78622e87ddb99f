"""What we need to know of the model that a request goes to: who runs it, and what it takes or refuses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables.base import RunnableBindingBase

from langchain_uimcp._compat.chat_model import tracing_params
from langchain_uimcp._compat.openai import profile_with_tools
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.providers.result_limits import ResultLimits, result_limits
from langchain_uimcp.schema.walk import Json

CacheRoute = Literal["anthropic", "bedrock", "converse", "openai", "gateway", "openai_gateway"]
"""How a client carries cache breakpoints. `openai_gateway` is `ChatOpenAI`, which drops them from tool results."""

_HOSTS = {"api.groq.com": "groq", "api.fireworks.ai": "fireworks", "api.mistral.ai": "mistral"}
_OLLAMA_PORT = 11434
_CLAUDE = re.compile(r"claude|anthropic[./]|\b(opus|sonnet|haiku|fable|mythos)\b", re.IGNORECASE)
_CLAUDE_VERSION = re.compile(r"claude\D*(\d+)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_TO_BIND = (5, 1)
Native = Literal["anthropic", "openai"]


@dataclass(frozen=True)
class ModelInfo:
    provider: str = ""
    model: str = ""
    native: Native | None = None
    """Whose way of adding a tool in mid-conversation the model takes, if any."""
    one_system_message: bool = False
    """The client moves a later system message to the top, and raises if one is there already."""
    strict: bool = False
    """Every object in a tool's schema will be closed, so free-form arguments must travel as text."""
    result_limits: ResultLimits | None = None
    """What it takes in a tool's result, if we know."""
    cache: Mapping[str, Any] | None = field(default=None, hash=False)
    """What its LangChain profile says of caching: empty if it has no cache, and `None` if the profile is silent."""
    cache_route: CacheRoute | None = None
    is_gateway: bool = False
    """Whether OpenAI's client has been pointed at someone else's server."""
    gateway_host: str = ""
    """Whose server that is, if its address tells."""

    @property
    def host(self) -> str:
        """Who runs the model, whichever client reaches it."""
        return self.gateway_host or self.provider

    @property
    def is_claude(self) -> bool:
        return bool(_CLAUDE.search(self.model))


def chat_model(name: str) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(name)
    except Exception as error:  # each provider's client has its own error for a missing key
        raise ConfigError(f"Cannot set up the model {name!r}: {error}") from None


def model_info(model: Any, options: Mapping[str, Any], *, structured: bool = False) -> ModelInfo:
    """Describe a chat model, given the options of the call. Of any other runnable nothing is known."""
    while isinstance(model, RunnableBindingBase):
        model, options = model.bound, {**model.kwargs, **options}
    if not isinstance(model, BaseChatModel):
        return ModelInfo()
    reported = tracing_params(model)
    provider, name = str(reported.get("ls_provider", "")).lower(), str(reported.get("ls_model_name", ""))
    classes = {cls.__name__ for cls in type(model).__mro__}
    profile = model.profile or {}
    cache = profile.get("cache")
    if cache is not None:
        cache = cache or {}
    strict, is_gateway, gateway_host = bool(options.get("strict")), False, ""
    if "BaseChatOpenAI" in classes:
        is_gateway, gateway_host = provider != "azure" and not _reaches_openai(model), _gateway_host(model)
        if not getattr(model, "use_responses_api", False) and (structured or "response_format" in options):
            strict = True
    return ModelInfo(
        provider,
        _model_name(model, name),
        _native_additions(model, classes, provider),
        one_system_message="ChatAnthropic" in classes and not profile.get("mid_conversation_system_messages"),
        strict=strict,
        cache=cache,
        cache_route=_cache_route(model, classes, provider, bool(cache and cache.get("explicit"))),
        is_gateway=is_gateway,
        gateway_host=gateway_host,
        result_limits=result_limits(model, options, classes, provider, name.lower()),
    )


def _model_name(model: Any, reported: str) -> str:
    """Return a name that tells what the model is, which the ARN of a Bedrock inference profile does not."""
    if base := getattr(model, "base_model_id", None):
        return str(base)
    if reported.startswith("arn:"):
        return f"{getattr(model, 'provider', '')}.{reported}"
    return reported


def _cache_route(model: Any, classes: set[str], provider: str, explicit: bool) -> CacheRoute | None:
    if classes & {"ChatAnthropic", "ChatAnthropicVertex"}:
        return "anthropic"
    if "ChatBedrockConverse" in classes or getattr(model, "beta_use_converse_api", False):
        return "converse"
    if "ChatBedrock" in classes:
        return "bedrock"
    if "BaseChatOpenAI" in classes:
        if explicit:
            return "openai"
        if model.use_responses_api:  # the client then drops `cache_control`
            return None
        return "openai_gateway"
    if provider in ("openrouter", "litellm"):
        return "gateway"
    return None


def _gateway_host(model: Any) -> str:
    url = getattr(model.root_async_client, "base_url", None)
    if getattr(url, "port", None) == _OLLAMA_PORT:
        return "ollama"
    return _HOSTS.get(getattr(url, "host", ""), "")


def _reaches_openai(model: Any) -> bool:
    url = getattr(model.root_async_client, "base_url", None)
    return str(getattr(url, "host", "")).endswith(".openai.com")


def binds_thinking(model: str) -> bool:
    """Whether a signed thinking block is valid only while all that came before it is unchanged."""
    if version := _CLAUDE_VERSION.search(model.lower()):
        return (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_BIND
    return "claude" in model.lower() or model.startswith("arn:")  # a Bedrock profile's ARN does not name its model


def refuses_circular_references(provider: str, model: str) -> bool:
    return provider == "xai" or "grok" in model.lower()


def _native_additions(model: BaseChatModel, classes: set[str], provider: str) -> Native | None:
    """Return whose way of adding a tool the model takes. A profile describes the model, wherever it is hosted."""
    if "ChatAnthropic" in classes and (model.profile or {}).get("mid_conversation_tools"):
        if "bedrock" in provider or "mantle" in provider or "bedrock" in _host(model, "anthropic_api_url"):
            return None  # Bedrock adds a tool only by reference to the request's tool list
        return "anthropic"
    if "BaseChatOpenAI" in classes and profile_with_tools(model).get("mid_conversation_tools"):
        if ".azure." in _host(model, "openai_api_base"):
            return None
        return "openai"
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
