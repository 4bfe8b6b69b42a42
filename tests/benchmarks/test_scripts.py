"""Smoke tests of benchmarks/ on synthetic leaves."""

import argparse
import json
import re
import runpy
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.segmentation.leaf_cutout import cut_out
from plantkeras.sources import synthetic
from plantkeras.utils.csv_io import read_csv, write_csv
from tests.drawn_leaves import BROWN, GREEN, create_paper, draw_ellipse

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
LIBRARY_MODULES = {
    "composed_leaves",
    "generated_datasets",
    "peer_summary",
    "phone_browser",
    "process_timing",
    "simulated_views",
}
SCRIPTS = sorted(path.stem for path in BENCHMARKS.glob("*.py") if path.stem not in LIBRARY_MODULES)
SPLIT_BY_INDEX = ["train"] * 6 + ["val"] * 2 + ["test"] * 2


@pytest.fixture(autouse=True)
def benchmark_import_path(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.fixture
def run_script(monkeypatch, capsys):
    """A function that runs a script as `__main__` in this process, and returns its standard output."""

    def run_main(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        try:
            runpy.run_path(str(BENCHMARKS / f"{name}.py"), run_name="__main__")
        except SystemExit as error:
            assert not error.code
        return capsys.readouterr().out

    return run_main


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The benchmark data's layout, with 20 synthetic leaves of 2 classes and their segmented images."""
    directory, rng, rows = tmp_path_factory.mktemp("data"), np.random.default_rng(5), []

    def write_image(relative_path, pixels):
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / relative_path, quality=95)

    for label in ("healthy", "rust"):
        for index, split in enumerate(SPLIT_BY_INDEX):
            pixels, stem = synthetic.draw_leaf(label, rng), f"Apple___{label}/{rng.bytes(8).hex()}"
            write_image(f"plantvillage/raw/color/{stem}.jpg", pixels)
            write_image(f"plantvillage/raw/segmented/{stem}_final_masked.jpg", cut_out(pixels))
            rows.append((f"plantvillage/raw/color/{stem}.jpg", label, f"{label}{index}", split))
    write_image("not_leaves/noise.jpg", rng.integers(256, size=(256, 256, 3), dtype=np.uint8))
    for name in ("apple.csv", "beans.csv"):
        write_csv(directory / name, ("path", "label", "group", "split"), rows)
    shutil.copytree(directory / "plantvillage/raw/color", directory / "wheat")
    return directory


def load_function(script, name):
    return runpy.run_path(str(BENCHMARKS / f"{script}.py"))[name]


def parse_number(pattern, output):
    return float(re.search(pattern, output)[1])


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_prints_help(name, run_script):
    assert run_script(name, "--help").startswith("usage:")


def test_peer_table_omits_excluded_samples(tmp_path):
    kept = Sample(path=tmp_path / "images" / "a.jpg", label="rust", split="test")
    leaked = replace(kept, path=tmp_path / "images" / "b.jpg", excluded="its group is in train")
    table = tmp_path / "tables" / "apple.csv"
    table.parent.mkdir()
    load_function("against_peers", "write_peer_table")(Manifest([kept, leaked]), table)
    assert read_csv(table) == [{"path": "../images/a.jpg", "label": "rust", "split": "test"}]


def test_peer_selection_limits_data_sets():
    parse_peer_selection = load_function("against_peers", "parse_peer_selection")
    assert parse_peer_selection("timm:beans,coffee") == ("timm", ["beans", "coffee"])
    assert len(parse_peer_selection("fastai")[1]) == 6
    with pytest.raises(argparse.ArgumentTypeError, match="'timm:bean' must name"):
        parse_peer_selection("timm:bean")


def test_peer_summary_reports_ratios_of_measured_pairs():
    from peer_summary import Result, format_summary

    results = {
        "apple": {"fastai": Result(0, 400), "apple": Result(1, 100), "fast": Result(2, 9)},
        "wheat": {"timm": Result(1, 500), "fast": Result(9, 500)},
        "beans": {"timm": Result(12, 100), "fast": Result(3, 10)},
        "coffee": {"timm": Result(36, 300), "fast": Result(36, 70)},
    }
    summary = format_summary(results)
    assert "Errors on wheat: timm 1, fast 9" in summary
    assert "beans: errors 3 / 12 = 0.25; time 10.0 s / 100.0 s = 0.100" in summary
    assert "2 of 4 tables: geometric mean error ratio 0.50; total time 80.0 s / 400.0 s = 0.200" in summary
    assert "apple against fastai:\n  apple: errors 1 / 0 = inf; time 100.0 s / 400.0 s = 0.250" in summary
    assert "accurate against" not in summary


@pytest.mark.parametrize(("flag", "expected"), [("avx2", "without"), ("avx512_vnni", "with"), ("avx_vnni", "with")])
def test_cpu_description_reports_vnni(flag, expected):
    cpuinfo = f"model name\t: AMD EPYC\nflags\t: fpu {flag} sse"
    assert load_function("peer_summary", "describe_cpu")(cpuinfo) == f"AMD EPYC, {expected} VNNI"


def test_measure_command_reports_output_and_peak_memory():
    measurement = load_function("process_timing", "measure_command")(sys.executable, "-c", "print(len(b'x' * 10**8))")
    assert measurement.output == "100000000\n"
    assert 100 <= measurement.megabytes < 200


def test_segmenter_matches_reference_masks(run_script, data_directory):
    output = run_script("segmenter", data_directory)
    assert "20 images at 256 px, no leaf found in 0" in output
    assert parse_number(r"mean IoU (\S+),", output) > 0.9


def test_audit_copies_finds_generated_duplicates(run_script, data_directory):
    output = run_script("audit_copies", data_directory)
    assert "Apple images: 7 of 7 duplicates found" in output
    assert "Small leaves on white paper: 20 of 20 duplicates found" in output
    assert parse_number(r"(\d+) of 20 leaves merged", output) == 0  # The first match is that of the apple images.


def test_audit_probes_reports_each_source_and_probe(run_script, data_directory):
    lines = run_script("audit_probes", data_directory).splitlines()
    assert len(lines) == 6
    assert all("chance 50%" in line for line in lines)


def test_audit_views_groups_simulated_views(data_directory, capsys):
    leaves = load_function("audit_views", "read_leaves")(data_directory, "apple")
    load_function("audit_views", "measure_grouping")("synthetic", leaves, pairs_per_kind=2)
    output = capsys.readouterr().out
    assert "burst 2/2" in output
    assert " 0 of 20 leaves merged" in output


def test_scale_audits_both_image_counts(run_script, data_directory):
    output = run_script("scale", data_directory, "--audit-only", "--images", 40)
    assert re.findall(r"(\d+) images, audit", output) == ["4", "40"]


def test_trust_reports_abstention_on_noise(run_script, data_directory, fast_run):
    output = run_script("trust", data_directory, fast_run.path)
    assert "errors on 32 test images" in output
    assert "no leaf: abstains on 100.0%" in output
    assert "beans, 20 images: abstains on" in output
    assert "coffee: skipped" in output


def test_trust_omits_crop_that_run_trained_on(fast_run, tmp_path, capsys):
    rows = [(row["path"], row["label"]) for row in read_csv(fast_run.split_file)]
    write_csv(tmp_path / "wheat.csv", ("path", "label"), rows)
    load_function("trust", "measure_crop_abstention")(fast_run, tmp_path, ["wheat"], max_images=10)
    assert capsys.readouterr().out == ""


@pytest.mark.slow
def test_scale_trains_recipe_and_reuses_images(run_script, data_directory, tmp_path, monkeypatch):
    import generated_datasets

    monkeypatch.setattr(
        generated_datasets, "generate_images", partial(generated_datasets.generate_images, class_count=2)
    )
    image_path = next(generated_datasets.generate_images(data_directory, tmp_path / "60", range(5)).glob("*/*"))
    modified_time = image_path.stat().st_mtime_ns
    options = "--recipe", "fast", "--set", "image_size=32", "--counts", 60, "--generated", tmp_path
    assert run_script("scale", data_directory, *options).startswith("60 images, --recipe=fast --set=image_size=32: ")
    assert (image_path.stat().st_mtime_ns, len(list(tmp_path.glob("60/*/*")))) == (modified_time, 60)


@pytest.mark.parametrize("kind", ["litert", pytest.param("savedmodel", marks=pytest.mark.slow)])
def test_agreement_of_float_export_is_complete(kind, run_script, fast_run):
    assert "100% of labels" in run_script("agreement", fast_run.path, "--kinds", kind)


@pytest.mark.slow
def test_heat_maps_measures_requested_image_count(run_script, fast_run):
    output = run_script("heat_maps", fast_run.path, "--images", 3)
    assert "3 diseased test images" in output
    assert abs(parse_number(r"shuffled weights: (\S+)", output)) < 0.9


@pytest.mark.slow
def test_settings_scores_only_train_and_val_images(run_script, data_directory):
    output = run_script("settings", data_directory, "image_size=64", "--recipe", "fast", "--sets", "apple")
    assert re.fullmatch(r"apple, image_size=64: \d+ errors on 16 images\n", output)


@pytest.mark.slow
def test_step_speed_reports_medians_of_steps_that_train(tiny, capsys, monkeypatch):
    from plantkeras.recipes import load_recipe

    # By round: Keras's step, ours and the augmentation. The first round is the warm-up.
    durations, results = iter([90, 90, 90, 3, 1, 0.1, 5, 2, 0.2, 4, 9, 0.3]), []

    def mock_timeit(function, number):
        results.append(function())
        return next(durations)

    monkeypatch.setattr("timeit.timeit", mock_timeit)
    load_function("step_speed", "measure_step_speed")(load_recipe("apple", tiny | {"frozen": False}), step_count=3)
    assert capsys.readouterr().out == (
        "apple: model.fit 4.000 and plantkeras 2.000 seconds per step, 2.00 times as fast; augmentation adds 10.0%\n"
    )
    for outputs in results[0::3], results[1::3]:
        losses = [np.ravel(each)[0] for each in outputs]
        assert 0 < losses[-1] < losses[0]


@pytest.mark.slow
def test_pipeline_throughput_covers_each_configuration(data_directory, tmp_path, capsys):
    load_function("scale", "measure_pipeline_throughput")(data_directory / "wheat", tmp_path)
    assert capsys.readouterr().out.count("images per second") == 8


@pytest.mark.slow
def test_peers_are_scored_without_leaked_test_image(data_directory, tmp_path, capsys):
    directory = shutil.copytree(data_directory, tmp_path / "data")
    rows = read_csv(directory / "beans.csv")
    shutil.copy(directory / rows[0]["path"], directory / rows[9]["path"])  # A training image, duplicated in test.
    mock_python = tmp_path / "python"  # Its second argument is the table, except in the warm-up.
    result = json.dumps({"errors": 0, "count": "%s"})
    mock_python.write_text(f'#!/bin/sh\n[ "$1" = -c ] || printf \'{result}\' $(grep -c ,test "$2")\n')
    mock_python.chmod(0o755)
    benchmark_training = load_function("against_peers", "benchmark_training")
    benchmark_training(directory / "beans.csv", mock_python, ["probe"], tmp_path / "runs")
    counts = re.findall(r"beans, (\w+): \d+ errors on (\d+)", capsys.readouterr().out)
    assert counts == [("probe", "3"), ("fast", "3"), ("accurate", "3")]


@pytest.mark.slow
def test_serve_load_compares_every_response(run_script, fast_run):
    output = run_script("serve_load", fast_run.path, "--requests", 40, "--pixel-fraction", 0.01)
    assert "40 of 40 responses equal" in output
    assert set(re.findall(r"MP: HTTP (.*),", output)) == {"[200]"}
    assert "During 8 stalled uploads: HTTP [200]" in output
    assert "HTTP [413, 422]" in output
    assert "Exit code after SIGTERM: 0" in output


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_web_app_agrees_with_predict_offline(run_script, fast_run):
    output = run_script("web_app", fast_run.path, "--images", 4, "--large-images", 1)
    assert parse_number(r"The app is (\S+) MB", output) <= 30
    assert output.count("offline: 100% of labels and 100% of statuses") == 2


def test_percent_diseased_agrees_with_exact_masks(run_script, tmp_path):
    directory = tmp_path / "coffee_masks" / "test"
    for name in "images", "masks":
        (directory / name).mkdir(parents=True)
    for radius in 10, 25, 40:
        image, mask = create_paper(), create_paper((0, 0, 0))
        for canvas, leaf_color, lesion_color in (image, GREEN, BROWN), (mask, (0, 176, 0), (255, 0, 0)):
            draw_ellipse(canvas, (160, 120), (130, 70), leaf_color)
            draw_ellipse(canvas, (160, 120), (radius, radius), lesion_color)
        Image.fromarray(image).save(directory / "images" / f"{radius}.png")
        Image.fromarray(mask).save(directory / "masks" / f"{radius}.png")
    output = run_script("percent_diseased", tmp_path, "--sets", "coffee_masks/test/images")
    assert parse_number(r"As published: concordance ([\d.]+)", output) > 0.98
    assert parse_number(r"on blue: concordance ([\d.]+)", output) > 0.9
    assert "abstains on 0 of 3" in output


def test_per_leaf_finds_every_composed_leaf(run_script, fast_run, data_directory):
    output = run_script("per_leaf", fast_run.path, data_directory / "apple.csv", "--sheets", 1)
    assert re.search(r"(\d) of \1 leaves found exactly once, 0 spurious", output)
