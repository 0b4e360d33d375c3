"""Each notebook runs from top to bottom. Only its first cell's settings are changed, to save time."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "docs/notebooks"
# name: (quicker settings, the number of figures, text that must be shown)
CASES = {
    "reconstruct": ({"MODEL": "climatology", "RECONSTRUCT": "2011/2020"}, 3, ["<glst.Model", "p_value"]),
    "your-own-lake": ({"MODEL": "air2water"}, 2, ["<glst.Results>", "2008-01-03"]),
    "forecast": (
        {"MODELS": ["persistence", "linear"]},
        1,
        ["<glst.StudyResults>", "2021-01-01", "SYNTHETIC"],
    ),
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, client, tmp_path):
    settings, figures, texts = CASES[path.stem]
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    assert "SYNTHETIC" in notebook.cells[0].source
    for name, value in (settings | {"CLUSTER": client.scheduler.address}).items():
        assert name in code[0].source
        code[0].source += f"\n{name} = {value!r}"
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = [output for cell in code for output in cell.outputs]
    shown = "\n".join(
        output.get("data", {}).get("text/plain") or output.get("text", "") for output in outputs
    )
    assert sum("image/png" in output.get("data", {}) for output in outputs) == figures
    assert [text for text in texts if text not in shown] == []
    assert [text for text in (" object at 0x", "Warning") if text in shown] == [], shown
