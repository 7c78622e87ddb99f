"""Puts a step through the calling agent's `wrap_tool_call` hooks, and counts it against the agent's call limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from langchain_uimcp._background import async_caller, off_loop, wait_if_async
from langchain_uimcp._compat.graph import graph_channels, graph_loop, graph_state, node_owners, running_node, runtime
from langchain_uimcp._compat.tool_hooks import Hook, has_async_hooks, node_hooks
from langchain_uimcp.agent.agent_toolset import overridden_hooks, with_wrapped
from langchain_uimcp.agent.routing import ToolCallRouter
from langchain_uimcp.automation.steps.rules import request_for
from langchain_uimcp.calls import log
from langchain_uimcp.calls.call_rules import CallRules, CompositeTool, StepRuntime
from langchain_uimcp.catalog.app_names import RESERVED_SERVERS
from langchain_uimcp.errors import ActionError
from langchain_uimcp.prompt.notes import last_reply
from langchain_uimcp.schema.walk import Json

_COUNTS = ("thread_tool_call_count", "run_tool_call_count")

CallLimit = ToolCallLimitMiddleware[Any, Any]
Handler = Callable[[ToolCall, BaseTool | None], ToolMessage]


@dataclass(frozen=True)
class StepMiddleware:
    """The middleware of the agent whose model made one call, as it bears on that call's steps."""

    rules: CallRules
    config: RunnableConfig
    call_id: str | None

    def count(self, call: ToolCall) -> None:
        """Count a step as each limit would count the model's own call. Raise if one of them blocks it."""
        limits = self._call_limits(call)
        if not limits:
            return
        state = graph_state(self.config) | self.rules.call_counts
        counts = _counts_after(call, limits, state)
        if not counts:
            return
        if not self.rules.middleware:
            raise ActionError(
                f"{call['name']} was not run: it cannot be counted against the agent's call limit. "
                "The agent's developer must add UIMCPMiddleware to its middleware."
            )
        if not self._keeps_the_counts(state["messages"]):
            raise ActionError(
                f"{call['name']} was not run: under a call limit, only one call of a reply can run steps. "
                "Call it again by itself."
            )
        self.rules.call_counts.update(counts)

    def wrap(self, call: ToolCall, tool: BaseTool, handler: Handler) -> Any:
        """Return what the hooks answer for a step. They call `handler` to run it: once, never or several times."""
        node = running_node(self.config)
        is_async = async_caller.get() is not None and graph_loop(self.config) is not None
        if not self.rules.middleware and isinstance(node, ToolNode):
            is_async = is_async and has_async_hooks(node)
        hooks = self._hooks(node, is_async)
        if not hooks:
            return handler(call, tool)
        request = request_for(call["name"], call["args"], None, self.config)
        tools = list(node.tools_by_name.values()) if isinstance(node, ToolNode) else []
        members: Json = vars(request.runtime) | {"tool_call_id": call["id"], "tools": tools}
        seen = StepRuntime(**members)
        return _through(hooks, is_async, handler, ToolCallRequest(call, tool, request.state, seen))

    def _call_limits(self, call: ToolCall) -> list[CallLimit]:
        """Return the agent's call limits. Raise if its graph keeps counts for one that cannot be found."""
        middleware = self.rules.middleware or node_owners(self.config)
        middleware = with_wrapped(each for each in middleware if isinstance(each, AgentMiddleware))
        limits = [each for each in middleware if isinstance(each, ToolCallLimitMiddleware)]
        if not limits and self.rules.middleware and _COUNTS[0] in (graph_channels(self.config) or ()):
            raise ActionError(
                f"{call['name']} was not run: the agent has a call limit that cannot be read. "
                "The agent's developer must list ToolCallLimitMiddleware itself in its middleware."
            )
        return limits

    def _hooks(self, node: object, is_async: bool) -> list[Hook]:
        if self.rules.middleware:
            wrapping = [each for each in self.rules.middleware if overridden_hooks(each, "wrap_tool_call")]
            hooks = [each.awrap_tool_call if is_async else each.wrap_tool_call for each in wrapping]
        elif isinstance(node, ToolNode):
            hooks = node_hooks(node, is_async=is_async)
        else:
            return []
        applied_already = HumanInTheLoopMiddleware | ToolCallRouter
        return [hook for hook in hooks if not isinstance(getattr(hook, "__self__", None), applied_already)]

    def _keeps_the_counts(self, messages: Sequence[Any]) -> bool:
        """Return whether this call is its reply's first that has steps. Calls run side by side, and one may count."""
        calls = last_reply(messages).tool_calls
        answered = set()
        for message in reversed(messages):
            if isinstance(message, AIMessage):
                break
            answered.add(getattr(message, "tool_call_id", None))
        waiting = [call for call in calls if call["id"] not in answered]
        writers = [call for call in waiting if self._has_steps(call)] or waiting
        return not writers or writers[0]["id"] == self.call_id

    def _has_steps(self, call: ToolCall) -> bool:
        entry = self.rules.view.snapshot.by_stored_name.get(call["name"])
        if entry is None or not isinstance(entry.spec.tool, CompositeTool):
            return False
        return entry.spec.server in RESERVED_SERVERS  # an app's element is one step, which the limit has counted


def _counts_after(call: ToolCall, limits: Sequence[CallLimit], state: Json) -> Json:
    """Return the limits' counts with this call added. Raise if one of them blocks it."""
    counts: Json = {}
    for limit in limits:
        with_step: Any = state | counts | {"messages": [*state["messages"], AIMessage("", tool_calls=[call])]}
        update = limit.after_model(with_step, runtime() or Runtime()) or {}
        if update.get("messages"):
            log.refused(call["name"], "over the agent's call limit")
            raise ActionError(f"{call['name']} was not run: {update['messages'][0].text}")
        counts |= {key: update[key] for key in _COUNTS if key in update}
    return counts


def _through(hooks: Sequence[Hook], is_async: bool, handler: Handler, request: ToolCallRequest) -> Any:
    """Call the hooks from the steps' own thread. An async one runs on the agent's event loop."""
    if not hooks:
        return handler(request.tool_call, request.tool)
    rest = partial(_through, hooks[1:], is_async, handler)
    if is_async:
        return wait_if_async(hooks[0](request, partial(off_loop, rest)))
    return hooks[0](request, rest)
