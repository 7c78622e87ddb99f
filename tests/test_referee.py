"""Limits on what the referee, which knows none of our internals, counts when it replays each benchmark set.

A weaker ranker breaks no other test: it only costs users tokens and searches. When a change improves a figure, put the
new one here.
"""

import json

import pytest

from tests.support import shared
from tests.support.cli import output_of

SLACK = 1.01  # embeddings differ in their last digits from one processor to another
COLUMNS = ("overhead", "finds", "misses", "unread", "failed", "uncached", "cached")
FIGURES = {
    ("devtools", "directory"): (5_624, 9.5, 0.0, 0.0, 0, 474_490, 72_775),
    ("devtools", "lean"): (1_812, 43.2, 0.0, 0.0, 0, 342_338, 399_381),
    ("devtools", "cached"): (4_883, 28.4, 0.0, 0.0, 0, 478_934, 75_016),
    ("livemcp", "directory"): (4_040, 19.3, 0.0, 0.0, 0, 50_161, 15_998),
    ("livemcp", "lean"): (1_218, 41.2, 4.5, 0.0, 0, 32_999, 28_578),
    ("livemcp", "cached"): (1_460, 38.7, 4.5, 0.0, 0, 34_249, 16_042),
    ("bfcl", "directory"): (1_616, 9.6, 0.0, 0.0, 0, 18_197, 3_779),
    ("bfcl", "lean"): (648, 34.0, 9.9, 0.0, 0, 9_811, 10_437),
    ("bfcl", "cached"): (795, 28.7, 8.5, 0.0, 0, 11_302, 7_114),
    ("fine-print", "directory"): (1_309, 0.0, 0.0, 0.0, 0, 3_026, 920),
    ("fine-print", "lean"): (325, 0.0, 0.0, 0.0, 0, 854, 854),
    ("fine-print", "cached"): (292, 0.0, 0.0, 0.0, 0, 824, 824),
}


@pytest.mark.parametrize(("data", "policy"), FIGURES)
def test_tokens_and_searches_stay_within_their_limits(request, data, policy):
    referee, folder, strategy = shared("referee.py"), shared(f"data/{data}"), f"uimcp-{policy}"
    request.getfixturevalue("local_model")  # only now, as it may be a download
    measured = json.loads(output_of(referee, folder, "--json", "--only", strategy))[strategy]
    limits = {column: figure * SLACK for column, figure in zip(COLUMNS, FIGURES[data, policy], strict=True)}
    over = [f"{name} {measured[name]} > {limit:.1f}" for name, limit in limits.items() if measured[name] > limit]
    assert not over, ", ".join(over)
