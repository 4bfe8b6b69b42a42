import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from notebooks.execute import CODE_HASH_KEY, NOTEBOOK_DIRECTORY, compute_code_hash

NOTEBOOKS = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))


def read_notebook(path):
    return nbformat.read(path, as_version=4)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def has_image_output(cell):
    outputs = [item for output in cell.outputs for item in output.get("data", {}).items()]
    return any(mime_type.startswith("image/") or "<img" in content for mime_type, content in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_committed_outputs_come_from_current_code(path):
    notebook = read_notebook(path)
    assert notebook.metadata.get(CODE_HASH_KEY) == compute_code_hash(notebook), (
        f"The outputs are stale. Run: python notebooks/execute.py notebooks/{path.name} --out notebooks"
    )


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_committed_outputs_show_sample_source_with_image_per_cell(path):
    source_cell, *other_cells = get_code_cells(read_notebook(path))
    assert [output.text for output in source_cell.outputs] == ["Source: sample\n"]
    assert all(map(has_image_output, other_cells))


def test_code_hash_depends_only_on_code_cells():
    notebook = read_notebook(NOTEBOOKS[0])
    original_hash = compute_code_hash(notebook)
    notebook.cells[0].source += " More text."
    get_code_cells(notebook)[0].outputs = []
    assert compute_code_hash(notebook) == original_hash
    get_code_cells(notebook)[-1].source += "\nprint()"
    assert compute_code_hash(notebook) != original_hash


@pytest.mark.parametrize(
    "path",
    [NOTEBOOKS[0], *(pytest.param(path, marks=pytest.mark.slow) for path in NOTEBOOKS[1:])],
    ids=lambda path: path.stem,
)
def test_notebook_executes_on_other_source(path, leaves, tmp_path):
    for file in (path, NOTEBOOK_DIRECTORY / "helpers.py"):
        shutil.copy(file, tmp_path)
    command = [sys.executable, NOTEBOOK_DIRECTORY / "execute.py", tmp_path / path.name, "--out", tmp_path / "out"]
    subprocess.run(command, env=os.environ | {"NOTEBOOK_SOURCE": str(leaves)}, check=True)
    notebook = read_notebook(tmp_path / "out" / path.name)
    source_cell, *other_cells = get_code_cells(notebook)
    assert str(leaves) in source_cell.outputs[0].text
    assert all(map(has_image_output, other_cells))
    assert notebook.metadata[CODE_HASH_KEY] == compute_code_hash(notebook)
