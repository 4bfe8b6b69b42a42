"""`plantkeras evaluate`: a model's metrics on labeled images, without those that its run was trained on."""

import filecmp
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.errors import InputError
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads import HeadList
from plantkeras.heads.base import Annotations
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.text import format_metrics
from plantkeras.inference.predictor import Predictor
from plantkeras.inference.scoring import Scorer
from plantkeras.reports.audit_text import describe_small_images
from plantkeras.reports.findings import UNKNOWN_TRAINING_DATA, Findings, describe_independence
from plantkeras.reports.html_pages import wrap_in_iframe
from plantkeras.reports.run_report import Report
from plantkeras.reports.text import log_manifest_warnings
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions, Sources, load_dataset
from plantkeras.sources.label_masks import require_valid_masks
from plantkeras.splitting import training_data
from plantkeras.splitting.mask_split import read_masked_samples
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike, check_output_path, write_json
from plantkeras.utils.text import quote_names

UNKNOWN_LABEL = "the model does not know its label"


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate`, which prints its main metrics and shows its report in a notebook.

    Attributes:
        heads: Those of the model.
        predictions: The prediction for each scored sample with a label. None if only masks were scored.
        report: The results of each head, and the findings on the data.
    """

    heads: HeadList
    predictions: LabeledPredictions | None
    report: Report

    @property
    def metrics(self) -> Metrics:
        """The keys of `test` in a run's metrics.json, with `left_out`, `unchecked` and `skipped`."""
        return dict(self.report.metrics["test"])

    def __repr__(self) -> str:
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in self.metrics["left_out"].items() if count)
        lines = [format_metrics(self.heads, self.metrics), left_out and f"Left out: {left_out.replace('_', ' ')}."]
        return "\n".join(filter(None, [*lines, *self.metrics["unchecked"]]))

    def save(self, directory: Path) -> Path:
        """Write the metrics, predictions and report to `directory` as in a run, and return the report's path."""
        directory.mkdir(parents=True, exist_ok=True)
        write_json((files := Run(directory)).metrics_file, self.report.metrics)
        for head, _, details in self.report.results:
            head.write_results(details, files, None)
        self.report.write(files)
        return files.report_file

    def _repr_html_(self) -> str:
        with TemporaryDirectory() as directory:
            return wrap_in_iframe(self.save(Path(directory)))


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
        scorer = Scorer.score_heads(predictor, Annotations(manifest, Manifest(masked)))
        manifest = replace(manifest, samples=[*manifest.samples, *scorer.unreadable.values()])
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
        metrics = scorer.metrics | {
            "left_out": left_out,
            "unchecked": [*independence.unchecked],
            "skipped": manifest.skipped,
        }
        findings = Findings(independence, messages=[*manifest.messages, *independence.unchecked])
        title, recipe = Path(model).resolve().name, run.config["recipe"] if run else None
        report = Report(title, scorer.results, {"test": metrics}, findings, manifest.skipped, recipe)
        evaluation = Evaluation(predictor.heads, scorer.predictions, report)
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
    for head in predictor.heads:
        options = head.adapt_options(options)
    dataset, fingerprints = load_dataset(source, options)
    samples = [sample for sample in dataset.samples if sample.split == "test"] or dataset.samples
    for head in predictor.heads:
        samples = head.match_samples(samples)
    manifest = replace(dataset, samples=list(map(_assign_to_test, samples)))
    messages = list[str]()
    if run:
        trained_on = training_data.read_training_data([run], fingerprints)
        prior_splits, messages = training_data.find_prior_splits(dataset, fingerprints, trained_on)
        manifest = training_data.exclude_leaked_samples(manifest, prior_splits)
        hashes = {sample.sha256 for sample in manifest.included_samples}
        messages += describe_small_images(sum(not fingerprints[sha256].thumbnail for sha256 in hashes))
    if manifest.included_samples:
        manifest.messages.extend(filter(None, (head.describe_unscored(manifest, options) for head in predictor.heads)))
        return manifest, messages
    if any(each.excluded == UNKNOWN_LABEL for each in manifest.samples) and not any(each.label for each in samples):
        raise InputError(
            f"the model knows none of the labels {quote_names(dataset.classes)}. "
            f"Use --rename OLD=NEW to match them to {quote_names(predictor.classes)}."
        )
    log_manifest_warnings(replace(manifest, messages=manifest.messages + messages))
    raise InputError("none of the images can be scored. Give another SOURCE.")


def _assign_to_test(sample: Sample) -> Sample:
    """Return `sample` in the test split. Without a label, it is scored on its mask, or else excluded."""
    if sample.label:
        return replace(sample, split="test")
    excluded = sample.excluded or ("" if sample.label_mask_path else UNKNOWN_LABEL)
    return replace(sample, split="test", labels=None, severity="", excluded=excluded)
