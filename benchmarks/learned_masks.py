"""Train on some of the masks of coffee_masks/train, and score the model on coffee_masks/test."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from composed_leaves import read_masked_leaves
from percent_diseased import print_agreement

import plantkeras


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with coffee_masks and not_leaves")
    parser.add_argument("--counts", nargs="+", type=int, default=[20, 204], help="the numbers of masks to train with")
    parser.add_argument("--recipe", default="accurate")
    parser.add_argument("--seed", type=int, default=0, help="selects the masks, and seeds training")
    arguments = parser.parse_args()

    train, test = (arguments.data.absolute() / "coffee_masks" / split for split in ("train", "test"))
    images = sorted((train / "images").iterdir())
    test_paths, _, test_masks = zip(*read_masked_leaves(test), strict=True)
    for count in arguments.counts:
        with TemporaryDirectory() as directory:
            (source := Path(directory, "images")).mkdir()
            for index in np.random.default_rng(arguments.seed).permutation(len(images))[:count]:
                (source / images[index].name).symlink_to(images[index])
            start_time, start_cpu_time = time.perf_counter(), time.process_time()
            run = Path(directory, "run")
            plantkeras.train(source, arguments.recipe, out=run, masks=train / "masks", seed=arguments.seed)
            seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
            print(f"{count} masks: trained in {seconds:.0f} s, {cpu_seconds:.0f} CPU seconds")
            print(plantkeras.evaluate(run, test / "images", masks=test / "masks"))
            print_agreement("measure --model", plantkeras.measure(test_paths, model=run), test_masks)
            statuses = [each.status for each in plantkeras.predict(run, arguments.data / "not_leaves")]
            print(f"{statuses.count('unfamiliar')} of {len(statuses)} images without a leaf are unfamiliar", flush=True)


if __name__ == "__main__":
    main()
