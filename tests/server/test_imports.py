"""A server that is given no apps loads none of `automation/`."""

import json
import subprocess
import sys

import pytest

from tests.support.serving import WireClient, config_of
from tests.support.upstream import entry, ran

REPORT = """
import atexit, json, sys

@atexit.register
def report():
    print(json.dumps([name for name in sys.modules if name.startswith("langchain_uimcp.automation")]), file=sys.stderr)

"""
COMMAND = "from langchain_uimcp.cli.main import main; main()"
PLAIN_CATALOG = """
from langchain_uimcp import Catalog
from langchain_uimcp.server.tools import FixedTools
from langchain_uimcp.server.transports import serve_stdio

def bake() -> str:
    "Bake bread."
    return "bake done"

serve_stdio(FixedTools(Catalog([bake], embeddings=None)))
"""


@pytest.mark.parametrize("program", [COMMAND, PLAIN_CATALOG], ids=["upstreams", "catalog"])
def test_listing_searching_and_calling_import_no_app_code(program, tmp_path):
    pytest.importorskip("mcp")
    config = config_of(tmp_path, bakery=entry(tmp_path, "bakery"), other=entry(tmp_path, "other"))
    options = ["--lexical", "--grant=bakery", f"--store={tmp_path / 'none.sqlite'}"]
    command = [sys.executable, "-c", REPORT + program, "serve", config, *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        client = WireClient(process, {})
        client.tools()
        name = "bakery/bake" if program == COMMAND else "bake"
        assert "bake(" in client.said("tools_find", query=name)
        assert client.said("tools_call", name=name) == "bake done"
        refusal = "not granted" if program == COMMAND else "no tool named"
        assert refusal in client.said("tools_call", name="other/bake") and ran(tmp_path, "other") == []
        logged = process.communicate()[1]
    assert json.loads(logged.splitlines()[-1]) == []
