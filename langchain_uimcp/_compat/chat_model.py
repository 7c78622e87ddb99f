"""Translates a reply's tool calls inside the model's own run, before a stream or a trace shows them."""

import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from typing import Any, Protocol

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCallChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import SkipValidation


class Translator(Protocol):
    def may_rewrite(self, name: str) -> bool: ...

    def inbound(self, message: AIMessage, taken: Collection[str] = ()) -> AIMessage: ...


Amend = Callable[[list[BaseMessage], dict[str, Any], BaseChatModel], tuple[list[BaseMessage], dict[str, Any]]]
"""A last change to a call's messages and options, given the model that is about to get them."""


class TranslatingChatModel(BaseChatModel):
    """Stands in for `inner`, with its settings, so that callbacks see one run and usage is counted once."""

    inner: SkipValidation[BaseChatModel]
    translator: Any
    amend: SkipValidation[Amend | None] = None

    @property
    def _llm_type(self) -> str:
        return self.inner._llm_type

    @property
    def _serialized(self) -> dict[str, Any]:
        return self.inner._serialized

    @property
    def model_name(self) -> str:
        """`create_agent` reads this to choose how it asks for structured output."""
        return str(self._get_ls_params().get("ls_model_name", ""))

    def bind_tools(self, tools: Any, **kwargs: Any) -> Runnable[Any, AIMessage]:
        inner = self.inner.bind_tools(tools, **kwargs)
        bound: Runnable[Any, AIMessage] = with_translator(inner, self.translator, self.amend)
        return bound

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return self.inner._get_ls_params(stop=stop, **kwargs)

    def _get_invocation_params(self, stop: list[str] | None = None, **kwargs: Any) -> dict[str, Any]:
        return self.inner._get_invocation_params(stop=stop, **kwargs)

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        return self.inner._get_llm_string(stop=stop, **kwargs) + "/uimcp"

    def _combine_llm_outputs(self, llm_outputs: list[dict[str, Any] | None]) -> dict[str, Any]:
        return self.inner._combine_llm_outputs(llm_outputs)

    def _requires_finish_signal(self) -> bool:
        return self.inner._requires_finish_signal()

    def _should_stream(self, **kwargs: Any) -> bool:
        return self.inner._should_stream(**kwargs)

    def _should_use_protocol_streaming(self, **kwargs: Any) -> bool:
        can_stream = self.inner._should_stream(**{**kwargs, "stream": True})
        return can_stream and self.inner._should_use_protocol_streaming(**kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        messages, kwargs = self.amend(messages, kwargs, self.inner) if self.amend else (messages, kwargs)
        manager = _manager(self.inner._generate, run_manager)
        return self._translated(self.inner._generate(messages, stop=stop, **manager, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        messages, kwargs = self.amend(messages, kwargs, self.inner) if self.amend else (messages, kwargs)
        manager = _manager(self.inner._agenerate, run_manager)
        return self._translated(await self.inner._agenerate(messages, stop=stop, **manager, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        messages, kwargs = self.amend(messages, kwargs, self.inner) if self.amend else (messages, kwargs)
        buffer = _CallBuffer(self.translator)
        for chunk in self.inner._stream(messages, stop=stop, **kwargs):
            yield from buffer.push(chunk)
        yield from buffer.flush()

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        messages, kwargs = self.amend(messages, kwargs, self.inner) if self.amend else (messages, kwargs)
        buffer = _CallBuffer(self.translator)
        async for chunk in self.inner._astream(messages, stop=stop, **kwargs):
            for ready in buffer.push(chunk):
                yield ready
        for ready in buffer.flush():
            yield ready

    def _translated(self, result: ChatResult) -> ChatResult:
        generations = [
            ChatGeneration(message=self.translator.inbound(each.message), generation_info=each.generation_info)
            if isinstance(each.message, AIMessage)
            else each
            for each in result.generations
        ]
        return ChatResult(generations=generations, llm_output=result.llm_output)


class NamedProviderModel(BaseChatModel):
    """A chat model of ours that tells traces, and so `tracing_params`, its `provider` or `provider:model`."""

    provider: str

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        provider, _, model = self.provider.partition(":")
        return LangSmithParams(ls_provider=provider, ls_model_name=model or self._llm_type, ls_model_type="chat")


def with_translator(model: Any, translator: Translator, amend: Amend | None = None) -> Any:
    """Return `model` with the chat model at its core wrapped. Any other runnable is left as it is."""
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": with_translator(model.bound, translator, amend)})
    if not isinstance(model, BaseChatModel):
        return model
    settings: dict[str, Any] = {name: getattr(model, name) for name in BaseChatModel.model_fields}
    settings |= {"name": model.get_name(), "inner": model, "translator": translator, "amend": amend}
    return TranslatingChatModel.model_construct(**settings)


def can_translate(model: Any) -> bool:
    """Whether `with_translator` reaches the model, so that its stream shows only calls that have been judged."""
    while isinstance(model, RunnableBindingBase):
        model = model.bound
    return isinstance(model, BaseChatModel)


def configured_model(model: Any, config: RunnableConfig | None) -> Any:
    """Return the model that `init_chat_model(configurable_fields=...)` stands for on this call."""
    return model._model(config) if hasattr(type(model), "_model_params") else model


def tracing_params(model: BaseChatModel) -> LangSmithParams:
    """Return what a model tells traces of itself, which is the only place where it names its provider."""
    return model._get_ls_params()


def uses_responses_api(model: Any, options: Mapping[str, Any]) -> bool:
    """Return whether one of OpenAI's chat models sends a request that has tools to the Responses API."""
    return bool(model._use_responses_api({**model.model_kwargs, **options, "tools": [{"type": "function"}]}))


def _manager(method: Any, run_manager: Any) -> dict[str, Any]:
    if "run_manager" in inspect.signature(method).parameters:  # as LangChain decides it
        return {"run_manager": run_manager}
    return {}


class _CallBuffer:
    """Lets chunks through until a call starts that needs translating or a new id. That takes the whole call."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._held: list[ChatGenerationChunk] = []
        self._passed: list[str] = []
        self._ids: dict[int | None, str] = {}

    def push(self, chunk: ChatGenerationChunk) -> list[ChatGenerationChunk]:
        starts = [call for call in getattr(chunk.message, "tool_call_chunks", ()) if self._starts(call)]
        ids = [*self._passed, *(call["id"] for call in starts)]
        is_ready = all(
            call["id"] and call["name"] and not self._translator.may_rewrite(call["name"]) for call in starts
        )
        if self._held or not is_ready or len(set(ids)) < len(ids):
            self._held.append(chunk)
            return []
        self._passed = ids
        self._ids |= {call["index"]: call["id"] for call in starts if call.get("index") is not None}
        return [chunk]

    def _starts(self, call: ToolCallChunk) -> bool:
        """Whether LangChain will take this for a new call, and not for more of an earlier one."""
        earlier = self._ids.get(call.get("index"))
        return earlier is None or call["id"] not in (None, "", earlier)

    def flush(self) -> list[ChatGenerationChunk]:
        if not self._held:
            return []
        whole = self._held[0] + self._held[1:] if len(self._held) > 1 else self._held[0]
        if not isinstance(whole.message, AIMessageChunk):
            return [whole]
        message: Any = self._translator.inbound(whole.message, self._passed)
        return [ChatGenerationChunk(message=message, generation_info=whole.generation_info)]
