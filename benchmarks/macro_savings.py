"""A five-step task on the filesystem MCP server, beside the demo's 90 tools, before and after its macro is mined."""

import argparse
import tempfile
import uuid
from pathlib import Path

from common import DEMO, print_table
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from langchain_uimcp import Catalog, Macros, Registry, UIMCPMiddleware
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import compact

TEMPLATE = "# Project\n\nWhat it is for, who owns it, and how to run it.\n"
LEARNED_FROM, MEASURED = ["atlas", "birch", "comet"], ["delta", "ember", "fjord"]
REQUESTS = [
    "Set up the project {0}: make its folder, copy the template to its README, list the folder and check the file.",
    "Start a new project called {0} from the template, and verify it.",
    "I need a {0} folder with the usual README in it. Confirm when it is there.",
]


class Model(BaseChatModel):
    """Makes each waiting call in turn, searching first for a tool that it has not been shown."""

    waiting: list = []  # noqa: RUF012
    sizes: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=tools)

    def _generate(self, messages, stop=None, tools=(), **kwargs):
        calls = []
        if self.waiting:
            name, args = self.waiting[0]
            if any(tool["function"]["name"] == name for tool in tools):
                self.waiting.pop(0)
            elif any(f"\n{name}(" in message.text for message in messages):
                name, args = "tools_call", {"name": name, "arguments": self.waiting.pop(0)[1]}
            else:
                name, args = "tools_find", {"query": name}
            calls = [{"name": name, "args": args, "id": uuid.uuid4().hex}]
        reply = AIMessage("" if calls else "The project is set up.", tool_calls=calls)
        texts = [
            m.text + "".join(compact([c["name"], c["args"]]) for c in getattr(m, "tool_calls", ()))
            for m in [*messages, reply]
        ]
        self.sizes.append(tokenizer().count(compact(list(tools)) + "\n".join(texts)))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def by_hand(root, name):
    return [
        ("create_directory", {"path": f"{root}/{name}"}),
        ("read_text_file", {"path": f"{root}/template.md"}),
        ("write_file", {"path": f"{root}/{name}/README.md", "content": TEMPLATE}),
        ("list_directory", {"path": f"{root}/{name}"}),
        ("get_file_info", {"path": f"{root}/{name}/README.md"}),
    ]


def play(agent, model, root, names, calls):
    """Model calls, tool calls and tokens for one task, each in a thread of its own."""
    model.sizes, tool_calls = [], 0
    for name, request in zip(names, REQUESTS, strict=True):
        model.waiting = calls(name)
        results = [m for m in agent.invoke({"messages": request.format(name)})["messages"] if m.type == "tool"]
        assert all(m.status == "success" for m in results) and (root / name / "README.md").read_text() == TEMPLATE
        tool_calls += len(results)
    return [amount / len(names) for amount in (len(model.sizes), tool_calls, sum(model.sizes))]


def run(node_modules, root, policy, pinned):
    (root / "template.md").write_text(TEMPLATE)
    server = {
        "command": "node",
        "args": [f"{node_modules}/@modelcontextprotocol/server-filesystem/dist/index.js", str(root)],
    }
    with Catalog.from_mcp({"mcpServers": {"files": server}}) as catalog, Registry(catalog) as registry:
        catalog.add(list(Catalog.from_file(DEMO / "catalog.json", embeddings=None)))
        model, macros = Model(), Macros(registry, learn=True)
        agent = create_agent(
            model, middleware=[UIMCPMiddleware(catalog, policy=policy, macros=macros, scope="default")]
        )
        always = [name for name, _ in by_hand(root, "")] if pinned else []
        plain = create_agent(model, middleware=[UIMCPMiddleware(catalog, policy=policy, always=always)])
        play(agent, model, root, LEARNED_FROM, lambda name: by_hand(root, name))
        (suggestion,) = macros.suggest()
        before = play(plain, model, root, MEASURED, lambda name: by_hand(root, name))
        macro = macros.promote(suggestion.macro)
        again = [name[::-1] for name in MEASURED]
        after = play(agent, model, root, again, lambda name: [(macro.name, {"path": f"{root}/{name}"})])
    return [
        f"`{policy}`" + (", the five tools pinned before" if pinned else ""),
        *(f"{b:,.1f} to {a:,.1f} ({1 - a / b:.0%} less)" for b, a in zip(before, after, strict=True)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("node_modules", type=Path, help="where @modelcontextprotocol/server-filesystem is installed")
    modules, rows = parser.parse_args().node_modules.resolve(), []
    for preset, pinned in (("lean", False), ("lean", True)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(run(modules, Path(folder).resolve(), preset, pinned))
    headings = ["", "model calls", "tool calls, with searches", "tokens in and out"]
    print_table(f"For one task, without and with its macro ({tokenizer().name})", headings, rows)
