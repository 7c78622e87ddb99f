"""The rules that hold for a caller's tool calls, and for any calls that those make in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.prebuilt.tool_node import ToolRuntime
from pydantic import SkipValidation

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.calls.extension import Extension
from langchain_uimcp.catalog.json_tool import JsonTool
from langchain_uimcp.catalog.spec import InnerTools
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.locator import StoreLocator

Approval = HumanInTheLoopMiddleware[Any, Any, Any]


@dataclass(frozen=True)
class CallRules:
    view: ToolView
    extensions: Sequence[Extension] = ()
    """The extensions that wrap each call."""
    locator: StoreLocator = field(default_factory=StoreLocator)
    may_pause: bool = True
    """False if an earlier call in the same node could pause too, since their answers could be mixed up."""
    approval: Sequence[Approval] | None = None
    """The calling agent's approval middleware, or `None` if that is not known."""
    middleware: Sequence[Any] | None = None
    """All of the calling agent's middleware in order, ours included, or `None` outside `create_agent`."""
    call_counts: Json = field(default_factory=dict, compare=False)
    """The call limits' counts with this call's steps added, which go into the agent's state with its result."""


class StepRuntime(ToolRuntime[Any, Any]):
    """The runtime of a step on its way through the agent's middleware. Ours lets it by: its runner admits it."""


class CompositeTool(JsonTool):
    """A tool that calls other tools. It is handed its caller's rules, and must apply them to each inner call."""

    rules: SkipValidation[CallRules | None] = None
    inner_tools: SkipValidation[Any] = InnerTools()
    """The `InnerTools` that it is known to call. It is in a view only with all of them."""
    tools_named: SkipValidation[Callable[[Json], list[str]] | None] = None
    """Returns the ids of the tools that a call's arguments ask it to run, which the model must have read."""
