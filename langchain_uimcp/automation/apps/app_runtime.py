"""The working parts of a `Registry`, which macros, the planner, the server and the command line share."""

import contextlib
import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from langchain_uimcp._compat.graph import in_graph
from langchain_uimcp._files import StrPath
from langchain_uimcp.access.grants import Grant
from langchain_uimcp.access.view import AccessRules, ToolView
from langchain_uimcp.automation.apps.app_table import AppTable
from langchain_uimcp.automation.apps.element_ids import with_stored_ids
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.automation.apps.opcodes import Opcode
from langchain_uimcp.automation.apps.run_opcodes import answer_element, answer_opcodes, tools_named
from langchain_uimcp.automation.apps.stored_apps import StoredApps
from langchain_uimcp.automation.steps.approval import Approve, Rules, StepApprover
from langchain_uimcp.automation.steps.rules import OuterCall
from langchain_uimcp.automation.steps.runner import StepRunner
from langchain_uimcp.automation.steps.step_tool import Invocation, StepTool
from langchain_uimcp.calls.call_rules import CallRules
from langchain_uimcp.catalog.app_names import OWN_SERVER, RUN, RUNNER_SCHEMA, RUNNER_TEXT
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.caller import Caller, caller_of
from langchain_uimcp.store.locator import StoreLocator
from langchain_uimcp.store.opening import open_store
from langchain_uimcp.store.records import Records
from langchain_uimcp.store.scopes import DEFAULT_SCOPE


class AppRuntime:
    """Holds a registry's apps, grants and store, and makes an `Executor` for each call. It is `Registry.internal`."""

    def __init__(
        self,
        catalog: Catalog,
        store: BaseStore | StrPath | None,
        scope: str | None,
        grants: str | Iterable[str],
        approve: Approve,
        interrupt_on: Rules,
        archived: str | Iterable[str],
    ) -> None:
        self.catalog = catalog
        self._has_one_user = scope is not None
        self.owner = DEFAULT_SCOPE if scope is None else str(scope)
        """The scope that the apps and grants are stored under."""
        self._unstored_grants = [Grant.parse(text) for text in Patterns(grants).texts]
        self._approval = StepApprover(self.grants, approve, interrupt_on)
        self._archived = Patterns(archived)
        self.app_table = AppTable(catalog, self._call_element, self._run_opcodes_spec())
        self._closing = contextlib.ExitStack()
        if isinstance(store, str | os.PathLike):
            store = self._closing.enter_context(open_store(store))
        self.store = InMemoryStore() if store is None else StoreLocator(store).need_store("Registry")
        self.stored = StoredApps(Records(self.store, self.owner))
        for app in self.stored.all():
            try:
                self.app_table.install(self.app_table.prepared(app))
            except ConfigError as error:
                warnings.warn(f"The app {app.name!r} is not restored: {error}", UIMCPWarning, stacklevel=1)

    def add(self, app: App) -> App:
        """Store and install an app. One that had its name but another root is deleted, with its grants."""
        old = self.stored.get(app.name)
        if old and (old.root, old.framework) == (app.root, "web_react"):
            app = replace(app, elements=with_stored_ids(app.elements, old.elements))
        installed = self.app_table.prepared(app)
        if old and old.root != app.root:
            self.stored.delete(app.name)
        self.stored.save(installed.app)
        self.app_table.install(installed)
        return installed.app

    def remove(self, name: str) -> None:
        installed = self.app_table.get(name)
        self.stored.delete(installed.app.name)
        self.app_table.uninstall(installed)

    def stored_settings(self, app: App) -> Json:
        """Return the settings from an earlier scan of this same app, if there was one."""
        old = self.stored.get(app.name)
        if old and (old.root, old.framework) == (app.root, app.framework):
            return old.settings
        return {}

    def grants(self) -> list[Grant]:
        """Return all grants. The store is read each time, so that a change in another process holds at once."""
        return [*self._unstored_grants, *self.stored.grants()]

    def revoke(self, grants: list[Grant]) -> None:
        self.stored.revoke(grants)
        self._unstored_grants = [grant for grant in self._unstored_grants if grant not in grants]

    def view(self, snapshot: Snapshot) -> ToolView:
        """Return the tools that a caller outside any agent may use."""
        return ToolView(snapshot, AccessRules(archived=self._archived))

    def scope_of(self, caller: Caller) -> str:
        """Return whose pages and macros a caller uses. An unnamed one is the owner only if `scope=` has said so."""
        if caller.scope == DEFAULT_SCOPE and (caller.is_named or self._has_one_user):
            return self.owner
        return caller.private_scope

    def executor(
        self, request: str, config: RunnableConfig | None, scope: str | None = None, call: Invocation | None = None
    ) -> Executor:
        """Return an executor for one call. `request` is the call's text, by which a resumed run finds its journal."""
        config = ensure_config(config)
        user_config = config if config["configurable"] else None
        if call and call.rules:
            rules = call.rules
        else:
            rules = CallRules(self.view(self.catalog.internal.snapshot(user_config)))
        caller = caller_of(config, rules.locator.scope)
        page_scope = self.scope_of(caller)
        is_operator = call is None and not in_graph(config) and caller.scope == DEFAULT_SCOPE
        if is_operator and scope:
            page_scope = scope
        elif is_operator and not caller.thread:
            page_scope = self.owner
        session = json.dumps([page_scope, caller.thread])
        call_id, outer = None, None
        if call:
            entry = rules.view.snapshot.by_stored_name.get(call.tool)
            call_id = call.call_id
            outer = OuterCall(call.tool, call.arguments, call.call_id, entry, rules.approval is not None)
        runner = StepRunner(self._approval, rules, self._archived, config, call_id, request, outer)
        return Executor(self.app_table, runner, scope or page_scope, session)

    def executor_for_tool(self, invocation: Invocation, scope: str | None = None) -> Executor:
        """Return an executor for a model's tool call, under the rules of the agent that made it."""
        request = json.dumps(invocation.arguments, sort_keys=True, default=str)
        return self.executor(request, None, scope, invocation)

    def close(self) -> None:
        self.app_table.close()
        self._closing.close()

    def _call_element(self, app: str, element: str, invocation: Invocation) -> ToolMessage:
        return answer_element(self.executor_for_tool(invocation), Opcode(app, element, (), invocation.arguments))

    def _run_opcodes_spec(self) -> ToolSpec:
        spec = ToolSpec(OWN_SERVER, RUN, RUNNER_TEXT, RUNNER_SCHEMA)

        def answer(call: Invocation) -> ToolMessage:
            return answer_opcodes(self.executor_for_tool(call), call.arguments)

        tool = tool_for(spec, answer, StepTool, tools_named=lambda arguments: tools_named(self.app_table, arguments))
        return replace(spec, tool=tool)
