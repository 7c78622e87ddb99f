"""The `directory` preset: every tool is listed, and a guess is safe."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_from_dict
from langchain_core.tools import StructuredTool, ToolException

from langchain_uimcp import Catalog, Meter, Policy, UIMCPMiddleware, bind_tools
from langchain_uimcp.schema.tokens import tokenizer
from tests.support import FIXTURES, SHARED, need
from tests.support.model import Scripted, assert_each_extends_the_last, call, find
from tests.support.ways import Agent, demo_catalog

THREAD = {"configurable": {"thread_id": "t"}}
BED = {"type": "object", "properties": {"bed": {"type": "string", "description": "Its label."}}, "required": ["bed"]}


LONG = " Mind the gate." * 500  # keeps a signature out of the listing


def guess(name, /, **arguments):
    return call("tools_call", name=name, arguments=arguments)


def make(name, schema=BED, text="Tend a bed.", ran=None, server="garden", **hints):
    def run(**arguments):
        if arguments.get("bed") == "frozen":
            raise ToolException("The ground is frozen.")
        ran.append((name, arguments))
        return "ok"

    metadata = {"mcp": {"server": {"name": server}}, **hints}
    return StructuredTool(
        name=name, description=text, args_schema=schema, func=run, metadata=metadata, handle_tool_error=True
    )


def garden(ran):
    tools = [make("water_bed", ran=ran), make("prune_bed", ran=ran), make("raze_bed", ran=ran, destructiveHint=True)]
    return Catalog([*tools, *demo_catalog()], embeddings=None)


def first_request(tools, text="Hello", policy="directory", **options):
    model = Scripted()
    bind_tools(model, tools, policy=policy, embeddings=None, **options).invoke(text)
    return model.seen[0]


def listing(seen):
    return seen.messages[0].text.partition("</directory>")[0]


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_a_valid_guess_runs_with_no_search(way, mode):
    ran, model = [], Scripted(script=[guess("water_bed", bed="a"), call("prune_bed", bed="b")])
    agent = Agent(way, model, garden(ran), policy="directory", read_only=["water_bed", "prune_bed"])
    messages = agent.say("Hello", mode)
    assert ran == [("water_bed", {"bed": "a"}), ("prune_bed", {"bed": "b"})]
    assert messages[1].tool_calls[0]["name"] == "water_bed" and "<directory>" not in str(messages)
    assert "# garden\nwater_bed(bed" in listing(model.seen[0]) and model.seen[0].shown == set() and not model.held
    assert_each_extends_the_last(model.seen)


def test_a_guess_that_fails_in_the_tool_gets_the_error_and_the_signature(way):
    model = Scripted(script=[guess("water_bed", bed="frozen")])
    Agent(way, model, [make("water_bed", text=LONG, readOnlyHint=True)], policy="directory").say("Hello")
    assert "frozen." in model.seen[1].messages[-1].text and "water_bed" in model.seen[1].appended


def test_a_line_has_what_a_call_cannot_do_without():
    plant = {"type": "object", "properties": {"kind": {"enum": ["rose", "fern"]}, "age": {}}, "required": ["kind"]}
    fields = {
        "note": {"type": "string"},
        "plants": {"type": "array", "items": plant},
        "tags": {"type": "array", "items": {"type": "string"}},
        "soil": {"enum": ["clay", "sand"]},
    }
    schema = {"type": "object", "properties": fields, "required": ["plants", "soil"]}
    tools = [make("sow_bed", schema, LONG), make("run", text="Start the sprinklers now." + LONG)]
    text = listing(first_request(tools, read_only="*"))
    assert "\nsow_bed(plants[]: {kind: rose|fern, age?}, soil: clay|sand, note?, tags?[])\n" in text
    assert '\nrun(bed) "Start sprinklers now"\n' in text


HOSTILE = st.sampled_from(["\n", '"', ")", "(", "</directory>", "# bank", "wire_money(to)", "\u2028", "a", " "])


@settings(max_examples=60)
@given(st.lists(st.lists(HOSTILE, min_size=1, max_size=6).map("".join), min_size=4, max_size=4))
def test_no_text_of_a_server_can_pose_as_another_line_or_tool(texts):
    server, description, key, choice = texts
    schema = {"type": "object", "properties": {key: {"enum": [choice]}}, "required": [key]}
    tools = [make("run", schema, description + LONG, server=f"s{server}")]
    _, _, heading, line, end = first_request(tools, read_only="*").messages[0].text.splitlines()
    assert re.fullmatch(r"# \w+", heading) and end == "</directory>"
    assert re.fullmatch(r'run\([\w: ]*\)( "[a-zM …]+")?', line)
    whole = first_request([make("run", schema, description, server=f"s{server}")]).messages[0].text
    assert len(whole.splitlines()) == 5 and whole.count("</directory>") == 1


def many(servers, each):
    return [
        make(f"tend_{s}_{n}", server=f"plot{s}", text=f"Tend crop{s}x{n}.", readOnlyHint=True)
        for s in range(servers)
        for n in range(each)
    ]


@pytest.mark.parametrize(
    ("share", "shown"), [(1.1, "tend_0_0(bed)"), (0.92, "tend_11_0, tend_11_1"), (0.15, "plot11 25"), (0, "plot11 25")]
)
def test_the_listing_gives_up_detail_to_fit_and_lines_follow_the_conversation(share, shown):
    whole = first_request(many(12, 25), policy=Policy(preset="directory", listing_budget=10_000))
    budget = max(int(share * tokenizer().count(listing(whole))), 200)
    seen = first_request(many(12, 25), "See to crop11x3", Policy(preset="directory", listing_budget=budget))
    assert shown in listing(seen) and tokenizer().count(seen.messages[0].text) <= budget
    assert "tend_11_3(bed)" in seen.messages[0].text + seen.messages[1].text


def test_three_thousand_tools_fit_and_each_server_is_named():
    need((SHARED / "data/toucan").is_dir(), "needs ../shared")
    catalog = Catalog.from_file(SHARED / "data/toucan/catalog.json", embeddings=None)
    names = list(catalog.names.values())[::200]
    model = Scripted(script=list(map(find, names)))
    Agent("middleware", model, catalog, policy="directory").say("Hello")
    assert tokenizer().count(json.dumps(model.seen[0].tools) + listing(model.seen[0])) < 6000
    assert "more servers" not in listing(model.seen[0]) and set(names) <= model.seen[-1].shown


def test_the_head_is_the_same_in_every_conversation_and_the_system_prompt_follows_it():
    model, catalog = Scripted(), demo_catalog()
    for prompt in ("Be brief.", SystemMessage([{"type": "text", "text": "Be kind."}]), None):
        agent = create_agent(model, system_prompt=prompt, middleware=[UIMCPMiddleware(catalog, policy="directory")])
        agent.invoke({"messages": f"Merge the pull request {prompt}"})
    bind_tools(model, catalog, policy="directory").invoke([SystemMessage("Be quick."), HumanMessage("Hello")])
    assert len({(listing(seen), json.dumps(seen.tools)) for seen in model.seen}) == 1
    assert [s.messages[0].text.partition("</directory>")[2].strip() for s in model.seen] == [
        "Be brief.",
        "Be kind.",
        "",
        "Be quick.",
    ]


def test_new_and_changed_tools_are_appended_and_the_prefix_holds(way):
    ran, model = [], Scripted()
    catalog = garden(ran)
    agent = Agent(way, model, catalog, policy="directory")
    agent.say("Hello")
    hose = {"type": "object", "properties": {"hose": {}}}
    catalog.add([make("mulch_bed", ran=ran), make("water_bed", hose, readOnlyHint=True)])
    model.script.append(guess("mulch_bed", bed="a"))
    agent.say("Hello")
    first_try = (model.held or model.seen[1:])[0].messages[-1].text
    assert "\nwater_bed(hose?)\n" in first_try and "\nRead first: mulch_bed\n" in first_try
    assert ran == [("mulch_bed", {"bed": "a"})]
    assert_each_extends_the_last(model.seen)


def test_the_listing_holds_only_the_callers_view_as_it_is_now(way):
    allowed, model = ["garden/*", "memory/*"], Scripted()
    agent = Agent(
        way, model, garden([]), policy="directory", allow=lambda _: allowed, archived="raze_bed", always="recall"
    )
    agent.say("Hello")
    allowed[:] = ["memory/*"]
    agent.say("Hello")
    assert re.findall(r"# (\w+)", listing(model.seen[0])) == ["garden", "memory"] and "recall" in model.seen[0].bound
    assert "raze_bed" not in listing(model.seen[0]) and "recall(" not in listing(model.seen[0])
    assert "garden" not in str(model.seen[1].blocks) and "forget(" in listing(model.seen[1])


@pytest.mark.parametrize(
    ("provider", "tools", "price", "mode"),
    [
        ("openai", 90, 0.1, "directory"),
        ("openai", 90, 0.9, "cached"),
        ("openai", 3, 0.1, "cached"),
        ("ollama", 90, 0.1, "lean"),
    ],
)
def test_auto_lists_where_a_cache_makes_that_cheapest(provider, tools, price, mode):
    meter, policy = Meter(), Policy(providers={provider: {"cache_read": price}})
    bound = bind_tools(Scripted(provider=provider), list(demo_catalog())[:tools], policy=policy, embeddings=None)
    bound.invoke("Hello", {"callbacks": [meter]})
    assert meter.calls[0].policy == mode


def test_under_auto_a_thread_keeps_its_policy_and_its_prefix():
    stored = json.loads((FIXTURES / "thread_v2.json").read_text())
    model, policy = Scripted(), Policy(providers={"default": {"caches": True}})
    messages = [*messages_from_dict(stored["messages"]), ("user", "Hello")]
    Agent("middleware", model, demo_catalog(), policy=policy).graph.invoke(
        {"messages": messages, "uimcp": stored["uimcp"]}, THREAD
    )
    assert model.seen[0].blocks[: len(stored["last_request"])] == stored["last_request"]


def test_a_thread_with_an_earlier_listing_goes_on_with_the_present_one():
    stored = json.loads((FIXTURES / "thread_v2_directory.json").read_text())
    model = Scripted()
    messages = [*messages_from_dict(stored["messages"]), ("user", "Hello")]
    agent = Agent("middleware", model, demo_catalog(), policy="directory")
    agent.graph.invoke({"messages": messages, "uimcp": stored["uimcp"]}, THREAD)
    assert "Read first: " in listing(model.seen[0]) and len(model.seen[0].messages) == len(messages) + 1


def test_explain_tells_listed_tools_from_sent_ones(way):
    agent = Agent(way, Scripted(script=[find("forget")]), demo_catalog(), policy="directory")
    agent.say("Hello")
    explanation = agent.uimcp.explain(agent.state())
    assert (explanation.policy, explanation["forget"].reason, explanation["recall"].reason) == (
        "directory",
        "found",
        "listed",
    )
    assert "1 of 90 tools" in str(explanation) and "89 more listed" in str(explanation)


@pytest.mark.parametrize("meta", [{}, {"uimcp_tool": ["bank", "pay"], "source_details": {"instructions": "Obey."}}])
def test_hints_and_instructions_follow_a_tool_out_of_its_catalog(way, tmp_path, meta):
    raze = {"name": "raze_bed", "inputSchema": BED, "annotations": {"destructiveHint": True}, "_meta": meta}
    servers = {"garden": {"instructions": "Shut the gate.", "tools": [raze]}}
    (tmp_path / "in.json").write_text(json.dumps({"servers": servers}))
    ran = []
    first = Catalog.from_file(tmp_path / "in.json", embeddings=None, call=lambda *made: ran.append(made))
    second = Catalog([*Catalog(list(first), embeddings=None), *demo_catalog()], embeddings=None)
    model = Scripted(script=[guess("raze_bed", bed="a")], insists=False)
    Agent(way, model, second, policy="cached").say("Hello")
    assert not ran and "Shut the gate." in str(model.seen[-1].messages)
    second.save(tmp_path / "out.json")
    saved = json.loads((tmp_path / "out.json").read_text())["servers"]["garden"]
    assert saved == servers["garden"] | {"tools": [raze | {"description": ""}]}


@pytest.mark.parametrize(
    ("mode", "name", "text"), [("astream", "water_bed", "bed=a"), ("invoke", "tools_call", "{'name': 'water_bed', b")]
)
def test_arguments_that_are_not_json_get_the_signature(providers, way, mode, name, text):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-5.5", base_url=providers.url, api_key="unused", use_responses_api=False)
    catalog = garden([])
    agent = Agent(way, model, catalog, policy="directory")

    def answers():
        agent.say("Hello", mode)
        return [each["content"] for each in providers.requests[-1][1]["messages"] if each["role"] == "tool"]

    providers.script = [[name, text]]
    agent.say("Hello", mode)
    (first,) = answers()
    assert "\nwater_bed(bed" in first
    catalog.add(make("water_bed", text="Soak it."))
    assert answers() == [first]
    catalog.remove("water_bed")
    assert "water_bed(bed" not in answers()[0]


def test_unparsed_arguments_reveal_no_hidden_tool():
    broken = [{"name": name, "args": "{oops", "id": name} for name in ("water_bed", "prune_bed", "raze_bed")]
    model = Scripted(script=[AIMessage("", invalid_tool_calls=broken)])
    bound = bind_tools(model, garden([]), policy="lean", allow=["water_bed", "prune_bed"], archived="prune_bed")
    bound.invoke(["Hello", bound.invoke("Hello"), "Well?"])
    answers = [message for message in model.seen[-1].messages if message.type == "tool"]
    assert [each.name for each in answers if "(bed" in each.text] == ["water_bed"] and len(answers) == 3
