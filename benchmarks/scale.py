"""Measure time and memory on 5,400 and 54,000 images in 38 classes, and on 900 phone images. Needs 8 GB of disk."""

import argparse
import itertools
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from generated_datasets import PHONE_SIZE, generate_images
from process_timing import measure_plantkeras

SMALL_NETWORK = ["--recipe", "alexnet", "--set", "network.width=0.0625", "--set", "image_size=67", "--set", "epochs=1"]


def measure_pipeline_throughput(source: Path, records_directory: Path) -> None:
    """Print the images per second of the input pipeline on `source`, at two sizes and with four augmentations."""
    from plantkeras.images.preprocessing import IMAGE_INPUT, Preprocessor
    from plantkeras.sources import load_dataset
    from plantkeras.training.input_pipeline.pipeline import InputPipeline, SampleRequest
    from plantkeras.training.input_pipeline.records import ensure_records

    samples = load_dataset(source)[0].included_samples
    records = ensure_records(samples, records_directory)
    order = np.random.default_rng(0).permutation(len(samples)).tolist()
    requests = [SampleRequest(samples[index], augmentation_seed=index) for index in order]
    for size, augment in itertools.product((256, 128), ([], ["flips"], ["flips", "lin"], ["yan"])):
        pipeline = InputPipeline(records, Preprocessor((size, size), [IMAGE_INPUT]), augment, samples[:1])
        start_time = time.perf_counter()
        count = sum(len(batch[IMAGE_INPUT]) for batch in pipeline.build_dataset(requests).batch(32).prefetch(2))
        throughput = count / (time.perf_counter() - start_time)
        print(f"pipeline at {size} px, augment={augment}: {throughput:,.0f} images per second")


def time_audit(data_directory: Path, output_directory: Path, image_counts: tuple[int, ...]) -> None:
    """Print the wall time, peak memory and CPU time of an `audit` process at each of `image_counts`."""
    for start, count in itertools.pairwise((0, *image_counts)):
        generate_images(data_directory, output_directory, range(start, count))
        before = os.times()
        measurement = measure_plantkeras("audit", output_directory, "--json")
        after = os.times()
        cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
        set_sizes = [len(paths) for paths in json.loads(measurement.output)["repeated_views"]]
        print(
            f"{count:,} images, audit: {measurement}, {count / measurement.seconds:.0f} images per second, "
            f"{1000 * cpu_seconds / count:.2f} ms of CPU time per image; {sum(set_sizes):,} repeated views "
            f"in {len(set_sizes):,} sets of at most {max(set_sizes, default=0)}"
        )


def time_training(data_directory: Path, output_directory: Path, image_counts: tuple[int, ...]) -> None:
    """Print the wall time and peak memory of `train` on phone images, and of three commands at `image_counts`."""
    source = generate_images(data_directory, output_directory / "phone", range(900), PHONE_SIZE, class_count=4)
    measurement = measure_plantkeras("train", source, "--recipe", "fast", "--out", output_directory / "phone-run")
    print(f"900 phone images, fast: {measurement}")
    for start, count in itertools.pairwise((0, *image_counts)):
        source = generate_images(data_directory, output_directory / "images", range(start, count))
        print(f"{count:,} images, audit:", measure_plantkeras("audit", source, "--json"))
        for name, options in {"fast": ["--recipe", "fast"], "a small AlexNet": SMALL_NETWORK}.items():
            measurement = measure_plantkeras("train", source, *options, "--out", output_directory / f"{name} {count}")
            print(f"{count:,} images, {name}: {measurement}")


def time_recipe(data_directory: Path, images_directory: Path, options: list[str], image_counts: list[int]) -> None:
    """Print the wall time and peak memory of `train` with `options`, on an empty cache, at each of `image_counts`.

    Each count has a subdirectory of `images_directory`, in which only the missing images are generated.
    """
    seconds = []
    for count in image_counts:
        source = generate_images(data_directory, images_directory / str(count), range(count))
        with tempfile.TemporaryDirectory() as directory:
            measurement = measure_plantkeras("train", source, *options, "--out", Path(directory, "run"))
        seconds.append(measurement.seconds)
        ratio = f"; {seconds[-1] / seconds[0]:.1f} times as long as {image_counts[0]:,}" if len(seconds) > 1 else ""
        print(f"{count:,} images, {' '.join(options)}: {measurement}{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with plantvillage/")
    parser.add_argument("--images", type=int, default=54_000, help="the larger of the two image counts")
    parser.add_argument("--audit-only", action="store_true", help="time only the audit, which needs 1 GB of disk")
    group = parser.add_argument_group("training one recipe")
    group.add_argument("--recipe", help="time only `train` with this recipe")
    group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a key of the recipe")
    group.add_argument("--counts", type=int, nargs="+", help="the image counts, in place of the two from --images")
    group.add_argument("--generated", type=Path, help="keep the generated images in this directory, and reuse them")
    arguments = parser.parse_args()
    if not arguments.recipe and (arguments.set or arguments.counts or arguments.generated):
        parser.error("--set, --counts and --generated need --recipe")
    image_counts = (arguments.images // 10, arguments.images)
    with tempfile.TemporaryDirectory() as directory:
        if arguments.recipe:
            options = [f"--recipe={arguments.recipe}", *(f"--set={setting}" for setting in arguments.set)]
            images_directory = arguments.generated or Path(directory)
            time_recipe(arguments.data, images_directory, options, arguments.counts or list(image_counts))
        elif arguments.audit_only:
            time_audit(arguments.data, Path(directory, "images"), image_counts)
        else:
            time_training(arguments.data, Path(directory), image_counts)
            source = generate_images(arguments.data, Path(directory, "pipeline"), range(image_counts[0]))
            measure_pipeline_throughput(source, Path(directory))


if __name__ == "__main__":
    main()
