"""What each provider accepts and charges. `Policy(providers=...)` overrides any of it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.providers.model_info import ModelInfo
from langchain_uimcp.ranking.policy import Provider

DEFAULT = "default"
PROVIDERS = {
    DEFAULT: Provider(),
    "openai": Provider(caches=True, cache_write=1.0, max_tools=128),
    "anthropic": Provider(caches=True, cache_control=True),
    "google": Provider(caches=True, cache_write=1.0, max_tools=512, dialect="gemini"),
    "bedrock": Provider(),
    "mistral": Provider(cache_write=1.0, max_tools=128),
    "deepseek": Provider(caches=True, cache_write=1.0),
    "fireworks": Provider(caches=True, cache_read=0.5, cache_write=1.0),
    "groq": Provider(cache_read=1.0, cache_write=1.0),
    "ollama": Provider(cache_write=1.0),
    "openrouter": Provider(),
}

# Parts of the provider names that LangChain's chat models report, the first match winning.
_FAMILIES = {
    "anthropic": "anthropic",
    "bedrock": "bedrock",
    "openai": "openai",
    "azure": "openai",
    "google": "google",
    "vertex": "google",
    "mistral": "mistral",
    "deepseek": "deepseek",
    "fireworks": "fireworks",
    "groq": "groq",
    "ollama": "ollama",
    "openrouter": "openrouter",
}

# What differs by model, as patterns for names in which dots are dashes. Later matches win, and a profile wins over all.
# LangChain's profiles have no prices, and a model behind a gateway has no profile.
_MODELS: dict[str, dict[str, Any]] = {
    r"\b(gpt-(4o|4-1\b|[5-9])|o[134]\b)": {"caches": True, "cache_write": 1.0},
    r"\b(gpt-4o|o1\b|o3-mini)": {"cache_read": 0.5},
    r"\b(gpt-4-1\b|o3\b(?!-mini)|o4-mini)": {"cache_read": 0.25},
    r"\bgpt-(5-[6-9]\b|[6-9]|daybreak)": {"cache_write": 1.25},
    r"\bgpt-6-1-(sol|terra)": {"cache_read": 0.05},
    r"\bgemini-(2-5|[3-9])": {"caches": True, "cache_write": 1.0, "min_cached_tokens": 4096},
    r"\bgemini-2-5": {"min_cached_tokens": 2048},
    r"\bamazon-nova": {"cache_read": 0.25, "cache_write": 1.0},
    r"\b(haiku-4-5|opus-4-[56])\b": {"min_cached_tokens": 4096},
    r"\bopus-4-7\b": {"min_cached_tokens": 2048},
    r"\b(opus-5|fable|mythos|(sonnet|haiku)-5-[5-9])\b": {"min_cached_tokens": 512},
    r"\b(opus|sonnet)-5-5\b": {"cache_read": 0.05},
    r"\bfable-5-[12]\b": {"cache_read": 0.025},
}
# Families whose vendors cache a prefix unasked, with the usual price of a read. Bedrock's copies go by their profiles.
_CACHE_READS = {
    r"\bdeepseek-(v4-)?flash": 0.02,
    r"\bdeepseek-v4-pro": 0.033,
    r"\bdeepseek-(chat|reasoner|v[3-9])": 0.1,
    r"\bglm-(4-[5-9]v?\b|[5-9])": 0.2,
    r"\bminimax-m[2-9]": 0.2,
    r"\bgrok-([3-9]|code)": 0.25,
    r"\bkimi-(k[2-9]|latest)": 0.25,
}
_CACHED_ON_GROQ = re.compile(r"gpt-oss|kimi-k2")
# Models that can work from a listing, beside those whose names the tables above know.
_LARGE = re.compile(r"(mistral|magistral)-(large|medium)|qwen[\w.]*-max")
_SMALL = re.compile(r"(?<![a-z\d])e?\d{1,2}b\b|gguf")  # under 100 billion parameters, or a file on someone's machine
_MAKERS_OF_LARGE_MODELS = ("openai", "anthropic", "google", "bedrock", "deepseek")
_REFUSES_BREAKPOINTS = re.compile(r"anthropic\.claude-(v2|instant|3-(?!7|5-haiku))")  # on Bedrock
_NO_CACHE = {"cache_read": 1.0, "cache_write": 1.0}


def named_provider(name: str) -> Provider:
    """Return the row for a provider, or for one of its models as in `anthropic:claude-opus-5-5`."""
    row, _, model = name.partition(":")
    if row not in PROVIDERS:
        raise ConfigError(f"Unknown provider {row!r}. There are: {', '.join(PROVIDERS)}.")
    return provider_for(ModelInfo(row, model), {})


def provider_for(model: ModelInfo, overrides: Mapping[str, Mapping[str, Any]]) -> Provider:
    """Return a model's row. Overrides go by the row's name, the model's `ls_provider` or the model's name."""
    row = _known_row(model)
    for key in (DEFAULT, _family(model), model.provider, model.gateway_host, model.model.lower()):
        if override := overrides.get(key):
            values = row.model_dump(exclude_unset=True)
            if override.get("caches"):  # whoever says so asks for the policies that use a cache
                values["bound_tools_only"] = False
            row = Provider(**{**values, **override})
    return row


@lru_cache(256)
def _known_row(model: ModelInfo) -> Provider:
    family = _family(model)
    host = model.gateway_host or family
    if model.is_gateway and host == "openai":
        host = DEFAULT
    changes = _by_name(model.model, family) | _caching(model, family) | _by_host(model.model, host)
    changes["bound_tools_only"] = _bound_tools_only(model, host)
    return Provider(**PROVIDERS[host].model_dump(exclude_unset=True) | changes)


def _family(model: ModelInfo) -> str:
    for part, row in _FAMILIES.items():
        if part in model.provider:
            return row
    return DEFAULT


def _by_host(name: str, host: str) -> dict[str, Any]:
    """Return the prices of a host that serves others' models, which are not those of the models' makers."""
    if host == "groq" and _CACHED_ON_GROQ.search(name.lower()):
        return {"caches": True, "cache_read": 0.5, "cache_write": 1.0}
    if host in ("groq", "fireworks", "ollama", "mistral"):
        prices = PROVIDERS[host].model_dump(include={"cache_read", "cache_write"})
        if host != "mistral":
            prices["caches"] = PROVIDERS[host].caches
        return prices
    return {}


def _bound_tools_only(model: ModelInfo, host: str) -> bool:
    """Return whether the model is small, local, or one of unknown size on a server that takes many."""
    name = model.model.lower()
    # Ollama's client also drops the part of a schema that `tools_call` needs, and Groq checks calls by the schema.
    if host in ("ollama", "groq"):
        return True
    if model.is_claude:
        return False
    if _SMALL.search(name):
        return True
    if host in _MAKERS_OF_LARGE_MODELS or _LARGE.search(name) or _by_name(name, host).get("caches"):
        return False
    return host != DEFAULT or model.is_gateway or bool(model.cache)


def _by_name(name: str, family: str) -> dict[str, Any]:
    name = re.sub(r"[._]", "-", name.lower())
    for pattern, price in _CACHE_READS.items():
        if family != "bedrock" and re.search(pattern, name):
            return {"caches": True, "cache_read": price, "cache_write": 1.0}
    return {key: value for pattern, row in _MODELS.items() if re.search(pattern, name) for key, value in row.items()}


def _caching(model: ModelInfo, family: str) -> dict[str, Any]:
    """Return whether the model caches on this route, and whether we ask it to."""
    profile, route = model.cache or {}, model.cache_route
    explicit, implicit = (kind if isinstance(kind, dict) else {} for kind in map(profile.get, ("explicit", "implicit")))
    changes: dict[str, Any] = {}
    if size := explicit.get("min_tokens") or implicit.get("min_tokens"):
        changes["min_cached_tokens"] = size
    if model.is_claude:  # its thinking is tied to the tool list, so it counts as caching even where it cannot
        asks = bool(route) and model.cache != {} and not _REFUSES_BREAKPOINTS.search(model.model)
        is_cached = asks or (family in ("anthropic", "bedrock") and not route)  # a replay stands in for a client
        if not is_cached:
            changes |= _NO_CACHE
        return changes | {"caches": True, "cache_control": asks}
    if model.cache is None:
        return changes
    asks = route == "openai" or (route in ("anthropic", "converse") and "system" in explicit.get("targets", ()))
    return changes | {"caches": bool(asks or profile.get("implicit")), "cache_control": asks}
