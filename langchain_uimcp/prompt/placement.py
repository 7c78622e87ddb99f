"""Finds the place for appended tools in a conversation, and puts them there as text or in a provider's own form.

Tools belong to the *input* of a model call: the messages since the last reply, before any prefill.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage

from langchain_uimcp._compat.messages import updated
from langchain_uimcp.catalog.builtin_opcodes import with_builtins_once
from langchain_uimcp.catalog.json_tool import JsonTool
from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.catalog.spec import EXTRAS
from langchain_uimcp.prompt.notes import REPLY_TYPES, SentTool, last_reply
from langchain_uimcp.providers.model_info import ModelInfo, Native, refuses_circular_references
from langchain_uimcp.ranking.state import is_from_user
from langchain_uimcp.schema.budget import can_unfold
from langchain_uimcp.schema.decoders import without_cycles
from langchain_uimcp.schema.walk import Json

_TOOLS_FOLLOW = "More tools are now available."
_DEFERRED = "defer_loading"


def takes_text(messages: Sequence[BaseMessage], index: int) -> bool:
    """Whether every provider accepts further text in the message at `index`, which is -1 before the first."""
    if index < 0 or messages[index].additional_kwargs.get("type") == "computer_call_output":
        return False
    return isinstance(messages[index], ToolMessage) or is_from_user(messages[index])


def input_of(messages: Sequence[BaseMessage], reply: int) -> range:
    """Return the indexes of the input of the reply that stands, or will stand, at index `reply`."""
    stop = reply
    while stop and _is_assistant(messages[stop - 1]):
        stop -= 1
    start = stop
    while start and not _is_assistant(messages[start - 1]):
        start -= 1
    return range(start, stop)


def place_before(messages: Sequence[BaseMessage], reply: int, stored: Collection[str | None] = ()) -> int:
    """Return the index of the message that a reply's tools follow.

    Args:
        stored: The ids of the thread's messages. A message that only this request has will be gone from the next.
    """
    span = input_of(messages, reply)
    lasting = [index for index in span if messages[index].id in stored] or span
    places = [index for index in lasting if takes_text(messages, index)]
    places = places or [index for index in lasting if not _is_system(messages[index])]
    return max(places or lasting, default=-1)


def answers_code(messages: Sequence[BaseMessage]) -> bool:
    """Whether the last results go to code that the provider is running, which would read our text as their data."""
    if not (messages and isinstance(messages[-1], ToolMessage)):
        return False
    blocks = [block for block in last_reply(messages).content if isinstance(block, dict)]
    callers = [block.get("caller") or block.get("extras", {}).get("caller") for block in blocks]
    return any(isinstance(caller, dict) and caller.get("type") != "direct" for caller in callers)


def with_additions(
    messages: Sequence[BaseMessage], appended: Mapping[int, Sequence[SentTool]], native: Native | None
) -> list[BaseMessage]:
    sent = list(messages)
    for index, tools in sorted(appended.items(), reverse=True):
        definitions = [tool.body for tool in tools if isinstance(tool.body, dict)] if native else []
        texts = _text_blocks(tools)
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
    content = f"{listing}\n\n{own}" if isinstance(own, str) else [{"type": "text", "text": listing}, *own]
    return [messages[0].model_copy(update={"content": content}), *messages[1:]]


def _text_blocks(tools: Sequence[SentTool]) -> list[str]:
    blocks = []
    for tag in dict.fromkeys(["tools", *(tool.tag for tool in tools)]):
        if lines := [tool.body for tool in tools if isinstance(tool.body, str) and tool.tag == tag]:
            blocks.append(_text_block(tag, *lines))
    return blocks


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
        if _is_assistant(messages[index]):
            break
        if not _is_system(messages[index]):
            end = index + 1
    return end


def _is_assistant(message: BaseMessage) -> bool:
    return message.type in REPLY_TYPES or (isinstance(message, ChatMessage) and message.role in ("assistant", "ai"))


def _is_system(message: BaseMessage) -> bool:
    is_chat = isinstance(message, ChatMessage) and message.role in ("system", "developer")
    return is_chat or isinstance(message, SystemMessage)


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
    # LangChain makes a bare function strict, but takes a wrapped one as finished.
    return function if model.strict else {"type": "function", "function": function}


def _never_run(_: Json) -> None:
    raise RuntimeError("This object only describes a tool to the model. Run the catalog's tool of the same name.")
