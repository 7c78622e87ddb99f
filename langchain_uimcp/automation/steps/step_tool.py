"""The tools that are made of steps, and what each is told of the agent that calls it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.tool import CallIdTool
from langchain_uimcp.calls.call_rules import CallRules, CompositeTool
from langchain_uimcp.schema.walk import Json


@dataclass(frozen=True)
class Invocation:
    """One call to a `StepTool`, with the rules of the agent that made it."""

    tool: str
    arguments: Json
    call_id: str | None
    rules: CallRules | None


class StepTool(CompositeTool, CallIdTool):
    """A tool whose `call` takes an `Invocation` and returns a whole message, so that a failure keeps its artifact."""

    call: Callable[[Any], ToolMessage]
    handle_tool_error: Any = True

    def _run(self, arguments: Json, call_id: str | None, /) -> Any:  # type: ignore[override]
        result = self.call(Invocation(self.name, arguments, call_id, self.rules))
        if call_id is not None:
            return result.model_copy(update={"name": self.name, "tool_call_id": call_id})
        if result.status == "error":
            raise ToolException(result.text)
        return result.content

    async def _arun(self, arguments: Json, call_id: str | None, /) -> Any:  # type: ignore[override]
        return await off_loop(self._run, arguments, call_id)
