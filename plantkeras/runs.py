"""The run directory: its file names, its lock and the checks for resuming. No other module knows the names."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plantkeras.errors import InputError
from plantkeras.utils import files

if TYPE_CHECKING:
    from plantkeras.recipes import Recipe

FORMAT = 2


class _RunPath:
    """A descriptor for a fixed path relative to the run directory."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, run: Run, owner: type) -> Path:
        return run.path / self.name


@dataclass(frozen=True)
class Run:
    """The output directory of one training run, at `path`."""

    path: Path

    config_file = _RunPath("config.json")  # Written last, so its presence marks a finished run.
    split_file = _RunPath("split.csv")
    reviewed_file = _RunPath("reviewed.csv")  # Written by `review`, not by `train`.
    masks_file = _RunPath("masks.csv")
    mask_scores_file = _RunPath("mask_scores.csv")
    inherited_file = _RunPath("inherited.csv")
    group_ids_file = _RunPath("group_ids.csv")
    fingerprints_file = _RunPath("fingerprints.bin")
    metrics_file = _RunPath("metrics.json")
    costs_file = _RunPath("costs.json")  # Separate from metrics.json, which is reproducible from the seed.
    history_file = _RunPath("history.csv")
    predictions_file = _RunPath("predictions.csv")
    out_of_fold_file = _RunPath("out_of_fold.csv")
    label_issues_file = _RunPath("label_issues.csv")
    keras_file = _RunPath("model.keras")
    saved_model = _RunPath("saved_model")
    litert_file = _RunPath("model.tflite")
    onnx_file = _RunPath("model.onnx")
    report_file = _RunPath("report.html")
    model_card_file = _RunPath("model_card.html")
    charts = _RunPath("charts")
    filters_file = _RunPath("filters.npy")
    logs = _RunPath("logs")
    unfinished = _RunPath("unfinished")
    plan_file = _RunPath("unfinished/plan.json")
    folds = _RunPath("unfinished/folds")
    checkpoint_file = _RunPath("unfinished/checkpoint.npz")

    @classmethod
    def create_timestamped(cls, name: str) -> Run:
        """Return the default run for the recipe `name`, runs/NAME-DATE-TIME, without creating its directory."""
        return cls(Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}"))

    @classmethod
    def open(cls, path: files.PathLike) -> Run:
        """Return the finished run at `path`. Raise `InputError` if it is missing, unfinished or of a later format."""
        run = cls(Path(path).expanduser())
        if not run.is_finished:
            if run.plan_file.is_file():
                raise InputError(f"the run {path} has not finished. Repeat its train command with --resume.")
            problem = "is not a run directory" if run.path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Give the directory that `plantkeras train` wrote.")
        files.check_format_version(path, run.config["format"], FORMAT)
        return run

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def is_finished(self) -> bool:
        return self.config_file.is_file() and self.scored_file.is_file() and "format" in self.config

    @property
    def scored_file(self) -> Path:
        """The model that the test metrics come from: model.onnx, or model.tflite in a run without it."""
        return self.onnx_file if self.onnx_file.is_file() else self.litert_file

    @property
    def config(self) -> dict[str, Any]:
        return files.read_json(self.config_file)

    @property
    def metrics(self) -> dict[str, Any]:
        return files.read_json(self.metrics_file)

    @property
    def costs(self) -> dict[str, Any]:
        """The contents of costs.json: `parameters`, `litert_bytes`, `training_seconds` and `photos_per_second`."""
        return files.read_json(self.costs_file)

    @property
    def classes(self) -> list[str]:
        return list(self.config["classes"])

    @property
    def recipe(self) -> Recipe:
        from plantkeras.recipes import parse_recipe

        return parse_recipe(self.config["recipe"])

    def require_keras_file(self) -> Path:
        """Return the path of model.keras. Raise `InputError` if it was deleted, which `predict` tolerates."""
        if not self.keras_file.is_file():
            raise InputError(f"this command needs {self.keras_file}, which is missing. Give the complete run.")
        return self.keras_file

    @contextmanager
    def acquire_lock(self, *, resume: bool) -> Iterator[None]:
        """Lock the run directory. Raise `InputError` unless it is empty, or holds a run and `resume` is true."""

        def can_resume() -> bool:
            has_plan = files.has_json_keys(self.plan_file, "recipe", "data")
            if has_plan and not resume and not self.is_finished:
                raise InputError(f"the run {self.path} has not finished. Add --resume, or choose another --out.")
            return resume and (has_plan or files.has_json_keys(self.config_file, "format", "recipe", "data"))

        with files.lock_directory(self.path, can_resume):
            is_new = not self.plan_file.is_file()
            try:
                yield
            except Exception:
                # No work was saved, so free the directory for the corrected command.
                if is_new and {path for path in self.path.rglob("[!.]*") if path.is_file()} == {self.plan_file}:
                    self._clear_unfinished()
                raise
            if self.is_finished:
                self._clear_unfinished()

    def write_plan(self, plan: dict[str, Any]) -> None:
        """Store `plan`, the `recipe`, `data` hash and `split` of a locked run, unless one exists."""
        if not self.plan_file.is_file():
            with files.write_atomically(self.unfinished) as temporary:
                temporary.mkdir()
                files.write_json(temporary / self.plan_file.name, plan)

    def read_plan(self) -> dict[str, Any] | None:
        """Return the plan that the run began with, or None if it has not begun. A finished run's lacks `split`."""
        path = self.config_file if self.config_file.is_file() else self.plan_file
        plan = files.read_json(path) if path.is_file() else {}
        return plan if plan.keys() >= {"recipe", "data"} else None

    def check_plan(self, plan: dict[str, Any]) -> None:
        """Raise `InputError` if the `recipe` or `data` of `plan` differs from the stored plan."""
        from plantkeras.recipes.recipe import DEFAULTS

        stored = self.read_plan() or plan
        # A key that is newer than the stored plan had its default value.
        stored_recipe = {key: DEFAULTS.get(key) for key in plan["recipe"]} | stored["recipe"]
        remedy = "Resume it with the same recipe and data, or choose another --out."
        if changes := [f"{key}={old!r}" for key, old in stored_recipe.items() if old != plan["recipe"].get(key)]:
            raise InputError(f"{self.path} began with {', '.join(changes)}. {remedy}")
        if stored["data"] != plan["data"]:
            raise InputError(f"{self.path} began with other images, labels or splits. {remedy}")

    def _clear_unfinished(self) -> None:
        for path in self.checkpoint_file, self.folds, self.plan_file:
            files.remove_path(path)
        with suppress(OSError):  # It is already removed, or holds the user's files.
            self.unfinished.rmdir()
