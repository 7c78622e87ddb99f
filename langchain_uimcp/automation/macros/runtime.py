"""The working parts of `Macros`, which the planner, the agent extension, the server and the command line share."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.store.memory import InMemoryStore

from langchain_uimcp._fork import Lock
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.run_report import tool_message
from langchain_uimcp.automation.apps.runtime import AppRuntime
from langchain_uimcp.automation.macros.check import MacroCheck
from langchain_uimcp.automation.macros.learning import keep_turn, promote_frequent
from langchain_uimcp.automation.macros.library import Library, Source
from langchain_uimcp.automation.macros.lifting import with_secrets_lifted
from langchain_uimcp.automation.macros.model import Macro
from langchain_uimcp.automation.macros.plan_execution import PlanExecution
from langchain_uimcp.automation.macros.planning import Plan
from langchain_uimcp.automation.macros.promotion import Promotions
from langchain_uimcp.automation.macros.recall import Recalled, is_same_goal, most_similar
from langchain_uimcp.automation.macros.run_record import run_record
from langchain_uimcp.automation.macros.runner import (
    MacroError,
    MacroExecution,
    MacroRun,
    check_before_run,
    dry_run_of,
    require_unchanged,
)
from langchain_uimcp.automation.macros.stored import MACRO, RUN, Saved, StoredMacros
from langchain_uimcp.automation.macros.traces import turns_of
from langchain_uimcp.automation.steps.secrets import secrets_in
from langchain_uimcp.automation.steps.step_tool import Invocation
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.best_effort import BestEffortStore
from langchain_uimcp.store.caller import UNNAMED, Caller, is_unnamed
from langchain_uimcp.store.records import Records

_UNNAMED_KEPT = 256


class MacroRuntime:
    """Loads, checks, runs and stores the macros of any user. It is `Macros.internal`."""

    def __init__(self, apps: AppRuntime, scope: str | None, *, learn: bool, auto_promote: bool) -> None:
        self.apps = apps
        self._fixed_scope = None if scope is None else str(scope)
        self.scope = self._fixed_scope or apps.owner
        """Whose macros are meant when there is no calling user."""
        self.learns = learn or auto_promote
        self._auto_promote = auto_promote
        self._promotions = Promotions(self._promoted, self._call_promoted)
        self._best_effort = BestEffortStore("keeping runs, plans and call history")
        self._lock = Lock()
        # Nobody could ask for an unnamed thread's records to be erased, so they stay out of the store.
        self._unnamed: LRUCache[str, InMemoryStore] = LRUCache(_UNNAMED_KEPT)

    def scope_of(self, caller: Caller) -> str:
        return self._fixed_scope or self.apps.scope_of(caller)

    def executor(self, request: str, config: RunnableConfig | None, scope: str | None = None) -> Executor:
        return self.apps.executor(request, config, scope or self._fixed_scope)

    def executor_for_tool(self, invocation: Invocation) -> Executor:
        return self.apps.executor_for_tool(invocation, self._fixed_scope)

    def library(self, scope: str) -> Library:
        store = self.apps.store
        if is_unnamed(scope):
            with self._lock:
                store = self._unnamed.setdefault(scope, InMemoryStore())
        return Library(Records(store, scope), Records(self.apps.store, self.apps.owner))

    def stored(self) -> StoredMacros:
        """Return the stored macros, runs and call history of `self.scope`."""
        return self.library(self.scope).own

    def get(self, name: str) -> Saved:
        """Return a saved macro, or raise `ConfigError`."""
        if saved := self.stored().get(name):
            return saved
        raise self.stored().missing(name)

    def update(self, saved: Saved) -> None:
        """Store a macro that may be promoted or run by one that is, so that agents see the change at once."""
        self.stored().save(saved)
        self._promotions.refresh()

    def remove(self, name: str) -> None:
        self.stored().records.delete(MACRO, [self.get(name).macro.name.casefold()])
        self._promotions.refresh()

    def load(self, source: Source) -> Macro:
        return self.library(self.scope).load(source)

    def load_for_saving(self, source: Source) -> Macro:
        """Load a macro. A plan may hold a password from its goal, so its secrets become parameters."""
        macro = self.load(source)
        if isinstance(source, Plan):
            return with_secrets_lifted(macro, self.check(macro).executor.run.secrets)
        return macro

    def check(self, macro: Macro, config: RunnableConfig | None = None) -> MacroCheck:
        return MacroCheck(self.executor("", config), self.library(self.scope).nested).of(macro)

    def run(self, executor: Executor, source: Source, values: Json, *, dry_run: bool = False) -> MacroRun:
        """Check a macro, run it, and store the outcome. Raises `MacroError`."""
        library, secrets = self.library(executor.scope), executor.run.secrets
        macro = library.load(source)
        secrets.add(secrets_in(values))
        checked = check_before_run(executor, library.nested, macro, values)
        if dry_run:
            return dry_run_of(checked)
        require_unchanged(executor, [macro, *library.found.values()])

        def store_outcome(outcome: MacroRun | MacroError) -> None:
            data = run_record(macro, values, checked.apps, secrets, outcome)
            self.try_store(executor.scope, RUN, data, f"{macro.name} {data['goal']}".strip())

        execution = MacroExecution(executor, library.nested)
        if isinstance(source, Plan):
            execution = PlanExecution(executor, executor.installed(source.app), source.goal)
        try:
            run = execution.of(macro, values)
        except MacroError as error:
            store_outcome(error)
            raise
        if isinstance(execution, PlanExecution) and (doubt := execution.doubt_about_whole_plan()):
            store_outcome(MacroError(doubt, steps=run.steps))
            return replace(run, account=f"{run.account}\nThe steps ran, but the goal is not confirmed. {doubt}")
        if isinstance(execution, PlanExecution):
            macro = execution.with_exact_names(macro)
        store_outcome(run)
        return run

    def recall(self, executor: Executor, goal: str, app: str | None, *, or_similar: bool = False) -> Recalled | None:
        """Return a success for this goal among those that use nothing outside the caller's view."""
        view, runs = executor.run.rules.view, self.library(executor.scope).own.successes()
        runs = [run for run in runs if app is None or app.casefold() in map(str.casefold, run.apps)]
        runs = [run for run in runs if or_similar or is_same_goal(goal, run)]
        is_narrowed = view.rules.allowed is not None or not view.visible.all()
        while found := most_similar(goal, runs, self.apps.catalog.internal.embedder):
            if not is_narrowed or not self._is_outside(executor, found.macro):
                return found
            runs = [run for run in runs if run.macro != found.macro]
        return None

    def with_promoted(self, snapshot: Snapshot, scope: str, taken: Collection[str] = ()) -> Snapshot:
        """Return the snapshot with a user's promoted macros added, under names that are not `taken`."""
        if is_unnamed(scope) and scope not in self._unnamed:
            scope = UNNAMED  # all who have kept nothing share one reading of the owner's macros
        return self._promotions.extended(snapshot, scope, taken)

    def snapshot(self) -> Snapshot:
        """Return the registry's tools, with the promoted macros of `self.scope`."""
        return self.with_promoted(self.apps.catalog.internal.snapshot(), self.scope)

    def try_store(self, scope: str, kind: str, data: Json, text: str) -> None:
        """Store a run or a plan. A failing store must not make work that took effect look failed."""
        self._best_effort.attempt(lambda: self.library(scope).own.add(kind, data, text))

    def learn_turn(self, messages: Sequence[BaseMessage], snapshot: Snapshot, scope: str, key: str | None) -> None:
        """Add the last turn's calls to a user's history and, with `auto_promote`, promote what is now frequent."""

        def learn() -> None:
            stored = self.library(scope).own
            kept = keep_turn(stored, turns_of(messages)[-1], snapshot, key)
            if kept and self._auto_promote and promote_frequent(stored, snapshot):
                self._promotions.refresh()

        self._best_effort.attempt(learn)

    def _promoted(self, scope: str) -> list[Saved]:
        library, promoted = self.library(scope), []
        for saved in library.promoted():
            uses: frozenset[tuple[str, ...]] = frozenset((tool,) for tool in saved.needs)
            # `needs` lacks live controls, and whatever the macros that it runs have gained since it was promoted.
            if any(line.verb == "run" or (line.verb == "app" and line.kwargs) for line in saved.macro.lines):
                uses |= MacroCheck(self.executor("", None, scope), library.nested).of(saved.macro).uses
            promoted.append(replace(saved, uses=uses))
        return promoted

    def _is_outside(self, executor: Executor, macro: Macro) -> bool:
        """Whether a macro has a step that fails in this caller's view, or that means another element there."""
        nested = self.library(executor.scope).nested
        theirs = MacroCheck(executor, nested).of(macro)
        whole = MacroCheck(self.executor("", executor.run.config, executor.scope), nested).of(macro)
        return theirs.problems != whole.problems or theirs.uses != whole.uses

    def _call_promoted(self, macro: Macro, invocation: Invocation) -> ToolMessage:
        executor = self.executor_for_tool(invocation)
        try:
            return tool_message(executor.run, self.run(executor, macro, invocation.arguments).account)
        except (ActionError, ConfigError) as error:
            return tool_message(executor.run, str(error), failed=True)
