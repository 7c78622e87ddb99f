"""Requests are the same bytes as when they were recorded. tests/support/wire.py says how to record or compare them."""

import json
import sys
from itertools import zip_longest
from subprocess import run

from tests.support import FIXTURES, ROOT, need_modules


def test_scripted_threads_send_the_recorded_requests():
    need_modules("langchain_anthropic", "langchain_openai")
    recorded = json.loads((FIXTURES / "wire_digests.json").read_text())
    # In a process of its own, because the tokenizer is chosen once in each.
    result = run([sys.executable, "-m", "tests.support.wire"], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    played = json.loads(result.stdout)
    assert played.keys() == recorded.keys()
    changed = []
    for thread, digests in recorded.items():
        pairs = enumerate(zip_longest(digests.split(), played[thread].split()))
        changed += [f"{thread}-{number:03}" for number, (old, new) in pairs if old != new][:1]
    assert not changed, f"The first request that differs in each thread: {', '.join(changed)}"
