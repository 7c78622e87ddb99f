"""How far `compare` is from the independent referee that lies beside the data, and the referee's own figures."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

from common import data_folder, print_table

from langchain_uimcp import compare
from langchain_uimcp.comparison.replay.player import Player

NAMES = {"naive": "bind-everything"} | {f"uimcp-{name}": name for name in ("paper", "lean", "cached", "directory")}
TIMED, RUNS = ("langchain-bind", "uimcp-directory"), 3


def referee(folder, *options):
    command = [sys.executable, "-B", folder.parents[1] / "referee.py", folder, "--json", *options]
    return json.loads(subprocess.check_output(command))


def without_instructions(catalog, folder):
    """The referee's tools come without their servers' instructions."""
    servers = json.loads(catalog.read_text(encoding="utf-8"))["servers"]
    bare = {name: server["tools"] for name, server in servers.items()}
    (folder / catalog.name).write_text(json.dumps({"servers": bare}))
    return folder / catalog.name


if __name__ == "__main__":
    data = data_folder(__doc__)
    for folder in (data / name for name in ("devtools", "livemcp", "bfcl", "fine-print")):
        catalog = without_instructions(folder / "catalog.json", Path(mkdtemp()))
        # The referee's model ignores "Read first" and is held, so here ours does the same.
        with patch.object(Player, "_is_told_to_read", return_value=False):
            ours = compare(catalog, folder / "conversations.jsonl").figures
        theirs = referee(folder)
        timings = [theirs, *(referee(folder, "--only", *TIMED) for _ in range(RUNS - 1))]
        for name in TIMED:
            theirs[name]["ms"] = statistics.median(run[name]["ms"] for run in timings)
        print_table(folder.name, ["", *theirs["naive"]], [[name, *row.values()] for name, row in theirs.items()])
        gaps = {
            (name, key): abs(ours[NAMES.get(name, name)][key] - value) / (value or 1)
            for name, row in theirs.items()
            for key, value in row.items()
            if key not in ("ms", "unread")
        }
        worst = max(gaps, key=gaps.get)
        print(f"\nLargest gap between `compare` and the referee: {gaps[worst]:.1%}, in {' '.join(worst)}.")
