"""Opcodes, macros and the planner know only what is in the caller's view."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call

from langchain_uimcp import Catalog, Element, Macros, Outcome, UIMCPMiddleware, plan_tool
from tests.support import notes_app
from tests.support.model import Scripted, call, find
from tests.support.ways import Agent

ALLOWED = ["notes/new", "notes/title", "notes/delete_all", "macros/*", "ui_plan"]


def opcodes(text):
    return call("run_opcodes", opcodes=text)


def everything_sent(model):
    return "\n".join([str(seen.tools) + "".join(m.text for m in seen.messages) for seen in model.seen])


@pytest.fixture
def registry(open_notes):
    return open_notes(Catalog(embeddings=None), grants="*")


@pytest.fixture
def live(monkeypatch):
    """Gives the app a screen, with two controls that its source does not show."""
    controls, run = (Element("share", "Share", "button"), Element("wipe", "Wipe", "button")), notes_app.Notes.run

    def showing(self, element, arguments, session):
        text = run(self, element, arguments, session).text
        return Outcome(text, screen="/", controls=controls, shown=("new", "sync", "share", "wipe"))

    monkeypatch.setattr(notes_app, "BUILTINS", (Element("_look", "Read the screen", "look"),), raising=False)
    monkeypatch.setattr(notes_app.Notes, "run", showing)


def test_an_element_outside_allow_is_answered_as_one_that_does_not_exist(registry, notes, way, monkeypatch):
    def answers(**options):
        texts = ["notes#export", 'notes#"Save note"', "notes#exprt", "notes#new; notes#export"]
        agent = Agent(way, Scripted(script=list(map(opcodes, texts))), registry.catalog, **options)
        agent.say("Hello")
        return [result.text for result in agent.results()]

    hidden = answers(allow=ALLOWED)
    monkeypatch.setattr(notes_app, "ELEMENTS", [e for e in notes_app.ELEMENTS if f"notes/{e.id}" in ALLOWED])
    registry.register_app(notes.root)
    assert hidden == answers() and notes.ran == []


def test_a_hidden_elements_name_does_not_reach_a_longer_one(registry, notes):
    Agent("middleware", Scripted(script=[opcodes("notes#delete")]), registry.catalog, allow=ALLOWED).say("Hello")
    assert notes.ran == []


def test_an_app_outside_allow_has_no_built_in_opcodes_and_is_not_named(live, registry, notes):
    registry.register_app(notes.root, "payroll")
    model = Scripted(script=[opcodes("pay#new"), opcodes("payroll#_look"), opcodes("payroll#share")])
    agent = Agent("middleware", model, registry.catalog, allow=["notes/*"])
    agent.say("Hello")
    assert notes.ran == [] and all(result.text.endswith("There are: notes.") for result in agent.results())


def test_live_controls_and_the_screens_list_keep_to_allow(live, registry, notes):
    model = Scripted(script=[opcodes("notes#_look"), opcodes("notes#wipe"), opcodes("notes#share")])
    agent = Agent("middleware", model, registry.catalog, allow=["notes/_look", "notes/new", "notes#share", "wipe"])
    agent.say("Hello")
    assert agent.results()[0].text.endswith("In view: notes#new, notes#share") and notes.ran == ["_look", "share"]


def test_the_screen_is_not_read_for_a_caller_who_may_not_look(live, registry, notes):
    Agent("middleware", Scripted(script=[opcodes("notes#titl('a')")]), registry.catalog, allow=ALLOWED).say("Hello")
    assert notes.ran == [("title", {"text": "a"})]


def test_a_withheld_element_runs_by_no_route(registry, notes):
    @wrap_model_call
    def withhold(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != "notes_save"]))

    macros = Macros(registry)
    macros.promote("macro keep\nnotes#new\nnotes#save")
    model = Scripted(script=[opcodes("notes#save"), call("keep"), call("notes_save")])
    agent = create_agent(model, middleware=[withhold, UIMCPMiddleware(registry.catalog, macros=macros)])
    results = [message for message in agent.invoke({"messages": "Hi"})["messages"] if message.type == "tool"]
    assert not notes.ran and [result.status for result in results] == ["error"] * 3
    assert "keep" not in model.seen[0].shown


@pytest.mark.parametrize(
    "step", ["notes#export", "call notes/export()", "run inner()", "app notes live=true\nclick 'Wipe'"]
)
def test_a_macro_with_a_step_outside_the_view_is_not_shown_and_does_not_start(live, registry, notes, way, step):
    macros = Macros(registry)
    macros.save("macro inner\nnotes#new")
    macros.promote(f'macro backup "Put the notes somewhere safe"\nnotes#new\n{step}')
    macros.save("macro inner\nnotes#export")
    model = Scripted(script=[find("put the notes somewhere safe"), call("backup")])
    agent = Agent(way, model, registry.catalog, macros=macros, allow=[*ALLOWED, "notes/_look"])
    agent.say("Hello")
    assert notes.ran == [] and 'no tool named "backup"' in agent.results()[1].text
    assert not any("backup" in seen.shown for seen in model.seen) and "backup" not in agent.results()[0].text


@pytest.mark.parametrize("steps", [("new", "export"), ("export", "new")])
def test_macros_that_differ_only_in_their_steps_are_each_judged_by_their_own(registry, steps):
    macros, shown = Macros(registry), {}
    for step in steps:
        macros.promote(f'macro backup "Start with {steps[0]}"\nnotes#{step}')
        model = Scripted(script=[])
        Agent("middleware", model, registry.catalog, macros=macros, allow=ALLOWED, policy="directory").say("Hello")
        shown[step] = "backup" in everything_sent(model)
    assert shown == {"new": True, "export": False}


def test_a_nested_macro_needs_no_allow_of_its_own(registry, notes):
    macros = Macros(registry)
    macros.promote("macro inner\nnotes#new")
    macros.promote("macro outer\nrun inner()")
    model = Scripted(script=[call("outer")])
    Agent("middleware", model, registry.catalog, macros=macros, allow=["outer", "notes/new"]).say("Hello")
    assert notes.ran == ["new"]


@pytest.mark.parametrize(("step", "is_recalled"), [("notes#export", False), ("notes#new", True)])
def test_the_planner_is_told_only_of_the_view(registry, notes, step, is_recalled):
    macros = Macros(registry, scope="default")
    macros.run_macro(f'macro earlier "Back up my notes"\n{step}')
    macros.save("macro exporter\nnotes#export")
    planner = Scripted(script=["run expo()", "notes#exprt"])
    registry.catalog.add(plan_tool(planner, macros))
    model = Scripted(script=[call("ui_plan", app="notes", goal="Back up my notes")])
    Agent("middleware", model, registry.catalog, allow=ALLOWED).say("Hello")
    sent = everything_sent(planner)
    assert "notes#title" in sent and ("Adapt it" in sent) == is_recalled
    assert "export" not in sent + everything_sent(model) and len(notes.ran) == 1
