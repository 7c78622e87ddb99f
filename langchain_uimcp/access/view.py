"""A caller's view of the catalog: which tools it may see and run, and which are sent on every call."""

import difflib
import hashlib
import warnings
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from langchain_core.runnables import RunnableConfig
from numpy.typing import NDArray

from langchain_uimcp._background import wait_if_async
from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.patterns import Patterns, is_id, refuse_prefix_globs
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import SharedName
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError, UIMCPWarning

Tier = Literal["always", "summoned", "archived"]
Mask = NDArray[np.bool_]

# The paper pins these two. Its dotted names reach us as ids or with the dot replaced.
PAPER_ALWAYS = tuple(
    f"{group}{joint}{verb}" for group, verb in (("shell", "execute"), ("fs", "read")) for joint in "./_"
)
NO_TOOLS = Patterns(())
Names = str | Iterable[str]
Allow = Names | Callable[[RunnableConfig], Names | Awaitable[Names]] | None


@dataclass(frozen=True)
class AccessRules:
    """What a view is made from. Each method takes the names of a tool, with its id first.

    `allowed` and `withheld` decide which tools exist for the caller. The tiers decide which of those are seen, and
    only they can be changed by a thread's state.
    """

    always: Patterns = NO_TOOLS
    archived: Patterns = NO_TOOLS
    promoted: Patterns = NO_TOOLS
    allowed: Patterns | None = None
    withheld: frozenset[str] = frozenset()
    """The names of the tools that other middleware took out of the request."""
    read_first: Patterns = NO_TOOLS
    read_only: Patterns = NO_TOOLS

    def permits(self, names: Sequence[str]) -> bool:
        """Whether `allow` covers the tool. Only its id can match a pattern for a server, whatever it calls itself."""
        return self.allowed is None or self.allowed.match_any([names[0], *(n for n in names[1:] if not is_id(n))])

    def archives(self, names: Sequence[str]) -> bool:
        return self.archived.may_match(names) and not self.promoted.match_any(names)

    @cached_property
    def digest(self) -> bytes:
        """A key that is small however many tools the rules name."""
        options = (self.always, self.archived, self.promoted, self.allowed, self.read_first, self.read_only)
        patterns = [each and each.texts for each in options]
        return hashlib.sha256(ascii([patterns, sorted(self.withheld)]).encode()).digest()


class ToolView:
    """Access rules applied to one snapshot.

    Each mask has a row for every tool, and narrows the one before it: `permitted` by `allow`, `existing` if not
    withheld, `visible` if not archived, and `pinned` if sent on every call.
    """

    def __init__(self, snapshot: Snapshot, rules: AccessRules) -> None:
        self.snapshot, self.rules = snapshot, rules
        self.permitted, self.existing, self.visible, self.pinned = snapshot.memoize(
            rules.digest, self._masks, shared=True
        )

    def _masks(self) -> tuple[Mask, Mask, Mask, Mask]:
        snapshot, rules = self.snapshot, self.rules
        for option, patterns in (("archived", rules.archived), ("read_first", rules.read_first)):
            refuse_prefix_globs(option, patterns, snapshot.entries)
        for option, granted in (("allow", rules.allowed), ("promote", rules.promoted), ("read_only", rules.read_only)):
            _warn_of_shared_names(option, granted or NO_TOOLS, snapshot)

        def mask(test: Callable[[CatalogTool], bool]) -> Mask:
            return np.array([test(entry) for entry in snapshot.entries], np.bool_)

        permitted = mask(lambda entry: rules.permits(entry.names))
        deliveries = [entry.spec.as_text for entry in compress(snapshot.entries, permitted)]
        runners = {delivery.runner for delivery in deliveries if delivery}
        permitted |= mask(lambda entry: entry.id in runners)  # a runner comes with the tools that it runs
        existing = permitted & mask(lambda entry: entry.stored_name not in rules.withheld)
        visible = existing & ~mask(lambda entry: rules.archives(entry.names))
        for row, entry in enumerate(snapshot.entries):  # a caller has a tool only with all that it calls
            for names in entry.spec.inner_tools:
                if (inner := snapshot.row.get(names[0])) is None:
                    exists = is_visible = rules.permits(names)
                else:
                    exists, is_visible = existing[inner], visible[inner]
                permitted[row] &= exists
                existing[row] &= exists
                visible[row] &= is_visible
        always = mask(lambda entry: entry.id in snapshot.runners or entry.spec.hands_off)
        always |= mask(lambda entry: entry.spec.needs_definition or rules.always.may_match(entry.names))
        return permitted, existing, visible, visible & always

    def has(self, entry: CatalogTool) -> bool:
        """Whether a tool exists for the caller, archived or not. It need not be in the snapshot."""
        row = self.snapshot.row.get(entry.id)
        if row is None:
            return self.rules.permits(entry.names)
        return bool(self.existing[row])

    def permitted_tool(self, stored_name: str) -> CatalogTool | None:
        """Return the tool that a stored call names, if `allow` covers it."""
        entry = self.snapshot.by_stored_name.get(stored_name)
        if entry is None or not self.permitted[self.snapshot.row[entry.id]]:
            return None
        return entry

    @property
    def tools(self) -> list[CatalogTool]:
        """The tools that the caller may see and run."""
        return [self.snapshot.entries[row] for row in np.flatnonzero(self.visible)]

    @property
    def pinned_tools(self) -> list[CatalogTool]:
        """Those of them that are sent on every call."""
        return [self.snapshot.entries[row] for row in self.pinned.nonzero()[0]]

    def reads_first(self, entry: CatalogTool) -> bool:
        """Whether a model must have the tool's signature before it runs, and not just with its first result."""
        rules = self.rules
        if rules.read_first.texts and rules.read_first.may_match(entry.names_for_rules):
            return True
        return not (entry.spec.may_run_unread or rules.read_only.match(entry))

    def steps_to_read(self, entry: CatalogTool) -> list[CatalogTool]:
        """Return the tools that a macro calls and that must be read first, since the model's values reach them."""
        steps = filter(None, (self.snapshot.get(names[0]) for names in sorted(entry.spec.inner_tools)))
        return [step for step in steps if self.allows(step.id) and self.reads_first(step)]

    def tier(self, row: int) -> Tier:
        if self.pinned[row]:
            return "always"
        if self.visible[row]:
            return "summoned"
        return "archived"

    def allows(self, tool_id: str) -> bool:
        return tool_id in self.snapshot.row and bool(self.visible[self.snapshot.row[tool_id]])


def _warn_of_shared_names(option: str, patterns: Patterns, snapshot: Snapshot) -> None:
    """Say why a bare name grants nothing, where several servers have it."""
    if not patterns.texts:
        return
    for entry in snapshot.entries:
        shared = [name for name in entry.names if isinstance(name, SharedName)]
        if not patterns.may_match(shared) or patterns.match(entry):
            continue
        if not any(name in snapshot.by_name for name in shared):  # or it means the tool that is called so
            warnings.warn(
                f"{option}={shared[0]!r} does not cover {entry.id}, because several tools have that name. "
                f"Write '{entry.id}', or '*/{shared[0]}' for all of them.",
                UIMCPWarning,
                stacklevel=1,
            )


def warn_of_unmatched(option: str, patterns: Patterns, snapshot: Snapshot, other_names: Iterable[str]) -> None:
    """Warn of each pattern that matches no tool. That is no error, because the tool may arrive later."""
    for text in patterns.texts:
        pattern = Patterns(text)
        if not any(pattern.may_match(e.names) for e in snapshot.entries) and not pattern.may_match(other_names):
            servers = {f"{entry.spec.server}/*" for entry in snapshot.entries}
            near = difflib.get_close_matches(text, [*snapshot.row, *snapshot.by_name, *servers], 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            warnings.warn(f"{option}={text!r} matches no tool.{hint}", UIMCPWarning, stacklevel=1)


class AllowList:
    """The `allow` option: fixed patterns, a function of the run's config, or neither."""

    def __init__(self, allow: Allow) -> None:
        if not (allow is None or callable(allow) or isinstance(allow, Iterable)):
            raise ConfigError(f"allow must be names, ids or globs, or a function that gives them, not {allow!r}.")
        self.is_set = allow is not None
        self._function, self.fixed = None, None
        if callable(allow):
            self._function = allow
        elif allow is not None:
            self.fixed = Patterns(allow)

    def for_run(self, config: RunnableConfig) -> Patterns | None:
        """Return the caller's patterns, or `None` if everything is allowed. This may block."""
        if self._function is None:
            return self.fixed
        try:
            return Patterns(wait_if_async(self._function(config)))
        except Exception as error:  # whatever the user's lookup raises, the caller gets no tools
            warnings.warn(f"allow failed, so no tool is allowed on this call: {error!r}", UIMCPWarning, stacklevel=1)
            return NO_TOOLS
