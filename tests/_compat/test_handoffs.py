import importlib

import pytest

from langchain_uimcp._compat.tool import HANDOFF_DESTINATION


@pytest.mark.parametrize("package", ["langgraph_swarm", "langgraph_supervisor"])
def test_a_hand_off_tool_is_marked_in_its_metadata(package):
    tool = importlib.import_module(package).create_handoff_tool(agent_name="billing", name="ask")
    assert tool.metadata[HANDOFF_DESTINATION] == "billing"
