"""A callback that measures what tools cost any LangChain agent, with or without this library."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, LLMResult

from langchain_uimcp._fork import Lock
from langchain_uimcp.agent.notes import note_of
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.langchain_tools import is_provider_defined, tool_name
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.ranking.usage import reported_usage
from langchain_uimcp.schema.tokens import DEFAULT_TOKENIZER, tokenizer
from langchain_uimcp.schema.walk import Json, compact

SEARCH_TOOLS = (FIND, "tool_search")  # ours and LangChain's
DISPATCH_TOOLS = (CALL, "call_tool")
_SUMMED = (
    "schema_tokens",
    "all_tools_tokens",
    "searches",
    "holds",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_hits",
    "guesses",
    "refusals",
)
_MAX_RUNNING = 10_000  # a call that is cancelled may never be reported as ended
_lock = Lock()  # not on the meter, which can then be copied and pickled


@dataclass
class ModelCall:
    """One model call. Its input, output and cache tokens are the provider's own, and `None` if it gave none."""

    policy: str | None
    thread: str | None
    tools: list[str] = field(default_factory=list)
    schema_tokens: int = 0
    """Of the definitions in the request, bound or appended."""
    all_tools_tokens: int = 0
    """What binding every tool would take."""
    searches: int = 0
    """1 if the model spent this call on a search for tools."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    guesses: int = 0
    """How many of the reply's calls were to a tool whose signature the model had not seen."""
    refusals: int = 0
    """How many of the previous reply's calls were answered without running."""
    holds: int = 0
    """1 if the reply called a tool that had to be read first, so that the model was asked again."""

    @property
    def cache_hits(self) -> int:
        """1 if the provider read some of the request from its cache."""
        return int(bool(self.cache_read_tokens))

    @classmethod
    def of_request(cls, params: Json, metadata: Json, all_tools_tokens: int | None = None) -> "ModelCall":
        """From what a callback is given of a request."""
        thread = None if metadata.get("thread_id") is None else str(metadata["thread_id"])
        if "uimcp_policy" in metadata:
            figures = metadata["uimcp_schema_tokens"], metadata["uimcp_all_tools_tokens"]
            call = cls(metadata["uimcp_policy"], thread, list(metadata["uimcp_bound_tools"]), *figures)
            call.refusals = metadata.get("uimcp_refusals", 0)
            return call
        tools = bound_definitions(params)
        tokens = tokenizer().count(compact(tools)) if tools else 0
        everything = all_tools_tokens if all_tools_tokens is not None and tools else tokens
        return cls(None, thread, [name for tool in tools if (name := tool_name(tool))], tokens, everything)

    def add_reply(self, reply: AIMessage, seen: Collection[str] | None = None) -> None:
        """Add what a reply tells. `seen` names the tools whose signatures the model had, if that is known."""
        if seen is not None:
            self.guesses = sum(_tool_called(call) not in seen for call in reply.tool_calls)
        self.searches = int(any(call["name"] in SEARCH_TOOLS for call in reply.tool_calls))
        self.holds = int("held" in note_of(reply))
        if usage := reported_usage(reply):
            self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens = usage


class Meter(BaseCallbackHandler):
    """Pass it in `config={"callbacks": [meter]}`, then read `calls` and `totals`.

    Args:
        tools: All the agent's tools. Needed only where something other than this library hides some.
        max_calls: How many of the latest calls `calls` keeps, or `None` for all. `totals` counts the older ones too.
    """

    def __init__(self, tools: Catalog | Iterable[Any] | None = None, *, max_calls: int | None = 1000) -> None:
        if max_calls is not None and max_calls < 0:
            raise ConfigError(f"max_calls is a number of calls, so it cannot be {max_calls}. Pass None to keep all.")
        if tools is not None and not isinstance(tools, Catalog):
            tools = Catalog([tool for tool in tools if not is_provider_defined(tool)], embeddings=None)
        self.calls: list[ModelCall] = []
        self._catalog, self._max_calls = tools, max_calls
        self._running: dict[UUID, tuple[ModelCall, Collection[str] | None]] = {}
        self._dropped: Counter[str] = Counter()

    @property
    def totals(self) -> Json:
        """Sums over all model calls, with their number and the tokenizer, which is "estimate" offline."""
        with _lock:
            sums = {key: total + self._dropped[key] for key, total in _sums(self.calls).items()}
        return {**sums, "tokenizer": tokenizer().name}

    def on_chat_model_start(
        self,
        serialized: Json,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: Json | None = None,
        **kwargs: Any,
    ) -> None:
        """Measure the tools of a request."""
        everything = (
            None if self._catalog is None else self._catalog.internal.snapshot().unchanged_tokens(DEFAULT_TOKENIZER)
        )
        params, metadata = kwargs.get("invocation_params") or {}, metadata or {}
        call, seen = ModelCall.of_request(params, metadata, everything), metadata.get("uimcp_seen_tools")
        if seen is not None:  # the agent may bind a tool for structured output after us
            seen = {*seen, *call.tools, *map(tool_name, bound_definitions(params))}
        with _lock:
            self._running[run_id] = call, seen
            if len(self._running) > _MAX_RUNNING:
                del self._running[next(iter(self._running))]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        """Add the reply's usage, and record the call."""
        with _lock:
            if run_id not in self._running:
                return
            call, seen = self._running.pop(run_id)
            if reply := reply_of(response):
                call.add_reply(reply, seen)
            self.calls.append(call)
            if self._max_calls is not None and len(self.calls) > self._max_calls:
                self._dropped.update(_sums([self.calls.pop(0)]))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """Forget a call that failed."""
        with _lock:
            self._running.pop(run_id, None)


def _sums(calls: Sequence[ModelCall]) -> dict[str, int]:
    return {"model_calls": len(calls), **{key: sum(getattr(call, key) or 0 for call in calls) for key in _SUMMED}}


def _tool_called(call: ToolCall) -> str:
    return str(call["args"].get("name", CALL)) if call["name"] == CALL else call["name"]


def bound_definitions(params: Json) -> Sequence[Any]:
    tools: Sequence[Any] = params.get("tools") or (params.get("toolConfig") or {}).get("tools") or ()
    return tools


def reply_of(response: LLMResult) -> AIMessage | None:
    first = next((generation for generations in response.generations for generation in generations), None)
    return first.message if isinstance(first, ChatGeneration) and isinstance(first.message, AIMessage) else None
