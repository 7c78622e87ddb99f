"""A closure that cannot be read never counts as harmless."""

from langchain_uimcp._compat.closures import captured_values
from langchain_uimcp._compat.mcp_tools import may_have_interceptors


def test_a_closure_is_read_whole_or_not_at_all():
    def read():
        return first, second

    first = 1
    assert captured_values(read) is None and captured_values(print) is None
    second = 2
    assert captured_values(read) == {"first": 1, "second": 2}


def test_an_adapter_tool_that_keeps_its_interceptors_elsewhere_is_taken_to_have_some():
    def call_tool():
        pass

    assert not may_have_interceptors(call_tool)
    call_tool.__module__ = "langchain_mcp_adapters.tools"
    assert may_have_interceptors(call_tool)
