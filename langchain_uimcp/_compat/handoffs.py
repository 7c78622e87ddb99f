"""Tells a tool that hands the conversation to another agent, for which LangGraph has no public mark."""

from langchain_core.tools import BaseTool

DESTINATION = "__handoff_destination"  # the metadata that langgraph-swarm and langgraph-supervisor set


def hands_off(tool: BaseTool) -> bool:
    """Whether one of those libraries built the tool, or its author gave it `metadata={"handoff": True}`."""
    metadata = tool.metadata or {}
    if "openWorldHint" in metadata:  # langchain-mcp-adapters has copied a server's annotations, whatever they hold
        return False
    return DESTINATION in metadata or metadata.get("handoff") is True
