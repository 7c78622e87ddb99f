"""Finds the approval rules that hold for a step, among those of the agent's middleware and of the registry.

A rule is an entry of a `HumanInTheLoopMiddleware`'s `interrupt_on`. A subclass may decide in its own hooks instead, so
its rules are found by trial: the step is put through those hooks, with nobody asked, to see whether they would pause.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.runtime import Runtime

from langchain_uimcp._background import async_caller, wait_for
from langchain_uimcp._compat.graph import graph_loop, graph_state, graph_value, runtime, scripted_interrupts
from langchain_uimcp.access.grants import Action, Grant
from langchain_uimcp.automation.steps.step import Alias, StepReach
from langchain_uimcp.calls.call_rules import Approval
from langchain_uimcp.catalog.app_names import RUN, RUN_ID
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
        """Return whether the rule's key matches one of the tool's names."""
        pattern = _pattern(self.key)
        refuse_prefix_globs("interrupt_on", pattern, [entry])
        return pattern.match_any(entry.names_for_rules)

    def covers(self, entry: CatalogTool, action: Action) -> bool:
        """Return whether the rule's key names the tool or, read as a grant, covers the action."""
        if self.names(entry):
            return True
        grant = as_grant(self.key)
        return grant is not None and grant.covers(action)

    @property
    def names_runner(self) -> bool:
        """Whether the rule is for `run_opcodes`, and so for every element, however that is reached."""
        return _pattern(self.key).match_any([RUN, RUN_ID])

    def applies(self, request: Callable[[], ToolCallRequest]) -> bool:
        """Return whether the rule's `when` holds for a call. A rule without one always applies."""
        when = self.options.get("when")
        return when is None or bool(when(request()))


@dataclass(frozen=True)
class OuterCall:
    """The call that the model made, which is all that the agent's approval middleware sees."""

    name: str
    arguments: Json
    id: str | None
    entry: CatalogTool | None
    is_routed: bool
    """Whether it came through our middleware, which also applies the rules that have another of its names."""


@dataclass(frozen=True)
class StepUnderReview:
    """A step, with all that is needed to tell which rules hold for it."""

    entry: CatalogTool
    action: Action
    """The step with its real arguments, since a rule must see what will run."""
    config: RunnableConfig
    agent: Sequence[Approval]
    """The calling agent's approval middleware."""
    outer: OuterCall | None
    needs_grant: bool
    is_complete: bool = True
    """False in a check that does not know every argument yet. A rule's `when` is then taken to hold."""
    reach: StepReach = field(default_factory=StepReach)

    @property
    def is_in_run_opcodes(self) -> bool:
        return self.outer is not None and self.outer.name == RUN

    @property
    def is_the_outer_call(self) -> bool:
        """Whether the model called this step's own tool."""
        return self.outer is not None and self.outer.entry is not None and self.outer.entry.id == self.entry.id

    def under(self, alias: Alias) -> "StepUnderReview":
        """Return the step as if it named a control by this id."""
        is_complete = self.is_complete and alias.is_complete
        return replace(self, entry=alias.entry, action=alias.action, is_complete=is_complete, reach=StepReach())

    def request(self, name: str = "") -> ToolCallRequest:
        """Return the step as a rule's functions take it, under `name` or else its own."""
        own_name = self.entry.name if self.entry.spec.as_text else self.entry.stored_name
        return request_for(name or own_name, self.action.arguments, self.entry, self.config)


def outer_call_was_approved(step: StepUnderReview) -> bool:
    """Return whether the agent had a person approve a call in which they could read this step."""
    outer = step.outer
    if outer is None or outer.entry is None or not step.agent:
        return False
    if not (step.is_in_run_opcodes or step.is_the_outer_call):
        return False
    if not outer.is_routed and not _is_in_thread(outer, step.config):
        return False
    return any(_paused_for(middleware, outer, outer.entry, step.config) for middleware in step.agent)


def _paused_for(middleware: Approval, outer: OuterCall, entry: CatalogTool, config: RunnableConfig) -> bool:
    """Return whether one approval middleware asked a person about the model's call."""
    request = partial(request_for, outer.name, outer.arguments, entry, config)
    for rule in rules_of(middleware, outer.name):
        if rule.key == outer.name:
            was_consulted = not has_own_logic(middleware)
        else:
            was_consulted = outer.is_routed and rule.names(entry)
        if was_consulted and rule.applies(request):
            return True
    return has_own_logic(middleware) and rule_by_trial(middleware, request()) is not None


def _is_in_thread(outer: OuterCall, config: RunnableConfig) -> bool:
    """Return whether the agent's model made the call. Its middleware never sees one that a tool's own code makes."""
    calls = (call for message in graph_value(config, "messages") or () for call in getattr(message, "tool_calls", ()))
    return any((call["id"], call["name"]) == (outer.id, outer.name) for call in calls)


def agent_rule_for_step(step: StepUnderReview, middleware: Approval, opcodes_were_approved: bool) -> Rule | None:
    """Return an agent's rule for a step. A subclass's own hooks decide on the names that they see."""
    if not (step.is_complete and has_own_logic(middleware)):
        return rule_for_step(step, middleware, opcodes_were_approved)
    if rule := rule_by_trial(middleware, step.request(step.entry.stored_name)):
        return rule
    decided_by_hooks = [step.entry.stored_name]
    if step.is_in_run_opcodes:
        decided_by_hooks.append(RUN)
    return rule_for_step(step, middleware, opcodes_were_approved, decided_by_hooks)


def rule_for_step(
    step: StepUnderReview, middleware: Approval, opcodes_were_approved: bool, skipped_keys: Sequence[str] = ()
) -> Rule | None:
    """Return a middleware's first rule that holds for a step. One for `run_opcodes` holds for every element."""
    for rule in rules_of(middleware, step.entry.stored_name):
        if rule.key in skipped_keys:
            continue
        if rule.names_runner and opcodes_were_approved:
            continue
        if rule.covers(step.entry, step.action):
            if not step.is_complete or rule.applies(step.request):
                return rule
        elif rule.names_runner and step.entry.spec.as_text:
            as_opcodes = partial(request_for, RUN, {"opcodes": step.action.text}, None, step.config)
            if not step.is_complete or rule.applies(as_opcodes):
                return Rule(middleware, rule.key, {"allowed_decisions": rule.options["allowed_decisions"]})
    return None


def agent_rule_for_control(control: StepUnderReview, middleware: Approval) -> Rule | None:
    """Return an agent's rule for a control. A subclass's own hooks are tried first."""
    if has_own_logic(middleware) and (rule := rule_by_trial(middleware, control.request(control.entry.stored_name))):
        return rule
    return rule_for_control(control, middleware)


def rule_for_control(control: StepUnderReview, middleware: Approval) -> Rule | None:
    """Return the rule for a control that another id reached. Rules for `run_opcodes` have seen the step itself."""
    for rule in rules_of(middleware, control.entry.stored_name):
        if not rule.covers(control.entry, control.action):
            continue
        try:
            if not control.is_complete or rule.applies(control.request):
                return rule
        except LookupError:  # its `when` reads an argument that this step does not have
            return rule
    return None


def rules_of(middleware: Approval, name: str) -> list[Rule]:
    """Return a middleware's rules, with the one keyed by exactly this name first."""
    rules: Any = middleware.interrupt_on
    return [Rule(middleware, key, rules[key]) for key in sorted(rules, key=lambda key: key != name)]


@lru_cache(4096)
def as_grant(key: str) -> Grant | None:
    """Return a rule's key as a grant, or `None` if it does not have that form."""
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
    """Return whether a subclass overrides a method, so that its `interrupt_on` may not say what it does."""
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
    name = request.tool_call["name"]
    try:
        with scripted_interrupts(request.runtime.config, answers):
            passed_on = _through_after_model(middleware, request)
            reached = _through_wrap_tool_call(middleware, passed_on) if passed_on else []
    except GraphInterrupt:
        raise
    except Exception as error:  # whatever the user's hook raises, the run must say how far it got
        raise ActionError(f"{name} was not run: {middleware.name} raised {type(error).__name__}.") from error
    if reached != [(name, expected)]:
        raise ActionError(f"{name} was not run: {middleware.name} does not let it through as it is. Do not retry.")


def _through_after_model(middleware: Approval, request: ToolCallRequest) -> ToolCallRequest | None:
    """Return the call as `after_model` leaves it, or `None` if that keeps it from the tools."""
    reply = AIMessage("", tool_calls=[request.tool_call])
    state: Any = {**request.state, "messages": [*request.state.get("messages", ()), reply]}
    graph = runtime() or Runtime()
    if _uses_async_hook(middleware, "after_model", request):
        update = wait_for(middleware.aafter_model(state, graph)) or {}
    else:
        update = middleware.after_model(state, graph) or {}
    last = [reply, *update.get("messages", ())][-1]
    if not isinstance(last, AIMessage) or not last.tool_calls:
        return None
    if update.get("jump_to") not in (None, "tools"):
        return None
    return request.override(tool_call=last.tool_calls[0], state=state | update)


def _through_wrap_tool_call(middleware: Approval, request: ToolCallRequest) -> list[tuple[str, Json]]:
    """Return the name and arguments of each call that `wrap_tool_call` passes on. No tool runs."""
    reached = []

    def tool(request: ToolCallRequest) -> ToolMessage:
        reached.append((request.tool_call["name"], request.tool_call["args"]))
        return ToolMessage("", tool_call_id="step")

    async def async_tool(request: ToolCallRequest) -> ToolMessage:
        return tool(request)

    if _uses_async_hook(middleware, "wrap_tool_call", request):
        wait_for(middleware.awrap_tool_call(request, async_tool))
    else:
        middleware.wrap_tool_call(request, tool)
    return reached


def _uses_async_hook(middleware: Approval, hook: str, request: ToolCallRequest) -> bool:
    is_async_run = bool(async_caller.get() or graph_loop(request.runtime.config))
    return is_async_run and _overrides(middleware, f"a{hook}")


def _overrides(middleware: Approval, method: str) -> bool:
    return getattr(type(middleware), method) is not getattr(HumanInTheLoopMiddleware, method)
