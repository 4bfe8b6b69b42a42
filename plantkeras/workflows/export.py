"""`plantkeras export`: write a run's model in a deployment format, and check its parity with the run."""

import html
import os
from dataclasses import dataclass
from pathlib import Path

from plantkeras.apps.diagnosis.offline_app import OfflineApp
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.exporters.formats import FORMATS
from plantkeras.exporters.parity import ParityResult, benchmark_runtime, describe_precision_remedy
from plantkeras.exporters.parity_images import load_model_inputs, select_parity_samples
from plantkeras.exporters.runtimes import ModelInputs
from plantkeras.images.preprocessing import SEGMENTED_INPUT, Preprocessor
from plantkeras.inference.predictor import Predictor
from plantkeras.reports.paths import PathShortener
from plantkeras.runs import Run
from plantkeras.utils.console import log_info, suppress_native_logs
from plantkeras.utils.files import PathLike, check_output_path, write_atomically
from plantkeras.utils.parallel import CPU_COUNT
from plantkeras.utils.text import format_count


@dataclass(frozen=True, repr=False)
class Export:
    """The result of `export`.

    Attributes:
        path: The file or directory that was written.
        size: Its size in bytes.
        photos_per_second: Its throughput on every core of this machine.
        agreement: Its parity with the file that the run scored.
        has_segmented_input: Whether the caller must provide the segmented image.
    """

    path: Path
    size: int
    photos_per_second: float
    agreement: ParityResult
    has_segmented_input: bool

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        text = (
            f"Wrote {self.path}\nSize       {self.size / 1e6:.1f} MB\n"
            f"Speed      {self.photos_per_second:,.0f} images per second on {format_count(CPU_COUNT, 'core')}\n"
            f"Agreement  {self.agreement} with the run, on {format_count(self.agreement.count, 'image')}"
        )
        if self.has_segmented_input:
            text += (
                "\nIt has a segmented input, which takes the leaf on a black background. See docs/reference/exports.md."
            )
        return text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(PathShortener([self.path.parent]).shorten_text(repr(self)))}</pre>"


def export(run: PathLike, *, format: str, int8: bool = False, advice: PathLike | None = None, out: PathLike) -> Export:
    """Write a run's model for deployment, provided that its predictions agree with the run's.

    Args:
        run: A finished run directory.
        format: `savedmodel`, `litert`, `onnx`, or `web` for an offline app around the ONNX model.
        int8: Whether to quantize the weights to 8 bits.
        advice: For `web`, a table with the columns `label`, `name`, `advice` and optionally `language`.
        out: The path to create. A `litert` or `onnx` file is written inside it if it is a directory or ends in `/`.

    Returns:
        The export's path, size, throughput and agreement.

    Raises:
        InputError: If the output exists, the run's images are missing, or the parity check fails.
    """
    is_web = format == "web"
    if not is_web and format not in FORMATS:
        raise make_unknown_name_error("format", format, [*FORMATS, "web"])
    if not is_web and advice is not None:
        raise InputError(f"--advice applies only to --format web, not to {format}.")
    write_model, load_runtime, file_name = FORMATS["onnx" if is_web else format]
    run, path = Run.open(run), Path(out).expanduser()
    is_directory = path.is_dir() or os.fspath(out).endswith(("/", os.sep))
    path = check_output_path(path / file_name if file_name and not is_web and is_directory else path)
    with suppress_native_logs():
        predictor = Predictor(run)
        app = OfflineApp.prepare(run, predictor, advice) if is_web else None
        images = _load_parity_images(run, predictor.preprocessor)
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress_native_logs(), write_atomically(path) as partial:
        model_path = app.create_directory(partial) if app else partial
        write_model(run, model_path, int8)
        actual, images_per_second = benchmark_runtime(load_runtime(model_path, predictor.heads), images)
        expected, _ = benchmark_runtime(predictor.predict_inputs, images)
        agreement = ParityResult.from_predictions(predictor.heads, expected, actual)
        image_count = format_count(len(images), "image")
        if not agreement.passed:
            remedy = "Export it without --int8" if int8 else describe_precision_remedy(run.recipe.litert)
            raise InputError(
                f"nothing was written: the {format} export agrees with the run on {agreement}, over {image_count}, "
                f"which is significantly below {agreement.requirement}. {remedy}."
            )
        if app:
            app.write(partial)
        check_output_path(path)  # Another process may have created it since the first check.
    if agreement.is_inconclusive:
        log_info(
            f"Warning: the export agrees with the run on {agreement}, and {image_count} cannot establish "
            f"{agreement.requirement}. Check it on more images{', or export without --int8' if int8 else ''}."
        )
    size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
    return Export(path, size, images_per_second, agreement, SEGMENTED_INPUT in images[0])


def _load_parity_images(run: Run, preprocessor: Preprocessor) -> list[ModelInputs]:
    samples = select_parity_samples(read_run_manifest(run))
    images = load_model_inputs(samples, preprocessor)
    if 2 * len(images) < len(samples):
        raise InputError(
            "an export is checked on the run's validation images, and most have moved or changed. "
            f"Restore them, or correct their paths in {run.split_file}."
        )
    if missing_count := len(samples) - len(images):
        log_info(f"The parity check skips {format_count(missing_count, 'image')} that moved or changed.")
    return images
