import csv
import errno
import inspect
import json
import os
import shutil
import subprocess
import sys

import pytest

import plantkeras
from plantkeras.cli import main
from plantkeras.cli.arguments import build_parser, parse_arguments
from plantkeras.recipes import DEFAULT_RECIPE
from plantkeras.sources.options import SourceOptions

WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
from plantkeras.cli import main
raise SystemExit(main())
"""


def run_cli(*arguments, python_arguments=("-c", WITHOUT_TENSORFLOW), **environment):
    command = [sys.executable, *python_arguments, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def test_predict_json_prints_only_one_line_per_image(fast_run, leaves):
    result = run_cli("predict", fast_run.path, leaves / "rust", "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, result.stderr, len(lines)) == (0, "", 8)
    assert list(lines[0]) == ["path", "label", "confidence", "status", "probabilities", "ood_score"]


def test_predict_csv_exits_1_for_unreadable_image(fast_run, leaves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(leaves / "rust" / "rust-0.jpg", "=1+1.jpg")
    result = run_cli("predict", fast_run.litert_file, "missing.jpg", "=1+1.jpg", "--csv")
    missing, found = csv.DictReader(result.stdout.splitlines())
    assert (result.returncode, missing["status"], found["path"], found["label"]) == (1, "error", "'=1+1.jpg", "rust")


def test_evaluate_and_audit_print_json(fast_run, leaves):
    assert json.loads(run_cli("evaluate", fast_run.path, "--json").stdout)["count"] == 32
    assert json.loads(run_cli("audit", leaves, "--json", "--drop", "rust").stdout)["count"] == 24


def test_printed_recipe_is_valid_recipe_file(tmp_path):
    assert "m-alexnet-v1" in run_cli("recipes").stdout
    (tmp_path / "mine.toml").write_text(text := run_cli("recipes", "fast").stdout)
    assert "mobilenet_v3" in text
    assert run_cli("recipes", tmp_path / "mine.toml").stdout == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nowhere"], "nowhere does not exist"),
        (["train", "{leaves}/rust"], "class"),
        (["train", "sample", "--recipe", "fats"], 'Did you mean "fast"'),
        (["train", "sample", "--set", "epoch=3"], 'Did you mean "epochs"'),
        (["train", "sample", "--set", "epochs"], "KEY=VALUE"),
        (["train", "sample", "--epochs", "3"], "--epochs 3. Give each recipe key with its own --set"),
        (["predict", "run", "a.jpg", "--top", "3"], "plantkeras predict: error: unrecognized arguments: --top 3\n"),
        (["train", "sample", "--resume"], "needs --out"),
        (["predict", "nowhere", "a.jpg"], "nowhere does not exist"),
    ],
)
def test_input_error_exits_2_without_traceback(arguments, message, leaves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_cli(*(argument.format(leaves=leaves) for argument in arguments))
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in result.stderr
    assert "Traceback" not in result.stderr and "Keywords in Python" not in result.stderr


def test_train_downloads_pretrained_weights_only_once(fast_run, leaves, tmp_path):
    def run_train(name, **environment):
        arguments = ("train", leaves, "--recipe", "fast", "--set", "image_size=128", "--out", tmp_path / name)
        return run_cli(*arguments, python_arguments=("-m", "plantkeras"), HF_HUB_OFFLINE="1", **environment)

    first = run_train("first", HF_HUB_CACHE=str(tmp_path / "empty"))
    assert first.returncode == 2
    assert "HF_HUB_OFFLINE is set, and they are not cached" in first.stderr
    assert not (tmp_path / "first").exists()

    later = run_train("later")
    assert later.returncode == 0
    assert later.stdout.startswith("Accuracy")
    assert not any(word in later.stderr for word in ("WARNING", "INFO", "I0000", "E0000", "tensorflow"))


@pytest.mark.parametrize(
    ("code", "suggests_resume"), [(errno.EACCES, False), (errno.EROFS, False), (errno.ENOSPC, True)]
)
def test_resume_hint_is_omitted_for_unwritable_paths(code, suggests_resume, monkeypatch, capsys):
    def raise_os_error(*arguments, **keywords):
        raise OSError(code, os.strerror(code), "run")

    monkeypatch.setattr(plantkeras, "train", raise_os_error, raising=False)
    assert main(["train", "sample", "--out", "run"]) != 0
    assert ("--resume" in capsys.readouterr().err) is suggests_resume


def test_missing_module_blames_the_light_install_only_if_that_lacks_it(monkeypatch, capsys):
    monkeypatch.setattr(plantkeras, "audit", lambda source: __import__(source[0]), raising=False)
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert main(["audit", "tensorflow_datasets"]) == 1
    assert "The light install" in capsys.readouterr().err
    with pytest.raises(ModuleNotFoundError, match="pillow_heif"):
        main(["audit", "pillow_heif"])


def test_only_given_options_are_parsed_and_pairs_become_dicts():
    options = parse_arguments(["search", "a", "--grid", "x=1,2", "y=3", "--rename", "b=c", "--out", "d"])
    expected = {"command": "search", "source": ["a"], "recipe": DEFAULT_RECIPE, "set": {}, "out": "d"}
    assert options == expected | {"grid": {"x": "1,2", "y": "3"}, "rename": {"b": "c"}}
    assert parse_arguments(["evaluate", "run"]) == {"command": "evaluate", "model": "run"}


@pytest.mark.parametrize("command", sorted(set(plantkeras.__all__) & set(build_parser()._actions[-1].choices)))
def test_arguments_and_stated_defaults_match_the_python_function(command):
    parameters = inspect.signature(getattr(plantkeras, command)).parameters
    actions = {action.dest: action for action in build_parser()._actions[-1].choices[command]._actions}
    known = {*parameters, "help", "json", "output_format", "set", *["source"] * (command == "predict")}
    if any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        known |= set(inspect.signature(SourceOptions).parameters)
    assert set(actions) <= known
    for name in actions.keys() & {"host", "port", "method"}:
        assert f"default: {parameters[name].default}" in actions[name].help


def test_every_argument_has_help_text():
    commands = build_parser()._actions[-1].choices
    assert [(name, action.dest) for name, each in commands.items() for action in each._actions if not action.help] == []


def test_default_recipe_matches_python_api():
    assert build_parser().parse_args(["train", "sample"]).recipe == DEFAULT_RECIPE


def test_cli_import_loads_no_other_subpackage():
    code = "import sys, plantkeras.cli; print(*(name for name in sys.modules if name.startswith('plantkeras.')))"
    modules = run_cli(python_arguments=("-c", code)).stdout.split()
    assert {name.split(".")[1] for name in modules} == {"cli", "errors"}
