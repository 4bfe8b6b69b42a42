"""The README's first command, as a new user without root privileges runs it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOBODY = 65534


@pytest.fixture
def home():
    """A directory that an unprivileged user can reach, unlike pytest's own."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def run_unprivileged(command, working_directory, home, **variables):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not re.match("XDG_|PLANTKERAS_|MAKE|VIRTUAL_ENV|HF_HOME|HF_HUB_CACHE|UV_CACHE_DIR", name)
    }
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    environment |= {"HOME": str(home), **variables}
    result = subprocess.run(command, cwd=working_directory, env=environment, capture_output=True, text=True, **identity)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
def test_make_train_apple_fetches_trains_and_predicts_without_root(leaves, home):
    checkout, upstream, leaf_map = home / "plantkeras", home / "upstream", {}
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    for index, path in enumerate(sorted(leaves.glob("*/*.jpg"))):
        label = f"Apple___{path.parent.name}"
        (upstream / "raw" / "color" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, upstream / "raw" / "color" / label / f"image{index}___Shot {index}.JPG")
        leaf_map[f"shot {index}"] = [f"{label}:::{index // 2}.0"]
    (upstream / "leaf-map.json").write_text(json.dumps(leaf_map))
    shutil.copy(leaves / "rust" / "rust-0.jpg", checkout / "leaf.jpg")
    if os.geteuid() == 0:
        for path in [home, *home.rglob("*")]:
            os.chown(path, NOBODY, NOBODY)
    for arguments in "init", "config uploadpack.allowFilter true", "add .", "commit -m images":
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        run_unprivileged([*git, *arguments.split()], upstream, home)

    command = shlex.split(re.search("^make .*", (ROOT / "README.md").read_text(), re.MULTILINE)[0], comments=True)
    assert command == ["make", "train-apple"]
    output = run_unprivileged(command, checkout, home, PLANTKERAS_PLANTVILLAGE=upstream.as_uri())
    assert re.match(r"Accuracy .* in 4 groups", output)
    (run,) = (checkout / "runs").iterdir()
    assert run.stat().st_uid != 0
    assert (run / "saved_model" / "saved_model.pb").is_file()
    prediction = run_unprivileged([".venv/bin/plantkeras", "predict", run, "leaf.jpg", "--json"], checkout, home)
    assert json.loads(prediction)["label"] == "Apple___rust"
