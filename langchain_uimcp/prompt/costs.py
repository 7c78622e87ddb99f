"""What a model call costs with every tool bound, and with tools sent on demand. `auto` takes the cheaper.

Costs are in uncached input tokens, and leave out the conversation, which both ways send. They depend on the view and
the provider alone, so every conversation starts with the same bytes.
"""

import math

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.prompt.listing import listing_for
from langchain_uimcp.ranking.policy import Settings

_SMALL_CATALOG_TOKENS = 1200  # with no cache, one search costs more than leaving out this much can save
_OWN_TOOLS_TOKENS = 100  # the least that `tools_find` and `tools_call` take
_MINIMUM_MARGIN = 1.15  # a provider counts tokens in its own way
_SAMPLE_SIZE = 32

# A typical conversation, set by judgement.
_CALLS_PER_WRITE = 50  # the calls that read a cached prefix before it expires
_HISTORY_TOKENS = 8000
_SIGNATURES_PER_CALL = 1.5
_ENVELOPE_TOKENS = 5  # `tools_call` adds about ten tokens of output to every second reply
_SEARCHES_PER_CALL = 0.07  # holds included
_SEARCH_OUTPUT_TOKENS = 40
_LIST_CHANGES_PER_CALL = 0.25


def binding_all_is_cheapest(view: ToolView, settings: Settings) -> bool:
    """Return whether sending tools on demand would cost as much as binding the whole view, or more."""
    key = ("binding all is cheapest", view.rules.digest, settings.provider, settings.appends, settings.budget)
    key_of_policy = (settings.policy.budget, settings.policy.listing_budget, settings.weights)
    return view.snapshot.memoize((*key, *key_of_policy), lambda: _fits(view, settings, _break_even(view, settings)))


def listing_pays(view: ToolView, settings: Settings) -> bool:
    """Return whether reading the listing from the cache costs less than the searches that it saves."""
    return listing_for(view, settings).tokens * settings.provider.cache_read <= settings.weights.listing_saves


def tools_to_reach_minimum(view: ToolView, settings: Settings) -> list[CatalogTool]:
    """Return tools to bind so that the prefix which all conversations share is long enough to be cached.

    A shorter prefix is paid for in full on every call. Tools that must be read come first, as they spare a hold.
    """
    missing = _cacheable_tokens(view, settings) - _own_tokens(view, settings, lists=settings.has_listing)
    chosen = []
    for entry in sorted(_unpinned(view), key=view.reads_first, reverse=True):
        if missing <= 0:
            break
        if not entry.spec.as_text:
            chosen.append(entry)
            missing -= entry.tokens("full", settings.provider.style)
    return chosen


def _break_even(view: ToolView, settings: Settings) -> float:
    """Return the tokens of tools that cost as much to bind on each call as sending tools on demand does."""
    provider = settings.provider
    tokens: float = min(_SMALL_CATALOG_TOKENS, settings.budget)
    if provider.caches and provider.cache_read < 1:
        prefix_price = provider.cache_read + (provider.cache_write - provider.cache_read) / _CALLS_PER_WRITE
        cost = _appending_cost if settings.appends else _rebinding_cost
        tokens = max(tokens, cost(view, settings, prefix_price) / max(prefix_price, 1e-9))
    if settings.policy.budget is not None:
        return min(tokens, settings.policy.budget)
    return tokens


def _appending_cost(view: ToolView, settings: Settings, prefix_price: float) -> float:
    """Return the cost for each call of a fixed prefix, the signatures appended to it, and the searches."""
    provider = settings.provider
    prefix = max(_own_tokens(view, settings, lists=listing_pays(view, settings)), _cacheable_tokens(view, settings))
    tools = _unpinned(view)
    sample = tools[:: len(tools) // _SAMPLE_SIZE + 1]
    signature = sum(entry.tokens("signature", provider.style) for entry in sample) / max(len(sample), 1)
    appended_price = provider.cache_write + settings.weights.calls_ahead * provider.cache_read
    signatures = _new_signatures_per_call(view, settings) * signature * appended_price
    return prefix * prefix_price + signatures + _ENVELOPE_TOKENS * provider.output + _search_cost(settings, prefix)


def _new_signatures_per_call(view: ToolView, settings: Settings) -> float:
    """Return how many signatures a call appends. None is sent twice, or sent if the listing has it."""
    tools, calls = len(_unpinned(view)), 2 * settings.weights.calls_ahead
    if not tools:
        return 0
    listed = len(listing_for(view, settings).explained) if listing_pays(view, settings) else 0
    share_wanted = 1 - math.exp(-_SIGNATURES_PER_CALL * calls / tools)
    return (tools - listed) * share_wanted / calls


def _rebinding_cost(view: ToolView, settings: Settings, prefix_price: float) -> float:
    """Return the cost for each call of a short tool list, whose every change has the history read again."""
    provider = settings.provider
    lost_discount = provider.cache_write - provider.cache_read
    uncached = max(_LIST_CHANGES_PER_CALL * (settings.budget + _HISTORY_TOKENS), provider.min_cached_tokens)
    return settings.budget * prefix_price + uncached * lost_discount + _search_cost(settings, settings.budget)


def _search_cost(settings: Settings, prefix: float) -> float:
    provider = settings.provider
    round_trip = (prefix + _HISTORY_TOKENS) * provider.cache_read + _SEARCH_OUTPUT_TOKENS * provider.output
    return _SEARCHES_PER_CALL * round_trip


def _own_tokens(view: ToolView, settings: Settings, *, lists: bool) -> int:
    if lists:
        return _OWN_TOOLS_TOKENS + listing_for(view, settings).tokens
    return _OWN_TOOLS_TOKENS


def _cacheable_tokens(view: ToolView, settings: Settings) -> float:
    """Return the tokens that the prefix needs beside the pinned tools for the provider to cache it."""
    provider = settings.provider
    if provider.cache_read >= 1:
        return 0
    pinned_tokens = sum(entry.tokens("full", provider.style) for entry in view.pinned_tools)
    return provider.min_cached_tokens * _MINIMUM_MARGIN - pinned_tokens


def _fits(view: ToolView, settings: Settings, tokens: float) -> bool:
    for entry in _unpinned(view):
        tokens -= entry.tokens("full", settings.provider.style)
        if tokens < 0:
            return False
    return True


def _unpinned(view: ToolView) -> list[CatalogTool]:
    return [view.snapshot.entries[row] for row in (view.visible & ~view.pinned).nonzero()[0]]
