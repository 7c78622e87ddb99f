import subprocess
import sys

import pytest

import langchain_uimcp
from tests.support import ROOT


@pytest.mark.parametrize("name", ["agent_middleware", "graph_node", "plain_loop"])
def test_each_way_in_has_an_example_that_runs(name):
    output = subprocess.check_output([sys.executable, ROOT / f"examples/{name}.py"], text=True)
    assert output.endswith("Take an umbrella. Rain in Lyon.\n") and "sent 41 tools" not in output


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in langchain_uimcp.__all__ if f"`{name}" not in reference] == []


def test_importing_loads_no_extra():
    extras = "{'onnxruntime', 'tokenizers', 'huggingface_hub', 'mcp', 'langchain_mcp_adapters', 'typer'}"
    code = f"import sys, langchain_uimcp; print({extras} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
