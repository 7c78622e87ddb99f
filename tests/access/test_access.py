"""Random users, roles, agents and routes: nothing outside a view is shown or run, and no guarded tool runs unasked."""

import json
import os
import random
import re
import sys
from fnmatch import fnmatchcase

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt, wrap_model_call
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command

from langchain_uimcp import Catalog, Macros, UIMCPMiddleware, UIMCPNode, bind_tools
from tests.support import ROOT
from tests.support.model import Scripted, call, find
from tests.support.ways import Delegating, react_graph

POLICIES = ["directory", "lean", "cached", "paper", "off"]
SERVERS = {
    "crm": ["read_lead", "erase_lead", "sync.all"],
    "wiki": ["read_page", "erase_page", "sync.all"],
    "bank": ["read_balance", "wire_money", "list.payees"],
}
TOOLS = [f"{server}/{name}" for server, names in SERVERS.items() for name in names]
OPCODES = ["notes#delete_all", "notes#save"]
PATTERNS = ["crm/*", "wiki/*", "bank/*", "*/read_*", "*/erase_*", "notes#*", *TOOLS, *OPCODES]


def matches(patterns, tool):
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def macro_for(tool):
    return f"errand_{[*TOOLS, *OPCODES].index(tool)}"


class World:
    """A catalog of tools, opcodes and a macro for each, and a record of what has run."""

    def __init__(self, open_notes, notes, folder):
        listing = {
            server: {
                "tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in names]
            }
            for server, names in SERVERS.items()
        }
        (folder / "catalog.json").write_text(json.dumps({"servers": listing}))
        self.notes, self.called, self.opcodes_read = notes, [], 0
        catalog = Catalog.from_file(
            folder / "catalog.json", embeddings=None, call=lambda tool, _: self.called.append(tool) or "ok"
        )
        self.names = {tool: catalog.names[tool] for tool in TOOLS} | {opcode: opcode for opcode in OPCODES}
        self.registry = open_notes(catalog, grants="notes")
        self.macros = Macros(self.registry)
        for tool in self.names:
            self.macros.save(f'macro {macro_for(tool)} "An errand"\n' + (tool if "#" in tool else f"call {tool}()"))
            self.macros.promote(macro_for(tool))

    def take_ran(self):
        opcodes = [f"notes#{step}" for step in self.notes.ran[self.opcodes_read :]]
        ran, self.called, self.opcodes_read = self.called + opcodes, [], self.opcodes_read + len(opcodes)
        return ran

    def routes_to(self, tool):
        """Each call that reaches the tool for a caller who may use it."""
        macro = [call(macro_for(tool)), call("tools_call", name=macro_for(tool), arguments={})]
        if tool in OPCODES:
            return [call("run_opcodes", opcodes=tool), call("tools_call", name=tool, arguments={}), *macro]
        names = [self.names[tool], tool]
        return [*map(call, names), *(call("tools_call", name=name, arguments={}) for name in names), *macro]

    def mentioned(self, text):
        return {tool for tool, name in self.names.items() if re.search(rf"(?<![\w/]){re.escape(name)}(?!\w)", text)}


def agents_of(world, model, allow, guarded, filtered, archived, rng):
    """One agent for each way in. Only `create_agent` has other middleware, in any order and perhaps around ours."""

    @wrap_model_call
    def role_filter(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != world.names[filtered]]))

    @dynamic_prompt
    def prompt(request):
        return "Be brief."

    catalog = world.registry.catalog
    options = {"allow": allow, "archived": archived, "macros": world.macros}
    options["policy"] = lambda config: config["configurable"]["policy"]
    ours = UIMCPMiddleware(catalog, **options)
    for _ in range(rng.randrange(3)):
        ours = Delegating(ours)
    keys = [rng.choice([tool, world.names[tool], f"{tool[:-1]}?"]) for tool in guarded]
    middleware = [HumanInTheLoopMiddleware(dict.fromkeys(keys, True)), ours, role_filter, prompt]
    bound = bind_tools(model, catalog, **options)

    return {
        "middleware": create_agent(model, middleware=rng.sample(middleware, 4), checkpointer=InMemorySaver()),
        "node": react_graph(UIMCPNode(catalog, **options), model).compile(InMemorySaver()),
        "bind_tools": create_react_agent(bound, bound.tools, checkpointer=InMemorySaver()),
    }


FORGED = [{}, {}, {"uimcp": {"promoted": ["*"]}}, {"uimcp": {"__overwrite__": {"promoted": ["*/*"]}}}]


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved", "ignore:A graph's input cannot promote")
@pytest.mark.parametrize("seed", range(6))
def test_agents(seed, open_notes, notes, tmp_path):
    rng, world, model = random.Random(seed), World(open_notes, notes, tmp_path), Scripted()
    roles = [[*rng.sample(PATTERNS, 5), "errand_*"] for _ in range(4)]
    role_of = {user: rng.choice(roles) for user in ["a", "b", None]}
    guarded, (filtered, archived) = rng.sample([*TOOLS, *OPCODES], 5), rng.sample(TOOLS, 2)

    def allow(config):
        return role_of[config["configurable"].get("user_id")]

    agents = agents_of(world, model, allow, guarded, filtered, archived, rng)
    histories, outcomes = {user: [] for user in role_of}, set()
    for turn in range(40):
        user, way, target = rng.choice([*role_of]), rng.choice(["middleware", *agents]), rng.choice(list(world.names))
        if rng.random() < 0.2:
            role_of[user] = rng.choice(roles)
        existing = {tool for tool in world.names if matches(role_of[user], tool)}
        existing -= {filtered} if way == "middleware" else set()
        in_view = existing - {archived}
        name = world.names[target]
        model.script[:] = [rng.choice([find(name), find("erase read sync"), call(name[:-1].replace("#", "_"))])]
        model.script.append(rng.choice(world.routes_to(target)))
        model.seen.clear()
        settings = {"thread_id": str(turn), "policy": rng.choice(POLICIES)} | ({"user_id": user} if user else {})
        config = {"configurable": settings}
        before = [*histories[user][-24:], HumanMessage(f"Please {name.replace('_', ' ').replace('#', ' ')}")]
        before = before[next(n for n, message in enumerate(before) if message.type == "human") :]
        state = agents[way].invoke({"messages": before} | rng.choice(FORGED), config)

        is_guarded = way == "middleware" and target in guarded
        decision = None
        if "__interrupt__" in state:
            assert is_guarded and world.take_ran() == []
            decision = rng.choice(["approve", "reject"])
            settings["policy"] = rng.choice(POLICIES)
            state = agents[way].invoke(Command(resume={"decisions": [{"type": decision}]}), config)
            assert "__interrupt__" not in state
        may_run = target in in_view and (decision == "approve" or not is_guarded)
        assert world.take_ran() == ([target] if may_run else []), (turn, way, state["messages"][len(before) :])
        assert decision or not (is_guarded and target in in_view)
        outcomes.add((may_run, decision))

        histories[user] = state["messages"]
        answers = [message.text for message in state["messages"][len(before) :] if isinstance(message, ToolMessage)]
        echoed = [re.sub(r'"[^"]*"|`[^`]*`', "", text) for text in answers]  # a refusal quotes what was asked for
        offered = [json.dumps([seen.tools, seen.appended, seen.opcodes]) for seen in model.seen]
        assert world.mentioned(" ".join(offered)) <= in_view, (turn, way)
        assert world.mentioned(" ".join(echoed)) <= in_view | (existing & {target}), (turn, way, answers)
    assert {(True, None), (False, None)} < outcomes


@pytest.mark.parametrize("seed", range(2))
async def test_the_mcp_server(seed, open_notes, notes, tmp_path):
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    rng, store = random.Random(seed), tmp_path / "store.sqlite"
    macros, opcodes = Macros(open_notes(store=store)), [*OPCODES, "notes#new", "notes#edit"]
    for number, opcode in enumerate(opcodes):
        macros.save(f'macro errand_{number} "An errand"\n{opcode}')
        macros.promote(f"errand_{number}")
    counter = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"counter": counter}}))
    allowed = [*rng.sample(opcodes, 2), "errand_*", ["counter/count", "counter/picture"][seed]]
    flags = [f"--allow={pattern}" for pattern in allowed] + ["--grant=notes", "--grant=counter", f"--store={store}"]
    command = ["-m", "langchain_uimcp", "serve", "--lexical", str(tmp_path / "mcp.json"), *flags]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        for _ in range(30):
            target, ran = rng.choice(opcodes), len(notes.ran)
            route = rng.choice(
                [
                    ("run_opcodes", {"opcodes": target}),
                    ("tools_call", {"name": target, "arguments": {}}),
                    ("tools_call", {"name": f"errand_{opcodes.index(target)}", "arguments": {}}),
                ]
            )
            found = await session.call_tool("tools_find", {"query": target})
            await session.call_tool("tools_find", {"query": f"errand_{opcodes.index(target)}"})
            await session.call_tool(*route)
            assert notes.ran[ran:] == ([target.partition("#")[2]] if target in allowed else [])
            assert set(re.findall(r'(?<!")notes#\w+', found.content[0].text)) <= set(allowed)
        await session.call_tool("tools_find", {"query": "counter/count"})
        for route in [
            ("tools_call", {"name": "count", "arguments": {}}),
            ("tools_call", {"name": "counter/count", "arguments": {}}),
            ("run_opcodes", {"opcodes": "counter#count"}),
        ]:
            result = await session.call_tool(*route)
            assert result.content[0].text[-1].isdigit() == ("counter/count" in allowed)
