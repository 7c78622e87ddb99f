"""The way in for a loop of your own: a runnable that stands in for `model.bind_tools(tools)`."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import (
    RunnableConfig,
    RunnableWithFallbacks,
    ensure_config,
)
from langchain_core.tools import BaseTool

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.chat_model import configured_model
from langchain_uimcp._compat.graph import graph_value
from langchain_uimcp.agent.call_context import ToolCallContext, guarded_tools
from langchain_uimcp.agent.channel import messages_of, require_channel, saved_state, state_of
from langchain_uimcp.agent.engine import Engine, PromotionMixin
from langchain_uimcp.agent.model_call import ModelCaller
from langchain_uimcp.agent.request import PreparedRequest, explain_request
from langchain_uimcp.calls.stand_ins import GuardedTool
from langchain_uimcp.catalog.langchain_tools import origin_of, tool_name
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.spec import LOCAL
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.monitoring.explain import Explanation
from langchain_uimcp.prompt.meta_tools import is_meta_tool
from langchain_uimcp.prompt.notes import last_reply
from langchain_uimcp.providers.model_info import ModelInfo, model_info
from langchain_uimcp.ranking.state import RankerState


class BoundModel(PromotionMixin, ModelCaller):
    """Takes messages or a graph's state, and binds the tools that they call for."""

    def __init__(self, engine: Engine, model: Any, options: Mapping[str, Any], messages_key: str | None = None) -> None:
        """`messages_key` is given for a graph that has our channel."""
        super().__init__(engine, model, options)
        self._messages_key = messages_key

    @property
    def tools(self) -> list[BaseTool]:
        """The tools that run the model's calls: `tools_find` and the catalog's tools as they are now."""
        return guarded_tools(self._engine, self._context)

    def tools_for(self, config: RunnableConfig) -> list[BaseTool]:
        """Return `tools`, and those that per-user servers list for this config's user. Invoke them with the config."""
        return guarded_tools(self._engine, self._context, caller=ensure_config(config))

    async def atools_for(self, config: RunnableConfig) -> list[BaseTool]:
        """Like `tools_for`, without blocking the event loop."""
        return await off_loop(self.tools_for, config)

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> "BoundModel":
        """Return this model with further tools that stay bound, as `create_react_agent` asks of its model."""
        if not any(map(is_meta_tool, tools)):
            raise ConfigError(
                "This model calls `tools_find`, which these tools lack. Give the agent its `tools`: "
                "create_react_agent(bound, [*bound.tools, *others])."
            )
        others = [tool for tool in tools if not (is_meta_tool(tool) or isinstance(tool, GuardedTool))]
        if clashes := set(map(tool_name, others)) & self._engine.tools().snapshot.by_stored_name.keys():
            raise ConfigError(f"Two tools are named {min(clashes)!r}. Put both in the catalog, which names them apart.")
        return BoundModel(
            self._engine.with_others(others), self._model, {**self._options, **kwargs}, self._messages_key
        )

    def explain(self, messages: Any, *, config: RunnableConfig | None = None) -> Explanation:
        """Say why each tool was or was not sent: for the last reply, or else for the next call."""
        config = ensure_config(config)
        model = self._model
        if isinstance(model, RunnableWithFallbacks):
            model = model.runnable
        model = configured_model(model, config)
        state, history = self._read(saved_state(messages, self._messages_key or "messages"), config)
        tools, info = self._engine.tools(config), model_info(model, self._options)
        return explain_request(self._engine, tools, state, history, info, config)

    def _with_model(self, model: Any) -> "BoundModel":
        return BoundModel(self._engine, model, self._options, self._messages_key)

    def _request(self, input: Any, model: ModelInfo, config: RunnableConfig, **call: Any) -> PreparedRequest:
        if self._messages_key:
            require_channel(config)
            call["thread"] = messages_of(graph_value(config, self._messages_key) or ())
        tools, (state, messages) = self._engine.tools(config), self._read(input, config)
        request = PreparedRequest(self._engine, tools, state, messages, model, config, plain_tool_node=True, **call)
        self._report_other_calls(request)
        return request

    def _context(self, config: RunnableConfig) -> ToolCallContext:
        return graph_context(self._engine, config, self._messages_key)

    def _report_other_calls(self, request: PreparedRequest) -> None:
        """Tell the extensions of the last reply's calls to tools that are not the catalog's."""
        others = {tool.name: tool for tool in self._engine.others if isinstance(tool, BaseTool)}
        for name in {call["name"] for call in last_reply(request.given.messages).tool_calls} - {FIND, CALL}:
            if name not in request.given.view.snapshot.by_stored_name:
                server, own_name = LOCAL, name
                if name in others:
                    server, own_name = origin_of(others[name])
                for extension in self._engine.extensions:
                    extension.ran_unwrapped(server, [f"{server}/{own_name}", name])

    def _read(self, input: Any, config: RunnableConfig) -> tuple[RankerState, list[BaseMessage]]:
        if self._messages_key:
            return state_of(input, config), messages_of(input, self._messages_key)
        return state_of(input), messages_of(input)


def graph_context(engine: Engine, config: RunnableConfig, messages_key: str | None) -> ToolCallContext:
    """Read a call's thread from the running graph. One without our channel is not asked: it may be an outer agent."""
    if not messages_key:
        return ToolCallContext(engine, engine.tools(config), RankerState(), (), config)
    messages = messages_of(graph_value(config, messages_key) or ())
    return ToolCallContext(engine, engine.tools(config), state_of(None, config), messages, config)
