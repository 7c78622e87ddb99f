"""One model step of a `create_agent` agent.

Our work is done where the agent finally binds its tools. So every other middleware, before or after ours, sees the
real tools and messages, and what it changes holds.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import StructuredTool
from langgraph.types import Command

from langchain_uimcp._compat.chat_model import configured_model
from langchain_uimcp.agent.agent_toolset import AgentToolset, overridden_hooks
from langchain_uimcp.agent.channel import CHANNEL, messages_of, state_of
from langchain_uimcp.agent.engine import Engine
from langchain_uimcp.agent.model_call import ModelCaller
from langchain_uimcp.agent.request import PreparedRequest
from langchain_uimcp.calls.log import thread_of
from langchain_uimcp.prompt.notes import last_reply
from langchain_uimcp.providers.model_info import ModelInfo
from langchain_uimcp.ranking.state import RankerState

_BINDERS = ("bind_tools", "bind")


class AgentStep:
    """Passes a request on so that the model is called through us, whichever model later middleware picks."""

    def __init__(self, engine: Engine, request: ModelRequest[Any], toolset: AgentToolset) -> None:
        self.engine, self.toolset, self.state = engine, toolset, request.state
        self.catalog = toolset.catalog_for_step(request.tools)
        self.stored = state_of(request.state)
        """The thread's state as the graph has it."""
        self.ending = self._direct_return()
        """The response that ends the run in place of a model call, if the last reply's tools ask for that."""
        self.observed: RankerState | None = None
        """The thread's state as of the last request that was sent."""
        values = {each.name: getattr(request, each.name) for each in fields(ModelRequest)}
        if self.catalog.late:
            values["tools"] = [*request.tools, *self.catalog.late]
        self.request = _InterceptedRequest(step=self, **values)

    def _direct_return(self) -> ExtendedModelResponse[Any] | None:
        """Honour `return_direct` on a late tool, since the agent's own edge knows only the tools that it began with."""
        late = {tool.name: tool for tool in self.catalog.late if tool.return_direct}
        messages, toolset = self.state["messages"], self.toolset
        if not (late and messages and isinstance(messages[-1], ToolMessage)):
            return None
        called = {call["name"] for call in last_reply(messages).tool_calls}
        direct = late.keys() | {name for name, tool in toolset.tools.items() if tool.return_direct}
        if messages[-1].status == "error" or called.isdisjoint(late) or not called <= direct:
            return None
        expects_reply = any(overridden_hooks(each, "after_model") for each in toolset.middleware)
        expects_reply |= any(overridden_hooks(each, "wrap_model_call") for each in toolset.earlier)
        if expects_reply:
            return ExtendedModelResponse(ModelResponse([AIMessage(messages[-1].text)]))
        return ExtendedModelResponse(ModelResponse([]), Command(update={"jump_to": "end"}))

    def with_state_update(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        if self.observed is None:  # later middleware answered by itself
            return ExtendedModelResponse(response)
        update = {CHANNEL: self.observed.since(self.stored).dump()}
        return ExtendedModelResponse(response, Command(update=update))

    def intercepted(self, model: Any, tools: Sequence[Any]) -> Any:
        """Return a copy of `model` that binds `tools` through us. It keeps its class, which middleware checks."""
        model = _original(configured_model(model, ensure_config()))
        stand_in = copy.copy(model)
        vars(stand_in)["bind_tools"] = _Binder(self._bind_tools, model, tools)
        if not tools:  # the agent then calls `bind`
            vars(stand_in)["bind"] = _Binder(self._bind_tools, model, tools, ())
        return stand_in

    def _bind_tools(self, model: Any, expected: Sequence[Any], tools: Sequence[Any], /, **options: Any) -> Any:
        if expected and set(map(id, expected)).isdisjoint(map(id, tools)):  # a middleware's own use of the model
            return model.bind_tools(tools, **options)
        return _AgentModel(self, model, tools, options)


class _Binder(partial[Any]):
    """A method that we have put on a model's copy."""


def _original(model: Any) -> Any:
    """Return the model without the methods that we put on it, which its copies have too."""
    ours = [name for name in _BINDERS if isinstance(vars(model).get(name), _Binder)]
    if ours:
        model = copy.copy(model)
    for name in ours:
        del vars(model)[name]
    return model


@dataclass(init=False)
class _InterceptedRequest(ModelRequest[Any]):
    """A request whose model stays intercepted, however later middleware copies or changes it."""

    step: AgentStep = field(kw_only=True)

    def __init__(self, *, step: AgentStep, **values: Any) -> None:
        super().__init__(**values)
        vars(self).update(step=step, model=step.intercepted(self.model, self.tools))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self)["model"] = self.step.intercepted(self.model, self.tools)


class _AgentModel(ModelCaller):
    def __init__(self, step: AgentStep, model: Any, tools: Sequence[Any], options: Mapping[str, Any]) -> None:
        super().__init__(step.engine, model, options)
        self._step, self._tools = step, tools

    def _with_model(self, model: Any) -> ModelCaller:
        return _AgentModel(self._step, model, self._tools, self._options)

    def _request(self, input: Any, model: ModelInfo, config: RunnableConfig, **call: Any) -> PreparedRequest:
        step, messages = self._step, messages_of(input)
        if messages and isinstance(messages[0], SystemMessage):
            call["system"] = messages.pop(0)
        runnable, for_output = list(self._tools), list[Any]()
        while runnable and _is_for_output(runnable[-1]):
            for_output.insert(0, runnable.pop())
        tools = step.toolset.for_model_call(runnable, thread_of(config), step.catalog)
        if for_output:
            tools = replace(tools, for_output=for_output)
        request = PreparedRequest(
            self._engine, tools, step.stored, messages, model, config, thread=step.state["messages"], **call
        )
        step.observed = request.given.state
        step.toolset.check_approval_rules(request.given.view.snapshot)
        return request


def _is_for_output(tool: Any) -> bool:
    """Whether it is one of the tools, with nothing to run, by which the agent asks for structured output."""
    return type(tool) is StructuredTool and tool.func is None and tool.coroutine is None
