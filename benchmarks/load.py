"""200 threads of 20 users at once, with warming, the result cache, opcodes and macro promotion all on.

The model answers at once, so the rates are those of LangGraph and this library alone. Needs the [test] extra.
"""

import argparse
import contextlib
import multiprocessing
import sys
import tempfile
from pathlib import Path

from common import print_table
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_uimcp import Memory

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import crowd
from tests.support.postgres import Postgres

SETUPS = ("async/memory", "threads/memory", "async/sqlite", "threads/sqlite", "processes/postgres")


def measure(setup: str, threads: list, *, binds_everything: bool) -> tuple[crowd.Played, dict]:
    mode, kind = setup.split("/")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sys.path.append(site := str(crowd.install_notes(folder)))
        stack.callback(sys.path.remove, site)
        if kind == "postgres":
            stack.callback((postgres := Postgres()).remove)
            url, spawn = postgres.new_database(), multiprocessing.get_context("spawn")
            played = crowd.play_in_processes(spawn, url, folder, threads, 4, binds_everything=binds_everything)
            agent = stack.enter_context(crowd.postgres_agent(url, folder))
        else:
            store = InMemoryStore() if kind == "memory" else stack.enter_context(Memory.open(folder / "db")).store
            opened = crowd.open_agent(folder, store, InMemorySaver(), binds_everything=binds_everything)
            played = crowd.play(agent := stack.enter_context(opened), threads, range(crowd.TURNS), mode)
        return played, {} if binds_everything else crowd.audit(agent, folder, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setup", action="append", choices=SETUPS, help="repeatable; the default is all")
    setups, threads = parser.parse_args().setup or SETUPS, crowd.threads_of(users=20, each=10)
    turns, rates, audits = len(threads) * crowd.TURNS, [], {}
    for setup in setups:
        ours, audits[setup] = measure(setup, threads, binds_everything=False)
        peer, _ = measure(setup, threads, binds_everything=True)
        audits[setup]["warnings"] = (0, len(ours.warnings))
        for warning in dict.fromkeys(ours.warnings):
            print(f"{setup}: {warning}", file=sys.stderr)
        speeds = [f"{turns / each.seconds:.1f}" for each in (ours, peer)]
        costs = [round(1000 * each.cpu_seconds / turns) for each in (ours, peer)]
        rates.append([setup, *speeds, *costs, f"{ours.cpu_seconds / peer.cpu_seconds:.2f}"])
    headings = ["", "turns/s", "binding everything", "CPU ms a turn", "binding everything", "CPU ratio"]
    print_table(f"{turns} turns, each of four model calls and three tool calls", headings, rates)
    rows = [[name, want, *(audits[s][name][1] for s in setups)] for name, (want, _) in audits[setups[0]].items()]
    print_table("Expected and found", ["", "expected", *setups], rows)
    sys.exit(any(expected != found for audit in audits.values() for expected, found in audit.values()))


if __name__ == "__main__":
    main()
