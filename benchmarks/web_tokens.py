"""Six of the apps' goals, scripted, through `uimcp serve` and through Playwright MCP: `unseen_apps.py tokens`.

Both sides keep the same rules. A control is used only after a reply has shown it, and a task ends when a reply has
shown its result. The outcome is then checked in the app's own data.
"""

import asyncio
import json
import os
import re
import statistics
import sys

import app_goals
from app_goals import CHROMIUM, LOAD_SECONDS, LOOPBACK_ONLY, fresh_site
from common import print_table
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from langchain_uimcp import Catalog, Registry
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import compact

BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", LOOPBACK_ONLY]
count = tokenizer().count


class Client:
    """Calls one server's tools, and keeps the replies that count."""

    def __init__(self, session, tool_list):
        self.session, self.tool_list, self.replies = session, tool_list, []

    async def call(self, name, **arguments):
        result = await self.session.call_tool(name, arguments)
        self.replies.append("\n".join(block.text for block in result.content))
        assert not result.isError, self.replies[-1]
        return self.replies[-1]

    async def run(self, opcodes):
        """Run opcodes, each of which must have been shown."""
        shown = "\n".join(self.replies)
        for control in re.findall(r"\w+#([a-z0-9][\w.]*)", opcodes):
            assert re.search(rf"\b{re.escape(control)}\b", shown), f"{control} was not shown in {shown}"
        return await self.call("run_opcodes", opcodes=opcodes)

    async def look(self, app, pattern, *, find):
        """Return the pattern's match in our last reply, or else in a search of the screen, which is counted."""
        if not self.replies or not re.search(pattern, self.replies[-1]):
            await self.run(f'{app}#_look("{find}")')
        match = re.search(pattern, self.replies[-1])
        assert match, f"{pattern} is not in {self.replies[-1]}"
        return match[0]

    async def see(self, *patterns, find, within=None):
        """Return each pattern's group from Playwright MCP's cheapest reply that has them all.

        It may search, or take a snapshot of the page or of a part. The other replies, and waiting, are not counted.
        """
        ways = [("browser_find", {"regex": find}), ("browser_find", {"regex": find, "maxResults": 1})]
        ways += [("browser_snapshot", {}), *([("browser_snapshot", {"target": within})] if within else [])]
        for _ in range(10):
            costs = {}
            for index, way in enumerate(ways):
                reply = (await self.session.call_tool(*way)).content[0].text
                if all(re.search(pattern, reply, re.S) for pattern in patterns):
                    costs[index] = count(reply)
            if costs:
                name, arguments = ways[min(costs, key=costs.get)]
                reply = await self.call(name, **arguments)  # only the refs of the last reply are valid
                return [re.search(pattern, reply, re.S)[1] for pattern in patterns]
            await asyncio.sleep(0.5)
        raise AssertionError(f"No reply had {patterns}. The last was {reply}")


def ref(start):
    """Return a pattern for the ref of the snapshot's line that starts so."""
    return rf"{start}[^\n]*?\[ref=(\w+)\]"


async def create_issue(client, title, priority):
    await client.look("roundup", "create_new", find="Create New")
    await client.run("roundup#create_new(row=1)")
    await client.look("roundup", "submit_new_entry", find="Submit")
    await client.run(f'roundup#title("{title}"); roundup#priority("{priority}"); roundup#submit_new_entry')
    await client.look("roundup", r"issue \d+ created", find="created")


async def peer_create_issue(client, title, priority):
    (link,) = await client.see(ref('link "Create New"'), find="Create New")
    await client.call("browser_click", target=link)
    patterns = ["Title.*?" + ref("- textbox"), "Priority.*?" + ref("- combobox"), ref('button "Submit New Entry"')]
    field, select, submit = await client.see(*patterns, find="Title|Priority|Submit New", within="[name=itemSynopsis]")
    await client.call("browser_type", target=field, text=title)
    await client.call("browser_select_option", target=select, values=[priority])
    assert "created" in await client.call("browser_click", target=submit)  # the page's address shows the result


async def assign_issue(client, title, user):
    field = await client.look("roundup", r"\bsearch_text\b", find="search")
    await client.run(f'roundup#{field}("{title}", enter=true)')
    await client.look("roundup", title, find=title)
    await client.run(f'roundup#"{title}"')
    select = await client.look("roundup", r"\bassigned_?to\b", find="assigned")
    await client.look("roundup", "submit_changes", find="Submit")
    await client.run(f'roundup#{select}("{user}"); roundup#submit_changes')
    await client.look("roundup", "edited ok", find="edited")


async def peer_assign_issue(client, title, user):
    (field,) = await client.see(ref("- textbox"), find="textbox", within="#searchbox")
    await client.call("browser_type", target=field, text=title, submit=True)
    (link,) = await client.see(ref(f'link "{title}"'), find=f'link "{title}"')
    await client.call("browser_click", target=link)
    patterns = ["Assigned To.*?" + ref("- combobox"), ref('button "Submit Changes"')]
    select, submit = await client.see(*patterns, find="Assigned To|Submit Changes", within="[name=itemSynopsis]")
    await client.call("browser_select_option", target=select, values=[user])
    assert "edited%20ok" in await client.call("browser_click", target=submit)


async def create_study(client, name):
    await client.look("optuna", r"\bcreate\b", find="Create")
    await client.run("optuna#create")
    await client.run(f'optuna#study_name("{name}"); optuna#objective_0("Maximize"); optuna#create')
    await client.look("optuna", "Success", find="Success")


async def peer_create_study(client, name):
    (button,) = await client.see(ref('button "Create"'), find="Create")
    await client.call("browser_click", target=button)
    patterns = [ref('textbox "Study name"'), ref("- combobox")]
    field, select = await client.see(*patterns, find="Study name|combobox", within="[role=dialog]")
    await client.call("browser_type", target=field, text=name)
    await client.call("browser_click", target=select)
    (option,) = await client.see(ref('option "Maximize"'), find="Maximize", within="[role=listbox]")
    await client.call("browser_click", target=option)
    # The button had no ref while it was disabled.
    (button,) = await client.see("dialog.*" + ref('button "Create"'), find='button "Create"', within="[role=dialog]")
    await client.call("browser_click", target=button)
    await client.see("(Success)", find="Success")


async def rename_study(client, name, new_name):
    number = await client.look("optuna", rf"\d+(?=\W*_?{name.replace('-', '.')}.(?i:direction))", find=name)
    await client.run(f'optuna#rename_study(row="{number}. {name}")')
    field = await client.look("optuna", r"\b\w+(?=\(text)", find="name")
    await client.run(f'optuna#{field}("{new_name}"); optuna#rename')
    await client.look("optuna", "Success", find="Success")


async def peer_rename_study(client, name, new_name):
    in_card = rf'\. {name}[" ].*?' + ref('button "rename study"')
    (button,) = await client.see(in_card, find=name, within=f'.MuiCard-root:has(:text-matches("[.] {name}$"))')
    await client.call("browser_click", target=button)
    patterns = ["dialog.*?" + ref("- textbox"), ref('button "Rename"')]
    field, rename = await client.see(*patterns, find='textbox|"Rename"', within="[role=dialog]")
    await client.call("browser_type", target=field, text=new_name)
    await asyncio.sleep(2)  # the app reads this field only after a pause in typing
    await client.call("browser_click", target=rename)
    await client.see("(Success)", find="Success")


async def edit_tiddler(client, title):
    field = await client.look("tiddlywiki", r"\b\w+(?=\(text)", find="search")
    await client.run(f'tiddlywiki#{field}("{title}")')
    await client.look("tiddlywiki", "(?i)" + title.replace(" ", "."), find=title)
    await client.run(f'tiddlywiki#"{title}"')
    await client.look("tiddlywiki", "edit_this_tiddler", find="Edit this")
    await client.run(f'tiddlywiki#edit_this_tiddler(row="{title}")')


async def peer_edit_tiddler(client, title):
    (field,) = await client.see(ref("searchbox"), find="searchbox")
    await client.call("browser_type", target=field, text=title)
    (link,) = await client.see(ref(f'link "{title}"'), find=f'link "{title}"')
    await client.call("browser_click", target=link)
    (button,) = await client.see(
        ref('button "Edit this tiddler"') + f'(?:(?!Edit this).)*heading "{title}"',
        find=f'Edit this tiddler|heading "{title}"',
        within=f'[data-tiddler-title="{title}"] .tc-titlebar',
    )
    await client.call("browser_click", target=button)


async def tag_tiddler(client, title, tag):
    await edit_tiddler(client, title)
    await client.look("tiddlywiki", "tag_name", find="tag name")
    await client.run(f'tiddlywiki#tag_name("{tag}", enter=true); tiddlywiki#confirm_changes_to_this_tiddler')
    await client.look("tiddlywiki", tag, find=tag)


async def peer_tag_tiddler(client, title, tag):
    await peer_edit_tiddler(client, title)
    field, save = await client.see(ref('textbox "tag name"'), ref('button "Confirm'), find="tag name|Confirm")
    await client.call("browser_type", target=field, text=tag, submit=True)
    await client.call("browser_click", target=save)
    await client.see(f"({tag})", find=tag)


async def delete_tiddler(client, title):
    await edit_tiddler(client, title)
    await client.look("tiddlywiki", "delete_this_tiddler", find="Delete")
    await client.run("tiddlywiki#delete_this_tiddler")
    await client.look("tiddlywiki", "2 matches", find="matches")


async def peer_delete_tiddler(client, title):
    await peer_edit_tiddler(client, title)
    (button,) = await client.see(ref('button "Delete this tiddler"'), find="Delete this")
    await client.call("browser_click", target=button)
    await client.call("browser_handle_dialog", accept=True)
    await client.see("(2 matches)", find="2 matches")


SCRIPTS = {
    app_goals.create_issue: ("Roundup: file an issue", create_issue, peer_create_issue),
    app_goals.assign_issue: ("Roundup: find an issue, assign it", assign_issue, peer_assign_issue),
    app_goals.create_study: ("Optuna: create a study", create_study, peer_create_study),
    app_goals.rename_study: ("Optuna: rename a study", rename_study, peer_rename_study),
    app_goals.tag_tiddler: ("TiddlyWiki: find a note, tag it", tag_tiddler, peer_tag_tiddler),
    app_goals.delete_tiddler: ("TiddlyWiki: find a note, delete it", delete_tiddler, peer_delete_tiddler),
}


async def measured(command, site, goal, steps):
    """Return the tokens of the tool list and of the replies, and the number of calls."""
    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ), cwd=site.folder.parent)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        instructions = (await session.initialize()).instructions or ""
        tools = (await session.list_tools()).tools
        listed = compact([tool.model_dump(include={"name", "description", "inputSchema"}) for tool in tools])
        client = Client(session, instructions + listed)
        try:
            await steps(client, **goal.values)
        finally:
            if os.environ.get("VERBOSE"):
                print(goal.text, *client.replies, sep="\n>> ", file=sys.stderr)
        assert not (faults := site.faults(goal)), (goal.text, faults)
    return count(client.tool_list), sum(map(count, client.replies)), len(client.replies)


def through_uimcp(apps, goal, steps):
    with fresh_site(apps, goal.app) as site:
        store = site.folder.parent / "store.sqlite"
        with Registry(Catalog(embeddings=None), store=store) as registry:
            registry.register_app(
                site.url, site.app, browser=CHROMIUM, browser_args=[LOOPBACK_ONLY], timeout=LOAD_SECONDS
            )
        command = [sys.executable, "-m", "langchain_uimcp", "serve", f"--grant={site.app}", "--store", str(store)]
        return asyncio.run(measured(command, site, goal, steps))


def through_peer(apps, goal, steps):
    with fresh_site(apps, goal.app) as site:

        async def from_the_start(client, **values):
            await client.call("browser_navigate", url=site.url)
            await steps(client, **values)

        config, launch = site.folder.parent / "peer.json", {"executablePath": CHROMIUM, "args": BROWSER_FLAGS}
        config.write_text(json.dumps({"browser": {"launchOptions": launch}}))
        command = ["node", str(apps / "node_modules/@playwright/mcp/cli.js"), "--config", str(config)]
        return asyncio.run(measured([*command, "--isolated", "--headless", "--no-sandbox"], site, goal, from_the_start))


def compare(apps, goals):
    rows, shares = [], []
    for goal in [goal for goal in goals if goal.by_hand in SCRIPTS]:
        title, our_steps, peer_steps = SCRIPTS[goal.by_hand]
        ours, peer = through_uimcp(apps, goal, our_steps), through_peer(apps, goal, peer_steps)
        shares.append([own / other for own, other in zip(ours, peer, strict=True)])
        rows.append([title, *(f"{a:,} / {b:,} ({a / b:.0%})" for a, b in zip(ours, peer, strict=True))])
    rows.append(["median", *(f"{statistics.median(column):.0%}" for column in zip(*shares, strict=True))])
    title = f"`uimcp serve` / Playwright MCP, with every outcome checked ({tokenizer().name})"
    print_table(title, ["", "tool list", "replies", "calls"], rows)
