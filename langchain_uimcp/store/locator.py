"""Works out, for one call, which store to use."""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from langchain_uimcp._compat.graph import runtime
from langchain_uimcp.errors import ConfigError

Scope = str | Callable[[RunnableConfig], str] | None


@dataclass(frozen=True)
class StoreLocator:
    """The `store=` and `scope=` that a user gave. What is `None` is taken from the running graph."""

    store: BaseStore | None = None
    scope: Scope = None

    def __post_init__(self) -> None:
        if self.store is not None and not isinstance(self.store, BaseStore):
            raise ConfigError(
                f"store must be a LangGraph BaseStore, not a {type(self.store).__name__}. "
                "For a path or a URL: with Memory.open(location) as memory, pass memory.store."
            )

    def find_store(self) -> BaseStore | None:
        store: BaseStore | None = self.store if self.store is not None else getattr(runtime(), "store", None)
        return store

    def need_store(self, feature: str) -> BaseStore:
        store = self.find_store()
        if store is None:
            raise ConfigError(
                f"{feature} saves to a store, and a checkpointer is not one. Give the graph one with "
                "graph.compile(store=...) or create_agent(..., store=...), or pass store= here."
            )
        return store
