"""`make notebooks`: execute notebooks from top to bottom, and save them with their outputs."""

import argparse
import hashlib
import json
import os
import time
from pathlib import Path

import nbclient
import nbformat

NOTEBOOK_DIRECTORY = Path(__file__).parent
CODE_HASH_KEY = "executed_code_sha256"
"""The key in a notebook's metadata that identifies the code that produced its outputs."""


def compute_code_hash(notebook: nbformat.NotebookNode) -> str:
    """Return the SHA-256 of the code cells of `notebook` and of helpers.py. Markdown cells have no effect."""
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    helpers = (NOTEBOOK_DIRECTORY / "helpers.py").read_text(encoding="utf-8")
    return hashlib.sha256(json.dumps([helpers, *sources]).encode()).hexdigest()


def execute_notebook(path: Path, output_directory: Path) -> None:
    """Execute the notebook at `path`, and write it to `output_directory` with its outputs and its code hash."""
    notebook = nbformat.read(path, as_version=4)
    client = nbclient.NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    client.create_kernel_manager().transport_encryption = "auto"
    client.execute(cwd=path.parent, env={"TF_CPP_MIN_LOG_LEVEL": "3"} | os.environ)
    for cell in notebook.cells:
        if "outputs" in cell:  # Standard error has only progress bars and log messages.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata[CODE_HASH_KEY] = compute_code_hash(notebook)
    output_directory.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, output_directory / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")))
    parser.add_argument("--out", type=Path, default=Path("runs/notebooks"))
    arguments = parser.parse_args()
    for path in arguments.notebooks:
        start_time = time.monotonic()
        execute_notebook(path, arguments.out)
        print(f"{arguments.out / path.name}: {time.monotonic() - start_time:.0f} s", flush=True)


if __name__ == "__main__":
    main()
