"""The optimizer as users meet it: a report, an agent's option, or a tool."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.store.base import BaseStore

from langchain_uimcp._progress import progress_bar
from langchain_uimcp.calls.extension import Extension
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.spec import LOCAL
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.extensions.memory import Memory
from langchain_uimcp.extensions.optimizer.distiller import ToolDistiller
from langchain_uimcp.extensions.optimizer.inputs import snapshot_of
from langchain_uimcp.extensions.optimizer.pipeline import Pipeline
from langchain_uimcp.extensions.optimizer.result import OptimizedMCP, measure
from langchain_uimcp.extensions.optimizer.worthiness import ToolWorthinessFilter
from langchain_uimcp.extensions.optimizer.writer import EXAMPLES, Writer
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.store.best_effort import BestEffortStore
from langchain_uimcp.store.caller import caller_of
from langchain_uimcp.store.locator import Scope, StoreLocator
from langchain_uimcp.store.scopes import split_scope

_KIND = "mcp_optimization"


class MCPOptimizer:
    """Scores, distils, levels and clusters a catalog. Pass it as `optimizer=`, or call `optimize` for a report.

    Args:
        worthiness: The default demotes weak tools and drops none.
        distiller: The default is lossless.
        examples: A chat model to write example requests for each tool, once, which search then matches too.
    """

    def __init__(
        self,
        *,
        worthiness: ToolWorthinessFilter | None = None,
        distiller: ToolDistiller | None = None,
        examples: BaseChatModel | None = None,
    ) -> None:
        self.internal = Pipeline(
            worthiness or ToolWorthinessFilter(),
            (distiller or ToolDistiller()).internal,
            Writer(examples, EXAMPLES) if examples else None,
        )

    def optimize(
        self, tools: Any, *, name: str = "", memory: Memory | None = None, progress: bool = True
    ) -> OptimizedMCP:
        """Optimize a `Catalog`, a list of tools or MCP definitions, or the path of a catalog or an MCP config.

        Args:
            name: What to call the result. Bare definitions get it as their server.
            memory: Saves the result there, to be recalled, and keeps what chat models write in its store.
        """
        before = snapshot_of(tools, name or LOCAL)
        with progress_bar((2 + self.internal.model_passes) * len(before.entries), progress) as advance:
            after = self.internal.run(before, memory.store if memory else None, advance)
        result = measure(name, before, after.snapshot, after.scores)
        if memory:
            _save(result, memory)
        return result

    def as_tool(self, *, store: BaseStore | None = None, scope: Scope = None) -> BaseTool:
        """Return the agent tool `mcp_optimize(name, tools)`, which saves to `store` or else to the graph's."""
        locator, best_effort = StoreLocator(store, scope), BestEffortStore("saving optimizations")

        def mcp_optimize(name: str, tools: list[dict[str, Any]]) -> str:
            """Analyse an MCP server's tool definitions for size, weak descriptions and duplicates, and save it."""
            owner, caller = split_scope(caller_of(ensure_config(), scope).scope)
            memory = Memory(locator.need_store("mcp_optimize"), owner, caller=caller)
            try:
                result = self.optimize(tools, name=name, progress=False)
            except ConfigError as error:
                raise ToolException(str(error)) from None
            saved = best_effort.attempt(lambda: _save(result, memory))
            return f"{_summary(result)} {f'Saved as {saved}.' if saved else 'It could not be saved.'}"

        return StructuredTool.from_function(mcp_optimize, handle_tool_error=True)


class OptimizerExtension(Extension):
    """Shows an agent its catalog as an `MCPOptimizer` leaves it."""

    def __init__(self, optimizer: MCPOptimizer, locator: StoreLocator) -> None:
        self._pipeline, self._locator = optimizer.internal, locator

    def revise_tools(self, snapshot: Snapshot) -> Snapshot:
        if result := self._pipeline.finished(snapshot):
            return result.snapshot
        store = self._locator.need_store("An optimizer with a chat model") if self._pipeline.model_passes else None
        return self._pipeline.run(snapshot, store).snapshot


def _summary(result: OptimizedMCP) -> str:
    return (
        f"{result.name or 'The catalog'}: {len(result.tools):,} tools, {result.tokens_before:,} tokens down to "
        f"{result.tokens_after:,} ({result.token_reduction:.0f}% less), {len(result.weak_descriptions):,} weakly "
        f"described, {len(result.near_duplicates):,} groups of near-duplicates."
    )


def _save(result: OptimizedMCP, memory: Memory) -> str:
    text = shorten(" ".join([_summary(result), *result.servers, *result.tools]), 8000)
    return memory.save(_KIND, result.to_dict(), text=text)
