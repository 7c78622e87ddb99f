"""The thread in which a tool call was made, and what that call may search for and run."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool

from langchain_uimcp._fork import cached_property
from langchain_uimcp.agent.engine import AgentTools, Engine, settings_for
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import admit_call, archived_text, may_know_of, under_rules, unknown_text
from langchain_uimcp.calls.call_rules import Approval, CallRules, CompositeTool
from langchain_uimcp.calls.envelope import envelope_refusal, tool_in, unpack_call
from langchain_uimcp.calls.reading import noted_tools, refused_call_text
from langchain_uimcp.calls.search_answer import describe_found, search_queries
from langchain_uimcp.calls.stand_ins import GuardedTool
from langchain_uimcp.catalog.langchain_tools import names_of, origin_of
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.mcp_client.failures import Outage
from langchain_uimcp.prompt.history import History
from langchain_uimcp.prompt.meta_tools import call_tool, find_tool
from langchain_uimcp.prompt.notes import PREFIX_KEY, last_reply, note_of
from langchain_uimcp.prompt.prefix import SentTools, kind_of
from langchain_uimcp.prompt.prompt import is_small
from langchain_uimcp.prompt.references import ReferenceReader
from langchain_uimcp.providers.model_info import ModelInfo
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.search import SearchResult, search
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.prose import Boilerplate
from langchain_uimcp.schema.walk import Json


class ToolCallContext:
    """The thread in which a tool call was made, as far as the way in can know it."""

    def __init__(
        self,
        engine: Engine,
        tools: AgentTools,
        state: RankerState,
        messages: Sequence[BaseMessage],
        config: RunnableConfig,
        approval: Sequence[Approval] | None = None,
        middleware: Sequence[Any] | None = None,
    ) -> None:
        self._engine, self._tools, self._messages, self._config = engine, tools, messages, config
        self.state, self.approval, self._middleware = state, approval, middleware
        self.snapshot = engine.extended(tools, config)
        self._policy = engine.policy_for(config)
        self.view = engine.view(self.snapshot, tools, state, self._policy, config)

    def search(self, arguments: Json) -> tuple[str, list[str]]:
        """Answer `tools_find`, with a text for the model and the ids of the tools to send next."""
        queries = search_queries(arguments)
        found, settings = self._find(queries)
        words = " ".join(queries).lower()
        if self._wait_for_servers(lambda server: bool(found.unmatched) or server.lower() in words):
            found, settings = self._find(queries)
        log.searched(queries, found, self.view)
        text = describe_found(found, self.view, settings, self._report_outages())
        return text, [entry.id for entry in found.loaded + found.present]

    def refuse_dispatch(self, arguments: Json) -> str:
        """Answer a `tools_call` that did not become a real call: it is malformed, invalid, or names no tool."""
        if not (unpacked := unpack_call(arguments, partial(tool_in, self.view))):
            return envelope_refusal(arguments, self.view, self._last_request()[0].provider.style)
        if not self._has(self.view.snapshot.by_name.get(unpacked[0])):
            self._wait_for_servers()
        entry = self.view.snapshot.by_name.get(unpacked[0])
        if entry and self.view.has(entry):
            return refused_call_text(entry, unpacked[1], self.view, self._last_request()[0].provider.style)
        log.unknown(unpacked[0], self.view)
        return self._unknown_text(unpacked[0])

    def admit(self, call: ToolCall, *, shares_node: bool = True, tool: BaseTool | None = None) -> BaseTool | str:
        """Return the tool that runs a call to a catalog tool, or why it may not run."""
        if self.view.permitted_tool(call["name"]) is None:
            self._wait_for_servers()
        if self.view.permitted_tool(call["name"]) is None:
            log.unknown(call["name"], self.view)
            return self._unknown_text(call["name"])
        rules = self.rules(call, shares_node=shares_node)
        return admit_call(call, rules, tool=tool, validates=self._policy.preset != "off")

    def admit_other(self, call: ToolCall, tool: BaseTool, *, shares_node: bool = True) -> BaseTool | str:
        """The same, for a tool that is not the catalog's. Its arguments are its own affair."""
        if not self._tools.permits(tool, self.view):
            log.refused(tool.name, "not among this caller's tools")
            return self._unknown_text(call["name"])
        if self.view.rules.archives(names_of(tool)):
            log.refused(tool.name, "archived")
            return archived_text(call["name"])
        spec = ToolSpec(*origin_of(tool), tool.description, {}, tool)
        entry = CatalogTool(spec, tool.name, tool.name, Boilerplate())
        return under_rules(tool, entry, self.rules(call, shares_node=shares_node))

    def rules(self, call: ToolCall, *, shares_node: bool) -> CallRules:
        """Return the caller's rules. Of the composite calls that one node runs together, only the first may pause."""
        may_pause = not shares_node or call["id"] not in self._composite_calls()[1:]
        wrappers = [extension for extension in self._engine.extensions if extension.wraps_tool_calls]
        return CallRules(self.view, wrappers, self._engine.locator, may_pause, self.approval, self._middleware)

    def _composite_calls(self) -> list[str | None]:
        """Return the ids of the last reply's calls to tools that have inner steps."""
        ids = []
        for call in last_reply(self._messages).tool_calls:
            entry = self.snapshot.by_stored_name.get(call["name"])
            if entry and isinstance(entry.spec.tool, CompositeTool):
                ids.append(call["id"])
        return ids

    def _find(self, queries: list[str]) -> tuple[SearchResult, Settings]:
        settings, shown = self._last_request()
        query = self._engine.query(self._messages, self.state, self._policy, self._config)
        return search(queries, self.view, self.state, query, settings, shown), settings

    def _has(self, entry: CatalogTool | None) -> bool:
        return entry is not None and self.view.has(entry)

    def _unknown_text(self, name: str) -> str:
        return unknown_text(name, self.view, self._can_search, self._report_outages())

    def _outages(self) -> list[Outage]:
        if self._engine.catalog is None:
            return []
        is_wanted = partial(may_know_of, view=self.view)
        return self._engine.catalog.internal.outages(self._config, self._engine.locator.scope, is_wanted)

    def _report_outages(self) -> list[str]:
        """Tell the app which of the caller's servers cannot be used, and return the same for the model."""
        outages = self._outages()
        for outage in outages:
            outage.stream()
        return [outage.message for outage in outages]

    def _wait_for_servers(self, is_needed: Callable[[str], bool] = lambda server: True) -> bool:
        """Wait for the needed per-user servers that are still connecting, and return whether the tools changed."""
        engine, config = self._engine, self._config
        if not (engine.catalog is not None and engine.catalog.internal.has_per_user_servers):
            return False
        servers, allowed = engine.catalog.internal.servers, self.view.rules.allowed
        assert servers is not None
        allows_by_name = allowed is not None and any("/" not in text or text[0] == "*" for text in allowed.texts)
        servers.wait_for_user(
            config,
            engine.locator.scope,
            lambda server: is_needed(server) and (allows_by_name or may_know_of(server, self.view)),
        )
        snapshot = engine.tools(config, self._tools.taken).snapshot
        if snapshot.row.keys() <= self._tools.snapshot.row.keys():
            return False
        self._tools = replace(self._tools, snapshot=snapshot)
        self.snapshot = engine.extended(self._tools, config)
        self.view = engine.view(self.snapshot, self._tools, self.state, self._policy, config)
        return True

    @property
    def _can_search(self) -> bool:
        if self._policy.preset == "off":
            return False
        if sent := self._sent_tools():
            return any(tool.name == FIND for tool in sent[1].tools)
        return not is_small(self.view, settings_for(self._policy, ModelInfo()))

    def _last_request(self) -> tuple[Settings, Collection[str]]:
        """Return the settings of the request that the model answered with a search, and the ids that it showed."""
        note, snapshot = note_of(last_reply(self._messages)), self.view.snapshot
        if sent := self._sent_tools():
            return sent[0], sent[1].current(snapshot)
        asked = note.get("search", {})
        shown = asked.get("shown", ())
        if isinstance(shown, str):
            shown = noted_tools(shown, snapshot)
        return settings_for(self._policy, ModelInfo(asked.get("provider", "")), note.get(PREFIX_KEY)), shown

    @cached_property
    def _history(self) -> History:
        return History(self._messages)

    def _sent_tools(self) -> tuple[Settings, SentTools] | None:
        """Return the settings of the last reply's prefix and what it has sent, if the reply has a prefix."""
        key = note_of(last_reply(self._messages)).get(PREFIX_KEY, "")
        owner = self._history.prefix_owners.get(key)
        if owner is None:
            return None
        kind = kind_of(owner)
        settings = settings_for(self._policy, ModelInfo(kind.provider), kind.mode)
        return settings, SentTools.read(self._history, key, ReferenceReader(self.view, settings))


def guarded_tools(
    engine: Engine, context_of: Callable[[RunnableConfig], ToolCallContext], caller: RunnableConfig | None = None
) -> list[BaseTool]:
    """Return the tools for a plain `ToolNode` or a hand-written loop, with the per-user tools of a `caller`."""
    own = [find_tool(lambda arguments: context_of(ensure_config()).search(arguments))]
    if engine.may_dispatch:
        own.append(call_tool(lambda arguments: context_of(ensure_config()).refuse_dispatch(arguments)))
    if caller is not None and engine.catalog is not None and engine.catalog.internal.servers:
        engine.catalog.internal.wait_for_servers()  # a loop keeps this list, so a slow server cannot join it later
        engine.catalog.internal.servers.wait_for_user(caller, engine.locator.scope, lambda server: True)
    tools = engine.tools(caller)
    snapshot = tools.snapshot
    with contextlib.suppress(LookupError, AttributeError, ConfigError):  # outside a run, `scope` may have no user
        snapshot = engine.extended(tools, ensure_config(caller))

    def admit(call: ToolCall, config: RunnableConfig) -> BaseTool | str:
        return context_of(config).admit(call)

    def admit_other(tool: BaseTool, call: ToolCall, config: RunnableConfig) -> BaseTool | str:
        return context_of(config).admit_other(call, tool)

    guarded = [GuardedTool.of(entry.tool, admit=admit) for entry in snapshot.entries]
    others = [GuardedTool.of(t, admit=partial(admit_other, t)) for t in engine.others if isinstance(t, BaseTool)]
    return [*own, *guarded, *others]
