"""What the listing says of each tool, and which signatures are sent ahead."""

import pytest
from langchain_core.tools import StructuredTool

from langchain_uimcp import Policy, bind_tools
from tests.support.model import Scripted, call, find
from tests.support.ways import Agent, demo_catalog

TEXT = {"type": "string"}


def make(name, text="Tend a bed.", required=(), result="ok", **fields):
    schema = {"type": "object", "properties": fields, "required": list(required)}
    metadata = {"mcp": {"server": {"name": "garden"}}}
    return StructuredTool(name=name, description=text, args_schema=schema, func=lambda **_: result, metadata=metadata)


def listing(tools, policy="directory", **options):
    model = Scripted()
    bind_tools(model, tools, policy=policy, embeddings=None, **options).invoke("Hello")
    return model.seen[0].messages[0].text


def long(text):
    """A description that is too long to stand in a listing."""
    return text + " Mind the gate." * 500


def test_the_listing_tells_tools_that_run_at_once_from_those_that_are_held():
    tools = [make(name, long("Tend it."), bed=TEXT) for name in ("get_bed", "get_keys", "raze_bed", "peek_bed")]
    text = listing(tools, read_first="get_keys", read_only="peek_bed")
    assert "\n# garden\nget_bed(bed?)\npeek_bed(bed?)\nRead first: get_keys, raze_bed\n" in text


def test_among_bare_names_a_held_tool_is_marked():
    fields = {f"argument_{n}": TEXT for n in range(8)}
    tools = [make(f"get_bed_{n}", required=fields, **fields) for n in range(10)]
    text = listing([*tools, make("raze_bed")], Policy(preset="directory", listing_budget=250))
    assert "get_bed_9, raze_bed(...)\n" in text and "So are those with (...)" in text


def test_a_tool_whose_signature_is_in_the_listing_is_not_held(way):
    model = Scripted(script=[call("raze_bed", bed="a")])
    agent = Agent(way, model, [make("raze_bed", "Ask first.", bed=TEXT)], policy="directory")
    agent.say("Hello")
    assert '\nraze_bed(bed?: string) "Ask first."\n' in model.seen[0].messages[0].text
    assert agent.results()[0].text == "ok" and not model.held and not model.seen[-1].appended


@pytest.mark.parametrize("describe", [str, long])
def test_shared_options_are_said_once_and_leave_room_for_a_tools_own(describe):
    shared = {f"retry{n}": TEXT | {"description": f"Backs off in way {n}."} for n in range(8)}
    own = {f"own{n}": TEXT for n in range(7)}
    tools = [make(f"get_bed_{n}", describe(f"Bed {n}"), **shared, **own if n == 0 else {}) for n in range(4)]
    if describe is long:
        tools.append(make("raze_bed", "No shared sentence"))
    text = listing(tools)
    row = next(row for row in text.splitlines() if row.startswith("get_bed_0("))
    assert all(name in row for name in own)
    assert text.count("retry7" if describe is long else "Backs off in way 7.") == 1


def test_a_line_keeps_the_arguments_that_matter():
    fields = {f"knob{n}": TEXT | {"default": "on"} for n in range(14)}
    text = listing([make("get_bed", long("Needs a depth."), **fields, soil=TEXT, depth=TEXT | {"default": "1"})])
    assert "\nget_bed(depth?, soil?, knob0?," in text


def test_a_name_of_one_word_gets_a_whole_clause():
    text = long("Find any file or folder under a path that has the given text somewhere in its name or its title.")
    assert 'Read first: find "Find any file or folder under path"\n' in listing([make("find", text)])


@pytest.mark.parametrize(
    ("note", "is_kept"), [("The ID of the bed.", False), ("Not the bed ID.", True), ("Bed ID, %", True), ("苗床", True)]
)
def test_a_note_is_left_out_only_if_it_repeats_the_names(note, is_kept):
    text = listing([make("raze_bed", "Raze a bed.", bed_id=TEXT | {"description": note})])
    assert (note in text) == is_kept and "Raze a bed." not in text and "raze_bed(bed_id?: string" in text


def test_signatures_come_likeliest_first_and_an_error_points_to_its_remedy():
    filler = " ".join(f"word{n}" for n in range(150))
    tools = [
        make("release_valve", f"Release the valve. {filler}"),
        make("prime_pump", f"Prime the pump. {filler} x"),
        make("start_sprinkler", f"Start the sprinkler. {filler} y", result='{"error": "Prime the pump first."}'),
    ]
    model = Scripted(script=[find("start_sprinkler"), call("start_sprinkler")])
    Agent("bind_tools", model, [*tools, *demo_catalog()], policy="directory", embeddings=None).say("Hello")
    assert model.seen[1].appended[0] == "start_sprinkler" and "prime_pump" not in model.seen[1].appended
    assert model.seen[2].appended[len(model.seen[1].appended)] == "prime_pump"
