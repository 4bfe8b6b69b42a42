"""`make benchmark`: compare plantkeras with three peers on the same splits, then time every command and export."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from generated_datasets import PHONE_SIZE, generate_images
from peer_summary import Result, format_summary
from process_timing import measure_command, measure_plantkeras

from plantkeras.datasets.manifest import Manifest
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.recipes import load_recipe
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.training.dataset import read_dataset
from plantkeras.utils.csv_io import write_csv


class Peer(NamedTuple):
    script: str
    apple_epochs: int
    other_epochs: int


DATASETS = ("apple", "crops28", "wheat", "beans", "coffee", "plantdoc")
PEERS = {
    "timm": Peer("timm_by_hand.py", 3, 10),
    "probe": Peer("timm_by_hand.py", 0, 0),
    "fastai": Peer("fastai_tutorial.py", 3, 5),
}
PEER_DIRECTORY = Path(__file__).parent / "peers"
PEER_BACKBONE = "mobilenetv3_large_100.ra_in1k"
# The warm-up keeps downloads and cold disk reads of libraries out of the measurements.
WARM_UP = (
    "import keras_hub, sklearn; from plantkeras.models.pretrained import *; "
    "[download_weights(name) for name in REVISIONS if name != 'facebook/dinov2-base']"
)
PEER_WARM_UP = f"import cv2, fastai.vision.all, timm; timm.create_model('{PEER_BACKBONE}', pretrained=True)"


def write_peer_table(manifest: Manifest, path: Path) -> None:
    """Write the samples that plantkeras uses, without those that it excludes, such as test images that leak.

    Image paths are relative to `path`, because fastai prefixes them with the table's directory.
    """
    directory = path.parent.resolve()
    rows = (
        (sample.path.relative_to(directory, walk_up=True), sample.label, sample.split)
        for sample in manifest.included_samples
    )
    write_csv(path, ("path", "label", "split"), rows)


def parse_peer_selection(text: str) -> tuple[str, list[str]]:
    """Return the peer and the data sets that `text` names, as PEER or PEER:SET,SET. The default is every data set."""
    name, _, selection = text.partition(":")
    datasets = selection.split(",") if selection else list(DATASETS)
    if name not in PEERS or not set(datasets) <= set(DATASETS):
        raise argparse.ArgumentTypeError(
            f"{text!r} must name one of {', '.join(PEERS)}, and sets in {', '.join(DATASETS)}"
        )
    return name, datasets


def benchmark_training(table: Path, python: Path, peer_names: list[str], runs_directory: Path) -> dict[str, Result]:
    """Print and return the test errors and time of each peer and recipe, all on the same images of `table`."""
    manifest = read_dataset(table, SourceOptions(), load_recipe("fast")).manifest
    results: dict[str, Result] = {}
    if peer_names:
        measure_command(python, "-c", PEER_WARM_UP)
    with tempfile.TemporaryDirectory() as directory:
        write_peer_table(manifest, peer_table := Path(directory, table.name))
        for name in peer_names:
            peer = PEERS[name]
            epochs = peer.apple_epochs if table.stem == "apple" else peer.other_epochs
            measurement = measure_command(python, PEER_DIRECTORY / peer.script, peer_table, PEER_BACKBONE, epochs)
            test = json.loads(measurement.output.splitlines()[-1])
            results[name] = Result(test["errors"], measurement.seconds)
            print(f"{table.stem}, {name}: {test['errors']} errors on {test['count']}, {measurement}", flush=True)

    measure_command(sys.executable, "-c", WARM_UP)
    for recipe in ("fast", "apple", "accurate") if table.stem == "apple" else ("fast", "accurate"):
        run = Run(runs_directory / f"{table.stem}-{recipe}")
        measurement = measure_plantkeras("train", table, "--recipe", recipe, "--out", run.path)
        if _get_test_hashes(read_run_manifest(run)) != _get_test_hashes(manifest):
            sys.exit(f"recipe={recipe} and the peers have different test images. {table} needs a split column.")
        test = run.metrics["test"]
        results[recipe] = Result(test["errors"], measurement.seconds)
        ratios = [f"{measurement.seconds / results[name].seconds:.3f} of {name}'s time" for name in peer_names]
        summary = f"{table.stem}, {recipe}: {test['errors']} errors on {test['count']}, {measurement}"
        print(summary, *ratios, sep="; ", flush=True)
    return results


def _get_test_hashes(manifest: Manifest) -> set[str]:
    return {sample.sha256 for sample in manifest.get_split("test")}


def benchmark_prediction(run: Run, python: Path, inputs: dict[str, Path]) -> None:
    """Print the time of `predict` and of a PyTorch script for each file or directory in `inputs`."""
    measure_command(python, "-c", PEER_WARM_UP)
    for name, path in inputs.items():
        repeats = range(3 if path.is_file() else 1)
        ours = statistics.median_low(measure_plantkeras("predict", run.path, path) for _ in repeats)
        peer = statistics.median_low(
            measure_command(python, PEER_DIRECTORY / "torch_predict.py", PEER_BACKBONE, path) for _ in repeats
        )
        print(f"predict, {name}: {ours}; PyTorch {peer}; {peer.seconds / ours.seconds:.1f} times as fast", flush=True)


def benchmark_commands(data_directory: Path, python: Path, runs_directory: Path, temporary_directory: Path) -> None:
    """Print the time and memory of every command. `runs_directory` must hold apple-fast and apple-apple."""

    def time_command(title: str, *arguments: object, cache_directory: Path | None = None) -> str:
        measurement = measure_plantkeras(*arguments, cache_directory=cache_directory)
        print(f"{title}: {measurement}", flush=True)
        return measurement.output

    run = Run(runs_directory / "apple-fast")
    lab = generate_images(data_directory, temporary_directory / "lab", range(3000), class_count=4)
    phone = generate_images(data_directory, temporary_directory / "phone", range(100), PHONE_SIZE, class_count=4)
    image_path, directories = next(lab.glob("*/*")), {"3,000 images": lab, "100 phone images": phone}
    benchmark_prediction(run, python, {"one image": image_path, **directories})

    time_command("--help", "--help")
    time_command("recipes", "recipes")
    time_command(f"evaluate, {run.metrics['test']['count']} images", "evaluate", run.path)
    time_command("explain, one image", "explain", run.path, image_path, "--out", temporary_directory / "explanations")
    time_command("compare, two runs", "compare", run.path, runs_directory / "apple-apple")
    for name, directory in directories.items():
        for command in ("audit", "prepare"):
            time_command(f"{command}, {name}", command, directory)

    def time_cached_command(title: str, command: str, *options: str) -> None:
        arguments = (command, lab, "--recipe", "fast", "--out", temporary_directory / title, *options)
        time_command(title, *arguments, cache_directory=temporary_directory / "cache")

    time_cached_command("train, 3,000 images", "train")
    time_cached_command("train again with a new seed", "train", "--set", "seed=1")
    generate_images(data_directory, lab, range(3000, 3010), class_count=4)
    time_cached_command("train again with ten more images", "train")
    time_cached_command("search over two values", "search", "--grid", "penalty=0.001,0.01")

    for format_name in ("savedmodel", "litert", "onnx"):
        for flags in [], ["--int8"]:
            title = " ".join(["export", format_name, *flags])
            options = ("--format", format_name, *flags, "--out", temporary_directory / title)
            print(time_command(title, "export", run.path, *options).partition("\n")[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with apple.csv and the other tables")
    parser.add_argument("python", type=Path, help="an interpreter with peers/requirements.txt installed")
    parser.add_argument("--sets", nargs="*", choices=DATASETS, default=DATASETS)
    parser.add_argument(
        "--peers",
        nargs="*",
        type=parse_peer_selection,
        default=list(map(parse_peer_selection, PEERS)),
        metavar="PEER[:SET,...]",
        help=f"any of {', '.join(PEERS)}, each on every set or on those listed",
    )
    parser.add_argument("--no-commands", action="store_true", help="skip the timing of the commands and exports")
    parser.add_argument("--runs", type=Path, help="keep the runs in this directory, and time the commands on them")
    arguments = parser.parse_args()
    tables = [arguments.data.absolute() / f"{name}.csv" for name in arguments.sets]
    if missing := [str(table) for table in tables if not table.is_file()]:
        advice = "Pass BENCHMARK_DATA=DIRECTORY to make; see docs/architecture/benchmarks.md."
        parser.error(f"{', '.join(missing)} not found. {advice}")
    with tempfile.TemporaryDirectory() as directory:
        runs_directory = arguments.runs or Path(directory, "runs")
        results = {}
        for table in tables:
            peer_names = [name for name, datasets in arguments.peers if table.stem in datasets]
            results[table.stem] = benchmark_training(table, arguments.python, peer_names, runs_directory)
        if not arguments.no_commands and (runs_directory / "apple-fast").exists():
            benchmark_commands(arguments.data, arguments.python, runs_directory, Path(directory))
    print(f"\n{format_summary(results)}")


if __name__ == "__main__":
    main()
