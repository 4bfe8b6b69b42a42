"""`train --folds` and label_issues.csv."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import plantkeras
from plantkeras.datasets.manifest import Manifest, Sample, read_samples
from plantkeras.errors import InputError
from plantkeras.recipes import load_recipe
from plantkeras.training import outer_folds as cross_validation
from plantkeras.training.probe import blending
from plantkeras.training.probe import fit as probe_fit
from plantkeras.utils.csv_io import read_csv, write_csv

PLOT_COUNT = 4


def write_table(path, leaves, relabel=lambda image, label: label):
    images = sorted(leaves.glob("*/*.jpg"))
    rows = [(each, relabel(each, each.parent.name), f"plot-{int(each.stem[-1]) % PLOT_COUNT}") for each in images]
    write_csv(path, ("path", "label", "group"), rows)
    return path


@pytest.fixture(scope="module")
def folded_run(tmp_path_factory, leaves, tiny):
    directory = tmp_path_factory.mktemp("folds")
    table = write_table(directory / "plots.csv", leaves)
    return plantkeras.train(table, "apple", out=directory / "run", folds=PLOT_COUNT, **tiny)


def test_each_plot_is_left_out_once(folded_run):
    rows, metrics = read_csv(folded_run.out_of_fold_file), folded_run.metrics["cross_validation"]
    groups = {str(sample.path): sample.group for sample in read_samples(folded_run.split_file)}
    assert list(rows[0]) == ["path", "label", "predicted", "confidence", "status", "fold"]
    assert sorted(row["path"] for row in rows) == sorted(groups)
    assert len({(row["fold"], groups[row["path"]]) for row in rows}) == len(metrics["folds"]) == PLOT_COUNT
    assert metrics["count"] == sum(fold["count"] for fold in metrics["folds"]) == len(groups)
    assert metrics["accuracy"] == pytest.approx(sum(row["label"] == row["predicted"] for row in rows) / len(rows))
    assert "Cross-validation in 4 folds" in str(folded_run)
    assert "All folds" in folded_run.report_file.read_text()


def test_fold_predictions_ignore_its_own_labels(leaves, tmp_path, monkeypatch):
    """Every fold is made to blend in the patch head, whose weight and calibration must not depend on them either."""

    def swap_first_plot(image, label):
        return {"rust": "healthy", "healthy": "rust"}.get(label, label) if image.stem[-1] in "04" else label

    def predict_folds(name, *relabel):
        table = write_table(tmp_path / f"{name}.csv", leaves, *relabel)
        run = plantkeras.train(table, "fast", out=tmp_path / name, folds=PLOT_COUNT, image_size=64)
        assert run.config["head"]["patch_fraction"] > 0
        return {row["path"]: (row["predicted"], float(row["confidence"])) for row in read_csv(run.out_of_fold_file)}

    monkeypatch.setattr(probe_fit, "MIN_ERROR_COUNT", 0)
    monkeypatch.setattr(blending, "MIN_GAIN", -1e6)
    first, second = predict_folds("original"), predict_folds("swapped", swap_first_plot)
    assert {path[-5] for path in first if first[path] == second[path]} == {"0", "4"}
    assert all(first[path] == second[path] for path in first if path[-5] in "04")


def test_compare_uses_out_of_fold_predictions(folded_run, tmp_path):
    comparison = plantkeras.compare([folded_run, shutil.copytree(folded_run, tmp_path / "copy")])
    assert f"of {folded_run.metrics['cross_validation']['count']} shared test images" in comparison.tables[0].tests[0]


@pytest.mark.parametrize("fold_count", [1, PLOT_COUNT + 1])
def test_invalid_fold_count_is_refused(leaves, tiny, tmp_path, fold_count):
    with pytest.raises(InputError, match=f"from 2 to the number of groups, 4, not {fold_count}"):
        plantkeras.train(
            write_table(tmp_path / "t.csv", leaves), "apple", out=tmp_path / "run", folds=fold_count, **tiny
        )


def test_end_to_end_folds_resume_after_interrupt(leaves, tiny, tmp_path, monkeypatch):
    train_model, manifests = cross_validation.train_model, []

    def interrupt_second_fold(run, recipe, dataset):
        manifests.append(dataset.manifest)
        if len(manifests) == 2:
            raise KeyboardInterrupt
        return train_model(run, recipe, dataset)

    monkeypatch.setattr(cross_validation, "train_model", interrupt_second_fold)
    settings = tiny | {"frozen": False, "epochs": 1, "folds": 2, "out": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        plantkeras.train(leaves, "apple", **settings)
    run = plantkeras.train(leaves, "apple", resume=True, **settings)

    first, _, second = ({str(sample.path) for sample in each.get_split("train", "val")} for each in manifests)
    tested = [{row["path"] for row in read_csv(run.out_of_fold_file) if row["fold"] == number} for number in "12"]
    assert tested == [second, first]
    assert not run.unfinished.exists()
    assert not run.label_issues_file.exists()


def test_fold_of_whole_source_takes_validation_samples_from_other_sources():
    samples = [Sample(path=Path(), label=label, group=site, source=site) for site in "abcd" for label in "xy"]
    dataset = SimpleNamespace(manifest=Manifest(samples), inherited_groups=set())
    manifest = cross_validation.split_fold(dataset, set(samples[:2]), load_recipe("alexnet"))
    assert [sample.source for sample in manifest.get_split("test")] == ["a", "a"]
    assert (len(manifest.get_split("train")), len(manifest.get_split("val"))) == (4, 2)


def test_changed_labels_of_every_split_rank_first(fast_run, tmp_path):
    samples = read_samples(fast_run.split_file)
    changed = {
        next(each for each in samples if (each.split, each.label) == (split, "rust"))
        for split in ("train", "val", "test")
    }
    rows = [(each.path, "healthy" if each in changed else each.label, each.split) for each in samples]
    write_csv(tmp_path / "changed.csv", ("path", "label", "split"), rows)
    run = plantkeras.train(tmp_path / "changed.csv", "fast", out=tmp_path / "run", image_size=128)

    issues = read_csv(run.label_issues_file)
    assert len(issues) == len(samples)
    assert {(row["path"], row["label"], row["suggested_label"]) for row in issues[:3]} == {
        (str(each.path), "healthy", "rust") for each in changed
    }
    assert (scores := [float(row["score"]) for row in issues]) == sorted(scores, reverse=True)
    assert run.metrics["test"]["errors"] >= 1


def test_finished_run_refuses_other_fold_count(folded_run, tiny):
    with pytest.raises(InputError, match="finished without --folds 2"):
        plantkeras.train(folded_run.path.with_name("plots.csv"), "apple", out=folded_run, resume=True, folds=2, **tiny)


def test_fold_with_every_grade_is_refused_before_training(leaves, tiny, tmp_path, monkeypatch):
    rows = read_csv(write_table(tmp_path / "plots.csv", leaves))
    grades = [{"0": "1", "4": "2"}.get(row["path"][-5], "") for row in rows]
    splits = [{"plot-1": "val", "plot-2": "test"}.get(row["group"], "train") for row in rows]
    cells = ([*row.values(), *extra] for row, *extra in zip(rows, grades, splits, strict=True))
    write_csv(tmp_path / "graded.csv", [*rows[0], "grade", "split"], cells)
    monkeypatch.setattr("plantkeras.workflows.train.train_model", None)
    with pytest.raises(InputError, match=r"fold . of 4 leaves too little.*fewer than two grades"):
        plantkeras.train(
            tmp_path / "graded.csv", "apple", out=tmp_path / "run", severity_column="grade", folds=4, **tiny
        )
