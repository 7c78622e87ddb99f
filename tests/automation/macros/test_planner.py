import json

import pytest
from langchain_core.messages import AIMessage
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_uimcp import Catalog, ConfigError, MacroError, Macros, Memory, aplan, plan, plan_tool
from tests.support.cli import uimcp
from tests.support.model import Scripted, call
from tests.support.ways import Agent

STEPS = 'click "New note"\nfill "Title" "Buy milk"\nclick "Save note"'
GOAL = 'Write a note titled "Buy milk"'


@pytest.fixture
def macros(open_notes):
    return Macros(open_notes(grants="notes", archived="notes#delete_all"))


def asked(model, number=0):
    return model.seen[number].messages[-1].text


@pytest.mark.parametrize(
    "reply",
    [
        STEPS,
        f"Sure! Here is the macro:\n\n```macro\n{STEPS}\n```\nLet me know how it goes.",
        f'<think>click "Delete"?</think>\r\nClick through it like so:\r\n{STEPS}\r\nThat saves it.',
        f'A first try:\n```\nclick "Save note"\n```\nBetter:\n~~~\n{STEPS}',
        '1. `click "New note"`\n2. `fill "Title" "Buy milk"`\n3. `click "Save note"`',
        f"Here it is: ```macro\n{STEPS}```\nDone.",
        f'## Plan\n```\n{STEPS}\n```\n**Notes**\n- `click "New note"` opens the editor\n- `notes#title` is the field',
        '**Steps**\n**Step 1:** click "New note"\n**Step 2:** fill "Title" "Buy milk"\n**Step 3:** click "Save note"',
    ],
)
def test_a_reply_may_have_fences_and_chatter(macros, notes, reply):
    made = plan(Scripted(script=[reply]), macros, "notes", GOAL, screen="/")
    assert made.approved and notes.ran == []
    macros.run_macro(made, {"title": "Walk"})
    assert notes.ran == ["new", ("title", {"text": "Walk"}), "save"]


def test_the_prompt_is_filtered_by_screen_and_ranked_into_the_budget(macros):
    model = Scripted(script=["notes#sync"] * 3)
    plan(model, macros, "notes", GOAL, screen="/")
    here, beyond = asked(model).split("On screens that those lead to:")
    assert "notes#new" in here and "notes#title" not in here and "notes#title" in beyond
    assert "delete_all" not in asked(model) and "codehost" not in asked(model)
    plan(model, macros, "notes", "export an archive", budget=20)
    assert [line.partition("(")[0] for line in asked(model, 1).splitlines() if "#" in line] == ["notes#export"]


def test_all_elements_are_offered_if_the_screen_has_none(open_notes):
    model = Scripted(script=["notes#edit"])
    plan(model, Macros(open_notes(archived=["*#sync", "*#export", "*#quit"])), "notes", GOAL, screen="/elsewhere")
    assert "notes#title" in asked(model) and "notes#new" in asked(model)


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        ('click "Craete note"', 'Line 1, column 7: notes has nothing to click named "Craete note". Nearest:'),
        ('fill "Title" "x"', 'notes#title is on "/edit", but the app is on "/" by then'),
        (f'{STEPS}\nselect "Colour" "Red"', "Line 4"),
        ('click "Delete all"', "archived"),
        ('call shell/execute("ls")', "only the listed elements"),
        ('app notes live=true\nclick "Anything"', "nothing to click"),
        ('click "New note"\nthen type the title\nclick "Save note"', '"then" is not a step'),
        ('param t\nnav "/edit"\nfill "Title" $t', "needs a default"),
        ("I cannot help with that.", "no steps"),
        ('<think>Perhaps\nclick "New note"\nand then', "no steps"),
        ('Open it:\n```\nclick "New note"\n```\nThen:\n```\nnotes#sync\n```', "one code block"),
        ('```\nclick "New note"\n```\nAnd last:\nnotes#sync', "one code block"),
        ('1. click "New note"\n\n2. Then save the note.', '"then" is not a step'),
        ("click New note\nnotes#sync", "Line 1"),
        ('notes#sync\nreturn "ok"\nclick "New note"', "after return"),
        ("r = notes#sync\nclick $r", "in quotes"),
        (AIMessage('```\nclick "New note"', response_metadata={"finish_reason": "length"}), "cut off"),
    ],
)
def test_faults_get_one_repair_and_then_leave_the_plan_unapproved(macros, notes, wrong, fault):
    model = Scripted(script=[wrong, STEPS, wrong, wrong])
    assert plan(model, macros, "notes", GOAL, screen="/").approved and fault in asked(model, 1)
    made = plan(model, macros, "notes", GOAL, screen="/")
    assert len(model.seen) == 4 and not made.approved and fault in "\n".join(made.warnings)
    with pytest.raises(MacroError, match="not approved"):
        macros.run_macro(made)
    assert notes.ran == []


@pytest.mark.parametrize("local", [False, True])
async def test_only_a_very_similar_success_is_offered_to_adapt(open_notes, request, local):
    embeddings = request.getfixturevalue("local_model") if local else None
    macros, model = Macros(open_notes(Catalog(embeddings=embeddings), grants="notes")), Scripted(script=[STEPS] * 5)
    first = await aplan(model, macros, "notes", GOAL)
    assert plan(model, macros, "notes", GOAL).adapted_from is None
    macros.run_macro(first)
    assert plan(model, macros, "notes", 'write a note titled "Call the vet"').adapted_from == GOAL
    assert 'Adapt it:\n```\nmacro plan "Write a note' in asked(model, 2)
    assert plan(model, macros, "notes", 'Delete the note titled "Buy milk"').adapted_from is None
    other_user = {"configurable": {"user_id": "bob"}}
    assert plan(model, macros, "notes", GOAL, config=other_user).adapted_from is None


@pytest.mark.parametrize(
    ("goal", "is_recalled"),
    [
        ('write the note titled "Call the vet".', True),
        ("Write a note titled Lunch", True),
        ('Delete a note titled "Buy milk"', False),
        ('Do not write a note titled "Buy milk"', False),
        ('Write a note titled "Buy milk" and delete the rest', False),
        ("Log out", False),
    ],
)
def test_recall_gives_nothing_for_another_goal(macros, goal, is_recalled):
    macros.run_macro(plan(Scripted(script=[STEPS]), macros, "notes", GOAL))
    assert (macros.recall(goal, "notes") is not None) == is_recalled


def test_a_quoted_value_that_is_no_parameter_is_part_of_the_goal(macros):
    macros.run_macro('macro m "Press \\"New note\\""\nclick "New note"')
    assert macros.recall('Press "New note"') and macros.recall('Press "Delete"') is None


def test_a_repair_is_not_approved_by_dropping_a_step(macros):
    script = [STEPS.replace("Save note", "Store"), STEPS.rpartition("\n")[0]]
    made = plan(Scripted(script=script), macros, "notes", GOAL, screen="/")
    assert not made.approved and 'left out what the goal may need: click "Store"' in made.warnings[0]


def test_plans_are_stored_without_passwords(open_notes):
    memory = Memory(InMemoryStore())
    macros = Macros(open_notes(store=memory.store))
    made = plan(Scripted(script=['fill "PIN" "8421"']), macros, "notes", "Unlock with 8421")
    assert macros.save(made, "unlock").params == {"pin": "secret"}
    (record,) = memory.recall("unlock", kind="ui_plan")
    assert record.data["approved"] and "8421" not in json.dumps(record.data) + record.text + str(macros.saved)
    with pytest.raises(ConfigError, match="no app named"):
        plan(Scripted(), macros, "nots", GOAL)


def test_the_agent_tool_plans_once_across_an_approval_and_is_not_streamed(open_notes, notes):
    macros, planner = Macros(open_notes(grants="notes:click", approve="interrupt")), Scripted(script=[STEPS])
    macros.registry.catalog.add(plan_tool(planner, macros))
    agent = Agent("middleware", Scripted(script=[call("ui_plan", app="notes", goal=GOAL)]), macros.registry.catalog)
    agent.say("Go", "astream")
    assert notes.ran == ["new"] and "Save note" not in "".join(chunk.text for chunk in agent.chunks)
    agent.graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), agent.config())
    assert notes.ran == ["new", ("title", {"text": "Buy milk"}), "save"] and len(planner.seen) == 1


def test_the_agent_tool_runs_nothing_of_a_plan_that_lacks_a_grant(open_notes, notes):
    macros = Macros(open_notes(grants="notes:click"))
    macros.registry.catalog.add(plan_tool(Scripted(script=[STEPS]), macros))
    agent = Agent("middleware", Scripted(script=[call("ui_plan", app="notes", goal=GOAL)]), macros.registry.catalog)
    agent.say("Go")
    assert notes.ran == [] and "not granted" in agent.results()[0].text


def test_the_command_plans_repairs_saves_and_runs(open_notes, notes, providers, tmp_path):
    macros = Macros(open_notes(store=tmp_path / "store.sqlite"))
    providers.script += ['click "Craete"', f"```\n{STEPS}\n```"]
    options = ["--model", "openai:gpt-4o", "--lexical", "--run", "--grant", "notes", "--save", "write", "--json"]
    environment = {"OPENAI_BASE_URL": f"{providers.url}/v1", "OPENAI_API_KEY": "key"}
    done = uimcp("plan", "notes", GOAL, *options, "--store", tmp_path / "store.sqlite", **environment)
    assert len(json.loads(done.stdout)["run"]["steps"]) == len(notes.ran) == 3
    assert macros.saved["write"].params == {"title": "string"} and len(providers.requests) == 2
