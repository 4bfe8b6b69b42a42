"""The closing summary of `make benchmark`: each recipe's errors and time as a ratio of a peer's."""

import math
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from plantkeras.utils.parallel import CPU_COUNT

RATIO_DATASETS = ("crops28", "beans", "coffee", "plantdoc")
"""On apple and wheat, every method makes too few errors for a ratio."""
COMPARISONS = (("accurate", "timm", RATIO_DATASETS), ("fast", "timm", RATIO_DATASETS), ("apple", "fastai", ("apple",)))


class Result(NamedTuple):
    """One method's test errors on one data set, and the wall time of its process."""

    errors: int
    seconds: float


type Results = Mapping[str, Mapping[str, Result]]
"""Results by data set, and then by the name of the recipe or peer."""


def describe_cpu(cpuinfo: str) -> str:
    """Return the CPU's model and whether it has VNNI, from `cpuinfo`, the text of /proc/cpuinfo."""
    if not (model := re.search(r"model name\s*: (.*)", cpuinfo)):
        return "unknown model"
    return f"{model[1]}, {'with' if re.search(r'avx(512)?_vnni', cpuinfo) else 'without'} VNNI"


def format_summary(results: Results) -> str:
    """Return the CPU, every error count in `results`, and the ratios of each comparison that they cover."""
    cpuinfo_file = Path("/proc/cpuinfo")
    lines = [f"CPU: {describe_cpu(cpuinfo_file.read_text() if cpuinfo_file.exists() else '')}; {CPU_COUNT} cores"]
    for dataset, methods in results.items():
        lines.append(f"Errors on {dataset}: " + ", ".join(f"{name} {each.errors}" for name, each in methods.items()))
    for recipe, peer, datasets in COMPARISONS:
        lines += _format_comparison(results, recipe, peer, datasets)
    return "\n".join(lines)


def _format_comparison(results: Results, recipe: str, peer: str, datasets: Sequence[str]) -> Iterator[str]:
    measured = [name for name in datasets if {recipe, peer} <= results.get(name, {}).keys()]
    if not measured:
        return
    yield f"{recipe} against {peer}:"
    pairs = [(results[name][recipe], results[name][peer]) for name in measured]
    error_ratios = [_compute_error_ratio(ours.errors, theirs.errors) for ours, theirs in pairs]
    for name, (ours, theirs), error_ratio in zip(measured, pairs, error_ratios, strict=True):
        times = _format_times(ours.seconds, theirs.seconds)
        yield f"  {name}: errors {ours.errors} / {theirs.errors} = {error_ratio:.2f}; time {times}"
    if len(measured) > 1:
        mean = math.inf if math.inf in error_ratios else statistics.geometric_mean(error_ratios)
        times = _format_times(sum(ours.seconds for ours, _ in pairs), sum(theirs.seconds for _, theirs in pairs))
        yield f"  {len(measured)} of {len(datasets)} tables: geometric mean error ratio {mean:.2f}; total time {times}"


def _compute_error_ratio(errors: int, peer_errors: int) -> float:
    if peer_errors:
        return errors / peer_errors
    return math.inf if errors else 1.0


def _format_times(seconds: float, peer_seconds: float) -> str:
    return f"{seconds:.1f} s / {peer_seconds:.1f} s = {seconds / peer_seconds:.3f}"
