"""The three ways in behind one face, each written as the docs show it."""

import asyncio
import functools
import operator

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessageChunk, HumanMessage, ToolMessage, message_chunk_to_message
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import tools_condition

from langchain_uimcp import Catalog, UIMCPMiddleware, UIMCPNode, UIMCPState, bind_tools
from tests.support import DEMO

WAYS = ["middleware", "node", "bind_tools"]
GRAPH_WAYS = WAYS[:2]


def demo_catalog(ran=None, embeddings=None):
    """Ninety tools that add `(id, arguments)` to `ran`."""

    def run(tool, arguments):
        if ran is not None:
            ran.append((tool, arguments))
        return f"{tool} done"

    return Catalog.from_file(DEMO / "catalog.json", embeddings=embeddings, call=run)


def react_graph(node, model, state=UIMCPState, tool_node=None, **bind):
    bound = node.bind_tools(model, **bind)
    graph = StateGraph(state)
    graph.add_node("uimcp", node)
    graph.add_node("model", bound | RunnableLambda(lambda reply: {"messages": [reply]}))
    graph.add_node("tools", tool_node or node.tool_node())
    graph.add_edge(START, "uimcp")
    graph.add_edge("uimcp", "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "uimcp")
    return graph


class Delegating(AgentMiddleware):
    """Middleware that stands in front of another, as one that times or logs it does."""

    def __init__(self, inner):
        self.inner, self.state_schema, self.tools = inner, inner.state_schema, inner.tools

    def wrap_model_call(self, request, handler):
        return self.inner.wrap_model_call(request, handler)

    def wrap_tool_call(self, request, handler):
        return self.inner.wrap_tool_call(request, handler)


class Agent:
    def __init__(self, way, model, tools, *, saver=None, threads=None, store=None, **options):
        self.way, self.graph, self.chunks = way, None, []
        self.threads = {} if threads is None else threads
        saver = saver or InMemorySaver()
        if not isinstance(tools, Catalog):
            options.setdefault("embeddings", None)
        if way == "middleware":
            given = isinstance(tools, Catalog)
            self.uimcp = UIMCPMiddleware(tools if given else None, **options)
            self.graph = create_agent(
                model, [] if given else tools, middleware=[self.uimcp], checkpointer=saver, store=store
            )
        elif way == "node":
            self.uimcp = UIMCPNode(tools, **options)
            self.graph = react_graph(self.uimcp, model).compile(checkpointer=saver, store=store)
        else:
            self.uimcp = bind_tools(model, tools, store=store, **options)

    def config(self, thread="main", callbacks=None, **configurable):
        return {"configurable": {"thread_id": thread, **configurable}, "callbacks": callbacks}

    def state(self, thread="main"):
        return self.graph.get_state(self.config(thread)).values if self.graph else {"messages": self.threads[thread]}

    def results(self, thread="main"):
        return [message for message in self.state(thread)["messages"] if isinstance(message, ToolMessage)]

    def say(self, text, mode="invoke", thread="main", **config):
        """`mode` is invoke, stream, ainvoke or astream."""
        if mode.startswith("a"):
            return asyncio.run(self.asay(text, mode, thread, **config))
        request, config = {"messages": [HumanMessage(text)]}, self.config(thread, **config)
        if self.graph and mode == "stream":
            self.chunks += [chunk for chunk, _ in self.graph.stream(request, config, stream_mode="messages")]
        elif self.graph:
            self.graph.invoke(request, config)
        else:
            messages = self.threads.setdefault(thread, [])
            messages += request["messages"]
            while messages[-1].type != "ai":
                chunks = list(self.uimcp.stream(messages, config)) if mode == "stream" else None
                messages.append(self._whole(chunks) if chunks else self.uimcp.invoke(messages, config))
                messages += [self._tool(call).invoke(call, config) for call in messages[-1].tool_calls]
        return self.state(thread)["messages"]

    async def asay(self, text, mode="ainvoke", thread="main", **config):
        request, config = {"messages": [HumanMessage(text)]}, self.config(thread, **config)
        if self.graph and mode == "astream":
            self.chunks += [c async for c, _ in self.graph.astream(request, config, stream_mode="messages")]
        elif self.graph:
            await self.graph.ainvoke(request, config)
        else:
            messages = self.threads.setdefault(thread, [])
            messages += request["messages"]
            while messages[-1].type != "ai":
                chunks = [c async for c in self.uimcp.astream(messages, config)] if mode == "astream" else None
                messages.append(self._whole(chunks) if chunks else await self.uimcp.ainvoke(messages, config))
                messages += [await self._tool(call).ainvoke(call, config) for call in messages[-1].tool_calls]
        return self.state(thread)["messages"]

    def _tool(self, call):
        return {tool.name: tool for tool in self.uimcp.tools}[call["name"]]

    def _whole(self, chunks):
        self.chunks += chunks
        whole = functools.reduce(operator.add, chunks)
        return message_chunk_to_message(whole) if isinstance(whole, AIMessageChunk) else whole
