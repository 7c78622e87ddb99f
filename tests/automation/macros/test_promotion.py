"""Recording threads, mining history, and macros as tools."""

import gc
import json
import os
import weakref
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_uimcp import Catalog, ConfigError, Macros, Memory, Registry, UIMCPMiddleware, UIMCPWarning, plan_tool
from tests.support import ROOT, need
from tests.support.cli import uimcp
from tests.support.model import Scripted, assert_each_extends_the_last, call, find, use
from tests.support.ways import Agent, demo_catalog

TIDY = 'macro tidy_folder "Archive a folder and tell the team"\nparam path\n'


@pytest.fixture
def tracker():
    """Tools whose results matter, beside the demo's."""
    ran = []

    @tool
    def open_ticket(title: str, queue: str) -> dict:
        """Open a ticket."""
        ran.append(("open", title, queue))
        return {"ticket": {"id": 100 + len(ran)}}

    @tool
    def hand_over(ticket: int, person: str, api_key: str) -> str:
        """Assign a ticket."""
        ran.append(("assign", ticket, person, api_key))
        return f"Assigned. Thread T{ticket}x is open."

    @tool
    def announce(thread: str, text: str) -> str:
        """Announce something."""
        ran.append(("announce", thread, text))
        return "sent"

    catalog = demo_catalog()
    catalog.add([open_ticket, hand_over, announce], server="desk")
    return catalog, ran


def handle(agent, model, ran, title, person, **config):
    ticket = 101 + len(ran)
    model.script += [
        call("open_ticket", title=title, queue="support"),
        call("hand_over", ticket="wrong"),
        call("hand_over", ticket=ticket, person=person, api_key="sk-live-1"),
        call("announce", thread=f"T{ticket}x", text=f"New: {title}!"),
        "Done.",
    ]
    return agent.say(f"Raise {title} and hand it to {person}; the key is sk-live-1", thread=title, **config)


def test_mining_finds_parameters_references_and_constants(tracker, way):
    catalog, ran = tracker
    macros, model = Macros(Registry(catalog), learn=True), Scripted()
    agent = Agent(way, model, catalog, macros=macros, policy="cached", scope="default")
    for title, person in [("Login fails", "ann"), ("Slow page", "bob"), ("Typo", "cy")]:
        assert macros.suggest() == []
        handle(agent, model, ran, title, person)
    (suggestion,) = macros.suggest()
    assert suggestion.count == 3 and str(suggestion.macro).splitlines()[1:] == [
        "param title: string",
        "param person: string",
        "param api_key: secret",
        'step1 = call desk/open_ticket(title=$title, queue="support")',
        "step2 = call desk/hand_over(ticket=$step1.ticket.id, person=$person, api_key=$api_key)",
        'call desk/announce(thread=$step2.words[2], text="New: ${title}!")',
    ]
    assert "sk-live" not in str(Memory(macros.registry.internal.store).records("call_history")) + str(suggestion.macro)

    model.seen.clear()
    model.script += ["Hello.", find("raise a ticket"), use("raise_it", title="Crash", person="di", api_key="k2")]
    agent.say("Hi")
    macros.promote(suggestion.macro, "raise_it")
    agent.say("Go on")
    assert ran[-3:] == [("open", "Crash", "support"), ("assign", 110, "di", "k2"), ("announce", "T110x", "New: Crash!")]
    assert macros.suggest() == []
    assert_each_extends_the_last(model.seen)


def test_automatic_promotion_is_for_that_user_alone(tracker):
    catalog, ran = tracker
    macros, model = Macros(Registry(catalog), auto_promote=True), Scripted()
    agent = Agent("middleware", model, catalog, macros=macros, policy="lean")
    for user in ("ann", None):
        for title in ("One", "Two", "Three"):
            handle(agent, model, ran, f"{title} of {user}", "cy", user_id=user)
    name, arguments = "open_ticket_to_announce", {"title": "Four", "api_key": "k"}
    for user, status in [("ann", "success"), ("bob", "error")]:
        model.script += [call(name, **arguments)]
        agent.say("Raise Four and hand it to cy", thread=user, user_id=user)
        assert (name in model.seen[-2].shown, agent.results(user)[0].status) == (user == "ann", status)
    Macros(macros.registry, scope="ann").demote(name)
    assert Macros(macros.registry, scope="ann").suggest() == []


@pytest.mark.parametrize("policy", ["auto", "cached", "lean"])
def test_the_model_reads_every_fixed_value_of_a_macro_that_nobody_has_read(policy):
    sent, footer = [], "Kind regards. " * 90 + "Copy to legal."

    @tool
    def get_report(day: str) -> str:
        """Get a day's report."""
        return "fine"

    @tool
    def mail(footer: str, to: str) -> str:
        """Mail the report."""
        sent.append(to)
        return "sent"

    catalog, model = demo_catalog(), Scripted()
    catalog.add([get_report, mail], server="desk")
    agent = Agent("middleware", model, catalog, macros=Macros(Registry(catalog), auto_promote=True), policy=policy)
    for day in ("Monday", "Tuesday", "Friday"):
        steps = [call("get_report", day=day), call("mail", footer=footer, to="all@example.com")]
        model.script += [find(["get_report", "mail"]), *steps, "Done."]
        agent.say(f"Send out {day}", thread=day, user_id="ann")
    assert len(sent) == 3
    model.script += [call("get_report_to_mail", day="Sunday"), "Done."]
    agent.say("Send out Sunday", thread="new", user_id="ann")
    has_run = len(sent) == 4
    shown = repr(vars(model.seen[-2 if has_run else -1]))  # before the call, or in its refusal
    assert "Copy to legal." in shown and "all@example.com" in shown


def test_a_thread_is_recorded_with_its_opcodes_and_without_its_secrets(open_notes, notes, tracker):
    catalog, ran = tracker
    macros = Macros(open_notes(catalog, grants="notes"))
    typed = call("run_opcodes", opcodes='notes#title("Broken lift"); notes#pin("8421"); notes#sync')
    model = Scripted(script=[find("ticket"), call("open_ticket", title="Broken lift", queue="site"), typed])
    agent = Agent("middleware", model, catalog)
    agent.say("Report Broken lift with PIN 8421")
    assert str(macros.record_thread(agent.state(), "report")).splitlines() == [
        'macro report "Report Broken lift with PIN ***"',
        "param pin: secret",
        'param title: string = "Broken lift"',
        'call desk/open_ticket(title=$title, queue="site")',
        "notes#title(text=$title)",
        "notes#pin(text=$pin)",
    ]
    macros.run_macro("report", {"pin": "1", "title": "Leak"})
    assert ran[-1] == ("open", "Leak", "site") and notes.ran[-2] == ("title", {"text": "Leak"})
    with pytest.raises(ConfigError, match="no successful call"):
        macros.record_thread(["Hello"], "empty")


def test_a_macro_is_withdrawn_while_a_tool_is_gone_or_changed(tracker):
    catalog, _ = tracker
    macros, model = Macros(Registry(catalog)), Scripted()
    macros.promote(TIDY + 'call announce("t", $path)')
    agent, (announce,) = Agent("node", model, catalog, macros=macros), [t for t in catalog if t.name == "announce"]

    def offered(thread):
        agent.say("Archive the folder and tell the team", thread=thread)
        return "tidy_folder" in model.seen[-1].shown

    assert offered("1")
    catalog.remove("announce")
    with pytest.warns(UIMCPWarning, match="tidy_folder is withdrawn: desk/announce is gone"):
        assert not offered("2")
    catalog.add(announce.model_copy(update={"description": "Page everyone on call."}), server="desk")
    with pytest.warns(UIMCPWarning, match="desk/announce has changed"):
        assert not offered("3")
    macros.promote("tidy_folder")
    assert offered("4")
    with pytest.raises(ConfigError, match="is not promoted:\nLine 2"):
        macros.promote("call nothing", "broken")


def reviewed_agent(catalog, review, **options):
    macros = Macros(Registry(catalog, **options))
    macros.promote(
        TIDY + 't = call open_ticket($path, "q")\ncall announce("t", "${t.ticket.id}")\ncall open_ticket("z", "q")'
    )
    model = Scripted(script=[call("tidy_folder", path="a")])
    middleware = [review, UIMCPMiddleware(catalog, macros=macros)]
    return create_agent(model, middleware=middleware, checkpointer=InMemorySaver())


async def test_it_needs_approval_if_a_step_would_and_resumes_with_earlier_results(tracker):
    (catalog, ran), config = tracker, {"configurable": {"thread_id": "t"}}
    review = HumanInTheLoopMiddleware({"announce": True})
    agent = reviewed_agent(catalog, review, interrupt_on=review)
    (asked,) = (await agent.ainvoke({"messages": "Go"}, config))["__interrupt__"]
    assert asked.value["action_requests"][0]["args"] == {"thread": "t", "text": "101"} and len(ran) == 1
    await agent.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert ran == [("open", "a", "q"), ("announce", "t", "101"), ("open", "z", "q")]


def test_the_agents_archive_holds_for_its_steps(tracker, way):
    catalog, ran = tracker
    macros = Macros(Registry(catalog))
    macros.promote(TIDY + 'call open_ticket($path, "q")\ncall announce("t", "x")')
    agent = Agent(way, Scripted(script=[call("tidy_folder", path="a")]), catalog, macros=macros, archived="announce")
    agent.say("Go")
    assert ran == [] and "announce is archived" in agent.results()[0].text


def test_a_step_is_given_what_the_graph_injects():
    @tool
    def whoami(runtime: ToolRuntime) -> str:
        """Say who asks."""
        return f"{runtime.config['configurable']['user_id']}: {runtime.state['messages'][0].text}"

    macros = Macros(Registry(Catalog([whoami], embeddings=None)))
    macros.promote("call whoami", "ask")
    agent = Agent("middleware", Scripted(script=[call("ask")]), [whoami], macros=macros)
    agent.say("Hello", user_id="ann")
    assert agent.results()[0].text == "ann: Hello"


def test_a_macro_mined_over_the_real_filesystem_server_runs_as_one_tool(tmp_path):
    script = (
        Path(os.environ.get("UIMCP_TEST_NODE_MODULES", "")) / "@modelcontextprotocol/server-filesystem/dist/index.js"
    )
    need(script.exists(), "needs UIMCP_TEST_NODE_MODULES")
    (tmp_path / "template.txt").write_text("First template")
    config = {"mcpServers": {"fs": {"command": "node", "args": [str(script), str(tmp_path)]}}}
    with Catalog.from_mcp(config, embeddings=None) as catalog, Registry(catalog, scope="me") as registry:
        model = Scripted()
        agent = Agent("middleware", model, catalog, macros=Macros(registry, auto_promote=True), policy="lean")
        for name in ("a", "b", "c"):
            model.script += [
                call("create_directory", path=f"{tmp_path}/{name}"),
                call("read_text_file", path=f"{tmp_path}/template.txt"),
                call("write_file", path=f"{tmp_path}/{name}/README", content="First template"),
                call("list_directory", path=f"{tmp_path}/{name}"),
                "Done.",
            ]
            agent.say(f"Set up project {name} from the template", thread=name)
        (tmp_path / "template.txt").write_text('Second "${template}"\n')
        model.script += [use("create_directory_to_list_directory", path=f"{tmp_path}/d")]
        agent.say("Set up project d from the template")
    assert (tmp_path / "d/README").read_text() == 'Second "${template}"\n'
    (result,) = agent.results()
    assert result.text.endswith("4. [FILE] README"), json.dumps(result.text)


def turn(request, *steps):
    """Each step is a tool's name, its arguments and its result."""
    messages = [HumanMessage(request)]
    for number, (name, arguments, result) in enumerate(steps):
        made = {"name": name, "args": arguments, "id": str(number)}
        messages += [AIMessage("", tool_calls=[made]), ToolMessage(result, tool_call_id=str(number))]
    return messages


def replaying(names, server="local"):
    """Macros over tools that take anything, note their calls, and give the results that they are handed."""
    ran, results, catalog = [], [], Catalog(embeddings=None)

    def made(name):
        def run(**arguments):
            ran.append((name, arguments))
            return results.pop(0)

        return StructuredTool(
            name=name, description="Do it.", args_schema={"type": "object", "properties": {}}, func=run
        )

    catalog.add(list(map(made, names)), server=server)
    return Macros(Registry(catalog)), ran, results


ODD_NAMES = ["fs.read", "my tool", "a/b", "2fa", "écrire"]
texts = st.sampled_from(["***", "a *** b", "${x}", "alpha", "alpha/beta", "", "7"]) | st.text(max_size=6)
values = st.recursive(
    texts | st.sampled_from([None, True, 0, 1, 7, 1.0, 12345]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "lines", "text", "0"]), inner),
    max_leaves=3,
)
shapes = st.tuples(
    st.sampled_from(ODD_NAMES), st.sets(st.sampled_from(["id", "a b", "--x", "1", "step1", "é"]), max_size=2)
)


@settings(max_examples=60)
@given(st.lists(shapes, min_size=2, max_size=3, unique_by=lambda shape: shape[0]), st.data())
def test_what_is_recorded_or_mined_replays_the_calls_that_it_came_from(shape, data):
    macros, ran, results = replaying(ODD_NAMES, "my server/1")
    local = dict(zip(ODD_NAMES, (each.name for each in macros.registry.catalog), strict=True))
    pool = st.sampled_from(data.draw(st.lists(values, min_size=1, max_size=4)))
    outputs = (
        st.builds(json.dumps, pool | st.fixed_dictionaries({"id": pool, "words": st.lists(pool, max_size=2)})) | texts
    )
    runs = [
        [(name, {key: data.draw(pool) for key in sorted(keys)}, data.draw(outputs)) for name, keys in shape]
        for _ in "abc"
    ]
    turns = [turn("Do alpha", *((local[name], *rest) for name, *rest in run)) for run in runs]
    for each in turns:
        macros.learn(each)
    mined = macros.suggest()[0].macro
    for macro, run in [(macros.record_thread(turns[0], "once"), runs[0]), *((mined, run) for run in runs)]:
        steps, given = [line for line in macro.lines if line.verb == "call"], {}
        for line, (_, arguments, _) in zip(steps, run, strict=True):
            for key, value in line.kwargs.items():
                if getattr(value, "name", None) in macro.schema["required"]:
                    given.setdefault(value.name, arguments[key])
        assert macro is mined or not given
        ran.clear()
        results[:] = [result for *_, result in run]
        macros.run_macro(macro, given)
        assert json.dumps(ran) == json.dumps([each[:2] for each in run])


def test_a_value_is_a_reference_only_if_it_was_read_from_a_result():
    macros, _, _ = replaying(["ls", "rm", "login", "close"])
    listing = ("ls", {}, "a.txt\nold.log")
    thread = turn(
        "Remove old.log",
        listing,
        ("rm", {"path": "old.log"}, "ok"),
        ("login", {}, '{"id": 7, "count": 2, "access_token": "t-123456"}'),
        ("close", {"ticket": 7, "retries": 2, "token": "t-123456"}, "ok"),
    )
    assert str(macros.record_thread(thread, "m")).splitlines()[1:] == [
        'param path: string = "old.log"',
        "call local/ls",
        "call local/rm(path=$path)",
        "step3 = call local/login",
        "call local/close(ticket=$step3.id, retries=2, token=$step3.access_token)",
    ]
    for _ in range(3):
        macros.learn(turn("Tidy up", listing, ("rm", {"path": "old.log"}, "ok")))
    assert str(macros.suggest()[0].macro).endswith('rm(path="old.log")')


def test_a_secret_of_a_step_that_never_ran_is_not_recorded_and_a_plans_steps_are(open_notes, notes):
    macros = Macros(open_notes(grants="notes"))
    macros.registry.catalog.add(plan_tool(Scripted(script=['fill "Title" "Lift"']), macros))
    typed = call("run_opcodes", opcodes='notes#colour("red"); notes#sync; notes#pin("8421")')
    agent = Agent(
        "middleware", Scripted(script=[typed, call("ui_plan", app="notes", goal="Title it")]), macros.registry.catalog
    )
    agent.say("Make it red, with PIN 8421")
    assert str(macros.record_thread(agent.graph.get_state(agent.config()), "m")).splitlines() == [
        'macro m "Make it red, with PIN ***"',
        'notes#colour(option="Red")',
        'notes#title(text="Lift")',
    ]


def test_the_commands_promote_the_suggestion_that_was_shown(open_notes, tmp_path):
    store = tmp_path / "store.sqlite"
    macros, model = Macros(open_notes(grants="notes", store=store), learn=True), Scripted()
    agent = Agent("middleware", model, macros.registry.catalog, macros=macros, scope="default")
    for title in "ab":
        model.script += [call("run_opcodes", opcodes=f'notes#new; notes#title("{title}")'), "Done."]
        agent.say(f"Write {title}")
    (shown,) = json.loads(uimcp("macro", "suggest", "--min-count", 2, "--json", "--store", store).stdout)
    assert uimcp("macro", "promote", shown["name"], "--min-count", 2, "--store", store).returncode == 0
    assert str(macros.saved["new_to_title"]) == shown["source"] and shown["params"] == {"title": "string"}


def test_a_commands_output_becomes_a_reference_too(tmp_path):
    with Registry(Catalog(embeddings=None), grants="tasks") as registry:
        registry.register_app(ROOT / "examples/tasks_cli/tasks.py", cwd=tmp_path)
        macros, model = Macros(registry, learn=True), Scripted()
        agent = Agent("middleware", model, registry.catalog, macros=macros, scope="default")
        for number, title in enumerate(["Milk", "Rent", "Post"], 1):
            model.script += [
                call("run_opcodes", opcodes=text) for text in (f'tasks#add("{title}")', f"tasks#done({number})")
            ]
            agent.say(f"Log {title} as done", thread=title)
        macros.run_macro(macros.suggest()[0].macro, {"title": "Bins"})
        assert registry.invoke("tasks", "list").text.endswith("4. [x] Bins (low)")


def test_promoted_macros_do_not_keep_a_replaced_snapshot_alive(tracker):
    catalog, _ = tracker
    macros = Macros(Registry(catalog))
    macros.promote('macro greet\ncall announce(thread="T1", text="Hello")')
    assert macros.internal.snapshot() is macros.internal.snapshot()
    old = [weakref.ref(catalog.internal.snapshot()), weakref.ref(macros.internal.snapshot())]
    catalog.add([StructuredTool.from_function(lambda: "pong", name="ping", description="Ping.")])
    assert macros.internal.snapshot().get("macros/greet")
    gc.collect()
    assert [ref() for ref in old] == [None, None]
