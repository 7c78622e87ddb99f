"""A chat model that follows a script and keeps every request."""

import itertools
import json
import re
import uuid
from collections import Counter
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field


@dataclass
class Seen:
    messages: list
    tools: list
    options: dict
    before_hold: Any = None
    """The step's first request, if its reply was held."""

    @property
    def bound(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.tools if "function" in tool}

    @property
    def appended(self):
        blocks = [block for m in self.messages for block in re.findall(r"<tools>\n(.*?)\n</tools>", m.text, re.S)]
        return [line.partition("(")[0] for block in blocks for line in block.split("\n")]

    @property
    def opcodes(self):
        blocks = [b for m in self.messages for b in re.findall(r"<opcodes>\n(.*?)\n</opcodes>", m.text, re.S)]
        return [line for block in blocks for line in block.split("\n")]

    @property
    def shown(self):
        return {*self.bound, *self.appended} - {"tools_find", "tools_call"}

    @property
    def explained(self):
        """Each tool's definition or signature, as often as the request has it."""
        texts = [b for m in self.messages for _, b in re.findall(r"<(tools|opcodes)>\n(.*?)\n</\1>", m.text, re.S)]
        return Counter([*map(json.dumps, self.tools), *"\n".join(texts).split("\n"), *self._native])

    @property
    def _native(self):
        return [json.dumps(m.content) for m in self.messages if m.type == "system" and isinstance(m.content, list)]

    @property
    def conversation(self):
        """The messages without what was appended to them."""
        own = [m for m in self.messages if m.type != "system"]
        return [(m.type, m.id, re.split(r"\s*<(?:tools|opcodes|directory|instructions)", m.text)[0]) for m in own]

    @property
    def blocks(self):
        """The request as a provider's cache would see it."""
        messages = [
            json.dumps([m.type, m.content, m.name, [[c["name"], c["args"]] for c in getattr(m, "tool_calls", ())]])
            for m in self.messages
        ]
        return [json.dumps(self.tools), *messages]


def call(name, /, **args):
    return calls((name, args))


def calls(*pairs):
    return lambda _: AIMessage("", tool_calls=[{"name": n, "args": a, "id": uuid.uuid4().hex} for n, a in pairs])


def find(query):
    return call("tools_find", query=query)


def use(name, /, **args):
    """Calls a tool in the way that the request offers it, and fails if it does not."""

    def step(seen):
        assert name in seen.shown, f"{name} is not among {sorted(seen.shown)}"
        return (call(name, **args) if name in seen.bound else call("tools_call", name=name, arguments=args))(seen)

    return step


class Scripted(BaseChatModel):
    script: Any = Field(default_factory=list)
    seen: Any = Field(default_factory=list)
    provider: str = "scripted"
    insists: bool = True
    """Whether it answers a hold with the same calls. `seen` then has only the request that got through."""
    held: Any = Field(default_factory=list)
    replies: Any = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": self.provider, "ls_model_name": "script-1", "ls_model_type": "chat"}

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _next(self, messages, options):
        seen = Seen(list(messages), options.pop("tools", []), options)
        if self.insists and self._follows_hold(seen):
            self.held.append(self.seen.pop())
            seen.before_hold = self.held[-1].before_hold or self.held[-1]
            self.seen.append(seen)
            return self.replies[-1].model_copy(update={"id": None})
        self.seen.append(seen)
        self.replies.append(AIMessage(""))
        step = self.script.pop(0) if self.script else "Done."
        if isinstance(step, Exception):
            raise step
        reply = step(seen) if callable(step) else step
        self.replies[-1] = AIMessage(reply) if isinstance(reply, str) else reply
        return self.replies[-1]

    def _follows_hold(self, seen):
        if not (self.seen and self.replies and self.replies[-1].tool_calls):
            return False
        before = self.seen[-1]
        return seen.conversation == before.conversation and bool(seen.explained - before.explained)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self._next(messages, kwargs))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._next(messages, kwargs)
        chunks = [AIMessageChunk(word) for word in re.findall(r"\S+\s*", reply.text)]
        for index, each in enumerate(reply.tool_calls):
            text = json.dumps(each["args"])
            parts = [
                {"name": each["name"], "id": each["id"], "args": ""},
                {"args": text[:9]},
                {"args": text[9:]},
            ]
            chunks += [AIMessageChunk("", tool_call_chunks=[{"index": index, **part}]) for part in parts]
        chunks.append(AIMessageChunk("", usage_metadata=reply.usage_metadata))
        yield from (ChatGenerationChunk(message=chunk) for chunk in chunks)


def assert_each_extends_the_last(requests):
    assert len(requests) > 1
    for earlier, later in itertools.pairwise(requests):
        assert later.blocks[: len(earlier.blocks)] == earlier.blocks
