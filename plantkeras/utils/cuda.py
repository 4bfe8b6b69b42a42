"""The settings that TensorFlow needs before it first uses an NVIDIA GPU. They need no import of TensorFlow."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from plantkeras.utils.console import record_native_logs


def prepare_cuda() -> None:
    """Enable memory growth, select the pinned `ptxas`, and have a fatal error explained. It is idempotent.

    It does nothing without an NVIDIA driver, and keeps the values that the environment already has.
    """
    if sys.platform != "linux" or not shutil.which("nvidia-smi"):
        return
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    flags = os.environ.get("XLA_FLAGS", "")
    # XLA would prefer a ptxas on PATH, and that of CUDA 13 rejects GTX 10x0 GPUs. XLA_FLAGS can also name a file.
    if "xla_gpu_cuda_data_dir" not in flags and not Path(flags).is_file() and (directory := _find_nvcc_directory()):
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_cuda_data_dir='{directory}'".strip()
    record_native_logs()


def _find_nvcc_directory() -> Path | None:
    """Return the directory of the package nvidia-cuda-nvcc-cu12, if it is installed."""
    roots = (spec.submodule_search_locations or ()) if (spec := find_spec("nvidia")) else ()
    return next((each for root in roots if ((each := Path(root, "cuda_nvcc")) / "bin" / "ptxas").is_file()), None)
