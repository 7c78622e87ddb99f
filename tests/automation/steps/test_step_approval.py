"""An agent's own approval rules hold for the steps of macros and opcodes."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langchain_uimcp import Catalog, Macros, UIMCPMiddleware
from tests.support.model import Scripted, call
from tests.support.ways import GRAPH_WAYS, Agent

THREAD = {"configurable": {"thread_id": "t"}}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}
STEPS = 'notes#new; notes#title("a")'
TITLED = ["new", ("title", {"text": "a"})]


def edit(text):
    return {"type": "edit", "edited_action": {"name": "notes#title", "args": {"text": text}}}


def answer_all(agent, decision, is_async=False):
    """Returns each question that was asked, and what the model was told."""
    invoke = (lambda *given: asyncio.run(agent.ainvoke(*given))) if is_async else agent.invoke
    state, asked = invoke({"messages": "Go"}, THREAD), []
    while "__interrupt__" in state:
        asked.append(state["__interrupt__"][0].value)
        state = invoke(Command(resume=decision if "type" in asked[-1] else {"decisions": [decision]}), THREAD)
    return asked, state["messages"][-2].text


@pytest.fixture
def reviewed(open_notes):
    def make(*reviews, made=None, saver=InMemorySaver, **options):
        registry = open_notes(Catalog(embeddings=None), **{"grants": "notes", **options})
        macros = Macros(registry)
        macros.promote('macro draft\nnotes#new\nnotes#title("a")')
        model = Scripted(script=[made or call("draft")])
        middleware = [*reviews, UIMCPMiddleware(registry.catalog, macros=macros)]
        return create_agent(model, middleware=middleware, checkpointer=saver())

    return make


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("key", ["notes#title", "notes/title", "notes_title", "title", "notes/t*", "notes:fill"])
def test_the_agents_rule_holds_whatever_the_registry_has(reviewed, notes, key, mode):
    review = HumanInTheLoopMiddleware({key: True}, interrupt_mode=mode)
    (asked,), _ = answer_all(reviewed(review, interrupt_on={"other": True}), edit("b"))
    assert ("type" in asked) == (mode == "per_call") and notes.ran == ["new", ("title", {"text": "b"})]


def test_the_registrys_rule_holds_under_a_former_name(reviewed, notes):
    asked, _ = answer_all(reviewed(interrupt_on={"notes_title": True}), REJECT)
    assert len(asked) == 1 and notes.ran == ["new"]


@pytest.mark.parametrize(("text", "questions"), [("a", 1), ("b", 0)])
def test_when_decides(reviewed, notes, text, questions):
    rule = {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["args"]["text"] == text}
    asked, _ = answer_all(reviewed(HumanInTheLoopMiddleware({"title": rule})), APPROVE)
    assert len(asked) == questions and notes.ran == TITLED


def test_a_rule_for_run_opcodes_reads_a_macros_step_as_an_opcode(reviewed, notes):
    rule = {"allowed_decisions": ["reject"], "when": lambda request: "title" in request.tool_call["args"]["opcodes"]}
    asked, _ = answer_all(reviewed(HumanInTheLoopMiddleware({"uimcp/*": rule})), REJECT)
    assert len(asked) == 1 and notes.ran == ["new"]


def test_several_rules_ask_once_and_allow_only_what_all_do(reviewed, notes):
    class Second(HumanInTheLoopMiddleware):
        pass

    reviews = HumanInTheLoopMiddleware({"title": True}), Second({"notes/title": {"allowed_decisions": ["approve"]}})
    (asked,), told = answer_all(reviewed(*reviews, interrupt_on={"notes:fill": True}), edit("b"))
    assert asked["review_configs"][0]["allowed_decisions"] == ["approve"]
    assert notes.ran == ["new"] and "was not run" in told


@pytest.mark.parametrize("key", ["notes_title", "notes#title", "notes:fill", "*"])
@pytest.mark.parametrize("made", [call("notes#title", text="a"), call("run_opcodes", opcodes='notes#title("a")')])
def test_one_step_is_asked_about_once(reviewed, notes, key, made):
    review = HumanInTheLoopMiddleware({key: True})
    asked, _ = answer_all(reviewed(review, made=made, interrupt_on=review), APPROVE)
    assert len(asked) == 1 and notes.ran == TITLED[1:]


def test_a_macro_is_asked_about_once(reviewed, notes):
    asked, _ = answer_all(reviewed(HumanInTheLoopMiddleware({"macros/*": True}), interrupt_on={"draft": True}), APPROVE)
    assert len(asked) == 1 and notes.ran == TITLED


@pytest.mark.parametrize("approve", [None, lambda action: False])
def test_the_agents_rule_grants_nothing(reviewed, notes, approve):
    answer_all(reviewed(HumanInTheLoopMiddleware({"title": True}), grants="notes#new", approve=approve), APPROVE)
    assert TITLED[1] not in notes.ran


def test_the_registrys_function_does_not_answer_for_the_agents_rule(reviewed, notes):
    agent = reviewed(HumanInTheLoopMiddleware({"title": True}), saver=lambda: None, approve=lambda action: True)
    assert "with a checkpointer" in answer_all(agent, APPROVE)[1] and notes.ran == ["new"]


class AsksAboutText(HumanInTheLoopMiddleware):
    """Its rules are made for each reply, so `interrupt_on` says nothing."""

    def after_model(self, state, runtime):
        rules = {each["name"]: True for each in state["messages"][-1].tool_calls if "text" in each["args"]}
        return HumanInTheLoopMiddleware(rules).after_model(state, runtime)


class ForbidsText(HumanInTheLoopMiddleware):
    def wrap_tool_call(self, request, handler):
        if request.tool_call["args"].get("text") in self.forbidden:
            return ToolMessage("No.", tool_call_id=request.tool_call["id"])
        return super().wrap_tool_call(request, handler)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("decision", [APPROVE, REJECT, edit("a")])
def test_a_subclass_decides_by_its_own_hooks(reviewed, notes, decision, is_async):
    asked, _ = answer_all(reviewed(AsksAboutText({})), decision, is_async)
    assert len(asked) == 1 and notes.ran == (["new"] if decision is REJECT else TITLED)


def test_a_subclass_can_refuse_a_step(reviewed, notes):
    review = ForbidsText({})
    review.forbidden = ["a"]
    assert "does not let it through" in answer_all(reviewed(review), APPROVE)[1] and notes.ran == []


@pytest.mark.parametrize("is_async", [False, True])
def test_the_rules_hold_without_our_middleware(open_notes, notes, is_async):
    registry = open_notes(Catalog(embeddings=None), grants="notes")

    @tool
    def draft() -> str:
        """Start a note."""
        return registry.run(STEPS)

    review = HumanInTheLoopMiddleware({"notes/title": True})
    agent = create_agent(Scripted(script=[call("draft")]), [draft], middleware=[review], checkpointer=InMemorySaver())
    assert len(answer_all(agent, APPROVE, is_async)[0]) == 1 and notes.ran == TITLED


@pytest.mark.parametrize("name", ["notes_title", "relay"])
def test_a_call_that_a_tool_makes_is_not_taken_as_approved(open_notes, notes, name):
    tools = {each.name: each for each in open_notes(Catalog(embeddings=None), grants="notes").catalog}

    @tool
    def relay(text: str) -> str:
        """Set the title."""
        return tools["notes_title"].invoke({"text": text})

    model, review = Scripted(script=[call(name, text="a")]), HumanInTheLoopMiddleware({"notes_title": True})
    agent = create_agent(model, [relay, *tools.values()], middleware=[review], checkpointer=InMemorySaver())
    assert len(answer_all(agent, APPROVE)[0]) == 1 and notes.ran == TITLED[1:]


@pytest.mark.parametrize("delegated", [False, True])
def test_deepagents_interrupt_on_holds(open_notes, notes, delegated):
    deepagents = pytest.importorskip("deepagents")
    task = [call("task", description="Draft", subagent_type="general-purpose")] if delegated else []
    agent = deepagents.create_deep_agent(
        Scripted(script=[*task, call("run_opcodes", opcodes=STEPS)]),
        middleware=[UIMCPMiddleware(open_notes(Catalog(embeddings=None), grants="notes").catalog)],
        interrupt_on={"notes/title": True},
        checkpointer=InMemorySaver(),
    )
    assert len(answer_all(agent, REJECT)[0]) == 1 and notes.ran == ["new"]


class AsyncOnlySaver(BaseCheckpointSaver):
    """Like a database's pool, it works only on the loop that made it."""

    def __init__(self):
        super().__init__()
        self.inner, self.loop = InMemorySaver(), asyncio.get_running_loop()

    def on_own_loop(self):
        assert asyncio.get_running_loop() is self.loop
        return self.inner

    async def aget_tuple(self, config):
        return self.on_own_loop().get_tuple(config)

    async def aput(self, *arguments):
        return self.on_own_loop().put(*arguments)

    async def aput_writes(self, *arguments, **options):
        return self.on_own_loop().put_writes(*arguments, **options)


@pytest.mark.parametrize("way", GRAPH_WAYS)
async def test_steps_pause_and_resume_under_an_async_only_checkpointer(open_notes, notes, way):
    catalog = open_notes(grants="notes", interrupt_on={"title": True}).catalog
    agent = Agent(way, Scripted(script=[call("run_opcodes", opcodes=STEPS)]), catalog, saver=AsyncOnlySaver())
    assert "__interrupt__" in await agent.graph.ainvoke({"messages": ["Go"]}, THREAD) and notes.ran == ["new"]
    await agent.graph.ainvoke(Command(resume=True), THREAD)
    assert notes.ran == TITLED


async def test_a_sync_node_pauses_under_an_async_only_checkpointer(open_notes, notes):
    registry = open_notes(grants="notes", interrupt_on={"title": True})
    graph = StateGraph(MessagesState).add_node("work", lambda _: {"messages": [registry.run(STEPS)]})
    graph = graph.add_edge(START, "work").compile(AsyncOnlySaver())
    assert "__interrupt__" in await graph.ainvoke({"messages": []}, THREAD)
    await graph.ainvoke(Command(resume=True), THREAD)
    assert notes.ran == TITLED
