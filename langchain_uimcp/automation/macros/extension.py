"""Plugs macros into an agent: promoted ones become tools, and finished turns are kept for mining."""

import uuid
from collections.abc import Collection

from langchain_core.runnables import RunnableConfig

from langchain_uimcp.automation.macros.macros import Macros
from langchain_uimcp.calls.extension import Extension, FinishedTurn
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.store.caller import caller_of
from langchain_uimcp.store.locator import StoreLocator


class MacroExtension(Extension):
    def __init__(self, macros: Macros, locator: StoreLocator) -> None:
        self._macros, self._locator = macros.internal, locator
        self.hears_turns = macros.internal.learns

    def add_tools(self, snapshot: Snapshot, taken: Collection[str], config: RunnableConfig) -> Snapshot:
        return self._macros.with_promoted(snapshot, self._scope(config), taken)

    def turn_ended(self, turn: FinishedTurn) -> None:
        thread = turn.config.get("configurable", {}).get("thread_id")
        key = None if thread is None else uuid.uuid5(uuid.NAMESPACE_OID, ascii((thread, turn.number))).hex
        self._macros.learn_turn(turn.messages, turn.snapshot, self._scope(turn.config), key)

    def _scope(self, config: RunnableConfig) -> str:
        return self._macros.scope_of(caller_of(config, self._locator.scope))
