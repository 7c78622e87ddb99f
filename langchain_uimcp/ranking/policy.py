"""The settings that decide which tools a model is sent."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from langchain_uimcp.catalog.tool import Dialect, Style
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.ranking.weights import WEIGHTS, PresetWeights, Weights

Preset = Literal["auto", "directory", "lean", "cached", "paper", "off"]
Mode = Literal["directory", "lean", "cached", "paper", "off"]

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Provider(BaseModel):
    """One row of the table in `providers/table.py`. Prices are in units of one uncached input token."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    caches: bool = False
    """Whether it caches a prompt's prefix or ties reasoning to the tool list, so that `auto` avoids `lean`."""
    bound_tools_only: bool = False
    """Whether `auto` keeps to real, bound tools even so, because the model may be too small for `tools_call`."""
    cache_control: bool = False
    """Whether it writes its cache at breakpoints, which `directory` and `cached` then set."""
    cache_read: _Amount = 0.1
    cache_write: _Amount = 1.25
    min_cached_tokens: int = Field(default=1024, ge=0)
    """The shortest prefix that it caches."""
    output: _Amount = 5.0
    max_tools: int = Field(default=128, ge=3)
    max_description: int = Field(default=1024, ge=100)
    dialect: Dialect = "json"
    tokenizer: Literal["o200k_base", "cl100k_base", "estimate"] = "o200k_base"
    budget: int = Field(default=2600, ge=0)
    threshold: float | None = None
    """The default of `Policy.threshold` for this provider, in place of the fitted one."""
    search_prompt: str = Field(default="Load more tools by task or exact name.", min_length=1, max_length=600)

    @property
    def has_tool_limit(self) -> bool:
        """Whether `max_tools` is the provider's own limit, and not just a number that every provider takes."""
        return "max_tools" in self.model_fields_set

    @property
    def style(self) -> Style:
        return Style(self.dialect, self.max_description, self.tokenizer)


class Policy(BaseModel):
    """A preset, and changes to it. A field left at `None` comes from the preset or the provider table.

    A tool's priority is `tier_weight * tier + recency_weight * recency + context_weight * context`.

    Args:
        preset: `directory` lists every tool in a line, for the fewest searches and the lowest bill with a prompt
            cache; `cached` lists none, and only ever extends the request; `lean` sends the fewest tokens; `auto`
            picks among them by provider; `paper` is the published algorithm; `off` binds every tool as it was written.
        tau: Turns in which a tool's recency falls to 1/e.
        context_turns: How many turns, this one included, make the context.
        context_tokens: About how much of their text is read.
        threshold: The priority that a tool needs to be sent before the model asks. Under `paper` no tool
            is, unless this is set.
        token_cost: Priority that a tool needs beyond the threshold, for each round trip's worth of tokens that
            it takes. At 0, size does not count.
        top_k: The most new tools sent on one call before the model asks.
        search_k: The most tools that one search loads.
        budget: Tokens of tools bound on one call or, under `cached` and `directory`, appended by it.
        listing_budget: Tokens that the listing of `directory` may take. It gives up detail to fit.
        providers: Changes to the provider table, such as `{"openai": {"budget": 1000}}`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Preset = "auto"
    tau: float = Field(default=8.0, gt=0)
    tier_weight: _Amount = 2.0
    recency_weight: _Amount = 1.0
    context_weight: _Amount = 1.0
    context_turns: int = Field(default=3, ge=1, le=100)
    context_tokens: int = Field(default=2000, ge=1)
    threshold: _Amount | None = None
    token_cost: _Amount | None = None
    top_k: int | None = Field(default=None, ge=0)
    search_k: int | None = Field(default=None, ge=1)
    budget: int | None = Field(default=None, ge=0)
    listing_budget: int | None = Field(default=None, ge=200)
    providers: dict[str, dict[str, Any]] = {}

    @field_validator("providers")
    @classmethod
    def _rows_are_valid(cls, rows: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for changes in rows.values():
            Provider(**changes)
        return {name.lower(): changes for name, changes in rows.items()}


def as_policy(policy: Policy | str) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str) or policy not in get_args(Preset):
        raise ConfigError(f"Unknown policy {policy!r}. Use one of {', '.join(get_args(Preset))}, or a Policy.")
    return Policy.model_validate({"preset": policy})


@dataclass(frozen=True)
class Settings:
    """A policy with every default filled in, for one call to one provider."""

    policy: Policy
    provider: Provider
    mode: Mode
    weights: Weights
    threshold: float
    token_cost: float
    top_k: int
    search_k: int
    budget: float
    listing_budget: int

    @property
    def appends(self) -> bool:
        """Whether each request extends the last, so that the history is read from a cache."""
        return self.mode in ("cached", "directory")

    @property
    def has_listing(self) -> bool:
        return self.mode == "directory"

    @property
    def keeps_list(self) -> bool:
        """Whether `lean` changes its tool list only when a tool is missing, for a server that reuses prefixes."""
        return self.mode == "lean" and _may_reuse_prefixes(self.policy, self.provider)

    @property
    def preset_weights(self) -> PresetWeights:
        return _preset_weights(self.weights, self.mode)


_TYPICAL_PROVIDER = Provider()
_LOCAL_BUDGET = 1600  # a kept list fills its budget, and Ollama's default context of 4,096 also holds the conversation
_PAPER = PresetWeights(token_cost=0.0, top_k=5, search_k=5, min_share=0.0, share_per_round_trip=0.0)


def resolve_settings(
    policy: Policy, provider: Provider, past_mode: str | None = None, weights: Weights = WEIGHTS
) -> Settings:
    """Fill in what the policy leaves open. `past_mode` is what `auto` came to on a call that has been made already."""
    mode = _resolve_mode(policy, provider, past_mode)
    preset = _preset_weights(weights, mode)
    threshold = weights.threshold
    if provider.threshold is not None:
        threshold = provider.threshold
    if mode == "directory":
        threshold += weights.directory_threshold - weights.threshold
    values: dict[str, Any] = {
        # A summoned tool's priority starts from half the tier weight, so the threshold moves with that weight.
        "threshold": threshold + (policy.tier_weight - 2) / 2,
        "budget": provider.budget,
        "listing_budget": weights.listing_budget,
        "token_cost": preset.token_cost,
        "top_k": preset.top_k,
        "search_k": preset.search_k,
    }
    if mode == "paper":
        values |= {"threshold": math.inf, "budget": math.inf}
    elif mode in ("cached", "directory"):
        typical_price = _appended_token_price(_TYPICAL_PROVIDER, weights)
        values["token_cost"] *= _appended_token_price(provider, weights) / typical_price
    elif _may_reuse_prefixes(policy, provider) and not provider.caches:
        values["budget"] = min(provider.budget, _LOCAL_BUDGET)
    values |= {key: chosen for key in values if (chosen := getattr(policy, key)) is not None}
    return Settings(policy, provider, mode, weights, **values)


def _resolve_mode(policy: Policy, provider: Provider, past_mode: str | None) -> Mode:
    if policy.preset != "auto":
        return policy.preset
    if past_mode == "directory":
        return "directory"
    if past_mode == "cached":
        return "cached"
    if not past_mode and provider.caches and not provider.bound_tools_only:
        return "directory"
    return "lean"


def _may_reuse_prefixes(policy: Policy, provider: Provider) -> bool:
    return provider.cache_read < 1 and (policy.preset == "auto" or provider.bound_tools_only)


def _preset_weights(weights: Weights, mode: Mode) -> PresetWeights:
    return {"paper": _PAPER, "cached": weights.cached, "directory": weights.directory}.get(mode, weights.lean)


def _appended_token_price(provider: Provider, weights: Weights) -> float:
    return provider.cache_write + weights.calls_ahead * provider.cache_read
