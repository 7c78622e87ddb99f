"""The approval rules that hold for a step: those of the calling agent's middleware, and the registry's."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.runtime import Runtime

from langchain_uimcp._background import async_caller, wait_for
from langchain_uimcp._compat.graph import graph_loop, graph_state, runtime, scripted_interrupts
from langchain_uimcp.automation.steps.grants import Action, Grant
from langchain_uimcp.automation.steps.step_tool import RUN, RUN_ID
from langchain_uimcp.calls.call_rules import Approval
from langchain_uimcp.catalog.patterns import Patterns, refuse_prefix_globs
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

_pattern = lru_cache(4096)(Patterns)


@dataclass(frozen=True)
class Rule:
    """One entry of a middleware's `interrupt_on`."""

    middleware: Approval
    key: str
    options: Json

    def names(self, entry: CatalogTool) -> bool:
        refuse_prefix_globs("interrupt_on", _pattern(self.key), [entry])
        return _pattern(self.key).match_any(entry.names_for_rules)

    def covers(self, entry: CatalogTool, action: Action) -> bool:
        return self.names(entry) or ((grant := as_grant(self.key)) is not None and grant.covers(action))

    @property
    def names_runner(self) -> bool:
        """Whether the rule is for `run_opcodes`, and so for every element, however that is reached."""
        return _pattern(self.key).match_any([RUN, RUN_ID])

    def applies(self, request: Callable[[], ToolCallRequest]) -> bool:
        return self.options.get("when") is None or bool(self.options["when"](request()))


def rules_of(middleware: Approval, name: str) -> list[Rule]:
    """Return a middleware's rules, with the one keyed by exactly this name first."""
    rules: Any = middleware.interrupt_on
    return [Rule(middleware, key, rules[key]) for key in sorted(rules, key=lambda key: key != name)]


@lru_cache(4096)
def as_grant(key: str) -> Grant | None:
    with contextlib.suppress(ConfigError):
        return Grant.parse(key)
    return None


def request_for(name: str, arguments: Json, entry: CatalogTool | None, config: RunnableConfig) -> ToolCallRequest:
    """Return a step in the form that a rule's functions take."""
    state, graph = graph_state(config), runtime() or Runtime()
    seen: Any = ToolRuntime(
        state=state,
        context=graph.context,
        config=config,
        stream_writer=graph.stream_writer,
        tool_call_id="step",
        store=graph.store,
        execution_info=graph.execution_info,
        server_info=graph.server_info,
    )
    call = ToolCall(name=name, args=arguments, id="step", type="tool_call")
    return ToolCallRequest(tool_call=call, tool=entry.tool if entry else None, state=state, runtime=seen)


def has_own_logic(middleware: Approval) -> bool:
    """Whether a subclass overrides a method, so that its `interrupt_on` may not say what it does."""
    return any(
        callable(method) and not name.startswith("__") and _overrides(middleware, name)
        for name, method in vars(HumanInTheLoopMiddleware).items()
    )


def rule_by_trial(middleware: Approval, request: ToolCallRequest) -> Rule | None:
    """Put a call through a subclass's own hooks, with nobody asked, and return the rule under which it would pause."""
    name = request.tool_call["name"]
    try:
        _try_call(middleware, request, [], request.tool_call["args"])
    except GraphInterrupt as pause:
        options: Json = {"allowed_decisions": ["approve", "reject"], **middleware.interrupt_on.get(name, {})}
        with contextlib.suppress(LookupError, TypeError):  # only a batched request lists them
            options["allowed_decisions"] = pause.args[0][0].value["review_configs"][0]["allowed_decisions"]
        return Rule(middleware, name, options)
    return None


def require_accepted(middleware: Approval, request: ToolCallRequest, decision: Json) -> None:
    """Raise unless a subclass's own hooks let the call run on this decision."""
    name, arguments = request.tool_call["name"], request.tool_call["args"]
    if decision["type"] == "edit":
        arguments = decision["edited_action"]["args"]
        decision = decision | {"edited_action": {"name": name, "args": arguments}}
    answer = decision if middleware.interrupt_mode == "per_call" else {"decisions": [decision]}
    try:
        _try_call(middleware, request, [answer], arguments)
    except GraphInterrupt:
        raise ActionError(f"{name} was not run: {middleware.name} needs more than one answer for it.") from None


def _try_call(middleware: Approval, request: ToolCallRequest, answers: Sequence[Json], expected: Json) -> None:
    """Raise unless the call gets through the middleware to its tool, with the `expected` arguments."""
    name, reached = request.tool_call["name"], []

    def tool(request: ToolCallRequest) -> ToolMessage:
        reached.append((request.tool_call["name"], request.tool_call["args"]))
        return ToolMessage("", tool_call_id="step")

    async def async_tool(request: ToolCallRequest) -> ToolMessage:
        return tool(request)

    def is_async(hook: str) -> bool:
        return bool(async_caller.get() or graph_loop(request.runtime.config)) and _overrides(middleware, f"a{hook}")

    reply, graph = AIMessage("", tool_calls=[request.tool_call]), runtime() or Runtime()
    state: Any = {**request.state, "messages": [*request.state.get("messages", ()), reply]}
    try:
        with scripted_interrupts(request.runtime.config, answers):
            if is_async("after_model"):
                update = wait_for(middleware.aafter_model(state, graph)) or {}
            else:
                update = middleware.after_model(state, graph) or {}
            reply = [reply, *update.get("messages", ())][-1]
            if isinstance(reply, AIMessage) and reply.tool_calls and update.get("jump_to") in (None, "tools"):
                request = request.override(tool_call=reply.tool_calls[0], state=state | update)
                if is_async("wrap_tool_call"):
                    wait_for(middleware.awrap_tool_call(request, async_tool))
                else:
                    middleware.wrap_tool_call(request, tool)
    except GraphInterrupt:
        raise
    except Exception as error:  # whatever the user's hook raises, the run must say how far it got
        raise ActionError(f"{name} was not run: {middleware.name} raised {type(error).__name__}.") from error
    if reached != [(name, expected)]:
        raise ActionError(f"{name} was not run: {middleware.name} does not let it through as it is. Do not retry.")


def _overrides(middleware: Approval, method: str) -> bool:
    return getattr(type(middleware), method) is not getattr(HumanInTheLoopMiddleware, method)
