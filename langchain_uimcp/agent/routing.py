"""The `wrap_tool_call` hooks: each call goes to a search, a refusal, a person's review or its tool.

`HumanInTheLoopMiddleware` looks a rule up by the call's exact name. A rule that names the tool by its id, a glob or a
name that it has had is applied here.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime
from langgraph.types import Command

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.tool_hooks import split_handler
from langchain_uimcp.agent.call_context import ToolCallContext
from langchain_uimcp.agent.channel import CHANNEL, state_of, state_update
from langchain_uimcp.calls.call_rules import Approval, CompositeTool, StepRuntime
from langchain_uimcp.calls.stand_ins import error_result
from langchain_uimcp.catalog.langchain_tools import names_of, origin_of, runnable_anywhere
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.prompt.meta_tools import find_tool, is_meta_tool
from langchain_uimcp.ranking.state import RankerState, found_ids
from langchain_uimcp.schema.walk import Json

ToolResult = ToolMessage | Command[Any]
_pattern = lru_cache(4096)(Patterns)


@dataclass(frozen=True)
class Review:
    """One rule, under the name by which the tool is called, so that LangChain's own middleware does the asking."""

    middleware: Approval

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        decided = self._ask(request)
        if isinstance(decided, ToolMessage):
            return decided
        return self.middleware.wrap_tool_call(decided, handler)

    async def awrap(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        decided = self._ask(request)
        if isinstance(decided, ToolMessage):
            return decided
        return await self.middleware.awrap_tool_call(decided, handler)

    def _ask(self, request: ToolCallRequest) -> ToolCallRequest | ToolMessage:
        """Ask as the middleware does after a model call. In its per-call mode, it asks while wrapping instead."""
        reply = AIMessage("", tool_calls=[request.tool_call])
        state: Any = {**request.state, "messages": [*request.state["messages"], reply]}
        update = self.middleware.after_model(state, get_runtime()) or {}
        for message in update.pop("messages", ()):
            if isinstance(message, ToolMessage):  # the person has answered in the tool's place
                return message
        return request.override(state={**request.state, **update})


@dataclass(frozen=True)
class ToolCallRouter:
    """`wrap_tool_call` and its async twin, for `create_agent` and for a `ToolNode`.

    A call is admitted as the model made it, again if a person edits it, and again if later middleware swaps its tool.
    """

    context_of: Callable[[ToolCallRequest], ToolCallContext]
    is_in_catalog: Callable[[BaseTool, Snapshot], bool]
    messages_key: str = "messages"
    shares_node: bool = True
    """Whether one graph task runs all the calls of a reply."""
    runs_agents_tool: bool = False
    """Whether the catalog was made of the agent's tools, so that the request's own object is the one to run."""

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        if isinstance(request.runtime, StepRuntime):
            return handler(request)
        context, routed, review = self._route(request)
        later_middleware, execute = split_handler(handler)
        tools_used: list[BaseTool | None] = []

        def run_tool(admitted: BaseTool | None, final: ToolCallRequest) -> ToolResult:
            ready: ToolCallRequest | ToolMessage = final
            if not _keeps_tool(final, admitted):
                ready = self._admitted_swap(final, context)
            if isinstance(ready, ToolMessage):
                return ready
            tools_used.append(ready.tool)
            result: ToolResult = execute(ready)
            return result

        def run(decided: ToolCallRequest) -> ToolResult:
            ready = routed
            if decided.tool_call != request.tool_call:
                ready = self._admitted(decided, context)
            if isinstance(ready, ToolMessage):
                return ready
            tools_used.append(ready.tool)
            return self._record(later_middleware(ready, partial(run_tool, ready.tool)), request, context)

        if review:
            return self._with_counts(review.wrap(request, run), tools_used)
        return self._with_counts(run(request), tools_used)

    async def awrap(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if isinstance(request.runtime, StepRuntime):
            return await handler(request)
        context, routed, review = await off_loop(self._route, request)
        later_middleware, execute = split_handler(handler)
        tools_used: list[BaseTool | None] = []

        async def run_tool(admitted: BaseTool | None, final: ToolCallRequest) -> ToolResult:
            ready: ToolCallRequest | ToolMessage = final
            if not _keeps_tool(final, admitted):
                ready = await off_loop(self._admitted_swap, final, context)
            if isinstance(ready, ToolMessage):
                return ready
            tools_used.append(ready.tool)
            result: ToolResult = await execute(ready)
            return result

        async def run(decided: ToolCallRequest) -> ToolResult:
            ready = routed
            if decided.tool_call != request.tool_call:
                ready = await off_loop(self._admitted, decided, context)
            if isinstance(ready, ToolMessage):
                return ready
            tools_used.append(ready.tool)
            return self._record(await later_middleware(ready, partial(run_tool, ready.tool)), request, context)

        if review:
            return self._with_counts(await review.awrap(request, run), tools_used)
        return self._with_counts(await run(request), tools_used)

    def _route(self, request: ToolCallRequest) -> tuple[ToolCallContext, ToolCallRequest | ToolMessage, Review | None]:
        context, name = self.context_of(request), request.tool_call["name"]
        routed = self._admitted(request, context)
        if isinstance(routed, ToolMessage) or not context.approval or is_meta_tool(routed.tool):
            return context, routed, None
        if entry := context.snapshot.by_stored_name.get(name):
            names = entry.names_for_rules
        else:
            names = names_of(request.tool)
        return context, routed, missed_review(request, names, context.approval)

    def _admitted(self, request: ToolCallRequest, context: ToolCallContext) -> ToolCallRequest | ToolMessage:
        call, tool = request.tool_call, request.tool
        verdict: BaseTool | str
        if call["name"] == FIND or (call["name"] == "tools.find" and tool is None):
            verdict = find_tool(context.search)
        elif call["name"] == CALL:
            verdict = context.refuse_dispatch(call["args"])
        elif tool is None or self.is_in_catalog(tool, context.snapshot):
            if tool and self.runs_agents_tool:  # this object will run, whatever name the call has
                own = runnable_anywhere(tool)
                verdict = context.admit(_named(call, tool), shares_node=self.shares_node, tool=own)
            else:
                verdict = context.admit(call, shares_node=self.shares_node)
        else:
            verdict = context.admit_other(call, tool, shares_node=self.shares_node)
        if isinstance(verdict, str):
            return error_result(call, verdict)
        return request.override(tool=verdict)

    def _admitted_swap(self, request: ToolCallRequest, context: ToolCallContext) -> ToolCallRequest | ToolMessage:
        """Admit the tool that later middleware put in the admitted one's place."""
        if request.tool is None:  # the node will answer that there is no such tool
            return request
        return self._admitted(request.override(tool_call=_named(request.tool_call, request.tool)), context)

    def _with_counts(self, result: ToolResult, tools_used: Sequence[BaseTool | None]) -> ToolResult:
        """Add to a result what its steps have used of the agent's call limits."""
        counts: Json = {}
        for tool in tools_used:
            if isinstance(tool, CompositeTool) and tool.rules:
                counts |= tool.rules.call_counts
        if not counts:
            return result
        if isinstance(result, Command):
            return replace(result, update=dict(result.update or {}) | counts)
        return Command(update={self.messages_key: [result], **counts})

    def _record(self, result: ToolResult, request: ToolCallRequest, context: ToolCallContext) -> ToolResult:
        if isinstance(request.state, list):
            return result
        if isinstance(result, ToolMessage) and result.name == FIND and result.artifact:
            # A search's finds go into the state at once, where trimming the history cannot lose them.
            update = context.state.finding(found_ids(result, context.snapshot)).dump()
            return Command(update={self.messages_key: [result], CHANNEL: update})
        if not isinstance(result, Command) or result.graph:
            return result
        if isinstance(result.update, dict) and result.update.get(CHANNEL):
            # A subagent's state counts its own messages, and would make us read ours a second time.
            promoted = state_update(RankerState(promoted=state_of(result.update).promoted))
            return replace(result, update=result.update | {CHANNEL: promoted})
        return result


def _keeps_tool(request: ToolCallRequest, admitted: BaseTool | None) -> bool:
    """Return whether a request still has the admitted tool, or a copy such as middleware makes to add a tag."""
    tool = request.tool
    if tool is None or admitted is None or type(tool) is not type(admitted):
        return False
    if isinstance(tool, CompositeTool) and tool.rules is None:
        return False
    return tool.name == admitted.name and origin_of(tool) == origin_of(admitted)


def _named(call: ToolCall, tool: BaseTool) -> ToolCall:
    return {**call, "name": tool.name}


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
