"""Plays conversations through a real agent whose tools answer from the recording."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import ToolException

from langchain_uimcp.api import UIMCPMiddleware
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.names import legal_name
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import LOCAL, ToolSpec
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.comparison.logs.conversation import Call, Conversation
from langchain_uimcp.comparison.replay.prompt_cache import USUAL_LIFETIME
from langchain_uimcp.comparison.replay.recorder import Recorder
from langchain_uimcp.comparison.replay.results import PlayedConversation
from langchain_uimcp.comparison.replay.scripted_model import Player, ReplayModel
from langchain_uimcp.comparison.replay.strategies import OFF, Strategy, ToolRules
from langchain_uimcp.monitoring.meter import Meter
from langchain_uimcp.providers.table import DEFAULT
from langchain_uimcp.ranking.policy import Provider, as_policy
from langchain_uimcp.schema.budget import can_unfold
from langchain_uimcp.schema.gemini import for_gemini
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.circuit_breaker import no_deadline

_LIVE_CALLS_PER_TURN = 40


@dataclass
class Workload:
    """The conversations with each call tied to a tool's id, and the calls that could not be."""

    conversations: list[Conversation] = field(default_factory=list)
    unknown: Counter[str] = field(default_factory=Counter)
    invalid: Counter[str] = field(default_factory=Counter)
    """Calls that break their tool's schema. They are left out, because only some strategies would refuse them."""
    forbidden: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(
        cls, conversations: Sequence[Conversation], snapshot: Snapshot, allow: Collection[str] | None = None
    ) -> "Workload":
        workload = cls()
        prefixed: dict[str, CatalogTool] = {}
        for entry in snapshot.entries:  # as MCP hosts and the adapter prefix them
            server, name = entry.spec.server, entry.spec.name
            prefixed |= dict.fromkeys((f"mcp__{server}__{name}", f"{server}__{name}", f"{server}_{name}"), entry)
            prefixed.setdefault(re.sub(r"[^\w-]", "_", f"mcp__{server}__{name}"), entry)  # as Claude Code spells it

        def tied(call: Call) -> Call | None:
            entry = snapshot.resolve(call.tool) or prefixed.get(call.tool)
            if entry is None and call.tool.startswith("mcp__"):  # a plain list of tools names no servers
                entry = snapshot.get(f"{LOCAL}/{call.tool.split('__', 2)[-1]}")
            if entry is None:
                workload.unknown[call.tool] += 1
            elif allow is not None and entry.name not in allow:
                workload.forbidden[entry.id] += 1
            elif entry.spec.checker.problems(call.args):
                workload.invalid[entry.id] += 1
            else:
                return replace(call, tool=entry.id)
            return None

        def playable(calls: list[Call]) -> list[Call]:
            kept, parallel = [], True
            for call in calls:
                parallel = parallel and call.parallel  # a call that is left out may have been the first of its reply
                if found := tied(call):
                    kept.append(replace(found, parallel=parallel))
                    parallel = True
            return kept

        for each in conversations:
            for call in each.held_back:  # only to count the invalid ones
                tied(call)
            turns = [replace(turn, calls=playable(turn.calls)) for turn in each.turns]
            workload.conversations.append(replace(each, turns=turns))
        return workload


@dataclass(frozen=True)
class ReplaySetup:
    """The catalog, model and settings that all strategies of a comparison share."""

    snapshot: Snapshot
    embeddings: Embeddings | None
    rules: ToolRules = field(default_factory=ToolRules)
    """The rules, with each pattern resolved to names."""
    provider: str = ""
    """`provider` or `provider:model`, which the scripted model says that it is."""
    row: Provider = field(default_factory=Provider)
    model: BaseChatModel | None = None
    """A live model to play in place of the scripted one."""
    count: Callable[[str], int] | None = None
    """Counts tokens in place of the row's tokenizer."""
    run_tools: bool = False
    """Whether to call the catalog's real tools, as the demo does."""
    cache_lifetime: float = USUAL_LIFETIME
    assumes_cache: bool = False
    """Whether the bills count on a cache though no provider was named, which `auto` must then be told."""


class Replay:
    """One strategy's agent. It plays one conversation at a time."""

    def __init__(self, setup: ReplaySetup, strategy: Strategy) -> None:
        self._setup, self._strategy = setup, strategy
        self._player = Player({entry.id: entry for entry in setup.snapshot.entries})
        count = setup.count or tokenizer(setup.row.tokenizer).count
        self._recorder = Recorder(count, setup.row.min_cached_tokens, setup.cache_lifetime)
        self._waiting: list[Call] = []
        self._lock = threading.Lock()
        played = _told_of_cache(strategy) if setup.assumes_cache else strategy
        tools, middleware = played.agent_parts(
            [self._stand_in(entry) for entry in setup.snapshot.entries], setup.embeddings, setup.rules
        )
        self._middleware = middleware
        self._callbacks: list[Any] = [self._recorder]
        if strategy.side == "ours":  # with a meter listening, each run's metadata names the tools that were read
            self._callbacks.append(Meter(max_calls=0))
        provider, _, name = setup.provider.partition(":")
        self._model = setup.model or ReplayModel(
            player=self._player, history=self._recorder.history, provider=provider, model=name, cache=False
        )
        if setup.model:
            middleware = [ModelCallLimitMiddleware(run_limit=_LIVE_CALLS_PER_TURN), *middleware]
        self._agent = create_agent(self._model, tools, middleware=middleware)

    @no_deadline()
    def auto_choice(self) -> str:
        """Return the preset that `auto` comes to, `off` if it binds every tool, or "" if it is not the policy."""
        ours = next((each for each in self._middleware if isinstance(each, UIMCPMiddleware)), None)
        if not (ours and self._strategy.is_auto):
            return ""
        explanation = ours.explain([HumanMessage("")], self._model)
        if any(verdict.reason == "small catalog" for verdict in explanation):
            return OFF
        return explanation.policy

    @no_deadline()
    def play(self, conversation: Conversation, on_turn: Callable[[], None]) -> PlayedConversation:
        self._recorder.played = played = PlayedConversation(conversation.id)
        self._player.begin_conversation()
        state: Any = {"messages": []}
        if conversation.system:
            state["messages"].append(SystemMessage(conversation.system))
        times = [turn.time for turn in conversation.turns if turn.time is not None]
        is_timed = bool(times) and not self._setup.model  # a live model's cache is the provider's own
        self._recorder.time = times[0] if is_timed else None
        for number, turn in enumerate(conversation.turns, 1):
            self._recorder.turn = number
            if is_timed and turn.time is not None:  # a turn with no time follows the one before it at once
                self._recorder.time = turn.time
            self._player.begin_turn(turn)
            self._waiting = list(turn.calls)
            config: Any = {"callbacks": self._callbacks, "configurable": {"thread_id": conversation.id}}
            state = self._agent.invoke(state | {"messages": [*state["messages"], HumanMessage(turn.user)]}, config)
            played.tool_calls += len(turn.calls)
            played.reached += len(turn.calls) - len(self._waiting)
            on_turn()
        played.misses = self._player.misses
        return played

    def finish(self) -> None:
        """Correct the bills of all that has been played for how the conversations overlapped in time."""
        self._recorder.bill_in_time_order()

    def _stand_in(self, entry: CatalogTool) -> ToolSpec:
        """Return the tool with its hints and its server's instructions, but answering from the recording."""
        spec = entry.spec
        if not can_unfold(spec.input_schema):  # LangChain would never finish, so all get it unfolded in part
            spec = replace(spec, input_schema=for_gemini(spec.schema))
        tool = tool_for(spec, partial(self._answer, entry))
        tool.name = entry.name
        # LangChain's search matches the server's name, which it reads from here.
        tool.metadata = {**(tool.metadata or {}), "mcp": {"server": {"name": spec.server}}}
        if legal_name(spec.name) == entry.name:
            return replace(spec, tool=tool)
        # A name that was prefixed stays so. The prefix would hide its verb, so a hint says whether it only reads.
        hints = {"annotations": {"readOnlyHint": spec.only_reads}}
        return replace(spec, tool=tool, name=entry.name, extra={**spec.extra, **hints})

    def _answer(self, entry: CatalogTool, arguments: Json) -> Any:
        """Return a call's recorded result. The scripted model must match its arguments, and a live one its tool."""
        with self._lock:
            same_tool = [call for call in self._waiting if call.tool == entry.id]
            matching = [call for call in same_tool if call.args == arguments]
            if self._setup.model and not matching:
                matching = same_tool
            if not matching:
                raise ToolException("This is a replay, and no result was recorded for that call.")
            self._waiting.remove(matching[0])
        if self._setup.run_tools:
            return entry.tool.invoke(arguments)
        return matching[0].result or "ok"


def _told_of_cache(strategy: Strategy) -> Strategy:
    """Return `auto` as it would be set up for a provider that is known to cache."""
    if not strategy.is_auto:
        return strategy
    policy = as_policy(strategy.setting)
    providers = policy.providers | {DEFAULT: {"caches": True} | policy.providers.get(DEFAULT, {})}
    return replace(strategy, setting=policy.model_copy(update={"providers": providers}))
