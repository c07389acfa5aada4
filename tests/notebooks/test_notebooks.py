"""Each notebook runs from the top, and still shows what its text says it does."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
IN_ORDER = {
    "1_updating_by_table": ["0.439", "140θ³(1 − θ)³ dθ", "dθ dx", "Normal(mean=1 + x/2, var=1/2)"],
    "2_mcmc_against_exact": ["Diagnostics are good.", "PASS.", "FAIL."],
    "3_prediction_and_evidence": ["0.0707", "var=3/2", "0.1429", "Bayes factor for fair: 2.14", "0.682"],
    "4_beyond_conjugacy": ["no closed form", "PASS.", "no exact answer", "Diagnostics are good.", "PASS."],
    "5_when_mcmc_lies": ["Do not trust", "PASS.", "disagree", "PASS.", "Do not trust", "does not exist", "PASS."],
    "6_penguins": ["(344, 333)", "Diagnostics are good.", "The estimate is reliable.", "by colony", "pooled", "unseen"],
}


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_tells_its_story(notebook, name):
    text = "\n".join(output.get("text") or output["data"]["text/plain"] for output in outputs(notebook))
    assert re.search(".*".join(map(re.escape, IN_ORDER[name])), text, re.DOTALL), text
    assert any("image/png" in output.get("data", ()) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert_tells_its_story(notebook, path.stem)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_is_stored_with_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert not [output for output in outputs(notebook) if output.get("name") == "stderr"]
    assert_tells_its_story(notebook, path.stem)
    assert path.stat().st_size < 400_000
