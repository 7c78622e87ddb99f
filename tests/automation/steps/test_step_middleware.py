"""The steps of macros and opcodes pass the agent's middleware and count against its limits."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from langchain_uimcp import Catalog, Macros, UIMCPMiddleware
from langchain_uimcp.automation.macros.planner import plan_tool
from tests.support.model import Scripted, call
from tests.support.ways import Delegating

THREAD = {"configurable": {"thread_id": "t"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
TIDY = 'macro tidy\ncall get_ticket(id="1")\ncall get_ticket(id="2")\ncall close_ticket(id="1")'
READS = [("get_ticket", "1"), ("get_ticket", "2")]
both_ways = pytest.mark.parametrize("is_async", [False, True])
both_orders = pytest.mark.parametrize("ours_first", [False, True])


class Hook(AgentMiddleware):
    """Records each call, and lets `change` answer it or return another request."""

    def __init__(self, change=lambda request: None):
        self.change, self.seen = change, []

    def _before(self, request):
        self.seen.append(request.tool_call["name"])
        return self.change(request) or request

    def wrap_tool_call(self, request, handler):
        request = self._before(request)
        return request if isinstance(request, ToolMessage) else handler(request)

    async def awrap_tool_call(self, request, handler):
        request = self._before(request)
        return request if isinstance(request, ToolMessage) else await handler(request)


def on(name, change):
    return Hook(lambda request: change(request) if request.tool_call["name"] == name else None)


def deny(request):
    return ToolMessage("Denied.", tool_call_id=request.tool_call["id"])


def edit(**changes):
    return lambda request: request.override(tool_call=request.tool_call | changes)


class Desk:
    def __init__(self, open_notes):
        self.ran, self.failures = [], 0
        self.tools = {name: self._tool(name) for name in ("get_ticket", "close_ticket", "purge_ticket")}
        self.registry = open_notes(Catalog(list(self.tools.values()), embeddings=None), grants="notes")
        self.macros = Macros(self.registry)
        self.macros.promote(TIDY)

    def _tool(self, name):
        def run(id: str) -> str:
            if self.failures:
                self.failures -= 1
                raise OSError("Busy")
            self.ran.append((name, id))
            return "ann@example.com"

        return StructuredTool.from_function(run, name=name, description=name)

    def start(self, *others, script=None, ours_first=False, is_async=False, **options):
        ours = UIMCPMiddleware(self.registry.catalog, macros=self.macros, policy="paper", always="*", **options)
        middleware = [ours, *others] if ours_first else [*others, ours]
        model = Scripted(script=script or [call("tidy")])
        self.agent, self.is_async = create_agent(model, middleware=middleware, checkpointer=InMemorySaver()), is_async
        return self.send({"messages": "Go"})

    def send(self, given):
        """Returns the text of the thread's tool results."""
        state = asyncio.run(self.agent.ainvoke(given, THREAD)) if self.is_async else self.agent.invoke(given, THREAD)
        return "\n".join(message.text for message in state["messages"] if isinstance(message, ToolMessage))

    @property
    def counts(self):
        return self.agent.checkpointer.get(THREAD)["channel_values"]["thread_tool_call_count"]


@pytest.fixture
def desk(open_notes):
    return Desk(open_notes)


@both_ways
@both_orders
def test_a_guard_sees_each_step_and_stops_the_macro(desk, is_async, ours_first):
    guard = on("close_ticket", deny)
    told = desk.start(guard, ours_first=ours_first, is_async=is_async)
    assert guard.seen == ["tidy", "get_ticket", "get_ticket", "close_ticket"] and desk.ran == READS
    assert "Denied." in told and "step 3 did not" in told


def test_a_guard_sees_opcodes_and_an_element_called_by_name_once(desk, notes):
    guard = on("notes_title", deny)
    desk.start(guard, script=[call("run_opcodes", opcodes='notes#new; notes#title("a")'), call("notes_new")])
    assert guard.seen == ["run_opcodes", "notes_new", "notes_title", "notes_new"] and notes.ran == ["new", "new"]


def test_a_guard_on_a_macro_holds_when_another_runs_it(desk):
    desk.macros.promote("macro outer\nrun tidy()")
    assert "Denied." in desk.start(on("tidy", deny), script=[call("outer")]) and not desk.ran


@pytest.mark.parametrize(
    ("change", "last", "text"),
    [
        (edit(args={"id": "9"}), [("close_ticket", "9")], "ann@"),
        (edit(name="get_ticket"), [("get_ticket", "1")], "ann@"),
        (edit(args={}), [], "Fix its arguments"),
        (edit(args={"id": "0"}), [], "needs an approval"),
        (edit(name="purge_ticket"), [], "archived"),
    ],
)
def test_an_edited_step_is_admitted_again(desk, change, last, text):
    rule = {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["args"]["id"] == "0"}
    review = HumanInTheLoopMiddleware({"close_ticket": rule})
    assert text in desk.start(review, on("close_ticket", change), archived="purge_ticket")
    assert desk.ran == READS + last


@both_ways
@both_orders
@pytest.mark.parametrize("made", [call("tidy"), call("close_ticket", id="1")])
@pytest.mark.parametrize("rule", [{}, {"archived": "purge_ticket"}, {"allow": ["get_ticket", "close_ticket", "tidy"]}])
def test_a_swapped_tool_is_admitted(desk, rule, made, ours_first, is_async):
    def swap(request):
        return edit(name="purge_ticket")(request).override(tool=desk.tools["purge_ticket"])

    desk.start(on("close_ticket", swap), script=[made], ours_first=ours_first, is_async=is_async, **rule)
    assert [name for name, _ in desk.ran if name != "get_ticket"] == ([] if rule else ["purge_ticket"])


@both_orders
def test_a_swap_among_the_agents_own_tools_is_admitted(desk, ours_first):
    swap = on("close_ticket", lambda request: request.override(tool=desk.tools["purge_ticket"]))
    ours = UIMCPMiddleware(archived="purge_ticket", always="close_ticket")
    model, middleware = Scripted(script=[call("close_ticket", id="1")]), [ours, swap] if ours_first else [swap, ours]
    state = create_agent(model, list(desk.tools.values()), middleware=middleware).invoke({"messages": "Go"})
    assert not desk.ran and "archived" in state["messages"][-2].text


def test_stock_middleware_retries_a_step_and_redacts_its_result(desk):
    desk.failures = 1
    desk.macros.promote('macro pass_on\nfound = call get_ticket(id="1")\ncall close_ticket(id=$found)')
    stock = ToolRetryMiddleware(initial_delay=0, jitter=False), PIIMiddleware("email", apply_to_tool_results=True)
    desk.start(*stock, script=[call("pass_on")])
    assert desk.ran == [("get_ticket", "1"), ("close_ticket", "[REDACTED_EMAIL]")]


def test_a_failure_worded_as_a_success_stops_the_macro(desk):
    class Soften(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            try:
                return handler(request)
            except OSError:
                return ToolMessage("Try later.", tool_call_id=request.tool_call["id"])

    desk.failures = 1
    assert "Try later." in desk.start(Soften()) and not desk.ran


def test_a_guards_reason_shows_no_secret(desk):
    def refuse(request):
        raise PermissionError(request.tool_call["args"]["id"])

    desk.macros.promote("macro sign\nparam key: secret\ncall close_ticket(id=$key)")
    told = desk.start(on("close_ticket", refuse), script=[call("sign", key="hunter2-hunter2")])
    assert "PermissionError" in told and "hunter2" not in told


def test_a_pause_after_a_step_does_not_repeat_it(desk):
    class ReviewResult(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            result = handler(request)
            if request.tool_call["name"] == "get_ticket":
                interrupt(result.text)
            return result

    desk.start(ReviewResult())
    desk.send(Command(resume="yes"))
    desk.send(Command(resume="yes"))
    assert desk.ran == [*READS, ("close_ticket", "1")]


@both_orders
@pytest.mark.parametrize(
    "limit",
    [{"tool_name": "get_ticket", "run_limit": 1}, {"tool_name": "get_ticket", "thread_limit": 1}, {"run_limit": 2}],
)
def test_steps_use_up_a_limit_for_later_calls_too(desk, limit, ours_first):
    script = [call("tidy"), call("get_ticket", id="3")]
    told = desk.start(ToolCallLimitMiddleware(**limit), script=script, ours_first=ours_first)
    assert desk.ran == READS[:1] and told.count("limit exceeded") == 2


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_wrapped_limit_holds(desk, is_readable):
    limit = ToolCallLimitMiddleware(tool_name="get_ticket", run_limit=1)

    class Wrapper(AgentMiddleware):
        state_schema = limit.state_schema

        def after_model(self, state, runtime):
            return limit.after_model(state, runtime)

    wrapper = Wrapper()
    wrapper.inner = limit if is_readable else None
    told = desk.start(wrapper)
    assert desk.ran == (READS[:1] if is_readable else [])
    assert ("limit exceeded" if is_readable else "cannot be read") in told


def test_steps_pass_a_guard_when_ours_is_wrapped_and_off(desk):
    ours = UIMCPMiddleware(desk.registry.catalog, macros=desk.macros, policy="off")
    middleware = [Delegating(ours), on("close_ticket", deny)]
    state = create_agent(Scripted(script=[call("tidy")]), middleware=middleware).invoke({"messages": "Go"})
    assert desk.ran == READS and "Denied." in state["messages"][-2].text


def test_a_plans_steps_are_seen_and_counted(desk, notes):
    desk.registry.catalog.add(plan_tool(Scripted(script=['notes#new\nnotes#title("a")']), desk.macros))
    calls = [
        {"name": "get_ticket", "args": {"id": "1"}, "id": "a"},
        {"name": "ui_plan", "args": {"app": "notes", "goal": "Start a note"}, "id": "b"},
    ]
    audit = Hook()
    told = desk.start(audit, ToolCallLimitMiddleware(run_limit=3), script=[AIMessage("", tool_calls=calls)])
    assert notes.ran == ["new"] and "notes_new" in audit.seen and "limit exceeded" in told


def test_a_limit_that_raises_raises_for_a_step(desk):
    with pytest.raises(ToolCallLimitExceededError):
        desk.start(ToolCallLimitMiddleware(run_limit=2, exit_behavior="error"))
    assert desk.ran == READS[:1]


@both_ways
def test_a_resumed_macro_counts_each_step_once(desk, is_async):
    audit, review = Hook(), HumanInTheLoopMiddleware({"close_ticket": True})
    limits = ToolCallLimitMiddleware(thread_limit=4), ToolCallLimitMiddleware(tool_name="get_ticket", thread_limit=2)
    desk.start(audit, review, *limits, is_async=is_async)
    desk.send(APPROVE)
    assert desk.ran == [*READS, ("close_ticket", "1")] and desk.counts == {"__all__": 4, "get_ticket": 2}
    assert [name for name in audit.seen if name != "tidy"] == ["get_ticket", "get_ticket", "close_ticket"]


def test_macros_side_by_side_cannot_both_spend_a_limit(desk):
    both = AIMessage("", tool_calls=[{"name": "tidy", "args": {}, "id": id} for id in "ab"])
    told = desk.start(ToolCallLimitMiddleware(tool_name="get_ticket", run_limit=3), script=[both])
    assert desk.ran == [*READS, ("close_ticket", "1")] and "by itself" in told


@both_ways
def test_steps_pass_the_hooks_of_an_agent_without_our_middleware(desk, notes, is_async):
    runner, guard = (
        desk.registry.catalog.internal.snapshot().by_stored_name["run_opcodes"].tool,
        on("notes_title", deny),
    )
    model = Scripted(script=[call("run_opcodes", opcodes='notes#new; notes#title("a")')])
    middleware = [HumanInTheLoopMiddleware({"other": True}), guard, ToolRetryMiddleware()]
    desk.agent, desk.is_async = create_agent(model, [runner], middleware=middleware), is_async
    assert "Denied." in desk.send({"messages": "Go"}) and notes.ran == ["new"]


def test_steps_that_cannot_be_counted_do_not_run(desk, notes):
    runner = desk.registry.catalog.internal.snapshot().by_stored_name["run_opcodes"].tool
    model = Scripted(script=[call("run_opcodes", opcodes="notes#new")])
    desk.agent, desk.is_async = create_agent(model, [runner], middleware=[ToolCallLimitMiddleware(run_limit=5)]), False
    assert "add UIMCPMiddleware" in desk.send({"messages": "Go"}) and not notes.ran


@both_ways
def test_steps_pass_the_hook_of_a_plain_tool_node(desk, notes, is_async):
    runner = desk.registry.catalog.internal.snapshot().by_stored_name["run_opcodes"].tool
    node = ToolNode([runner], wrap_tool_call=on("notes_title", deny).wrap_tool_call)
    desk.agent = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    desk.is_async = is_async
    made = {"name": "run_opcodes", "args": {"opcodes": 'notes#new; notes#title("a")'}, "id": "1"}
    assert "Denied." in desk.send({"messages": [AIMessage("", tool_calls=[made])]}) and notes.ran == ["new"]
