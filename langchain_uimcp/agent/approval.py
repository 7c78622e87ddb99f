"""Holds a tool to an approval rule that names it by its id, a glob, or a name that it has had.

`HumanInTheLoopMiddleware` looks a rule up by the call's exact name, and that name depends on which other tools exist.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime
from langgraph.types import Command

from langchain_uimcp.access.patterns import Patterns

Approval = HumanInTheLoopMiddleware[Any, Any, Any]
ToolResult = ToolMessage | Command[Any]
_pattern = lru_cache(4096)(Patterns)


@dataclass(frozen=True)
class Review:
    """One rule, under the name by which the tool is called, so that LangChain's own middleware does the asking."""

    middleware: Approval

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        decided = self._ask(request)
        return decided if isinstance(decided, ToolMessage) else self.middleware.wrap_tool_call(decided, handler)

    async def awrap(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        decided = self._ask(request)
        return decided if isinstance(decided, ToolMessage) else await self.middleware.awrap_tool_call(decided, handler)

    def _ask(self, request: ToolCallRequest) -> ToolCallRequest | ToolMessage:
        """Ask as the middleware does after a model call. In its per-call mode, it asks while wrapping instead."""
        reply = AIMessage("", tool_calls=[request.tool_call])
        state: Any = {**request.state, "messages": [*request.state["messages"], reply]}
        update = self.middleware.after_model(state, get_runtime()) or {}
        answers = [message for message in update.pop("messages", ()) if isinstance(message, ToolMessage)]
        return answers[0] if answers else request.override(state={**request.state, **update})


def missed_review(request: ToolCallRequest, names: Sequence[str], approvals: Sequence[Approval]) -> Review | None:
    """Return the review that a call needs and that the agent's middleware did not give it."""
    name = request.tool_call["name"]
    if any(name in each.interrupt_on and _applies(each.interrupt_on[name], request) for each in approvals):
        return None
    for each in approvals:
        for key, rule in each.interrupt_on.items():
            if key != name and _pattern(key).match_any(names) and _applies(rule, request):
                unconditional: Any = {field: value for field, value in rule.items() if field != "when"}
                middleware: Approval = HumanInTheLoopMiddleware(
                    {name: unconditional},
                    description_prefix=each.description_prefix,
                    edit_notice=each.edit_notice,
                    interrupt_mode=each.interrupt_mode,
                )
                return Review(middleware)
    return None


def _applies(rule: Any, request: ToolCallRequest) -> bool:
    return rule.get("when") is None or bool(rule["when"](request))
