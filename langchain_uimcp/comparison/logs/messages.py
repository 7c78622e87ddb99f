"""Messages as providers' APIs, LangChain and LangSmith write them down, read into LangChain's messages."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, convert_to_messages

from langchain_uimcp._files import field
from langchain_uimcp.comparison.logs.added_text import own_text
from langchain_uimcp.comparison.logs.content import Content, fields_of, first, fold, label, listed, object_in
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.request_reader import is_addition
from langchain_uimcp.comparison.logs.times import note_time, time_in
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.prompt.notes import NOTE, note_of
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

_UNREAD = "uimcp_unread"
_ROLES = {
    **dict.fromkeys(("user", "human"), "human"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot"), "ai"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, BaseMessage)
    return "lc" in value or field(value, "role", "type", "parts") is not None


def has_role(value: Any) -> bool:
    """Return whether a value is surely a message, and not just an object with a `type`."""
    if not isinstance(value, dict):
        return isinstance(value, BaseMessage)
    fields = fields_of(value)
    if fields.keys().isdisjoint(("content", "parts", "message", "toolcalls", "data", "kwargs", "contents")):
        return False
    return "lc" in fields or _role(fields.get("role") or fields.get("type")) is not None


def is_history(value: Any) -> bool:
    return isinstance(value, list) and all(map(is_message, value)) and any(map(has_role, value))


def _role(kind: object) -> str | None:
    return _ROLES.get(fold(kind).removesuffix("chunk").removesuffix("message"))


def unread_in(message: BaseMessage) -> list[str]:
    """Return the kinds of content that were left out of, or just before, a message that was read here."""
    return list(message.additional_kwargs.get(_UNREAD, ()))


def is_held(message: BaseMessage) -> bool:
    """Return whether a message is a reply that was dropped, so that the model was asked again."""
    return isinstance(message, AIMessage) and not message.tool_calls and bool(note_of(message).get("held"))


def note_unread(messages: list[BaseMessage], kinds: list[str]) -> None:
    """Keep the kinds on the last message, so that they count once however often a log repeats the history."""
    if kinds:
        if not messages:
            messages.append(SystemMessage(""))
        messages[-1].additional_kwargs.setdefault(_UNREAD, []).extend(kinds)


def read_messages(items: Any) -> list[BaseMessage]:
    """Read logged messages by their fields. LangChain's own loader would build whatever class a file names."""
    items = decoded(items)
    if not isinstance(items, list):
        raise ConfigError('"messages" must be a list')
    if len(items) == 1 and isinstance(items[0], list):  # a trace holds a batch of one
        items = items[0]
    messages: list[BaseMessage] = []
    unread: list[str] = []
    for number, item in enumerate(items, 1):
        try:
            fields = _fields(decoded(item))
            read = _read(fields, unread)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            reason = shorten(str(error).partition("\n")[0], 160)
            raise ConfigError(
                f"message {number} is not an OpenAI or LangChain message, nor another provider's ({reason})"
            ) from None
        _join_to_last_reply(fields, read, messages)
        if _is_output_as_user(fields, read, messages):
            unread.append("tool's output in the user's role")
        elif read:
            note_time(read[-1], time_in(fields))
            messages += read
            note_unread(messages, unread)
            unread = []
    note_unread(messages, unread)
    return messages


def _join_to_last_reply(fields: Json, read: list[BaseMessage], earlier: list[BaseMessage]) -> None:
    """Move the first of `read` into the reply that it continues. OpenAI's Responses and Gemini split one reply."""
    is_bare_item = "role" not in fields and "content" not in fields
    if not (read and earlier and (is_bare_item or fields.get("role") == "model")):
        return
    last, following = earlier[-1], read[0]
    if isinstance(last, AIMessage) and isinstance(following, AIMessage):
        last.content = last.text + following.text
        last.tool_calls += following.tool_calls
        del read[0]


def _is_output_as_user(fields: Json, read: list[BaseMessage], earlier: list[BaseMessage]) -> bool:
    """Return whether an item is a tool's output in the user's role, as SWE-agent logs it without tool calling."""
    if fields.get("messagetype") != "observation" or not (read and earlier):
        return False
    return earlier[-1].type == "ai" and read[0].type == "human"


def _fields(item: Any) -> Json:
    if isinstance(item, BaseMessage):
        fields = fields_of(dict(item))
        if "role" in fields and fold(fields["role"]) not in _ROLES:  # a ChatMessage may have any role
            return {"type": f"{fields['role']} message"}
        return fields
    fields = fields_of(item)
    if "lc" in fields:
        return fields_of(fields["kwargs"]) | {"type": fields["id"][-1]}
    if isinstance(fields.get("data"), dict) and "type" in fields:
        return fields_of(fields["data"]) | {"type": fields["type"]}
    return fields


def _read(fields: Json, unread: list[str]) -> list[BaseMessage]:
    """Return the messages in one item, and add the kinds of content that it leaves out to `unread`."""
    content = Content(unread=unread)
    if fields.get("type") == "additional_tools":
        return []
    kind = fields.get("role") or fields.get("type")
    if not kind and fields.keys() == {"parts"}:  # Gemini's default
        kind = "user"
    role = _role(kind)
    if role is None and ("role" in fields or not isinstance(kind, str)):
        if not kind:
            raise ValueError('it has no "role"')
        raise ValueError(f"unknown role {label(kind)!r}")
    if role is None:  # an item of OpenAI's Responses, which is a block with no message around it
        content.add(fields)
        if content.texts:
            unread.append(label(kind))
        if content.calls:
            return [AIMessage("", tool_calls=content.calls), *content.results]
        return [*content.results]
    body = first(fields, "content", "parts", "message", "refusal")
    if additions := [block for block in listed(body) if is_addition(block)]:
        return [SystemMessage(additions)]
    unread += ["image"] * len(listed(fields.get("images")))
    if "audio" in fields:
        unread.append("audio")
    if role == "tool":
        return _results(fields, body, content)
    content.add(body)
    if role == "ai":
        return [_reply(fields, content), *content.results]
    return _user_or_system(fields, role, content)


def _user_or_system(fields: Json, role: str, content: Content) -> list[BaseMessage]:
    """Return a user's or a system message, after any tool results that it carries."""
    content.unread += ["tool call outside a reply"] * len(content.calls)
    if content.results and not _is_users(content.text):
        content.results[-1].content = content.results[-1].text + own_text(content.text)
        return [*content.results]
    if "lcsource" in object_in(fields.get("additionalkwargs")):  # a middleware's summary of what it removed
        content.unread.append("earlier messages that a summary replaced")
        role = "system"
    if role == "human":
        return [*content.results, HumanMessage(content.text)]
    return [*content.results, SystemMessage(content.text)]


def _is_users(text: str) -> bool:
    """Tell a user's words beside tool results from what this library or Claude Code put there."""
    text = own_text(text).strip()
    return bool(text) and not (text.startswith("<system-reminder>") and text.endswith("</system-reminder>"))


def _results(fields: Json, body: Any, content: Content) -> list[BaseMessage]:
    for result in map(fields_of, listed(fields.get("toolresults"))):  # Cohere's first API
        content.add_result(result | {"name": fields_of(result.get("call", {})).get("name")})
    if not content.results and "toolcallid" not in fields:
        blocks = Content()
        blocks.add(body)
        if blocks.results:
            content.unread += blocks.unread
            return [*blocks.results]
    if not content.results:
        content.add_result(fields | {"role": "tool"})
    return [*content.results]


def _reply(fields: Json, content: Content) -> BaseMessage:
    made = _calls_of(fields, content)
    reply = {"role": "ai", "content": content.text, "tool_calls": made, "id": str(fields.get("id", "")) or None}
    (message,) = convert_to_messages([reply])
    metadata = fields.get("responsemetadata")
    if isinstance(metadata, dict) and isinstance(metadata.get(NOTE), dict) and metadata[NOTE].get("held"):
        message.response_metadata = {NOTE: {"held": True}}
    if usage := fields.get("usagemetadata"):
        return AIMessage(**{**message.model_dump(), "usage_metadata": usage})
    return message


def _calls_of(fields: Json, content: Content) -> list[ToolCall]:
    """Return a reply's calls, each once. LangChain keeps a call both in `tool_calls` and in the content."""
    raw = fields_of(fields.get("additionalkwargs", {}))
    if invalid := listed(fields.get("invalidtoolcalls")):
        content.unread += ["tool call that LangChain could not parse"] * len(invalid)
        raw = {}
    calls = listed(fields.get("toolcalls"))
    if not calls:
        calls = listed(fields.get("functioncall") or raw.get("toolcalls") or raw.get("functioncall"))
    outside = Content(unread=content.unread)
    for call in calls:
        outside.add_call(call)
    if not outside.calls:
        return list(content.calls)
    repeated = {"", *(call["id"] for call in outside.calls)}
    return [*outside.calls, *(call for call in content.calls if call["id"] not in repeated)]
