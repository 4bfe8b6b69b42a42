"""Simulate labeling: train on apple.csv plus labels from half of orchard2021.csv, and score the other half."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from plantkeras.conversion.converter import convert_backbone
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.heads.calibration.held_out import HeldOutOutputs
from plantkeras.heads.calibration.ood import compute_ood_scores
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.models.factory import extract_backbone, list_scale_groups
from plantkeras.recipes import Recipe, load_recipe
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.sources.loader import load_dataset
from plantkeras.training.active_learning.pool_outputs import compute_pool_outputs
from plantkeras.training.active_learning.selection import compute_uncertainty, select_images
from plantkeras.training.dataset import read_dataset
from plantkeras.training.fitting import create_context, create_network
from plantkeras.training.probe.fit import fit_probe
from plantkeras.training.probe.frozen_features import load_frozen_features

DEVELOPMENT_SEED = 100
"""The first half of this seed's permutation is what the settings of `field` were chosen on."""
COLUMNS = ("accuracy", "outside development half", "out of fold", "ok", "incorrect and ok", "unfamiliar")


class Simulation:
    """The linear head and calibration of `train`, on cached embeddings, without writing a run."""

    def __init__(self, data_directory: Path, recipe: Recipe, run: Run) -> None:
        self._recipe, self._run = recipe, run
        self._dataset = read_dataset(data_directory / "apple.csv", SourceOptions(), recipe)
        self._network = create_network(recipe, self._dataset)
        self._converted = convert_backbone(extract_backbone(self._network), recipe.litert)
        samples = load_dataset(data_directory / "orchard2021.csv")[0].included_samples
        self.samples: list[Sample] = [replace(sample, split="train") for sample in samples]
        self.embeddings = compute_pool_outputs(self._network, recipe, self.samples)[0]
        self.scale_groups = list_scale_groups(self._network, recipe)

    def fit_and_predict(self, labeled_rows: Sequence[int]) -> tuple[LabeledPredictions, float]:
        """Return the predictions for all field images, and the out-of-fold accuracy of `labeled_rows`."""
        labeled = [self.samples[row] for row in labeled_rows]
        dataset = replace(
            self._dataset, manifest=Manifest([*self._dataset.manifest.get_split("train", "val"), *labeled])
        )
        context = create_context(self._run, self._recipe, dataset, self._network)
        features = load_frozen_features(context, self._network, self._converted, dataset.manifest.samples)
        probe = fit_probe(context, features.data, None)
        inputs = features.transform.transform_in_place(self.embeddings.copy())
        logits = probe.linear.head.compute_logits(inputs.coordinates)
        outputs = HeldOutOutputs(self.samples, logits, compute_ood_scores(probe.verdict, inputs.ood_features))
        held_out = probe.calibration.predictions
        held_out = held_out.select([sample.source == labeled[0].source for sample in held_out.samples])
        return outputs.predict_samples(probe.verdict), float(held_out.is_correct.mean())


def simulate_seed(simulation: Simulation, seed: int, count: int, round_count: int) -> Iterator[tuple[str, list[float]]]:
    """Yield a name and the values of `COLUMNS` for `count` random labels, then for each round of suggested ones."""
    row_count = len(simulation.samples)
    pool, test = np.array_split(np.random.default_rng(seed).permutation(row_count), 2)
    unseen = np.setdiff1d(test, np.random.default_rng(DEVELOPMENT_SEED).permutation(row_count)[: row_count // 2])

    def compute_scores(predictions: LabeledPredictions, out_of_fold_accuracy: float) -> list[float]:
        is_correct, is_ok = predictions.is_correct[test], predictions.is_ok[test]
        accuracies = is_correct.mean(), predictions.is_correct[unseen].mean(), out_of_fold_accuracy
        rates = is_ok.mean(), np.mean(is_ok & ~is_correct), np.mean(predictions.status[test] == "unfamiliar")
        return [*accuracies, *rates]

    yield f"{count} random", compute_scores(*simulation.fit_and_predict(pool[:count].tolist()))
    labeled, uncertainties, groups = list[int](), list[float](), [simulation.samples[row].group for row in pool]
    select_rows = partial(
        select_images, simulation.embeddings[pool], groups=groups, scale_groups=simulation.scale_groups
    )
    for _ in range(round_count):
        labeled += select_rows(count, uncertainties=uncertainties, labeled=labeled)
        predictions, out_of_fold_accuracy = simulation.fit_and_predict(pool[labeled].tolist())
        uncertainties = [compute_uncertainty(predictions.predictions[row]) for row in pool]
        yield f"{len(labeled)} suggested", compute_scores(predictions, out_of_fold_accuracy)


def format_scores(scores: Sequence[float]) -> str:
    values = dict(zip(COLUMNS, scores, strict=True))
    values["errors among ok"] = values["incorrect and ok"] / (values["ok"] or 1)
    return ", ".join(f"{name} {value:.1%}" for name, value in values.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with the tables")
    parser.add_argument("--recipe", default="field", help="a frozen recipe; its max_error is set to 0.1")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--count", type=int, default=40, help="the number of labels in a round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    recipe, results = load_recipe(arguments.recipe, {"max_error": 0.1, "aspect_ratio": 1}), defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        simulation = Simulation(arguments.data, recipe, Run(Path(directory)))
        for seed in range(arguments.seeds):
            for name, scores in simulate_seed(simulation, seed, arguments.count, arguments.rounds):
                print(f"Seed {seed}, {name}: {format_scores(scores)}", flush=True)
                results[name].append(scores)
    for name, rows in results.items():
        print(f"Mean, {name}: {format_scores(np.mean(rows, axis=0).tolist())}")


if __name__ == "__main__":
    main()
