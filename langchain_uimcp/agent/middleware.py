"""The way in for `create_agent`: middleware."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.create_agent import create_agent_arguments, tools_for_subagents
from langchain_uimcp.agent.agent_registry import AgentRegistry
from langchain_uimcp.agent.agent_step import AgentStep
from langchain_uimcp.agent.agent_toolset import StepCatalog, with_wrapped
from langchain_uimcp.agent.call_context import ToolCallContext
from langchain_uimcp.agent.channel import UIMCPChannel, messages_of, saved_state, state_of
from langchain_uimcp.agent.engine import AgentTools, Engine, PromotionMixin
from langchain_uimcp.agent.request import explain_request
from langchain_uimcp.agent.routing import ToolCallRouter, ToolResult
from langchain_uimcp.calls.log import thread_of
from langchain_uimcp.monitoring.explain import Explanation
from langchain_uimcp.prompt.notes import OfferedTools, last_reply, note_of
from langchain_uimcp.providers.model_info import model_info
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.walk import Json

_reached: ContextVar[list["EngineMiddleware"] | None] = ContextVar("uimcp_reached", default=None)


class _State(AgentState[Any]):
    uimcp: NotRequired[UIMCPChannel]


class EngineMiddleware(PromotionMixin, AgentMiddleware[_State, Any, Any]):
    """The hooks of `UIMCPMiddleware`, which builds the engine from its options."""

    state_schema = _State

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._agents = AgentRegistry(engine, self._search_outside_run, self._tools_for_agent)

    @property
    def tools(self) -> Sequence[BaseTool]:
        """The tools that the agent is told of, so that other middleware and `return_direct` know them."""
        tools = self._tools_for_agent()
        if tools is None:
            return self._agents.listed
        return tools

    @tools.setter
    def tools(self, tools: Sequence[BaseTool]) -> None:
        self._agents.listed[:] = tools

    def _tools_for_agent(self) -> Sequence[BaseTool] | None:
        """Join the agent that `create_agent` is building with us, and return our tools for it."""
        if (reached := _reached.get()) is not None:
            reached.append(self)
            return []
        agent = create_agent_arguments()
        if agent is None:
            return None
        place, brought = None, list[Any]()
        for index, each in enumerate(agent.middleware):
            tools, wrapped = _tools_without_ours(each)
            brought += tools
            if any(inner is self for inner in wrapped):
                place = index
        if place is None:
            return None
        everything = with_wrapped(agent.middleware)
        task_tools = [tool for each in everything for tool in tools_for_subagents(each, self._subagent_middleware)]
        return self._agents.join(agent.tools, agent.middleware, place, brought, task_tools)

    def explain(
        self, state: Any, model: Any = None, *, system_prompt: str = "", config: RunnableConfig | None = None
    ) -> Explanation:
        """Say why each tool was or was not sent: for the last reply in `state`, or else for the next call.

        Args:
            state: The agent's state, a `StateSnapshot` or messages, live or read back from JSON.
            model: Lets `auto` know its provider before the thread's first reply.
            system_prompt: The agent's system prompt, if that names tools.
            config: The run's config. With `store=`, it lets the user's habits count as they did.
        """
        config, state = ensure_config(config), saved_state(state)
        tools = self._tools_outside_run(config)
        system, info = SystemMessage(system_prompt), model_info(model, {})
        return explain_request(self._engine, tools, state_of(state), messages_of(state), info, config, system)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        """Send the model the tools that this call needs, and turn its reply's calls into real ones."""
        step = self._step(request)
        return step.ending or step.with_state_update(handler(step.request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        """Like `wrap_model_call`, without blocking the event loop."""
        step = await off_loop(self._step, request)
        return step.ending or step.with_state_update(await handler(step.request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        """Answer a search, refuse a call that may not run, and pass any other on."""
        return self._router(request).wrap(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        """Like `wrap_tool_call`, without blocking the event loop."""
        return await self._router(request).awrap(request, handler)

    def _step(self, request: ModelRequest[Any]) -> AgentStep:
        return AgentStep(self._engine, request, self._agents.toolset(request.tools))

    def _subagent_middleware(self, middleware: Sequence[Any], inherits_tools: bool) -> Sequence[Any]:
        """Return a deepagents subagent's middleware with ours added, unless it has one of its own."""
        if any(isinstance(each, EngineMiddleware) for each in with_wrapped(middleware)):
            return middleware
        if inherits_tools:
            return [*middleware, self]
        return [*middleware, EngineMiddleware(self._engine.without_catalog())]

    def _router(self, request: ToolCallRequest) -> ToolCallRouter:
        toolset = self._agents.toolset(request.runtime.tools)

        def context(request: ToolCallRequest) -> ToolCallContext:
            messages, config = request.state["messages"], request.runtime.config
            offer = OfferedTools.load(note_of(last_reply(messages)))
            tools = toolset.for_tool_call(request.runtime.tools, thread_of(config), offer)
            return ToolCallContext(
                self._engine, tools, state_of(request.state), messages, config, toolset.approval, toolset.middleware
            )

        return ToolCallRouter(
            context, toolset.is_in_catalog, shares_node=False, runs_agents_tool=self._engine.catalog is None
        )

    def _tools_outside_run(self, config: RunnableConfig) -> AgentTools:
        if self._engine.catalog is not None:
            return self._engine.tools(config)
        if agent := self._agents.newest:
            return agent.latest or agent.for_model_call(list(agent.tools.values()), None, StepCatalog())
        return self._engine.tools()

    def _search_outside_run(self, arguments: Json) -> tuple[str, list[str]]:
        config = ensure_config()
        context = ToolCallContext(self._engine, self._tools_outside_run(config), RankerState(), (), config)
        return context.search(arguments)


def _tools_without_ours(middleware: Any) -> tuple[list[Any], list[EngineMiddleware]]:
    """Read a middleware's `tools`, and return them with those of our middleware objects that it asked for theirs."""
    reached: list[EngineMiddleware] = []
    token = _reached.set(reached)
    try:
        return list(getattr(middleware, "tools", ())), reached
    finally:
        _reached.reset(token)
