"""Runs whose model.keras is truncated or corrupt."""

import shutil
import zipfile

import pytest

import plantkeras
from plantkeras.errors import InputError
from plantkeras.models.loading import load_keras_model
from plantkeras.runs import Run


@pytest.fixture
def run_copy(fast_run, tmp_path):
    return Run(shutil.copytree(fast_run.path, tmp_path / "run"))


@pytest.mark.parametrize("command", ["export", "explain", "train"])
def test_truncated_model_is_reported_by_every_command(run_copy, leaves, tmp_path, command):
    run_copy.keras_file.write_bytes(run_copy.keras_file.read_bytes()[:100_000])
    arguments, keywords = {
        "export": ([run_copy], {"format": "savedmodel"}),
        "explain": ([run_copy, leaves / "rust" / "rust-0.jpg"], {}),
        "train": ([leaves, "fast"], {"init_from": run_copy, "image_size": 32, "pretrained": False}),
    }[command]
    with pytest.raises(InputError, match=r"model\.keras is truncated or corrupt"):
        getattr(plantkeras, command)(*arguments, **keywords, out=tmp_path / "output")
    assert not (tmp_path / "output").exists()


def test_flipped_bit_in_the_weights_is_detected(run_copy):
    content = bytearray(run_copy.keras_file.read_bytes())
    content[len(content) // 2] ^= 1
    run_copy.keras_file.write_bytes(content)
    with pytest.raises(InputError, match="truncated or corrupt"):
        load_keras_model(run_copy)


def test_archive_without_a_model_is_reported(run_copy):
    with zipfile.ZipFile(run_copy.keras_file, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(InputError, match=r"cannot load .*model\.keras"):
        load_keras_model(run_copy)
