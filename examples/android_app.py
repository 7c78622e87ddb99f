"""An agent operates an Android app, here on a fake device. It needs the [android] extra.

For a real one, start `adb`, open the app, and leave out `**device.settings`.
"""

from pathlib import Path

from fake_adb import FakeAdb, View
from langchain.agents import create_agent
from scripted_model import TOOLS, OpcodeModel

from langchain_uimcp import Registry, UIMCPMiddleware

name, greeting = View("EditText", "name"), View("TextView", "greeting")
button = View("Button", "greet", "Say hello", on_tap=lambda: setattr(greeting, "text", f"Hello, {name.text}!"))
screens = {"org.example.greeter.MainActivity": [name, button, greeting]}

with FakeAdb("org.example.greeter", screens) as device, Registry(TOOLS, grants="greeter") as registry:
    registry.register_app(Path(__file__).parent / "greeter_android", "greeter", **device.settings)
    model = OpcodeModel(opcodes='greeter#name("world"); greeter#greet')
    agent = create_agent(model, middleware=[UIMCPMiddleware(registry.catalog)])
    print(agent.invoke({"messages": "Enter who to greet, the world, and say hello."})["messages"][-1].text)
