"""Prints the figures of the independent referee that lies beside the data, for every strategy on each set."""

import json
import subprocess
import sys

from common import data_folder, print_table

COLUMNS = ("overhead", "finds", "misses", "failed", "uncached", "cached")


def report(folder):
    command = [sys.executable, "-B", folder.parents[1] / "referee.py", folder, "--json"]
    figures = json.loads(subprocess.check_output(command))
    rows = [[strategy, *(row[column] for column in COLUMNS)] for strategy, row in figures.items()]
    print_table(folder.name, ["", *COLUMNS], rows)


if __name__ == "__main__":
    data = data_folder(__doc__)
    for name in ("devtools", "livemcp", "bfcl", "fine-print"):
        report(data / name)
