"""`Macros`, through which macros are saved, run, recorded and promoted, and the working parts behind it."""

import json
import threading
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.store.memory import InMemoryStore

from langchain_uimcp._background import off_loop
from langchain_uimcp._files import StrPath
from langchain_uimcp._fork import Lock
from langchain_uimcp.automation.apps.app_runtime import AppRuntime
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.registry import Registry
from langchain_uimcp.automation.apps.run_report import tool_message
from langchain_uimcp.automation.macros.call_traces import Thread, messages_of, trace_of, turns_of
from langchain_uimcp.automation.macros.check import MacroCheck
from langchain_uimcp.automation.macros.generalize import generalize
from langchain_uimcp.automation.macros.library import Library, Source, named, write_macro
from langchain_uimcp.automation.macros.mining import MIN_COUNT, Suggestion, keep_turn, promote_frequent, suggestions
from langchain_uimcp.automation.macros.model import Macro, titled
from langchain_uimcp.automation.macros.parameters import with_request_parameters, with_secret_parameters
from langchain_uimcp.automation.macros.plan_execution import PlanExecution
from langchain_uimcp.automation.macros.planning import Plan
from langchain_uimcp.automation.macros.promotion import Promotions
from langchain_uimcp.automation.macros.recall import Recalled, is_same_goal, most_similar
from langchain_uimcp.automation.macros.record_app import record_app
from langchain_uimcp.automation.macros.runner import (
    MacroError,
    MacroExecution,
    MacroRun,
    check_before_run,
    dry_run_of,
    require_unchanged,
)
from langchain_uimcp.automation.macros.storage import MACRO, RUN, Saved, StoredMacros, run_record
from langchain_uimcp.automation.steps.step_tool import Invocation
from langchain_uimcp.calls.extension import Extension, FinishedTurn
from langchain_uimcp.calls.secret_arguments import secrets_in
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.best_effort import BestEffortStore
from langchain_uimcp.store.caller import UNNAMED, Caller, caller_of, is_unnamed
from langchain_uimcp.store.locator import StoreLocator
from langchain_uimcp.store.records import Records

_UNNAMED_KEPT = 256


class Macros:
    """Macros over a registry's apps and tools, kept in its store. Pass it to an agent as `macros=`.

    Args:
        registry: The apps and tools that their steps run on, under its grants and approval rules.
        scope: Whose macros. The default is the calling user in an agent, and else the registry's owner.
            Every user can also run the owner's.
        learn: Keep the calls of each finished turn, with their arguments, for `suggest`.
        auto_promote: Also promote what `suggest` finds, for that user alone.
    """

    def __init__(
        self, registry: Registry, *, scope: str | None = None, learn: bool = False, auto_promote: bool = False
    ) -> None:
        if not isinstance(registry, Registry):
            raise ConfigError(f"Macros takes a Registry, not a {type(registry).__name__}: Macros(Registry(tools)).")
        self.registry = registry
        self.internal = MacroRuntime(registry.internal, scope, learn=learn, auto_promote=auto_promote)

    @property
    def saved(self) -> dict[str, Macro]:
        """The saved macros, by name."""
        return {each.macro.name: each.macro for each in self.internal.stored().macros()}

    def save(self, source: Source, name: str | None = None) -> Macro:
        """Save a macro, replacing any of that name. If the old one was promoted, so is the new one."""
        macro = named(self.internal.load_for_saving(source), name)
        old = self.internal.stored().get(macro.name)
        if old and old.promoted:
            return self.promote(macro)
        self.internal.update(Saved(macro))
        return macro

    def export(self, source: Source, path: StrPath) -> None:
        """Write a macro's text to a file."""
        write_macro(path, self.internal.load(source))

    def remove(self, name: str) -> None:
        """Delete a saved macro."""
        self.internal.remove(name)

    def check(self, source: Source, *, config: RunnableConfig | None = None) -> list[str]:
        """Return the problems with a macro's steps, each with its line and column. Bad syntax raises `ConfigError`."""
        return [problem.text for problem in self.internal.check(self.internal.load(source), config).problems]

    def run_macro(
        self,
        source: Source,
        params: Mapping[str, Any] | None = None,
        *,
        dry_run: bool = False,
        config: RunnableConfig | None = None,
    ) -> MacroRun:
        """Check all of a macro's steps, then run them. Raises `MacroError`.

        Args:
            dry_run: Stop after the check, and return the steps that would run.
            config: Its `thread_id` and `user_id` choose the page.
        """
        values = dict(params or {})
        executor = self.internal.executor(json.dumps([str(source), values], default=str), config)
        return self.internal.run(executor, source, values, dry_run=dry_run)

    async def arun_macro(self, source: Source, params: Mapping[str, Any] | None = None, **options: Any) -> MacroRun:
        """Like `run_macro`, without blocking the event loop."""
        return await off_loop(self.run_macro, source, params, **options)

    def recall(self, goal: str, app: str | None = None) -> Recalled | None:
        """Return the macro that has succeeded for this goal, perhaps with other values, or `None`."""
        return self.internal.recall(self.internal.executor(goal, None, self.internal.scope), goal, app)

    def record_thread(self, thread: Thread, name: str) -> Macro:
        """Save the successful calls of a graph's state, or of messages. Values that the user gave become parameters."""
        trace = trace_of(messages_of(thread), self.internal.snapshot())
        if not trace.calls:
            raise ConfigError("This thread has no successful call to a tool of the registry's catalog.")
        macro = with_request_parameters(generalize([trace.calls]), trace.request)
        return self.save(titled(macro, "recorded", shorten(" ".join(trace.request.split()), 200)), name)

    def record_app(
        self,
        app: str,
        name: str,
        *,
        stop: threading.Event | None = None,
        on_step: Callable[[str], object] | None = None,
        **settings: Any,
    ) -> Macro:
        """Open a web app in a window, and save what a person does there until they close it or `stop` is set."""
        named(Macro(()), name)  # a bad name must fail before the recording, not after it
        recorded = record_app(self.registry.internal.app_table.get(app).app, settings, stop, on_step)
        return self.save(recorded, name)

    def learn(self, thread: Thread) -> None:
        """Add a past conversation to the history that `suggest` reads."""
        for turn in turns_of(messages_of(thread)):
            keep_turn(self.internal.stored(), turn, self.registry.catalog.internal.snapshot(), None)

    def suggest(self, min_count: int = MIN_COUNT) -> list[Suggestion]:
        """Return the unsaved sequences that ran at least `min_count` times, each with its `macro` and `count`."""
        if min_count < 2:
            raise ConfigError("min_count must be 2 or more. To keep what was done once, use record_thread.")
        return suggestions(self.internal.stored(), min_count)

    def promote(self, source: Source, name: str | None = None, *, config: RunnableConfig | None = None) -> Macro:
        """Save a macro, and offer it as one tool in agents that have `macros=`.

        Args:
            config: Names a user against whose per-user tools the macro is checked.
        """
        macro = named(self.internal.load_for_saving(source), name)
        checked = self.internal.check(macro, config)
        if checked.problems:
            raise ConfigError("\n".join([f"{macro.name} is not promoted:", *(p.text for p in checked.problems)]))
        self.internal.update(Saved(macro, "request", checked.needs))
        return macro

    def demote(self, name: str) -> None:
        """Stop offering a macro as a tool. It stays saved, so it is not suggested or promoted again."""
        self.internal.update(replace(self.internal.get(name), promoted="", needs={}))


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
        """Return what one user can run."""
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
            return with_secret_parameters(macro, self.check(macro).executor.run.secrets)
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

        def store_outcome(as_run: Macro, outcome: MacroRun | MacroError) -> None:
            data = run_record(as_run, values, checked.apps, secrets, outcome)
            self.try_store(executor.scope, RUN, data, f"{as_run.name} {data['goal']}".strip())

        if isinstance(source, Plan):
            execution: MacroExecution = PlanExecution(executor, executor.installed(source.app), source.goal)
        else:
            execution = MacroExecution(executor, library.nested)
        try:
            run = execution.of(macro, values)
        except MacroError as error:
            store_outcome(macro, error)
            raise
        if not isinstance(execution, PlanExecution):
            store_outcome(macro, run)
            return run
        if doubt := execution.goal_check.doubt_about_whole_plan():
            store_outcome(macro, MacroError(doubt, steps=run.steps))
            return replace(run, account=f"{run.account}\nThe steps ran, but the goal is not confirmed. {doubt}")
        store_outcome(execution.with_exact_names(macro), run)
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
            runs_macros = any(line.verb == "run" for line in saved.macro.lines)
            has_live_app = any(line.verb == "app" and line.kwargs for line in saved.macro.lines)
            if runs_macros or has_live_app:
                uses |= MacroCheck(self.executor("", None, scope), library.nested).of(saved.macro).uses
            promoted.append(replace(saved, uses=uses))
        return promoted

    def _is_outside(self, executor: Executor, macro: Macro) -> bool:
        """Return whether a macro has a step that fails in this caller's view, or that means another element there."""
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


class MacroExtension(Extension):
    """Plugs macros into an agent: promoted ones become tools, and finished turns are kept for mining."""

    def __init__(self, macros: Macros, locator: StoreLocator) -> None:
        self._macros, self._locator = macros.internal, locator
        self.hears_turns = macros.internal.learns

    def add_tools(self, snapshot: Snapshot, taken: Collection[str], config: RunnableConfig) -> Snapshot:
        return self._macros.with_promoted(snapshot, self._scope(config), taken)

    def turn_ended(self, turn: FinishedTurn) -> None:
        thread = turn.config.get("configurable", {}).get("thread_id")
        key = None
        if thread is not None:  # a turn that ends twice is then kept once
            key = uuid.uuid5(uuid.NAMESPACE_OID, ascii((thread, turn.number))).hex
        self._macros.learn_turn(turn.messages, turn.snapshot, self._scope(turn.config), key)

    def _scope(self, config: RunnableConfig) -> str:
        return self._macros.scope_of(caller_of(config, self._locator.scope))
