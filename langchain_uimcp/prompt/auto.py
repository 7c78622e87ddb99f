"""What `auto` chooses for a catalog and a model."""

from langchain_uimcp.prompt.costs import listing_pays
from langchain_uimcp.prompt.prefix import thread_mode
from langchain_uimcp.prompt.prompt import PromptInput, is_small
from langchain_uimcp.ranking.policy import Mode


def choose_mode(given: PromptInput) -> tuple[Mode, str]:
    """Return the policy for one call, and why. `given` has the settings that the provider alone suggests."""
    view, settings, provider = given.view, given.settings, given.settings.provider
    mode = thread_mode(given.history, given.agent, given.model.provider)
    # One provider can serve a large model and a small one, and the small one cannot take over a listing.
    if mode and not provider.bound_tools_only:
        return mode, "the thread began with it"
    if is_small(view, settings, len(given.others)):
        mode = "cached" if settings.appends else "lean"
        return mode, "binding every tool costs least"
    if provider.bound_tools_only:
        return "lean", "the model is not known to work without bound tools"
    if not provider.caches:
        return "lean", "the provider is not known to cache"
    if not listing_pays(view, settings):
        return "cached", "at this provider's price for cache reads, a listing costs more than the searches it saves"
    return "directory", "the provider caches"
