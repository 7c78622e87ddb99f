"""The ways of delivering tools to a model. Each is one pure function from a `DeliveryInput` to a `Delivery`."""

from collections.abc import Callable

from langchain_uimcp.prompt.appending import append_tools
from langchain_uimcp.prompt.directory import list_tools
from langchain_uimcp.prompt.prompt import Delivery, DeliveryInput
from langchain_uimcp.prompt.rebinding import bind_every_tool, rebind_tools
from langchain_uimcp.ranking.policy import Mode

DELIVERIES: dict[Mode, Callable[[DeliveryInput], Delivery]] = {
    "lean": rebind_tools,
    "paper": rebind_tools,
    "cached": append_tools,
    "directory": list_tools,
    "off": bind_every_tool,
}
