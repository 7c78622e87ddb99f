"""Runs the notebooks. With UIMCP_SAVE_NOTEBOOKS set, it also saves their outputs."""

import importlib.util
import os

import pytest

from tests.support import ROOT, need
from tests.support.langsmith_server import LangSmith


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_with_no_key_and_is_saved_with_its_plots(path):
    need(importlib.util.find_spec("nbclient"), "needs the [notebooks] extra")
    import nbclient
    import nbformat

    notebook, server = nbformat.read(path, 4), LangSmith()
    environment = os.environ | server.environment | {"UPLOAD_TO_DATASET": "demo"}
    try:
        nbclient.NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": path.parent}}).execute(
            env=environment
        )
    finally:
        server.close()
    assert bool(server.feedback) == ("langsmith=" in path.read_text(encoding="utf-8"))
    if os.environ.get("UIMCP_SAVE_NOTEBOOKS"):
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        nbformat.write(notebook, path)
    for version in (notebook, nbformat.read(path, 4)):
        assert any("image/png" in out.get("data", ()) for cell in version.cells for out in cell.get("outputs", ()))
