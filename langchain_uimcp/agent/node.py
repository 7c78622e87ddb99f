"""The way in for a graph of your own: one node before the model."""

from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from langchain_uimcp._background import off_loop
from langchain_uimcp.agent.bound import BoundModel, graph_context
from langchain_uimcp.agent.call_context import ToolCallContext, guarded_tools
from langchain_uimcp.agent.channel import CHANNEL, messages_of, require_channel, state_of
from langchain_uimcp.agent.engine import Engine, PromotionMixin
from langchain_uimcp.agent.resuming_node import ResumingToolNode
from langchain_uimcp.agent.routing import ToolCallRouter
from langchain_uimcp.monitoring.explain import Explanation
from langchain_uimcp.ranking.state import observe
from langchain_uimcp.schema.walk import Json


class EngineNode(PromotionMixin, Runnable[Any, Json]):
    """The methods of `UIMCPNode`, which builds the engine from its options."""

    name = CHANNEL

    def __init__(self, engine: Engine, messages_key: str) -> None:
        self._engine, self._messages_key = engine, messages_key

    @property
    def tools(self) -> list[BaseTool]:
        """The tools for a plain `ToolNode`, which will not know of tools added later: prefer `tool_node()`."""
        return self.bind_tools(None).tools

    def bind_tools(self, model: Any, **kwargs: Any) -> BoundModel:
        """Stand in for `model.bind_tools(tools, **kwargs)`. Invoke the result with the state or with messages."""
        return BoundModel(self._engine, model, kwargs, self._messages_key)

    def tool_node(self, **kwargs: Any) -> ToolNode:
        """Return a `ToolNode`, made with `kwargs`, that also runs tools added later and answers bad calls."""
        passed = {tool.name: tool for tool in self._engine.others if isinstance(tool, BaseTool)}
        router = ToolCallRouter(self._context, lambda tool, _: tool.name not in passed, self._messages_key)
        # The router finds each caller's macros, so a graph factory need not read the store on its event loop.
        known = guarded_tools(
            self._engine.without_extensions(), lambda config: graph_context(self._engine, config, self._messages_key)
        )
        tools = [passed.get(tool.name, tool) for tool in known]
        return ResumingToolNode(tools, router, messages_key=self._messages_key, **kwargs)

    def explain(self, state: Any, model: Any = None, *, config: RunnableConfig | None = None) -> Explanation:
        """Say why each tool was or was not sent: for the last reply in `state`, or else for the next call."""
        return self.bind_tools(model).explain(state, config=config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Json:
        """Return the update to the `uimcp` channel for what has happened since the last model call."""
        config = ensure_config(config)
        require_channel(config)
        before, snapshot = state_of(input, config), self._engine.extended(self._engine.tools(config), config)
        after = observe(before, messages_of(input, self._messages_key), snapshot)
        return {CHANNEL: after.since(before).dump()}

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Json:
        """Like `invoke`, without blocking the event loop."""
        return await off_loop(self.invoke, input, config)

    def _context(self, request: ToolCallRequest) -> ToolCallContext:
        require_channel(request.runtime.config)
        return graph_context(self._engine, request.runtime.config, self._messages_key)
