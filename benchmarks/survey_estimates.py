"""Compare the estimates of `--group-by` with a run's test labels, and measure the coverage of the mean's interval."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from scipy.stats import ttest_1samp

import plantkeras
from plantkeras.evaluation.mean_intervals import compute_mean_interval
from plantkeras.utils.csv_io import read_csv, write_csv

DESIGNS = ((5, 1), (10, 1), (30, 1), (100, 1), (4, 20), (10, 5))
"""The number of clusters, and of leaves in each."""
CORRELATION = 0.3


def compute_coverage(population: NDArray[np.float64], design: tuple[int, int], repeats: int) -> NDArray[np.float64]:
    """Return how often our interval, and the t interval of the cluster means, cover the mean of `population`."""
    rng, (cluster_count, cluster_size), mean = np.random.default_rng(0), design, population.mean()
    # A Gaussian copula correlates the leaves of a cluster, and keeps the population's distribution.
    scores = CORRELATION**0.5 * rng.normal(size=(repeats, cluster_count, 1))
    scores = scores + (1 - CORRELATION) ** 0.5 * rng.normal(size=(repeats, *design))
    samples = np.quantile(population, ndtr(scores).ravel(), method="inverted_cdf").reshape(scores.shape)
    clusters = np.arange(cluster_count).repeat(cluster_size)
    ours = np.transpose([compute_mean_interval(sample.ravel(), clusters, (0, 100)) for sample in samples])
    student = ttest_1samp(samples.mean(axis=2), mean, axis=1).confidence_interval()
    return np.array([np.mean((low <= mean) & (mean <= high)) for low, high in (ours, student)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a single-label run on leaves with a plain background")
    parser.add_argument("--repeats", type=int, default=2000, help="the number of simulated surveys of each design")
    arguments = parser.parse_args()
    rows = [row for row in read_csv(arguments.run / "split.csv") if row["split"] == "test" and not row["excluded"]]
    with tempfile.TemporaryDirectory() as directory:
        write_csv(table := Path(directory, "survey.csv"), ("path", "site"), ((row["path"], "all") for row in rows))
        groups = plantkeras.predict(arguments.run, table, group_by="site").groups
    print(f"{groups[0]['ok']} of {len(rows)} images are ok")
    for group in groups:
        print(
            f"{group['label']}: true {np.mean([row['label'] == group['label'] for row in rows]):.1%}, "
            "estimate {estimate:.1%} ({ci_low:.1%} to {ci_high:.1%}), with uncertain {estimate_with_uncertain:.1%}, "
            "bounds {bound_low:.1%} to {bound_high:.1%}".format_map(group)
        )
    measurements = plantkeras.measure(row["path"] for row in rows)
    population = np.array([each.percent_diseased for each in measurements if each.status == "ok"], np.float64)
    for design in DESIGNS:
        ours, student = compute_coverage(population, design, arguments.repeats)
        print(f"{design[0]} clusters of {design[1]}: coverage {ours:.1%}, t interval {student:.1%}")


if __name__ == "__main__":
    main()
