"""`plantkeras evaluate`: a model's metrics on labeled images, without those that its run was trained on."""

import filecmp
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.errors import InputError
from plantkeras.inference.predictor import Predictor
from plantkeras.inference.split_scores import score_split
from plantkeras.reports.audit_text import describe_small_images
from plantkeras.reports.evaluation_report import Evaluation
from plantkeras.reports.findings import UNKNOWN_TRAINING_DATA, describe_independence
from plantkeras.reports.text import log_manifest_warnings
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions, Sources, load_dataset
from plantkeras.sources.label_masks import require_valid_masks
from plantkeras.sources.tables.row_labels import is_healthy_label
from plantkeras.splitting import training_data
from plantkeras.splitting.mask_split import read_masked_samples
from plantkeras.tasks.severity import SeverityTask
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike, check_output_path
from plantkeras.utils.text import quote_names

UNKNOWN_LABEL = "the model does not know its label"


def evaluate(
    model: PathLike, source: Sources | None = None, *, out: PathLike | None = None, **source_options: Any
) -> Evaluation:
    """Score a model, excluding samples that its run was trained on and samples whose label is not among its classes.

    Args:
        model: A run directory, or a .onnx or .tflite file. The training samples of a file outside its run are
            unknown, and the result says so.
        source: The data: its test split if it has one, else all of it. The default is the run's test split.
        out: A new directory for the metrics, predictions and report.
        **source_options: How to read `source`, such as `rename={"old": "new"}` or `masks="masks/"`.

    Raises:
        InputError: If an argument is invalid, or no sample can be scored.
    """
    output_directory = None if out is None else check_output_path(out)
    with suppress_native_logs():
        predictor = Predictor(model)
        run = predictor.run or _find_parent_run(Path(model).expanduser())
        options = SourceOptions(**source_options)
        if options.masks is not None:
            predictor.require_decoder()
        if source is not None:
            manifest, prior_messages = _load_test_samples(source, options, predictor, run)
            require_valid_masks(masked := manifest.masked_samples)
        elif flags := _list_source_flags(options):
            raise InputError(f"{flags[0]} needs a SOURCE. Omit it to score the run's test split.")
        elif run:
            manifest, prior_messages = Manifest(read_run_manifest(run).get_split("test")), []
            masked = read_masked_samples(run.masks_file, "test")
        else:
            raise InputError(f"{model} has no test images of its own. Give a SOURCE to score it on.")
        predictions, segmentation, scores, unreadable = score_split(predictor, manifest.included_samples, masked)
        manifest = replace(manifest, samples=[*manifest.samples, *unreadable])
        log_manifest_warnings(manifest)
        reasons = Counter(sample.excluded for sample in manifest.samples)
        left_out = {"learned_from": reasons[training_data.USED_IN_TRAINING], "unknown_label": reasons[UNKNOWN_LABEL]}
        left_out["unusable"] = len(manifest.skipped) - sum(left_out.values())
        independence = UNKNOWN_TRAINING_DATA
        if run:
            training_samples = training_data.read_training_samples(run)
            independence = describe_independence(
                [*manifest.included_samples, *masked], training_samples, prior_messages
            )
        metrics = scores | {
            "left_out": left_out,
            "unchecked": list(independence.unchecked),
            "skipped": manifest.skipped,
        }
        recipe = run.config["recipe"] if run else None
        evaluation = Evaluation(
            Path(model).resolve().name,
            predictions,
            metrics,
            [*manifest.messages, *independence.unchecked],
            independence,
            recipe,
            predictor.thresholds,
            segmentation,
        )
        if output_directory:
            log_info(f"Wrote {evaluation.save(output_directory)}")
    return evaluation


def _list_source_flags(options: SourceOptions) -> list[str]:
    """Return the command-line flag of each of `options` that is set."""
    return [f"--{name.replace('_', '-')}" for name, value in vars(options).items() if value]


def _find_parent_run(model_file: Path) -> Run | None:
    """Return the finished run that contains `model_file`, if its model.onnx or model.tflite has the same content."""
    for run in map(Run, [*model_file.absolute().parents, *model_file.resolve().parents]):
        files = (path for path in (run.onnx_file, run.litert_file) if path.is_file())
        if any(filecmp.cmp(path, model_file, shallow=False) for path in files) and run.is_finished:
            return Run.open(run)
    return None


def _load_test_samples(
    source: Sources, options: SourceOptions, predictor: Predictor, run: Run | None
) -> tuple[Manifest, list[str]]:
    """Return the samples of `source` to score, with labels spelled as in the model, excluding what `run` trained on.

    Returns:
        The manifest, and the messages of its comparison with the training data.
    """
    task, classes = predictor.task, predictor.classes
    if not classes and options.masks is None:
        raise InputError("the model was trained on masks alone. Give the masks of SOURCE with --masks DIRECTORY.")
    options = replace(options, task=options.task or ("multilabel" if predictor.is_multilabel else "multiclass"))
    if options.severity_column and isinstance(task, SeverityTask):
        options = replace(options, label_column="none")
    options = replace(options, keep_class_ids=options.keep_class_ids or any(map(str.isdecimal, classes)))
    options = replace(options, keep_healthy=options.keep_healthy or any(map(is_healthy_label, classes)))
    dataset, fingerprints = load_dataset(source, options)

    samples = task.match_labels(dataset.samples)
    samples = [sample for sample in samples if sample.split == "test"] or samples
    samples = [sample for sample in samples if classes or sample.label_mask_path or sample.excluded]
    manifest = replace(dataset, samples=list(map(_assign_to_test, samples)))
    manifest.messages.extend(_describe_unscored_grades(manifest, predictor.grades))
    messages = list[str]()
    if run:
        trained_on = training_data.read_training_data([run], fingerprints)
        prior_splits, messages = training_data.find_prior_splits(dataset, fingerprints, trained_on)
        manifest = training_data.exclude_leaked_samples(manifest, prior_splits)
        hashes = {sample.sha256 for sample in manifest.included_samples}
        messages += describe_small_images(sum(not fingerprints[sha256].thumbnail for sha256 in hashes))
    if options.masks is not None and not manifest.masked_samples:
        manifest.messages.append("No mask is scored: each is outside the test split, or was trained on.")
    if manifest.included_samples:
        return manifest, messages
    if classes and dataset.classes and not any(map(task.find_class, dataset.classes)):
        raise InputError(
            f"the model knows none of the labels {quote_names(dataset.classes)}. "
            f"Use --rename OLD=NEW to match them to {quote_names(classes)}."
        )
    log_manifest_warnings(replace(manifest, messages=manifest.messages + messages))
    raise InputError("none of the images can be scored. Give another SOURCE.")


def _assign_to_test(sample: Sample) -> Sample:
    """Return `sample` in the test split. Without a label, it is scored on its mask, or else excluded."""
    if sample.label:
        return replace(sample, split="test")
    excluded = sample.excluded or ("" if sample.label_mask_path else UNKNOWN_LABEL)
    return replace(sample, split="test", labels=None, severity="", excluded=excluded)


def _describe_unscored_grades(manifest: Manifest, model_grades: list[str]) -> list[str]:
    """Return a message if the model has grades, and `manifest` has none or has others."""
    grades = {sample.severity for sample in manifest.included_samples} - {""}
    if model_grades and not grades:
        return ["The severity is not scored, because the source has no grades. Give --severity-column to score it."]
    if model_grades and (unknown := sorted(grades - set(model_grades))):
        return [f"The grades {quote_names(unknown)} are not scored: the model's are {quote_names(model_grades)}."]
    return []
