"""An agent runs a command-line app that was scanned from its source."""

import tempfile
from pathlib import Path

from langchain.agents import create_agent
from scripted_model import TOOLS, OpcodeModel

from langchain_uimcp import Registry, UIMCPMiddleware

with tempfile.TemporaryDirectory() as folder, Registry(TOOLS, grants="tasks") as registry:
    registry.register_app(Path(__file__).parent / "tasks_cli/tasks.py", cwd=folder)
    model = OpcodeModel(opcodes='tasks#add("Buy milk", priority="high"); tasks#list')
    agent = create_agent(model, middleware=[UIMCPMiddleware(registry.catalog)])
    print(agent.invoke({"messages": "Add an urgent task to buy milk, then show all tasks."})["messages"][-1].text)
