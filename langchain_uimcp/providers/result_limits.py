"""What each provider's API takes in a tool's result. Anything else makes it refuse the whole request."""

import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from langchain_uimcp._compat.chat_model import uses_responses_api
from langchain_uimcp.schema.media import IMAGE_TYPES

_ANY = sys.maxsize
_MB = 1024 * 1024
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-|chatgpt-|o\d)")


@dataclass(frozen=True)
class ResultLimits:
    """Sizes are in characters of base64."""

    image_types: tuple[str, ...] = IMAGE_TYPES
    pdfs: bool = True
    other_files: bool = True
    audio: bool = False
    url_schemes: tuple[str, ...] = ("http", "https")
    media_in_errors: bool = True
    empty_success: bool = False
    """Whether a result that is no error may have no blocks."""
    needs_file_names: bool = False
    parses_text: bool = False
    """Whether the client reads a result that is one string as JSON."""
    joins_text: bool = False
    """Whether a result must be one string, because the client would send a list as it is or as JSON text."""
    images_as_urls: bool = False
    """Whether an image must be in OpenAI's form, because the client does not convert one in a result."""
    max_image_size: int = _ANY
    max_file_size: int = _ANY
    max_total_size: int = _ANY
    max_images: int = _ANY
    max_files: int = _ANY
    max_side: int = _ANY
    max_side_of_many: int = _ANY
    """The longest side that any image may have in a request with more than `MANY_IMAGES`."""


MANY_IMAGES = 20
TEXT_ONLY = ResultLimits(image_types=(), pdfs=False, other_files=False)
# Each total leaves some of the API's limit on a request to its text.
_ANTHROPIC = ResultLimits(
    other_files=False,
    media_in_errors=False,
    empty_success=True,
    max_image_size=5 * _MB,
    max_total_size=28 * _MB,
    max_images=100,
    max_side=8000,
    max_side_of_many=2000,
)
_BEDROCK = replace(
    _ANTHROPIC,
    other_files=True,
    url_schemes=(),
    empty_success=False,
    needs_file_names=True,
    max_file_size=6_000_000,
    max_total_size=18 * _MB,
    max_files=5,
)
_RESPONSES = ResultLimits(needs_file_names=True, max_image_size=20 * _MB, max_total_size=45 * _MB, max_images=500)
_GEMINI = ResultLimits(
    image_types=("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif"),
    audio=True,
    url_schemes=("http", "https", "gs"),
    parses_text=True,
    max_total_size=18 * _MB,
)


def result_limits(
    model: BaseChatModel, options: Mapping[str, Any], classes: Collection[str], provider: str, name: str
) -> ResultLimits | None:
    """Return the limits of the model's API, narrowed by its profile, or `None` if neither tells any.

    Args:
        classes: The names of the client's class and of its bases.
    """
    profile: Mapping[str, Any] = model.profile or {}
    limits = _api_limits(model, options, classes, provider, name)
    if profile.get("image_inputs") is False or profile.get("image_tool_message") is False:
        limits = replace(limits or ResultLimits(audio=True), image_types=())
    if profile.get("pdf_inputs") is False or profile.get("pdf_tool_message") is False:
        limits = replace(limits or ResultLimits(audio=True), pdfs=False)
    return limits


def _api_limits(
    model: BaseChatModel, options: Mapping[str, Any], classes: Collection[str], provider: str, name: str
) -> ResultLimits | None:
    profile: Mapping[str, Any] = model.profile or {}
    if provider in ("deepseek", "groq", "mistral"):
        return replace(TEXT_ONLY, joins_text=True)
    if provider == "ollama":
        return replace(TEXT_ONLY, image_types=IMAGE_TYPES, url_schemes=())
    if provider == "fireworks":
        if profile.get("image_inputs"):
            return replace(TEXT_ONLY, image_types=IMAGE_TYPES)
        return TEXT_ONLY
    if provider == "openrouter":
        if profile.get("image_tool_message", "claude" in name):
            return replace(_ANTHROPIC, pdfs=False, empty_success=False, images_as_urls=True)
        return TEXT_ONLY
    if "BaseChatOpenAI" in classes:
        if uses_responses_api(model, options):
            return _RESPONSES
        # OpenAI's profiles claim images for both of its APIs. A gateway to another model may really take them.
        if (
            not _OPENAI_MODEL.match(name)
            and provider != "azure"
            and profile.get("image_tool_message", "claude" in name)
        ):
            return replace(_ANTHROPIC, pdfs=False, empty_success=False)
        return TEXT_ONLY
    if "anthropic" in provider or "ChatAnthropic" in classes:
        if (profile.get("max_input_tokens") or 0) > 200_000:
            return replace(_ANTHROPIC, max_images=600)
        return _ANTHROPIC
    if "bedrock" in provider:
        return _BEDROCK
    if "google" in provider or "vertex" in provider:
        return _GEMINI
    return None
