"""What a thread's earlier requests have told the model, and what they no longer do."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, Policy, UIMCPMiddleware
from langchain_uimcp.catalog.tool import CatalogTool
from tests.support.model import Scripted, call, find
from tests.support.ways import demo_catalog

ADVICE = "Amounts are in cents."
SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}}


def agent_for(model, ran, policy, **options):
    def make(name, text):
        def run(**_):
            ran.append("".join(model.seen[-1].blocks))
            return "ok"

        metadata = {"mcp": {"server": {"name": "bank"}}}
        return StructuredTool(
            name=name, description=f"{text} {ADVICE}", args_schema=SCHEMA, func=run, metadata=metadata
        )

    texts = {"pay_rent": "Wires a landlord.", "tip_waiter": "Thanks the staff.", "fine_driver": "Punishes speeding."}
    catalog = Catalog([*(make(*each) for each in texts.items()), *demo_catalog()], embeddings=None)
    return create_agent(model, middleware=[UIMCPMiddleware(catalog, policy=policy, **options)])


@pytest.mark.parametrize("preset", ["cached", "directory"])
def test_a_servers_advice_comes_again_once_it_has_been_trimmed_away(preset):
    tip = call("tip_waiter", amount=5)
    script = [find("pay_rent"), "Found.", find("tip_waiter"), "Found.", tip, tip]
    ran, model = [], Scripted(script=script, insists=False)
    agent = agent_for(model, ran, Policy(preset=preset, top_k=0, listing_budget=300))
    first = agent.invoke({"messages": [HumanMessage("Hello")]})["messages"]
    both = agent.invoke({"messages": [*first, HumanMessage("Again")]})["messages"]
    assert "".join(model.seen[-1].blocks).count(ADVICE) == 1
    agent.invoke({"messages": [*both[len(first) :], HumanMessage("Go on")]})
    assert ran and all(ADVICE in request for request in ran)


@pytest.mark.parametrize("preset", ["cached", "directory"])
def test_a_signature_that_an_earlier_release_cut_is_unread(preset, monkeypatch):
    pay = call("pay_rent", amount=5)
    ran, model = [], Scripted(script=[find("pay_rent"), "Found.", pay, pay], insists=False)
    policy = Policy(preset=preset, top_k=0, listing_budget=300)
    with monkeypatch.context() as patch:
        cut = f'pay_rent(amount?: int) "{ADVICE}… (tools_find its name for more)"'
        patch.setattr(CatalogTool, "signature", lambda *_, **__: cut)
        first = agent_for(model, ran, policy).invoke({"messages": [HumanMessage("Hello")]})["messages"]
    agent_for(model, ran, policy).invoke({"messages": [*first, HumanMessage("Go on")]})
    assert ran and all("Wires a landlord." in request for request in ran)


@pytest.mark.parametrize(
    ("options", "line"), [({}, "Read first: pay_rent"), ({"read_only": ["pay_rent"]}, "pay_rent(amount?)")]
)
def test_an_appended_line_follows_read_only(options, line):
    def make(name):
        return StructuredTool(name=name, description="It moves money.", args_schema=SCHEMA, func=lambda **_: "ok")

    model = Scripted(script=["Hello."], insists=False)
    catalog = Catalog([make("pay_rent"), *(make(f"audit_{n}") for n in range(300))], embeddings=None)
    middleware = UIMCPMiddleware(catalog, policy=Policy(preset="directory", top_k=0, listing_budget=200), **options)
    create_agent(model, middleware=[middleware]).invoke({"messages": [HumanMessage("Use pay_rent")]})
    assert line in model.seen[0].blocks[-1]
