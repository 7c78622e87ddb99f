"""CPU time that our imports add to LangChain's own, and that the `uimcp` command takes, in fresh processes."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile

from common import DEMO, print_table

RUNS = 7
LANGCHAIN = "from langchain.agents import create_agent"
USES = {
    "`import langchain_uimcp`": "import langchain_uimcp",
    "and `UIMCPMiddleware`": "from langchain_uimcp import UIMCPMiddleware",
    "and all three ways in": "from langchain_uimcp import Catalog, UIMCPMiddleware, UIMCPNode, UIMCPState, bind_tools",
    "and every name": "from langchain_uimcp import *",
}
COMMANDS = {
    "`uimcp find`": ["find", str(DEMO / "catalog.json"), "merge", "--lexical"],
    "`uimcp apps list`": ["apps", "list"],
    "`uimcp --help`": ["--help"],
}
TIMED = """
import time
{langchain}
before = time.process_time()
{use}
print(before, time.process_time() - before)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def added(use):
    """The first run is left out, because it compiles."""
    runs = [python("-c", TIMED.format(langchain=LANGCHAIN, use=use)).split() for _ in range(RUNS + 1)][1:]
    theirs, ours = (statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    return [f"{1000 * ours:.0f} ms", f"{ours / theirs:.1%}"]


def whole(*arguments):
    totals = []
    for _ in range(RUNS + 1):
        python(*arguments)
        totals.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return (totals[-1] - totals[0]) / RUNS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        os.environ |= {"PYTHONPYCACHEPREFIX": folder, "UIMCP_STORE": f"{folder}/store.sqlite"}
        rows = [[label, *added(use)] for label, use in USES.items()]
        print_table(f"Added to `{LANGCHAIN}`", ["", "time", "of LangChain's"], rows)
        peer = whole("-c", LANGCHAIN)
        times = {"importing LangChain": peer}
        times |= {label: whole("-m", "langchain_uimcp", *words) for label, words in COMMANDS.items()}
        rows = [[label, f"{1000 * time:.0f} ms", f"{time / peer:.0%}"] for label, time in times.items()]
        print_table("A whole process", ["", "time", "of LangChain's"], rows)
