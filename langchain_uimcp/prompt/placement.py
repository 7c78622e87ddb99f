"""Puts the listing and the tools into a request: as text, as definitions, or in a provider's form of addition."""

import copy
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from langchain_uimcp._compat.messages import updated
from langchain_uimcp.catalog.json_tool import JsonTool
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.spec import EXTRAS
from langchain_uimcp.prompt.history import is_assistant, is_system, takes_text
from langchain_uimcp.prompt.listing import with_builtins_once
from langchain_uimcp.prompt.notes import SentTool
from langchain_uimcp.providers.model_info import ModelInfo, Native, refuses_circular_references
from langchain_uimcp.schema.budget import can_unfold
from langchain_uimcp.schema.decoders import without_cycles
from langchain_uimcp.schema.walk import Json

_TOOLS_FOLLOW = "More tools are now available."
_DEFERRED = "defer_loading"


def with_additions(
    messages: Sequence[BaseMessage], appended: Mapping[int, Sequence[SentTool]], native: Native | None
) -> list[BaseMessage]:
    """Return the messages with each appended tool in its place."""
    sent = list(messages)
    for index in sorted(appended, reverse=True):
        texts, definitions = _texts_and_definitions(appended[index])
        if not native:
            definitions = []
        if takes_text(sent, index):
            for text in texts:
                sent[index] = _with_text(sent[index], text)
        elif texts or definitions:  # Anthropic takes a native addition only after a user's turn
            sent.insert(index + 1, HumanMessage("\n\n".join(texts) or _TOOLS_FOLLOW))
        if native and definitions:
            sent.insert(_end_of_turn(sent, index + 1), native_message(definitions, native))
    return sent


def with_listing(messages: Sequence[BaseMessage], listing: str, one_system_message: bool) -> list[BaseMessage]:
    """Open the system prompt with the listing, which is then cached even if the rest of that prompt varies."""
    if not listing:
        return list(messages)
    if one_system_message:  # the client would have moved it there, had the listing not taken its place
        first = next((index for index, message in enumerate(messages) if isinstance(message, SystemMessage)), 0)
        messages = [*messages[first : first + 1], *messages[:first], *messages[first + 1 :]]
    if not (messages and isinstance(messages[0], SystemMessage)):
        return [SystemMessage(listing), *messages]
    own = messages[0].content
    if isinstance(own, str):
        return [updated(messages[0], {"content": f"{listing}\n\n{own}"}), *messages[1:]]
    return [updated(messages[0], {"content": [{"type": "text", "text": listing}, *own]}), *messages[1:]]


def _texts_and_definitions(tools: Sequence[SentTool]) -> tuple[list[str], list[Json]]:
    """Return a block of text for each tag that the tools have, signatures first, and the tools that are no text."""
    lines: dict[str, list[str]] = {"tools": []}
    definitions = []
    for tool in tools:
        if isinstance(tool.body, str):
            lines.setdefault(tool.tag, []).append(tool.body)
        else:
            definitions.append(tool.body)
    return [_text_block(tag, *lines[tag]) for tag in lines if lines[tag]], definitions


@lru_cache(1024)  # each request of a thread writes all its earlier blocks again
def _text_block(tag: str, *lines: str) -> str:
    return "\n".join([f"<{tag}>", *with_builtins_once(lines), f"</{tag}>"])


def _with_text(message: BaseMessage, text: str) -> BaseMessage:
    """Add the text inside the message, because providers differ on which roles may follow a result."""
    if isinstance(message.content, str):
        return updated(message, {"content": f"{message.content}\n\n{text}"})
    return updated(message, {"content": [*message.content, {"type": "text", "text": text}]})


def _end_of_turn(messages: Sequence[BaseMessage], start: int) -> int:
    """Return the index after the last message of the user's side, since none may follow a system message."""
    end = start
    for index in range(start, len(messages)):
        if is_assistant(messages[index]):
            break
        if not is_system(messages[index]):
            end = index + 1
    return end


def bound_definitions(tools: Sequence[SentTool], model: ModelInfo) -> list[Any]:
    # Beside `tools_find` a tool is bound because it is needed now, so the provider must not hide it again.
    left_out = [_DEFERRED] if any(tool.name == FIND for tool in tools) else []
    return [_bound(tool.body, model, left_out) for tool in tools if isinstance(tool.body, dict)]


def native_message(definitions: Sequence[Json], native: Native) -> SystemMessage:
    # A request has room for few cache breakpoints, and additions pile up.
    kept = set(EXTRAS[native]) - {_DEFERRED, "cache_control"}
    pairs = [(each["function"], {k: v for k, v in each.get("extras", {}).items() if k in kept}) for each in definitions]
    if native == "openai":
        tools = [{"type": "function", **function, "strict": False, **extras} for function, extras in pairs]
        return SystemMessage([{"type": "additional_tools", "role": "developer", "tools": tools}])
    inline = [
        {"name": each["name"], "description": each["description"], "input_schema": each["parameters"], **extras}
        for each, extras in pairs
    ]
    return SystemMessage(
        [{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": each}} for each in inline]
    )


def _bound(definition: Json, model: ModelInfo, left_out: Sequence[str]) -> Any:
    function = definition["function"]
    if refuses_circular_references(model.provider, model.model):
        function = function | {"parameters": without_cycles(function["parameters"])}
    if model.strict:  # LangChain closes a schema in place, and other requests share this one
        function = copy.deepcopy(function)
    extras = {key: value for key, value in definition.get("extras", {}).items() if key not in left_out}
    if extras and can_unfold(function["parameters"]):  # each client picks its own extras, but only from a `BaseTool`
        return JsonTool(
            name=function["name"],
            description=function["description"],
            args_schema=function["parameters"],
            extras=extras,
            call=_never_run,
        )
    if model.strict:  # LangChain makes a bare function strict, but takes a wrapped one as finished
        return function
    return {"type": "function", "function": function}


def _never_run(_: Json) -> None:
    raise RuntimeError("This object only describes a tool to the model. Run the catalog's tool of the same name.")
