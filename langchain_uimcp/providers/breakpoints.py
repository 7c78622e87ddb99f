"""Asks for a prompt cache, on the routes that write one only at breakpoints.

Up to three breakpoints are added, the most useful first:

    the end of the conversation     the thread's next request reads it
    the end of the listing          every conversation reads it, whatever its system prompt
    the end of the system prompt    every conversation with that prompt reads it

Without a listing, the end of the tools comes last in that order. This runs just before the client does, so it sees each
breakpoint that the caller or any middleware has set. Those stay as they are, and ours take only the places left.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage

from langchain_uimcp.providers.model_info import CacheRoute
from langchain_uimcp.schema.walk import Json

_LIMIT = 4
_KEYS = {"converse": "cachePoint", "openai": "prompt_cache_breakpoint"}
_LONG_LIFETIMES = ("1h", "12h")


@dataclass(frozen=True)
class Breakpoints:
    route: CacheRoute
    listing: str

    def add(self, messages: Sequence[BaseMessage], options: Json, model: Any) -> tuple[list[BaseMessage], Json]:
        """Return copies of a call's messages and options, with our breakpoints. `model` has the client's defaults."""
        messages, options = list(messages), dict(options)
        settings = _settings(model, options)
        if not messages or _is_callers_affair(settings):
            return messages, options
        opening = len(list(takewhile(lambda message: isinstance(message, SystemMessage), messages)))
        messages[:opening] = [_with_content(each, _split(each.content, self.listing)) for each in messages[:opening]]

        tools = settings.get("tools") or (settings.get("toolConfig") or {}).get("tools")
        theirs = [*self._marks([tools, settings.get("system")]), *self._marks_in(messages)]
        automatic = [settings["cache_control"]] if "cache_control" in settings else []
        free = _LIMIT - len(theirs)
        if automatic or self.route == "openai":  # the provider or the client marks the conversation's end
            free -= 1
        elif free > 0 and not self._marks_in(_from_last_turn(messages)):
            free -= self._mark_conversation(messages, options, opening, theirs)

        # Given the option, Converse's client marks the tools and the system prompt, but knows nothing of a listing.
        if self.listing or self.route != "converse" or "cache_control" not in options:
            for ending in dict.fromkeys([self.listing, ""]):
                if free > 0 and (place := _last_text(messages[:opening], ending)):
                    free -= self._mark_system(messages, *place, automatic)
            if free > 0 and not self.listing:
                self._mark_tools(options, [*self._marks_in(messages), *automatic])
        return messages, options

    @property
    def _key(self) -> str:
        return _KEYS.get(self.route, "cache_control")

    def _marks(self, value: Any) -> Iterator[Any]:
        """Yield the breakpoints in a tool, a content block, or a list of them."""
        if isinstance(value, list | tuple):
            for each in value:
                yield from self._marks(each)
        elif isinstance(value, dict):
            if mark := value.get(self._key):
                yield mark
            yield from self._marks([value[key] for key in ("content", "extras", "value", "function") if key in value])

    def _marks_in(self, messages: Sequence[BaseMessage]) -> list[Any]:
        return [*self._marks([[message.content, message.additional_kwargs] for message in messages])]

    def _mark_conversation(self, messages: list[BaseMessage], options: Json, opening: int, theirs: list[Any]) -> bool:
        # Converse's client would also mark the tools, and a short lifetime may not precede a long one.
        if self.route in ("anthropic", "bedrock") or (self.route == "converse" and not _lifetime(theirs)):
            options["cache_control"] = {"type": "ephemeral"}
            messages[-1] = _with_content(messages[-1], deepcopy(messages[-1].content))  # clients mark it in place
            return True
        kinds = HumanMessage if self.route == "openai_gateway" else HumanMessage | ToolMessage
        for n in reversed(range(opening, len(messages))):
            if self._marks_in([messages[n]]):
                return False
            blocks = _split(messages[n].content, "")
            if isinstance(messages[n], kinds) and blocks and blocks[-1].get("type") == "text":
                messages[n] = _with_content(messages[n], [*blocks[:-1], *self._marked(blocks[-1], {})])
                return True
        return False

    def _mark_system(self, messages: list[BaseMessage], n: int, index: int, automatic: list[Any]) -> bool:
        blocks: Any = messages[n].content
        end = index + 1
        if self.route == "converse":  # its breakpoint is a block of its own
            end += 1
        if any(self._marks(blocks[index:end])):
            return False
        lifetime = _lifetime([*self._marks(blocks[index:]), *self._marks_in(messages[n + 1 :]), *automatic])
        if lifetime and self.route == "bedrock":  # `ChatBedrock` drops the lifetime of a system block
            return False
        marked = [*blocks[:index], *self._marked(blocks[index], lifetime), *blocks[index + 1 :]]
        messages[n] = _with_content(messages[n], marked)
        return True

    def _mark_tools(self, options: Json, later: list[Any]) -> None:
        tools = options.get("tools")
        if (
            self.route in ("openai", "converse")
            or not tools
            or any(self._marks(tools))
            or tools[-1].get("defer_loading")
        ):
            return
        options["tools"] = [*tools[:-1], *self._marked(tools[-1], _lifetime(later))]

    def _marked(self, block: Json, lifetime: Json) -> list[Json]:
        if self.route == "converse":
            return [block, {self._key: {"type": "default", **lifetime}}]
        if self.route == "openai":
            return [block | {self._key: {"mode": "explicit", **lifetime}}]
        return [block | {self._key: {"type": "ephemeral", **lifetime}}]


def _from_last_turn(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Return the last message, with the one before any native additions, which may take no breakpoint themselves."""
    others = [n for n, message in enumerate(messages) if not isinstance(message, SystemMessage)]
    return messages[max(others, default=-1) :]


def _settings(model: Any, options: Json) -> Json:
    """Return a call's options together with those that the client adds to every request."""
    fields = {name: getattr(model, name, None) for name in ("extra_body", "prompt_cache_options", "system")}
    settings = fields | (getattr(model, "model_kwargs", None) or {}) | options
    return {**settings, **(settings["extra_body"] or {})}


def _is_callers_affair(settings: Json) -> bool:
    """Whether the caller has turned caching off, or has breakpoints placed where we cannot count them."""
    is_off = "cache_control" in settings and not settings["cache_control"]
    is_manual = (settings["prompt_cache_options"] or {}).get("mode") == "explicit"
    return is_off or is_manual or "cache_control_injection_points" in settings


def _lifetime(later: Sequence[Any]) -> Json:
    """Return the lifetime that a breakpoint needs in front of these, since longer ones must come first."""
    lifetimes = [mark.get("ttl") for mark in later if isinstance(mark, Mapping)]
    return next(({"ttl": ttl} for ttl in lifetimes if ttl in _LONG_LIFETIMES), {})


def _split(content: str | list[Any], listing: str) -> list[Json]:
    """Return content as blocks, one of which ends with the listing."""
    blocks: list[Json] = []
    if isinstance(content, str):
        content = [content]
    for part in content:
        block = {"type": "text", "text": part} if isinstance(part, str) else part
        if listing and block.get("type") == "text":
            before, found, after = block["text"].partition(listing)
            if after.strip():
                blocks.append({"type": "text", "text": before + found})
                block = block | {"text": after.removeprefix("\n\n")}
            elif found:
                block = block | {"text": before + found}
        if not isinstance(part, str) or part.strip():
            blocks.append(block)
    return blocks


def _last_text(messages: Sequence[BaseMessage], ending: str) -> tuple[int, int] | None:
    """Return the indexes of the message and of the block in it that are the last to have text with this ending."""
    places = [
        (n, index)
        for n, message in enumerate(messages)
        for index, block in enumerate(message.content)
        if isinstance(block, dict) and block.get("text", "").strip() and block["text"].endswith(ending)
    ]
    return max(places, default=None)


def _with_content(message: BaseMessage, content: Any) -> BaseMessage:
    # A mark beside the content would be lost on blocks, and a blank message is the client's to deal with.
    if not content or "cache_control" in message.additional_kwargs:
        return message
    return message.model_copy(update={"content": content})
