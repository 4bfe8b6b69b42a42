"""The out-of-fold metrics of small sources, and their limits."""

from collections.abc import Callable, Mapping

from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.utils.text import quote_names

_FITTED_KEYS = ("calibration_error", "ok_accuracy", "wrong_and_ok")
"""The temperature and the thresholds are fitted to the same predictions, so these would be optimistic."""


def compute_small_source_metrics(
    held_out: LabeledPredictions, sources: Mapping[str, bool], compute_metrics: Callable[[LabeledPredictions], Metrics]
) -> dict[str, Metrics]:
    """Return the metrics of each of `sources` that has predictions in `held_out`.

    `calibrated` is its value in `sources`: whether the model was calibrated on it.
    """
    results = {}
    for name in sorted(sources.keys() & {sample.source for sample in held_out.samples}):
        metrics = compute_metrics(held_out.select([sample.source == name for sample in held_out.samples]))
        results[name] = {key: value for key, value in metrics.items() if not key.startswith(_FITTED_KEYS)}
        results[name]["calibrated"] = sources[name]
    return results


def list_small_source_limits(sources: Mapping[str, Metrics]) -> list[str]:
    """Return sentences on which images the metrics of `sources` hold for."""
    if not sources:
        return []
    limits = [
        "These figures hold for images selected like the labeled ones. Suggested images are not a random sample: "
        "to measure accuracy, label random images and run plantkeras evaluate."
    ]
    if calibrated := [name for name, each in sources.items() if each["calibrated"]]:
        limits.append(f"The model is weighted toward {', '.join(calibrated)}, and calibrated on those images.")
    # The calibrated sources are fitted as one, so a class in any of them is learned for all.
    for names in [calibrated] * bool(calibrated) + [[name] for name in sources if name not in calibrated]:
        classes = sources[names[0]]["classes"]
        if missing := [label for label in classes if not any(sources[n]["classes"][label]["count"] for n in names)]:
            limits.append(
                f"Not measured in {', '.join(names)}: {quote_names(missing)}. "
                "Such an image from the same setting may get another label, and the status ok."
            )
    return limits
