"""CPU time for a model call as one thread grows, beside LangChain's tool search, and memory as threads pass."""

import gc
import json
import statistics
import time
import tracemalloc
import warnings
from unittest.mock import patch

from common import DEMO, print_table, read_lines
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.tool_search import ToolSearchMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from langchain_uimcp import Catalog, UIMCPMiddleware
from langchain_uimcp._compat.chat_model import TranslatingChatModel as Translating

warnings.filterwarnings("ignore", ".*beta")
MARKS = (60, 300, 990)  # the same point of the 30-turn script each time
SCRIPT = read_lines(DEMO / "conversation.jsonl")[0]["turns"]
AGENTS = {
    "no middleware": lambda _: [],
    "langchain-dispatch": lambda tools: [ToolSearchMiddleware(searchable_tools=tools, loading="dispatch")],
    "`directory`": lambda _: [UIMCPMiddleware(policy="directory", embeddings=None)],
    "`lean`": lambda _: [UIMCPMiddleware(policy="lean", embeddings=None)],
}


class Model(BaseChatModel):
    """Makes the turn's recorded calls, through the dispatcher if there is one."""

    waiting: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        names = [tool["function"]["name"] if isinstance(tool, dict) else tool.name for tool in tools]
        return self.bind(dispatcher=next((name for name in names if name in ("tools_call", "call_tool")), None))

    def _generate(self, messages, stop=None, dispatcher=None, **kwargs):
        calls = []
        if self.waiting:
            name, args = self.waiting.pop(0)
            name, args = (dispatcher, {"name": name, "arguments": args}) if dispatcher else (name, args)
            calls = [{"name": name, "args": args, "id": str(len(messages))}]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done.", tool_calls=calls))])


class Clock(AgentMiddleware):
    """Times each model step, less the chat model's own run but for our translating inside it."""

    def __init__(self):
        self.times = []

    def wrap_model_call(self, request, handler):
        self.times.append(0)
        return timed(handler, self.times, 1)(request)


def timed(function, times, sign):
    def run(*args, **kwargs):
        started = time.thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            times[-1] += sign * (time.thread_time() - started)

    return run


class Thread:
    """One agent's thread, which can be played again from any point."""

    def __init__(self, make):
        catalog = Catalog.from_file(DEMO / "catalog.json", embeddings=None, call=lambda *_: "ok")
        self.names, self.model, self.clock, tools = catalog.names, Model(), Clock(), list(catalog)
        self.agent = create_agent(self.model, tools, middleware=[self.clock, *make(tools)])
        self.state = {"messages": []}

    def play(self, turn, thread="long"):
        self.model.waiting = [(self.names[call["tool"]], call["args"]) for call in turn["calls"]]
        given = self.state | {"messages": [*self.state["messages"], HumanMessage(turn["user"])]}
        with (
            patch.object(BaseChatModel, "invoke", timed(BaseChatModel.invoke, self.clock.times, -1)),
            patch.object(Translating, "_translated", timed(Translating._translated, self.clock.times, 1)),
        ):
            self.state = self.agent.invoke(given, {"configurable": {"thread_id": thread}})


def times():
    """Return each agent's median time at each mark. They take turns, so that the machine's load hits them alike."""
    threads = {label: Thread(make) for label, make in AGENTS.items()}
    medians = {label: [] for label in threads}
    for turns in range(len(SCRIPT), MARKS[-1] + 1, len(SCRIPT)):
        for turn in SCRIPT:
            for thread in threads.values():
                thread.play(turn)
        for label, thread in threads.items():
            if turns in MARKS:
                medians[label].append(1000 * statistics.median(thread.clock.times))
            thread.clock.times.clear()
    print(f"Our state at the end: {len(json.dumps(threads['`directory`'].state['uimcp'])):,} bytes")
    return medians


def memory():
    """Print the memory that one agent holds after 100 short threads and after 1,000, each with other words."""
    thread, held = Thread(AGENTS["`directory`"]), {}
    tracemalloc.start()
    for number in range(1, 1001):
        thread.state, turn = {"messages": []}, SCRIPT[number % len(SCRIPT)]
        thread.play(turn | {"user": f"{turn['user']} ({number})"}, str(number))
        thread.clock.times.clear()
        if number in (100, 1000):
            gc.collect()
            held[number] = tracemalloc.get_traced_memory()[0] / 1e6
    print(f"Memory after 100 threads: {held[100]:.1f} MB; after 1,000: {held[1000]:.1f} MB")


if __name__ == "__main__":
    medians = times()
    plain = medians.pop("no middleware")
    own = {label: [a - b for a, b in zip(each, plain, strict=True)] for label, each in medians.items()}
    peer = own["langchain-dispatch"]
    rows = [[label, *(f"{a:.1f} ms ({a / b:.2f})" for a, b in zip(own[label], peer, strict=True))] for label in own]
    print_table("The middleware's CPU time for a model call", ["", *(f"turn {mark}" for mark in MARKS)], rows)
    memory()
