"""A step before and after it runs, and the controls that it operates."""

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.prebuilt import ToolNode

from langchain_uimcp._background import async_caller, wait_for
from langchain_uimcp._compat.graph import in_graph
from langchain_uimcp._fork import cached_property
from langchain_uimcp.access.grants import Action
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

ENTER = "enter"
"""The verb of the step that only admits a macro, and does nothing."""


@dataclass(frozen=True)
class Alias:
    """A control under one of its ids, with the action that would do the same under that id."""

    entry: CatalogTool
    action: Action
    is_complete: bool
    """Whether `action` has every argument. If not, a rule's `when` is taken to hold."""
    is_allowed: bool
    is_withheld: bool


@dataclass(frozen=True)
class StepReach:
    """The controls that a step operates. A rule belongs to a control, whichever of its ids or raw steps reaches it.

    A rule against any of these holds for the step. A grant or `allow` for one id of a control covers that control.
    """

    own: Sequence[Alias] = ()
    """The other ids of the control that the step names."""
    others: Sequence[Sequence[Alias]] = ()
    """The ids of each further control that it operates."""
    around: Sequence[Alias] = ()
    """Controls that may get its events too. They need no grant."""
    possible: Sequence[Alias] = ()
    """Every control, if it cannot be told which the step operates."""

    @property
    def aliases(self) -> list[Alias]:
        return [*self.own, *(alias for ids in self.others for alias in ids), *self.around, *self.possible]

    @property
    def controls(self) -> list[Sequence[Alias]]:
        """The controls that need a grant, beyond the step's own."""
        return [*self.others, *([alias] for alias in self.possible)]

    def explain(self, step: Action, alias: Alias, name: str = "") -> str:
        """Say how a step bears on a control."""
        name = name or f"{alias.action.app}#{alias.action.element}"
        if any(alias is each for each in self.possible):
            return f"{step} could operate any control, such as {name}"
        return f"{step} operates {name}"


@dataclass(frozen=True)
class PreparedStep:
    """A step whose tool and arguments are resolved, ready to be checked and run."""

    entry: CatalogTool
    verb: str
    arguments: Json
    write: Callable[[Json], str]
    """Returns the step as text, with these arguments."""
    perform: Callable[[RunnableConfig, Json], ToolMessage]
    needs_grant: bool = False
    secret: Collection[str] = ()
    """The names of the arguments whose values are secret."""
    direct: bool = False
    """Whether the model called this tool by its own name, so that the agent's middleware has seen the call."""
    reach: Callable[[Json], StepReach] | None = None
    """Returns the controls that the step would operate now, with these arguments."""
    unchecked: tuple[str, ...] = ()
    """The arguments that the app checks as the step runs, so that any value is admitted."""
    was_seen: bool = False
    """Whether the app is running for this caller, so that asking for `reach` starts nothing."""
    redirect: "Callable[[str, Json], PreparedStep] | None" = None
    """Prepares the step that calls another tool, by its name, for middleware that sends this one there."""


@dataclass(frozen=True)
class StepResult:
    """What a finished step returned. The journal stores these fields by name, so they cannot be renamed."""

    tool: str
    verb: str
    action: str
    arguments: Json
    """Secret values are masked in `action` and `arguments`."""
    content: Any
    artifact: Any = None

    @cached_property
    def text(self) -> str:
        return str(ToolMessage(self.content, tool_call_id="").text)

    def detail(self, key: str) -> Any:
        """Return one item of the result's artifact, or `None`."""
        return self.artifact.get(key) if isinstance(self.artifact, dict) else None


def call_tool(tool: BaseTool, config: RunnableConfig, arguments: Json) -> ToolMessage:
    """Call a step's tool as the agent would: async for an async caller, and with injected arguments."""
    call = ToolCall(name=tool.name, args=arguments, id=uuid.uuid4().hex, type="tool_call")
    runnable: Runnable[Any, Any] = tool
    given: Any = call
    if in_graph(config):  # only a node injects the graph's state and store
        runnable, given = ToolNode([tool], handle_tool_errors=False), [call]
    is_only_async = isinstance(tool, StructuredTool | Tool) and tool.func is None
    if is_only_async or async_caller.get():
        result = wait_for(runnable.ainvoke(given, config))
    else:
        result = runnable.invoke(given, config)
    if isinstance(result, dict):
        result = result["messages"][0]
    if not isinstance(result, ToolMessage):
        raise ActionError(
            f"{tool.name} changes the graph's state, which a step cannot do. Call it itself.", started=True
        )
    return result
