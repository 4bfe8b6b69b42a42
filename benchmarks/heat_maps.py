"""Measure the faithfulness of Grad-CAM by an occlusion test and a weight-randomization test.

The occlusion test asks whether masking the top quintile of a leaf by heat lowers the log-odds of its class more than
masking a random quintile.

python benchmarks/heat_maps.py runs/apple runs/fast runs/accurate
"""

import argparse
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.explainability.grad_cam import GradCAM, build_submodel, make_batch
from plantkeras.heads import restore_run_heads
from plantkeras.images.codec import RGBImage, read_image_bytes
from plantkeras.images.preprocessing import IMAGE_INPUT, Preprocessor
from plantkeras.models.loading import load_keras_model
from plantkeras.predictions import Prediction
from plantkeras.runs import Run
from plantkeras.segmentation.leaf_cutout import compute_leaf_mask
from plantkeras.utils.arrays import Mask

type Inputs = dict[str, RGBImage]

FILL_COLORS: dict[str, Callable[[RGBImage], Any]] = {
    "gray": lambda leaf_pixels: 128,
    "the leaf's median color": lambda leaf_pixels: np.median(leaf_pixels, axis=0),
}


def select_top_quintile(heat_map: NDArray[np.floating], leaf_mask: Mask) -> Mask:
    """Return the mask of the 20% of `leaf_mask` where `heat_map` is highest. All have shape (height, width)."""
    order = np.argsort(np.where(leaf_mask, -heat_map, np.inf), axis=None, kind="stable")
    return np.isin(np.arange(heat_map.size), order[: leaf_mask.sum() // 5]).reshape(heat_map.shape)


def occlude_inputs(inputs: Inputs, mask: Mask, color: Any) -> Inputs:
    """Return `inputs` with `color` wherever `mask` is true."""
    return {name: np.where(mask[..., None], color, pixels).astype(np.uint8) for name, pixels in inputs.items()}


def measure_faithfulness(run: Run, split: str, image_count: int) -> None:
    """Print the results of both tests on up to `image_count` diseased images of `split`."""
    rng, model = np.random.default_rng(0), load_keras_model(run)
    logits_model, grad_cam = build_submodel(model, model.get_layer("logits").output), GradCAM(model)
    preprocessor = Preprocessor.from_tensors(model.inputs)
    shape, heads = preprocessor.shape, restore_run_heads(run)

    def compute_log_odds(inputs: Inputs, target: int) -> float:
        """Return the log-odds of the class `target`, whose probability often saturates at 1."""
        logits = logits_model.predict_on_batch(make_batch(inputs))[0]
        return float(logits[target] - logsumexp(np.delete(logits, target)))

    samples = [sample for sample in read_run_manifest(run).get_split(split) if "healthy" not in sample.label.lower()]
    beats_random: dict[str, list[bool]] = {name: [] for name in FILL_COLORS}
    explanations = []
    for index in rng.permutation(len(samples))[:image_count]:
        pixels = Preprocessor(shape, [IMAGE_INPUT])(read_image_bytes(samples[index].path)).inputs[IMAGE_INPUT]
        inputs, target = preprocessor(pixels).inputs, run.classes.index(samples[index].label)
        leaf_mask = compute_leaf_mask(pixels)
        leaf_mask = np.ones(shape, bool) if leaf_mask is None else leaf_mask
        logit_weights = heads.list_explained_scores(Prediction(label=samples[index].label, status="ok"))[""]
        heat_map = grad_cam(inputs, logit_weights)
        random_map = np.asarray(cv2.resize(rng.random((10, 10)), shape[::-1], interpolation=cv2.INTER_CUBIC), float)
        masks = [select_top_quintile(each, leaf_mask) for each in (heat_map, random_map)]
        for name, get_color in FILL_COLORS.items():
            occluded, control = (occlude_inputs(inputs, mask, get_color(pixels[leaf_mask])) for mask in masks)
            beats_random[name].append(compute_log_odds(occluded, target) < compute_log_odds(control, target))
        explanations.append((inputs, logit_weights, heat_map))

    for weight in model.weights:
        if weight.name == "kernel":
            weight.assign(rng.permutation(weight.numpy().ravel()).reshape(weight.shape))
    correlations = [
        np.corrcoef(heat_map.flat, grad_cam(inputs, weights).flat)[0, 1] for inputs, weights, heat_map in explanations
    ]

    print(f"{run.path} ({run.recipe.name}), {len(explanations)} diseased {split} images")
    for name, results in beats_random.items():
        print(f"  occluded with {name}: the top 20% lowers the log-odds more on {np.mean(results):.1%}")
    print(f"  mean correlation with the heat maps of shuffled weights: {np.mean(correlations):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Run.open)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--images", type=int, default=40)
    arguments = parser.parse_args()
    for run in arguments.runs:
        measure_faithfulness(run, arguments.split, arguments.images)


if __name__ == "__main__":
    main()
