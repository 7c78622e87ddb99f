"""Every number that tunes the ranker, in one frozen value.

`benchmarks/fit.py` measures what each one earns and fits them to recorded conversations. A number that the recordings
cannot exercise says that it was set by judgement.
"""

from dataclasses import dataclass

from langchain_uimcp.search.weights import SEARCH_WEIGHTS, SearchWeights


@dataclass(frozen=True)
class Curve:
    """Turns a search score into log odds: `slope * (score - midpoint)`."""

    slope: float
    midpoint: float


@dataclass(frozen=True)
class PresetWeights:
    """What differs between ways of delivering tools. The first three are the defaults of `Policy` fields."""

    token_cost: float
    top_k: int
    search_k: int
    min_share: float
    """The share of a search's odds that each hit after the first needs."""
    share_per_round_trip: float
    """The further share that it needs for each round trip's worth of its tokens."""


@dataclass(frozen=True)
class HabitWeights:
    """How a user's past turns count. Evidence with a `_doubt` gets half its weight once there is that much of it."""

    next_in_turn: float = 0.15
    """The weight of the tools that have followed the one just called."""
    next_in_turn_doubt: float = 0.5
    first_in_turn: float = 1.0
    """The weight of the tools that have opened a turn after the same previous tool."""
    first_in_turn_doubt: float = 30
    similar_request: float = 0.8
    """The weight of the next tool of each past turn with similar words."""
    similar_request_doubt: float = 1.4
    similar_turns: int = 8
    """The number of similar turns that count."""
    later_tool: float = 0.1
    """The part of `similar_request` that goes to such a turn's later tools."""
    similarity_power: float = 3.5
    """Similarity is raised to this power, so that loosely similar requests hardly count."""
    frequent: float = 0.03
    """The weight of a tool's share of all past turns."""
    frequent_doubt: float = 10
    trust: float = 0.5
    """The share of the guess from the conversation's text that gives way to habits."""
    trust_doubt: float = 100
    past_use: float = 0.1
    """Log odds for each e-fold of a tool's past uses."""
    in_search: float = 2.0
    """The odds in a search of the tools that similar requests used, where all its matches together have 1."""
    other_project: float = 0.2
    """What a turn of another project counts for. Set by judgement."""


@dataclass(frozen=True)
class Weights:
    search: SearchWeights = SEARCH_WEIGHTS
    habits: HabitWeights = HabitWeights()
    lean: PresetWeights = PresetWeights(
        token_cost=2.3, top_k=12, search_k=5, min_share=0.012, share_per_round_trip=0.13
    )
    cached: PresetWeights = PresetWeights(token_cost=4.0, top_k=8, search_k=8, min_share=0.02, share_per_round_trip=0.6)
    """A spare tool stays for good under `cached`, so it has to be likelier than under `lean`."""
    directory: PresetWeights = PresetWeights(
        token_cost=2.2, top_k=8, search_k=5, min_share=0.02, share_per_round_trip=0.6
    )

    # From a search score to odds.
    fused_curve: Curve = Curve(slope=27, midpoint=0.35)
    lexical_curve: Curve = Curve(slope=30, midpoint=0.23)
    """The curve that is used when there are no embeddings."""
    search_slope: float = 0.63
    """The factor that flattens the curve for the model's own search, where a miss costs more than a spare hit."""
    search_prior: float = 0.5
    """How much the log odds below count in such a search."""

    # Log odds that a tool has whatever the text.
    recent_server: float = 4.0
    """The factor on the recency of its server's latest tool."""
    reply_words: float = 8.0
    """The factor on its lexical score for the assistant's previous reply."""
    result_words: float = 4.0
    """The factor on its lexical score for the latest tool results."""
    orchestrator: float = 0.7
    """The bonus for a tool that, as the optimizer found, orchestrates other tools. Set by judgement."""
    demoted: float = 0.1
    """The penalty for a tool that the optimizer demoted. Set by judgement."""

    # The chance that the next call is the one that a text asks for.
    request: float = 0.38
    clause: float = 0.15
    """The chance for each clause of a request that has several."""
    question: float = 0.7
    """The chance for a question that ended the assistant's previous reply."""
    error: float = 0.5
    """The chance for an error that the latest call gave, which often says what to do first. Set by judgement."""
    search_query: float = 0.08
    earlier_request: float = 0.02
    """The chance for an earlier request, divided by its age in turns."""
    max_fulfilled: float = 0.5
    """The most that a text loses of its weight once a tool that fits it has been called."""

    # Chances that are added to those, and factors on the sum.
    named_in_message: float = 0.5
    """The chance for a tool that the user or the assistant names. Set by judgement."""
    named_elsewhere: float = 0.1
    """The chance for a tool that the system prompt or a result names. Set by judgement."""
    sibling_of_likely: float = 0.09
    """The chance shared among the other tools of a likely tool's server, times that tool's chance."""
    likely_tools: int = 3
    """How many of the likeliest tools share in that way."""
    sibling_of_called: float = 0.28
    """The chance shared among the other tools of the server that was just called."""
    sibling_similarity: float = 8
    """Log odds in that sharing, for each unit of similarity between the two tools."""
    sibling_adjacent: float = 1
    """Log odds in that sharing, divided by how far apart the server lists the two tools."""
    sibling_named: float = 1
    """Log odds in that sharing, if the first tool's definition names the second."""
    after_call: float = 0.45
    """The factor once a tool has been called, since a turn often ends there."""
    after_search: float = 0.3
    """The factor just after a search, since the model will use what it found."""
    gain: float = 9
    """The factor that puts a chance on recency's scale, as `1 - exp(-gain * chance)`."""

    # How much of its recency a tool keeps once a whole turn has passed without it.
    reuse: float = 0.15
    reuse_per_repeat: float = 0.15
    """The further share that it keeps for each further turn that used it."""
    reuse_in_thread: float = 0.3
    """The further share that it keeps, times the part of the thread's tools that were used again."""
    primitive_tau: float = 0.9
    """The paper's factor on `tau` for a plain read or write, as the optimizer classes tools. It is not fitted."""

    # What a tool has to be worth.
    threshold: float = 1.025
    """The default of `Policy.threshold`."""
    tools_per_round_trip: float = 15
    """What a search costs, in definitions of typical size."""
    history_per_round_trip: float = 0.5
    """What a search costs for each token of history, without a prompt cache."""
    calls_ahead: float = 10
    """The number of later calls that read an appended tool. Set by judgement."""

    # The listing.
    listing_budget: int = 2900
    """The default of `Policy.listing_budget`."""
    listing_fill: int = 980
    """A shorter listing is filled up to here with signatures, since providers cache no prefix under 1,024 tokens."""
    directory_threshold: float = 1.002
    """The value of `threshold` beside a listing, where a short signature is worth sending at a slight chance."""
    long_thread: float = 0.4
    """A round trip's extra price for each token of history: a long thread comes to need more of its tools."""
    partial_line: float = 0.25
    """The chance that a call to a tool that only reads needs a key or a choice which its line leaves out."""
    line_cost: float = 8.0
    """The context that a tool needs for its line to be appended, for each round trip's worth of tokens."""
    line_of_sibling: float = 0.2
    """The worth shared among a server's tools that lack a line, times the context of its likeliest tool."""
    listing_saves: float = 600
    """What a listing saves on each model call in searches and signatures, in uncached input tokens."""


WEIGHTS = Weights()
