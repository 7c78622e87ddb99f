"""Way 3: no graph, and `bind_tools` in place of `model.bind_tools`."""

from langchain_core.messages import HumanMessage
from scripted_model import TOOLS, ScriptedModel

from langchain_uimcp import bind_tools

bound = bind_tools(ScriptedModel(), TOOLS)
tools = {tool.name: tool for tool in bound.tools}

messages = [HumanMessage("What should I pack for Lyon?")]
while (reply := bound.invoke(messages)).tool_calls:
    messages += [reply, *(tools[call["name"]].invoke(call) for call in reply.tool_calls)]
print(reply.text)
