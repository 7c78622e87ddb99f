"""Plays long scripted threads and prints a digest of every request that the model was sent.

After a change that is meant to alter requests, record them again from the top of the repository:

    python -m tests.support.wire > tests/fixtures/wire_digests.json

To see what differs, write out the requests of each version, and compare the two folders:

    python -m tests.support.wire /tmp/new
    PYTHONPATH=OLD_CHECKOUT:. python -P -m tests.support.wire /tmp/old

When a new provider client is the cause, record with the last commit that passed on the path in that way.
"""

import contextlib
import itertools
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import Catalog, Macros, MCPOptimizer, Registry, ToolDistiller, ToolResultCache
from tests.support import DEMO
from tests.support.model import Scripted, call, use
from tests.support.notes_app import Notebook, install_adapter
from tests.support.providers import Providers, fingerprint
from tests.support.ways import Agent, react_graph

MERGE = ("merge_pull_request", {"repo": "a/b", "number": 7})
FORGET = ("forget", {"memory_id": "m"})
RECALL = ("recall", {"query": "lunch"})
GIST = ("create_gist", {"filename": "a.txt", "content": "é\n"})
POST = ("post_message", {"channel": "ops", "text": "Merged"})
MACRO = 'macro look_back "Recall a topic and list the channels"\nparam topic\n'
MACRO += "call memory/recall(query=$topic)\ncall chat/list_channels()\n"


def search(query):
    return ["tools_find", {"query": query}]


def found(step):
    return [search(step[0]), step]


def echo_tool(name, description, *fields):
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}, "required": [*fields]}
    return StructuredTool(name=name, description=description, args_schema=schema, func=lambda **given: given)


def numbered_catalog():
    """The demo's tools. Each result has its number, so that one from the result cache shows."""
    numbers = itertools.count(1)
    return Catalog.from_file(
        DEMO / "catalog.json", embeddings=None, call=lambda tool, args: f"{next(numbers)}: {tool} {json.dumps(args)}"
    )


def chat_model(client, server):
    common = {"api_key": "unused", "max_retries": 0}
    if client == "gemini":
        return Scripted(provider="google_genai")
    if client in ("opus", "haiku"):  # only the first takes native additions
        name = "claude-opus-5-5" if client == "opus" else "claude-haiku-4-5"
        return ChatAnthropic(model=name, base_url=server.url, max_tokens=99, **common)
    return ChatOpenAI(model="gpt-5.5", base_url=f"{server.url}/v1", use_responses_api=client == "responses", **common)


def scripted_step(step):
    """A step of the server's script, for the scripted model."""
    if isinstance(step, str):
        return step
    name, args = step
    if isinstance(args, str):
        return AIMessage("", invalid_tool_calls=[{"name": name, "args": args, "id": "unparsed", "error": "not JSON"}])
    return use(name, **args) if isinstance(step, tuple) else call(name, **args)


class Play:
    """One way in, one client and one policy, and all that the model is sent."""

    def __init__(self, way, client, policy, stack):
        self.way, self.client, self.policy, self.stack = way, client, policy, stack
        self.server = stack.enter_context(contextlib.closing(Providers()))
        self.model = chat_model(client, self.server)

    def start(self, tools, **options):
        self.agent = Agent(self.way, self.model, tools, policy=self.policy, **options)

    def say(self, text, *steps, **config):
        script = self.model.script if self.client == "gemini" else self.server.script
        script += map(scripted_step, steps) if self.client == "gemini" else steps
        self.agent.say(text, **config)
        assert not script and not self.server.refusals, (text, script, self.server.refusals)

    def requests(self):
        if self.client == "gemini":
            return [[seen.blocks, seen.options] for seen in self.model.seen]
        return [body for _, body in self.server.requests]


def everyday(play):
    """Searches, aliases, bad calls, tiers, and a catalog that changes."""
    catalog = numbered_catalog()
    catalog.add(echo_tool("page.turn", "Turn to a page of the atlas.", "page-size", "$top"), server="atlas")
    play.start(catalog, always="list_teams", archived="admin_*")
    play.say("Merge the pull request", *found(MERGE), search("tell the team in a channel"), *found(POST))
    play.say("Read the file a.txt", *found(("fs_read", {"path": "a.txt"})), ("list_teams", {}), mode="stream")
    play.say("Next page", *found(("page_turn", {"page_size": "9", "top": "1"})), mode="ainvoke")
    play.say("Merge another", *found((MERGE[0], {"number": "seven"})), MERGE, search("zzzz"), search(["forget", "no"]))
    play.say("Who are the users?", search("admin_list_users"), ["admin_list_users", {}])
    if play.way != "bind_tools":  # whose caller looks up each tool
        play.say("Guess", ["merge_pul_request", {}], list(RECALL))
    if play.client not in ("opus", "haiku"):  # Anthropic's arguments are never text
        play.say("Forget it", ["forget", '{"memory_id": '])
    catalog.remove("merge_pull_request", "chat/*", "atlas/*")
    catalog.add(echo_tool("page.turn", "Turn to a map.", "map"), server="atlas")
    catalog.add(echo_tool("water_plants", "Water the office plants.", "room"), server="office")
    play.say("Water the plants", *found(("water_plants", {"room": "hall"})), *found(("page_turn", {"map": "x"})))
    play.agent.uimcp.promote("admin_list_users")
    play.say("Who are the users now?", *found(("admin_list_users", {})), mode="astream")
    for text in ("Thanks", "What is on my invoices?", "Take a screenshot of the browser", "Bye"):
        play.say(text)


def extended(play):
    """Opcodes, a macro, the optimizer, warming and the result cache, together."""
    folder = Path(play.stack.enter_context(tempfile.TemporaryDirectory()))
    catalog = numbered_catalog()
    for server in ("east", "west"):
        catalog.add(echo_tool("reboot_host", "Reboot a host machine.", "hostName", server), server=server)
    registry = play.stack.enter_context(Registry(catalog, grants=["notes", "memory", "chat"]))
    registry.register_app(Notebook(folder).root)
    macros = Macros(registry, learn=True)
    play.start(
        registry.catalog,
        macros=macros,
        optimizer=MCPOptimizer(distiller=ToolDistiller(snake_case=True)),
        result_cache=ToolResultCache("recall"),
        warming=True,
        scope=lambda config: config["configurable"].get("user_id", "default"),
        store=InMemoryStore(),
    )
    typed = ("run_opcodes", {"opcodes": 'notes#title("Hi"); notes#save'})
    play.say("Name my note", search("set the title of a note"), typed, ("run_opcodes", {"opcodes": "notes#sync"}))
    play.say("Export my notes as an archive", ["run_opcodes", {"opcodes": "notes#nothing"}])
    play.say("What was lunch?", *found(RECALL), RECALL, *found(FORGET), *found(RECALL), mode="ainvoke")
    play.say("Restart it", search("reboot"), *found(("west_reboot_host", {"host_name": "h", "west": "w"})))
    macros.promote(MACRO)
    play.say("Look back at lunch", *found(("look_back", {"topic": "lunch"})), ("look_back", {}))
    play.say("Frobnicate it", *found(GIST), *found(POST), thread="second")
    play.say("Please frobnicate", list(GIST), thread="third")
    play.say("Please frobnicate", thread="another user's", user_id="bob")


def long(play):
    """Eighty dispatched steps."""
    play.start(numbered_catalog())
    play.say("Tidy my memories", *found(FORGET), *found(RECALL), *found(("fs_read", {"path": "a"})))
    for turn in range(8):
        steps = [[("forget", {"memory_id": f"m{turn}{n}"}), ("fs_read", {"path": f"{turn}/{n}"})] for n in range(5)]
        play.say(f"Go on with batch {turn}", *itertools.chain(*steps))


def small(play):
    """A catalog that is bound whole, grows by one tool, and then outgrows that."""
    catalog = Catalog([echo_tool("page.turn", "Turn a page.", "page-size")], embeddings=None)
    play.start(catalog)
    play.say("Next page", ("page_turn", {"page_size": "9"}))
    catalog.add(echo_tool("water_plants", "Water the office plants.", "room"))
    play.say("Water the plants", ("water_plants", {"room": "hall"}))


def listed(play):
    """Tools given as a list, which the middleware takes from the agent."""
    play.start(list(numbered_catalog()), always="recall", archived="forget")
    play.say("Merge the pull request", *found(MERGE), RECALL, list(FORGET), *found(POST))


def with_options(play, **options):
    """Starts an agent whose model calls have `tool_choice` or `strict`, given as each way takes them."""
    play.start(numbered_catalog(), **(options if play.way == "bind_tools" else {}))
    ours, saver = play.agent.uimcp, InMemorySaver()
    if play.way == "node":
        play.agent.graph = react_graph(ours, play.model, **options).compile(checkpointer=saver)
    elif play.way == "middleware":
        choice = options.pop("tool_choice", None)

        @wrap_model_call
        def set_options(request, handler):
            return handler(request.override(tool_choice=choice, model_settings=options))

        own, prompt = [echo_tool("ping", "Ping a host.", "host")], "Use create_gist for snippets."
        middleware = [set_options, ours]
        play.agent.graph = create_agent(
            play.model, own, middleware=middleware, system_prompt=prompt, checkpointer=saver
        )


def forced(play):
    with_options(play, tool_choice="fs.read")
    play.say("Hello", ("fs_read", {"path": "a"}), *found(MERGE))
    play.say("Again", ("fs_read", {"path": "b"}))


def strict(play):
    with_options(play, strict=True)
    play.say(
        "Merge the pull request", *found(MERGE), *found(FORGET), ["tools_call", {"name": "forget", "arguments": "{"}]
    )
    play.say("Again", MERGE)


THREADS = [
    (everyday, "middleware", "chat", "cached"),
    (everyday, "middleware", "haiku", "lean"),
    (everyday, "node", "opus", "cached"),
    (everyday, "node", "chat", "paper"),
    (everyday, "node", "gemini", "cached"),
    (everyday, "bind_tools", "haiku", "cached"),
    (everyday, "bind_tools", "responses", "cached"),
    (everyday, "bind_tools", "gemini", "lean"),
    (extended, "middleware", "opus", "cached"),
    (extended, "middleware", "gemini", "paper"),
    (extended, "node", "chat", "lean"),
    (extended, "bind_tools", "chat", "cached"),
    (long, "middleware", "chat", "cached"),
    (small, "middleware", "opus", "auto"),
    (small, "node", "chat", "auto"),
    (small, "bind_tools", "gemini", "auto"),
    (listed, "middleware", "chat", "cached"),
    (listed, "middleware", "gemini", "lean"),
    (forced, "middleware", "chat", "cached"),
    (forced, "node", "haiku", "lean"),
    (forced, "bind_tools", "haiku", "cached"),
    (strict, "middleware", "chat", "cached"),
    (strict, "bind_tools", "chat", "cached"),
    (everyday, "middleware", "opus", "directory"),
    (everyday, "node", "chat", "directory"),
    (extended, "bind_tools", "gemini", "directory"),
    (forced, "middleware", "responses", "directory"),
    (strict, "middleware", "chat", "directory"),
]


def main(folder=None):
    digests = {}
    for thread, *setting in THREADS:
        name = "-".join([thread.__name__, *setting])
        with contextlib.ExitStack() as stack:
            play = Play(*setting, stack)
            thread(play)
        digests[name] = " ".join(fingerprint(request)[:6] for request in play.requests())
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for number, request in enumerate(play.requests()):
                Path(folder, f"{name}-{number:03}.json").write_text(json.dumps(request, indent=1))
    print(json.dumps(digests, indent=1))


if __name__ == "__main__":
    # Without a vocabulary tokens are estimated, so the requests are the same with or without a network.
    with tempfile.TemporaryDirectory() as site, mock.patch("tiktoken.get_encoding", side_effect=OSError):
        sys.path.append(str(install_adapter(Path(site))))
        main(*sys.argv[1:])
