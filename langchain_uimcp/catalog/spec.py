"""A tool as its source describes it."""

import hashlib
import json
import operator
import re
from dataclasses import dataclass, field, fields
from typing import Any

from langchain_core.tools import BaseTool

from langchain_uimcp._compat.tool import hands_off
from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.memo import fingerprint
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.distill import distill
from langchain_uimcp.schema.prose import tidy
from langchain_uimcp.schema.validate import ArgumentChecker
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.words import spaced

LOCAL = "local"  # the server of tools that name none
ORIGIN = "uimcp_tool"  # metadata by which a tool that left a catalog remembers its server and name
MAX_TOOLS = 100_000
_READING_VERBS = frozenset({"get", "list", "search"})
_CONJUNCTIONS = frozenset({"and", "or", "then", "but", "plus", "also", "n"})
# Names also join actions with no conjunction, as `search_replace` and `list_append` do.
_CHANGING_VERBS = frozenset(
    "add append apply cancel clear consume create del delete destroy drop edit erase execute incr insert mark modify "  # noqa: SIM905
    "move pop prepend purge push put refresh remove rename renew replace reset revoke rotate save send set submit "
    "sync trim update upsert write".split()
)
_JOINING_SIGN = re.compile(r"[&+]")
# The `extras` of a LangChain tool that providers read.
EXTRAS = {
    "anthropic": ("allowed_callers", "cache_control", "defer_loading", "eager_input_streaming", "input_examples"),
    "openai": ("async", "defer_loading"),
}


def check_size(tools: int, where: str = "The catalog") -> None:
    if tools > MAX_TOOLS:
        raise ConfigError(f"{where} has {tools:,} tools, which is over the limit of {MAX_TOOLS:,}. Split it.")


class OwnName(str):
    """The name that a tool's author gave it, which is what a pattern with no slash is about."""


class SharedName(OwnName):
    """An own name that another server's tool has too, so that it does not say which of them is meant."""


class AliasName(str):
    """A name that a tool was given to tell it from others. It may start with its server's, so no glob matches it."""


class UnsureName(str):
    """A name that a tool might have had, if every server had been up or we knew which one it is from."""


class InnerTools(frozenset[tuple[str, ...]]):
    """The tools that a tool calls, each by its names with its id first. A tool holds this as `inner_tools`."""


@dataclass(frozen=True)
class TextDelivery:
    """How to offer a tool that is shown as a line of text, and that another tool runs."""

    name: str
    """The name in that line, which providers need not accept as a tool's name."""
    runner: str
    """The id of the tool that runs it, which is bound on every call."""
    tag: str
    """The block of text in which such lines stand."""
    is_control: bool = False
    """Whether it is on an app's screen, where the model reads about it as a person does."""
    global_options: tuple[str, ...] = ()
    """The arguments that its signature leaves out, because its server's instructions give them once for all."""


@dataclass(frozen=True, eq=False)
class ToolSpec:
    server: str
    name: str
    description: str
    input_schema: Json
    tool: BaseTool | None = None
    """The tool that runs it. `None` for a definition that was read from a file."""
    extra: Json = field(default_factory=dict)
    """The rest of its MCP definition, such as `annotations`."""
    instructions: str = ""
    """What its server says about using its tools."""
    unsure_names: tuple[str, ...] = ()
    """Further names by which rules and stored macros may mean it."""
    unprefixed_name: str = ""
    """Its server's name for it, if a client library has put the server's name in front."""
    has_namesake: bool = False
    """Whether a tool outside its snapshot has its own name too: one of the agent's, or of a server that is down."""

    @property
    def own_name(self) -> str:
        return self.unprefixed_name or self.name

    @cached_property
    def id(self) -> str:
        return f"{self.server}/{self.name}"

    @cached_property
    def as_text(self) -> TextDelivery | None:
        """How the tool is delivered, if it says that it is never to be bound."""
        if self.tool and isinstance(delivery := vars(self.tool).get("as_text"), TextDelivery):
            return delivery
        return None

    @cached_property
    def inner_tools(self) -> InnerTools:
        if self.tool and isinstance(inner := vars(self.tool).get("inner_tools"), InnerTools):
            return inner
        return InnerTools()

    @cached_property
    def hands_off(self) -> bool:
        """Whether it passes the conversation to another agent. No request names that, so it is always bound."""
        return self.tool is not None and hands_off(self.tool)

    @cached_property
    def provider_extras(self) -> Json:
        return provider_extras(self.tool)

    @cached_property
    def needs_definition(self) -> bool:
        """Whether it works only if the provider has its definition, so that it is always bound."""
        extras = self.provider_extras  # these change who calls it or when, which `tools_call` cannot do
        return bool(extras.get("async")) or any(caller != "direct" for caller in extras.get("allowed_callers") or ())

    @cached_property
    def only_reads(self) -> bool:
        """Whether its server's hints, or else its name, show that it changes nothing."""
        return only_reads(self.name, self.extra.get("annotations"))

    @cached_property
    def may_run_unread(self) -> bool:
        return self.only_reads or (self.as_text is not None and self.as_text.is_control)

    @cached_property
    def text(self) -> str:
        return tidy(self.description)

    @cached_property
    def schema(self) -> Json:
        return distill(self.input_schema)

    @cached_property
    def checker(self) -> ArgumentChecker:
        return ArgumentChecker(self.input_schema, self.schema)

    @cached_property
    def digest(self) -> str:
        """A hash that changes when the tool's description or schema does."""
        text = json.dumps([self.description, self.schema], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of everything but the object that runs the tool."""
        extras, inner = repr(self.provider_extras), sorted(self.inner_tools)
        return fingerprint((_definition(self), self.as_text and vars(self.as_text), self.hands_off, extras, inner))

    def to_mcp(self) -> Json:
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.input_schema,
        } | self.extra


_definition = operator.attrgetter(*(each.name for each in fields(ToolSpec) if each.name != "tool"))


def only_reads(name: str, hints: Any) -> bool:
    """Whether a tool is known to change nothing. A wrong "no" costs only tokens, so any doubt gives that."""
    if not isinstance(hints, dict):
        hints = {}
    if hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True:
        return False
    if hints.get("readOnlyHint") is not None:
        return hints["readOnlyHint"] is True
    first, *rest = spaced(name).lower().split() or [""]
    if first not in _READING_VERBS or _JOINING_SIGN.search(name):
        return False
    return _CONJUNCTIONS.isdisjoint(rest) and _CHANGING_VERBS.isdisjoint(rest)


def provider_extras(tool: BaseTool | None) -> Json:
    """Return a tool's `extras` without the application's own, which need not be JSON and must not be stored."""
    extras = (tool and tool.extras) or {}
    return {key: value for key, value in extras.items() if any(key in keys for keys in EXTRAS.values())}
