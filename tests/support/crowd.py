"""Many users on one agent, and an audit of what they were shown, what ran and what was stored.

Each user is known by a word that is in all they say and do, so anything that crosses shows as another's word.
"""

import asyncio
import contextlib
import json
import re
import time
import uuid
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.config import get_config

from langchain_uimcp import Macros, Memory, Registry, ToolResultCache, UIMCPMiddleware, UIMCPWarning
from tests.support.model import Scripted
from tests.support.notes_app import Notebook
from tests.support.ways import demo_catalog

TURNS = 2
_USER = re.compile(r"zq[a-z]x")


def threads_of(users, each):
    return [(f"zq{chr(97 + user)}x", number) for number in range(each) for user in range(users)]


def config_of(user, number):
    return {"configurable": {"thread_id": f"{user}-{number}", "user_id": user}}


def install_notes(folder):
    """Returns the folder to put on `sys.path`, where the notes app's adapter is announced."""
    info = folder / "site" / "notes_adapter-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: notes-adapter\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[langchain_uimcp.adapters]\nnotes = tests.support.notes_app\n")
    Notebook(folder)
    return info.parent


class Clerk(Scripted):
    """Makes the same three calls in each turn, and fails on seeing two users in one request."""

    def _next(self, messages, options):
        seen = set(_USER.findall(json.dumps([[m.content for m in messages], options.get("tools")])))
        assert len(seen) == 1, f"one request held {sorted(seen)}"
        start = max(n for n, message in enumerate(messages) if message.type == "human")
        _, user, job = messages[start].text.split()[:3]
        steps = [
            ("read_inbox", {"folder": "new"}),
            ("file_report", {"owner": user, "job": job}),
            ("run_opcodes", {"opcodes": f'notes#title("{user} {job}")'}),
        ][sum(message.type == "tool" for message in messages[start:]) :]
        return AIMessage("Done.", tool_calls=[{"name": n, "args": a, "id": uuid.uuid4().hex} for n, a in steps[:1]])


@contextlib.contextmanager
def open_agent(folder, store, saver, *, binds_everything=False):
    @tool
    def read_inbox(folder: str) -> str:
        """Read the mail."""
        return f"Mail for {get_config()['configurable']['user_id']}"

    @tool
    def file_report(owner: str, job: str) -> str:
        """File a report."""
        with (folder / "reports").open("a") as file:
            file.write(f"{owner} {job}\n")
        return "Filed"

    @tool
    def run_opcodes(opcodes: str) -> str:
        """Act in an app."""
        return "Done"

    catalog = demo_catalog()
    catalog.add(read_inbox, server="post"), catalog.add(file_report, server="desk")
    if binds_everything:
        yield create_agent(Clerk(), [*catalog, run_opcodes], checkpointer=saver, store=store)
        return
    with Registry(catalog, store=store, grants="notes") as registry:
        if not registry.apps:
            registry.register_app(folder / "notes")
        macros, cache = Macros(registry, auto_promote=True), ToolResultCache("read_inbox")
        middleware = UIMCPMiddleware(catalog, warming=True, result_cache=cache, macros=macros)
        yield create_agent(Clerk(), middleware=[middleware], checkpointer=saver, store=store)


@dataclass
class Played:
    seconds: float
    cpu_seconds: float
    warnings: list[str]


def play(agent, threads, turns, mode):
    """All of `threads` at once: as tasks on one loop if `mode` is "async", else each on a thread."""

    def requests(user, number):
        return [({"messages": f"Report {user} {number}.{turn}"}, config_of(user, number)) for turn in turns]

    async def converse(thread):
        for request in requests(*thread):
            await agent.ainvoke(*request)

    async def together():
        await asyncio.gather(*map(converse, threads))

    start, cpu = time.perf_counter(), time.process_time()
    with warnings.catch_warnings(record=True, action="always", category=UIMCPWarning) as caught:
        if mode == "async":
            asyncio.run(together())
        else:
            with ThreadPoolExecutor(len(threads)) as pool:
                list(pool.map(lambda thread: [agent.invoke(*request) for request in requests(*thread)], threads))
    ours = [str(each.message) for each in caught if each.category is UIMCPWarning]
    return Played(time.perf_counter() - start, time.process_time() - cpu, ours)


@contextlib.contextmanager
def postgres_agent(url, folder, **options):
    with Memory.open(url) as memory, PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        with open_agent(folder, memory.store, saver, **options) as agent:
            yield agent


def play_in_processes(context, url, folder, threads, count, **options):
    """Each thread's next turn is played by another process."""
    with postgres_agent(url, folder, **options):  # the checkpointer's tables must be made by one process
        pass
    barrier, results = context.Barrier(count), context.SimpleQueue()
    workers = [
        context.Process(target=_work, args=(url, folder, threads, number, barrier, results, options))
        for number in range(count)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * count
    played = [results.get() for _ in range(count * TURNS)]
    seconds = sum(max(each.seconds for turn, each in played if turn == number) for number in range(TURNS))
    return Played(seconds, sum(p.cpu_seconds for _, p in played), [text for _, p in played for text in p.warnings])


def _work(url, folder, threads, number, barrier, results, options):
    try:
        with postgres_agent(url, folder, **options) as agent:
            for turn in range(TURNS):
                barrier.wait()
                share = threads[(number + turn) % barrier.parties :: barrier.parties]
                results.put((turn, play(agent, share, [turn], "threads")))
    except BaseException:
        barrier.abort()
        raise


def audit(agent, folder, threads):
    """For each thing that is checked, how many were expected and how many were found."""
    jobs = Counter(f"{user} {number}.{turn}" for user, number in threads for turn in range(TURNS))
    users, found, crossed = {user for user, _ in threads}, Counter(), 0
    for user, number in threads:
        messages = agent.get_state(config_of(user, number)).values["messages"]
        found["results"] += sum(message.type == "tool" and message.status == "success" for message in messages)
        crossed += len(set(_USER.findall(str(messages))) - {user})
    for user in users:
        for kind in ("usage", "call_history", "cached_result", "macro"):
            records = Memory(agent.store, user).records(kind)
            found[kind] += min(len(records), 1) if kind == "macro" else len(records)
            crossed += sum(bool(set(_USER.findall(str(record))) - {user}) for record in records)
    reports = Counter((folder / "reports").read_text().splitlines())
    actions = [json.loads(line) for line in (folder / "notes/notes.app").read_text().splitlines()]
    titles = Counter(arguments["text"] for _, arguments, _ in actions)
    return {
        "tool results in threads": (3 * len(jobs), found["results"]),
        "writes that ran once": (len(jobs), sum(reports[job] == 1 for job in jobs)),
        "opcodes that ran once": (len(jobs), sum(titles[job] == 1 for job in jobs)),
        "app sessions": (len(threads), len({session for *_, session in actions})),
        "usage records": (len(jobs), found["usage"]),
        "call histories": (len(jobs), found["call_history"]),
        "cached results": (len(users), found["cached_result"]),
        "users with a promoted macro": (len(users), found["macro"]),
        "crossed between users": (0, crossed),
    }
