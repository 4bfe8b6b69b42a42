"""`prepare_cuda` with a mock nvidia-smi and a mock nvcc package."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from plantkeras.utils.cuda import prepare_cuda

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="TensorFlow uses CUDA on Linux only")

SCRIPT = """
import os, resource
from plantkeras.utils.console import suppress_native_logs
from plantkeras.utils.cuda import prepare_cuda
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with suppress_native_logs():
    prepare_cuda()
with suppress_native_logs():
    prepare_cuda()
    prepare_cuda()
    os.write(2, b"F0000 cuda_dnn.cc:1] Check failed: CUDNN_STATUS_EXECUTION_FAILED\\n" + 9 * b"    @ 0x7f frame\\n")
    {statement}
"""


@pytest.fixture(autouse=True)
def nvcc_directory(tmp_path, monkeypatch):
    directory = tmp_path / "site packages" / "nvidia" / "cuda_nvcc"
    (directory / "bin").mkdir(parents=True)
    (directory / "bin" / "ptxas").touch()
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.syspath_prepend(directory.parents[1])
    with mock.patch.dict(os.environ, PATH=str(tmp_path), TMPDIR=str(tmp_path)):
        for name in "XLA_FLAGS", "TF_FORCE_GPU_ALLOW_GROWTH", "PLANTKERAS_VERBOSE":
            os.environ.pop(name, None)
        yield directory


def run_script(statement):
    return subprocess.run([sys.executable, "-c", SCRIPT.format(statement=statement)], capture_output=True, text=True)


def test_pinned_ptxas_is_added_to_xla_flags_once(nvcc_directory):
    os.environ["XLA_FLAGS"] = "--xla_dump_to=dump"
    prepare_cuda()
    prepare_cuda()
    assert os.environ["XLA_FLAGS"] == f"--xla_dump_to=dump --xla_gpu_cuda_data_dir='{nvcc_directory}'"


def test_settings_of_user_are_kept():
    os.environ.update(XLA_FLAGS="--xla_gpu_cuda_data_dir=/opt/cuda", TF_FORCE_GPU_ALLOW_GROWTH="false")
    expected = dict(os.environ)
    prepare_cuda()
    assert os.environ == expected


def test_environment_is_unchanged_without_driver(tmp_path):
    (tmp_path / "nvidia-smi").unlink()
    expected = dict(os.environ)
    prepare_cuda()
    assert os.environ == expected


@pytest.mark.parametrize("command", ["train", "explain", "export"])
def test_memory_growth_is_enabled_before_tensorflow_initializes_devices(command, fast_run, leaves, tmp_path):
    """The command ends as TensorFlow creates its devices, which is when it reads the variable."""
    arguments = {
        "train": [leaves, "--recipe", "fast"],
        "explain": [fast_run.path, min(leaves.glob("*/*.jpg"))],
        "export": [fast_run.path, "--format", "savedmodel"],
    }[command]
    script = (
        "import os, sys\n"
        "from tensorflow.python import pywrap_tfe\n"
        "from plantkeras.cli import main\n"
        "pywrap_tfe.TFE_NewContext = lambda _: sys.exit('growth=' + os.getenv('TF_FORCE_GPU_ALLOW_GROWTH', ''))\n"
        "main()"
    )
    process = [sys.executable, "-c", script, command, *arguments, "--out", tmp_path / "out"]
    assert "growth=true" in subprocess.run(process, capture_output=True, text=True).stderr


def test_abort_is_explained_and_its_log_is_kept():
    stderr = run_script("os.abort()").stderr
    (log_name,) = re.findall(r"is (\S+\.log), and ends", stderr)
    assert "CUDNN_STATUS_EXECUTION_FAILED" in stderr and "CUDA_VISIBLE_DEVICES=-1" in stderr
    assert "0x7f" in Path(log_name).read_text()


@pytest.mark.parametrize("statement", ["pass", "raise SystemExit(3)"])
def test_normal_exit_prints_nothing_and_leaves_no_log(statement, tmp_path):
    assert run_script(statement).stderr == ""
    assert list(tmp_path.glob("*.log")) == []
