"""Reads a request as a model would: its text, and the tools that it offers."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langchain_uimcp.catalog.langchain_tools import tool_name
from langchain_uimcp.catalog.names import is_legal
from langchain_uimcp.catalog.tool import READ_FIRST
from langchain_uimcp.comparison.logs.added_text import split
from langchain_uimcp.monitoring.meter import DISPATCH_TOOLS, SEARCH_TOOLS
from langchain_uimcp.prompt.past_calls import calls_as_made
from langchain_uimcp.schema.line import SHARED
from langchain_uimcp.schema.walk import Json, compact

_LISTED = re.compile(r'^  "name": "([\w-]+)",$', re.MULTILINE)  # in a result of LangChain's tool search
_LINE = re.compile(r"([^\s(]++)(\([^)]*+\))")
_SUMMARY = re.compile(r' "[^"]*+"')
_NAMES = re.compile(r"[^\s,]++(?:, [^\s,]++)*+")


def text_of(message: BaseMessage, *, as_made: bool = False) -> str:
    """Return a message as text. `as_made` undoes the translation of a reply's calls."""
    content = [message.content] if isinstance(message.content, str) else message.content
    calls = []
    if isinstance(message, AIMessage) and as_made:
        calls = calls_as_made(message)
    elif isinstance(message, AIMessage):
        calls = [(call["name"], call["args"]) for call in message.tool_calls]
    return "".join([*map(_block_text, content), *(name + compact(args) for name, args in calls)])


def _block_text(block: str | Json) -> str:
    if isinstance(block, str):
        return block
    if is_addition(block):
        return compact(block)
    return str(block.get("text") or "")


def is_addition(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in ("tool_addition", "additional_tools")


@dataclass(frozen=True)
class OfferedTools:
    """The tools that one request lets a model call, and how much it says of each."""

    direct: dict[str, Any]
    """The definitions of the bound tools, by name."""
    described: set[str]
    """Tools whose signatures are in the messages, to be called through a dispatcher."""
    listed: dict[str, str]
    """The arguments that a listing gives for each tool, in brackets; "" for a bare name."""
    read_first: set[str]
    """The tools that a listing tells the model to look up before it calls them."""

    @classmethod
    def of(cls, tools: Sequence[Any], messages: Sequence[BaseMessage], metadata: Json) -> "OfferedTools":
        """Read a request. The metadata of its run says which signatures we put in it, wherever they stand."""
        direct = {tool_name(tool): tool for tool in [*tools, *native_additions(messages)]}
        if direct.keys().isdisjoint(DISPATCH_TOOLS):
            return cls(direct, set(), {}, set())
        described = set(filter(is_legal, metadata.get("uimcp_seen_tools", ())))
        lines: list[str] = []
        for message in messages:
            if message.type != "ai":
                parts = split(text_of(message))
                if message.name in SEARCH_TOOLS:
                    described.update(_LISTED.findall(parts.own))
                lines += parts.lines
        read_first = set(_read_first(lines))
        return cls(direct, described, dict.fromkeys(read_first, "") | dict(_listed(lines)), read_first)

    @property
    def names(self) -> set[str]:
        """The tools that the request explains in full."""
        return {*self.direct, *self.described} - {*SEARCH_TOOLS, *DISPATCH_TOOLS}

    @property
    def search_tool(self) -> str | None:
        return next((name for name in SEARCH_TOOLS if name in self.direct), None)

    def call(self, name: str, args: Json) -> tuple[str, Json]:
        """Return the call by which a model would reach a tool that is on offer."""
        if name in self.direct:
            return name, args
        dispatcher = next(name for name in DISPATCH_TOOLS if name in self.direct)
        wanted = self.direct[dispatcher]["function"]["parameters"]["properties"]["arguments"].get("type")
        arguments = json.dumps(args) if wanted == "string" else args
        return dispatcher, {"name": name, "arguments": arguments}


def _listed(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    shared = ""
    for line in lines:
        if f"{SHARED}(" in line:
            shared = line.partition(SHARED)[2]
        elif match := _LINE.match(line):
            yield match[1], match[2].replace(SHARED, shared)
        elif _NAMES.fullmatch(line):
            yield from ((name, "") for name in line.split(", "))


def _read_first(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if line.startswith(READ_FIRST):
            yield from _SUMMARY.sub("", line.removeprefix(READ_FIRST)).split(", ")


def native_additions(messages: Sequence[BaseMessage]) -> list[Any]:
    """Return the definitions that were added to the conversation in a provider's own form."""
    contents = [each.content for each in messages if each.type == "system" and isinstance(each.content, list)]
    return [tool for content in contents for block in filter(is_addition, content) for tool in _added(block)]


def _added(block: Any) -> list[Any]:
    return list(block.get("tools") or [block.get("tool", {}).get("definition", {})])
