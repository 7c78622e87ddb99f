"""One step's call to the model, for all three ways in. A held reply is followed by another request in the same step."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import UsageMetadata, add_ai_message_chunks, add_usage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks, ensure_config

from langchain_uimcp._background import off_loop
from langchain_uimcp._compat.chat_model import can_translate, configured_model, with_translator
from langchain_uimcp.agent.engine import Engine
from langchain_uimcp.agent.request import PreparedRequest
from langchain_uimcp.agent.tracing import prepare_traced
from langchain_uimcp.calls.reading import noted_tools
from langchain_uimcp.errors import UIMCPError
from langchain_uimcp.prompt.notes import NOTE, note_of
from langchain_uimcp.providers.model_info import ModelInfo, model_info
from langchain_uimcp.schema.walk import Json

_MAX_HOLDS = 8  # holds spend none of the agent's limits, so they need one of their own
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls", "strict")
_CONTENT_FORMAT_KEYS = ("model_provider", "output_version")  # LangChain needs these to read a chunk's content

Model = Runnable[Any, AIMessage]


class ModelCaller(Model):
    """Stands in for a model with its tools bound. A way in says what it knows of each call, in `_request`."""

    def __init__(self, engine: Engine, model: Any, options: Mapping[str, Any]) -> None:
        self._engine, self._model, self._options = engine, model, options

    @abstractmethod
    def _request(self, input: Any, model: ModelInfo, config: RunnableConfig, **call: Any) -> PreparedRequest:
        """Prepare a request that is about to be sent. `call` has further options of `PreparedRequest`."""

    @abstractmethod
    def _with_model(self, model: Any) -> Model: ...

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        """Call the model with the tools that these messages need, and return its reply with real tool calls."""
        if fallbacks := self._fallbacks():
            return fallbacks.invoke(input, config, **kwargs)
        holds = _Holds()
        while True:
            request, model = self._prepare(input, config, kwargs, holds)
            reply = request.finish(model.invoke(request.prompt.messages, config))
            if not holds.add(reply, request):
                request.report_turn([reply])
                return holds.with_usage(reply)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        """Like `invoke`, without blocking the event loop."""
        if fallbacks := self._fallbacks():
            return await fallbacks.ainvoke(input, config, **kwargs)
        holds = _Holds()
        while True:
            request, model = await off_loop(self._prepare, input, config, kwargs, holds)
            reply = request.finish(await model.ainvoke(request.prompt.messages, config))
            if not holds.add(reply, request):
                await request.areport_turn([reply])
                return holds.with_usage(reply)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[AIMessage]:
        """Like `invoke`, in chunks. Keep their sum, since the last one may carry a note for the next call."""
        if fallbacks := self._fallbacks():
            yield from fallbacks.stream(input, config, **kwargs)
            return
        stream = _ReplyStream()
        while not stream.is_done:
            request, model = self._prepare(input, config, kwargs, stream.holds, streaming=True)
            if can_translate(model):
                for chunk in model.stream(request.prompt.messages, config):
                    yield from stream.push(chunk, request)
            else:
                stream.push(model.invoke(request.prompt.messages, config), request)
            yield from stream.end(request)
        request.report_turn([stream.reply])

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessage]:
        """Like `stream`, without blocking the event loop."""
        if fallbacks := self._fallbacks():
            async for chunk in fallbacks.astream(input, config, **kwargs):
                yield chunk
            return
        stream = _ReplyStream()
        while not stream.is_done:
            request, model = await off_loop(self._prepare, input, config, kwargs, stream.holds, streaming=True)
            if can_translate(model):
                async for chunk in model.astream(request.prompt.messages, config):
                    for ready in stream.push(chunk, request):
                        yield ready
            else:
                stream.push(await model.ainvoke(request.prompt.messages, config), request)
            for ready in stream.end(request):
                yield ready
        await request.areport_turn([stream.reply])

    def _fallbacks(self) -> Model | None:
        """Return a model's fallbacks as callers of their own, since each provider needs its own request."""
        if not isinstance(self._model, RunnableWithFallbacks):
            return None
        first, *rest = map(self._with_model, self._model.runnables)
        return first.with_fallbacks(rest, exceptions_to_handle=self._model.exceptions_to_handle)

    def _prepare(
        self,
        input: Any,
        config: RunnableConfig | None,
        kwargs: Mapping[str, Any],
        holds: "_Holds",
        *,
        streaming: bool = False,
    ) -> tuple[PreparedRequest, Model]:
        config = ensure_config(config)
        model, options = configured_model(self._model, config), {**self._options, **kwargs}
        call = {"tool_choice": options.get("tool_choice"), "held": tuple(holds.tools)}
        request, metadata = prepare_traced(
            self._engine, config, lambda: self._request(input, model_info(model, options), config, **call)
        )
        if request.tool_choice is not None:
            options["tool_choice"] = request.tool_choice
        if request.prompt.tools:
            bound = model.bind_tools(list(request.prompt.tools), **options)
        else:
            bound = model.bind(**{key: value for key, value in options.items() if key not in _TOOL_OPTIONS})
        if streaming:  # a stream cannot be corrected afterwards
            bound = with_translator(bound, replace(request.translator, is_last_word=True), request.ask_for_cache)
        elif request.needs_translation or request.ask_for_cache:
            bound = with_translator(bound, request.translator, request.ask_for_cache)
        if metadata:
            bound = bound.with_config(metadata=metadata)
        return request, bound


class _Holds:
    """The replies of one step that were held."""

    def __init__(self) -> None:
        self.tools: list[str] = []
        """The ids of the tools that they called unread."""
        self._count = 0
        self._usage: UsageMetadata | None = None

    def add(self, reply: AIMessage, request: PreparedRequest) -> bool:
        """Take in the reply if it was held, and return whether the model must be asked again."""
        note = note_of(reply)
        if not note.get("held") or reply.tool_calls:
            return False
        self._count += 1
        self.tools += noted_tools(note["unread"], request.given.view.snapshot)
        if self._count > _MAX_HOLDS:
            raise UIMCPError(
                f"The model called tools that it had not read {self._count} times in a row, last {self.tools[-1]}. "
                "None of those calls ran. Send the tools that it needs on every call, with always=."
            )
        if reply.usage_metadata and not isinstance(reply, AIMessageChunk):  # a stream has passed its own usage on
            self._usage = add_usage(self._usage, reply.usage_metadata)
        return True

    def with_usage(self, reply: AIMessage) -> AIMessage:
        """Return the step's last reply with the usage of all its requests."""
        if self._usage is None:
            return reply
        return reply.model_copy(update={"usage_metadata": add_usage(self._usage, reply.usage_metadata)})


class _ReplyStream:
    """Joins the streams of a step's requests, so that the chunks add up to one reply with our note.

    What a held reply said cannot be taken back, so the next reply's content follows it. Metadata would be garbled
    by such a sum, so where a hold is possible it waits for the last chunk.
    """

    def __init__(self) -> None:
        self.holds, self.reply, self.is_done = _Holds(), AIMessage(""), False
        self._chunks: list[AIMessageChunk] = []
        self._held_blocks: list[Any] = []

    def push(self, chunk: AIMessage, request: PreparedRequest) -> list[AIMessage]:
        if not isinstance(chunk, AIMessageChunk):  # the whole reply of a model that cannot stream
            self.reply = request.finish(chunk)
            return []
        self._chunks.append(chunk := self._after_held_blocks(chunk))
        if request.translator.reading.is_all_read:
            return [chunk]
        metadata = {key: value for key, value in chunk.response_metadata.items() if key in _CONTENT_FORMAT_KEYS}
        return [chunk.model_copy(update={"response_metadata": metadata, "chunk_position": None})]

    def end(self, request: PreparedRequest) -> list[AIMessage]:
        """Close one request's stream, and return what is left to pass on."""
        chunks, self._chunks = self._chunks, []
        if chunks:
            self.reply = add_ai_message_chunks(*chunks)
        if self.holds.add(self.reply, request):
            if chunks and isinstance(self.reply.content, list):
                self._held_blocks += self.reply.content
            return []
        self.is_done = True
        if not chunks:
            return [self.holds.with_usage(self.reply)]
        note, metadata = request.note_for(self.reply), Json()
        if not request.translator.reading.is_all_read:
            metadata = dict(self.reply.response_metadata)
            note = note_of(self.reply) | note
        if self._held_blocks:
            note["held_blocks"] = len(self._held_blocks)
        if note:
            metadata[NOTE] = note
        if not metadata:
            return []
        return [AIMessageChunk(content="", id=self.reply.id, response_metadata=metadata, chunk_position="last")]

    def _after_held_blocks(self, chunk: AIMessageChunk) -> AIMessageChunk:
        """Renumber a chunk's blocks, because LangChain merges those that have the same index."""
        if not self._held_blocks or isinstance(chunk.content, str):
            return chunk
        offset = 1 + max(_indexes(self._held_blocks), default=0)
        return chunk.model_copy(update={"content": [_shifted(block, offset) for block in chunk.content]})


def _indexes(blocks: Sequence[Any]) -> list[int]:
    return [block["index"] for block in blocks if isinstance(block, dict) and isinstance(block.get("index"), int)]


def _shifted(block: Any, offset: int) -> Any:
    if not isinstance(block, dict) or "index" not in block:
        return block
    if isinstance(block["index"], int):
        return block | {"index": block["index"] + offset}
    return block | {"index": f"{block['index']}_{offset}"}
