"""Tools that look like another tool to a `ToolNode`, and do something of ours before it runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, ToolException
from pydantic import SkipValidation

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.tool import InjectedLikeOriginal
from langchain_uimcp.calls.extension import AdmittedCall, Extension, arun_wrapped, run_wrapped
from langchain_uimcp.catalog.tool import CatalogTool

_MIRRORED = ("name", "description", "args_schema", "return_direct", "metadata", "tags", "extras")


class _StandIn(InjectedLikeOriginal):
    @classmethod
    def of(cls, tool: BaseTool, **fields: Any) -> Self:
        return cls(**{name: getattr(tool, name) for name in _MIRRORED}, original=tool, **fields)

    @property
    def tool_call_schema(self) -> Any:
        return self.original.tool_call_schema

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.original.get_input_schema(config)

    def _run(self, /, *args: Any, **arguments: Any) -> Any:
        return self.invoke(args[0] if args else arguments)

    def _call_in(self, input: Any) -> ToolCall:
        """Return the call as the model made it, whichever of a tool's forms of input it came in."""
        arguments, call_id = input, None
        if _is_tool_call(input):
            arguments, call_id = input["args"], input["id"]
        if not isinstance(arguments, dict):
            arguments = dict.fromkeys(list(self.original.args)[:1], arguments)
        # The MCP adapter's tools take a `runtime`, which `ToolNode` has put among the arguments by now.
        if "runtime" in getattr(self.func, "__annotations__", ()):
            arguments = {key: value for key, value in arguments.items() if key != "runtime"}
        return ToolCall(name=self.name, args=arguments, id=call_id)


class GuardedTool(_StandIn):
    """Has each call admitted, for a plain `ToolNode` or a hand-written loop, which have no hooks."""

    admit: Callable[[ToolCall, RunnableConfig], BaseTool | str]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        tool = self.admit(self._call_in(input), ensure_config(config))
        if isinstance(tool, str):
            return _refuse(input, tool)
        return tool.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        tool = await off_loop(self.admit, self._call_in(input), ensure_config(config))
        if isinstance(tool, str):
            return _refuse(input, tool)
        return await tool.ainvoke(input, config, **kwargs)


class WrappedTool(_StandIn):
    """Runs inside the extensions' wrappers. As a tool, it comes after approval whichever middleware is first."""

    entry: SkipValidation[CatalogTool]
    extensions: SkipValidation[Sequence[Extension]]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = AdmittedCall(self.entry, self._call_in(input), ensure_config(config))
        return run_wrapped(self.extensions, call, partial(self.original.invoke, input, config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = AdmittedCall(self.entry, self._call_in(input), ensure_config(config))
        return await arun_wrapped(self.extensions, call, partial(self.original.ainvoke, input, config, **kwargs))


def error_result(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"] or "", status="error")


def _is_tool_call(input: Any) -> bool:
    return isinstance(input, dict) and input.get("type") == "tool_call"


def _refuse(input: Any, reason: str) -> ToolMessage:
    if _is_tool_call(input):
        return error_result(input, reason)
    raise ToolException(reason)
