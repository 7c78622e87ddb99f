"""Way 1: one argument to `create_agent`."""

from langchain.agents import create_agent
from scripted_model import TOOLS, ScriptedModel

from langchain_uimcp import UIMCPMiddleware

uimcp = UIMCPMiddleware()
agent = create_agent(ScriptedModel(), TOOLS, middleware=[uimcp])

state = agent.invoke({"messages": "What should I pack for Lyon?"})
print(uimcp.explain(state))
print(state["messages"][-1].text)
