"""The planner on a page that is registered by its URL alone."""

import itertools

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_uimcp import Catalog, Macros, Registry, UIMCPMiddleware, areach_goal, plan, plan_tool, reach_goal
from tests.support.model import Scripted, call
from tests.support.web import need_chromium, serve

PAGE = """<!doctype html><h1>People</h1><ul id=people><li>Ann Lee</li><li>Bo Chen</li></ul><div id=panel></div>
<button onclick="edit()">New</button><button onclick="ask()">Remove first</button>
<input aria-label=Find onchange="panel.innerHTML = `<button onclick='this.after(17)'>${this.value}</button>`">
<script>
const close = '<button onclick="panel.innerHTML = ``">Cancel</button>'
const edit = () => { panel.innerHTML = `<input aria-label=Name id=who><input aria-label=PIN type=password>
  <button onclick="save()">Save</button>${close}` }
const save = () => { people.innerHTML += `<li>${who.value}</li>`; panel.innerHTML = '' }
const ask = () => { panel.innerHTML = `<p>Sure?</p><button onclick="remove1()">Yes</button>${close}` }
const remove1 = () => { people.firstChild.remove(); panel.innerHTML = '' }
</script>"""
ADD, OPEN, FILL = 'Add "Cy Diaz"', 'click "New"\nlook', 'fill "Name" "Cy Diaz"'
SAVE = f'{FILL}\nclick "Save"\nexpect "Cy Diaz"'
users = itertools.count()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    need_chromium()
    folder = tmp_path_factory.mktemp("people")
    (folder / "index.html").write_text(PAGE)
    rules = {"p#yes": True}
    with serve(folder) as url, Registry(Catalog(embeddings=None), grants="p", interrupt_on=rules) as registry:
        registry.register_app(url, "p", timeout=3)
        yield registry


@pytest.fixture
def macros(registry):
    return Macros(registry, scope=f"user{next(users)}")


async def test_it_looks_recovers_from_a_failed_step_and_keeps_what_worked(macros):
    model = Scripted(script=['click "Create"\nlook', OPEN, SAVE])
    outcome = await areach_goal(model, macros, "p", ADD)
    first, second, third = (seen.messages[-1].text for seen in model.seen)
    assert '"Ann Lee"' in first and 'click "New"' in first and 'fill "Name"' not in first
    assert 'click "Create" FAILED' in second and 'fill "Name"' in third
    assert outcome.reached and outcome.model_calls == 3
    found = macros.recall('Add "Di Ek"', "p")
    assert '"Di Ek" is shown' in macros.run_macro(found.macro, dict.fromkeys(found.macro.params, "Di Ek")).account


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        (f'{FILL}\nexpect "Cy Diaz"', "only in a field"),
        (f'{FILL}\nclick "Cancel"\nexpect "People"', "shown before"),
        (f'{FILL}\nclick "Cancel"\nexpect "People"\nreturn "done"', "shown before"),
        (f'{FILL}\nclick "Cancel"\nexpect not "Save"', "not on this screen before"),
        (f'{FILL}\nclick "Cancel"', "does not end by expecting"),
        ('stop "There is no such form."', "There is no such form."),
    ],
)
def test_an_outcome_that_was_not_seen_is_neither_reported_nor_kept(macros, steps, why):
    outcome = reach_goal(Scripted(script=[OPEN, steps]), macros, "p", ADD, max_calls=2)
    assert not outcome.reached and outcome.account.startswith("Goal not reached.")
    assert why in outcome.account and "p#new" in outcome.account and macros.recall(ADD) is None


def test_a_failed_step_cannot_just_be_left_out(macros):
    script = [OPEN, 'fill "Full name" "Cy Diaz"', 'fill "Name" "Other"\nclick "Save"\nexpect "Other"']
    outcome = reach_goal(Scripted(script=script), macros, "p", ADD, max_calls=3)
    assert not outcome.reached and 'The goal gives "Cy Diaz"' in outcome.account


def test_a_question_is_answered_from_the_screen_as_it_is(macros):
    outcome = reach_goal(Scripted(script=['expect "Bo Chen"\nreturn "Bo Chen"']), macros, "p", "Who is second?")
    assert outcome.reached and outcome.answer == "Bo Chen" and outcome.model_calls == 1


def test_a_whole_plan_clicks_a_result_and_is_kept_only_if_it_showed_something_new(macros):
    goal, steps = 'Open "Tide"', 'fill "Find" "Tide" enter=true\nclick "Tide"\nexpect '
    made = plan(Scripted(script=['click "New"\nexpect "People"']), macros, "p", goal)
    assert "not confirmed" in macros.run_macro(made).account and macros.recall(goal) is None
    macros.run_macro(plan(Scripted(script=[steps + '"17"']), macros, "p", goal), {"find": "Harbour"})
    assert "click $find" in str(macros.recall(goal).macro)


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_resumed_run_repeats_nothing_and_a_rejection_ends_it(registry, macros, decision):
    typed = 'fill "Name" "Cy Diaz"\nfill "PIN" "sesame-1"\nclick "Save"\nclick "Remove first"\nlook'
    planner = Scripted(script=['click "Yes"\nlook', OPEN, typed, 'click "Yes"\nexpect not "Ann Lee"'])
    goal = 'Replace "Ann Lee" by "Cy Diaz", with the PIN sesame-1'
    model = Scripted(script=[call("ui_plan", app="p", goal=goal)])
    middleware = [UIMCPMiddleware(registry.catalog, policy="off")]
    agent = create_agent(model, [plan_tool(planner, macros)], middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": decision}}
    assert "__interrupt__" in agent.invoke({"messages": "Go"}, config)
    told = agent.invoke(Command(resume={"decisions": [{"type": decision}]}), config)["messages"][-2]
    assert len(planner.seen) == 4 and told.text.count("p#save") == 1
    assert told.text.startswith("Goal reached." if decision == "approve" else "Goal not reached.")
    kept = macros.internal.stored().successes()
    assert len(kept) == (decision == "approve") and "sesame-1" not in f"{kept}{told.text}"


def test_a_kept_plan_names_its_controls_whole(macros):
    goal = 'Add "Di Fox"'
    model = Scripted(
        script=[OPEN, 'fill "Name" "Di Fox"\nclick "Save"\nclick "Remove"\nclick "Cancel"\nexpect "Di Fox"']
    )
    outcome = reach_goal(model, macros, "p", goal)
    assert outcome.reached, outcome.account
    assert 'click "Remove first" exact=true' in str(macros.recall(goal).macro)
