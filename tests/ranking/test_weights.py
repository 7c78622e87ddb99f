"""What the weights do that the benchmark sets cannot show. The optimizer's and warming's tests have the others."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, MCPOptimizer, Policy, bind_tools
from tests.support.model import Scripted
from tests.support.ways import demo_catalog


def explained(messages, tools=None, policy="lean", **options):
    return bind_tools(Scripted(), tools or demo_catalog(), policy=policy, **options).explain(messages)


def step(remark="", result="Done."):
    call = {"name": "list_teams", "args": {}, "id": "1"}
    return [HumanMessage("Hello"), AIMessage(remark, tool_calls=[call]), ToolMessage(result, tool_call_id="1")]


@pytest.mark.parametrize(
    "conversation",
    [
        pytest.param(lambda text: [HumanMessage(f"Merge the pull request by number, with {text}")], id="user"),
        pytest.param(lambda text: step(remark=f"Next comes {text}."), id="assistant"),
        pytest.param(lambda text: step(result=f"Next comes {text}."), id="result"),
        pytest.param(lambda text: [SystemMessage(f"Prefer {text}."), HumanMessage("Hello")], id="system"),
    ],
)
def test_a_tools_name_counts_for_more_than_its_words(conversation):
    named, worded = (explained(conversation(text))["create_gist"] for text in ("create_gist", "create gist"))
    assert named.bound and 1 - named.context < (1 - worded.context) / 2


@pytest.mark.parametrize("policy", ["lean", "directory"])
def test_a_request_still_counts_when_the_user_has_only_added_a_detail(policy):
    conversation = [HumanMessage("Create a gist"), AIMessage("Under which name?"), HumanMessage("notes.txt")]
    assert explained(conversation, policy=policy)["create_gist"].bound
    assert not explained(conversation[1:], policy=policy)["create_gist"].bound


def test_a_demoted_tool_loses_ground():
    text, schema = "Sow seeds. " * 30, {"properties": {}}
    tools = [StructuredTool(name=n, description=text, args_schema=schema, func=list) for n in ("sow", "sow_again")]
    assert MCPOptimizer().optimize(tools).demoted == ["local/sow_again"]
    plain, tuned = (explained("Seeds", Catalog(tools, embeddings=None), optimizer=o) for o in (None, MCPOptimizer()))
    assert tuned["sow_again"].context / tuned["sow"].context < plain["sow_again"].context / plain["sow"].context


def test_cached_sends_fewer_tools_ahead_where_later_calls_pay_more_to_read_them():
    def sent(cache_read):
        policy = Policy(preset="cached", providers={"default": {"cache_read": cache_read}})
        return sum(verdict.bound for verdict in explained("Merge the pull request", policy=policy))

    assert sent(1.0) < sent(0.1)
