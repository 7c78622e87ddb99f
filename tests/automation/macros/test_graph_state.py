"""LangGraph stores a dataclass by its module and name, so moving one would lose it from users' threads."""

import base64
import json
from pathlib import Path

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

FIXTURE = Path(__file__).parents[2] / "fixtures" / "macro_results_v1.json"
TEXT = 'param who: string\ncall greet(name=$who, text="Hello, ${who}")'


def test_results_that_a_user_kept_in_a_graphs_state_still_load():
    stored = json.loads(FIXTURE.read_text())
    state = JsonPlusSerializer().loads_typed((stored["type"], base64.b64decode(stored["base64"])))
    assert state["goal_run"].reached and state["goal_run"].plan.text == TEXT
    assert state["run"].steps[0].action == "call greet"
    assert str(state["recalled"].macro) == str(state["suggestion"].macro) == TEXT
