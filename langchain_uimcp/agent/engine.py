"""One agent's options and catalog, shared by all its threads. It holds no conversation's state."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import wait_if_async
from langchain_uimcp.access.view import PAPER_ALWAYS, AccessRules, Allow, AllowList, ToolView, warn_of_unmatched
from langchain_uimcp.agent.channel import CHANNEL, state_update
from langchain_uimcp.calls.extension import Extension
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.langchain_tools import as_list, is_provider_defined, names_of, tool_name
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.per_user import user_tools
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.monitoring.cache_watch import CacheWatch
from langchain_uimcp.prompt.notes import OfferedTools, short_hash
from langchain_uimcp.providers.model_info import ModelInfo
from langchain_uimcp.providers.table import provider_for
from langchain_uimcp.ranking.policy import Policy, Settings, as_policy, resolve_settings
from langchain_uimcp.ranking.query import RankingQuery, read_query
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.search.embedder import EmbeddingsOption, make_embedder
from langchain_uimcp.store.locator import StoreLocator

Tools = Catalog | Iterable[Any]
PolicyOption = Policy | str | Callable[[RunnableConfig], Policy | str | Awaitable[Policy | str]]


@dataclass(frozen=True)
class AgentTools:
    """The tools that an agent has on one call."""

    snapshot: Snapshot
    others: Sequence[Any]
    """The tools that are not the catalog's, and are passed to the model as they are."""
    taken: frozenset[str]
    """The names that no catalog tool may have."""
    withheld: frozenset[str] = frozenset()
    """The names of the tools that other middleware took out of the request."""
    offer: OfferedTools | None = None
    """What the reply must note, if middleware took tools out or put some in."""
    exempt: frozenset[str] = frozenset()
    """The names of other middleware's tools, which `allow` does not govern."""
    for_output: Sequence[Any] = ()
    """The tools by which the agent asks for structured output. No rule is about them."""

    def permits(self, tool: Any, view: ToolView) -> bool:
        """Whether `allow` covers a tool that is not the catalog's."""
        return tool_name(tool) in self.exempt or view.rules.permits(names_of(tool))


class Engine:
    """Takes the options of the three public constructors, and applies them to each run."""

    def __init__(
        self,
        tools: Tools | None,
        locator: StoreLocator,
        extensions: Sequence[Extension],
        *,
        policy: PolicyOption = "auto",
        always: str | Iterable[str] = (),
        archived: str | Iterable[str] = (),
        allow: Allow = None,
        read_first: str | Iterable[str] = (),
        read_only: str | Iterable[str] = (),
        embeddings: EmbeddingsOption = "auto",
    ) -> None:
        self.locator, self.extensions = locator, extensions
        if not callable(policy):
            policy = as_policy(policy)
        self._policy = policy
        self._always, self._archived = _patterns(always), _patterns(archived)
        self._read_first, self._read_only = _patterns(read_first), _patterns(read_only)
        self.allow = AllowList(allow)
        self._promoted: set[str] = set()
        self.cache_watch = CacheWatch()
        self._patterns_checked, self._is_new = False, True
        self.others: list[Any] = []
        self.catalog: Catalog | None = None
        """`None` if the catalog is made of each agent's own tools."""
        if isinstance(tools, Catalog):
            self.catalog = tools
        elif tools is not None:
            listed = as_list(tools)
            self.others = [tool for tool in listed if is_provider_defined(tool)]
            self.catalog = Catalog([tool for tool in listed if not is_provider_defined(tool)], embeddings=embeddings)
        if self.catalog is not None and (embeddings == "auto" or self.catalog is not tools):
            self.embedder = self.catalog.internal.embedder
        else:
            self.embedder = make_embedder(embeddings)
        tokenizer()  # both are loaded now, so that the first user does not wait
        if self.embedder:
            self.embedder.load_early()

    def tools(self, config: RunnableConfig | None = None, taken: frozenset[str] | None = None) -> AgentTools:
        """Return the catalog as it is now. The tools of per-user servers are in it only for a run's `config`."""
        if self.catalog is None:
            raise ConfigError(
                "This middleware learns its tools from the agent, so pass it to create_agent first, "
                "or give it the tools: UIMCPMiddleware(tools)."
            )
        return self.beside(self.catalog.internal.snapshot(config, self.locator.scope), taken=taken)

    def beside(
        self, snapshot: Snapshot, others: Sequence[Any] | None = None, taken: frozenset[str] | None = None
    ) -> AgentTools:
        """Return the snapshot under names that the other tools do not have."""
        if others is None:
            others = self.others
        if taken is None:
            taken = frozenset(map(tool_name, others))
        return AgentTools(snapshot.beside(taken, self.embedder), others, taken)

    def extended(self, tools: AgentTools, config: RunnableConfig) -> Snapshot:
        """Return the catalog with the tools that extensions add for this caller."""
        snapshot = tools.snapshot
        for extension in self.extensions:
            snapshot = extension.add_tools(snapshot, tools.taken, config)
        return snapshot

    def policy_for(self, config: RunnableConfig) -> Policy:
        """Return the policy of this run. This may block."""
        if isinstance(self._policy, Policy):
            return self._policy
        return as_policy(wait_if_async(self._policy(config)))

    @property
    def may_dispatch(self) -> bool:
        """Whether a stored call may be one to `tools_call`, on this run or on one before a switch of policy."""
        if self.allow.is_set or not isinstance(self._policy, Policy):
            return True
        return self._policy.preset not in ("lean", "paper")

    def view(
        self, snapshot: Snapshot, tools: AgentTools, state: RankerState, policy: Policy, config: RunnableConfig
    ) -> ToolView:
        """Return the caller's view, from which everything that is shown or run is taken."""
        if policy.preset != "off":
            for extension in self.extensions:
                snapshot = extension.revise_tools(snapshot)
        if self._is_new:  # the next request may make an equal agent, but later versions of a catalog do not come back
            self._is_new = False
            tools.snapshot.shared.keep()
            snapshot.shared.keep()
        always = self._always
        if policy.preset == "paper":
            always = Patterns([*always.texts, *PAPER_ALWAYS])
        promoted = Patterns(sorted(state.promoted | self._promoted))
        allowed = self.allow.for_run(config)
        rules = AccessRules(
            always, self._archived, promoted, allowed, tools.withheld, self._read_first, self._read_only
        )
        return ToolView(snapshot, rules)

    def identity(self, config: RunnableConfig, snapshot: Snapshot) -> str:
        """Return what tells this agent from others in one history: its name, its place in the graph, its options.

        The caller's per-user tools count too, so that what was sent for one user is never repeated for another.
        """
        metadata = config.get("metadata", {})
        nodes = [part.partition(":")[0] for part in metadata.get("langgraph_checkpoint_ns", "").split("|")]
        options = [each and sorted(each.texts) for each in (self._always, self._archived, self.allow.fixed)]
        agent = short_hash([metadata.get("lc_agent_name"), [node for node in nodes if not node.isdigit()], options], 6)
        return agent + snapshot.memoize("user tools", lambda: _user_tools_hash(snapshot))

    def with_others(self, tools: Sequence[Any]) -> "Engine":
        """Return an engine that also passes these tools through."""
        engine = copy.copy(self)
        names = set(filter(None, map(tool_name, tools)))
        engine.others = [*(tool for tool in self.others if tool_name(tool) not in names), *tools]
        return engine

    def without_extensions(self) -> "Engine":
        """Return an engine that lists its tools without waiting for a store."""
        engine = copy.copy(self)
        engine.extensions = ()
        return engine

    def without_catalog(self) -> "Engine":
        """Return an engine with these options, for an agent that has tools of its own."""
        engine = copy.copy(self)
        engine.catalog, engine.others = None, []
        return engine

    def query(
        self,
        messages: Sequence[BaseMessage],
        state: RankerState,
        policy: Policy,
        config: RunnableConfig,
        system_prompt: str = "",
    ) -> RankingQuery:
        query = read_query(messages, state, policy, system_prompt)
        new_thread = state.turn == 1 and not (query.called or query.searches)
        for extension in self.extensions:
            if habits := extension.habits(config, new_thread=new_thread):
                query = replace(query, habits=habits)
        return query

    def check_patterns(self, snapshot: Snapshot, others: Sequence[Any]) -> None:
        """Warn, on the first call only, of an option that matches no tool."""
        if not self._patterns_checked:
            self._patterns_checked = True
            for option, patterns in (
                ("always", self._always),
                ("archived", self._archived),
                ("read_first", self._read_first),
                ("read_only", self._read_only),
            ):
                warn_of_unmatched(option, patterns, snapshot, [name for tool in others for name in names_of(tool)])

    def promote(self, tools: Iterable[str]) -> None:
        self._promoted.update(Patterns(tools).texts)


def _patterns(option: str | Iterable[str] | None) -> Patterns:
    return Patterns(() if option is None else option)


def settings_for(policy: Policy, model: ModelInfo, past_mode: str | None = None) -> Settings:
    return resolve_settings(policy, provider_for(model, policy.providers), past_mode)


def _user_tools_hash(snapshot: Snapshot) -> str:
    specs = user_tools(snapshot)
    if not specs:
        return ""
    instructions = {spec.server: spec.instructions for spec in specs}
    return short_hash([[[spec.id, spec.digest] for spec in specs], instructions], 10)


class PromotionMixin:
    """The methods by which an operator promotes tools, the same in all three ways in."""

    _engine: Engine

    def promote(self, *tools: str) -> None:
        """Make archived tools usable in every thread, for as long as this object lives."""
        self._engine.promote(tools)

    @staticmethod
    def promotion(*tools: str) -> dict[str, Any]:
        """Return a state update that makes archived tools usable in one thread, for `graph.update_state`."""
        return {CHANNEL: state_update(RankerState(promoted=frozenset(Patterns(tools).texts)))}
