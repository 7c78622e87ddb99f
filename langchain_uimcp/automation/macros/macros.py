"""The one object through which macros are saved, run, recorded and promoted."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import off_loop
from langchain_uimcp._files import StrPath
from langchain_uimcp.automation.apps.registry import Registry
from langchain_uimcp.automation.macros.generalize import generalize
from langchain_uimcp.automation.macros.learning import MIN_COUNT, keep_turn, suggestions
from langchain_uimcp.automation.macros.library import Source, named, write_macro
from langchain_uimcp.automation.macros.lifting import with_requested_values_lifted
from langchain_uimcp.automation.macros.mining import Suggestion
from langchain_uimcp.automation.macros.model import Macro, titled
from langchain_uimcp.automation.macros.recall import Recalled
from langchain_uimcp.automation.macros.runner import (
    MacroRun,
)
from langchain_uimcp.automation.macros.runtime import MacroRuntime
from langchain_uimcp.automation.macros.stored import Saved
from langchain_uimcp.automation.macros.traces import Thread, messages_of, trace_of, turns_of
from langchain_uimcp.automation.macros.watching import watch
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.prose import shorten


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
        macro = with_requested_values_lifted(generalize([trace.calls]), trace.request)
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
        return self.save(watch(self.registry.internal.app_table.get(app).app, settings, stop, on_step), name)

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
