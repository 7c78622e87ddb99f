"""Way 2: one node before the model in a graph of your own."""

from langgraph.graph import START, StateGraph
from langgraph.prebuilt import tools_condition
from scripted_model import TOOLS, ScriptedModel

from langchain_uimcp import UIMCPNode, UIMCPState

uimcp = UIMCPNode(TOOLS)
bound = uimcp.bind_tools(ScriptedModel())

graph = StateGraph(UIMCPState)
graph.add_node("uimcp", uimcp)
graph.add_node("model", lambda state: {"messages": [bound.invoke(state)]})
graph.add_node("tools", uimcp.tool_node())
graph.add_edge(START, "uimcp")
graph.add_edge("uimcp", "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "uimcp")

state = graph.compile().invoke({"messages": "What should I pack for Lyon?"})
print(state["messages"][-1].text)
