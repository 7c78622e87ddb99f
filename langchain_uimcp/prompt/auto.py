"""What `auto` chooses for a catalog and a model."""

from typing import NamedTuple

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.prompt.costs import listing_pays
from langchain_uimcp.prompt.prefix import thread_mode
from langchain_uimcp.prompt.prompt import PromptInput, is_small
from langchain_uimcp.ranking.policy import Mode, Policy, Provider, resolve_settings


class AutoChoice(NamedTuple):
    mode: Mode
    binds_all: bool
    reason: str


def auto_choice(view: ToolView, provider: Provider, policy: Policy | None = None, other_tools: int = 0) -> AutoChoice:
    """Return what `auto` chooses for a new thread. `policy` has any fields that the user has changed."""
    settings = resolve_settings((policy or Policy()).model_copy(update={"preset": "auto"}), provider)
    if is_small(view, settings, other_tools):
        mode: Mode = "cached" if settings.appends else "lean"
        return AutoChoice(mode, True, "binding every tool costs least")
    if provider.bound_tools_only:
        return AutoChoice("lean", False, "the model is not known to work without bound tools")
    if not provider.caches:
        return AutoChoice("lean", False, "the provider is not known to cache")
    if not listing_pays(view, settings):
        reason = "at this provider's price for cache reads, a listing costs more than the searches it saves"
        return AutoChoice("cached", False, reason)
    return AutoChoice("directory", False, "the provider caches")


def choose_mode(given: PromptInput) -> tuple[Mode, str]:
    """Return the policy for one call, and why. `given` has the settings that the provider alone suggests."""
    settings, mode = given.settings, thread_mode(given.history, given.agent, given.model.provider)
    # One provider can serve a large model and a small one, and the small one cannot take over a listing.
    if mode and not settings.provider.bound_tools_only:
        return mode, "the thread began with it"
    choice = auto_choice(given.view, settings.provider, settings.policy, len(given.others))
    return choice.mode, choice.reason
