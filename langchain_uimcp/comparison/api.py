"""`compare`: what each way of giving an agent its tools would cost on the user's own conversations."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel

from langchain_uimcp.access.view import AccessRules, warn_of_unmatched
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.patterns import Patterns, refuse_prefix_globs
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.sources import is_config_file
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.comparison.logs.conversation import Conversation
from langchain_uimcp.comparison.replay.prompt_cache import cache_lifetime
from langchain_uimcp.comparison.replay.replay import ReplaySetup, Workload
from langchain_uimcp.comparison.replay.strategies import Chosen, ToolRules, policy_fields, strategies_for
from langchain_uimcp.comparison.report.findings import CONVERSATIONS_A_MONTH, ROUND_TRIP_SECONDS, Assumptions
from langchain_uimcp.comparison.report.report import Report
from langchain_uimcp.comparison.report.snippets import Snippets
from langchain_uimcp.comparison.runner import Runner
from langchain_uimcp.comparison.sources import check_not_url, load_log
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.extensions.optimizer.inputs import snapshot_of
from langchain_uimcp.providers.model_info import ModelInfo, chat_model, model_info
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.providers.table import DEFAULT, named_provider, provider_for
from langchain_uimcp.ranking.policy import Policy
from langchain_uimcp.search.embedder import EmbeddingsOption, make_embedder
from langchain_uimcp.search.local_embeddings import LocalEmbeddings


def compare(
    tools: Any = None,
    conversations: Any = None,
    *,
    strategies: Chosen = None,
    policy: Policy | Mapping[str, Any] | str | None = None,
    always: str | Iterable[str] = (),
    allow: str | Iterable[str] | None = None,
    read_first: str | Iterable[str] = (),
    read_only: str | Iterable[str] = (),
    embeddings: EmbeddingsOption = "auto",
    provider: str = "default",
    prices: Mapping[str, float] | None = None,
    conversations_a_month: float = CONVERSATIONS_A_MONTH,
    round_trip_seconds: float = ROUND_TRIP_SECONDS,
    model: BaseChatModel | str | None = None,
    limit: int | None = None,
    langsmith: str | None = None,
    progress: bool = True,
) -> Report:
    """Replay conversations under each strategy. No real tool runs, and no model unless one is given.

    Args:
        tools: A `Catalog`, a list of tools, or the path of a catalog file or an MCP config. Leave it out, as in
            `compare("logs/")`, to use the definitions that the log carries.
        conversations: The path of a log, a folder of logs, a trace export or a SQLite checkpointer; a checkpointer
            or a Postgres one's URL; `"langsmith:PROJECT"`; or a list of conversations or of message lists.
        strategies: Names of presets and of LangChain's set-ups, or your own names mapped to `Policy` objects.
            The default is all of them. Binding everything, also named `off`, is always included.
        policy: Fields of `Policy` to set in each of our strategies. With a preset, that one is played by default.
        always: Tools that every strategy keeps bound.
        allow: The only tools that any strategy has.
        read_first: Tools that wait until the model has their signatures, even though they only read.
        read_only: Tools that change nothing and so need not wait, beyond those whose hints or names say so.
        provider: The row of the provider table to play, or `"provider:name"` for one model's. It also gives the
            prices that are left out, as multiples of the input price.
        prices: Dollars for a million tokens of `input`, `output`, `cache_read` and `cache_write`.
        conversations_a_month: The volume at which the report states bills and savings.
        round_trip_seconds: How long one more model call keeps a user waiting.
        model: A chat model, or `"provider:name"`, to play in place of the scripted one. This spends money.
        limit: Play only this many conversations.
        langsmith: Upload the conversations as a dataset of this name, with an experiment for each strategy.
            The default strategies are then binding everything and `auto`.
    """
    if limit is not None and limit < 1:
        raise ConfigError(f"limit is a number of conversations, so it cannot be {limit}.")
    if callable(allow):
        raise ConfigError("A replay has no caller, so allow must be names, ids or globs, and not a function.")
    fields = policy_fields(policy)
    patterns = ToolRules(Patterns(always).texts, None, Patterns(read_first).texts, Patterns(read_only).texts)
    if allow is not None:
        patterns = replace(patterns, allow=Patterns(allow).texts)
    tools, recorded = _tools_and_conversations(tools, conversations)
    recorded = recorded[:limit]
    live = chat_model(model) if isinstance(model, str) else model
    played_model = model_info(live, {}) if live else _named_model(provider)
    overrides = fields.get("providers", {})
    row = provider_for(played_model, overrides)
    rates = Prices.of(prices or {}, row)
    is_cache_known = bool(live) or provider != DEFAULT or "caches" in overrides.get(DEFAULT, {})
    caches = row.caches if is_cache_known else None
    assumptions = Assumptions(conversations_a_month, round_trip_seconds, caches, "input" in (prices or {}))
    snapshot = _snapshot(tools, embeddings)
    working = _working_embeddings(snapshot, embeddings)
    rules = _resolved(patterns, snapshot)
    snippets = _snippets(tools, patterns, embeddings, working)
    if langsmith and not strategies:
        strategies = [fields.get("preset", "auto")]
    chosen = strategies_for(strategies or None, working is not None, fields)
    setup = ReplaySetup(
        snapshot,
        working,
        rules,
        provider,
        row,
        live,
        cache_lifetime=cache_lifetime(played_model),
        assumes_cache=not is_cache_known,
    )
    workload = Workload.of(recorded, snapshot, rules.allow)
    return Runner(setup, workload, rates, assumptions, snippets).run(chosen, langsmith, progress)


def _snapshot(tools: Any, embeddings: EmbeddingsOption) -> Snapshot:
    if not isinstance(tools, str | os.PathLike | Catalog):
        tools = Catalog(tools, embeddings=embeddings)
    return snapshot_of(tools, embeddings=embeddings)


def _working_embeddings(snapshot: Snapshot, option: EmbeddingsOption) -> Embeddings | None:
    """Return the embeddings that every strategy gets, or `None` if there are none or they fail."""
    embedder = snapshot.embedder if option == "auto" else make_embedder(option)
    if embedder is None:
        return None
    return embedder.if_working()


def _snippets(tools: Any, patterns: ToolRules, option: EmbeddingsOption, working: Embeddings | None) -> Snippets:
    """Describe what the user gave, so that the recommended code fits their program."""
    config = ""
    if isinstance(tools, str | os.PathLike) and is_config_file(tools):
        config = os.fspath(tools)
    snippets = Snippets(patterns, config, has_catalog=bool(config) or isinstance(tools, Catalog))
    if option == "auto":
        return replace(snippets, embeds_locally=isinstance(working, LocalEmbeddings))
    code = "embeddings" if working else "None"
    return replace(snippets, embeddings=code, embeds_locally=False)


def _named_model(provider: str) -> ModelInfo:
    named_provider(provider)  # refuses a name that the table lacks
    row, _, model = provider.partition(":")
    return ModelInfo(row, model)


def _tools_and_conversations(tools: Any, conversations: Any) -> tuple[Any, list[Conversation]]:
    if conversations is None:
        tools, conversations = None, tools
    check_not_url(tools)
    log = load_log(conversations)
    are_paths = isinstance(tools, str | os.PathLike) and isinstance(conversations, str | os.PathLike)
    if tools is None or (are_paths and Path(tools) == Path(conversations)):
        tools = log.tools.as_tools()
    return tools, log.conversations


def _resolved(patterns: ToolRules, snapshot: Snapshot) -> ToolRules:
    """Return the rules with each pattern replaced by the names of the tools that it matches."""

    def names(matches: Callable[[CatalogTool], bool]) -> list[str]:
        return [entry.name for entry in filter(matches, snapshot.entries)]

    allowed = None
    if patterns.allow is not None:
        rules = AccessRules(allowed=Patterns(patterns.allow))
        if not (allowed := names(lambda entry: rules.permits(entry.names))):
            raise ConfigError(
                f'allow matches no tool: {list(patterns.allow)}. Give names, ids or globs such as "github/*".'
            )
    for option, texts in vars(patterns).items():
        warn_of_unmatched(option, Patterns(texts or ()), snapshot, ())
    pinned, waiting = Patterns(patterns.always), Patterns(patterns.read_first)
    refuse_prefix_globs("read_first", waiting, snapshot.entries)
    return ToolRules(
        always=names(lambda entry: pinned.may_match(entry.names)),
        allow=allowed,
        read_first=names(lambda entry: waiting.may_match(entry.names_for_rules)),
        read_only=names(Patterns(patterns.read_only).match),
    )
