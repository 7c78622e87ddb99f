"""What ranking needs to know of a provider. The values for each one are in `providers/table.py`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from langchain_uimcp.catalog.tool import Dialect, Style

_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Provider(BaseModel):
    """One row of the provider table. Prices are in units of one uncached input token."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    caches: bool = False
    """Whether it caches a prompt's prefix or ties reasoning to the tool list, so that `auto` avoids `lean`."""
    bound_tools_only: bool = False
    """Whether `auto` keeps to real, bound tools even so, because the model may be too small for `tools_call`."""
    cache_control: bool = False
    """Whether it writes its cache at breakpoints, which `directory` and `cached` then set."""
    cache_read: _Price = 0.1
    cache_write: _Price = 1.25
    min_cached_tokens: int = Field(default=1024, ge=0)
    """The shortest prefix that it caches."""
    output: _Price = 5.0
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
