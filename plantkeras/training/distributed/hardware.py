"""GPU discovery, diagnostics for unusable GPUs, and the choice of mixed-precision policy."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from plantkeras.errors import InputError

TENSOR_CORE_CAPABILITY = (7, 0)
MIN_CAPABILITY = (6, 0)
TURING_CAPABILITY = (7, 5)
"""Driver branch 580 is the last for earlier GPUs."""
PTX_ONLY_CAPABILITY = (10, 0)
"""The TensorFlow wheel has binary kernels up to compute capability 9.x, and only PTX for later GPUs."""


@dataclass(frozen=True)
class GPUInfo:
    """A GPU's model name and CUDA compute capability, which is empty if unknown."""

    name: str
    capability: tuple[int, ...]


def choose_precision(gpus: Sequence[GPUInfo], *, cpu_bfloat16: bool) -> str:
    """Return the fastest Keras dtype policy that all `gpus` support in hardware, or the CPU if there are none."""
    if not gpus:
        return "mixed_bfloat16" if cpu_bfloat16 else "float32"
    # GTX 16x0 GPUs report 7.5 but have no tensor cores.
    has_tensor_cores = all(gpu.capability >= TENSOR_CORE_CAPABILITY and "GTX" not in gpu.name for gpu in gpus)
    return "mixed_float16" if has_tensor_cores else "float32"


def choose_common_precision(workers: Sequence[tuple[int, str]]) -> str:
    """Return the dtype policy for all `workers`, given as (GPU count, policy). Raise `InputError` if counts differ."""
    counts, precisions = zip(*workers, strict=True)
    if len(set(counts)) > 1:
        raise InputError(
            f"the workers have {', '.join(map(str, counts))} GPUs. "
            "TensorFlow needs the same number on each, so hide some with CUDA_VISIBLE_DEVICES."
        )
    return precisions[0] if len(set(precisions)) == 1 else "float32"


def list_installed_gpus() -> list[GPUInfo]:
    """Return the GPUs that nvidia-smi reports, whether or not TensorFlow can use them."""
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    try:
        output = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20).stdout
    except FileNotFoundError:
        return []
    except OSError, subprocess.SubprocessError:  # The driver is broken, or too old to report compute_cap.
        return [GPUInfo("NVIDIA GPU", ())]
    rows = [line.rpartition(", ") for line in output.splitlines()]
    return [GPUInfo(name, tuple(int(n) for n in version.split(".") if n.isdigit())) for name, _, version in rows]


def get_compilation_warnings(gpus: Sequence[GPUInfo]) -> list[str]:
    """Return a warning for each model in `gpus` whose kernels the driver must compile. TensorFlow's is suppressed."""
    return [
        f"TensorFlow has no precompiled kernels for the {gpu.name} (compute capability "
        f"{'.'.join(map(str, gpu.capability))}). The driver compiles them on first use, which can take 30 minutes "
        "or longer. Set CUDA_CACHE_MAXSIZE=4294967296 to keep them cached, or CUDA_VISIBLE_DEVICES=-1 to use the CPU."
        for gpu in dict.fromkeys(gpus)
        if gpu.capability >= PTX_ONLY_CAPABILITY
    ]


def describe_unavailable_gpu(gpu: GPUInfo, *, visible: str | None, has_cuda: bool, platform: str = sys.platform) -> str:
    """Return a message that says why TensorFlow does not detect `gpu`, with a remedy.

    Args:
        gpu: An installed GPU.
        visible: The value of CUDA_VISIBLE_DEVICES, or None if it is unset.
        has_cuda: Whether the CUDA libraries are installed.
        platform: A value of `sys.platform`.
    """
    drivers = _describe_drivers(gpu)
    if visible is not None and visible.strip() in ("", "-1"):
        reason = "CUDA_VISIBLE_DEVICES hides it. Unset that variable to use the GPU"
    elif platform == "win32":
        reason = "TensorFlow has no GPU support on native Windows. Install plantkeras inside WSL 2"
    elif not gpu.capability:
        reason = f"nvidia-smi cannot query it, so its driver is old or not running. Install {drivers}"
    elif gpu.capability < MIN_CAPABILITY:
        reason = "TensorFlow needs a GTX 10x0 (Pascal) or newer GPU"
    elif not has_cuda:
        reason = 'the CUDA libraries are not installed. In the plantkeras directory, run: pip install ".[gpu]"'
    else:
        reason = f'CUDA failed to start (PLANTKERAS_VERBOSE=1 logs why). Run pip install ".[gpu]", and use {drivers}'
    return f"The {gpu.name} is not used: {reason}."


def _describe_drivers(gpu: GPUInfo) -> str:
    if gpu.capability >= TURING_CAPABILITY:
        return "driver 525 or newer"
    return "a driver from 525 to 580" + ("" if gpu.capability else " for a GTX 10x0, or 525 or newer for a later GPU")
