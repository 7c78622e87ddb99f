"""The three ways in, as users construct them. This is where options become an engine and its extensions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from langgraph.store.base import BaseStore

from langchain_uimcp.access.view import Allow
from langchain_uimcp.agent.bound import BoundModel
from langchain_uimcp.agent.engine import Engine, PolicyOption, Tools
from langchain_uimcp.agent.middleware import EngineMiddleware
from langchain_uimcp.agent.node import EngineNode
from langchain_uimcp.calls.extension import Extension
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.search.embedder import EmbeddingsOption
from langchain_uimcp.store.locator import Scope, StoreLocator

if TYPE_CHECKING:
    from langchain_uimcp.automation.macros.macros import Macros
    from langchain_uimcp.extensions.optimizer.optimizer import MCPOptimizer
    from langchain_uimcp.extensions.result_cache import ToolResultCache

T = TypeVar("T")


class Options(TypedDict, total=False):
    policy: PolicyOption
    always: str | Iterable[str]
    archived: str | Iterable[str]
    allow: Allow
    read_first: str | Iterable[str]
    read_only: str | Iterable[str]
    embeddings: EmbeddingsOption
    optimizer: "MCPOptimizer | None"
    result_cache: "ToolResultCache | None"
    warming: bool
    macros: "Macros | None"
    store: BaseStore | None
    scope: Scope


class UIMCPMiddleware(EngineMiddleware):
    """Sends the model only the tools that its next step needs, and `tools_find` for the rest.

    Args:
        tools: A `Catalog` or a list of tools. The agent's own tools then stay bound as they are. Without
            it, the agent's own tools are the catalog.
        policy: `"auto"`, `"directory"`, `"lean"`, `"cached"`, `"paper"`, `"off"` or a `Policy`; or a function of the
            run's config, sync or async, that gives one on each call.
        always: Names, ids or globs of tools to send on every call.
        archived: The same, of tools that are not shown, found or run until promoted.
        allow: The same, of the only tools that exist for the caller; or a function of the run's config, sync or
            async, that gives them on each call. If it raises, nothing is allowed.
        read_only: Names, ids or globs of tools that change nothing, beyond those whose hints or names say so. They
            may run before the model has their signatures, which then come with the first result.
        read_first: The same, of tools that wait for that even though they only read. Every other tool does anyway.
        embeddings: As for `Catalog`. The default keeps a `Catalog`'s own.
        optimizer: An `MCPOptimizer`, run once for each version of the catalog.
        result_cache: A `ToolResultCache`.
        warming: Learn from each user's finished turns, and rank with that in their later threads.
        macros: A `Macros`, whose promoted macros are offered as tools.
        store: Where the optimizer, the result cache and warming keep records. The default is the graph's store.
        scope: Who is calling: a string, or a function of the run's config. The default is the authenticated user, or
            `user_id` from the run's context or `configurable`. A run with none of these shares nothing.
    """

    def __init__(self, tools: Tools | None = None, **options: Unpack[Options]) -> None:
        super().__init__(_engine(tools, options))


class UIMCPNode(EngineNode):
    """A graph node that records in the `uimcp` channel what has happened since the last model call.

    Args:
        tools: A `Catalog` or a list of tools.
        messages_key: Where the graph's state keeps its messages.
        options: The options of `UIMCPMiddleware`.
    """

    def __init__(self, tools: Tools, *, messages_key: str = "messages", **options: Unpack[Options]) -> None:
        super().__init__(_engine(tools, options), messages_key)


def bind_tools(model: Any, tools: Tools, **kwargs: Any) -> BoundModel:
    """Like `model.bind_tools(tools, **kwargs)`, but each call sends only the tools that it needs.

    Run the replies' calls with the result's `tools`, and keep the replies and results as they are: they are
    the only memory. It takes the options of `UIMCPMiddleware`, and passes any other to the model.
    """
    ours = kwargs.keys() & Options.__optional_keys__
    if isinstance(kwargs.get("store"), bool):  # OpenAI has a `store` of its own, which is a flag
        ours.remove("store")
    options: Any = {name: kwargs.pop(name) for name in ours}
    return BoundModel(_engine(tools, options), model, kwargs)


def _engine(tools: Tools | None, options: Options) -> Engine:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"Unknown option {min(unknown)!r}. There are: {', '.join(Options.__annotations__)}.")
    rest: dict[str, Any] = dict(options)
    locator = StoreLocator(rest.pop("store", None), rest.pop("scope", None))
    # Each feature is imported only for an agent that uses it.
    extensions: list[Extension] = []
    if (optimizer := rest.pop("optimizer", None)) is not None:
        from langchain_uimcp.extensions.optimizer.optimizer import MCPOptimizer, OptimizerExtension

        extensions.append(OptimizerExtension(_checked("optimizer", optimizer, MCPOptimizer), locator))
    if (cache := rest.pop("result_cache", None)) is not None:
        from langchain_uimcp.extensions.result_cache import ResultCacheExtension, ToolResultCache

        extensions.append(ResultCacheExtension(_checked("result_cache", cache, ToolResultCache), locator))
    if rest.pop("warming", False):
        from langchain_uimcp.extensions.warming import Warming

        extensions.append(Warming(locator))
    if (macros := rest.pop("macros", None)) is not None:
        from langchain_uimcp.automation.macros.macros import MacroExtension, Macros

        extensions.append(MacroExtension(_checked("macros", macros, Macros), locator))
    return Engine(tools, locator, extensions, **rest)


def _checked(option: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ConfigError(f"{option} must be a {kind.__name__}(...), not {value!r}.")
    return value
