"""Stands in for the model in a replay."""

import hashlib
import itertools
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from pydantic import SkipValidation

from langchain_uimcp._compat.chat_model import NamedProviderModel
from langchain_uimcp.catalog.tool import CatalogTool, definition_of
from langchain_uimcp.comparison.logs.conversation import Call, Turn, last_held_back
from langchain_uimcp.comparison.logs.request_reader import OfferedTools
from langchain_uimcp.comparison.replay.history import History
from langchain_uimcp.schema.walk import DEFS, Json

LOOKS_UP_ONE_IN = 4
"""Of the tools that are listed by name alone, this share counts as having arguments that the name does not suggest."""


class Player:
    """Makes each recorded call as soon as the request explains its tool, or lists enough of it for a guess.

    It looks a listed tool up by name if the listing tells it to, or if it cannot guess. For any other it searches:
    with the recorded queries, or else the user's words, and last by the exact name. That last resort is a miss, since
    a real model would not have known the name. It repeats the calls of a held reply, and a guess that was refused.
    """

    def __init__(self, tools: Mapping[str, CatalogTool]) -> None:
        self._tools = tools
        self._ids = itertools.count(1)
        self.begin_conversation()
        self.begin_turn(Turn(""))

    def begin_conversation(self) -> None:
        self.misses, self._knowledge = 0, KnownWords()

    def begin_turn(self, turn: Turn) -> None:
        self._turn, self._calls, self._tries = turn, deque(turn.calls), 0
        self._made: dict[str, Call] = {}
        self._guessed: set[str] = set()
        self._knowledge.hear(turn.user)

    def reply(self, offer: OfferedTools, messages: Sequence[BaseMessage]) -> AIMessage:
        self._calls.extendleft(reversed(self._calls_to_repeat(messages)))
        self._made, self._guessed = {}, set()
        while self._calls:
            call = self._calls[0]
            if self._can_make(call, offer):
                return AIMessage("", tool_calls=[self._make(each, offer) for each in self._ready(offer)])
            if search := self._search_for(call, offer):
                return AIMessage("", tool_calls=[search])
            self._calls.popleft()
            self._tries = 0
        return AIMessage(self._turn.assistant or "Done.")

    def _search_for(self, call: Call, offer: OfferedTools) -> Json | None:
        """Return the next search for a call's tool, or `None` if none is left to try."""
        name = self._tools[call.tool].name
        queries = [*(call.queries or [self._turn.user.strip() or "?"]), name]
        if not offer.search_tool or self._tries >= len(queries):
            return None
        query = queries[self._tries]
        self._tries += 1
        if name in offer.listed:
            query = name
        elif self._tries == len(queries):
            self.misses += 1
        return self._call(offer.search_tool, {"query": query})

    def _calls_to_repeat(self, messages: Sequence[BaseMessage]) -> list[Call]:
        since_reply = itertools.takewhile(lambda message: message.type != "ai", reversed(messages))
        answered = {message.tool_call_id for message in since_reply if isinstance(message, ToolMessage)}
        held = self._made.keys() - answered
        refused = self._guessed & last_held_back(messages).keys()
        return [replace(call, parallel=True) for key, call in self._made.items() if key in held or key in refused]

    def _can_make(self, call: Call, offer: OfferedTools) -> bool:
        entry = self._tools[call.tool]
        if entry.name in offer.names:
            return True
        if entry.name not in offer.listed or self._is_told_to_read(entry, offer):
            return False
        return self._knowledge.can_guess(entry, offer.listed[entry.name], call.args)

    def _is_told_to_read(self, entry: CatalogTool, offer: OfferedTools) -> bool:
        return entry.name in offer.read_first

    def _ready(self, offer: OfferedTools) -> list[Call]:
        ready, self._tries = [self._calls.popleft()], 0
        while self._calls and self._calls[0].parallel and self._can_make(self._calls[0], offer):
            ready.append(self._calls.popleft())
        return ready

    def _make(self, call: Call, offer: OfferedTools) -> Json:
        entry = self._tools[call.tool]
        made = self._call(*offer.call(entry.name, call.args))
        self._knowledge.remember(entry, call.args)
        self._made[made["id"]] = call
        if entry.name not in offer.names:
            self._guessed.add(made["id"])
        return made

    def _call(self, name: str, args: Json) -> Json:
        return {"name": name, "args": args, "id": f"call_{next(self._ids)}"}


class ReplayModel(NamedProviderModel):
    """A chat model whose replies come from a `Player`."""

    player: SkipValidation[Player]
    history: SkipValidation[History]
    model: str = ""
    """The model whose row of the provider table is played."""

    @property
    def _llm_type(self) -> str:
        return self.model or "replay"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[definition_of(tool) for tool in tools])

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        self.history.read(messages)
        reply = self.player.reply(self.history.offer(kwargs.get("tools", ()), run_manager.metadata), messages)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class KnownWords:
    """What the scripted model has seen spelt out in one conversation, and so when it may call a tool unread.

    The script knows the recorded arguments, which a real model does not. So it guesses only where all that it would
    have to spell exactly is in front of it, and otherwise looks the tool up.
    """

    def __init__(self) -> None:
        self._heard: set[str] = set()
        self._written: dict[str, set[str]] = defaultdict(set)

    def hear(self, text: str) -> None:
        self._heard |= _words(text)

    def remember(self, entry: CatalogTool, arguments: Json) -> None:
        self._written[entry.id] |= _exact_words(entry, arguments)

    def can_guess(self, entry: CatalogTool, line: str, arguments: Json) -> bool:
        """Return whether the call can be written from the tool's line, which is empty for a bare name."""
        names = _words(" ".join(arguments))
        known = _words(line) | self._written[entry.id]
        if not line and _is_suggestive(entry.name):
            known |= names
        return names <= known and _exact_words(entry, arguments) <= known | self._heard


def _is_suggestive(name: str) -> bool:
    """Return whether a name counts as giving its arguments away. No rule can tell, so a hash picks, always alike."""
    return hashlib.sha256(name.encode()).digest()[0] % LOOKS_UP_ONE_IN > 0


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _exact_words(entry: CatalogTool, arguments: Json) -> set[str]:
    """Return the words of the declared keys and the choices that the arguments use."""
    root = entry.spec.schema

    def used(node: Json, value: Any, followed: frozenset[str] = frozenset()) -> Iterator[str]:
        if (name := node.get("$ref", "").removeprefix(DEFS)) and name not in followed:
            yield from used(root.get("$defs", {}).get(name, {}), value, followed | {name})
        for option in (*node.get("anyOf", ()), *node.get("oneOf", ())):
            yield from used(option, value, followed)
        if isinstance(value, dict):
            for key in value.keys() & node.get("properties", {}).keys():
                yield key
                yield from used(node["properties"][key], value[key])
        elif isinstance(value, list) and node.get("items"):
            for item in value:
                yield from used(node["items"], item)
        elif isinstance(value, str) and value in node.get("enum", ()):
            yield value

    return _words(" ".join(used(root, arguments)))
