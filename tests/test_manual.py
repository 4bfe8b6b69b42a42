"""The commands and code in the README and the manual work as written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from plantkeras.cli.arguments import build_parser
from plantkeras.runs import Run

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDE_PAGES = sorted(ROOT.glob("docs/guide/*.md"))
PAGES = [*MANUAL_PAGES, ROOT / "CHANGELOG.md"]
PLANTKERAS = sys.executable, "-m", "plantkeras"


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def read_readme_commands(program):
    blocks = read_code_blocks("README.md", "sh")
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    return [arguments for name, *arguments in lines if name == program]


def run_command(*command, cwd, **environment):
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def working_directory(leaves, tmp_path):
    shutil.copytree(leaves, tmp_path / "images")
    shutil.copy(leaves / "rust" / "rust-0.jpg", tmp_path / "new-leaf.jpg")
    return tmp_path


def test_readme_commands_train_and_predict(working_directory):
    outputs = [run_command(*PLANTKERAS, *line, cwd=working_directory) for line in read_readme_commands("plantkeras")]
    assert outputs[0].startswith("Accuracy")
    assert outputs[-1].startswith("new-leaf.jpg: rust")


def test_readme_python_trains_and_predicts(working_directory, monkeypatch, capsys):
    monkeypatch.chdir(working_directory)
    (code,) = read_code_blocks("README.md", "python")
    exec(code)
    assert capsys.readouterr().out.startswith("new-leaf.jpg: rust")


def test_readme_make_targets_run_their_programs(tmp_path):
    """Stubs print their arguments, so the targets' shell commands really run. test_main_job.py uses no stubs."""
    shutil.copy(ROOT / "Makefile", tmp_path)
    for program in "plantkeras", "pytest":
        stub = tmp_path / ".venv" / "bin" / program
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text('#!/bin/sh\nprintf "%s\\n" "$0" "$@"\n')
        stub.chmod(0o755)

    def run_make(*arguments):
        installed = "--old-file=.venv/.base", "--old-file=.venv/.dev", "GPU=no"
        return run_command("make", "--silent", *installed, *arguments, cwd=tmp_path, MAKEFLAGS="").splitlines()

    train, test = read_readme_commands("make")
    assert run_make(*train) == [".venv/bin/plantkeras", "train", "plantvillage:Apple", "--recipe", "apple"]
    assert run_make(*train, "DATA=my images/")[1:3] == ["train", "my images/"]
    program, *arguments = run_make(*test)
    assert (program, arguments[-2:]) == (".venv/bin/pytest", ["-m", "not slow"])


def test_documented_make_targets_exist():
    manual = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)", manual, re.MULTILINE)) <= set(targets)


def test_new_network_needs_one_builder_and_one_recipe(working_directory):
    # `python -m` imports this copy of the package, since it is in the working directory.
    package = shutil.copytree(ROOT / "plantkeras", working_directory / "plantkeras")
    for language, name in ("python", "models/shallow.py"), ("toml", "recipes/shallow.toml"):
        text, *_ = read_code_blocks("docs/architecture/README.md", language)
        (package / name).write_text(text, encoding="utf-8")
    arguments = "train", "images", "--recipe", "shallow", "--set", "epochs=2", "--out", "run"
    run_command(*PLANTKERAS, *arguments, cwd=working_directory)
    run = Run.open(working_directory / "run")
    assert run.recipe.model == "shallow"
    assert "epoch,loss,accuracy,val_loss,val_accuracy,learning_rate" in run.history_file.read_text(encoding="utf-8")
    assert "new-leaf.jpg: " in run_command(*PLANTKERAS, "predict", "run", "new-leaf.jpg", cwd=working_directory)


def test_new_head_needs_one_directory_and_one_registration(working_directory):
    heads = shutil.copytree(ROOT / "plantkeras", working_directory / "plantkeras") / "heads"
    _, definition, registration = read_code_blocks("docs/architecture/README.md", "python")
    (heads / "diseased").mkdir()
    (heads / "diseased" / "__init__.py").write_text(definition, encoding="utf-8")
    with (heads / "__init__.py").open("a", encoding="utf-8") as file:
        file.write(registration)

    def run_plantkeras(*arguments):
        return run_command(*PLANTKERAS, *arguments, cwd=working_directory)

    assert "Brier score" in run_plantkeras("train", "images", "--recipe=fast", "--set=image_size=96", "--out=run")
    run = Run.open(working_directory / "run")
    assert run.metrics["test"]["diseased"]["brier_score"] < 0.1  # A constant prediction scores 0.19.
    assert all("Brier score" in page.read_text(encoding="utf-8") for page in (run.report_file, run.model_card_file))
    assert run.saved_model.is_dir()  # `train` keeps it only if it passes each head's parity rule.
    lines = run_plantkeras("predict", "run/model.tflite", "new-leaf.jpg", "images/healthy/healthy-0.jpg", "--json")
    rust, healthy = (json.loads(line)["diseased"] for line in lines.splitlines())
    assert healthy < 0.5 < rust


def test_architecture_page_names_existing_code():
    page = (ROOT / "docs" / "architecture" / "README.md").read_text(encoding="utf-8")
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", page):
        assert (ROOT / "plantkeras" / path).is_file() or (ROOT / path).is_file(), path
    code = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("plantkeras/**/*.py"))
    trace = page.partition("## A trace of `train`")[2].partition("\n## ")[0]
    function_cells = " ".join(re.findall(r"^\| (?:\d+ \| )?(`.*?) \|", trace, re.MULTILINE))
    function_names = re.findall(r"[`.]([a-z_]+)`", function_cells)
    assert function_names
    assert [name for name in function_names if f"def {name}(" not in code] == []


@pytest.mark.parametrize(
    ("pages", "max_word_count"), [(GUIDE_PAGES, 8_000), (MANUAL_PAGES, 26_000)], ids=["guide", "manual"]
)
def test_word_count_is_within_limit(pages, max_word_count):
    """Words are delimited by whitespace, as for `wc -w`."""
    assert 0 < sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= max_word_count


@pytest.mark.parametrize("page", GUIDE_PAGES, ids=lambda page: page.name)
def test_guide_commands_parse(page):
    lines = re.findall(r"^plantkeras ([^>\n]+)", "".join(read_code_blocks(page, "sh")), re.MULTILINE)
    assert lines
    for arguments in map(shlex.split, lines):
        assert build_parser().parse_known_args(arguments)[1] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
