import pytest

from plantkeras.errors import InputError
from plantkeras.training.distributed.hardware import (
    GPUInfo,
    choose_common_precision,
    choose_precision,
    describe_unavailable_gpu,
    get_compilation_warnings,
    list_installed_gpus,
)

PASCAL = GPUInfo("NVIDIA GeForce GTX 1080 Ti", (6, 1))
AMPERE = GPUInfo("NVIDIA GeForce RTX 3090", (8, 6))


@pytest.mark.parametrize(
    ("gpus", "cpu_bfloat16", "precision"),
    [
        ([], False, "float32"),
        ([], True, "mixed_bfloat16"),
        ([PASCAL], True, "float32"),
        ([GPUInfo("NVIDIA GeForce GTX 1660", (7, 5))], False, "float32"),
        ([GPUInfo("Tesla T4", (7, 5)), AMPERE], False, "mixed_float16"),
        ([AMPERE, PASCAL], False, "float32"),
        ([GPUInfo("METAL", ())], False, "float32"),
    ],
)
def test_precision_is_supported_by_every_device(gpus, cpu_bfloat16, precision):
    assert choose_precision(gpus, cpu_bfloat16=cpu_bfloat16) == precision


def test_common_precision_requires_equal_gpu_counts():
    assert choose_common_precision([(2, "mixed_float16")] * 2) == "mixed_float16"
    assert choose_common_precision([(1, "mixed_float16"), (1, "float32")]) == "float32"
    with pytest.raises(InputError, match="have 2, 1 GPUs"):
        choose_common_precision([(2, "float32"), (1, "float32")])


@pytest.mark.parametrize(
    ("gpu", "environment", "advice"),
    [
        (PASCAL, {"visible": "-1"}, "CUDA_VISIBLE_DEVICES"),
        (PASCAL, {"platform": "win32"}, "WSL 2"),
        (PASCAL, {"has_cuda": False}, 'pip install ".[gpu]"'),
        (PASCAL, {}, "driver from 525 to 580."),
        (AMPERE, {}, "driver 525 or newer."),
        (GPUInfo("NVIDIA GPU", ()), {}, "from 525 to 580 for a GTX 10x0"),
        (GPUInfo("GeForce GTX 970", (5, 2)), {}, "Pascal"),
        (GPUInfo("NVIDIA GPU", ()), {}, "driver is old or not running"),
    ],
)
def test_unavailable_gpu_message_gives_remedy(gpu, environment, advice):
    message = describe_unavailable_gpu(gpu, **{"visible": None, "has_cuda": True, "platform": "linux"} | environment)
    assert gpu.name in message and advice in message


@pytest.mark.parametrize(
    ("script", "gpus"),
    [
        (f"echo '{PASCAL.name}, 6.1'; echo '{AMPERE.name}, 8.6'", [PASCAL, AMPERE]),
        ("exit 9", [GPUInfo("NVIDIA GPU", ())]),
        (None, []),
    ],
)
def test_list_installed_gpus_parses_nvidia_smi(tmp_path, monkeypatch, script, gpus):
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert list_installed_gpus() == gpus


def test_compilation_warning_names_each_gpu_model_without_kernels_once():
    blackwell = GPUInfo("NVIDIA GeForce RTX 5090", (12, 0))
    assert not get_compilation_warnings([PASCAL, AMPERE, GPUInfo("NVIDIA H100", (9, 0)), GPUInfo("METAL", ())])
    (warning,) = get_compilation_warnings([blackwell, AMPERE, blackwell])
    assert "RTX 5090 (compute capability 12.0)" in warning
    assert "30 minutes" in warning
