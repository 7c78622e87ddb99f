"""A `ToolNode` that does not repeat a step's finished calls when a server's question is answered.

LangGraph runs an interrupted node again from its start, and one `ToolNode` task runs all the calls of a reply.
"""

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from langchain_uimcp._compat.graph import checkpointer
from langchain_uimcp._compat.interrupts import Positions, ResumeValues, counting_positions
from langchain_uimcp.agent.routing import ToolCallRouter, ToolResult
from langchain_uimcp.errors import ActionError
from langchain_uimcp.mcp_client.paused_calls import finished_calls, tool_call_id
from langchain_uimcp.schema.walk import Json

_step: contextvars.ContextVar["_Step"] = contextvars.ContextVar("step")
_positions: contextvars.ContextVar[Positions] = contextvars.ContextVar("positions")


class ResumingToolNode(ToolNode):
    def __init__(self, tools: Sequence[BaseTool], router: ToolCallRouter, **kwargs: Any) -> None:
        def wrap(request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
            with _step.get().call(request) as outcome:
                if "result" not in outcome:
                    outcome["result"] = router.wrap(request, handler)
            result: ToolResult = outcome["result"]
            return result

        async def awrap(
            request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
        ) -> ToolResult:
            _step.get().tasks.append(asyncio.current_task())
            with _step.get().call(request) as outcome:
                if "result" not in outcome:
                    outcome["result"] = await router.awrap(request, handler)
            result: ToolResult = outcome["result"]
            return result

        super().__init__(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **kwargs)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        step = _Step(ensure_config(config))
        with _set(_step, step):
            try:
                return super().invoke(input, step.config, **kwargs)
            except GraphInterrupt:  # the node has waited for its threads
                step.save()
                raise

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        step = _Step(ensure_config(config))
        with _set(_step, step):
            try:
                return await super().ainvoke(input, step.config, **kwargs)
            except GraphInterrupt:  # the other calls are still running
                await asyncio.gather(*step.tasks, return_exceptions=True)
                step.save()
                raise


class _Step:
    """One run of the node, and the calls that have finished in it or before it was interrupted."""

    def __init__(self, config: RunnableConfig) -> None:
        self.config = config
        self.tasks: list[Any] = []
        self._values: ResumeValues | None = None
        self._earlier: Json = {}
        self._finished: Json = {}
        with contextlib.suppress(ActionError):  # in a graph that cannot be inspected, questions are cancelled
            if checkpointer(config):
                self._values = ResumeValues(config)
                self._earlier = finished_calls(self._values) or {}
                self.config = counting_positions(config, lambda: _positions.get(Positions()))

    @contextlib.contextmanager
    def call(self, request: ToolCallRequest) -> Iterator[Json]:
        """Yield a call's outcome, which has a `result` already if it finished earlier."""
        call_id = request.tool_call["id"] or ""
        if self._values is not None and call_id in self._earlier:
            self._values.skip(self._earlier[call_id]["values"])
            yield self._earlier[call_id]
            return
        outcome: Json = {}
        taken = Positions()
        with _set(_positions, taken), _set(tool_call_id, call_id):
            yield outcome
        # A subgraph resumes from its own checkpoint, and skipping it would hand that to the next one.
        if call_id and not taken.subgraphs:
            self._finished[call_id] = outcome | {"values": taken.values}

    def save(self) -> None:
        if self._values is not None and (saved := finished_calls(self._values)) is not None:
            saved.update(self._finished)
            self._values.save()


@contextlib.contextmanager
def _set(variable: contextvars.ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
