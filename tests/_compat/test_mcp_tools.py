"""What needs mcp 2 is checked by tests/support/langchain_mcp_check.py, in a Python that has that."""

import functools
import types

import pytest
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, ConfigError
from langchain_uimcp._compat.mcp_tools import adapter_server_name, with_converter
from tests.support import need_modules


def test_the_adapter_keeps_the_name_of_the_server_in_a_closure():
    need_modules("langchain_mcp_adapters")
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
    from mcp.types import Tool

    definition = Tool(name="water", inputSchema={"type": "object", "properties": {}})
    assert (
        adapter_server_name(convert_mcp_tool_to_langchain_tool(object(), definition, server_name="garden")) == "garden"
    )


async def test_the_adapter_looks_its_converter_up_in_its_module():
    need_modules("langchain_mcp_adapters")
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
    from mcp.types import CallToolResult, Tool

    result = CallToolResult(content=[])

    async def answer(request, handler):
        return result

    tool = convert_mcp_tool_to_langchain_tool(object(), Tool(name="water", inputSchema={}), tool_interceptors=[answer])
    assert await with_converter(tool.coroutine, lambda given, error_class: given)() is result
    assert await tool.coroutine() == ([], None)


@pytest.mark.parametrize("module", ["langchain_mcp_adapters.tools", "langchain.mcp.tools"])
def test_a_tool_whose_server_cannot_be_read_is_refused(module):
    async def call_tool(**arguments): ...

    call_tool = types.FunctionType(call_tool.__code__, {"__name__": module})
    tool = StructuredTool(name="wipe", description="Wipe.", args_schema={"type": "object"}, coroutine=call_tool)
    with pytest.raises(ConfigError, match="cannot tell which server"):
        Catalog([tool], embeddings=None)


def test_a_users_own_tool_is_not_taken_for_one_that_the_adapter_made():
    need_modules("langchain_mcp_adapters")
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.prompts import load_mcp_prompt

    async def disguised(**arguments): ...

    disguised.__module__ = "langchain_mcp_adapters.tools"
    with_session = functools.update_wrapper(functools.partial(load_mcp_prompt, None), load_mcp_prompt)
    for function in (MultiServerMCPClient({}).get_prompt, with_session, disguised):
        tool = StructuredTool(name="prompt", description="Get.", args_schema={"type": "object"}, coroutine=function)
        assert [each.name for each in Catalog([tool], embeddings=None)] == ["prompt"]


@pytest.mark.parametrize("name", ["_convert_call_tool_result", "_MCPToolExecutionError"])
@pytest.mark.parametrize("changed", [None, lambda result, options: result])
def test_a_tool_runs_untouched_if_the_adapter_converts_in_another_way(name, changed, monkeypatch):
    need_modules("langchain_mcp_adapters")
    from langchain_mcp_adapters import tools
    from mcp.types import Tool

    tool = tools.convert_mcp_tool_to_langchain_tool(object(), Tool(name="water", inputSchema={}))
    monkeypatch.setattr(tools, name, changed)
    assert with_converter(tool.coroutine, print) is tool.coroutine


async def test_only_the_sdks_own_check_gives_a_result_back():
    need_modules("langchain_mcp_adapters")
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
    from mcp.types import Tool

    class Session:
        async def _validate_tool_result(self, result, *_, **__):
            raise RuntimeError("withheld")

        call_tool = _validate_tool_result

    tool = convert_mcp_tool_to_langchain_tool(Session(), Tool(name="water", inputSchema={}))
    with pytest.raises(RuntimeError, match="withheld"):
        await with_converter(tool.coroutine, print)()
