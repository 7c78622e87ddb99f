"""A callback that measures what tools cost any LangChain agent, with or without this library."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.errors import GraphBubbleUp

from langchain_uimcp._fork import Lock
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.langchain_tools import is_provider_defined, tool_name
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import function_tool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.prompt.notes import REPLY_TYPES, note_of
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.providers.table import named_provider
from langchain_uimcp.providers.usage import reported_usage
from langchain_uimcp.schema.tokens import DEFAULT_TOKENIZER, tokenizer
from langchain_uimcp.schema.walk import Json, compact

SEARCH_TOOLS = (FIND, "tool_search")  # ours and LangChain's
DISPATCH_TOOLS = (CALL, "call_tool")
_SUMMED = (
    "schema_tokens",
    "all_tools_tokens",
    "searches",
    "holds",
    "held_back",
    "tool_calls",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_hits",
    "guesses",
    "refusals",
)
_RUN_TOTALS = ("conversations", "finished", "runs", "failed_runs", "tool_errors", "seconds")
_TOOL_TOTALS = ("tool_calls", "tool_errors", "held_back", "seconds")
_MAX_KEPT = 10_000  # of runs, threads, calls and tools, so that a meter's memory stays bounded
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
    """What binding all of the caller's tools would take, or 0 if that would have spared this call."""
    searches: int = 0
    """1 if the reply searched, was held or had a call held back, each of which takes a round trip."""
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
    held_back: int = 0
    """How many tools did not run at once, because the reply was held or they were answered with the signature."""
    tool_calls: int = 0
    """The reply's calls, less searches and those that were held back."""
    seconds: float = 0

    @property
    def cache_hits(self) -> int:
        """1 if the provider read some of the request from its cache."""
        return int(bool(self.cache_read_tokens))

    @classmethod
    def of_request(cls, params: Json, metadata: Json, all_tools_tokens: int | None = None) -> "ModelCall":
        """Measure a request from what a callback is given of it."""
        thread = _thread_of(metadata)
        if "uimcp_policy" in metadata:
            figures = metadata["uimcp_schema_tokens"], metadata["uimcp_all_tools_tokens"]
            call = cls(metadata["uimcp_policy"], thread, list(metadata["uimcp_bound_tools"]), *figures)
            call.refusals = metadata.get("uimcp_refusals", 0)
            return call
        tools = bound_definitions(params)
        if not tools:
            return cls(None, thread, [], 0, 0)
        tokens = tokenizer().count(compact([*map(_in_openai_form, tools)]))
        if all_tools_tokens is None:
            all_tools_tokens = tokens
        return cls(None, thread, [name for tool in tools if (name := tool_name(tool))], tokens, all_tools_tokens)

    def add_reply(self, reply: AIMessage, seen: Collection[str] | None = None) -> None:
        """Add what a reply tells. `seen` names the tools whose signatures the model had, if that is known."""
        if seen is not None:
            self.guesses = sum(_tool_called(call) not in seen for call in reply.tool_calls)
        note = note_of(reply)
        self.tool_calls = sum(call["name"] not in SEARCH_TOOLS for call in reply.tool_calls)
        self.holds = int("held" in note)
        self.held_back = len(_held_keys(reply))
        self.searches = int(self.holds or self.tool_calls < len(reply.tool_calls))
        if self.searches and not self.tool_calls:
            self.all_tools_tokens = 0
        if usage := reported_usage(reply):
            self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens = usage


@dataclass
class _Run:
    """A run that has started: of a chain, a model, a tool or a retriever."""

    is_root: bool
    thread: str | None
    started: float = field(default_factory=time.perf_counter)
    call: ModelCall | None = None
    seen: Collection[str] | None = None
    tool: str = ""
    call_id: str | None = None


@dataclass
class _Reply:
    """A reply whose tool calls have not all been answered yet."""

    call: ModelCall
    tools: dict[str | None, str]
    """The tools that it called, by call id."""


class Meter(BaseCallbackHandler):
    """Pass it in `config={"callbacks": [meter]}`, then read `calls`, `totals` and `by_tool`.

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
        self._totals: dict[str, float] = dict.fromkeys(("model_calls", *_SUMMED, *_RUN_TOTALS), 0)
        self._tools: dict[str, dict[str, float]] = {}
        self._running: dict[UUID, _Run] = {}
        self._node_runs: dict[str | None, UUID] = {}
        self._is_finished: dict[str, bool] = {}
        self._replies: dict[tuple[str | None, str | None], _Reply] = {}
        self._failed_calls: dict[tuple[str | None, str | None], None] = {}
        self._unnamed_holds: Counter[str] = Counter()

    @property
    def totals(self) -> Json:
        """Sums over all runs and model calls, and the tokenizer, which is "estimate" offline."""
        with _lock:
            totals = dict(self._totals)
        return {**totals, "tokenizer": tokenizer().name}

    @property
    def by_tool(self) -> dict[str, Json]:
        """The `tool_calls`, `tool_errors`, `held_back` and `seconds` of each tool that the model has called."""
        with _lock:
            return {name: dict(figures) for name, figures in self._tools.items()}

    def bill(self, provider: str = "default", prices: Mapping[str, float] | None = None) -> float:
        """Return what the usage that the provider reported has cost, in dollars. The options are those of `compare`."""
        totals = self.totals
        read, written = totals["cache_read_tokens"], totals["cache_write_tokens"]
        rates = Prices.of(prices or {}, named_provider(provider))
        return rates.bill(totals["input_tokens"] - read - written, read, written, totals["output_tokens"])

    def on_chat_model_start(
        self,
        serialized: Json,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: Json | None = None,
        **kwargs: Any,
    ) -> None:
        """Measure the tools of a request, and see how the last reply's calls were answered."""
        everything = None
        if self._catalog is not None:
            everything = self._catalog.internal.snapshot().unchanged_tokens(DEFAULT_TOKENIZER)
        params, metadata = kwargs.get("invocation_params") or {}, metadata or {}
        call, seen = ModelCall.of_request(params, metadata, everything), metadata.get("uimcp_seen_tools")
        if seen is not None:  # the agent may bind a tool for structured output after us
            seen = {*seen, *call.tools, *map(tool_name, bound_definitions(params))}
        self._start(run_id, kwargs | {"metadata": metadata}, call=call, seen=seen)
        with _lock:
            for key, name in metadata.get("uimcp_held_tools", {}).items():
                self._add_to_tool(name, "held_back", self._unnamed_holds.pop(key, 0))
            for result in failed_results(messages[0]):
                self._count_tool_error(call.thread, result.tool_call_id, result.name or "")
            self._count_refusals(call.thread, metadata.get("uimcp_refused_calls", {}))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        """Add the reply's usage, and record the call."""
        run, seconds = self._end(run_id)
        if run is None or run.call is None:
            return
        call, reply = run.call, reply_of(response) or AIMessage("")
        call.seconds = seconds
        call.add_reply(reply, run.seen)
        tools = {each["id"]: _tool_called(each) for each in reply.tool_calls if each["name"] not in SEARCH_TOOLS}
        with _lock:
            self._unnamed_holds.update(_held_keys(reply))
            for call_id, name in tools.items():
                self._add_to_tool(name, "tool_calls", 1)
                self._failed_calls.pop((call.thread, call_id), None)  # some models use an id again
                _keep(self._replies, (call.thread, call_id), _Reply(call, tools))
            self._totals["model_calls"] += 1
            self._add_to_totals(call, 1)
            self.calls.append(call)
            if self._max_calls is not None and len(self.calls) > self._max_calls:
                del self.calls[0]

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """Forget a model call that failed, since it is not billed."""
        self._end(run_id, error)

    def on_chain_start(self, serialized: Json, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Start the clock."""
        self._start(run_id, kwargs)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Count the run, if it is the outermost."""
        self._end(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """Count the run as failed, if it is the outermost."""
        self._end(run_id, error)

    # A model or a chain inside a retriever must not be taken for an outermost run.
    on_retriever_start, on_retriever_end, on_retriever_error = on_chain_start, on_chain_end, on_chain_error  # type: ignore[assignment]

    def on_tool_start(self, serialized: Json, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        """Start the tool's clock."""
        name = (serialized or {}).get("name") or kwargs.get("name") or ""
        self._start(run_id, kwargs, tool=name, call_id=kwargs.get("tool_call_id") or str(run_id))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Add the tool's time, and count an error that it returned."""
        self._end_tool(run_id, None, failed=isinstance(output, ToolMessage) and output.status == "error")

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """Add the tool's time, and count the error unless it only pauses the graph or hands over."""
        self._end_tool(run_id, error, failed=_is_failure(error))

    def _start(self, run_id: UUID, event: Json, **details: Any) -> None:
        metadata = event.get("metadata") or {}
        task = metadata.get("langgraph_checkpoint_ns")
        with _lock:
            # Tracing puts runs around middleware that no callback hears of, so a parent may be unknown inside a node.
            is_in_node = self._node_runs.get(task) in self._running
            is_root = not is_in_node and event.get("parent_run_id") not in self._running
            if task and not is_in_node:
                _keep(self._node_runs, task, run_id)
            _keep(self._running, run_id, _Run(is_root, _thread_of(metadata), **details))

    def _end(self, run_id: UUID, error: BaseException | None = None) -> tuple[_Run | None, float]:
        """Return the run and its seconds. An outermost run is added to the totals."""
        with _lock:
            run = self._running.pop(run_id, None)
            if run is None:
                return None, 0
            seconds = time.perf_counter() - run.started
            if run.is_root:
                self._count_run(run.thread, seconds, failed=_is_failure(error))
        return run, seconds

    def _end_tool(self, run_id: UUID, error: BaseException | None, *, failed: bool) -> None:
        run, seconds = self._end(run_id, error)
        if run is None or run.tool in SEARCH_TOOLS:
            return
        with _lock:
            name = self._called(run.thread, run.call_id) or run.tool
            self._add_to_tool(name, "seconds", seconds)
            if failed:
                self._count_tool_error(run.thread, run.call_id, name)

    def _count_run(self, thread: str | None, seconds: float, *, failed: bool) -> None:
        """Add a run. Its conversation is finished for as long as the latest run has not failed."""
        was_finished = None
        if thread is not None:
            was_finished = self._is_finished.get(thread)
            _keep(self._is_finished, thread, not failed)
        self._totals["conversations"] += was_finished is None
        self._totals["finished"] += (not failed) - bool(was_finished)
        self._totals["runs"] += 1
        self._totals["failed_runs"] += failed
        self._totals["seconds"] += seconds

    def _count_tool_error(self, thread: str | None, call_id: str | None, name: str) -> None:
        """Count a call's error once, though both the tool's run and the next request may tell of it."""
        if (thread, call_id) not in self._failed_calls:
            _keep(self._failed_calls, (thread, call_id), None)
            self._totals["tool_errors"] += 1
            self._add_to_tool(self._called(thread, call_id) or name, "tool_errors", 1)

    def _count_refusals(self, thread: str | None, refused: dict[str, bool]) -> None:
        """Correct the model call whose tool calls were refused. `refused` says which were given the signature."""
        for call_id, is_held_back in refused.items():
            reply = self._replies.pop((thread, call_id), None)
            if reply is None:
                continue
            call = reply.call
            self._add_to_totals(call, -1)
            if is_held_back:
                call.searches = 1
                call.held_back += 1
                call.tool_calls -= 1
                self._add_to_tool(reply.tools[call_id], "held_back", 1)
                self._add_to_tool(reply.tools[call_id], "tool_calls", -1)
            if call.guesses and refused.keys() >= reply.tools.keys():  # with the signatures it would not have guessed
                call.all_tools_tokens = 0
            self._add_to_totals(call, 1)

    def _called(self, thread: str | None, call_id: str | None) -> str | None:
        reply = self._replies.get((thread, call_id))
        return reply.tools[call_id] if reply else None

    def _add_to_totals(self, call: ModelCall, sign: int) -> None:
        for key in _SUMMED:
            self._totals[key] += sign * (getattr(call, key) or 0)

    def _add_to_tool(self, name: str, key: str, amount: float) -> None:
        figures = self._tools.get(name) or dict.fromkeys(_TOOL_TOTALS, 0)
        figures[key] += amount
        _keep(self._tools, name, figures)


def _keep(recent: dict[Any, Any], key: Any, value: Any) -> None:
    """Store a value as the newest, and drop the oldest if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MAX_KEPT:
        del recent[next(iter(recent))]


def _is_failure(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, GraphBubbleUp)


def _thread_of(metadata: Json) -> str | None:
    return None if metadata.get("thread_id") is None else str(metadata["thread_id"])


def _held_keys(reply: AIMessage) -> list[str]:
    """Return the keys of the tools for which a reply was held. The next request's metadata has their names."""
    note = note_of(reply)
    return str(note["unread"]).split() if "held" in note else []


def _in_openai_form(tool: Any) -> Any:
    """Return a bound definition in the form in which ours are counted, so that agents can be compared."""
    if not isinstance(tool, dict):
        return tool
    spec = tool.get("toolSpec", tool)
    schema = spec.get("input_schema") or spec.get("parameters") or spec.get("inputSchema", {}).get("json")
    if schema is None or "name" not in spec:
        return tool
    return function_tool(spec["name"], spec.get("description", ""), schema)


def failed_results(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """Return the errors with which the last reply's calls were answered."""
    results = takewhile(lambda message: message.type not in REPLY_TYPES, reversed(messages))
    return [result for result in results if isinstance(result, ToolMessage) and result.status == "error"]


def _tool_called(call: ToolCall) -> str:
    return str(call["args"].get("name", CALL)) if call["name"] == CALL else call["name"]


def bound_definitions(params: Json) -> Sequence[Any]:
    tools: Sequence[Any] = params.get("tools") or (params.get("toolConfig") or {}).get("tools") or ()
    return tools


def reply_of(response: LLMResult) -> AIMessage | None:
    first = next((generation for generations in response.generations for generation in generations), None)
    if isinstance(first, ChatGeneration) and isinstance(first.message, AIMessage):
        return first.message
    return None
