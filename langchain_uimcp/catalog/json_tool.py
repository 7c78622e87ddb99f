"""A LangChain tool that hands over its arguments as one dict, whatever they are called."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, run_in_executor
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from langchain_uimcp.catalog.spec import ORIGIN, TextDelivery, ToolSpec
from langchain_uimcp.mcp_client.results import ResultError
from langchain_uimcp.schema.walk import Json

_call_id: ContextVar[str | None] = ContextVar("call_id", default=None)  # LangChain does not tell `_run`


class _NothingInjected(BaseModel):
    pass


@dataclass(frozen=True)
class SourceDetails:
    """The fields of a `ToolSpec` that a LangChain tool has no place for. Metadata will not do: servers write there."""

    extra: Json
    instructions: str
    unsure_names: tuple[str, ...]
    unprefixed_name: str


class JsonTool(BaseTool):
    """A tool that takes any argument name. `StructuredTool` swallows `config` and `run_manager` and fails on `self`."""

    call: Callable[[Json], Any]
    acall: Callable[[Json], Awaitable[Any]] | None = None
    as_text: TextDelivery | None = None
    source_details: SourceDetails | None = None

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        # ToolNode asks every tool, and the default builds a new class each time.
        return _NothingInjected

    def run(self, *args: Any, **kwargs: Any) -> Any:
        token = _call_id.set(kwargs.get("tool_call_id"))
        try:
            return super().run(*args, **kwargs)
        finally:
            _call_id.reset(token)

    async def arun(self, *args: Any, **kwargs: Any) -> Any:
        token = _call_id.set(kwargs.get("tool_call_id"))
        try:
            return await super().arun(*args, **kwargs)
        finally:
            _call_id.reset(token)

    def _run(self, /, **arguments: Any) -> Any:
        try:
            return self.call(arguments)
        except ResultError as error:
            return self._whole_failure(error)

    async def _arun(self, /, **arguments: Any) -> Any:
        try:
            return await (self.acall(arguments) if self.acall else run_in_executor(None, self.call, arguments))
        except ResultError as error:
            return self._whole_failure(error)

    def _whole_failure(self, error: ResultError) -> Any:
        """Return a message with the error's blocks and artifact, of which LangChain would keep only the text."""
        if (call_id := _call_id.get()) is None or self.handle_tool_error is not True:
            raise error
        message = ToolMessage(
            error.content, artifact=error.artifact, name=self.name, tool_call_id=call_id, status="error"
        )
        return (message, None) if self.response_format == "content_and_artifact" else message


def tool_for(spec: ToolSpec, call: Callable[[Any], Any], kind: type[JsonTool] = JsonTool, **options: Any) -> JsonTool:
    return kind(
        name=spec.name,
        description=spec.description,
        # LangChain raises on a schema without `properties`, which MCP allows.
        args_schema={"type": "object", "properties": {}} | spec.input_schema,
        metadata={ORIGIN: (spec.server, spec.name)},
        source_details=SourceDetails(spec.extra, spec.instructions, spec.unsure_names, spec.unprefixed_name),
        handle_tool_error=True,
        call=call,
        **options,
    )
