"""What the examples run on, so that they need no key. Put a real chat model and your own tools in its place."""

import uuid
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, StructuredTool, tool


@tool
def get_forecast(city: str) -> str:
    """Get tomorrow's weather forecast for a city."""
    return f"Rain in {city}."


def _filler(verb: str, noun: str) -> BaseTool:
    def run(record_id: str) -> str:
        return "ok"

    return StructuredTool.from_function(run, name=f"{verb}_{noun}", description=f"{verb.title()} one {noun}.")


NOUNS = ["invoice", "ticket", "customer", "order", "report", "user", "team", "release", "meeting", "contract"]
TOOLS = [
    get_forecast,
    *(_filler(verb, noun) for noun in NOUNS for verb in ("get", "create", "update", "delete")),
]


class ScriptedModel(BaseChatModel):
    """Searches for the forecast unless it has that tool, calls it, and answers. It prints what it is sent."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self.bind(tools=tools)

    def _generate(self, messages: list[BaseMessage], stop: Any = None, **kwargs: Any) -> ChatResult:
        names = [each["function"]["name"] if isinstance(each, dict) else each.name for each in kwargs["tools"]]
        print(f"sent {len(names)} tools:", ", ".join(names[:4]) + ", ..." * (len(names) > 4))
        if messages[-1].name == "get_forecast":
            reply = AIMessage(f"Take an umbrella. {messages[-1].text}")
        else:
            known = "get_forecast" in names
            name, args = ("get_forecast", {"city": "Lyon"}) if known else ("tools_find", {"query": "weather"})
            reply = AIMessage("", tool_calls=[{"name": name, "args": args, "id": uuid.uuid4().hex}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class OpcodeModel(ScriptedModel):
    """Runs the opcodes that it was made with, and answers with their result. It prints those that it is shown."""

    opcodes: str

    def _generate(self, messages: list[BaseMessage], stop: Any = None, **kwargs: Any) -> ChatResult:
        if messages[-1].name == "run_opcodes":
            reply = AIMessage(messages[-1].text.partition("\n\n<opcodes>")[0])
        else:
            print(messages[-1].text)
            call = {"name": "run_opcodes", "args": {"opcodes": self.opcodes}, "id": uuid.uuid4().hex}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])
