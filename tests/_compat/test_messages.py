import pickle

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from pydantic import BaseModel

from langchain_uimcp._compat.messages import updated


def test_a_model_keeps_nothing_that_the_copy_leaves_out():
    assert set(BaseModel.__slots__) == {
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    }


@pytest.mark.parametrize("message", [AIMessage("a", extra=1), AIMessageChunk("a"), ToolMessage("a", tool_call_id="c")])
def test_it_equals_pydantics_copy_and_leaves_the_original(message):
    before = message.model_dump()
    copy, expected = updated(message, {"name": "n"}), message.model_copy(update={"name": "n"})
    assert copy.model_dump() == expected.model_dump() and type(copy) is type(message)
    assert pickle.loads(pickle.dumps(copy)) == copy
    copy.content, copy.other = "b", 2
    assert message.model_dump() == before
