"""Run the shortcut probes on real images, with their true labels and with shuffled labels as a control.

python benchmarks/audit_probes.py ../shared/data
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from plantkeras.evaluation.audit.shortcut_probes import probe_shortcuts
from plantkeras.sources import load_dataset

SHUFFLE_COUNT = 20


def measure_probes(source: Path) -> None:
    """Print each probe's accuracy on `source`, and its false alarms under shuffled labels."""
    manifest, fingerprints = load_dataset(source)
    rng, samples = np.random.default_rng(0), manifest.included_samples
    shuffled_results = []
    for _ in range(SHUFFLE_COUNT):
        labels = rng.permutation([sample.label for sample in samples]).tolist()
        relabeled = [replace(sample, label=label) for sample, label in zip(samples, labels, strict=True)]
        shuffled_results.append(probe_shortcuts(relabeled, fingerprints))
    results = probe_shortcuts(samples, fingerprints)
    for name, result, *controls in zip(["border", "size"], results, *shuffled_results, strict=True):
        print(
            f"{source.name}, {name}: {result.accuracy:.0%}{', flagged' * result.flagged}, "
            f"chance {result.chance:.0%}; "
            f"shuffled at most {max(control.accuracy for control in controls):.0%}, "
            f"{sum(control.flagged for control in controls)} of {SHUFFLE_COUNT} flagged"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with apple.csv, plantvillage/ and wheat/")
    data_directory = parser.parse_args().data
    for source in ("apple.csv", "plantvillage", "wheat"):
        measure_probes(data_directory / source)


if __name__ == "__main__":
    main()
