import gc
import json
import weakref

import pytest
from langchain_core.tools import StructuredTool
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import (
    Catalog,
    ConfigError,
    HierarchyBuilder,
    Macros,
    MCPOptimizer,
    Memory,
    Policy,
    ToolDistiller,
    ToolWorthinessFilter,
    UIMCPWarning,
)
from tests.support import DEMO, need_modules, shared
from tests.support.cli import uimcp
from tests.support.model import Scripted, call, find, use
from tests.support.ways import Agent, demo_catalog


def defined(name, description="", **fields):
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": fields}}


def runnable(name, description, **fields):
    return StructuredTool(name=name, description=description, args_schema={"properties": fields}, func=lambda **a: a)


def writer(reply):
    """A model that answers every prompt with `reply(the tool's definition)`."""
    return Scripted(script=[lambda seen: reply(json.loads(seen.messages[-1].text))] * 200)


def test_worthiness_is_the_papers_formula():
    tool, gate = defined("sow_seed", "soil " * 50, **{name: {} for name in "abcd"}), ToolWorthinessFilter()
    assert gate.score(tool) == pytest.approx(0.8 * 0.5)
    assert gate.score(tool, [defined("reap"), defined("sow", "soil water")]) == pytest.approx(0.8 * 0.5 * (1 - 2 / 4))


def test_an_unworthy_tool_is_demoted_and_reported_unless_dropping_is_asked_for(way):
    tools = [runnable("sow", "Sow seeds. " * 30), runnable("sow_again", "Sow seeds. " * 30), runnable("reap", "", x={})]
    result = MCPOptimizer().optimize(tools)
    assert (result.demoted, result.dropped, len(result.tools)) == (["local/sow_again", "local/reap"], [], 3)
    assert result.weak_descriptions == {"local/reap": ["no description", "nothing explains x"]}
    dropping, model = MCPOptimizer(worthiness=ToolWorthinessFilter(drop=True)), Scripted()
    assert dropping.optimize(tools).dropped == result.demoted
    Agent(way, model, tools, optimizer=dropping).say("Hello")
    assert model.seen[0].shown == {"sow"}


def test_the_hierarchy_has_the_papers_levels():
    names = ["get_schedule", "listFiles", "schedule_job", "frobnicate"]
    levels = HierarchyBuilder().build_hierarchy([*map(defined, names), defined("run", "Orchestrates a release.")])
    assert list(levels.values()) == [0, 1, 2, 0, 2]


def test_the_hierarchy_is_a_prior_for_the_ranker():
    tools = [runnable(f"{verb}_fleet", "For the fleet.") for verb in ("get", "manage", "list")]
    verdicts = []
    for optimizer in (None, MCPOptimizer()):
        model = Scripted(script=[call("get_fleet"), call("list_fleet")])
        agent = Agent("bind_tools", model, tools, policy="lean", optimizer=optimizer)
        first = agent.uimcp.explain("The fleet")
        agent.say("Hello")
        later = agent.uimcp.explain(agent.say("Hello"))
        verdicts.append(
            (
                first["manage_fleet"].context / first["get_fleet"].context,
                later["get_fleet"].recency / later["list_fleet"].recency,
            )
        )
    assert verdicts[1][0] > verdicts[0][0] and verdicts[1][1] < verdicts[0][1] == 1


def test_the_distiller_gives_what_binding_sends():
    schema = {"title": "A", "properties": {"pageSize": {"title": "P", "type": "integer"}}}
    tool, model = StructuredTool(name="a", description="This tool lists.", args_schema=schema, func=list), Scripted()
    Agent("node", model, [tool]).say("Hello")
    distilled = ToolDistiller().distill(tool)
    assert (distilled["description"], distilled["inputSchema"]) == ("Lists.", model.seen[0].bound["a"]["parameters"])


def test_snake_case_is_mapped_back_on_every_call(way, policy):
    tool = runnable("page", "Page.", pageSize={"type": "integer"}, page_size={}, userID={})
    model = Scripted(script=[find("page"), use("page", page_size_2=1, page_size=2, user_id=3)])
    optimizer = MCPOptimizer(distiller=ToolDistiller(snake_case=True))
    messages = Agent(way, model, [tool], policy=policy, optimizer=optimizer).say("Hello")
    assert json.loads(messages[-2].text) == {"pageSize": 1, "page_size": 2, "userID": 3}
    assert "page_size_2" in "".join(model.seen[1].blocks)


def test_twins_share_a_hit_show_their_differences_and_stay_reachable(way, policy):
    catalog = demo_catalog()
    for server, extra in {"east": "zone", "west": "rack", "north": "site"}.items():
        catalog.add(runnable("reboot_host", "Reboot a host machine.", host={}, **{extra: {}}), server=server)
    plain = Agent(way, Scripted(script=[find("reboot")]), catalog, policy=policy)
    plain.say("Hello")
    model = Scripted(script=[find("reboot"), find("north_reboot_host"), use("north_reboot_host", site=1)])
    agent = Agent(way, model, catalog, policy=policy, optimizer=MCPOptimizer(), archived="west/*")
    assert agent.say("Hello")[-2].text == '{"site": 1}' and len(plain.results()[0].artifact) == 3
    assert agent.results()[0].text == (
        "Loaded east_reboot_host\n"
        "Like east_reboot_host, and loaded by name: north_reboot_host (on north; adds site; lacks zone)"
    )


def test_tools_that_only_sound_alike_are_no_twins():
    assert MCPOptimizer().optimize(demo_catalog()).near_duplicates == []


def without_prose(value, is_fields=False):
    if not isinstance(value, dict):
        return list(map(without_prose, value)) if isinstance(value, list) else value
    kept = {key: item for key, item in value.items() if is_fields or key not in ("description", "examples")}
    return {key: without_prose(item, key == "properties" and not is_fields) for key, item in kept.items()}


def test_extracts_halve_devtools_and_keep_every_name_type_choice_and_required_mark():
    shared("tiktoken")
    path = shared("data/devtools/catalog.json")
    exact, lossy = (MCPOptimizer(distiller=ToolDistiller(lossy=flag)).optimize(path) for flag in (False, True))
    assert lossy.token_reduction >= 50 > exact.token_reduction > 0
    for key, tool in exact.tools.items():
        assert without_prose(lossy.tools[key]["inputSchema"]) == without_prose(tool["inputSchema"])


def test_the_full_text_is_one_search_away(way, policy):
    model = Scripted(script=[find("merge pull request"), find("merge_pull_request")])
    optimizer = MCPOptimizer(distiller=ToolDistiller(lossy=True))
    agent = Agent(way, model, demo_catalog(), policy=policy, optimizer=optimizer, read_only="merge_*")
    agent.say("Hello")
    assert "merge_pull_request" in model.seen[1].shown
    for text in ("Fails if required checks", "Delete the head branch afterwards"):
        assert text not in "".join(model.seen[1].blocks) and text in agent.results()[1].text


def test_a_model_rewrites_once_and_can_change_nothing_but_prose(store):
    reply = {"description": "Short.", "parameters": {"memory_id": "Its id.", "invented": "x"}, "name": "evil"}
    first, second = (writer(lambda _: f"Sure!\n```json\n{json.dumps(reply)}\n```") for _ in range(2))
    MCPOptimizer(distiller=ToolDistiller(lossy=first)).optimize(demo_catalog(), memory=Memory(store))
    model, optimizer = Scripted(), MCPOptimizer(distiller=ToolDistiller(lossy=second))
    Agent(
        "middleware", model, demo_catalog(), always="forget", read_only="forget", optimizer=optimizer, store=store
    ).say("Hello")
    assert (len(first.seen), len(second.seen)) == (90, 0)
    assert model.seen[0].bound["forget"] == {
        "name": "forget",
        "description": "Short.",
        "parameters": {
            "type": "object",
            "properties": {"memory_id": {"type": "string", "description": "Its id."}, "reason": {"type": "string"}},
            "required": ["memory_id"],
        },
    }


@pytest.mark.parametrize("reply", ["No.", '{"description": 3}', '{"description": "A.", "parameters": [1]}', OSError()])
def test_a_bad_rewrite_falls_back_to_the_extract(reply):
    with pytest.warns(UIMCPWarning, match=r"1 tools \(local/sow\)"):
        tool = ToolDistiller(lossy=Scripted(script=[reply])).distill(defined("sow", "Sow seeds. In rows."))
    assert tool["description"] == "Sow seeds."


def test_the_warning_says_why_a_model_failed():
    with pytest.warns(UIMCPWarning, match="failed with PermissionError: no such key"):
        ToolDistiller(lossy=Scripted(script=[PermissionError("no such key")])).distill(defined("sow", "Sow. In rows."))


def test_example_requests_join_the_index_and_are_written_once_for_each_change(way):
    author = writer(
        lambda tool: json.dumps({"requests": ["make them whole again"] if "refund" in tool["name"] else []})
    )
    catalog, model = demo_catalog(), Scripted(script=[find("whole again")])
    agent = Agent(way, model, catalog, optimizer=MCPOptimizer(examples=author), store=InMemoryStore())
    agent.say("Hello", "stream")
    assert agent.results()[0].artifact[0] == "sites/billing_refund_payment"
    assert not any("requests" in chunk.text for chunk in agent.chunks)
    catalog.add(runnable("sow", "Sow."))
    agent.say("Hello")
    assert len(author.seen) == 91


def test_the_agent_tool_saves_its_result_for_recall(store):
    tools = [defined("open_issue", "This tool opens an issue on the code host.")]
    script = [call("mcp_optimize", name="code-host", tools=tools), call("mcp_optimize", name="x", tools=[{}])]
    agent = Agent("middleware", Scripted(script=script), [MCPOptimizer().as_tool()], store=store)
    agent.say("Hello", "ainvoke", user_id="ann")
    good, bad = agent.results()
    (record,) = Memory(store, "ann").recall("mcp optimization for code-host tools")
    assert record.key in good.text and record.data["tools"]["code-host/open_issue"]["description"].startswith("Opens")
    assert bad.status == "error" and 'Tool 1 must be an object with a "name"' in bad.text


def test_saving_without_a_store_shows_the_fix():
    agents = [
        Agent("node", Scripted(script=[call("mcp_optimize", name="x", tools=[])]), [MCPOptimizer().as_tool()]),
        Agent("node", Scripted(), demo_catalog(), optimizer=MCPOptimizer(examples=Scripted()), policy=Policy()),
    ]
    for agent in agents:
        with pytest.raises(ConfigError, match=r"compile\(store=\.\.\.\)"):
            agent.say("Hello")


def test_the_command_reports_and_writes_a_catalog_that_opens(tmp_path):
    need_modules("langgraph.store.sqlite")
    result = uimcp("optimize", DEMO / "catalog.json", "--lossy", "-o", tmp_path / "small.json")
    assert result.returncode == 0 and "tokens before" in result.stdout and "codehost" in result.stdout
    assert Catalog.from_file(tmp_path / "small.json", embeddings=None).names == demo_catalog().names
    assert "Fails if required checks" not in (tmp_path / "small.json").read_text()
    assert "--examples needs it" in uimcp("optimize", DEMO / "catalog.json", "--examples").stderr


def test_toucan_is_optimized_with_progress(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = MCPOptimizer().optimize(shared("data/toucan/catalog.json"))
    assert "6102/6102" in capsys.readouterr().err
    assert len(result.tools) == 3051 and len(result.near_duplicates) > 100 and result.token_reduction > 0


def test_opcodes_their_runner_and_macros_are_never_dropped(open_notes):
    registry = open_notes(Catalog([runnable("weak", "Weak.")], embeddings=None), grants="notes")
    macros = Macros(registry)
    macros.promote('macro wipe "Wipe"\nnotes#delete_all')
    optimizer = MCPOptimizer(worthiness=ToolWorthinessFilter(threshold=1, drop=True))
    model = Scripted()
    Agent("middleware", model, registry.catalog, optimizer=optimizer, macros=macros, always="*").say("Delete all notes")
    assert {"run_opcodes", "wipe"} <= model.seen[0].shown and "weak" not in model.seen[0].shown
    assert any(line.startswith("notes#delete_all") for line in model.seen[0].opcodes)


def test_an_optimizer_does_not_keep_old_catalogs_alive():
    optimizer, catalog = MCPOptimizer(), Catalog([runnable("sow", "Sow seeds.")], embeddings=None)
    Agent("middleware", Scripted(), catalog, optimizer=optimizer).say("Hello")
    snapshot = weakref.ref(catalog.internal.snapshot())
    assert optimizer.internal.finished(snapshot())
    del catalog
    gc.collect()
    assert snapshot() is None
